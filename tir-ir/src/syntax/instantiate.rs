//! Binding the type parameters and constants that `tir!` could not see.

use rustc_hash::FxHashMap;

use super::Outside;
use super::accumulate::settle_accumulators;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, Module, Number, PrimFunc, Rewriter, Scalar, Stmt, TypeBound, TypeParam,
    Var, VarKind, decode, verify,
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
            given
                .map(|(_, value)| Outside::Number(*value))
                .ok_or_else(missing)
        };
        let values: Vec<_> = self.consts.iter().map(value).collect::<Result<_>>()?;
        bind(self, types, &values)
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
pub fn load(encoded: &[u8], types: &[Scalar], constants: &[Outside]) -> Result<Module> {
    bind(&decode(encoded)?, types, constants)
}

fn bind(module: &Module, types: &[Scalar], constants: &[Outside]) -> Result<Module> {
    let mut binder = Binder {
        types,
        ..Binder::default()
    };
    for (var, value) in module.consts.iter().zip(constants) {
        match value {
            Outside::Number(number) => {
                let number = number.cast(var.dtype().scalar);
                binder.vars.insert(var.clone(), number.into());
            }
            Outside::Table(entries) => drop(binder.tables.insert(var.clone(), entries)),
        }
    }
    let module = Module::new(module.funcs.iter().map(|func| binder.bind(func)));
    match binder.ragged {
        Some(name) => Err(error!(
            Argument,
            "the rows of the table `{name}` differ in length"
        )),
        None => Ok(module),
    }
}

#[derive(Default)]
struct Binder<'a> {
    types: &'a [Scalar],
    vars: FxHashMap<Var, Expr>,
    buffers: FxHashMap<Buffer, Buffer>,
    /// The entries behind each variable whose store into a buffer stands for filling it.
    tables: FxHashMap<Var, &'a Vec<Number>>,
    /// The name of a table whose entries do not fit its shape.
    ragged: Option<String>,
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
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let fill = |store: &crate::ir::Store| {
            Some((
                self.tables.get(store.value.as_var()?).copied()?,
                store.buffer.clone(),
            ))
        };
        let Some((entries, table)) = stmt.as_store().and_then(fill) else {
            return self.walk_stmt(stmt);
        };
        let table = self.buffer(&table);
        let shape: Vec<i64> = table
            .shape
            .iter()
            .map(|dim| dim.as_int().unwrap_or(0))
            .collect();
        if shape.iter().product::<i64>() != entries.len() as i64 {
            self.ragged = Some(table.name.to_string());
            return Stmt::empty();
        }
        let store = |(entry, position): (&Number, i64)| {
            let index =
                |axis: usize| position / shape[axis + 1..].iter().product::<i64>() % shape[axis];
            table.store((0..shape.len()).map(index), entry.cast(table.elem).into())
        };
        Stmt::seq(entries.iter().zip(0..).map(store))
    }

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
