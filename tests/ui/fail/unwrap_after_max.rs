tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y[0] = (0..N).map(|i| x[i]).max().unwrap();
    }
}

fn main() {}
