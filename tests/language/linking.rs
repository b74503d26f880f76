//! Items that one `tir!` takes from another.

use tir::{Result, tir};

use super::assert_prints_and_parses;

mod base {
    const GAIN: f32 = 2.0;
    const STEPS: [u8; 3] = [1, 2, 250];
    const WIDTH: usize = 2;

    mod limits {
        pub const TOP: f32 = 100.0;
    }

    tir::tir! {
        pub const BIAS: f32 = 0.5;
        pub const DOUBLE_WIDTH: usize = 2 * WIDTH;
        pub type Real = f32;
        pub type Row = [f32; WIDTH];

        #[private]
        fn step(x: f32) -> f32 { (x * GAIN).min(limits::TOP) + BIAS }

        pub fn square(x: f32) -> f32 { x * x }

        pub fn amplified(x: f32) -> f32 { step(x) + (WIDTH + 1) as f32 + STEPS[2] as f32 }

        /// Applies `f` to each element.
        pub fn each<T: Float>(x: &[T], y: &mut [T], f: impl Fn(T) -> T) {
            for i in 0..y.len() { y[i] = f(x[i]); }
        }

        #[private]
        pub fn larger<T: Numeric>(a: T, b: T) -> T { max(a, b) }

        pub(crate) fn factorial(n: i32) -> i32 { if n < 2 { 1 } else { n * factorial(n - 1) } }

        pub fn concat(x: i32) -> i32 { let sq = 10; x * sq + square(2.0) as i32 }

        pub fn Upper(x: i32) -> i32 { x + WIDTH as i32 }
    }

    #[test]
    fn a_kernel_hides_no_macro() {
        assert_eq!((concat(1), concat!(1, 2)), (Ok(14), "12"));
    }
}

mod middle {
    pub use super::base::square as squared;

    const GAIN: f32 = 3.0;

    tir::tir! {
        use super::base::{self, amplified};
        pub use super::base::larger;

        #[private]
        fn step(x: f32) -> f32 { x * GAIN }

        pub fn both(x: f32) -> f32 { amplified(step(x)) + base::square(x) }
    }
}

const GAIN: f32 = 5.0;

mod limits {
    pub const TOP: f32 = 1.0;
}

tir! {
    use base::{BIAS as OFFSET, DOUBLE_WIDTH, Real, Row, Upper, amplified, concat, each, square as sq};
    use crate::language::linking::base::factorial;
    use self::middle::{both, larger, squared};
    use std::f32::consts::PI;

    const BIAS: f32 = OFFSET * 100.0;

    #[private]
    fn step(x: f32) -> f32 { x * GAIN + limits::TOP }

    #[private]
    fn max(a: i32, b: i32) -> i32 { a - b }

    fn energy(gain: f32, x: &[f32], y: &mut [f32]) { each(x, y, |v| gain * sq(v)); }

    fn same_names(x: f32) -> f32 { step(x) + 10.0 * both(x) + 10000.0 * amplified(x) + BIAS }

    fn by_other_names(x: &Row, y: &mut [Real]) {
        each(x, y, base::square);
        y[0] += squared(PI.floor()) + larger(x[0], x[1]) + DOUBLE_WIDTH as Real;
    }

    fn integers(n: i32) -> i32 { factorial(n) + larger(n, 7) + max(n, 1) + concat(n) + Upper(n) }
}

#[test]
fn a_helper_with_a_closure() -> Result<()> {
    let mut y = [0.0; 3];
    energy(2.0, &[1.0, 2.0, 3.0], &mut y)?;
    assert_eq!(y, [2.0, 8.0, 18.0]);
    assert_prints_and_parses(&energy::ir())
}

#[test]
fn each_block_keeps_its_own_names() -> Result<()> {
    let amplified = |x: f32| x * 2.0 + 0.5 + 3.0 + 250.0;
    let both = amplified(3.0) + 1.0;
    assert_eq!(
        same_names(1.0)?,
        6.0 + 10.0 * both + 10000.0 * amplified(1.0) + 50.0
    );
    assert_eq!(integers(4)?, 24 + 7 + 3 + 44 + 6);
    assert_prints_and_parses(&same_names::ir())
}

#[test]
fn an_item_is_linked_once() -> Result<()> {
    let mut y = [0.0; 2];
    by_other_names(&[2.0, 3.0], &mut y)?;
    assert_eq!(y, [4.0 + 9.0 + 3.0 + 4.0, 9.0]);
    assert!(by_other_names(&[0.0; 3], &mut y).is_err());
    assert_eq!(by_other_names::ir().to_string().matches("x * x").count(), 1);
    Ok(())
}

#[test]
fn inside_a_function() -> Result<()> {
    const SHIFT: i32 = 3;
    tir! {
        pub fn shifted(x: i32) -> i32 { x + SHIFT }
        pub const SCALE: i32 = 2;
    }
    tir! {
        use {SCALE, shifted};
        fn twice(x: i32) -> i32 {
            use base::factorial;
            shifted(shifted(x)) * SCALE + factorial(3)
        }
    }
    assert_eq!(twice(1)?, 20);
    Ok(())
}

macro_rules! library {
    ($name:ident, $x:ident, $value:expr) => {
        mod $name {
            tir::tir! { pub fn tripled($x: i32) -> i32 { $value * 3 } }
        }
    };
}
library!(first, x, x + 1);
library!(second, x, x + 1);

tir! {
    fn from_macros(x: i32) -> i32 { first::tripled(second::tripled(x)) }
}

#[test]
fn blocks_that_a_macro_writes() {
    assert_eq!(from_macros(1), Ok(21));
}

tir! {
    #[private]
    pub fn third(x: &[i32]) -> i32 {
        x[2]
    }
}
const LINE: usize = line!() as usize - 3;

mod caller {
    tir::tir! {
        use super::third;
        pub fn too_short(x: &[i32]) -> i32 { third(x) }
    }
}

#[test]
fn a_fault_is_at_the_line_of_the_callee() {
    let line = caller::too_short(&[1]).unwrap_err().line();
    assert_eq!(
        line.map(|line| (line.file(), line.number())),
        Some((Some(file!()), LINE))
    );
}

mod shapes {
    const SIDES: usize = 2;
    const TURN: f32 = -1.0;

    tir::tir! {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub struct Point { pub x: f32, pub y: f32 }

        #[derive(Clone, Copy)]
        pub struct Edge(pub [Point; SIDES]);

        pub type Ends = (Point, Point);

        impl Point {
            pub fn turned(self) -> Self { Self { x: self.y * TURN, y: self.x } }
        }

        impl std::ops::Sub for Point {
            type Output = Point;
            fn sub(self, other: Point) -> Point { Point { x: self.x - other.x, y: self.y - other.y } }
        }

        pub fn ends(edge: Edge) -> Ends { (edge.0[0], edge.0[1]) }
    }
}

mod normals {
    tir::tir! {
        use super::shapes::{Edge as Side, Ends, Point as Vector, ends};

        /// It is not the one that `Side` holds.
        #[derive(Clone, Copy)]
        struct Point { gain: f32 }

        pub fn normals(sides: &[Side], out: &mut [Vector]) {
            let own = Point { gain: 2.0 };
            for i in 0..sides.len() {
                let (from, to): Ends = ends(sides[i]);
                let Vector { x, y } = (to - from).turned();
                out[i] = Vector { x: x * own.gain, y };
            }
        }
    }
}

#[test]
fn structs_bring_their_methods() -> Result<()> {
    use shapes::{Edge, Point};
    let mut out = [Point { x: 0.0, y: 0.0 }];
    normals::normals(
        &[Edge([Point { x: 1.0, y: 1.0 }, Point { x: 4.0, y: 2.0 }])],
        &mut out,
    )?;
    assert_eq!(out, [Point { x: -2.0, y: 3.0 }]);
    assert_prints_and_parses(&normals::normals::ir())
}
