//! Expressions, from tables of forms.
//!
//! In a form, `$e` is an expression of the type at hand and `$t` is that type's name. `$u32` and its like are
//! expressions of a given type, and `$(a b)` is one of those words. [`Scope::part`] has the rest.

use super::Scope;
use crate::ty::{BOOL, F32, F64, Ty, USIZE};

const INTEGERS: &[&str] = &[
    "($e $(+ - *) $e)",
    "($e $(+ - *) $e)",
    "($e $(+ - * & ^) $bare)",
    "($bare $(+ - *) $e)",
    "($e $(& | ^) $e)",
    "($e $(/ %) $divisor)",
    "($e $(/ %) $divisor)",
    "($e $(<< >>) $shift)",
    "(!$e)",
    "$e.$(wrapping_add wrapping_sub wrapping_mul)($e)",
    "$e.$(wrapping_add wrapping_sub wrapping_mul saturating_sub)($bare)",
    "$e.$(saturating_add saturating_sub)($e)",
    "$e.$(rem_euclid div_euclid)($divisor)",
    "$e.$(min max)($e)",
    "$e.clamp($bounds)",
    "$e.pow($(0 1 2 3 4))",
    "$e.wrapping_neg()",
    "$e.$(rotate_left rotate_right wrapping_shl wrapping_shr)($u32)",
    "($e.$(count_ones count_zeros leading_zeros trailing_zeros leading_ones trailing_ones)() as $t)",
    "($e.abs_diff($e) as $t)",
    "({ let w = $f32; if w.is_nan() { 1$t } else { w.to_bits() as $t } })",
    "$t::from($bool)",
];

const NARROW: &[&str] = &["$e.saturating_mul($e)"];

/// Arithmetic that narrower lanes could do.
const WIDENED: &[&str] = &[
    "(($u8 as $t + $u8 as $t + $(0 1)) $(/2 >>1))",
    "(($u8 as $t * $u8 as $t + 127) / $(255 256 9))",
    "((($i16 as i32 $(+ -) $i16 as i32).clamp(-32768, 32767)) as $t)",
    "((($u8 as i32 $(+ - *) $i8 as i32).clamp(0, 255)) as $t)",
    "((($u8 as i32 - $u8 as i32).abs()) as $t)",
    "((($i16 as i32 * $i16 as i32 + $(0 16384 32768)) >> $(8 15 16)) as $t)",
    "((($u32 as u64 * $u32 as u64) >> 32) as $t)",
    "($i8 as $t * (($u8 $(&15 >>4)) as $t))",
];

const SIGNED: &[&str] = &[
    "(-$e)",
    "$e.$(abs signum wrapping_abs)()",
    "($e.unsigned_abs() as $t)",
];

const UNSIGNED: &[&str] = &["$e.div_ceil($divisor)", "$t::from($u8)"];

const LENGTHS: &[&str] = &[
    "$(a b).len()",
    "$(a b)[$e.min(n)..].len()",
    "$(a b)[..$e.min(n)].len()",
];

const FLOATS: &[&str] = &[
    "($e $(+ - * /) $e)",
    "($e $(+ - * /) $e)",
    "($e $(+ - * /) $bare)",
    "($bare $(+ - * /) $e)",
    "($e * $e $(+ -) $e)",
    "($e $(+ -) $e * $e)",
    "({ let w = $e; w * w - w * w })",
    "({ let w = $e * $e; w - w.$(floor abs trunc)() })",
    "($e % $e)",
    "(-$e)",
    "($e.$(min max)($e) + 0.0)",
    "$e.$(abs floor ceil round trunc fract sqrt signum recip round_ties_even)()",
    "$e.$(abs floor ceil round trunc fract sqrt signum recip round_ties_even)()",
    "$e.mul_add($e, $e)",
    "$e.copysign({ let w = $e; if w.is_nan() { 1.5 } else { w } })",
    "$e.clamp($(-1.0 0.0 -0.0), $(1.0 255.0 1e30))",
    "($e.clamp(0.0, 1.0) * 255.0)",
    "$e.$(rem_euclid div_euclid)($e)",
    "({ let w = $t::from_bits($bits); if w.is_nan() { 1.5$t } else { w } })",
];

/// Conditions, whose `$e` are of any one type.
const CONDITIONS: &[&str] = &[
    "($e $(< <= > >= == !=) $e)",
    "($e $(< <= > >= == !=) $e)",
    "($e $(< <= > >= == !=) $bare)",
    "($bool $(&& ||) $bool)",
    "($bool $(&& || & | ^) $bool)",
    "(!$bool)",
];

const ON_FLOATS: &[&str] = &[
    "$e.$(is_nan is_finite is_infinite)()",
    "($e$(.. ..=)$e).contains(&$e)",
];

const ON_INTEGERS: &[&str] = &[
    "($e$(.. ..=)$e).contains(&$e)",
    "($bare$(.. ..=)$t::MAX).contains(&$e)",
];

const ON_UNSIGNED: &[&str] = &["$e.is_power_of_two()", "$e.is_multiple_of($e)"];

/// Indices near the valid index `$i`, of which only the last can be out of bounds.
const NEIGHBOURS: &[&str] = &[
    "n - 1 - ($i)",
    "($i).saturating_sub($k)",
    "($i + $k).min(n - 1)",
    "($i + $k) % n",
    "($i) / $k",
    "($i) * $k % n",
    "($i) % $k",
    "($i) & !$k",
    "if $i < $k { $i } else { $i - $k }",
];

pub fn cast(text: String, from: Ty, to: Ty) -> String {
    match (from, to) {
        _ if from == to => text,
        (F32 | F64, BOOL) => format!("({text} > 1.0)"),
        (_, BOOL) => format!("({text} & 1 == 1)"),
        (BOOL, F32 | F64) => format!("({text} as u8 as {to})"),
        _ => format!("({text} as {to})"),
    }
}

impl Scope<'_> {
    /// An expression that can stand as an operand or a receiver.
    pub fn expr(&self, ty: Ty, depth: u32) -> String {
        if depth == 0 || self.chance(10) {
            return self.leaf(ty, depth);
        }
        let (depth, other) = (depth - 1, self.ty());
        match self.below(100) {
            ..7 => self.fill("(if $bool { $e } else { $e })", ty, depth),
            7..9 => format!("({})", self.matching(depth, || self.expr(ty, depth))),
            9..20 => cast(self.expr(other, depth), other, ty),
            20..22 => {
                let (name, value) = (self.fresh("t"), self.expr(other, depth));
                let rest = self.with((&name, other)).expr(ty, depth);
                format!("({{ let {name} = {value}; {rest} }})")
            }
            22..26 if self.loops < 2 => self.reduction(ty, depth),
            26..40 if !self.callables.is_empty() => {
                let callable = self.pick(&self.callables);
                let args = callable.params.map(|ty| self.expr(ty, depth)).join(", ");
                cast(format!("{}({args})", callable.name), callable.result, ty)
            }
            _ => self.operation(ty, depth),
        }
    }

    fn operation(&self, ty: Ty, depth: u32) -> String {
        let operand = if ty == BOOL { self.ty() } else { ty };
        let is_unsigned = operand.is_int() && !operand.is_signed();
        let tables: &[(bool, &[&str])] = match ty {
            BOOL => &[
                (true, CONDITIONS),
                (operand.is_float(), ON_FLOATS),
                (operand.is_int(), ON_INTEGERS),
                (is_unsigned, ON_UNSIGNED),
            ],
            F32 | F64 => &[(true, FLOATS)],
            _ => &[
                (true, INTEGERS),
                (true, super::slices::BITS),
                (ty.bits() < 64, NARROW),
                (ty.bits() >= 32, WIDENED),
                (ty.is_signed(), SIGNED),
                (is_unsigned, UNSIGNED),
                (ty == USIZE && !self.arrays.is_empty(), LENGTHS),
            ],
        };
        self.fill(self.form(tables), operand, depth)
    }

    /// A form from one of the tables that apply.
    pub fn form(&self, tables: &[(bool, &[&'static str])]) -> &'static str {
        let forms = tables
            .iter()
            .filter(|table| table.0)
            .flat_map(|table| table.1);
        self.pick(&forms.copied().collect::<Vec<_>>())
    }

    /// The form with each of its parts chosen, and with expressions of this depth.
    pub fn fill(&self, form: &str, ty: Ty, depth: u32) -> String {
        let mut pieces = form.split('$');
        let mut text = pieces.next().unwrap().to_owned();
        for piece in pieces {
            let (part, rest) = match piece.strip_prefix('(') {
                Some(list) => {
                    let (words, rest) = list.split_once(')').unwrap();
                    (
                        self.pick(&words.split(' ').collect::<Vec<_>>()).to_owned(),
                        rest,
                    )
                }
                None => {
                    let rest = piece.trim_start_matches(char::is_alphanumeric);
                    (
                        self.part(&piece[..piece.len() - rest.len()], ty, depth),
                        rest,
                    )
                }
            };
            text = text + &part + rest;
        }
        text
    }

    fn part(&self, name: &str, ty: Ty, depth: u32) -> String {
        let fill = |form: &str| self.fill(form, ty, depth);
        match name {
            "e" => self.expr(ty, depth),
            "t" => ty.to_string(),
            "literal" => self.literal(ty, ty.name),
            // A literal whose type has to be inferred.
            "bare" => self.literal(ty, ""),
            "bounds" => self.ordered_pair(ty).map(|end| end.to_string()).join(", "),
            "bits" => fill(&format!("$u{}", ty.bits())),
            "index" => self.index(depth),
            // Mostly one that cannot fail.
            "divisor" => match self.below(60) {
                0 => fill("$e"),
                1..15 => fill("$e.max(1)"),
                15..25 => fill("($e & !1 | 2)"),
                _ => match self.ordered_pair(ty)[self.below(2)] {
                    0 | -1 => "3".into(),
                    divisor => format!("({divisor})"),
                },
            },
            "shift" => match self.below(4) {
                0 => self.expr(self.int_ty(), depth),
                1 => format!("({} & {})", self.expr(self.int_ty(), depth), ty.bits() - 1),
                _ => self.below(ty.bits() as usize).to_string(),
            },
            // A float whose sums are exact in any order. Some are zeros of either sign.
            "whole" => fill(self.pick(&[
                "(($i8 % 16) as $t)",
                "(($i8 % 8) as $t * ($i8 % 8) as $t)",
                "(($i8 % 8) as $t * 0.0)",
                "(-($bool as u8 as $t))",
            ])),
            _ => self.expr(Ty::named(name).expect(name), depth),
        }
    }

    fn literal(&self, ty: Ty, suffix: &str) -> String {
        let is_wild = self.chance(60);
        let rng = &mut self.whole.rng.borrow_mut();
        let text = ty.spell(if is_wild { ty.wild(rng) } else { ty.tame(rng) });
        match text.chars().next().unwrap() {
            '-' => format!("({text}{suffix})"),
            '0'..='9' if ty.is_float() && suffix.is_empty() => format!("({text})"),
            '0'..='9' => text + suffix,
            _ => text,
        }
    }

    fn ordered_pair(&self, ty: Ty) -> [i128; 2] {
        let mut pair = [(); 2].map(|()| ty.wild(&mut self.whole.rng.borrow_mut()).to_int());
        pair.sort();
        pair
    }

    fn leaf(&self, ty: Ty, depth: u32) -> String {
        match self.below(100) {
            ..12 => self.literal(ty, ty.name),
            12..25 if !self.tables.is_empty() => {
                let (place, from) = self.table_element();
                cast(place, from, ty)
            }
            25..65 if !self.indices.is_empty() => {
                let (name, from) = self.preferring(&self.arrays, |array| array.1 == ty);
                cast(format!("{name}[{}]", self.index(depth)), from, ty)
            }
            _ => {
                let oldest = self.below(self.vars.len());
                let var = self.preferring(&self.vars[oldest / 2..], |var| var.ty == ty);
                cast(var.name, var.ty, ty)
            }
        }
    }

    fn preferring<T: Clone>(&self, options: &[T], test: impl Fn(&T) -> bool) -> T {
        let best: Vec<T> = options
            .iter()
            .filter(|option| test(option))
            .cloned()
            .collect();
        self.pick(if !best.is_empty() && self.chance(70) {
            &best
        } else {
            options
        })
    }

    pub fn table_element(&self) -> (String, Ty) {
        let (table, len) = self.pick(&self.tables);
        (
            format!("{}[{} % {len}]", table.name, self.leaf(USIZE, 0)),
            table.ty,
        )
    }

    /// An index into the arguments, which is seldom out of bounds.
    fn index(&self, depth: u32) -> String {
        let valid = self.pick(&self.indices);
        match self.below(200) {
            0 => format!("{valid} + 1"),
            1..20 if depth > 0 => {
                let ty = self.int_ty();
                cast(self.expr(ty, depth - 1), ty, USIZE) + self.pick(&[" % n", ".min(n - 1)"])
            }
            20..60 => (self.pick(NEIGHBOURS).replace("$i", &valid))
                .replace("$k", self.pick(&["1", "1", "2", "3", "8", "17"])),
            _ => valid,
        }
    }

    /// A `match`, whose arms come from `arm`.
    pub fn matching(&self, depth: u32, arm: impl Fn() -> String) -> String {
        if self.chance(15) {
            let pair = self.fill("($e, $e)", BOOL, depth);
            let [a, b, c] = [arm(), arm(), arm()];
            return format!("match {pair} {{ (true, false) => {a}, (_, true) => {b}, _ => {c} }}");
        }
        let ty = self.int_ty();
        let mut text = format!("match {} {{ ", self.expr(ty, depth));
        for _ in 0..=self.below(3) {
            let [a, b] = self.ordered_pair(ty);
            text += &self.pick(&[
                format!("{a}"),
                format!("{a} | {b}"),
                format!("{a}..={b}"),
                format!("{a}.."),
                format!("..={b}"),
            ]);
            if self.chance(20) {
                text += &self.fill(" if $e $(< >= !=) $bare", ty, 0);
            }
            text += &format!(" => {}, ", arm());
        }
        text + &format!("_ => {} }}", arm())
    }
}
