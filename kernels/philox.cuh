// Philox4x32-10 (Salmon et al., 2011): random numbers as a function of a key and a counter.
// The key is the fit's seed and the counter is (runner, iteration, chain, stream), as on the CPU.
#pragma once

// The low and high words. From the C++, the compiler makes two instructions where one will do.
__device__ __forceinline__ uint2 wide_product(unsigned a, unsigned b) {
    uint2 words = make_uint2(a * b, __umulhi(a, b));
#ifdef __CUDA_ARCH__
    asm("{.reg .u64 p; mul.wide.u32 p, %2, %3; mov.b64 {%0, %1}, p;}" : "=r"(words.x), "=r"(words.y) : "r"(a), "r"(b));
#endif
    return words;
}

__device__ __forceinline__ uint4 philox(unsigned long long seed, unsigned runner, unsigned iteration,
                                        unsigned chain, unsigned stream) {
    unsigned key_low = (unsigned)seed, key_high = (unsigned)(seed >> 32);
    uint4 state = make_uint4(runner, iteration, chain, stream);
#pragma unroll
    for (int round = 0; round < 10; ++round) {
        const uint2 first = wide_product(0xD2511F53u, state.x), second = wide_product(0xCD9E8D57u, state.z);
        state = make_uint4(second.y ^ state.y ^ key_low, second.x, first.y ^ state.w ^ key_high, first.x);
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
