// From the curves' coefficients to each cohort's warp, and a gradient's way back. backends/curves.py states the
// maps. A node's table is [function][channel], and blockIdx.y is the chain.
//
// compile with: KNOTS=0
// compile with: KNOTS=9
#include "reduce.cuh"
#include "shifted_mixture.cuh"
#include "shifted_warp.cuh"
#include "sparse.cuh"

constexpr int CHANNELS = 1 + KNOTS, MOST_THREADS = 384;

extern "C" __global__ void fill_tables(const float* curves, int width, const int* starts, const int* columns,
                                       const float* loadings, const float* mean, int size, float* tables) {
    const long long chain = blockIdx.y;
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < size) tables[chain * size + i] = mean[i] + row_times(i, starts, columns, loadings, curves + chain * width);
}

// A thread takes a cohort, and adds `nudge` to its channel `nudged`. `columns` is [function][cohort].
extern "C" __global__ void fill_warps(const float* __restrict__ tables, int size, const int* __restrict__ table_of,
                                      const float* __restrict__ columns, int functions, int cohorts,
                                      const float* __restrict__ mixing, const float* __restrict__ by_slope, int nudged,
                                      float nudge, float* warps) {
    const long long chain = blockIdx.y;
    const int cohort = blockIdx.x * blockDim.x + threadIdx.x;
    if (cohort >= cohorts) return;
    const float* table = tables + chain * size + table_of[cohort] * functions * CHANNELS;
    float unmixed[CHANNELS] = {}, warp[COEFFICIENTS] = {0, 0, KNOTS == 0};
    for (int function = 0; function < functions; ++function)
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i) unmixed[i] += columns[function * cohorts + cohort] * table[function * CHANNELS + i];
#pragma unroll
    for (int channel = 0; channel < CHANNELS; ++channel) {
        float curve = channel == nudged ? nudge : 0;
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i) curve += unmixed[i] * mixing[i * CHANNELS + channel];
        const float slope = expf(-curve);
        if (channel == 0) warp[0] = curve;
#pragma unroll
        for (int i = 1; channel > 0 && i < COEFFICIENTS; ++i) warp[i] += slope * by_slope[(channel - 1) * (COEFFICIENTS - 1) + i - 1];
    }
#pragma unroll
    for (int i = 0; i < COEFFICIENTS; ++i) warps[(chain * cohorts + cohort) * COEFFICIENTS + i] = warp[i];
}

// The rows that shifted_likelihood.cu leaves, and which of them each group has.
struct Likelihood {
    const double* rows;
    int chunks;
    const int *starts, *members;
    const float *warps, *knots, *by_slope;
    int groups;

    __device__ __forceinline__ void add_gradient(long long chain, int group, float (&by_channel)[CHANNELS]) const {
        float sums[COEFFICIENTS] = {};
        for (int member = starts[group]; member < starts[group + 1]; ++member)
#pragma unroll
            for (int i = 0; i < COEFFICIENTS; ++i) sums[i] += (float)rows[(chain * chunks + members[member]) * (1 + COEFFICIENTS) + 1 + i];
        const float* warp = warps + (chain * groups + group) * COEFFICIENTS;
        by_channel[0] += sums[0];
#pragma unroll
        for (int knot = 0; knot < KNOTS; ++knot) {
            float sum = 0;
#pragma unroll
            for (int i = 1; i < COEFFICIENTS; ++i) sum += sums[i] * by_slope[knot * (COEFFICIENTS - 1) + i - 1];
            by_channel[1 + knot] -= sum * apply_warp(warp[0] + knots[knot], warp, knots).slope;
        }
    }
};

// The first block of a chain adds up its log-likelihood. Any others each take a node, whose groups run from
// node_starts[node], and give the gradient in its table. `design` is [group][function].
extern "C" __global__ void __launch_bounds__(MOST_THREADS, 1)
pull_back(const double* rows, int chunks, const int* starts, const int* members, const float* warps, const float* knots,
          const float* by_slope, int groups, const float* mixtures, int sets, int dimensions, int slots, double runners,
          const int* node_starts, const float* __restrict__ design, int functions, const float* __restrict__ mixing,
          int width, double* values, float* gradients) {
    __shared__ float unmixed[MOST_THREADS][CHANNELS + 1];
    const long long chain = blockIdx.y;
    if (blockIdx.x == 0) {
        double sum = 0;
        for (int chunk = threadIdx.x; chunk < chunks; chunk += blockDim.x) sum += rows[(chain * chunks + chunk) * width];
        constexpr double LN_2 = 0.6931471805599453, PI = 3.141592653589793;
        const double scale = Mixture(mixtures, chain, sets, dimensions, slots).scale();
        sum = block_sum(sum) * LN_2 + runners * log(scale * sqrt(LN_2 / PI));
        if (threadIdx.x == 0) values[chain] = sum;
        return;
    }
    const Likelihood likelihood{rows, chunks, starts, members, warps, knots, by_slope, groups};
    const int node = blockIdx.x - 1, entries = functions * CHANNELS, stop = node_starts[node + 1];
    float* table = gradients + (chain * (gridDim.x - 1) + node) * entries;
    for (int first = node_starts[node]; first < stop; first += blockDim.x) {
        float by_channel[CHANNELS] = {};
        if (first + threadIdx.x < stop) likelihood.add_gradient(chain, first + threadIdx.x, by_channel);
#pragma unroll
        for (int i = 0; i < CHANNELS; ++i) {
            float sum = 0;
#pragma unroll
            for (int channel = 0; channel < CHANNELS; ++channel) sum += mixing[i * CHANNELS + channel] * by_channel[channel];
            unmixed[threadIdx.x][i] = sum;
        }
        __syncthreads();
        for (int entry = threadIdx.x; entry < entries; entry += blockDim.x) {
            float sum = first == node_starts[node] ? 0 : table[entry];
#pragma unroll 8
            for (int i = 0; i < min(stop - first, (int)blockDim.x); ++i)
                sum += design[(first + i) * functions + entry / CHANNELS] * unmixed[i][entry % CHANNELS];
            table[entry] = sum;
        }
        __syncthreads();
    }
}

// out[number][group][channel] is the gradient in a group's channels, averaged over chains. A warp takes a group.
extern "C" __global__ void average_gradients(const double* rows, int chunks, const int* starts, const int* members,
                                             const float* warps, const float* knots, const float* by_slope, int groups,
                                             int chains, int number, float* out) {
    const Likelihood likelihood{rows, chunks, starts, members, warps, knots, by_slope, groups};
    float by_channel[CHANNELS] = {};
    for (int chain = threadIdx.x; chain < chains; chain += WARP) likelihood.add_gradient(chain, blockIdx.x, by_channel);
#pragma unroll
    for (int channel = 0; channel < CHANNELS; ++channel) {
        const float sum = warp_sum(by_channel[channel]);
        if (threadIdx.x == 0) out[((long long)number * groups + blockIdx.x) * CHANNELS + channel] = sum / chains;
    }
}
