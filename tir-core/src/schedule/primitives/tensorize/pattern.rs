//! Recognising an intrinsic's description in the body of a block.
//!
//! ```text
//! description: c[i] += a[i]    block: y[[r, 4 * t + j]] += x[j + 1]
//!     =>   c is y[[r, 4 * t..4 * t + 4]], and a is x[1..5]
//! ```
//!
//! The two are walked side by side. An index matches if it is the description's plus a start that is
//! the same throughout the block, and every access to one parameter must give the same region.

use rustc_hash::FxHashMap;

use crate::arith::Analyzer;
use crate::blocks::lower_opaque_block;
use crate::ext::*;
use crate::ir::*;

/// Where a description was found.
pub(super) struct Found {
    /// What each of its parameters stands for.
    pub(super) regions: Vec<Region>,
    /// Whether a condition skips some of its steps.
    pub(super) is_guarded: bool,
}

/// Why it was not.
type Outcome<T = ()> = Result<T, String>;

/// Matches `body` with `description`. Blocks and loops of one iteration make no difference.
pub(super) fn find(description: &PrimFunc, body: &Stmt) -> Outcome<Found> {
    let plain = |func: &PrimFunc| {
        let plain = lower_opaque_block(func).map_err(|error| error.message().to_owned())?;
        Outcome::Ok(without_unit_loops(&plain.body))
    };
    let (expected, actual) = (
        plain(description)?,
        plain(&PrimFunc::new("", Vec::new(), body.clone()))?,
    );
    let mut matcher = Matcher::default();
    matcher.stmt(&expected, &actual)?;
    let region = |param: &Buffer| {
        matcher
            .regions
            .get(param)
            .cloned()
            .ok_or_else(|| format!("nothing stands for `{}`", param.name))
    };
    Ok(Found {
        regions: description.buffers().map(region).collect::<Outcome<_>>()?,
        is_guarded: matcher.is_guarded,
    })
}

fn without_unit_loops(stmt: &Stmt) -> Stmt {
    let stmt = stmt.map_children(without_unit_loops);
    match stmt.as_loop() {
        Some(Loop {
            var, range, body, ..
        }) if range.extent.as_int() == Some(1) && range.min.is_index() => {
            body.substitute(var, &range.min)
        }
        _ => stmt,
    }
}

#[derive(Clone, Default)]
struct Matcher {
    /// The description's variables, as the block's.
    vars: Substitution,
    /// The variables that the block defines.
    locals: Vec<Var>,
    regions: FxHashMap<Buffer, Region>,
    is_guarded: bool,
}

impl Matcher {
    fn define(&mut self, expected: &Var, actual: &Var) {
        self.vars.set_var(expected, actual);
        self.locals.push(actual.clone());
    }

    fn stmt(&mut self, expected: &Stmt, actual: &Stmt) -> Outcome {
        use StmtKind::*;
        crate::stack::with_stack(|| match (expected.kind(), actual.kind()) {
            (Seq(expected), Seq(actual)) if expected.len() == actual.len() => expected
                .iter()
                .zip(actual)
                .try_for_each(|(expected, actual)| self.stmt(expected, actual)),
            (For(expected), For(actual)) => {
                let bounds = |range: &Range| range.min.as_int().zip(range.extent.as_int());
                if bounds(&expected.range).is_none()
                    || bounds(&expected.range) != bounds(&actual.range)
                {
                    let (found, wanted) = (&actual.range, &expected.range);
                    return Err(format!(
                        "loop `{}` runs over {}..{}, not {}..{}",
                        actual.var,
                        found.min,
                        found.end(),
                        wanted.min,
                        wanted.end()
                    ));
                }
                self.define(&expected.var, &actual.var);
                self.stmt(&expected.body, &actual.body)
            }
            (Let(expected_var, expected), Let(actual_var, actual)) => {
                self.expr(expected, actual)?;
                self.define(expected_var, actual_var);
                Ok(())
            }
            (Store(expected), Store(actual))
                if expected.mask.is_none() && actual.mask.is_none() =>
            {
                self.access(
                    (&expected.buffer, &expected.indices),
                    (&actual.buffer, &actual.indices),
                )?;
                self.expr(&expected.value, &actual.value)
            }
            (If(expected, expected_then, expected_else), If(actual, actual_then, actual_else))
                if expected_else.is_some() == actual_else.is_some() =>
            {
                self.expr(expected, actual)?;
                self.stmt(expected_then, actual_then)?;
                expected_else
                    .iter()
                    .zip(actual_else)
                    .try_for_each(|(expected, actual)| self.stmt(expected, actual))
            }
            (_, If(_, actual, None)) => {
                self.is_guarded = true;
                self.stmt(expected, actual)
            }
            _ => Err(format!(
                "it has {} where the intrinsic has {}",
                describe(actual),
                describe(expected)
            )),
        })
    }

    fn expr(&mut self, expected: &Expr, actual: &Expr) -> Outcome {
        use ExprKind::*;
        let differs = || format!("it computes `{actual}` where the intrinsic has `{expected}`");
        let is_alike = match (expected.kind(), actual.kind()) {
            _ if expected.dtype() != actual.dtype() => false,
            (Load(expected), Load(actual)) if expected.mask.is_none() && actual.mask.is_none() => {
                return self.access(
                    (&expected.buffer, &expected.indices),
                    (&actual.buffer, &actual.indices),
                );
            }
            (Int(_) | Float(_), _) => expected.as_number() == actual.as_number(),
            (Var(_), _) => self.vars.expr(expected) == *actual,
            (Cast(_), Cast(_))
            | (Bitcast(_), Bitcast(_))
            | (Select(..), Select(..))
            | (If(..), If(..)) => true,
            (Unary(a, _), Unary(b, _)) => a == b,
            (Binary(a, ..), Binary(b, ..)) => a == b,
            (Math(a, _), Math(b, _)) => a == b,
            _ => false,
        };
        if !is_alike {
            return Err(differs());
        }
        if matches!(expected.kind(), Var(_)) {
            return Ok(());
        }
        let (wanted, mut found, before) = (expected.operands(), actual.operands(), self.clone());
        let pairwise = |this: &mut Self, found: &[&Expr]| {
            expected.descend(|| {
                wanted
                    .iter()
                    .zip(found)
                    .try_for_each(|(expected, actual)| this.expr(expected, actual))
            })
        };
        let outcome = pairwise(self, &found);
        // Only shallow operands are tried the other way round, which bounds the search.
        if outcome.is_ok()
            || expected.depth() > 8
            || !matches!(expected.kind(), Binary(BinaryOp::Add | BinaryOp::Mul, ..))
        {
            return outcome;
        }
        *self = before;
        found.reverse();
        pairwise(self, &found).or(outcome)
    }

    fn access(
        &mut self,
        (param, wanted): (&Buffer, &[Expr]),
        (buffer, found): (&Buffer, &[Expr]),
    ) -> Outcome {
        let (name, operand) = (&buffer.name, &param.name);
        if (param.elem, param.scope) != (buffer.elem, buffer.scope) {
            return Err(format!(
                "`{name}` is {} {}, and `{operand}` is {} {}",
                buffer.scope, buffer.elem, param.scope, param.elem
            ));
        }
        let mismatch = || format!("`{name}` is not indexed as `{operand}` is");
        let is_fixed =
            |index: &Expr| index.is_index() && !self.locals.iter().any(|var| index.uses_var(var));
        let (analyzer, wanted) = (Analyzer::new(), self.vars.clone().exprs(wanted));
        let (mut dims, mut ranges) = (wanted.iter().zip(&param.shape).rev().peekable(), Vec::new());
        for index in found.iter().rev() {
            let start = dims
                .peek()
                .map(|(wanted, _)| analyzer.simplify_index(&(index - *wanted)))
                .filter(is_fixed);
            ranges.push(
                match start.and_then(|start| Some((start, dims.next()?.1))) {
                    Some((start, size)) => Range::new(&start, size.cast(start.scalar())),
                    None => Some(analyzer.simplify_index(index))
                        .filter(is_fixed)
                        .map(Range::point)
                        .ok_or_else(mismatch)?,
                },
            );
        }
        ranges.reverse();
        let region = Region {
            buffer: buffer.clone(),
            ranges,
        };
        let is_complete = dims.next().is_none();
        let is_consistent = *self
            .regions
            .entry(param.clone())
            .or_insert_with(|| region.clone())
            == region;
        if is_complete && is_consistent {
            Ok(())
        } else {
            Err(mismatch())
        }
    }
}

fn describe(stmt: &Stmt) -> String {
    match stmt.kind() {
        StmtKind::For(inner) => format!("loop `{}`", inner.var),
        StmtKind::Store(store) => format!("a store to `{}`", store.buffer.name),
        StmtKind::Seq(stmts) => format!("{} statements", stmts.len()),
        StmtKind::Alloc(buffer) => format!("an allocation of `{}`", buffer.name),
        _ => "another statement".into(),
    }
}
