//! The statements that compute a reduction's partial results, and that combine them.
//!
//! ```text
//! c[i] += a[[i, k]]   =>   step:      c_rf[[i, lane]] += a[[i, k]]
//!                          combine:   c[i] += c_rf[[i, lane]]
//! ```
//!
//! The block's own `init` goes to the combining block, so that it counts once. Where the order of the
//! steps breaks a tie and the lanes interleave, each lane records the step of its choice, and the
//! combining block compares those.

use super::prelude::*;
use crate::analysis::{Combiner, Reduction, Selection, Tie};
use crate::ext::*;

/// The buffers of partial results for one reduction block.
pub(super) struct Partials<'a> {
    block: &'a Block,
    reduction: Reduction,
    /// In the order of the block's stores.
    targets: Vec<Target>,
    /// The step that each partial result of a pair came from, when ties need it.
    positions: Option<Target>,
    /// Where the new dimension goes, and the loop's first value.
    dim: usize,
    min: Expr,
}

/// An element that the reduction updates.
struct Target {
    buffer: Buffer,
    indices: Vec<Expr>,
    partial: Buffer,
    /// The first value of each partial result.
    start: Expr,
}

impl<'a> Partials<'a> {
    /// `keeps_order` says that each partial result covers steps that come before those of the next.
    pub(super) fn new(
        block: &'a Block,
        reduction: Reduction,
        factor: &Loop,
        factor_axis: i64,
        keeps_order: bool,
        known: &Analyzer,
    ) -> Result<Self> {
        let mut stores = Vec::new();
        block.body.visit(|stmt| stores.extend(stmt.as_store()));
        let rank = stores
            .iter()
            .map(|store| store.indices.len())
            .min()
            .unwrap_or(0);
        let from_end = usize::try_from(factor_axis.unsigned_abs())
            .ok()
            .and_then(|count| (rank + 1).checked_sub(count));
        let dim = if factor_axis < 0 {
            from_end
        } else {
            usize::try_from(factor_axis).ok().filter(|&dim| dim <= rank)
        };
        let Some(dim) = dim else {
            return Err(refuse(
                format!("factor axis {factor_axis} is out of range"),
                format!("use one from -{} to {rank}", rank + 1),
            ));
        };
        let extent = &factor.range.extent;
        let extent = if known.can_prove_le(&extent.like(0), extent) {
            extent.clone()
        } else {
            extent.max(0)
        };
        let target = |buffer: Buffer, indices: &[Expr], start: Expr| {
            let mut partial =
                Buffer::scratch(format!("{}_rf", buffer.name), buffer.elem, &buffer.shape);
            partial = partial.with(|info| {
                info.shape.insert(dim, extent.clone());
                info.scope = buffer.scope;
            });
            Target {
                buffer,
                indices: indices.to_vec(),
                partial,
                start,
            }
        };
        let mut targets = Vec::new();
        for store in stores {
            let is_about_point =
                |expr: &Expr| !block.reduce_axes().any(|axis| expr.uses_var(&axis.var));
            let is_plain = store
                .indices
                .iter()
                .all(|index| index.is_index() && index.lanes() == 1 && is_about_point(index));
            let start = first_value(block, &reduction, store)
                .filter(|_| is_plain && !defines_any(&block.body, &store.indices));
            let Some(start) = start else {
                return Err(refuse(
                    format!(
                        "`{}` is not one element for each spatial point, with a plain first value",
                        store.buffer.name
                    ),
                    "index it by the spatial axes, and give it one store in `init`",
                ));
            };
            targets.push(target(store.buffer.clone(), &store.indices, start));
        }
        let positions = match &reduction {
            Reduction::Selection(pair) if !pair.tie.is_by_index() && !keeps_order => {
                let buffer = Buffer::scratch(
                    format!("{}_step", pair.at.buffer.name),
                    Scalar::I64,
                    &pair.at.buffer.shape,
                );
                Some(target(buffer, &pair.at.indices, (-1).into()))
            }
            _ => None,
        };
        Ok(Self {
            block,
            reduction,
            targets,
            positions,
            dim,
            min: factor.range.min.clone(),
        })
    }

    pub(super) fn records_positions(&self) -> bool {
        self.positions.is_some()
    }

    fn all(&self) -> impl Iterator<Item = &Target> {
        self.targets.iter().chain(&self.positions)
    }

    pub(super) fn buffers(&self) -> impl Iterator<Item = &Buffer> {
        self.all().map(|target| &target.partial)
    }

    pub(super) fn allocations(&self) -> impl Iterator<Item = Buffer> {
        self.buffers()
            .chain(self.positions.iter().map(|positions| &positions.buffer))
            .cloned()
    }

    fn indices(&self, target: &Target, lane: &Var) -> Vec<Expr> {
        let mut indices = target.indices.clone();
        indices.insert(
            self.dim,
            if self.min.as_int() == Some(0) {
                lane.expr()
            } else {
                lane - &self.min
            },
        );
        indices
    }

    fn load(&self, target: &Target, lane: &Var) -> Expr {
        target.partial.load(self.indices(target, lane))
    }

    fn store(&self, target: &Target, lane: &Var, value: Expr) -> Stmt {
        target.partial.store(self.indices(target, lane), value)
    }

    fn target(&self, buffer: &Buffer) -> Option<&Target> {
        self.targets.iter().find(|target| target.buffer == *buffer)
    }

    /// Starts the partial results of one lane.
    pub(super) fn start(&self, lane: &Var) -> Stmt {
        Stmt::seq(
            self.all()
                .map(|target| self.store(target, lane, target.start.clone())),
        )
    }

    /// The block's body, accumulating into the partial results of one lane.
    pub(super) fn step(&self, lane: &Var) -> Stmt {
        let redirect = |expr: &Expr| {
            expr.replace(&mut |node| Some(self.load(self.target(&node.as_load()?.buffer)?, lane)))
        };
        let body = self
            .block
            .body
            .map_exprs(&mut |expr| redirect(expr))
            .replace(&mut |stmt| {
                let store = stmt.as_store()?;
                Some(self.store(self.target(&store.buffer)?, lane, store.value.clone()))
            });
        match (&self.reduction, &self.positions) {
            (Reduction::Selection(pair), Some(positions)) => {
                let position = Expr::select(
                    redirect(&pair.takes),
                    self.position(),
                    self.load(positions, lane),
                );
                // First, while the condition still sees the old best value.
                Stmt::seq([self.store(positions, lane, position), body])
            }
            _ => body,
        }
    }

    /// The number of the block's current step.
    fn position(&self) -> Expr {
        let wide = |expr: Expr| expr.cast(Scalar::I64);
        let digit = |outer: Expr, axis: &Axis| {
            plus(
                &times(&outer, &wide(axis.domain.extent.clone())),
                &wide(&axis.var - &axis.domain.min),
            )
        };
        self.block.reduce_axes().fold(0.into(), digit)
    }

    /// Sets the partial results of a lane that has just one step.
    pub(super) fn only_step(&self, lane: &Var) -> Stmt {
        let term_of = |target: &Target| match &self.reduction {
            Reduction::Updates(updates) => updates
                .iter()
                .find(|(store, _)| store.buffer == target.buffer)
                .map(|(_, update)| update.term.clone()),
            Reduction::Selection(pair) => Some(
                if target.buffer == pair.best.buffer {
                    &pair.value
                } else {
                    &pair.index
                }
                .clone(),
            ),
        };
        let is_kept = |stmt: &&Stmt| {
            matches!(
                (&self.reduction, stmt.kind()),
                (Reduction::Updates(_), StmtKind::Let(..))
            )
        };
        let stores = self
            .targets
            .iter()
            .filter_map(|target| Some(self.store(target, lane, term_of(target)?)));
        Stmt::seq(
            self.block
                .body
                .as_slice()
                .iter()
                .filter(is_kept)
                .cloned()
                .chain(stores),
        )
    }

    /// The `init` and the body of the block that reduces over the lanes.
    pub(super) fn combine(&self, lane: &Var) -> (Option<Stmt>, Stmt) {
        let mut at_first_step: Substitution = self
            .block
            .reduce_axes()
            .map(|axis| (axis.var.clone(), axis.domain.min.clone()))
            .collect();
        let no_position = self.positions.iter().map(|positions| {
            positions
                .buffer
                .store(&positions.indices, positions.start.clone())
        });
        let init = self
            .block
            .init
            .as_ref()
            .map(|init| Stmt::seq([at_first_step.stmt(init)].into_iter().chain(no_position)));
        let body = match &self.reduction {
            Reduction::Selection(pair) => self.combine_pair(pair, lane),
            Reduction::Updates(updates) => Stmt::seq(self.targets.iter().zip(updates).map(
                |(target, (_, update))| {
                    let total = Expr::binary(
                        update.op.op(),
                        target.buffer.load(&target.indices),
                        self.load(target, lane),
                    );
                    target.buffer.store(&target.indices, total)
                },
            )),
        };
        (init, body)
    }

    fn combine_pair(&self, pair: &Selection, lane: &Var) -> Stmt {
        let partial = |store: &Store| {
            self.target(&store.buffer)
                .map(|target| self.load(target, lane))
        };
        let from_partials = |expr: &Expr| {
            expr.replace(&mut |node| match node.as_load() {
                Some(load) if self.target(&load.buffer).is_some() => Some(node.clone()),
                _ if *node == pair.value => partial(&pair.best),
                _ => partial(&pair.at).filter(|_| *node == pair.index),
            })
        };
        let current = |target: &Target| target.buffer.load(&target.indices);
        let by_position = self.positions.as_ref().map(|positions| {
            let is_tie =
                from_partials(&pair.value).equals(pair.best.buffer.load(&pair.best.indices));
            let (theirs, ours) = (self.load(positions, lane), current(positions));
            Expr::select(
                is_tie,
                if pair.tie == Tie::First {
                    theirs.lt(ours)
                } else {
                    theirs.gt(ours)
                },
                from_partials(&pair.takes),
            )
        });
        let value = |target: &Target| match &by_position {
            Some(takes) => Expr::select(takes.clone(), self.load(target, lane), current(target)),
            None => from_partials(if target.buffer == pair.best.buffer {
                &pair.best.value
            } else {
                &pair.at.value
            }),
        };
        // Every new value depends on the old pair, so all are taken before the first store.
        let vars: Vec<Var> = self
            .all()
            .map(|target| Var::data(format!("v_{}", target.buffer.name), target.buffer.elem))
            .collect();
        let lets = self
            .all()
            .zip(&vars)
            .map(|(target, var)| Stmt::bind(var.clone(), value(target)));
        Stmt::seq(
            lets.chain(
                self.all()
                    .zip(&vars)
                    .map(|(target, var)| target.buffer.store(&target.indices, var.expr())),
            ),
        )
    }
}

/// What a partial result starts from: the block's own first value where counting that again changes
/// nothing, and otherwise the operator's identity.
fn first_value(block: &Block, reduction: &Reduction, store: &Store) -> Option<Expr> {
    let starts: Option<Vec<&Store>> = block
        .init
        .iter()
        .flat_map(Stmt::as_slice)
        .map(Stmt::as_store)
        .collect();
    let own = starts.and_then(|starts| {
        let is_free = |start: &&Store| {
            !block
                .reduce_axes()
                .any(|axis| start.value.uses_var(&axis.var))
                && !starts
                    .iter()
                    .any(|other| start.value.uses_buffer(&other.buffer))
        };
        let last = starts
            .iter()
            .copied()
            .rfind(|start| start.buffer == store.buffer);
        last.filter(|start| start.indices == store.indices)
            .filter(is_free)
            .map(|start| start.value.clone())
    });
    let Reduction::Updates(updates) = reduction else {
        return own;
    };
    let op = updates
        .iter()
        .find(|(other, _)| other.buffer == store.buffer)?
        .1
        .op;
    let is_harmless =
        |own: &Expr| op.is_idempotent() || op == Combiner::Sum && own.as_float() == Some(0.0);
    Some((own.filter(is_harmless)).unwrap_or_else(|| op.identity(store.buffer.elem)))
}

/// Whether `body` has a `let` that one of `exprs` uses.
fn defines_any(body: &Stmt, exprs: &[Expr]) -> bool {
    body.any(|stmt| matches!(stmt.kind(), StmtKind::Let(var, _) if exprs.iter().any(|expr| expr.uses_var(var))))
}
