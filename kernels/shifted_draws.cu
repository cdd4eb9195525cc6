// The random numbers of the finishing-time moves. The host draws a fresh `key` for each launch.
#include "reduce.cuh"
#include "shifted_mixture.cuh"
#include "variates.cuh"

extern "C" __global__ void draw_normals(unsigned long long key, long long count, float* out) {
    const long long i = (long long)blockIdx.x * blockDim.x + threadIdx.x;
    const uint4 words = philox(key, i, i >> 32, 0, 0);
    if (i < count) out[i] = to_normal(words.x, words.y);
}

// out[chain, set] = (log Gamma(runners + α), -log Beta(α, runners)). A block takes a chain.
extern "C" __global__ void draw_totals(unsigned long long key, const float* mixtures, int sets, int dimensions,
                                       int slots, const double* set_sizes, double* out) {
    const double alpha = Mixture(mixtures, blockIdx.x, sets, dimensions, slots).alpha();
    for (int set = threadIdx.x; set < sets; set += blockDim.x) {
        auto variate = [&](double shape, int stream) { return log_gamma_variate(shape, key, set, blockIdx.x, stream); };
        double* own = out + 2 * ((long long)blockIdx.x * sets + set);
        own[0] = variate(set_sizes[set] + alpha, 0), own[1] = 0;
        if (sets == 1 || set_sizes[set] == 0) continue;
        const double odds = variate(set_sizes[set], 1) - variate(alpha, 2);
        own[1] = fmax(odds, 0.0) + log1p(exp(-fabs(odds)));
    }
}

// An HDP's tables, summed over sets: customer i opens one with chance a / (a + i). The grid is (slots, chains).
// The counts are also copied, at half the size.
extern "C" __global__ void draw_tables(unsigned long long key, const float* mixtures, int sets, int dimensions,
                                       int slots, const double* __restrict__ counts, int* whole_counts, int* tables) {
    const long long chain = blockIdx.y, slot = blockIdx.x;
    const Mixture mixture(mixtures, chain, sets, dimensions, slots);
    const float shape = mixture.alpha() * expf(mixture.log_top[slot]);
    int opened = 0;
    for (int set = 0; set < sets; ++set) {
        const long long at = (chain * sets + set) * slots + slot;
        const int customers = counts[at];
        if (threadIdx.x == 0) whole_counts[at] = customers;
        auto opens = [&](int i, unsigned word) { return i < customers && (i == 0 || to_uniform(word) * (shape + i) < shape); };
        for (int i = 4 * threadIdx.x; i < customers; i += 4 * blockDim.x) {
            const uint4 words = philox(key, i, set, chain, slot);
            opened += opens(i, words.x) + opens(i + 1, words.y) + opens(i + 2, words.z) + opens(i + 3, words.w);
        }
    }
    opened = block_sum(opened);
    if (threadIdx.x == 0) tables[chain * slots + slot] = opened;
}
