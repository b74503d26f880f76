//! What Rust programmers expect of any library: `?`, threads, formatting and their own types.

use tir::ir::Scalar;
use tir::schedule::Schedule;
use tir::{Argument, ErrorKind, Input, Kernel, Output, Target, View, ViewMut};
use tir_testing::assert_fails;

use crate::copy;

#[test]
fn errors_pass_through_the_question_mark() {
    fn with_anyhow() -> anyhow::Result<()> {
        copy(&[[1, 2]], &mut [[0]])?;
        Ok(())
    }
    fn boxed() -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
        copy(&[[1, 2]], &mut [[0]])?;
        Ok(())
    }
    let error: tir::Error = with_anyhow().unwrap_err().downcast().unwrap();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert_eq!(boxed().unwrap_err().downcast_ref(), Some(&error));
}

#[test]
fn schedules_and_kernels_cross_threads() -> tir::Result<()> {
    let schedule = Schedule::new(copy::ir());
    let compiling = std::thread::spawn(move || copy::compile(&schedule, Target::host()));
    let kernel = compiling.join().unwrap()?;
    let mut outputs = [[[0; 2]]; 4];
    std::thread::scope(|scope| {
        for output in &mut outputs {
            scope.spawn(|| kernel.call(&[[1, 2]], output).unwrap());
        }
    });
    assert_eq!(outputs, [[[1, 2]]; 4]);
    Ok(())
}

#[test]
fn values_print_what_they_are() -> tir::Result<()> {
    let schedule = Schedule::new(copy::ir());
    assert!(schedule.to_string().starts_with("pub fn copy<M, N>("));

    let kernel = copy::compile(&schedule, Target::interpreter())?;
    assert_eq!(format!("{kernel:?}"), "Kernel(copy(x, y) for interp)");
    assert_eq!(
        format!("{:?}", Argument::output(&mut [[0_i32; 3]; 2])),
        "&mut i32[2, 3]"
    );

    let error = Kernel::call(&kernel, &mut []).unwrap_err();
    assert_eq!(
        error.to_string(),
        "`copy` takes 2 arguments, but 0 were given"
    );
    assert_eq!(format!("{error:?}"), format!("Argument: {error}"));
    Ok(())
}

#[test]
fn an_array_type_of_the_caller() -> tir::Result<()> {
    struct Matrix(Vec<i32>, [usize; 2]);

    impl Input<i32, 2> for Matrix {
        fn as_input(&self) -> Argument<'_> {
            View::new(&self.0, self.1).into()
        }
    }

    impl Output<i32, 2> for Matrix {
        fn as_output(&mut self) -> Argument<'_> {
            ViewMut::new(&mut self.0, self.1).into()
        }
    }

    let mut y = Matrix(vec![0; 2], [2, 1]);
    copy(&Matrix(vec![1, 2], [2, 1]), &mut y)?;
    assert_eq!(y.0, [1, 2]);
    assert_fails(copy(&Matrix(vec![1], [2, 1]), &mut y), "its data has 1");
    Ok(())
}

#[test]
fn parsed_generics_are_bound_with_checks() -> tir::Result<()> {
    let generic = tir::syntax::parse("const AT: i64; fn pick<T: Float>(x: &[T]) -> T { x[AT] }")?;
    assert_fails(
        Kernel::compile(&generic, Target::host()),
        "`Module::instantiate`",
    );

    let (float, at) = ([Scalar::F64], [("AT", 1.into())]);
    assert_fails(generic.instantiate(&[], &at), "takes 1 type(s)");
    assert_fails(
        generic.instantiate(&[Scalar::U8], &at),
        "`T: Float` of `pick` cannot be `u8`",
    );
    assert_fails(generic.instantiate(&float, &[]), "`AT` needs a value");
    assert_fails(
        generic.instantiate(&float, &[("ON", 1.into())]),
        "no constant `ON`",
    );

    let kernel = Kernel::compile(&generic.instantiate(&float, &at)?, Target::host())?;
    assert_eq!(
        kernel.call(&mut [Argument::input(&[1.5, 2.5])])?,
        Some(2.5.into())
    );
    Ok(())
}

#[test]
fn a_target_that_the_cpu_lacks_is_refused() {
    let mut all = [Target::avx512(), Target::neon()].into_iter();
    let lacking = all.find(|it| it.check_available().is_err()).unwrap();
    let error = Kernel::compile(&copy::ir(), lacking).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Environment, "{error}");
}

#[test]
fn a_bool_that_was_never_written_is_still_a_bool() {
    tir::tir! {
        fn dirty<N>(x: &Buffer<u8, N>, y: &mut Buffer<u8, N>) {
            let mut t = alloc::<u8>([N]);
            for i in 0..N { t[i] = 255; }
            for i in 0..N { y[i] = t[x[i] as usize]; }
        }
        fn leak<N>(x: &Buffer<u8, N>, y: &mut Buffer<bool, N>) {
            let mut t = alloc::<bool>([N]);
            t[0] = true;
            for i in 0..N { y[i] = t[x[i] as usize]; }
        }
    }
    let at: Vec<u8> = (0..100_000).map(|i| i as u8).collect();
    let (mut bytes, mut flags) = (vec![0; at.len()], vec![false; at.len()]);
    dirty(&at, &mut bytes).unwrap();
    leak(&at, &mut flags).unwrap();
    assert!(bytes.iter().all(|&byte| byte == 255));
    let raw: &[u8] = bytemuck::cast_slice(&flags);
    assert!(raw.iter().all(|&byte| byte <= 1));
}
