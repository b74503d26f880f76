//! Each of these is written exactly as the printer writes it.

use super::prints_as;

#[track_caller]
fn is_canonical(text: &str) {
    prints_as(text, text);
}

#[test]
fn blocks() {
    is_canonical(
        r#"
#[attr(target = { kind = "cuda" }, "tir.noalias" = bool(true))]
pub fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    #[scope("shared")]
    #[strides(31, 1)]
    let mut t = alloc::<f32>([16, 16]);
    for (i, j, k) in grid(M, N, K) {
        'c: {
            let (vi, vj, vk) = (spatial(M, i), spatial(N, j), reduce(K, k));
            guard(i * 2 < N);
            init(|| c[[vi, vj]] = 0.0);
            c[[vi, vj]] += a[[vi, vk]] * b[[vk, vj]];
        }
    }
    #[bind("blockIdx.x")]
    #[attr(align = [[0, -1]], scale = 0.5)]
    for i in 2..M {
        #[block("any \"name\"")]
        {
            let v = scan(2..M, i);
            #[sizes(s)]
            #[strides(s)]
            #[offset_factor(1)]
            let row = &mut t[[v, 0..16]];
            let cell: &Buffer<f32> = &a[[v, 0..i + 1 - i]];
            reads(a[[v * 8..v * 8 + 8, 0]]);
            writes();
            #[statement]
            let mut u = alloc::<f32>([]);
            row[0] = cell[[]];
        }
    }
}
"#,
    );
}

#[test]
fn narrow_indices_handles_and_calls() {
    is_canonical(
        r#"
#[index(i32)]
pub fn main<n, m: i64>(a: &mut Buffer<f32, { n * 8 }, 16>, b: &mut Buffer<f32, m>, r#in: i64) {
    for i in 0..n {
        let p = address_of(a[[i, 0]]);
        b[r#in + 1] = load(p, &mut a[[i, 0..16]]);
        tir::store(data(b), 3_i64, tir::load::<f32>(p, i) + 1.0);
    }
}

#[private]
#[index(i32)]
fn load(p: *mut f32, row: &mut Buffer<f32, 16>) -> f32 {
    let mut view = decl_buffer::<f32>(p, [4, 4]);
    let mut total: f32 = 0.0;
    while total < 1.0 {
        total += view[[0, 1]].abs().max(f32::NEG_INFINITY);
        if total.is_nan() {
            return -1.0;
        } else if total == 0.5 {
            evaluate(0);
        } else {
        }
    }
    total
}

#[private]
fn store() {
}
"#,
    );
}

#[test]
fn vectors_and_lowered_code() {
    is_canonical(
        r#"
pub fn lowered(x: &Buffer<f32, n>, y: &mut Buffer<f32, n>, n: i64, #[index] stride: i64) {
    assert!(n >= 8, "{{n}} is {}", n);
    assert!(stride > 0);
    #[parallel]
    for i in 0..n.div_floor(8) {
        #[data] let at = i * 8;
        let live = ramp(i * 8, 1, 8) < broadcast(n, 8);
        let v = load_masked(x[ramp(at, stride, 8)], live);
        let bits = bitcast::<Simd<u32, 8>>(v) >> broadcast(3_u32, 8);
        store_masked(y[ramp(i * 8, 1, 8)], select(live, bits as f32, broadcast(0.0, 8)), live);
        store_streaming(y[i * 8], v.reduce_sum() * shuffle([v, v], [9]));
    }
}
"#,
    );
}

#[test]
fn programs_that_lowering_will_refuse() {
    is_canonical(
        r#"
#[defer_checks]
pub fn outside(x: &mut Buffer<f32, 4>) {
    x[0] = x[4];
}

#[defer_checks]
pub fn impossible(x: &mut Buffer<f32, 4>) {
    let mut t = alloc::<f32>([-1]);
}

#[defer_checks]
pub fn racy(x: &mut Buffer<f32, 4>) {
    #[parallel]
    for i in 0..4 {
        x[0] += x[i];
    }
}
"#,
    );
}

#[test]
fn a_negative_dimension_is_refused() {
    for text in [
        "fn f<M>(x: &Buffer<f32, M, -1>) {}",
        "fn f(x: &Buffer<f32, { -1 }>) {}",
        "fn f(x: &[f32; -1]) {}",
        "const LEN: i64 = -1; fn f(x: &Buffer<f32, LEN>) {}",
        "fn f() { let t = alloc::<f32>([-1]); }",
    ] {
        let error = tir_core::syntax::parse(text).expect_err(text);
        assert_eq!(error.message(), "a dimension cannot be -1", "{text}");
        super::round_trip(&text.replace("fn f", "#[defer_checks] fn f"));
    }
}

#[test]
fn literals_and_precedence() {
    is_canonical(
        r#"
const TILE: i64;

pub fn mixed<T: Numeric>(a: &mut Buffer<i32, TILE>, t: &mut Buffer<T, 1>, k: u8) {
    let one: i32 = 1;
    a[0] = -(1) - -1 - (one - 2) * (5_u8 as i32);
    a[1] = max(0, one) << 3;
    a[2] = (if (k as i32) < 2 && 1_u8 != 2 { 1 } else { one }) + ({ let w = one; w & (w + 1) });
    a[3] = cast::<i32>(count_ones(one)) + (cast::<bool>(1.5_f16) as i32);
    t[0] = t[0].min(3) + (k as T);
    for i in span::<i32>(1, 4_i32) {
        a[i] = i;
    }
}
"#,
    );
}

#[test]
fn a_range_between_data_keeps_its_ends() {
    is_canonical(
        "
pub fn fill(first: i64, y: &mut Buffer<i64, 12>) {
    for i in first + 1..12 {
        y[i] = 0;
    }
}
",
    );
}
