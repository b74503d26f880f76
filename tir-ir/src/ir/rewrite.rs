//! Walks that build a new tree, and share whatever they leave unchanged.

use easy_ext::ext;

use super::{
    Arg, Assert, Axis, Block, Buffer, Call, Expr, ExprKind, Load, Loop, MatchBuffer, Param,
    PrimFunc, Range, Region, Stmt, StmtKind, Store, Var,
};
use crate::ext::*;
use crate::stack::with_stack;

/// A rewrite of a tree. Override the hooks that you need, and call the `walk_` methods to go on inside.
///
/// Hooks are called in the order of evaluation, so a definition is seen before its uses.
///
/// ```
/// # use tir_ir as tir;
/// use tir::ir::{Expr, ExprKind, Math, Rewriter};
///
/// struct BaseTwo;
///
/// impl Rewriter for BaseTwo {
///     fn expr(&mut self, expr: &Expr) -> Expr {
///         let expr = self.walk_expr(expr);
///         match expr.kind() {
///             ExprKind::Math(Math::Exp, x) => Expr::math(Math::Exp2, [&x[0] * std::f64::consts::LOG2_E]),
///             _ => expr,
///         }
///     }
/// }
///
/// let module = tir::syntax::parse("fn f(x: f32) -> f32 { x.exp() }")?;
/// assert!(BaseTwo.func(module.entry()?).to_string().contains("exp2"));
/// # Ok::<(), tir::Error>(())
/// ```
pub trait Rewriter {
    /// Rewrites an expression.
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.walk_expr(expr)
    }

    /// Rewrites a statement.
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        self.walk_stmt(stmt)
    }

    /// Rewrites a region: a hint, the source of a match, or an argument.
    fn region(&mut self, region: &Region) -> Region {
        self.walk_region(region)
    }

    /// Rewrites a use of a buffer.
    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        buffer.clone()
    }

    /// Rewrites the definition of a buffer. By default its layout is left alone, since changing it
    /// makes another buffer, which [`Rewriter::buffer`] must then give at each use.
    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffer(buffer)
    }

    /// Rewrites the definition of a variable.
    fn define_var(&mut self, var: &Var) -> Var {
        var.clone()
    }

    /// Rewrites each of `exprs`.
    fn exprs(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    /// Rewrites both parts of a range.
    fn range(&mut self, range: &Range) -> Range {
        Range {
            min: self.expr(&range.min),
            extent: self.expr(&range.extent),
        }
    }

    /// Rewrites the parts of a region.
    fn walk_region(&mut self, region: &Region) -> Region {
        let ranges = region
            .ranges
            .iter()
            .map(|range| self.range(range))
            .collect();
        Region {
            buffer: self.buffer(&region.buffer),
            ranges,
        }
    }

    /// `buffer` with its layout rewritten: itself if nothing changes, and otherwise a new buffer.
    fn walk_layout(&mut self, buffer: &Buffer) -> Buffer {
        let (shape, strides) = (self.exprs(&buffer.shape), self.exprs(&buffer.strides));
        let offset = buffer.offset.as_ref().map(|offset| self.expr(offset));
        if (&shape, &strides, &offset) == (&buffer.shape, &buffer.strides, &buffer.offset) {
            return buffer.clone();
        }
        buffer.with(|info| (info.shape, info.strides, info.offset) = (shape, strides, offset))
    }

    /// Rewrites the operands of an expression. Its type follows theirs.
    fn walk_expr(&mut self, expr: &Expr) -> Expr {
        expr.descend(|| walk_expr(&mut Erased(self), expr).at_line(expr.line()))
    }

    /// Rewrites the parts of a statement.
    fn walk_stmt(&mut self, stmt: &Stmt) -> Stmt {
        with_stack(|| walk_stmt(&mut Erased(self), stmt).at_line(stmt.line()))
    }

    /// Rewrites the signature and the body of a function.
    fn func(&mut self, func: &PrimFunc) -> PrimFunc {
        let mut func = func.clone();
        func.sizes
            .iter_mut()
            .for_each(|size| *size = self.define_var(size));
        // Shapes may use scalars that come later in the list.
        for param in &mut func.params {
            if let Param::Scalar(var) = param {
                *var = self.define_var(var);
            }
        }
        for param in &mut func.params {
            if let Param::Buffer { buffer, .. } = param {
                *buffer = self.define_buffer(buffer);
            }
        }
        func.body = self.stmt(&func.body).at_line(func.body.line());
        func
    }
}

/// Lets every rewriter share one compiled copy of the two large walks below.
struct Erased<'a, R: ?Sized>(&'a mut R);

impl<R: Rewriter + ?Sized> Hooks for Erased<'_, R> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.0.expr(expr).at_line(expr.line())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        self.0.stmt(stmt).at_line(stmt.line())
    }

    fn region(&mut self, region: &Region) -> Region {
        self.0.region(region)
    }

    fn buffer(&mut self, buffer: &Buffer, defining: bool) -> Buffer {
        if defining {
            self.0.define_buffer(buffer)
        } else {
            self.0.buffer(buffer)
        }
    }

    fn var(&mut self, var: &Var) -> Var {
        self.0.define_var(var)
    }

    fn range(&mut self, range: &Range) -> Range {
        self.0.range(range)
    }
}

trait Hooks {
    fn expr(&mut self, expr: &Expr) -> Expr;
    fn stmt(&mut self, stmt: &Stmt) -> Stmt;
    fn region(&mut self, region: &Region) -> Region;
    fn buffer(&mut self, buffer: &Buffer, defining: bool) -> Buffer;
    fn var(&mut self, var: &Var) -> Var;
    fn range(&mut self, range: &Range) -> Range;

    fn exprs(&mut self, exprs: &[Expr]) -> Vec<Expr> {
        exprs.iter().map(|expr| self.expr(expr)).collect()
    }

    fn optional(&mut self, expr: &Option<Expr>) -> Option<Expr> {
        expr.as_ref().map(|expr| self.expr(expr))
    }
}

fn walk_expr(r: &mut dyn Hooks, expr: &Expr) -> Expr {
    use ExprKind as E;
    let kind = match expr.kind() {
        E::Int(_) | E::Float(_) | E::Var(_) => return expr.clone(),
        E::Cast(a) => E::Cast(r.expr(a)),
        E::Bitcast(a) => E::Bitcast(r.expr(a)),
        E::Unary(op, a) => E::Unary(*op, r.expr(a)),
        E::Binary(op, a, b) => E::Binary(*op, r.expr(a), r.expr(b)),
        E::Math(function, args) => E::Math(*function, r.exprs(args)),
        E::Select(c, a, b) => E::Select(r.expr(c), r.expr(a), r.expr(b)),
        E::If(c, a, b) => E::If(r.expr(c), r.expr(a), r.expr(b)),
        E::Let(var, value, body) => {
            let value = r.expr(value);
            E::Let(r.var(var), value, r.expr(body))
        }
        E::Load(Load {
            buffer,
            indices,
            mask,
        }) => E::Load(Load {
            indices: r.exprs(indices),
            mask: r.optional(mask),
            buffer: r.buffer(buffer, false),
        }),
        E::Ramp(base, stride) => E::Ramp(r.expr(base), r.expr(stride)),
        E::Broadcast(a) => E::Broadcast(r.expr(a)),
        E::Shuffle(vectors, lanes) => E::Shuffle(r.exprs(vectors), lanes.clone()),
        E::Reduce(op, a) => E::Reduce(*op, r.expr(a)),
        E::AddressOf(buffer, indices) => E::AddressOf(r.buffer(buffer, false), r.exprs(indices)),
        E::Data(buffer) => E::Data(r.buffer(buffer, false)),
        E::RawLoad(handle, index) => E::RawLoad(r.expr(handle), r.expr(index)),
        E::Call(Call { callee, args }) => {
            let args = args.iter().map(|arg| match arg {
                Arg::Value(value) => Arg::Value(r.expr(value)),
                Arg::Buffer(region) => Arg::Buffer(r.region(region)),
            });
            E::Call(Call {
                callee: callee.clone(),
                args: args.collect(),
            })
        }
    };
    if kind == *expr.kind() {
        return expr.clone();
    }
    match kind {
        E::Unary(op, a) => Expr::unary(op, a),
        E::Binary(op, a, b) => Expr::combine(op, a, b),
        E::Math(function, args) => Expr::math(function, args),
        E::Select(c, a, b) => Expr::select(c, a, b),
        E::If(c, a, b) => Expr::if_else(c, a, b),
        E::Let(var, value, body) => Expr::let_in(var, value, body),
        E::Load(load) => load.into(),
        E::Ramp(base, stride) => {
            let stride = stride.cast(base.scalar());
            Expr::ramp(base, stride, expr.lanes())
        }
        E::Broadcast(a) => a.broadcast(expr.lanes()),
        E::Shuffle(vectors, lanes) => Expr::shuffle(vectors, lanes),
        E::Reduce(op, a) => Expr::reduce(op, a),
        E::Cast(ref a) | E::RawLoad(_, ref a) => {
            let dtype = expr.scalar().x(a.lanes());
            Expr::new(kind, dtype)
        }
        _ => Expr::new(kind, expr.dtype()),
    }
}

fn walk_stmt(r: &mut dyn Hooks, stmt: &Stmt) -> Stmt {
    use StmtKind as S;
    let kind = match stmt.kind() {
        S::Seq(old) => {
            let new: Vec<Stmt> = old.iter().map(|stmt| r.stmt(stmt)).collect();
            let unchanged = new.iter().zip(old).all(|(new, old)| new.same(old));
            return if unchanged {
                stmt.clone()
            } else {
                Stmt::seq(new)
            };
        }
        S::Let(var, value) => {
            let value = r.expr(value);
            S::Let(r.var(var), value)
        }
        S::Alloc(buffer) => S::Alloc(r.buffer(buffer, true)),
        S::DeclBuffer(buffer, data) => {
            let data = r.expr(data);
            S::DeclBuffer(r.buffer(buffer, true), data)
        }
        S::Assert(Assert {
            cond,
            message,
            values,
        }) => S::Assert(Assert {
            cond: r.expr(cond),
            message: message.clone(),
            values: r.exprs(values),
        }),
        S::Store(store) => S::Store(Store {
            value: r.expr(&store.value),
            indices: r.exprs(&store.indices),
            mask: r.optional(&store.mask),
            buffer: r.buffer(&store.buffer, false),
            streaming: store.streaming,
        }),
        S::RawStore(handle, index, value) => {
            let value = r.expr(value);
            S::RawStore(r.expr(handle), r.expr(index), value)
        }
        S::For(inner) => S::For(Loop {
            range: r.range(&inner.range),
            var: r.var(&inner.var),
            body: r.stmt(&inner.body),
            kind: inner.kind,
            attrs: inner.attrs.clone(),
        }),
        S::While(condition, body) => S::While(r.expr(condition), r.stmt(body)),
        S::If(condition, then, otherwise) => S::If(
            r.expr(condition),
            r.stmt(then),
            otherwise.as_ref().map(|stmt| r.stmt(stmt)),
        ),
        S::Block(block) => S::Block(walk_block(r, block)),
        S::Eval(value) => S::Eval(r.expr(value)),
        S::Return(value) => S::Return(r.optional(value)),
    };
    if has_same_parts(&kind, stmt.kind()) {
        stmt.clone()
    } else {
        kind.into()
    }
}

fn walk_block(r: &mut dyn Hooks, block: &Block) -> Block {
    let predicate = r.optional(&block.predicate);
    let axes = block.axes.iter().map(|axis| Axis {
        value: r.expr(&axis.value),
        domain: r.range(&axis.domain),
        var: r.var(&axis.var),
        kind: axis.kind,
    });
    let axes = axes.collect();
    let allocs = block
        .allocs
        .iter()
        .map(|buffer| r.buffer(buffer, true))
        .collect();
    let matches = block.matches.iter().map(|matched| MatchBuffer {
        source: r.region(&matched.source),
        buffer: r.buffer(&matched.buffer, true),
    });
    Block {
        id: block.id,
        name: block.name.clone(),
        predicate,
        axes,
        allocs,
        matches: matches.collect(),
        reads: block.reads.iter().map(|region| r.region(region)).collect(),
        writes: block.writes.iter().map(|region| r.region(region)).collect(),
        init: block.init.as_ref().map(|init| r.stmt(init)),
        body: r.stmt(&block.body),
        attrs: block.attrs.clone(),
    }
}

/// Whether a walk gave back the parts that it was given.
fn has_same_parts(new: &StmtKind, old: &StmtKind) -> bool {
    use StmtKind as S;
    let same = |a: &Option<Stmt>, b: &Option<Stmt>| a.iter().zip(b).all(|(a, b)| a.same(b));
    match (new, old) {
        (S::Let(x, a), S::Let(y, b)) => x == y && a == b,
        (S::Alloc(a), S::Alloc(b)) => a == b,
        (S::DeclBuffer(x, a), S::DeclBuffer(y, b)) => x == y && a == b,
        (S::Assert(a), S::Assert(b)) => a == b,
        (S::Store(a), S::Store(b)) => a == b,
        (S::RawStore(a, b, c), S::RawStore(x, y, z)) => (a, b, c) == (x, y, z),
        (S::For(a), S::For(b)) => a.var == b.var && a.range == b.range && a.body.same(&b.body),
        (S::While(x, a), S::While(y, b)) => x == y && a.same(b),
        (S::If(x, a, c), S::If(y, b, d)) => x == y && a.same(b) && same(c, d),
        (S::Block(a), S::Block(b)) => {
            a.body.same(&b.body)
                && same(&a.init, &b.init)
                && (&a.axes, &a.predicate, &a.allocs) == (&b.axes, &b.predicate, &b.allocs)
                && (&a.matches, &a.reads, &a.writes) == (&b.matches, &b.reads, &b.writes)
        }
        (S::Eval(a), S::Eval(b)) => a == b,
        (S::Return(a), S::Return(b)) => a == b,
        _ => false,
    }
}

/// A rewriter that hands the direct children of one node to closures.
struct Shallow<'a>(
    &'a mut dyn FnMut(&Expr) -> Expr,
    &'a mut dyn FnMut(&Stmt) -> Stmt,
);

impl Rewriter for Shallow<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        self.0(expr)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        self.1(stmt)
    }
}

impl Expr {
    /// Replaces each direct operand.
    #[must_use]
    pub fn map_children(&self, mut map: impl FnMut(&Expr) -> Expr) -> Expr {
        Shallow(&mut map, &mut Stmt::clone).walk_expr(self)
    }
}

/// What only the compiler needs of [`Expr`].
#[ext(ExprRewrite)]
pub impl Expr
where
    Self: Sized,
{
    /// Replaces the outermost nodes for which `replace` gives something.
    fn replace(&self, replace: &mut dyn FnMut(&Expr) -> Option<Expr>) -> Expr {
        let new = replace(self).map(|new| new.at_line(self.line()));
        new.unwrap_or_else(|| self.map_children(|child| child.replace(replace)))
    }
}

impl Stmt {
    /// Replaces each statement directly inside this one.
    #[must_use]
    pub fn map_children(&self, mut map: impl FnMut(&Stmt) -> Stmt) -> Stmt {
        Shallow(&mut Expr::clone, &mut map).walk_stmt(self)
    }
}

/// What only the compiler needs of [`Stmt`].
#[ext(StmtRewrite)]
pub impl Stmt
where
    Self: Sized,
{
    /// Replaces the statement's own expressions, hints included and buffers' layouts not.
    fn map_own_exprs(&self, mut map: impl FnMut(&Expr) -> Expr) -> Stmt {
        Shallow(&mut map, &mut Stmt::clone).walk_stmt(self)
    }

    /// [`Stmt::map_own_exprs`], on this statement and every one inside.
    fn map_exprs(&self, map: &mut dyn FnMut(&Expr) -> Expr) -> Stmt {
        self.map_own_exprs(&mut *map)
            .map_children(|child| child.map_exprs(map))
    }

    /// Replaces the outermost statements for which `replace` gives something.
    fn replace(&self, replace: &mut dyn FnMut(&Stmt) -> Option<Stmt>) -> Stmt {
        let new = replace(self).map(|new| new.at_line(self.line()));
        new.unwrap_or_else(|| self.map_children(|child| child.replace(replace)))
    }

    /// Replaces each statement directly inside this one, stopping at the first error.
    fn try_map_children<E>(
        &self,
        mut map: impl FnMut(&Stmt) -> Result<Stmt, E>,
    ) -> Result<Stmt, E> {
        let mut error = None;
        let mapped = self.map_children(|child| match error {
            Some(_) => child.clone(),
            None => map(child).unwrap_or_else(|failure| {
                error = Some(failure);
                child.clone()
            }),
        });
        error.map_or(Ok(mapped), Err)
    }
}
