tir::tir! {
    fn kernel<N, K>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y[0] = K as f32;
    }
}

fn main() {}
