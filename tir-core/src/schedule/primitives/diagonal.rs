//! Finding rectangles in loops whose bounds depend on one another.
//!
//! Neither primitive changes which iterations run, or their order, so no dependence matters.

use super::prelude::*;
use super::split::{check_factors, check_replaceable};
use crate::analysis::facts::map_within;
use crate::arith::minus;
use crate::ext::*;

primitive! {
    /// Splits a plain loop into bands of `size` iterations, and cuts each loop inside whose bounds move with
    /// it into a part that is the same for the whole band, and the short parts beside the diagonal.
    ///
    /// It returns the loop over the bands, the loop within one, and a loop over the iterations that are left
    /// over, which are those at the narrow end. After [`separate`](Self::separate), most of the work of a
    /// factorisation or a triangular solve is in rectangular nests.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn solve(l: &Buffer<f32, 64, 64>, x: &mut Buffer<f32, 64>) {
    ///         for i in 0..64 {
    ///             for j in 0..i { x[i] -= l[[i, j]] * x[j]; }
    ///             x[i] /= l[[i, i]];
    ///         }
    ///     }",
    /// )?);
    /// let i = s.get_loop(0)?;
    /// let [bands, rows, _] = s.split_diagonal(i, 8)?;
    /// // Eight rows times all the unknowns of earlier bands, and then a small triangle.
    /// let [product, triangle] = s.separate(rows)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn split_diagonal(r#loop: LoopRef => input(Target), size: i64 => attr(Plain)) -> [LoopRef; 3];
    static SPLIT_DIAGONAL = ("SplitDiagonal", split_diagonal).many().attempt("split the diagonal off {}");
}

fn split_diagonal(step: &mut Step, target: LoopSite, size: i64) -> Result<Vec<Var>> {
    let Loop {
        var,
        range,
        body,
        kind,
        ..
    } = target.node();
    check_replaceable(target.node())?;
    check_factors(&[Some(size)], &var.expr(), i64::checked_mul, 1)?;
    if body.holds_block() || *kind != LoopKind::Serial || !is_exact(range) {
        return Err(refuse(
            "it is marked, holds a block, or has bounds that are data",
            "choose a plain loop whose bounds are sizes or outer loops' variables",
        ));
    }
    let outside = target.analyzer(&step.func);
    let simple = |index: Expr| outside.simplify_index(&index);
    let extent = range.extent.max(0);
    let (count, left_over) = (
        simple(extent.div_floor(size)),
        simple(extent.mod_floor(size)),
    );
    let grows = |stmt: &Stmt| {
        let step = stmt
            .as_loop()
            .and_then(|inner| outside.stride_of(&inner.range.extent, var)?.0.as_int());
        step.is_some_and(|step| step > 0)
    };
    let is_narrow_first = body.any(grows);
    let (first, rest) = match is_narrow_first {
        true => (simple(&range.min + &left_over), range.min.clone()),
        false => (range.min.clone(), simple(&range.min + &count * size)),
    };
    let rest = crate::updated!(Loop {
        range: Range::new(rest, left_over),
        ..target.node().clone()
    });
    let rest = Stmt::from(rest).duplicate();

    let [band, row] = [0, 1].map(|at| var.renamed(format!("{var}_{at}")));
    let loops = [
        (band.clone(), Range::up_to(count)),
        (row.clone(), Range::up_to(var.expr().like(size))),
    ];
    let mut cutter = Cutter {
        diagonal: loops[1..].to_vec(),
        outside: outside.with_ranges(&loops[..1]),
    };
    let body = body.substitute(var, plus(&first, &(&band * size + &row)));
    let bands = nest(&loops, cutter.stmt(&body, &mut outside.with_ranges(&loops)));
    let vars = [band, row]
        .into_iter()
        .chain(rest.as_loop().map(|it| it.var.clone()))
        .collect();
    step.replace(
        &target,
        Stmt::seq(if is_narrow_first {
            [rest, bands]
        } else {
            [bands, rest]
        }),
    );
    Ok(vars)
}

fn is_exact(range: &Range) -> bool {
    [&range.min, &range.extent]
        .into_iter()
        .all(|bound| bound.is_index() && is_movable(bound))
}

struct Cutter {
    /// The loops around the statement in hand that stay within the band, or beside it.
    diagonal: Vec<(Var, Range)>,
    /// What holds throughout a band.
    outside: Analyzer,
}

impl Cutter {
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        let Some(parts) = stmt.as_loop().and_then(|inner| self.parts(inner, facts)) else {
            return map_within(stmt, facts, &mut |child, facts| self.stmt(child, facts));
        };
        Stmt::seq(parts.into_iter().map(|(part, is_diagonal)| {
            let depth = self.diagonal.len();
            self.diagonal
                .extend(part.as_loop().filter(|_| is_diagonal).map(Loop::counter));
            let cut = map_within(&part, facts, &mut |child, facts| self.stmt(child, facts));
            self.diagonal.truncate(depth);
            cut
        }))
    }

    /// Three loops that cover `inner`, whatever `first` and `end` are, so long as they are not outside it.
    fn parts(&self, inner: &Loop, facts: &Analyzer) -> Option<Vec<(Stmt, bool)>> {
        let moves = |bound: &Expr| self.diagonal.iter().any(|(var, _)| bound.uses_var(var));
        if inner.kind != LoopKind::Serial || !is_exact(&inner.range) {
            return None;
        }
        let (low, high) = (&inner.range.min, &facts.simplify_index(&inner.range.end()));
        let first = self.outside.bounds_over(low, &self.diagonal).max?;
        let end = self.outside.bounds_over(high, &self.diagonal).min?;
        if !moves(low) && !moves(high) {
            return None;
        }
        let parts = [
            (low.clone(), first.min(high), true),
            (first.clone(), end.clone(), false),
            (first.max(&end), high.clone(), true),
        ];
        let needed = parts.into_iter().zip([moves(low), true, moves(high)]);
        let part = |((start, end, is_diagonal), _): ((Expr, Expr, bool), bool)| {
            let range = Range::new(
                facts.simplify_index(&start),
                facts.simplify_index(&(end - start)),
            );
            let part = crate::updated!(Loop {
                range,
                ..inner.clone()
            });
            (Stmt::from(part).duplicate(), is_diagonal)
        };
        Some(
            needed
                .filter(|(_, is_needed)| *is_needed)
                .map(part)
                .collect(),
        )
    }
}

primitive! {
    /// Gives a loop the widest bounds that it has in any iteration of the loops directly around it, and
    /// guards its body. A triangular nest can then be reordered and tiled.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &mut Buffer<f32, 9, 9>) { for i in 0..9 { for j in i..9 { x[[i, j]] = 0.0; } } }",
    /// )?);
    /// let (i, j) = (s.get_loop(0)?, s.get_loop(1)?);
    /// s.square_off(j, i)?;
    ///
    /// let after = parse(
    ///     "fn f(x: &mut Buffer<f32, 9, 9>) { for i in 0..9 { for j in 0..9 { if i <= j { x[[i, j]] = 0.0; } } } }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn square_off(r#loop: LoopRef => input(Target), outer: LoopRef => input(Target));
    static SQUARE_OFF = ("SquareOff", square_off).attempt("square off {} within {}");
}

fn square_off(step: &mut Step, target: LoopSite, outer: LoopSite) -> Result<()> {
    let inner = target.node();
    let around = Vec::from_iter(
        outer
            .stmt
            .nested_loops()
            .take_while(|it| it.var != inner.var)
            .map(Loop::counter),
    );
    ensure!(
        outer.encloses(&target) && around.len() == target.depth() - outer.depth(),
        Schedule,
        "the loops are not nested directly in one another"
    );
    ensure!(is_exact(&inner.range), Schedule, "its bounds are data");
    // An empty loop would no longer start the reduction.
    if let Some(reduction) = reductions_over(&inner.body, &inner.var).first() {
        return Err(empty_reduction(reduction, &inner.var));
    }
    let facts = outer.analyzer(&step.func);
    let (low, high) = (&inner.range.min, &facts.simplify_index(&inner.range.end()));
    let widest = (facts.bounds_over(low, &around).min).zip(facts.bounds_over(high, &around).max);
    let Some((first, end)) = widest.filter(|(first, end)| is_movable(first) && is_movable(end))
    else {
        return Err(refuse(
            "its bounds have no known limit",
            "give the loop fixed bounds, and guard its body",
        ));
    };
    let range = Range::new(&first, facts.simplify_index(&minus(&end, &first)));
    let inside = facts.with_ranges(&[&around[..], &[(inner.var.clone(), range.clone())]].concat());
    let guards = [low.le(&inner.var), inner.var.expr().lt(high)];
    let body = match conjunction(guards.into_iter().filter(|guard| !inside.can_prove(guard))) {
        Some(guard) => guarded(&inner.body, &guard),
        None => inner.body.clone(),
    };
    step.replace(
        &target,
        crate::updated!(Loop {
            range,
            body,
            ..inner.clone()
        })
        .into(),
    );
    Ok(())
}
