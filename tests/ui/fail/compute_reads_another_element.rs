tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| y[N - 1 - i]);
    }
}

fn main() {}
