//! A buffer that stands in for another, and the blocks that copy between the two.
//!
//! ```text
//! … a[i + 1] …   =>   for ax0 in 0..N { a_local[ax0 + 1] = a[ax0 + 1]; }
//!                     … a_local[i + 1] …
//! ```
//!
//! A `Gap` is where a copy goes, and a `Cache` is what it holds. A cache has the original's shape, so
//! that no index changes, and lowering shrinks it. Copies are cut to the original's bounds, so a box
//! that is too large cannot fail. That no one sees a stale element is for the caller to show.

use super::prelude::*;
use crate::ext::*;
use crate::schedule::tile::{Footprint, Tile, clipped, contains};

/// A gap between the statements of a sequence.
#[derive(Clone)]
pub(super) struct Gap {
    /// A sequence, or any other statement as a sequence of one.
    pub(super) sequence: Site,
    pub(super) position: usize,
}

impl Gap {
    /// Just before the statement of `sequence` that holds `inner`.
    pub(super) fn before(sequence: Site, inner: &Site) -> Self {
        let is_sequence = matches!(sequence.stmt.kind(), StmtKind::Seq(_));
        let position = sequence
            .position_of(inner)
            .filter(|_| is_sequence)
            .unwrap_or(0);
        Self { sequence, position }
    }

    /// Before the statement around `site` in the innermost sequence that also holds something which
    /// satisfies `test`, or else in the outermost one of `scope`.
    ///
    /// Nothing else in that statement satisfies `test`, so a copy beside it is valid throughout.
    pub(super) fn beside(scope: &BlockSite, site: &Site, test: impl Fn(&Stmt) -> bool) -> Self {
        let on_path = |depth: usize| site.ancestors.get(depth).unwrap_or(&site.stmt);
        for depth in (scope.depth() + 1..site.depth()).rev() {
            let mut found = false;
            on_path(depth)
                .for_each_child(|child| found |= !child.same(on_path(depth + 1)) && test(child));
            on_path(depth)
                .for_each_expr(|expr| found |= test(&StmtKind::Eval(expr.clone()).into()));
            if found {
                let is_sequence = matches!(on_path(depth).kind(), StmtKind::Seq(_));
                return Self::before(site.at_depth(depth + usize::from(!is_sequence)), site);
            }
        }
        Self::before(site.at_depth(scope.depth() + 1), site)
    }

    pub(super) fn stmts(&self) -> &[Stmt] {
        self.sequence.stmt.as_slice()
    }

    /// Whether it is in no loop or condition of its block.
    pub(super) fn is_outermost(&self) -> bool {
        self.sequence.depth() == self.sequence.scope_depth()
    }

    pub(super) fn at(&self, position: usize) -> Self {
        Self {
            position,
            ..self.clone()
        }
    }

    /// The next gap that comes before a statement which satisfies `test` or may return, or else the end.
    pub(super) fn next(&self, test: impl Fn(&Stmt) -> bool) -> Self {
        let later = self.stmts().iter().skip(self.position + 1);
        self.at(self.position
            + 1
            + later
                .take_while(|stmt| !test(stmt) && !holds_return(stmt))
                .count())
    }

    /// The earliest gap before this one that no declaration follows.
    pub(super) fn earliest(&self) -> Self {
        self.at(self.stmts()[..self.position]
            .iter()
            .rposition(is_declaration)
            .map_or(0, |last| last + 1))
    }

    /// The box of `buffer` that `chosen` accesses in `stmts` touch in one run of the sequence.
    pub(super) fn footprint(
        &self,
        func: &PrimFunc,
        stmts: &[Stmt],
        buffer: &Buffer,
        exact: bool,
        chosen: impl Fn(&Access) -> bool,
    ) -> Vec<Range> {
        let footprint = Footprint::at(&self.sequence, self.sequence.analyzer(func), exact);
        let accesses = Accesses::under(&Stmt::seq(stmts.iter().cloned()), &footprint.analyzer);
        let chosen: Vec<&Access> = accesses
            .iter()
            .filter(|a| a.buffer == *buffer && chosen(a))
            .collect();
        let region = footprint.of(buffer, &chosen).into_iter().zip(&buffer.shape);
        region
            .map(|(range, extent)| clipped(&range, &Range::up_to(extent), &footprint.analyzer))
            .map(|range| {
                let [min, extent] = [range.min, range.extent]
                    .map(|bound| never_dividing_by_zero(&bound, &footprint.analyzer));
                Range { min, extent }
            })
            .collect()
    }
}

pub(super) fn box_contains(outer: &[Range], inner: &[Range], analyzer: &Analyzer) -> bool {
    outer
        .iter()
        .zip(inner)
        .all(|(outer, inner)| contains(outer, inner, analyzer))
}

/// Checks that redirecting the accesses by name in `users` catches all that they make to `buffer`.
pub(super) fn check_cacheable(
    func: &PrimFunc,
    scope: &BlockSite,
    users: &[BlockSite],
    buffer: &Buffer,
) -> Result<()> {
    let is_handle = |expr: &Expr| matches!(expr.kind(), ExprKind::AddressOf(named, _) | ExprKind::Data(named) if named == buffer);
    for user in users {
        if !scope.encloses(user) {
            return Err(refuse(
                format!("{} is outside {}", **user, **scope),
                "list blocks of the same scope",
            ));
        }
        if user.stmt.any_expr(|expr| expr.any(is_handle)) {
            return Err(refuse(
                format!("{} takes a handle to `{}`", **user, buffer.name),
                "index the buffer, or match a region of it",
            ));
        }
        check_unaliased(func, scope, user)?;
    }
    Ok(())
}

pub(super) fn is_sole_writer(func: &PrimFunc, block: &BlockSite, buffer: &Buffer) -> bool {
    other_users(func, block, buffer)
        .iter()
        .all(|other| !may_write(&other.stmt, buffer))
}

/// Whether `buffer` only ever holds what `block` wrote in this run of `scope`. A cache of it then
/// holds all that it does, so copying too much back is harmless.
pub(super) fn is_own_temporary(
    func: &PrimFunc,
    scope: &BlockSite,
    block: &BlockSite,
    buffer: &Buffer,
) -> bool {
    is_fresh_in(func, buffer, scope) && is_sole_writer(func, block, buffer)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    /// From the original to the cache.
    In,
    /// From the cache to the original.
    Out,
}

/// How a copy is written.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Loops around a block that copies one element.
    Elements,
    /// One block around loops, as TVM's `read_at` makes.
    Whole,
}

pub(super) struct Cache {
    pub(super) original: Buffer,
    pub(super) buffer: Buffer,
    /// What is copied, in the original's indices.
    region: Vec<Range>,
    /// Whether the cache holds the region alone, from index 0.
    is_compact: bool,
    gap: Gap,
    analyzer: Analyzer,
}

impl Cache {
    /// A cache of the original's shape, for copies of `region` in the sequence of `gap`.
    pub(super) fn new(
        func: &PrimFunc,
        original: &Buffer,
        scope: Scope,
        region: Vec<Range>,
        gap: &Gap,
    ) -> Self {
        let buffer = Buffer::scratch(
            format!("{}_{scope}", original.name),
            original.elem,
            &original.shape,
        );
        Self {
            original: original.clone(),
            buffer: buffer.with(|info| {
                (info.scope, info.align, info.offset_factor) =
                    (scope, original.align, original.offset_factor)
            }),
            region,
            is_compact: false,
            gap: gap.clone(),
            analyzer: gap.sequence.analyzer(func),
        }
    }

    /// Shrinks it to its region, if that is filled once in its scope and holds all of `used`.
    pub(super) fn compacted(
        mut self,
        scope: &BlockSite,
        used: impl FnOnce() -> Vec<Range>,
    ) -> Self {
        let is_sized = |range: &Range| {
            self.analyzer
                .can_prove_le(&range.extent.like(0), &range.extent)
        };
        let top = scope.child(&scope.node().body);
        let declares = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(..));
        self.is_compact = self.gap.sequence.is(&top)
            && self.region != self.original.full_region().ranges
            && !self.gap.stmts().iter().any(declares)
            && self.region.iter().all(is_sized)
            && box_contains(&self.region, &used(), &self.analyzer);
        if self.is_compact {
            let shape = self
                .region
                .iter()
                .map(|range| range.extent.clone())
                .collect();
            self.buffer = self.buffer.with(|info| info.shape = shape);
        }
        self
    }

    /// A block that copies the region, in its loops.
    pub(super) fn copy(&self, name: &str, direction: Direction, style: Style) -> (BlockId, Stmt) {
        let whole = self.original.full_region().ranges;
        let store = |in_original: Vec<Expr>, in_cache: Vec<Expr>| match direction {
            Direction::In => self.buffer.store(in_cache, self.original.load(in_original)),
            Direction::Out => self.original.store(in_original, self.buffer.load(in_cache)),
        };
        let domains = if self.is_compact {
            self.buffer.full_region().ranges
        } else {
            whole.clone()
        };
        let visited = if self.is_compact {
            &domains
        } else {
            &self.region
        };
        let mut tile = Tile::new(visited, &domains, true, &self.analyzer);
        if style == Style::Whole {
            let copy = store(tile.point.clone(), tile.point.clone());
            let copy = tile
                .predicate()
                .map_or(copy.clone(), |guard| Stmt::when(guard, copy));
            let block = self.around_loops(name, direction, nest(&tile.loops, copy));
            return (block.id, block.into());
        }
        let axes = spatial_axes(&domains, &tile.point);
        let in_cache: Vec<Expr> = axes.iter().map(|axis| axis.var.expr()).collect();
        let mut in_original = in_cache.clone();
        if self.is_compact {
            for (dim, range) in self.region.iter().enumerate() {
                in_original[dim] = plus(&range.min, &in_cache[dim]);
                tile.require_within(&plus(&range.min, &tile.point[dim]), &whole[dim]);
            }
        }
        let block = Block::new(name, store(in_original, in_cache));
        let block = with_inferred_regions(
            block.with(|block| (block.axes, block.predicate) = (axes, tile.predicate())),
        );
        (block.id, nest(&tile.loops, block.into()))
    }

    /// A block around `loops`, with an axis for each outer loop that they depend on.
    fn around_loops(&self, name: &str, direction: Direction, loops: Stmt) -> Block {
        let mut outer = self.gap.sequence.loop_ranges();
        outer.retain(|(var, _)| loops.uses_var(var));
        let (values, domains): (Vec<Expr>, Vec<Range>) = outer
            .iter()
            .map(|(var, range)| (var.expr(), range.clone()))
            .unzip();
        let axes = spatial_axes(&domains, &values);
        let mut renaming: Substitution = outer
            .into_iter()
            .zip(&axes)
            .map(|((var, _), axis)| (var, axis.var.expr()))
            .collect();
        let mut regions = [&self.original, &self.buffer].map(|buffer| {
            vec![renaming.region(&Region {
                buffer: buffer.clone(),
                ranges: self.region.clone(),
            })]
        });
        if direction == Direction::Out {
            regions.reverse();
        }
        Block::new(name, renaming.stmt(&loops)).with(|block| {
            [block.reads, block.writes] = regions;
            block.axes = axes;
            block.attrs.insert("auto_copy".into(), true.into());
        })
    }

    /// Inserts `copies` into the gap's sequence, has `users` use the cache, and allocates it in `scope`.
    pub(super) fn install(
        &self,
        step: &mut Step,
        scope: &BlockSite,
        copies: Vec<(usize, Stmt)>,
        users: &[BlockSite],
    ) -> Result<()> {
        let mut stmts = self.gap.stmts().to_vec();
        for (position, copy) in copies.into_iter().rev() {
            stmts.insert(position, copy);
        }
        step.replace(&self.gap.sequence, Stmt::seq(stmts));
        let scope = step.block(scope.node().id)?;
        let redirected = scope.stmt.replace(&mut |stmt| {
            let id = stmt.as_block()?.id;
            users
                .iter()
                .any(|user| user.node().id == id)
                .then(|| self.redirect(stmt))
        });
        step.replace(&scope, redirected);
        allocate(step, scope.node().id, &self.buffer)
    }

    fn redirect(&self, stmt: &Stmt) -> Stmt {
        swap_buffer(
            &Shift(self).rewriter().stmt(stmt),
            &self.original,
            &self.buffer,
        )
    }
}

/// Adds `buffer` to the allocations of a block, or else declares it just after what its shape uses.
pub(super) fn allocate(step: &mut Step, scope: BlockId, buffer: &Buffer) -> Result<()> {
    let uses = |var: &Var| buffer.shape.iter().any(|extent| extent.uses_var(var));
    let site = step.block(scope)?;
    let defines = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Let(var, _) | StmtKind::For(Loop { var, .. }) => uses(var),
        _ => false,
    };
    if !site.stmt.any(defines) {
        return step.edit_block(scope, |block| block.allocs.push(buffer.clone()));
    }
    let users = site.outermost(|stmt| {
        let mut named = stmt.stores_to(buffer);
        stmt.for_each_expr(|expr| named |= expr.uses_buffer(buffer));
        named
    });
    let definitions = site.outermost(defines);
    let gap = match (definitions.last(), users.first()) {
        (Some(last), Some(user)) if last.stmt.as_loop().is_none() => {
            last.parent().map(|sequence| Gap::before(sequence, user))
        }
        _ => None,
    };
    let gap = gap.ok_or_else(|| {
        refuse(
            "the buffer's shape depends on a loop",
            "give it a shape made of sizes",
        )
    })?;
    step.insert(
        &gap.sequence,
        gap.earliest().position,
        StmtKind::Alloc(buffer.clone()).into(),
    );
    Ok(())
}

/// Axes `v0`, `v1`, … with these domains and values.
pub(super) fn spatial_axes(domains: &[Range], values: &[Expr]) -> Vec<Axis> {
    let axis = |(position, (domain, value)): (usize, (&Range, &Expr))| {
        Axis::new(
            index_var(format!("v{position}"), value),
            AxisKind::Spatial,
            domain.clone(),
            value.clone(),
        )
    };
    domains.iter().zip(values).enumerate().map(axis).collect()
}

/// Counts the indices into the original of a compact cache from the start of its region. Like TVM, it
/// tidies them for any cache that is filled outside the loops.
struct Shift<'a>(&'a Cache);

impl Shift<'_> {
    fn index(&self, index: &Expr, range: &Range) -> Expr {
        if self.0.is_compact {
            self.0.analyzer.simplify_index(&(index - &range.min))
        } else if index.is_index() && self.0.gap.is_outermost() {
            self.0.analyzer.simplify_index(index)
        } else {
            index.clone()
        }
    }
}

impl Redirect for Shift<'_> {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let dims = indices.iter().zip(&self.0.region);
        let indices = dims.map(|(index, range)| self.index(index, range));
        (*buffer == self.0.original).then(|| (buffer.clone(), indices.collect()))
    }

    fn region(&self, region: &Region) -> Option<Region> {
        let mut region = (region.buffer == self.0.original).then(|| region.clone())?;
        for (range, cached) in region.ranges.iter_mut().zip(&self.0.region) {
            if self.0.is_compact || range.extent.as_int() == Some(1) {
                range.min = self.index(&range.min, cached);
            }
        }
        Some(region)
    }
}

/// A bound that was taken out of a loop is also evaluated when a size of 0 makes that loop empty.
fn never_dividing_by_zero(bound: &Expr, known: &Analyzer) -> Expr {
    let bound = bound.map_children(|operand| never_dividing_by_zero(operand, known));
    match bound.kind() {
        ExprKind::Binary(op, dividend, divisor)
            if op.is_division()
                && known.can_prove_le(&0.into(), divisor)
                && !known.can_prove_le(&1.into(), divisor) =>
        {
            Expr::binary(*op, dividend.clone(), divisor.max(1))
        }
        _ => bound,
    }
}
