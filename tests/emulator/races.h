// Checks every memory access for races, bounds and alignment. The compiler's thread and undefined-behaviour
// sanitizers insert the calls, and this file answers them with CUDA's rules in place of their libraries.
#pragma once
#include "blocks.h"

namespace emulator {

struct Access {
    uint64_t block, barrier, warp_barrier, fence;
    void* code;
    int thread;
    bool atomic;
};
struct Cell { Access write, first_read, last_read; };
struct Region { char* start; size_t size; Cell* cells; bool shared; };

static Region regions[64];
static int region_count;

UNCHECKED static void watch(char* start, size_t size, bool shared) {
    regions[region_count++] = {start, size, (Cell*)calloc(size + 1, sizeof(Cell)), shared};
}

UNCHECKED static bool concurrent(const Access& earlier, const Access& now, bool shared) {
    if (!earlier.block) return false;
    if (earlier.block != now.block) return !shared && earlier.fence == now.fence;
    if (earlier.thread == now.thread || earlier.barrier != now.barrier) return false;
    return earlier.thread / 32 != now.thread / 32 || earlier.warp_barrier == now.warp_barrier;
}

extern "C" __attribute__((visibility("hidden"))) char __ehdr_start, _end;  // the extent of this library
UNCHECKED static size_t offset(void* code) { return (char*)code - 1 - &__ehdr_start; }

UNCHECKED static void conflict(const Access& earlier, const Access& now, bool shared) {
    if (concurrent(earlier, now, shared) && !(earlier.atomic && now.atomic))
        fail("a race in %s memory at @%zx with thread %d at @%zx", shared ? "shared" : "global", offset(now.code),
             earlier.thread, offset(earlier.code));
}

UNCHECKED static void check(const volatile void* location, size_t size, bool write, bool atomic, void* code) {
    char* address = (char*)location;
    if (!current) return;
    if (region_count == 0 || !regions[region_count - 1].shared) {
        watch(static_shared, static_shared_size, true);
        watch(dynamic_shared, dynamic_shared_size, true);
    }
    for (Region* region = regions; region < regions + region_count; ++region) {
        if (address < region->start || address + size > region->start + region->size) continue;
        const Access now = {block_number, barrier_number, warp_barrier_number[rank()], fence_number, code, rank(), atomic};
        for (size_t byte = 0; byte < size; byte += 4) {
            Cell& cell = region->cells[address + byte - region->start];
            conflict(cell.write, now, region->shared);
            if (write) {
                conflict(cell.first_read, now, region->shared);
                conflict(cell.last_read, now, region->shared);
                cell.write = now;
            } else {
                (concurrent(cell.first_read, now, region->shared) ? cell.last_read : cell.first_read) = now;
            }
        }
        return;
    }
    const bool past_shared = address >= dynamic_shared && address < dynamic_shared + sizeof dynamic_shared;
    if (past_shared || address < &__ehdr_start || address >= &_end)  // stacks and constants are in the library
        fail("an access out of bounds at @%zx", offset(code));
}

}  // namespace emulator

#define CALLER __builtin_return_address(0)
#define HOOK extern "C" UNCHECKED __attribute__((noinline, visibility("hidden")))
#define HOOKS(size)                                                                                 \
    HOOK void __tsan_read##size(void* at) { emulator::check(at, size, false, false, CALLER); }      \
    HOOK void __tsan_write##size(void* at) { emulator::check(at, size, true, false, CALLER); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
HOOK void __tsan_read_range(void* at, size_t size) { emulator::check(at, size, false, false, CALLER); }
HOOK void __tsan_write_range(void* at, size_t size) { emulator::check(at, size, true, false, CALLER); }
HOOK void __tsan_init() {}
HOOK void __tsan_func_entry(void*) {}
HOOK void __tsan_func_exit(void*) {}

#define ATOMIC_HOOKS(bits, T)                                                                \
    HOOK T __tsan_atomic##bits##_load(const volatile void* at, int) { return *(T*)at; }      \
    HOOK void __tsan_atomic##bits##_store(volatile void* at, T value, int) {                 \
        emulator::check(at, sizeof(T), true, true, CALLER);                                  \
        *(T*)at = value;                                                                     \
    }
ATOMIC_HOOKS(32, uint32_t) ATOMIC_HOOKS(64, uint64_t)

HOOK void __ubsan_handle_type_mismatch_v1(void*, void*) {
    emulator::fail("a misaligned access at @%zx", emulator::offset(CALLER));
}
HOOK void __ubsan_handle_out_of_bounds(void*, void*) {
    emulator::fail("an index out of bounds at @%zx", emulator::offset(CALLER));
}

// The allocations that the next launch may touch, as (start, size) pairs.
EXPORT UNCHECKED void watch_allocations(const size_t* spans, int count) {
    while (emulator::region_count) free(emulator::regions[--emulator::region_count].cells);
    for (int i = 0; i < count; ++i) emulator::watch((char*)spans[2 * i], spans[2 * i + 1], false);
}
