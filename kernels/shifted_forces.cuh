// The forces that the spread data exert on the clusters, a round of rows at a time, in three phases with a
// barrier between them: a team of lanes tabulates each cluster's bell, the block divides the data by the
// mixture's density, and each team sums that ratio under its bell.
//
// Needs ROWS, GROUPS (sets of weights), DIMENSIONS, TEAM, ROUND,
// SHARED_MEANS (whether all rows have the same means) and OWN_WEIGHTS (whether row r has set r).
#pragma once
#include "reduce.cuh"
#include "shifted_grid.cuh"
#include "workspace.cuh"

constexpr int WINDOW = 64, SEGMENT = WINDOW / 4;  // a bell covers four whole segments of the grid
constexpr int TEAMS_A_WARP = WARP / TEAM;
constexpr int TABLES = SHARED_MEANS ? 1 : ROUND;
constexpr int BELL_STRIDE = WINDOW + QUAD;  // the padding here and in `ratios` spreads rows over the banks
constexpr float LOG2_E = 1.44269504f, LN_2 = 0.693147181f;
constexpr float LOWEST_BELL = -80, LOWEST_DENSITY = 1e-20f;

// With few rows, lanes share the work of one: its window in the first and last phase, its atoms in the second.
constexpr int ROW_LANES = ROUND > 4 ? 8 : ROUND > 2 ? 4 : ROUND, WINDOW_LANES = TEAM / ROW_LANES;
constexpr int ATOM_LANES = ROUND == 1 ? 4 : ROUND <= 3 ? 2 : 1;

template <int LANES>
__device__ __forceinline__ float sum_over(float value) {
#pragma unroll
    for (int distance = LANES / 2; distance > 0; distance /= 2) value += __shfl_xor_sync(ALL_LANES, value, distance);
    return value;
}

struct Grid {
    int points, atoms, words;  // words of 32 atoms
    const int* row_weights;
    const float* row_basis;  // [row][dimension]
    float centre, per_spacing;  // a mean is centre + row_basis · location, from the grid's origin
    float* data;      // [row][point]
    float* bells;     // [slot][table][point % WINDOW]
    float* places;    // [slot][table]: the mean, in grid points
    unsigned* reach;  // [parity of the round][table][segment][word]: a bit for each atom that covers it
    float* ratios;    // [row of the round][point]
    float* by_size;   // [slot][row]
    float* by_mean;   // [slot][row], by mean/σ

    __device__ __forceinline__ Grid(const Settings& settings, const int* row_weights, const float* row_basis, float centre)
        : points(settings.points), atoms(settings.atoms), words((settings.atoms + 31) / 32), row_weights(row_weights),
          row_basis(row_basis), centre(centre - settings.origin), per_spacing(1 / settings.spacing) {}

    // Whole warps visit slots, so that their shuffles are complete. Those past `atoms` touch no others.
    __device__ __forceinline__ int slots() const { return (atoms + TEAMS_A_WARP - 1) / TEAMS_A_WARP * TEAMS_A_WARP; }
    template <typename Work>
    __device__ __forceinline__ void each_slot(Work work) const {
#pragma unroll 1
        for (int slot = threadIdx.x / TEAM; slot < slots(); slot += blockDim.x / TEAM) work(slot);
    }

    __device__ __forceinline__ void take_tables(Workspace& space) {
        bells = space.take(slots() * TABLES * BELL_STRIDE), places = space.take(slots() * TABLES);
        reach = space.take<unsigned>(2 * reach_size()), ratios = space.take(ROUND * (points + QUAD));
    }
    __device__ __forceinline__ void take_rows(Workspace& space, int most_slots) {
        data = space.take(ROWS * points), by_size = space.take(most_slots * ROWS), by_mean = space.take(most_slots * ROWS);
    }

    __device__ __forceinline__ int reach_size() const { return TABLES * (points / SEGMENT) * words; }
    __device__ __forceinline__ int group_of(int row) const {
        return GROUPS == 1 ? 0 : OWN_WEIGHTS ? row : __ldg(row_weights + row);
    }
    __device__ __forceinline__ int window_of(float place) const {
        const float nearest = place - (WINDOW - SEGMENT - 1) * 0.5f;
        return (int)fminf(fmaxf(nearest, 0.0f), points - WINDOW) & -SEGMENT;
    }

    __device__ __forceinline__ void tabulate_bells(int first_row, int parity, int slot, const float* location,
                                                   float per_point) const {
        constexpr int LANES = SHARED_MEANS ? TEAM : WINDOW_LANES;
        const int table = threadIdx.x % TEAM / LANES, lane = threadIdx.x % LANES, row = first_row + table;
        if (table >= TABLES || row >= ROWS) return;
        float place = centre;
#pragma unroll 4
        for (int dimension = 0; dimension < DIMENSIONS; ++dimension)
            place += __ldg(row_basis + row * DIMENSIONS + dimension) * location[dimension];
        place *= per_spacing;
        const int window = window_of(place);
        if (lane == 0) places[slot * TABLES + table] = place;
        unsigned* covered = reach + parity * reach_size() + (table * (points / SEGMENT) + window / SEGMENT) * words;
        for (int segment = lane; segment < WINDOW / SEGMENT && slot < atoms; segment += LANES)
            atomicOr(covered + segment * words + slot / 32, 1u << slot % 32);
        if (lane * QUAD >= WINDOW) return;

        const float factor = -0.5f * LOG2_E * per_point * per_point, start = window + lane * QUAD - place;
        auto bell = [&](int offset) { return exp2f(fmaxf((start + offset) * (start + offset) * factor, LOWEST_BELL)); };
        float* own = bells + (slot * TABLES + table) * BELL_STRIDE;
#pragma unroll 4
        for (int at = 0; at < WINDOW; at += LANES * QUAD)
            *(float4*)(own + ((window + lane * QUAD + at) & (WINDOW - 1))) =
                make_float4(bell(at), bell(at + 1), bell(at + 2), bell(at + 3));
    }

    // A thread takes four points of one row. A warp's threads lie in few segments, so they visit the same atoms.
    __device__ __forceinline__ void divide_data(int first_row, int parity, const float* sizes) const {
        constexpr int QUADS = SEGMENT / QUAD, PER_SEGMENT = ROUND * QUADS * ATOM_LANES;
        constexpr unsigned EVERY = ATOM_LANES == 4 ? 0x11111111u : ATOM_LANES == 2 ? 0x55555555u : 0xffffffffu;
        const int segments = points / SEGMENT;
        for (int base = threadIdx.x / WARP * WARP; base < segments * PER_SEGMENT; base += blockDim.x) {
            const unsigned item = base + threadIdx.x % WARP, atom_lane = item % ATOM_LANES;
            const int segment = item / PER_SEGMENT, local = item / (QUADS * ATOM_LANES) % ROUND, row = first_row + local;
            const int point = segment * SEGMENT + item / ATOM_LANES % QUADS * QUAD, table = SHARED_MEANS ? 0 : local;
            const bool inside = segment < segments && row < ROWS;
            float4 density = make_float4(0, 0, 0, 0);
            if (inside) {
                const unsigned* covered = reach + parity * reach_size() + (table * segments + segment) * words;
                const float *bell = bells + table * BELL_STRIDE + point % WINDOW, *size = sizes + group_of(row);
#pragma unroll 1
                for (int word = 0; word < words; ++word) {
                    for (unsigned left = covered[word] & EVERY << atom_lane; left;) {
                        const int bit = 31 - __clz(left), atom = 32 * word + bit;
                        left ^= 1u << bit;
                        const float4 height = *(const float4*)(bell + atom * (TABLES * BELL_STRIDE));
                        const float weight = size[atom * GROUPS];
                        density.x += weight * height.x, density.y += weight * height.y;
                        density.z += weight * height.z, density.w += weight * height.w;
                    }
                }
            }
            density = make_float4(sum_over<ATOM_LANES>(density.x), sum_over<ATOM_LANES>(density.y),
                                  sum_over<ATOM_LANES>(density.z), sum_over<ATOM_LANES>(density.w));
            if (inside && atom_lane == 0) {
                const float4 mass = *(const float4*)(data + row * points + point);
                auto ratio = [](float top, float bottom) { return __fdividef(top, bottom + LOWEST_DENSITY); };
                *(float4*)(ratios + local * (points + QUAD) + point) = make_float4(
                    ratio(mass.x, density.x), ratio(mass.y, density.y), ratio(mass.z, density.z), ratio(mass.w, density.w));
            }
        }
    }

    __device__ __forceinline__ void clear_reach(int parity) const {
#pragma unroll 1
        for (int i = threadIdx.x; i < reach_size(); i += blockDim.x) reach[parity * reach_size() + i] = 0;
    }

    // Sets by_size and by_mean, and gives this lane's share of the expected sum of squared standard residuals.
    __device__ __forceinline__ float sum_under_bells(int first_row, int slot, const float* sizes, float per_point) const {
        const int lane = threadIdx.x % WINDOW_LANES;
        float squares = 0;
#pragma unroll 1
        for (int base = 0; base < ROUND && first_row + base < ROWS; base += ROW_LANES) {
            const int local = base + threadIdx.x % TEAM / WINDOW_LANES, row = first_row + local;
            const bool inside = local < ROUND && row < ROWS;
            float total = 0, pull = 0;
            if (inside) {
                const int table = slot * TABLES + (SHARED_MEANS ? 0 : local);
                const float place = places[table], *bell = bells + table * BELL_STRIDE;
                const int start = window_of(place) + lane * QUAD;
                const float* ratio = ratios + local * (points + QUAD) + start;
                // Moments about the middle of the window, whose offsets are constants of the code.
                float first = 0, second = 0;
                auto add = [&](float term, int offset) {
                    const float from_middle = offset - WINDOW / 2;
                    total += term, first += term * from_middle, second += term * (from_middle * from_middle);
                };
#pragma unroll
                for (int at = 0; at < WINDOW; at += WINDOW_LANES * QUAD) {
                    const float4 b = *(const float4*)(bell + ((start + at) & (WINDOW - 1))), r = *(const float4*)(ratio + at);
                    add(b.x * r.x, at), add(b.y * r.y, at + 1), add(b.z * r.z, at + 2), add(b.w * r.w, at + 3);
                }
                const float middle = start + WINDOW / 2 - place, weight = sizes[slot * GROUPS + group_of(row)] * per_point;
                pull = weight * (first + middle * total);
                if (slot < atoms) squares += weight * per_point * (second + middle * (2 * first + middle * total));
            }
            total = sum_over<WINDOW_LANES>(total), pull = sum_over<WINDOW_LANES>(pull);
            if (inside && lane == 0) by_size[slot * ROWS + row] = total, by_mean[slot * ROWS + row] = pull;
        }
        return squares;
    }

    // All three phases, with `reach` clear for this parity. Leaves it so, and gives what `sum_under_bells` does.
    __device__ __forceinline__ float round(int first_row, int parity, const float* location, const float* sizes,
                                           float per_point) const {
        each_slot([&](int slot) {
            __syncwarp();  // the team has moved its location, and read its last bells
            tabulate_bells(first_row, parity, slot, location + slot * DIMENSIONS, per_point);
        });
        __syncthreads();
        divide_data(first_row, parity, sizes);
        __syncthreads();
        clear_reach(parity);
        float squares = 0;
        each_slot([&](int slot) { squares += sum_under_bells(first_row, slot, sizes, per_point); });
        return squares;
    }
};
