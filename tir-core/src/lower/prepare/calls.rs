//! Calls that were not inlined: the caller passes the callee's sizes and checks its shapes.
//!
//! ```text
//! f(&a[i..i + n]);   =>   let N = n; assert!(0 <= N && N <= SIZE);   // for `fn f<N>(x: &Buffer<f32, N>)`
//!                         f(&a[i..i + n], N);
//! ```
//!
//! The callee's proofs assume what the runtime checks of an entry's arguments, so each call checks the
//! same.

use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    Arg, Buffer, Callee, Expr, ExprKind, MatchBuffer, Module, Param, PrimFunc, Region, Rewriter,
    Scalar, Stmt, StmtKind, Substitution, Var, VarKind,
};
use crate::limits::SIZE;
use crate::{Result, bail, ensure, error};

/// The names of the functions that `body` calls.
pub(crate) fn callees(body: &Stmt) -> Result<Vec<&str>> {
    let mut called = Vec::new();
    if body.any_expr(Expr::has_call) {
        body.visit_exprs(|expr| {
            if let ExprKind::Call(call) = expr.kind() {
                called.push(&call.callee);
            }
        });
    }
    let mut names = Vec::new();
    for callee in called {
        match callee {
            Callee::Func(name) => names.push(name.as_str()),
            Callee::Compress => bail!(Compile, "only lowering may make a `compress`"),
            Callee::Builtin(_) | Callee::Gpu(_) => {}
            Callee::Extern(name) => bail!(
                Compile,
                "the external function `{name}` cannot be checked, so it cannot be compiled"
            ),
            _ => unreachable!("tir-ir has no other kind of callee"),
        }
    }
    Ok(names)
}

/// Adds the sizes to each call in `func`, whose callees are in `module`.
pub(crate) fn pass_sizes(func: &PrimFunc, module: &Module) -> Result<PrimFunc> {
    if !func.body.any_expr(Expr::has_call) {
        return Ok(func.clone());
    }
    Ok(func.with_body(in_statement(&func.body, module)?))
}

fn in_statement(stmt: &Stmt, module: &Module) -> Result<Stmt> {
    if let StmtKind::Let(_, value) | StmtKind::Eval(value) = stmt.kind()
        && let ExprKind::Call(call) = value.kind()
        && let Callee::Func(name) = &call.callee
    {
        let mut site = Site::default();
        let args = site.arguments(module.func(name)?, &call.args);
        let args = args.map_err(|error| error.context(format_args!("cannot call `{name}`")))?;
        let call = Expr::call(call.callee.clone(), args, value.dtype());
        site.prelude.push(stmt.map_own_exprs(|_| call.clone()));
        return Ok(Stmt::seq(site.prelude));
    }
    stmt.try_map_children(|child| in_statement(child, module))
}

#[derive(Default)]
struct Site {
    /// The callee's index variables, in the caller's terms.
    values: Substitution,
    prelude: Vec<Stmt>,
}

impl Site {
    fn arguments(&mut self, callee: &PrimFunc, args: &[Arg]) -> Result<Vec<Arg>> {
        let (mut passed, mut dims, mut slices) = (Vec::new(), Vec::new(), Vec::new());
        for (param, arg) in callee.params.iter().zip(args) {
            passed.push(match (param, arg) {
                (Param::Scalar(var), Arg::Value(value)) if var.kind() == VarKind::Index => {
                    self.bind(var, value.cast(Scalar::I64), -SIZE)
                }
                (
                    Param::Buffer {
                        buffer, mutable, ..
                    },
                    Arg::Buffer(region),
                ) => {
                    let (name, held, elem) = (&region.buffer.name, region.buffer.elem, buffer.elem);
                    ensure!(held == elem, Compile, "`{name}` holds {held}, not {elem}");
                    dims.extend(dimensions(buffer, region));
                    slices.push((region, *mutable));
                    arg.clone()
                }
                _ => arg.clone(),
            });
        }
        for size in &callee.sizes {
            let value = self.solve(size, &callee.sizes, &dims);
            let value = value.ok_or_else(|| error!(Compile, "no shape gives its size `{size}`"))?;
            passed.push(self.bind(size, value, 0));
        }
        for (buffer, declared, actual) in dims {
            let declared = self.values.expr(&declared);
            let message = format!(
                "`{}` has a dimension of {{}}, but is given {{}}",
                buffer.name
            );
            self.prelude.push(Stmt::assert(
                declared.equals(&actual),
                message,
                vec![declared, actual],
            ));
        }
        for (at, (first, writes)) in slices.iter().enumerate() {
            for (second, also_writes) in &slices[..at] {
                if first.buffer == second.buffer && (*writes || *also_writes) {
                    self.prelude.push(disjoint(first, second));
                }
            }
        }
        Ok(passed)
    }

    /// Passes an index variable, which the callee's proofs take to be within the limit on sizes.
    fn bind(&mut self, var: &Var, value: Expr, least: i64) -> Arg {
        let own = var.renamed(var.name());
        let within = own.expr().ge(least).and(own.expr().le(SIZE));
        let message =
            format!("size `{var}` is {{}}, which is negative or past the limit of {SIZE}");
        self.prelude.push(Stmt::bind(own.clone(), value));
        self.prelude
            .push(Stmt::assert(within, message, vec![own.expr()]));
        self.values.set_var(var, &own);
        Arg::Value(own.into())
    }

    /// A size from a dimension that is linear in it. It may round, since every dimension is checked
    /// after.
    fn solve(&mut self, size: &Var, sizes: &[Var], dims: &[(&Buffer, Expr, Expr)]) -> Option<Expr> {
        dims.iter().find_map(|(_, declared, actual)| {
            let (step, base) = Analyzer::new().stride_of(declared, size)?;
            let step = step.as_int().filter(|&step| step > 0)?;
            let is_known = |size: &Var| !base.uses_var(size) || self.values.get(size).is_some();
            (sizes.iter().all(is_known)).then(|| (actual - self.values.expr(&base)).div_floor(step))
        })
    }
}

/// Each dimension of `region`, as `buffer` declares it and as it is.
fn dimensions<'a>(buffer: &'a Buffer, region: &Region) -> Vec<(&'a Buffer, Expr, Expr)> {
    let mut declared = vec![Expr::from(1); region.ranges.len()];
    for (dim, extent) in MatchBuffer::source_dims(buffer, region)
        .into_iter()
        .zip(&buffer.shape)
    {
        declared[dim] = extent.clone();
    }
    let pairs = declared.into_iter().zip(&region.ranges);
    pairs
        .map(|(declared, range)| (buffer, declared, range.extent.clone()))
        .collect()
}

/// The callee's proofs take what it writes to overlap nothing else.
fn disjoint(first: &Region, second: &Region) -> Stmt {
    let apart = (first.ranges.iter().zip(&second.ranges))
        .map(|(a, b)| a.end().min(b.end()).le(a.min.max(&b.min)))
        .fold(Expr::from(false), |any, apart| any.or(apart));
    let name = &first.buffer.name;
    let message = format!("a call is given overlapping parts of `{name}`, and writes to one");
    Stmt::assert(apart, message, Vec::new())
}
