// What the host may ask of a mixture's labels, described in backends/labelled.py; the twin of backends/cpu/labelled.py.
// A point's features are 1, its DIMENSIONS values and, if QUADRATIC, the lower triangle of their products.
//
// compile with: DIMENSIONS=2 QUADRATIC=1
// compile with: DIMENSIONS=10 QUADRATIC=0
// compile with: DIMENSIONS=11 QUADRATIC=1
#include "philox.cuh"
#include "reduce.cuh"

constexpr int STATISTICS = 1 + DIMENSIONS + QUADRATIC * DIMENSIONS * (DIMENSIONS + 1) / 2;
constexpr int OWNED = STATISTICS <= WARP ? 1 : 3;  // statistics that a lane sums
constexpr int SUMMING_WARPS = 8;

// `imputed` holds the chain's own rows.
__device__ __forceinline__ const float* point_values(const float* values, const int* latent, const float* imputed,
                                                     int point) {
    const int row = latent[point];
    return row < 0 ? values + (long long)point * DIMENSIONS : imputed + (long long)row * DIMENSIONS;
}

// A thread for each wanted point.
extern "C" __global__ void
look_up(const float* __restrict__ values, const int* __restrict__ latent, int count, const float* __restrict__ imputed,
        int imputed_count, const int* __restrict__ labels, const int* __restrict__ chains,
        const int* __restrict__ points, int wanted, int* __restrict__ found_labels, float* __restrict__ found_values) {
    const int index = blockIdx.x * blockDim.x + threadIdx.x;
    if (index >= wanted) return;
    const long long chain = chains[index];
    const float* x = point_values(values, latent, imputed + chain * imputed_count * DIMENSIONS, points[index]);
    found_labels[index] = labels[chain * count + points[index]];
    for (int axis = 0; axis < DIMENSIONS; ++axis) found_values[index * DIMENSIONS + axis] = x[axis];
}

// One round of sequential allocation: a thread a point, and blockIdx.y is the chain. `halves` gets the half that a
// point is dealt to, or -1 if this is not its turn. `counts` and `log_chances` start at zero.
extern "C" __global__ void
deal(const float* __restrict__ values, const int* __restrict__ latent, int count, const float* __restrict__ imputed,
     int imputed_count, const int* __restrict__ labels, const int* __restrict__ groups, int group_count,
     const int* __restrict__ of_cluster, const int* __restrict__ sides, const int* __restrict__ anchors,
     const float* __restrict__ sizes, const double* __restrict__ slopes, const double* __restrict__ offsets,
     float first_turn, float stop_turn, double surest_logit, double fixed_point, unsigned long long seed,
     unsigned number, unsigned first_chain, unsigned round_stream, unsigned side_stream, int* __restrict__ halves,
     int* __restrict__ counts, long long* __restrict__ log_chances) {
    const int point = blockIdx.x * blockDim.x + threadIdx.x;
    if (point >= count) return;
    const long long chain = blockIdx.y, at = chain * count + point;
    const int label = labels[at], block = of_cluster[label];
    halves[at] = -1;
    if (block < 0 || point == anchors[2 * block] || point == anchors[2 * block + 1]) return;
    const float turn = philox_uniform(seed, point, number, first_chain + chain, round_stream) * sizes[block];
    if (turn < first_turn || turn >= stop_turn) return;

    // The terms of a tight cluster far from the origin cancel, hence float64.
    const float* x = point_values(values, latent, imputed + chain * imputed_count * DIMENSIONS, point);
    const double *slope = slopes + (long long)block * STATISTICS, *of_products = slope + 1 + DIMENSIONS;
    double logit = offsets[block * group_count + groups[point]] + slope[0];
#pragma unroll 1
    for (int axis = 0; axis < DIMENSIONS; ++axis) {
        double factor = slope[1 + axis];
        for (int other = 0; QUADRATIC && other <= axis; ++other) factor += *of_products++ * x[other];
        logit += factor * x[axis];
    }
    const int likelier = logit > 0;
    const double odds = exp(-min(fabs(logit), surest_logit));
    int side = sides[label];
    if (side < 0)
        side = likelier ^ (philox_uniform(seed, point, number, first_chain + chain, side_stream) < odds / (1 + odds));
    halves[at] = 2 * block + side;
    atomicAdd(counts + (2 * block + side) * group_count + groups[point], 1);
    add_integer(log_chances + block, __double2ll_rn(log((side == likelier ? 1.0 : odds) / (1 + odds)) * fixed_point));
}

// statistics[part of the points, label, :], on a grid of (labels, parts, runs of statistics).
// A block's warps scan the part's labels, and each lane sums its own few statistics of the points that match.
// Every sum has a fixed order.
extern "C" __global__ void __launch_bounds__(SUMMING_WARPS * WARP)
sum_statistics(const float* __restrict__ values, const int* __restrict__ latent, int count,
               const float* __restrict__ imputed, int imputed_count, const int* __restrict__ labels,
               const int* __restrict__ label_chains, double* __restrict__ statistics) {
    __shared__ double of_warp[SUMMING_WARPS][OWNED * WARP];
    const int chain = label_chains[blockIdx.x], cluster = blockIdx.x;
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
