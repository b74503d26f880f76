//! The methods and operators of structs. Rust gets the same `impl`s, so it runs the same tokens.

#![allow(clippy::op_ref, clippy::clone_on_copy)]

use std::iter::Sum;
use std::ops::{Add, AddAssign, Mul, Neg, Not, Sub};

use tir::f16;

fn vectors(len: i32) -> Vec<V> {
    (0..len).map(|i| V::new(i % 5 - 2, 7 - i)).collect()
}

same_effects_as_rust! {
    {
        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        struct V { x: i32, y: i32 }

        impl V {
            const UP: Self = Self { x: 0, y: 1 };
            const SIDES: usize = 2;

            const fn new(x: i32, y: i32) -> Self { Self { x, y } }
            fn dot(self, other: Self) -> i32 { self.x * other.x + self.y * other.y }
            fn turned(&self) -> V { Self::new(-self.y, self.x) }
            fn doubled(mut self) -> Self { self += self; self }
            fn each(self, f: impl Fn(i32) -> i32) -> Self { Self::new(f(self.x), f(self.y)) }

            fn cap(&mut self, most: i32) -> bool {
                if self.x <= most { return false; }
                self.x = most;
                true
            }

            /// No kernel calls it, so it may be any Rust.
            fn label(&self) -> String { format!("{}, {}", self.x, self.y) }
        }

        impl Add for V {
            type Output = Self;
            fn add(self, other: Self) -> Self::Output { &self + &other }
        }

        impl Add for &V {
            type Output = V;
            fn add(self, other: &V) -> V { V::new(self.x + other.x, self.y + other.y) }
        }

        impl Sub for V {
            type Output = V;
            fn sub(self, other: V) -> V { self + -other }
        }

        impl Mul<i32> for V {
            type Output = V;
            fn mul(self, k: i32) -> V { self.each(|it| it * k) }
        }

        impl Mul<f32> for V {
            type Output = (f32, f32);
            fn mul(self, k: f32) -> (f32, f32) { (self.x as f32 * k, self.y as f32 * k) }
        }

        impl Mul for V {
            type Output = i32;
            fn mul(self, other: V) -> i32 { self.dot(other) }
        }

        impl Mul<V> for i32 {
            type Output = V;
            fn mul(self, v: V) -> V { v * self }
        }

        impl Neg for V {
            type Output = V;
            fn neg(self) -> V { self * -1 }
        }

        impl AddAssign for V {
            fn add_assign(&mut self, other: V) { *self = *self + other; }
        }

        impl Sum for V {
            fn sum<I: Iterator<Item = Self>>(items: I) -> Self { items.fold(Self::default(), |a, b| a + b) }
        }

        #[derive(Clone, Copy, Debug)]
        struct Bits([u8; 6]);

        impl Not for Bits {
            type Output = Self;
            fn not(mut self) -> Self { for byte in self.0.iter_mut() { *byte = !*byte; } self }
        }

        impl PartialEq for Bits {
            fn eq(&self, other: &Self) -> bool { self.0[0] == other.0[0] }
        }

        impl Default for Bits {
            fn default() -> Self { Self([7; 6]) }
        }

        #[derive(Clone, Copy, Debug, Default, PartialEq)]
        struct Body { at: V, trail: [V; 2], marks: Bits }

        impl Body {
            fn go(&mut self, by: V) {
                self.trail = [self.at, self.trail[0]];
                self.at += by;
                self.at.cap(4);
            }
        }

        #[derive(Clone, Copy, Debug)]
        struct Twice<T>(T, T);

        impl<T: Copy + Add<Output = T>> Twice<T> {
            fn of(value: T) -> Self { Self(value, value) }
            fn total(&self) -> T { self.0 + self.1 }
        }
    }

    fn arithmetic(a: V, b: V) -> (V, i32, (f32, f32)) {
        let mut c = 2 * a - b.turned() * 3 + V::UP;
        c += a.doubled();
        (-c, a * b + V::dot(c, a) + V::SIDES as i32, c * 0.5)
    } for [(V::new(1, 2), V::new(-3, 5))];
    fn in_place(vs: &mut [V], most: i32) -> (usize, V) {
        let mut capped = 0;
        for v in vs.iter_mut() { capped += v.cap(most) as usize; *v += v.turned(); }
        let mut i = 0;
        vs[i] += { i += 1; vs[i] };
        (capped, vs.iter().map(V::turned).sum())
    } for [(&mut vectors(23)[..], 1)];
    fn walk(steps: &[V]) -> (Body, [bool; 5]) {
        let mut body = Body::default();
        let start = body.clone();
        for &step in steps { body.go(step); }
        let other = Bits([7, 0, 0, 0, 0, 0]);
        (Body { marks: !body.marks, ..body }, [body == start, body.trail != start.trail, body.marks == other, body.marks.0 == other.0, (1, body.at) == (1, V::UP)])
    } for [(&vectors(5)[..],), (&[][..],), (&[V::UP][..],)];
    fn defaults(x: i32) -> (Body, [V; 2], i32) {
        let none: [V; 2] = Default::default();
        let body = Body { at: V::new(x, 1), ..Default::default() };
        assert_eq!(body.trail, none);
        assert_ne!(body.at, none[0]);
        (body, none, match body.at { V::UP => 1, _ => 2 })
    } for [(0,), (5,)];
    fn generic(a: f32, n: u8) -> (f32, u8, Twice<i16>) {
        (Twice::of(a).total(), Twice(n, 1).total(), Twice::<i16>::of(3))
    } for [(1.5, 9)];
}

tir::tir! {
    struct Q { scale: f16, codes: [i8; 4] }

    impl Q {
        fn len(&self) -> usize { self.codes.len() }

        // Rust cannot cast an `f16`, so it gets neither this nor what calls it.
        fn get(&self, at: usize) -> f32 { self.scale as f32 * self.codes[at] as f32 }
        fn total(&self) -> f32 { (0..self.len()).map(|at| self.get(at)).sum() }
    }

    fn totals(blocks: &[Q], y: &mut [f32]) { y.compute(|i| blocks[i].total()); }
}

#[test]
fn a_method_may_be_only_for_kernels_or_only_for_rust() -> tir::Result<()> {
    let (blocks, mut y) = (
        [Q {
            scale: f16::from_f32(0.5),
            codes: [1, 2, 3, -1],
        }],
        [0.0],
    );
    totals(&blocks, &mut y)?;
    assert_eq!((y, blocks[0].len()), ([2.5], 4));
    assert_eq!(V::UP.label(), "0, 1");
    Ok(())
}

mod library {
    const SHIFT: f32 = 0.25;
    const UNIT: &str = "rad";

    tir::tir! {
        use std::ops::Mul;

        #[derive(Clone, Copy)]
        pub struct Phase { turns: f32 }

        impl Phase {
            pub const HALF: Self = Self { turns: 0.5 };

            pub fn shifted(self) -> (f32, f32) { (self.turns + SHIFT, 0.0) }
            pub fn unit(&self) -> (&'static str, String) { (UNIT, UNIT.into()) }

            #[private]
            pub fn squared(self) -> f32 { (Complex::new(self.turns, 0.0) * Complex32::I).norm_sqr() }
        }

        impl Mul<f32> for Phase {
            type Output = Self;
            fn mul(self, k: f32) -> Self { Self { turns: self.turns * k } }
        }
    }
}

tir::tir! {
    use library::Phase as Angle;

    fn from_afar(angles: &[Angle], by: Angle) -> f32 {
        angles.iter().map(|&it| (it * 2.0).shifted().0).sum::<f32>() + by.squared() + Angle::HALF.squared()
    }
}

#[test]
fn methods_and_private_fields_come_along_with_their_struct() {
    let half = library::Phase::HALF;
    assert_eq!(
        from_afar(&[half, half * 3.0], half * 4.0),
        Ok(1.25 + 3.25 + 4.0 + 0.25)
    );
    assert_eq!(half.unit().0, "rad");
}
