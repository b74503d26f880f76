//! Replaces handles, raw accesses and declared buffers by accesses to the buffers behind them.
//!
//! ```text
//! let p = address of a[[1, 0]];
//! p[k] = 0;                       =>   a[[(n + k) / n, (n + k) % n]] = 0;
//! ```
//!
//! A handle counts a parameter's elements in row-major order, whatever its strides.

use std::mem;

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::failures::in_bounds;
use crate::ir::{
    Arg, BinaryOp, Buffer, Builtin, Callee, Expr, ExprKind, Load, Param, PrimFunc, Rewriter,
    Scalar, Stmt, StmtKind, Var,
};
use crate::lower::flatten::row_major_strides;
use crate::lower::fold;
use crate::{Error, Result, error};

/// A handle parameter becomes three: the memory, an offset into it, and whether it may be written.
pub(crate) fn resolve_handles(func: &PrimFunc) -> Result<PrimFunc> {
    let is_handle = |expr: &Expr| expr.scalar() == Scalar::Handle;
    if !func.params.iter().any(is_handle_param) && !func.body.any_expr(|expr| expr.any(is_handle)) {
        return Ok(func.clone());
    }
    let mut resolver = Resolver::default();
    let mut resolved = func.clone();
    resolved.params.clear();
    for param in &func.params {
        match param {
            Param::Scalar(var) if is_handle_param(param) => {
                resolver.parameter(var, func, &mut resolved)?;
                continue;
            }
            Param::Buffer {
                buffer, mutable, ..
            } => {
                resolver.writable.insert(buffer.clone(), (*mutable).into());
            }
            _ => {}
        }
        resolved.params.push(param.clone());
    }
    resolved.body = resolver.stmt(&func.body);
    resolver.error.map_or(Ok(resolved), Err)
}

pub(crate) fn is_handle_param(param: &Param) -> bool {
    matches!(param, Param::Scalar(var) if var.dtype() == Scalar::Handle)
}

/// A place in the memory of a buffer that is not a view.
#[derive(Clone)]
struct Address {
    root: Buffer,
    offset: Expr,
}

impl Address {
    fn start_of(root: &Buffer) -> Self {
        let (root, offset) = (root.clone(), 0.into());
        Self { root, offset }
    }

    fn plus(mut self, elements: &Expr) -> Self {
        self.offset = match self.offset.as_int() {
            Some(0) => elements.cast(Scalar::I64),
            _ => self.offset + elements.cast(Scalar::I64),
        };
        self
    }

    /// The first index takes no remainder, so an offset outside the buffer fails that index's check.
    fn indices(&self) -> Vec<Expr> {
        let mut indices = vec![self.offset.clone(); self.root.rank()];
        for dim in (1..indices.len()).rev() {
            let extent = self.root.shape[dim].cast(Scalar::I64);
            indices[dim - 1] = indices[dim].div_floor(&extent);
            indices[dim] = indices[dim].mod_floor(extent);
        }
        indices
    }
}

#[derive(Default)]
struct Resolver {
    handles: FxHashMap<Var, Address>,
    /// The place of each view's first element.
    views: FxHashMap<Buffer, Address>,
    writable: FxHashMap<Buffer, Expr>,
    /// Bindings and checks that go before the statement in hand.
    prelude: Vec<Stmt>,
    /// Whether the expression in hand may not run, or has variables of its own.
    is_nested: bool,
    error: Option<Error>,
}

impl Resolver {
    fn parameter(&mut self, var: &Var, func: &PrimFunc, resolved: &mut PrimFunc) -> Result<()> {
        let mut elem = var.expr().pointee();
        func.body.visit(|stmt| match stmt.kind() {
            StmtKind::DeclBuffer(view, data) if data.uses_var(var) => elem = Some(view.elem),
            _ => {}
        });
        let elem = elem.ok_or_else(|| {
            error!(
                Compile,
                "the handle `{var}` of `{}` has no element type", func.name
            )
        })?;
        let [len, offset] = ["len", "offset"].map(|what| Var::index(format!("{var}_{what}")));
        let writable = Var::data(format!("{var}_writable"), Scalar::Bool);
        let root = Buffer::new(var.name(), elem, [&len]);
        self.writable.insert(root.clone(), writable.expr());
        self.handles
            .insert(var.clone(), Address::start_of(&root).plus(&offset.expr()));
        resolved.sizes.push(len);
        resolved.params.push(Param::output(root));
        resolved
            .params
            .extend([offset, writable].map(Param::Scalar));
        Ok(())
    }

    fn place(&mut self, handle: &Expr) -> Address {
        match handle.kind() {
            ExprKind::AddressOf(buffer, indices) => {
                let indices = self.exprs(indices);
                self.element(buffer, &indices)
            }
            ExprKind::Data(buffer) => {
                Address::start_of(self.views.get(buffer).map_or(buffer, |first| &first.root))
            }
            ExprKind::Var(var) if self.handles.contains_key(var) => self.handles[var].clone(),
            _ => {
                self.error = Some(error!(Compile, "a handle does not lead to a buffer"));
                Address::start_of(&Buffer::new("unknown", Scalar::U8, [0]))
            }
        }
    }

    /// A place that will be accessed as `elem`.
    fn typed_place(&mut self, handle: &Expr, elem: Scalar) -> Address {
        let place = self.place(handle);
        let (name, held) = (&place.root.name, place.root.elem);
        if held != elem && self.error.is_none() {
            self.error = Some(error!(
                Compile,
                "`{name}` holds {held}, but is accessed as {elem}"
            ));
        }
        place
    }

    /// The same place, by an offset that later stores cannot change.
    fn pinned(&mut self, mut place: Address) -> Address {
        if place.offset.reads_memory() {
            let offset = Var::data("offset", Scalar::I64);
            let value = mem::replace(&mut place.offset, offset.expr());
            self.prelude.push(Stmt::bind(offset, value));
        }
        place
    }

    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Address {
        let wide = |exprs: &[Expr]| exprs.iter().map(|e| e.cast(Scalar::I64)).collect();
        let strides: Vec<Expr> = match self.views.contains_key(buffer) && !buffer.strides.is_empty()
        {
            true => wide(&buffer.strides),
            false => row_major_strides(&wide(&buffer.shape)),
        };
        let first = self.views.get(buffer).cloned();
        let steps = indices.iter().zip(strides);
        steps.fold(
            first.unwrap_or_else(|| Address::start_of(buffer)),
            |place, (index, stride)| place.plus(&(index.cast(Scalar::I64) * stride)),
        )
    }

    /// An element of a view. Its own shape is checked where that is easy, and its memory always.
    fn viewed(&mut self, view: &Buffer, indices: &[Expr], mask: Option<&Expr>) -> Address {
        let indices = self.exprs(indices);
        for (dim, index) in indices.iter().enumerate() {
            if !self.is_nested && mask.is_none() && index.lanes() == 1 && !index.has_call() {
                self.prelude
                    .push(in_bounds(view, dim, &index.cast(Scalar::I64)).into());
            }
        }
        self.element(view, &indices)
    }

    fn load(&mut self, place: &Address, mask: Option<&Expr>) -> Expr {
        let load = Expr::from(Load::new(
            &place.root,
            place.indices(),
            mask.map(|mask| self.expr(mask)),
        ));
        load.broadcast(place.offset.lanes())
    }

    fn store(&mut self, place: &Address, value: Expr, mask: Option<&Expr>) -> Stmt {
        if let Some(writable) = self.writable.get(&place.root) {
            let message = format!("it writes to `{}`, which is an input", place.root.name);
            let check = Stmt::assert(writable.clone(), message, Vec::new());
            if writable.as_bool() == Some(false) {
                return check;
            }
            self.prelude.push(fold::statement(check));
        }
        Stmt::from(
            Load::new(
                &place.root,
                place.indices(),
                mask.map(|mask| self.expr(mask)),
            )
            .into_store(value),
        )
    }

    fn arguments(&mut self, args: &[Arg]) -> Vec<Arg> {
        let mut passed = Vec::new();
        for arg in args {
            match arg {
                Arg::Value(handle) if handle.scalar() == Scalar::Handle => {
                    let Address { root, offset } = self.place(handle);
                    if root.rank() != 1 {
                        self.refuse_argument(&root);
                    }
                    let writable = self.writable.get(&root).cloned().unwrap_or(true.into());
                    passed.push(Arg::Buffer(root.full_region()));
                    passed.extend([offset, writable].map(Arg::Value));
                }
                Arg::Value(value) => passed.push(Arg::Value(self.expr(value))),
                Arg::Buffer(region) => {
                    if self.views.contains_key(&region.buffer) {
                        self.refuse_argument(&region.buffer);
                    }
                    passed.push(Arg::Buffer(self.region(region)));
                }
                _ => unreachable!("tir-ir has no other kind of argument"),
            }
        }
        passed
    }

    fn refuse_argument(&mut self, buffer: &Buffer) {
        let name = &buffer.name;
        let reason = error!(
            Compile,
            "`{name}` reaches a call that is not inlined by a handle"
        );
        self.error =
            Some(reason.with_help("pass a slice of a buffer, or a handle into one of rank 1"));
    }

    fn declare(&mut self, view: &Buffer, mut first: Address) {
        if let Some(offset) = &view.offset {
            first = first.plus(&self.expr(offset));
        }
        let first = self.pinned(first);
        self.views.insert(view.clone(), first);
    }

    /// An allocation with a layout of its own is a view of a flat one.
    fn allocate_flat(&mut self, buffer: &Buffer) -> Stmt {
        // It is first declared as a view of itself, only to find where its last element lies.
        self.declare(buffer, Address::start_of(buffer));
        let last: Vec<Expr> = buffer.shape.iter().map(|extent| extent - 1).collect();
        let len = self.element(buffer, &last).offset + 1;
        let root =
            buffer.with(|info| (info.shape, info.strides, info.offset) = (vec![len], vec![], None));
        self.declare(buffer, Address::start_of(&root));
        StmtKind::Alloc(root).into()
    }

    fn nested<T>(&mut self, rewrite: impl FnOnce(&mut Self) -> T) -> T {
        let was_nested = mem::replace(&mut self.is_nested, true);
        let result = rewrite(self);
        self.is_nested = was_nested;
        result
    }
}

impl Rewriter for Resolver {
    fn expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| match expr.kind() {
            ExprKind::Load(load) if self.views.contains_key(&load.buffer) => {
                let place = self.viewed(&load.buffer, &load.indices, load.mask.as_ref());
                self.load(&place, load.mask.as_ref())
            }
            ExprKind::RawLoad(handle, index) => {
                let place = self
                    .typed_place(handle, expr.scalar())
                    .plus(&self.expr(index));
                self.load(&place, None)
            }
            ExprKind::AddressOf(buffer, _) if !self.views.contains_key(buffer) => {
                self.walk_expr(expr)
            }
            _ if expr.scalar() == Scalar::Handle => {
                let place = self.place(expr);
                place.root.address_of(place.indices())
            }
            ExprKind::Call(call) if call.callee == Callee::Builtin(Builtin::Assume) => expr.clone(),
            ExprKind::Call(call) if matches!(call.callee, Callee::Func(_)) => Expr::call(
                call.callee.clone(),
                self.arguments(&call.args),
                expr.dtype(),
            ),
            ExprKind::If(..)
            | ExprKind::Let(..)
            | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => {
                self.nested(|this| this.walk_expr(expr))
            }
            _ => self.walk_expr(expr),
        })
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let outer = mem::take(&mut self.prelude);
        let resolved = match stmt.kind() {
            StmtKind::Let(var, handle) if handle.scalar() == Scalar::Handle => {
                let place = self.place(handle);
                let place = self.pinned(place);
                self.handles.insert(var.clone(), place);
                Stmt::empty()
            }
            // Only the indices of an address that nothing uses can fail or have effects.
            StmtKind::Eval(handle) if handle.scalar() == Scalar::Handle => {
                StmtKind::Eval(self.place(handle).offset).into()
            }
            StmtKind::DeclBuffer(view, data) => {
                let first = self.typed_place(data, view.elem);
                self.declare(view, first);
                Stmt::empty()
            }
            StmtKind::Alloc(buffer) if !buffer.strides.is_empty() || buffer.offset.is_some() => {
                self.allocate_flat(buffer)
            }
            StmtKind::Store(store) if self.views.contains_key(&store.buffer) => {
                let value = self.expr(&store.value);
                let place = self.viewed(&store.buffer, &store.indices, store.mask.as_ref());
                self.store(&place, value, store.mask.as_ref())
            }
            StmtKind::RawStore(handle, index, value) => {
                let value = self.expr(value);
                let place = self
                    .typed_place(handle, value.scalar())
                    .plus(&self.expr(index));
                self.store(&place, value, None)
            }
            _ => self.walk_stmt(stmt),
        };
        let prelude = mem::replace(&mut self.prelude, outer);
        Stmt::seq(prelude.into_iter().chain([resolved]))
    }
}
