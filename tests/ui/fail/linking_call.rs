mod math {
    tir::tir! {
        pub fn square(x: f32) -> f32 { x * x }

        #[private]
        fn cube(x: f32) -> f32 { x * x * x }
    }
}

tir::tir! {
    use math::square;

    fn wrong_type(x: f64) -> f32 { square(x) }

    fn not_imported(x: f32) -> f32 { cube(x) }
}

tir::tir! {
    use math::*;
    use math::square as twice;

    fn twice() {}
}

fn main() {}
