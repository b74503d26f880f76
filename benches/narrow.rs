//! Matrix products of bytes and of `bf16`, beside that of `f32`. All are plain calls, on this CPU as it is and
//! held to AVX2.
//!
//! Run it with `taskset -c 0 cargo bench --bench narrow`.

use std::time::{Duration, Instant};

use tir::{Target, View, ViewMut, bf16, tir};

tir! {
    fn matmul<A: Numeric, B: Numeric, C: Numeric, M, N, K>(a: &Buffer<A, M, K>, b: &Buffer<B, K, N>, c: &mut Buffer<C, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] as C * b[[k, j]] as C).sum());
    }
}

/// Something that multiplies small whole numbers, held in these types, and gives the product.
fn product<A: tir::Numeric, B: tir::Numeric, C: tir::Numeric + Default + Into<f64>>(
    [m, n, k]: [usize; 3],
    to_a: fn(u8) -> A,
    to_b: fn(i8) -> B,
) -> impl FnMut() -> tir::Result<(Duration, Vec<f64>)> {
    let mut random = fastrand::Rng::with_seed(0);
    let a: Vec<A> = (0..m * k).map(|_| to_a(random.u8(..16))).collect();
    let b: Vec<B> = (0..k * n).map(|_| to_b(random.i8(-8..8))).collect();
    let mut c = vec![C::default(); m * n];
    move || {
        let mut best = Duration::MAX;
        for _ in 0..5 {
            let started = Instant::now();
            matmul(
                &View::new(&a, [m, k]),
                &View::new(&b, [k, n]),
                &mut ViewMut::new(&mut c, [m, n]),
            )?;
            best = best.min(started.elapsed());
        }
        Ok((best, c.iter().map(|&sum| sum.into()).collect()))
    }
}

fn main() -> tir::Result<()> {
    let mut targets = vec![Target::host(), Target::avx2()];
    targets.dedup();
    targets.retain(|target| target.check_available().is_ok());
    targets.into_iter().try_for_each(compare)
}

fn compare(target: Target) -> tir::Result<()> {
    target.install()?;
    let machine = target.machine();
    println!(
        "{target}, VNNI: {}, BF16: {}",
        machine.dot_u8_i8, machine.dot_bf16
    );
    for shape in [[1024, 1024, 1024], [384, 1536, 384], [1000, 777, 333]] {
        let mut floats = product::<f32, f32, f32>(shape, f32::from, f32::from);
        let mut bytes = product::<u8, i8, i32>(shape, |a| a, |b| b);
        let mut signed = product::<i8, i8, i32>(shape, u8::cast_signed, |b| b);
        let mut halves = product::<bf16, bf16, f32>(shape, bf16::from, bf16::from);
        let mut best = [Duration::MAX; 4];
        for _ in 0..5 {
            let runs = [floats()?, bytes()?, signed()?, halves()?];
            for (best, (time, sums)) in best.iter_mut().zip(&runs) {
                assert!(*sums == runs[0].1, "the products differ");
                *best = (*best).min(*time);
            }
        }
        let [floats, bytes, signed, halves] = best;
        println!(
            "{shape:>4?}: f32 {floats:>7.2?}, u8×i8 {:.2}×, i8×i8 {:.2}×, bf16 {:.2}×",
            floats.div_duration_f64(bytes),
            floats.div_duration_f64(signed),
            floats.div_duration_f64(halves)
        );
    }
    Ok(())
}
