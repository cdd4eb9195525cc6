// Both ends of a mixture's trajectory, one block a chain: the twin of backends/cpu/shifted_jumps.py.
// A team of lanes takes each atom, and shares out its sets and dimensions.
//
// compile with: KNOTS=9
#include "reduce.cuh"
#include "shifted_grid.cuh"
#include "shifted_mixture.cuh"
#include "shifted_warp.cuh"

constexpr int GRID_BLOCK = 16, GRID_WINDOW = 64, GRID_MARGIN = 8;
constexpr double LINEAR = -80;  // below this u is log g, and the exponentials would underflow

__device__ __forceinline__ double log_add(double a, double b) { return fmax(a, b) + log1p(exp(-fabs(a - b))); }

// u, from log g.
__device__ __noinline__ double fold(double log_size, double floor) {
    const double log_excess = floor > 0 ? log(exp(log_size) - floor) : log_size, root = exp(log_excess / 2);
    return log_excess > LINEAR ? 2 * (root + log(-expm1(-root))) : log_excess;
}

// log g, and the log of dlog g/du.
__device__ __noinline__ double2 unfold(double u, double floor) {
    const double half = (u < LINEAR ? LINEAR : u) / 2, root = log_add(0, half), log_root = log(root);
    const double log_excess = u > LINEAR ? 2 * log_root : u;
    const double log_size = floor > 0 ? log_add(log_excess, log(floor)) : log_excess;
    return make_double2(log_size, half - root - log_root + (log_excess - log_size));
}

struct Jumps {
    Phase phase;
    int team;
    const double* constants;  // the floor, σ's prior, α's, the runners, and then each set's
    const double* information;

    __device__ __forceinline__ bool hierarchical() const { return phase.sets > 1; }
    __device__ __forceinline__ double floor() const { return constants[0]; }
    __device__ __forceinline__ double size_floor() const { return hierarchical() ? 0 : floor(); }
    __device__ __forceinline__ double sigma_mass() const { return 2 * constants[5]; }
    __device__ __forceinline__ double location_mass(int dimension, double runners) const {
        return 1 + (runners + 1) * information[dimension];
    }

    // A set's part of H: its jumps' total, less its runners times the log of that.
    __device__ __forceinline__ double of_total(int set, double log_total) const {
        return exp(log_total) - constants[6 + set] * log_total;
    }

    // Whole warps call work(item, lane, whether the item is below `count`), so that their shuffles are complete.
    template <typename Work>
    __device__ __forceinline__ void each(int count, Work work) const {
        for (int base = threadIdx.x / WARP * WARP / team; base < count; base += blockDim.x / team) {
            const int item = base + threadIdx.x % WARP / team;
            work(item, threadIdx.x % team, item < count);
        }
    }

    // H, less the log-likelihood. `sum` is this thread's share of the totals' part.
    __device__ __forceinline__ double energy(const Settings& settings, double sum) const {
        const int momentum = phase.to_momentum();
        double shapes = 0;
        each(settings.atoms, [&](int atom, int lane, bool inside) {
            double runners = 0, log_sizes = 0;
            for (int set = lane; inside && set < phase.sets; set += team) {
                const double2 g = unfold(*phase.size(set, atom), size_floor());
                const double p = phase.size(set, atom)[momentum];
                runners += exp(g.x), log_sizes += g.x, sum += p * p / 2 - g.y;
            }
            runners = team_sum(runners, team), log_sizes = team_sum(log_sizes, team);
            for (int dimension = lane; inside && dimension < phase.dimensions; dimension += team) {
                const double x = *phase.location(dimension, atom), p = phase.location(dimension, atom)[momentum];
                const double mass = location_mass(dimension, runners);
                sum += (x * x + p * p / mass + log(mass)) / 2;
            }
            if (!inside || lane > 0 || !hierarchical()) return;
            const double2 log_shape = unfold(*phase.shape(atom), floor());
            const double a = exp(log_shape.x), p = phase.shape(atom)[momentum];
            shapes += a, sum += phase.sets * lgamma(a) - a * log_sizes - log_shape.y + p * p / (2 * phase.sets);
        });
        const double log_sigma = *phase.log_sigma(), p = phase.log_sigma()[momentum];
        sum = block_sum(sum) + 2 * constants[1] * log_sigma + constants[2] * exp(-2 * log_sigma) + p * p / (2 * sigma_mass());
        const double alpha = settings.alpha_rest + block_sum(shapes);
        return hierarchical() ? sum + settings.alpha_rate * alpha - settings.alpha_power * log(alpha) : sum;
    }
};

// `tuning` is each dimension's information, and then each chain's step size. `ranks` gets each slot's place
// among the moving atoms, or -1. The grid is the data's length, or `most_points` with a wider spacing.
extern "C" __global__ void __launch_bounds__(512, 1)
open_trajectory(const float* mixtures, int sets, int dimensions, int slots, int team, const double* constants,
                const double* tuning, const double* totals, float* phases, int* ranks, float* all_settings,
                double* energies, const float* __restrict__ normals, const float* __restrict__ values,
                long long values_stride, const float* __restrict__ knots, const int* __restrict__ cells, int cell_count,
                const float* __restrict__ warps, int warp_count, float spacing, int most_points) {
    const long long chain = blockIdx.x;
    const Mixture mixture(mixtures, chain, sets, dimensions, slots);
    const Phase phase(phases, chain, sets, dimensions, slots);
    const Jumps jumps{phase, team, constants, tuning};
    const double alpha = mixture.alpha(), log_alpha = log(alpha);
    const int momentum = phase.to_momentum();
    ranks += chain * slots, totals += 2 * chain * sets, normals += chain * momentum;

    float below = -3e38f, high = -3e38f;
    for (int cell = threadIdx.x; cell < cell_count; cell += blockDim.x) {
        const int* own = cells + 3 * cell;  // its first value, its last, and its warp
        const float* warp = warps + (chain * warp_count + own[2]) * COEFFICIENTS;
        below = fmaxf(below, -apply_warp(values[chain * values_stride + own[0]], warp, knots).y);
        high = fmaxf(high, apply_warp(values[chain * values_stride + own[1]], warp, knots).y);
    }
    const float low = -block_max(below), span = block_max(high) - low;
    spacing = fmaxf(spacing, span / (most_points - GRID_MARGIN));
    const int points = (int)fminf(span / spacing + GRID_MARGIN + GRID_BLOCK, most_points) / GRID_BLOCK * GRID_BLOCK;

    int atoms = 0;
    double rest = 0, tilt = 0, sum = 0;
    if (threadIdx.x < WARP) {
        const double least = log(jumps.floor()) - (jumps.hierarchical() ? log_alpha : totals[0]);
        for (int slot = threadIdx.x; slot < slots + threadIdx.x; slot += WARP) {
            const bool moves = slot < slots && mixture.log_top[slot] > least;
            const unsigned moving = __ballot_sync(ALL_LANES, moves);
            if (slot < slots) ranks[slot] = moves ? atoms + __popc(moving & ((1u << threadIdx.x) - 1)) : -1;
            if (slot < slots && !moves) rest += exp((double)mixture.log_top[slot]);
            atoms += __popc(moving);
        }
    }
    for (int set = threadIdx.x; set < sets; set += blockDim.x)
        tilt += totals[2 * set + 1], sum += jumps.of_total(set, totals[2 * set]);
    const Settings settings{(float)tuning[dimensions + chain], low - (GRID_MARGIN - 1) * 0.5f * spacing, spacing,
                            (float)(alpha * (block_sum(rest) + exp((double)mixture.log_rest()))),
                            (float)(constants[4] + block_sum(tilt)), (float)(constants[3] - mixture.gamma()),
                            block_sum(threadIdx.x ? 0 : atoms), max(points, GRID_WINDOW)};

    auto start = [&](float* at, double position, double mass) {
        *at = position, at[momentum] = sqrt(mass) * normals[at - phase.rows];
    };
    jumps.each(slots, [&](int slot, int lane, bool inside) {
        const int atom = inside ? ranks[slot] : -1;
        double runners = 0;
        for (int set = lane; atom >= 0 && set < sets; set += team) {
            const double log_size = mixture.log_weights[set * slots + slot] + totals[2 * set];
            start(phase.size(set, atom), fold(log_size, jumps.size_floor()), 1);
            runners += exp(log_size);
        }
        runners = team_sum(runners, team);
        for (int dimension = lane; atom >= 0 && dimension < dimensions; dimension += team)
            start(phase.location(dimension, atom), mixture.location[slot * dimensions + dimension],
                  jumps.location_mass(dimension, runners));
        if (atom >= 0 && lane == 0 && jumps.hierarchical())
            start(phase.shape(atom), fold(mixture.log_top[slot] + log_alpha, jumps.floor()), sets);
    });
    if (threadIdx.x == 0) start(phase.log_sigma(), log((double)mixture.sigma()), jumps.sigma_mass());
    __syncthreads();
    sum = jumps.energy(settings, sum);
    if (threadIdx.x == 0) ((Settings*)all_settings)[chain] = settings, energies[chain] = sum;
}

// `scratch` is [chain][set and then the top][slot].
extern "C" __global__ void __launch_bounds__(512, 1)
close_trajectory(const float* mixtures, int sets, int dimensions, int slots, int team, const double* constants,
                 const double* tuning, const double* totals, float* phases, const int* ranks, const float* all_settings,
                 double* energies, double* scratch, float* moved_mixtures) {
    const long long chain = blockIdx.x;
    const Mixture mixture(mixtures, chain, sets, dimensions, slots);
    const NewMixture moved(moved_mixtures, chain, sets, dimensions, slots);
    const Phase phase(phases, chain, sets, dimensions, slots);
    const Jumps jumps{phase, team, constants, tuning};
    const double log_alpha = log((double)mixture.alpha()), log_rest = mixture.log_rest() + log_alpha;
    const int lane = threadIdx.x % WARP;
    ranks += chain * slots, totals += 2 * chain * sets, scratch += chain * (sets + 1) * slots;

    // A warp normalises each set's jumps, and one more an HDP's shapes.
    double sum = 0;
    for (int set = threadIdx.x / WARP; set < sets + jumps.hierarchical(); set += blockDim.x / WARP) {
        const bool top = set == sets;
        double *logs = scratch + set * slots, peak = top ? log_rest : NO_ATOM;
        for (int slot = lane; slot < slots; slot += WARP) {
            const int atom = ranks[slot];
            if (atom >= 0) logs[slot] = top ? unfold(*phase.shape(atom), jumps.floor()).x : unfold(*phase.size(set, atom), jumps.size_floor()).x;
            else logs[slot] = top ? mixture.log_top[slot] + log_alpha : mixture.log_weights[set * slots + slot] + totals[2 * set];
            peak = max(peak, logs[slot]);
        }
        peak = warp_max(peak);
        double total = top && lane == 0 ? exp(log_rest - peak) : 0;
        for (int slot = lane; slot < slots; slot += WARP) total += exp(logs[slot] - peak);
        total = log(warp_sum(total));
        for (int slot = lane; slot < slots; slot += WARP) {
            const float share = logs[slot] - peak - total;
            if (!top) moved.log_weights[set * slots + slot] = share;
            if (top || !jumps.hierarchical()) moved.log_top[slot] = share;
        }
        if (lane > 0) continue;
        if (!top) sum += jumps.of_total(set, peak + total);
        if (top) moved.alpha() = exp(peak + total), moved.log_rest() = log_rest - peak - total;
        else if (!jumps.hierarchical()) moved.alpha() = mixture.alpha(), moved.log_rest() = mixture.log_rest();
    }
    for (int i = threadIdx.x; i < slots * dimensions; i += blockDim.x) {
        const int atom = ranks[i / dimensions];
        moved.location[i] = atom >= 0 ? *phase.location(i % dimensions, atom) : mixture.location[i];
    }
    sum = jumps.energy(((const Settings*)all_settings)[chain], sum);
    if (threadIdx.x == 0) moved.sigma() = exp((double)*phase.log_sigma()), moved.gamma() = mixture.gamma(), energies[chain] = sum;
}
