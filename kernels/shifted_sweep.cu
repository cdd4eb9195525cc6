// The assignment sweep of the shifted Gaussian likelihood: chances, draws and sufficient statistics in one pass.
//
// compile with: KNOTS=0 PER_LANE=4 IN_SHARED=1
// compile with: KNOTS=9 PER_LANE=4 IN_SHARED=1
// compile with: KNOTS=9 PER_LANE=4 IN_SHARED=0
#include "philox.cuh"
#include "shifted_tiles.cuh"

constexpr int RUNS = 6;  // stretches of the near list, with a checkpoint after each

// Draws each runner's index in the near list. One pass adds up the chances and keeps the sum at a few
// checkpoints, and only the run in which the uniform falls is scored again. Its sums repeat exactly.
__device__ __forceinline__ void draw(const Runners& runners, const Near& near, const float (&uniforms)[PER_LANE],
                                     int (&chosen)[PER_LANE], float (&total)[PER_LANE]) {
    const int run = (near.count + RUNS - 1) / RUNS;
    float checkpoints[RUNS][PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) total[i] = 0;
#pragma unroll
    for (int number = 0; number < RUNS; ++number) {
        const int stop = min((number + 1) * run, near.count);
#pragma unroll 1
        for (int index = number * run; index < stop; ++index) {
            const float2 term = near.terms[index];
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) total[i] += runners.chance(i, term);
        }
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) checkpoints[number][i] = total[i];
    }
    float target[PER_LANE], below[PER_LANE];
#pragma unroll
    for (int i = 0; i < PER_LANE; ++i) {
        target[i] = uniforms[i] * total[i], below[i] = 0, chosen[i] = 0;
#pragma unroll
        for (int number = 0; number < RUNS - 1; ++number)
            if (checkpoints[number][i] < target[i]) below[i] = checkpoints[number][i], chosen[i] += run;
    }
#pragma unroll 1
    for (int step = 1; step < run; ++step) {
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            below[i] += runners.chance(i, near.terms[chosen[i]]);
            if (below[i] < target[i]) ++chosen[i];
        }
    }
}

// A row of `out` is each slot's size, each slot's sum of residuals, and the sum of their squares.
extern "C" __global__ void __launch_bounds__(WARP, 16)
sweep(const float* __restrict__ values, long long values_stride, const float* __restrict__ knots,
      const int* __restrict__ chunks, const float* __restrict__ basis, float centre, const float* __restrict__ warps,
      int warp_count, const float* __restrict__ mixtures, int sets, int dimensions, int slots,
      float bits, float* scratch, int floats, float* __restrict__ out,
      unsigned long long seed, unsigned iteration, unsigned first_chain) {
    const int lane = threadIdx.x;
    Workspace space = own_workspace(scratch, floats);
    const Mixture mixture(mixtures, blockIdx.y, sets, dimensions, slots);
    const Chunk chunk = find_chunk(values, values_stride, chunks, warps, warp_count, mixture, dimensions, slots, basis, centre, space);
    Near near{space.take<float2>(slots), space.take<int>(slots)};
    int *sizes = space.take<int>(slots), *tile_sums = space.take<int>(slots);
    float* sums = space.take(slots);
#pragma unroll 1
    for (int slot = lane; slot < slots; slot += WARP) sizes[slot] = 0, tile_sums[slot] = 0, sums[slot] = 0;

    const unsigned chain = first_chain + blockIdx.y;
    float squares = 0;
    for (int start = chunk.first; start < chunk.stop; start += TILE) {
        const Runners runners(knots, chunk, start, bits, near);
        float uniforms[PER_LANE], total[PER_LANE], residuals[PER_LANE], largest = 0x1p-20f;
        int chosen[PER_LANE];
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) uniforms[i] = philox_uniform(seed, start + i * WARP + lane, iteration, chain, 0);
        draw(runners, near, uniforms, chosen, total);
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            // Adding 0 × total passes on any NaN among the chances.
            residuals[i] = runners.scaled[i] - near.terms[chosen[i]].y + 0.0f * total[i];
            largest = fmaxf(largest, fabsf(residuals[i]));
        }
        // The tile's residuals are added as integers, in a unit that keeps float32's precision.
        const float unit = warp_max(largest) * 0x1p-23f, per_unit = __fdividef(1, unit);
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            if (start + i * WARP + lane >= chunk.stop) continue;
            const int slot = near.slots[chosen[i]];
            atomicAdd(sizes + slot, 1);
            atomicAdd(tile_sums + slot, __float2int_rn(residuals[i] * per_unit));
            squares += residuals[i] * residuals[i];
        }
        __syncwarp();
#pragma unroll 1
        for (int slot = lane; slot < slots; slot += WARP) sums[slot] += tile_sums[slot] * unit, tile_sums[slot] = 0;
    }
    float* row = out + block_rank() * (2 * slots + 1);
    const float unscale = 1 / chunk.scale;
#pragma unroll 1
    for (int slot = lane; slot < slots; slot += WARP) row[slot] = sizes[slot], row[slots + slot] = sums[slot] * unscale;
    squares = warp_sum(squares);
    if (lane == 0) row[2 * slots] = squares * unscale * unscale;
}
