//! Keeping temporaries of integers in the narrowest type that holds them.
//!
//! Sound since an element is only ever zero or what some store gave it, and each of those is bounded. A sum is
//! bounded by its terms where its start and all its steps follow one another, with nothing between.

use rustc_hash::FxHashMap;

use super::prelude::*;
use crate::analysis::{Combiner, Update};
use crate::cost::product;
use crate::ext::*;
use crate::span::Span;

/// The terms of a sum of up to so many are bounded one by one, so that a table's weights count exactly.
const COUNTED_TERMS: i64 = 64;
/// A table of more entries than this is gathered, which narrow elements would only slow.
const SHUFFLED_ENTRIES: i64 = 256;

primitive! {
    /// Gives each array of integers that the function allocates the narrowest type that its values are sure
    /// to fit. More of them then fit a vector, and a cache. It is refused if there is none to narrow.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<u8, 9, 64>, y: &mut Buffer<u8, 64>) {
    ///         let sums = compute([64], |j| (0..9).map(|i| x[[i, j]] as u32).sum::<u32>());
    ///         y.compute(|j| (sums[j] / 9) as u8);
    ///     }",
    /// )?);
    /// s.narrow_temporaries()?;
    /// assert!(s.to_string().contains("alloc::<u16>([64])"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn narrow_temporaries();
    static NARROW_TEMPORARIES = ("NarrowTemporaries", narrow_temporaries).names_function();
}

fn narrow_temporaries(step: &mut Step) -> Result<()> {
    let buffers = narrowed(&step.func);
    if buffers.is_empty() {
        return Err(refuse(
            "no temporary of integers is known to fit a narrower type",
            "convert its values with `as`",
        ));
    }
    step.func.body = Narrow(buffers).stmt(&step.func.body);
    Ok(())
}

/// The temporaries that can be narrower, and what they become.
pub(crate) fn narrowed(func: &PrimFunc) -> FxHashMap<Buffer, Buffer> {
    let is_wide = |it: &&Buffer| it.elem.is_int() && it.elem.bytes() > 1 && it.rank() > 0;
    let (mut survey, mut wide) = (Survey::default(), Vec::new());
    func.body.visit(|stmt| match stmt.kind() {
        StmtKind::Alloc(buffer) => wide.extend(Some(buffer).filter(is_wide)),
        StmtKind::Block(block) => wide.extend(block.allocs.iter().filter(is_wide)),
        _ => {}
    });
    if wide.is_empty() {
        return FxHashMap::default();
    }
    survey
        .stores
        .extend(wide.iter().map(|&it| (it, Vec::new())));
    survey.stmt(&func.body, &mut Vec::new());
    let narrower = |buffer: &Buffer| {
        use Scalar::*;
        let span = survey
            .stores
            .contains_key(buffer)
            .then(|| survey.of_buffer(buffer))?;
        let elem = [U8, I8, U16, I16, U32, I32]
            .into_iter()
            .find(|&it| span.fits(it))?;
        (elem.bytes() < buffer.elem.bytes())
            .then(|| (buffer.clone(), buffer.with(|info| info.elem = elem)))
    };
    wide.into_iter().filter_map(narrower).collect()
}

/// One way in which the elements of a temporary get their values.
#[derive(Clone)]
enum Source<'a> {
    Store(&'a Store),
    /// A start, a term, and the variables that it is summed over, with their extents.
    Sum(&'a Expr, Expr, Vec<(&'a Var, i64)>),
}

#[derive(Default)]
struct Survey<'a> {
    /// Of the temporaries that nothing reaches but loads and stores.
    stores: FxHashMap<&'a Buffer, Vec<Source<'a>>>,
    lets: FxHashMap<&'a Var, &'a Expr>,
    spans: FxHashMap<Buffer, Span>,
    /// The values of names, and of the variables of the sum in hand.
    values: FxHashMap<Var, Span>,
}

impl<'a> Survey<'a> {
    /// `around` are the loops directly around `stmt`.
    fn stmt(&mut self, stmt: &'a Stmt, around: &mut Vec<&'a Loop>) {
        stmt.for_each_expr(|expr| expr.visit(|node| self.drop_unsuitable(node)));
        match stmt.kind() {
            StmtKind::For(inner) => {
                around.push(inner);
                return crate::stack::with_stack(|| self.stmt(&inner.body, around));
            }
            StmtKind::Let(var, value) => _ = self.lets.insert(var, value),
            StmtKind::Store(store) => self.add(&store.buffer, Source::Store(store)),
            StmtKind::Block(block) => {
                (block.matches.iter()).for_each(|view| _ = self.stores.remove(&view.source.buffer));
                if let Some((buffer, sum)) = sum_in(block, around) {
                    block.body.visit_exprs(|node| self.drop_unsuitable(node));
                    block
                        .init
                        .iter()
                        .for_each(|it| it.visit_exprs(|node| self.drop_unsuitable(node)));
                    return self.add(buffer, sum);
                }
            }
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child, &mut Vec::new()));
    }

    fn add(&mut self, buffer: &Buffer, source: Source<'a>) {
        self.stores
            .get_mut(buffer)
            .into_iter()
            .for_each(|it| it.push(source.clone()));
    }

    /// Forgets a temporary that `node` passes on, or gathers from.
    fn drop_unsuitable(&mut self, node: &Expr) {
        match node.kind() {
            ExprKind::Load(load) => {
                let is_small =
                    (load.buffer.const_shape()).is_some_and(|it| product(it) <= SHUFFLED_ENTRIES);
                if node.lanes() > 1 || !is_small && !load.indices.iter().all(Expr::is_index) {
                    self.stores.remove(&load.buffer);
                }
            }
            ExprKind::Data(_) | ExprKind::AddressOf(..) | ExprKind::Call(_) => {
                self.stores.retain(|buffer, _| !node.names_buffer(buffer))
            }
            _ => {}
        }
    }

    fn of_buffer(&mut self, buffer: &Buffer) -> Span {
        let all = Span::of(buffer.elem);
        if let Some(&known) = self.spans.get(buffer) {
            return known;
        }
        let Some(sources) = self.stores.get(buffer).cloned() else {
            return all;
        };
        // One that is made from itself may be anything. Names are bounded afresh, outside any sum.
        self.spans.insert(buffer.clone(), all);
        let outer = std::mem::take(&mut self.values);
        let each = sources.iter().map(|source| match source {
            Source::Store(store) => self.of(&store.value),
            Source::Sum(start, term, steps) => self.of(start).plus(self.of_sum(term, steps)),
        });
        let span = each.fold(Span::point(0), Span::union).wrapped(buffer.elem);
        self.values = outer;
        self.spans.insert(buffer.clone(), span);
        span
    }

    /// What any of the terms may add up to.
    fn of_sum(&mut self, term: &Expr, steps: &[(&Var, i64)]) -> Span {
        let (count, zero) = (product(steps.iter().map(|it| it.1)), Span::point(0));
        if count > COUNTED_TERMS {
            let total = self.of(term).union(zero).times(Span::point(count.into()));
            return total
                .filter(|_| count < i32::MAX.into())
                .unwrap_or(Span::of(Scalar::U64).negated());
        }
        (0..count).fold(zero, |total, mut nth| {
            for &(var, extent) in steps {
                self.values
                    .insert(var.clone(), Span::point((nth % extent).into()));
                nth /= extent;
            }
            total.plus(self.of(term).union(zero))
        })
    }

    fn of(&mut self, expr: &Expr) -> Span {
        expr.descend(|| match expr.kind() {
            ExprKind::Var(var) => match (self.values.get(var), self.lets.get(var)) {
                (Some(&known), _) => known,
                (_, Some(&value)) if !value.is_index() => {
                    let span = self.of(value);
                    *self.values.entry(var.clone()).or_insert(span)
                }
                _ => Span::of(expr.scalar()),
            },
            ExprKind::Load(load) => self
                .of_element(load)
                .unwrap_or_else(|| self.of_buffer(&load.buffer)),
            _ => {
                let operands = Vec::from_iter(expr.operands().into_iter().map(|it| self.of(it)));
                Span::of_expr(expr, &operands)
            }
        })
    }

    /// The span of a known element of a table that is filled with constants, one by one.
    fn of_element(&mut self, load: &Load) -> Option<Span> {
        let place = Vec::from_iter(load.indices.iter().map(|it| self.of(it)));
        let sources =
            (self.stores.get(&load.buffer)).filter(|it| it.len() as i64 <= COUNTED_TERMS)?;
        sources.iter().try_fold(Span::point(0), |span, source| {
            let Source::Store(store) = source else {
                return None;
            };
            let may_be = |(index, at): (&Expr, &Span)| {
                index
                    .as_int()
                    .is_none_or(|index| Span::point(index.into()).is_within(*at))
            };
            let value = Span::point(store.value.as_number()?.to_int());
            let is_there = store.indices.iter().zip(&place).all(may_be);
            Some(if is_there { span.union(value) } else { span })
        })
    }
}

/// The buffer that `block` sums into, if the innermost loops `around` it are just its reduction axes.
fn sum_in<'a>(block: &'a Block, around: &[&'a Loop]) -> Option<(&'a Buffer, Source<'a>)> {
    let (start, store) = (block.init.as_ref()?.as_store()?, block.body.as_store()?);
    let sum = Update::of(store).filter(|it| it.op == Combiner::Sum)?;
    let axes = Vec::from_iter(block.reduce_axes());
    let loops = &around[around.len().checked_sub(axes.len())?..];
    let step = |(axis, inner): (&&'a Axis, &&Loop)| {
        let is_whole = axis.value.as_var() == Some(&inner.var)
            && axis.domain == inner.range
            && inner.range.min.as_int() == Some(0)
            && inner.kind == LoopKind::Serial;
        Some((
            &axis.var,
            inner
                .range
                .extent
                .as_int()
                .filter(|&it| is_whole && it > 0)?,
        ))
    };
    let steps: Vec<_> = axes.iter().zip(loops).map(step).collect::<Option<_>>()?;
    let is_fixed = |index: &Expr| {
        let position = super::tile_copy::in_loops(index, block);
        position.is_index() && !loops.iter().any(|inner| position.uses_var(&inner.var))
    };
    let is_plain = block.predicate.is_none()
        && start.mask.is_none()
        && (&start.buffer, &start.indices) == (&store.buffer, &store.indices)
        && store.indices.iter().all(is_fixed);
    is_plain.then_some((&store.buffer, Source::Sum(&start.value, sum.term, steps)))
}

struct Narrow(FxHashMap<Buffer, Buffer>);

impl Rewriter for Narrow {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr.as_load() {
            Some(_) => self.walk_expr(expr).cast(expr.scalar()),
            None => self.walk_expr(expr),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let Some((store, buffer)) =
            (stmt.as_store()).and_then(|it| Some((it, self.0.get(&it.buffer)?.clone())))
        else {
            return self.walk_stmt(stmt);
        };
        let indices = Vec::from_iter(store.indices.iter().map(|it| self.expr(it)));
        // A sum stays one, so that it can still be taken in any order.
        let value = match Update::of(store).filter(|it| it.op == Combiner::Sum) {
            Some(sum) => buffer.load(&indices) + self.expr(&sum.term).cast(buffer.elem),
            None => self.expr(&store.value).cast(buffer.elem),
        };
        let mask = store.mask.as_ref().map(|it| self.expr(it));
        Stmt::from(crate::updated!(Store {
            buffer,
            indices,
            value,
            mask,
            ..store.clone()
        }))
        .at_line(stmt.line())
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.0.get(buffer).unwrap_or(buffer).clone()
    }
}
