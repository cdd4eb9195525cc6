// Full-covariance Gaussian mixtures in DIMENSIONS dimensions; the twin of backends/cpu/multivariate.py.
// A cluster is one row: its mean, then the lower triangle of the scaled root U of its precision.
// The chains' clusters lie end to end, and chain c has those from edges[c] up to edges[c + 1].
// compile with: DIMENSIONS=2
// compile with: DIMENSIONS=11
#include "philox.cuh"
#include "reduce.cuh"

constexpr int ROW = DIMENSIONS + DIMENSIONS * (DIMENSIONS + 1) / 2;
constexpr int STATISTICS = 1 + ROW;
constexpr int TILE = ROW < 4096 ? 4096 / ROW : 1;  // clusters in shared memory at a time
constexpr int THREADS = 256;                       // as in the launcher
constexpr int CHUNKS = 8;                          // partial sums that a thread keeps for its second pass
constexpr float FLOOR = -1e30f;

__device__ __forceinline__ const float* point_values(const float* values, const int* latent, const float* imputed,
                                                     int point) {
    const int row = latent[point];
    return row < 0 ? values + (long long)point * DIMENSIONS : imputed + (long long)row * DIMENSIONS;
}

// log2(weight × density)
__device__ __forceinline__ float score(const float (&x)[DIMENSIONS], const float* row, float offset) {
    float centred[DIMENSIONS];
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        centred[axis] = x[axis] - row[axis];
        float whitened = 0.0f;
#pragma unroll
        for (int other = 0; other <= axis; ++other)
            whitened += row[DIMENSIONS + axis * (axis + 1) / 2 + other] * centred[other];
        offset -= whitened * whitened;
    }
    return fmaxf(offset, FLOOR);
}

// A thread for each point and chain. The first pass sums the clusters in CHUNKS runs, each against the
// largest score so far. The second scores again only the run in which the uniform falls.
extern "C" __global__ void assign(const float* __restrict__ values, const int* __restrict__ latent,
                                  const int* __restrict__ groups, int count, const float* __restrict__ imputed,
                                  int imputed_count, const float* __restrict__ rows,
                                  const float* __restrict__ offsets, const int* __restrict__ edges,
                                  const int* __restrict__ free_clusters, unsigned long long seed, unsigned number,
                                  unsigned first_chain, const int* __restrict__ old_labels,
                                  int* __restrict__ labels, double* __restrict__ log_likelihoods) {
    __shared__ float tile[TILE * ROW], peaks[CHUNKS][THREADS], masses[CHUNKS][THREADS];
    const int chain = blockIdx.y, clusters = edges[chain + 1] - edges[chain];
    const int thread = blockIdx.x * blockDim.x + threadIdx.x, point = min(thread, count - 1);
    const int run = (clusters + CHUNKS - 1) / CHUNKS;
    rows += (long long)edges[chain] * ROW;
    offsets += (long long)groups[point] * edges[gridDim.y] + edges[chain];

    float x[DIMENSIONS];
    const float* source = point_values(values, latent, imputed + (long long)chain * imputed_count * DIMENSIONS, point);
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; ++axis) x[axis] = source[axis];

    float peak = FLOOR, mass = 0.0f;
    int chunks = 0, run_end = min(run, clusters);
    for (int first = 0; first < clusters; first += TILE) {
        const int size = min(TILE, clusters - first);
        __syncthreads();
        for (int i = threadIdx.x; i < size * ROW; i += blockDim.x) tile[i] = rows[(long long)first * ROW + i];
        __syncthreads();
        for (int k = 0; k < size; ++k) {
            const float value = score(x, tile + k * ROW, offsets[first + k]);
            const float ratio = exp2f(-fabsf(value - peak));
            mass = value > peak ? mass * ratio + 1.0f : mass + ratio;
            peak = fmaxf(peak, value);
            if (first + k + 1 == run_end) {
                peaks[chunks][threadIdx.x] = peak;
                masses[chunks++][threadIdx.x] = mass;
                run_end = min(run_end + run, clusters);
            }
        }
    }

    const float target = mass * philox_uniform(seed, point, number, first_chain + chain, 0);
    float passed = 0.0f;
    int chunk = 0;
    for (; chunk < chunks - 1; ++chunk) {
        const float through = masses[chunk][threadIdx.x] * exp2f(peaks[chunk][threadIdx.x] - peak);
        if (through >= target) break;
        passed = through;
    }
    // If rounding leaves the target unreached, the run's last cluster of any weight is taken.
    int drawn = chunk * run;
    for (int k = drawn; k < min((chunk + 1) * run, clusters) && passed < target; ++k) {
        const float term = exp2f(score(x, rows + (long long)k * ROW, offsets[k]) - peak);
        if (passed + term > passed) drawn = k;
        passed += term;
    }

    if (thread < count) {
        const long long at = (long long)chain * count + point;
        labels[at] = max(drawn, old_labels[at]) < free_clusters[chain] ? drawn : old_labels[at];
    }
    const double total = block_sum(thread < count ? (peak + log2f(mass)) * 0.6931471805599453 : 0.0);
    if (threadIdx.x == 0) log_likelihoods[chain * gridDim.x + blockIdx.x] = total;
}

// A block for each cluster and chain. Its warps scan the labels, and each lane sums its own few statistics
// of the points that match. Every sum has a fixed order.
extern "C" __global__ void sum_statistics(const float* __restrict__ values, const int* __restrict__ latent, int count,
                                          const float* __restrict__ imputed, int imputed_count,
                                          const int* __restrict__ edges, const int* __restrict__ labels,
                                          double* statistics) {
    constexpr int OWNED = (STATISTICS + WARP - 1) / WARP;
    const int chain = blockIdx.y, cluster = blockIdx.x, lane = threadIdx.x % WARP, warp = threadIdx.x / WARP;
    if (cluster >= edges[chain + 1] - edges[chain]) return;
    labels += (long long)chain * count;
    imputed += (long long)chain * imputed_count * DIMENSIONS;
    statistics += (long long)(edges[chain] + cluster) * STATISTICS;

    // Each statistic is a product of two coordinates, where axis -1 stands for the number 1.
    int left[OWNED], right[OWNED];
    double sums[OWNED];
#pragma unroll
    for (int own = 0; own < OWNED; ++own) {
        const int column = min(own * WARP + lane, STATISTICS - 1);
        int axis = 0, other = column - 1 - DIMENSIONS;
        while (other > axis) other -= ++axis;
        left[own] = other < 0 ? column - 1 : axis;
        right[own] = max(other, -1);
        sums[own] = 0.0;
    }

    for (int first = warp * WARP; first < count; first += blockDim.x) {
        unsigned matches = __ballot_sync(ALL_LANES, first + lane < count && labels[first + lane] == cluster);
        for (; matches; matches &= matches - 1) {
            const float* x = point_values(values, latent, imputed, first + __ffs(matches) - 1);
#pragma unroll
            for (int own = 0; own < OWNED; ++own)
                sums[own] += (left[own] < 0 ? 1.0 : x[left[own]]) * (right[own] < 0 ? 1.0 : x[right[own]]);
        }
    }

    for (int turn = 0; turn < blockDim.x / WARP; ++turn) {
#pragma unroll
        for (int own = 0; own < OWNED; ++own) {
            const int column = own * WARP + lane;
            if (turn == warp && column < STATISTICS) statistics[column] = sums[own] + (turn ? statistics[column] : 0.0);
        }
        __syncthreads();
    }
}
