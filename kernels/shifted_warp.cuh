// The map from a runner's value to the mixture's axis; backends/shifted.py states it. Needs KNOTS.
#pragma once

constexpr int WARP_TERMS = 3, COEFFICIENTS = WARP_TERMS + KNOTS;

struct Warped {
    float z, y, slope;  // slope is dy/dx
};

__device__ __forceinline__ Warped apply_warp(float x, const float* __restrict__ warp,
                                             const float* __restrict__ knots) {
    const float z = x - warp[0];
    float y = warp[1] + warp[2] * z, slope = warp[2];
#pragma unroll
    for (int knot = 0; knot < KNOTS; ++knot) {
        const float past = fmaxf(z - knots[knot], 0.0f), bent = past * warp[WARP_TERMS + knot];
        y += 0.5f * past * bent;
        slope += bent;
    }
    return {z, y, slope};
}
