// What kernels, which the sanitizers watch, ask of the scheduler, which they do not.
#pragma once

namespace fibers {

using Word = unsigned long long;

struct Index {
    unsigned x, y, z;
};

// The asynchronous copies that one thread has started, oldest first.
struct Copies {
    struct {
        char *to;
        const char *from;
        int bytes, group;
    } list[512];
    int first, end, groups;
};

// What each lane of a warp offered to the others.
struct Offers {
    unsigned words[32][8];
};

struct Kernel {
    const char *name;
    void (*start)(const Word *params);
};

Index thread();
Index block();
int thread_number();
unsigned char *dynamic_shared();
Copies &copies();
void barrier(int line);
// Waits for the warp. As on a GPU, this does not order its accesses to memory.
Offers exchange(const unsigned *words, int count);

extern const Kernel kernels[];

} // namespace fibers
