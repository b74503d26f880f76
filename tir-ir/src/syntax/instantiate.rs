//! Binding the type parameters and constants that `tir!` could not see.

use half::{bf16, f16};
use rustc_hash::FxHashMap;

use super::accumulate::settle_accumulators;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, Module, Number, PrimFunc, Rewriter, Scalar, TypeBound, TypeParam, Var,
    VarKind, decode, verify,
};
use crate::{Result, ensure, error};

impl Module {
    /// The module with `types` for the type parameters of each generic function, in order, and with
    /// a value for each of [`Module::consts`], by name. A value is converted as by `as`.
    ///
    /// ```
    /// # use tir_ir as tir;
    /// use tir::ir::Scalar;
    ///
    /// let generic = tir::syntax::parse(
    ///     "const LEN: i64;
    ///      fn first<T: Float>(x: &Buffer<T, LEN>) -> T { x[0] * 0.5 }",
    /// )?;
    /// let bound = generic.instantiate(&[Scalar::F32], &[("LEN", 4.into())])?;
    /// assert!(bound.to_string().starts_with("pub fn first(x: &Buffer<f32, 4>) -> f32"));
    /// # Ok::<(), tir::Error>(())
    /// ```
    pub fn instantiate(&self, types: &[Scalar], constants: &[(&str, Number)]) -> Result<Self> {
        verify(self)?;
        self.check_types(types)?;
        for (name, _) in constants {
            let is_declared = self.consts.iter().any(|var| var.name() == *name);
            ensure!(is_declared, Argument, "there is no constant `{name}`");
        }
        let value = |var: &Var| {
            let given = constants.iter().find(|(name, _)| *name == var.name());
            let missing = || error!(Argument, "the constant `{var}` needs a value");
            given.map(|(_, value)| *value).ok_or_else(missing)
        };
        let values: Vec<_> = self.consts.iter().map(value).collect::<Result<_>>()?;
        Ok(bind(self, types, &values))
    }

    fn check_types(&self, types: &[Scalar]) -> Result<()> {
        let counts = self.funcs.iter().map(|func| func.type_params.len());
        let (expected, given) = (counts.max().unwrap_or(0), types.len());
        ensure!(
            expected == given,
            Argument,
            "the module takes {expected} type(s), but {given} were given"
        );
        for func in &self.funcs {
            for (TypeParam { name, bound }, ty) in func.type_params.iter().zip(types) {
                let fits = match bound {
                    TypeBound::Float => ty.is_float(),
                    TypeBound::Integer => ty.is_int(),
                    TypeBound::Numeric => ty.is_numeric(),
                };
                ensure!(
                    fits && Scalar::ELEMENTS.contains(ty),
                    Argument,
                    "`{name}: {bound}` of `{}` cannot be `{ty}`",
                    func.name
                );
            }
        }
        Ok(())
    }
}

/// The module that `tir!` encoded, with the types and the constants that Rust has checked.
pub fn load(encoded: &[u8], types: &[Scalar], constants: &[Number]) -> Result<Module> {
    Ok(bind(&decode(encoded)?, types, constants))
}

fn bind(module: &Module, types: &[Scalar], constants: &[Number]) -> Module {
    let value =
        |(var, number): (&Var, &Number)| (var.clone(), number.cast(var.dtype().scalar).into());
    let vars = module.consts.iter().zip(constants).map(value).collect();
    let mut binder = Binder {
        types,
        vars,
        buffers: FxHashMap::default(),
    };
    Module::new(module.funcs.iter().map(|func| binder.bind(func)))
}

struct Binder<'a> {
    types: &'a [Scalar],
    vars: FxHashMap<Var, Expr>,
    buffers: FxHashMap<Buffer, Buffer>,
}

impl Binder<'_> {
    fn bind(&mut self, func: &PrimFunc) -> PrimFunc {
        let mut func = match func.type_params.is_empty() {
            true => self.func(func),
            false => self.func(&settle_accumulators(func, self.types)),
        };
        func.ret = func.ret.map(|ty| self.scalar(ty));
        if func.type_params.len() <= self.types.len() {
            func.type_params.clear();
        }
        func
    }

    fn scalar(&self, ty: Scalar) -> Scalar {
        match ty {
            Scalar::Param(at, _) => self.types.get(usize::from(at)).copied().unwrap_or(ty),
            _ => ty,
        }
    }
}

impl Rewriter for Binder<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        let (ty, walked) = (self.scalar(expr.scalar()), self.walk_expr(expr));
        let changed = ty != expr.scalar() || !walked.same(expr);
        match walked.kind() {
            ExprKind::Var(var) => self.vars.get(var).unwrap_or(expr).clone(),
            _ if !changed => walked,
            ExprKind::Int(value) => Expr::int(*value, ty),
            ExprKind::Float(bits) if !ty.is_float() => {
                Number::from(f64::from_bits(*bits)).cast(ty).into()
            }
            // What has just become constant is folded, so that sizes and identities are recognised.
            ExprKind::Cast(value) => value
                .as_number()
                .map_or_else(|| value.cast(ty), |number| number.cast(ty).into()),
            ExprKind::Binary(op, a, b) if ty == Scalar::I64 => {
                let folded = a
                    .as_number()
                    .zip(b.as_number())
                    .and_then(|(a, b)| a.binary(*op, b).ok());
                folded.map_or(walked, Into::into)
            }
            kind if walked.scalar() != ty => {
                Expr::new(kind.clone(), walked.dtype().with_scalar(ty))
            }
            _ => walked,
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        let new = self
            .walk_layout(buffer)
            .with(|info| info.elem = self.scalar(info.elem));
        self.buffers.insert(buffer.clone(), new.clone());
        new
    }

    fn define_var(&mut self, var: &Var) -> Var {
        let kind = match var.kind() {
            VarKind::Pointer(elem, scope) => VarKind::Pointer(self.scalar(elem), scope),
            kind => kind,
        };
        let new = Var::new(
            var.name(),
            var.dtype().with_scalar(self.scalar(var.dtype().scalar)),
            kind,
        )
        .at_line(var.line());
        self.vars.insert(var.clone(), new.expr());
        new
    }
}

/// A Rust constant that a kernel can use as a `T`.
#[diagnostic::on_unimplemented(
    message = "this constant is a `{Self}`, but the kernel uses it as a `{T}`",
    label = "convert it with `as`",
    note = "`tir!` cannot see a constant's type, and infers it from its use; a table must be passed as a `&Buffer`"
)]
pub trait Constant<T> {
    /// Its value.
    fn number(self) -> Number;
}

macro_rules! constants {
    ($($($from:ty),+ => $to:ty;)+) => {$($(
        #[diagnostic::do_not_recommend]
        impl Constant<$to> for $from {
            fn number(self) -> Number {
                (self as $to).into()
            }
        }
    )+)+};
}
constants! {
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => i64;
    f32, f64 => f64;
    bool => bool; i8 => i8; i16 => i16; i32 => i32; u8 => u8; u16 => u16; u32 => u32; u64 => u64;
    f16 => f16; bf16 => bf16; f32 => f32;
}
