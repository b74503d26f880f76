//! Kernels that are written with their bindings. Each is run, and assembled by the real NVRTC.

use super::check;

macro_rules! programs {
    ($($name:ident $sizes:tt has $has:tt $text:literal)+) => {$(
        #[test]
        fn $name() {
            let module = tir::syntax::parse($text).unwrap_or_else(|error| panic!("{error}"));
            check([&module; 2], &$sizes, &$has);
        }
    )+};
}

programs! {
    a_vector_product_moves_float4 [&[]] has ["*(const float4 *)&a[", "*(float4 *)&c["] r#"
    fn f(a: &Buffer<f32, 100, 500>, b: &Buffer<f32, 100, 500>, c: &mut Buffer<f32, 100, 500>) {
        for (i, j) in grid(100, 125) {
            #[vectorize] for v in 0..4 { c[[i, j * 4 + v]] = a[[i, j * 4 + v]] * b[[i, j * 4 + v]]; }
        }
    }"#

    a_constant_reaches_every_lane [&[]] has ["float4", "2.11f * "] r#"
    fn f(a: &Buffer<f32, 20, 500>, c: &mut Buffer<f32, 20, 500>) {
        #[bind("blockIdx.x")] for i in 0..20 { #[bind("threadIdx.x")] for j in 0..125 {
            #[vectorize] for v in 0..4 { c[[i, j * 4 + v]] = 2.11 * a[[i, j * 4 + v]]; }
        } }
    }"#

    rows_that_may_be_unaligned_are_checked [&[3, 30], &[2, 32], &[0, 5], &[2, 0]] has ["float4", "& 3) == 0"] r#"
    fn f<M, N>(a: &Buffer<f32, M, N>, c: &mut Buffer<f32, M, N>) {
        #[bind("blockIdx.x")] for i in 0..M { #[bind("threadIdx.x")] for j in 0..(N + 3) / 4 {
            #[vectorize] for v in 0..4 { if j * 4 + v < N { let x = a[[i, j * 4 + v]]; c[[i, j * 4 + v]] += x * x; } }
        } }
    }"#

    shared_memory_under_virtual_threads [&[]] has ["__shared__ __align__(16) float b[128]"] r#"
    fn f(a: &Buffer<f32, 16, 16>, c: &mut Buffer<f32, 16, 16>) {
        #[bind("blockIdx.x")] for i0 in 0..2 { #[bind("vthread")] for i1 in 0..2 { #[bind("threadIdx.x")] for i2 in 0..4 {
            #[block] {
                #[scope("shared")] let mut b = alloc::<f32>([16, 16]);
                for j in 0..16 { b[[i0 * 8 + i1 * 4 + i2, j]] = a[[i0 * 8 + i1 * 4 + i2, j]] + 1.0; }
                for j in 0..16 { c[[i0 * 8 + i1 * 4 + i2, j]] = b[[i0 * 8 + i1 * 4 + i2, j]] * 2.0; }
            }
        } } }
    }"#

    warp_memory_under_virtual_threads [&[]] has ["float b[32]"] r#"
    fn f(a: &Buffer<f32, 16, 16>, c: &mut Buffer<f32, 16, 16>) {
        #[bind("blockIdx.x")] for i0 in 0..2 { #[bind("vthread")] for i1 in 0..2 { #[bind("threadIdx.x")] for i2 in 0..4 {
            #[block] {
                #[scope("warp")] let mut b = alloc::<f32>([16, 16]);
                for j in 0..16 { b[[i0 * 8 + i1 * 4 + i2, j]] = a[[i0 * 8 + i1 * 4 + i2, j]] + 1.0; }
                for j in 0..16 { c[[i0 * 8 + i1 * 4 + i2, j]] = b[[i0 * 8 + i1 * 4 + i2, j]] * 2.0; }
            }
        } } }
    }"#

    registers_that_threads_exchange_become_shared [&[]] has ["__shared__", "__syncthreads"] r#"
    fn f(a: &Buffer<i32, 32>, c: &mut Buffer<i32, 32>) {
        #[scope("warp")] let mut t = alloc::<i32>([32]);
        #[bind("threadIdx.x")] for i in 0..32 { t[i] = a[i]; }
        #[bind("threadIdx.x")] for i in 0..32 { c[i] = t[31 - i]; }
    }"#

    a_shared_buffer_of_each_thread_gets_a_copy_for_each [&[]] has ["float t[24]"] r#"
    fn f(a: &Buffer<f32, 8, 3>, c: &mut Buffer<f32, 8>) {
        #[bind("threadIdx.x")] for i in 0..8 {
            #[scope("shared")] let mut t = alloc::<f32>([3]);
            for j in 0..3 { t[j] = a[[i, j]]; }
            c[i] = t[0] * t[2] - t[1];
        }
    }"#

    a_scan_waits_at_each_step [&[2]] has ["__syncthreads"] r#"
    fn f<M>(x: &mut Buffer<i32, M, 64>) {
        #[bind("blockIdx.x")] for row in 0..M {
            #[scope("shared.dyn")] let mut old = alloc::<i32>([64]);
            for step in 0..6 {
                #[bind("threadIdx.x")] for i in 0..64 { old[i] = x[[row, i]]; }
                #[bind("threadIdx.x")] for i in 0..64 { if i >= 1 << step { x[[row, i]] += old[i - (1 << step)]; } }
            }
        }
    }"#

    loops_of_unequal_extents_share_an_axis [&[70], &[3], &[0]] has ["tir_shared"] r#"
    fn f<N>(a: &Buffer<f32, N>, first: &mut Buffer<f32, 1>, c: &mut Buffer<f32, 5, N>) {
        #[scope("shared")] let mut t = alloc::<f32>([N + 5]);
        #[bind("threadIdx.x")] for i in 0..5 { t[N + i] = i as f32; }
        #[bind("threadIdx.x")] for i in 0..N { t[i] = a[i]; }
        first[0] += t[0];
        #[bind("threadIdx.y")] for j in 0..5 { #[bind("threadIdx.x")] for i in 0..N { c[[j, i]] = t[i + j]; } }
    }"#

    reductions_within_a_warp_only_shuffle [&[5, 70], &[1, 0]] has ["__shfl_xor_sync", "!__syncthreads"] r#"
    fn f<M, N>(x: &Buffer<i8, M, N>, sum: &mut Buffer<i64, M>, least: &mut Buffer<i8, M>) {
        #[bind("blockIdx.x")] for b in 0..(M + 3) / 4 { #[bind("threadIdx.y")] for r in 0..4 {
            #[bind("threadIdx.x")] for t in 0..16 { for s in 0..(N + 15) / 16 {
                if b * 4 + r < M && s * 16 + t < N {
                    sum[b * 4 + r] += x[[b * 4 + r, s * 16 + t]] as i64;
                    least[b * 4 + r] = least[b * 4 + r].min(x[[b * 4 + r, s * 16 + t]]);
                }
            } }
        } }
    }"#

    reductions_over_odd_shapes_and_two_axes [&[]] has ["__syncthreads"] r#"
    fn f(x: &Buffer<i32, 7, 6, 5>, all: &mut Buffer<i32, 1>, columns: &mut Buffer<i32, 6, 5>) {
        #[bind("threadIdx.y")] for i in 0..7 { #[bind("threadIdx.x")] for j in 0..6 { for k in 0..5 { all[0] ^= x[[i, j, k]]; } } }
        #[bind("threadIdx.y")] for i in 0..7 { for k in 0..5 { #[bind("threadIdx.x")] for j in 0..6 { columns[[j, k]] += x[[i, j, k]]; } } }
    }"#

    reductions_down_columns_shuffle_with_a_stride [&[]] has ["__shfl_xor_sync", "__syncthreads"] r#"
    fn f(x: &Buffer<f64, 12, 8>, y: &mut Buffer<f64, 8>) {
        #[bind("threadIdx.x")] for j in 0..8 { #[bind("threadIdx.y")] for i in 0..12 { y[j] += x[[i, j]]; } }
    }"#

    every_virtual_thread_adds_to_a_reduction [&[32]] has ["__shfl_xor_sync"] r#"
    fn f<N>(x: &Buffer<i32, N>, at: &Buffer<i64, 1>, total: &mut Buffer<i32, 1>) {
        #[bind("threadIdx.x")] for i in 0..32 { #[bind("vthread")] for v in 0..3 { if at[0] != 7 { total[0] += x[i]; } } }
    }"#

    each_virtual_thread_reduces_across_threads [&[]] has ["__syncthreads"] r#"
    fn f(x: &Buffer<i32, 3, 5>, y: &mut Buffer<i32, 3>) {
        #[bind("vthread")] for v in 0..4 { #[bind("threadIdx.y")] for k in 0..5 { if v < 3 { y[v] += x[[v, k]]; } } }
    }"#

    launches_share_global_temporaries_in_a_host_loop [&[40], &[0]] has ["tir_f_kernel_2"] r#"
    fn f<N>(x: &mut Buffer<f32, N>) {
        let mut next = alloc::<f32>([N]);
        for step in 0..3 {
            #[bind("blockIdx.x")] for i in 0..N { next[i] = x[i] + x[N - 1 - i] * (step as f32); }
            #[bind("blockIdx.x")] for i in 0..N { x[i] = next[i]; }
            if N > 0 { x[0] = 1.0; }
        }
    }"#

    the_host_waits_for_what_decides_its_path [&[9]] has ["status->result"] r#"
    fn f<N>(x: &mut Buffer<u8, N>) -> i64 {
        let mut rounds = 0;
        while x[0] > 60 {
            let half = x[0] / 2;
            #[bind("blockIdx.x")] for i in 0..N { x[i] -= half; }
            rounds += 1;
        }
        for i in 0..N { if x[i] > 100 { return i + rounds * 100; } }
        -1
    }"#

    a_host_function_launches_a_helper [&[6]] has ["blockIdx.x"] r#"
    pub fn main<N>(x: &mut Buffer<f32, 2, N>) { twice(&mut x[[0, 0..N]]); twice(&mut x[[1, 0..N]]); }
    #[private] #[attr(target = "cuda")]
    fn twice<N>(row: &mut Buffer<f32, N>) { #[bind("blockIdx.x")] for i in 0..N { row[i] *= 2.0; } }"#

    a_temporary_of_unknown_size_lies_in_global_memory [&[3, 11]] has ["float *__restrict__ row"] r#"
    fn f<M, N>(x: &mut Buffer<f32, M, N>) {
        #[bind("threadIdx.x")] for i in 0..M {
            let mut row = alloc::<f32>([N]);
            for j in 0..N { row[j] = x[[i, j]]; }
            for j in 0..N { x[[i, j]] = row[N - 1 - j]; }
        }
    }"#

    integers_wrap_and_conversions_saturate [&[64]] has ["f32_to_u8"] r#"
    fn f<N>(a: &Buffer<i32, N>, b: &Buffer<u16, N>, x: &Buffer<f32, N>, flag: &Buffer<bool, N>, out: &mut Buffer<i64, 10, N>, odd: &mut Buffer<bool, N>) {
        #[bind("threadIdx.x")] for i in 0..N {
            out[[0, i]] = (a[i] * a[i] + i32::MAX) as i64;
            out[[1, i]] = (b[i] * b[i]) as i64;
            out[[2, i]] = (a[i].div_floor(-7) + a[i].mod_floor(5) + a[i] / 3 + a[i] % 9) as i64;
            out[[3, i]] = ((a[i] << a[i]) ^ (a[i] >> (i as i32))) as i64;
            out[[4, i]] = ((x[i] * 900.0) as u8) as i64;
            out[[5, i]] = (x[i] * 3.0e19) as i64;
            out[[6, i]] = ((x[i] - x[i]) / 0.0) as i64;
            out[[7, i]] = (a[i].saturating_add(a[i]) / 2 + a[i].abs() / 2) as i64;
            out[[8, i]] = (b[i].count_ones() as i64) + (b[i].leading_zeros() as i64) * 100 + (b[i].trailing_zeros() as i64) * 10000;
            out[[9, i]] = (i * 4000000000 - 5).div_floor(3);
            odd[i] = flag[i] != (a[i] & 1 == 1);
        }
    }"#

    half_precision_and_math [&[64]] has ["uint4"] r#"
    fn f<N>(h: &Buffer<f16, N>, b: &Buffer<bf16, N>, x: &Buffer<f32, N>, hs: &mut Buffer<f16, N>, bs: &mut Buffer<bf16, N>, y: &mut Buffer<f32, N>) {
        #[bind("threadIdx.x")] for t in 0..N / 8 { #[vectorize] for v in 0..8 {
            let i = t * 8 + v;
            hs[i] = (h[i] * h[i]).max(-h[i]) + (x[i] as f16);
            bs[i] = b[i] * (h[i] as bf16);
            y[i] = x[i].exp() + x[i].tanh() + (x[i].abs() + 1.0).rsqrt() + x[i].erf() + x[i].sigmoid() + x[i].max(f32::NAN);
        } }
    }"#

    unwritten_elements_are_zero [&[1], &[300]] has ["__shared__", "kernel_2"] r#"
    fn f<N>(x: &Buffer<i32, N, 32>, y: &mut Buffer<i32, N, 32>) {
        let mut global = alloc::<i32>([N]);
        #[bind("blockIdx.x")] for i in 0..N { if i % 3 == 1 { global[i] = x[[i, 0]]; } }
        #[bind("blockIdx.x")] for i in 0..N.min(5) {
            #[scope("shared")] let mut tile = alloc::<i32>([32]);
            #[bind("threadIdx.x")] for t in 0..32 { if t % 2 == 0 { tile[t] = x[[i, t]]; } }
            #[bind("threadIdx.x")] for t in 0..32 {
                #[scope("local")] let mut own = alloc::<i32>([4]);
                own[t % 4] = 7;
                y[[i, t]] = global[N - 1 - i] + tile[31 - t] + own[i % 4];
            }
        }
    }"#

    names_are_only_text [&[4]] has ["threadIdx_"] r#"
    fn é<NAN>(threadIdx: &Buffer<f32, NAN>, float4: &mut Buffer<f32, NAN>, status: f32) {
        #[bind("threadIdx.x")] for int in 0..NAN {
            assert!(threadIdx[int] < 99.0, "*/ \" \\ \n ü");
            let __shared__ = threadIdx[int] * status;
            float4[int] = __shared__;
        }
    }"#
}
