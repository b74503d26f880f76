tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| match i % 2 {
            0 => x[i],
            1 => -x[i],
        });
    }
}

fn main() {}
