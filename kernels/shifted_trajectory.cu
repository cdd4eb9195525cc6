// A whole Hamiltonian trajectory on the grid, one block a chain. backends/shifted.py states the Hamiltonian.
//
// Steps are serial, so the aim is a short one. A team of lanes owns each cluster and moves it without waiting
// for the block, which leaves three barriers a step when the rows fit one round. IN_SHARED is 2 when all
// working memory is shared, 1 when only a round's tables are, and 0 when none is.
//
// compile with: ROWS=1 GROUPS=1 DIMENSIONS=1 TEAM=4 ROUND=1 SHARED_MEANS=1 OWN_WEIGHTS=1 HIERARCHICAL=0 IN_SHARED=2
// compile with: ROWS=6 GROUPS=6 DIMENSIONS=1 TEAM=8 ROUND=6 SHARED_MEANS=1 OWN_WEIGHTS=1 HIERARCHICAL=1 IN_SHARED=2
// compile with: ROWS=130 GROUPS=130 DIMENSIONS=1 TEAM=16 ROUND=32 SHARED_MEANS=1 OWN_WEIGHTS=1 HIERARCHICAL=1 IN_SHARED=1
// compile with: ROWS=700 GROUPS=6 DIMENSIONS=25 TEAM=16 ROUND=8 SHARED_MEANS=0 OWN_WEIGHTS=0 HIERARCHICAL=1 IN_SHARED=1
#include "shifted_forces.cuh"
#include "shifted_grid.cuh"

constexpr float SMALLEST_SIZE = 1e-9f;  // a smaller cluster exerts no force
constexpr int TEAMS_A_WARP = WARP / TEAM;

struct Unfolded {
    float size, log_excess, rho, by_jacobian;  // g = floor + softplus(u/2)², log(g - floor), ρ = dlog g/du and dlog ρ/du
};

__device__ __forceinline__ Unfolded unfold(float u, float floor) {
    const float half = 0.5f * u, small = exp2f(fmaxf(-fabsf(half) * LOG2_E, -40.0f));
    const float ratio = small < 0.02f ? 1 - small * (0.5f - small * (1.0f / 3)) : __fdividef(__log2f(1 + small) * LN_2, small);
    const float root = half < 0 ? ratio : half + small * ratio, softplus = half < 0 ? small * root : root;
    const float rho = __fdividef(1, root * (1 + small));
    const float size = floor + softplus * softplus, free_rho = rho * __fdividef(softplus * softplus, size);
    return {size, fminf(u, 0.0f) + __log2f(root) * (2 * LN_2), free_rho, 0.5f * (1 - rho * (softplus - 1)) - free_rho};
}

// ψ(a + 1) by two steps of the recurrence and the asymptotic series, within 2e-4.
__device__ __forceinline__ float digamma_of_next(float a) {
    const float far = a + 2.5f;
    return __log2f(far) * LN_2 + __fdividef(1.0f / 24, far * far) - __fdividef(2 * a + 3, (a + 1) * (a + 2));
}

// Moves one coordinate of a location, and gives the impulse that its mass passes on, per runner in the cluster.
__device__ __forceinline__ float glide(float& location, float momentum, float information, float runners, float time) {
    const float mobility = __fdividef(1, 1 + (runners + 1) * information), speed = momentum * mobility;
    location += time * speed;
    return (speed * speed - mobility) * (0.5f * time * information);
}

// Every lane of a team calls this, and gets the sum.
__device__ __forceinline__ float sum_of_rows(const float* by_row) {
    float sum = 0;
    if (ROWS <= 8) {  // their loads overlap, which shuffles do not
#pragma unroll
        for (int row = 0; row < ROWS; ++row) sum += by_row[row];
        return sum;
    }
#pragma unroll 4
    for (int row = threadIdx.x % TEAM; row < ROWS; row += TEAM) sum += by_row[row];
    return sum_over<TEAM>(sum);
}

// The clusters' state. A lane owns every TEAM-th group and dimension of its team's cluster.
struct Clusters {
    float2* u;          // [slot][group]: position and momentum
    float* sizes;       // [slot][group]
    float2* jacobians;  // [slot][group]: ρ and dlog ρ/du
    float* location;    // [slot][dimension]
    float* momentum;    // [slot][dimension]
    float2* v;          // [slot][lane]: each lane keeps a copy, of this and of the next two
    float4* shapes;     // v, unfolded
    float4* sums;       // Σ g, Σ log g, and the lane's share of the glide's impulse
    const float* information;
    const int *group_starts, *group_rows;

    // The end of a step: the kick, and half a glide.
    __device__ __forceinline__ void kick(int slot, const Grid& grid, float time, float per_point, float by_alpha) const {
        const int lane = threadIdx.x % TEAM;
        const float4 sum = sums[slot * TEAM + lane];
        const float *by_mean = grid.by_mean + slot * ROWS, *by_row_size = grid.by_size + slot * ROWS;
        const float all_by_mean = SHARED_MEANS ? sum_of_rows(by_mean) : 0;
        const float all_by_size = GROUPS == 1 ? sum_of_rows(by_row_size) : 0;
        float by_runners = sum.z, a = 0;
        for (int dimension = lane; dimension < DIMENSIONS; dimension += TEAM) {
            const int at = slot * DIMENSIONS + dimension;
            float force = SHARED_MEANS ? __ldg(grid.row_basis + dimension) * all_by_mean : 0;
#pragma unroll 8
            for (int row = 0; row < (SHARED_MEANS ? 0 : ROWS); ++row)
                force += __ldg(grid.row_basis + row * DIMENSIONS + dimension) * by_mean[row];
            momentum[at] += time * (force * per_point - location[at]);
            by_runners += glide(location[at], momentum[at], __ldg(information + dimension), sum.x, time / 2);
        }
        // With one group and one dimension, the first lane has all that it needs.
        if (GROUPS > 1 || DIMENSIONS > 1) by_runners = sum_over<TEAM>(by_runners);
        if (HIERARCHICAL) {
            const float4 shape = shapes[slot * TEAM + lane];
            a = shape.x;
            const float by_log_shape = GROUPS + a * (sum.y - GROUPS * digamma_of_next(a) + by_alpha);
            v[slot * TEAM + lane].y += time * (by_log_shape * shape.z + shape.w);
        }
        for (int group = lane; group < GROUPS; group += TEAM) {
            const int at = slot * GROUPS + group;
            float by_size = -1;
            if (GROUPS == 1) by_size += all_by_size;
            else if (OWN_WEIGHTS) by_size += by_row_size[group];
            else
                for (int member = __ldg(group_starts + group); member < __ldg(group_starts + group + 1); ++member)
                    by_size += by_row_size[__ldg(group_rows + member)];
            const float by_log_size = sizes[at] * (time * by_size + by_runners) + time * a;
            u[at].y += by_log_size * jacobians[at].x + time * jacobians[at].y;
        }
    }

    // The drift, and half a glide for `glide_time`. Gives the cluster's shape, a.
    __device__ __forceinline__ float advance(int slot, float time, float glide_time, float floor) const {
        const int lane = threadIdx.x % TEAM;
        float runners = 0, log_sizes = 0, by_runners = 0, a = 0;
        for (int group = lane; group < GROUPS; group += TEAM) {
            const int at = slot * GROUPS + group;
            const Unfolded g = unfold(u[at].x += time * u[at].y, HIERARCHICAL ? 0 : floor);
            sizes[at] = g.size > SMALLEST_SIZE ? g.size : 0;
            jacobians[at] = make_float2(g.rho, g.by_jacobian);
            runners += g.size, log_sizes += g.log_excess;
        }
        if (GROUPS > 1 || DIMENSIONS > 1) runners = sum_over<TEAM>(runners);
        if (HIERARCHICAL) {
            const int at = slot * TEAM + lane;
            log_sizes = sum_over<TEAM>(log_sizes);
            const Unfolded shape = unfold(v[at].x += time * (1.0f / GROUPS) * v[at].y, floor);
            shapes[at] = make_float4(a = shape.size, shape.log_excess, shape.rho, shape.by_jacobian);
        }
        for (int dimension = lane; dimension < DIMENSIONS; dimension += TEAM) {
            const int at = slot * DIMENSIONS + dimension;
            by_runners += glide(location[at], momentum[at], __ldg(information + dimension), runners, glide_time);
        }
        sums[slot * TEAM + lane] = make_float4(runners, log_sizes, by_runners, 0);
        return a;
    }
};

// size, shape, location and log_sigma are advanced in place. Each is [chain][position or momentum][...][slot].
// A row of `settings` is the chain's step size, its mean centre in grid points, and α's rest, rate and power.
extern "C" __global__ void __launch_bounds__(1024, 1)
trajectory(float* size, float* shape, float* location, float* log_sigma, int slots, const int* __restrict__ atom_counts,
           const float* __restrict__ settings, const long long* __restrict__ spread, int points, float spacing,
           const float* __restrict__ row_basis, const int* __restrict__ row_weights,
           const int* __restrict__ group_starts, const int* __restrict__ group_rows,
           const float* __restrict__ information, double field_size, float sigma_shape, float sigma_rate, float floor,
           int steps, int padded_slots, float* scratch, long long scratch_floats) {
    __shared__ __align__(16) float2 of_warp[WARP];  // Σ squares and Σ a
    const long long chain = blockIdx.x;
    const int atoms = atom_counts[chain], lane = threadIdx.x % TEAM;
    const float step_size = settings[5 * chain];
    const float alpha_rest = settings[5 * chain + 2], alpha_rate = settings[5 * chain + 3], alpha_power = settings[5 * chain + 4];

    Workspace space{IN_SHARED ? shared_floats() : scratch + chain * scratch_floats};
    Grid grid{points, atoms, (padded_slots + 31) / 32, row_weights, row_basis, settings[5 * chain + 1]};
    grid.bells = space.take(padded_slots * TABLES * BELL_STRIDE);
    grid.places = space.take(padded_slots * TABLES);
    grid.reach = space.take<unsigned>(2 * grid.reach_size());
    grid.ratios = space.take(ROUND * (points + QUAD));
    if (IN_SHARED == 1) space.next = scratch + chain * scratch_floats;
    grid.data = space.take(ROWS * points);
    grid.by_size = space.take(padded_slots * ROWS);
    grid.by_mean = space.take(padded_slots * ROWS);
    const Clusters clusters{space.take<float2>(padded_slots * GROUPS), space.take(padded_slots * GROUPS),
                            space.take<float2>(padded_slots * GROUPS), space.take(padded_slots * DIMENSIONS),
                            space.take(padded_slots * DIMENSIONS),     space.take<float2>(padded_slots * TEAM),
                            space.take<float4>(padded_slots * TEAM),   space.take<float4>(padded_slots * TEAM),
                            information, group_starts, group_rows};

    // Whole warps visit slots, so that their shuffles are complete. Those past `atoms` touch no others.
    const int first_slot = threadIdx.x / TEAM, stop_slot = (atoms + TEAMS_A_WARP - 1) / TEAMS_A_WARP * TEAMS_A_WARP;
    auto each_slot = [&](auto work) {
#pragma unroll 1
        for (int slot = first_slot; slot < stop_slot; slot += blockDim.x / TEAM) work(slot);
    };
    // Calls exchange(value in the workspace, value in an argument) for all of a slot's state that this lane owns.
    auto each_value = [&](int slot, bool every_copy, auto exchange) {
        auto pair = [&](float& position, float& momentum, float* array, int count, int index) {
            float* at = array + (2 * chain * count + index) * slots + slot;
            exchange(position, at), exchange(momentum, at + (long long)count * slots);
        };
        for (int i = lane; i < GROUPS; i += TEAM)
            pair(clusters.u[slot * GROUPS + i].x, clusters.u[slot * GROUPS + i].y, size, GROUPS, i);
        for (int i = lane; i < DIMENSIONS; i += TEAM)
            pair(clusters.location[slot * DIMENSIONS + i], clusters.momentum[slot * DIMENSIONS + i], location, DIMENSIONS, i);
        if (HIERARCHICAL && (every_copy || lane == 0))
            pair(clusters.v[slot * TEAM + lane].x, clusters.v[slot * TEAM + lane].y, shape, 1, 0);
    };

    each_slot([&](int slot) { each_value(slot, true, [&](float& own, float* given) { own = slot < atoms ? *given : 0; }); });
    for (int i = threadIdx.x; i < ROWS * points; i += blockDim.x)
        grid.data[i] = spread[chain * ROWS * points + i] * (1 / GRID_UNIT);
    grid.clear_reach(0), grid.clear_reach(1);
    if (threadIdx.x < WARP) of_warp[threadIdx.x] = make_float2(0, 0);
    double sigma_position = log_sigma[2 * chain], sigma_momentum = log_sigma[2 * chain + 1];
    const double sigma_mobility = 0.5 / field_size;
    const bool has_slots = first_slot < stop_slot || threadIdx.x < WARP;
    __syncthreads();

    float precision_root = 0;  // 1/σ
    for (int step = 0, parity = 0;; ++step) {
        float shapes = 0, squares = 0;
        if (has_slots) {
            float by_alpha = 0;
            if (step > 0) {
                float4 sum = make_float4(0, 0, 0, 0);
#pragma unroll 4
                for (int pair = 0; 2 * WARP * pair < min(stop_slot * TEAM, (int)blockDim.x); ++pair) {
                    const float4 two = ((const float4*)of_warp)[pair];
                    sum.x += two.x, sum.y += two.y, sum.z += two.z, sum.w += two.w;
                }
                const float by_prior = 2 * (sigma_rate * precision_root * precision_root - sigma_shape);
                sigma_momentum += step_size * (sum.x + sum.z - field_size + by_prior);
                if (HIERARCHICAL) by_alpha = __fdividef(alpha_power, alpha_rest + sum.y + sum.w) - alpha_rate;
            }
            const float time = step == 0 || step == steps ? step_size / 2 : step_size;
            each_slot([&](int slot) {
                if (step > 0) clusters.kick(slot, grid, step_size, spacing * precision_root, by_alpha);
                const float a = clusters.advance(slot, time, step < steps ? step_size / 2 : 0, floor);
                if (lane == 0 && slot < atoms) shapes += a;
            });
            sigma_position += time * sigma_mobility * sigma_momentum;
            precision_root = __expf(-(float)sigma_position);
        }
        if (step == steps) break;

        const float per_point = spacing * precision_root;
#pragma unroll 1
        for (int first_row = 0; first_row < ROWS; first_row += ROUND, parity ^= 1) {
            each_slot([&](int slot) {
                __syncwarp();  // the team has moved its location, and read its last bells
                grid.tabulate_bells(first_row, parity, slot, clusters.location + slot * DIMENSIONS, per_point);
            });
            __syncthreads();
            grid.divide_data(first_row, parity, clusters.sizes);
            __syncthreads();
            grid.clear_reach(parity);
            each_slot([&](int slot) { squares += grid.sum_under_bells(first_row, slot, clusters.sizes, per_point); });
        }
        if (has_slots) {
            const float2 sum = make_float2(warp_sum(squares), HIERARCHICAL ? warp_sum(shapes) : 0);
            if (threadIdx.x % WARP == 0) of_warp[threadIdx.x / WARP] = sum;
        }
        __syncthreads();
    }

    each_slot([&](int slot) {
        if (slot < atoms) each_value(slot, false, [](float& own, float* given) { *given = own; });
    });
    if (threadIdx.x == 0) log_sigma[2 * chain] = sigma_position, log_sigma[2 * chain + 1] = sigma_momentum;
}
