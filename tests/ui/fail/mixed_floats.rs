tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>, scale: f64) {
        y.compute(|i| x[i] * scale);
    }
}

fn main() {}
