tir::tir! {
    struct Point { x: f32, height: f32 }

    fn misspelt(p: Point) -> f32 { p.heigth }
    fn missing() -> Point { Point { x: 1.0 } }
    fn twice() -> Point { Point { x: 1.0, x: 2.0, height: 0.0 } }
    fn mistyped(n: i32) -> Point { Point { x: n, height: 0.0 } }
    fn unknown() -> f32 { Pont { x: 1.0 }.x }
    fn of_a_slice(ps: &[Point]) -> f32 { ps.x }
    fn as_a_number(ps: &[Point], y: &mut [f32]) { y[0] = ps[0]; }
    fn written_input(ps: &[Point]) { ps[0].x = 1.0; }
    fn immutable(p: Point) { let q = p; q.x = 1.0; }
    fn left_out(p: Point) -> f32 { let Point { x } = p; x }
    fn by_ref(mut p: Point) { let Point { ref mut x, .. } = p; *x = 1.0; }
}

fn main() {}
