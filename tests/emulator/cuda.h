// The part of CUDA C++ that the kernels use, for a host compiler.
#pragma once
#include "blocks.h"

#include <math.h>

#define __global__
#define __device__
#define __host__
#define __constant__
#define __forceinline__ inline
#define __noinline__
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __shared__ static thread_local

constexpr int warpSize = 32;

#define VECTORS(name, T)                                                \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                  \
    struct alignas(16) name##4 { T x, y, z, w; };                       \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }          \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
VECTORS(float, float) VECTORS(double, double) VECTORS(int, int) VECTORS(uint, unsigned)

template <typename To, typename From>
UNCHECKED inline To same_bits(From value) {
    To result{};
    memcpy(&result, &value, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
    return result;
}

// Barriers and warp operations
#define __syncthreads() ((void)emulator::barrier(__LINE__, false))
#define __syncthreads_count(vote) emulator::barrier(__LINE__, vote)
#define __syncthreads_or(vote) (emulator::barrier(__LINE__, vote) > 0)
#define __syncthreads_and(vote) (emulator::barrier(__LINE__, !(vote)) == 0)
UNCHECKED inline void __threadfence() { ++emulator::fence_number; }
UNCHECKED inline void __syncwarp(unsigned mask = ~0u) {
    emulator::exchange(mask, 0);
    ++emulator::warp_barrier_number[emulator::rank()];
}

template <typename T>
T shuffle(unsigned mask, T value, int source, bool in_range) {
    emulator::exchange(mask, same_bits<uint64_t>(value));
    return in_range ? same_bits<T>(emulator::offered_by(source)) : value;
}
template <typename T>
T __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return shuffle(mask, value, (emulator::lane() & -width) + (source & (width - 1)), true);
}
template <typename T>
T __shfl_xor_sync(unsigned mask, T value, int bits, int width = 32) {
    const int lane = emulator::lane();
    return shuffle(mask, value, lane ^ bits, (lane ^ bits) / width <= lane / width);
}
template <typename T>
T __shfl_up_sync(unsigned mask, T value, int distance, int width = 32) {
    return shuffle(mask, value, emulator::lane() - distance, emulator::lane() % width >= distance);
}
template <typename T>
T __shfl_down_sync(unsigned mask, T value, int distance, int width = 32) {
    return shuffle(mask, value, emulator::lane() + distance, emulator::lane() % width + distance < width);
}

inline unsigned lanes_offering(uint64_t value) {
    unsigned lanes = 0;
    for (int lane = 0; lane < 32; ++lane)
        if (emulator::took_part(lane) && emulator::offered_by(lane) == value) lanes |= 1u << lane;
    return lanes;
}
inline unsigned __ballot_sync(unsigned mask, int vote) {
    emulator::exchange(mask, vote != 0);
    return lanes_offering(1);
}
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
template <typename T>
unsigned __match_any_sync(unsigned mask, T value) {
    emulator::exchange(mask, same_bits<uint64_t>(value));
    return lanes_offering(same_bits<uint64_t>(value));
}

// Atomics. There is none for floating point, whose sum would depend on the order of threads.
#define ATOMIC(name, T, result)                                           \
    inline T name(T* address, T value) {                                  \
        const T old = __atomic_load_n(address, __ATOMIC_RELAXED);         \
        __atomic_store_n(address, result, __ATOMIC_RELAXED);              \
        return old;                                                       \
    }
#define ATOMICS(T)                                                                         \
    ATOMIC(atomicAdd, T, old + value) ATOMIC(atomicOr, T, old | value)                     \
    ATOMIC(atomicMax, T, old > value ? old : value) ATOMIC(atomicMin, T, old < value ? old : value) \
    ATOMIC(atomicExch, T, value)
ATOMICS(int) ATOMICS(unsigned) ATOMICS(unsigned long long)

// Arithmetic. Conversions to integers saturate, and turn NaN into 0 or the lowest value, as on the device.
#define MIN_MAX(T)                                    \
    inline T min(T a, T b) { return a < b ? a : b; }  \
    inline T max(T a, T b) { return a > b ? a : b; }
MIN_MAX(int) MIN_MAX(unsigned) MIN_MAX(long long) MIN_MAX(unsigned long long)
inline float min(float a, float b) { return a < b || b != b ? a : b; }
inline float max(float a, float b) { return a > b || b != b ? a : b; }
inline double min(double a, double b) { return a < b || b != b ? a : b; }
inline double max(double a, double b) { return a > b || b != b ? a : b; }
#define fminf(a, b) min(float(a), float(b))
#define fmaxf(a, b) max(float(a), float(b))
#define __expf expf
#define __logf logf
#define __log2f log2f
inline float __fdividef(float a, float b) { return a / b; }
inline float __fmul_rn(float a, float b) { return a * b; }
inline float __frcp_rn(float x) { return 1 / x; }
inline float cospif(float x) { return cos(3.141592653589793 * x); }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline int to_int(float x) { return x != x ? 0 : x >= 0x1p31f ? INT32_MAX : x <= -0x1p31f ? INT32_MIN : (int)x; }
inline int __float2int_rn(float x) { return to_int(rintf(x)); }
inline int __float2int_rd(float x) { return to_int(floorf(x)); }
inline long long __double2ll_rn(double x) { return x >= 0x1p63 ? INT64_MAX : x > -0x1p63 ? llrint(x) : INT64_MIN; }
inline long long __float2ll_rn(float x) { return __double2ll_rn(x); }
inline float __int_as_float(int x) { return same_bits<float>(x); }
inline float __uint_as_float(unsigned x) { return same_bits<float>(x); }
inline int __float_as_int(float x) { return same_bits<int>(x); }
inline unsigned __float_as_uint(float x) { return same_bits<unsigned>(x); }
inline double __longlong_as_double(long long x) { return same_bits<double>(x); }
inline long long __double_as_longlong(double x) { return same_bits<long long>(x); }
inline unsigned __umulhi(unsigned a, unsigned b) { return (uint64_t)a * b >> 32; }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
template <typename T>
T __ldg(const T* address) { return *address; }

// Bare NVRTC has no <math.h>.
#undef INFINITY
#undef NAN
#undef M_PI
