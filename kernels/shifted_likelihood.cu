// The shifted Gaussian log-likelihood with the assignments summed out, and its gradient if GRADIENT.
//
// compile with: KNOTS=0 PER_LANE=4 IN_SHARED=1 GRADIENT=0
// compile with: KNOTS=9 PER_LANE=2 IN_SHARED=1 GRADIENT=1
// compile with: KNOTS=9 PER_LANE=4 IN_SHARED=0 GRADIENT=1
#include "shifted_tiles.cuh"

constexpr int DERIVATIVES = GRADIENT ? COEFFICIENTS : 0;

// A row of `out` is Σ log2 of the unnormalised density, then any gradient of the natural log by coefficient.
// `weights`, the runners that each value stands for, may be null.
extern "C" __global__ void __launch_bounds__(WARP, 16)
likelihood(const float* __restrict__ values, long long values_stride, const float* __restrict__ knots,
           const int* __restrict__ chunks, const float* __restrict__ basis, float centre, const float* __restrict__ warps,
           int warp_count, const float* __restrict__ mixtures, int sets, int dimensions, int slots,
           float bits, float* scratch, int floats, double* __restrict__ out,
           const float* __restrict__ weights) {
    const int lane = threadIdx.x;
    Workspace space = own_workspace(scratch, floats);
    const Mixture mixture(mixtures, blockIdx.y, sets, dimensions, slots);
    const Chunk chunk = find_chunk(values, values_stride, chunks, warps, warp_count, mixture, dimensions, slots, basis, centre, space);
    Near near{space.take<float2>(slots), space.take<int>(slots)};

    double log_density = 0;
    float gradient[COEFFICIENTS] = {};
    for (int start = chunk.first; start < chunk.stop; start += TILE) {
        const Runners runners(knots, chunk, start, bits, near);
        float density[PER_LANE] = {}, pull[PER_LANE] = {}, logs = 0;
#pragma unroll 4
        for (int index = 0; index < near.count; ++index) {
            const float2 term = near.terms[index];
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) {
                const float chance = runners.chance(i, term);
                density[i] += chance;
                pull[i] += chance * (term.y - runners.scaled[i]);
            }
        }
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            const int runner = start + i * WARP + lane;
            if (runner >= chunk.stop) continue;
            const float weight = weights ? weights[runner] : 1;
            const Warped at = runners.warped[i];
            logs += weight * (__log2f(density[i] * at.slope) + runners.peak[i] + near.peak);
            if (!GRADIENT) continue;
            const float score = weight * __fdividef(pull[i], density[i]) * (2 * chunk.scale / LOG2_E);
            const float per_slope = __fdividef(weight, at.slope);
            gradient[0] -= score * at.slope;
            gradient[1] += score;
            gradient[2] += score * at.z + per_slope;
#pragma unroll
            for (int knot = 0; knot < KNOTS; ++knot) {
                const float past = fmaxf(at.z - knots[knot], 0.0f);
                if (past > 0) gradient[0] -= per_slope * chunk.warp[WARP_TERMS + knot];
                gradient[WARP_TERMS + knot] += past * (0.5f * past * score + per_slope);
            }
        }
        log_density += logs;
    }
    double* row = out + block_rank() * (1 + DERIVATIVES);
    log_density = warp_sum(log_density);
    if (lane == 0) row[0] = log_density;
#pragma unroll
    for (int coefficient = 0; coefficient < DERIVATIVES; ++coefficient) {
        const float sum = warp_sum(gradient[coefficient]);
        if (lane == 0) row[1 + coefficient] = sum;
    }
}
