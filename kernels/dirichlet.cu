// The sweep of the Dirichlet likelihood, described in backends/dirichlet.py; the twin of backends/cpu/dirichlet.py.
// A cluster is one row of DIMENSIONS coefficients, padded to whole float4s. The chains' clusters lie end to end,
// and chain c has those from edges[c] up to edges[c + 1].
//
// compile with: DIMENSIONS=2 NEGLIGIBLE_BITS=24 FIXED_POINT_BITS=32
// compile with: DIMENSIONS=10 NEGLIGIBLE_BITS=24 FIXED_POINT_BITS=32
// compile with: DIMENSIONS=27 NEGLIGIBLE_BITS=24 FIXED_POINT_BITS=32
#include "philox.cuh"
#include "reduce.cuh"
#include "workspace.cuh"

constexpr int ROW_QUADS = (DIMENSIONS + QUAD - 1) / QUAD;
constexpr int RUNS = 16;    // stretches of the kept clusters, with a checkpoint after each
constexpr int TOGETHER = 4;  // clusters that share one rescaling of the running sum
constexpr float NEVER = -1e32f;

struct Row {
    float at[ROW_QUADS * QUAD];

    __device__ __forceinline__ Row(const float4* rows, int cluster) {
        const float4* row = rows + (long long)cluster * ROW_QUADS;
#pragma unroll
        for (int i = 0; i < ROW_QUADS; ++i) {
            const float4 quad = __ldg(row + i);
            at[QUAD * i] = quad.x, at[QUAD * i + 1] = quad.y, at[QUAD * i + 2] = quad.z, at[QUAD * i + 3] = quad.w;
        }
    }

    __device__ __forceinline__ float score(float offset, const float* x) const {
#pragma unroll
        for (int axis = 0; axis < DIMENSIONS; ++axis) offset += at[axis] * x[axis];
        return offset;
    }
};

struct __align__(8) Kept {
    float offset;  // with the log weight
    int cluster;
};

// Lists the clusters that may matter anywhere in the box, padded to a multiple of TOGETHER, and gives their number.
// Each lane takes every 32nd cluster. The list overwrites the scores at the box's centre, behind the reading.
__device__ __forceinline__ int prune(const float* box, const float4* rows, const float* offsets,
                                     const float* log_weights, int clusters, Kept* kept) {
    const int lane = threadIdx.x;
    float side[DIMENSIONS], own_peak = NEVER;
    int own_best = 0;
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; ++axis) side[axis] = box[axis];
#pragma unroll 1
    for (int k = lane; k < clusters; k += WARP) {
        const float offset = offsets[k] + log_weights[k], score = Row(rows, k).score(offset, side);
        kept[k] = {offset, __float_as_int(score)};
        if (score > own_peak) own_peak = score, own_best = k;
    }
    const float peak = warp_max(own_peak);
    const Row best(rows, warp_max(own_peak == peak ? own_best : 0));

#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; ++axis) side[axis] = box[DIMENSIONS + axis];
    int count = 0;
#pragma unroll 1
    for (int first = 0; first < clusters; first += WARP) {
        const int k = first + lane;
        Kept own = {};
        float bound = NEVER;
        if (k < clusters) {
            const Row row(rows, k);
            own = kept[k], bound = __int_as_float(own.cluster) - peak;
#pragma unroll
            for (int axis = 0; axis < DIMENSIONS; ++axis) bound += fabsf(row.at[axis] - best.at[axis]) * side[axis];
        }
        const unsigned matters = __ballot_sync(ALL_LANES, bound > -NEGLIGIBLE_BITS);
        __syncwarp();
        if (matters >> lane & 1) kept[count + __popc(matters & ((1u << lane) - 1))] = {own.offset, k};
        count += __popc(matters);
    }
    if (lane < TOGETHER) kept[count + lane] = {NEVER, 0};
    __syncwarp();
    return (count + TOGETHER - 1) / TOGETHER * TOGETHER;
}

// Adds the tile's runners to their clusters' totals, with one atomic for each distinct label and axis. A tile that
// missed a mat is counted in `missed`, and leaves its sums to `impute`.
__device__ __forceinline__ void tally(const float* x, int label, const bool* seen, int* counts, int group_count,
                                      int* missed, long long* sums) {
    __shared__ float columns[DIMENSIONS][WARP + 1];
    const int lane = threadIdx.x;
    bool complete = true;
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        columns[axis][lane] = x[axis] * (float)(1ull << FIXED_POINT_BITS);
        complete &= seen[axis];
    }
    __syncwarp();
    for (unsigned waiting = __ballot_sync(ALL_LANES, label >= 0); waiting;) {
        const long long cluster = __shfl_sync(ALL_LANES, label, __ffs(waiting) - 1);
        const unsigned members = __ballot_sync(ALL_LANES, label == cluster);
        waiting &= ~members;
        if (lane == 0) atomicAdd(counts + cluster * group_count, __popc(members));
        for (int axis = lane; axis < DIMENSIONS; axis += WARP) {
            if (complete) {
                long long sum = 0;
                for (unsigned left = members; left; left &= left - 1) sum += (long long)columns[axis][__ffs(left) - 1];
                add_integer(sums + cluster * DIMENSIONS + axis, sum);
            } else if (!seen[axis] || axis == DIMENSIONS - 1) {
                atomicAdd(missed + cluster * DIMENSIONS + axis, __popc(members));
            }
        }
    }
}

// offsets[set of mats, cluster], a thread each: the part of a score, in bits, that the runner's features do not set.
extern "C" __global__ void find_offsets(const double* __restrict__ shapes, int clusters, const bool* __restrict__ seen,
                                        const double* __restrict__ log_centres, int sets, float* __restrict__ offsets) {
    const long long index = (long long)blockIdx.x * blockDim.x + threadIdx.x, first = index / clusters * DIMENSIONS;
    if (index >= (long long)sets * clusters) return;
    shapes += index % clusters * DIMENSIONS;
    double offset = 0, merged = 0, whole = 0;
#pragma unroll 1
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        offset += shapes[axis] * log_centres[first + axis], merged += shapes[axis];
        if (seen[first + axis]) offset -= lgamma(merged), whole += merged, merged = 0;
    }
    offsets[index] = (offset + lgamma(whole)) * 1.4426950408889634;
}

// A block is one warp and one tile, on a grid of (tiles, chains), with shared memory for a Kept a cluster and
// TOGETHER more. The first pass sums the kept clusters against the largest score so far. The second scores again
// only the run in which the uniform falls. `counts`, `missed` and `sums` start at zero.
extern "C" __global__ void __launch_bounds__(WARP)
assign(const float* __restrict__ features, const float* __restrict__ boxes, const int* __restrict__ runners,
       const int* __restrict__ mats, const int* __restrict__ groups, const bool* __restrict__ seen, int runner_count,
       int group_count, const float4* __restrict__ rows, const float* __restrict__ offsets,
       const float* __restrict__ log_weights, const int* __restrict__ edges, unsigned long long seed, unsigned number,
       unsigned first_chain, int* __restrict__ labels, int* __restrict__ counts, int* __restrict__ missed,
       long long* __restrict__ sums, double* __restrict__ log_totals) {
    __shared__ float2 checkpoints[RUNS][WARP];  // peak and mass
    Kept* kept = (Kept*)shared_floats();
    const int chain = blockIdx.y, lane = threadIdx.x, edge = edges[chain];
    const long long tile = blockIdx.x, width = edges[gridDim.y], of_mats = mats[tile] * width + edge;
    rows += (long long)edge * ROW_QUADS;
    const int count = prune(boxes + tile * 2 * DIMENSIONS, rows, offsets + of_mats,
                            log_weights + groups[tile] * width + edge, edges[chain + 1] - edge, kept);

    float x[DIMENSIONS], peak = NEVER, mass = 0;
#pragma unroll
    for (int axis = 0; axis < DIMENSIONS; ++axis) x[axis] = features[(tile * DIMENSIONS + axis) * WARP + lane];
    const int run = (count / TOGETHER + RUNS - 1) / RUNS * TOGETHER;
    int runs = 0;
#pragma unroll 1
    for (int first = 0; first < count; first += run, ++runs) {
        const int stop = min(first + run, count);
#pragma unroll 1
        for (int index = first; index < stop; index += TOGETHER) {
            float scores[TOGETHER], higher = peak;
#pragma unroll
            for (int i = 0; i < TOGETHER; ++i) {
                const Kept each = kept[index + i];
                scores[i] = Row(rows, each.cluster).score(each.offset, x);
                higher = fmaxf(higher, scores[i]);
            }
            mass *= exp2f(peak - higher), peak = higher;
#pragma unroll
            for (int i = 0; i < TOGETHER; ++i) mass += exp2f(scores[i] - peak);
        }
        checkpoints[runs][lane] = make_float2(peak, mass);
    }

    const float target = mass * philox_uniform(seed, tile * WARP + lane, number, first_chain + chain, 0);
    float passed = 0;
    int chosen = 0;
#pragma unroll 1
    for (; chosen < runs - 1; ++chosen) {
        const float2 checkpoint = checkpoints[chosen][lane];
        const float through = checkpoint.y * exp2f(checkpoint.x - peak);
        if (through >= target) break;
        passed = through;
    }
    // If rounding leaves the target unreached, the run's last cluster of any weight is taken.
    int drawn = kept[chosen * run].cluster;
#pragma unroll 1
    for (int index = chosen * run; index < min((chosen + 1) * run, count) && passed < target; ++index) {
        const Kept each = kept[index];
        const float term = exp2f(Row(rows, each.cluster).score(each.offset, x) - peak);
        if (passed + term > passed) drawn = each.cluster;
        passed += term;
    }

    const int runner = runners[tile * WARP + lane], label = runner >= 0 ? edge + drawn : -1;
    if (runner >= 0) labels[(long long)chain * runner_count + runner] = label;
    const double log_total = warp_sum(runner >= 0 ? (double)(peak + log2f(mass)) : 0.0);
    if (lane == 0) log_totals[(long long)chain * gridDim.x + tile] = log_total;
    tally(x, label, seen + (long long)mats[tile] * DIMENSIONS, counts + groups[tile], group_count, missed, sums);
}

// log Gamma(shape, 1), by Marsaglia and Tsang's (2000) method for shape + 1 and G(a) = G(a + 1) · U^(1/a).
// Each attempt takes a stream of its own, from `stream` on in steps of DIMENSIONS.
__device__ __forceinline__ double log_gamma_variate(double shape, unsigned long long seed, unsigned runner,
                                                    unsigned number, unsigned chain, unsigned stream) {
    const double d = shape + 2.0 / 3, c = rsqrt(9 * d);
    for (;; stream += DIMENSIONS) {
        const uint4 words = philox(seed, runner, number, chain, stream);
        const double normal = sqrtf(-2 * logf(to_uniform(words.x))) * cospif(2 * to_uniform(words.y));
        const double root = 1 + c * normal;
        if (root <= 0) continue;
        const double cube = root * root * root, log_cube = log(cube);
        if (logf(to_uniform(words.z)) < normal * normal / 2 + d * (1 - cube + log_cube))
            return log(d) + log_cube + logf(to_uniform(words.w)) / shape;
    }
}

// Shares out each merged interval among its segments, as a Dirichlet with the shapes of the runner's cluster.
// A thread a runner who missed a mat, and blockIdx.y is the chain. `sums` starts at zero.
extern "C" __global__ void
impute(const float* __restrict__ log_merged, int runner_count, const int* __restrict__ incomplete,
       const int* __restrict__ mats, int rows, const bool* __restrict__ seen, const int* __restrict__ labels,
       const double* __restrict__ shapes, double lowest, unsigned long long seed, unsigned number, unsigned first_chain,
       unsigned first_stream, float* __restrict__ imputed, long long* __restrict__ sums) {
    const int row = blockIdx.x * blockDim.x + threadIdx.x;
    if (row >= rows) return;
    const long long chain = blockIdx.y, runner = incomplete[row], label = labels[chain * runner_count + runner];
    float* logs = imputed + (chain * rows + row) * DIMENSIONS;
    seen += (long long)mats[row] * DIMENSIONS;
    double total = 0;
    int first = 0;
#pragma unroll 1
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        const double shape = shapes[label * DIMENSIONS + axis];
        logs[axis] = seen[axis] && first == axis
            ? 0 : max(log_gamma_variate(shape, seed, runner, number, first_chain + chain, first_stream + axis), lowest);
        total += exp((double)logs[axis]);
        if (!seen[axis]) continue;
        for (const double shift = log_merged[runner * DIMENSIONS + axis] - log(total); first <= axis; ++first) {
            logs[first] += shift;
            add_integer(sums + label * DIMENSIONS + first, (long long)(logs[first] * (float)(1ull << FIXED_POINT_BITS)));
        }
        total = 0;
    }
}
