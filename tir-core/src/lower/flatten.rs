//! Gives every buffer rank 1, and every function its lowered signature.
//!
//! ```text
//! fn f<M, N>(a: &mut Buffer<f32, M, N>) { … a[[i, j]] … }
//!   =>  fn f(a, M, N, a_stride0, a_stride1) { … a[i * N + j] … }                       // dense
//!       fn f(a, M, N, a_stride0, a_stride1) { … a[i * a_stride0 + j * a_stride1] … }   // strided
//! ```
//!
//! It comes after the checks: an index that is out of bounds in one dimension may be inside the flat
//! buffer.

use rustc_hash::FxHashMap;

use super::context::is_total;
use super::{Layout, fold};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::keys::FIRST_SIZE;
use crate::ir::{
    Arg, BinaryOp, Buffer, Callee, Expr, ExprKind, MatchBuffer, Math, Module, Param, PrimFunc,
    Range, Region, Rewriter, Scalar, Stmt, Var,
};

/// Flattens `func`, whose callees are in `module`.
pub(super) fn flatten(func: &PrimFunc, layouts: &[Layout], module: &Module) -> PrimFunc {
    let mut flattener = Flattener {
        flat: FxHashMap::default(),
        module,
    };
    let mut layouts = layouts.iter().copied();
    let mut func = func.clone();
    let mut strides = Vec::new();
    for param in &mut func.params {
        if let Param::Buffer { buffer, .. } = param {
            let passed: Vec<Var> = (0..buffer.rank())
                .map(|dim| Var::data(format!("{}_stride{dim}", buffer.name), Scalar::I64))
                .collect();
            let flat = Flat::parameter(buffer, &passed, layouts.next().unwrap_or_default());
            *buffer = flattener.define(buffer, flat);
            strides.extend(passed);
        }
    }
    func.attrs.remove(FIRST_SIZE);
    if !func.sizes.is_empty() {
        func.attrs
            .insert(FIRST_SIZE.into(), (func.params.len() as i64).into());
    }
    let scalars = func.sizes.drain(..).chain(strides);
    func.params.extend(scalars.map(Param::Scalar));
    func.body = flattener.stmt(&func.body);
    func
}

/// The strides of a buffer of this shape that has no gaps.
pub(super) fn row_major_strides(shape: &[Expr]) -> Vec<Expr> {
    let mut strides = vec![Expr::from(1); shape.len()];
    for dim in (1..shape.len()).rev() {
        strides[dim - 1] = fold::mul(&strides[dim], &shape[dim]);
    }
    strides
}

/// Where a buffer's elements lie.
struct Flat {
    buffer: Buffer,
    strides: Vec<Expr>,
    is_dense: bool,
}

impl Flat {
    fn parameter(buffer: &Buffer, passed: &[Var], layout: Layout) -> Self {
        let mut strides: Vec<Expr> = passed.iter().map(Var::expr).collect();
        match (layout, strides.last_mut()) {
            (Layout::Dense, _) => return Self::new(buffer, &buffer.shape, None),
            (Layout::UnitInner, Some(last)) => *last = 1.into(),
            _ => {}
        }
        Self::new(buffer, &buffer.shape, Some(strides))
    }

    fn allocation(buffer: &Buffer) -> Self {
        if !buffer.strides.is_empty() {
            return Self::new(buffer, &buffer.shape, Some(buffer.strides.clone()));
        }
        // Two negative extents must not multiply to a length.
        let clamp = |dim| fold::binary(BinaryOp::Max, dim, &0.into());
        Self::new(
            buffer,
            &buffer.shape.iter().map(clamp).collect::<Vec<_>>(),
            None,
        )
    }

    fn new(buffer: &Buffer, extents: &[Expr], strides: Option<Vec<Expr>>) -> Self {
        let len = match &strides {
            Some(strides) => span(extents, strides),
            None => product(extents),
        };
        Self {
            is_dense: strides.is_none(),
            strides: strides.unwrap_or_else(|| row_major_strides(&buffer.shape)),
            buffer: buffer
                .with(|info| (info.shape, info.strides, info.offset) = (vec![len], vec![], None)),
        }
    }

    fn index(&self, shape: &[Expr], indices: &[Expr]) -> Expr {
        match self.is_dense {
            true => dense_index(shape, indices),
            false => weighted(indices, &self.strides),
        }
    }
}

/// The position of an element in a buffer of this shape that has no gaps.
pub(super) fn dense_index(shape: &[Expr], indices: &[Expr]) -> Expr {
    let mut indices = indices.to_vec();
    join_digits(&mut indices, shape);
    let flat = weighted(&indices, &row_major_strides(shape));
    // The neighbour of a pixel, `[f / 3 + 1, f % 3]`, is at `f + 3`.
    let divisions = |index: &Expr| {
        let mut count = 0;
        index.visit(|node| count += usize::from(node.integer_divisor().is_some()));
        count
    };
    let has_digits = flat.is_index() && divisions(&flat) > 1;
    let is_total = || is_total(&flat, &Analyzer::new());
    let joined =
        (has_digits && is_total()).then(|| Analyzer::new().linear(&flat).to_expr(Scalar::I64));
    (joined.filter(|it| it.is_index() && divisions(it) < divisions(&flat))).unwrap_or(flat)
}

fn weighted(indices: &[Expr], strides: &[Expr]) -> Expr {
    (indices.iter().zip(strides)).fold(0.into(), |sum, (index, stride)| {
        fold::add(&sum, &fold::mul(index, stride))
    })
}

fn product(factors: &[Expr]) -> Expr {
    (factors.iter()).fold(1.into(), |product, factor| fold::mul(&product, factor))
}

/// How many elements lie between the first and the last of a box, both included.
fn span(extents: &[Expr], strides: &[Expr]) -> Expr {
    let (mut span, mut has_elements) = (Expr::from(1), Expr::from(true));
    for (extent, stride) in extents.iter().zip(strides) {
        let step = match stride.as_int() {
            Some(stride) => stride.wrapping_abs().into(),
            None => Expr::math(Math::Abs, [stride.clone()]),
        };
        span = fold::add(&span, &fold::mul(&fold::sub(extent, &1.into()), &step));
        let is_positive = fold::binary(BinaryOp::Gt, extent, &0.into());
        has_elements = fold::binary(BinaryOp::And, &has_elements, &is_positive);
    }
    fold::root(Expr::select(has_elements, span, 0.into()))
}

/// Turns `[f / n, f % n]` on rows of `n` into `[0, f]`, so that a fused loop reads in order.
pub(super) fn join_digits(indices: &mut [Expr], shape: &[Expr]) {
    let Some(last) = indices.len().checked_sub(1) else {
        return;
    };
    let ExprKind::Binary(BinaryOp::FloorMod, whole, _) = indices[last].kind() else {
        return;
    };
    let whole = whole.clone();
    // From the last dimension up, each index must be the digit of `whole` whose weight is its stride.
    let mut below = Product::default();
    for dim in (0..=last).rev() {
        let digit = Digit::of(&indices[dim], &whole);
        let Some(digit) = digit.filter(|digit| digit.divisor == below) else {
            return;
        };
        below = below.times(&shape[dim]);
        let joined = match digit.modulus {
            None => whole.clone(),
            Some(modulus) if modulus == below => whole.mod_floor(product(&shape[dim..])),
            Some(_) => return,
        };
        indices[dim] = 0.into();
        indices[last] = joined;
        if indices[last].same(&whole) {
            return;
        }
    }
}

/// `whole % modulus / divisor`.
struct Digit {
    divisor: Product,
    modulus: Option<Product>,
}

impl Digit {
    fn of(index: &Expr, whole: &Expr) -> Option<Self> {
        if index == whole {
            let (divisor, modulus) = Default::default();
            return Some(Self { divisor, modulus });
        }
        let ExprKind::Binary(op, inner, by) = index.kind() else {
            return None;
        };
        let Self { divisor, modulus } = index.descend(|| Self::of(inner, whole))?;
        match (op, &modulus) {
            (BinaryOp::FloorDiv, _) => {
                let divisor = divisor.times(by);
                Some(Self { divisor, modulus })
            }
            (BinaryOp::FloorMod, None) => {
                let modulus = Some(divisor.clone().times(by));
                Some(Self { divisor, modulus })
            }
            _ => None,
        }
    }
}

/// Factors, in no particular order. Constants are multiplied out.
#[derive(Clone, Default, PartialEq)]
struct Product {
    constant: Option<i64>,
    powers: FxHashMap<Expr, usize>,
}

impl Product {
    fn times(mut self, factor: &Expr) -> Self {
        match (factor.kind(), factor.as_int()) {
            (_, Some(1)) => {}
            (_, Some(n)) => self.constant = Some(self.constant.unwrap_or(1).saturating_mul(n)),
            (ExprKind::Binary(BinaryOp::Mul, a, b), _) => {
                return factor.descend(|| self.times(a).times(b));
            }
            _ => *self.powers.entry(factor.clone()).or_default() += 1,
        }
        self
    }
}

struct Flattener<'a> {
    flat: FxHashMap<Buffer, Flat>,
    module: &'a Module,
}

impl Flattener<'_> {
    fn define(&mut self, buffer: &Buffer, flat: Flat) -> Buffer {
        let defined = flat.buffer.clone();
        self.flat.insert(buffer.clone(), flat);
        defined
    }

    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let flat = &self.flat[buffer];
        Some((
            flat.buffer.clone(),
            vec![flat.index(&buffer.shape, indices)],
        ))
    }

    /// The strides that a call of `callee` passes after its other arguments.
    fn stride_args(&self, callee: &PrimFunc, args: &[Arg]) -> Vec<Arg> {
        let mut strides = Vec::new();
        for (param, arg) in callee.params.iter().zip(args) {
            if let (Some(buffer), Arg::Buffer(region)) = (param.as_buffer(), arg) {
                let source = &self.flat[&region.buffer].strides;
                let dims = MatchBuffer::source_dims(buffer, region);
                strides.extend(dims.into_iter().map(|dim| Arg::Value(source[dim].clone())));
            }
        }
        strides
    }
}

impl Rewriter for Flattener<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.is_index() {
            return expr.clone();
        }
        let flat = self.walk_expr(expr);
        if let (Some(old), Some(new)) = (expr.as_call(), flat.as_call())
            && let Callee::Func(name) = &old.callee
            && let Ok(callee) = self.module.func(name)
        {
            let args = [new.args.clone(), self.stride_args(callee, &old.args)].concat();
            return Expr::call(old.callee.clone(), args, expr.dtype());
        }
        flat.redirected(|buffer, indices| self.element(buffer, indices))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = self.walk_stmt(stmt);
        stmt.redirected(|buffer, indices| self.element(buffer, indices))
    }

    fn region(&mut self, region: &Region) -> Region {
        let ranges = region.ranges.iter().map(|range| self.range(range));
        let (mins, extents): (Vec<_>, Vec<_>) = ranges.map(|r| (r.min, r.extent)).unzip();
        let flat = &self.flat[&region.buffer];
        let start = flat.index(&region.buffer.shape, &mins);
        Region {
            buffer: flat.buffer.clone(),
            ranges: vec![Range::new(start, span(&extents, &flat.strides))],
        }
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.define(buffer, Flat::allocation(buffer))
    }
}
