// A whole Hamiltonian trajectory on the grid, one block a chain.
//
// Steps are serial, so the aim is a short one. A team of lanes owns each cluster and moves it without waiting
// for the block, which leaves three barriers a step. All rows make one round, and all memory is shared.
//
// compile with: ROWS=1 GROUPS=1 DIMENSIONS=1 TEAM=4 ROUND=1 SHARED_MEANS=1 OWN_WEIGHTS=1
// compile with: ROWS=6 GROUPS=6 DIMENSIONS=1 TEAM=8 ROUND=6 SHARED_MEANS=1 OWN_WEIGHTS=1
// compile with: ROWS=24 GROUPS=24 DIMENSIONS=1 TEAM=16 ROUND=24 SHARED_MEANS=1 OWN_WEIGHTS=1
#include "shifted_clusters.cuh"

// `phases` are advanced in place.
extern "C" __global__ void __launch_bounds__(1024, 1)
trajectory(const float* __restrict__ row_basis, float centre, const int* __restrict__ row_weights,
           const int* __restrict__ group_starts, const int* __restrict__ group_rows, float* phases, int slots,
           const float* __restrict__ all_settings, const long long* __restrict__ spread, long long grid_stride,
           const float* __restrict__ information, float runners, float sigma_shape, float sigma_rate, float floor, int steps) {
    __shared__ __align__(16) float2 of_warp[WARP];  // Σ squares and Σ a
    const Constants constants{runners, sigma_shape, sigma_rate, floor, steps};
    const Settings settings = ((const Settings*)all_settings)[blockIdx.x];
    const Phase phase(phases, blockIdx.x, GROUPS, DIMENSIONS, slots);
    Workspace space{shared_floats()};
    Grid grid(settings, row_weights, row_basis, centre);
    grid.take_tables(space), grid.take_rows(space, grid.slots());
    const Clusters clusters(space, grid.slots(), information, group_starts, group_rows);

    grid.each_slot([&](int slot) { clusters.load(slot, phase, grid.atoms); });
    for (int i = threadIdx.x; i < ROWS * grid.points; i += blockDim.x)
        grid.data[i] = spread[blockIdx.x * grid_stride + i] * (1 / GRID_UNIT);
    grid.clear_reach(0), grid.clear_reach(1);
    if (threadIdx.x < WARP) of_warp[threadIdx.x] = make_float2(0, 0);
    Leapfrog leapfrog = Leapfrog::of(phase);
    const bool has_slots = threadIdx.x / TEAM < grid.slots() || threadIdx.x < WARP;
    __syncthreads();

    for (int step = 0;; ++step) {
        float shapes = 0;
        if (has_slots) {
            float4 sum = make_float4(0, 0, 0, 0);
#pragma unroll 4
            for (int pair = 0; 2 * WARP * pair < min(grid.slots() * TEAM, (int)blockDim.x); ++pair) {
                const float4 two = ((const float4*)of_warp)[pair];
                sum.x += two.x, sum.y += two.y, sum.z += two.z, sum.w += two.w;
            }
            leapfrog.turn(step, make_float2(sum.x + sum.z, sum.y + sum.w), constants, settings, grid, clusters, [&](auto move) {
                grid.each_slot([&](int slot) {
                    const float a = move(slot);
                    if (threadIdx.x % TEAM == 0 && slot < grid.atoms) shapes += a;
                });
            });
        }
        if (step == steps) break;
        const float squares = grid.round(0, step % 2, clusters.location, clusters.sizes, settings.spacing * leapfrog.precision_root);
        if (has_slots) {
            const float2 sum = make_float2(warp_sum(squares), HIERARCHICAL ? warp_sum(shapes) : 0);
            if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = sum;
        }
        __syncthreads();
    }

    grid.each_slot([&](int slot) {
        if (slot < grid.atoms) clusters.store(slot, phase);
    });
    if (threadIdx.x == 0) leapfrog.store(phase);
}
