//! Every way to hand a kernel the wrong thing is an error, and the next call works.

use tir::ir::Scalar;
use tir::schedule::{BufferIndex, Schedule, index_map};
use tir::{Argument, ErrorKind, Kernel, Target, View, ViewMut};
use tir_testing::assert_fails;

use crate::{copy, matmul};

fn copied(x: View<i32, 2>) -> tir::Result<Vec<i32>> {
    let mut y = vec![
        0;
        x.shape()
            .iter()
            .fold(1_usize, |all, &dim| all.saturating_mul(dim))
            .min(99)
    ];
    copy(&x, &mut ViewMut::new(&mut y, x.shape())).map(|()| y)
}

#[test]
fn views_take_any_strides() {
    let data = [0, 1, 2, 3, 4, 5];
    assert_eq!(
        copied(View::new(&data, [2, 3]).permuted([1, 0])).unwrap(),
        [0, 3, 1, 4, 2, 5]
    );
    assert_eq!(
        copied(View::strided(&data, [2, 2], [-3, 2])).unwrap(),
        [3, 5, 0, 2]
    );
    assert_eq!(
        copied(View::strided(&data, [2, 3], [0, 1])).unwrap(),
        [0, 1, 2, 0, 1, 2]
    );
    assert_eq!(
        copied(View::strided(&data, [1, 2], [isize::MIN, 1])).unwrap(),
        [0, 1]
    );
    assert_eq!(
        copied(View::new(&data, [6]).reshaped([3, 2])).unwrap(),
        data
    );
    assert_eq!(copied(View::new(&[], [0, 7])).unwrap(), [0; 0]);

    let mut y = [9; 6];
    copy(
        &[[1, 2], [3, 4]],
        &mut ViewMut::strided(&mut y, [2, 2], [1, 4]),
    )
    .unwrap();
    assert_eq!(y, [1, 3, 9, 9, 2, 4]);
}

#[test]
fn a_view_must_fit_its_slice() {
    let data = [0; 6];
    assert_fails(
        copied(View::new(&data, [2, 4])),
        "argument `x` is not valid: its shape [2, 4] has 8 elements, but its data has 6",
    );
    assert_fails(
        copied(View::new(&data, [2, 4]).permuted([1, 0])),
        "has 8 elements",
    );
    assert_fails(
        copied(View::strided(&data, [2, 3], [4, 1])),
        "reaches element 6",
    );
    assert_fails(
        copied(View::strided(&data, [3, 3], [isize::MAX, isize::MIN])),
        "but its data has 6",
    );
    assert_fails(
        copied(View::new(&data, [2, 3]).permuted([0, 0])),
        "each dimension once",
    );
    assert_fails(
        copied(View::new(&data, [2, 3]).permuted([1, 0]).reshaped([6, 1])),
        "cannot be reshaped",
    );
}

#[test]
fn sizes_whose_product_overflows_are_refused() {
    assert_fails(copied(View::new(&[], [1 << 32, 1 << 32])), "past the limit");
    assert_fails(
        copied(View::strided(&[1], [1 << 40, 1 << 40], [0, 0])),
        "past the limit",
    );
    assert_fails(copied(View::new(&[], [0, usize::MAX])), "past the limit");
}

#[test]
fn an_output_must_not_overlap_itself() {
    for strides in [[0, 1], [1, 1], [-1, 1]] {
        let error = copy(
            &[[1, 2], [3, 4]],
            &mut ViewMut::strided(&mut [0; 4], [2, 2], strides),
        );
        assert_fails(
            error,
            "argument `y` is not valid: its shape [2, 2] with strides",
        );
    }
}

#[test]
fn a_wrong_shape_names_the_argument_and_the_values() {
    let error = matmul(&[[0.0; 3]; 2], &[[0.0; 5]; 4], &mut [[0.0; 5]; 2]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert_eq!(
        error.to_string(),
        "argument `b` has shape [4, 5]: its dimension 0 is 4, but must be `K` = 3 (`K` is from dimension 1 of `a`)"
    );
}

#[test]
fn the_dynamic_call_checks_everything() {
    let module = tir::syntax::parse(
        "fn keep<N>(least: i32, x: &Buffer<i32, N>, y: &mut Buffer<bool, N>) { y.compute(|i| x[i] >= least); }",
    )
    .unwrap();
    for target in [Target::host(), Target::interpreter()] {
        let kernel = Kernel::compile(&module, target).unwrap();
        let (x, mut y) = ([-3, 1], [true, false]);
        let call = |least, x, y| kernel.call(&mut [least, x, y]);
        let (least, input) = (|| Argument::scalar(-2), || Argument::input(&x));
        assert_fails(
            kernel.call(&mut [least()]),
            "takes 3 arguments, but 1 were given",
        );
        assert_fails(
            kernel.call(&mut [Argument::scalar(1.0), input(), Argument::output(&mut y)]),
            "must be a scalar of type i32",
        );
        assert_fails(
            kernel.call(&mut [
                least(),
                Argument::input(&[1.0_f32; 2]),
                Argument::output(&mut y),
            ]),
            "must hold i32, but holds f32",
        );
        assert_fails(
            kernel.call(&mut [
                least(),
                Argument::input(&[[1; 2]]),
                Argument::output(&mut y),
            ]),
            "must have 1 dimension",
        );
        assert_fails(
            kernel.call(&mut [least(), input(), Argument::input(&y)]),
            "must be passed as an output",
        );
        assert_fails(
            kernel.call(&mut [
                least(),
                input(),
                Argument::bytes_mut(&mut [0, 2], Scalar::Bool, &[2]),
            ]),
            "the byte 2",
        );
        let bytes = [0_u8; 12];
        let odd = &bytes[1 - bytes.as_ptr().addr() % 2..][..8];
        assert_fails(
            kernel.call(&mut [
                least(),
                Argument::bytes(odd, Scalar::I32, &[2]),
                Argument::output(&mut y),
            ]),
            "aligned",
        );
        call(least(), input(), Argument::output(&mut y)).unwrap();
        assert_eq!(y, [false, true]);
    }
}

#[test]
fn a_typed_kernel_needs_its_own_signature() {
    assert_fails(
        matmul::compile(&Schedule::new(copy::ir()), Target::host()),
        "not one of `matmul`",
    );

    let impostor =
        tir::syntax::parse("fn matmul(a: &mut Buffer<f32, 1, 1>) { a[[0, 0]] = 1.0; }").unwrap();
    assert_fails(
        matmul::compile(&Schedule::new(impostor), Target::host()),
        "does not have the signature",
    );

    let mut transposed = Schedule::new(copy::ir());
    transposed
        .transform_layout("y", BufferIndex::Read(0), index_map!(|i, j| [j, i]))
        .unwrap();
    assert_fails(
        copy::compile(&transposed, Target::host()),
        "does not have the signature",
    );
    let mut y = [[0; 2]];
    let kernel = Kernel::compile(&transposed, Target::host()).unwrap();
    kernel
        .call(&mut [Argument::input(&[[1], [2]]), Argument::output(&mut y)])
        .unwrap();
    assert_eq!(y, [[1, 2]]);
}

#[test]
fn an_input_cannot_be_written_through_a_handle() {
    let text = "fn sneak(x: &Buffer<i32, 2>) { let p = address_of(x[0]); store(p, 1, 7_i32); }";
    for target in [Target::host(), Target::interpreter()] {
        let x = [1, 2];
        let kernel = tir::syntax::parse(text).and_then(|module| Kernel::compile(&module, target));
        assert_fails(
            kernel.and_then(|kernel| kernel.call(&mut [Argument::input(&x)])),
            "`x`",
        );
        assert_eq!(x, [1, 2]);
    }
}
