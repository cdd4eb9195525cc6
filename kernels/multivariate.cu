// Full-covariance Gaussian mixtures in DIMENSIONS dimensions; the twin of backends/cpu/multivariate.py.
// A cluster is one row: its mean, then the lower triangle of the scaled root U of its precision, padded to whole
// float4s. The chains' clusters lie end to end, and chain c has those from edges[c] up to edges[c + 1].
//
// compile with: DIMENSIONS=2 PER_LANE=2
// compile with: DIMENSIONS=11 PER_LANE=2
// compile with: DIMENSIONS=20 PER_LANE=1
#include "philox.cuh"
#include "reduce.cuh"

constexpr int ROW = DIMENSIONS + DIMENSIONS * (DIMENSIONS + 1) / 2, ROW_QUADS = (ROW + 3) / 4;
constexpr int STATISTICS = 1 + ROW;
constexpr int UNROLLED = DIMENSIONS <= 32 ? DIMENSIONS : 1;  // beyond that, a point lives in local memory
constexpr int RUNS = 16;                                     // stretches of clusters, with a checkpoint after each
constexpr int OWNED = STATISTICS <= WARP ? 1 : 3;            // statistics that a lane sums
constexpr int SUMMING_WARPS = 8;
constexpr float FLOOR = -1e30f;

__device__ __forceinline__ const float* point_values(const float* values, const int* latent, const float* imputed,
                                                     int point) {
    const int row = latent[point];
    return row < 0 ? values + (long long)point * DIMENSIONS : imputed + (long long)row * DIMENSIONS;
}

// Reads a row in order. Once loops are unrolled, four entries cost one load and nothing else.
struct Entries {
    const float4* row;
    int index;
    float4 quad;

    __device__ __forceinline__ float next() {
        if (index % 4 == 0) quad = __ldg(row + index / 4);
        const int part = index++ % 4;
        return part == 0 ? quad.x : part == 1 ? quad.y : part == 2 ? quad.z : quad.w;
    }
};

// Turns each point's offset into log2(weight × density).
template <int POINTS>
__device__ __forceinline__ void score(const float (*x)[DIMENSIONS], const float4* row, float* scores) {
    Entries entries{row};
    float centred[POINTS][DIMENSIONS];
#pragma unroll UNROLLED
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        const float mean = entries.next();
#pragma unroll
        for (int i = 0; i < POINTS; ++i) centred[i][axis] = x[i][axis] - mean;
    }
#pragma unroll UNROLLED
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        float whitened[POINTS] = {};
#pragma unroll UNROLLED
        for (int other = 0; other < DIMENSIONS; ++other) {
            if (other > axis) continue;
            const float entry = entries.next();
#pragma unroll
            for (int i = 0; i < POINTS; ++i) whitened[i] += entry * centred[i][other];
        }
#pragma unroll
        for (int i = 0; i < POINTS; ++i) scores[i] -= whitened[i] * whitened[i];
    }
#pragma unroll
    for (int i = 0; i < POINTS; ++i) scores[i] = fmaxf(scores[i], FLOOR);
}

// A block is one warp, whose lanes each serve PER_LANE points from every load of a cluster; blockIdx.y is the
// chain. The first pass sums the clusters against the largest score so far. The second scores again only the
// run in which the uniform falls.
extern "C" __global__ void __launch_bounds__(WARP, DIMENSIONS <= 12 ? 16 : 8)
assign(const float* __restrict__ values, const int* __restrict__ latent, const int* __restrict__ groups, int count,
       const float* __restrict__ imputed, int imputed_count, const float4* __restrict__ rows,
       const float* __restrict__ offsets, const int* __restrict__ edges, const int* __restrict__ free_clusters,
       unsigned long long seed, unsigned number, unsigned first_chain, const int* __restrict__ old_labels,
       int* __restrict__ labels, double* __restrict__ log_likelihoods) {
    __shared__ float2 checkpoints[RUNS][PER_LANE][WARP];  // peak and mass
    const int chain = blockIdx.y, lane = threadIdx.x, first_point = blockIdx.x * (PER_LANE * WARP) + lane;
    const int clusters = edges[chain + 1] - edges[chain], run = (clusters + RUNS - 1) / RUNS;
    rows += (long long)edges[chain] * ROW_QUADS;
    imputed += (long long)chain * imputed_count * DIMENSIONS;

    float x[PER_LANE][DIMENSIONS], peak[PER_LANE], mass[PER_LANE];
    const float* own_offsets[PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) {
        const int point = min(first_point + i * WARP, count - 1);
        const float* source = point_values(values, latent, imputed, point);
#pragma unroll UNROLLED
        for (int axis = 0; axis < DIMENSIONS; ++axis) x[i][axis] = source[axis];
        own_offsets[i] = offsets + (long long)groups[point] * edges[gridDim.y] + edges[chain];
        peak[i] = FLOOR, mass[i] = 0;
    }

    int runs = 0;
#pragma unroll 1
    for (int first = 0; first < clusters; first += run, ++runs) {
        const int stop = min(first + run, clusters);
#pragma unroll 1
        for (int k = first; k < stop; ++k) {
            float scores[PER_LANE];
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) scores[i] = own_offsets[i][k];
            score<PER_LANE>(x, rows + (long long)k * ROW_QUADS, scores);
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) {
                const float ratio = exp2f(-fabsf(scores[i] - peak[i]));
                mass[i] = scores[i] > peak[i] ? mass[i] * ratio + 1.0f : mass[i] + ratio;
                peak[i] = fmaxf(peak[i], scores[i]);
            }
        }
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) checkpoints[runs][i][lane] = make_float2(peak[i], mass[i]);
    }

    double log_densities = 0;
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) {
        const int point = first_point + i * WARP;
        if (point >= count) break;
        const float target = mass[i] * philox_uniform(seed, point, number, first_chain + chain, 0);
        float passed = 0.0f;
        int chosen = 0;
#pragma unroll 1
        for (; chosen < runs - 1; ++chosen) {
            const float2 checkpoint = checkpoints[chosen][i][lane];
            const float through = checkpoint.y * exp2f(checkpoint.x - peak[i]);
            if (through >= target) break;
            passed = through;
        }
        // If rounding leaves the target unreached, the run's last cluster of any weight is taken.
        int drawn = chosen * run;
#pragma unroll 1
        for (int k = drawn; k < min((chosen + 1) * run, clusters) && passed < target; ++k) {
            float again = own_offsets[i][k];
            score<1>(x + i, rows + (long long)k * ROW_QUADS, &again);
            const float term = exp2f(again - peak[i]);
            if (passed + term > passed) drawn = k;
            passed += term;
        }
        const long long at = (long long)chain * count + point;
        labels[at] = max(drawn, old_labels[at]) < free_clusters[chain] ? drawn : old_labels[at];
        log_densities += peak[i] + log2f(mass[i]);
    }
    log_densities = warp_sum(log_densities);
    if (lane == 0) log_likelihoods[(long long)chain * gridDim.x + blockIdx.x] = log_densities * 0.6931471805599453;
}

// statistics[part of the points, cluster of any chain, :], on a grid of (clusters, parts, runs of statistics).
// A block's warps scan the part's labels, and each lane sums its own few statistics of the points that match.
// Every sum has a fixed order.
extern "C" __global__ void __launch_bounds__(SUMMING_WARPS * WARP)
sum_statistics(const float* __restrict__ values, const int* __restrict__ latent, int count,
               const float* __restrict__ imputed, int imputed_count, const int* __restrict__ edges,
               const int* __restrict__ cluster_chains, const int* __restrict__ labels,
               double* __restrict__ statistics) {
    __shared__ double of_warp[SUMMING_WARPS][OWNED * WARP];
    const int chain = cluster_chains[blockIdx.x], cluster = blockIdx.x - edges[chain];
    const int lane = threadIdx.x % WARP, warp = threadIdx.x / WARP, first_column = blockIdx.z * (OWNED * WARP);
    labels += (long long)chain * count;
    imputed += (long long)chain * imputed_count * DIMENSIONS;

    // Each statistic is a product of two coordinates, where axis -1 stands for the number 1.
    int left[OWNED], right[OWNED];
    double sums[OWNED];
#pragma unroll
    for (int own = 0; own < OWNED; ++own) {
        const int column = min(first_column + own * WARP + lane, STATISTICS - 1);
        int axis = 0, other = column - 1 - DIMENSIONS;
        while (other > axis) other -= ++axis;
        left[own] = other < 0 ? column - 1 : axis;
        right[own] = max(other, -1);
        sums[own] = 0.0;
    }

    // The parts take turns, so that they share the work of a cluster whose points lie together.
    for (int first = blockIdx.y * blockDim.x + warp * WARP; first < count; first += gridDim.y * blockDim.x) {
        unsigned matches = __ballot_sync(ALL_LANES, first + lane < count && labels[first + lane] == cluster);
        for (; matches; matches &= matches - 1) {
            const float* x = point_values(values, latent, imputed, first + __ffs(matches) - 1);
#pragma unroll
            for (int own = 0; own < OWNED; ++own)
                sums[own] += (left[own] < 0 ? 1.0 : x[left[own]]) * (right[own] < 0 ? 1.0 : x[right[own]]);
        }
    }

#pragma unroll
    for (int own = 0; own < OWNED; ++own) of_warp[warp][own * WARP + lane] = sums[own];
    __syncthreads();
    const int column = first_column + threadIdx.x;
    if (threadIdx.x >= OWNED * WARP || column >= STATISTICS) return;
    double total = 0;
#pragma unroll
    for (int other = 0; other < SUMMING_WARPS; ++other) total += of_warp[other][threadIdx.x];
    statistics[((long long)blockIdx.y * gridDim.x + blockIdx.x) * STATISTICS + column] = total;
}
