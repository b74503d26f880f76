tir::tir! {
    fn pick<const STEP: usize, const ABS: bool>(x: &[f32]) -> f32 { if ABS { x[STEP].abs() } else { x[STEP] } }

    fn unnamed(x: &[f32]) -> f32 { pick(x) }

    fn swapped(x: &[f32]) -> f32 { pick::<true, 2>(x) }

    fn varying(x: &[f32], step: usize) -> f32 { pick::<step, true>(x) }

    fn float<const GAIN: f32>(x: f32) -> f32 { x * GAIN }

    fn flag_as_a_number<const ON: bool>(x: i32) -> i32 { x + ON }
}

fn main() {}
