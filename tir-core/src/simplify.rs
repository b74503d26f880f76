//! `StmtSimplify`.
//!
//! ```text
//! for i in 0..4 {                          for i in 0..4 {
//!     if i < 8 { b[i % 4] = a[i]; }   =>       b[i] = a[i];
//! }                                        }
//! ```

use crate::Result;
use crate::analysis::facts;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::failures::{keeping_failures, may_fail};
use crate::ir::{Block, Expr, Loop, PrimFunc, Range, Region, Stmt, StmtKind, Store};
use crate::updated;

/// Simplifies every expression under the loops and conditions around it.
///
/// It also drops the branches, predicates and assertions that are decided, and stores of an element
/// to itself. Arithmetic on data is rewritten only where it cannot overflow, and an operand
/// is dropped only where it cannot fail.
pub fn simplify(func: &PrimFunc) -> Result<PrimFunc> {
    // Not `for_func`, which assumes the leading assertions and so would prove them away.
    let mut analyzer = Analyzer::for_func(&func.with_body(Stmt::empty()));
    Ok(func.with_body(simplify_stmt(&func.body, &mut analyzer)))
}

/// [`simplify`] on one statement, where `analyzer` says what holds.
pub(crate) fn simplify_stmt(stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
    let header = match stmt.kind() {
        StmtKind::If(condition, then, otherwise) => {
            let condition = decide(condition, analyzer);
            match (condition.as_bool(), otherwise) {
                (Some(true), _) => return simplify_stmt(then, analyzer),
                (Some(false), None) => return Stmt::empty(),
                (Some(false), Some(otherwise)) => return simplify_stmt(otherwise, analyzer),
                _ => StmtKind::If(condition, then.clone(), otherwise.clone()).into(),
            }
        }
        StmtKind::Assert(check)
            if analyzer.can_prove(&check.cond) && !may_fail(&check.cond, analyzer) =>
        {
            return Stmt::empty();
        }
        StmtKind::For(inner) => {
            let range = range(&inner.range, analyzer);
            let body = match range.extent.as_int() {
                // The loop itself stays, with its kind and its annotations.
                Some(1) if range.min.is_index() => inner.body.substitute(&inner.var, &range.min),
                _ => inner.body.clone(),
            };
            updated!(Loop {
                range,
                body,
                ..inner.clone()
            })
            .into()
        }
        StmtKind::Block(block) => header(block, analyzer).into(),
        StmtKind::Store(store) => return self::store(store, analyzer),
        _ => stmt.map_own_exprs(|expr| simplify_value(expr, analyzer)),
    };
    facts::map_within(&header, analyzer, &mut simplify_stmt)
}

fn simplify_value(value: &Expr, analyzer: &Analyzer) -> Expr {
    keeping_failures(value, analyzer.simplify(value), analyzer)
}

fn simplify_index(index: &Expr, analyzer: &Analyzer) -> Expr {
    keeping_failures(index, facts::simplify_index(index, analyzer), analyzer)
}

fn decide(condition: &Expr, analyzer: &Analyzer) -> Expr {
    let decided = match analyzer.simplify(condition) {
        // A call must still run, even if the outcome is known.
        simple if simple.as_bool().is_some() || simple.has_call() => simple,
        simple if analyzer.can_prove(&simple) => true.into(),
        simple if analyzer.can_prove(&!&simple) => false.into(),
        simple => simple,
    };
    keeping_failures(condition, decided, analyzer)
}

fn range(range: &Range, analyzer: &Analyzer) -> Range {
    Range::new(
        simplify_index(&range.min, analyzer),
        simplify_index(&range.extent, analyzer),
    )
}

fn store(store: &Store, analyzer: &Analyzer) -> Stmt {
    let store = updated!(Store {
        indices: store
            .indices
            .iter()
            .map(|each| simplify_index(each, analyzer))
            .collect(),
        value: simplify_value(&store.value, analyzer),
        mask: store
            .mask
            .as_ref()
            .map(|mask| simplify_value(mask, analyzer)),
        ..store.clone()
    });
    let copies_itself = store.value.as_load().is_some_and(|load| {
        (&load.buffer, &load.indices, &load.mask) == (&store.buffer, &store.indices, &store.mask)
    });
    if copies_itself && !store.value.has_call() && !may_fail(&store.value, analyzer) {
        Stmt::empty()
    } else {
        store.into()
    }
}

/// `block` with everything simplified but its `init` and its body.
fn header(block: &Block, analyzer: &mut Analyzer) -> Block {
    let mut block = block.clone();
    let predicate = block
        .predicate
        .take()
        .map(|predicate| decide(&predicate, analyzer));
    block.predicate = predicate.filter(|predicate| predicate.as_bool() != Some(true));
    for axis in &mut block.axes {
        axis.value = simplify_index(&axis.value, analyzer);
    }
    analyzer.scoped(|analyzer| {
        facts::enter(&block, analyzer);
        let sources = block.matches.iter_mut().map(|matched| &mut matched.source);
        for Region { ranges, .. } in block
            .reads
            .iter_mut()
            .chain(&mut block.writes)
            .chain(sources)
        {
            *ranges = ranges.iter().map(|each| range(each, analyzer)).collect();
        }
    });
    block
}
