//! The walk that finds every access.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::access::{Instance, Place, Role, Unknown, View};
use super::regions::{points, source_ranges};
use super::{Access, Accesses, Selection, Update};
use crate::ir::{
    Arg, AxisKind, BinaryOp, Block, BlockId, Buffer, Builtin, Call, Callee, Expr, ExprKind, Loop,
    MatchBuffer, Range, Region, Rewriter, Scalar, Stmt, StmtKind, Store, Substitution, Var,
    VarKind,
};

/// A variable with a larger value stays an unknown, so that a chain of `let`s never grows into a tree.
const INLINED_NODES: usize = 256;

/// A buffer whose memory belongs to another.
enum Alias {
    /// Its source is in terms of loop variables.
    Match(MatchBuffer),
    /// Somewhere in `owner`. With a depth, distinct indices are distinct elements within that many loops.
    Somewhere { owner: Buffer, depth: Option<usize> },
}

pub(super) struct Collector {
    found: Accesses,
    read_only: Vec<Buffer>,
    place: Place,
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
            place: Place::default(),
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
            StmtKind::Block(block) => return crate::limits::with_stack(|| self.block(stmt, block)),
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
        if let Some(update) = Update::of(store).filter(|_| !is_aliased(&store.buffer)) {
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

    fn block(&mut self, stmt: &Stmt, block: &Block) {
        block
            .predicate
            .iter()
            .for_each(|predicate| self.expr(predicate));
        let predicate = block
            .predicate
            .as_ref()
            .map(|predicate| self.resolve(predicate));
        self.guarded(predicate, |this| {
            let instance = this.open(stmt, block);
            let start = this.found.list.len();
            let scope = std::mem::replace(
                &mut this.scope,
                (this.place.loops.len(), this.place.guards.len()),
            );
            let carriers = this.carriers.clone();
            let reduces = this.feed(block);
            this.blocks.push(block.id);
            if let Some(init) = &block.init {
                this.stop_carrying();
                this.init(init, &instance, &reduces);
            }
            let outer = this.accumulators.len();
            if let Some(selection) = Selection::of(&block.body)
                .filter(|selection| selection.tie.is_by_index() && selection.skips_nan)
            {
                this.accumulators.extend(
                    [selection.best, selection.at]
                        .map(|store| (store.buffer, Role::Selection(block.id))),
                );
            }
            this.stmt(&block.body);
            this.accumulators.truncate(outer);
            this.blocks.pop();
            (this.scope, this.carriers) = (scope, carriers);
            this.found
                .blocks
                .insert(block.id, (instance, start..this.found.list.len()));
        });
    }

    /// Defines a block's axes and buffers.
    fn open(&mut self, stmt: &Stmt, block: &Block) -> Instance {
        let serial = self.found.defined.len();
        let (mut values, mut domains) = (Vec::new(), Vec::new());
        for axis in &block.axes {
            self.expr(&axis.value);
            self.define(&axis.var, &axis.value);
            values.push(self.resolve(&axis.var.expr()));
            domains.push(self.resolve_range(&axis.domain));
        }
        for buffer in &block.allocs {
            buffer.layout_exprs().for_each(|expr| self.expr(expr));
            self.allocate(buffer);
        }
        block
            .matches
            .iter()
            .for_each(|matched| self.match_buffer(matched));
        let axes = Region {
            buffer: self.found.anything.clone(),
            ranges: points(&values),
        };
        let mut at = self.access(axes.clone(), axes, false, true);
        at.unknowns = self.unknowns_in(
            at.expressions().chain(
                domains
                    .iter()
                    .flat_map(|domain| [&domain.min, &domain.extent]),
            ),
        );
        Instance {
            stmt: stmt.clone(),
            at,
            domains,
            outer: self.scope,
            serial,
        }
    }

    /// Follows each loop into the axes that it feeds, and says which loops feed reduction axes alone.
    fn feed(&mut self, block: &Block) -> Vec<bool> {
        let follow = |carriers: &mut Vec<Var>| {
            let fed: Vec<_> = block
                .axes
                .iter()
                .filter(|axis| carriers.iter().any(|var| axis.value.uses_var(var)))
                .collect();
            let reduces = !fed.is_empty() && fed.iter().all(|axis| axis.kind == AxisKind::Reduce);
            if !fed.is_empty() {
                *carriers = fed
                    .iter()
                    .filter(|_| reduces)
                    .map(|axis| axis.var.clone())
                    .collect();
            }
            reduces
        };
        self.carriers.iter_mut().map(follow).collect()
    }

    fn stop_carrying(&mut self) -> Vec<Vec<Var>> {
        let stopped = vec![Vec::new(); self.carriers.len()];
        std::mem::replace(&mut self.carriers, stopped)
    }

    /// An `init` runs at the first step of its reduction, and also when a loop that `reduces` is empty.
    fn init(&mut self, init: &Stmt, instance: &Instance, reduces: &[bool]) {
        let outer = self.place.clone();
        for ((var, range), _) in self
            .place
            .loops
            .iter_mut()
            .zip(reduces)
            .filter(|(_, reduces)| **reduces)
        {
            if !self.found.analyzer.const_bounds(&range.extent).at_least(1) {
                let is_empty = range.extent.le(0);
                self.place
                    .guards
                    .iter_mut()
                    .filter(|guard| guard.uses_var(var))
                    .for_each(|guard| *guard = guard.or(&is_empty));
                range.extent = range.extent.max(1);
            }
        }
        let axes = instance
            .block()
            .axes
            .iter()
            .zip(&instance.at.region)
            .zip(&instance.domains);
        let starts = axes
            .filter(|((axis, _), _)| axis.kind == AxisKind::Reduce)
            .map(|((_, value), domain)| value.min.equals(&domain.min));
        self.place.guards.extend(starts);
        let was_in_init = std::mem::replace(&mut self.in_init, true);
        self.stmt(init);
        (self.place, self.in_init) = (outer, was_in_init);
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

    fn define(&mut self, var: &Var, value: &Expr) {
        self.found
            .defined
            .push((var.clone(), self.place.loops.len()));
        if value.scalar() == Scalar::Handle {
            self.handles.insert(var.clone(), self.owner_of(value));
        } else if value.scalar().int_range().is_some() && value.nodes() <= INLINED_NODES {
            let resolved = self.resolve(value);
            // Data wraps, so it may stand in an index only where that makes no difference.
            let keeps_value = || {
                let is_exact = var.kind() == VarKind::Index && value.is_index();
                is_exact
                    || !resolved.is_index()
                    || self
                        .found
                        .facts(&self.place.loops, &self.place.guards)
                        .is_exact_as_data(&resolved)
            };
            if resolved.nodes() <= INLINED_NODES && keeps_value() {
                self.values.set_var(var, resolved);
                return;
            }
        }
        self.unknown(var.clone());
    }

    fn unknown(&mut self, var: Var) -> Expr {
        self.unknowns.insert(var.clone(), self.place.loops.len());
        var.into()
    }

    /// `expr` in terms of loop variables, with a new unknown for each value that comes from memory.
    fn resolve(&mut self, expr: &Expr) -> Expr {
        if !expr.reads_memory() {
            return self.values.expr(expr);
        }
        let pure = expr.replace(&mut |node| match node.kind() {
            _ if !node.reads_memory() => Some(node.clone()),
            ExprKind::Binary(..)
            | ExprKind::Unary(..)
            | ExprKind::Cast(_)
            | ExprKind::Ramp(..)
            | ExprKind::Broadcast(_) => None,
            _ => Some(self.unknown(Var::data("data", node.dtype()))),
        });
        self.values.expr(&pure)
    }

    fn resolve_range(&mut self, range: &Range) -> Range {
        Range::new(self.resolve(&range.min), self.resolve(&range.extent))
    }

    fn allocate(&mut self, buffer: &Buffer) {
        if self.has_distinct_elements(buffer) {
            self.found
                .allocated
                .insert(buffer.clone(), self.place.loops.len());
        } else {
            let owner = Buffer::new(&buffer.name, buffer.elem, [0; 0]);
            self.found
                .allocated
                .insert(owner.clone(), self.place.loops.len());
            self.aliases
                .insert(buffer.clone(), Alias::Somewhere { owner, depth: None });
        }
    }

    /// Whether its strides leave room for each row.
    fn has_distinct_elements(&self, buffer: &Buffer) -> bool {
        let spans = buffer
            .strides
            .iter()
            .zip(&buffer.shape)
            .skip(1)
            .map(|(stride, extent)| stride * extent);
        buffer
            .strides
            .iter()
            .zip(spans.chain([1.into()]))
            .all(|(stride, span)| self.found.analyzer.can_prove_le(&span, stride))
    }

    fn declare(&mut self, buffer: &Buffer, handle: &Expr) {
        let is_plain = |buffer: &Buffer| buffer.strides.is_empty() && buffer.offset.is_none();
        let alias = match handle.kind() {
            ExprKind::Data(owner)
                if !self.aliases.contains_key(owner)
                    && (owner.elem, &owner.shape) == (buffer.elem, &buffer.shape)
                    && is_plain(owner)
                    && is_plain(buffer) =>
            {
                Alias::Match(MatchBuffer {
                    buffer: buffer.clone(),
                    source: owner.full_region(),
                })
            }
            _ => Alias::Somewhere {
                owner: self.owner_of(handle),
                depth: self
                    .has_distinct_elements(buffer)
                    .then_some(self.place.loops.len()),
            },
        };
        self.aliases.insert(buffer.clone(), alias);
    }

    fn match_buffer(&mut self, matched: &MatchBuffer) {
        matched
            .source
            .ranges
            .iter()
            .flat_map(|range| [&range.min, &range.extent])
            .for_each(|expr| self.expr(expr));
        let ranges: Vec<Range> = matched
            .source
            .ranges
            .iter()
            .map(|range| self.resolve_range(range))
            .collect();
        // A variable in its layout may be defined by the match, and so change from one run to the next.
        for var in matched.buffer.layout_exprs().filter_map(Expr::as_var) {
            let is_size = self.found.analyzer.const_bounds(&var.expr()).max.is_some();
            if !is_size && !self.found.defined.iter().any(|(other, _)| other == var) {
                self.found
                    .defined
                    .push((var.clone(), self.place.loops.len()));
                let dims = MatchBuffer::source_dims(&matched.buffer, &matched.source);
                match matched
                    .buffer
                    .shape
                    .iter()
                    .position(|extent| extent.as_var() == Some(var))
                {
                    Some(dim) if let Some(&source) = dims.get(dim) => {
                        self.values.set_var(var, &ranges[source].extent);
                    }
                    _ => drop(self.unknown(var.clone())),
                }
            }
        }
        // Which dimensions are dropped depends on the extents as they are written.
        let starts = ranges
            .into_iter()
            .zip(&matched.source.ranges)
            .map(|(resolved, written)| Range::new(resolved.min, &written.extent));
        let source = Region {
            buffer: matched.source.buffer.clone(),
            ranges: starts.collect(),
        };
        self.aliases.insert(
            matched.buffer.clone(),
            Alias::Match(MatchBuffer {
                buffer: matched.buffer.clone(),
                source,
            }),
        );
    }

    /// The buffer that a handle points into.
    fn owner_of(&self, handle: &Expr) -> Buffer {
        let mut buffer = match handle.kind() {
            ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) => buffer,
            ExprKind::Var(var) => self.handles.get(var).unwrap_or(&self.found.anything),
            _ => &self.found.anything,
        };
        while let Some(alias) = self.aliases.get(buffer) {
            buffer = match alias {
                Alias::Match(matched) => &matched.source.buffer,
                Alias::Somewhere { owner, .. } => owner,
            };
        }
        buffer.clone()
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

    fn unknowns_in<'a>(&self, exprs: impl Iterator<Item = &'a Expr>) -> Vec<Unknown> {
        let mut found: Vec<Unknown> = Vec::new();
        for expr in exprs.filter(|_| !self.unknowns.is_empty()) {
            expr.visit(|node| {
                if let Some((var, &depth)) = node
                    .as_var()
                    .and_then(|var| self.unknowns.get_key_value(var))
                    && !found.iter().any(|unknown| unknown.var == *var)
                {
                    found.push(Unknown {
                        var: var.clone(),
                        depth,
                    });
                }
            });
        }
        found
    }
}

impl Access {
    /// Everything that decides where and whether it happens.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let viewed = self.view.iter().flat_map(|view| &view.region.ranges);
        let ranges = self
            .region
            .iter()
            .chain(viewed)
            .chain(self.loops.iter().map(|(_, range)| range));
        ranges
            .flat_map(|range| [&range.min, &range.extent])
            .chain(&self.guards)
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
