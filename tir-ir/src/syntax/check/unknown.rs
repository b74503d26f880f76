//! What to write in place of a method that kernels do not have.

use super::vectors::FIXED_LENGTH;
use super::{Diagnostic, refuse};
use crate::syntax::diagnostic::closest;

/// Methods of Rust and of `ndarray`, and the way to do the same here.
const INSTEAD: &[(&[&str], &str)] = &[
    (
        &[
            "push",
            "pop",
            "insert",
            "remove",
            "extend",
            "extend_from_slice",
            "append",
            "resize",
            "truncate",
            "clear",
            "retain",
            "dedup",
            "drain",
            "swap_remove",
        ],
        FIXED_LENGTH,
    ),
    (
        &["unwrap", "expect", "unwrap_or"],
        "remove it: this is a number already",
    ),
    (
        &["binary_search", "binary_search_by", "binary_search_by_key"],
        "write `x.partition_point(|v| *v < wanted)`",
    ),
    (
        &["select_nth_unstable", "select_nth_unstable_by"],
        "sort it, and then index it",
    ),
    (
        &["windows_mut"],
        "loop over the indices, since windows overlap",
    ),
    (
        &[
            "first_chunk",
            "last_chunk",
            "split_first_chunk",
            "split_last_chunk",
        ],
        "write `let head: [f32; 4] = x[..4].try_into().unwrap();`",
    ),
    (
        &["split_at_checked", "split_at_mut_checked"],
        "test the length, and then call `split_at`",
    ),
    (&["concat"], "write `.iter().flatten().copied().collect()`"),
    (&["unzip", "partition"], "`.collect()` each side on its own"),
    (
        &["peekable", "peek"],
        "loop over `.windows(2)`, or keep an index in a `let mut` variable",
    ),
    (
        &["try_fold", "try_for_each"],
        "write a `for` loop, with `break` or `return`",
    ),
    (
        &["try_into"],
        "convert a number with `as`, or make an array of a slice with `.try_into().unwrap()`",
    ),
    (
        &["slice", "slice_mut"],
        "index it with ranges, as in `&a[[1..3, ..]]`",
    ),
    (
        &["shape", "raw_dim"],
        "write `a.dim()`, `a.nrows()` or `a.len_of(Axis(0))`",
    ),
    (
        &["to_shape", "into_shape", "into_shape_with_order"],
        "write `a.reshape([M, N])`, which gives no `Result`",
    ),
    (
        &["mapv", "mapv_inplace", "sum_axis", "mean_axis"],
        "write it as a formula, with `compute`",
    ),
    (&["mean"], "write `x.sum() / x.len() as f32`"),
];

/// The error for the method `name` on `receiver`, which has those that are `known`.
pub(super) fn method(name: &syn::Ident, receiver: &str, known: &[&str]) -> Diagnostic {
    let text = name.to_string();
    if known.contains(&text.as_str()) {
        return refuse(
            name,
            format!("`{text}` cannot take these arguments on {receiver}"),
        )
        .help("it takes those that it has in Rust, and a buffer is passed as `&b`");
    }
    let instead = INSTEAD
        .iter()
        .find(|(names, _)| names.contains(&text.as_str()));
    let help = match (instead, closest(&text, known.iter().copied())) {
        (Some((_, help)), _) => (*help).into(),
        _ if receiver == "a buffer" && super::reduce::all_methods().contains(&text.as_str()) => {
            format!("it is a method of iterators: write `.iter().{text}(…)`")
        }
        (_, Some(other)) => format!("there is one called `{other}`"),
        _ if receiver.starts_with('`') => {
            "write it out with operators, or as a `#[private] fn`".into()
        }
        _ => format!("write a loop, or use one of `{}`", known.join("`, `")),
    };
    refuse(
        name,
        format!("kernels do not have the method `{text}` on {receiver}"),
    )
    .help(help)
}
