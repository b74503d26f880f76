//! Stores that may meet, as updates of integers that are atomic and whose order makes no difference.
//!
//! | The loop has | It gets |
//! |---|---|
//! | `t[at] += x`, in floats | A pass that finds each element's largest term, and sums of integers in that scale |
//! | `t[at] += x`, in under four bytes | A table of wider elements |
//! | `t[at] = x` | A pass that finds the last iteration to store each element, and only that one stores it |

use std::collections::BTreeSet;

use super::carried::{Run, has_atomic};
use super::cells::{Cell, Kind, Rule, bits};
use super::slice::slice;
use super::sweep::*;
use crate::analysis::{Combiner, Update};
use crate::cost::{Place, product};
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::tree::*;
use crate::lower::fold;

/// No element gets more terms than this, as a power of two: they would take hours.
const MOST_TERMS: u32 = 43;

/// `stmt`, which is the loops of `run`, as statements whose loops can all be shared.
pub(super) fn with_atomics(run: &Run, place: &Place) -> Option<Vec<Stmt>> {
    if !run.unexplained.is_empty() {
        return last_stores(run, place);
    }
    let mut passes = Passes::of(run);
    for table in run.of_kind(Kind::Table).filter(|it| !has_atomic(it)) {
        match table.rule {
            Rule::Combine(Combiner::Sum) if table.buffer().elem.is_float() => {
                passes.sum_exactly(table, run)?
            }
            Rule::Combine(op) => passes.widen(table, op),
            Rule::Best(..) => return None,
        }
    }
    passes.stmts(run, place, nest)
}

struct Passes {
    /// Each new table, with its first value.
    tables: Vec<(Buffer, Expr)>,
    /// The body of a first pass, and the tables that this is for.
    survey: (Stmt, BTreeSet<Buffer>),
    main: Stmt,
    after: Vec<Stmt>,
}

impl Passes {
    fn of(run: &Run) -> Self {
        Self {
            tables: Vec::new(),
            survey: (run.sweep.body.clone(), BTreeSet::new()),
            main: run.sweep.body.clone(),
            after: Vec::new(),
        }
    }

    fn table(
        &mut self,
        name: String,
        first: Expr,
        shape: impl IntoIterator<Item = Expr>,
    ) -> Buffer {
        let table = Buffer::scratch(name, first.scalar(), shape);
        self.tables.push((table.clone(), first));
        table
    }

    /// A table with an element for each of a copy of `cell`.
    fn beside(&mut self, cell: &Cell, suffix: &str, first: Expr) -> Buffer {
        let shape = cell.loops().into_iter().map(|(_, range)| range.extent);
        self.table(format!("{}_{suffix}", cell.buffer().name), first, shape)
    }

    fn stmts(
        self,
        run: &Run,
        place: &Place,
        loops: fn(&[Counter], Stmt) -> Stmt,
    ) -> Option<Vec<Stmt>> {
        let mut stmts = Vec::from_iter(self.tables.iter().map(|it| alloc(&it.0)));
        for (table, first) in &self.tables {
            let own = Vec::from_iter(table.shape.iter().map(|extent| counter("element", extent)));
            stmts.push(independent(
                &own,
                table.store(own.iter().map(|it| &it.0), first.clone()),
            ));
        }
        let (survey, wanted) = &self.survey;
        if !wanted.is_empty() {
            let unstable = &run.targets() | &run.unexplained;
            let survey = slice(
                survey,
                wanted,
                &unstable,
                &place.inside(&run.sweep.loops).facts,
            )?;
            stmts.push(nest(&run.sweep.loops, survey).duplicate());
        }
        stmts.push(loops(&run.sweep.loops, self.main).duplicate());
        stmts.extend(self.after);
        (!self.tables.is_empty()).then_some(stmts)
    }

    fn widen(&mut self, table: &Cell, op: Combiner) {
        let narrow = table.buffer().elem;
        let ty = if narrow.is_float() {
            Scalar::F32
        } else {
            Scalar::I32
        };
        let wide = self.beside(table, "wide", op.identity(narrow).cast(ty));
        self.main = each_update(&self.main, table, |at, term| {
            update(&wide.load(at), op, term.cast(ty))
        });
        self.after
            .push(table.each(|at| table.finish(at, &[wide.load(at).cast(narrow)])));
    }

    /// Each term is cut into a few integers, in units that lie well below the last bit of the element's largest.
    fn sum_exactly(&mut self, table: &Cell, run: &Run) -> Option<()> {
        let ty = Some(table.buffer().elem).filter(|it| !it.is_half())?;
        let (fraction, kept) = if ty == Scalar::F32 {
            (23, 36)
        } else {
            (52, 66)
        };
        let terms = most_updates(
            &nest(&run.sweep.loops, run.sweep.body.clone()),
            table.buffer(),
        );
        let width = 62 - i64::from((terms.ilog2() + 1).min(MOST_TERMS));
        let count = (kept + width - 1) / width;
        let zero = |ty| Expr::int(0, ty);
        let (top, odd) = (
            self.beside(table, "top", zero(Scalar::I32)),
            self.beside(table, "odd", zero(Scalar::I32)),
        );
        let limbs =
            Vec::from_iter((0..count).map(|_| self.beside(table, "sum", zero(Scalar::I64))));

        let magnitude =
            |term: &Expr| bits(&Expr::math(Math::Abs, [term.clone()])).cast(Scalar::I64);
        // That of the least normal number serves the subnormal ones too.
        let exponent = |term: &Expr| (magnitude(term) >> fraction).max(1);
        let is_finite = |term: &Expr| Expr::math(Math::IsFinite, [term.clone()]);
        let (survey, wanted) = &mut self.survey;
        wanted.extend([top.clone(), odd.clone()]);
        *survey = each_update(survey, table, |at, term| {
            // One bit for each infinity, and both for a NaN.
            let [up, down] = [!term.lt(0), !term.gt(0)].map(|it| it.cast(Scalar::I32));
            let scale = update(
                &top.load(at),
                Combiner::Max,
                exponent(term).cast(Scalar::I32),
            );
            // Adding -0.0 changes nothing, not even a -0.0.
            let counts = bits(term).not_equals(bits(&Expr::float(-0.0, ty)));
            StmtKind::If(
                is_finite(term),
                Stmt::when(counts, scale),
                Some(update(&odd.load(at), Combiner::Or, up + down * 2)),
            )
            .into()
        });
        self.main = each_update(&self.main, table, |at, term| {
            let [digits, below] = ["digits", "below"].map(|name| Var::data(name, Scalar::I64));
            let mut stmts = vec![
                Stmt::bind(
                    digits.clone(),
                    magnitude(term) - ((exponent(term) - 1) << fraction),
                ),
                Stmt::bind(
                    below.clone(),
                    top.load(at).cast(Scalar::I64) - exponent(term),
                ),
            ];
            for (position, limb) in (0..).zip(&limbs) {
                let lowest = &below + ((position - count) * width + fraction + 1);
                let (down, up) = (&digits >> lowest.min(63), &digits << (-&lowest).min(63));
                let part = Expr::select(lowest.ge(0), down, up) & ((1 << width) - 1);
                stmts.push(update(
                    &limb.load(at),
                    Combiner::Sum,
                    Expr::select(term.lt(0), -&part, part),
                ));
            }
            Stmt::when(is_finite(term), Stmt::seq(stmts))
        });
        self.after.push(table.each(|at| {
            let unit = |position: i64| 2f64.powi(((position - count) * width + 1) as i32);
            let parts = (0..)
                .zip(&limbs)
                .map(|(position, it)| it.load(at).cast(Scalar::F64) * unit(position));
            let sum = parts.fold(Expr::from(0.0), |sum, part| sum + part);
            let (top, odd) = (top.load(at), odd.load(at));
            let scale = (top.cast(bits(&zero(ty)).scalar()) << fraction).bitcast(ty);
            let infinity =
                |bit: i64, value: f64| Expr::select((&odd & bit).gt(0), value.into(), 0.0.into());
            let all = sum * scale.cast(Scalar::F64)
                + infinity(1, f64::INFINITY)
                + infinity(2, f64::NEG_INFINITY);
            let element = &table.originals(at)[0];
            Stmt::when(
                (top | odd).gt(0),
                assign(element, (element.cast(Scalar::F64) + all).cast(ty)),
            )
        }));
        Some(())
    }
}

/// The passes for a run in which all that is not independent is stores to buffers that it never reads.
fn last_stores(run: &Run, place: &Place) -> Option<Vec<Stmt>> {
    let (mut passes, body) = (Passes::of(run), &run.sweep.body);
    let is_narrow = run
        .sweep
        .points()
        .as_int()
        .is_some_and(|it| it < i32::MAX.into());
    let digit = |all: Expr, (var, range): &Counter| {
        all * &range.extent + fold::sub(&var.expr(), &range.min)
    };
    let position = run.sweep.loops.iter().fold(0.into(), digit);
    let position = position.cast(if is_narrow { Scalar::I32 } else { Scalar::I64 });
    for buffer in &run.unexplained {
        let all = elements_of(body, buffer);
        (run.cells.is_empty() && loads_of(body, buffer).is_empty()).then_some(())?;
        let is_fixed = |dim: &usize| {
            all.iter()
                .all(|it| it[*dim].as_int().is_some() && it[*dim] == all[0][*dim])
        };
        let free = Vec::from_iter((0..buffer.rank()).filter(|dim| !is_fixed(dim)));
        let pick = |all: &[Expr]| Vec::from_iter(free.iter().map(|&dim| all[dim].clone()));
        let last = passes.table(
            format!("{}_last", buffer.name),
            position.like(-1),
            pick(&buffer.shape),
        );
        let element = |stmt: &Stmt| {
            Some(last.load(pick(
                &stmt.as_store().filter(|it| it.buffer == *buffer)?.indices,
            )))
        };
        passes.survey.0 = (passes.survey.0)
            .replace(&mut |it| Some(update(&element(it)?, Combiner::Max, position.clone())));
        passes.main = (passes.main)
            .replace(&mut |it| Some(Stmt::when(element(it)?.equals(&position), it.clone())));
        passes.survey.1.insert(last);
    }
    passes.stmts(run, place, independent)
}

fn update(element: &Expr, op: Combiner, term: Expr) -> Stmt {
    assign(element, Expr::binary(op.op(), element.clone(), term))
}

/// Replaces each update of `table` by what `new` makes of its indices in a copy, and of its term.
fn each_update(body: &Stmt, table: &Cell, new: impl Fn(&[Expr], &Expr) -> Stmt) -> Stmt {
    body.replace(&mut |stmt| {
        let store = stmt.as_store().filter(|it| it.buffer == *table.buffer())?;
        let (term, value) = (
            Var::data("term", store.buffer.elem),
            Update::of(store)?.term,
        );
        let replacement = new(&table.within_copy(0, &store.indices)?, &term.expr());
        Some(Stmt::seq([Stmt::bind(term, value), replacement]))
    })
}

/// At least as many as the stores that `stmt` makes to `buffer`, and at least one.
fn most_updates(stmt: &Stmt, buffer: &Buffer) -> i64 {
    let mut inside = i64::from(stmt.stores_to(buffer));
    stmt.for_each_child(|child| {
        inside += if written(child).contains(buffer) {
            most_updates(child, buffer)
        } else {
            0
        }
    });
    let trips = match stmt.kind() {
        StmtKind::For(inner) => inner.range.extent.as_int().unwrap_or(i64::MAX),
        StmtKind::While(..) => i64::MAX,
        _ => 1,
    };
    product([inside, trips]).max(1)
}
