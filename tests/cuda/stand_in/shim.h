// What CUDA C has built in, and a twin for each helper that is written in PTX.
#include "fibers.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads, blocks)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx fibers::thread()
#define blockIdx fibers::block()
#define __syncthreads() fibers::meet(fibers::BARRIER, fibers::WHOLE_BLOCK, __LINE__)
#define __syncthreads_or(vote) twin::any(fibers::BARRIER, fibers::WHOLE_BLOCK, __LINE__, vote)
#define __syncwarp(mask) fibers::meet(fibers::BARRIER, twin::lanes(mask), __LINE__)
#define __any_sync(mask, vote) twin::any(fibers::EXCHANGE, twin::lanes(mask), __LINE__, vote)
#define __shfl_xor_sync(mask, ...) twin::shuffle(twin::lanes(mask), __LINE__, __VA_ARGS__)
#define __cvta_generic_to_shared(pointer) ((fibers::Word)(pointer))
#define __popcll __builtin_popcountll
#define __clzll __builtin_clzll
#define __ffsll __builtin_ffsll
#define memcpy __builtin_memcpy
#define isinf __builtin_isinf
#define isfinite __builtin_isfinite

#define UNARY(name) extern "C" float name##f(float); extern "C" double name(double);
#define BINARY(name) extern "C" float name##f(float, float); extern "C" double name(double, double);
UNARY(fabs) UNARY(sqrt) UNARY(cbrt) UNARY(exp) UNARY(exp2) UNARY(expm1) UNARY(log) UNARY(log1p)
UNARY(log2) UNARY(log10) UNARY(erf) UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos)
UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(asinh) UNARY(acosh) UNARY(atanh) UNARY(floor)
UNARY(ceil) UNARY(trunc) UNARY(round) UNARY(rint)
BINARY(pow) BINARY(atan2) BINARY(hypot) BINARY(copysign) BINARY(fmin) BINARY(fmax) BINARY(fmod)
extern "C" float fmaf(float, float, float);
extern "C" double fma(double, double, double);
inline float rsqrtf(float x) { return 1 / sqrtf(x); }
inline double rsqrt(double x) { return 1 / sqrt(x); }

struct alignas(16) float4 { float lanes[4]; };
struct alignas(8) float2 { float lanes[2]; };
struct alignas(16) double2 { double lanes[2]; };
struct alignas(16) uint4 { unsigned lanes[4]; };
struct alignas(8) uint2 { unsigned lanes[2]; };

template <class T, class U, class V> T atomicCAS(T *at, U expected, V value) {
    T seen = expected;
    __atomic_compare_exchange_n(at, &seen, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return seen;
}

#define ATOMIC(name, value) \
    template <class T> void atomic##name(T *at, T term) { \
        const T old = __atomic_load_n(at, __ATOMIC_RELAXED); \
        __atomic_store_n(at, value, __ATOMIC_RELAXED); \
    }
ATOMIC(Add, old + term) ATOMIC(And, old & term) ATOMIC(Or, old | term) ATOMIC(Xor, old ^ term)
ATOMIC(Min, old < term ? old : term) ATOMIC(Max, old > term ? old : term)

namespace twin {

using Half = unsigned short;

// The places of the instructions that helpers hide. Other meetings are known by their lines.
enum Place { LDMATRIX = -1, MMA = -2, WGMMA = -3, GROUP_VOTE = -4 };

// How many lanes `mask` has, which must be this one's aligned group.
inline int lanes(unsigned mask) {
    const int size = __builtin_popcount(mask), first = fibers::thread_number() % 32 / size * size;
    if (size & (size - 1) || mask != ~0u >> (32 - size) << first) __builtin_trap();
    return size;
}

inline bool any(fibers::Meeting meeting, int size, int place, unsigned vote) {
    const fibers::Offer *all = fibers::meet(meeting, size, place, &vote, 1);
    for (int at = 0; at < size && at < fibers::thread_count(); at++) vote |= all[at][0];
    return vote;
}

inline bool tir_group_vote(bool failed) { return any(fibers::BARRIER, 128, GROUP_VOTE, failed); }

template <class T> T shuffle(int size, int place, T value, int distance) {
    unsigned words[2] = {};
    if (distance >= size) __builtin_trap();
    memcpy(words, &value, sizeof value);
    memcpy(&value, fibers::meet(fibers::EXCHANGE, size, place, words, 2)[fibers::thread_number() % size ^ distance], sizeof value);
    return value;
}

inline float f16_to_f32(Half bits) { return __builtin_bit_cast(_Float16, bits); }
inline Half f32_to_f16(float value) { return __builtin_bit_cast(Half, (_Float16)value); }
inline float bf16_to_f32(Half bits) { return __builtin_bit_cast(float, unsigned(bits) << 16); }

template <class A, class B> int dot(unsigned a, unsigned b) {
    int sum = 0;
    for (int at = 0; at < 32; at += 8) sum += A(a >> at) * B(b >> at);
    return sum;
}

// A copy spoils its target at once, and fills it only when it is waited for.
inline void tir_copy_async(void *to, const void *from, int bytes) {
    if (((fibers::Word)to | (fibers::Word)from) % bytes) __builtin_trap();
    for (int at = 0; at < bytes; at++) ((char *)to)[at] = -1;
    fibers::started().copies.start({(char *)to, (const char *)from, bytes});
}

inline void tir_commit_copies() { fibers::started().copies.groups++; }

inline void tir_wait_copies(int unfinished) {
    fibers::started().copies.wait(unfinished, [](const auto &copy) {
        for (int at = 0; at < copy.bytes; at++) copy.to[at] = copy.from[at];
    });
}

inline Half offered(const fibers::Offer *all, int lane, int at) { return all[lane][at / 2] >> at % 2 * 16; }

inline void ldmatrix(void *to, const void *line, bool transposed) {
    const uint4 own = *(const uint4 *)line;
    const fibers::Offer *all = fibers::meet(fibers::EXCHANGE, 32, LDMATRIX, own.lanes, 4);
    const int lane = fibers::thread_number() % 32;
    for (int at = 0; at < 8; at++) {
        const int row = lane / 4, column = lane % 4 * 2 + at % 2, first = at / 2 * 8;
        ((Half *)to)[at] = transposed ? offered(all, first + column, row) : offered(all, first + row, column);
    }
}

inline void tir_ldmatrix(void *to, const void *line) { ldmatrix(to, line, false); }
inline void tir_ldmatrix_trans(void *to, const void *line) { ldmatrix(to, line, true); }

// Has `add` update each of a lane's `count` sums, given the row and the column that it stands for.
template <class Sum, class Add> void each_sum(Sum *c, int count, int top, Add add) {
    const int lane = fibers::thread_number() % 32;
    for (int at = 0; at < count; at++) add(c[at], top + lane / 4 + at / 2 % 2 * 8, at / 4 * 8 + lane % 4 * 2 + at % 2);
}

// A row of a fragment is eight words, and `add` takes one of each operand.
template <class Sum, class Add> void mma(Sum *c, const void *a, const void *b, Add add) {
    unsigned words[8];
    memcpy(words, a, 16);
    memcpy(words + 4, b, 16);
    const fibers::Offer *all = fibers::meet(fibers::EXCHANGE, 32, MMA, words, 8);
    const auto word = [=](int first, int row, int at) { return all[row % 8 * 4 + at % 4][first + at / 4 * 2 + row / 8]; };
    each_sum(c, 8, 0, [=](Sum &sum, int row, int column) {
        for (int at = 0; at < 8; at++) sum = add(sum, word(0, row, at), word(4, column, at));
    });
}

#define HALVES(type) \
    inline void tir_mma_##type##_##type(float *c, const Half *a, const Half *b) { \
        mma(c, a, b, [](float sum, unsigned a, unsigned b) { \
            return sum + type##_to_f32(a) * type##_to_f32(b) + type##_to_f32(a >> 16) * type##_to_f32(b >> 16); \
        }); \
    } \
    inline void tir_wgmma_##type(float *c, const Half *a, const Half *b, int columns, int a_panel, int b_panel) { \
        fibers::started().products.start({c, a, b, columns, a_panel, b_panel, type##_to_f32}); \
    }
HALVES(f16) HALVES(bf16)

#define BYTES(a_sign, A, b_sign, B) \
    inline int tir_dot_##a_sign##32_##b_sign##32(unsigned a, unsigned b) { return dot<A, B>(a, b); } \
    inline void tir_mma_##a_sign##8_##b_sign##8(int *c, const A *a, const B *b) { \
        mma(c, a, b, [](unsigned sum, unsigned a, unsigned b) { return sum + dot<A, B>(a, b); }); \
    }
BYTES(i, signed char, i, signed char) BYTES(i, signed char, u, unsigned char)
BYTES(u, unsigned char, i, signed char) BYTES(u, unsigned char, u, unsigned char)

inline void tir_wgmma_begin(float *, int) { fibers::meet(fibers::EXCHANGE, 128, WGMMA); }

// A product reads its tiles as late as it may: when it is waited for.
inline void tir_wgmma_end(float *, int unfinished, int) {
    fibers::started().products.groups++;
    fibers::started().products.wait(unfinished, [](const auto &it) {
        const auto element = [&](const Half *tile, int panel, int row, int k) {
            const fibers::Word address = fibers::Word(tile + (panel ? row / 64 * panel + k * 64 + row % 64 : row * 64 + k));
            return it.widen(*(const Half *)(address ^ (address >> 3 & 0x70)));
        };
        each_sum(it.sums, it.columns / 2, fibers::thread_number() % 128 / 32 * 16, [&](float &sum, int row, int column) {
            for (int k = 0; k < 16; k++) sum += element(it.a, it.a_panel, row, k) * element(it.b, it.b_panel, column, k);
        });
    });
}

inline void tir_publish() {}

template <class T> T param(const fibers::Word *word) { return *(const T *)word; }

template <class... Params> void start(void (*kernel)(Params...), const fibers::Word *words) {
    // Braces evaluate the parameters in order.
    struct Call {
        Call(void (*kernel)(Params...), Params... params) { kernel(params...); }
    };
    Call{kernel, param<Params>(words++)...};
}

} // namespace twin
