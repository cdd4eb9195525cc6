// Runs a kernel's blocks on the host, one after another. Each thread is a fiber that runs until it reaches
// a barrier or a warp operation. A warp runs as far ahead as it can, and every other launch reverses the
// order of lanes, warps and blocks, so a missing barrier or an order-dependent sum changes the result.
#pragma once
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __linux__
#include <link.h>
#endif

#define UNCHECKED __attribute__((no_sanitize("thread", "undefined")))

struct dim3 { unsigned x, y, z; };
static dim3 threadIdx, blockIdx, blockDim, gridDim;

namespace emulator {

#if defined(__x86_64__) && defined(__ELF__)
// swapcontext makes a system call for the signal mask, which would be nearly all of the running time.
struct Context { void* stack; };
extern "C" __attribute__((visibility("hidden"))) void switch_context(Context* from, Context* to);
asm(R"(.pushsection .text
switch_context:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi); mov (%rsi), %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax; jmp *%rax
.popsection)");
UNCHECKED static void make_context(Context* context, char* stack, size_t size, void (*entry)()) {
    void** top = (void**)(stack + size);
    top[-2] = (void*)entry;
    context->stack = top - 8;
}
#else
}
#define _XOPEN_SOURCE 700
#include <ucontext.h>
namespace emulator {
using Context = ucontext_t;
static void switch_context(Context* from, Context* to) { swapcontext(from, to); }
static void make_context(Context* context, char* stack, size_t size, void (*entry)()) {
    getcontext(context);
    context->uc_stack.ss_sp = stack;
    context->uc_stack.ss_size = size;
    makecontext(context, entry, 0);
}
#endif

enum State { READY, AT_WARP, AT_BARRIER, DONE };
struct Thread {
    Context context;
    dim3 index;
    State state;
    int line;       // of the barrier
    unsigned mask;  // of the warp operation
    uint64_t offered;
};

constexpr size_t STACK = 64 * 1024 + 64, SHARED_LIMIT = 256 * 1024, GUARD = 4096;
static Thread threads[1024], *current;
static uint64_t exchanged[1024];  // what each lane offered to its last completed warp operation
static unsigned present[1024];    // the lanes that took part in it
alignas(16) static char stacks[1024 * STACK];
alignas(128) static char dynamic_shared[SHARED_LIMIT + GUARD];
static Context scheduler;
static void (*body)();
static char error[512];
static int thread_count, barrier_votes;
static bool reversed;
static thread_local volatile char shared_anchor;
static char* static_shared;
static size_t static_shared_size, dynamic_shared_size;
static uint64_t block_number, barrier_number, fence_number;  // these order accesses, for races.h
static uint64_t warp_barrier_number[1024];

UNCHECKED static void wait(State state) {
    current->state = state;
    switch_context(&current->context, &scheduler);
}

UNCHECKED static void fail(const char* format, ...) {
    if (!error[0]) {
        int used = snprintf(error, sizeof error, "block (%u, %u, %u), thread %u: ", blockIdx.x, blockIdx.y,
                            blockIdx.z, threadIdx.x);
        va_list values;
        va_start(values, format);
        vsnprintf(error + used, sizeof error - used, format, values);
        va_end(values);
    }
    if (current) wait(DONE);
}

UNCHECKED static int rank() { return current - threads; }
UNCHECKED static int lane() { return rank() % 32; }

UNCHECKED static void exchange(unsigned mask, uint64_t value) {
    if (!(mask >> lane() & 1)) fail("a warp operation's mask leaves out the calling lane");
    current->mask = mask;
    current->offered = value;
    wait(AT_WARP);
}

UNCHECKED static bool took_part(int lane) { return present[rank()] >> lane & 1; }
UNCHECKED static uint64_t offered_by(int lane) {
    if (!took_part(lane)) fail("a shuffle reads lane %d, which takes no part in it", lane);
    return exchanged[rank() / 32 * 32 + lane];
}

UNCHECKED static int barrier(int line, bool vote) {
    current->line = line;
    current->offered = vote;
    wait(AT_BARRIER);
    return barrier_votes;
}

UNCHECKED static void run_thread() {
    body();
    wait(DONE);
}

// Completes each warp operation whose lanes have all arrived or exited.
UNCHECKED static bool release_lanes(int first, int lanes) {
    Thread* warp = threads + first;
    bool released = false;
    for (int leader = 0; leader < lanes; ++leader) {
        if (warp[leader].state != AT_WARP) continue;
        unsigned mask = warp[leader].mask, arrived = 0, missing = 0;
        for (int i = 0; i < lanes; ++i) {
            if (!(mask >> i & 1) || warp[i].state == DONE) continue;
            (warp[i].state == AT_WARP && warp[i].mask == mask ? arrived : missing) |= 1u << i;
        }
        if (missing) continue;
        for (int i = 0; i < lanes; ++i) {
            if (!(arrived >> i & 1)) continue;
            exchanged[first + i] = warp[i].offered;
            present[first + i] = arrived;
            warp[i].state = READY;
        }
        released = true;
    }
    return released;
}

UNCHECKED static void run_warp(int first) {
    const int lanes = thread_count - first < 32 ? thread_count - first : 32;
    do {
        for (int i = 0; i < lanes && !error[0]; ++i) {
            Thread* thread = threads + first + (reversed ? lanes - 1 - i : i);
            if (thread->state != READY) continue;
            current = thread;
            threadIdx = thread->index;
            switch_context(&scheduler, &thread->context);
        }
        current = nullptr;
    } while (!error[0] && release_lanes(first, lanes));
}

UNCHECKED static void run_block() {
    ++block_number;
    memset(dynamic_shared, 0xff, dynamic_shared_size + GUARD);  // NaN, or -1
    if (static_shared) memset(static_shared, 0xff, static_shared_size);
    for (int i = 0; i < thread_count; ++i) {
        threads[i].index = {i % blockDim.x, i / blockDim.x % blockDim.y, i / blockDim.x / blockDim.y};
        threads[i].state = READY;
        make_context(&threads[i].context, stacks + i * STACK, STACK, run_thread);
    }
    const int warps = (thread_count + 31) / 32;
    while (true) {
        ++barrier_number;
        for (int i = 0; i < warps; ++i) run_warp(32 * (reversed ? warps - 1 - i : i));
        int votes = 0;
        for (Thread* thread = threads; thread < threads + thread_count; ++thread) {
            threadIdx = thread->index;
            if (thread->state == AT_WARP) fail("a warp operation waits for lanes that never reach it");
            if (thread->state != threads->state || (thread->state == AT_BARRIER && thread->line != threads->line))
                fail("divergent barrier at line %d", thread->state == AT_BARRIER ? thread->line : threads->line);
            votes += thread->offered;
        }
        if (error[0] || threads->state == DONE) break;
        barrier_votes = votes;
        for (int i = 0; i < thread_count; ++i) threads[i].state = READY;
    }
    for (size_t i = 0; i < GUARD; ++i)
        if (dynamic_shared[dynamic_shared_size + i] != (char)0xff) fail("a write past dynamic shared memory");
}

// Variables marked __shared__ are this library's only thread-local ones, so its TLS segment holds them all.
UNCHECKED static void find_static_shared() {
    shared_anchor = 0;
#ifdef __linux__
    dl_iterate_phdr(
        [](dl_phdr_info* library, size_t, void*) UNCHECKED {
            char *start = (char*)library->dlpi_tls_data, *anchor = (char*)&shared_anchor;
            for (auto* part = library->dlpi_phdr; part < library->dlpi_phdr + library->dlpi_phnum; ++part) {
                if (part->p_type != PT_TLS || !start || anchor < start || anchor >= start + part->p_memsz) continue;
                static_shared = start;
                static_shared_size = part->p_memsz;
                return 1;
            }
            return 0;
        },
        nullptr);
#endif
}

static void** arguments;

UNCHECKED static const char* launch(void (*kernel)(), const unsigned* shape, size_t shared_bytes, bool reverse,
                                    void** values) {
    gridDim = {shape[0], shape[1], shape[2]};
    blockDim = {shape[3], shape[4], shape[5]};
    thread_count = blockDim.x * blockDim.y * blockDim.z;
    body = kernel, arguments = values, dynamic_shared_size = shared_bytes, reversed = reverse;
    error[0] = 0;
    find_static_shared();
    const unsigned blocks = gridDim.x * gridDim.y * gridDim.z;
    for (unsigned i = 0; i < blocks && !error[0]; ++i) {
        const unsigned block = reversed ? blocks - 1 - i : i;
        blockIdx = {block % gridDim.x, block / gridDim.x % gridDim.y, block / gridDim.x / gridDim.y};
        run_block();
    }
    return error;
}

// The compiler's own view of a kernel's parameters: a kind and a size for each, such as "p8f4i4".
template <typename T> constexpr char kind = T(0.5) == T(0) ? (T(-1) < T(0) ? 'i' : 'u') : 'f';
template <typename T> constexpr char kind<T*> = 'p';
template <> constexpr char kind<bool> = 'b';

template <typename... Types>
const char* describe(void (*)(Types...)) {
    static char text[2 * sizeof...(Types) + 1];
    char* next = text;
    ((*next++ = kind<Types>, *next++ = '0' + sizeof(Types)), ...);
    return text;
}

template <typename... Types>
UNCHECKED void call(void (*kernel)(Types...)) {
    struct InOrder {  // braces evaluate from left to right
        InOrder(void (*kernel)(Types...), Types... values) { kernel(values...); }
    };
    int i = 0;
    InOrder{kernel, *(Types*)arguments[i++]...};
}

}  // namespace emulator

#define EXPORT extern "C" __attribute__((visibility("default")))
#define EXPORT_KERNEL(name)                                                                               \
    EXPORT const char* describe_##name() { return emulator::describe(name); }                             \
    EXPORT const char* launch_##name(const unsigned* shape, size_t shared, bool reverse, void** values) { \
        return emulator::launch([] { emulator::call(::name); }, shape, shared, reverse, values);          \
    }

EXPORT size_t static_shared_bytes() {
    emulator::find_static_shared();
    return emulator::static_shared_size / 16 * 16;
}
