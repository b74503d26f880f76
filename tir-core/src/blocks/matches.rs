//! `LowerMatchBuffer`.
//!
//! ```text
//! row = the view of a[[i, 4..12]];   row[j] = 0;   =>   a[[i, 4 + j]] = 0;
//! ```
//!
//! The rewriting is in `views.rs`, which the inliner shares.

use rustc_hash::FxHashSet;

use super::views::{Indices, Views};
use crate::analysis::facts;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Block, Param, PrimFunc, Region, Rewriter, Stmt, StmtKind, Var};
use crate::updated;
use crate::{Error, Result};

/// Replaces each use of a matched buffer by a use of its source.
///
/// Variables that a match defines take their values, and a dimension that is not proved to be
/// the region's is asserted to be.
pub fn lower_match_buffer(func: &PrimFunc) -> Result<PrimFunc> {
    resolve_matches(func, Indices::Trusted)
}

pub(crate) fn resolve_matches(func: &PrimFunc, indices: Indices) -> Result<PrimFunc> {
    let has_matches = |stmt: &Stmt| {
        stmt.as_block()
            .is_some_and(|block| !block.matches.is_empty())
    };
    if !func.body.any(has_matches) {
        return Ok(func.clone());
    }
    let mut resolver = Resolver {
        defined: defined_vars(func),
        indices,
        error: None,
    };
    let body = resolver.stmt(&func.body, &mut Analyzer::for_func(func));
    resolver.error.map_or_else(|| Ok(func.with_body(body)), Err)
}

/// The variables that something other than a match defines.
fn defined_vars(func: &PrimFunc) -> FxHashSet<Var> {
    let mut defined = func.body.defined_vars();
    let scalars = func.params.iter().filter_map(Param::as_scalar);
    defined.extend(func.sizes.iter().chain(scalars).cloned());
    func.body.visit(|stmt| {
        let axes = stmt.as_block().into_iter().flat_map(|block| &block.axes);
        defined.extend(axes.map(|axis| axis.var.clone()));
    });
    defined
}

struct Resolver {
    defined: FxHashSet<Var>,
    indices: Indices,
    error: Option<Error>,
}

impl Resolver {
    /// Inner views go first, so that the check of an outer one sees every access through it.
    fn stmt(&mut self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        let Some(block) = stmt.as_block().filter(|block| !block.matches.is_empty()) else {
            return facts::map_within(stmt, analyzer, &mut |child, analyzer| {
                self.stmt(child, analyzer)
            });
        };
        let mut views = Views::default();
        for matched in &block.matches {
            views.add(&matched.buffer, &matched.source, |var| {
                !self.defined.contains(var)
            });
        }
        let pinned = views.prelude.iter().filter_map(|stmt| match stmt.kind() {
            StmtKind::Let(var, _) => Some(var.clone()),
            _ => None,
        });
        let pinned: Vec<Var> = pinned.collect();
        self.defined.extend(pinned.iter().cloned());
        let resolved = analyzer.scoped(|analyzer| {
            facts::enter(block, analyzer);
            self.error = self.error.take().or(views.check_shapes(analyzer).err());
            let mut resolve = |part: &Stmt| {
                let part = self.stmt(&views.sizes.stmt(part), analyzer);
                let part = views.resolve(&part, analyzer, self.indices);
                Stmt::seq(views.prelude.iter().cloned().chain([part]))
            };
            updated!(Block {
                // Both parts get the prelude, and one variable must not be defined twice.
                init: block.init.as_ref().map(|init| resolve(init).duplicate()),
                body: resolve(&block.body),
                matches: Vec::new(),
                ..block.clone()
            })
        });
        let mut hints = |regions: &[Region]| {
            let hint = |region| {
                let region = views.resolve_region(region);
                let is_local = |var| {
                    region
                        .ranges
                        .iter()
                        .any(|r| r.min.uses_var(var) || r.extent.uses_var(var))
                };
                // A hint stands outside the body, where a bound that the prelude defines has no value.
                if pinned.iter().any(is_local) {
                    region.buffer.full_region()
                } else {
                    region
                }
            };
            regions.iter().map(hint).collect()
        };
        updated!(Block {
            reads: hints(&block.reads),
            writes: hints(&block.writes),
            ..resolved
        })
        .into()
    }
}
