tir::tir! {
    #[private]
    fn bump(count: &mut i32, x: &[f32; 3]) -> (i32, f32) { *count += 1; (*count, x[0]) }

    #[private]
    fn blind() -> (f32, f32) { (gain, gain) }

    fn not_mutable(count: i32, x: &[f32; 3]) { bump(count, x); }

    fn too_short(x: &[f32; 2]) { bump(&mut [0][0], x); }

    fn other_elements(x: &[f64; 3]) { let mut count = 0; bump(&mut count, x); }

    fn caller(gain: f32) -> f32 { blind().0 }
}

fn main() {}
