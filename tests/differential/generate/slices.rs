//! Chunks, windows, searches, `Option`s, iterators with state, and buffers that change places.
//!
//! In these forms, `$parts` is an iterator over slices, `$part` is one of them, `$values` is an iterator over
//! copies of elements, `$v` is one of those, and `$s` is a new variable.

use super::Scope;
use super::iterators::Items;
use crate::ty::{Ty, USIZE};

const SIZES: &str = "$(1 2 2 3 4 8 33 q%5+1)";

/// An element of `$part`, which fails in some of them.
const ELEMENTS: &[&str] = &[
    "$part[0]",
    "$part[$part.len() - 1]",
    "$part[$part.len() / 2]",
    "$part[$(0 0 q%2)]",
    "*$part.last().unwrap()",
    "$part.get($(1 2 q)).copied().unwrap_or($part[0])",
    "$part.split_at($part.len() / 2).1[0]",
    "match $part { [.., w, _] => *w, all => all[0] }",
];

/// Each keeps the type of the items.
const STEPS: &[&str] = &[
    ".take_while(|&$v| $bool)",
    ".skip_while(|&$v| $bool)",
    ".filter(|&$v| $bool).$(skip take step_by)($(1 2 5))",
    ".filter_map(|$v| $bool.then(|| $e))",
    ".map_while(|$v| $bool.then_some($e))",
    ".scan(0u8, |$s, $v| { *$s += 3; (*$s != 30).then(|| $e) })",
    ".chain([$e, $e])",
    ".flat_map(|$v| std::iter::repeat_n($v, $(0 1 2)))",
];

/// Each gives an `Option` of an item.
const SEARCHES: &[&str] = &[
    "$values.find(|&$v| $bool)",
    "$values.$(next last)()",
    "$values.nth($(0 1 6 40))",
    "$values.reduce(|$s, $v| if $bool { $s } else { $v })",
    "$values.$(min max)_by_key(|&$v| $u8)",
    "$values.find_map(|$v| if $bool { Some($e) } else { None })",
    "({ let mut $s = None; for $v in $values { if $bool { $s = Some($v); } } $s })",
];

const ENDINGS: &[&str] = &[
    "$option.unwrap_or($e)",
    "$option.unwrap_or_default()",
    "$option.map_or($e, |$v| $v)",
    "$option.filter(|&$v| $bool).or(Some($e)).unwrap()",
    "(match $option { Some($v) if $bool => $v, _ => $literal })",
    "(if let Some($v) = $option { $e } else { $literal })",
];

impl Scope<'_> {
    /// One element of each chunk or window of an input.
    pub fn items_of_parts(&self) -> Items {
        let ((array, ty), part) = (self.pick(&self.arrays[..2]), self.fresh("c"));
        let side = self.pick(&["", "", "[..n / 2]", "[q.min(n)..]"]);
        let form =
            format!("{array}{side}.$(chunks chunks_exact rchunks rchunks_exact windows)({SIZES})");
        let parts = self.adapted(self.fill(&form, ty, 0));
        let element = self.fill(&self.pick(ELEMENTS).replace("$part", &part), ty, 0);
        Items::of_one(
            format!("{parts}.map(|{part}| {element})"),
            self.fresh("v"),
            ty,
            false,
        )
    }

    /// A statement that searches an input, and declares what it finds.
    pub fn search(&mut self) -> String {
        let ((array, ty), v, name) = (
            self.pick(&self.arrays[..2]),
            self.fresh("v"),
            self.fresh("x"),
        );
        let inner = self.inside(&[(&v, ty).into()], &[]);
        let fill = |form: &str| {
            let form = form
                .replace("$values", "VALUES")
                .replace("$option", "OPTION");
            inner.fill(
                &form.replace("$v", &v).replace("$s", &self.fresh("s")),
                ty,
                1,
            )
        };
        let mut values = self.adapted(format!("{array}.iter().copied()"));
        for _ in 0..self.below(3) {
            // What is evaluated before the loop cannot name its item.
            values += &match self.pick(STEPS) {
                form if form.starts_with(".chain") => self.fill(form, ty, 0),
                form => fill(form),
            };
        }
        let (value, ty): (_, Ty) = match self.chance(30) {
            true => (fill("$values.position(|$v| $bool).unwrap_or(n)"), USIZE),
            false => {
                let ending = self.pick(ENDINGS).replacen("($e", "($literal", 1);
                (
                    fill(&ending).replace("OPTION", &fill(self.pick(SEARCHES))),
                    ty,
                )
            }
        };
        self.declare((&name, ty).into());
        format!("let {name} = {};", value.replace("VALUES", &values))
    }

    /// A statement that writes to an output through its parts, or through two buffers in turn.
    pub fn rearrangement(&self) -> String {
        let at = 2 + self.below(2);
        let ((output, ty), (input, _)) = (self.arrays[at], self.pick(&self.arrays[..2]));
        let mut inner = self.inside(&[("old", ty).into()], &[]);
        inner.arrays.remove(at);
        let value = match ty.is_float() {
            true => "$e.clamp(-1e30, 1e30)",
            false => "$e",
        };
        let form = self.pick(&[
            "for part in OUT.$(chunks_mut chunks_exact_mut rchunks_mut)(SIZE) { let old = part[0]; part[part.len() - 1] = VALUE; }",
            "for (part, _) in OUT.chunks_mut(SIZE).zip(IN.windows(SIZE)) { part.reverse(); }",
            "{ let (front, back) = OUT.split_at_mut($(n/2 n/3 q)); for (to, &old) in back.iter_mut().zip(front.iter()) { *to = VALUE; } }",
            "{ let (mut now, mut next) = (OUT.to_vec(), OUT.to_vec()); for _ in 0..q % 4 { \
             for (to, w) in next.iter_mut().zip(now.windows(2)) { let old = w[1]; *to = VALUE; } \
             std::mem::swap(&mut now, &mut next); } OUT.copy_from_slice(&now); }",
        ]);
        let form = (form.replace("OUT", output).replace("IN", input)).replace("SIZE", SIZES);
        inner.fill(&form.replace("VALUE", value), ty, 1)
    }
}

/// Forms of expressions, for every integer.
pub const BITS: &[&str] = &[
    "$e.$(reverse_bits swap_bytes)()",
    "$e.max(0).isqrt()",
    "($e.max(1).$(ilog2 ilog10)() as $t)",
    "$t::from_$(le be)_bytes($e.to_$(le be)_bytes())",
    "$e.checked_$(add sub mul div rem)($e).unwrap_or($e)",
    "$e.wrapping_pow($u8 as u32)",
];
