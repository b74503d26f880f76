//! Statements, and the loop nests that make up a function.
//!
//! In the forms of assignments, `$place` is what is assigned.

use super::expressions::cast;
use super::{Scope, Variable};
use crate::ty::{BOOL, Ty, USIZE};

const ANY: &[&str] = &["{ let w = $e; if w $(< > <= >=) $place { $place = w; } }"];

/// Where no float sum can come of it, or its order is kept.
const FREE: &[&str] = &["$place = $e;", "$place = $e;", "$place = $e;"];

const SUMS: &[&str] = &["$place $(+= += -= *=) $e;", "$place += $e * $e;"];

const BITS: &[&str] = &["$place $(&= |= ^=) $e;"];

const INTEGERS: &[&str] = &[
    "$place = $place.$(min max saturating_add wrapping_add wrapping_sub)($e);",
    "$place $(<<= >>=) $shift;",
];

const FLOATS: &[&str] = &[
    "$place = $e.clamp(-1e30, 1e30);",
    "$place $(*= /=) $e;",
    "$place = $place.$(min max)($e) + 0.0;",
    "$place = $place.$(min max)($e.abs() + 1.0);",
];

/// A loop over `$i`, and an index that differs from it.
const SHIFTED: &[(&str, &str)] = &[
    ("$k..n", "$i - $k"),
    ("($k..n).rev()", "$i - $k"),
    ("0..n.saturating_sub($k)", "$i + $k"),
    ("(0..n.saturating_sub($k)).rev()", "$i + $k"),
    ("0..n / 2", "2 * $i + 1"),
    ("q..n", "$i - q"),
];

impl Scope<'_> {
    /// One of the outermost statements.
    pub fn nest(&mut self) -> String {
        let (i, depth) = (self.fresh("i"), self.whole.depth);
        let counter = [Variable::from((&i, USIZE))];
        match self.below(100) {
            _ if self.chance(10) => self.search(),
            _ if self.chance(8) => self.rearrangement(),
            ..22 => format!(
                "for {i} in 0..n {}",
                self.inside(&counter, std::slice::from_ref(&i)).map(&i)
            ),
            22..32 => {
                let (shifted, k) = (
                    self.pick(SHIFTED),
                    self.pick(&["1", "1", "2", "3", "8", "33"]),
                );
                let [range, other] =
                    [shifted.0, shifted.1].map(|form| form.replace("$i", &i).replace("$k", k));
                let indices = [i.clone(), other];
                let body = self.inside(&counter, &indices).map(&self.pick(&indices));
                format!("for {i} in {range} {body}")
            }
            32..42 => self.rows_and_columns(i),
            42..48 => self.in_place(i),
            48..72 => {
                let (name, ty) = (self.fresh("x"), self.ty());
                let value = self.reduction(ty, depth - 1);
                self.declare((&name, ty).into());
                format!("let {name} = {value};")
            }
            72..75 => {
                let (name, value) = (self.fresh("x"), self.search_past_the_end());
                self.declare((&name, BOOL).into());
                format!("let {name} = {value};")
            }
            75..80 => self.binding(false),
            80..84 => self.counted_loop(depth - 1),
            _ => self.for_loop(depth - 1),
        }
    }

    /// The body of a loop that gives each element of an output at most one new value.
    fn map(mut self, index: &str) -> String {
        let mut lines: Vec<String> = (0..self.pick(&[0, 0, 1]))
            .map(|_| self.binding(false))
            .collect();
        for _ in 0..self.pick(&[1, 1, 2]) {
            let (array, ty) = self.pick(&self.arrays[2..]);
            lines.push(self.assignment(&format!("{array}[{index}]"), ty, true));
        }
        format!("{{\n{}\n}}", lines.join("\n"))
    }

    fn rows_and_columns(&self, i: String) -> String {
        let j = self.fresh("j");
        let width = self.pick(&["2", "3", "4", "8", "10", "16", "33", "(q % 9 + 1)"]);
        let mut heads = [
            format!("for {i} in 0..n / {width}"),
            format!("for {j} in 0usize..{width}"),
        ];
        heads.rotate_left(self.below(2));
        let vars = [&i, &j].map(|name| Variable::from((name, USIZE)));
        let indices = [
            format!("{i} * {width} + {j}"),
            format!("{j} * (n / {width}) + {i}"),
            i,
            j,
        ];
        let mut inner = self.inside(&vars, &indices);
        let first = if self.chance(30) {
            inner.statement(0)
        } else {
            String::new()
        };
        format!(
            "{} {{ {} {{\n{first} {}\n}} }}",
            heads[0],
            heads[1],
            inner.store()
        )
    }

    fn in_place(&self, i: String) -> String {
        let (at, (input, input_ty), v) = (
            2 + self.below(2),
            self.pick(&self.arrays[..2]),
            self.fresh("v"),
        );
        let (output, ty) = self.arrays[at];
        let vars = [(i.as_str(), USIZE), (&v, input_ty), ("(*out)", ty)].map(Variable::from);
        let mut inner = self.inside(&vars, std::slice::from_ref(&i));
        inner.arrays.remove(at);
        format!(
            "for ({i}, (out, &{v})) in {output}.iter_mut(){}.zip({input}.iter(){}).enumerate() {{\n{}\n}}",
            self.pick(&["", "", ".rev()", ".skip(1)", ".step_by(2)"]),
            self.pick(&["", "", ".rev()", ".skip(3)"]),
            inner.assignment("(*out)", ty, true)
        )
    }

    fn statement(&mut self, depth: u32) -> String {
        let can_loop = depth > 0 && self.loops < 3;
        match self.below(100) {
            ..15 => self.binding(self.chance(40)),
            15..40 if let Some(update) = self.update() => update,
            40..43 => self.table(),
            43..50 if !self.tables.is_empty() => {
                let (place, ty) = self.table_element();
                self.assignment(&place, ty, false)
            }
            50 if !self.indices.is_empty() => self.fill("$(y z).swap($index, $index);", USIZE, 0),
            51..62 if depth > 0 => {
                let text = format!("if {} {}", self.condition(depth), self.block(depth - 1));
                match self.chance(50) {
                    true => format!("{text} else {}", self.block(depth - 1)),
                    false => text,
                }
            }
            62..65 if depth > 0 => self.matching(1, || self.block(0)),
            65..73 if can_loop => self.for_loop(depth - 1),
            73..77 if can_loop => self.while_loop(depth - 1),
            77..79 if can_loop => self.counted_loop(depth - 1),
            79..85 if !self.labels.is_empty() => {
                let jump = match self.below(5) {
                    0 => self.fill("return $e", self.whole.signature.result, 1),
                    1 | 2 => format!(
                        "{} {}",
                        self.pick(&["break", "continue"]),
                        self.pick(&self.labels)
                    ),
                    _ => self.pick(&["break", "continue"]).into(),
                };
                format!("if {} {{ {jump}; }}", self.condition(1))
            }
            _ if !self.indices.is_empty() => self.store(),
            _ => self.update().unwrap_or_else(|| self.binding(true)),
        }
    }

    fn statements(&self, depth: u32) -> String {
        let mut inner = self.clone();
        let count = 1 + self.below(self.whole.depth as usize);
        (0..count).map(|_| inner.statement(depth) + "\n").collect()
    }

    fn block(&self, depth: u32) -> String {
        format!("{{\n{}}}", self.statements(depth))
    }

    /// A loop whose body starts with `first`, with a label if the body uses it.
    fn looped(mut self, head: &str, first: &str, depth: u32) -> String {
        let label = self.fresh("'l") + "_";
        self.labels.push(label.clone());
        let body = self.statements(depth);
        let label = if body.contains(&label) {
            label + ": "
        } else {
            String::new()
        };
        format!("{label}{head} {{{first}\n{body}}}")
    }

    fn for_loop(&self, depth: u32) -> String {
        let items = self.items();
        let head = format!("for {} in {}", items.pattern, items.text);
        self.inside(&items.vars, &items.indices)
            .looped(&head, "", depth)
    }

    fn while_loop(&self, depth: u32) -> String {
        let (left, ty) = (self.fresh("c"), self.int_ty());
        let inner = self.inside(&[(&left, ty).into()], &[]);
        let (head, first) = match self.below(3) {
            0 => (format!("while {left} > 0"), format!(" {left} -= 1;")),
            1 => (
                format!("while {left} > 0 && {}", inner.condition(1)),
                format!(" {left} >>= 1;"),
            ),
            _ => (
                "loop".into(),
                format!(" if {left} <= 0 {{ break; }} {left} /= 2;"),
            ),
        };
        format!(
            "let mut {left} = {} % 7;\n{}",
            self.expr(ty, 1),
            inner.looped(&head, &first, depth)
        )
    }

    /// A loop over a range that may be huge, which a count ends.
    fn counted_loop(&self, depth: u32) -> String {
        let (count, i, ty) = (self.fresh("c"), self.fresh("i"), self.int_ty());
        let range = self.pick(&["$e$(.. ..=)$e", "0$(.. ..=)$e", "$e$(.. ..=)$t::MAX"]);
        let head = format!("for {i} in {}", self.fill(range, ty, 0));
        let first = format!(" {count} += 1; if {count} > 5 {{ break; }}");
        let inner = self.inside(&[(i, ty).into()], &[]);
        format!(
            "let mut {count} = 0;\n{}",
            inner.looped(&head, &first, depth)
        )
    }

    pub fn binding(&mut self, is_mutable: bool) -> String {
        let (ty, old) = (self.ty(), self.pick(&self.vars).name);
        let name = if old.starts_with('x') && self.chance(30) {
            old
        } else {
            self.fresh("x")
        };
        let depth = self.below(self.whole.depth as usize + 1) as u32;
        // A variable with no value yet must not hide one that its value uses.
        let is_new = self.vars.iter().all(|var| var.name != name);
        let form = match self.below(12) {
            0 if is_new => "let $binding: $t; if $bool { $name = $e; } else { $name = $e; }",
            1 if is_new => "let $binding; $name = $e;",
            2 => "let $binding: $t = $bare;",
            3..6 => "let $binding: $t = $e;",
            _ => "let $binding = $e;",
        };
        let binding = if is_mutable { "mut $name" } else { "$name" };
        let text = self.fill(
            &form.replace("$binding", binding).replace("$name", &name),
            ty,
            depth,
        );
        self.declare(Variable {
            name,
            ty,
            is_mutable,
        });
        text
    }

    fn table(&mut self) -> String {
        let (name, ty) = (self.fresh("r"), self.pick(&self.whole.signature.arrays));
        let len = self.pick(&[1, 2, 3, 4, 8, 20]);
        let text = format!("let mut {name} = [{}; {len}];", self.expr(ty, 0));
        self.tables.push(((name, ty).into(), len));
        text
    }

    /// A change to a mutable variable, if there is one.
    pub fn update(&self) -> Option<String> {
        let vars: Vec<_> = self.vars.iter().filter(|var| var.is_mutable).collect();
        let [a, b] = (!vars.is_empty()).then(|| [self.pick(&vars), self.pick(&vars)])?;
        Some(match self.below(10) {
            0 if a.name != b.name => {
                let (first, second) = (cast(b.name.clone(), b.ty, a.ty), self.expr(b.ty, 0));
                format!("({}, {}) = ({first}, {second});", a.name, b.name)
            }
            // The type of the loop's variable comes only from its use.
            1 if a.ty.is_int() => self.fill(
                &format!("for k in 0..3 {{ {} += k * $e; }}", a.name),
                a.ty,
                0,
            ),
            _ => self.assignment(&a.name, a.ty, false),
        })
    }

    fn store(&self) -> String {
        let (array, ty) = self.pick(&self.arrays[2..]);
        self.assignment(&self.fill(&format!("{array}[$index]"), ty, 1), ty, false)
    }

    /// `is_once` says that no loop comes back to the place.
    fn assignment(&self, place: &str, ty: Ty, is_once: bool) -> String {
        let is_free = !ty.is_float() || is_once || self.whole.is_strict;
        let form = self.form(&[
            (true, ANY),
            (is_free, FREE),
            (is_free && ty != BOOL, SUMS),
            (!ty.is_float(), BITS),
            (ty.is_int(), INTEGERS),
            (ty.is_float(), FLOATS),
        ]);
        self.fill(&form.replace("$place", place), ty, self.whole.depth)
    }
}
