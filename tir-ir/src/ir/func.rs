//! Functions and modules.

use easy_ext::ext;

use super::{
    Attr, Attrs, Block, Buffer, Call, Callee, Expr, ExprKind, Rewriter, Scalar, Stmt, StmtKind,
    TypeBound, Var,
};
use crate::ext::*;
use crate::{Result, error};

/// A parameter of a function.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Param {
    /// A number or a handle.
    Scalar(Var),
    /// An array, made by [`Param::input`] or [`Param::output`].
    #[non_exhaustive]
    Buffer {
        /// Its type and shape.
        buffer: Buffer,
        /// Whether the function may write to it. Structural equality ignores this.
        mutable: bool,
    },
}

impl Param {
    /// A buffer that is only read.
    pub fn input(buffer: Buffer) -> Self {
        Self::Buffer {
            buffer,
            mutable: false,
        }
    }

    /// A buffer that may be written.
    pub fn output(buffer: Buffer) -> Self {
        Self::Buffer {
            buffer,
            mutable: true,
        }
    }

    /// Its name.
    pub fn name(&self) -> &str {
        match self {
            Self::Scalar(var) => var.name(),
            Self::Buffer { buffer, .. } => &buffer.name,
        }
    }

    /// The buffer, if it is one.
    pub fn as_buffer(&self) -> Option<&Buffer> {
        match self {
            Self::Scalar(_) => None,
            Self::Buffer { buffer, .. } => Some(buffer),
        }
    }
}

/// What only the compiler needs of [`Param`].
#[ext(ParamExt)]
pub impl Param {
    /// An output if `mutable`, and otherwise an input.
    fn buffer(mutable: bool, buffer: Buffer) -> Param {
        Param::Buffer { buffer, mutable }
    }

    /// The variable, if it is one.
    fn as_scalar(&self) -> Option<&Var> {
        match self {
            Param::Scalar(var) => Some(var),
            Param::Buffer { .. } => None,
        }
    }

    /// Whether it is a buffer that may be written.
    fn is_output(&self) -> bool {
        matches!(self, Param::Buffer { mutable: true, .. })
    }

    /// The identity of its variable or buffer.
    fn id(&self) -> u64 {
        match self {
            Param::Scalar(var) => var.id(),
            Param::Buffer { buffer, .. } => buffer.id(),
        }
    }
}

/// A generic element type, which [`Scalar::Param`] refers to by position.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct TypeParam {
    /// Its name.
    pub name: String,
    /// What it may be bound to.
    pub bound: TypeBound,
}

/// Which reductions of floats a schedule may reorder, although that changes how they round.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FloatOrder {
    /// Sums and products of every type, as a hand schedule may.
    #[default]
    Free,
    /// Only sums of `f32` and `f64`, as in a plain call. The others can overflow, or stop growing.
    FreeInSums,
    /// None, under `#[strict]`.
    Kept,
}

/// A function over buffers.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PrimFunc {
    /// Unique within a module.
    pub name: String,
    /// Whether only other functions of the module call it.
    pub private: bool,
    /// Generic element types. [`Module::instantiate`] must bind them before the function runs.
    pub type_params: Vec<TypeParam>,
    /// Index variables that are read from the shapes, strides and offsets of the arguments.
    pub sizes: Vec<Var>,
    /// What the caller passes.
    pub params: Vec<Param>,
    /// The type of its result.
    pub ret: Option<Scalar>,
    /// If it holds any block, this is one block named `root`.
    pub body: Stmt,
    /// Hints, such as `target`.
    pub attrs: Attrs,
}

impl PrimFunc {
    /// A public function with no result. Its sizes are the free variables of its buffers' layouts.
    pub fn new(name: impl Into<String>, params: Vec<Param>, body: Stmt) -> Self {
        let mut sizes = Vec::new();
        let layouts = params
            .iter()
            .filter_map(Param::as_buffer)
            .flat_map(Buffer::layout_exprs);
        for var in layouts.flat_map(Expr::free_vars) {
            if !sizes.contains(&var) && !params.contains(&Param::Scalar(var.clone())) {
                sizes.push(var);
            }
        }
        Self {
            name: name.into(),
            private: false,
            type_params: Vec::new(),
            sizes,
            params,
            ret: None,
            body,
            attrs: Attrs::new(),
        }
    }

    /// The same function with another body.
    #[must_use]
    pub fn with_body(&self, body: Stmt) -> Self {
        Self {
            body: body.at_line(self.body.line()),
            ..self.clone()
        }
    }

    /// Its buffer parameters, in order.
    pub fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.params.iter().filter_map(Param::as_buffer)
    }

    /// The block that is its whole body.
    pub fn root(&self) -> Option<&Block> {
        self.body.as_block()
    }
}

/// What only the compiler needs of [`PrimFunc`].
#[ext(PrimFuncExt)]
pub impl PrimFunc
where
    Self: Sized,
{
    /// Whether the annotation `key` is there, and is not false.
    fn has_flag(&self, key: &str) -> bool {
        (self.attrs.get(key).and_then(Attr::as_int)).is_some_and(|flag| flag != 0)
    }

    /// Whether it keeps Rust's order of summation, and fuses no product.
    fn is_strict(&self) -> bool {
        self.has_flag(crate::ir::keys::STRICT)
    }

    /// Which of its reductions of floats a schedule may reorder.
    fn float_order(&self) -> FloatOrder {
        match (self.is_strict(), self.has_flag(crate::ir::keys::SUMS_ONLY)) {
            (true, _) => FloatOrder::Kept,
            (_, true) => FloatOrder::FreeInSums,
            _ => FloatOrder::Free,
        }
    }

    /// The conditions of the assertions that it starts with, less those that read memory.
    fn preconditions(&self) -> impl Iterator<Item = &Expr> {
        let body = self.root().map_or(&self.body, |root| &root.body);
        let conditions = body.as_slice().iter().map_while(|stmt| match stmt.kind() {
            StmtKind::Assert(check) => Some(&check.cond),
            _ => None,
        });
        conditions.filter(|condition| !condition.reads_memory())
    }
}

/// Functions that may call one another.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Module {
    /// In the order written.
    pub funcs: Vec<PrimFunc>,
    /// Constants of the surrounding Rust module, named by path. [`Module::instantiate`] must
    /// bind them before it runs.
    pub consts: Vec<Var>,
}

impl Module {
    /// A module of these functions.
    pub fn new(funcs: impl IntoIterator<Item = PrimFunc>) -> Self {
        Self {
            funcs: funcs.into_iter().collect(),
            consts: Vec::new(),
        }
    }

    /// The function called `name`.
    pub fn func(&self, name: &str) -> Result<&PrimFunc> {
        let found = self.funcs.iter().find(|func| func.name == name);
        found.ok_or_else(|| {
            error!(Invalid, "there is no function `{name}`").with_help(self.choices())
        })
    }

    /// The only public function, or else `main`, or else the only function.
    pub fn entry(&self) -> Result<&PrimFunc> {
        let mut public = self.funcs.iter().filter(|func| !func.private);
        match (public.next(), public.next(), &self.funcs[..]) {
            (Some(only), None, _) | (_, _, [only]) => Ok(only),
            _ => self.func("main").map_err(|_| {
                error!(
                    Invalid,
                    "the module has no single public function, and no `main`"
                )
                .with_help(self.choices())
            }),
        }
    }

    fn choices(&self) -> String {
        let names: Vec<_> = self
            .funcs
            .iter()
            .map(|func| format!("`{}`", func.name))
            .collect();
        if names.is_empty() {
            return "the module is empty".into();
        }
        format!("name one of {}", names.join(", "))
    }
}

/// What only the compiler needs of [`Module`].
#[ext(ModuleExt)]
pub impl Module
where
    Self: Sized,
{
    /// Whether `func` has type parameters, or it or a function that it calls uses one of the constants.
    fn is_open(&self, func: &PrimFunc) -> bool {
        let (mut pending, mut seen) = (vec![func], vec![&func.name]);
        while let Some(func) = pending.pop().filter(|_| !self.consts.is_empty()) {
            let mut finder = ConstantFinder(&self.consts, false);
            finder.func(func);
            if finder.1 {
                return true;
            }
            func.body.visit_exprs(|expr| {
                if let ExprKind::Call(Call {
                    callee: Callee::Func(name),
                    ..
                }) = expr.kind()
                    && !seen.contains(&name)
                {
                    seen.push(name);
                    pending.extend(self.func(name));
                }
            });
        }
        !func.type_params.is_empty()
    }

    /// The module with `rewrite` applied to each function.
    fn try_map(&self, rewrite: impl FnMut(&PrimFunc) -> Result<PrimFunc>) -> Result<Self> {
        let funcs = self.funcs.iter().map(rewrite).collect::<Result<_>>()?;
        Ok(Self {
            funcs,
            consts: self.consts.clone(),
        })
    }
}

/// Notes whether any of its variables occurs, in a layout or a hint too.
struct ConstantFinder<'a>(&'a [Var], bool);

impl Rewriter for ConstantFinder<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.1 |= self.0.iter().any(|var| expr.uses_var(var));
        expr.clone()
    }
}

impl From<PrimFunc> for Module {
    fn from(func: PrimFunc) -> Self {
        Self::new([func])
    }
}

impl From<&PrimFunc> for Module {
    fn from(func: &PrimFunc) -> Self {
        func.clone().into()
    }
}

impl From<&Module> for Module {
    fn from(module: &Module) -> Self {
        module.clone()
    }
}
