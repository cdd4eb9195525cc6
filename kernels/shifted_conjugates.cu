// σ, the locations and the conjugate curves given a sweep's tallies: the twin of backends/cpu/shifted_conjugates.py.
//
// The precision is an arrow: a block for each cluster, all coupled to the curves' corner. Only the sum of a
// location and a curve is identified, so the corner's Schur complement cancels, and all is in float64.
// `sums` is [chain][tally][sizes, residuals, squares], and `design` [tally][dimensions and then coefficients].
#include "reduce.cuh"
#include "shifted_mixture.cuh"

// Turns the `rows` × `width` matrix [A | B] into [Lᵀ | L⁻¹B], where LLᵀ = A. It reads only A's upper triangle.
__device__ __forceinline__ void eliminate(double* matrix, int rows, int width) {
    for (int pivot = 0; pivot < rows; ++pivot) {
        __syncthreads();
        const double *above = matrix + pivot * width, inverse = 1 / above[pivot];
        for (int i = (pivot + 1) * width + threadIdx.x; i < rows * width; i += blockDim.x)
            if (i % width >= i / width) matrix[i] -= above[i / width] * above[i % width] * inverse;
    }
    __syncthreads();
    for (int row = threadIdx.x / WARP; row < rows; row += blockDim.x / WARP) {
        const double factor = rsqrt(matrix[row * width + row]);
        __syncwarp();
        for (int column = row + threadIdx.x % WARP; column < width; column += WARP) matrix[row * width + column] *= factor;
    }
    __syncthreads();
}

// The grid is (slots, chains). A cluster's `factors` are [its precision | its coupling | its gradient], eliminated.
extern "C" __global__ void factor_clusters(const float* mixtures, int sets, int dimensions, int slots, int coefficients,
                                           const double* __restrict__ sums, int tallies, const double* __restrict__ design,
                                           double* factors, double* sigmas, const double* variates, double sigma_scale) {
    const long long chain = blockIdx.y, slot = blockIdx.x;
    const int columns = dimensions + coefficients, width = columns + 1, stride = 2 * slots + 1;
    const float* location = Mixture(mixtures, chain, sets, dimensions, slots).location + slot * dimensions;
    double *matrix = factors + (chain * slots + slot) * dimensions * width, squares = 0;
    sums += chain * tallies * stride;
    for (int tally = threadIdx.x; tally < tallies; tally += blockDim.x) squares += sums[tally * stride + 2 * slots];
    const double precision = variates[chain] / (sigma_scale + block_sum(squares) / 2);
    if (slot == 0 && threadIdx.x == 0) sigmas[chain] = rsqrt(precision);
    for (int i = threadIdx.x; i < dimensions * width; i += blockDim.x) {
        const int row = i / width, column = i % width;
        const double* tallied = sums + slot + (column < columns ? 0 : slots);
        double sum = 0;
#pragma unroll 4
        for (int tally = 0; tally < tallies; ++tally) {
            const double* own = design + tally * columns;
            sum += tallied[tally * stride] * own[row] * (column < columns ? own[column] : 1);
        }
        matrix[i] = sum * precision + (column < columns ? row == column : -location[row]);
    }
    eliminate(matrix, dimensions, width);
}

// One block a chain. `gram` is Σ size · row rowᵀ, and `scratch` holds the corner and each tally's residuals.
extern "C" __global__ void __launch_bounds__(512, 1)
draw_means(const float* mixtures, int sets, int dimensions, int slots, int coefficients, const double* __restrict__ sums,
           int tallies, const double* __restrict__ design, double* factors, const double* sigmas,
           const double* __restrict__ gram, const float* curves, int curve_width, const int* spread_of,
           const float* normals, double* scratch, float* new_locations, float* new_curves) {
    const long long chain = blockIdx.x;
    const int columns = dimensions + coefficients, width = columns + 1, rows = slots * dimensions, last = coefficients;
    const float *location = Mixture(mixtures, chain, sets, dimensions, slots).location, *curve = curves + chain * curve_width;
    const double precision = 1 / (sigmas[chain] * sigmas[chain]);
    double *corner = scratch + chain * (coefficients * (last + 1) + tallies), *residuals = corner + coefficients * (last + 1);
    factors += chain * rows * width, normals += chain * (coefficients + rows);

    for (int tally = threadIdx.x / WARP; coefficients && tally < tallies; tally += blockDim.x / WARP) {
        const double* own = sums + (chain * tallies + tally) * (2 * slots + 1) + slots;
        double sum = 0;
        for (int slot = threadIdx.x % WARP; slot < slots; slot += WARP) sum += own[slot];
        sum = warp_sum(sum);
        if (threadIdx.x % WARP == 0) residuals[tally] = sum;
    }
    __syncthreads();
    for (int i = threadIdx.x; i < coefficients * (last + 1); i += blockDim.x) {
        const int row = i / (last + 1), column = i % (last + 1);
        if (column < row) continue;
        const double prior = spread_of[row] < 0 ? 1 : exp(-2.0 * curve[coefficients + spread_of[row]]);
        double sum = column < last ? gram[row * coefficients + column] : 0;
        for (int tally = 0; column == last && tally < tallies; ++tally)
            sum += residuals[tally] * design[tally * columns + dimensions + row];
        sum = sum * precision + prior * (column < last ? row == column : -curve[row]);
#pragma unroll 8
        for (int k = 0; k < rows; ++k) sum -= factors[k * width + dimensions + row] * factors[k * width + dimensions + column];
        corner[i] = sum;
    }
    eliminate(corner, coefficients, last + 1);

    // Back substitution, which leaves each change in the last column: the curves', and then the locations'.
    auto change = [&](int row) -> double& { return corner[row * (last + 1) + last]; };
    auto diagonal = [&](int row) { return corner[row * (last + 2)]; };
    for (int row = threadIdx.x; row < coefficients; row += blockDim.x) change(row) += normals[row];
    for (int pivot = coefficients - 1; pivot > 0; --pivot) {
        __syncthreads();
        for (int row = threadIdx.x; row < pivot; row += blockDim.x)
            change(row) -= corner[row * (last + 1) + pivot] * change(pivot) / diagonal(pivot);
    }
    __syncthreads();
    for (int row = threadIdx.x; row < coefficients; row += blockDim.x)
        new_curves[chain * coefficients + row] = curve[row] + (change(row) /= diagonal(row));
    __syncthreads();
    for (int k = threadIdx.x; k < rows; k += blockDim.x) {
        double sum = normals[coefficients + k];
        for (int row = 0; row < coefficients; ++row) sum -= factors[k * width + dimensions + row] * change(row);
        factors[k * width + columns] += sum;
    }
    __syncthreads();
    for (int slot = threadIdx.x; slot < slots; slot += blockDim.x) {
        double* own = factors + slot * dimensions * width;
        for (int row = dimensions - 1; row >= 0; --row) {
            double sum = own[row * width + columns];
            for (int later = row + 1; later < dimensions; ++later) sum -= own[row * width + later] * own[later * width + columns];
            own[row * width + columns] = sum /= own[row * width + row];
            new_locations[chain * rows + slot * dimensions + row] = location[slot * dimensions + row] + sum;
        }
    }
}
