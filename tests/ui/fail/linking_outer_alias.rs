mod math {
    type Real = f32;

    tir::tir! {
        pub fn half(x: Real) -> Real { x * 0.5 }
    }
}

tir::tir! { use math::half; }

type Count = u32;

tir::tir! {
    type Loop = (f32, Loop);
}

tir::tir! {
    fn root(x: Count) -> Count { x.sqrt() }
}

fn main() {}
