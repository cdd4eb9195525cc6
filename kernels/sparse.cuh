// A sparse matrix in compressed rows.
#pragma once

__device__ __forceinline__ float row_times(int row, const int* __restrict__ starts, const int* __restrict__ columns,
                                           const float* __restrict__ values, const float* vector) {
    float sum = 0;
    for (int i = starts[row]; i < starts[row + 1]; ++i) sum += values[i] * vector[columns[i]];
    return sum;
}
