// Runs one launch, with a fiber for each thread of a block. Its input is the launch's shape, its
// memory and its parameters; its output is that memory afterwards.
#include "fibers.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

extern "C" {
__attribute__((weak)) void *__tsan_get_current_fiber();
__attribute__((weak)) void *__tsan_create_fiber(unsigned);
__attribute__((weak)) void __tsan_switch_to_fiber(void *, unsigned);
__attribute__((weak)) void __tsan_acquire(void *);
__attribute__((weak)) void __tsan_release(void *);
}

namespace fibers {
namespace {

enum State { READY, AT_BARRIER, AT_EXCHANGE, DONE };

struct Fiber {
    ucontext_t context;
    void *sanitized;
    State state;
    int line;
    Copies *copies;
};

const size_t STACK_BYTES = 96 << 10;
const unsigned NO_SYNC = 1;

Fiber scheduler, threads[1024];
Offers offered[32], published[32];
Word shape[7];
Index current_block;
int current, count, barriers;
unsigned char *shared;
void (*start)(const Word *);
Word params[256];
// Two for barriers, so that a thread which runs on to the next does not synchronise with laggards.
char barrier_clocks[2], block_started, block_ended;

void acquire(char &clock) { if (__tsan_acquire) __tsan_acquire(&clock); }
void release(char &clock) { if (__tsan_release) __tsan_release(&clock); }

void jump(Fiber &from, Fiber &to) {
    if (__tsan_switch_to_fiber) __tsan_switch_to_fiber(to.sanitized, NO_SYNC);
    swapcontext(&from.context, &to.context);
}

void wait(State state) {
    threads[current].state = state;
    jump(threads[current], scheduler);
}

void run_thread() {
    for (;;) {
        acquire(block_started);
        start(params);
        release(block_ended);
        wait(DONE);
    }
}

[[noreturn]] void fail(const char *why) {
    fprintf(stderr, "%s\n", why);
    _Exit(1);
}

// Wakes the threads `first..end`, if all those that have not exited wait in `state` at one place.
bool wake(int first, int end, State state) {
    int line = -1;
    for (int at = first; at < end; at++) {
        if (threads[at].state == DONE) continue;
        if (threads[at].state != state || (line >= 0 && threads[at].line != line)) return false;
        line = threads[at].line;
    }
    for (int at = first; at < end; at++) {
        if (threads[at].state == state) threads[at].state = READY;
    }
    return line >= 0;
}

void run_block() {
    release(block_started);
    for (int at = 0; at < count; at++) threads[at].state = READY;
    for (bool woke = true; woke;) {
        for (current = 0; current < count; current++) {
            if (threads[current].state == READY) jump(scheduler, threads[current]);
        }
        woke = wake(0, count, AT_BARRIER);
        barriers += woke;
        for (int warp = 0; warp * 32 + 32 <= count; warp++) {
            if (!wake(warp * 32, warp * 32 + 32, AT_EXCHANGE)) continue;
            woke = true;
            for (int at = 0; at < 256; at++) published[warp].words[at / 8][at % 8] = offered[warp].words[at / 8][at % 8];
        }
    }
    for (int at = 0; at < count; at++) {
        if (threads[at].state != DONE) fail("divergent barrier or shuffle");
    }
    acquire(block_ended);
}

void read(void *to, size_t bytes) {
    if (fread(to, 1, bytes, stdin) != bytes) fail("the input is cut short");
}

Word word() {
    Word value;
    read(&value, sizeof value);
    return value;
}

unsigned char *aligned(size_t alignment, size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, alignment, bytes)) fail("out of memory");
    return (unsigned char *)memory;
}

} // namespace

Index thread() { return {unsigned(current % shape[3]), unsigned(current / shape[3] % shape[4]), unsigned(current / shape[3] / shape[4])}; }
Index block() { return current_block; }
int thread_number() { return current; }
unsigned char *dynamic_shared() { return shared; }
Copies &copies() { return *threads[current].copies; }

void barrier(int line) {
    char &clock = barrier_clocks[barriers % 2];
    threads[current].line = line;
    release(clock);
    wait(AT_BARRIER);
    acquire(clock);
}

Offers exchange(const unsigned *words, int count) {
    for (int at = 0; at < count; at++) offered[current / 32].words[current % 32][at] = words[at];
    threads[current].line = count;
    wait(AT_EXCHANGE);
    Offers all;
    for (int at = 0; at < 256; at++) all.words[at / 8][at % 8] = published[current / 32].words[at / 8][at % 8];
    return all;
}

} // namespace fibers

int main(int, char **argv) {
    using namespace fibers;
    const Kernel *kernel = kernels;
    while (strcmp(kernel->name, argv[1])) kernel++;
    start = kernel->start;
    read(shape, sizeof shape);
    struct { unsigned char *bytes; Word size; } memory[256];
    const Word allocations = word();
    for (Word at = 0; at < allocations; at++) {
        memory[at].size = word();
        memory[at].bytes = aligned(256, memory[at].size);
        read(memory[at].bytes, memory[at].size);
    }
    for (Word at = 0, end = word(); at < end; at++) {
        const Word allocation = word();
        params[at] = word() + (allocation < allocations ? (Word)memory[allocation].bytes : 0);
    }
    shared = aligned(1024, shape[6]);
    memset(shared, 0xff, shape[6]);
    count = shape[3] * shape[4] * shape[5];
    if (__tsan_get_current_fiber) scheduler.sanitized = __tsan_get_current_fiber();
    for (Fiber *fiber = threads; fiber < threads + count; fiber++) {
        getcontext(&fiber->context);
        fiber->context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
        makecontext(&fiber->context, run_thread, 0);
        // AddressSanitizer would clear its record of the whole stack at every switch.
        fiber->context.uc_stack = {};
        fiber->copies = (Copies *)calloc(1, sizeof(Copies));
        if (__tsan_create_fiber) fiber->sanitized = __tsan_create_fiber(0);
    }
    for (Word at = 0; at < shape[0] * shape[1] * shape[2]; at++) {
        current_block = {unsigned(at % shape[0]), unsigned(at / shape[0] % shape[1]), unsigned(at / shape[0] / shape[1])};
        run_block();
    }
    for (Word at = 0; at < allocations; at++) fwrite(memory[at].bytes, 1, memory[at].size, stdout);
    fflush(stdout);
    _Exit(0);
}
