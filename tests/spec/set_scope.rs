//! `set_scope`.

use tir::schedule::{Schedule, Trace};
use tir::tir;
use tir_testing::rewrites::{check, refused};

tir! {
    fn two_stages(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 128, 128>) {
        let b = compute([128, 128], |i, j| a[[i, j]] * 2.0);
        c.compute(|i, j| b[[i, j]] + 1.0);
    }

    fn through_views(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 128, 128>) {
        let mut b = alloc::<f32>([128, 128]);
        for (i, j) in grid(128, 128) {
            'b: {
                let (vi, vj) = (spatial(128, i), spatial(128, j));
                #[offset_factor(1)]
                let written = &mut b[[i, j]];
                written[[]] = a[[vi, vj]] * 2.0;
            }
        }
        for (i, j) in grid(128, 128) {
            'c: {
                let (vi, vj) = (spatial(128, i), spatial(128, j));
                #[offset_factor(1)]
                let read = &b[[i, j]];
                c[[vi, vj]] = read[[]] + 1.0;
            }
        }
    }
}

mod shared {
    tir::tir! {
        pub fn two_stages(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 128, 128>) {
            #[scope("shared")]
            let mut b = alloc::<f32>([128, 128]);
            b.compute(|i, j| a[[i, j]] * 2.0);
            c.compute(|i, j| b[[i, j]] + 1.0);
        }

        pub fn through_views(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 128, 128>) {
            #[scope("shared")]
            let mut b = alloc::<f32>([128, 128]);
            for (i, j) in grid(128, 128) {
                'b: {
                    let (vi, vj) = (spatial(128, i), spatial(128, j));
                    #[offset_factor(1)]
                    let written = &mut b[[i, j]];
                    written[[]] = a[[vi, vj]] * 2.0;
                }
            }
            for (i, j) in grid(128, 128) {
                'c: {
                    let (vi, vj) = (spatial(128, i), spatial(128, j));
                    #[offset_factor(1)]
                    let read = &b[[i, j]];
                    c[[vi, vj]] = read[[]] + 1.0;
                }
            }
        }
    }
}

#[track_caller]
fn refused_at_once(attempt: impl FnOnce(&mut Schedule) -> tir::Result<()>, reason: &str) {
    refused(two_stages::ir(), |_| Ok(()), |s, ()| attempt(s), reason);
}

#[test]
fn a_temporary_moves_to_the_scope() {
    let s = check(
        two_stages::ir(),
        |s| s.set_scope("b", 0, "shared"),
        shared::two_stages::ir(),
    );
    assert!(s.to_string().contains("b_shared"));
}

#[test]
fn an_output_is_refused() {
    refused_at_once(
        |s| s.set_scope("c", 0, "shared"),
        "`c` is an output of the function",
    );
}

#[test]
fn an_index_past_the_end_or_negative_is_refused() {
    refused_at_once(
        |s| s.set_scope("b", 1, "shared"),
        "write index 1 is out of range",
    );
    // The method takes a `usize`, so only a trace can hold a negative index.
    let negative = r#"[[["GetSBlock", [], ["b", "main"], ["b0"]], ["SetScope", ["b0"], [-1, "shared"], []]], []]"#;
    refused_at_once(
        |s| Trace::from_json(negative)?.apply(s),
        "`buffer_index` is negative",
    );
}

#[test]
fn an_unknown_scope_is_refused() {
    refused_at_once(
        |s| s.set_scope("b", 0, "test_scope"),
        "`test_scope` is not a storage scope",
    );
}

#[test]
fn views_follow_their_source() {
    check(
        through_views::ir(),
        |s| s.set_scope("b", 0, "shared"),
        shared::through_views::ir(),
    );
}
