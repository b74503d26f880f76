//! Fixing a function's sizes and integer arguments at the values that a call gives them, and marking its constants.

use rustc_hash::{FxHashMap, FxHashSet};
use tir_core::Result;
use tir_core::analysis::CallGraph;
use tir_core::ext::*;
use tir_core::ir::keys::VARIES;
use tir_core::ir::{
    Arg, Attr, BinaryOp, Buffer, Callee, Expr, ExprKind, Module, Param, PrimFunc, Rewriter, Scalar,
    Stmt, StmtKind, Substitution, Var, VarKind,
};
use tir_core::schedule::Schedule;

use super::pattern::COUNTS;
use crate::Argument;

/// A larger argument is a seed or the like. As a constant it could turn index arithmetic that is
/// checked at run time into an overflow that is refused.
const LARGEST_FIXED: u64 = 1 << 24;

/// What a function can be specialised for, each with its slot in a checked call.
pub(crate) struct Fixable {
    pub sizes: Vec<(Var, usize)>,
    /// The integer parameters that reach an index or a bound.
    pub integers: Vec<(Var, usize)>,
}

impl Fixable {
    pub fn of(module: &Module, func: &PrimFunc) -> Self {
        // Primitives take names.
        let is_unique = |var: &Var| {
            let params = func.params.iter().map(Param::name);
            let names = params.chain(func.sizes.iter().map(Var::name));
            names.filter(|name| *name == var.name()).count() == 1
        };
        let sizes = (func.sizes.iter().cloned().zip(func.params.len()..))
            .filter(|(size, _)| is_in_shapes(func, size) && is_unique(size));
        let reaching = reaching_params(module, func, &mut Vec::new());
        let integers = (func.params.iter().zip(0..)).filter_map(|(param, slot)| match param {
            Param::Scalar(var) if reaching[slot] && is_unique(var) => Some((var.clone(), slot)),
            _ => None,
        });
        Self {
            sizes: sizes.collect(),
            integers: integers.collect(),
        }
    }

    /// For each of [`all`](Self::all), whether `func` says that it varies.
    pub fn declared(&self, func: &PrimFunc) -> Vec<bool> {
        let names = func
            .attrs
            .get(VARIES)
            .and_then(Attr::as_list)
            .unwrap_or_default();
        let is_named = |var: &Var| names.iter().any(|it| it.as_str() == Some(var.name()));
        self.all().map(|(var, _)| is_named(var)).collect()
    }

    /// The sizes, then the integers.
    pub fn all(&self) -> impl Iterator<Item = &(Var, usize)> {
        self.sizes.iter().chain(&self.integers)
    }
}

/// The positions of the constants among `args`.
#[inline]
pub(crate) fn constants(args: &[Argument]) -> impl Iterator<Item = usize> {
    (0..args.len()).filter(|&at| args[at].keeper.is_some())
}

/// Marks the parameters for which `args`, which have been checked, are constants.
pub(crate) fn mark_constants(plain: &mut Schedule, args: &[Argument]) -> Result<()> {
    let params = plain.func()?.params.clone();
    match Vec::from_iter(constants(args).map(|at| params[at].name())) {
        names if names.is_empty() => Ok(()),
        names => plain.mark_constant(names),
    }
}

/// `plain` with each of the sizes `fixable` that has a `value` fixed at it, if it lets them be.
pub(crate) fn with_sizes_fixed(
    plain: &Schedule,
    fixable: &Fixable,
    value: impl Fn(&Var) -> Option<i64>,
) -> Schedule {
    let sizes = fixable.sizes.iter();
    specialized(plain, sizes.filter_map(|(var, _)| Some((var, value(var)?))))
}

/// `plain` with each integer parameter that reaches an index or a bound fixed at its `value`, if
/// it has one. Values that make the function fail stay arguments, so that it fails as it would have.
pub fn with_integers_fixed(plain: &Schedule, value: impl Fn(&Var) -> Option<i64>) -> Schedule {
    let Ok(func) = plain.func() else {
        return plain.clone();
    };
    let fixable = Fixable::of(plain.module(), func);
    let values = (fixable.integers.iter())
        .filter_map(|(var, _)| Some((var, value(var)?)))
        .filter(|(_, value)| value.unsigned_abs() <= LARGEST_FIXED);
    specialized(plain, values)
}

/// `plain` with each of its 64-bit parameters that `is_count` picks as an index within [`COUNTS`].
/// Arithmetic on it is then exact, and a loop up to it is scheduled like one over a size.
pub(crate) fn with_counts(plain: Schedule, is_count: impl Fn(&Var) -> bool) -> Result<Schedule> {
    let (mut module, old) = (plain.module().clone(), plain.func()?);
    let is_free = |var: &&Var| {
        let mut layouts = old.buffers().flat_map(Buffer::layout_exprs);
        var.kind() == VarKind::Data
            && var.dtype() == Scalar::I64
            && !layouts.any(|it| it.uses_var(var))
    };
    let scalars = old.params.iter().filter_map(Param::as_scalar);
    let counts: Vec<(&Var, Var)> = (scalars.filter(|var| is_count(var)).filter(is_free))
        .map(|data| (data, Var::index(data.name())))
        .collect();
    let is_called = CallGraph::of(&module).is_called;
    let own = (module.funcs.iter_mut().zip(is_called))
        .find(|(func, is_called)| func.name == old.name && !is_called);
    let Some((func, _)) = own.filter(|_| !counts.is_empty()) else {
        return Ok(plain);
    };
    for param in &mut func.params {
        if let Some((_, count)) = counts
            .iter()
            .find(|(data, _)| param.as_scalar() == Some(data))
        {
            *param = Param::Scalar(count.clone());
        }
    }
    let checks = counts.iter().map(|(_, count)| {
        let is_within = count
            .expr()
            .ge(*COUNTS.start())
            .and(count.expr().le(*COUNTS.end()));
        Stmt::assert(
            is_within,
            format!("`{count}` is {{}}, which this code was not compiled for"),
            vec![count.expr()],
        )
    });
    let names = counts
        .iter()
        .map(|&(data, ref count)| Stmt::bind(data.clone(), count.expr()));
    let start = |body: &Stmt| Stmt::seq(checks.chain(names).chain([body.clone()]));
    func.body = match old.root() {
        Some(root) => {
            // The root's temporaries are made before the old names are defined.
            let renamed = counts
                .iter()
                .map(|&(data, ref count)| (data.clone(), count.expr()));
            let (mut renamed, mut reshaped) =
                (Substitution::from_iter(renamed), Substitution::new());
            for buffer in &root.allocs {
                reshaped.set_buffer(buffer, renamed.define_buffer(buffer));
            }
            reshaped.stmt(&root.with(|new| new.body = start(&root.body)).into())
        }
        None => start(&old.body),
    };
    let mut counted = Schedule::new(module);
    counted.work_on(&old.name)?;
    Ok(counted)
}

fn specialized<'a>(plain: &Schedule, values: impl Iterator<Item = (&'a Var, i64)>) -> Schedule {
    let values: Vec<_> = values.map(|(var, value)| (var.name(), value)).collect();
    let mut fixed = plain.clone();
    // A refusal leaves the values symbolic, which is only slower.
    let is_done = !values.is_empty() && fixed.specialize(values).is_ok();
    match (plain.func(), fixed.func()) {
        (Ok(before), Ok(after)) if is_done && takes_the_same_calls(before, after) => fixed,
        _ => plain.clone(),
    }
}

/// A zero can take a size out of the shape that gave it, or become a divisor.
fn takes_the_same_calls(before: &PrimFunc, after: &PrimFunc) -> bool {
    let is_zero_divisor = |node: &Expr| matches!(node.kind(), ExprKind::Binary(op, _, by) if op.is_division() && by.as_int() == Some(0));
    let mut sizes = after.sizes.iter();
    sizes.all(|size| is_in_shapes(before, size) == is_in_shapes(after, size))
        && !after.body.any_expr(|expr| expr.any(is_zero_divisor))
}

fn is_in_shapes(func: &PrimFunc, size: &Var) -> bool {
    let mut dims = func.buffers().flat_map(|buffer| &buffer.shape);
    dims.any(|dim| dim.uses_var(size))
}

/// For each parameter of `func`, whether it is an integer that reaches an index or a bound.
fn reaching_params<'a>(
    module: &'a Module,
    func: &'a PrimFunc,
    known: &mut Vec<(&'a str, Vec<bool>)>,
) -> Vec<bool> {
    if let Some((_, reaching)) = known.iter().find(|(name, _)| *name == func.name) {
        return reaching.clone();
    }
    // What a recursive call finds.
    let at = known.len();
    known.push((&func.name, vec![false; func.params.len()]));

    let mut flow = Flow::default();
    flow.pending
        .extend(func.buffers().flat_map(|buffer| &buffer.shape));
    func.body.visit(|stmt| flow.stmt(stmt));
    func.body.visit_exprs(|node| {
        flow.node(node);
        if let ExprKind::Call(call) = node.kind()
            && let Callee::Func(name) = &call.callee
            && let Ok(callee) = module.func(name)
        {
            for (arg, reaches) in call.args.iter().zip(reaching_params(module, callee, known)) {
                match arg {
                    Arg::Value(value) => flow.pending.extend(reaches.then_some(value)),
                    Arg::Buffer(region) => flow.pending.extend(
                        (region.ranges.iter()).flat_map(|range| [&range.min, &range.extent]),
                    ),
                    _ => {}
                }
            }
        }
    });
    let reached = flow.sources();
    let reaches = |param: &Param| matches!(param, Param::Scalar(var) if var.dtype().scalar.is_int() && reached.contains(&var.expr()));
    known[at].1 = func.params.iter().map(reaches).collect();
    known[at].1.clone()
}

/// Where the values in indices and bounds come from.
#[derive(Default)]
struct Flow<'a> {
    /// Indices and bounds, and what has been found to reach one.
    pending: Vec<&'a Expr>,
    /// What is given to each variable and mutable scalar, by the expression that reads it.
    definitions: FxHashMap<Expr, Vec<&'a Expr>>,
}

impl<'a> Flow<'a> {
    fn define(&mut self, read: Expr, value: &'a Expr) {
        self.definitions.entry(read).or_default().push(value);
    }

    fn stmt(&mut self, stmt: &'a Stmt) {
        match stmt.kind() {
            StmtKind::Let(var, value) => self.define(var.expr(), value),
            StmtKind::Store(store) if store.indices.is_empty() => {
                self.define(store.buffer.load([0; 0]), &store.value)
            }
            StmtKind::Store(store) => self.pending.extend(&store.indices),
            StmtKind::For(_) | StmtKind::Alloc(_) | StmtKind::Block(_) => {
                stmt.for_each_expr(|expr| self.pending.push(expr))
            }
            _ => {}
        }
    }

    fn node(&mut self, node: &'a Expr) {
        let is_position = |side: &Expr| {
            let is_index = |var: &Var| var.kind() == VarKind::Index;
            !side.reads_memory() && side.any(|part| part.as_var().is_some_and(is_index))
                || side.any(|part| self.is_counter(part))
        };
        match node.kind() {
            ExprKind::Let(var, value, _) => self.define(var.expr(), value),
            ExprKind::Load(load) => self.pending.extend(&load.indices),
            // What a position is compared with is a bound.
            ExprKind::Binary(op, a, b)
                if op.is_comparison()
                    && a.scalar().is_int()
                    && (is_position(a) || is_position(b)) =>
            {
                self.pending.extend([a, b])
            }
            _ => {}
        }
    }

    /// Whether `read` is of a mutable scalar that is stepped, as that of a `while` loop is.
    fn is_counter(&self, read: &Expr) -> bool {
        let is_step = |value: &&Expr| match value.kind() {
            ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub, a, by) => {
                a == read && !by.reads_memory()
            }
            _ => false,
        };
        (self.definitions.get(read)).is_some_and(|values| values.iter().any(is_step))
    }

    /// The parts of the indices and bounds, and of all that reaches them.
    fn sources(mut self) -> FxHashSet<&'a Expr> {
        let mut reached = FxHashSet::default();
        while let Some(expr) = self.pending.pop() {
            expr.visit(|node| {
                reached.insert(node);
                self.pending
                    .extend(self.definitions.remove(node).unwrap_or_default());
            });
        }
        reached
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_integers_that_reach_an_index_or_a_bound_are_fixable() {
        let module = tir_core::syntax::parse(
            "#[private] fn shifted<N>(x: &Buffer<i64, N>, at: i64, add: i64) -> i64 { x[at] + add }
            fn f<N>(stride: i64, count: i32, edge: i64, start: i64, passed: i64, added: i64,
                    factor: i64, threshold: i64, limit: i64, x: &Buffer<i64, N>, y: &mut Buffer<i64, N>) {
                let step = stride * 2;
                let mut at = start;
                for i in 0..count as i64 {
                    if i < edge && x[i] > threshold { y[i * step] = x[at] * factor; }
                    at += 1;
                }
                let mut round = 0;
                while round < limit { round += 1; }
                y[0] = shifted(x, passed, added);
            }",
        )
        .unwrap();
        let fixable = Fixable::of(&module, module.func("f").unwrap());
        let names: Vec<_> = fixable.all().map(|(var, _)| var.name()).collect();
        assert_eq!(
            names,
            ["N", "stride", "count", "edge", "start", "passed", "limit"]
        );
    }
}
