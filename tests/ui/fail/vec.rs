tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        let t = vec![0.0; N];
    }
}

fn main() {}
