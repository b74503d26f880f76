//! From the lowered IR to SSA: statements, buffers and calls.
//!
//! ```text
//! for i in 0..n { y[i] = x; }   =>   if 0 < n { loop n times { store [y + i*4] = x } }
//! ```
//!
//! A loop of the SSA form runs at least once, so that what is invariant can leave it even if it may
//! fail. The branch around it stands for the empty case.

mod expr;

use std::mem::offset_of;

use rustc_hash::FxHashMap;
use tir_core::ext::*;
use tir_core::ir::keys::FIRST_SIZE;
use tir_core::ir::{
    Arg, Assert, BinaryOp, Buffer, Builtin, Callee, DType, Expr, ExprKind, Loop, LoopKind, Module,
    Param, PrimFunc, Scalar, Stmt, StmtKind, Var, VarKind,
};
use tir_core::stack::with_stack;
use tir_core::{Machine, Result, SourceLine, bail, error};

use self::expr::held_as;
use super::passes::Facts;
use super::ssa::{
    Access, Builder, Call, Function, FunctionId, Label, Memory, Op, Polynomials, Repeat, Slots,
    VOID, Value, WORD, Writes,
};
use crate::abi::{Context, Sites};

/// Temporaries up to this size share one block of scratch, which is taken when their function starts.
const LOCAL_BYTES: i64 = 1 << 20;

/// A function, and what it is for.
pub(super) struct Unit {
    pub name: String,
    pub kind: Call,
    pub function: Function,
}

/// The functions of `module` in order, and then the bodies of their parallel loops. On a `machine`
/// with one thread, those are plain loops.
pub(super) fn translate(
    module: &Module,
    machine: &Machine,
    sites: &mut Sites,
) -> Result<Vec<Unit>> {
    let mut program = Program {
        module,
        machine,
        sites,
        tasks: Vec::new(),
        next_memory: Memory::FIRST_BUFFER,
    };
    let mut units = Vec::new();
    for (position, func) in module.funcs.iter().enumerate() {
        let function = program.function(func, position == 0)?;
        units.push(Unit {
            name: func.name.clone(),
            kind: Call::Function,
            function,
        });
    }
    units.append(&mut program.tasks);
    Ok(units)
}

struct Program<'a> {
    module: &'a Module,
    machine: &'a Machine,
    sites: &'a mut Sites,
    tasks: Vec<Unit>,
    next_memory: Memory,
}

impl Program<'_> {
    fn memory(&mut self) -> Memory {
        self.next_memory.0 += 1;
        Memory(self.next_memory.0 - 1)
    }

    fn function(&mut self, func: &PrimFunc, is_entry: bool) -> Result<Function> {
        // Only the runtime checks that outputs overlap nothing.
        let is_called = |other: &PrimFunc| {
            other.body.any_expr(|expr| matches!(expr.kind(), ExprKind::Call(call) if call.callee == Callee::Func(func.name.clone())))
        };
        let shared = (!is_entry || self.module.funcs.iter().any(is_called)).then(|| self.memory());
        let b = Builder::new();
        let first_size = func.attrs.get(FIRST_SIZE).and_then(|first| first.as_int());
        let is_size = |(at, param): (i64, &Param)| {
            first_size.is_some_and(|first| at >= first)
                && matches!(param, Param::Scalar(var) if var.kind() == VarKind::Index)
        };
        let slots = read_arguments(&b, &slots_of(func), (0..).zip(&func.params).map(is_size));
        let mut translator = Translator::new(self, &b);
        for (param, value) in func.params.iter().zip(slots) {
            match param {
                Param::Scalar(var) => _ = translator.vars.insert(var.clone(), value),
                Param::Buffer { buffer, .. } => {
                    let memory = shared.unwrap_or_else(|| translator.program.memory());
                    translator.buffers.insert(buffer.clone(), (memory, value));
                }
                _ => bail!(
                    Compile,
                    "the CPU cannot take the parameter `{}`",
                    param.name()
                ),
            }
        }
        translator.stmt(&func.body)?;
        Ok(b.finish())
    }
}

fn slots_of(func: &PrimFunc) -> Slots {
    let ty = |param: &Param| {
        if let Param::Scalar(var) = param {
            held_as(var.dtype())
        } else {
            WORD
        }
    };
    Slots::new(func.params.iter().map(ty))
}

/// Loads all of `slots`, given for each whether it holds a size.
fn read_arguments(b: &Builder, slots: &Slots, are_sizes: impl Iterator<Item = bool>) -> Vec<Value> {
    let read = |(at, is_size): (usize, bool)| {
        let memory = if is_size {
            Memory::SIZES
        } else {
            Memory::ARGUMENTS
        };
        slots.read(b, memory, b.arguments(), at..at + 1)
    };
    are_sizes.enumerate().flat_map(read).collect()
}

struct Translator<'a, 'p> {
    program: &'a mut Program<'p>,
    b: &'a Builder<'a>,
    vars: FxHashMap<Var, Value>,
    buffers: FxHashMap<Buffer, (Memory, Value)>,
    polynomials: Polynomials,
    facts: Facts,
    /// The offset and base of a pointer plus an index, for as long as no variable is defined anew.
    starts: FxHashMap<(Value, Expr), (i32, Value)>,
}

/// Lets a region be built by a closure that can fail: the first error is kept for afterwards.
fn or_keep<T>(result: Result<T>, failure: &mut Result<()>, fallback: T) -> T {
    result.unwrap_or_else(|error| {
        *failure = Err(error);
        fallback
    })
}

impl<'a, 'p> Translator<'a, 'p> {
    fn new(program: &'a mut Program<'p>, b: &'a Builder<'a>) -> Self {
        Self {
            program,
            b,
            vars: FxHashMap::default(),
            buffers: FxHashMap::default(),
            polynomials: Polynomials::default(),
            facts: Facts::default(),
            starts: FxHashMap::default(),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match stmt.kind() {
            StmtKind::Seq(stmts) => stmts.iter().try_for_each(|stmt| self.stmt(stmt)),
            StmtKind::Let(var, value) => {
                let value = self.expr(value)?;
                self.define(var, value);
                Ok(())
            }
            StmtKind::Alloc(buffer) => self.alloc(buffer, stmt.line()),
            StmtKind::Assert(check) => self.assert(check, stmt.line()),
            StmtKind::Store(store) => self.store(store),
            StmtKind::For(inner)
                if inner.kind == LoopKind::Parallel && self.program.machine.threads > 1 =>
            {
                with_stack(|| self.parallel(inner))
            }
            StmtKind::For(inner) => {
                let (first, count) = (
                    self.word(&inner.range.min)?,
                    self.word(&inner.range.extent)?,
                );
                with_stack(|| self.counted(inner, first, count))
            }
            StmtKind::While(condition, body) => {
                with_stack(|| self.repeat_while(condition, body, stmt.line()))
            }
            StmtKind::If(condition, then, otherwise) => {
                let condition = self.expr(condition)?;
                with_stack(|| {
                    self.branch(condition, |this, taken| {
                        let arm = if taken {
                            Some(then)
                        } else {
                            otherwise.as_ref()
                        };
                        arm.map_or(Ok(()), |arm| this.stmt(arm))
                    })
                })
            }
            StmtKind::Eval(expr) => self.expr(expr).map(drop),
            StmtKind::Return(value) => {
                if let Some(value) = value {
                    let value = self.expr(value)?;
                    let stored = if self.b.ty(value) == Scalar::Bool {
                        self.b.convert(value, Scalar::U8)
                    } else {
                        value
                    };
                    self.b
                        .store(stored, Access::at(Memory::RESULT, RESULT), self.context());
                }
                self.b.emit(Op::Leave, VOID, &[]);
                Ok(())
            }
            _ => bail!(
                Compile,
                "the CPU cannot compile a statement that was not lowered: {stmt}"
            ),
        }
    }

    /// Peeling and unrolling copy statements, so a variable may be defined more than once.
    fn define(&mut self, var: &Var, value: Value) {
        if self.vars.insert(var.clone(), value).is_some() {
            self.starts = FxHashMap::default();
        }
    }

    fn context(&self) -> Value {
        self.b.emit(Op::Parameter(1), WORD, &[])
    }

    fn branch(
        &mut self,
        condition: Value,
        mut arm: impl FnMut(&mut Self, bool) -> Result<()>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        self.b.branch(condition, |taken| {
            or_keep(
                arm(self, taken).map(|()| Vec::new()),
                &mut outcome,
                Vec::new(),
            )
        });
        outcome
    }

    /// Runs the body of `source` for `count` values from `first`.
    fn counted(&mut self, source: &Loop, first: Value, count: Value) -> Result<()> {
        let (b, name) = (self.b, Label::new(source.var.name(), source.var.line()));
        let mut outcome = Ok(());
        let mut body = |counter| {
            self.define(&source.var, b.convert(counter, source.var.dtype().scalar));
            outcome = self.stmt(&source.body);
        };
        if b.int_of(count) == Some(1) {
            body(first);
            return outcome;
        }
        b.when(b.lt(b.word(0), count), || {
            b.repeat(&name, vec![first], &Writes::Anything, |params| {
                body(params[0]);
                (vec![b.add(params[0], b.word(1))], Repeat::Times(count))
            });
        });
        outcome
    }

    fn repeat_while(
        &mut self,
        condition: &Expr,
        body: &Stmt,
        line: Option<SourceLine>,
    ) -> Result<()> {
        let (b, enters, mut outcome) = (self.b, self.expr(condition)?, Ok(()));
        b.when(enters, || {
            b.repeat(
                &Label::new("while", line),
                Vec::new(),
                &Writes::Anything,
                |_| {
                    let again = self.stmt(body).and_then(|()| self.expr(condition));
                    (
                        Vec::new(),
                        Repeat::While(or_keep(again, &mut outcome, enters)),
                    )
                },
            );
        });
        outcome
    }

    /// Makes the body a function of its own, which is passed all that it uses from outside.
    fn parallel(&mut self, source: &Loop) -> Result<()> {
        let (first, count) = (
            self.word(&source.range.min)?,
            self.word(&source.range.extent)?,
        );
        let (mut vars, mut buffers) = (Vec::new(), Vec::new());
        source
            .body
            .visit(|stmt| buffers.extend(stmt.as_store().map(|store| &store.buffer)));
        source.body.visit_exprs(|expr| {
            vars.extend(expr.as_var());
            expr.kind().for_each_buffer(|buffer| buffers.push(buffer));
        });
        // What the body defines itself may be known from an earlier copy of it.
        let is_visible = |value: &Value| self.b.is_visible(*value);
        let mut vars: Vec<_> = vars
            .into_iter()
            .filter_map(|var| Some((var, self.vars.get(var).copied().filter(is_visible)?)))
            .collect();
        let mut buffers: Vec<_> = (buffers.into_iter())
            .filter_map(|buffer| {
                Some((
                    buffer,
                    self.buffers
                        .get(buffer)
                        .copied()
                        .filter(|own| is_visible(&own.1))?,
                ))
            })
            .collect();
        vars.sort_unstable();
        vars.dedup();
        buffers.sort_unstable();
        buffers.dedup();
        let captured = vars
            .iter()
            .map(|(_, value)| *value)
            .chain(buffers.iter().map(|(_, (_, base))| *base));
        let captured: Vec<Value> = [first].into_iter().chain(captured).collect();
        let slots = Slots::new(captured.iter().map(|&value| self.b.ty(value)));

        let b = Builder::new();
        let [begin, end] = [2, 3].map(|nth| b.emit(Op::Parameter(nth), WORD, &[]));
        let is_size = |&value: &Value| {
            let access = self.b.function()[value].op.access();
            access.is_some_and(|access| access.memory == Memory::SIZES)
        };
        let loaded = read_arguments(&b, &slots, captured.iter().map(is_size));
        let inside = |(&outside, loaded): (&Value, Value)| {
            let number = self.b.function().number(outside);
            number.map_or(loaded, |number| b.constant(number, b.ty(loaded).lanes))
        };
        let values: Vec<Value> = captured.iter().zip(loaded).map(inside).collect();
        let mut task = Translator::new(self.program, &b);
        task.vars.extend(
            vars.iter()
                .zip(&values[1..])
                .map(|(&(var, _), &value)| (var.clone(), value)),
        );
        let bases = buffers.iter().zip(&values[1 + vars.len()..]);
        task.buffers
            .extend(bases.map(|(&(buffer, (memory, _)), &base)| (buffer.clone(), (memory, base))));
        task.counted(source, b.add(values[0], begin), b.sub(end, begin))?;

        let id = FunctionId(self.program.module.funcs.len() + self.program.tasks.len());
        let name = format!("parallel loop {}", source.var.name());
        self.program.tasks.push(Unit {
            name,
            kind: Call::Parallel,
            function: b.finish(),
        });
        self.b.emit(
            Op::Call(Call::Parallel, id),
            VOID,
            &[slots.pass(self.b, &captured), count],
        );
        Ok(())
    }

    fn alloc(&mut self, buffer: &Buffer, line: Option<SourceLine>) -> Result<()> {
        let (b, memory) = (self.b, self.program.memory());
        let count = buffer.shape.iter().try_fold(b.word(1), |count, size| {
            Ok(b.mul(count, self.word(size)?)) as Result<_>
        })?;
        let size = b.mul(count, b.word(buffer.elem.bytes() as i64));
        let base = if let Some(size @ 0..=LOCAL_BYTES) = b.int_of(size) {
            b.emit(Op::Declare(memory), VOID, &[]);
            b.emit(Op::Local(memory, size as u32), WORD, &[])
        } else {
            // The allocation is hoisted, but only here is its failure an error.
            let base = b.emit(Op::Allocate(memory), WORD, &[size]);
            let message = format!("cannot allocate {{}} elements for `{}`", buffer.name);
            b.emit(
                Op::Check(self.program.sites.add_at(line, message, 1)),
                VOID,
                &[b.ne(base, b.word(0)), count],
            );
            base
        };
        self.buffers.insert(buffer.clone(), (memory, base));
        Ok(())
    }

    fn assert(&mut self, check: &Assert, line: Option<SourceLine>) -> Result<()> {
        let (b, holds) = (self.b, self.expr(&check.cond)?);
        let site = self
            .program
            .sites
            .add_at(line, &check.message, check.values.len());
        let mut fail_unless = |holds| {
            let values = check.values.iter().map(|value| self.word(value));
            let args: Vec<Value> = [Ok(holds)]
                .into_iter()
                .chain(values)
                .collect::<Result<_>>()?;
            b.emit(Op::Check(site), VOID, &args);
            Ok(())
        };
        // The values are meant to be computed only on failure, which matters if that can fail too.
        let can_fail = |part: &Expr| match part.kind() {
            ExprKind::Binary(op, _, by) => op.is_division() && by.as_int().is_none_or(|by| by <= 0),
            kind => matches!(kind, ExprKind::Load(_) | ExprKind::Call(_)),
        };
        let is_safe = |value: &Expr| {
            !value.any(|part| can_fail(part) && !always_evaluates(&check.cond, part))
        };
        if check.values.iter().all(is_safe) {
            return fail_unless(holds);
        }
        let mut outcome = Ok(());
        b.when(b.not(holds), || outcome = fail_unless(b.not(b.always())));
        outcome
    }

    fn call(&mut self, callee: &Callee, args: &[Arg], ty: DType) -> Result<Value> {
        let b = self.b;
        let name = match (callee, args) {
            (Callee::Func(name), _) => name,
            (Callee::Builtin(Builtin::Undef), _) => return Ok(b.int(0, ty)),
            (Callee::Builtin(Builtin::Prefetch), [Arg::Value(handle)]) => {
                if let ExprKind::AddressOf(buffer, indices) = handle.kind() {
                    let (access, [base, index]) = self.address(buffer, indices)?;
                    b.emit(Op::Prefetch(access), VOID, &[base, index, b.always()]);
                }
                return Ok(b.nothing());
            }
            (Callee::Builtin(Builtin::Assume | Builtin::Barrier), _) => return Ok(b.nothing()),
            (Callee::Compress, [Arg::Value(vector), Arg::Value(mask)]) => {
                return Ok(b.emit(Op::Compress, ty, &[self.expr(vector)?, self.expr(mask)?]));
            }
            (Callee::Extern(name), _) => {
                return Err(error!(
                    Compile,
                    "cannot call the C function `{name}`: nothing about it can be checked"
                )
                .with_help("write it as a function of the module"));
            }
            _ => bail!(Compile, "the CPU cannot call {callee:?}"),
        };
        let module = self.program.module;
        let Some(position) = module.funcs.iter().position(|func| func.name == *name) else {
            bail!(Invalid, "there is no function `{name}`")
        };
        let mut arg = |arg: &Arg| match arg {
            Arg::Value(value) => self.expr(value),
            Arg::Buffer(region) => {
                let start: Vec<Expr> = region
                    .ranges
                    .iter()
                    .map(|range| range.min.clone())
                    .collect();
                let (access, [base, _]) = self.address(&region.buffer, &start)?;
                Ok(b.add(base, b.word(access.offset.into())))
            }
            _ => bail!(Compile, "the CPU cannot pass {arg:?}"),
        };
        let values: Vec<Value> = args.iter().map(&mut arg).collect::<Result<_>>()?;
        let frame = slots_of(&module.funcs[position]).pass(b, &values);
        b.emit(
            Op::Call(Call::Function, FunctionId(position)),
            VOID,
            &[frame],
        );
        Ok(if ty == VOID {
            b.nothing()
        } else {
            self.load_as(
                ty,
                Access::at(Memory::FRAMES, RESULT),
                [self.context(), b.word(0)],
                b.always(),
            )
        })
    }
}

/// Where a function leaves its result, from the start of the context.
const RESULT: i32 = offset_of!(Context, result) as i32;

/// Whether evaluating `whole` is sure to evaluate `part`.
fn always_evaluates(whole: &Expr, part: &Expr) -> bool {
    let mut is_found = false;
    whole.walk(&mut |expr| {
        is_found |= expr == part;
        match expr.kind() {
            ExprKind::If(first, ..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, first, _) => {
                is_found |= first.descend(|| always_evaluates(first, part));
                false
            }
            _ => !is_found,
        }
    });
    is_found
}
