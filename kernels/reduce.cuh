// Sums that do not depend on the order in which threads run, so that a seed gives the same draws again:
// floating-point sums follow a fixed tree, and atomic sums are in integers.
// Blocks are one-dimensional and a whole number of warps.
#pragma once

constexpr int WARP = 32;
constexpr unsigned ALL_LANES = 0xffffffffu;

// Every lane of the warp calls these, and gets the result.
template <typename T>
__device__ __forceinline__ T warp_sum(T value) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

template <typename T>
__device__ __forceinline__ T warp_max(T value) {
#pragma unroll
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = max(value, __shfl_xor_sync(ALL_LANES, value, distance));
    return value;
}

// Over each run of `lanes` lanes, which is a power of two.
template <typename T>
__device__ __forceinline__ T team_sum(T value, int lanes) {
    for (int distance = lanes / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

// Every thread of the block calls these, and gets the result. They are also barriers.
__device__ __forceinline__ float block_max(float value) {
    __shared__ float of_warp[WARP];
    value = warp_max(value);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    for (int warp = 0; warp < blockDim.x / WARP; ++warp) value = fmaxf(value, of_warp[warp]);
    __syncthreads();
    return value;
}

template <typename T>
__device__ __forceinline__ T block_sum(T value) {
    __shared__ T of_warp[WARP];
    value = warp_sum(value);
    if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = value;
    __syncthreads();
    T total = 0;
    for (int warp = 0; warp < blockDim.x / WARP; ++warp) total += of_warp[warp];
    __syncthreads();
    return total;
}

// Signed atomic addition, in global or shared memory. Scale and round a real number first.
__device__ __forceinline__ void add_integer(long long* total, long long value) {
    atomicAdd((unsigned long long*)total, (unsigned long long)value);
}
