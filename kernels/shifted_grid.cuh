// What the kernels of one trajectory hand to each other.
#pragma once

// The spread data are sums of interpolation weights, held as integers so that their order does not matter.
constexpr float GRID_UNIT = 1 << 24;

// A chain's own part of `Dynamics` in backends/shifted.py.
struct Settings {
    float step_size, origin, spacing, alpha_rest, alpha_rate, alpha_power;
    int atoms, points;
};

// One chain's positions and then momenta. Each is rows of `slots`: u by set, locations by dimension, v, and log σ.
template <typename Float>
struct PhaseRows {
    Float* rows;
    int sets, dimensions, slots;

    __device__ __forceinline__ PhaseRows(Float* all, long long chain, int sets, int dimensions, int slots)
        : rows(all + chain * 2 * (sets + dimensions + 2) * slots), sets(sets), dimensions(dimensions), slots(slots) {}
    __device__ __forceinline__ int to_momentum() const { return (sets + dimensions + 2) * slots; }
    __device__ __forceinline__ Float* size(int set, int slot) const { return rows + set * slots + slot; }
    __device__ __forceinline__ Float* location(int dimension, int slot) const { return size(sets + dimension, slot); }
    __device__ __forceinline__ Float* shape(int slot) const { return location(dimensions, slot); }
    __device__ __forceinline__ Float* log_sigma() const { return location(dimensions + 1, 0); }
};
using Phase = PhaseRows<float>;
