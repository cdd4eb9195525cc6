// The launch that decides whether a device can be used.
#include "philox.cuh"

extern "C" __global__ void random_words(unsigned long long seed, const uint4* __restrict__ counters, int count,
                                        uint4* __restrict__ words, float* __restrict__ uniforms) {
    const int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= count) return;
    const uint4 counter = counters[i];
    words[i] = philox(seed, counter.x, counter.y, counter.z, counter.w);
    if (uniforms) uniforms[i] = philox_uniform(seed, counter.x, counter.y, counter.z, counter.w);
}
