tir::tir! {
    fn repeat(x: f32, n: i32, f: impl Fn(f32) -> f32) -> f32 {
        if n == 0 { x } else { repeat(f(x), n - 1, f) }
    }
}

fn main() {}
