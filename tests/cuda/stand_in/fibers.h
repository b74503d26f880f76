// What kernels, which the sanitizers watch, ask of the scheduler, which they do not.
#pragma once

namespace fibers {

using Word = unsigned long long;

struct Index {
    unsigned x, y, z;
};

// What one thread has started and not waited for, oldest first.
template <class Work> struct Pending {
    struct {
        Work work;
        int group;
    } list[512];
    int first, end, groups;

    void start(Work work) { list[end++ % 512] = {work, groups}; }

    template <class Finish> void wait(int unfinished, Finish finish) {
        for (; first < end && list[first % 512].group < groups - unfinished; first++) finish(list[first % 512].work);
    }
};

struct Copy {
    char *to;
    const char *from;
    int bytes;
};

struct Product {
    float *sums;
    const unsigned short *a, *b;
    int columns, a_panel, b_panel;
    float (*widen)(unsigned short);
};

struct Started {
    Pending<Copy> copies;
    Pending<Product> products;
};

struct Kernel {
    const char *name;
    void (*start)(const Word *params);
};

enum Meeting {
    // It orders the threads' accesses to memory, and goes on without those that have exited.
    BARRIER,
    // It does neither, as on a GPU.
    EXCHANGE,
};

const int WHOLE_BLOCK = 1024;
using Offer = unsigned[8];

Index thread();
Index block();
int thread_number();
int thread_count();
unsigned char *dynamic_shared();
Started &started();
// Waits until the aligned group of `size` threads is at the same `place`. It gives what each offered, in their order.
const Offer *meet(Meeting meeting, int size, int place, const unsigned *words = nullptr, int count = 0);

} // namespace fibers
