//! Iterators, and the reductions that end them.
//!
//! In these forms, `$items` is an iterator, `$item` is the pattern of its items, and `$s` is a new variable.

use super::expressions::cast;
use super::{Scope, Variable};
use crate::ty::{BOOL, F32, F64, I16, I32, Ty, USIZE};

const SEARCHES: &[&str] = &[
    "$items.$(any all)(|$item| $e)",
    "$items.$(any all)(|$item| { let mut $s = $e; $s ^= $e; $s })",
    "$items.fold($literal, |$s, $item| $s $(& | ^ && ||) $e)",
];

/// For every type of number.
const NUMBERS: &[&str] = &[
    "($items.count() as $t)",
    "$items.map(|$item| $e).product::<$t>()",
    "$items.map(|$item| $e).fold($literal, |$s, w| if w $(< >) $s { w } else { $s })",
    "({ let mut $s = 0u32; let found = $items.$(any all)(|$item| { $s += 2; $bool }); ($s + found as u32) as $t })",
];

/// For integers, and for floats whose order is kept.
const SUMS: &[&str] = &[
    "$items.map(|$item| $e).sum::<$t>()",
    "$items.map(|$item| $e * $e).sum::<$t>()",
    "$items.fold($literal, |$s, $item| $s $(+ -) $e)",
    "({ let mut $s = $literal; $items.for_each(|$item| $s += $e); $s })",
    "({ let mut $s = $literal; $items.map(|$item| { $s += $e; $s }).$(skip take)($(0 1 3 40)).sum::<$t>() + $s })",
];

const INTEGERS: &[&str] = &[
    "$items.fold($literal, |$s, $item| $s.$(min max wrapping_add wrapping_sub saturating_add)($e))",
    "$items.fold($literal, |$s, $item| $s $(& | ^) $e)",
    "$items.fold($literal, |$s, $item| { let mut w = $s ^ $e; w ^= w << 3; w ^ w >> 5 })",
];

const FLOATS: &[&str] = &[
    "$items.map(|$item| $whole).sum::<$t>()",
    "({ let mut $s: $t = $(0.0 -0.0 5.0); for $item in $items { $s += $whole; } $s })",
    "($items.fold($literal, |$s, $item| $s.$(min max)($e)) + 0.0)",
    "($items.fold($t::NAN, |$s, $item| $s.$(min max)($e)) + 0.0)",
    "$items.fold($literal, |$s, $item| ($s $(+ - *) $e).clamp(-1e30, 1e30))",
    "$items.map(|$item| if $bool { 2.0 } else { 0.5 }).product::<$t>()",
];

/// Few values, from ranges that may be empty, be huge, or end at a limit of their type.
const EXTREME_RANGES: &[&str] = &[
    "($t::MAX - $(0 1 5)$(.. ..=)$t::MAX)",
    "($t::MAX - $(0 1 5)$(.. ..=)$t::MAX).rev()",
    "($t::MIN$(.. ..=)$t::MIN + $(0 1 5))",
    "($t::MIN$(.. ..=)$t::MIN + $(0 1 5)).rev()",
    "($e$(.. ..=)$e).take($(1 4 9))",
    "($e$(.. ..=)$t::MAX).take($(1 4 9))",
    "($e$(.. ..=)$e).rev().take($(1 4 9))",
    "($e$(.. ..=)$e).$(skip step_by)($(1 3 100 q|1)).take($(1 4 9))",
];

/// What `skip`, `take` and `step_by` are given.
const SMALL_COUNTS: &[&str] = &["1", "2", "3", "5", "8", "40", "q % 5 + 1"];
const HUGE_COUNTS: &[&str] = &["q.max(1)", "usize::MAX"];

pub struct Items {
    pub text: String,
    pub pattern: String,
    pub vars: Vec<Variable>,
    /// Those of the variables that are valid indices.
    pub indices: Vec<String>,
}

impl Items {
    pub fn of_one(text: String, name: String, ty: Ty, is_index: bool) -> Self {
        Self {
            text,
            vars: vec![(&name, ty).into()],
            indices: Vec::from_iter(is_index.then(|| name.clone())),
            pattern: name,
        }
    }

    fn zip(self, other: Self, text: String) -> Self {
        Self {
            text,
            pattern: format!("({}, {})", self.pattern, other.pattern),
            vars: [self.vars, other.vars].concat(),
            indices: [self.indices, other.indices].concat(),
        }
    }
}

impl Scope<'_> {
    pub fn reduction(&self, ty: Ty, depth: u32) -> String {
        let mut items = self.items();
        let inner = self.inside(&items.vars, &items.indices);
        let form = self.form(&[
            (ty == BOOL, SEARCHES),
            (ty != BOOL, NUMBERS),
            (ty.is_int() || ty.is_float() && self.whole.is_strict, SUMS),
            (ty.is_int(), INTEGERS),
            (matches!(ty, F32 | F64), FLOATS),
        ]);
        // tir has no `skip` or `take` after a `filter`.
        if self.chance(25) && !form.contains("skip") {
            items.text += &format!(".filter(|&{}| {})", items.pattern, inner.condition(depth));
        }
        let form = (form.replace("$items", &items.text))
            .replace("$item", &items.pattern)
            .replace("$s", &self.fresh("s"));
        inner.fill(&form, ty, depth)
    }

    /// A search that compares each element with the next, so that it fails unless it stops early.
    pub fn search_past_the_end(&self) -> String {
        let (i, (array, ty)) = (self.fresh("i"), self.pick(&self.arrays));
        let test = match self.chance(50) {
            true => format!("{array}[{i}] $(< >= !=) {array}[{i} + 1]"),
            false => format!(
                "{{ let mut w = {array}[{i} + 1]; w = w {} {array}[{i}]; {} }}",
                if ty == BOOL { "^" } else { "-" },
                cast("w".into(), ty, BOOL)
            ),
        };
        self.fill(&format!("(0..n).$(any all)(|{i}| {test})"), ty, 0)
    }

    /// An iterator, which is short if it is inside a loop.
    pub fn items(&self) -> Items {
        if self.loops > 0 || self.chance(15) {
            return self.few_items();
        }
        if self.chance(15) {
            return self.items_of_parts();
        }
        let positions = Items::of_one(self.adapted("(0..n)".into()), self.fresh("j"), USIZE, true);
        match self.below(10) {
            ..5 => positions,
            5..7 => self.elements(),
            7 => {
                let elements = self.elements();
                let text = self.adapted(format!("{}.enumerate()", elements.text));
                positions.zip(elements, text)
            }
            _ => {
                let (first, second) = (self.elements(), self.elements());
                let text = self.adapted(format!("{}.zip({})", first.text, second.text));
                first.zip(second, text)
            }
        }
    }

    fn elements(&self) -> Items {
        let (array, ty) = self.pick(&self.arrays[..2]);
        let part = self.pick(&["", "", "", "[q.min(n)..]", "[..n / 2]"]);
        let copy = self.pick(&["copied()", "copied()", "map(|&e| e)"]);
        let text = self.adapted(format!("{array}{part}.iter().{copy}"));
        Items::of_one(text, self.fresh("v"), ty, false)
    }

    fn few_items(&self) -> Items {
        let (name, ty) = (self.fresh("j"), self.int_ty());
        match self.below(10) {
            ..3 if !self.indices.is_empty() => {
                let (i, k) = (self.pick(&self.indices), self.pick(&[1, 2, 3, 9]));
                let window = self.pick(&[
                    format!("({i}..({i} + {k}).min(n))"),
                    format!("(({i}).saturating_sub({k})..{i})"),
                    format!("(0..n.min({k}))"),
                ]);
                Items::of_one(self.adapted(window), name, USIZE, true)
            }
            3..6 => Items::of_one(self.fill(self.pick(EXTREME_RANGES), ty, 0), name, ty, false),
            _ => {
                let start = self.pick(&[0, 0, 1, if ty.is_signed() { -3 } else { 2 }]);
                let end = self.pick(&["$(0 1 2 3 4 8 9 17)$t", "$e % 6"]);
                let dots = self.pick(&["..", "..", "..="]);
                let range = self.fill(&format!("({start}{dots}{end})"), ty, 0);
                // Rust reverses a `skip` or a `take` only where the range's length is sure to fit.
                let longest = if dots == ".." { I32 } else { I16 };
                let text = match ty.bits() <= longest.bits() {
                    true => self.adapted(range),
                    false => range,
                };
                Items::of_one(text, name, ty, false)
            }
        }
    }

    pub fn adapted(&self, mut iterator: String) -> String {
        for _ in 0..self.pick(&[0, 0, 0, 0, 1, 1, 2, 3]) {
            // Rust's `nth` takes all but for ever when both it and a step are huge.
            let has_huge_step = HUGE_COUNTS
                .iter()
                .any(|count| iterator.contains(&format!("step_by({count})")));
            let count = self.form(&[(true, SMALL_COUNTS), (!has_huge_step, HUGE_COUNTS)]);
            iterator += &match self.pick(&["rev", "skip", "step_by", "take"]) {
                "rev" => ".rev()".into(),
                method => format!(".{method}({count})"),
            };
        }
        iterator
    }
}
