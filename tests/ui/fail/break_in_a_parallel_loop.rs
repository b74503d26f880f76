tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        #[parallel]
        for i in 0..N {
            if x[i] < 0.0 {
                break;
            }
        }
    }
}

fn main() {}
