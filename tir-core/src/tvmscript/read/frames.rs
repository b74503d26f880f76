//! Lists of statements under construction, and the loops and scopes that wrap them.

use ruff_python_ast as ast;

use super::arguments::Arguments;
use super::value::Value;
use super::{Locate, Reader, Result, file, operators, refuse};
use crate::error;
use crate::ext::*;
use crate::ir::{
    Attr, Attrs, BinaryOp, Buffer, Expr, Loop, LoopKind, Range, Scalar, Stmt, StmtKind, ThreadAxis,
    Var, VarKind,
};
use crate::limits::NESTING;
use crate::stack::with_stack;
use crate::tvmscript::spelling::LAUNCH_THREAD;

/// Something that takes the rest of the present list of statements as its body.
#[derive(Clone)]
pub(super) enum Wrapper {
    Loop(Box<LoopHead>),
    /// Hints for the loops directly inside.
    Pragmas(Attrs),
    Guard(Expr),
}

#[derive(Clone)]
pub(super) struct LoopHead {
    range: Range,
    kind: LoopKind,
    attrs: Attrs,
    /// For a loop with a step, which counts from zero: where it starts, and the step.
    stepping: Option<(Expr, Expr)>,
}

enum Open {
    Loop(Loop),
    Pragmas(Attrs),
    Guard(Expr),
}

#[derive(Default)]
pub(super) struct Frame {
    stmts: Vec<Stmt>,
    /// Each wraps the statements from this position on.
    open: Vec<(usize, Open)>,
}

/// The IR has no jumps, so a loop that has some tests these flags.
#[derive(Clone)]
pub(super) struct Jumps {
    /// True until a `break`.
    looping: Buffer,
    /// True until a `break` or a `continue` in this iteration.
    running: Buffer,
}

impl Frame {
    fn close(mut self) -> Stmt {
        while let Some((start, open)) = self.open.pop() {
            let body = Stmt::seq(self.stmts.split_off(start));
            self.stmts.push(match open {
                Open::Loop(head) => head.with_body(body).into(),
                Open::Guard(condition) => Stmt::when(condition, body),
                Open::Pragmas(attrs) => {
                    Stmt::seq(body.as_slice().iter().map(|stmt| annotate(stmt, &attrs)))
                }
            });
        }
        Stmt::seq(self.stmts)
    }
}

fn annotate(stmt: &Stmt, attrs: &Attrs) -> Stmt {
    let Some(mut inner) = stmt.as_loop().cloned() else {
        return stmt.clone();
    };
    for (key, value) in attrs {
        inner
            .attrs
            .entry(key.clone())
            .or_insert_with(|| value.clone());
    }
    inner.into()
}

/// Whether `node` holds a `break` or a `continue` of the loop around it.
pub(super) fn may_jump(node: &ast::Stmt) -> bool {
    match node {
        ast::Stmt::Break(_) | ast::Stmt::Continue(_) => true,
        ast::Stmt::Expr(statement) => {
            let method = statement
                .value
                .as_call_expr()
                .and_then(|call| call.func.as_attribute_expr());
            method.is_some_and(|method| {
                matches!(method.attr.as_str(), "break_loop" | "continue_loop")
            })
        }
        ast::Stmt::If(_) | ast::Stmt::With(_) => {
            with_stack(|| file::bodies(node).into_iter().flatten().any(may_jump))
        }
        _ => false,
    }
}

impl Reader<'_> {
    /// The statements that `read` emits.
    pub(super) fn frame(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<Stmt> {
        self.check_nesting()?;
        self.function.frames.push(Frame::default());
        let outcome = with_stack(|| read(self));
        let frame = self.function.frames.pop().unwrap_or_default();
        outcome.map(|()| frame.close())
    }

    fn check_nesting(&self) -> Result<()> {
        let depth: usize = self
            .function
            .frames
            .iter()
            .map(|frame| frame.open.len().max(1))
            .sum();
        if depth > NESTING {
            return Err(error!(Limit, "statements nest deeper than the limit of {NESTING}").into());
        }
        Ok(())
    }

    fn current_frame(&mut self) -> Result<&mut Frame> {
        match self.function.frames.last_mut() {
            Some(frame) => Ok(frame),
            None => refuse!("this belongs inside a `@T.prim_func`"),
        }
    }

    pub(super) fn emit(&mut self, stmt: impl Into<Stmt>) -> Result<()> {
        let stmt = stmt.into().at_line(self.line);
        self.current_frame()?.stmts.push(stmt);
        Ok(())
    }

    /// Opens `wrapper`. A loop gives the value of its variable, which is called `name`.
    pub(super) fn open(&mut self, wrapper: Wrapper, name: &str) -> Result<Value> {
        self.check_nesting()?;
        let (open, value) = match wrapper {
            Wrapper::Pragmas(attrs) => (Open::Pragmas(attrs), Value::None),
            Wrapper::Guard(condition) => (Open::Guard(condition), Value::None),
            Wrapper::Loop(head) => {
                let var =
                    Var::new(name, head.range.extent.dtype(), VarKind::Index).at_line(self.line);
                self.function.ranges.insert(var.clone(), head.range.clone());
                let mut value = var.expr();
                if let Some((start, step)) = head.stepping {
                    let offset = operators::apply(BinaryOp::Mul, &value.into(), &step.into())?;
                    value = operators::apply(BinaryOp::Add, &start.into(), &offset.into())?;
                }
                let mut opened = Loop::new(var, head.range, Stmt::empty());
                (opened.kind, opened.attrs) = (head.kind, head.attrs);
                (Open::Loop(opened), value.into())
            }
        };
        let frame = self.current_frame()?;
        frame.open.push((frame.stmts.len(), open));
        Ok(value)
    }

    pub(super) fn for_loop(&mut self, node: &ast::StmtFor) -> Result<()> {
        let wrappers = match &*node.iter {
            ast::Expr::Call(call)
                if call
                    .func
                    .as_name_expr()
                    .is_some_and(|name| name.id == "range") =>
            {
                let mut arguments = self.arguments(call)?;
                if arguments.positional.len() == 3 {
                    let step = arguments.positional.remove(2);
                    arguments.keywords.push(("step".into(), step));
                }
                counted(LoopKind::Serial, arguments).at(call)?
            }
            other => self.eval(other)?,
        };
        let Value::Wrappers(wrappers) = wrappers else {
            return wrappers
                .expected("`range`, `T.grid` or a loop such as `T.parallel`")
                .at(&*node.iter);
        };
        let jumps = self.jump_flags(&node.body)?;
        let nest = self.scoped(|reader| {
            reader.frame(|reader| {
                reader.name_wrappers(Some(&node.target), wrappers)?;
                if let Some(jumps) = &jumps {
                    reader.open(Wrapper::Guard(read_flag(&jumps.looping)), "")?;
                }
                reader.loop_body(&node.body, jumps)
            })
        })?;
        self.emit(nest)
    }

    /// Opens `wrappers`, and binds the names in `target` to their variables.
    pub(super) fn name_wrappers(
        &mut self,
        target: Option<&ast::Expr>,
        wrappers: Vec<Wrapper>,
    ) -> Result<()> {
        let Some(target) = target else {
            return wrappers
                .into_iter()
                .try_for_each(|wrapper| self.open(wrapper, "thread").map(drop));
        };
        let value = match (target, &wrappers[..]) {
            (ast::Expr::Name(_), [_]) => Value::Wrappers(wrappers),
            _ => Value::List(
                wrappers
                    .into_iter()
                    .map(|one| Value::Wrappers(vec![one]))
                    .collect(),
            ),
        };
        self.destructure(target, value, &mut Self::assign_new)
    }

    pub(super) fn while_loop(&mut self, node: &ast::StmtWhile) -> Result<()> {
        let mut condition = self.eval(&node.test)?.to_condition().at(&*node.test)?;
        let jumps = self.jump_flags(&node.body)?;
        if let Some(jumps) = &jumps {
            condition = read_flag(&jumps.looping).and(condition);
        }
        let body =
            self.scoped(|reader| reader.frame(|reader| reader.loop_body(&node.body, jumps)))?;
        self.emit(StmtKind::While(condition, body))
    }

    fn jump_flags(&mut self, body: &[ast::Stmt]) -> Result<Option<Jumps>> {
        if !body.iter().any(may_jump) {
            return Ok(None);
        }
        let looping = self.new_cell("looping", Scalar::Bool.into())?;
        self.set_flag(&looping, true)?;
        let running = self.new_cell("running", Scalar::Bool.into())?;
        Ok(Some(Jumps { looping, running }))
    }

    fn loop_body(&mut self, body: &[ast::Stmt], jumps: Option<Jumps>) -> Result<()> {
        if let Some(jumps) = &jumps {
            self.set_flag(&jumps.running, true)?;
        }
        self.function.jumps.push(jumps);
        self.statements(body)?;
        self.function.jumps.pop();
        Ok(())
    }

    fn innermost_jumps(&self) -> Result<Jumps> {
        match self.function.jumps.last() {
            Some(Some(jumps)) => Ok(jumps.clone()),
            _ => refuse!("`break` and `continue` must be written within their loop"),
        }
    }

    /// `break` if it `leaves` the loop, and otherwise `continue`.
    pub(super) fn jump(&mut self, leaves: bool) -> Result<()> {
        let jumps = self.innermost_jumps()?;
        if leaves {
            self.set_flag(&jumps.looping, false)?;
        }
        self.set_flag(&jumps.running, false)
    }

    /// Makes the rest of the present list of statements depend on there having been no jump.
    pub(super) fn skip_after_jump(&mut self) -> Result<()> {
        let running = read_flag(&self.innermost_jumps()?.running);
        self.open(Wrapper::Guard(running), "").map(drop)
    }

    fn set_flag(&mut self, flag: &Buffer, value: bool) -> Result<()> {
        self.emit(flag.store(Vec::<Expr>::new(), value.into()))
    }
}

fn read_flag(flag: &Buffer) -> Expr {
    flag.load(Vec::<Expr>::new())
}

fn head(range: Range, kind: LoopKind) -> LoopHead {
    // A loop variable is at least an `int32`.
    let ty = if range.extent.scalar().bytes() > 4 {
        Scalar::I64
    } else {
        Scalar::I32
    };
    LoopHead {
        range: Range::new(range.min.cast(ty), range.extent.cast(ty)),
        kind,
        attrs: Attrs::new(),
        stepping: None,
    }
}

fn single(head: LoopHead) -> Value {
    Value::Wrappers(vec![Wrapper::Loop(Box::new(head))])
}

/// `range`, `T.serial`, `T.parallel` and their like.
pub(super) fn counted(kind: LoopKind, mut arguments: Arguments) -> Result<Value> {
    let callee = arguments.callee.clone();
    let [step, unroll, dtype] = ["step", "unroll", "dtype"].map(|name| arguments.keyword(name));
    let (start, stop, annotations) = match arguments.optional(["start", "stop", "annotations"])? {
        [Some(start), Some(stop), annotations] => (start, stop, annotations),
        [Some(stop), None, annotations] | [None, Some(stop), annotations] => {
            (Value::Int(0), stop, annotations)
        }
        _ => return refuse!("`{callee}` needs an extent"),
    };
    let stop = with_type(stop, dtype.as_ref())?;
    let mut head = match step.filter(|step| step.to_int::<i64>().ok() != Some(1)) {
        Some(step) => stepped(&start, &stop, &step, kind)?,
        None => head(operators::range(&start, &stop)?, kind),
    };
    head.attrs = annotations.map_or(Ok(Attrs::new()), |value| value.to_attrs())?;
    head.attrs.extend(match unroll {
        Some(Value::Bool(false)) => Some(("disable_unroll".into(), Attr::Bool(true))),
        Some(unroll) => Some(("pragma_unroll".into(), unroll.to_attr()?)),
        None => None,
    });
    Ok(single(head))
}

fn with_type(extent: Value, dtype: Option<&Value>) -> Result<Value> {
    match dtype {
        Some(dtype) => Ok(operators::cast(&extent.to_size()?, dtype.to_dtype()?)?.into()),
        None => Ok(extent),
    }
}

fn stepped(start: &Value, stop: &Value, step: &Value, kind: LoopKind) -> Result<LoopHead> {
    let (low, high, stride) = match step.to_int::<i64>() {
        Ok(0) => return refuse!("a loop's step cannot be zero"),
        Ok(..0) => (stop, start, operators::negate(step)?),
        _ => (start, stop, step.to_size()?),
    };
    let span = operators::range(low, high)?;
    // Rounding up must not wrap at the limit of the loop's type.
    let (extent, _) = operators::unify(span.extent, Expr::int(0, Scalar::I32))?;
    let (extent, stride) = operators::unify(extent, stride)?;
    let count = match (extent.as_int(), stride.as_int()) {
        (Some(length @ 1..), Some(stride @ 1..)) => extent.like((length - 1) / stride + 1),
        _ if extent.scalar() == Scalar::I32 && !(extent.is_index() && stride.is_index()) => {
            let [low, high, stride] =
                [low.to_size()?, high.to_size()?, stride].map(|value| value.cast(Scalar::I64));
            let steps = (high - low + &stride - 1).div_floor(stride);
            steps.max(0).cast(Scalar::I32)
        }
        _ => operators::ceil_div(&extent.into(), &stride.into())?,
    };
    Ok(LoopHead {
        stepping: Some((start.to_size()?, step.to_size()?)),
        ..head(Range::up_to(count), kind)
    })
}

pub(super) fn grid(mut arguments: Arguments) -> Result<Value> {
    let dtype = arguments.keyword("dtype");
    let wrapper = |extent: &Value| {
        let (min, extent) = match extent.items() {
            [min, extent] => (min.to_size()?, extent),
            _ => (Expr::int(0, Scalar::I32), extent),
        };
        let (min, extent) =
            operators::unify(min, with_type(extent.clone(), dtype.as_ref())?.to_size()?)?;
        Ok(Wrapper::Loop(Box::new(head(
            Range { min, extent },
            LoopKind::Serial,
        ))))
    };
    Ok(Value::Wrappers(
        arguments
            .rest()?
            .iter()
            .map(wrapper)
            .collect::<Result<_>>()?,
    ))
}

pub(super) fn thread_axis(name: &Value) -> Result<ThreadAxis> {
    if let Value::Thread(axis) = name {
        return Ok(*axis);
    }
    let name = name.to_str()?;
    match ThreadAxis::from_name(name) {
        Some(axis) => Ok(axis),
        None => refuse!(
            "the thread axis `{name}` is not supported";
            "use `blockIdx`, `threadIdx` or `vthread`, with `.x`, `.y` or `.z`"
        ),
    }
}

pub(super) fn thread_binding(mut arguments: Arguments) -> Result<Value> {
    let by_position = arguments
        .positional
        .pop_if(|last| matches!(last, Value::Str(_)));
    match by_position.or_else(|| arguments.keyword("thread")) {
        Some(thread) => counted(LoopKind::Bound(thread_axis(&thread)?), arguments),
        None => refuse!("`T.thread_binding` needs the argument `thread`"),
    }
}

pub(super) fn launch_thread(arguments: Arguments) -> Result<Value> {
    let [thread, extent] = arguments.required(["thread", "extent"])?;
    let mut head = head(
        Range::up_to(extent.to_size()?),
        LoopKind::Bound(thread_axis(&thread)?),
    );
    head.attrs.insert(LAUNCH_THREAD.into(), true.into());
    Ok(single(head))
}

/// `T.attr`. Its pragmas move to the loops inside, and other keys are hints for TVM's later stages.
pub(super) fn attr(arguments: Arguments) -> Result<Value> {
    let entries = match arguments.optional(["node", "attr_key", "value"])? {
        [Some(Value::Dict(entries)), None, None] => entries,
        [_, Some(key), Some(value)] => vec![(key, value)],
        _ => return refuse!("`T.attr` needs a node, a key and a value"),
    };
    let mut pragmas = Attrs::new();
    for (key, value) in &entries {
        match key.to_str()? {
            key @ ("thread_extent" | "virtual_thread") => {
                return refuse!("the attribute `{key}` is not supported"; "write `T.launch_thread`");
            }
            key if key.starts_with("pragma_") => drop(pragmas.insert(key.into(), value.to_attr()?)),
            _ => {}
        }
    }
    Ok(Value::Wrappers(vec![Wrapper::Pragmas(pragmas)]))
}
