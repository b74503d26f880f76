//! Declarations of buffers and variables, and regions.

use super::Printer;
use crate::ext::*;
use crate::ir::{
    Arg, Block, Buffer, Expr, ExprKind, MatchBuffer, Param, Range, Region, Scalar, Scope, Var,
    VarKind,
};
use crate::syntax::bounds::is_far;
use crate::syntax::rules::{distant_end, range_between};

impl Printer<'_> {
    pub(super) fn var(&self, var: &Var) -> String {
        self.names.get(var.id()).unwrap_or(var.name()).into()
    }

    pub(super) fn buffer(&self, buffer: &Buffer) -> String {
        self.names.get(buffer.id()).unwrap_or(&buffer.name).into()
    }

    pub(super) fn var_type(&self, var: &Var) -> String {
        match var.kind() {
            VarKind::Pointer(elem, _) => format!("*mut {}", self.type_name(elem)),
            _ => self.type_name(var.dtype()),
        }
    }

    /// What must be said of `var` beside its type, where the parser would assume the kind `implied`.
    pub(super) fn kind_attributes(&self, var: &Var, implied: VarKind) -> Vec<String> {
        match var.kind() {
            kind if kind == implied || self.index_type.is_none() => Vec::new(),
            VarKind::Index => vec!["#[index]".into()],
            VarKind::Data if var.dtype() != Scalar::Handle => vec!["#[data]".into()],
            VarKind::Pointer(_, scope) => Vec::from_iter(scope_attribute(scope)),
            VarKind::Data => Vec::new(),
        }
    }

    /// The attributes that say how `buffer` differs from a plain row-major one.
    pub(super) fn layout(&mut self, buffer: &Buffer) -> Vec<String> {
        let mut attributes = Vec::from_iter(scope_attribute(buffer.scope));
        if !buffer.strides.is_empty() {
            attributes.push(format!("#[strides({})]", self.each(&buffer.strides)));
        }
        if let Some(offset) = &buffer.offset {
            attributes.push(format!("#[offset({})]", self.expr(offset, None)));
        }
        if buffer.align != Buffer::DEFAULT_ALIGN {
            attributes.push(format!("#[align({})]", buffer.align));
        }
        if buffer.offset_factor != 0 {
            attributes.push(format!("#[offset_factor({})]", buffer.offset_factor));
        }
        attributes
    }

    pub(super) fn buffer_type(&mut self, buffer: &Buffer, mutable: bool) -> String {
        let mut arguments = vec![self.type_name(buffer.elem)];
        for dim in &buffer.shape {
            let text = self.expr(dim, None);
            let is_bare = dim.as_var().is_some() || text.starts_with(|c: char| c.is_ascii_digit());
            let needs_braces = !is_bare || dim.depth() > 1;
            arguments.push(if needs_braces {
                format!("{{ {text} }}")
            } else {
                text
            });
        }
        format!("{}Buffer<{}>", reference(mutable), arguments.join(", "))
    }

    pub(super) fn alloc(&mut self, buffer: &Buffer) {
        self.declare(buffer, "alloc", String::new());
    }

    pub(super) fn decl_buffer(&mut self, buffer: &Buffer, handle: &Expr) {
        let handle = format!("{}, ", self.expr(handle, None));
        self.declare(buffer, "decl_buffer", handle);
    }

    fn declare(&mut self, buffer: &Buffer, function: &str, first_argument: String) {
        let (layout, shape) = (self.layout(buffer), self.each(&buffer.shape));
        let (function, elem) = (self.builtin(function), self.type_name(buffer.elem));
        let name = self.names.define(buffer.id(), &buffer.name);
        self.lines(layout);
        self.line(format!(
            "let mut {name} = {function}::<{elem}>({first_argument}[{shape}]);"
        ));
    }

    /// `let row = &a[[i, 0..16]];`, for one of the matches of `block`.
    pub(super) fn matched(&mut self, matched: &MatchBuffer, block: &Block) {
        let MatchBuffer { buffer, source } = matched;
        let dims = MatchBuffer::source_dims(buffer, source);
        let region = self.region(source, &dims);

        let mut sizes = Vec::new();
        for var in buffer.layout_exprs().filter_map(Expr::as_var) {
            if self.index_type.is_some() && self.names.get(var.id()).is_none() {
                sizes.push(self.size(var));
            }
        }
        if !sizes.is_empty() {
            self.line(format!("#[sizes({})]", sizes.join(", ")));
        }
        let layout = self.layout(&buffer.with(|info| info.scope = Scope::Global));
        self.lines(layout);
        if buffer.scope != source.buffer.scope {
            self.line(format!("#[scope({:?})]", buffer.scope.name()));
        }

        let mutable = self.is_written(buffer, block);
        let spans = source.ranges.iter().enumerate();
        let spans = spans.filter(|(dim, range)| dims.contains(dim) || !is_point(range));
        let annotation = match spans.map(|(_, range)| &range.extent).eq(&buffer.shape) {
            true => String::new(),
            false => format!(": {}", self.buffer_type(buffer, mutable)),
        };
        let name = self.names.define(buffer.id(), &buffer.name);
        self.line(format!(
            "let {name}{annotation} = {}{region};",
            reference(mutable)
        ));
    }

    /// Whether `block` writes `buffer`, by that name or another.
    fn is_written(&self, buffer: &Buffer, block: &Block) -> bool {
        let through_match = |inner: &Block| {
            let mut aliases = inner.matches.iter().filter(|m| m.source.buffer == *buffer);
            aliases.any(|alias| self.is_written(&alias.buffer, inner))
        };
        let through_call = |expr: &Expr| match expr.kind() {
            ExprKind::Call(call) => call.args.iter().enumerate().any(|(at, arg)| {
                matches!(arg, Arg::Buffer(region) if region.buffer == *buffer)
                    && matches!(
                        self.param(call, at),
                        Some(Param::Buffer { mutable: true, .. })
                    )
            }),
            _ => false,
        };
        through_match(block)
            || block.init.iter().chain([&block.body]).any(|body| {
                body.any_expr(|expr| expr.has_call() && expr.any(through_call))
                    || body.any(|stmt| {
                        stmt.stores_to(buffer) || stmt.as_block().is_some_and(through_match)
                    })
            })
    }

    /// `a[[i, 0..n]]`. An extent of 1 is written as a range only in the dimensions to `keep`.
    pub(super) fn region(&mut self, region: &Region, keep: &[usize]) -> String {
        let pick = |(dim, range): (usize, &Range)| match is_point(range) && !keep.contains(&dim) {
            true => self.expr(&range.min, None),
            false => self.range(range, None),
        };
        let picks: Vec<String> = region.ranges.iter().enumerate().map(pick).collect();
        self.indexed(&region.buffer, &picks)
    }

    pub(super) fn indexed(&self, buffer: &Buffer, indices: &[String]) -> String {
        match indices {
            [only] => format!("{}[{only}]", self.buffer(buffer)),
            _ => format!("{}[[{}]]", self.buffer(buffer), indices.join(", ")),
        }
    }

    /// `start..end`, or `span(start, extent)` where that would parse to something else.
    /// `var` is the type of the loop variable that runs over it.
    pub(super) fn range(&mut self, range: &Range, var: Option<Scalar>) -> String {
        let Range { min, extent } = range;
        // The start is written twice, and a variable that each copy defines would be two variables.
        let defines = |node: &Expr| matches!(node.kind(), ExprKind::Let(..));
        let is_usual = matches!(min.scalar(), Scalar::I32 | Scalar::I64)
            && min.dtype() == extent.dtype()
            && var.is_none_or(|ty| ty == min.scalar())
            && ![min, extent, &range.end()].into_iter().any(is_far)
            && !min.has_call()
            && !min.any(defines);
        // Only a loop's end is clamped to its start.
        let is_exact = |end: &&Expr| var.is_some() || *extent == *end - min;
        let distant = distant_end(range).filter(is_exact).cloned();
        let mut ends = distant.into_iter().chain([range.end()]);
        match ends.find(|end| is_usual && range_between(min, end) == *range) {
            Some(end) => self.bounds(min, &end),
            None => {
                let ty = var.map(|ty| format!("::<{ty}>")).unwrap_or_default();
                let (min, extent) = (self.expr(min, None), self.expr(extent, None));
                format!("{}{ty}({min}, {extent})", self.builtin("span"))
            }
        }
    }
}

pub(super) fn reference(mutable: bool) -> &'static str {
    if mutable { "&mut " } else { "&" }
}

fn is_point(range: &Range) -> bool {
    range.extent == range.min.like(1)
}

fn scope_attribute(scope: Scope) -> Option<String> {
    (scope != Scope::Global).then(|| format!("#[scope({:?})]", scope.name()))
}
