tir::tir! {
    struct Point { x: f32, y: f32 }

    fn count(ps: &[Point]) -> usize { ps.len() }
}

fn main() {
    let _ = count(&[[0.0_f32; 2]]);
}
