//! Leaving out the terms at the ends of a reduction that a mask has made zero.
//!
//! ```text
//! e[[i, j]] = if j <= i { … } else { 0.0 }        y[i] = what the terms past `i` come to;
//! for j in 0..N { y[i] += e[[i, j]] * v[j] }  =>  for j in 0..=i { y[i] += e[[i, j]] * v[j] }
//! ```
//!
//! Such a term is not always nothing: `0 * inf` is NaN, and `0.0` turns a sum of `-0.0` into `0.0`. But zeros
//! and NaN give the same sum in any order, however often each comes, so the start of the sum can take one of each
//! kind that is among them. Which those are follows from how far into `v` there is a positive, a negative and a
//! non-finite element, which is found once for all `i`.

use super::arms::decided;
use super::float_classes::Classes;
use super::inline::compute_inline;
use super::prelude::*;
use super::tile_copy::in_loops;
use crate::analysis::{Combiner, Update};
use crate::arith::minus;
use crate::ext::*;
use crate::syntax::stage::stage;

/// How many stages before the reduction are searched for a mask.
const MOST_PRODUCERS: usize = 8;

primitive! {
    /// Shortens the loop of a sum, a minimum or a maximum, where a condition on indices leaves nothing to the terms
    /// at its ends: they are zero in a sum, or infinite in the others, or else NaN. The condition may be in the
    /// elementwise stages that give the terms, as the mask of a softmax is.
    ///
    /// No result changes, even for NaN, infinities and the sign of zero. Where those terms are a zero times an
    /// operand, a new block goes through that operand once, and the `init` adds what they would have.
    ///
    /// The block must have an `init` and one reduction axis, with the innermost loop. It must be unable to fail.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N, N], |i, j| if j <= i { x[[i, j]] } else { f32::NEG_INFINITY });
    ///         y.compute(|i| (0..N).map(|j| t[[i, j]]).max());
    ///     }",
    /// )?);
    /// s.skip_masked_terms("y")?;
    /// assert!(s.to_string().contains("for j in 0..i + 1"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn skip_masked_terms(block: impl IntoBlock => input(Target));
    static SKIP_MASKED_TERMS =
        ("SkipMaskedTerms", skip_masked_terms).attempt("skip the masked terms of {}");
}

fn skip_masked_terms(step: &mut Step, block: BlockSite) -> Result<()> {
    let (own, steps, start) = parts(&block)?;
    check_unaliased(&step.func, &block.enclosing()?, &block)?;
    check_within_domain(&step.func, &block)?;
    let cannot_fail = |func: &PrimFunc, site: &BlockSite| match can_fail(func, site) {
        true => Err(refuse(
            "a term that it would skip may be an error",
            "state how the sizes are related, in the signature or with `assert!`",
        )),
        false => Ok(()),
    };
    cannot_fail(&step.func, &block)?;
    let draft = with_producers_inlined(step, &block, &steps.var);
    let inlined = draft.block(block.node().id)?;
    cannot_fail(&draft.func, &inlined)?;
    let update = inlined.node().body.as_store().and_then(Update::of);
    let Update { op, term } = update.ok_or_else(not_a_reduction)?;

    let is_loop = |stmt: &&Stmt| stmt.as_loop().is_some();
    let depth = block.depth() - block.ancestors.iter().rev().take_while(is_loop).count();
    let reduction = Masked {
        block: block.node(),
        nest: block.at_depth(depth),
        facts: instance_accesses(&step.func, &block).1,
        outside: Analyzer::for_func(&step.func),
        steps,
        op,
        start: &start.value,
    };
    let [head, tail] = [End::Head, End::Tail].map(|end| reduction.masked_end(&term, end));
    if head.is_none() && tail.is_none() {
        return Err(refuse(
            "no condition on indices leaves nothing to the terms at either end",
            "write the range of the terms that count",
        ));
    }
    let (min, end, facts) = (&steps.domain.min, &steps.domain.end(), &reduction.facts);
    let within = |cut: &Expr, least: &Expr| facts.simplify_index(&cut.min(end).max(least));
    let first = (head.as_ref()).map_or(min.clone(), |(cut, _)| within(cut, min));
    let last = (tail.as_ref()).map_or(end.clone(), |(cut, _)| within(cut, &first));

    let (mut value, mut surveys) = (start.value.clone(), Vec::new());
    for (found, end, bound) in [(head, End::Head, &first), (tail, End::Tail, &last)] {
        let skipped = found.and_then(|(_, rest)| reduction.total(rest, end, bound, &mut surveys));
        value = skipped.into_iter().fold(value, |sum, it| sum + it);
    }
    let extent = facts.simplify_index(&minus(&last, &first));
    let range = Range::new(
        in_loops(&first, block.node()),
        in_loops(&extent, block.node()),
    );
    let narrowed = with_inferred_regions(block.node().with(|block| {
        block.init = Some(start.buffer.store(&start.indices, value));
        let axes = block.axes.iter_mut().filter(|it| it.var == steps.var);
        axes.for_each(|axis| axis.domain = range.clone());
    }));
    let narrowed = Stmt::serial(own.var.clone(), range, narrowed.into());
    let outer = Vec::from_iter(reduction.nest.stmt.nested_loops());
    let nest = around(outer[..outer.len() - 1].iter().copied(), narrowed);
    step.replace(
        &reduction.nest,
        Stmt::seq(surveys.iter().cloned().chain([nest])),
    );
    let mut added = Vec::new();
    (surveys.iter()).for_each(|it| it.visit(|stmt| added.extend(stmt.as_block())));
    (added.iter()).try_for_each(|survey| cannot_fail(&step.func, &step.block(survey.id)?))?;
    step.check_placed(block.node().id)
}

fn not_a_reduction() -> crate::Error {
    refuse(
        "it is not one update with an `init`, whose one reduction axis has the innermost loop",
        "skip the terms before you reshape its loops",
    )
}

/// The loop and the axis of the reduction, and the store that starts it.
fn parts(site: &BlockSite) -> Result<(&Loop, &Axis, &Store)> {
    let block = site.node();
    let found = || {
        let own = site.ancestors.last()?.as_loop()?;
        let [steps] = Vec::from_iter(block.reduce_axes())[..] else {
            return None;
        };
        let (start, store) = (block.init.as_ref()?.as_store()?, block.body.as_store()?);
        let mut others = block.axes.iter().filter(|axis| axis.var != steps.var);
        let is_step = |expr: &Expr| expr.uses_var(&steps.var) || expr.uses_var(&own.var);
        let is_plain = block.predicate.is_none()
            && (block.matches.is_empty() && block.allocs.is_empty())
            && (own.kind == LoopKind::Serial && own.attrs.is_empty())
            && (steps.value.as_var() == Some(&own.var) && steps.domain == own.range)
            && (own.range.min.is_index() && own.range.extent.is_index())
            && others.all(|axis| axis.value.is_index() && !is_step(&axis.value))
            && (&start.buffer, &start.indices) == (&store.buffer, &store.indices)
            && (start.mask.is_none() && start.value.lanes() == 1)
            && !(start.indices.iter().chain([&start.value])).any(is_step)
            && !block.body.uses_var(&own.var);
        is_plain.then_some((own, steps, start))
    };
    found().ok_or_else(not_a_reduction)
}

/// A copy of the function in which the block spells out its terms, as far as `compute_inline` allows.
fn with_producers_inlined<'a>(step: &Step<'a>, block: &BlockSite, steps: &Var) -> Step<'a> {
    let mut draft = step.clone();
    for _ in 0..MOST_PRODUCERS {
        let Ok(site) = draft.block(block.node().id) else {
            break;
        };
        let mut read = Vec::new();
        site.node().body.visit_exprs(|node| {
            read.extend(node.as_load().filter(|_| node.uses_var(steps)));
        });
        let is_producer = |it: &BlockSite| {
            it.node().init.is_none()
                && read
                    .iter()
                    .any(|load| it.node().body.stores_to(&load.buffer))
        };
        let blocks = site.scope().into_iter().flat_map(|it| it.child_blocks());
        let inlined = blocks.filter(is_producer).find_map(|producer| {
            let mut next = draft.clone();
            compute_inline(&mut next, producer).ok().map(|()| next)
        });
        let Some(next) = inlined else { break };
        draft = next;
    }
    draft
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    Head,
    Tail,
}

/// What the terms at one end are.
enum Rest {
    /// They change no result.
    Nothing,
    /// All the same, and zero or NaN.
    Repeated(Expr),
    /// Such a value, times an operand that moves.
    Products(Expr, Expr),
}

struct Masked<'a> {
    block: &'a Block,
    /// The loops that hold the block and nothing else.
    nest: Site,
    /// What is known of the axes.
    facts: Analyzer,
    /// What is known even if one of them is empty.
    outside: Analyzer,
    steps: &'a Axis,
    op: Combiner,
    start: &'a Expr,
}

impl Masked<'_> {
    /// The step before which, or from which, the terms can be left out.
    fn masked_end(&self, term: &Expr, end: End) -> Option<(Expr, Rest)> {
        let mut cuts = Vec::new();
        term.walk(&mut |node| {
            cuts.extend(self.cut(node));
            // What a `let` defines is not known at the loop.
            !matches!(node.kind(), ExprKind::Let(..))
        });
        cuts.into_iter().find_map(|cut| {
            let (mut facts, step) = (self.facts.clone(), self.steps.var.expr());
            let is_beyond = match end {
                End::Head => step.lt(&cut),
                End::Tail => step.ge(&cut),
            };
            if facts.can_prove(&!&is_beyond) {
                return None;
            }
            facts.assume(&is_beyond);
            let rest = self.rest(&decided(term, &|test| facts.can_prove(test)), &cut)?;
            Some((cut, rest))
        })
    }

    /// The first step at which `test` has another outcome than before, if it is a bound on the steps.
    fn cut(&self, test: &Expr) -> Option<Expr> {
        let (low, high, gap) = match test.kind() {
            ExprKind::Binary(BinaryOp::Le, a, b) | ExprKind::Binary(BinaryOp::Ge, b, a) => {
                (a, b, 0)
            }
            ExprKind::Binary(BinaryOp::Lt, a, b) | ExprKind::Binary(BinaryOp::Gt, b, a) => {
                (a, b, 1)
            }
            _ => return None,
        };
        if !low.is_index() || !high.is_index() || low.dtype() != self.steps.var.dtype() {
            return None;
        }
        // The test is `slope * step + rest >= 0`.
        let (slope, rest) = (self.facts).stride_of(&(high - low - gap), &self.steps.var)?;
        let cut = match slope.as_int()? {
            1 => -rest,
            -1 => rest + 1,
            _ => return None,
        };
        Some(self.facts.simplify_index(&cut))
            .filter(|cut| cut.is_index() && is_movable(cut) && !cut.uses_var(&self.steps.var))
    }

    fn rest(&self, term: &Expr, cut: &Expr) -> Option<Rest> {
        let ty = term.scalar();
        if !ty.is_float() {
            return (self.facts.simplify(term) == self.op.identity(ty)).then_some(Rest::Nothing);
        }
        let is_still_zero =
            |it: &Expr| !it.uses_var(&self.steps.var) && Classes::of(it).are_nan_or(0.0);
        // An infinity would take the place of a NaN that nothing else had.
        let is_passed_over = |worst: f64| {
            Classes::of(term).are_nan_or(worst)
                && self.start.as_float().is_some_and(|it| !it.is_nan())
        };
        match (self.op, term.kind()) {
            (Combiner::Max, _) => is_passed_over(f64::NEG_INFINITY).then_some(Rest::Nothing),
            (Combiner::Min, _) => is_passed_over(f64::INFINITY).then_some(Rest::Nothing),
            (Combiner::Sum, _) if *term == self.op.identity(ty) => Some(Rest::Nothing),
            (Combiner::Sum, _) if is_still_zero(term) => Some(Rest::Repeated(term.clone())),
            (Combiner::Sum, ExprKind::Binary(BinaryOp::Mul, a, b)) => {
                let mut orders = [(a, b), (b, a)].into_iter();
                let (zero, operand) = orders.find(|(zero, _)| is_still_zero(zero))?;
                let is_shared =
                    |axis: &Axis| cut.uses_var(&axis.var) && !operand.uses_var(&axis.var);
                let mut loops = self.nest.stmt.nested_loops();
                // With nothing to share it, going through the operand would be as much work as the terms.
                (self.own_axes().any(is_shared) && !loops.any(|it| operand.uses_var(&it.var)))
                    .then(|| Rest::Products(zero.clone(), operand.clone()))
            }
            _ => None,
        }
    }

    /// The axes that the loops of the nest move.
    fn own_axes(&self) -> impl Iterator<Item = &Axis> {
        let moves =
            |axis: &&Axis| (self.nest.stmt.nested_loops()).any(|it| axis.value.uses_var(&it.var));
        self.block.axes.iter().filter(moves)
    }

    /// What the terms beyond `bound` add up to. That may need `surveys` to run first.
    fn total(&self, rest: Rest, end: End, bound: &Expr, surveys: &mut Vec<Stmt>) -> Option<Expr> {
        let if_beyond = |step: &Expr, value: Expr| {
            let is_beyond = match end {
                End::Head => step.lt(bound),
                End::Tail => step.ge(bound),
            };
            let nothing = Combiner::Sum.identity(value.scalar());
            Expr::if_else(is_beyond, value, nothing)
        };
        let total = match rest {
            Rest::Nothing => return None,
            Rest::Repeated(term) => term,
            Rest::Products(zero, operand) => {
                let [positive, negative, not_finite] = self.survey(&operand, end, surveys);
                let name = Var::data("zero", zero.dtype());
                let sum = if_beyond(&positive, name.expr())
                    + if_beyond(&negative, -name.expr())
                    + if_beyond(&not_finite, Expr::float(f64::NAN, zero.scalar()));
                Expr::let_in(name, zero, sum)
            }
        };
        let outermost = match end {
            End::Head => self.steps.domain.min.clone(),
            End::Tail => self.facts.simplify_index(&(self.steps.domain.end() - 1)),
        };
        Some(if_beyond(&outermost, total))
    }

    /// The steps nearest to `end` at which `operand` is positive, negative and not finite.
    fn survey(&self, operand: &Expr, end: End, surveys: &mut Vec<Stmt>) -> [Expr; 3] {
        let Axis { var, domain, .. } = self.steps;
        let is_used = |axis: &&Axis| axis.var != *var && operand.uses_var(&axis.var);
        let axes = Vec::from_iter(self.own_axes().filter(is_used).map(Axis::counter));
        let is_fixed = |axis: &&Axis| is_used(axis) && axes.iter().all(|(own, _)| *own != axis.var);
        let fixed = self.block.axes.iter().filter(is_fixed);
        let operand = Substitution::from_iter(fixed.map(|it| (it.var.clone(), it.value.clone())))
            .expr(operand);

        let sign = Expr::math(Math::Copysign, [operand.like(1), operand.clone()]);
        let kinds = [
            ("positive", sign.gt(operand.like(0))),
            ("negative", sign.lt(operand.like(0))),
            ("not_finite", !Expr::math(Math::IsFinite, [operand.clone()])),
        ];
        let (which, op, none) = match end {
            End::Head => ("first", BinaryOp::Min, domain.end().max(&domain.min)),
            End::Tail => ("last", BinaryOp::Max, &domain.min - 1),
        };
        let none = self.facts.simplify_index(&none);
        let name = format!("{}_{which}", self.block.name);
        let at = Vec::from_iter(
            axes.iter()
                .map(|(var, range)| minus(&var.expr(), &range.min)),
        );
        // With no rows, the operand is never read, and may be out of bounds.
        let others = self
            .own_axes()
            .filter(|axis| axis.var != *var && !is_used(axis));
        let has_rows = others.map(|axis| axis.domain.extent.gt(0));
        let has_rows = conjunction(has_rows.filter(|it| !self.outside.can_prove(it)));
        let is_brief = |end: &Expr| end.as_int().is_some_and(|it| i32::try_from(it).is_ok());
        let ty = match [
            &domain.min,
            &self.facts.simplify_index(&domain.end()),
            &none,
        ]
        .into_iter()
        .all(is_brief)
        {
            true => Scalar::I32,
            false => var.dtype().scalar,
        };
        let none = none.cast(ty);
        let (mut starts, mut updates) = (Vec::new(), Vec::new());
        let found = kinds.map(|(kind, test)| {
            let shape = axes.iter().map(|(_, range)| range.extent.max(0));
            let shape = shape.map(|it| self.facts.simplify_index(&it));
            let buffer = Buffer::scratch(format!("{name}_{kind}"), ty, shape);
            let test = has_rows.iter().fold(test, |test, first| first.and(test));
            let step = Expr::if_else(test, var.expr().cast(ty), none.clone());
            starts.push(buffer.store(&at, none.clone()));
            updates.push(buffer.store(&at, Expr::binary(op, buffer.load(&at), step)));
            surveys.push(StmtKind::Alloc(buffer.clone()).into());
            buffer.load(&at).cast(var.dtype().scalar)
        });
        let (init, steps) = (Some(Stmt::seq(starts)), [self.steps.counter()]);
        surveys.push(stage(&name, &axes, &steps, init, Stmt::seq(updates)).duplicate());
        found
    }
}
