// The Metropolis step of every finishing-time move, and the proposal of the swap.
#include "reduce.cuh"
#include "shifted_mixture.cuh"

__device__ __forceinline__ void restore(float* proposed, const float* current, long long width) {
    for (long long i = blockIdx.x * blockDim.x + threadIdx.x; i < width; i += gridDim.x * blockDim.x)
        proposed[blockIdx.y * width + i] = current[blockIdx.y * width + i];
}

// Where chain blockIdx.y rejects, its rows of up to four proposed arrays become the current ones.
extern "C" __global__ void accept(const double* current_values, const double* proposed_values, const double* before,
                                  const double* after, const double* uniforms, double* values, double* chances,
                                  float* new_0, const float* old_0, int width_0, float* new_1, const float* old_1, int width_1,
                                  float* new_2, const float* old_2, int width_2, float* new_3, const float* old_3, int width_3) {
    const int chain = blockIdx.y;
    const double log_ratio = before[chain] - after[chain] + proposed_values[chain] - current_values[chain];
    const double chance = fabs(log_ratio) < 1e300 ? exp(fmin(log_ratio, 0.0)) : 0;
    const bool taken = uniforms[chain] < chance;
    if (blockIdx.x == 0 && threadIdx.x == 0)
        values[chain] = taken ? proposed_values[chain] : current_values[chain], chances[chain] = chance;
    if (taken) return;
    restore(new_0, old_0, width_0), restore(new_1, old_1, width_1);
    restore(new_2, old_2, width_2), restore(new_3, old_3, width_3);
}

// One block a chain. Atoms whose top weight is above `least` can be the first of a pair.
extern "C" __global__ void propose_swap(const float* mixtures, int sets, int dimensions, int slots, double least,
                                        const double* projections, int projection_count, const double* uniforms,
                                        float* moved_mixtures, double* before, double* after) {
    const int chain = blockIdx.x;
    const Mixture mixture(mixtures, chain, sets, dimensions, slots);
    const NewMixture moved(moved_mixtures, chain, sets, dimensions, slots);
    int large = 0, held = 0, first = 0, second = 0;
    for (int i = threadIdx.x; i < mixture.width; i += blockDim.x) moved.row[i] = mixture.row[i];
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x)
        large += mixture.log_top[slot] > least, held += mixture.log_top[slot] > NO_ATOM;
    const int rank = uniforms[2 * chain] * max(block_sum(large) - 1, 1), next = min(rank + 1, block_sum(held) - 1);
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
        const float own = mixture.log_top[slot];
        int heavier = 0;
        for (int other = 0; other < slots; ++other)
            heavier += mixture.log_top[other] > own || (mixture.log_top[other] == own && other < slot);
        if (own > NO_ATOM) first += slot * (heavier == rank), second += slot * (heavier == next);
    }
    first = block_sum(first) * dimensions, second = block_sum(second) * dimensions;

    const double* projection = projections + (int)(uniforms[2 * chain + 1] * projection_count) * dimensions * dimensions;
    double old_squares = 0, new_squares = 0;
    for (int i = threadIdx.x; i < dimensions; i += blockDim.x) {
        double exchange = 0;
        for (int j = 0; j < dimensions; ++j)
            exchange += projection[i * dimensions + j] * ((double)mixture.location[second + j] - mixture.location[first + j]);
        const double a = mixture.location[first + i], b = mixture.location[second + i];
        moved.location[first + i] = a + exchange, moved.location[second + i] = b - exchange;
        old_squares += a * a + b * b, new_squares += (a + exchange) * (a + exchange) + (b - exchange) * (b - exchange);
    }
    old_squares = block_sum(old_squares), new_squares = block_sum(new_squares);
    if (threadIdx.x == 0) before[chain] = old_squares / 2, after[chain] = new_squares / 2;
}
