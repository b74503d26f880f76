//! Indexing, ordering and converting structs, and references and closures as values.

use std::cmp::Ordering;
use std::ops::{Index, IndexMut};

fn versions(len: i32) -> Vec<Version> {
    let version = |i| Version {
        major: i * 7 % 4,
        minor: i * i % 5,
    };
    (0..len).map(version).collect()
}

same_effects_as_rust! {
    {
        #[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
        struct Vector { x: f32, y: f32 }

        impl Index<usize> for Vector {
            type Output = f32;
            fn index(&self, axis: usize) -> &f32 {
                match axis { 0 => &self.x, 1 => &self.y, _ => panic!("no such axis") }
            }
        }

        impl From<Vector> for f32 {
            fn from(v: Vector) -> f32 { v.x - v.y }
        }

        #[derive(Clone, Copy, Debug)]
        struct Matrix([[i32; 2]; 2]);

        impl Index<usize> for Matrix {
            type Output = [i32; 2];
            fn index(&self, row: usize) -> &Self::Output { &self.0[row] }
        }

        // It differs from `index`, so that the test tells which is called.
        impl IndexMut<usize> for Matrix {
            fn index_mut(&mut self, row: usize) -> &mut Self::Output { &mut self.0[1 - row] }
        }

        impl Index<(usize, usize)> for Matrix {
            type Output = i32;
            fn index(&self, (row, column): (usize, usize)) -> &i32 { &self.0[row][column] }
        }

        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        struct Version { major: i32, minor: i32 }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        struct Newest(Version);

        impl PartialOrd for Newest {
            fn partial_cmp(&self, other: &Self) -> Option<Ordering> { Some(self.cmp(other)) }
        }

        impl Ord for Newest {
            fn cmp(&self, other: &Self) -> Ordering { other.0.cmp(&self.0) }
        }

        impl Version {
            fn parts(self) -> impl Iterator<Item = i32> { (0..2).map(move |at| [self.major, self.minor][at]) }
            fn scaler(self) -> impl Fn(i32) -> i32 { let by = self.major + 1; move |v| v * by + self.minor }
            fn with<R>(self, f: impl Fn(i32, i32) -> R) -> R { f(self.major, self.minor) }
        }
    }

    fn by_axis(all: &[Vector], axis: usize) -> (f32, f32) {
        let first = all[0];
        (all[1][axis] * first[1 - axis], f32::from(first))
    } for [0, 1].map(|axis| (&[Vector { x: 1.0, y: 2.0 }, Vector { x: 3.0, y: 5.0 }][..], axis));
    fn by_row(all: &mut [Matrix], k: usize) -> Matrix {
        let mut m = all[0];
        m[0][k] += m[(1, 0)];
        m[k] = [m[0][1], 5];
        let row = &mut m[1];
        row[0] *= 2;
        all[1][k][0] = m[1][k];
        m
    } for [(&mut [Matrix([[1, 2], [3, 4]]); 2][..], 0), (&mut [Matrix([[5, 6], [7, 8]]); 2][..], 1)];
    fn partly_ordered(a: Vector, b: Vector) -> [bool; 5] {
        [a < b, a <= b, a > b, a >= b, a.partial_cmp(&b).is_none()]
    } for crate::language::pairs(&[(1.0, 2.0), (1.0, 3.0), (0.0, f32::NAN), (f32::NAN, 0.0)].map(|(x, y)| Vector { x, y }));
    fn wholly_ordered(all: &mut [Version]) -> (Version, Newest, bool) {
        let oldest = all.iter().map(|&it| Newest(it)).max().unwrap();
        let ends = (*all.iter().max().unwrap(), oldest, Newest(all[0]) < Newest(all[1]));
        all.sort();
        ends
    } for [(&mut versions(11)[..],)];
    fn options_of_structs(all: &[Version], k: usize) -> [bool; 3] {
        [all.get(k) == all.get(k + 20), all.first() == all.get(k), all.get(k).copied() != Some(all[0])]
    } for [0, 1, 30].map(|k| (&[Version { major: 1, minor: 2 }, Version { major: 1, minor: 3 }][..], k));
    fn chosen_references(x: &[i32], all: &[Version]) -> (i32, Version, i32) {
        let nearest = x.iter().reduce(|a, b| if a.abs() <= b.abs() { a } else { b });
        let latest = all.iter().reduce(|a, b| if a.minor > b.minor { a } else { b });
        let picked = match x.len() { 0 => panic!("empty"), 1 => &x[0], _ => &x[1] };
        (*nearest.unwrap(), *latest.unwrap(), *picked)
    } for [(&[5, -2, 2, 9][..], &versions(7)[..]), (&[4][..], &versions(1)[..])];
    fn opaque_results(v: Version, k: i32) -> (i32, (i32, bool), Version) {
        let scale = v.scaler();
        (v.parts().map(scale).sum(), v.with(|a, b| (a + k, a < b)), v.with(|minor, major| Version { major, minor }))
    } for [(Version { major: 2, minor: 5 }, 3)];
    fn checked_logarithms(k: i32) -> Option<u32> { k.checked_ilog2() } for [(-1,), (0,), (1,), (40,)];
    fn large_sizes(n: usize) -> (usize, usize, bool) {
        let mixed = n.wrapping_mul(0x9E37_79B9_7F4A_7C15) % 0x8000_0000_0000_0001;
        (mixed, 9_223_372_036_854_775_808 / (n | 1), n < 18_446_744_073_709_551_615)
    } for [(3,), (usize::MAX,)];
}
