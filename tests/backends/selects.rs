//! A `select` whose other arm would fail.

use tir::Target;
use tir::ir::Scalar;
use tir_testing::{array, zeros};

use crate::harness::program;

/// The rotation of a rotary embedding, from an argument and from a temporary.
const ROTATIONS: [&str; 2] = [
    "fn f<N>(x: &Buffer<f32, N, 38>, y: &mut Buffer<f32, N, 38>) {
        y.compute(|i, j| select(19 <= j, x[[i, j - 19]], -x[[i, j + 19]]));
    }",
    "fn f<N>(w: &Buffer<f32, N, 38>, y: &mut Buffer<f32, N, 38>) {
        let x = compute([N, 38], |i, j| w[[i, j]] + 1.0);
        y.compute(|i, j| select(19 <= j, x[[i, j - 19]], -x[[i, j + 19]]));
    }",
];

#[test]
fn the_other_arm_may_be_out_of_bounds_under_any_schedule() {
    for (source, is_temporary) in ROTATIONS.into_iter().zip([false, true]) {
        for choice in 0..if is_temporary { 7 } else { 5 } {
            let scheduled = program(source).scheduled(|s| {
                let [i, j] = s.get_loops("y")?;
                match choice {
                    0 => Ok(()),
                    1 => s.auto(&Target::host().machine()),
                    2 => s.vectorize(j).and_then(|()| s.parallel(i)),
                    3 => s.unroll(j),
                    4 => {
                        let copy = s.cache_read("y", 0, "local")?;
                        s.compute_at(copy, j)
                    }
                    5 => s.compute_at("x", j),
                    _ => s.compute_inline("x"),
                }
            });
            scheduled.agrees(&[&[0], &[1], &[5]]);
        }
    }
}

#[test]
fn the_other_arm_may_divide_by_zero_or_repeat_a_bad_load() {
    let terms = ["x[i + 1] * x[i + 1]"; 12].join(" + ");
    program(&format!(
        "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>, z: &mut Buffer<i64, N>) {{
            #[vectorize] for i in 0..N {{ y[i] = select(i + 1 < N, {terms}, 0.0); }}
            #[vectorize] for i in 0..N {{ z[i] = select(z[i] != 0, 100 / z[i], 7); }}
        }}"
    ))
    .agrees(crate::harness::LENGTHS);
}

#[test]
fn each_lane_of_a_vector_takes_its_own_arm() {
    program(
        "fn f(x: &Buffer<f32, 8>, y: &mut Buffer<f32, 8>) {
            y[ramp(0, 1, 8)] = select(ramp(0, 1, 8) < broadcast(3, 8), x[ramp(5, 1, 8)], x[ramp(-3, 1, 8)]);
        }",
    )
    .agrees(&[&[]]);
}

#[test]
fn the_arm_that_is_taken_is_checked() {
    let kernel = program(
        "fn f(x: &Buffer<f32, 2>, y: &mut Buffer<f32, 1>, at: i64) { y[0] = select(at < 5, x[at], 0.0); }",
    );
    let with = |at: i64| vec![array([1.0_f32, 2.0]), zeros(Scalar::F32, [1]), at.into()];
    kernel.faults(with(2), "out of bounds", with(5));
}
