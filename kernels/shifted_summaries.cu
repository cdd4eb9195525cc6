// The quantiles and densities that a finishing-time fit records: the twin of backends/cpu/shifted_summaries.py.
// blockIdx.y is the draw, and `warps` holds the probes' and then the table's.
//
// compile with: KNOTS=9
#include "reduce.cuh"
#include "shifted_warp.cuh"

constexpr float ROOT_HALF = 0.707106781f, ROOT_TWO_PI = 2.50662827f;

// The inverse of apply_warp: y lies on the quadratic piece after the last knot that maps below it.
__device__ __forceinline__ float unwarp(float y, const float* warp, const float* knots) {
    float z = (y - warp[1]) / warp[2], curvature = 0;
#pragma unroll 1
    for (int knot = 0; knot < KNOTS; ++knot) {
        const Warped at = apply_warp(warp[0] + knots[knot], warp, knots);
        curvature += warp[WARP_TERMS + knot];
        const float rise = y - at.y;
        if (rise >= 0) z = knots[knot] + 2 * rise / (at.slope + sqrtf(at.slope * at.slope + 2 * curvature * rise));
    }
    return z + warp[0];
}

// A block is one warp, and takes one level of one probe. `weights` and `means` are [draw][mixture][slot].
extern "C" __global__ void summarise_probes(const float* warps, int cohorts, const float* knots, const float* weights,
                                            const float* means, int mixtures, int slots, const float* sigmas,
                                            const int* mixture_of, const float* levels, int level_count,
                                            const float* values, float* quantiles, float* log_densities) {
    const long long draw = blockIdx.y, first = (draw * mixtures + mixture_of[blockIdx.x / level_count]) * slots;
    const float* warp = warps + (draw * cohorts + blockIdx.x / level_count) * COEFFICIENTS;
    const float level = levels[blockIdx.x % level_count], sigma = sigmas[draw], per_width = ROOT_HALF / sigma;
    auto each_cluster = [&](float y, auto work) {
        for (int slot = threadIdx.x; slot < slots; slot += WARP)
            if (weights[first + slot] > 0) work(weights[first + slot], (y - means[first + slot]) * per_width);
    };

    // Newton's method on the log odds, kept inside a shrinking bracket.
    float y = 0, low = -64, high = 64;
    for (int attempt = 0; attempt < 100 && high - low > 1e-6f; ++attempt) {
        float cdf = 0, density = 0;
        each_cluster(y, [&](float weight, float distance) {
            cdf += weight * erfcf(-distance) / 2, density += weight * expf(-distance * distance);
        });
        cdf = warp_sum(cdf), density = warp_sum(density) / (sigma * ROOT_TWO_PI);
        (cdf < level ? low : high) = y;
        const float step = logf(level * (1 - cdf) / (cdf * (1 - level))) * cdf * (1 - cdf) / density;
        const bool done = fabsf(step) < 1e-5f;
        y = done || (low < y + step && y + step < high) ? y + step : (low + high) / 2;
        if (done) break;
    }

    const Warped at = apply_warp(values[blockIdx.x], warp, knots);
    float peak = -3e38f, total = 0;
    each_cluster(at.y, [&](float weight, float distance) { peak = fmaxf(peak, logf(weight) - distance * distance); });
    peak = warp_max(peak);
    each_cluster(at.y, [&](float weight, float distance) { total += expf(logf(weight) - distance * distance - peak); });
    total = warp_sum(total);
    if (threadIdx.x > 0) return;
    quantiles[draw * gridDim.x + blockIdx.x] = unwarp(y, warp, knots);
    log_densities[draw * gridDim.x + blockIdx.x] = peak + logf(total * at.slope / (sigma * ROOT_TWO_PI));
}

// A thread takes one point of the span for one cohort after the probes.
extern "C" __global__ void unwarp_spans(const float* warps, int cohorts, const float* knots, int probes,
                                        const float* span, int points, float* out) {
    const long long draw = blockIdx.y;
    const int i = blockIdx.x * blockDim.x + threadIdx.x, count = (cohorts - probes) * points;
    if (i < count) out[draw * count + i] = unwarp(span[i % points], warps + (draw * cohorts + probes + i / points) * COEFFICIENTS, knots);
}
