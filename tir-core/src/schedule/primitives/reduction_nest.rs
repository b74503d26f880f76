//! The loops and guards around a reduction block, as the reduction primitives see them.
//!
//! ```text
//! for i in 0..N { for k in 0..K { if i < M && k < L { c[i] += … } } }
//!     spatial: i    steps: k    guard of the point: i < M
//! ```
//!
//! A primitive copies the spatial loops and the guards of the point, to visit each result without its
//! steps. So those must not read what the nest changes, and must pick just the points at which the
//! reduction starts.

use super::prelude::*;
use crate::ext::*;

/// What lies between one loop and a block below it, that loop included.
pub(super) struct ReductionNest<'a> {
    pub(super) block: &'a Block,
    /// Outermost first.
    pub(super) loops: Vec<&'a Loop>,
    /// The parts of the conditions of `if`s, and of the block's predicate.
    pub(super) guards: Vec<Expr>,
}

impl<'a> ReductionNest<'a> {
    pub(super) fn new(top: &LoopSite, site: &'a BlockSite) -> Result<Self> {
        if !top.encloses(site) || top.depth() < site.scope_depth() {
            return Err(refuse(
                format!("{} is not one of the loops of {}", **top, **site),
                "choose a loop from `get_loops`",
            ));
        }
        let mut nest = Self {
            block: site.node(),
            loops: Vec::new(),
            guards: Vec::new(),
        };
        for (stmt, child) in site
            .ancestors
            .iter()
            .zip(site.path().skip(1))
            .skip(top.depth())
        {
            match stmt.kind() {
                StmtKind::For(inner) => nest.loops.push(inner),
                StmtKind::If(condition, then, _) if then.same(child) => {
                    nest.guards.extend(condition.conjuncts())
                }
                StmtKind::If(condition, ..) => nest.guards.push(!condition),
                StmtKind::While(..) => {
                    return Err(refuse(
                        "a `while` loop lies in the way",
                        "choose a loop inside it",
                    ));
                }
                _ => {}
            }
        }
        nest.guards
            .extend(nest.block.predicate.iter().flat_map(Expr::conjuncts));
        let bounds = nest
            .loops
            .iter()
            .flat_map(|inner| [&inner.range.min, &inner.range.extent]);
        let spatial = nest.spatial_axes().map(|axis| &axis.value);
        let is_copied = |expr: &&Expr| !nest.steps().any(|step| expr.uses_var(&step.var));
        let changes = |expr: &Expr| {
            expr.has_call()
                || expr.any(|node| {
                    node.as_load()
                        .is_some_and(|load| may_write(&top.stmt, &load.buffer))
                })
        };
        if bounds
            .chain(spatial)
            .chain(&nest.guards)
            .filter(is_copied)
            .any(changes)
        {
            return Err(refuse(
                "its loops or guards read memory that changes in the loop",
                "choose a loop further in",
            ));
        }
        Ok(nest)
    }

    pub(super) fn spatial_axes(&self) -> impl Iterator<Item = &'a Axis> + use<'a> {
        self.block
            .axes
            .iter()
            .filter(|axis| axis.kind != AxisKind::Reduce)
    }

    pub(super) fn is_spatial(&self, inner: &Loop) -> bool {
        self.spatial_axes()
            .any(|axis| axis.value.uses_var(&inner.var))
    }

    pub(super) fn reduces(&self, inner: &Loop) -> bool {
        self.block
            .reduce_axes()
            .any(|axis| axis.value.uses_var(&inner.var))
    }

    /// The loops that have no say in the spatial point.
    pub(super) fn steps(&self) -> impl Iterator<Item = &'a Loop> + Clone {
        self.loops
            .iter()
            .copied()
            .filter(|inner| !self.is_spatial(inner))
    }

    /// The guards that hold or fail for a whole spatial point.
    pub(super) fn point_guards(&self) -> Vec<Expr> {
        let is_about_point = |guard: &&Expr| !self.steps().any(|step| guard.uses_var(&step.var));
        self.guards.iter().filter(is_about_point).cloned().collect()
    }

    /// Checks that the reduction starts at each point that the spatial loops and [`Self::point_guards`]
    /// allow, so that those alone can start it. `outside` holds the facts around the nest.
    pub(super) fn check_starts_every_point(&self, outside: &Analyzer) -> Result<()> {
        let skips = || {
            refuse(
                "its loops or guards may skip the first step of the reduction",
                "decompose the reduction before adding them",
            )
        };
        let mut known = outside.clone();
        let (mut copies, mut twins, mut guards) =
            (Substitution::new(), Vec::new(), self.guards.clone());
        for inner in &self.loops {
            if self.is_spatial(inner) {
                let depends_on_step = |step: &Loop| {
                    inner.range.min.uses_var(&step.var) || inner.range.extent.uses_var(&step.var)
                };
                if self.steps().any(depends_on_step) {
                    return Err(skips());
                }
                known.bind_range(&inner.var, &inner.range);
            }
            if self.is_spatial(inner) && !self.reduces(inner) {
                continue;
            }
            let mut range = copies.range(&inner.range);
            // An empty reduction starts all the same, so only the others are in question.
            if !self.is_spatial(inner) && self.reduces(inner) {
                if range.extent.reads_memory() || known.can_prove_le(&range.extent, &0.into()) {
                    range.extent = range.extent.like(1);
                }
                if known.can_prove_le(&inner.range.extent, &0.into()) {
                    guards.retain(|guard| !guard.uses_var(&inner.var));
                }
                known.assume(&range.extent.ge(1));
            }
            let twin = inner.var.renamed(inner.var.name());
            copies.set_var(&inner.var, &twin);
            twins.push((twin, range));
        }
        let point_guards = self.point_guards();
        known.assume_all(&point_guards);
        guards.retain(|guard| is_changed_by(guard, &copies));
        let axes =
            self.block.axes.iter().filter(|axis| {
                axis.kind == AxisKind::Reduce || is_changed_by(&axis.value, &copies)
            });
        let target = |axis: &Axis| {
            if axis.kind == AxisKind::Reduce {
                axis.domain.min.clone()
            } else {
                axis.value.clone()
            }
        };
        let (values, targets): (Vec<Expr>, Vec<Expr>) =
            axes.map(|axis| (axis.value.clone(), target(axis))).unzip();
        // Find an iteration of the twins that is at the same point and at the first step, and prove
        // that it runs.
        let (_, starts) = known.reaches(
            &copies.exprs(&values),
            &twins,
            &copies.exprs(&guards),
            &targets,
        );
        if known.can_prove(&starts) {
            Ok(())
        } else {
            Err(skips())
        }
    }
}

/// Whether `expr` uses a variable that `copies` replaces.
fn is_changed_by(expr: &Expr, copies: &Substitution) -> bool {
    expr.any(|node| node.as_var().is_some_and(|var| copies.get(var).is_some()))
}

/// The most nodes that one value may have once the variables in it are replaced.
const EXPANDED_NODES: usize = 4096;

/// A body of variables and stores, in which no variable reads what is stored, and no store comes before one.
///
/// ```text
/// let sum = c[i] + a[k];  c[i] = sum;   =>   c[i] = c[i] + a[k];
/// ```
///
/// Each assignment of a mutable scalar counts as a `let`. `None` if a value would move past a store that
/// changes it.
pub(super) fn with_direct_updates(body: &Stmt) -> Option<Stmt> {
    let stmts = body.as_slice();
    let is_cell = |buffer: &Buffer| {
        let allocates = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(own) if own == buffer);
        buffer.rank() == 0 && stmts.iter().any(allocates)
    };
    let stored = stmts.iter().filter_map(Stmt::as_store);
    let targets: Vec<&Buffer> = (stored.map(|store| &store.buffer))
        .filter(|buffer| !is_cell(buffer))
        .collect();
    let (mut lets, mut stores) = (Vec::new(), Vec::<Store>::new());
    let mut values: Vec<(Expr, Expr)> = Vec::new();
    for stmt in stmts {
        let known = |node: &Expr| Some(values.iter().find(|(name, _)| name == node)?.1.clone());
        let stmt = stmt.map_own_exprs(|expr| expr.replace(&mut |node| known(node)));
        let cannot_move = |expr: &Expr| {
            expr.nodes() > EXPANDED_NODES
                || expr.has_call()
                || stores.iter().any(|store| expr.uses_buffer(&store.buffer))
        };
        if stmt.any_expr(cannot_move) {
            return None;
        }
        let (name, var, value) = match stmt.kind() {
            StmtKind::Alloc(buffer) if is_cell(buffer) => continue,
            StmtKind::Let(var, value) => (var.expr(), var.clone(), value),
            StmtKind::Store(Store {
                buffer,
                value,
                mask: None,
                ..
            }) if is_cell(buffer) => {
                let name = buffer.load(Vec::<Expr>::new());
                (name, Var::data(&*buffer.name, value.dtype()), value)
            }
            StmtKind::Store(store) => {
                stores.push(store.clone());
                continue;
            }
            _ => return None,
        };
        values.retain(|(other, _)| *other != name);
        if targets.iter().any(|target| value.uses_buffer(target)) {
            values.push((name, value.clone()));
        } else {
            values.push((name, var.expr()));
            lets.push(Stmt::bind(var, value.clone()));
        }
    }
    let direct = Stmt::seq(lets.into_iter().chain(stores.into_iter().map(Stmt::from)));
    let is_lost =
        |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(cell) if direct.uses_buffer(cell));
    (!stmts.iter().any(is_lost)).then_some(direct)
}
