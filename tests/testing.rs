//! The checks of `tir-testing` can fail. Every comparison of results depends on them.

use tir::ir::Number;
use tir_testing::{Edge, Fenced, Layout, Pages, Tolerance, array, assert_fails};

#[test]
fn each_tolerance_refuses_what_it_should() {
    // Whether each allows: the other zero, another NaN, a small error, a large one, infinity, another integer.
    let pairs: [[Number; 2]; 6] = [
        [0.0, -0.0].map(f64::into),
        [f64::NAN, -f64::NAN].map(f64::into),
        [100.5, 100.0].map(f64::into),
        [102.0, 100.0].map(f64::into),
        [1.0, f64::INFINITY].map(f64::into),
        [1001, 1000].map(i32::into),
    ];
    for (tolerance, wanted) in [
        (Tolerance::Bits, "-y----"),
        (Tolerance::Relative(0.0), "yy----"),
        (Tolerance::Relative(0.01), "yyy---"),
        (Tolerance::RelativeSameNan(0.01), "y-y---"),
        (Tolerance::OfLargest(|_| 0.01), "y-y---"),
    ] {
        let answer =
            |[a, b]: [Number; 2]| tolerance.first_difference(&[a], &[b]).map_or("y", |_| "-");
        assert_eq!(pairs.map(answer).concat(), wanted);
    }
}

#[test]
fn the_byte_past_an_edge_is_guarded() {
    for (edge, offset) in [(Edge::Start, -1), (Edge::End, 5)] {
        let mut pages = Pages::new(&[0; 5], edge);
        let page = region::query(pages.bytes().as_ptr().wrapping_offset(offset)).unwrap();
        assert_eq!(page.protection(), region::Protection::NONE);
    }
}

#[test]
fn a_write_between_elements_is_noticed() {
    let x = array([1.0_f32, 2.0]);
    let mut fenced = Fenced::new(x.as_array().unwrap(), Layout::Scattered);
    fenced.pages.bytes()[size_of::<f32>()] ^= 1;
    assert_fails(fenced.into_array(), "between the elements");
}
