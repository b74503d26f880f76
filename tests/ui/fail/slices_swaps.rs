tir::tir! {
    fn not_mut(a: &mut [f32], b: &mut [f32]) { std::mem::swap(&mut a, &mut b); }

    fn other_types(mut a: &[f32], mut b: &[f64]) { std::mem::swap(&mut a, &mut b); }

    fn in_a_closure(mut a: &[f32], mut b: &[f32]) {
        (0..3).for_each(|_| std::mem::swap(&mut a, &mut b));
    }

    fn outlived(mut a: &[f32]) {
        for _ in 0..3 {
            let copy = a.to_vec();
            a = &copy;
        }
    }

    fn chosen_in_place(a: &[f32], b: &[f32], first: bool) -> f32 { (if first { a } else { b })[0] }
}

fn main() {}
