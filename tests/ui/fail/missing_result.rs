tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>) -> f32 {
        x[0];
    }
}

fn main() {}
