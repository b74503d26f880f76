tir::tir! {
    fn kernel<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
        y.compute(|i, j| a[[i, j]]);
    }
}

fn main() {}
