// A trajectory spread over many blocks, for chains whose grids outgrow one. A step is two launches: the forces,
// with a block for each round of rows, and the turn, with a warp for each cluster.
//
// They are replayed from a graph, so all that differs between trajectories lies in `scratch`. Steps past the last
// do nothing. blockIdx.y is the chain.
#pragma once
#include "shifted_clusters.cuh"

// Each cluster's warp keeps a copy of what the chain shares, so that no block waits for another.
struct Progress {
    Leapfrog leapfrog;
    int step;
    float shape;  // the cluster's a
};

struct Wide {
    Workspace space;
    Constants* constants;
    Settings* settings;
    float* information;
    Progress* progress;  // [slot]
    float2* sums;        // [round]: Σ squares and Σ a

    __device__ __forceinline__ Wide(float* scratch, long long floats, int most_slots) : space{scratch + blockIdx.y * floats} {
        constants = space.take<Constants>(1), settings = space.take<Settings>(1), information = space.take(DIMENSIONS);
        progress = space.take<Progress>(most_slots), sums = space.take<float2>(ROWS);
    }
};
