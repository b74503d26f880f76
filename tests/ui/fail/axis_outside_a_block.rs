tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        for i in 0..N {
            let v = spatial(N, i);
        }
    }
}

fn main() {}
