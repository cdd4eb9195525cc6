// The clusters of a wide trajectory, a warp for each: its beginning, the turn between two forces, and its end.
//
// compile with: ROWS=130 GROUPS=130 DIMENSIONS=1 TEAM=32 ROUND=1 SHARED_MEANS=1 OWN_WEIGHTS=1
// compile with: ROWS=700 GROUPS=6 DIMENSIONS=25 TEAM=32 ROUND=1 SHARED_MEANS=0 OWN_WEIGHTS=0
#include "shifted_wide.cuh"

static_assert(TEAM == WARP);

__device__ __forceinline__ int own_slot() { return (blockIdx.x * blockDim.x + threadIdx.x) / WARP; }

// Copies the arguments that follow `most_slots` into the scratch, as shifted_trajectory.cu takes them.
extern "C" __global__ void begin(float* scratch, long long floats, int most_slots, float* phases, int slots,
                                 const float* all_settings, const long long* spread, long long grid_stride,
                                 const float* information, float runners, float sigma_shape, float sigma_rate, float floor,
                                 int steps) {
    Wide wide(scratch, floats, most_slots);
    const Constants constants{runners, sigma_shape, sigma_rate, floor, steps};
    const Settings settings = ((const Settings*)all_settings)[blockIdx.y];
    const Phase phase(phases, blockIdx.y, GROUPS, DIMENSIONS, slots);
    Grid grid(settings, nullptr, nullptr, 0);
    grid.take_rows(wide.space, most_slots);
    const Clusters clusters(wide.space, most_slots, information, nullptr, nullptr);
    const int rank = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x, slot = own_slot();
    if (rank == 0) *wide.constants = constants, *wide.settings = settings;
    for (int i = rank; i < DIMENSIONS; i += threads) wide.information[i] = information[i];
    for (int i = rank; i < ROWS * grid.points; i += threads) grid.data[i] = spread[blockIdx.y * grid_stride + i] * (1 / GRID_UNIT);
    clusters.load(slot, phase, grid.atoms);
    Progress progress{Leapfrog::of(phase)};
    progress.leapfrog.turn(0, make_float2(0, 0), constants, settings, grid, clusters, [&](auto move) { progress.shape = move(slot); });
    if (threadIdx.x % WARP == 0) wide.progress[slot] = progress;
}

extern "C" __global__ void turn(const float* __restrict__ row_basis, const int* __restrict__ group_starts,
                                const int* __restrict__ group_rows, float* scratch, long long floats, int most_slots, int rounds) {
    Wide wide(scratch, floats, most_slots);
    const int slot = own_slot();
    const Constants constants = *wide.constants;
    const Settings settings = *wide.settings;
    Progress progress = wide.progress[slot];
    float2 sums = make_float2(0, 0);
    for (int round = threadIdx.x % WARP; round < rounds; round += WARP) sums.x += wide.sums[round].x, sums.y += wide.sums[round].y;
    if (progress.step >= constants.steps || (slot > 0 && slot >= settings.atoms)) return;
    Grid grid(settings, nullptr, row_basis, 0);
    grid.take_rows(wide.space, most_slots);
    const Clusters clusters(wide.space, most_slots, wide.information, group_starts, group_rows);
    sums = make_float2(warp_sum(sums.x), warp_sum(sums.y));
    progress.leapfrog.turn(++progress.step, sums, constants, settings, grid, clusters, [&](auto move) {
        if (slot < settings.atoms) progress.shape = move(slot);
    });
    __syncwarp();
    if (threadIdx.x % WARP == 0) wide.progress[slot] = progress;
}

extern "C" __global__ void end(float* scratch, long long floats, int most_slots, float* phases, int slots) {
    Wide wide(scratch, floats, most_slots);
    const Phase phase(phases, blockIdx.y, GROUPS, DIMENSIONS, slots);
    Grid grid(*wide.settings, nullptr, nullptr, 0);
    grid.take_rows(wide.space, most_slots);
    if (own_slot() < grid.atoms) Clusters(wide.space, most_slots, nullptr, nullptr, nullptr).store(own_slot(), phase);
    if (blockIdx.x == 0 && threadIdx.x == 0) wide.progress->leapfrog.store(phase);
}
