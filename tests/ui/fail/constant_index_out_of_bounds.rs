tir::tir! {
    fn kernel(x: &Buffer<f32, 4>) -> f32 {
        x[4]
    }
}

fn main() {}
