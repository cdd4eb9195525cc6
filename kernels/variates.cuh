// Normal and gamma variates from Philox.
#pragma once
#include "philox.cuh"

// By Box and Muller's transform.
__device__ __forceinline__ float to_normal(unsigned radius, unsigned angle) {
    return sqrtf(-2 * logf(to_uniform(radius))) * cospif(2 * to_uniform(angle));
}

// log Gamma(shape, 1), by Marsaglia and Tsang's (2000) method for shape + 1, times U^(1/shape).
__device__ __forceinline__ double log_gamma_variate(double shape, unsigned long long key, unsigned index,
                                                    unsigned chain, unsigned stream) {
    const double d = shape + 2.0 / 3, c = rsqrt(9 * d);
    for (unsigned attempt = 0;; ++attempt) {
        const uint4 words = philox(key, index, attempt, chain, stream);
        const double x = to_normal(words.x, words.y), root = 1 + c * x;
        if (root <= 0) continue;
        const double log_v = 3 * log(root);
        // A shape that is not finite also ends here.
        if (!(logf(to_uniform(words.z)) >= x * x / 2 + d * (1 - root * root * root + log_v)))
            return log(d) + log_v + logf(to_uniform(words.w)) / shape;
    }
}
