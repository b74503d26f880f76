const PAIRS: [(u8, f32); 1] = [(1, 2.0)];

tir::tir! {
    #[derive(Clone, Copy)]
    struct Point { x: f32, y: f32 }

    #[derive(Clone, Copy)]
    struct Block { scale: f16, codes: [u8; 16] }

    impl Point {
        fn length(self) -> f32 { self.x.hypot(self.y) }
    }

    impl From<f32> for Point {
        fn from(x: f32) -> Self { Self { x, y: x } }
    }

    fn no_index(p: Point) -> f32 { p[0] }
    fn tuple_index(p: (f32, f32)) -> f32 { p[0] }
    fn no_order(a: Point, b: Point) -> bool { a < b }
    fn field_as_method(p: Point) -> f32 { p.x() }
    fn method_as_field(p: Point) -> f32 { p.length }
    fn no_into(x: f32) -> f32 { let p: Point = x.into(); p.y }
    fn past_the_field(w: &[Block], y: &mut [u8; 32]) { for j in 0..32 { y[j] = w[0].codes[j]; } }
    fn no_iter(x: &[f32]) -> usize { x.position(|&v| v > 0.0).unwrap() }
    fn ragged(rows: &[Vec<f32>]) -> f32 { rows[0][0] }
    fn either_closure(x: f32) -> f32 { (if x > 0.0 { |v: f32| v } else { |v: f32| -v })(x) }
    fn outer_pairs(at: usize) -> f32 { PAIRS[at].1 }
    fn modulus(x: f32) -> f32 { Complex::new(x, x).abs() }
}

fn main() {}
