//! Statements, loops and blocks.

use super::Printer;
use super::expr::is_anchored;
use super::names::is_plain_identifier;
use crate::analysis::infer_regions;
use crate::ext::*;
use crate::ir::{
    Assert, Axis, BinaryOp, Block, Buffer, Expr, ExprKind, Loop, LoopKind, Range, Region, Scalar,
    Scope, Stmt, StmtKind, Store, Var,
};
use crate::stack::with_stack;
use crate::syntax::rules::assertion_message;

/// What a list of statements is directly inside.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Position {
    /// A function whose root block is implied.
    Function,
    /// Any other function.
    Unblocked,
    Block,
    Inner,
}

impl Printer<'_> {
    pub(super) fn stmts(&mut self, body: &Stmt, position: Position) {
        let mut rest = body.as_slice();
        while let Some(stmt) = rest.split_off_first() {
            let is_outermost = matches!(position, Position::Function | Position::Unblocked);
            match stmt.kind() {
                StmtKind::Alloc(buffer) if is_mutable_scalar(buffer) => {
                    let first = rest.first().and_then(|next| initial_value(buffer, next));
                    rest = &rest[usize::from(first.is_some())..];
                    self.mutable_scalar(buffer, first);
                }
                StmtKind::Alloc(buffer)
                    if matches!(position, Position::Function | Position::Block) =>
                {
                    self.line("#[statement]");
                    self.alloc(buffer);
                }
                StmtKind::Return(Some(value)) if is_outermost && rest.is_empty() => {
                    let value = self.expr(value, Some(value.scalar()));
                    self.line(value);
                }
                StmtKind::Block(block) => {
                    let is_root = position == Position::Unblocked && body.as_block().is_some();
                    with_stack(|| self.block(block, is_root));
                }
                _ => with_stack(|| self.stmt(stmt)),
            }
        }
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let text = match stmt.kind() {
            StmtKind::Seq(_) | StmtKind::Block(_) => return self.stmts(stmt, Position::Inner),
            StmtKind::Alloc(buffer) => return self.alloc(buffer),
            StmtKind::DeclBuffer(buffer, handle) => return self.decl_buffer(buffer, handle),
            StmtKind::For(inner) => return self.for_loop(inner),
            StmtKind::If(..) => return self.branches(stmt),
            StmtKind::While(condition, body) => {
                let head = match condition.as_bool() {
                    Some(true) => "loop {".into(),
                    _ => format!("while {} {{", self.condition(condition)),
                };
                return self.braced(head, body, "}");
            }
            StmtKind::Let(var, value) => self.binding(var, value),
            StmtKind::Assert(check) => self.assertion(check),
            StmtKind::Store(store) => self.store(store),
            StmtKind::RawStore(handle, index, value) => {
                let value = self.expr(value, handle.pointee());
                let arguments = format!("{}, {value}", self.each([handle, index]));
                format!("{}({arguments})", self.builtin("store"))
            }
            StmtKind::Eval(value) if value.dtype() == Scalar::Void => self.expr(value, None),
            StmtKind::Eval(value) => {
                format!("{}({})", self.builtin("evaluate"), self.expr(value, None))
            }
            StmtKind::Return(None) => "return".into(),
            StmtKind::Return(Some(value)) => {
                format!("return {}", self.expr(value, Some(value.scalar())))
            }
        };
        self.line(text + ";");
    }

    fn braced(&mut self, open: String, body: &Stmt, close: &str) {
        self.line(open);
        self.indented(|this| this.stmts(body, Position::Inner));
        self.line(close);
    }

    /// `let var = value`, which defines `var`.
    pub(super) fn binding(&mut self, var: &Var, value: &Expr) -> String {
        let implied = self
            .lets
            .infer(value, self.index_type.unwrap_or(Scalar::I64));
        self.lets.record(var, value);
        let is_inferred = is_anchored(value)
            && var.dtype() == value.dtype()
            && (var.kind() == implied || var.dtype() != Scalar::Handle);
        let annotation = match is_inferred {
            true => String::new(),
            false => format!(": {}", self.var_type(var)),
        };
        let (own_type, value) = (value.dtype(), self.expr(value, Some(var.dtype().scalar)));
        let mut parts = match var.dtype() == own_type {
            true => self.kind_attributes(var, implied),
            false => vec!["#[index]".into()],
        };
        let name = self.names.define(var.id(), var.name());
        parts.push(format!("let {name}{annotation} = {value}"));
        parts.join(" ")
    }

    fn mutable_scalar(&mut self, buffer: &Buffer, first: Option<&Expr>) {
        let annotation = match first.is_some_and(is_anchored) {
            true => String::new(),
            false => format!(": {}", self.type_name(buffer.elem)),
        };
        let value = first.map(|value| format!(" = {}", self.expr(value, Some(buffer.elem))));
        let name = self.names.define(buffer.id(), &buffer.name);
        self.scalars.insert(buffer.clone());
        self.line(format!(
            "let mut {name}{annotation}{};",
            value.unwrap_or_default()
        ));
    }

    fn assertion(
        &mut self,
        Assert {
            cond,
            message,
            values,
        }: &Assert,
    ) -> String {
        let condition = self.expr(cond, None);
        let is_default = values.is_empty()
            && *message == assertion_message(cond)
            && condition == cond.to_string();
        if is_default {
            return format!("assert!({condition})");
        }
        let pieces = message.splitn(values.len() + 1, "{}");
        let escaped = pieces.map(|piece| piece.replace('{', "{{").replace('}', "}}"));
        let format = escaped.collect::<Vec<_>>().join("{}");
        let separator = if values.is_empty() { "" } else { ", " };
        format!(
            "assert!({condition}, {format:?}{separator}{})",
            self.each(values)
        )
    }

    fn store(&mut self, store: &Store) -> String {
        let Store {
            buffer,
            indices,
            value,
            mask,
            streaming,
        } = store;
        let (place, elem) = (self.element(buffer, indices), Some(buffer.elem));
        if *streaming || mask.is_some() {
            let function = self.builtin(if *streaming {
                "store_streaming"
            } else {
                "store_masked"
            });
            let mask = mask
                .as_ref()
                .map(|mask| format!(", {}", self.expr(mask, None)));
            let value = self.expr(value, elem);
            return format!("{function}({place}, {value}{})", mask.unwrap_or_default());
        }
        match value.kind() {
            ExprKind::Binary(op, old, operand)
                if has_assigning_form(*op) && !value.has_call() && *old == buffer.load(indices) =>
            {
                format!("{place} {op}= {}", self.expr(operand, elem))
            }
            _ => format!("{place} = {}", self.expr(value, elem)),
        }
    }

    fn branches(&mut self, stmt: &Stmt) {
        let (mut next, mut keyword) = (Some(stmt), "if");
        while let Some(stmt) = next {
            let (head, body, otherwise) = match stmt.kind() {
                StmtKind::If(condition, then, otherwise) => {
                    let head = format!("{keyword} {} {{", self.condition(condition));
                    (head, then, otherwise.as_ref())
                }
                _ => ("} else {".into(), stmt, None),
            };
            self.line(head);
            self.indented(|this| this.stmts(body, Position::Inner));
            (next, keyword) = (otherwise, "} else if");
        }
        self.line("}");
    }

    fn for_loop(&mut self, outer: &Loop) {
        match outer.kind {
            LoopKind::Serial => {}
            LoopKind::Parallel => self.line("#[parallel]"),
            LoopKind::Vectorized => self.line("#[vectorize]"),
            LoopKind::Unrolled => self.line("#[unroll]"),
            LoopKind::Bound(axis) => self.line(format!("#[bind({:?})]", axis.name())),
        }
        self.annotations(&outer.attrs);
        let nest = grid_from(outer);
        let iterator = match nest[..] {
            [only] => self.range(&only.range, Some(only.var.dtype().scalar)),
            _ => {
                let extents = self.each(nest.iter().map(|inner| &inner.range.extent));
                format!("{}({extents})", self.builtin("grid"))
            }
        };
        self.scoped(|this| {
            let define = |inner: &&Loop| this.names.define(inner.var.id(), inner.var.name());
            let pattern = tuple(&nest.iter().map(define).collect::<Vec<_>>());
            let body = &nest[nest.len() - 1].body;
            this.braced(format!("for {pattern} in {iterator} {{"), body, "}");
        });
    }

    fn block(&mut self, block: &Block, is_root: bool) {
        if is_root && block.name != Block::ROOT {
            self.line("#[root]");
        }
        self.annotations(&block.attrs);
        match block.name.as_str() {
            "" => self.lines(vec!["#[block]".into(), "{".into()]),
            name if is_plain_identifier(name) => self.line(format!("'{name}: {{")),
            name => self.lines(vec![format!("#[block({name:?})]"), "{".into()]),
        }
        self.indented(|this| {
            this.axes(&block.axes);
            if let Some(predicate) = &block.predicate {
                let predicate = this.expr(predicate, None);
                this.line(format!("{}({predicate});", this.builtin("guard")));
            }
            block.allocs.iter().for_each(|buffer| this.alloc(buffer));
            block
                .matches
                .iter()
                .for_each(|matched| this.matched(matched, block));
            let (reads, writes) = if is_root {
                Default::default()
            } else {
                infer_regions(block)
            };
            this.hint("reads", &block.reads, &reads);
            this.hint("writes", &block.writes, &writes);
            block.init.iter().for_each(|init| this.init(init));
            this.stmts(&block.body, Position::Block);
        });
        self.line("}");
    }

    fn axes(&mut self, axes: &[Axis]) {
        let (mut names, mut values, mut is_one_statement) = (Vec::new(), Vec::new(), true);
        for (
            at,
            Axis {
                var,
                kind,
                domain,
                value,
            },
        ) in axes.iter().enumerate()
        {
            let extent = match starts_at_zero(domain) {
                true => self.expr(&domain.extent, Some(value.scalar())),
                false => self.range(domain, None),
            };
            let (function, bound) = (self.builtin(kind.name()), self.expr(value, None));
            values.push(format!("{function}({extent}, {bound})"));
            let name = self.names.define(var.id(), var.name());
            let is_inferred = var.dtype() == value.dtype();
            names.push(if is_inferred {
                name
            } else {
                format!("{name}: {}", var.dtype())
            });
            is_one_statement &= is_inferred && !axes[..at].iter().any(|a| uses(domain, &a.var));
        }
        let together = format!("let {} = {};", tuple(&names), tuple(&values));
        if is_one_statement && !axes.is_empty() && self.fits(&together) {
            return self.line(together);
        }
        for (name, value) in names.iter().zip(values) {
            self.line(format!("let {name} = {value};"));
        }
    }

    fn hint(&mut self, function: &str, regions: &[Region], inferred: &[Region]) {
        if regions != inferred {
            let regions: Vec<_> = regions
                .iter()
                .map(|region| self.region(region, &[]))
                .collect();
            self.list(&format!("{}(", self.builtin(function)), &regions, ");");
        }
    }

    fn init(&mut self, init: &Stmt) {
        let function = self.builtin("init");
        match init.as_store().map(|store| self.store(store)) {
            Some(store) => self.line(format!("{function}(|| {store});")),
            None => self.braced(format!("{function}(|| {{"), init, "});"),
        }
    }
}

fn tuple(items: &[String]) -> String {
    match items {
        [only] => only.clone(),
        _ => format!("({})", items.join(", ")),
    }
}

fn uses(range: &Range, var: &Var) -> bool {
    range.min.uses_var(var) || range.extent.uses_var(var)
}

fn starts_at_zero(range: &Range) -> bool {
    range.min == range.extent.like(0)
}

/// The loops from `outer` inwards that one `grid` can stand for, or else just `outer`.
fn grid_from(outer: &Loop) -> Vec<&Loop> {
    let is_plain = |inner: &Loop| {
        inner.kind == LoopKind::Serial
            && inner.attrs.is_empty()
            && starts_at_zero(&inner.range)
            && inner.var.dtype() == inner.range.extent.dtype()
            && !inner.range.extent.reads_memory()
    };
    let mut nest = vec![outer];
    while let Some(inner) = nest[nest.len() - 1].body.as_loop()
        && is_plain(outer)
        && is_plain(inner)
        && !nest.iter().any(|around| uses(&inner.range, &around.var))
    {
        nest.push(inner);
    }
    nest
}

fn has_assigning_form(op: BinaryOp) -> bool {
    use BinaryOp::*;
    matches!(op, Add | Sub | Mul | Div | Rem | BitAnd | BitOr | BitXor)
}

fn is_mutable_scalar(buffer: &Buffer) -> bool {
    buffer.layout_exprs().next().is_none()
        && (buffer.scope, buffer.align, buffer.offset_factor)
            == (Scope::Local, Buffer::DEFAULT_ALIGN, 0)
}

/// What `next` first stores in the new scalar `buffer`.
fn initial_value<'a>(buffer: &Buffer, next: &'a Stmt) -> Option<&'a Expr> {
    let store = next.as_store().filter(|store| store.buffer == *buffer)?;
    let is_plain = store.mask.is_none() && !store.streaming && !store.value.uses_buffer(buffer);
    is_plain.then_some(&store.value)
}
