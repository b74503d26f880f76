// What CUDA C has built in, and a twin for each helper that is written in PTX.
#include "fibers.h"

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(threads)
#define __shared__ static
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx fibers::thread()
#define blockIdx fibers::block()
#define __syncthreads() fibers::barrier(__LINE__)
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

inline fibers::Word atomicCAS(fibers::Word *at, fibers::Word expected, fibers::Word value) {
    __atomic_compare_exchange_n(at, &expected, value, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
    return expected;
}

template <class T> T __shfl_xor_sync(unsigned, T value, int lanes) {
    unsigned words[2] = {};
    memcpy(words, &value, sizeof value);
    const fibers::Offers all = fibers::exchange(words, 2);
    memcpy(&value, all.words[(fibers::thread_number() % 32) ^ lanes], sizeof value);
    return value;
}

namespace twin {

using Half = unsigned short;

inline float f16_to_f32(Half bits) { return __builtin_bit_cast(_Float16, bits); }
inline Half f32_to_f16(float value) { return __builtin_bit_cast(Half, (_Float16)value); }
inline float bf16_to_f32(Half bits) { return __builtin_bit_cast(float, unsigned(bits) << 16); }

// A copy spoils its target at once, and fills it only when it is waited for.
inline void tir_copy_async(void *to, const void *from, int bytes) {
    if (((fibers::Word)to | (fibers::Word)from) % bytes) __builtin_trap();
    for (int at = 0; at < bytes; at++) ((char *)to)[at] = -1;
    fibers::Copies &own = fibers::copies();
    own.list[own.end++ % 512] = {(char *)to, (const char *)from, bytes, own.groups};
}

inline void tir_commit_copies() { fibers::copies().groups++; }

inline void tir_wait_copies(int unfinished) {
    fibers::Copies &own = fibers::copies();
    for (; own.first < own.end && own.list[own.first % 512].group < own.groups - unfinished; own.first++) {
        const auto &copy = own.list[own.first % 512];
        for (int at = 0; at < copy.bytes; at++) copy.to[at] = copy.from[at];
    }
}

inline Half offered(const fibers::Offers &all, int lane, int at) { return all.words[lane][at / 2] >> at % 2 * 16; }

inline void ldmatrix(Half *to, const Half *line, bool transposed) {
    const uint4 own = *(const uint4 *)line;
    const fibers::Offers all = fibers::exchange(own.lanes, 4);
    const int lane = fibers::thread_number() % 32;
    for (int at = 0; at < 8; at++) {
        const int row = lane / 4, column = lane % 4 * 2 + at % 2, first = at / 2 * 8;
        to[at] = transposed ? offered(all, first + column, row) : offered(all, first + row, column);
    }
}

inline void tir_ldmatrix(Half *to, const Half *line) { ldmatrix(to, line, false); }
inline void tir_ldmatrix_trans(Half *to, const Half *line) { ldmatrix(to, line, true); }

// Adds to each of a lane's `count` sums the product of the row and the column that it stands for.
template <class A, class B> void product(float *c, int count, int top, float (*widen)(Half), A a, B b) {
    const int lane = fibers::thread_number() % 32;
    for (int at = 0; at < count; at++) {
        const int row = top + lane / 4 + at / 2 % 2 * 8, column = at / 4 * 8 + lane % 4 * 2 + at % 2;
        for (int k = 0; k < 16; k++) c[at] += widen(a(row, k)) * widen(b(column, k));
    }
}

inline void mma(float *c, const Half *a, const Half *b, float (*widen)(Half)) {
    unsigned words[8];
    memcpy(words, a, 16);
    memcpy(words + 4, b, 16);
    const fibers::Offers all = fibers::exchange(words, 8);
    const auto operand = [&](int first) {
        return [&all, first](int row, int k) { return offered(all, row % 8 * 4 + k % 8 / 2, first + k / 8 * 4 + row / 8 * 2 + k % 2); };
    };
    product(c, 8, 0, widen, operand(0), operand(8));
}

inline void tir_mma_f16(float *c, const Half *a, const Half *b) { mma(c, a, b, f16_to_f32); }
inline void tir_mma_bf16(float *c, const Half *a, const Half *b) { mma(c, a, b, bf16_to_f32); }

inline void wgmma(float *c, const Half *a, const Half *b, int columns, int a_panel, int b_panel, float (*widen)(Half)) {
    const auto operand = [](const Half *tile, int panel) {
        return [=](int row, int k) {
            const fibers::Word address = fibers::Word(tile + (panel ? row / 64 * panel + k * 64 + row % 64 : row * 64 + k));
            return *(const Half *)(address ^ (address >> 3 & 0x70));
        };
    };
    product(c, columns / 2, fibers::thread_number() % 128 / 32 * 16, widen, operand(a, a_panel), operand(b, b_panel));
}

template <class... Args> void tir_wgmma_f16(Args... args) { wgmma(args..., f16_to_f32); }
template <class... Args> void tir_wgmma_bf16(Args... args) { wgmma(args..., bf16_to_f32); }
inline void tir_wgmma_begin(float *, int) {}
inline void tir_wgmma_end(float *, int) {}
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
