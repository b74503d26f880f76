tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        let total = 0.0;
        for i in 0..N {
            total += x[i];
        }
    }
}

fn main() {}
