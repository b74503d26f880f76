//! Gives each lane of a vectorised reduction its own partial result, across as many of the loops
//! around it as possible, so that the lanes are combined once.
//!
//! ```text
//! for o { for l in vector { s += x[o, l] } }
//!   =>  p[..] = 0;  for o { for l in vector { p[l] += x[o, l] } }  for l in vector { s += p[l] }
//! ```
//!
//! Sound when nothing else in those loops touches the target, and no other thread does.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::strip;
use crate::Machine;
use crate::analysis::facts::map_within;
use crate::analysis::{Combiner, Update};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, Loop, LoopKind, PrimFunc, Range, Rewriter, Scope, Stmt, StmtKind, Store,
    Substitution, Var, holds_return,
};
use crate::lower::context::{self, assuming, is_within, when_all};
use crate::lower::math::is_never_nan;
use crate::updated;

/// A vectorised loop, with the buffers of which each lane has its own.
pub(super) struct VectorLoop<'a> {
    inner: &'a Loop,
    private: BTreeSet<Buffer>,
}

impl<'a> VectorLoop<'a> {
    pub fn new(inner: &'a Loop) -> Self {
        let private = inner.body.allocated_buffers();
        Self { inner, private }
    }

    /// The reduction that `store` makes over the lanes, if it does.
    pub fn reduction(&self, store: &Store) -> Option<Update> {
        let is_shared = |index: &Expr| index.is_index() && !index.uses_var(&self.inner.var);
        (store.indices.iter().all(is_shared) && !self.private.contains(&store.buffer))
            .then(|| Update::of(store))?
    }
}

/// The buffers in which all threads name one element, and only guards keep them from racing.
/// Combining partial results writes its target whatever the guards say, so it is not for these.
pub(super) fn contended(func: &PrimFunc) -> FxHashSet<&Buffer> {
    let mut buffers = FxHashSet::default();
    func.body.visit(|stmt| {
        let Some(threads) = stmt
            .as_loop()
            .filter(|inner| inner.kind == LoopKind::Parallel)
        else {
            return;
        };
        let mut own = FxHashSet::default();
        threads.body.visit(|stmt| match stmt.kind() {
            StmtKind::Alloc(buffer) => own.extend([buffer]),
            StmtKind::Store(Store {
                buffer, indices, ..
            }) if !own.contains(buffer)
                && !indices.iter().any(|index| index.uses_var(&threads.var)) =>
            {
                buffers.insert(buffer);
            }
            _ => {}
        });
    });
    buffers
}

pub(super) fn keep_partial_results(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let splitter = Splitter {
        func,
        machine,
        contended: contended(func),
    };
    func.with_body(splitter.stmt(&func.body, &mut context::on_entry(func)))
}

type Loops = Vec<(Var, Range)>;

struct Splitter<'a> {
    func: &'a PrimFunc,
    machine: &'a Machine,
    contended: FxHashSet<&'a Buffer>,
}

/// A reduction, with the statements around it, outermost first.
struct Site<'a> {
    around: Vec<&'a Stmt>,
    stmt: &'a Stmt,
    store: &'a Store,
    vector: &'a Loop,
    reduction: Update,
}

fn find_sites<'a>(
    stmt: &'a Stmt,
    within: Option<&VectorLoop<'a>>,
    around: &mut Vec<&'a Stmt>,
    sites: &mut Vec<Site<'a>>,
) {
    if let (Some(store), Some(vector)) = (stmt.as_store(), within) {
        sites.extend(vector.reduction(store).map(|reduction| Site {
            around: around.clone(),
            stmt,
            store,
            vector: vector.inner,
            reduction,
        }));
    }
    let entered = stmt
        .as_loop()
        .filter(|inner| within.is_none() && inner.kind == LoopKind::Vectorized)
        .map(VectorLoop::new);
    let within = within.or(entered.as_ref());
    around.push(stmt);
    stmt.for_each_child(|child| find_sites(child, within, around, sites));
    around.pop();
}

impl Splitter<'_> {
    fn stmt(&self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        let (mut before, mut after, mut updates) = (Vec::new(), Vec::new(), Vec::new());
        if stmt.as_loop().is_some() && !holds_return(stmt) {
            let mut sites = Vec::new();
            find_sites(stmt, None, &mut Vec::new(), &mut sites);
            if sites.is_empty() {
                return stmt.clone();
            }
            for site in &sites {
                if let Some([start, update, finish]) = self.split(site, facts) {
                    before.push(start);
                    after.push(finish);
                    updates.push((site.stmt, update));
                }
            }
        }
        let updated = stmt.replace(&mut |inner| {
            updates
                .iter()
                .find(|(old, _)| old.same(inner))
                .map(|(_, new)| new.clone())
        });
        let nest = map_within(&updated, facts, &mut |child, facts| self.stmt(child, facts));
        Stmt::seq(before.into_iter().chain([nest]).chain(after))
    }

    /// What goes before the outermost loop of `site`, in place of its store, and after that loop.
    fn split(&self, site: &Site, facts: &mut Analyzer) -> Option<[Stmt; 3]> {
        let Site {
            store,
            vector,
            reduction,
            ..
        } = site;
        let (tile, guards) = self.tile_and_guards(site, facts)?;
        let width = vector.range.extent.as_int()?;
        let lanes = strip::lanes(vector, self.machine).min(width);
        let mut shape: Vec<i64> = tile
            .iter()
            .map(|(_, range)| range.extent.as_int())
            .collect::<Option<_>>()?;
        let registers = shape
            .iter()
            .try_fold(width / lanes, |all, &extent| all.checked_mul(extent))?;
        let is_one_step = site.around[0].as_loop()?.var == vector.var && width == lanes;
        if is_one_step || registers > self.machine.vector_registers as i64 {
            return None;
        }
        shape.push(width);
        let partial = Buffer::new(
            format!("{}_partial", store.buffer.name),
            store.buffer.elem,
            shape,
        )
        .with(|info| info.scope = Scope::Local);
        let at = |lane: Expr| {
            tile.iter()
                .map(|(var, _)| var.expr())
                .chain([lane])
                .collect::<Vec<_>>()
        };
        let combine = |a, b| Expr::binary(reduction.op.op(), a, b);

        let own = at(vector.var.expr());
        let next = (store.value).replace(&mut |node| {
            (node.as_load()?.buffer == store.buffer).then(|| partial.load(&own))
        });
        let update = partial.store(own, next);
        let fixed = strip::fixed_lanes(vector);
        let start = nest(&tile, width, fixed, |lane| {
            partial.store(at(lane), self.start(site))
        });
        let finish = nest(&tile, lanes, fixed, |lane| {
            let mut parts: Vec<Expr> = (0..width / lanes)
                .map(|part| partial.load(at(&lane + part * lanes)))
                .collect();
            while let [a, b, ..] = &parts[..] {
                let pair = combine(a.clone(), b.clone());
                parts.drain(..2);
                parts.push(pair);
            }
            let value = combine(store.buffer.load(&store.indices), parts.remove(0));
            when_all(
                guards,
                updated!(Store {
                    value,
                    ..(*store).clone()
                })
                .into(),
            )
        });
        Some([
            Stmt::seq([StmtKind::Alloc(partial).into(), start]),
            update,
            finish,
        ])
    }

    /// The loops that choose among the reduction's targets, and the guards that keep those valid.
    fn tile_and_guards(&self, site: &Site, facts: &mut Analyzer) -> Option<(Loops, Vec<Expr>)> {
        let (outermost, store) = (site.around[0], site.store);
        let mut varying = outermost.defined_vars();
        let (mut tile, mut guards) = (Vec::new(), Vec::new());
        for (depth, outer) in site.around.iter().enumerate() {
            match outer.kind() {
                StmtKind::For(inner) if inner.kind == LoopKind::Parallel => return None,
                StmtKind::For(inner)
                    if store.indices.iter().any(|index| index.uses_var(&inner.var)) =>
                {
                    if depth == 0 || inner.range.min.as_int() != Some(0) {
                        return None;
                    }
                    varying.remove(&inner.var);
                    tile.push(inner.counter());
                }
                StmtKind::If(guard, _, None) => guards.extend(guard.conjuncts()),
                _ => {}
            }
        }
        let is_fixed = |expr: &Expr| !expr.uses_any(&varying) && context::is_total(expr, facts);
        guards.retain(is_fixed);
        let touches_target = |stmt: &Stmt| {
            let mut touches = matches!(stmt.kind(), StmtKind::Alloc(buffer) | StmtKind::Store(Store { buffer, .. }) if *buffer == store.buffer);
            stmt.for_each_expr(|expr| touches |= expr.uses_buffer(&store.buffer));
            touches
                && !stmt.same(site.stmt)
                && !stmt.as_store().is_some_and(|it| keeps_apart(it, store))
        };
        // A copy of its loop shares the very statement, if that does not name the loop's variable.
        let mut copies = 0;
        outermost.visit(|stmt| copies += usize::from(stmt.same(site.stmt)));
        if copies > 1
            || self.contended.contains(&store.buffer)
            || !store.indices.iter().all(is_fixed)
            || outermost.any(touches_target)
        {
            return None;
        }
        // The results are combined even if the update never ran, so the guards that are kept must prove
        // the target to be in bounds.
        let is_valid = assuming(
            &mut facts.with_ranges(&tile),
            &Expr::all(guards.iter().cloned()),
            |facts| {
                (store.indices.iter().zip(&store.buffer.shape))
                    .all(|(index, extent)| is_within(index, extent, facts))
            },
        );
        is_valid.then_some((tile, guards))
    }

    /// The identity, or else an infinity, which is faster. That loses only where the target is NaN.
    fn start(&self, site: &Site) -> Expr {
        let (op, target) = (site.reduction.op, &site.store.buffer);
        let infinity = match op {
            Combiner::Min => f64::INFINITY,
            Combiner::Max => f64::NEG_INFINITY,
            _ => return op.identity(target.elem),
        };
        match target.elem.is_float() && is_never_nan(target, self.func) {
            true => Expr::float(infinity, target.elem),
            false => op.identity(target.elem),
        }
    }
}

/// Whether `other` touches one element of the buffer of `store`, which a constant index tells from that of `store`.
fn keeps_apart(other: &Store, store: &Store) -> bool {
    let mut pairs = other.indices.iter().zip(&store.indices);
    let is_another = |node: &Expr| {
        (node.as_load()).is_some_and(|it| it.buffer == store.buffer && it.indices != other.indices)
    };
    other.buffer == store.buffer
        && pairs.any(|(a, b)| a.as_int().zip(b.as_int()).is_some_and(|(a, b)| a != b))
        && other.indices.iter().all(Expr::is_index)
        && !other.value.has_call()
        && !other.value.any(is_another)
}

/// New loops over `tile`, around a vectorised one whose vectors may have a `fixed` number of lanes.
fn nest(
    tile: &[(Var, Range)],
    lanes: i64,
    fixed: Option<i64>,
    body: impl FnOnce(Expr) -> Stmt,
) -> Stmt {
    let lane = Var::index("lane");
    let mut vector = Loop::new(lane.clone(), Range::up_to(lanes), body(lane.into()))
        .with_kind(LoopKind::Vectorized);
    if let Some(fixed) = fixed {
        vector.attrs.insert(strip::FIXED_LANES.into(), fixed.into());
    }
    let nest = tile.iter().rfold(vector.into(), |body, (var, range)| {
        Stmt::serial(var.clone(), range.clone(), body)
    });
    Substitution::fresh().stmt(&nest)
}
