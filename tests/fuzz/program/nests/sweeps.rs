//! Random single loops of several statements, with offsets, carried scalars, branches and exits.
//!
//! They use `x`, `y` and `z`, and `steps` as an offset or a stride that is known only at run time.

use fastrand::Rng;

use super::spell::braced;
use crate::program::Floats;

/// The loop keeps this far from both ends of its arrays, so most indices are in bounds.
const MARGIN: i64 = 4;

pub struct Sweep {
    pub rng: Rng,
    pub elem: &'static str,
    pub floats: Floats,
}

impl Sweep {
    pub fn lines(&mut self) -> Vec<String> {
        let (one, two) = (self.number(1), self.number(2));
        let mut lines = vec![
            format!("let (mut s, mut last, mut top, mut kept) = ({one}, {two}, {one}, {two});"),
            "let (mut at, mut count, mut before, mut next) = (-1, 0, 0, 0);".into(),
        ];
        let body = (0..self.rng.usize(1..=4)).flat_map(|_| self.statement(2));
        let mut body: Vec<String> = body.collect();
        if self.rng.u8(..5) == 0 {
            let exit = self.pick(&["break", "break", "return"]);
            let exit = format!(
                "if {} && {} && {} {{ {exit}; }}",
                self.test(),
                self.test(),
                self.test()
            );
            body.insert(if self.rng.bool() { 0 } else { body.len() }, exit);
        }
        let range = format!("{MARGIN}..N - {MARGIN}");
        lines.extend(match self.rng.u8(..10) {
            0 => braced(&format!("for i in ({range}).rev()"), body),
            1 => braced(&format!("for i in steps + {MARGIN}..N - {MARGIN}"), body),
            2 => {
                body.push("i += 1;".into());
                let also = if self.rng.bool() {
                    format!(" && z[i] + z[i + 1] != {two}")
                } else {
                    String::new()
                };
                braced(
                    &format!("let mut i = {MARGIN}; while i < N - {MARGIN}{also}"),
                    body,
                )
            }
            _ => braced(&format!("for i in {range}"), body),
        });
        let elem = self.elem;
        let results = [
            "x[0] = s; x[1] = last; x[2] = top; y[0] = kept;".into(),
            format!(
                "y[1] = at as {elem}; y[2] = count as {elem}; y[3] = (before + next) as {elem};"
            ),
        ];
        lines.extend(braced(&format!("if N >= {MARGIN}"), results.into()));
        // Only its own loop makes it long, however deep its branches are.
        let flat = |line: &String| format!("    {}", line.trim_start());
        [
            vec!["{".into()],
            lines.iter().map(flat).collect(),
            vec!["}".into()],
        ]
        .concat()
    }

    fn pick(&mut self, choices: &[&'static str]) -> &'static str {
        choices[self.rng.usize(..choices.len())]
    }

    fn number(&self, value: u8) -> String {
        format!("{value}_{}", self.elem)
    }

    fn index(&mut self) -> &'static str {
        match self.rng.u8(..10) {
            0..5 => "i",
            5..8 => self.pick(&[
                "i + 1", "i - 1", "i - 1", "i + 2", "i - 2", "i + 4", "i - 4",
            ]),
            _ => self.pick(&[
                "i + steps",
                "i - steps",
                "i + steps",
                "i * steps / 3",
                "N - 1 - i",
                "N / 2",
                "0",
                "i / 2",
                "before",
                "next",
                "count",
                "(i + 16).min(N - 1)",
                "(z[i] as i64).max(0).min(3) + i",
                "i + 5",
            ]),
        }
    }

    fn operand(&mut self) -> String {
        match self.rng.u8(..16) {
            0 => self.pick(&["last", "last", "s", "top", "alpha"]).into(),
            1 => format!("((i % 3) as {})", self.elem),
            _ => format!("{}[{}]", self.pick(&["x", "y", "z", "z"]), self.index()),
        }
    }

    fn value(&mut self) -> String {
        let (a, b) = (self.operand(), self.operand());
        match self.rng.u8(..12) {
            0..3 => a,
            3..6 => format!("{a} + {b}"),
            6 => format!("{a} - {b}"),
            7 => format!("{a}.max({b})"),
            8 => format!("(if {} {{ {a} }} else {{ {b} }})", self.test()),
            // Costly enough to be worth vectors beside a recurrence.
            9 if self.floats == Floats::Strict => {
                format!("{a} + (z[i].abs().sqrt() / (z[i + 1] + 3.0)).abs().sqrt()")
            }
            9 if !self.elem.starts_with('f') => {
                format!("{a} + (z[i] * z[i] / 3 + z[i - 1] / 5 + z[i + 1] % 7) / 3")
            }
            _ => format!("{a} * z[i]"),
        }
    }

    fn test(&mut self) -> String {
        let order = self.pick(&["<", "<=", ">", ">="]);
        match self.rng.u8(..8) {
            0 => self
                .pick(&[
                    "i < N / 2",
                    "i % 2 == 0",
                    "i > steps + 9",
                    "i + steps < N - 9",
                ])
                .into(),
            1..4 => format!("{} {order} {}", self.operand(), self.number(0)),
            _ => format!("{} {order} {}", self.operand(), self.operand()),
        }
    }

    fn statement(&mut self, depth: u8) -> Vec<String> {
        let (value, array) = (self.value(), self.pick(&["x", "y"]));
        let order = self.pick(&["<", "<=", ">", ">="]);
        vec![match self.rng.u8(..24) {
            0..7 => format!("{array}[{}] = {value};", self.index()),
            7..9 => format!("{array}[{}] += {value};", self.index()),
            9 | 10 => format!("s {} {value};", self.pick(&["+=", "-="])),
            11 | 12 => format!("last = {value};"),
            13 => format!("top = top.max({value});"),
            14 | 15 => {
                let also = self.pick(&["", "at = i;", "at = i; kept = z[i - 1];", "kept = y[i];"]);
                format!("let v = {value}; if v {order} top {{ top = v; {also} }}")
            }
            16 => self
                .pick(&[
                    "before = i;",
                    "before = next; next = i;",
                    "next += 1;",
                    "count += 1;",
                ])
                .into(),
            17 => format!(
                "if {} {{ {array}[count] = {value}; count += 1; }}",
                self.test()
            ),
            18 => format!("if {} {{ kept = {value}; at = i; }}", self.test()),
            19 => format!("s += z[i]; {array}[i] = s;"),
            _ if depth == 0 => format!("{array}[i] = {value};"),
            _ => {
                let mut lines = braced(&format!("if {}", self.test()), self.statement(depth - 1));
                if self.rng.bool() {
                    lines.extend(braced("else", self.statement(depth - 1)));
                }
                return lines;
            }
        }]
    }
}
