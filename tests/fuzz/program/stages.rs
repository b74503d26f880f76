//! The kinds of stage. Each gives `None` if its source has a shape that does not suit it.

use super::{AXES, Builder, Dim, Floats, Tensor, axes, with};

type Stage = fn(&mut Builder, &Tensor) -> Option<()>;

macro_rules! stages {
    ($($name:ident),+) => { &[$((stringify!($name), Builder::$name)),+] };
}

/// The commoner ones are repeated.
pub(super) const STAGES: &[(&str, Stage)] = stages![
    map,
    map,
    map,
    simple_map,
    rearrange,
    stencil,
    stencil,
    pad,
    mask,
    triangle,
    in_part,
    reduce,
    reduce,
    matmul,
    matmul,
    window,
    quantized,
    argmax,
    gather,
    update_in_place,
    scan,
    scatter
];

impl Builder {
    fn map(&mut self, source: &Tensor) -> Option<()> {
        let (axes, dim) = (source.axes(), self.rng.usize(..source.shape.len()));
        let shared = if self.chance(2) {
            dim..dim + 1
        } else {
            0..axes.len()
        };
        let other = self.operand(&source.shape[shared.clone()]);
        let (a, b, two) = (
            self.read(source, &axes),
            self.read(&other, &axes[shared]),
            self.number(2),
        );
        let value = match self.rng.u8(..11) {
            0 => format!("{a} * {two}"),
            1 => format!("{a}.max({two})"),
            2 | 3 => format!("{a} + {b}"),
            4 => format!("{a} * {b} - {a}"),
            5 => format!("if {a} > {b} {{ {a} }} else {{ {two} }}"),
            6 => format!("if {} % 3 == 1 {{ {a} }} else {{ {b} }}", axes[dim]),
            7 => format!("{{ let v = {a} + {two}; v * v }}"),
            8 => format!("{a} * {b}"),
            9 => format!("{a} * {a} - {b} * {b}"),
            _ => format!("{a} + ({} as {})", axes[dim], self.elem),
        };
        self.compute(
            &source.shape,
            if value.contains(" * ") {
                4000
            } else {
                source.magnitude.max(other.magnitude) + 30
            },
            &value,
        )
    }

    /// Takes integers as bytes, and computes with them in a temporary that could be narrower.
    fn quantized(&mut self, source: &Tensor) -> Option<()> {
        let (elem, last) = (self.elem, source.shape.len() - 1);
        if self.is_float() || elem == "u8" {
            return None;
        }
        let byte = |rng: &mut fastrand::Rng, value: String| match rng.u8(..4) {
            0 => format!("({value} as u8 as {elem})"),
            1 => format!("({value} as i8 as {elem})"),
            2 => format!("({value} as u8 as {elem} - 128)"),
            _ => format!("(({value} & 15) - 8)"),
        };
        if self.chance(2) {
            let columns = self.dim(source.shape.len() == 3);
            let weights = self.operand(&[source.shape[last], columns]);
            let a = byte(&mut self.rng, source.at(&with(&source.axes(), last, "k")));
            let b = byte(&mut self.rng, weights.at(&["k".into(), AXES[last].into()]));
            let shape = with(&source.shape, last, columns);
            return self.accumulate(&shape, &source.shape[last..], &format!("{a} * {b}"));
        }
        let other = self.operand(&source.shape);
        let [a, b] = [source, &other].map(|it| byte(&mut self.rng, it.here()));
        let value = match self.rng.u8(..6) {
            0 => format!("({a} + {b} + 1) >> 1"),
            1 => format!("({a} - {b}).abs()"),
            2 => format!("({a} + {b}).clamp(0, 255)"),
            3 => format!("({a} * {b} + 127) / 255"),
            4 => format!("({a} * 29000 + 16384) >> 15"),
            _ => format!("({a} ^ {b}).count_ones() as {elem}"),
        };
        self.compute(&source.shape, 4000, &value)
    }

    /// Transposes, mirrors, resamples or flattens.
    fn rearrange(&mut self, source: &Tensor) -> Option<()> {
        let (mut shape, mut indices, at) = (
            source.shape.clone(),
            source.axes(),
            self.rng.usize(..source.shape.len()),
        );
        let (axis, dim) = (AXES[at], shape[at]);
        match (self.rng.u8(..6), dim) {
            (0 | 1, _) if at > 0 => {
                shape.swap(0, at);
                indices.swap(0, at);
            }
            (2, _) => indices[at] = format!("{dim} - 1 - {axis}"),
            (3, Dim(None, len @ ..10)) => {
                (shape[at], indices[at]) = (Dim(None, len * 2), format!("{axis} / 2"))
            }
            (4, Dim(None, len @ 2..)) => {
                (shape[at], indices[at]) = (Dim(None, len / 2), format!("{axis} * 2 + 1"))
            }
            (5, _) if let [Dim(None, rows), Dim(None, len)] = shape[..] => {
                (shape, indices) = (
                    vec![Dim(None, rows * len)],
                    vec![format!("i / {len}"), format!("i % {len}")],
                );
            }
            _ => return None,
        }
        self.compute(&shape, source.magnitude, &source.at(&indices))
    }

    /// Three taps along one dimension, which either shrinks or has a border.
    fn stencil(&mut self, source: &Tensor) -> Option<()> {
        let at = self.rng.usize(..source.shape.len());
        let (axis, Dim(size, len)) = (AXES[at], source.shape[at]);
        let shrinks = len >= 2 + i64::from(size.is_none()) && !self.chance(4);
        let taps = match shrinks {
            true => [axis.into(), format!("{axis} + 1"), format!("{axis} + 2")],
            false if self.chance(2) => {
                let dim = source.shape[at];
                let borders = [
                    format!("({axis} - 1).rem_euclid({dim})"),
                    format!("({axis} + 2) % ({dim})"),
                    format!("({axis} - 2).abs().min({dim} - 1)"),
                    format!("(2 * {axis} - 1).clamp(0, {dim} - 1)"),
                    format!("({axis} as i32 + 3).min(({dim}) as i32 - 1) as usize"),
                    format!("if {axis} + 1 == {dim} {{ 0 }} else {{ {axis} + 1 }}"),
                ];
                [(); 3].map(|()| borders[self.rng.usize(..borders.len())].clone())
            }
            false => [
                format!("({axis} - 1).max(0)"),
                axis.into(),
                format!("({axis} + 1).min({} - 1)", source.shape[at]),
            ],
        };
        let [a, b, c] = taps.map(|tap| self.read(source, &with(&source.axes(), at, tap)));
        self.compute(
            &with(&source.shape, at, Dim(size, len - 2 * i64::from(shrinks))),
            source.magnitude * 3,
            &format!("{a} - {b} + {c}"),
        )
    }

    fn pad(&mut self, source: &Tensor) -> Option<()> {
        let at = self.rng.usize(..source.shape.len());
        let (axis, dim @ Dim(size, len)) = (AXES[at], source.shape[at]);
        let inside = source.at(&with(&source.axes(), at, format!("{axis} - 1")));
        let value = format!(
            "if 1 <= {axis} && {axis} < {dim} + 1 {{ {inside} }} else {{ {} }}",
            self.number(0)
        );
        self.compute(
            &with(&source.shape, at, Dim(size, len + 2)),
            source.magnitude,
            &value,
        )
    }

    /// Keeps a triangle or a band of the last dimension and another.
    fn mask(&mut self, source: &Tensor) -> Option<()> {
        let last = source.shape.len().checked_sub(2)? + 1;
        let (row, column, by) = (AXES[self.rng.usize(..last)], AXES[last], self.rng.i64(0..3));
        let test = match self.rng.u8(..4) {
            0 => format!("{column} > {row} - {by}"),
            1 => format!("{column} <= {row} && {row} - {column} < {by} + 2"),
            _ => format!("{column} <= {row} + {by}"),
        };
        let (kept, zero) = (source.here(), self.number(0));
        let value = format!("if {test} {{ {kept} }} else {{ {zero} }}");
        self.compute(&source.shape, source.magnitude, &value)
    }

    /// A product that takes only a part of each row, which moves with the row.
    fn triangle(&mut self, source: &Tensor) -> Option<()> {
        let last = source.shape.len().checked_sub(2)? + 1;
        let (row, length) = (AXES[self.rng.usize(..last)], source.shape[last]);
        let columns = self.dim(last == 2);
        let weights = self.operand(&[length, columns]);
        let first = match self.chance(3) {
            true => format!("({row} - 2).max(0)"),
            false => "0".into(),
        };
        let a = self.read(source, &with(&source.axes(), last, "k"));
        let b = self.read(&weights, &["k".into(), AXES[last].into()]);
        let fold = if self.floats == Floats::Unsummed {
            "max"
        } else {
            "sum"
        };
        let value = format!("({first}..({row} + 1).min({length})).map(|k| {a} * {b}).{fold}()");
        self.compute(&with(&source.shape, last, columns), 1 << 22, &value)
    }

    /// Writes only some elements of a new tensor. In a temporary, the others are zero.
    fn in_part(&mut self, source: &Tensor) -> Option<()> {
        let (target, mut over) = (
            self.result(&source.shape, source.magnitude.max(3)),
            source.shape.clone(),
        );
        let mut body = format!("{} = {};", target.here(), source.here());
        match &mut over[self.rng.usize(..source.shape.len())] {
            Dim(_, len @ 2..) if self.chance(2) => *len -= 1,
            _ => body = format!("if i % 3 != 1 {{ {body} }}"),
        }
        self.block(&target, &over, &[], "", &body);
        Some(())
    }

    /// Adds a reduction of `term` over the axes `k` and `r`.
    fn accumulate(&mut self, shape: &[Dim], reduce: &[Dim], term: &str) -> Option<()> {
        let bias = self.chance(6).then(|| self.operand(shape));
        let target = self.result(shape, 1 << 22);
        let total = target.here();
        let forms = if self.floats == Floats::Unsummed {
            4
        } else {
            10
        };
        let (start, update) = match self.rng.u8(..forms) {
            0 | 1 => (1, format!("{total}.max({term})")),
            2 => (2, format!("({term}).min({total})")),
            3 if self.floats != Floats::Whole => (0, format!("{total} * 0.3 + {term}")),
            3 if !self.is_float() => (1, format!("{total} * ({term} | {})", self.number(1))),
            4 if self.floats == Floats::Strict => (1, format!("{total} * (1.0 + {term} / 999.0)")),
            4 if !self.is_float() => (0, format!("{total} * {} + {term}", self.number(3))),
            5 => (3, format!("{total} - {term}")),
            _ => (0, format!("{total} + {term}")),
        };
        let start = bias.map_or(self.number(start), |bias| self.read(&bias, &bias.axes()));
        let init = match self.chance(12) {
            true => String::new(),
            false => format!("{total} = {start};"),
        };
        self.block(
            &target,
            shape,
            reduce,
            &init,
            &format!("{total} = {update};"),
        );
        Some(())
    }

    /// The shape that is left when `count` dimensions from `at` on are reduced, and the indices to read.
    fn reduced(source: &Tensor, at: usize, count: usize) -> (Vec<Dim>, Vec<String>) {
        let shape = [&source.shape[..at], &source.shape[at + count..]].concat();
        let mut indices = axes(shape.len());
        indices.splice(at..at, ["k", "r"][..count].iter().map(ToString::to_string));
        (
            if shape.is_empty() {
                vec![Dim(None, 1)]
            } else {
                shape
            },
            indices,
        )
    }

    fn reduce(&mut self, source: &Tensor) -> Option<()> {
        let at = self.rng.usize(..source.shape.len());
        let count = 1 + usize::from(at + 1 < source.shape.len() && self.chance(3));
        let (shape, indices) = Self::reduced(source, at, count);
        self.accumulate(
            &shape,
            &source.shape[at..at + count],
            &self.read(source, &indices),
        )
    }

    fn matmul(&mut self, source: &Tensor) -> Option<()> {
        let (last, columns) = (source.shape.len() - 1, self.dim(source.shape.len() == 3));
        let weights = self.operand(&[source.shape[last], columns]);
        let term = format!(
            "{} * {}",
            self.read(source, &with(&source.axes(), last, "k")),
            self.read(&weights, &["k".into(), AXES[last].into()])
        );
        self.accumulate(
            &with(&source.shape, last, columns),
            &source.shape[last..],
            &term,
        )
    }

    /// A convolution or a pooling, of width three.
    fn window(&mut self, source: &Tensor) -> Option<()> {
        let at = self.rng.usize(..source.shape.len());
        let (dim, stride) = match source.shape[at] {
            Dim(None, len @ 5..) if self.chance(2) => (Dim(None, (len - 1) / 2), " * 2"),
            Dim(size, len) if len >= 2 + i64::from(size.is_none()) => (Dim(size, len - 2), ""),
            _ => return None,
        };
        let term = self.read(
            source,
            &with(&source.axes(), at, format!("{}{stride} + k", AXES[at])),
        );
        self.accumulate(&with(&source.shape, at, dim), &[Dim(None, 3)], &term)
    }

    /// Ties go to the smaller index, or to whichever came first.
    fn argmax(&mut self, source: &Tensor) -> Option<()> {
        let at = self.rng.usize(..source.shape.len());
        let (shape, indices) = Self::reduced(source, at, 1);
        let (place, target) = (
            self.tensor(&shape, "i64", 0, false),
            self.result(&shape, source.magnitude),
        );
        let (x, best, index, k) = (
            source.at(&indices),
            target.here(),
            place.here(),
            "(k as i64)",
        );
        let takes = if self.chance(2) {
            format!("{x} > {best}")
        } else {
            format!("{x} > {best} || {x} == {best} && {k} < {index}")
        };
        let body = format!(
            "let a = select({takes}, {k}, {index}); let b = select({takes}, {x}, {best}); {index} = a; {best} = b;"
        );
        self.block(
            &target,
            &shape,
            &source.shape[at..=at],
            &format!("{index} = 0; {best} = {};", self.number(0)),
            &body,
        );
        Some(())
    }

    fn index_input(&mut self, len: Dim, limit: Dim) -> Tensor {
        let elem = self.rng.choice(["i32", "i64"]).unwrap();
        let input = self.input(&[len], elem);
        self.indices.push((input.name.clone(), limit));
        input
    }

    fn gather(&mut self, source: &Tensor) -> Option<()> {
        let (at, len) = (self.rng.usize(..source.shape.len()), self.dim(true));
        let index = self
            .index_input(len, source.shape[at])
            .at(&[AXES[at].into()]);
        self.compute(
            &with(&source.shape, at, len),
            source.magnitude,
            &source.at(&with(&source.axes(), at, index)),
        )
    }

    /// Changes a tensor that earlier stages may have read. All of its axes claim to be spatial.
    fn overwrite(&mut self, target: &Tensor, over: &[Dim], body: &str) -> Option<()> {
        let known = self
            .tensors
            .iter_mut()
            .find(|tensor| tensor.name == target.name)?;
        (known.magnitude, known.is_output) = (1 << 22, known.is_output || known.is_input);
        self.block(target, over, &[], "", body);
        Some(())
    }

    fn update_in_place(&mut self, source: &Tensor) -> Option<()> {
        let axes = source.axes();
        let addend = match self.floats {
            Floats::Whole => self.number(1),
            _ => format!("{} * 0.3", self.input(&source.shape, self.elem).here()),
        };
        let store = format!(
            "{} = {} + {addend};",
            source.here(),
            self.read(source, &axes)
        );
        let body = if self.chance(3) {
            format!(
                "if i <= {} + 1 && i != 2 {{ {store} }}",
                axes[axes.len() - 1]
            )
        } else {
            store
        };
        self.overwrite(source, &source.shape, &body)
    }

    fn scan(&mut self, source: &Tensor) -> Option<()> {
        let (axes, at) = (source.axes(), self.rng.usize(..source.shape.len()));
        let mut before = with(&axes, at, format!("{} - 1", AXES[at]));
        // A diagonal dependence allows some orders of the loops and not others.
        if at + 1 < axes.len() && self.chance(2) {
            before[at + 1] = format!("({} + 1).min({} - 1)", AXES[at + 1], source.shape[at + 1]);
        }
        let body = format!(
            "if {} > 0 {{ {} = {} - {}; }}",
            AXES[at],
            source.here(),
            self.read(source, &axes),
            self.read(source, &before)
        );
        self.overwrite(source, &source.shape, &body)
    }

    fn scatter(&mut self, source: &Tensor) -> Option<()> {
        let (axes, len) = (source.axes(), Dim(None, self.rng.i64(1..6)));
        let index = self.index_input(source.shape[0], len).at(&axes[..1]);
        if self.chance(2) {
            self.result(&[len], 0);
        } else {
            self.compute(&[len], 0, &self.number(0))?;
        }
        let adds = self.floats != Floats::Unsummed && self.chance(2);
        let (target, operator) = (self.tensors.last()?.clone(), if adds { "+=" } else { "=" });
        self.overwrite(
            &target,
            &source.shape,
            &format!(
                "{} {operator} {};",
                target.at(&[index]),
                self.read(source, &axes)
            ),
        )
    }

    /// What the fuzzer's tensor intrinsics compute.
    fn simple_map(&mut self, source: &Tensor) -> Option<()> {
        let (other, axes) = (self.operand(&source.shape), source.axes());
        let (a, b) = (self.read(source, &axes), self.read(&other, &axes));
        let value = if self.chance(2) {
            format!("{a} + {b}")
        } else {
            format!("{a} * {}", self.number(2))
        };
        self.compute(
            &source.shape,
            2 * source.magnitude.max(other.magnitude),
            &value,
        )
    }
}
