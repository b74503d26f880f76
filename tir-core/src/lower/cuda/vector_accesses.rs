//! Vector accesses. A GPU has no vector arithmetic, so a vector loop only moves its data in one piece.
//!
//! ```text
//! for l in vector 0..4 { if i + l < n { y[i + l] = x[i + l]; } }
//!   =>  if i + 3 < n && i % 4 == 0 { copy(y[i..i + 4], x[i..i + 4]); } else { the loop }
//! ```
//!
//! The loop runs on copies in registers where all of its lanes are active and its data is aligned,
//! and as written everywhere else.

use std::collections::BTreeSet;

use super::fetch_ahead::FETCH;
use super::tree::*;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;

/// The bytes of the largest access, to which every buffer in `Memory` is aligned.
pub(super) const MAX_ACCESS_BYTES: i64 = 16;
const MIN_ACCESS_BYTES: i64 = 4;
const MAX_LANES: i64 = 64;

/// The buffers of a kernel whose starts are aligned.
pub(super) struct Memory {
    pub global: BTreeSet<Buffer>,
    pub shared: BTreeSet<Buffer>,
}

pub(super) fn vectorize_accesses(stmt: &Stmt, memory: &Memory, analyzer: &mut Analyzer) -> Stmt {
    let vector = stmt
        .as_loop()
        .filter(|nest| nest.kind == LoopKind::Vectorized);
    let vectorized = vector.and_then(|nest| VectorLoop::of(nest, memory, analyzer)?.vectorized());
    vectorized.unwrap_or_else(|| {
        map_within(stmt, analyzer, &mut |child, analyzer| {
            vectorize_accesses(child, memory, analyzer)
        })
    })
}

struct VectorLoop<'a> {
    nest: &'a Loop,
    lanes: i64,
    memory: &'a Memory,
    /// It knows the range of the loop's variable.
    analyzer: Analyzer,
    /// What the vector path needs.
    conditions: Vec<Expr>,
    /// The body under those conditions.
    body: Vec<Stmt>,
}

/// The elements `start..start + lanes` of a buffer, to be moved `width` at a time.
struct Span {
    buffer: Buffer,
    index: Expr,
    start: Expr,
    width: i64,
}

impl<'a> VectorLoop<'a> {
    fn of(nest: &'a Loop, memory: &'a Memory, analyzer: &Analyzer) -> Option<Self> {
        let lanes = nest
            .range
            .extent
            .as_int()
            .filter(|it| (2..=MAX_LANES).contains(it))?;
        let mut analyzer = analyzer.clone();
        analyzer.bind_range(&nest.var, &nest.range);
        let mut vector = Self {
            nest,
            lanes,
            memory,
            analyzer,
            conditions: Vec::new(),
            body: Vec::new(),
        };
        vector.straighten(&nest.body)?;
        nest.range.min.is_index().then_some(vector)
    }

    /// Adds `body` without its branches, or fails if one depends on data.
    fn straighten(&mut self, body: &Stmt) -> Option<()> {
        let mut values = Substitution::new();
        for stmt in body.as_slice() {
            match values.stmt(stmt).kind() {
                StmtKind::Let(var, value) if value.is_index() && value.dtype() == var.dtype() => {
                    values.set_var(var, value);
                }
                StmtKind::Let(var, value) => {
                    let value = self.without_choices(value);
                    self.body.push(Stmt::bind(var.clone(), value));
                }
                StmtKind::Store(store) => {
                    let value = self.without_choices(&store.value);
                    self.body.push(store.buffer.store(&store.indices, value));
                }
                StmtKind::Assert(check) => self.require(&check.cond)?,
                StmtKind::If(condition, then, _) => {
                    self.require(condition)?;
                    self.straighten(then)?;
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// Whether the vector path can compute `expr` before the body.
    fn is_early(&self, expr: &Expr) -> bool {
        let defines =
            |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(var, _) if expr.uses_var(var));
        !expr.reads_memory() && !self.body.iter().any(defines)
    }

    /// Takes the vector path only where `condition` holds in every lane.
    fn require(&mut self, condition: &Expr) -> Option<()> {
        self.is_early(condition).then_some(())?;
        for part in condition.conjuncts() {
            // The last lanes usually fail first, and then say all that the others would.
            for lane in [self.lanes - 1].into_iter().chain(0..self.lanes - 1) {
                self.add_condition(part.substitute(&self.nest.var, &self.nest.range.min + lane));
            }
        }
        Some(())
    }

    fn add_condition(&mut self, condition: Expr) {
        if !self.analyzer.can_prove(&condition) {
            let condition = self.analyzer.simplify(&condition);
            if !self.conditions.contains(&condition) {
                self.analyzer.assume(&condition);
                self.conditions.push(condition);
            }
        }
    }

    /// `value`, in which a padded load is taken to be inside its buffer.
    fn without_choices(&mut self, value: &Expr) -> Expr {
        struct Choices<'v, 'a>(&'v mut VectorLoop<'a>);
        impl Rewriter for Choices<'_, '_> {
            fn expr(&mut self, expr: &Expr) -> Expr {
                match expr.kind() {
                    ExprKind::If(condition, then, otherwise)
                        if then.reads_memory()
                            && !otherwise.reads_memory()
                            && self.0.require(condition).is_some() =>
                    {
                        self.expr(then)
                    }
                    _ if expr.is_lazy() || matches!(expr.kind(), ExprKind::Let(..)) => expr.clone(),
                    _ => self.walk_expr(expr),
                }
            }
        }
        Choices(self).expr(value)
    }

    fn span(&mut self, buffer: &Buffer, index: &Expr) -> Option<Span> {
        let is_shared = self.memory.shared.contains(buffer);
        if !self.is_early(index) || !is_shared && !self.memory.global.contains(buffer) {
            return None;
        }
        let (stride, _) = self
            .analyzer
            .stride_of(&self.analyzer.simplify_index(index), &self.nest.var)?;
        let start = self
            .analyzer
            .simplify_index(&index.substitute(&self.nest.var, &self.nest.range.min));
        let bytes = buffer.elem.bytes() as i64;
        let mut width = (1 << self.lanes.trailing_zeros()).min(MAX_ACCESS_BYTES / bytes);
        let is_worthwhile = |width: i64| width > 1 && width * bytes >= MIN_ACCESS_BYTES;
        if stride.as_int() != Some(1) || !is_worthwhile(width) {
            return None;
        }
        let proved = 1
            << self
                .analyzer
                .divisor_of(&start)
                .trailing_zeros()
                .min(width.ilog2());
        if is_worthwhile(proved) {
            width = proved;
        } else if is_shared {
            return None;
        } else {
            self.add_condition(start.mod_floor(width).equals(0));
        }
        Some(Span {
            buffer: buffer.clone(),
            index: index.clone(),
            start,
            width,
        })
    }

    fn vectorized(mut self) -> Option<Stmt> {
        let body = Stmt::seq(self.body.clone());
        // Only an access that every lane makes is known to be in bounds for the whole vector.
        let (mut certain, mut all) = (Vec::new(), Vec::new());
        body.visit(|stmt| {
            certain.extend(
                stmt.as_store()
                    .map(|it| (it.buffer.clone(), it.indices[0].clone())),
            );
            stmt.for_each_expr(|expr| {
                let access = |expr: &Expr| {
                    expr.as_load()
                        .map(|it| (it.buffer.clone(), it.indices[0].clone()))
                };
                expr.visit(|inner| all.extend(access(inner)));
                expr.walk(&mut |inner| {
                    certain.extend(access(inner));
                    !inner.is_lazy() && !matches!(inner.kind(), ExprKind::Let(..))
                });
            });
        });
        let (stored, loaded) = (written(&body), read(&body));
        let mut spans: Vec<Span> = Vec::new();
        for (buffer, index) in &certain {
            // A lane must see what earlier ones wrote, so all the uses of what is written must agree.
            let differs = |it: &(Buffer, Expr)| it.0 == *buffer && it.1 != *index;
            let is_known = spans
                .iter()
                .any(|span| span.buffer == *buffer && span.index == *index);
            if !(is_known || stored.contains(buffer) && certain.iter().chain(&all).any(differs)) {
                spans.extend(self.span(buffer, index));
            }
        }
        let fast = match (body.as_store(), &spans[..]) {
            (_, []) => return None,
            (Some(store), [to, from])
                if store.value == from.load() && store.buffer == to.buffer =>
            {
                let is_async = self.nest.attrs.contains_key(FETCH)
                    && self.memory.global.contains(&from.buffer);
                let copy = if is_async {
                    GpuOp::CopyAsync
                } else {
                    GpuOp::CopyVector
                };
                self.copy(
                    copy,
                    (&to.buffer, &to.start),
                    (&from.buffer, &from.start),
                    to.width.min(from.width),
                )
            }
            _ => self.through_registers(&body, &spans, &stored, &loaded),
        };
        Some(match self.conditions.is_empty() {
            true => fast,
            false => StmtKind::If(
                Expr::all(self.conditions),
                fast,
                Some(self.nest.clone().into()),
            )
            .into(),
        })
    }

    fn through_registers(
        &self,
        body: &Stmt,
        spans: &[Span],
        stored: &BTreeSet<Buffer>,
        loaded: &BTreeSet<Buffer>,
    ) -> Stmt {
        let copy_of = |span: &Span| {
            registers(
                format!("{}_lanes", span.buffer.name),
                span.buffer.elem,
                &[self.lanes],
            )
        };
        let lane = self
            .analyzer
            .simplify_index(&(&self.nest.var - &self.nest.range.min));
        let staged = Staged(
            spans.iter().map(|span| (span, copy_of(span))).collect(),
            lane,
        );
        let (mut before, mut after, zero) = (Vec::new(), Vec::new(), Expr::from(0i64));
        for (span, copy) in &staged.0 {
            let (own, far) = ((copy, &zero), (&span.buffer, &span.start));
            before.push(alloc(copy));
            before.extend(
                loaded
                    .contains(&span.buffer)
                    .then(|| self.copy(GpuOp::CopyVector, own, far, span.width)),
            );
            after.extend(
                stored
                    .contains(&span.buffer)
                    .then(|| self.copy(GpuOp::CopyVector, far, own, span.width)),
            );
        }
        before.push(self.nest.with_body(staged.rewriter().stmt(body)).into());
        Stmt::seq(before.into_iter().chain(after))
    }

    fn copy(&self, how: GpuOp, to: (&Buffer, &Expr), from: (&Buffer, &Expr), width: i64) -> Stmt {
        let piece = |at: i64| {
            let run = |(buffer, start): (&Buffer, &Expr)| {
                run(
                    buffer,
                    vec![self.analyzer.simplify_index(&(start + at * width))],
                    width,
                )
            };
            call(how, [run(to), run(from)])
        };
        Stmt::seq((0..self.lanes / width).map(piece))
    }
}

impl Span {
    fn load(&self) -> Expr {
        self.buffer.load([&self.index])
    }
}

/// The copy in registers of each span, and the lane that an iteration takes of them.
struct Staged<'a>(Vec<(&'a Span, Buffer)>, Expr);

impl Redirect for Staged<'_> {
    fn element(&self, buffer: &Buffer, indices: &[Expr]) -> Option<(Buffer, Vec<Expr>)> {
        let is_it = |span: &Span| span.buffer == *buffer && span.index == indices[0];
        let (_, copy) = self.0.iter().find(|(span, _)| is_it(span))?;
        Some((copy.clone(), vec![self.1.clone()]))
    }
}
