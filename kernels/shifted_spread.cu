// Spreads the warped values onto a chain's grid[row, point] with six-point Lagrange weights.
// A thread takes one value, and blockIdx.y is the chain. `weights` may be null.
//
// compile with: KNOTS=9
#include "reduce.cuh"
#include "shifted_grid.cuh"
#include "shifted_warp.cuh"

constexpr int FIRST_NODE = -2, LAST_NODE = 3;

extern "C" __global__ void spread(const float* __restrict__ values, long long values_stride, const float* __restrict__ knots,
                                  const float* __restrict__ weights, const int2* __restrict__ warp_and_row, int count,
                                  const float* __restrict__ warps, int warp_count, const float* __restrict__ all_settings,
                                  long long grid_stride, long long* grid) {
    const long long chain = blockIdx.y;
    const int runner = blockIdx.x * blockDim.x + threadIdx.x;
    if (runner >= count) return;
    const int2 own = warp_and_row[runner];
    const float y = apply_warp(values[chain * values_stride + runner], warps + (chain * warp_count + own.x) * COEFFICIENTS, knots).y;
    const Settings& settings = ((const Settings*)all_settings)[chain];
    const int points = settings.points;
    const float place = (y - settings.origin) / settings.spacing;
    if (!(place >= -FIRST_NODE && place < points - LAST_NODE)) return;
    const int below = (int)place;
    const float t = place - below, weight = weights ? weights[runner] : 1;
#pragma unroll
    for (int node = FIRST_NODE; node <= LAST_NODE; ++node) {
        float product = weight, factor = GRID_UNIT;
#pragma unroll
        for (int other = FIRST_NODE; other <= LAST_NODE; ++other)
            if (other != node) product *= t - other, factor /= node - other;
        add_integer(grid + chain * grid_stride + own.y * points + below + node, __float2ll_rn(product * factor));
    }
}
