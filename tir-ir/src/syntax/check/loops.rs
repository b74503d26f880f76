//! Loops. The IR has no jumps, so `break` and `continue` set flags that the rest of the body tests.

use syn::Attribute;

use super::assigned::{Doubt, Unset};
use super::attributes::{self, find};
use super::branch::Arm;
use super::sequence::Sequence;
use super::signature::identifiers;
use super::stream::Stops;
use super::{At, Checked, Checker, Value, advise, name_of, now, refuse};
use crate::ir::{Buffer, Expr, Loop, LoopKind, Range, Scalar, Stmt, StmtKind, ThreadAxis, Var};
use crate::syntax::rules::mutable_scalar;

const KINDS: [&str; 4] = ["parallel", "vectorize", "unroll", "bind"];

pub(super) const STOP: &str = "stop";
pub(super) const SKIP: &str = "skip";

/// The flags of one loop, each made by the first jump that needs it.
#[derive(Default)]
pub(super) struct Exits {
    label: Option<String>,
    /// Whether this is no loop but an expanded body, which only `return` leaves.
    is_body: bool,
    /// In such a body, an id below all that it defines.
    pub body_start: u64,
    /// Ends the loop.
    pub stop: Option<Buffer>,
    /// Ends the iteration.
    skip: Option<Buffer>,
    /// The flags of inner loops, which a jump out of one sets straight after a flag of this loop.
    inner: Vec<Buffer>,
    /// What may have no value at a `break`.
    unset: Unset,
    /// The same at a `continue`.
    again: Unset,
    /// Whether it is a `loop`, which alone can give a value.
    gives_value: bool,
    /// The variables that hold that value, and the statements that declare them.
    result: Option<(Value, Vec<Stmt>)>,
}

fn flag_is_clear(flag: &Buffer) -> Expr {
    !flag.load([0; 0])
}

fn set(flag: &Buffer, value: bool) -> Stmt {
    flag.store([0; 0], value.into())
}

pub(super) fn declared(variable: &Buffer, value: Expr) -> Stmt {
    Stmt::seq([
        StmtKind::Alloc(variable.clone()).into(),
        variable.store([0; 0], value),
    ])
}

impl Exits {
    pub(super) fn of_body() -> Self {
        Self {
            is_body: true,
            body_start: now(),
            ..Self::default()
        }
    }

    /// One iteration, in which nothing runs after a jump.
    pub(super) fn iteration(&self, stmts: Vec<Stmt>) -> Stmt {
        let flags: Vec<&Buffer> = self.stop.iter().chain(&self.skip).collect();
        let body = Stmt::seq(stmts);
        let body = if flags.is_empty() {
            body
        } else {
            guarded(&body, &flags, &self.inner).0
        };
        Stmt::seq(
            self.skip
                .iter()
                .map(|skip| declared(skip, false.into()))
                .chain([body]),
        )
    }
}

/// `stmt` with whatever follows a store to one of `flags` made conditional, and whether it has one.
/// A store to one of `inner` is the rest of the same jump, and what follows that is conditional already.
fn guarded(stmt: &Stmt, flags: &[&Buffer], inner: &[Buffer]) -> (Stmt, bool) {
    let StmtKind::Seq(stmts) = stmt.kind() else {
        let mut jumps = stmt
            .as_store()
            .is_some_and(|store| flags.contains(&&store.buffer));
        let stmt = stmt.map_children(|child| {
            let (child, child_jumps) = guarded(child, flags, inner);
            jumps |= child_jumps;
            child
        });
        return (stmt, jumps);
    };
    // Built from the end, so `rest` is in reverse.
    let (mut rest, mut any_jumps) = (Vec::new(), false);
    for (stmt, jumps) in stmts.iter().rev().map(|stmt| guarded(stmt, flags, inner)) {
        let ends_jump = |next: &Stmt| next.as_store().is_some_and(|it| inner.contains(&it.buffer));
        if jumps && rest.last().is_some_and(|next| !ends_jump(next)) {
            let goes_on = Expr::all(flags.iter().copied().map(flag_is_clear));
            rest = vec![Stmt::when(goes_on, Stmt::seq(rest.into_iter().rev()))];
        }
        rest.push(stmt);
        any_jumps |= jumps;
    }
    (Stmt::seq(rest.into_iter().rev()), any_jumps)
}

impl Checker<'_, '_> {
    /// One iteration, and how it is left. Any variables that those need have been declared.
    fn loop_body(
        &mut self,
        label: Option<&syn::Label>,
        gives_value: bool,
        mut body: impl FnMut(&mut Self) -> Checked<()>,
    ) -> Checked<(Stmt, Exits)> {
        let (before, names, mut at_start) = (
            self.unset.clone(),
            self.block_names.mark(),
            self.arrangements(),
        );
        let advanced = self.advanced.clone();
        // The body must be ready for each arrangement that it leaves to the next iteration.
        let (stmts, mut exits) = loop {
            self.loops.push(Exits {
                label: label.map(|label| name_of(&label.name.ident)),
                gives_value,
                ..Exits::default()
            });
            let (stmts, ()) = self.capture(|this| {
                this.loop_start = now();
                body(this)
            })?;
            let (exits, known) = (self.loops.pop().unwrap_or_default(), at_start.len());
            at_start.extend(
                self.arrangements()
                    .into_iter()
                    .chain(self.arrangements_in(&exits.again)),
            );
            if at_start.len() == known || self.movables.is_empty() {
                break (stmts, exits);
            }
            self.block_names.release(names);
            (self.unset, self.advanced) = (before.clone(), advanced.clone());
            self.arrange(at_start.clone());
        };
        let iteration = exits.iteration(stmts);
        self.unset = std::mem::take(&mut exits.unset);
        self.unset
            .extend(at_start.into_iter().map(Doubt::Arrangement));
        if let Some(stop) = &exits.stop {
            self.emit(declared(stop, false.into()));
        }
        self.out
            .extend(exits.result.iter().flat_map(|(_, stmts)| stmts.clone()));
        Ok((iteration, exits))
    }

    /// `break value`.
    pub(super) fn break_with(
        &mut self,
        label: Option<&syn::Lifetime>,
        value: &syn::Expr,
        at: At,
    ) -> Checked<Value> {
        let target = self.loop_called(label, at)?;
        if !self.loops[target].gives_value {
            return advise(
                at,
                "only a `loop` can be left with a value",
                "assign it to a `let mut` variable first",
            );
        }
        let (given, known) = (self.eval(value)?, self.loops[target].result.take());
        self.loops[target].result = self.stored_result(known, given, value)?;
        Ok(self.jump_to(target, true))
    }

    pub(super) fn jump(
        &mut self,
        label: Option<&syn::Lifetime>,
        is_break: bool,
        at: At,
    ) -> Checked<Value> {
        let target = self.loop_called(label, at)?;
        Ok(self.jump_to(target, is_break))
    }

    /// The position of the loop with this label, or else of the innermost.
    fn loop_called(&self, label: Option<&syn::Lifetime>, at: At) -> Checked<usize> {
        let wanted = label.map(|label| name_of(&label.ident));
        let Some(target) = self
            .loops
            .iter()
            .rposition(|exits| !exits.is_body && (wanted.is_none() || exits.label == wanted))
        else {
            return advise(
                at,
                "there is no such loop to leave here",
                "only `for`, `while` and `loop` can be left, and not from inside a closure",
            );
        };
        Ok(target)
    }

    /// Ends the loop at the position `target`, or else its iteration.
    pub(super) fn jump_to(&mut self, target: usize, is_break: bool) -> Value {
        let unset = std::mem::take(&mut self.unset);
        if is_break {
            self.loops[target].unset.extend(unset);
        } else {
            self.loops[target].again.extend(unset);
        }
        let mut flags: Vec<Buffer> = Vec::new();
        for (at, exits) in self.loops[target..].iter_mut().enumerate().rev() {
            exits.inner.extend(flags.last().cloned());
            let (flag, name) = if is_break || at > 0 {
                (&mut exits.stop, STOP)
            } else {
                (&mut exits.skip, SKIP)
            };
            let flag = flag.get_or_insert_with(|| mutable_scalar(name, Scalar::Bool));
            flags.push(flag.clone());
        }
        let stores = flags.iter().rev().map(|flag| set(flag, true));
        self.out.extend(stores);
        Value::Never
    }

    pub(super) fn while_loop(
        &mut self,
        label: Option<&syn::Label>,
        condition: Option<&syn::Expr>,
        block: &syn::Block,
    ) -> Checked<Value> {
        let (mut holds, mut finished) = (None, Unset::default());
        let (body, Exits { stop, result, .. }) =
            self.loop_body(label, condition.is_none(), |this| {
                let mut going = (Expr::from(true), this.unset.clone());
                if let Some(condition) = condition
                    && let Some(links) = super::refutable::let_chain(condition)
                {
                    let (body, leave) = (
                        |this: &mut Self| this.unit_body(block),
                        |this: &mut Self| this.jump(None, true, condition),
                    );
                    return this
                        .in_each_arrangement(condition, &|this| this.if_let(&links, &body, &leave))
                        .map(drop);
                }
                if let Some(condition) = condition {
                    let test = |this: &mut Self| this.condition(condition).map(Into::into);
                    let (stmts, value) = this.capture(|this| {
                        let value = match this.depends_on_arrangement(condition) {
                            true => this.in_each_arrangement(condition, &test)?,
                            false => test(this)?,
                        };
                        Ok(this.scalar_in(value, condition)?.expr)
                    })?;
                    finished = this.unset_where(&value, false);
                    going = (value.clone(), this.unset_where(&value, true));
                    holds = super::value::within_lets(&stmts, &value);
                    if holds.is_none() {
                        this.out.extend(stmts);
                        let leave = this.arm_where((&value, false), finished.clone(), |this| {
                            this.jump(None, true, condition)
                        })?;
                        this.emit(Stmt::when(!value, Stmt::seq(leave.stmts)));
                    }
                }
                let Arm { stmts, unset, .. } =
                    this.arm_where((&going.0, true), going.1, |this| this.unit_body(block))?;
                this.out.extend(stmts);
                this.unset = unset.unwrap_or_default();
                Ok(())
            })?;
        self.unset.extend(finished);
        let never_ends = condition.is_none() && stop.is_none();
        self.emit(StmtKind::While(
            Expr::all(stop.iter().map(flag_is_clear).chain(holds)),
            body,
        ));
        match result {
            Some((variables, _)) => self.read(variables, block),
            None if never_ends => Ok(Value::Never),
            None => Ok(Value::UNIT),
        }
    }

    pub(super) fn for_loop(&mut self, expr: &syn::ExprForLoop) -> Checked<()> {
        attributes::allow(&expr.attrs, &[&KINDS[..], &["attr"]].concat(), "a loop")?;
        let items = self.eval(&expr.expr)?;
        // A body that names nothing of the array cannot change it.
        let may_change = items.is_composite()
            && !identifiers([&expr.expr]).is_disjoint(&identifiers([&expr.body]));
        let items = self
            .items_by_value(&items, may_change, &expr.expr)?
            .unwrap_or(items);
        let items = self.items_within(items, &expr.expr)?;
        if items.stream().is_some() {
            return self.for_stream(&items, expr);
        }
        self.run_prelude(&items, &expr.expr)?;
        let (loops, unset) = (self.counters(&items, Some(&expr.pat)), self.unset.clone());
        let (body, Exits { stop, .. }) = self.loop_body(expr.label.as_ref(), false, |this| {
            let mut body = |this: &mut Self, item| {
                this.bind(&expr.pat, item, &expr.expr)?;
                this.unit_body(&expr.body).map(|_| Value::UNIT)
            };
            this.visit(&items, &loops, &mut body, &|_, _| Value::UNIT, &expr.expr)
                .map(drop)
        })?;
        self.after_loop(unset);
        let marked = loop_kind(&expr.attrs)?;
        if let Some(stop) = stop {
            if let Some((_, attr)) = marked {
                return advise(
                    attr,
                    "a loop with `break` runs one iteration after another",
                    "remove this attribute, or use `if` in place of `break`",
                );
            }
            self.emit(until(&loops, &[stop], body));
            return Ok(());
        }
        let mut nest = body;
        for (at, (var, range)) in loops.iter().enumerate().rev() {
            let mut inner = Loop::new(var.clone(), range.clone(), nest);
            // Over a grid, the innermost loop is vectorised, every loop unrolled, and the outermost run in parallel.
            inner.kind = match marked {
                Some((LoopKind::Vectorized, _)) if at + 1 == loops.len() => LoopKind::Vectorized,
                Some((kind, _))
                    if kind == LoopKind::Unrolled || at == 0 && kind != LoopKind::Vectorized =>
                {
                    kind
                }
                _ => LoopKind::Serial,
            };
            if at == 0 {
                inner.attrs = attributes::annotations(&expr.attrs)?;
            }
            if let (LoopKind::Parallel, Some((_, attr))) = (inner.kind, marked)
                && !self.defers_checks
            {
                self.parallel_loops.push((var.clone(), attr.clone()));
            }
            nest = inner.into();
        }
        self.emit(nest);
        Ok(())
    }

    /// Notes the end of a loop that may have run no times, before which these variables were `unset`.
    fn after_loop(&mut self, unset: Unset) {
        let arrangements = self.arrangements();
        self.unset = unset;
        self.arrange(arrangements);
    }

    /// A `for` over a stream, whose loops hold a copy of the body for each source.
    fn for_stream(&mut self, items: &Sequence, expr: &syn::ExprForLoop) -> Checked<()> {
        attributes::allow(
            &expr.attrs,
            &[],
            "a loop over this iterator, which runs in order",
        )?;
        let (own, unset) = (self.loops.len(), self.unset.clone());
        let mut iteration = |this: &mut Self, item| {
            let (stmts, _) = this.capture(|this| {
                this.bind(&expr.pat, item, &expr.expr)?;
                this.unit_body(&expr.body)
            })?;
            this.emit(this.loops[own].iteration(stmts));
            this.loops[own].skip = None;
            Ok(())
        };
        let stops = Stops {
            flags: Vec::new(),
            exits: Some(own),
        };
        let (loops, _) = self.loop_body(expr.label.as_ref(), false, |this| {
            this.drive(items, &stops, &mut iteration, &expr.expr)
        })?;
        self.after_loop(unset);
        self.emit(loops);
        Ok(())
    }

    /// Plain loops that hand each of `items` to `body`.
    pub(super) fn for_each(
        &mut self,
        items: &Sequence,
        at: At,
        mut body: impl FnMut(&mut Self, Value) -> Checked<()>,
    ) -> Checked<()> {
        self.drive(&items.without_prelude(), &Stops::default(), &mut body, at)
    }
}

/// `loops` around `body`, which end once one of `stops` is set.
pub(super) fn until(loops: &[(Var, Range)], stops: &[Buffer], body: Stmt) -> Stmt {
    loops.iter().rev().fold(body, |body, (var, range)| {
        stoppable(var, range, stops, body)
    })
}

/// `for var in range { body }`, as a `while` loop that ends once one of `stops` is set.
fn stoppable(var: &Var, range: &Range, stops: &[Buffer], body: Stmt) -> Stmt {
    let (next, end) = (
        mutable_scalar("next", var.dtype().scalar),
        Var::data("end", var.dtype()),
    );
    let current = next.load([0; 0]);
    let step = [
        Stmt::bind(var.clone(), current.clone()),
        next.store([0; 0], var + 1),
        body,
    ];
    let goes_on = stops.iter().map(flag_is_clear).chain([current.lt(&end)]);
    Stmt::seq([
        declared(&next, range.min.cast(next.elem)),
        Stmt::bind(end.clone(), &current + range.extent.cast(next.elem)),
        StmtKind::While(Expr::all(goes_on), Stmt::seq(step)).into(),
    ])
}

fn loop_kind(attrs: &[Attribute]) -> Checked<Option<(LoopKind, &Attribute)>> {
    let mut marks = KINDS
        .iter()
        .filter_map(|name| Some((*name, find(attrs, name)?)));
    let Some((name, attr)) = marks.next() else {
        return Ok(None);
    };
    if let Some((_, second)) = marks.next() {
        return advise(
            second,
            "a loop runs in one way only",
            "split it into two loops, and mark each",
        );
    }
    let kind = match name {
        "bind" => LoopKind::Bound(thread_axis(&attr.parse_args()?)?),
        _ if attr.meta.require_path_only().is_err() => {
            return advise(
                attr,
                format!("`#[{name}]` takes no arguments"),
                "split the loop to choose a factor",
            );
        }
        "parallel" => LoopKind::Parallel,
        "vectorize" => LoopKind::Vectorized,
        _ => LoopKind::Unrolled,
    };
    Ok(Some((kind, attr)))
}

fn thread_axis(name: &syn::LitStr) -> Checked<ThreadAxis> {
    let help =
        "the axes are \"blockIdx\", \"threadIdx\" and \"vthread\", with \".x\", \".y\" or \".z\"";
    ThreadAxis::from_name(&name.value()).ok_or_else(|| {
        refuse(name, format!("there is no thread axis {:?}", name.value())).help(help)
    })
}
