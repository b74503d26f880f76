tir::tir! {
    struct Point(f32, f32);
}

fn main() {}
