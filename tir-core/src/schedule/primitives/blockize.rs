//! Wrapping a tile of a computation in a block of its own.
//!
//! ```text
//! v = 16 * i + j   =>   outer block: v_o = i    inner block: v_i = j    body: 16 * v_o + v_i
//! ```
//!
//! No loop moves, and each axis keeps its value, so the instances run as they did. Only an `init`
//! changes its place, from the first step of each point to the start of the tile.

use super::blockize_list::blockize_blocks;
use super::prelude::*;
use super::relayout::substitute_and_simplify;
use crate::arith::Interval;
use crate::blocks::can_init_before;
use crate::ext::*;
use crate::updated;

primitive! {
    /// Wraps a loop in a new block, `NAME_o`, which computes a whole tile of the block inside, and
    /// returns it. Each axis is divided into the tile's position and the position within it. An
    /// `init` moves to the new block, as a nest around a block `NAME_init`.
    ///
    /// The loop must hold only loops around one block, and the tiles must not overlap. The guard of
    /// an uneven split stays inside.
    ///
    /// Given a list of blocks instead, it wraps the statements that hold them, which must be
    /// consecutive, in a block with one axis for each loop around them.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 32>, y: &mut Buffer<f32, 32>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// let [_, inner] = s.split(i, [None, Some(8)])?;
    /// s.blockize(inner)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &Buffer<f32, 32>, y: &mut Buffer<f32, 32>) {
    ///         for i_0 in 0..4 {
    ///             'y_o: {
    ///                 let v_i_o = spatial(4, i_0);
    ///                 for i_1 in 0..8 {
    ///                     'y: {
    ///                         let v_i_i = spatial(8, i_1);
    ///                         y[v_i_o * 8 + v_i_i] = x[v_i_o * 8 + v_i_i] * 2.0;
    ///                     }
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn blockize(target: impl IntoNodes => input(Target)) -> BlockRef;
    /// [`blockize`](Self::blockize), with a choice of whether axes and guards keep loops of one iteration.
    pub fn blockize_with(.., preserve_unit_iters: bool = true => attr(Flag));
    static BLOCKIZE = ("Blockize", blockize);
}

fn blockize(step: &mut Step, targets: Vec<Site>, preserve_unit_iters: bool) -> Result<BlockId> {
    if let [only] = &targets[..]
        && let Some(tile) = only.clone().into_loop()
    {
        return blockize_loop(step, &tile, preserve_unit_iters);
    }
    let blocks: Option<Vec<BlockSite>> = targets.into_iter().map(Site::into_block).collect();
    match blocks {
        Some(blocks) if !blocks.is_empty() => blockize_blocks(step, &blocks),
        _ => Err(refuse(
            "the target is neither one loop nor a list of blocks",
            "pass one of those",
        )),
    }
}

pub(super) fn blockize_loop(
    step: &mut Step,
    tile: &LoopSite,
    preserve_unit_iters: bool,
) -> Result<BlockId> {
    let (mut loops, mut inside) = (Vec::new(), &tile.stmt);
    while let Some(inner) = inside.as_loop() {
        loops.push(inner);
        inside = &inner.body;
    }
    let Some(block) = inside.as_block() else {
        return Err(refuse(
            "it does not hold exactly one block",
            "choose a loop further in, or pass a list of blocks",
        ));
    };
    tile.scope()
        .ok_or_else(|| refuse("it is in no block", "use `wrap_in_blocks` first"))?;
    let tiling = Tiling {
        analyzer: tile.analyzer(&step.func),
        outer: tile.loop_ranges(),
        inner: loops.iter().map(|inner| inner.counter()).collect(),
    };
    let parts: Vec<Division> = block
        .axes
        .iter()
        .map(|axis| tiling.divide(axis))
        .collect::<Result<_>>()?;
    let leans = |axis: &&Axis| {
        [&axis.domain.min, &axis.domain.extent]
            .iter()
            .any(|it| uses_any(it, &tiling.inner))
    };
    if let Some(axis) = parts.iter().map(|part| &part.outer).find(leans) {
        return Err(refuse(
            format!(
                "the domain of axis `{}` depends on a loop inside the new block",
                axis.var
            ),
            "choose a loop further in",
        ));
    }
    let (mut outer_guard, mut inner_guard) = tiling.divide_guard(block, &parts)?;
    if !preserve_unit_iters {
        let shorten = |guard: Expr, loops| {
            without_unit_loops(&guard, loops).map_or(guard, |new| Analyzer::new().simplify(&new))
        };
        outer_guard = outer_guard.map(|guard| shorten(guard, &tiling.outer));
        inner_guard = inner_guard.map(|guard| shorten(guard, &tiling.inner));
    }
    let inner_axes: Vec<Axis> = parts.iter().filter_map(|part| part.inner.clone()).collect();
    let outer_axes: Vec<Axis> = parts.iter().map(|part| part.outer.clone()).collect();
    let domains: Vec<_> = outer_axes
        .iter()
        .chain(&inner_axes)
        .map(|axis| axis.counter())
        .collect();
    // Domains are hints, so the simplifier is told only the values.
    let mut known = tiling.analyzer.with_ranges(&tiling.inner);
    outer_axes
        .iter()
        .chain(&inner_axes)
        .filter(|axis| axis.value.as_int().is_none())
        .for_each(|axis| known.bind_value(&axis.var, &axis.value));
    let mut whole: Substitution = block
        .axes
        .iter()
        .zip(&parts)
        .map(|(axis, part)| (axis.var.clone(), part.whole.clone()))
        .collect();
    let bare = updated!(Block {
        axes: inner_axes,
        predicate: None,
        ..block.clone()
    });
    let bare = substitute_and_simplify(&bare.into(), &mut whole, &known);
    let mut inner = bare
        .as_block()
        .unwrap_or(block)
        .with(|block| block.predicate = inner_guard);

    let mut outer = Block::new(format!("{}_o", block.name), Stmt::empty());
    // The domain of an inner axis may lean on an inner loop.
    let within = [&tiling.inner, &domains[outer_axes.len()..]].concat();
    let relaxed = |regions: &[Region]| relax(regions, &within, &tiling.analyzer);
    (outer.reads, outer.writes) = (relaxed(&inner.reads), relaxed(&inner.writes));
    if let Some(init) = inner.init.take() {
        tiling.check_init_moves(step, block, &parts)?;
        outer.init = Some(tiling.init_nest([block, &inner], init, &loops));
        inner.reads.splice(..0, inner.writes.clone());
    }
    let around = |body, inner: &&Loop| inner.with_body(body).into();
    (outer.axes, outer.predicate) = (outer_axes, outer_guard);
    outer.body = loops.iter().rfold(inner.into(), around);
    let id = outer.id;
    let outer = simplify_bindings(&outer.into(), tile, &step.func, preserve_unit_iters);
    step.replace(tile, outer);
    Ok(id)
}

/// The loops outside and inside the new block.
struct Tiling {
    /// What holds just outside it.
    analyzer: Analyzer,
    outer: Vec<(Var, Range)>,
    inner: Vec<(Var, Range)>,
}

/// An axis, as the position of a tile and the position within it.
struct Division {
    outer: Axis,
    inner: Option<Axis>,
    /// The old axis in terms of the two.
    whole: Expr,
    /// The old axis less the position within the tile, in terms of the loops and of the outer axis.
    origin: (Expr, Expr),
}

fn uses_any(expr: &Expr, loops: &[(Var, Range)]) -> bool {
    loops.iter().any(|(var, _)| expr.uses_var(var))
}

/// `expr` in the first iteration of `loops`.
fn at_start<'a>(expr: &Expr, loops: impl DoubleEndedIterator<Item = &'a (Var, Range)>) -> Expr {
    loops.rfold(expr.clone(), |expr, (var, range)| {
        expr.substitute(var, &range.min)
    })
}

/// `expr` with each of `loops` that runs once replaced by its only value, if it uses any.
fn without_unit_loops(expr: &Expr, loops: &[(Var, Range)]) -> Option<Expr> {
    let units = (loops.iter()).filter(|(_, range)| range.extent.as_int() == Some(1));
    Some(at_start(expr, units)).filter(|new| new != expr)
}

impl Tiling {
    fn divide(&self, axis: &Axis) -> Result<Division> {
        let refusal = || {
            refuse(
                format!(
                    "axis `{}` is not the position of a tile plus a position within it",
                    axis.var
                ),
                "choose a loop that a `split` made, with tiles that do not overlap",
            )
        };
        if !axis.value.is_index() {
            return Err(refusal());
        }
        let part = |suffix, domain, value| {
            Axis::new(
                axis.var.renamed(format!("{}_{suffix}", axis.var)),
                axis.kind,
                domain,
                value,
            )
        };
        let zero = axis.value.like(0);
        let plain = Analyzer::new();
        let value = without_unit_loops(&axis.value, &self.inner)
            .map_or_else(|| axis.value.clone(), |value| plain.simplify_index(&value));
        if !uses_any(&value, &self.inner) {
            let outer = part("o", axis.domain.clone(), value.clone());
            return Ok(Division {
                whole: outer.var.expr(),
                origin: (value, outer.var.expr()),
                outer,
                inner: None,
            });
        }
        if !uses_any(&value, &self.outer) {
            let inner = part("i", axis.domain.clone(), axis.value.clone());
            let outer = part("o", Range::point(&zero), zero.clone());
            return Ok(Division {
                whole: inner.var.expr(),
                origin: (zero.clone(), zero),
                outer,
                inner: Some(inner),
            });
        }
        let known = self.analyzer.with_ranges(&self.inner);
        let origin = plain.simplify_index(&at_start(&value, self.inner.iter()));
        let offset = plain.simplify_index(&(&axis.value - &origin));
        let offset = if uses_any(&offset, &self.outer) {
            known.simplify_index(&offset)
        } else {
            offset
        };
        let within = self
            .analyzer
            .range_of(&self.analyzer.bounds_over(&offset, &self.inner))
            .ok_or_else(refusal)?;
        let size = within.extent;
        let is_alone = self.analyzer.can_prove_equal(&origin, &zero);
        let position = if is_alone {
            origin.clone()
        } else {
            known.simplify_index(&origin.div_floor(&size))
        };
        // The outer loops must reach the inner block through the position alone.
        let is_tiled = within.min.as_int() == Some(0)
            && !uses_any(&offset, &self.outer)
            && !uses_any(&size, &self.outer)
            && is_movable(&position)
            && (is_alone || plain.can_prove_equal(&(&position * &size), &origin));
        if !is_tiled {
            return Err(refusal());
        }
        let tiles = match self.analyzer.bounds_over(&position, &self.outer) {
            Interval {
                max: Some(last), ..
            } => plain.simplify_index(&(last + 1)),
            _ => axis.domain.extent.clone(),
        };
        let (outer, inner) = (
            part("o", Range::up_to(tiles), position),
            part("i", Range::up_to(&size), offset),
        );
        let start = if is_alone { zero } else { &outer.var * size };
        Ok(Division {
            whole: plus(&start, &inner.var.expr()),
            origin: (origin, start),
            outer,
            inner: Some(inner),
        })
    }

    /// The parts of the predicate that go outside and inside, the latter on the outer axes.
    fn divide_guard(
        &self,
        block: &Block,
        parts: &[Division],
    ) -> Result<(Option<Expr>, Option<Expr>)> {
        let guards = block.predicate.iter().flat_map(Expr::conjuncts);
        // A guard that goes outside is evaluated earlier, and even if the inner loops are empty.
        let (outside, inside): (Vec<Expr>, Vec<Expr>) =
            guards.partition(|guard| is_movable(guard) && !uses_any(guard, &self.inner));
        let plain = Analyzer::new();
        let on_axes = |guard: Expr| {
            let rebased = guard.replace(&mut |side| {
                if !side.is_index() || !uses_any(side, &self.outer) {
                    return None;
                }
                let mut candidates = parts.iter().map(|part| {
                    (
                        plain.simplify_index(&(side - &part.origin.0)),
                        &part.origin.1,
                    )
                });
                candidates
                    .find(|(rest, _)| !uses_any(rest, &self.outer))
                    .map(|(rest, start)| plus(start, &rest))
            });
            if uses_any(&rebased, &self.outer) {
                return Err(refuse(
                    format!(
                        "the guard `{guard}` depends on loops on both sides, and not through an axis"
                    ),
                    "choose another loop",
                ));
            }
            Ok(rebased)
        };
        Ok((
            conjunction(outside),
            conjunction(
                inside
                    .into_iter()
                    .map(on_axes)
                    .collect::<Result<Vec<_>>>()?,
            ),
        ))
    }

    /// Checks that an `init` on the outer block runs for the same points as before, and early enough.
    fn check_init_moves(&self, step: &Step, block: &Block, parts: &[Division]) -> Result<()> {
        let starts_with_tile = |(axis, part): (&Axis, &Division)| {
            let inner = part
                .inner
                .as_ref()
                .filter(|_| axis.kind == AxisKind::Reduce);
            inner.is_none_or(|inner| {
                self.analyzer
                    .can_prove_equal(&at_start(&inner.value, self.inner.iter()), &axis.domain.min)
            })
        };
        let mut first = self.analyzer.with_ranges(&self.inner);
        for axis in block.reduce_axes() {
            first.assume(&axis.value.equals(&axis.domain.min));
        }
        // The new `init` leaves out the guards on reduction loops, so they must hold at the start.
        let holds_at_start = |guard: Expr| {
            let mut loops = self.inner.iter().filter(|(var, _)| guard.uses_var(var));
            !loops.any(|(var, _)| feeds(block, var) == (true, false)) || first.can_prove(&guard)
        };
        // Under a fused loop it runs again for each step, which only a proper reduction can bear.
        let is_fused = self
            .inner
            .iter()
            .any(|(var, _)| feeds(block, var) == (true, true));
        let can_move = block.axes.iter().zip(parts).all(starts_with_tile)
            && block
                .predicate
                .iter()
                .flat_map(Expr::conjuncts)
                .all(holds_at_start)
            && if is_fused {
                step.accesses().check_reduction(block.id).is_ok()
            } else {
                can_init_before(&step.func, block.id, &self.inner[0].0)
            };
        if !can_move {
            return Err(refuse(
                "its `init` cannot be proved to run right before the whole tile",
                "use `decompose_reduction` first",
            ));
        }
        Ok(())
    }

    /// The `init` of `block` for a whole tile. Its axes lack the loops of one step that the `original`'s have.
    fn init_nest(&self, [original, block]: [&Block; 2], init: Stmt, loops: &[&Loop]) -> Stmt {
        let (reducing, spatial): (Vec<&Axis>, Vec<&Axis>) = block
            .axes
            .iter()
            .partition(|axis| axis.kind == AxisKind::Reduce);
        let is_reducing = |var: &Var| feeds(original, var) == (true, false);
        let guards = block.predicate.iter().flat_map(Expr::conjuncts);
        let kept = guards.filter(|guard| !guard.free_vars().iter().any(is_reducing));
        let mut body = Stmt::from(updated!(Block {
            name: format!("{}_init", block.name),
            axes: spatial.iter().copied().cloned().collect(),
            predicate: conjunction(kept),
            reads: Vec::new(),
            init: None,
            body: init,
            attrs: Attrs::new(),
            ..block.clone()
        }));
        for axis in &reducing {
            body = body.substitute(&axis.var, &axis.domain.min);
        }
        for inner in loops.iter().rev() {
            let is_needed = !is_reducing(&inner.var)
                && (body.uses_var(&inner.var) || inner.range.extent.as_int() != Some(1));
            body = if is_needed {
                inner.with_body(body).into()
            } else {
                body.substitute(&inner.var, &inner.range.min)
            };
        }
        body.duplicate()
    }
}

/// Whether `var` feeds a reduction axis of `block`, and whether it feeds any other.
fn feeds(block: &Block, var: &Var) -> (bool, bool) {
    let kinds = || {
        block
            .axes
            .iter()
            .filter(|axis| axis.value.uses_var(var))
            .map(|axis| axis.kind)
    };
    (
        kinds().any(|kind| kind == AxisKind::Reduce),
        kinds().any(|kind| kind != AxisKind::Reduce),
    )
}

/// The parts of their buffers that `regions` cover as `axes` vary.
fn relax(regions: &[Region], axes: &[(Var, Range)], analyzer: &Analyzer) -> Vec<Region> {
    let range = |(range, size): (&Range, &Expr)| {
        if !uses_any(&range.min, axes) && !uses_any(&range.extent, axes) {
            return range.clone();
        }
        let Interval { min, max } = Interval::of(range);
        let min = min.and_then(|min| analyzer.bounds_over(&min, axes).min);
        let max = max.and_then(|max| analyzer.bounds_over(&max, axes).max);
        analyzer
            .range_of(&Interval { min, max })
            .unwrap_or_else(|| Range::up_to(size))
    };
    let region = |region: &Region| Region {
        buffer: region.buffer.clone(),
        ranges: region
            .ranges
            .iter()
            .zip(&region.buffer.shape)
            .map(range)
            .collect(),
    };
    regions.iter().map(region).collect()
}
