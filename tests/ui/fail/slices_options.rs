tir::tir! {
    fn option_as_a_number(x: &[f32]) -> usize { x.iter().position(|v| *v > 0.0) + 1 }

    fn none_left_out(x: &[f32]) -> f32 {
        match x.first() {
            Some(v) => *v,
        }
    }

    fn else_that_goes_on(x: &[f32]) {
        let [_first, ..] = x else {};
    }

    fn stored_borrow(x: &mut [f32]) {
        let mut _first = x.first_mut();
    }

    fn value_from_a_for(x: &[f32]) {
        for v in x { break *v; }
    }

    fn reversed_stream(x: &[f32]) -> f32 { x.iter().take_while(|v| **v > 0.0).rev().sum() }

    fn option_parameter(_scale: Option<f32>) {}
}

fn main() {}
