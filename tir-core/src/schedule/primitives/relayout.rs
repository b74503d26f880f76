//! Moving the elements of a buffer to other indices, for the primitives that change a layout.
//!
//! ```text
//! b[[i, j]]   under (i, j) -> (j / 4, i, j % 4)   =>   b[[j / 4, i, j % 4]]
//! ```
//!
//! Every access goes through the same map, and none changes its time. So reads see the same writes, if
//! the caller's map keeps apart the elements that are live together, and no access escapes the rewrite
//! (`check_only_indexed`).

use rustc_hash::FxHashSet;

use super::prelude::*;
use crate::analysis::facts::{self, simplify_index};
use crate::analysis::infer_regions;
use crate::ext::*;
use crate::updated;

/// Checks that loads and stores of `buffer`, by that name, are the only ways to its memory.
pub(super) fn check_only_indexed(func: &PrimFunc, buffer: &Buffer) -> Result<()> {
    let is_view =
        !func.buffers().any(|param| param == buffer) && allocation_of(func, buffer).is_none();
    let is_matched = |stmt: &Stmt| {
        stmt.as_block().is_some_and(|block| {
            block
                .matches
                .iter()
                .any(|matched| matched.source.buffer == *buffer)
        })
    };
    let escapes = |expr: &Expr| expr.names_buffer(buffer) && expr.as_load().is_none();
    let reason = if is_view {
        "is a view of another buffer"
    } else if func.body.any(is_matched) {
        "has a view"
    } else if func
        .body
        .any_expr(|expr| expr.uses_buffer(buffer) && expr.any(escapes))
    {
        "is reached through a handle or a call"
    } else {
        return Ok(());
    };
    Err(refuse(
        format!("`{}` {reason}", buffer.name),
        "run `InlinePrivateFunctions` and `LowerMatchBuffer` first, or work on a cache of it",
    ))
}

/// `func` with `new` in the place of `old`, and each element where `map` sends it.
pub(super) fn relayout(
    func: &PrimFunc,
    old: &Buffer,
    new: &Buffer,
    map: &IndexMap,
) -> Result<PrimFunc> {
    let has_call = |indices: &[Expr]| indices.iter().any(Expr::has_call);
    let calls = func.body.any(|stmt| {
        stmt.as_store()
            .is_some_and(|store| store.buffer == *old && has_call(&store.indices))
    }) || func.body.any_expr(|expr| {
        expr.has_call()
            && expr.any(|node| {
                node.as_load()
                    .is_some_and(|load| load.buffer == *old && has_call(&load.indices))
            })
    });
    ensure!(
        !calls,
        Schedule,
        "an index of `{}` holds a call, which would be repeated",
        old.name
    );
    let mut func =
        func.with_body(Relayout { old, new, map }.stmt(&func.body, &mut Analyzer::for_func(func)));
    for param in &mut func.params {
        if let Param::Buffer { buffer, .. } = param
            && buffer == old
        {
            *buffer = new.clone();
        }
    }
    Ok(func)
}

struct Relayout<'a> {
    old: &'a Buffer,
    new: &'a Buffer,
    map: &'a IndexMap,
}

impl Relayout<'_> {
    fn element(
        &self,
        buffer: &Buffer,
        indices: &[Expr],
        analyzer: &Analyzer,
    ) -> Option<(Buffer, Vec<Expr>)> {
        if buffer != self.old {
            return None;
        }
        // Arithmetic on an index that is data wraps, so its type must hold every new index.
        let fits_i32 = self
            .new
            .const_shape()
            .is_some_and(|shape| shape.iter().all(|&dim| dim < 1 << 30));
        let widened = indices.iter().map(|index| match index.scalar() {
            Scalar::I32 if fits_i32 || index.is_index() => index.clone(),
            _ => index.cast(Scalar::I64),
        });
        let mapped = self.map.apply(&widened.collect::<Vec<_>>());
        let mapped = mapped.iter().map(|index| simplify_index(index, analyzer));
        Some((self.new.clone(), mapped.collect()))
    }

    fn expr(&self, expr: &Expr, analyzer: &Analyzer) -> Expr {
        if !expr.uses_buffer(self.old) {
            return expr.clone();
        }
        let expr = expr.map_children(|operand| self.expr(operand, analyzer));
        expr.redirected(|buffer, indices| self.element(buffer, indices, analyzer))
    }

    fn stmt(&self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let stmt = facts::map_within(stmt, analyzer, &mut |child, analyzer| {
            self.stmt(child, analyzer)
        });
        let stmt = stmt.map_own_exprs(|expr| self.expr(expr, analyzer));
        match stmt.kind() {
            StmtKind::Alloc(buffer) if buffer == self.old => {
                StmtKind::Alloc(self.new.clone()).into()
            }
            StmtKind::Block(block) => self.block(block).map_or_else(|| stmt.clone(), Stmt::from),
            _ => stmt.redirected(|buffer, indices| self.element(buffer, indices, analyzer)),
        }
    }

    fn block(&self, block: &Block) -> Option<Block> {
        if let Some(position) = block.allocs.iter().position(|buffer| buffer == self.old) {
            return Some(block.with(|block| block.allocs[position] = self.new.clone()));
        }
        block
            .reads
            .iter()
            .chain(&block.writes)
            .find(|hint| hint.buffer == *self.old)?;
        let (reads, writes) = infer_regions(block);
        let refresh = |hints: &mut [Region], first: &[Region], second: &[Region]| {
            for hint in hints.iter_mut().filter(|hint| hint.buffer == *self.old) {
                let inferred = first
                    .iter()
                    .chain(second)
                    .find(|region| region.buffer == *self.new);
                *hint = inferred.cloned().unwrap_or_else(|| self.new.full_region());
            }
        };
        Some(block.with(|block| {
            refresh(&mut block.reads, &reads, &writes);
            refresh(&mut block.writes, &writes, &reads);
        }))
    }
}

/// `map` on new parameters of the types of `like`, once it is known to be harmless to evaluate.
pub(super) fn typed_map(map: &IndexMap, like: &[Expr], analyzer: &Analyzer) -> Result<IndexMap> {
    let name = |dim: usize| map.params.get(dim).map_or("i", Var::name);
    let params: Vec<Var> = like
        .iter()
        .enumerate()
        .map(|(dim, like)| index_var(name(dim), like))
        .collect();
    let results = apply_map(map, &params.iter().map(Var::expr).collect::<Vec<_>>())?;
    let may_fail = |node: &Expr| {
        node.failing_divisor()
            .is_some_and(|by| !analyzer.can_prove_lt(&0.into(), by))
    };
    match results
        .iter()
        .find(|result| !result.is_index() || result.any(may_fail))
    {
        Some(result) => Err(refuse(
            format!("`{result}` in the index map is not safe arithmetic on indices"),
            "use `+`, `-`, `*`, and division by what is known to be positive",
        )),
        None => Ok(IndexMap::new(params, results)),
    }
}

/// Replaces variables in `stmt` by values that use none of them, and simplifies what that changes.
pub(super) fn substitute_and_simplify(
    stmt: &Stmt,
    values: &mut Substitution,
    analyzer: &Analyzer,
) -> Stmt {
    let mut changed = FxHashSet::default();
    let stmt = stmt.map_exprs(&mut |expr| {
        let new = values.expr(expr);
        changed.extend((new != *expr).then(|| new.clone()));
        new
    });
    // Layouts are not among those expressions, and the buffers that have them are replaced whole.
    Tidy { changed, analyzer }.stmt(&values.stmt(&stmt))
}

/// Simplifies chosen expressions, exactly where they are indices.
struct Tidy<'a> {
    changed: FxHashSet<Expr>,
    analyzer: &'a Analyzer,
}

impl Tidy<'_> {
    fn index(&self, index: &Expr) -> Expr {
        if self.changed.contains(index) {
            simplify_index(index, self.analyzer)
        } else {
            index.clone()
        }
    }
}

impl Rewriter for Tidy<'_> {
    fn expr(&mut self, expr: &Expr) -> Expr {
        if self.changed.contains(expr) {
            self.analyzer.simplify(expr)
        } else {
            expr.clone()
        }
    }

    fn range(&mut self, range: &Range) -> Range {
        Range::new(self.index(&range.min), self.index(&range.extent))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let Some(store) = stmt.as_store() else {
            return self.walk_stmt(stmt);
        };
        let indices = store
            .indices
            .iter()
            .map(|index| self.index(index))
            .collect();
        updated!(Store {
            indices,
            value: self.expr(&store.value),
            ..store.clone()
        })
        .into()
    }
}

/// Spatial axes that take the values of `loops`.
pub(super) fn axes_over(loops: &[(Var, Range)], name: impl Fn(usize, &Var) -> String) -> Vec<Axis> {
    let axis = |(at, (var, range)): (usize, &(Var, Range))| {
        Axis::new(
            var.renamed(name(at, var)),
            AxisKind::Spatial,
            range.clone(),
            var.expr(),
        )
    };
    loops.iter().enumerate().map(axis).collect()
}

pub(super) fn axis_exprs(axes: &[Axis]) -> Vec<Expr> {
    axes.iter().map(|axis| axis.var.expr()).collect()
}
