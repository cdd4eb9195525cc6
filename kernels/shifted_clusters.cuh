// The clusters' own part of a leapfrog step. backends/shifted.py states the Hamiltonian.
// Needs what shifted_forces.cuh does.
#pragma once
#include "shifted_forces.cuh"

constexpr bool HIERARCHICAL = GROUPS > 1;
constexpr float SMALLEST_SIZE = 1e-9f;  // a smaller cluster exerts no force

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

    // What the forces read comes first, as its place does not depend on TEAM.
    __device__ __forceinline__ Clusters(Workspace& space, int slots, const float* information, const int* group_starts,
                                        const int* group_rows)
        : information(information), group_starts(group_starts), group_rows(group_rows) {
        sizes = space.take(slots * GROUPS), location = space.take(slots * DIMENSIONS), momentum = space.take(slots * DIMENSIONS);
        u = space.take<float2>(slots * GROUPS), jacobians = space.take<float2>(slots * GROUPS);
        v = space.take<float2>(slots * TEAM), shapes = space.take<float4>(slots * TEAM), sums = space.take<float4>(slots * TEAM);
    }

    __device__ __forceinline__ void load(int slot, const Phase& phase, int atoms) const {
        each_value(slot, phase, true, [&](float& own, float* given) { own = slot < atoms ? *given : 0; });
    }
    __device__ __forceinline__ void store(int slot, const Phase& phase) const {
        each_value(slot, phase, false, [](float& own, float* given) { *given = own; });
    }

    // Calls exchange(value here, value in the phase) for all of a slot's state that this lane owns.
    template <typename Exchange>
    __device__ __forceinline__ void each_value(int slot, const Phase& phase, bool every_copy, Exchange exchange) const {
        const int lane = threadIdx.x % TEAM;
        auto pair = [&](float& position, float& momentum, float* at) {
            exchange(position, at), exchange(momentum, at + phase.to_momentum());
        };
        for (int i = lane; i < GROUPS; i += TEAM) pair(u[slot * GROUPS + i].x, u[slot * GROUPS + i].y, phase.size(i, slot));
        for (int i = lane; i < DIMENSIONS; i += TEAM)
            pair(location[slot * DIMENSIONS + i], momentum[slot * DIMENSIONS + i], phase.location(i, slot));
        if (HIERARCHICAL && (every_copy || lane == 0)) pair(v[slot * TEAM + lane].x, v[slot * TEAM + lane].y, phase.shape(slot));
    }

    // The end of a step: the kick, and half a glide.
    __device__ __forceinline__ void kick(int slot, const Grid& grid, float time, float precision_root, float by_alpha) const {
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
            momentum[at] += time * (force * precision_root - location[at]);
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

// What stays fixed for all chains.
struct Constants {
    float runners, sigma_shape, sigma_rate, floor;
    int steps;
};

// σ, and the order of a step's parts. log σ moves by about 1/√runners, so float32 holds it as a change from its start.
struct Leapfrog {
    float start, change, momentum, precision_root;  // the last is 1/σ

    __device__ __forceinline__ static Leapfrog of(const Phase& phase) {
        return {*phase.log_sigma(), 0, phase.log_sigma()[phase.to_momentum()], 0};
    }
    __device__ __forceinline__ void store(const Phase& phase) const {
        *phase.log_sigma() = start + change, phase.log_sigma()[phase.to_momentum()] = momentum;
    }

    // Ends the step before `step` and begins that one, given the last forces' Σ squares and Σ a.
    // each_slot(move) calls move(slot) for this team's slots, which gives the slot's a.
    template <typename EachSlot>
    __device__ __forceinline__ void turn(int step, float2 sums, const Constants& constants, const Settings& settings,
                                         const Grid& grid, const Clusters& clusters, EachSlot each_slot) {
        const float size = settings.step_size, time = step == 0 || step == constants.steps ? size / 2 : size;
        float by_alpha = 0;
        if (step > 0) {
            const float by_prior = 2 * (constants.sigma_rate * precision_root * precision_root - constants.sigma_shape);
            momentum += size * (sums.x - constants.runners + by_prior);
            if (HIERARCHICAL) by_alpha = __fdividef(settings.alpha_power, settings.alpha_rest + sums.y) - settings.alpha_rate;
        }
        each_slot([&](int slot) {
            if (step > 0) clusters.kick(slot, grid, size, precision_root, by_alpha);
            return clusters.advance(slot, time, step < constants.steps ? size / 2 : 0, constants.floor);
        });
        change += __fdividef(time * momentum, 2 * constants.runners);
        precision_root = __expf(-(start + change));
    }
};
