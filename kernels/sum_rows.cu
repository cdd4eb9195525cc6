// out[chain, target, :] = the sum, in float64 and in a fixed order, of the first `columns` of the rows
// members[starts[target]] ... of in[chain]. The grid is (targets × runs of 32 columns, chains).
#include "reduce.cuh"

constexpr int MOST_WARPS = 16;

template <typename T>
__device__ __forceinline__ void sum_rows(const T* __restrict__ in, int rows, int width, const int* __restrict__ starts,
                                         const int* __restrict__ members, int columns, double* __restrict__ out) {
    __shared__ double partial[MOST_WARPS][WARP];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, warps = blockDim.x / WARP;
    const int runs = (columns + WARP - 1) / WARP, target = blockIdx.x / runs;
    const int column = blockIdx.x % runs * WARP + lane;
    const long long chain = blockIdx.y;
    double sum = 0;
    if (column < columns) {
#pragma unroll 8
        for (int member = starts[target] + warp; member < starts[target + 1]; member += warps)
            sum += in[(chain * rows + members[member]) * width + column];
    }
    partial[warp][lane] = sum;
    __syncthreads();
    if (warp > 0 || column >= columns) return;
    for (int other = 1; other < warps; ++other) sum += partial[other][lane];
    out[(chain * (gridDim.x / runs) + target) * columns + column] = sum;
}

extern "C" __global__ void sum_float32(const float* in, int rows, int width, const int* starts, const int* members,
                                       int columns, double* out) {
    sum_rows(in, rows, width, starts, members, columns, out);
}

extern "C" __global__ void sum_float64(const double* in, int rows, int width, const int* starts, const int* members,
                                       int columns, double* out) {
    sum_rows(in, rows, width, starts, members, columns, out);
}
