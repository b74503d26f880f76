tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        #[vectorise]
        for i in 0..N {
            y[i] = x[i];
        }
    }
}

fn main() {}
