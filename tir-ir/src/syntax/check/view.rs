//! Places in memory: indexing, slicing, reading and writing.

use super::unsigned::saturated;
use super::{
    At, Checked, Checker, Class, Operand, Ty, Typed, Value, advise, bare, counted, refuse,
};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Region, Stmt, StmtKind, nest};
use crate::syntax::rules::{is_out_of_bounds, mutable_scalar, offset_by};

/// A buffer, a slice of it or one of its elements.
#[derive(Clone)]
pub(super) struct View {
    pub buffer: Buffer,
    /// One for each dimension of the buffer.
    pub picks: Vec<Pick>,
    pub ty: Ty,
    /// None if it may be written, and otherwise what to do about that.
    pub read_only: Option<&'static str>,
}

#[derive(Clone)]
pub(super) enum Pick {
    At(Expr),
    Span(Range),
}

impl View {
    pub(super) fn whole(buffer: Buffer, ty: Ty) -> Self {
        let picks = buffer
            .full_region()
            .ranges
            .into_iter()
            .map(Pick::Span)
            .collect();
        Self {
            buffer,
            picks,
            ty,
            read_only: None,
        }
    }

    pub(super) fn shape(&self) -> Vec<Expr> {
        let extent = |pick: &Pick| match pick {
            Pick::Span(range) => Some(range.extent.clone()),
            Pick::At(_) => None,
        };
        self.picks.iter().filter_map(extent).collect()
    }

    pub(super) fn rank(&self) -> usize {
        self.picks
            .iter()
            .filter(|pick| matches!(pick, Pick::Span(_)))
            .count()
    }

    pub(super) fn region(&self) -> Region {
        let range = |pick: &Pick| match pick {
            Pick::At(index) => Range::point(index),
            Pick::Span(range) => range.clone(),
        };
        Region {
            buffer: self.buffer.clone(),
            ranges: self.picks.iter().map(range).collect(),
        }
    }

    /// The indices into the buffer of its first element.
    pub(super) fn indices(&self) -> Vec<Expr> {
        let first = |pick: &Pick| match pick {
            Pick::At(index) | Pick::Span(Range { min: index, .. }) => index.clone(),
        };
        self.picks.iter().map(first).collect()
    }

    /// The part that `picks` choose in its leading dimensions.
    pub(super) fn narrowed(&self, picks: impl IntoIterator<Item = Pick>) -> Self {
        let (mut view, mut picks) = (self.clone(), picks.into_iter());
        for own in &mut view.picks {
            if let Pick::Span(Range { min, .. }) = own
                && let Some(pick) = picks.next()
            {
                *own = match pick {
                    Pick::At(index) => Pick::At(shifted(min, &index)),
                    Pick::Span(range) => {
                        Pick::Span(Range::new(shifted(min, &range.min), range.extent))
                    }
                };
            }
        }
        view
    }

    pub(super) fn element(&self, indices: impl IntoIterator<Item: Into<Expr>>) -> Self {
        self.narrowed(indices.into_iter().map(|index| Pick::At(index.into())))
    }

    /// How to write one of its elements.
    pub(super) fn example(&self) -> String {
        let names: Vec<String> = ('i'..='z').take(self.rank()).map(String::from).collect();
        match &names[..] {
            [only] => format!("{}[{only}]", self.buffer.name),
            _ => format!("{}[[{}]]", self.buffer.name, names.join(", ")),
        }
    }
}

/// `start + index`, without adding zero.
pub(super) fn shifted(start: &Expr, index: &Expr) -> Expr {
    match (start.as_int(), index.as_int()) {
        (Some(0), _) => index.clone(),
        (_, Some(offset)) => offset_by(start, offset),
        _ if index.scalar().is_signed() => start + index,
        _ => start + index.cast(crate::ir::Scalar::I64),
    }
}

impl Checker<'_, '_> {
    /// `base[index]`. In `base[i][j]`, the first index may leave dimensions for the second.
    pub(super) fn index(&mut self, expr: &syn::ExprIndex, is_partial: bool) -> Checked<View> {
        let base = match bare(&expr.expr) {
            syn::Expr::Index(inner) => {
                Value::Place(self.nested(inner, |this| this.index(inner, true))?)
            }
            other => self.eval(other)?,
        };
        let Some(view) = base.as_view() else {
            let help = "only buffers and local arrays have elements: pass a table as a `&Buffer` parameter";
            return advise(
                &expr.expr,
                format!("{} cannot be indexed", base.description()),
                help,
            );
        };
        let indices: Vec<&syn::Expr> = match bare(&expr.index) {
            syn::Expr::Array(list) => list.elems.iter().collect(),
            syn::Expr::Tuple(list) => list.elems.iter().collect(),
            single => vec![single],
        };
        let rank = view.rank();
        if indices.len() > rank || indices.len() < rank && !is_partial {
            let has = counted(rank, "dimension", "dimensions");
            let message = format!(
                "`{}` has {has}, but this gives {}",
                view.buffer.name,
                counted(indices.len(), "index", "indices")
            );
            return advise(&expr.index, message, format!("write `{}`", view.example()));
        }
        let mut picks = self.picks(&indices, &view.shape())?;
        self.stay_within(view, &mut picks);
        Ok(view.narrowed(picks))
    }

    /// The element of a one-dimensional `view` at `index`.
    pub(super) fn checked_element(&mut self, view: &View, index: Expr) -> View {
        let mut picks = [Pick::At(index)];
        self.stay_within(view, &mut picks);
        view.narrowed(picks)
    }

    fn picks(&mut self, indices: &[&syn::Expr], shape: &[Expr]) -> Checked<Vec<Pick>> {
        let as_range = |index: &'_ syn::Expr| matches!(bare(index), syn::Expr::Range(_));
        let mut points = self
            .operands(indices.iter().copied().filter(|index| !as_range(index)))?
            .into_iter();
        let mut picks = Vec::new();
        for (&index, dim) in indices.iter().zip(shape) {
            if let syn::Expr::Range(range) = bare(index) {
                picks.push(Pick::Span(self.slice_range(range, dim)?));
            } else if let Some(point) = points.next() {
                picks.push(self.pick(point)?);
            }
        }
        Ok(picks)
    }

    fn pick(&mut self, Operand { value, at }: Operand) -> Checked<Pick> {
        if let Value::Sequence(sequence) = &value
            && let Some(range) = sequence.as_range()
        {
            return Ok(Pick::Span(range.clone()));
        }
        let index = self.scalar_in(value, at)?;
        self.expect_class(&index, Class::Integer, "an index", at)?;
        self.memo.types.note_counter(index.ty);
        let simpler = self
            .widened_loop_var(&index.expr)
            .or_else(|| saturated(&index.expr).filter(|_| index.ty == Ty::Usize));
        Ok(Pick::At(simpler.unwrap_or(index.expr)))
    }

    /// Checks that `picks` stay inside `view` where it is narrower than its buffer. Lowering sees
    /// to the edges of the buffer itself.
    fn stay_within(&mut self, view: &View, picks: &mut [Pick]) {
        let dims = view.picks.iter().zip(&view.buffer.shape);
        let spans = dims.filter_map(|(pick, dim)| match pick {
            Pick::Span(range) => Some((range, *range == Range::up_to(dim))),
            Pick::At(_) => None,
        });
        for ((span, _), pick) in spans.zip(picks).filter(|((_, is_whole), _)| !is_whole) {
            let wide = |index: &Expr| index.cast(crate::ir::Scalar::I64);
            let (first, last) = match pick {
                Pick::At(index) => {
                    *index = self.freeze(index);
                    (wide(index), wide(index))
                }
                Pick::Span(range) => {
                    *range = self.frozen_range(range);
                    (wide(&range.min), offset_by(&wide(&range.end()), -1))
                }
            };
            let length = wide(&span.extent);
            let message = format!(
                "index {{}} is outside a slice of `{}` of length {{}}",
                view.buffer.name
            );
            self.emit(Stmt::assert(
                first.ge(0).and(last.lt(&length)),
                message,
                vec![last, length],
            ));
        }
    }

    /// Requires that each slice of `view` lies inside its buffer, where it is not `excused`.
    fn check_slices(&mut self, view: &mut View, excused: impl Fn(&Range) -> Option<Expr>) {
        for (pick, dim) in view.picks.iter_mut().zip(&view.buffer.shape) {
            let wide = |index: &Expr| index.cast(crate::ir::Scalar::I64);
            let fits = |range: &Range| {
                let (min, extent) = (wide(&range.min), wide(&range.extent));
                let fits = Expr::all([min.ge(0), extent.ge(0), extent.le(wide(dim) - &min)]);
                excused(range).map_or(fits.clone(), |excuse| excuse.or(fits))
            };
            if let Pick::Span(range) = pick
                && *range != Range::up_to(dim)
                && !self.in_pure
                && !self.is_known(&fits(range))
            {
                *range = self.frozen_range(range);
                let message = format!(
                    "the slice {{}}..{{}} is outside `{}`, of length {{}}",
                    view.buffer.name
                );
                let values = vec![wide(&range.min), wide(&range.end()), wide(dim)];
                self.emit(Stmt::assert(fits(range), message, values));
            }
        }
    }

    /// `view`, ready for a loop over its elements. If it has any, they are checked where they are used.
    pub(super) fn traversed(&mut self, view: &View) -> View {
        let mut view = self.frozen(view);
        let is_a_size = |len: &Expr| len.is_index() && self.is_natural(len);
        let are_sizes = view.shape().iter().all(is_a_size);
        // A statement would cost a formula its blocks.
        if self.formula.is_none() && !are_sizes {
            self.check_slices(&mut view, |range| Some(range.extent.gt(0)));
        }
        view
    }

    /// How many elements `view` has. A slice must lie inside its buffer, though none is read.
    pub(super) fn checked_length(&mut self, view: &View) -> Expr {
        let mut view = view.clone();
        self.check_slices(&mut view, |_| None);
        let length = view.shape().into_iter().reduce(|a, b| a * b);
        let length = length.unwrap_or(1.into());
        self.lengths.insert(length.clone());
        length
    }

    pub(super) fn frozen_range(&mut self, range: &Range) -> Range {
        Range::new(self.freeze(&range.min), self.freeze(&range.extent))
    }

    /// `view` with its indices evaluated, so that it stays where it is.
    pub(super) fn frozen(&mut self, view: &View) -> View {
        let mut view = view.clone();
        for pick in &mut view.picks {
            match pick {
                Pick::At(index) => *index = self.freeze(index),
                Pick::Span(range) => *range = self.frozen_range(range),
            }
        }
        view
    }

    pub(super) fn place(&mut self, expr: &syn::Expr) -> Checked<View> {
        let value = self.eval(expr)?;
        match value.as_view() {
            Some(view) => Ok(view.clone()),
            None => Err(refuse(
                expr,
                format!(
                    "expected a buffer or a part of one, found {}",
                    value.description()
                ),
            )),
        }
    }

    pub(super) fn element_place(&mut self, expr: &syn::Expr) -> Checked<View> {
        match self.place(expr)? {
            view if view.rank() == 0 => Ok(view),
            view => advise(
                expr,
                "expected one element",
                format!("write `{}`", view.example()),
            ),
        }
    }

    pub(super) fn load(&mut self, element: &View, at: At) -> Checked<Typed> {
        self.check_bounds(element, at)?;
        self.check_read_in_formula(element, at)?;
        let line = (element.buffer.rank() > 0).then(|| self.line_of(at));
        let expr = (element.buffer.load(element.indices())).at_line(line.flatten());
        self.check_assigned(element, at)?;
        Ok(Typed::new(expr, element.ty))
    }

    /// The statement that writes `value` to `element`.
    pub(super) fn store(
        &mut self,
        element: &View,
        place: At,
        value: &Typed,
        at: At,
    ) -> Checked<Stmt> {
        self.check_writable(element, place)?;
        self.check_bounds(element, place)?;
        let indices = element.indices();
        self.expect(value, element.ty, at)?;
        self.expect_lanes(
            value,
            indices.iter().map(Expr::lanes).max().unwrap_or(1),
            at,
        )?;
        self.note_assigned(element);
        Ok(element.buffer.store(indices, value.expr.clone()))
    }

    pub(super) fn check_writable(&mut self, view: &View, at: At) -> Checked<()> {
        self.writes += 1;
        match view.read_only {
            Some(help) => advise(
                at,
                format!("cannot write to `{}`, which is read-only", view.buffer.name),
                help,
            ),
            None => self.check_write_in_formula(view, at),
        }
    }

    fn check_bounds(&self, element: &View, at: At) -> Checked<()> {
        // Under a condition, the access may never happen.
        let dims = element
            .indices()
            .into_iter()
            .zip(&element.buffer.shape)
            .filter(|_| !self.in_branch && !self.defers_checks);
        for (axis, (index, dim)) in dims.enumerate() {
            if is_out_of_bounds(&index, dim) {
                let name = &element.buffer.name;
                let message = format!(
                    "index {index} is out of bounds: dimension {axis} of `{name}` has length {dim}"
                );
                return advise(
                    at,
                    message,
                    format!(
                        "the indices are `0..{dim}`, so the last is `{}`",
                        offset_by(dim, -1)
                    ),
                );
            }
        }
        Ok(())
    }

    /// A new `let mut` scalar, with no value yet.
    pub(super) fn variable(&mut self, name: &str, ty: Ty) -> View {
        let buffer = mutable_scalar(name, self.scalar_of(ty));

        self.emit(StmtKind::Alloc(buffer.clone()));
        View::whole(buffer, ty)
    }

    /// `[a, b, c]` or `[value; length]`, nested to any depth.
    pub(super) fn array(&mut self, expr: &syn::Expr) -> Checked<View> {
        let mut entries = Vec::new();
        let shape = self.array_entries(expr, &mut Vec::new(), &mut entries)?;
        let Some(first) = entries.first().map(|entry| entry.value.clone()) else {
            return advise(
                expr,
                "an array needs at least one element",
                "write `alloc::<f32>([0])` for an empty buffer",
            );
        };
        self.expect_class(&first, Class::Element, "an array", expr)?;
        let elem = self.scalar_of(first.ty);
        let buffer = mutable_scalar(&self.subject, elem).with(|info| info.shape = shape);
        self.emit(StmtKind::Alloc(buffer.clone()));

        let view = View::whole(buffer, first.ty);
        for Entry {
            indices,
            repeats,
            value,
            at,
        } in entries
        {
            let store = self.store(&view.element(indices), at, &value, at)?;
            self.emit(nest(&repeats, store).duplicate());
        }
        Ok(view)
    }

    /// Collects the values in `expr`, which lies at `path`, and gives its shape.
    fn array_entries<'e>(
        &mut self,
        expr: &'e syn::Expr,
        path: &mut Vec<(Expr, Option<Range>)>,
        entries: &mut Vec<Entry<'e>>,
    ) -> Checked<Vec<Expr>> {
        let (length, items): (Expr, Vec<_>) = match bare(expr) {
            syn::Expr::Array(list) => {
                let items = list
                    .elems
                    .iter()
                    .zip(0..)
                    .map(|(item, at)| (item, (Expr::from(at), None)));
                ((list.elems.len() as i64).into(), items.collect())
            }
            syn::Expr::Repeat(repeat) => {
                let length = self.integer(&repeat.len, "a length")?.expr;
                let length = self.freeze(&length.cast(crate::ir::Scalar::I64));
                let step = (
                    crate::ir::Var::index("i").into(),
                    Some(Range::up_to(&length)),
                );
                (length, vec![(&*repeat.expr, step)])
            }
            _ => {
                let value = self.scalar(expr)?;
                let value = value.with(self.freeze(&value.expr));
                let repeats = path
                    .iter()
                    .filter_map(|(index, range)| Some((index.as_var()?.clone(), range.clone()?)));
                let indices = path.iter().map(|(index, _)| index.clone()).collect();
                entries.push(Entry {
                    indices,
                    repeats: repeats.collect(),
                    value,
                    at: expr,
                });
                return Ok(Vec::new());
            }
        };
        let mut inner: Option<Vec<Expr>> = None;
        for (item, step) in items {
            path.push(step);
            let shape = self.nested(item, |this| this.array_entries(item, path, entries))?;
            path.pop();
            if *inner.get_or_insert_with(|| shape.clone()) != shape {
                return Err(refuse(
                    item,
                    "the rows of an array must all have the same length",
                ));
            }
        }
        Ok([length]
            .into_iter()
            .chain(inner.unwrap_or_default())
            .collect())
    }
}

/// A value in an array expression, and where it goes.
struct Entry<'e> {
    indices: Vec<Expr>,
    repeats: crate::syntax::stage::Loops,
    value: Typed,
    at: At<'e>,
}
