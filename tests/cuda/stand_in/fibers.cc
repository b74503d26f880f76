// Runs one launch after another, with a fiber for each thread of a block. Each input is a library, the name of a
// kernel in it, the launch's shape, its memory and its parameters. Its output is that memory afterwards.
#include "fibers.h"

#include <dlfcn.h>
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

enum State { READY, WAITING, DONE };

struct Fiber {
    ucontext_t context;
    void *sanitized;
    State state;
    Meeting meeting;
    int size, place;
    Started *started;
};

// The meetings of one group of threads. It has two clocks, so that a thread which runs on to the next barrier does
// not synchronise with laggards.
struct Group {
    int meetings;
    char clocks[2];
};

const size_t STACK_BYTES = 256 << 10;
const unsigned NO_SYNC = 1;

Fiber scheduler, threads[WHOLE_BLOCK];
Offer offered[WHOLE_BLOCK], published[WHOLE_BLOCK];
Group groups[2 * WHOLE_BLOCK];
Word shape[7], params[256];
Index current_block;
int current, count;
bool is_backwards;
unsigned char *shared;
void (*start)(const Word *);
char block_started, block_ended;

void acquire(char &clock) { if (__tsan_acquire) __tsan_acquire(&clock); }
void release(char &clock) { if (__tsan_release) __tsan_release(&clock); }

Group &group_of(int thread, int size) { return groups[(WHOLE_BLOCK + thread) / size]; }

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

// Wakes the group that `waiting` is in, if all of it that has not exited is there.
bool wake(int waiting) {
    const Fiber &own = threads[waiting];
    const int size = own.size, first = waiting / size * size, end = first + size < count ? first + size : count;
    bool is_whole = end == first + size;
    for (int at = first; at < end; at++) {
        const Fiber &other = threads[at];
        is_whole &= other.state != DONE;
        if (other.state != DONE && (other.state != WAITING || other.size != size || other.place != own.place)) return false;
    }
    if (own.meeting == EXCHANGE && !is_whole) fail("an instruction of a whole warp runs without some of its lanes");
    for (int at = first; at < end; at++) {
        for (int word = 0; word < 8; word++) published[at][word] = threads[at].state == DONE ? 0 : offered[at][word];
        if (threads[at].state == WAITING) threads[at].state = READY;
    }
    group_of(first, size).meetings++;
    return true;
}

void run_block() {
    release(block_started);
    for (int at = 0; at < count; at++) threads[at].state = READY;
    for (bool woke = true; woke;) {
        for (int at = 0; at < count; at++) {
            current = is_backwards ? count - 1 - at : at;
            if (threads[current].state == READY) jump(scheduler, threads[current]);
        }
        woke = false;
        for (int at = 0; at < count; at++) woke |= threads[at].state == WAITING && wake(at);
    }
    for (int at = 0; at < count; at++) {
        if (threads[at].state != DONE) fail("divergent barrier or shuffle");
    }
    acquire(block_ended);
}

void read(void *to, size_t bytes) {
    if (fread(to, 1, bytes, stdin) != bytes) _Exit(0);
}

Word word() {
    Word value;
    read(&value, sizeof value);
    return value;
}

void read_text(char (&text)[4096]) {
    const Word length = word();
    read(text, length);
    text[length] = 0;
}

unsigned char *aligned(size_t alignment, size_t bytes) {
    void *memory;
    if (posix_memalign(&memory, alignment, bytes)) fail("out of memory");
    return (unsigned char *)memory;
}

void make_fibers() {
    for (Fiber *fiber = threads; fiber < threads + count; fiber++) {
        if (fiber->started) continue;
        getcontext(&fiber->context);
        fiber->context.uc_stack = {malloc(STACK_BYTES), 0, STACK_BYTES};
        makecontext(&fiber->context, run_thread, 0);
        // AddressSanitizer would clear its record of the whole stack at every switch.
        fiber->context.uc_stack = {};
        fiber->started = (Started *)calloc(1, sizeof(Started));
        if (__tsan_create_fiber) fiber->sanitized = __tsan_create_fiber(0);
    }
}

void run_launch() {
    char path[4096], name[4096];
    read_text(path);
    read_text(name);
    void *library = dlopen(path, RTLD_NOW);
    if (!library) fail(dlerror());
    const Kernel *kernel = (const Kernel *)dlsym(library, "stand_in_kernels");
    while (strcmp(kernel->name, name)) kernel++;
    start = kernel->start;
    is_backwards = word();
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
    make_fibers();
    for (Word turn = 0, blocks = shape[0] * shape[1] * shape[2]; turn < blocks; turn++) {
        const Word at = is_backwards ? blocks - 1 - turn : turn;
        current_block = {unsigned(at % shape[0]), unsigned(at / shape[0] % shape[1]), unsigned(at / shape[0] / shape[1])};
        run_block();
    }
    for (Word at = 0; at < allocations; at++) {
        fwrite(memory[at].bytes, 1, memory[at].size, stdout);
        free(memory[at].bytes);
    }
    free(shared);
    // So that even a launch with no memory has an answer.
    putchar(0);
    fflush(stdout);
}

} // namespace

Index thread() { return {unsigned(current % shape[3]), unsigned(current / shape[3] % shape[4]), unsigned(current / shape[3] / shape[4])}; }
Index block() { return current_block; }
int thread_number() { return current; }
int thread_count() { return count; }
unsigned char *dynamic_shared() { return shared; }
Started &started() { return *threads[current].started; }

const Offer *meet(Meeting meeting, int size, int place, const unsigned *words, int count) {
    Fiber &own = threads[current];
    own.meeting = meeting, own.size = size, own.place = place;
    for (int at = 0; at < count; at++) offered[current][at] = words[at];
    Group &group = group_of(current, size);
    char &clock = group.clocks[group.meetings % 2];
    if (meeting == BARRIER) release(clock);
    wait(WAITING);
    if (meeting == BARRIER) acquire(clock);
    return &published[current / size * size];
}

} // namespace fibers

int main() {
    if (__tsan_get_current_fiber) fibers::scheduler.sanitized = __tsan_get_current_fiber();
    for (;;) fibers::run_launch();
}
