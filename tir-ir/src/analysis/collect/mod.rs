//! The walk that finds every access.
//!
//! It goes in the order of evaluation, and gives each access the loops and guards around it. Both `if`
//! and the lazy operators make guards. What it cannot see into, such as a call, touches all that it
//! could.

mod aliases;
mod blocks;
mod values;

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use self::aliases::Alias;
use super::access::{Role, Surroundings, View};
use super::regions::{points, source_ranges};
use super::{Access, Accesses, Update};
use crate::ext::*;
use crate::ir::{
    Arg, BinaryOp, BlockId, Buffer, Builtin, Call, Callee, Expr, ExprKind, Loop, Range, Region,
    Rewriter, Scalar, Stmt, StmtKind, Store, Substitution, Var,
};

pub(super) struct Collector {
    found: Accesses,
    read_only: Vec<Buffer>,
    place: Surroundings,
    blocks: Vec<BlockId>,
    /// The numbers of loops and guards at the start of the innermost block.
    scope: (usize, usize),
    /// For each loop, the variables that carry it into a reduction, while an empty run of it would start one.
    carriers: Vec<Vec<Var>>,
    in_init: bool,
    /// Inside a condition on vectors, which guards cannot express.
    is_masked: bool,
    accumulators: Vec<(Buffer, Role)>,
    values: Substitution,
    unknowns: FxHashMap<Var, usize>,
    aliases: FxHashMap<Buffer, Alias>,
    handles: FxHashMap<Var, Buffer>,
}

impl Collector {
    pub fn run(found: Accesses, read_only: Vec<Buffer>, stmt: &Stmt) -> Accesses {
        let mut collector = Self {
            found,
            read_only,
            place: Surroundings::default(),
            blocks: Vec::new(),
            scope: (0, 0),
            carriers: Vec::new(),
            in_init: false,
            is_masked: false,
            accumulators: Vec::new(),
            values: Substitution::new(),
            unknowns: FxHashMap::default(),
            aliases: FxHashMap::default(),
            handles: FxHashMap::default(),
        };
        collector.stmt(stmt);
        collector.found
    }

    fn stmt(&mut self, stmt: &Stmt) {
        match stmt.kind() {
            StmtKind::Block(block) => return crate::stack::with_stack(|| self.block(stmt, block)),
            StmtKind::Store(store) => return self.store(stmt, store),
            StmtKind::While(condition, _) => return self.repeat_while(stmt, condition),
            _ => stmt.for_each_expr(|expr| self.expr(expr)),
        }
        match stmt.kind() {
            StmtKind::Let(var, value) => self.define(var, value),
            StmtKind::Alloc(buffer) => self.allocate(buffer),
            StmtKind::DeclBuffer(buffer, handle) => self.declare(buffer, handle),
            StmtKind::RawStore(handle, ..) => self.touch_somewhere(handle, true),
            StmtKind::Return(_) => self.touch_anything(),
            StmtKind::For(Loop { var, range, .. }) => {
                let range = self.resolve_range(range);
                self.in_loop(var, range, |this| {
                    stmt.for_each_child(|body| this.stmt(body))
                });
            }
            StmtKind::If(condition, ..) => {
                let condition = self.resolve(condition);
                let mut guards = [condition.clone(), !condition].into_iter();
                stmt.for_each_child(|arm| self.guarded(guards.next(), |this| this.stmt(arm)));
            }
            _ => stmt.for_each_child(|child| self.stmt(child)),
        }
    }

    fn store(&mut self, stmt: &Stmt, store: &Store) {
        let outer = self.accumulators.len();
        let is_aliased =
            |buffer: &Buffer| matches!(self.aliases.get(buffer), Some(Alias::Somewhere { .. }));
        if let Some(update) = Update::of(store)
            && !is_aliased(&store.buffer)
            && (update.op).may_reorder(store.buffer.elem, self.found.analyzer.float_order)
        {
            self.accumulators
                .push((store.buffer.clone(), Role::Update(update.op)));
        }
        stmt.for_each_expr(|expr| self.expr(expr));
        self.touch(
            &store.buffer,
            points(&store.indices),
            true,
            store.mask.is_none(),
        );
        self.accumulators.truncate(outer);
    }

    fn repeat_while(&mut self, stmt: &Stmt, condition: &Expr) {
        let rounds = self.unknown(Var::index("rounds"));
        self.in_loop(&Var::index("round"), Range::up_to(rounds), |this| {
            let carriers = this.stop_carrying();
            this.expr(condition);
            let goes_on = this.resolve(condition);
            this.guarded(Some(goes_on), |this| {
                stmt.for_each_child(|body| this.stmt(body))
            });
            this.carriers = carriers;
        });
    }

    fn in_loop(&mut self, var: &Var, range: Range, body: impl FnOnce(&mut Self)) {
        let start = self.found.list.len();
        self.place.loops.push((var.clone(), range));
        self.carriers.push(vec![var.clone()]);
        self.found
            .defined
            .push((var.clone(), self.place.loops.len()));
        body(self);
        self.found.loops.insert(
            var.clone(),
            (self.place.clone(), start..self.found.list.len()),
        );
        self.carriers.pop();
        self.place.loops.pop();
    }

    fn guarded(&mut self, condition: Option<Expr>, inside: impl FnOnce(&mut Self)) {
        let (guards, was_masked) = (self.place.guards.len(), self.is_masked);
        match condition {
            Some(condition) if condition.dtype().is_vector() => self.is_masked = true,
            condition => self
                .place
                .guards
                .extend(condition.iter().flat_map(Expr::conjuncts)),
        }
        inside(self);
        self.place.guards.truncate(guards);
        self.is_masked = was_masked;
    }

    fn expr(&mut self, expr: &Expr) {
        if !expr.reads_memory() {
            return;
        }
        expr.descend(|| match expr.kind() {
            ExprKind::If(condition, then, otherwise) => {
                self.expr(condition);
                let condition = self.resolve(condition);
                self.guarded(Some(condition.clone()), |this| this.expr(then));
                self.guarded(Some(!condition), |this| this.expr(otherwise));
            }
            ExprKind::Binary(op @ (BinaryOp::And | BinaryOp::Or), first, second)
                if second.reads_memory() =>
            {
                self.expr(first);
                let first = self.resolve(first);
                self.guarded(
                    Some(if *op == BinaryOp::And { first } else { !first }),
                    |this| this.expr(second),
                );
            }
            ExprKind::Let(var, value, body) => {
                self.expr(value);
                self.define(var, value);
                self.expr(body);
            }
            kind => {
                kind.for_each_child(|child| self.expr(child));
                match kind {
                    ExprKind::Load(load) => self.touch(
                        &load.buffer,
                        points(&load.indices),
                        false,
                        load.mask.is_none(),
                    ),
                    ExprKind::RawLoad(handle, _) => self.touch_somewhere(handle, false),
                    ExprKind::Call(call) => self.call(call),
                    _ => {}
                }
            }
        });
    }

    /// A callee may read and write whatever it is given.
    fn call(&mut self, call: &Call) {
        match call.callee {
            Callee::Builtin(Builtin::Prefetch) => return,
            Callee::Extern(_) => self.touch_anything(),
            _ => {}
        }
        for is_write in [false, true] {
            for arg in &call.args {
                match arg {
                    Arg::Buffer(region) => {
                        self.touch(&region.buffer, region.ranges.clone(), is_write, false)
                    }
                    Arg::Value(handle) if handle.scalar() == Scalar::Handle => {
                        self.touch_somewhere(handle, is_write)
                    }
                    Arg::Value(_) => {}
                }
            }
        }
    }

    fn touch_anything(&mut self) {
        self.touch(&self.found.anything.clone(), Vec::new(), true, false);
    }

    fn touch_somewhere(&mut self, handle: &Expr, is_write: bool) {
        let Region { buffer, ranges } = self.owner_of(handle).full_region();
        self.touch(&buffer, ranges, is_write, false);
    }

    fn touch(&mut self, buffer: &Buffer, ranges: Vec<Range>, is_write: bool, mut is_certain: bool) {
        is_certain &= !self.is_masked && !ranges.iter().any(|range| range.min.dtype().is_vector());
        let resolved = ranges
            .iter()
            .zip(&buffer.shape)
            .map(|(range, extent)| self.resolve_range(&over_lanes(range, extent)));
        let mut region = Region {
            buffer: buffer.clone(),
            ranges: resolved.collect(),
        };
        let mut view = None;
        while let Some(alias) = self.aliases.get(&region.buffer) {
            region = match alias {
                Alias::Match(matched) => Region {
                    buffer: matched.source.buffer.clone(),
                    ranges: source_ranges(matched, &region.ranges),
                },
                Alias::Somewhere { owner, depth } => {
                    (view, is_certain) = (depth.map(|depth| View { region, depth }), false);
                    self.values.region(&owner.full_region())
                }
            };
        }
        // A callee or a handle is only presumed to write, and an input cannot be written.
        if is_write && !is_certain && self.read_only.contains(&region.buffer) {
            return;
        }
        let mut access = self.access(
            Region {
                buffer: buffer.clone(),
                ranges,
            },
            region,
            is_write,
            is_certain,
        );
        access.view = view;
        access.role = self
            .accumulators
            .iter()
            .rfind(|(target, _)| target == buffer)
            .map(|(_, role)| *role);
        access.unknowns = self.unknowns_in(access.expressions());
        access.exact &= access.unknowns.is_empty();
        self.found
            .by_buffer
            .entry(access.buffer.clone())
            .or_default()
            .push(access.order);
        self.found.list.push(access);
    }

    fn access(&self, spelling: Region, region: Region, is_write: bool, is_certain: bool) -> Access {
        Access {
            buffer: region.buffer,
            is_write,
            region: region.ranges,
            loops: self.place.loops.clone(),
            guards: self.place.guards.clone(),
            blocks: self.blocks.clone(),
            in_init: self.in_init,
            exact: is_certain,
            order: self.found.list.len(),
            is_certain,
            unknowns: Vec::new(),
            role: None,
            view: None,
            spelling,
            subscripts: OnceCell::new(),
        }
    }
}

/// A range that holds every lane of a vector index into a dimension of this extent.
fn over_lanes(range: &Range, extent: &Expr) -> Range {
    match range.min.kind() {
        _ if !range.min.dtype().is_vector() => range.clone(),
        ExprKind::Broadcast(index) => Range::point(index),
        ExprKind::Ramp(base, stride)
            if range.min.is_index()
                && let Some(stride @ 0..=0xffff) = stride.as_int() =>
        {
            Range::new(
                base,
                base.like(stride * i64::from(range.min.lanes() - 1) + 1),
            )
        }
        _ => Range::up_to(extent),
    }
}
