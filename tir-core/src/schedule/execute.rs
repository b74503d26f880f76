//! Running one instruction: all of it, or none of it.

use std::convert::Infallible;

use super::declare::Primitive;
use super::decode::Decode;
use super::handle::{Referent, Returned};
use super::primitives::{GET_BLOCK, SPECIALIZE};
use super::refusal::refuse;
use super::site::Site;
use super::step::Step;
use super::{Instruction, Operand, Schedule};
use crate::analysis::without_unseen_zeros;
use crate::ext::*;
use crate::ir::{Assert, Stmt, StmtKind};
use crate::{Error, Result, ensure, error, internal, limits};

impl Schedule {
    /// What each primitive's method does.
    pub(super) fn call<R: Returned>(
        &mut self,
        primitive: &'static Primitive,
        arguments: Vec<Operand>,
    ) -> Result<R> {
        let recorded = self.trace.len();
        let outputs = self
            .look_up_names(primitive, arguments)
            .and_then(|arguments| self.execute(primitive, arguments, None, R::COUNT))
            .inspect_err(|_| self.trace.truncate(recorded))?;
        R::from_outputs(&outputs)
            .ok_or_else(|| error!(Schedule, "`{}` gave other handles", primitive.method))
    }

    /// Replaces names of blocks by handles, recording each look-up.
    fn look_up_names(
        &mut self,
        primitive: &Primitive,
        mut arguments: Vec<Operand>,
    ) -> Result<Vec<Operand>> {
        for (parameter, argument) in primitive.parameters.iter().zip(&mut arguments) {
            if parameter.form.holds_targets() && matches!(argument, Operand::Str(_)) {
                *argument = Operand::Block(self.call(&GET_BLOCK, vec![argument.clone()])?);
            }
        }
        Ok(arguments)
    }

    /// Applies and records a primitive, which must give `count` handles if that is stated.
    pub(super) fn execute(
        &mut self,
        primitive: &'static Primitive,
        mut arguments: Vec<Operand>,
        function: Option<&str>,
        count: Option<usize>,
    ) -> Result<Vec<Operand>> {
        let cannot = |error: Error| error.context(format_args!("cannot {}", primitive.method));
        self.trace.check_room()?;
        let position = match self.function_of(&arguments).map_err(cannot)? {
            Some(position) => position,
            None if primitive.names_function => self.position_of(function)?,
            None => 0,
        };
        if !primitive.is_query && !std::mem::replace(&mut self.knows_unseen_zeros, true) {
            for func in &mut self.module.funcs {
                *func = without_unseen_zeros(func);
            }
        }
        let mut step = self.step(position)?;
        let referents = (primitive.run)(&mut step, &arguments)
            .and_then(|referents| {
                check_count(referents.len(), count)?;
                if !primitive.is_query {
                    check_limits(&step.func.body, 0, &mut 0)?;
                }
                Ok(referents)
            })
            .map_err(|error| self.explain(error, primitive, &arguments, position))?;

        let (mut func, random, amendments) = step.finish();
        func.body = func.body.at_line(self.module.funcs[position].body.line());
        if internal::COSTLY_CHECKS && !primitive.is_query {
            let mut after = self.module.clone();
            after.funcs[position] = func.clone();
            internal::check_rewrite(format_args!("`{}`", primitive.method), &self.module, &after)?;
        }
        for (name, operand) in amendments {
            let named = primitive.parameters.iter().position(|p| p.name() == name);
            arguments[named.expect("a primitive amends its own parameters")] = operand;
        }
        let function = primitive
            .names_function
            .then(|| function.unwrap_or(&func.name).to_owned());
        self.changed_signature |= !std::ptr::eq(primitive, &SPECIALIZE)
            && func.params != self.module.funcs[position].params;
        (self.module.funcs[position], self.random) = (func, random);
        let mut outputs = Vec::with_capacity(referents.len());
        for referent in referents {
            let handle = referent.fresh_handle();
            self.referents
                .extend(handle.handle().map(|id| (id, (position, referent))));
            outputs.push(handle);
        }
        let (arguments, recorded) = (self.as_recorded(&arguments), self.as_recorded(&outputs));
        let instruction = Instruction::of(primitive, arguments, function, recorded);
        self.trace.push(instruction);
        Ok(outputs)
    }

    /// As in TVM, a sampled factor that is inferred after all is recorded as nothing.
    fn as_recorded(&self, operands: &[Operand]) -> Vec<Operand> {
        let mut record = |leaf: &Operand| match leaf.handle().and_then(|id| self.referents.get(&id))
        {
            Some((_, Referent::Inferred)) => Ok::<_, Infallible>(Operand::None),
            _ => Ok(leaf.clone()),
        };
        let recorded = operands
            .iter()
            .map(|operand| operand.map_leaves(&mut record));
        recorded.flatten().collect()
    }

    /// Applies `look` to what a handle stands for.
    pub(super) fn inspect<T: Decode, R>(
        &self,
        handle: &Operand,
        look: impl FnOnce(T) -> R,
    ) -> Result<R> {
        let position = self.function_of(std::slice::from_ref(handle))?;
        let step = self.step(position.unwrap_or_default())?;
        step.decode("handle", handle).map(look)
    }

    fn step(&self, position: usize) -> Result<Step<'_>> {
        let func = self.module.funcs.get(position);
        let func = func.ok_or_else(|| error!(Schedule, "the module has no function"))?;
        Ok(Step::new(self, func.clone()))
    }

    /// The one function that the loops and blocks among the arguments belong to.
    fn function_of(&self, arguments: &[Operand]) -> Result<Option<usize>> {
        let (mut found, mut foreign, mut mixed) = (None, false, false);
        for argument in arguments {
            argument.for_each_handle(&mut |id| match self.referents.get(&id) {
                None => foreign = true,
                Some((_, Referent::Int(_) | Referent::Inferred)) => {}
                Some((position, _)) => mixed |= *found.get_or_insert(*position) != *position,
            });
        }
        if foreign {
            return Err(refuse(
                "it was given a handle from another schedule",
                "a handle works in the schedule that made it, and in later clones of that one",
            ));
        }
        ensure!(!mixed, Schedule, "its arguments are in different functions");
        Ok(found)
    }

    /// Says what was attempted before the reason, and shows the first loop or block involved.
    fn explain(
        &self,
        error: Error,
        primitive: &Primitive,
        arguments: &[Operand],
        position: usize,
    ) -> Error {
        let Ok(step) = self.step(position) else {
            return error;
        };
        let targets = primitive.parameters.iter().zip(arguments);
        let sites: Vec<Site> = targets
            .filter(|(parameter, _)| parameter.form.holds_targets())
            .flat_map(|(_, argument)| argument.items())
            .map_while(|target| step.decode("target", target).ok())
            .collect();
        let Some(first) = sites.first() else {
            return error.context(format_args!("cannot {}", primitive.method));
        };
        let attempt = match primitive.attempt {
            Some(attempt) if attempt.matches("{}").count() <= sites.len() => {
                Assert::render(attempt, &sites)
            }
            _ => format!("{} {first}", primitive.method),
        };
        let error = error.context(format_args!("cannot {attempt}"));
        match error.snippet() {
            Some(_) => error,
            None => error.with_snippet(first.snippet()),
        }
    }
}

/// Whether a function of `schedule` now takes other arguments than it did, beyond fixing their sizes.
pub fn changed_signature(schedule: &Schedule) -> bool {
    schedule.changed_signature
}

fn check_count(found: usize, expected: Option<usize>) -> Result<()> {
    match expected {
        Some(expected) if expected != found => Err(refuse(
            format!("it gives {found} results, and the caller takes {expected}"),
            format!("bind {found} names, or a `Vec`"),
        )),
        _ => Ok(()),
    }
}

/// Keeps a long trace from growing a program without bound.
pub(super) fn check_limits(stmt: &Stmt, depth: usize, nodes: &mut usize) -> Result<()> {
    let within = |size: usize, limit: usize, what: &str| {
        ensure!(
            size <= limit,
            Limit,
            "the result is past the limit of {limit} {what}"
        );
        Ok(())
    };
    let mut checked = within(depth, limits::NESTING, "nested statements");
    stmt.for_each_expr(|expr| {
        *nodes += expr.nodes();
        if checked.is_ok() {
            checked = within(
                expr.nodes(),
                limits::EXPRESSION_NODES,
                "nodes in an expression",
            )
            .and(within(
                expr.depth(),
                limits::EXPRESSION_DEPTH,
                "levels in an expression",
            ));
        }
    });
    let depth = depth + usize::from(!matches!(stmt.kind(), StmtKind::Seq(_)));
    stmt.for_each_child(|child| {
        if checked.is_ok() {
            checked = check_limits(child, depth, nodes);
        }
    });
    checked.and(within(*nodes, limits::CODE_NODES, "nodes in a function"))
}
