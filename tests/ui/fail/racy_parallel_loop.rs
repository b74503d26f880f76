tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        #[parallel]
        for i in 0..N {
            y[0] += x[i];
        }
    }
}

fn main() {}
