tir::tir! {
    fn kernel<N>(x: Buffer<f32, N>) {}
}

fn main() {}
