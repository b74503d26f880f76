//! Random pipelines, as text: maps, stencils, reductions, gathers, scans and updates in place.
//!
//! Each must give the same bits under every schedule. Integers wrap, and [`Floats`] says how floats do.

mod nests;
mod stages;

use std::fmt::{self, Write};

use fastrand::Rng;

use self::stages::STAGES;

/// A seed, and the kind of stage to try first, if any.
pub type Stage = (u64, Option<&'static str>);
pub type Sizes = Vec<(&'static str, i64)>;

/// How a program keeps its floats from depending on the order of a sum.
#[derive(Clone, Copy, PartialEq)]
pub enum Floats {
    /// They are small whole numbers, whose sums are exact.
    Whole,
    /// They round, and are never summed.
    Unsummed,
    /// They round, and the function is `#[strict]`.
    Strict,
    /// They round and are summed, in `f64`, so results are only close.
    Close,
}

pub struct Program {
    pub text: String,
    pub floats: Floats,
    /// Values of the sizes to run with: awkward ones first, then empty and single ones.
    pub sizes: Vec<Sizes>,
    /// The inputs that hold indices, and what they index.
    indices: Vec<(String, Dim)>,
    /// For a program whose floats may grow without bound: a run that passes this is not compared.
    pub largest_float: Option<f64>,
    /// Whether it writes only its outputs, so that no schedule has a reason to remove an error.
    pub needs_every_element: bool,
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
    floats: Floats,
    is_symbolic: bool,
    tensors: Vec<Tensor>,
    indices: Vec<(String, Dim)>,
    body: String,
}

const SIZES: [&str; 3] = ["N", "M", "K"];
const AXES: [&str; 3] = ["i", "j", "h"];
/// Larger values are clamped when they are read, which keeps sums of products exact in `f32`.
const READ_MAGNITUDE: i64 = 60;

impl Program {
    pub fn new(seed: u64, stages: &[Stage]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let elem = rng
            .choice(["f32", "f32", "f32", "i32", "i32", "f64", "i64", "i16", "u8"])
            .unwrap();
        let (is_symbolic, is_narrow) = (rng.u8(..5) < 2, rng.u8(..3) == 0);
        let floats = match rng.u8(..6) {
            0 | 1 if elem.starts_with('f') => Floats::Unsummed,
            2 if elem.starts_with('f') => Floats::Strict,
            _ => Floats::Whole,
        };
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
            floats,
            is_symbolic,
            tensors: Vec::new(),
            indices: Vec::new(),
            body: String::new(),
        };
        let rank = builder.rng.choice([1, 2, 2, 2, 3]).unwrap();
        let shape: Vec<Dim> = (0..rank).map(|_| builder.dim(rank == 3)).collect();
        builder.input(&shape, elem);
        stages.iter().for_each(|&stage| builder.stage(stage));
        Self {
            text: builder.finish(is_narrow),
            floats,
            sizes,
            indices: builder.indices,
            largest_float: None,
            needs_every_element: false,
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

    fn stage(&mut self, (seed, kind): Stage) {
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
        let mut wanted = STAGES.iter().find(|(name, _)| Some(*name) == kind);
        loop {
            let (_, add) = wanted
                .take()
                .unwrap_or_else(|| &STAGES[self.rng.usize(..STAGES.len())]);
            if add(self, &source).is_some() {
                return;
            }
        }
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
        let strict = if self.floats == Floats::Strict {
            "#[strict]\n"
        } else {
            ""
        };
        format!(
            "#[defer_checks]\n{strict}{attribute}pub fn main<{}>({}) {{\n{temporaries}{}}}\n",
            list(SIZES.into_iter().filter(is_used)),
            list(params),
            self.body
        )
    }
}
