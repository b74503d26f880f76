//! Questions about who reads and writes a buffer, asked of sites. The proofs are in `analysis`.
//!
//! Most are cheap tests on the text that err towards refusing: `may_write` and `can_fail` say yes when
//! in doubt, and `is_fresh_in` says no. They cover what a comparison of accesses leaves out: scopes,
//! second names for a buffer, failures, and the `init` of a reduction with no terms.

use super::refusal::refuse;
use super::site::{BlockSite, Site};
use super::tree::{allocation_of, is_movable, unproved_bounds};
use crate::Result;
use crate::analysis::{Access, Accesses};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Block, BlockId, Buffer, Expr, ExprKind, PrimFunc, Range, Stmt, StmtKind, Var};

/// Whether `buffer` is allocated anew for each run of the body of `site`, with contents that nothing reads.
pub(super) fn is_fresh_in(func: &PrimFunc, buffer: &Buffer, site: &Site) -> bool {
    !buffer.needs_zeros()
        && allocation_of(func, buffer).is_some_and(|allocation| {
            let shared = allocation.common_ancestor(site).depth();
            let repeats =
                |stmt: &Stmt| matches!(stmt.kind(), StmtKind::For(_) | StmtKind::While(..));
            // A loop between the allocation and the site would hand one run's contents to the next.
            !site.path().skip(shared + 1).any(repeats)
        })
}

/// The buffers that `block` reads, or that it writes, less its own temporaries.
pub(super) fn buffers_of(accesses: &Accesses, block: &Block, written: bool) -> Vec<Buffer> {
    let own = block.temporaries();
    let mut buffers = Vec::new();
    for access in accesses
        .inside(block.id)
        .filter(|access| access.is_write == written)
    {
        if !buffers.contains(&access.buffer) && !own.contains(&access.buffer) {
            buffers.push(access.buffer.clone());
        }
    }
    buffers
}

pub(super) fn is_in(access: &Access, block: BlockId) -> bool {
    access.blocks.contains(&block)
}

/// The accesses of one instance of a block, in terms of its axes, and what is known of the axes.
pub(super) fn instance_accesses(func: &PrimFunc, block: &BlockSite) -> (Accesses, Analyzer) {
    let analyzer = block
        .at_depth(block.scope_depth())
        .analyzer(func)
        .with_ranges(&block.node().axis_domains());
    let instance = block.node().with(|block| {
        (block.axes, block.predicate) = (Vec::new(), None);
        block.body = Stmt::seq(block.init.take().into_iter().chain([block.body.clone()]));
    });
    (Accesses::under(&instance.into(), &analyzer), analyzer)
}

/// Whether some instance in the block's domain might stop the kernel, whatever its inputs hold.
///
/// A primitive asks before it runs instances that did not run, or runs them on other data.
pub(super) fn can_fail(func: &PrimFunc, block: &BlockSite) -> bool {
    // An index that comes from data may be anything.
    let is_gather = |indices: &[Expr]| !indices.iter().all(Expr::is_index);
    let risky = |expr: &Expr| match expr.kind() {
        ExprKind::Load(load) => is_gather(&load.indices),
        ExprKind::Call(_) | ExprKind::RawLoad(..) => true,
        _ => expr.failing_divisor().is_some(),
    };
    let stops = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Store(store) => is_gather(&store.indices),
        kind => matches!(
            kind,
            StmtKind::Assert(_) | StmtKind::While(..) | StmtKind::RawStore(..)
        ),
    };
    let mut parts = block.node().init.iter().chain([&block.node().body]);
    if parts.any(|part| part.any(stops) || part.any_expr(|expr| expr.any(risky))) {
        return true;
    }
    let (accesses, analyzer) = instance_accesses(func, block);
    accesses.iter().any(|access| {
        let mut analyzer = analyzer.with_ranges(&access.loops);
        analyzer.assume_all(&access.guards);
        access
            .region
            .iter()
            .zip(&access.buffer.shape)
            .any(|(range, extent)| {
                !analyzer.can_prove_le(&extent.like(0), &range.min)
                    || !analyzer.can_prove_le(&range.end(), extent)
            })
    })
}

/// Checks that the axes keep to fixed domains, which are only hints otherwise.
pub(super) fn check_within_domain(func: &PrimFunc, block: &BlockSite) -> Result<()> {
    let mut analyzer = block.analyzer(func);
    analyzer.assume_all(&block.node().predicate);
    let loops = block.loop_ranges();
    for axis in &block.node().axes {
        let end = axis.domain.end();
        let varies = !is_movable(&end) || loops.iter().any(|(var, _)| end.uses_var(var));
        if varies || !unproved_bounds(&axis.value, &axis.domain, &analyzer).is_empty() {
            return Err(refuse(
                format!(
                    "axis `{}` is not known to keep to one fixed domain",
                    axis.var
                ),
                "declare a domain that holds every value, or guard the block",
            ));
        }
    }
    Ok(())
}

/// The name of what `declaration` declares, if `user` uses it.
fn declared_and_used<'a>(declaration: &'a Stmt, user: &Stmt) -> Option<&'a str> {
    match declaration.kind() {
        StmtKind::Let(var, _) => user.uses_var(var).then(|| var.name()),
        StmtKind::Alloc(buffer) | StmtKind::DeclBuffer(buffer, _) => {
            user.uses_buffer(buffer).then_some(&buffer.name)
        }
        _ => None,
    }
}

/// Whether `stmt` may write `buffer`: directly, through a view, or in a call.
pub(super) fn may_write(stmt: &Stmt, buffer: &Buffer) -> bool {
    let escapes = |expr: &Expr| expr.names_buffer(buffer) && expr.as_load().is_none();

    stmt.any(|inner| {
        inner.stores_to(buffer) || views(inner, buffer).any(|view| may_write(inner, view))
    }) || stmt.any_expr(|expr| expr.uses_buffer(buffer) && expr.any(escapes))
}

/// Whether `stmt` may read `buffer`: directly, through a view, or in a call.
pub(super) fn may_read(stmt: &Stmt, buffer: &Buffer) -> bool {
    stmt.any_expr(|expr| expr.uses_buffer(buffer))
        || stmt.any(|inner| views(inner, buffer).any(|view| may_read(inner, view)))
}

fn views<'a>(stmt: &'a Stmt, buffer: &'a Buffer) -> impl Iterator<Item = &'a Buffer> {
    let matches = stmt.as_block().into_iter().flat_map(|block| &block.matches);
    matches
        .filter(move |matched| matched.source.buffer == *buffer)
        .map(|matched| &matched.buffer)
}

/// The outermost statements, apart from `block`, that themselves name `buffer`.
pub(super) fn other_users(func: &PrimFunc, block: &BlockSite, buffer: &Buffer) -> Vec<Site> {
    let mut users = Site::root(func).outermost(|stmt| {
        let mut named = stmt.same(&block.stmt) || views(stmt, buffer).next().is_some();
        stmt.for_each_expr(|expr| named |= expr.uses_buffer(buffer));
        named || stmt.stores_to(buffer)
    });
    users.retain(|user| !user.is(block));
    users
}

/// Checks that nothing which the site uses is declared by a statement that does not reach it.
pub(super) fn check_declarations_reach(func: &PrimFunc, site: &Site) -> Result<()> {
    let used_name = |stmt: &Stmt| declared_and_used(stmt, &site.stmt).map(str::to_owned);
    let declarations =
        Site::root(func).outermost(|stmt| stmt.same(&site.stmt) || used_name(stmt).is_some());
    for declaration in declarations.iter().filter(|found| !found.is(site)) {
        let sequence = declaration.common_ancestor(site);
        let reaches = sequence.depth() + 1 == declaration.depth()
            && sequence.position_of(declaration) < sequence.position_of(site);
        if let (false, Some(name)) = (reaches, used_name(&declaration.stmt)) {
            return Err(refuse(
                format!("`{name}` is not defined at the new place"),
                "define it earlier, outside the loops",
            ));
        }
    }
    Ok(())
}

/// Checks that the statements which declare what `block` uses also reach every other user of `buffer`.
pub(super) fn check_declarations_reach_users(
    func: &PrimFunc,
    block: &BlockSite,
    buffer: &Buffer,
) -> Result<()> {
    for sequence in (0..block.depth()).map(|depth| block.at_depth(depth)) {
        let StmtKind::Seq(stmts) = sequence.stmt.kind() else {
            continue;
        };
        let mut earlier = stmts[..sequence.position_of(block).unwrap_or(0)]
            .iter()
            .enumerate()
            .rev();
        let Some((at, name)) =
            earlier.find_map(|(at, it)| Some((at, declared_and_used(it, &block.stmt)?)))
        else {
            continue;
        };
        let is_reached = |user: &Site| {
            user.common_ancestor(block).depth() >= sequence.depth()
                && sequence.position_of(user) > Some(at)
        };
        if !other_users(func, block, buffer).iter().all(is_reached) {
            return Err(refuse(
                format!("`{name}` is not defined where `{}` is read", buffer.name),
                "keep the block, or define that earlier, outside the loops",
            ));
        }
    }
    Ok(())
}

/// Checks that within `scope`, no buffer that `block` uses also goes by a name given outside.
///
/// The analysis of a statement takes the buffers that are defined outside it to be distinct.
pub(super) fn check_unaliased(func: &PrimFunc, scope: &BlockSite, block: &Site) -> Result<()> {
    let mut aliases = Vec::new();
    for matched in scope
        .path()
        .filter_map(Stmt::as_block)
        .flat_map(|outer| &outer.matches)
    {
        let earlier = aliases
            .iter()
            .find(|(view, _)| *view == matched.source.buffer);
        let root = earlier
            .map_or(&matched.source.buffer, |(_, root)| root)
            .clone();
        aliases.push((matched.buffer.clone(), root));
    }
    let body = &scope.node().body;
    let mut shared = aliases.iter().find_map(|(view, root)| {
        let siblings = aliases
            .iter()
            .filter(|(other, same)| other != view && same == root);
        let mut others = siblings.map(|(other, _)| other).chain([root]);
        (body.uses_buffer(view) && others.any(|other| body.uses_buffer(other)))
            .then(|| root.clone())
    });
    func.body.walk(&mut |stmt| {
        stmt.for_each_expr(|expr| {
            expr.visit(|expr| match expr.kind() {
                ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer)
                    if block.stmt.uses_buffer(buffer) =>
                {
                    shared = Some(buffer.clone());
                }
                _ => {}
            });
        });
        // The analyses see through handles that are made and used inside the block.
        !stmt.same(&block.stmt)
    });
    match shared {
        None => Ok(()),
        Some(buffer) => Err(refuse(
            format!(
                "`{}` is also reached through a view or a handle",
                buffer.name
            ),
            "access the buffer by one name",
        )),
    }
}

/// The blocks in `stmt` whose `init` must run even if the loop over `var` is empty.
pub(super) fn reductions_over<'a>(stmt: &'a Stmt, var: &Var) -> Vec<&'a Block> {
    let (mut feeding, mut found) = (vec![var], Vec::new());
    stmt.visit(|stmt| {
        let Some(block) = stmt.as_block() else { return };
        let is_fed = |value: &Expr| feeding.iter().any(|var| value.uses_var(var));
        if block.init.is_some() && block.reduce_axes().any(|axis| is_fed(&axis.value)) {
            found.push(block);
        }
        let fed: Vec<&Var> = block
            .axes
            .iter()
            .filter(|axis| is_fed(&axis.value))
            .map(|axis| &axis.var)
            .collect();
        feeding.extend(fed);
    });
    found
}

pub(super) fn may_be_empty(range: &Range, analyzer: &Analyzer) -> bool {
    match range.extent.as_int() {
        Some(extent) => extent <= 0,
        None => !analyzer.can_prove_lt(&range.extent.like(0), &range.extent),
    }
}

/// The refusal for an edit that is wrong when a reduction has no terms.
pub(super) fn empty_reduction(block: &Block, over: &Var) -> crate::Error {
    refuse(
        format!(
            "loop `{over}` may be empty, and block `{}` must run its `init` even then",
            block.name
        ),
        "use `decompose_reduction` first, or assert that the size is positive",
    )
}

/// Checks that whenever the `init` of `block` runs, the statements around `site` run too.
///
/// An empty reduction loop runs the `init` and nothing else, so it would skip a statement placed inside
/// it.
pub(super) fn check_runs_with_init(func: &PrimFunc, site: &Site, block: BlockId) -> Result<()> {
    for (depth, stmt) in site.path().enumerate() {
        let Some(outer) = stmt.as_loop().filter(|_| depth < site.depth()) else {
            continue;
        };
        let reductions = reductions_over(stmt, &outer.var);
        if let Some(reduction) = reductions.iter().find(|reduction| reduction.id == block)
            && may_be_empty(&outer.range, &site.at_depth(depth).analyzer(func))
        {
            return Err(empty_reduction(reduction, &outer.var));
        }
    }
    Ok(())
}

/// Whether `stmt` stores floats of a type whose sums must keep their order in `func`.
pub(super) fn writes_ordered_floats(func: &PrimFunc, stmt: &Stmt) -> bool {
    let is_free = |ty| crate::analysis::Combiner::Sum.may_reorder(ty, func.float_order());
    stmt.any(|stmt| {
        stmt.as_store()
            .is_some_and(|store| !is_free(store.buffer.elem))
    })
}
