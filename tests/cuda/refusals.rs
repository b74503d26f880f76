//! What cannot be run by threads is refused, and the stand-in notices what would be wrong.

use tir::{ErrorKind, Target, syntax};

use crate::{compare, schedules, stand_in};

fn refused(body: &str, reason: &str) {
    let text = format!("fn f<N>(x: &mut Buffer<f32, N, N>, at: &Buffer<i64, N>) {{ {body} }}");
    let module = syntax::parse(&text).unwrap_or_else(|error| panic!("{error}"));
    let error = tir::cuda::source(&module, Target::cuda_for(80)).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Compile, "{error}");
    assert!(
        error.message().contains(reason) && error.help().is_some(),
        "{error}"
    );
}

#[test]
fn a_scatter_by_blocks() {
    refused(
        r#"#[bind("blockIdx.x")] for i in 0..N { x[[0, at[i]]] = 1.0; }"#,
        "cannot bind loop `i` to `blockIdx.x`",
    );
}

#[test]
fn blocks_that_read_what_others_wrote() {
    refused(
        r#"#[bind("blockIdx.y")] for i in 0..N {
            #[bind("blockIdx.x")] for j in 0..N { x[[i, j]] = 1.0; }
            #[bind("blockIdx.x")] for j in 0..N { x[[i, N - 1 - j]] += 1.0; }
        }"#,
        "blocks along `blockIdx.x` would race on `x`",
    );
}

#[test]
fn a_divergent_barrier() {
    refused(
        r#"#[bind("threadIdx.y")] for i in 0..4 { if at[i] > 0 {
            #[bind("threadIdx.x")] for j in 0..N { x[[i, j]] = 1.0; }
            #[bind("threadIdx.x")] for j in 0..N { x[[i, N - 1 - j]] += 1.0; }
        } }"#,
        "a barrier that not all of them reach",
    );
}

#[test]
fn one_axis_twice() {
    refused(
        r#"#[bind("threadIdx.x")] for i in 0..N { #[bind("threadIdx.x")] for j in 0..N { x[[i, j]] = 1.0; } }"#,
        "which is bound to it too",
    );
}

#[test]
fn an_extent_from_the_device() {
    refused(
        r#"#[bind("blockIdx.x")] for i in 0..N { #[bind("threadIdx.x")] for j in 0..at[i] { x[[i, j]] = 1.0; } }"#,
        "its extent is not known at the launch",
    );
}

#[test]
fn each_barrier_of_a_tiled_matmul_is_needed() {
    if stand_in::is_real() || !stand_in::has_gpu() {
        return println!("skipped: only the stand-in can delete a barrier");
    }
    let [plain, module] = schedules::tiled_matmul();
    let source = tir::cuda::source(&module, Target::cuda()).unwrap();
    assert_eq!(source.matches("__syncthreads").count(), 2, "{source}");
    for barrier in 0..2 {
        stand_in::EDIT.set(Some(("__syncthreads();", "", barrier..barrier + 1)));
        assert!(compare::with_interpreter([&plain, &module], &[16, 32, 16]).is_err());
        assert!(stand_in::REPORT.take().contains("data race"));
    }
    stand_in::EDIT.set(None);
}
