// Small kernels that exercise the shared headers and the emulator.
#include "reduce.cuh"

extern "C" __global__ void totals(const double* values, double* sums, long long* rounded, double* largest) {
    const double value = values[blockIdx.x * blockDim.x + threadIdx.x];
    const double sum = block_sum(value), maximum = warp_max(value);
    if (threadIdx.x == blockDim.x - 1) sums[blockIdx.x] = sum;
    if (threadIdx.x == 0) largest[blockIdx.x] = maximum;
    add_integer(rounded, __double2ll_rn(value * 1000));
}

extern "C" __global__ void reverse(const float* values, int count, float* reversed) {
    extern __shared__ float staged[];
    for (int i = threadIdx.x; i < count; i += blockDim.x) staged[i] = values[i];
    __syncthreads();
    for (int i = threadIdx.x; i < count; i += blockDim.x) reversed[i] = staged[count - 1 - i];
}

extern "C" __global__ void lanes(int* out) {
    const int lane = threadIdx.x;
    out[lane] = __shfl_up_sync(ALL_LANES, lane, 3, 8);
    out[32 + lane] = __shfl_down_sync(ALL_LANES, lane, 3, 8);
    out[64 + lane] = __shfl_sync(ALL_LANES, lane, 9, 8);
    out[96 + lane] = __ballot_sync(ALL_LANES, lane % 16 == 2);
}

extern "C" __global__ void faulty(int fault, float* out) {
    __shared__ float staged[64];
    const int i = threadIdx.x;
    if (fault == 0 && i < 32) __syncthreads();
    if (fault == 1) {
        if (i != 3) __syncwarp();
        __syncthreads();
    }
    if (fault == 2) out[i + 1] = 0;
    if (fault == 3) out[i] = staged[i];
    if (fault == 4 || fault == 5) {
        staged[i] = i;
        if (fault == 5) __syncwarp();
        out[i] = staged[fault == 4 ? i ^ 1 : i ^ 32];
    }
    if (fault == 6 && i == 0) out[0] += 1;
    if (fault == 7) out[i] = out[64 + i];
    if (fault == 8 && i == 0) out[32] = ((float4*)(out + 1))->y;
}
