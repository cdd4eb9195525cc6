// The forces of a wide trajectory: a block takes one round of rows. Its tables are shared if IN_SHARED.
//
// compile with: ROWS=130 GROUPS=130 DIMENSIONS=1 TEAM=8 ROUND=8 SHARED_MEANS=1 OWN_WEIGHTS=1 IN_SHARED=1
// compile with: ROWS=700 GROUPS=6 DIMENSIONS=25 TEAM=4 ROUND=2 SHARED_MEANS=0 OWN_WEIGHTS=0 IN_SHARED=0
#include "shifted_wide.cuh"

extern "C" __global__ void __launch_bounds__(512, 2)
forces(const float* __restrict__ row_basis, float centre, const int* __restrict__ row_weights, float* scratch,
       long long floats, int most_slots, float* tables, long long table_floats) {
    Wide wide(scratch, floats, most_slots);
    const Progress progress = *wide.progress;
    const Settings settings = *wide.settings;
    if (progress.step >= wide.constants->steps) return;
    Grid grid(settings, row_weights, row_basis, centre);
    Workspace own{IN_SHARED ? shared_floats() : tables + ((long long)blockIdx.y * gridDim.x + blockIdx.x) * table_floats};
    grid.take_tables(own), grid.take_rows(wide.space, most_slots);
    const Clusters clusters(wide.space, most_slots, nullptr, nullptr, nullptr);
    grid.clear_reach(0);
    __syncthreads();
    const float per_point = settings.spacing * progress.leapfrog.precision_root;
    const float squares = block_sum(grid.round(blockIdx.x * ROUND, 0, clusters.location, clusters.sizes, per_point));
    if (threadIdx.x >= WARP) return;
    float shapes = 0;
    for (int slot = threadIdx.x; HIERARCHICAL && blockIdx.x == 0 && slot < grid.atoms; slot += WARP) shapes += wide.progress[slot].shape;
    shapes = warp_sum(shapes);
    if (threadIdx.x == 0) wide.sums[blockIdx.x] = make_float2(squares, shapes);
}
