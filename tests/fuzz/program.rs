//! Random pipelines, as text: maps, stencils, reductions, gathers, scans and updates in place.
//!
//! Floats stay small whole numbers and integers wrap, so every order of a reduction gives the same bits.

use std::fmt::{self, Write};

use fastrand::Rng;

pub type Sizes = Vec<(&'static str, i64)>;

pub struct Program {
    pub text: String,
    /// Values of the sizes to run with: awkward ones first, then empty and single ones.
    pub sizes: Vec<Sizes>,
    /// The inputs that hold indices, and what they index.
    indices: Vec<(String, Dim)>,
}

/// An extent: a constant, plus perhaps a size.
#[derive(Clone, Copy, PartialEq)]
struct Dim(Option<&'static str>, i64);

#[derive(Clone)]
struct Tensor {
    name: String,
    elem: &'static str,
    shape: Vec<Dim>,
    /// No float in it is larger than this.
    magnitude: i64,
    is_input: bool,
    is_output: bool,
}

struct Builder {
    rng: Rng,
    elem: &'static str,
    is_symbolic: bool,
    tensors: Vec<Tensor>,
    indices: Vec<(String, Dim)>,
    body: String,
}

const SIZES: [&str; 3] = ["N", "M", "K"];
const AXES: [&str; 3] = ["i", "j", "h"];
/// Larger values are clamped when they are read, which keeps sums of products exact in `f32`.
const READ_MAGNITUDE: i64 = 60;

type Stage = fn(&mut Builder, &Tensor) -> Option<()>;

const STAGES: &[Stage] = &[
    Builder::map,
    Builder::map,
    Builder::map,
    Builder::rearrange,
    Builder::stencil,
    Builder::stencil,
    Builder::pad,
    Builder::reduce,
    Builder::reduce,
    Builder::matmul,
    Builder::matmul,
    Builder::window,
    Builder::argmax,
    Builder::gather,
    Builder::update_in_place,
    Builder::scan,
    Builder::scatter,
];

impl Program {
    pub fn new(seed: u64, stages: &[u64]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let elem = rng
            .choice(["f32", "f32", "f32", "i32", "i32", "f64", "i64", "i16", "u8"])
            .unwrap();
        let (is_symbolic, is_narrow) = (rng.u8(..5) < 2, rng.u8(..3) == 0);
        let mut draw = |choices: &[i64]| {
            SIZES
                .map(|name| (name, choices[rng.usize(..choices.len())]))
                .to_vec()
        };
        let mut sizes = vec![
            draw(&[3, 5, 6, 7, 9, 13, 17]),
            draw(&[0, 1, 2, 4]),
            draw(&[0, 1, 8]),
        ];
        sizes.truncate(if is_symbolic { 3 } else { 1 });
        let mut builder = Builder {
            rng,
            elem,
            is_symbolic,
            tensors: Vec::new(),
            indices: Vec::new(),
            body: String::new(),
        };
        let rank = builder.rng.choice([1, 2, 2, 2, 3]).unwrap();
        let shape: Vec<Dim> = (0..rank).map(|_| builder.dim(rank == 3)).collect();
        builder.input(&shape, elem);
        stages.iter().for_each(|&seed| builder.stage(seed));
        Self {
            text: builder.finish(is_narrow),
            sizes,
            indices: builder.indices,
        }
    }

    /// What the elements of an input must stay below, if they are indices.
    pub fn index_limit(&self, input: &str, sizes: &Sizes) -> Option<i64> {
        let (_, Dim(size, constant)) = self.indices.iter().find(|(name, _)| name == input)?;
        Some(
            constant
                + sizes
                    .iter()
                    .find(|(name, _)| Some(*name) == *size)
                    .map_or(0, |found| found.1),
        )
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Dim(None, constant) => write!(f, "{constant}"),
            Dim(Some(size), 0) => write!(f, "{size}"),
            Dim(Some(size), constant) => write!(f, "{size} + {constant}"),
        }
    }
}

fn list(items: impl IntoIterator<Item: ToString>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

/// The plain axes of a tensor of this rank.
fn axes(rank: usize) -> Vec<String> {
    AXES[..rank].iter().map(ToString::to_string).collect()
}

fn with<T: Clone>(items: &[T], at: usize, item: impl Into<T>) -> Vec<T> {
    let mut items = items.to_vec();
    items[at] = item.into();
    items
}

impl Tensor {
    fn at(&self, indices: &[String]) -> String {
        format!("{}[[{}]]", self.name, list(indices))
    }

    fn axes(&self) -> Vec<String> {
        axes(self.shape.len())
    }

    /// The element at the plain axes.
    fn here(&self) -> String {
        self.at(&self.axes())
    }
}

impl Builder {
    fn chance(&mut self, one_in: u8) -> bool {
        self.rng.u8(..one_in) == 0
    }

    fn dim(&mut self, is_short: bool) -> Dim {
        if self.is_symbolic && !self.chance(3) {
            return Dim(self.rng.choice(SIZES), self.rng.choice([0, 0, 2]).unwrap());
        }
        let choices: &[i64] = if is_short {
            &[1, 2, 3, 4, 5, 7]
        } else {
            &[1, 3, 4, 6, 7, 8, 9, 12, 13, 16, 19, 33]
        };
        Dim(None, choices[self.rng.usize(..choices.len())])
    }

    fn is_float(&self) -> bool {
        self.elem.starts_with('f')
    }

    fn number(&self, value: u8) -> String {
        format!("{value}_{}", self.elem)
    }

    fn tensor(
        &mut self,
        shape: &[Dim],
        elem: &'static str,
        magnitude: i64,
        is_input: bool,
    ) -> Tensor {
        let name = format!("{}{}", if is_input { "x" } else { "t" }, self.tensors.len());
        let is_output = !is_input && self.chance(6);
        self.tensors.push(Tensor {
            name,
            elem,
            shape: shape.to_vec(),
            magnitude,
            is_input,
            is_output,
        });
        self.tensors[self.tensors.len() - 1].clone()
    }

    fn input(&mut self, shape: &[Dim], elem: &'static str) -> Tensor {
        self.tensor(shape, elem, 3, true)
    }

    fn result(&mut self, shape: &[Dim], magnitude: i64) -> Tensor {
        self.tensor(shape, self.elem, magnitude, false)
    }

    /// An earlier tensor of this shape, or a new input.
    fn operand(&mut self, shape: &[Dim]) -> Tensor {
        let is_data = |tensor: &&Tensor| !self.indices.iter().any(|(name, _)| *name == tensor.name);
        let suitable: Vec<Tensor> = self
            .tensors
            .iter()
            .filter(is_data)
            .filter(|tensor| tensor.shape == shape && tensor.elem == self.elem)
            .cloned()
            .collect();
        self.rng
            .choice(suitable)
            .filter(|_| !self.chance(4))
            .unwrap_or_else(|| self.input(shape, self.elem))
    }

    fn read(&self, tensor: &Tensor, indices: &[String]) -> String {
        let is_large = self.is_float() && tensor.magnitude > READ_MAGNITUDE;
        let (element, limit) = (tensor.at(indices), self.number(READ_MAGNITUDE as u8));
        if is_large {
            format!("{element}.min({limit}).max(-{limit})")
        } else {
            element
        }
    }

    fn stage(&mut self, seed: u64) {
        self.rng.seed(seed);
        let computed: Vec<Tensor> = self
            .tensors
            .iter()
            .filter(|tensor| !tensor.is_input && tensor.elem == self.elem)
            .cloned()
            .collect();
        let source = if self.chance(5) {
            self.rng.choice(computed)
        } else {
            computed.last().cloned()
        };
        let source = source.unwrap_or_else(|| self.tensors[0].clone());
        while STAGES[self.rng.usize(..STAGES.len())](self, &source).is_none() {}
    }

    /// Adds a loop nest around a block. Now and then its loops are shifted, or its hints are false.
    fn block(&mut self, target: &Tensor, spatial: &[Dim], reduce: &[Dim], init: &str, body: &str) {
        let spatial = AXES
            .iter()
            .zip(spatial)
            .map(|(axis, dim)| (axis, dim, "spatial"));
        let (mut loops, mut header) = (Vec::new(), String::new());
        for (axis, dim, kind) in spatial.chain(
            ["k", "r"]
                .iter()
                .zip(reduce)
                .map(|(axis, dim)| (axis, dim, "reduce")),
        ) {
            let (range, value) = if self.chance(16) {
                (format!("3..{dim} + 3"), format!("l{axis} - 3"))
            } else {
                (format!("0..{dim}"), format!("l{axis}"))
            };
            loops.push(format!("for l{axis} in {range} {{ "));
            write!(header, "let {axis} = {kind}({dim}, {value}); ").unwrap();
        }
        if self.chance(20) {
            header += "reads(); ";
        }
        if !init.is_empty() {
            write!(header, "init(|| {{ {init} }}); ").unwrap();
        }
        let (name, ends) = (&target.name, "}".repeat(loops.len()));
        writeln!(
            self.body,
            "    {}'{name}_{}: {{\n        {header}\n        {body}\n    }} {ends}",
            loops.concat(),
            self.body.lines().count() / 4
        )
        .unwrap();
    }

    /// Adds a stage that stores `value` to each element of a new tensor.
    fn compute(&mut self, shape: &[Dim], magnitude: i64, value: &str) -> Option<()> {
        let target = self.result(shape, magnitude);
        let store = format!("{} = {value};", target.here());
        if self.chance(20) {
            let loops: String = AXES
                .iter()
                .zip(shape)
                .map(|(axis, dim)| format!("for {axis} in 0..{dim} {{ "))
                .collect();
            writeln!(self.body, "    {loops}{store} {}", "}".repeat(shape.len())).ok()
        } else {
            self.block(&target, shape, &[], "", &store);
            Some(())
        }
    }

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
        let value = match self.rng.u8(..9) {
            0 => format!("{a} * {two}"),
            1 => format!("{a}.max({two})"),
            2 | 3 => format!("{a} + {b}"),
            4 => format!("{a} * {b} - {a}"),
            5 => format!("if {a} > {b} {{ {a} }} else {{ {two} }}"),
            6 => format!("if {} % 3 == 1 {{ {a} }} else {{ {b} }}", axes[dim]),
            7 => format!("{{ let v = {a} + {two}; v * v }}"),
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

    /// Three taps along one dimension, which either shrinks or is clamped.
    fn stencil(&mut self, source: &Tensor) -> Option<()> {
        let at = self.rng.usize(..source.shape.len());
        let (axis, Dim(size, len)) = (AXES[at], source.shape[at]);
        let shrinks = len >= 2 + i64::from(size.is_none()) && !self.chance(4);
        let taps = match shrinks {
            true => [axis.into(), format!("{axis} + 1"), format!("{axis} + 2")],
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

    /// Adds a reduction of `term` over the axes `k` and `r`.
    fn accumulate(&mut self, shape: &[Dim], reduce: &[Dim], term: &str) -> Option<()> {
        let bias = self.chance(6).then(|| self.operand(shape));
        let target = self.result(shape, 1 << 22);
        let total = target.here();
        let (start, update) = match self.rng.u8(..10) {
            0 | 1 => (1, format!("{total}.max({term})")),
            2 => (2, format!("({term}).min({total})")),
            3 if !self.is_float() => (1, format!("{total} * ({term} | {})", self.number(1))),
            4 if !self.is_float() => (0, format!("{total} * {} + {term}", self.number(3))),
            5 => (3, format!("{total} - {term}")),
            _ => (0, format!("{total} + {term}")),
        };
        let start = bias.map_or(self.number(start), |bias| self.read(&bias, &bias.axes()));
        self.block(
            &target,
            shape,
            reduce,
            &format!("{total} = {start};"),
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
        let store = format!(
            "{} = {} + {};",
            source.here(),
            self.read(source, &axes),
            self.number(1)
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
        self.compute(&[len], 0, &self.number(0))?;
        let (target, operator) = (self.tensors.last()?.clone(), self.rng.choice(["=", "+="])?);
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

    fn finish(&self, is_narrow: bool) -> String {
        let (mut params, mut temporaries) = (Vec::new(), String::new());
        let last = self.tensors.iter().rposition(|tensor| !tensor.is_input);
        for (
            at,
            Tensor {
                name,
                elem,
                shape,
                is_input,
                is_output,
                ..
            },
        ) in self.tensors.iter().enumerate()
        {
            let last_use = self.body.rfind(&format!("{name}[["));
            let is_unread = last_use.is_none_or(|at| {
                self.body[..at].rfind("    for ") <= self.body.rfind(&format!("'{name}_"))
            });
            let dims = list(shape.iter().map(|dim| {
                if dim.0.is_some() && dim.1 != 0 {
                    format!("{{{dim}}}")
                } else {
                    dim.to_string()
                }
            }));
            match *is_output || Some(at) == last || (is_unread && !is_input) {
                true => params.push(format!("{name}: &mut Buffer<{elem}, {dims}>")),
                false if *is_input => params.push(format!("{name}: &Buffer<{elem}, {dims}>")),
                false => writeln!(
                    temporaries,
                    "    let mut {name} = alloc::<{elem}>([{}]);",
                    list(shape)
                )
                .unwrap(),
            }
        }
        let is_used = |size: &&str| {
            self.tensors
                .iter()
                .any(|tensor| tensor.shape.iter().any(|dim| dim.0 == Some(size)))
        };
        let attribute = if is_narrow { "#[index(i32)]\n" } else { "" };
        format!(
            "{attribute}pub fn main<{}>({}) {{\n{temporaries}{}}}\n",
            list(SIZES.into_iter().filter(is_used)),
            list(params),
            self.body
        )
    }
}
