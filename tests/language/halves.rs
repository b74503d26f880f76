//! Sums and products of half precision are taken in `f32`, as the `half` crate takes them, except for `f16` on Arm.

use tir::schedule::Schedule;
use tir::{Result, Target, View, ViewMut, bf16, f16, tir};

tir! {
    fn total<T: Float>(x: &[T]) -> T { x.iter().copied().sum() }

    fn total_f16(x: &[f16]) -> f16 { x.iter().sum() }

    fn product<T: Numeric>(x: &[T]) -> T { x.iter().product() }

    fn total_by_statements<T: Float>(x: &[T]) -> T {
        x.iter().map(|&v| { let mut term = v; term *= 2.0; term }).sum()
    }

    fn matmul<T: Float, M, N, K>(a: &Buffer<T, M, K>, b: &Buffer<T, K, N>, c: &mut Buffer<T, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    fn matmul_bf16<M, N, K>(a: &Buffer<bf16, M, K>, b: &Buffer<bf16, K, N>, c: &mut Buffer<bf16, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    fn later_rows<T: Float, M, K>(a: &Buffer<T, M, K>, y: &mut Buffer<T, M>) {
        y.compute(|i| if i > 0 { (0..K).map(|k| a[[i, k]]).sum() } else { 0.0 });
    }
}

#[test]
fn a_sum_rounds_once() -> Result<()> {
    let (ones, eighths) = (vec![bf16::ONE; 4099], vec![f16::from_f32(0.125); 9001]);
    let interpreted =
        total::compile::<bf16>(&Schedule::new(total::ir::<bf16>()), Target::interpreter())?;
    assert_eq!(interpreted.call(&ones)?, ones.iter().sum());
    assert_eq!(total(&ones)?, ones.iter().sum());
    assert_eq!(total_f16(&eighths)?, f16::from_f32(9001.0 / 8.0));
    assert_eq!(
        total_by_statements(&ones)?,
        ones.iter().map(|v| v + v).sum()
    );
    Ok(())
}

#[test]
fn a_product_rounds_once() -> Result<()> {
    let x = [4096.0, 4096.0, 1.0 / 4096.0].map(f16::from_f32);
    assert_eq!(product(&x)?, f16::from_f32(4096.0));
    assert_eq!(product(&[3, 5])?, 15);
    Ok(())
}

#[test]
fn formulas_round_once() -> Result<()> {
    let (ones, depth) = (vec![bf16::ONE; 3 * 1001], bf16::from_f32(1001.0));
    let (a, b) = (View::new(&ones, [3, 1001]), View::new(&ones, [1001, 3]));
    let (mut generic, mut plain, mut rows) = ([bf16::ZERO; 9], [bf16::ZERO; 9], [bf16::ONE; 3]);
    matmul(&a, &b, &mut ViewMut::new(&mut generic, [3, 3]))?;
    matmul_bf16(&a, &b, &mut ViewMut::new(&mut plain, [3, 3]))?;
    later_rows(&a, &mut rows)?;
    assert_eq!(
        (generic, plain, rows),
        ([depth; 9], [depth; 9], [bf16::ZERO, depth, depth])
    );
    Ok(())
}
