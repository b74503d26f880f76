//! `LowerInitBlock`.
//!
//! ```text
//! for k in 0..K {               in place:  if K <= 0 { y = 0; }
//!     init(|| y = 0);      =>              for k in 0..K { if k == 0 { y = 0; } y += x[k]; }
//!     y += x[k]; }              hoisted:   y = 0; for k in 0..K { y += x[k]; }
//! ```
//!
//! An `init` runs when the reduction axes are at the start of their domains, and also when a reduction
//! loop is empty. The first form is always right. The second is right when the copy reaches the `init`
//! as the loops did, the `init` ran in their first iteration, and nothing that it overtakes conflicts
//! with it.

use std::cell::LazyCell;

use rustc_hash::{FxHashMap, FxHashSet};

use crate::Result;
use crate::analysis::facts;
use crate::analysis::{Access, Accesses, Part, Relation};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::keys::INTRINSIC;
use crate::ir::{
    Attrs, AxisKind, Block, BlockId, Expr, Loop, PrimFunc, Stmt, StmtKind, Var, holds_return,
};
use crate::simplify::simplify_stmt;
use crate::updated;

/// Turns each `init` into an `if` at the top of its block.
///
/// A reduction loop that may be empty is preceded by a copy of the `init` for that case.
pub fn lower_init_block(func: &PrimFunc) -> Result<PrimFunc> {
    Ok(lower_inits(func, |_, _| None))
}

/// As [`lower_init_block`], but an `init` becomes a nest of its own before the outermost reduction
/// loop wherever that keeps the result, which leaves no condition in the hot loop.
pub(super) fn hoist_inits(func: &PrimFunc) -> PrimFunc {
    let accesses = LazyCell::new(|| Accesses::of(func));
    lower_inits(func, |reduction, loops| match loops.first() {
        Some(&start) => reduction.can_hoist(start, &accesses).then_some(start),
        // An intrinsic is recognised by its body, so the `init` must not join it.
        None => {
            let at = reduction.path.len() - 1;
            (reduction.block.attrs.contains_key(INTRINSIC) && reduction.can_copy_from(at))
                .then_some(at)
        }
    })
}

/// Whether every run of the `init` of `block` inside the loop `outer` may go before that loop.
pub(crate) fn can_init_before(func: &PrimFunc, block: BlockId, outer: &Var) -> bool {
    let mut verdict = false;
    find_reductions(&func.body, &mut Vec::new(), &mut |reduction| {
        let start = reduction
            .path
            .iter()
            .position(|stmt| stmt.as_loop().is_some_and(|inner| inner.var == *outer));
        if let Some(start) = start.filter(|_| reduction.block.id == block) {
            verdict = reduction.can_hoist(start, &LazyCell::new(|| Accesses::of(func)));
        }
    });
    verdict
}

/// `hoist` gets the positions of the reduction loops, and says what the `init` can go before.
fn lower_inits(func: &PrimFunc, hoist: impl Fn(&InitSite, &[usize]) -> Option<usize>) -> PrimFunc {
    if !func
        .body
        .any(|stmt| stmt.as_block().is_some_and(|block| block.init.is_some()))
    {
        return func.clone();
    }
    let mut plan = Plan::default();
    find_reductions(&func.body, &mut Vec::new(), &mut |reduction| {
        let loops: Vec<usize> = reduction.loops_from(0).map(|(at, _)| at).collect();
        if let Some(start) = hoist(reduction, &loops) {
            plan.hoisted.insert(reduction.block.id);
            plan.put_before(reduction.path[start], reduction.init_from(start));
            return;
        }
        for (at, inner) in reduction.loops_from(0) {
            plan.put_before(
                reduction.path[at],
                Stmt::when(is_empty(inner), reduction.init_from(at)),
            );
        }
    });
    func.with_body(plan.apply(&func.body, &mut Analyzer::for_func(func)))
}

#[derive(Default)]
struct Plan {
    hoisted: FxHashSet<BlockId>,
    before: FxHashMap<*const StmtKind, Vec<Stmt>>,
}

impl Plan {
    fn put_before(&mut self, anchor: &Stmt, init: Stmt) {
        self.before.entry(anchor.kind()).or_default().push(init);
    }

    fn apply(&self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let mut lowered = facts::map_within(stmt, analyzer, &mut |child, analyzer| {
            self.apply(child, analyzer)
        });
        if let Some(
            block @ Block {
                init: Some(init), ..
            },
        ) = lowered.as_block()
        {
            let start = match at_start(block) {
                _ if self.hoisted.contains(&block.id) => Stmt::empty(),
                condition if condition.as_bool().is_some() => init.clone(),
                condition => Stmt::when(condition, init.clone()),
            };
            let body = Stmt::seq([start, block.body.clone()]);
            lowered = updated!(Block {
                init: None,
                body,
                ..block.clone()
            })
            .into();
        }
        let Some(inits) = self.before.get(&std::ptr::from_ref(stmt.kind())) else {
            return lowered;
        };
        let inits = inits.iter().map(|init| simplify_stmt(init, analyzer));
        Stmt::seq(inits.chain([lowered]))
    }
}

fn find_reductions<'a>(stmt: &'a Stmt, path: &mut Vec<&'a Stmt>, found: &mut dyn FnMut(&InitSite)) {
    path.push(stmt);
    if let Some(
        block @ Block {
            init: Some(init), ..
        },
    ) = stmt.as_block()
    {
        let fed_by = |reduces: bool| {
            let axes = block
                .axes
                .iter()
                .filter(|axis| (axis.kind == AxisKind::Reduce) == reduces);
            sources(axes.map(|axis| &axis.value), &path[..path.len() - 1])
        };
        let reducing = &fed_by(true) - &fed_by(false);
        found(&InitSite {
            path,
            block,
            init,
            reducing,
        });
    }
    stmt.for_each_child(|child| find_reductions(child, path, found));
    path.pop();
}

/// The variables that `exprs` depend on, through the definitions along `path`.
fn sources<'a>(exprs: impl IntoIterator<Item = &'a Expr>, path: &[&Stmt]) -> FxHashSet<Var> {
    let mut vars: FxHashSet<Var> = exprs.into_iter().flat_map(Expr::free_vars).collect();
    let mut trace = |var: &Var, value: &Expr| {
        if vars.contains(var) {
            vars.extend(value.free_vars());
        }
    };
    for stmt in path
        .iter()
        .rev()
        .flat_map(|stmt| stmt.as_slice().iter().rev())
    {
        match stmt.kind() {
            StmtKind::Let(var, value) => trace(var, value),
            StmtKind::Block(block) => block
                .axes
                .iter()
                .for_each(|axis| trace(&axis.var, &axis.value)),
            _ => {}
        }
    }
    vars
}

fn at_start(block: &Block) -> Expr {
    Expr::all(
        block
            .reduce_axes()
            .map(|axis| axis.var.expr().equals(&axis.domain.min)),
    )
}

fn is_empty(inner: &Loop) -> Expr {
    inner.range.extent.le(0)
}

/// A block with an `init`, and the statements that lead to it.
struct InitSite<'a> {
    /// Outermost first, and ending in the block.
    path: &'a [&'a Stmt],
    block: &'a Block,
    init: &'a Stmt,
    /// What its reduction axes depend on, and its other axes do not.
    reducing: FxHashSet<Var>,
}

impl InitSite<'_> {
    /// The loops that feed only reduction axes, with their positions in the path.
    fn loops_from(&self, start: usize) -> impl Iterator<Item = (usize, &Loop)> {
        let loops = self.path.iter().enumerate().skip(start);
        loops.filter_map(|(at, stmt)| {
            Some((
                at,
                stmt.as_loop()
                    .filter(|inner| self.reducing.contains(&inner.var))?,
            ))
        })
    }

    /// The definitions that precede the path within the sequence at position `at`.
    fn definitions(&self, at: usize) -> impl DoubleEndedIterator<Item = &Stmt> {
        let siblings = self.path[at].as_slice();
        let position = siblings
            .iter()
            .position(|stmt| stmt.same(self.path[at + 1]));
        siblings[..position.unwrap_or(0)].iter()
    }

    /// A copy of the path from `start` that runs only the `init`, with each reduction loop replaced
    /// by its first iteration, whether it has one or not.
    fn init_from(&self, start: usize) -> Stmt {
        let mut stmt = self.init_block(start);
        for at in (start..self.path.len() - 1).rev() {
            stmt = match self.path[at].kind() {
                StmtKind::For(inner) if self.reducing.contains(&inner.var) => {
                    stmt.substitute(&inner.var, &inner.range.min)
                }
                StmtKind::For(inner) => inner.with_body(stmt).into(),
                StmtKind::If(condition, then, _) if then.same(self.path[at + 1]) => {
                    Stmt::when(self.guard(condition, start, at), stmt)
                }
                StmtKind::If(condition, ..) => Stmt::when(self.guard(&!condition, start, at), stmt),
                StmtKind::Block(block) => self.shell(block, stmt, start, at).into(),
                StmtKind::Seq(_) => self.definitions(at).rev().fold(stmt, |rest, earlier| {
                    let is_needed = match earlier.kind() {
                        StmtKind::Let(var, _) => rest.uses_var(var),
                        StmtKind::Alloc(buffer) | StmtKind::DeclBuffer(buffer, _) => {
                            rest.uses_buffer(buffer)
                        }
                        _ => false,
                    };
                    if is_needed {
                        Stmt::seq([earlier.clone(), rest])
                    } else {
                        rest
                    }
                }),
                _ => stmt,
            };
        }
        stmt.duplicate()
    }

    fn init_block(&self, start: usize) -> Stmt {
        let body = Stmt::when(at_start(self.block), self.init.clone());
        let mut block = self.shell(self.block, body, start, self.path.len() - 1);
        block.name += "_init";
        block.writes = self.block.writes.clone();
        let dropped: Vec<&Loop> = self.loops_from(start).map(|(_, inner)| inner).collect();
        for axis in &mut block.axes {
            let is_fed = |expr: &Expr| dropped.iter().any(|inner| expr.uses_var(&inner.var));
            // A fused loop's axes divide by an extent, which is zero just when the reduction is empty.
            if is_fed(&axis.value) && axis.value.any(|node| node.variable_divisor().is_some()) {
                let first = (dropped.iter())
                    .rfold(axis.value.without_zero_divisors(&is_fed), |value, inner| {
                        value.substitute(&inner.var, &inner.range.min)
                    });
                axis.value = Analyzer::new().simplify_index(&first);
            }
        }
        block.into()
    }

    /// `block` around another body, with no more than that body needs.
    fn shell(&self, block: &Block, body: Stmt, start: usize, at: usize) -> Block {
        updated!(Block {
            predicate: block
                .predicate
                .as_ref()
                .map(|predicate| self.guard(predicate, start, at)),
            reads: Vec::new(),
            writes: Vec::new(),
            init: None,
            body,
            attrs: Attrs::new(),
            ..block.clone()
        })
    }

    /// `condition`, less the parts that depend on a reduction loop which turns out to be empty.
    fn guard(&self, condition: &Expr, start: usize, at: usize) -> Expr {
        Expr::all(condition.conjuncts().into_iter().map(|part| {
            let vars = sources([&part], &self.path[..at]);
            let loops: Vec<_> = self
                .loops_from(start)
                .take_while(|&(outer, _)| outer < at)
                .collect();
            if !loops.iter().any(|(_, inner)| vars.contains(&inner.var)) {
                return part;
            }
            loops
                .iter()
                .rfold(part, |rest, (_, inner)| is_empty(inner).or(rest))
        }))
    }

    /// Whether the path from `start` reaches the `init` in the same way whenever it is followed.
    fn can_copy_from(&self, start: usize) -> bool {
        let copy = self.init_from(start);
        let mut is_stable = !holds_return(self.path[start]);
        for stmt in &self.path[start..] {
            // A bound or a guard that reads memory may have another value before the loop.
            stmt.for_each_expr(|expr| is_stable &= !expr.reads_memory());
            is_stable &= match stmt.kind() {
                StmtKind::While(..) => false,
                StmtKind::Block(block) => !block.allocs.iter().any(|buffer| {
                    block
                        .init
                        .iter()
                        .chain([self.init])
                        .any(|init| init.uses_buffer(buffer))
                }),
                _ => true,
            };
        }
        // The copy must not have taken along a load or an allocation that others in the loop share.
        let count = |stmt: &Stmt| {
            let mut count = 0;
            stmt.visit(|stmt| match stmt.kind() {
                StmtKind::Let(_, value) if value.reads_memory() => count += 1,
                StmtKind::Alloc(_) => count += 1,
                _ => {}
            });
            count
        };
        is_stable && count(&copy) == count(self.init)
    }

    fn can_hoist(
        &self,
        start: usize,
        accesses: &LazyCell<Accesses, impl FnOnce() -> Accesses>,
    ) -> bool {
        let loops: Vec<&Loop> = self.loops_from(start).map(|(_, inner)| inner).collect();
        // With only reduction loops around the block, nothing can come before the `init`.
        let is_alone = start + loops.len() + 1 == self.path.len();
        let comes_first = |outer: &Loop| is_alone || self.init_comes_first(&outer.var, accesses);
        self.can_copy_from(start)
            && self.starts_in_first_iteration(&loops, accesses)
            && self.path[start].as_loop().is_some_and(comes_first)
    }

    /// Whether the `init` runs in no iteration of `loops` but the first, which is all that the copy
    /// keeps.
    fn starts_in_first_iteration(
        &self,
        loops: &[&Loop],
        accesses: &LazyCell<Accesses, impl FnOnce() -> Accesses>,
    ) -> bool {
        let is_an_axis = |inner: &&Loop| {
            let mut axes = self.block.reduce_axes();
            axes.any(|axis| {
                axis.value.as_var() == Some(&inner.var) && axis.domain.min == inner.range.min
            })
        };
        if loops.iter().all(is_an_axis) {
            return true;
        }
        let mut analyzer = accesses.analyzer_at(Part::Block(self.block.id));
        for axis in self.block.reduce_axes() {
            analyzer.assume(&axis.value.equals(&axis.domain.min));
        }
        loops
            .iter()
            .all(|inner| analyzer.can_prove_le(&inner.var.expr(), &inner.range.min))
    }

    /// Whether nothing that runs before an `init`, within the loop `outermost`, conflicts with it.
    fn init_comes_first(&self, outermost: &Var, accesses: &Accesses) -> bool {
        let inside = || accesses.inside(Part::from(outermost));
        let is_init = |access: &Access| access.in_init && access.blocks.contains(&self.block.id);
        let may_precede = |other: &Access, init: &Access| {
            let common = other
                .loops
                .iter()
                .zip(init.loops.iter())
                .take_while(|(a, b)| a.0 == b.0);
            let (mut relation, mut is_inside) = (Vec::new(), false);
            for ((var, _), _) in common {
                is_inside |= var == outermost;
                // The `init` is in the first iteration of a reduction loop, so none comes earlier.
                if is_inside && !self.reducing.contains(var) {
                    relation.push((var.clone(), Relation::Before));
                    if accesses.may_meet(other, init, &relation) {
                        return true;
                    }
                    relation.pop();
                }
                relation.push((var.clone(), Relation::Same));
            }
            other.order < init.order && accesses.may_meet(other, init, &relation)
        };
        inside().filter(|access| is_init(access)).all(|init| {
            let conflicts =
                |other: &Access| other.buffer == init.buffer && (other.is_write || init.is_write);
            !inside().any(|other| conflicts(other) && !is_init(other) && may_precede(other, init))
        })
    }
}
