tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| if x[i] { 1.0 } else { 0.0 });
    }
}

fn main() {}
