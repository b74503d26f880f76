//! Running statements.

use super::call::{Binding, Interpreter};
use super::idle::{LONG_LOOP, may_start_reductions};
use super::memory::{Handle, Lane, View};
use crate::ext::*;
use crate::ir::{
    Assert, AxisKind, Block, Buffer, Expr, Loop, MatchBuffer, Stmt, StmtKind, Store, Var,
};
use crate::{Error, ErrorKind, Result, ensure};

/// What happens after a statement.
pub(super) enum Flow {
    Next,
    Return(Option<Lane>),
}

/// Leaves the enclosing function unless the statement went on to the next.
macro_rules! proceed {
    ($flow:expr) => {
        if let Flow::Return(value) = $flow? {
            return Ok(Flow::Return(value));
        }
    };
}

impl Interpreter<'_> {
    /// Runs a statement, and frees what it allocated.
    pub fn scope(&mut self, stmt: &Stmt) -> Result<Flow> {
        self.freeing(|this| {
            for stmt in stmt.as_slice() {
                proceed!(this.stmt(stmt).map_err(|error| error.at_line(stmt.line())));
            }
            Ok(Flow::Next)
        })
    }

    fn freeing<T>(&mut self, run: impl FnOnce(&mut Self) -> T) -> T {
        let live = self.memory.allocations.len();
        let result = crate::stack::with_stack(|| run(self));
        self.memory.allocations.truncate(live);
        result
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<Flow> {
        match stmt.kind() {
            StmtKind::Seq(_) => return self.scope(stmt),
            StmtKind::Let(var, value) => self.define(var, value)?,
            StmtKind::Alloc(buffer) => self.declare(buffer, None)?,
            StmtKind::DeclBuffer(buffer, data) => self
                .handle(data)
                .and_then(|data| self.declare(buffer, Some(data)))?,
            StmtKind::Assert(check) => self.assert(check)?,
            StmtKind::Store(store) => self.store(store)?,
            StmtKind::RawStore(handle, index, value) => {
                let lanes = self.all_lanes(value)?;
                let places = self.raw_elements(handle, index, &vec![true; lanes.len()])?;
                places
                    .into_iter()
                    .zip(lanes)
                    .try_for_each(|(at, lane)| self.memory.write(at, lane))?;
            }
            StmtKind::For(inner) => return self.repeat(inner),
            StmtKind::While(condition, body) => {
                while self.condition(condition)? {
                    proceed!(self.scope(body));
                }
            }
            StmtKind::If(condition, then, otherwise) => {
                let arm = if self.condition(condition)? {
                    Some(then)
                } else {
                    otherwise.as_ref()
                };
                return arm.map_or(Ok(Flow::Next), |arm| self.scope(arm));
            }
            StmtKind::Block(block) => return self.freeing(|this| this.block(block)),
            StmtKind::Eval(value) => drop(self.binding(value, false)?),
            StmtKind::Return(value) => {
                return Ok(Flow::Return(
                    value.as_ref().map(|value| self.scalar(value)).transpose()?,
                ));
            }
        }
        Ok(Flow::Next)
    }

    /// Defines a buffer on the memory at `data`, or else on new memory.
    fn declare(&mut self, buffer: &Buffer, data: Option<Handle>) -> Result<()> {
        let (shape, strides) = (self.indices(&buffer.shape)?, self.indices(&buffer.strides)?);
        let offset = buffer
            .offset
            .as_ref()
            .map_or(Ok(0), |offset| self.index(offset))?;
        let view = match data {
            Some(data) => View::new(
                Handle {
                    offset: data.offset.saturating_add(offset),
                    ..data
                },
                &shape,
                &strides,
            ),
            None => self.memory.allocate(buffer, &shape, &strides, offset)?,
        };
        self.frame.insert(buffer.id(), Binding::View(view.into()));
        Ok(())
    }

    fn assert(
        &mut self,
        Assert {
            cond,
            message,
            values,
        }: &Assert,
    ) -> Result<()> {
        if self.condition(cond)? {
            return Ok(());
        }
        Err(Error::new(
            ErrorKind::Fault,
            Assert::render(message, self.indices(values)?),
        ))
    }

    fn store(
        &mut self,
        Store {
            buffer,
            indices,
            value,
            mask,
            ..
        }: &Store,
    ) -> Result<()> {
        if value.lanes() == 1 && mask.is_none() {
            let lane = self.scalar(value)?;
            let at = self.element(buffer, indices)?;
            return self.memory.write(at, lane);
        }
        let lanes = self.all_lanes(value)?;
        let places = self.elements(buffer, indices, mask.as_ref(), &vec![true; lanes.len()])?;
        places
            .into_iter()
            .zip(lanes)
            .try_for_each(|(at, lane)| at.map_or(Ok(()), |at| self.memory.write(at, lane)))
    }

    fn repeat(&mut self, inner: &Loop) -> Result<Flow> {
        let (min, extent) = (
            self.index(&inner.range.min)?,
            self.index(&inner.range.extent)?,
        );
        if extent <= 0 {
            self.set_index(&inner.var, min);
            self.start_empty_reductions(&inner.body, std::slice::from_ref(&inner.var))?;
        }
        let is_idle = extent > LONG_LOOP && self.is_idle_after_first(inner);
        for value in min..min.saturating_add(if is_idle { 1 } else { extent }) {
            self.set_index(&inner.var, value);
            proceed!(self.scope(&inner.body));
        }
        Ok(Flow::Next)
    }

    fn block(&mut self, block: &Block) -> Result<Flow> {
        if let Some(predicate) = &block.predicate
            && !self.condition(predicate)?
        {
            return Ok(Flow::Next);
        }
        self.open(block)?;
        if let Some(init) = &block.init
            && self.is_first_step(block)?
        {
            proceed!(self.scope(init));
        }
        self.scope(&block.body)
    }

    /// Gives a block's axes their values, and makes its buffers.
    fn open(&mut self, block: &Block) -> Result<()> {
        for axis in &block.axes {
            let value = self.index(&axis.value)?;
            self.set_index(&axis.var, value);
        }
        block
            .allocs
            .iter()
            .try_for_each(|buffer| self.declare(buffer, None))?;
        block
            .matches
            .iter()
            .try_for_each(|matched| self.match_buffer(matched))
    }

    fn is_first_step(&mut self, block: &Block) -> Result<bool> {
        for axis in block.reduce_axes() {
            if self.index(&axis.value)? != self.index(&axis.domain.min)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn match_buffer(&mut self, MatchBuffer { buffer, source }: &MatchBuffer) -> Result<()> {
        let view = self.cut(buffer, source)?;
        let extents = buffer
            .shape
            .iter()
            .zip(view.dims.iter().map(|dim| dim.extent));
        let strides = buffer
            .strides
            .iter()
            .zip(view.dims.iter().map(|dim| dim.stride));
        for (declared, actual) in extents
            .clone()
            .chain(strides)
            .chain(buffer.offset.iter().zip([view.start.offset]))
        {
            // A variable that this match defines has a value only if the match has run before.
            let Some(var) = declared.as_var() else {
                continue;
            };
            if !self.frame.contains_key(&var.id()) {
                self.matched_vars.insert(var.id(), buffer.id());
            }
            if self.matched_vars.get(&var.id()) == Some(&buffer.id()) {
                self.set_index(var, actual);
            }
        }
        for (declared, actual) in extents {
            let (name, declared) = (&buffer.name, self.index(declared)?);
            ensure!(
                declared == actual,
                Fault,
                "`{name}` has a dimension of {declared}, but is matched to a range of {actual}"
            );
        }
        self.frame.insert(buffer.id(), Binding::View(view.into()));
        Ok(())
    }

    /// Runs the `init` of each block under `stmt` that reduces over the empty loops, and nothing else.
    ///
    /// `empty` holds those loops' variables, which are at their starts, and the axes that they feed.
    fn start_empty_reductions(&mut self, stmt: &Stmt, empty: &[Var]) -> Result<()> {
        if !may_start_reductions(stmt, empty, None) {
            return Ok(());
        }
        let is_fed = |expr: &Expr| empty.iter().any(|var| expr.uses_var(var));
        let starts = |stmt: &Stmt, buffer: &Buffer| {
            let inits = |it: &Stmt| it.as_block().and_then(|block| block.init.clone());
            stmt.any(|it| inits(it).is_some_and(|init| init.uses_buffer(buffer)))
        };
        // None of this is a real iteration, so a division by an empty extent is no error.
        let harmless = |expr: &Expr| expr.without_zero_divisors(&is_fed);
        self.freeing(|this| match stmt.kind() {
            StmtKind::Seq(stmts) => stmts.iter().try_for_each(|stmt| match stmt.kind() {
                StmtKind::Let(var, value) if !value.reads_memory() => {
                    this.define(var, &harmless(value))
                }
                StmtKind::Alloc(own) if stmts.iter().any(|it| starts(it, own)) => {
                    this.declare(own, None)
                }
                _ => this.start_empty_reductions(stmt, empty),
            }),
            StmtKind::For(inner) => {
                let (min, extent) = (
                    this.index(&harmless(&inner.range.min))?,
                    this.index(&harmless(&inner.range.extent))?,
                );
                let mut empty = empty.to_vec();
                empty.extend((extent <= 0).then(|| inner.var.clone()));
                let may_restart = may_start_reductions(&inner.body, &empty, Some(inner));
                let extent = if may_restart { extent.max(1) } else { 1 };
                (min..min.saturating_add(extent)).try_for_each(|value| {
                    this.set_index(&inner.var, value);
                    this.start_empty_reductions(&inner.body, &empty)
                })
            }
            StmtKind::If(condition, then, otherwise) => {
                let arm = if this.holds_apart_from(condition, is_fed)? {
                    Some(then)
                } else {
                    otherwise.as_ref()
                };
                arm.map_or(Ok(()), |arm| this.start_empty_reductions(arm, empty))
            }
            StmtKind::Block(block) => {
                let fed: Vec<_> = block
                    .axes
                    .iter()
                    .filter(|axis| is_fed(&axis.value))
                    .collect();
                let predicate = block.predicate.clone().unwrap_or_else(|| true.into());
                if fed.iter().any(|axis| axis.kind != AxisKind::Reduce)
                    || !this.holds_apart_from(&predicate, is_fed)?
                {
                    return Ok(());
                }
                let feeds = |var: &Var| fed.iter().any(|axis| axis.value.uses_var(var));
                let mut block = block.clone();
                for axis in block.axes.iter_mut().filter(|axis| is_fed(&axis.value)) {
                    axis.value = harmless(&axis.value);
                }
                let block = &block;
                this.open(block)?;
                match &block.init {
                    Some(init) if empty.iter().all(feeds) && this.is_first_step(block)? => {
                        this.scope(init).map(drop)
                    }
                    Some(_) => Ok(()),
                    None => {
                        let outer = empty.iter().filter(|var| !feeds(var));
                        let empty: Vec<Var> = outer
                            .chain(fed.iter().map(|axis| &axis.var))
                            .cloned()
                            .collect();
                        this.start_empty_reductions(&block.body, &empty)
                    }
                }
            }
            _ => Ok(()),
        })
    }

    /// Whether the parts of `condition` that are not `ignored` hold.
    fn holds_apart_from(
        &mut self,
        condition: &Expr,
        ignored: impl Fn(&Expr) -> bool,
    ) -> Result<bool> {
        self.condition(&Expr::all(
            condition
                .conjuncts()
                .into_iter()
                .filter(|part| !ignored(part)),
        ))
    }
}
