//! Replacing buffers that name a region of another, whether matched or passed to a function.

use rustc_hash::FxHashMap;

use crate::analysis::facts::{self, plus};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    Buffer, Expr, ExprKind, Load, MatchBuffer, Range, Region, Rewriter, Stmt, StmtKind, Store,
    Substitution, Var,
};
use crate::updated;
use crate::{Result, bail};

/// What becomes of an index that is outside a view, but inside the buffer behind it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Indices {
    /// It reaches that buffer.
    Trusted,
    /// It is still an error.
    Checked,
}

/// A rewriter that turns each use of a view into a use of its source.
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
        let mut source = self.walk_and_resolve(source);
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

    fn walk_and_resolve(&mut self, source: &Region) -> Region {
        let source = self.sizes.region(source);
        self.region(&source)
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
                self.stmt(&checked)
            }
            _ => self.stmt(&stmt),
        }
    }

    fn view(&self, buffer: &Buffer) -> Option<&MatchBuffer> {
        self.positions.get(buffer).map(|&at| &self.views[at])
    }

    fn check_stmt(&self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        // An assertion cannot go before a condition that is evaluated again, or inside a header.
        let direct = !matches!(stmt.kind(), StmtKind::While(..) | StmtKind::Block(_));
        let mut checks = Vec::new();
        let stmt = facts::map_children(stmt, analyzer, &mut |child, analyzer| {
            self.check_stmt(child, analyzer)
        });
        let stmt = stmt
            .map_own_exprs(|expr| self.check_expr(expr, analyzer, direct.then_some(&mut checks)));
        let stmt = match stmt.as_store() {
            Some(store) => {
                let before = store.mask.is_none().then_some(&mut checks);
                let indices = self.check_indices(&store.buffer, &store.indices, analyzer, before);
                updated!(Store {
                    indices,
                    ..store.clone()
                })
                .into()
            }
            None => stmt,
        };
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
        match expr.as_load() {
            Some(load) => {
                let before = before.filter(|_| load.mask.is_none());
                let indices = self.check_indices(&load.buffer, &load.indices, analyzer, before);
                updated!(Load {
                    indices,
                    ..load.clone()
                })
                .into()
            }
            None => expr,
        }
    }

    /// Asserts in `before` that the indices are within the view. Where nothing can go before, a bad
    /// index is sent to just before the start of the source instead, where it fails as well.
    fn check_indices(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        analyzer: &Analyzer,
        mut before: Option<&mut Vec<Stmt>>,
    ) -> Vec<Expr> {
        let Some(MatchBuffer { source, .. }) = self.view(buffer) else {
            return indices.to_vec();
        };
        let dims = MatchBuffer::source_dims(buffer, source);
        let checked = indices.iter().zip(dims).map(|(index, dim)| {
            let Range { min, extent } = &source.ranges[dim];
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
        checked.collect()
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

impl Rewriter for Views {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if expr.is_index() {
            return expr.clone();
        }
        let expr = self.walk_expr(expr);
        let resolved = match expr.kind() {
            ExprKind::Load(load) => self.view(&load.buffer).map(|view| {
                let (buffer, indices) = (
                    view.source.buffer.clone(),
                    view.source_indices(&load.indices),
                );
                Load::new(&buffer, indices, load.mask.clone()).into()
            }),
            ExprKind::AddressOf(buffer, indices) => self
                .view(buffer)
                .map(|view| view.source.buffer.address_of(view.source_indices(indices))),
            ExprKind::Data(buffer) => self.view(buffer).map(|view| view.source.buffer.data()),
            _ => None,
        };
        resolved.unwrap_or(expr)
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = self.walk_stmt(stmt);
        match stmt
            .as_store()
            .and_then(|store| Some((store, self.view(&store.buffer)?)))
        {
            Some((store, view)) => {
                let (buffer, indices) = (
                    view.source.buffer.clone(),
                    view.source_indices(&store.indices),
                );
                updated!(Store {
                    buffer,
                    indices,
                    ..store.clone()
                })
                .into()
            }
            None => stmt,
        }
    }

    fn region(&mut self, region: &Region) -> Region {
        let region = self.walk_region(region);
        let Some(view) = self.view(&region.buffer) else {
            return region;
        };
        let mut source = view.source.clone();
        for (dim, range) in MatchBuffer::source_dims(&view.buffer, &view.source)
            .into_iter()
            .zip(region.ranges)
        {
            source.ranges[dim] =
                Range::new(plus(&source.ranges[dim].min, &range.min), range.extent);
        }
        source
    }
}
