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
constexpr int UNROLLED = DIMENSIONS <= 32 ? DIMENSIONS : 1;  // beyond that, a point lives in local memory
constexpr int RUNS = 16;                                     // stretches of clusters, with a checkpoint after each
constexpr float FLOOR = -1e30f;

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
// run in which the uniform falls. `counts` starts at zero.
extern "C" __global__ void __launch_bounds__(WARP, DIMENSIONS <= 12 ? 16 : 8)
assign(const float* __restrict__ values, const int* __restrict__ groups, int count, int group_count,
       const float4* __restrict__ rows, const float* __restrict__ offsets, const int* __restrict__ edges,
       unsigned long long seed, unsigned number, unsigned first_chain, int* __restrict__ labels,
       int* __restrict__ counts, double* __restrict__ log_likelihoods) {
    __shared__ float2 checkpoints[RUNS][PER_LANE][WARP];  // peak and mass
    const int chain = blockIdx.y, lane = threadIdx.x, first_point = blockIdx.x * (PER_LANE * WARP) + lane;
    const int clusters = edges[chain + 1] - edges[chain], run = (clusters + RUNS - 1) / RUNS;
    rows += (long long)edges[chain] * ROW_QUADS;

    float x[PER_LANE][DIMENSIONS], peak[PER_LANE], mass[PER_LANE];
    const float* own_offsets[PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) {
        const int point = min(first_point + i * WARP, count - 1);
        const float* source = values + (long long)point * DIMENSIONS;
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
        labels[(long long)chain * count + point] = edges[chain] + drawn;
        log_densities += peak[i] + log2f(mass[i]);
    }
    // Counted apart, as the loop above has no register to spare.
#pragma unroll 1
    for (int point = first_point; point < min(first_point + PER_LANE * WARP, count); point += WARP)
        atomicAdd(counts + (long long)labels[(long long)chain * count + point] * group_count + groups[point], 1);
    log_densities = warp_sum(log_densities);
    if (lane == 0) log_likelihoods[(long long)chain * gridDim.x + blockIdx.x] = log_densities * 0.6931471805599453;
}
