// Philox4x32-10 (Salmon et al., 2011): random numbers as a function of a key and a counter.
// The key is the fit's seed and the counter is (runner, iteration, chain, stream), as on the CPU.
#pragma once

__device__ __forceinline__ uint4 philox(unsigned long long seed, unsigned runner, unsigned iteration,
                                        unsigned chain, unsigned stream) {
    unsigned key_low = (unsigned)seed, key_high = (unsigned)(seed >> 32);
    uint4 state = make_uint4(runner, iteration, chain, stream);
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        const unsigned long long first = 0xD2511F53ull * state.x, second = 0xCD9E8D57ull * state.z;
        state = make_uint4((unsigned)(second >> 32) ^ state.y ^ key_low, (unsigned)second,
                           (unsigned)(first >> 32) ^ state.w ^ key_high, (unsigned)first);
        key_low += 0x9E3779B9u;
        key_high += 0xBB67AE85u;
    }
    return state;
}

// Strictly between 0 and 1. The largest words round up to 1 in float32, hence the cap.
__device__ __forceinline__ float to_uniform(unsigned word) {
    return fminf(((float)word + 0.5f) * 0x1p-32f, 0x1.fffffep-1f);
}

__device__ __forceinline__ float philox_uniform(unsigned long long seed, unsigned runner, unsigned iteration,
                                                unsigned chain, unsigned stream) {
    return to_uniform(philox(seed, runner, iteration, chain, stream).x);
}
