mod math {
    pub const GAIN: f32 = 2.0;

    pub fn plain(x: f32) -> f32 { x }

    tir::tir! {
        fn hidden(x: f32) -> f32 { x }
    }
}

tir::tir! { use math::plain; }

tir::tir! { use math::GAIN; }

tir::tir! { use math::hidden; }

fn main() {}
