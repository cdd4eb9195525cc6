// A block's working memory: shared where it fits, and otherwise global, so that no size is capped.
#pragma once

constexpr int QUAD = 4;  // floats in the widest load

// Hands out arrays, each aligned for float4. Launchers add up the same sizes with `workspace_floats`.
struct Workspace {
    float* next;

    template <typename T = float>
    __device__ __forceinline__ T* take(int count) {
        T* start = (T*)next;
        next += (count * (int)(sizeof(T) / sizeof(float)) + QUAD - 1) / QUAD * QUAD;
        return start;
    }
};

__device__ __forceinline__ float* shared_floats() {
    extern __shared__ float4 dynamic_quads[];
    return (float*)dynamic_quads;
}
