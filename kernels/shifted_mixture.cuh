// One chain's mixture, as a row of floats. `pack` in backends/cuda/shifted_points.py lays it out.
#pragma once

template <typename Float>
struct MixtureRow {
    static constexpr int SCALARS = 4;
    Float *row, *log_top, *log_weights, *location;  // [slot], [set][slot] and [slot][dimension]
    int width;

    __device__ __forceinline__ MixtureRow(Float* rows, long long chain, int sets, int dimensions, int slots) {
        width = SCALARS + (1 + sets + dimensions) * slots;
        row = rows + chain * width, log_top = row + SCALARS, log_weights = log_top + slots;
        location = log_weights + sets * slots;
    }
    __device__ __forceinline__ Float& sigma() const { return row[0]; }
    __device__ __forceinline__ Float& alpha() const { return row[1]; }
    __device__ __forceinline__ Float& gamma() const { return row[2]; }
    __device__ __forceinline__ Float& log_rest() const { return row[3]; }

    // The scale at which log2 density = log weight - distance²: √(log2(e)/2) / σ.
    __device__ __forceinline__ float scale() const { return 0.849321800f / sigma(); }
};
using Mixture = MixtureRow<const float>;
using NewMixture = MixtureRow<float>;

constexpr float NO_ATOM = -3e38f;  // an unused slot's log weight lies below this
