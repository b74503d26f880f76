tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| if x[i] > 0.0 { x[i] });
    }
}

fn main() {}
