//! Plain calls on device memory, and when that memory is used and freed.

use std::sync::Arc;

use tir::cuda::cudarc::driver::{CudaContext, CudaStream};
use tir::cuda::{self, View, ViewMut};
use tir::{ErrorKind, tir};

use crate::stand_in::{ALLOCATIONS, REPORT, has_gpu, is_real};

tir! {
    fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
        c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
    }

    fn double<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| 2.0 * x[i]);
    }

    fn reverse<N>(x: &mut Buffer<f32, N>) {
        let turned = compute([N], |i| x[N - 1 - i]);
        x.compute(|i| turned[i]);
    }

    fn total<N>(x: &Buffer<f32, N>) -> f32 {
        (0..N).map(|i| x[i]).sum()
    }
}

#[test]
fn a_plain_call_runs_where_its_arrays_are() -> anyhow::Result<()> {
    if !has_gpu() {
        return Ok(());
    }
    let stream = cuda::default_stream()?;
    for m in [3, 17] {
        let numbers = Vec::from_iter((0..m * 5).map(|it| it as f32));
        let mut wanted = vec![0.0; m * m];
        let (a, b) = (
            tir::View::new(&numbers, [m, 5]),
            tir::View::new(&numbers, [5, m]),
        );
        matmul(&a, &b, &mut tir::ViewMut::new(&mut wanted, [m, m]))?;

        let (x, mut y) = (
            stream.clone_htod(&numbers)?,
            stream.alloc_zeros::<f32>(m * m)?,
        );
        let (on_a, on_b) = (
            View::new(&stream, &x, [m, 5]),
            View::new(&stream, &x, [5, m]),
        );
        matmul(&on_a, &on_b, &mut ViewMut::new(&stream, &mut y, [m, m]))?;
        assert_eq!(stream.clone_dtoh(&y)?, wanted);
        assert_eq!(
            total(&View::new(&stream, &x, [m * 5]))?,
            numbers.iter().sum::<f32>()
        );

        let mixed = matmul(&on_a, &b, &mut ViewMut::new(&stream, &mut y, [m, m])).unwrap_err();
        assert!(
            mixed.kind() == ErrorKind::Argument && mixed.message().contains("`b`"),
            "{mixed}"
        );
    }
    Ok(())
}

#[test]
fn memory_is_freed_after_the_kernel_that_uses_it() -> anyhow::Result<()> {
    if !has_gpu() {
        return Ok(());
    }
    let context = CudaContext::new(0)?;
    let side = context.new_stream()?;
    let homes: [(Arc<CudaStream>, bool); 3] = [
        (context.default_stream(), false),
        // Another object for the same context, whose events `cudarc` keeps apart.
        (cuda::default_stream()?, false),
        (context.default_stream(), true),
    ];
    for (home, forgets) in homes {
        let (x, mut y) = (home.clone_htod(&[1.5f32; 8])?, home.alloc_zeros::<f32>(8)?);
        let (from, mut to) = (View::new(&side, &x, [8]), ViewMut::new(&side, &mut y, [8]));
        double(&from, &mut to)?;
        match forgets {
            true => std::mem::forget((from, to)),
            false => drop((from, to)),
        }
        drop(x);
        assert_eq!(home.clone_dtoh(&y)?, [3.0; 8]);
        assert_eq!(REPORT.take(), "");
    }
    Ok(())
}

#[test]
fn a_second_call_allocates_nothing() -> anyhow::Result<()> {
    if is_real() || !has_gpu() {
        println!("skipped: only the stand-in counts allocations");
        return Ok(());
    }
    let stream = cuda::default_stream()?;
    let numbers = Vec::from_iter((0..70_000).map(|it| it as f32));
    let mut x = stream.clone_htod(&numbers)?;
    let mut allocations = || {
        ALLOCATIONS.set(0);
        reverse(&mut ViewMut::new(&stream, &mut x, [numbers.len()])).map(|()| ALLOCATIONS.get())
    };
    assert!(allocations()? > 0);
    // Other tests' threads may push its block out of those that are kept, though not every time.
    assert!([allocations()?, allocations()?].contains(&0));
    cuda::release_memory();
    assert!(allocations()? > 0);
    assert_eq!(stream.clone_dtoh(&x)?, numbers);
    Ok(())
}
