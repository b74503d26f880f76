tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        #[scope("texture")]
        let mut t = alloc::<f32>([N]);
    }
}

fn main() {}
