// What the passes over the runners of the shifted Gaussian likelihood share. Needs KNOTS, PER_LANE and IN_SHARED.
//
// The grid is (chunks, chains), and a block is one warp, so the compiler knows that its loops never diverge.
// It takes its chunk, which is a run of one cell, a tile at a time. Values are sorted, so a tile lies near few
// clusters: the warp lists those in shared memory, and each lane then serves PER_LANE runners from every load
// of the list. Each block has its own row of output, which sum_rows.cu adds up.
// Distances are scaled so that log2 density = log weight - distance².
#pragma once
#include "reduce.cuh"
#include "shifted_mixture.cuh"
#include "shifted_warp.cuh"
#include "workspace.cuh"

constexpr int TILE = WARP * PER_LANE;
constexpr int CHUNK_FIELDS = 5;          // first runner, stop, warp, set of weights, set of means
constexpr float SHARED_PEAK_BITS = 40;   // a tile whose densities span less shares one reference exponent
constexpr float LOG2_E = 1.44269504f, FAR_BELOW = -3e38f;

// One chain's parameters for one chunk.
struct Chunk {
    int first, stop, slots;
    float scale;
    const float *values, *warp;
    float2* terms;  // each slot's log2 weight, which is hugely negative but finite if it is unused, and scaled mean
};

// The clusters near a tile, last slot first.
struct Near {
    float2* terms;  // log2 weight less the tile's highest exponent, and scaled mean
    int* slots;
    int count;
    float peak;   // the highest exponent
    bool shared;  // whether that serves every runner of the tile
};

// Chains may have values of their own, `values_stride` apart. `basis` is [set of means][dimension].
__device__ __forceinline__ Chunk find_chunk(const float* values, long long values_stride, const int* __restrict__ chunks,
                                            const float* warps, int warp_count, const Mixture& mixture, int dimensions,
                                            int slots, const float* __restrict__ basis, float centre, Workspace& space) {
    const long long chain = blockIdx.y;
    const int* fields = chunks + blockIdx.x * CHUNK_FIELDS;
    const Chunk chunk{fields[0], fields[1], slots, mixture.scale(), values + chain * values_stride,
                      warps + (chain * warp_count + fields[2]) * COEFFICIENTS, space.take<float2>(slots)};
#pragma unroll 1
    for (int slot = threadIdx.x; slot < slots; slot += WARP) {
        float mean = centre;
        for (int i = 0; i < dimensions; ++i) mean += basis[fields[4] * dimensions + i] * mixture.location[slot * dimensions + i];
        const float log_weight = mixture.log_weights[fields[3] * slots + slot];
        chunk.terms[slot] = make_float2((log_weight < -1e30f ? -1e30f : log_weight) * LOG2_E, mean * chunk.scale);
    }
    __syncwarp();
    return chunk;
}

__device__ __forceinline__ long long block_rank() { return (long long)blockIdx.y * gridDim.x + blockIdx.x; }

__device__ __forceinline__ Workspace own_workspace(float* scratch, int floats) {
    return {IN_SHARED ? shared_floats() : scratch + block_rank() * floats};
}

// Lists the clusters within `bits` of the likeliest anywhere from `low` to `high`.
__device__ __forceinline__ void find_near(Near& near, const Chunk& chunk, float low, float high, float bits) {
    const int lane = threadIdx.x;
    auto best_case = [&](float2 term) {
        const float nearest = term.y - fminf(fmaxf(term.y, low), high);
        return term.x - nearest * nearest;
    };
    float highest = FAR_BELOW, assured = FAR_BELOW;
#pragma unroll 1
    for (int slot = lane; slot < chunk.slots; slot += WARP) {
        const float2 term = chunk.terms[slot];
        const float farthest = fmaxf(term.y - low, high - term.y);
        highest = fmaxf(highest, best_case(term));
        assured = fmaxf(assured, term.x - farthest * farthest);
    }
    near.peak = warp_max(highest);
    assured = warp_max(assured);
    near.shared = near.peak - assured < SHARED_PEAK_BITS;
    near.count = 0;
    __syncwarp();  // the last tile's list is no longer read
#pragma unroll 1
    for (int top = chunk.slots - 1; top >= 0; top -= WARP) {
        const int slot = top - lane;
        const float2 term = chunk.terms[max(slot, 0)];
        const bool keep = slot >= 0 && !(best_case(term) < assured - bits);  // NaN stays, and spreads
        const unsigned kept = __ballot_sync(ALL_LANES, keep);
        if (keep) {
            const int index = near.count + __popc(kept & ((1u << lane) - 1));
            near.terms[index] = make_float2(term.x - near.peak, term.y);
            near.slots[index] = slot;
        }
        near.count += __popc(kept);
    }
    __syncwarp();
}

// A lane's runners of one tile. Lanes past its end repeat the last runner.
struct Runners {
    Warped warped[PER_LANE];
    float scaled[PER_LANE], peak[PER_LANE];  // peak is a runner's reference exponent, less the tile's

    __device__ __forceinline__ Runners(const float* __restrict__ knots, const Chunk& chunk, int start, float bits, Near& near) {
        const int last = min(start + TILE, chunk.stop) - 1;
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) {
            warped[i] = apply_warp(chunk.values[min(start + i * WARP + (int)threadIdx.x, last)], chunk.warp, knots);
            scaled[i] = __fmul_rn(warped[i].y, chunk.scale);  // never fused, so every use has the same bits
        }
        const float first_end = __shfl_sync(ALL_LANES, scaled[0], 0);
        const float last_end = __shfl_sync(ALL_LANES, scaled[PER_LANE - 1], WARP - 1);
        find_near(near, chunk, fminf(first_end, last_end), fmaxf(first_end, last_end), bits);
#pragma unroll
        for (int i = 0; i < PER_LANE; ++i) peak[i] = near.shared ? 0.0f : FAR_BELOW;
        if (near.shared) return;
#pragma unroll 2
        for (int index = 0; index < near.count; ++index) {
            const float2 term = near.terms[index];
#pragma unroll
            for (int i = 0; i < PER_LANE; ++i) peak[i] = fmaxf(peak[i], exponent(i, term));
        }
    }

    __device__ __forceinline__ float exponent(int i, float2 term) const {
        const float distance = term.y - scaled[i];
        return fmaf(-distance, distance, term.x);
    }

    __device__ __forceinline__ float chance(int i, float2 term) const { return exp2f(exponent(i, term) - peak[i]); }
};
