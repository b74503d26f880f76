//! Modules and functions.

use std::cell::LazyCell;

use super::Printer;
use super::names::{Rust, name_attribute};
use super::stmt::Position;
use crate::analysis::Accesses;
use crate::ext::*;
use crate::ir::keys::STRICT;
use crate::ir::{
    Attr, Block, Buffer, Expr, ExprKind, LoopKind, Module, Param, PrimFunc, Rewriter, Scalar, Stmt,
    StmtKind, Var,
};
use crate::syntax::names::Names;
use crate::syntax::rules::{is_negative, is_out_of_bounds, parameter_kind};
use crate::syntax::wrapping::needs_exact_indices;

impl<'a> Printer<'a> {
    pub(super) fn module(&mut self, module: &'a Module) {
        let mut names = Names::<Rust>::default();
        for func in &module.funcs {
            let identifier = names.claim(&func.name);
            self.funcs.insert(&func.name, (func, identifier));
        }
        for constant in &module.consts {
            let identifier = self.names.define(constant.id(), constant.name());
            self.lines(Vec::from_iter(name_attribute(&identifier, constant.name())));
            self.line(format!("const {identifier}: {};", constant.dtype()));
        }
        for func in &module.funcs {
            if !self.out.is_empty() {
                self.out.push('\n');
            }
            self.scoped(|this| this.func(func));
        }
    }

    pub(super) fn func_name(&self, name: &str) -> String {
        let known = self.funcs.get(name);
        known.map_or(name, |(_, identifier)| identifier).into()
    }

    fn func(&mut self, func: &PrimFunc) {
        let (name, index_type) = (self.func_name(&func.name), index_type(func));
        self.index_type = Some(index_type);
        self.lines(Vec::from_iter(name_attribute(&name, &func.name)));
        if func.private {
            self.line("#[private]");
        }
        if has_bad_constant(func)
            || has_race(func)
            || crate::syntax::overrun::find(func).is_some()
            || reads_unset(&func.body, &mut Vec::new(), &mut Vec::new())
        {
            self.line("#[defer_checks]");
        }
        if index_type != Scalar::I64 || needs_exact_indices(func) {
            self.line(format!("#[index({index_type})]"));
        }
        let mut attrs = func.attrs.clone();
        if attrs.get(STRICT) == Some(&Attr::Bool(true)) {
            attrs.remove(STRICT);
            self.line("#[strict]");
        }
        self.annotations(&attrs);

        let visibility = if func.private { "" } else { "pub " };
        let generics = self.generics(func);
        let params = self.params(func);
        let result = func.ret.map(|ty| format!(" -> {}", self.type_name(ty)));
        let close = format!("){} {{", result.unwrap_or_default());
        self.list(
            &format!("{visibility}fn {name}{generics}("),
            &params,
            &close,
        );
        self.indented(|this| match func.root().filter(|root| is_implied(root)) {
            Some(root) => {
                root.allocs.iter().for_each(|buffer| this.alloc(buffer));
                this.stmts(&root.body, Position::Function);
            }
            None => this.stmts(&func.body, Position::Unblocked),
        });
        self.line("}");
    }

    fn generics(&mut self, func: &PrimFunc) -> String {
        self.declare_type_params(&func.type_params);
        let types = self.type_params.iter().zip(&func.type_params);
        let types = types.map(|(name, param)| format!("{name}: {}", param.bound));
        let mut generics: Vec<String> = types.collect();
        for size in &func.sizes {
            let declared = self.size(size);
            let identifier = self.var(size);
            generics.push(with_attributes(
                name_attribute(&identifier, size.name()),
                declared,
            ));
        }
        match generics.is_empty() {
            true => String::new(),
            false => format!("<{}>", generics.join(", ")),
        }
    }

    /// Defines a size, and gives its declaration.
    pub(super) fn size(&mut self, size: &Var) -> String {
        let name = self.names.define(size.id(), size.name());
        match self.index_type {
            Some(usual) if size.dtype() != usual => format!("{name}: {}", size.dtype()),
            _ => name,
        }
    }

    fn params(&mut self, func: &PrimFunc) -> Vec<String> {
        // Shapes may use scalars that come later in the list.
        let define = |param: &Param| self.names.define(param.id(), param.name());
        let names: Vec<String> = func.params.iter().map(define).collect();
        let declare = |(param, name): (&Param, String)| {
            let (attributes, ty) = match param {
                Param::Scalar(var) => {
                    let mut layouts = func.buffers().flat_map(Buffer::layout_exprs);
                    let in_layout = layouts.any(|extent| extent.uses_var(var));
                    let implied = parameter_kind(var.dtype().scalar, in_layout);
                    (self.kind_attributes(var, implied), self.var_type(var))
                }
                Param::Buffer { buffer, mutable } => {
                    (self.layout(buffer), self.buffer_type(buffer, *mutable))
                }
            };
            let attributes = name_attribute(&name, param.name())
                .into_iter()
                .chain(attributes);
            with_attributes(attributes, format!("{name}: {ty}"))
        };
        func.params.iter().zip(names).map(declare).collect()
    }
}

fn with_attributes(attributes: impl IntoIterator<Item = String>, declaration: String) -> String {
    let parts: Vec<String> = attributes.into_iter().chain([declaration]).collect();
    parts.join(" ")
}

/// Whether the parser would make this root block by itself.
fn is_implied(root: &Block) -> bool {
    let only_child_is_root = root
        .body
        .as_block()
        .is_some_and(|only| only.name == Block::ROOT);
    root.is_bare_root() && root.body.holds_block() && !only_child_is_root
}

/// Whether a constant index is out of bounds or a constant dimension negative, in hints too.
fn has_bad_constant(func: &PrimFunc) -> bool {
    struct Search(bool);

    impl Search {
        fn access(&mut self, buffer: &Buffer, indices: &[Expr]) {
            let mut pairs = indices.iter().zip(&buffer.shape);
            self.0 |= pairs.any(|(index, dim)| is_out_of_bounds(index, dim));
        }
    }

    impl Rewriter for Search {
        fn expr(&mut self, expr: &Expr) -> Expr {
            if !expr.reads_memory() {
                return expr.clone();
            }
            if let Some(load) = expr.as_load() {
                self.access(&load.buffer, &load.indices);
            }
            self.walk_expr(expr)
        }

        fn stmt(&mut self, stmt: &Stmt) -> Stmt {
            if let Some(store) = stmt.as_store() {
                self.access(&store.buffer, &store.indices);
            }
            self.walk_stmt(stmt)
        }

        fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
            self.0 |= buffer.shape.iter().any(is_negative);
            self.walk_layout(buffer)
        }
    }

    let mut search = Search(false);
    search.func(func);
    search.0
}

/// Whether the parser may find that `stmt` reads one of the variables that are `unset`. It does not
/// look into blocks, and takes what they assign, which is put `in_blocks`, to be set from there on.
fn reads_unset(stmt: &Stmt, unset: &mut Vec<Buffer>, in_blocks: &mut Vec<Buffer>) -> bool {
    let mut reads = false;
    if stmt.as_block().is_some_and(|block| !block.axes.is_empty()) {
        stmt.visit(|inner| {
            let stored = inner.as_store().map(|store| &store.buffer);
            in_blocks.extend(stored.filter(|buffer| unset.contains(buffer)).cloned());
        });
        return false;
    }
    let mut watched = unset.iter().filter(|buffer| !in_blocks.contains(buffer));
    if watched.any(|buffer| {
        stmt.for_each_expr(|expr| reads |= expr.uses_buffer(buffer));
        reads
    }) {
        return true;
    }
    let mut before = unset.clone();
    crate::stack::with_stack(|| match stmt.kind() {
        StmtKind::Alloc(buffer) if buffer.rank() == 0 => unset.push(buffer.clone()),
        StmtKind::Store(store) => unset.retain(|buffer| *buffer != store.buffer),
        StmtKind::Seq(stmts) => {
            reads = stmts.iter().any(|stmt| reads_unset(stmt, unset, in_blocks))
        }
        StmtKind::If(_, then, Some(otherwise)) => {
            reads = reads_unset(then, unset, in_blocks)
                || reads_unset(otherwise, &mut before, in_blocks);
            before.retain(|buffer| !unset.contains(buffer));
            unset.append(&mut before);
        }
        _ => {
            stmt.for_each_child(|child| reads |= reads_unset(child, &mut before.clone(), in_blocks))
        }
    });
    reads
}

fn has_race(func: &PrimFunc) -> bool {
    let accesses = LazyCell::new(|| Accesses::of(func));
    func.body.any(|stmt| {
        stmt.as_loop().is_some_and(|inner| {
            inner.kind == LoopKind::Parallel && accesses.definite_race(&inner.var).is_some()
        })
    })
}

/// The type that most of the function's extents have, unless a constant is beyond `i32` and yet of that type.
fn index_type(func: &PrimFunc) -> Scalar {
    let mut lead_of_i32 = 0_i64;
    let mut vote = |ty: Scalar| lead_of_i32 += if ty == Scalar::I32 { 1 } else { -1 };
    let shapes = func.buffers().flat_map(|buffer| &buffer.shape);
    shapes.for_each(|dim| vote(dim.scalar()));
    func.body.visit(|stmt| {
        if let Some(inner) = stmt.as_loop() {
            vote(inner.var.dtype().scalar);
        }
    });
    let mut is_beyond = false;
    func.body.visit_exprs(|node| {
        is_beyond |= node.scalar() == Scalar::I32
            && matches!(node.kind(), ExprKind::Int(value) if i32::try_from(*value).is_err());
    });
    if lead_of_i32 > 0 || is_beyond {
        Scalar::I32
    } else {
        Scalar::I64
    }
}
