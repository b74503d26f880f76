tir::tir! {
    #[derive(Clone, Copy)]
    struct Metres(f32);

    impl Metres {
        fn new(length: f32) -> Self { Self(length) }
        fn doubled(self) -> Self { Self(2.0 * self.0) }
        fn grow(&mut self) { self.0 += 1.0; }
    }

    fn misspelt(a: Metres) -> Metres { a.doubeld() }
    fn no_self(a: Metres) -> Metres { a.new(1.0) }
    fn immutable(a: Metres) { a.grow(); }
    fn no_operator(a: Metres, k: f32) -> Metres { a * k }
    fn no_equality(a: Metres) -> bool { a == a }
    fn no_sum(all: &[Metres]) -> Metres { all.iter().copied().sum() }
    fn mixed_precision(x: f32, y: f64) -> f32 { (Complex::new(x, x) * y).re }
    fn no_such_function(x: f32) -> f32 { Complex::new(x, x).gamma().re }
}

fn main() {}
