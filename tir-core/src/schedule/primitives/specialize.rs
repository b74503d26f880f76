//! Fixing sizes to constants.

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::CallGraph;
use crate::ext::*;
use crate::failures::keeping_failures;
use crate::limits::SIZE;

primitive! {
    /// Fixes sizes, or integer parameters, to constants by name. The others stay symbolic.
    ///
    /// The function keeps its parameters, and a call with other values is an error. No other
    /// function may call it, and the values must satisfy its leading assertions.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn scale<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
    ///         y.compute(|i, j| x[[i, j]] * 2.0);
    ///     }",
    /// )?);
    /// s.specialize([("N", 16)])?;
    ///
    /// let after = parse(
    ///     "fn scale<M>(x: &Buffer<f32, M, 16>, y: &mut Buffer<f32, M, 16>) {
    ///         for (i, j) in grid(M, 16) {
    ///             'y: {
    ///                 let (v_i, v_j) = (spatial(M, i), spatial(16, j));
    ///                 y[[v_i, v_j]] = x[[v_i, v_j]] * 2.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn specialize<'a>(values: impl List<(&'a str, i64)> => attr(Pairs));
    static SPECIALIZE = ("Specialize", specialize).names_function();
}

fn specialize(step: &mut Step, values: Vec<(String, i64)>) -> Result<()> {
    check_not_called(step)?;
    let mut folder = Folder::default();
    let mut checks = Vec::new();
    for (name, value) in &values {
        let var = variable_named(&step.func, name)?;
        ensure!(
            folder.values.get(var).is_none(),
            Schedule,
            "`{name}` is given twice"
        );
        let (mut least, mut most) = var.dtype().scalar.int_range().unwrap_or_default();
        if var.kind() == VarKind::Index {
            (least, most) = (0, most.min(SIZE.into()));
        }
        if !(least..=most).contains(&(*value).into()) {
            return Err(refuse(
                format!("`{name}` cannot be {value}"),
                format!("use a value from {least} to {most}"),
            ));
        }
        let constant = var.expr().like(*value);
        if !step.func.sizes.contains(var) {
            let message = format!("`{name}` is {{}}, but the kernel was specialised for {value}");
            checks.push(Stmt::assert(
                var.expr().equals(&constant),
                message,
                vec![var.expr()],
            ));
        }
        folder.values.set_var(var, constant);
    }
    let mut func = folder.func(&step.func);
    func.sizes.retain(|size| folder.values.get(size).is_none());
    if let Some(buffer) = func.buffers().find(|buffer| {
        buffer
            .shape
            .iter()
            .any(|dim| dim.as_int().is_some_and(|dim| dim < 0))
    }) {
        return Err(refuse(
            format!("`{}` would have a negative dimension", buffer.name),
            "use larger sizes",
        ));
    }
    if let Some((condition, _)) = step
        .func
        .preconditions()
        .zip(func.preconditions())
        .find(|(_, now)| now.as_bool() == Some(false))
    {
        return Err(refuse(
            format!("the function asserts `{condition}`, which these values break"),
            "use values that satisfy it",
        ));
    }
    let checked = |body: &Stmt| {
        let is_open = |stmt: &&Stmt| !matches!(stmt.kind(), StmtKind::Assert(check) if check.cond.as_bool() == Some(true));
        Stmt::seq(
            checks
                .iter()
                .chain(body.as_slice().iter().filter(is_open))
                .cloned(),
        )
    };
    func.body = match func.root() {
        Some(root) => root.with(|root| root.body = checked(&root.body)).into(),
        None => checked(&func.body),
    };
    step.func = func;
    Ok(())
}

/// Checks that the function's signature is its own to change.
pub(super) fn check_not_called(step: &Step) -> Result<()> {
    let calls = CallGraph::of(step.module);
    let mut funcs = step.module.funcs.iter().zip(calls.is_called);
    if funcs.any(|(func, is_called)| is_called && func.name == step.func.name) {
        return Err(refuse(
            format!(
                "`{}` is called within the module, with its present signature",
                step.func.name
            ),
            "run `InlinePrivateFunctions` first, and schedule the caller",
        ));
    }
    Ok(())
}

fn variable_named<'a>(func: &'a PrimFunc, name: &str) -> Result<&'a Var> {
    let scalars = func.params.iter().filter_map(|param| match param {
        Param::Scalar(var) if var.dtype().scalar.is_int() => Some(var),
        _ => None,
    });
    let mut known = func.sizes.iter().chain(scalars);
    let names = known.clone().map(|var| format!("`{var}`"));
    known.find(|var| var.name() == name).ok_or_else(|| {
        let help = match names.collect::<Vec<_>>().join(", ") {
            names if names.is_empty() => "every size is a constant already".into(),
            names => format!("use one of {names}"),
        };
        refuse(
            format!("there is no size or integer parameter `{name}`"),
            help,
        )
    })
}

/// Whether index arithmetic might leave its type, for variables as large as sizes can be.
fn may_overflow(index: &Expr) -> bool {
    let any_size = |var| (var, Range::new(-SIZE, 2 * SIZE + 1));
    let vars: Vec<_> = index.free_vars().into_iter().map(any_size).collect();
    let bounds = Analyzer::new().with_ranges(&vars).const_bounds(index);
    let (least, most) = index.scalar().int_range().unwrap_or_default();
    let fits =
        |bound: Option<i64>| bound.is_some_and(|bound| (least..=most).contains(&bound.into()));
    !fits(bounds.min) || !fits(bounds.max)
}

/// Substitutes the constants, and folds the integer arithmetic that they take part in.
#[derive(Default)]
struct Folder {
    values: Substitution,
    buffers: FxHashMap<Buffer, Buffer>,
    analyzer: Analyzer,
}

impl Rewriter for Folder {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if let Some(value) = expr.as_var().and_then(|var| self.values.get(var)) {
            return value.clone();
        }
        let new = self.walk_expr(expr);
        if new.is_index() && !expr.is_index() && may_overflow(&new) {
            // Arithmetic on a parameter wraps, which it would not between a constant and an index.
            return expr.clone();
        }
        let is_foldable = new.is_index() || new.scalar() == Scalar::Bool && !new.reads_memory();
        if new == *expr || !is_foldable {
            new
        } else {
            keeping_failures(&new, self.analyzer.simplify(&new), &self.analyzer)
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        let new = self.walk_layout(buffer);
        self.buffers.insert(buffer.clone(), new.clone());
        new
    }
}
