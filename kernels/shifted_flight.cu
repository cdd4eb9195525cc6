// HMC steps on the curves, one block a chain: the twin of backends/cpu/shifted_curves.py, with the mass's factor
// applied as in families/finish/tree_factor.py. A chain's row of `curves` is its coefficients and then its log spreads.
#include "reduce.cuh"
#include "sparse.cuh"

// Nodes of one depth that depart in the same entries. The last three are offsets into `layout` and `matrices`.
struct Tier {
    int nodes, size, first, node_list, column_list, matrices;
};

// Σ matrix[k · stride] · vector[k], where neighbouring threads read neighbouring elements.
__device__ __forceinline__ float dot(const float* __restrict__ matrix, int stride, const float* vector, int first, int stop) {
    float sum = 0;
#pragma unroll 16
    for (int k = first; k < stop; ++k) sum += __ldg(matrix + k * stride) * vector[k];
    return sum;
}

// `layout` has the five counts below; the tiers; each node's parent; where its children start; the children;
// each coefficient's spread; and for each tier its nodes, and the column of each entry or -1.
// `mass` has each coefficient's sd and `follows`, and each spread's typical value, sd and prior sd.
// `matrices` has each tier's inverses and then its couplings, and `transposed` their transposes.
struct Flight {
    int tier_count, nodes, entries, count, spreads;
    const int *layout, *parent, *child_starts, *children, *spread_of;
    const float *sd, *follows, *typical, *spread_sd, *spread_prior, *matrices, *transposed;
    float *momentum, *push, *u, *temporary, *tables;

    __device__ __forceinline__ Flight(const int* layout, const float* mass, const float* matrices, const float* transposed,
                                      float* momenta, float* scratch)
        : layout(layout), matrices(matrices), transposed(transposed) {
        tier_count = layout[0], nodes = layout[1], entries = layout[2], count = layout[3], spreads = layout[4];
        parent = layout + 5 + 6 * tier_count, child_starts = parent + nodes, children = child_starts + nodes + 1;
        spread_of = children + nodes - 1;
        sd = mass, follows = sd + count, typical = follows + count, spread_sd = typical + spreads, spread_prior = spread_sd + spreads;
        momentum = momenta + (long long)blockIdx.x * width();
        push = scratch + (long long)blockIdx.x * (3 * width() + nodes * entries);
        u = push + width(), temporary = u + width(), tables = temporary + width();
    }

    __device__ __forceinline__ int width() const { return count + spreads; }
    __device__ __forceinline__ Tier tier(int at) const { return ((const Tier*)(layout + 5))[at]; }

    // log(x / u).
    __device__ __forceinline__ float log_factor(int i, const float* curve) const {
        return spread_of[i] < 0 ? 0 : follows[i] * (curve[count + spread_of[i]] - typical[spread_of[i]]);
    }

    // Calls work(index, its quotient by `size`, its remainder) for each index below rows × size, and then waits.
    template <typename Work>
    __device__ __forceinline__ void each(int rows, int size, Work work) const {
#pragma unroll 1
        for (int i = threadIdx.x; i < rows * size; i += blockDim.x) work(i, i / size, i % size);
        __syncthreads();
    }

    // L⁻¹ vector, in place, from the leaves up.
    __device__ __forceinline__ void whiten(float* vector) const {
        for (int at = tier_count - 1; at >= 0; --at) {
            const Tier t = tier(at);
            const int *node = layout + t.node_list, *column = layout + t.column_list;
            const float *inverses = transposed + t.matrices, *couplings = matrices + t.matrices + t.nodes * t.size * t.size;
            float *own = vector + t.first, *given = temporary + t.first;
            each(t.nodes, entries, [&](int, int n, int entry) {
                float below = 0;
                for (int i = child_starts[node[n]]; i < child_starts[node[n] + 1]; ++i) below += tables[children[i] * entries + entry];
                tables[node[n] * entries + entry] = below;
                const int i = n * t.size + column[entry];
                if (column[entry] >= 0) given[i] = own[i] + sd[t.first + i] * below;
            });
            each(t.nodes, t.size, [&](int i, int n, int row) {
                own[i] = dot(inverses + n * t.size * t.size + row, t.size, given + n * t.size, 0, row + 1);
            });
            each(at ? t.nodes : 0, entries, [&](int, int n, int entry) {
                tables[node[n] * entries + entry] -= dot(couplings + n * t.size * entries + entry, entries, own + n * t.size, 0, t.size);
            });
        }
    }

    // u += L⁻ᵀ momentum · time, from the root down.
    __device__ __forceinline__ void drift(float time) const {
        for (int at = 0; at < tier_count; ++at) {
            const Tier t = tier(at);
            const int *node = layout + t.node_list, *column = layout + t.column_list;
            const float *inverses = matrices + t.matrices, *couplings = transposed + t.matrices + t.nodes * t.size * t.size;
            float* given = temporary + t.first;
            each(t.nodes, t.size, [&](int i, int n, int row) {
                given[i] = time * momentum[t.first + i];
                if (at) given[i] -= dot(couplings + n * entries * t.size + row, t.size, tables + parent[node[n]] * entries, 0, entries);
            });
            each(t.nodes, entries, [&](int, int n, int entry) {
                float total = at ? tables[parent[node[n]] * entries + entry] : 0;
                if (const int j = column[entry]; j >= 0) {
                    const float step = dot(inverses + n * t.size * t.size + j, t.size, given + n * t.size, j, t.size);
                    u[t.first + n * t.size + j] += step, total += sd[t.first + n * t.size + j] * step;
                }
                tables[node[n] * entries + entry] = total;
            });
        }
    }
};

// `turns` is [chain](kick, drift). The force at `curves`, and then half a kick unless this opens the flight.
// The sparse matrix is the transposed loadings, and `gradients` are in the design's tables.
extern "C" __global__ void __launch_bounds__(512, 1)
kick(const int* layout, const float* mass, const float* matrices, const float* transposed, float* momenta, float* scratch,
     const float2* turns, const float* curves, const float* gradients, int table_size, const int* starts,
     const int* columns, const float* loadings, bool opening, double* energies) {
    const Flight flight(layout, mass, matrices, transposed, momenta, scratch);
    const long long chain = blockIdx.x;
    const int count = flight.count;
    const float* curve = curves + chain * flight.width();
    double energy = 0;
    for (int i = threadIdx.x; i < count; i += blockDim.x) {
        const float x = curve[i], own = flight.spread_of[i] < 0 ? 0 : curve[count + flight.spread_of[i]];
        const float pull = row_times(i, starts, columns, loadings, gradients + chain * table_size);
        const float restoring = x * expf(-2 * own), log_factor = flight.log_factor(i, curve), follows = flight.follows[i];
        flight.push[i] = (pull - restoring) * expf(log_factor);
        flight.temporary[i] = follows * x * pull + (1 - follows) * (x * restoring - 1);
        if (opening) flight.u[i] = x * expf(-log_factor);
        energy += x * restoring / 2 + (own - log_factor);
    }
    for (int spread = 0; spread < flight.spreads; ++spread) {
        float sum = 0;
        for (int i = threadIdx.x; i < count; i += blockDim.x) sum += flight.spread_of[i] == spread ? flight.temporary[i] : 0;
        sum = block_sum(sum);
        if (threadIdx.x > 0) continue;
        const float standard = curve[count + spread] / flight.spread_prior[spread];
        flight.push[count + spread] = flight.spread_sd[spread] * (sum - standard / flight.spread_prior[spread]);
        energy += standard * standard / 2;
    }
    __syncthreads();
    flight.whiten(flight.push);
    for (int i = threadIdx.x; i < flight.width(); i += blockDim.x) {
        if (!opening) flight.momentum[i] += turns[chain].x * flight.push[i];
        energy += flight.momentum[i] * flight.momentum[i] / 2;
    }
    energy = block_sum(energy);
    if (threadIdx.x == 0) energies[chain] = energy;
}

// Half a kick and a drift, from `curves` to `moved_curves`.
extern "C" __global__ void __launch_bounds__(512, 1)
drift(const int* layout, const float* mass, const float* matrices, const float* transposed, float* momenta, float* scratch,
      const float2* turns, const float* curves, float* moved_curves) {
    const Flight flight(layout, mass, matrices, transposed, momenta, scratch);
    const long long chain = blockIdx.x;
    const float2 turn = turns[chain];
    float* moved = moved_curves + chain * flight.width();
    flight.each(1, flight.width(), [&](int i, int, int) {
        flight.momentum[i] += turn.x * flight.push[i];
        if (i >= flight.count)
            moved[i] = curves[chain * flight.width() + i] + flight.spread_sd[i - flight.count] * turn.y * flight.momentum[i];
    });
    flight.drift(turn.y);
    for (int i = threadIdx.x; i < flight.count; i += blockDim.x) moved[i] = flight.u[i] * expf(flight.log_factor(i, moved));
}
