//! Writes an outline as a program, with small changes that often forbid what the outline allowed.
//!
//! Every loop variable stays `margin` away from both ends of its size, so an offset up to that is in bounds.

use fastrand::Rng;

use super::outline::{ARRAYS, Array, Loop, Node};
use crate::program::Floats;

pub struct Speller {
    pub rng: Rng,
    pub elem: &'static str,
    pub floats: Floats,
    /// Whether a matrix is a vector, indexed as `i * N + j`.
    pub is_flat: bool,
    pub margin: i64,
    /// Each thing that can be changed is, one time in so many.
    pub odds: u32,
    /// The loop variables in scope, each with its size.
    pub vars: Vec<(char, char)>,
}

impl Speller {
    fn changes(&mut self) -> bool {
        self.rng.u32(..self.odds) == 0
    }

    fn changes_seldom(&mut self) -> bool {
        self.changes() && self.rng.u8(..3) == 0
    }

    /// Some variable in scope that runs over `size`.
    fn var_over(&mut self, size: char) -> Option<char> {
        let vars = self.vars.iter().filter(|(_, own)| *own == size);
        self.rng
            .choice(vars.map(|(var, _)| *var).collect::<Vec<_>>())
    }

    fn size_of(&self, bound: &str) -> Option<char> {
        let name = bound.chars().next()?;
        let var = self.vars.iter().rfind(|(var, _)| *var == name);
        var.map(|(_, size)| *size)
    }

    /// The lines of `nodes`, of which two may have changed places.
    pub fn sequence(&mut self, nodes: &[Node]) -> Vec<String> {
        let mut nodes = nodes.to_vec();
        let defines = |node: &Node| matches!(node, Node::Line(line) if line.starts_with("let"));
        for at in 1..nodes.len() {
            if !defines(&nodes[at - 1]) && self.changes_seldom() {
                nodes.swap(at - 1, at);
            }
        }
        let lines = |node: &Node| match node {
            Node::Line(line) => vec![self.statement(line)],
            Node::Loop(inner) => self.repeat(inner.clone()),
        };
        nodes.iter().flat_map(lines).collect()
    }

    fn repeat(&mut self, mut outer: Loop) -> Vec<String> {
        if let [Node::Loop(inner)] = &mut outer.body[..]
            && !inner.from.contains(outer.var)
            && !inner.to.contains(outer.var)
            && self.changes()
        {
            std::mem::swap(&mut outer.var, &mut inner.var);
            std::mem::swap(&mut outer.from, &mut inner.from);
            std::mem::swap(&mut outer.to, &mut inner.to);
        }
        let var = outer.var;
        let size = (self.size_of(&outer.to)).unwrap_or_else(|| outer.to.parse().unwrap());
        let (from, to) = self.bounds(&outer, size);
        self.vars.push((var, size));
        let mut body = self.sequence(&outer.body);
        if self.changes_seldom() {
            let exit = format!("if {} {{ break; }}", self.rare_condition(var, size));
            body.insert(if self.rng.bool() { 0 } else { body.len() }, exit);
        }
        self.vars.pop();
        let head = match self.changes().then(|| self.rng.u8(..6)) {
            Some(0 | 1) => format!("for {var} in ({from}..{to}).rev()"),
            Some(2) => format!("for {var} in ({from}..{to}).step_by(2)"),
            Some(3) => {
                body.push(format!("{var} += 1;"));
                format!("let mut {var} = {from}; while {var} < {to}")
            }
            _ if let Some(last) = to.strip_suffix(" + 1") => {
                format!("for {var} in {from}..={last}")
            }
            _ => format!("for {var} in {from}..{to}"),
        };
        braced(&head, body)
    }

    /// The ends of a loop over `size`, which may become triangular, rectangular, banded or shorter.
    fn bounds(&mut self, inner: &Loop, size: char) -> (String, String) {
        let (first, end) = (self.margin.to_string(), plus(size, -self.margin));
        let [mut from, mut to] = [&inner.from, &inner.to].map(|bound| match bound.as_str() {
            "0" => first.clone(),
            "N" | "M" => end.clone(),
            _ => bound.replace('+', " + "),
        });
        if self.changes() {
            from = match (self.rng.u8(..5), self.var_over(size)) {
                (0 | 1, Some(var)) => plus(var, self.rng.i64(0..=2)),
                (2, Some(var)) => format!("({var} - 9).max({first})"),
                (3, _) => plus(from, 1),
                _ => first,
            };
        }
        if self.changes() {
            to = match (self.rng.u8(..5), self.var_over(size)) {
                (0 | 1, Some(var)) => plus(var, self.rng.i64(-1..=1)),
                (2, Some(var)) => format!("({var} + 9).min({end})"),
                (3, _) => plus(to, -1),
                _ => end,
            };
        }
        (from, to)
    }

    /// Only inputs decide a branch, since a sum in another order could tip it.
    fn rare_condition(&mut self, var: char, size: char) -> String {
        let input = if size == 'N' { 'z' } else { 'w' };
        match self.rng.bool() {
            true => format!("{var} > 9 && {input}[{var}] > alpha"),
            false => format!("{var} * 4 > {size} * steps"),
        }
    }

    fn statement(&mut self, line: &str) -> String {
        let is_branch = line.starts_with("if");
        let is_update = !is_branch && !line.starts_with("let");
        let mut text = String::new();
        for part in line.split_inclusive(']') {
            let Some(open) = part.find('[') else {
                text += part;
                continue;
            };
            let (before, name) = part[..open].split_at(open - 1);
            let indices = part[open + 1..part.len() - 1].split(',').collect();
            let is_target = text.is_empty() && before.is_empty() || before.contains('{');
            let may_change = !is_branch || self.floats != Floats::Close;
            text = text + before + &self.element(name, indices, is_target, may_change);
        }
        if let Some((target, divisor)) = text.split_once(" /= ") {
            text = match self.floats {
                _ if !self.is_float() => format!("{target} /= ({divisor} & 3) + 1"),
                Floats::Whole => format!("{target} -= {divisor}"),
                _ => format!("{target} /= 1.0 + {divisor}"),
            };
        }
        if is_update && self.changes_seldom() {
            let (old, new) = [("+=", "="), ("-=", "="), (" * ", " + ")][self.rng.usize(..3)];
            text = text.replacen(old, new, 1);
        }
        let half = match self.floats {
            _ if !self.is_float() => "3",
            Floats::Whole => "2",
            _ => "0.3",
        };
        let text = (text.replace('T', self.elem))
            .replace("ZERO", &format!("0_{}", self.elem))
            .replace("HALF", &format!("{half}_{}", self.elem));
        match is_update && self.changes_seldom() {
            true => format!("if {} {{ {text}; }}", self.guard()),
            false if is_branch => text,
            false => text + ";",
        }
    }

    fn is_float(&self) -> bool {
        self.elem.starts_with('f')
    }

    fn guard(&mut self) -> String {
        let [(a, size), (b, _)] = [(); 2].map(|()| self.vars[self.rng.usize(..self.vars.len())]);
        match self.rng.u8(..4) {
            0 if a != b => format!("{a} != {b}"),
            1 if a != b => format!("{a} <= {b}"),
            2 => format!("{a} % 3 != 1"),
            _ => format!("{}[{a}] > alpha", if size == 'N' { 'z' } else { 'w' }),
        }
    }

    /// An element, perhaps of another array of its shape, or at another place.
    fn element(
        &mut self,
        name: &str,
        indices: Vec<&str>,
        is_target: bool,
        may_change: bool,
    ) -> String {
        let is_named = |array: &&Array| name.starts_with(array.name);
        let mut array = ARRAYS.iter().find(is_named).unwrap();
        if may_change && self.changes() {
            let suits =
                |other: &&Array| other.shape == array.shape && (other.is_written || !is_target);
            let others: Vec<&Array> = ARRAYS.iter().filter(suits).collect();
            array = self.rng.choice(others).unwrap();
        }
        let index = |(text, size): (&&str, char)| {
            let (var, offset) = text.split_at(1);
            let (var, offset) = (var.parse().unwrap(), offset.parse().unwrap_or(0));
            match may_change && self.size_of(text).is_some() && self.changes() {
                true => self.changed_index(var, size),
                false => plus(var, offset),
            }
        };
        let indices: Vec<String> = indices.iter().zip(array.shape.chars()).map(index).collect();
        let name = array.name;
        match &indices[..] {
            [row, column] if self.is_flat => {
                format!("{name}[({row}) * {} + {column}]", &array.shape[1..])
            }
            [row, column] => format!("{name}[[{row}, {column}]]"),
            _ => format!("{name}[{}]", indices[0]),
        }
    }

    fn changed_index(&mut self, var: char, size: char) -> String {
        // One more leaves the buffer or, if that is flat, may run into the next row.
        let strays = self.rng.u8(..if self.is_flat { 4 } else { 24 }) == 0;
        let reach = self.margin + i64::from(strays);
        match self.rng.u8(..8) {
            0 => format!("{size} - 1 - {var}"),
            1..4 => self.var_over(size).unwrap_or(var).to_string(),
            _ => plus(var, self.rng.i64(-reach..=reach)),
        }
    }
}

fn plus(base: impl std::fmt::Display, offset: i64) -> String {
    match offset {
        0 => base.to_string(),
        1.. => format!("{base} + {offset}"),
        _ => format!("{base} - {}", -offset),
    }
}

/// `head { body }`, as lines.
pub fn braced(head: &str, body: Vec<String>) -> Vec<String> {
    let body = body.into_iter().map(|line| format!("    {line}"));
    let lines = std::iter::once(format!("{head} {{")).chain(body);
    lines.chain(["}".into()]).collect()
}
