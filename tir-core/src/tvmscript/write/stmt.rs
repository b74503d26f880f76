//! Writes statements.

use super::names::quoted;
use super::{Writer, variable_type};
use crate::ext::*;
use crate::ir::{
    Assert, Axis, AxisKind, Block, Buffer, ExprKind, Loop, LoopKind, PrimFunc, Range, Region,
    Scalar, Scope, Stmt, StmtKind, Store, VarKind,
};
use crate::stack::with_stack;
use crate::tvmscript::spelling::{DEFAULT_ERROR, LAUNCH_THREAD, LOOPS, dtype_name};

impl Writer<'_> {
    pub(super) fn func_body(&mut self, func: &PrimFunc) {
        match func.root() {
            Some(root) if is_implied(root) => {
                self.allocs(root);
                self.stmt(&root.body);
            }
            _ => self.stmt(&func.body),
        }
    }

    fn body(&mut self, head: String, body: &Stmt) {
        self.line(head);
        self.indented(|writer| writer.stmt(body));
    }

    fn stmt(&mut self, stmt: &Stmt) {
        let mut rest = stmt.as_slice().iter().peekable();
        while let Some(stmt) = rest.next() {
            match stmt.kind() {
                StmtKind::Alloc(buffer) if is_cell(buffer) => {
                    let first = rest
                        .next_if(|next| next.as_store().is_some_and(|store| starts(buffer, store)));
                    self.cell(buffer, first.and_then(Stmt::as_store));
                }
                _ => with_stack(|| self.single(stmt)),
            }
        }
    }

    fn cell(&mut self, buffer: &Buffer, first: Option<&Store>) {
        let value = first
            .map(|store| format!(" = {}", self.expr(&store.value)))
            .unwrap_or_default();
        let name = self.define_buffer(buffer);
        self.cells.insert(buffer.clone());
        self.line(format!("{name}: T.{}{value}", dtype_name(buffer.elem)));
    }

    fn single(&mut self, stmt: &Stmt) {
        let line = match stmt.kind() {
            StmtKind::Seq(_) => return self.stmt(stmt),
            StmtKind::For(inner) => return self.for_loop(inner),
            StmtKind::Block(block) => return self.block(block),
            StmtKind::If(..) => return self.branches(stmt),
            StmtKind::While(condition, body) => {
                let head = format!("while {}:", self.expr(condition));
                return self.body(head, body);
            }
            StmtKind::Let(var, value) => {
                // TVM has no name for every vector type, and works a handle's out by itself.
                let is_named = match var.kind() {
                    VarKind::Pointer(elem, scope) => !matches!(value.kind(),
                        ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) if (buffer.elem, buffer.scope) == (elem, scope)),
                    _ => !var.dtype().is_vector() && var.dtype() != Scalar::Handle,
                };
                let ty = if is_named {
                    format!("[{}]", variable_type(var))
                } else {
                    String::new()
                };
                let value = self.expr(value);
                format!("{}: T.let{ty} = {value}", self.define(var))
            }
            StmtKind::Alloc(buffer) => self.definition(buffer, "alloc_buffer", "", ""),
            StmtKind::DeclBuffer(buffer, handle) => {
                let data = format!(", data={}", self.expr(handle));
                self.definition(buffer, "decl_buffer", "", &data)
            }
            StmtKind::Assert(check) => self.assertion(check),
            StmtKind::Store(store) => self.store(store),
            StmtKind::RawStore(handle, index, value) => {
                format!(
                    "{} = {}",
                    self.raw_access(handle, index, value.scalar()),
                    self.expr(value)
                )
            }
            StmtKind::Eval(value) if matches!(value.kind(), ExprKind::Call(_)) => self.expr(value),
            StmtKind::Eval(value) => format!("T.evaluate({})", self.expr(value)),
            StmtKind::Return(Some(value)) => format!("return {}", self.expr(value)),
            StmtKind::Return(None) => "return 0".into(),
            _ => self.lacks(format_args!("`{stmt}`")),
        };
        self.line(line);
    }

    /// `name = T.maker(before layout after)`.
    fn definition(&mut self, buffer: &Buffer, maker: &str, before: &str, after: &str) -> String {
        let layout = self.layout(buffer);
        format!(
            "{} = T.{maker}({before}{layout}{after})",
            self.define_buffer(buffer)
        )
    }

    fn store(&mut self, store: &Store) -> String {
        let value = self.expr(&store.value);
        let Some(mask) = &store.mask else {
            return format!("{} = {value}", self.element(&store.buffer, &store.indices));
        };
        let (buffer, indices) = (self.buffer(&store.buffer), self.list(&store.indices));
        format!(
            "T.masked_store({buffer}, {value}, {indices}, {})",
            self.expr(mask)
        )
    }

    fn assertion(&mut self, check: &Assert) -> String {
        // TVM's messages are fixed text, so they show what the values are of.
        let message = Assert::render(
            &check.message,
            check.values.iter().map(|value| self.expr(value)),
        );
        let is_kind = |kind: &str| {
            kind.ends_with("Error")
                && kind != DEFAULT_ERROR
                && kind.chars().all(|c| c.is_ascii_alphabetic())
        };
        let message = match message.split_once(": ") {
            Some((kind, text)) if is_kind(kind) => {
                format!("({}, [{}])", quoted(kind), quoted(text))
            }
            _ => quoted(&message),
        };
        format!("assert {}, {message}", self.expr(&check.cond))
    }

    fn branches(&mut self, stmt: &Stmt) {
        let (mut next, mut keyword) = (Some(stmt), "if");
        while let Some(stmt) = next {
            let StmtKind::If(condition, then, otherwise) = stmt.kind() else {
                return self.body("else:".into(), stmt);
            };
            let head = format!("{keyword} {}:", self.expr(condition));
            self.body(head, then);
            (next, keyword) = (otherwise.as_ref(), "elif");
        }
    }

    fn for_loop(&mut self, outer: &Loop) {
        let mut nest = vec![outer];
        while let Some(inner) = nest[nest.len() - 1].body.as_loop()
            && is_plain(outer)
            && is_plain(inner)
            && !nest
                .iter()
                .any(|around| inner.range.extent.uses_var(&around.var))
        {
            nest.push(inner);
        }
        let launched = match (outer.kind, outer.range.min.as_int()) {
            (LoopKind::Bound(axis), Some(0)) if outer.attrs.keys().eq([LAUNCH_THREAD]) => {
                Some(axis)
            }
            _ => None,
        };
        let source = match (launched, nest.len()) {
            (Some(axis), _) => format!(
                "T.launch_thread({}, {})",
                quoted(axis.name()),
                self.expr(&outer.range.extent)
            ),
            (None, 1) => self.iterator(outer),
            _ => format!(
                "T.grid({})",
                self.list(nest.iter().map(|inner| &inner.range.extent))
            ),
        };
        let mark = self.names.mark();
        let names = nest
            .iter()
            .map(|inner| self.define(&inner.var))
            .collect::<Vec<_>>()
            .join(", ");
        for inner in &nest {
            self.loops.insert(
                inner.var.clone(),
                (inner.range.clone(), self.blocks_with_axes),
            );
        }
        let head = match launched {
            Some(_) => format!("with {source} as {names}:"),
            None => format!("for {names} in {source}:"),
        };
        self.body(head, &nest[nest.len() - 1].body);
        self.names.release(mark);
    }

    fn iterator(&mut self, inner: &Loop) -> String {
        let mut arguments = self.bounds(&inner.range);
        if let LoopKind::Bound(axis) = inner.kind {
            arguments += &format!(", thread={}", quoted(axis.name()));
        }
        if !inner.attrs.is_empty() {
            arguments += &format!(", annotations={}", self.attrs(&inner.attrs));
        }
        match LOOPS.name(inner.kind) {
            _ if inner.kind == LoopKind::Serial && inner.attrs.is_empty() => {
                format!("range({arguments})")
            }
            name => format!("T.{}({arguments})", name.unwrap_or("thread_binding")),
        }
    }

    /// `stop`, or `start, stop`.
    fn bounds(&mut self, range: &Range) -> String {
        match range.min.as_int() {
            Some(0) => self.expr(&range.extent),
            _ => self.list([&range.min, &range.end()]),
        }
    }

    fn block(&mut self, block: &Block) {
        self.line(format!("with T.sblock({}):", quoted(&block.name)));
        self.indented(|writer| {
            writer.axes(&block.axes);
            if let Some(predicate) = &block.predicate {
                let line = format!("T.where({})", writer.expr(predicate));
                writer.line(line);
            }
            writer.blocks_with_axes += usize::from(!block.axes.is_empty());
            if !block.attrs.is_empty() {
                let line = format!("T.sblock_attr({})", writer.attrs(&block.attrs));
                writer.line(line);
            }
            // A region may name one of the block's own buffers, which must then come first.
            let is_own = |region: &Region| {
                block.allocs.contains(&region.buffer)
                    || block.matches.iter().any(|own| own.buffer == region.buffer)
            };
            if block.reads.iter().chain(&block.writes).any(is_own) {
                writer.allocs(block);
                writer.regions(block);
            } else {
                writer.regions(block);
                writer.allocs(block);
            }
            if let Some(init) = &block.init {
                writer.body("with T.init():".into(), init);
            }
            writer.stmt(&block.body);
            writer.blocks_with_axes -= usize::from(!block.axes.is_empty());
        });
    }

    fn axes(&mut self, axes: &[Axis]) {
        let letters: Vec<_> = axes
            .iter()
            .map(|axis| (axis, self.remap_letter(axis)))
            .collect();
        for run in letters.chunk_by(|a, b| a.1.is_some() && b.1.is_some()) {
            let call = match run {
                [(axis, None)] => {
                    let (domain, value) = (self.bounds(&axis.domain), self.expr(&axis.value));
                    let domain = if axis.domain.min.as_int() == Some(0) {
                        domain
                    } else {
                        format!("({domain})")
                    };
                    format!("T.axis.{}({domain}, {value})", axis.kind)
                }
                _ => {
                    let kinds: String = run.iter().filter_map(|(_, letter)| *letter).collect();
                    format!(
                        "T.axis.remap(\"{kinds}\", [{}])",
                        self.list(run.iter().map(|(axis, _)| &axis.value))
                    )
                }
            };
            let names: Vec<_> = run.iter().map(|(axis, _)| self.define(&axis.var)).collect();
            self.line(format!("{} = {call}", names.join(", ")));
        }
    }

    /// How `T.axis.remap` spells `axis`, if it covers one loop.
    fn remap_letter(&self, axis: &Axis) -> Option<char> {
        let (range, _) = self.loops.get(axis.value.as_var()?)?;
        match axis.kind {
            AxisKind::Spatial if *range == axis.domain => Some('S'),
            AxisKind::Reduce if *range == axis.domain => Some('R'),
            _ => None,
        }
    }

    fn regions(&mut self, block: &Block) {
        for (name, regions) in [("reads", &block.reads), ("writes", &block.writes)] {
            let regions: Vec<_> = regions.iter().map(|region| self.region(region)).collect();
            self.line(format!("T.{name}({})", regions.join(", ")));
        }
    }

    fn allocs(&mut self, block: &Block) {
        for buffer in &block.allocs {
            let line = self.definition(buffer, "sblock_alloc_buffer", "", "");
            self.line(line);
        }
        for matched in &block.matches {
            let source = self.region(&matched.source) + ", ";
            let line = self.definition(&matched.buffer, "match_buffer", &source, "");
            self.line(line);
        }
    }
}

/// Whether TVM would make this very root block if it were left out.
fn is_implied(root: &Block) -> bool {
    let needs_root = match root.body.as_block() {
        Some(only) => !only.axes.is_empty(),
        None => root.body.holds_block(),
    };
    root.is_bare_root() && (needs_root || !root.allocs.is_empty())
}

fn is_plain(inner: &Loop) -> bool {
    inner.kind == LoopKind::Serial && inner.attrs.is_empty() && inner.range.min.as_int() == Some(0)
}

/// Whether `buffer` is what TVM's mutable scalars are read as.
fn is_cell(buffer: &Buffer) -> bool {
    let is_hinted = buffer.offset.is_some()
        || buffer.offset_factor != 0
        || buffer.align != Buffer::DEFAULT_ALIGN;
    buffer.rank() == 0 && buffer.scope == Scope::Local && !is_hinted
}

/// Whether `store` gives `cell` its first value.
fn starts(cell: &Buffer, store: &Store) -> bool {
    store.buffer == *cell && store.mask.is_none() && !store.value.uses_buffer(cell)
}
