//! Replacing buffers that name a region of another, whether matched or passed to a function.
//!
//! ```text
//! v = the view of a[4..12];   v[j] = 0;   =>   assert!(0 <= j && j < 8); a[4 + j] = 0;
//! ```
//!
//! A view's bounds are evaluated once, where it is made. The source's own bounds check would let an
//! index through that is outside the view alone, so `Indices::Checked` adds one where it is not proved
//! needless.

use rustc_hash::FxHashMap;

use crate::analysis::facts;
use crate::arith::Analyzer;
use crate::arith::plus;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, MatchBuffer, Range, Redirect, Region, Rewriter, Stmt, StmtKind, Substitution, Var,
};
use crate::{Result, bail};

/// What becomes of an index that is outside a view, but inside the buffer behind it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Indices {
    /// It reaches that buffer.
    Trusted,
    /// It is still an error.
    Checked,
}

/// Turns each use of a view into a use of its source.
#[derive(Default)]
pub(crate) struct Views {
    /// Values of the variables in the views' layouts.
    pub(crate) sizes: Substitution,
    /// What must run before the views are used.
    pub(crate) prelude: Vec<Stmt>,
    views: Vec<MatchBuffer>,
    positions: FxHashMap<Buffer, usize>,
}

impl Views {
    /// Adds a view. Of the variables in its layout, it defines those that `is_open` picks.
    pub(crate) fn add(&mut self, buffer: &Buffer, source: &Region, is_open: impl Fn(&Var) -> bool) {
        // A view of a view points straight at the owner, so one rewrite is enough.
        let mut source = self.resolve_region(source);
        for Range { min, extent } in &mut source.ranges {
            self.pin(min, buffer);
            self.pin(extent, buffer);
        }
        let dims = MatchBuffer::source_dims(buffer, &source);
        let strides = strides_of(&source.buffer);
        let start = source.buffer.offset.clone().unwrap_or_else(|| 0.into());
        let steps = source.ranges.iter().zip(&strides);
        let offset = steps.fold(start, |sum, (range, stride)| sum + &range.min * stride);
        let offset = buffer.offset.iter().zip([&offset]);
        let shape = buffer
            .shape
            .iter()
            .zip(dims.iter().map(|&dim| &source.ranges[dim].extent));
        let strides = buffer
            .strides
            .iter()
            .zip(dims.iter().map(|&dim| &strides[dim]));
        for (declared, actual) in shape.chain(strides).chain(offset) {
            if let Some(var) = declared.as_var()
                && is_open(var)
                && self.sizes.get(var).is_none()
            {
                let value = Analyzer::new().simplify_index(actual);
                self.sizes.set_var(var, value.cast(declared.scalar()));
            }
        }
        let buffer = buffer.clone();
        self.positions.insert(buffer.clone(), self.views.len());
        self.views.push(MatchBuffer::new(buffer, source));
    }

    /// `region`, in terms of no view.
    pub(super) fn resolve_region(&mut self, region: &Region) -> Region {
        let region = self.sizes.region(region);
        self.rewriter().region(&region)
    }

    /// Evaluates `bound` once, unless it is the same wherever it is copied.
    fn pin(&mut self, bound: &mut Expr, view: &Buffer) {
        if !bound.is_index() && bound.as_int().is_none() {
            let var = Var::index(format!("{}_bound", view.name));
            self.prelude
                .push(Stmt::bind(var.clone(), bound.cast(var.dtype().scalar)));
            *bound = var.into();
        }
    }

    /// Adds to the prelude a check of each declared dimension that is not proved to be its source's.
    pub(crate) fn check_shapes(&mut self, analyzer: &Analyzer) -> Result<()> {
        for MatchBuffer { buffer, source, .. } in &self.views {
            for (declared, dim) in buffer
                .shape
                .iter()
                .zip(MatchBuffer::source_dims(buffer, source))
            {
                let (declared, actual) = (self.sizes.expr(declared), &source.ranges[dim].extent);
                if analyzer.can_prove_equal(&declared, actual) {
                    continue;
                }
                let (view, source) = (&buffer.name, &source.buffer.name);
                if let (Some(declared), Some(actual)) = (declared.as_int(), actual.as_int()) {
                    bail!(
                        Invalid,
                        "`{view}` has a dimension of {declared}, but takes {actual} from `{source}`"
                    );
                }
                let message =
                    format!("`{view}` has a dimension of {{}}, but takes {{}} from `{source}`");
                let check = Stmt::assert(
                    declared.equals(actual),
                    message,
                    vec![declared, actual.clone()],
                );
                self.prelude.push(check);
            }
        }
        Ok(())
    }

    /// `stmt` with no use of the views left.
    pub(crate) fn resolve(
        &mut self,
        stmt: &Stmt,
        analyzer: &mut Analyzer,
        indices: Indices,
    ) -> Stmt {
        let stmt = self.sizes.stmt(stmt);
        match indices {
            Indices::Checked if !self.views.is_empty() => {
                let checked = self.check_stmt(&stmt, analyzer);
                self.rewriter().stmt(&checked)
            }
            _ => self.rewriter().stmt(&stmt),
        }
    }

    fn view(&self, buffer: &Buffer) -> Option<&MatchBuffer> {
        self.positions.get(buffer).map(|&at| &self.views[at])
    }

    fn check_stmt(&self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        // An assertion cannot go before a condition that is evaluated again, or inside a header.
        let direct = !matches!(stmt.kind(), StmtKind::While(..) | StmtKind::Block(_));
        let mut checks = Vec::new();
        let stmt = facts::map_within(stmt, analyzer, &mut |child, analyzer| {
            self.check_stmt(child, analyzer)
        });
        let stmt = stmt
            .map_own_exprs(|expr| self.check_expr(expr, analyzer, direct.then_some(&mut checks)));
        let is_masked = stmt.as_store().is_some_and(|store| store.mask.is_some());
        let stmt = stmt.redirected(|buffer, indices| {
            self.check_indices(
                buffer,
                indices,
                analyzer,
                (!is_masked).then_some(&mut checks),
            )
        });
        checks.push(stmt);
        Stmt::seq(checks)
    }

    fn check_expr(
        &self,
        expr: &Expr,
        analyzer: &mut Analyzer,
        mut before: Option<&mut Vec<Stmt>>,
    ) -> Expr {
        if !expr.reads_memory() {
            return expr.clone();
        }
        let expr = facts::map_operands(expr, analyzer, &mut |operand, analyzer, always| {
            self.check_expr(operand, analyzer, before.as_deref_mut().filter(|_| always))
        });
        let Some(load) = expr.as_load() else {
            return expr;
        };
        // A lane that is masked off may hold any index.
        let (before, mut checks) = (before.filter(|_| load.mask.is_none()), Vec::new());
        let checked = expr.redirected(|buffer, indices| {
            let own = before.is_some().then_some(&mut checks);
            self.check_indices(buffer, indices, analyzer, own)
        });
        if let Some(before) = before {
            before.extend(checks.into_iter().map(|check| check.at_line(expr.line())));
        }
        checked
    }

    /// Asserts in `before` that the indices are within the view. Where nothing can go before, a bad
    /// index is sent to just before the start of the source instead, where it fails as well.
    fn check_indices(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        analyzer: &Analyzer,
        mut before: Option<&mut Vec<Stmt>>,
    ) -> Option<(Buffer, Vec<Expr>)> {
        let source = &self.view(buffer)?.source;
        let dims = MatchBuffer::source_dims(buffer, source);
        let checked = indices.iter().zip(dims).map(|(index, dim)| {
            let Range { min, extent } = &source.ranges[dim];
            // The view spans this dimension, so the source's check is the same one.
            if min.as_int() == Some(0)
                && analyzer.can_prove_equal(extent, &source.buffer.shape[dim])
            {
                return index.clone();
            }
            let wide = if index.is_index() {
                index.clone()
            } else {
                index.cast(crate::ir::Scalar::I64)
            };
            let within = wide.ge(0).and(wide.lt(extent));
            match before.as_deref_mut() {
                _ if analyzer.can_prove(&within) => index.clone(),
                Some(before) if index.lanes() == 1 && !index.has_call() => {
                    let message = format!(
                        "index {{}} is out of bounds for `{}`, of length {{}}",
                        buffer.name
                    );
                    before.push(Stmt::assert(within, message, vec![wide, extent.clone()]));
                    index.clone()
                }
                _ => {
                    let outside = (-min - 1).cast(wide.scalar()).broadcast(wide.lanes());
                    Expr::select(within, wide, outside)
                }
            }
        });
        Some((buffer.clone(), checked.collect()))
    }
}

/// The declared strides, or else those of a row-major layout.
fn strides_of(buffer: &Buffer) -> Vec<Expr> {
    if !buffer.strides.is_empty() {
        return buffer.strides.clone();
    }
    let inner = |dim: usize| buffer.shape[dim + 1..].iter().cloned().reduce(|a, b| a * b);
    (0..buffer.rank())
        .map(|dim| inner(dim).unwrap_or_else(|| 1.into()))
        .collect()
}

impl Redirect for Views {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let view = self.view(buffer)?;
        Some((view.source.buffer.clone(), view.source_indices(indices)))
    }

    fn region(&self, region: &Region) -> Option<Region> {
        let view = self.view(&region.buffer)?;
        let mut source = view.source.clone();
        let dims = MatchBuffer::source_dims(&view.buffer, &view.source);
        for (dim, range) in dims.into_iter().zip(&region.ranges) {
            let min = plus(&source.ranges[dim].min, &range.min);
            source.ranges[dim] = Range::new(min, range.extent.clone());
        }
        Some(source)
    }

    fn whole(&self, buffer: &Buffer) -> Option<Buffer> {
        Some(self.view(buffer)?.source.buffer.clone())
    }
}
