//! Random functions, as text that is both Rust and tir.
//!
//! Nothing is generated whose bits Rust or tir leaves open: the sign or payload of a NaN, the sign of the larger of
//! two zeros, and, unless the function is `#[strict]`, a running float sum that rounds.

mod expressions;
mod helpers;
mod iterators;
mod records;
mod slices;
mod statements;

use std::cell::{Cell, RefCell};

use fastrand::Rng;

use crate::call::{SEEN, Signature};
use crate::ty::{self, BOOL, Ty, USIZE};

pub struct Function {
    pub signature: Signature,
    is_strict: bool,
    helper: Option<String>,
    kernel: String,
}

impl Function {
    pub fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let [a, b, y, z, p, result, extra] = [(); 7].map(|()| *rng.choice(ty::ELEMENTS).unwrap());
        let [b, y] = if rng.u8(..5) < 2 { [a, a] } else { [b, y] };
        let arrays = [a, b, y, z];
        let any = *rng.choice(ty::ALL).unwrap();
        let whole = Whole {
            signature: Signature { arrays, p, result },
            types: [&arrays[..], &arrays, &[p, extra, any, USIZE, USIZE]].concat(),
            is_strict: rng.u8(..4) == 0,
            depth: rng.u32(1..=3),
            rng: RefCell::new(rng),
            names: Cell::new(0),
        };
        let mut scope = Scope::outermost(&whole);
        let helper = scope.chance(15).then(|| scope.helper());
        scope.vars = [("p", p), ("q", USIZE), ("n", USIZE)]
            .map(Variable::from)
            .to_vec();
        scope.arrays = ["a", "b", "y", "z"].into_iter().zip(arrays).collect();
        let kernel = format!(
            "pub fn kernel(a: &[{a}], b: &[{b}], p: {p}, q: usize, y: &mut [{y}], z: &mut [{z}], \
             seen: &mut [u64; {SEEN}]) -> {result} {{\nlet n = y.len();\n{}\n}}\n",
            scope.body()
        );
        let items = if kernel.contains("Rec") {
            records::ITEMS
        } else {
            ""
        };
        let kernel = kernel + items;
        Self {
            signature: whole.signature,
            is_strict: whole.is_strict,
            helper,
            kernel: match kernel.contains("with_") {
                true => kernel + helpers::ITEMS,
                false => kernel,
            },
        }
    }

    pub fn as_rust(&self) -> String {
        self.helper.clone().unwrap_or_default() + &self.kernel
    }

    pub fn as_tir(&self) -> String {
        let helper = self.helper.iter().map(|text| format!("#[private]\n{text}"));
        let strict = if self.is_strict { "#[strict]\n" } else { "" };
        helper.collect::<String>() + strict + &self.kernel
    }
}

/// What holds throughout one function.
struct Whole {
    signature: Signature,
    /// The few types that it uses, so that values meet without a cast.
    types: Vec<Ty>,
    is_strict: bool,
    /// How deep expressions and statements nest. Shallow functions give failures that are easy to read.
    depth: u32,
    rng: RefCell<Rng>,
    names: Cell<u32>,
}

#[derive(Clone)]
struct Variable {
    name: String,
    ty: Ty,
    is_mutable: bool,
}

impl<Name: Into<String>> From<(Name, Ty)> for Variable {
    fn from((name, ty): (Name, Ty)) -> Self {
        Self {
            name: name.into(),
            ty,
            is_mutable: false,
        }
    }
}

#[derive(Clone)]
struct Callable {
    name: String,
    params: [Ty; 2],
    result: Ty,
}

/// What may be used at one place in a function.
#[derive(Clone)]
struct Scope<'a> {
    whole: &'a Whole,
    vars: Vec<Variable>,
    /// The arguments that may be read. Each has `n` elements.
    arrays: Vec<(&'static str, Ty)>,
    /// Local arrays, with their lengths.
    tables: Vec<(Variable, usize)>,
    /// Expressions that are less than `n`.
    indices: Vec<String>,
    callables: Vec<Callable>,
    labels: Vec<String>,
    /// How many loops are around it. Only the outermost may be as long as `n`.
    loops: u32,
}

impl<'a> Scope<'a> {
    fn outermost(whole: &'a Whole) -> Self {
        Self {
            whole,
            vars: Vec::new(),
            arrays: Vec::new(),
            tables: Vec::new(),
            indices: Vec::new(),
            callables: Vec::new(),
            labels: Vec::new(),
            loops: 0,
        }
    }

    fn below(&self, end: usize) -> usize {
        self.whole.rng.borrow_mut().usize(..end)
    }

    fn chance(&self, percent: usize) -> bool {
        self.below(100) < percent
    }

    fn pick<T: Clone>(&self, options: &[T]) -> T {
        options[self.below(options.len())].clone()
    }

    fn fresh(&self, stem: &str) -> String {
        self.whole.names.update(|count| count + 1);
        format!("{stem}{}", self.whole.names.get())
    }

    fn ty(&self) -> Ty {
        self.pick(&self.whole.types)
    }

    fn int_ty(&self) -> Ty {
        let types = std::iter::repeat_with(|| self.ty());
        types.into_iter().find(|ty| ty.is_int()).unwrap()
    }

    fn declare(&mut self, var: Variable) {
        self.vars.retain(|other| other.name != var.name);
        self.vars.push(var);
    }

    fn with(&self, var: impl Into<Variable>) -> Self {
        let mut inner = self.clone();
        inner.declare(var.into());
        inner
    }

    /// The scope of a loop's body.
    fn inside(&self, vars: &[Variable], indices: &[String]) -> Self {
        let mut inner = self.clone();
        inner.vars.extend_from_slice(vars);
        inner.indices.extend_from_slice(indices);
        inner.loops += 1;
        inner
    }

    /// A new callable, and the scope of its body, which has no long loop since it may be called in one.
    fn callable(&self, stem: &str) -> (Callable, String, Self) {
        let (name, params, result) = (self.fresh(stem), [self.ty(), self.ty()], self.ty());
        let vars = params.map(|ty| Variable::from((self.fresh("u"), ty)));
        let list = vars
            .each_ref()
            .map(|var| format!("{}: {}", var.name, var.ty));
        let callable = Callable {
            name,
            params,
            result,
        };
        (callable, list.join(", "), self.inside(&vars, &[]))
    }

    fn helper(&mut self) -> String {
        let (callable, params, mut inner) = self.callable("helper");
        // It has no `n` or `q` to make a loop from.
        inner.loops = u32::MAX;
        let body = inner.fill(
            "if $bool { return $e; } $e",
            callable.result,
            self.whole.depth,
        );
        let text = format!(
            "fn {}({params}) -> {} {{ {body} }}\n",
            callable.name, callable.result
        );
        self.callables.push(callable);
        text
    }

    fn body(&mut self) -> String {
        let mut lines: Vec<String> = (0..self.below(3)).map(|_| self.binding(true)).collect();
        if self.chance(15) {
            lines.push(self.closure());
        }
        lines.extend((0..=self.below(self.whole.depth as usize)).map(|_| self.nest()));
        if self.chance(20) {
            lines.push(self.records());
        }
        let locals = self.vars.iter().filter(|var| var.name.len() > 1);
        for (at, Variable { name, ty, .. }) in locals.take(SEEN).enumerate() {
            lines.push(match ty.is_float() {
                true => format!(
                    "seen[{at}] = if {name}.is_nan() {{ 1 }} else {{ {name}.to_bits() as u64 }};"
                ),
                false => format!("seen[{at}] = {name} as u64;"),
            });
        }
        let result = self.expr(self.whole.signature.result, 0);
        if self.chance(25) {
            lines.push(self.expansion());
        }
        lines.push(result);
        lines.join("\n")
    }

    /// A `move` closure, and then often a change to a variable that it may have copied.
    fn closure(&mut self) -> String {
        let (callable, params, mut inner) = self.callable("f");
        // It would take a mutable slice for itself.
        inner.arrays.truncate(2);
        let (name, result) = (&callable.name, callable.result);
        let body = inner.expr(result, self.whole.depth);
        let text = format!("let {name} = move |{params}| -> {result} {{ {body} }};");
        self.callables.push(callable);
        text + &self.update().unwrap_or_default()
    }

    fn condition(&self, depth: u32) -> String {
        self.expr(BOOL, depth)
    }
}
