//! Calls on host arrays and on device memory, with their checks and limits.

use tir::cuda;
use tir::ir::Number;
use tir::{Argument, ErrorKind, Kernel, Target, View, ViewMut, syntax, tir};
use tir_testing::{Layout, array, run};

use crate::compare::source_has;
use crate::kernels;
use crate::stand_in::has_gpu;

tir! {
    fn add<N>(a: &Buffer<f32, N>, b: &Buffer<f32, N>, c: &mut Buffer<f32, N>) {
        c.compute(|i| a[i] + b[i]);
    }
}

fn compiled_add(target: Target) -> add::Kernel {
    let mut s = tir::schedule::Schedule::new(add::ir());
    kernels::add(&mut s, 32).unwrap();
    add::compile(&s, target).unwrap()
}

fn compiled(text: &str) -> Kernel {
    Kernel::compile(&syntax::parse(text).unwrap(), Target::cuda()).unwrap()
}

#[test]
fn typed_calls_use_slices_where_they_lie_however_they_are_aligned() -> anyhow::Result<()> {
    if !has_gpu() {
        return Ok(());
    }
    let (kernel, stream) = (
        compiled_add(Target::cuda()),
        cuda::default_stream()?.context().new_stream()?,
    );
    let numbers: Vec<f32> = (0..140u8).map(f32::from).collect();
    let x = stream.clone_htod(&numbers)?;
    for start in [0, 1] {
        let mut y = stream.alloc_zeros::<f32>(140)?;
        let (from, mut to) = (x.slice(start..start + 133), y.slice_mut(4..137));
        let a = cuda::View::new(&stream, &from, [133]);
        kernel.call(&a, &a, &mut cuda::ViewMut::new(&stream, &mut to, [133]))?;
        let expected = (0..140).map(|at| {
            if (4..137).contains(&at) {
                2.0 * numbers[at - 4 + start]
            } else {
                0.0
            }
        });
        assert_eq!(stream.clone_dtoh(&y)?, Vec::from_iter(expected));
    }
    Ok(())
}

#[test]
fn device_arguments_are_checked() -> anyhow::Result<()> {
    if !has_gpu() {
        return Ok(());
    }
    let (kernel, stream) = (compiled_add(Target::cuda()), cuda::default_stream()?);
    let other = stream.context().new_stream()?;
    let (x, mut y) = (stream.alloc_zeros::<f32>(8)?, stream.alloc_zeros::<f32>(8)?);
    let (a, mut c) = (
        cuda::View::new(&stream, &x, [8]),
        cuda::ViewMut::new(&stream, &mut y, [8]),
    );
    for (result, reason) in [
        (
            kernel.call(&a, &cuda::View::new(&stream, &x, [9]), &mut c),
            "its data has 8",
        ),
        (
            kernel.call(&a, &cuda::View::new(&other, &x, [8]), &mut c),
            "`b` is for another stream",
        ),
        (kernel.call(&a, &[0.0; 8], &mut c), "`b` is on the host"),
        (
            compiled_add(Target::host()).call(&a, &a, &mut c),
            "cannot use the memory of a GPU",
        ),
    ] {
        let error = result.unwrap_err();
        assert!(
            error.kind() == ErrorKind::Argument && error.message().contains(reason),
            "{error}"
        );
    }
    Ok(())
}

#[test]
fn a_bad_index_is_an_error_and_the_next_call_works() {
    if !has_gpu() {
        return;
    }
    let kernel = compiled(
        r#"fn gather<N>(table: &Buffer<f32, N>, at: &Buffer<i64, 64>, out: &mut Buffer<f32, 64>) {
            #[scope("shared")] let mut found = alloc::<f32>([64]);
            #[bind("threadIdx.x")] for i in 0..64 { found[i] = table[at[i]]; }
            #[bind("threadIdx.x")] for i in 0..64 { out[i] = found[63 - i]; }
        }"#,
    );
    let (table, mut at, mut out) = ([1.0f32, 2.0, 3.0], [2i64; 64], [0.0f32; 64]);
    let mut call = |at: &[i64; 64]| {
        kernel.call(&mut [
            Argument::input(&table),
            Argument::input(at),
            Argument::output(&mut out),
        ])
    };
    at[40] = -77;
    let error = call(&at).unwrap_err();
    assert!(
        error.kind() == ErrorKind::Fault
            && error.message().contains("-77")
            && error.message().contains("table"),
        "{error}"
    );
    at[40] = 0;
    call(&at).unwrap();
    assert_eq!((out[0], out[23]), (3.0, 1.0));
}

#[test]
fn limits_are_checked_before_the_launch() {
    if !has_gpu() {
        return;
    }
    for (body, length, reason) in [
        (
            r#"#[bind("threadIdx.x")] for i in 0..N { x[i] = 1; }"#,
            1025,
            "`threadIdx.x` has 1025 iterations",
        ),
        (
            r#"#[bind("blockIdx.y")] for i in 0..N { x[i] = 1; }"#,
            65536,
            "`blockIdx.y` has 65536 iterations",
        ),
        (
            r#"#[bind("threadIdx.y")] for i in 0..N / 64 { #[bind("threadIdx.x")] for j in 0..64 { x[i * 64 + j] = 1; } }"#,
            2048,
            "a block has 2048 threads",
        ),
        (
            r#"#[scope("shared")] let mut t = alloc::<u8>([N]);
            for i in 0..N { t[i] = x[i]; }
            #[bind("threadIdx.x")] for i in 0..2 { x[i] = t[x[i] as i64]; }"#,
            1 << 20,
            "bytes of shared memory",
        ),
    ] {
        let kernel = compiled(&format!("fn f<N>(x: &mut Buffer<u8, N>) {{ {body} }}"));
        let error = kernel
            .call(&mut [Argument::output(&mut vec![0u8; length])])
            .unwrap_err();
        assert!(
            error.kind() == ErrorKind::Limit && error.message().contains(reason),
            "{error}"
        );
    }
}

#[test]
fn an_absurd_allocation_is_an_error() {
    if !has_gpu() {
        return;
    }
    let kernel = compiled(
        r#"fn f<N>(x: &mut Buffer<i64, N>) {
            let mut t = alloc::<i64>([N * 1000000000000]);
            #[bind("blockIdx.x")] for i in 0..N { t[i * 1000000000000] = x[i]; }
            #[bind("blockIdx.x")] for i in 0..N { x[i] = t[x[i]]; }
        }"#,
    );
    let error = kernel
        .call(&mut [Argument::output(&mut [0i64; 2])])
        .unwrap_err();
    assert!(
        error.kind() == ErrorKind::Fault && error.message().contains("`t`"),
        "{error}"
    );
}

#[test]
fn strided_host_arrays_work_and_uploads_can_be_timed() -> anyhow::Result<()> {
    if !has_gpu() {
        return Ok(());
    }
    let kernel = compiled_add(Target::cuda());
    let (x, mut y) = (ndarray::arr1(&[1.0f32, 2.0, 3.0]), [0.0f32; 3]);
    let reversed = x.slice(ndarray::s![..;-1]);
    kernel.call(
        &reversed,
        &View::new(&[10.0, 20.0, 30.0], [3]),
        &mut ViewMut::new(&mut y, [3]),
    )?;
    assert_eq!(y, [13.0, 22.0, 31.0]);
    let mut args = [
        Argument::input(&x),
        Argument::input(&x),
        Argument::output(&mut y),
    ];
    assert!(kernel.time(&mut args, 2)? > std::time::Duration::ZERO);
    drop(args);
    assert_eq!(y, [13.0, 22.0, 31.0]);
    Ok(())
}

#[test]
fn a_reduction_across_threads_checks_its_target_only_if_it_updates_it() {
    if !has_gpu() {
        return;
    }
    let update = "if x[k] > 0.0 { s[p] += x[k]; }";
    for nest in [
        format!(r#"#[bind("threadIdx.x")] for k in 0..64 {{ {update} }}"#),
        format!(
            r#"#[bind("threadIdx.y")] for i in 0..2 {{ #[bind("threadIdx.x")] for j in 0..32 {{ {} }} }}"#,
            update.replace('k', "i * 32 + j")
        ),
    ] {
        let text =
            format!("fn f(x: &Buffer<f32, 64>, s: &mut Buffer<f32, 2>, p: i64) {{ {nest} }}");
        source_has(&syntax::parse(&text).unwrap(), &["shfl"]);
        let kernel = compiled(&text);
        let sums = |term: f32, p: i64| {
            let x = (0..64).map(|k| if k % 40 == 7 { term } else { 0.0 });
            let args = [array(x), array([1f32, 1.0]), Number::from(p).into()];
            run(&kernel, &args, &[], Layout::Dense).map(|(args, _)| args[1].numbers().to_vec())
        };
        assert_eq!(sums(0.0, 5).unwrap(), [1f32, 1.0].map(Number::from));
        assert_eq!(sums(2.0, 1).unwrap(), [1f32, 5.0].map(Number::from));
        assert_eq!(sums(2.0, 5).unwrap_err().kind(), ErrorKind::Fault);
    }
}
