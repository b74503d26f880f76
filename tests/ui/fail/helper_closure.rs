tir::tir! {
    fn each(y: &mut [f32], f: impl Fn(f32) -> f32) {
        for v in y.iter_mut() { *v = f(*v); }
    }

    fn two_parameters(y: &mut [f32]) { each(y, |a, b| a + b); }

    fn wrong_result(y: &mut [f32]) { each(y, |v| v > 0.0); }

    fn no_closure(y: &mut [f32]) { each(y, 2.0); }

    fn never_called(x: f64, f: impl Fn(f32) -> f32) -> f32 { f(x) }
}

fn main() {}
