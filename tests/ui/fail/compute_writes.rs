tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        let mut total = 0.0;
        y.compute(|i| {
            total += x[i];
            total
        });
    }
}

fn main() {}
