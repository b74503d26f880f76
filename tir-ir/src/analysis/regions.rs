//! The `reads` and `writes` hints of a block.
//!
//! ```text
//! for k in 0..4 { c[v] += a[4 * v + k]; }   =>   reads c[v], a[4 * v..4 * v + 4]; writes c[v]
//! ```
//!
//! These are for printing and for primitives that work from a block's signature. Proofs use `Accesses`.

use rustc_hash::FxHashMap;

use crate::arith::{Analyzer, Interval};
use crate::ext::*;
use crate::ir::{
    Arg, Block, Buffer, Expr, ExprKind, MatchBuffer, Range, Region, Rewriter, Stmt, StmtKind,
    Substitution, Var,
};

/// A `let` with a larger value is not seen through, so that a chain of them never grows into a tree.
const INLINED_NODES: usize = 64;

/// The regions that a block reads and writes, in the shapes and the order that TVM infers.
///
/// Blocks inside it are taken at their word. A block with an `init` does not list what it writes as
/// read, and a buffer that is passed on whole or to a call counts as both read and written.
pub fn infer_regions(block: &Block) -> (Vec<Region>, Vec<Region>) {
    let mut detector = Detector {
        local: block.allocs.clone(),
        matches: &block.matches,
        ..Detector::default()
    };
    block
        .init
        .iter()
        .chain([&block.body])
        .for_each(|stmt| detector.stmt(stmt));
    let Detector {
        analyzer,
        mut reads,
        writes,
        ..
    } = detector;
    if block.init.is_some() {
        reads.retain(|(buffer, _)| !writes.iter().any(|(written, _)| written == buffer));
    }
    let region = |(buffer, intervals): Touched| {
        let range = |(interval, extent): (&Interval, &Expr)| {
            analyzer
                .range_of(interval)
                .unwrap_or_else(|| Range::up_to(extent))
        };
        Region {
            ranges: intervals.iter().zip(&buffer.shape).map(range).collect(),
            buffer,
        }
    };
    (
        reads.into_iter().map(region).collect(),
        writes.into_iter().map(region).collect(),
    )
}

type Touched = (Buffer, Vec<Interval>);

#[derive(Default)]
struct Detector<'a> {
    analyzer: Analyzer,
    matches: &'a [MatchBuffer],
    /// Buffers that mean nothing outside the block.
    local: Vec<Buffer>,
    loops: Vec<(Var, Range)>,
    conditions: Vec<Expr>,
    /// The variables that the block defines with `let`, and their values if those are small.
    lets: FxHashMap<Var, Option<Expr>>,
    reads: Vec<Touched>,
    writes: Vec<Touched>,
}

impl Detector<'_> {
    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.kind() {
            StmtKind::Block(block) => return self.nested(block),
            StmtKind::Store(store) => self.touch(&store.buffer, &points(&store.indices), true),
            StmtKind::Alloc(buffer) | StmtKind::DeclBuffer(buffer, _) => {
                self.local.push(buffer.clone())
            }
            StmtKind::Let(var, value) => self.define(var, value),
            _ => {}
        }
        stmt.for_each_expr(|expr| self.expr(expr));
        match stmt.kind() {
            StmtKind::For(inner) => {
                self.loops.push((
                    inner.var.clone(),
                    Range::new(
                        self.resolve(&inner.range.min),
                        self.resolve(&inner.range.extent),
                    ),
                ));
                stmt.for_each_child(|body| self.stmt(body));
                self.loops.pop();
            }
            StmtKind::If(condition, ..) => {
                let mut guards = [condition.clone(), !condition].into_iter();
                stmt.for_each_child(|arm| self.guarded(guards.next(), |this| this.stmt(arm)));
            }
            _ => stmt.for_each_child(|child| self.stmt(child)),
        }
    }

    fn nested(&mut self, block: &Block) {
        let mut axes: Substitution = block
            .axes
            .iter()
            .map(|axis| (axis.var.clone(), axis.value.clone()))
            .collect();
        for (regions, is_write) in [(&block.reads, false), (&block.writes, true)] {
            for region in regions {
                self.touch(&region.buffer, &axes.region(region).ranges, is_write);
            }
        }
    }

    fn expr(&mut self, expr: &Expr) {
        match expr.kind() {
            ExprKind::Load(load) => self.touch(&load.buffer, &points(&load.indices), false),
            ExprKind::AddressOf(buffer, indices) => self.touch(buffer, &points(indices), false),
            ExprKind::Data(buffer) => self.expose(&buffer.full_region()),
            ExprKind::Let(var, value, _) => self.define(var, value),
            ExprKind::Call(call) => call.args.iter().for_each(|arg| match arg {
                Arg::Buffer(region) => self.expose(region),
                Arg::Value(_) => {}
            }),
            ExprKind::If(condition, then, otherwise) => {
                return expr.descend(|| {
                    self.expr(condition);
                    self.guarded(Some(condition.clone()), |this| this.expr(then));
                    self.guarded(Some(!condition), |this| this.expr(otherwise));
                });
            }
            _ => {}
        }
        expr.descend(|| expr.kind().for_each_child(|child| self.expr(child)));
    }

    fn guarded(&mut self, condition: Option<Expr>, inside: impl FnOnce(&mut Self)) {
        let depth = self.conditions.len();
        self.conditions
            .extend(condition.map(|condition| self.resolve(&condition)));
        inside(self);
        self.conditions.truncate(depth);
    }

    fn define(&mut self, var: &Var, value: &Expr) {
        let value = Some(value)
            .filter(|value| value.nodes() <= INLINED_NODES)
            .map(|value| self.resolve(value));
        self.lets.insert(
            var.clone(),
            value.filter(|value| value.nodes() <= INLINED_NODES),
        );
    }

    fn resolve(&self, expr: &Expr) -> Expr {
        if self.lets.is_empty() {
            return expr.clone();
        }
        expr.replace(&mut |node| self.lets.get(node.as_var()?)?.clone())
    }

    fn expose(&mut self, region: &Region) {
        self.touch(&region.buffer, &region.ranges, false);
        self.touch(&region.buffer, &region.ranges, true);
    }

    fn touch(&mut self, buffer: &Buffer, ranges: &[Range], is_write: bool) {
        if let Some(matched) = self
            .matches
            .iter()
            .find(|matched| matched.buffer == *buffer)
        {
            return self.touch(
                &matched.source.buffer,
                &source_ranges(matched, ranges),
                is_write,
            );
        }
        if self.local.contains(buffer) {
            return;
        }
        let intervals: Vec<Interval> = ranges.iter().map(|range| self.relax(range)).collect();
        let touched = if is_write {
            &mut self.writes
        } else {
            &mut self.reads
        };
        match touched.iter_mut().find(|(other, _)| other == buffer) {
            Some((_, known)) => {
                for (known, new) in known.iter_mut().zip(&intervals) {
                    *known = match &new.min {
                        // TVM tidies an index once it is used twice.
                        Some(index) if index.is_index() && known == new && new.min == new.max => {
                            Interval::point(self.analyzer.simplify_index(index))
                        }
                        _ => self.analyzer.union(known, new),
                    };
                }
            }
            None => touched.push((buffer.clone(), intervals)),
        }
    }

    fn relax(&self, range: &Range) -> Interval {
        let bounds = |end: &Expr| {
            self.analyzer
                .bounds_under(&self.resolve(end), &self.loops, &self.conditions)
        };
        let mut interval = bounds(&range.min);
        if range.extent.as_int() != Some(1) {
            interval.max = bounds(&(range.end() - 1)).max;
        }
        let is_inner = |node: &Expr| {
            let mut is_local =
                node.has_call() || node.as_var().is_some_and(|var| self.lets.contains_key(var));
            node.kind().for_each_buffer(|buffer| {
                is_local |= self.local.contains(buffer)
                    || self.matches.iter().any(|matched| matched.buffer == *buffer)
            });
            is_local
        };
        let outside = |end: Option<Expr>| end.filter(|end| !end.any(is_inner));
        Interval {
            min: outside(interval.min),
            max: outside(interval.max),
        }
    }
}

pub(super) fn points(indices: &[Expr]) -> Vec<Range> {
    let point = |index: &Expr| Range::new(index, Expr::int(1, index.scalar()));
    indices.iter().map(point).collect()
}

/// The ranges of a matched buffer's source that `ranges` of the buffer stand for.
pub(super) fn source_ranges(matched: &MatchBuffer, ranges: &[Range]) -> Vec<Range> {
    let starts: Vec<Expr> = ranges.iter().map(|range| range.min.clone()).collect();
    let mut source = points(&matched.source_indices(&starts));
    for (dim, range) in MatchBuffer::source_dims(&matched.buffer, &matched.source)
        .into_iter()
        .zip(ranges)
    {
        source[dim].extent = range.extent.clone();
    }
    source
}
