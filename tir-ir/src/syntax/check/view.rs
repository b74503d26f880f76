//! Places in memory: indexing, slicing, reading and writing.

use super::unsigned::saturated;
use super::{
    At, Checked, Checker, Class, Operand, Ty, Typed, Value, advise, bare, counted, refuse,
};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Region, Stmt, StmtKind};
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
    /// Whether it is an array, which is a value, rather than a slice or a buffer.
    pub is_array: bool,
    /// Where the numbers of its elements lie, unless those are numbers themselves.
    pub elements: Option<std::rc::Rc<super::elements::Elements>>,
    /// The dimensions that `picks` are of, if they are not those of the buffer.
    pub remap: Option<std::rc::Rc<super::axes::Remap>>,
    /// Whether its slices have been checked to lie inside the buffer.
    pub is_inside: bool,
}

#[derive(Clone, PartialEq)]
pub(super) enum Pick {
    At(Expr),
    Span(Range),
}

impl View {
    /// The array of the lanes of a variable that holds a vector.
    fn lanes(&self) -> Option<Self> {
        let lanes = self
            .buffer
            .const_shape()?
            .pop()
            .and_then(|it| u16::try_from(it).ok())?;
        let is_all = lanes > 1 && self.picks == [Pick::At(Expr::ramp(0.into(), 1.into(), lanes))];
        is_all.then(|| Self {
            read_only: self.read_only,
            ..Self::whole(self.buffer.clone(), self.ty)
        })
    }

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
            is_array: false,
            elements: None,
            remap: None,
            is_inside: false,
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

    /// The lengths that its picks choose within.
    pub(super) fn dims(&self) -> &[Expr] {
        self.remap
            .as_ref()
            .map_or(&self.buffer.shape, |remap| &remap.shape)
    }

    /// Whether it is all of its buffer, as that is declared.
    pub(super) fn is_whole(&self) -> bool {
        self.remap.is_none() && self.region() == self.buffer.full_region()
    }

    /// Whether both are the same elements, with the same rights.
    pub(super) fn is_same(&self, other: &Self) -> bool {
        let remap = |view: &Self| view.remap.as_ref().map(std::rc::Rc::as_ptr);
        (
            &self.buffer,
            &self.picks,
            remap(self),
            self.read_only.is_some(),
        ) == (
            &other.buffer,
            &other.picks,
            remap(other),
            other.read_only.is_some(),
        )
    }

    /// A part of the buffer that holds it. Only a remapped view may not fill that.
    pub(super) fn region(&self) -> Region {
        if let Some(remap) = &self.remap {
            return self.as_region().as_ref().unwrap_or(&remap.base).region();
        }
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
        match &self.remap {
            Some(remap) => remap.element(self.first_indices()).indices(),
            None => self.first_indices(),
        }
    }

    /// The same, among its own [`View::dims`].
    pub(super) fn first_indices(&self) -> Vec<Expr> {
        let first = |pick: &Pick| match pick {
            Pick::At(index) | Pick::Span(Range { min: index, .. }) => index.clone(),
        };
        self.picks.iter().map(first).collect()
    }

    /// The part that `picks` choose in its leading dimensions.
    pub(super) fn narrowed(&self, picks: impl IntoIterator<Item = Pick>) -> Self {
        let mut picks = picks.into_iter();
        let view = self.picked(&mut picks);
        match view.is_record().then(|| view.contents()) {
            // An element that is an array takes the remaining picks.
            Some(Value::Place(array)) => array.narrowed(Vec::from_iter(picks)),
            _ => view,
        }
    }

    /// The same, with no look inside an element.
    pub(super) fn picked(&self, picks: &mut dyn Iterator<Item = Pick>) -> Self {
        let mut view = self.clone();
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
                view.is_array = false;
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
    /// The part of `view` that `expr` indexes. If that `is_partial`, it may leave out the last dimensions.
    pub(super) fn index_view(
        &mut self,
        view: &View,
        expr: &syn::ExprIndex,
        is_partial: bool,
    ) -> Checked<View> {
        let indices: Vec<&syn::Expr> = match bare(&expr.index) {
            syn::Expr::Array(list) => list.elems.iter().collect(),
            syn::Expr::Tuple(list) => list.elems.iter().collect(),
            single => vec![single],
        };
        self.note_beyond_rust(indices.len() > 1);
        let unnested =
            (indices.len() > view.rank()).then(|| view.lanes().unwrap_or_else(|| view.unnested()));
        let view = unnested.as_ref().unwrap_or(view);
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
        if let [Pick::At(index)] = &picks[..]
            && self.is_within_elements(view)
        {
            self.check_indices(&view.buffer.name, [index.clone()], &view.shape(), expr)?;
            self.check_culprit_in_field(view, index, expr)?;
        }
        self.stay_within(view, &mut picks, expr)?;
        Ok(view.narrowed(picks))
    }

    /// The element of `view` at `index`, which is an integer or a list of them.
    pub(super) fn checked_element(&mut self, view: &View, index: &Operand) -> Checked<View> {
        let indices = match &index.value {
            Value::Tuple(items) => items.clone(),
            list if let Some(list) = list.as_view().filter(|it| it.rank() == 1) => {
                let count = list.shape()[0]
                    .as_int()
                    .unwrap_or(0)
                    .min(crate::limits::RANK as i64 + 1);
                (0..count)
                    .map(|at| Value::Place(list.element([at])))
                    .collect()
            }
            single => vec![single.clone()],
        };
        let view = if indices.len() > view.rank() {
            view.unnested()
        } else {
            view.clone()
        };
        if indices.len() != view.rank() {
            let has = counted(view.rank(), "dimension", "dimensions");
            let given = counted(indices.len(), "index", "indices");
            let help = match view.rank() {
                1 => "write `x.swap(i, j)`",
                _ => {
                    "give each element's indices, as in `a.swap([i, j], [k, l])`; swap rows with `a.row_mut(i).swap_with_slice(a.row_mut(k))`"
                }
            };
            return advise(
                index.at,
                format!("`{}` has {has}, but this gives {given}", view.buffer.name),
                help,
            );
        }
        let mut picks = Vec::new();
        for value in indices {
            picks.push(Pick::At(
                self.integer_in(
                    &Operand {
                        value,
                        at: index.at,
                    },
                    "an index",
                )?
                .expr,
            ));
        }
        self.stay_within(&view, &mut picks, index.at)?;
        Ok(view.narrowed(picks))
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
        self.note_beyond_rust(self.memo.types.is_settled && matches!(index.ty, Ty::Known(_)));
        let simpler = self
            .widened_loop_var(&index.expr)
            .or_else(|| saturated(&index.expr).filter(|_| index.ty == Ty::Usize));
        Ok(Pick::At(simpler.unwrap_or(index.expr)))
    }

    /// Checks that `picks` stay inside `view` where it is narrower than its buffer. Lowering sees
    /// to the edges of the buffer itself.
    fn stay_within(&mut self, view: &View, picks: &mut [Pick], at: At) -> Checked<()> {
        if view.is_inside {
            return self.stay_inside(view, picks, at);
        }
        let dims = view.picks.iter().zip(&view.buffer.shape);
        let spans = dims.filter_map(|(pick, dim)| match pick {
            Pick::Span(range) => Some((range, *range == Range::up_to(dim))),
            Pick::At(_) => None,
        });
        for ((span, _), pick) in spans.zip(picks).filter(|((_, is_whole), _)| !is_whole) {
            let wide = |index: &Expr| index.cast(crate::ir::Scalar::I64);
            if self.is_within_elements(view) && self.is_surely_within(pick, &span.extent) {
                continue;
            }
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
        Ok(())
    }

    /// Requires that each slice of `view` lies inside its buffer, where it is not `excused`.
    pub(super) fn check_slices(
        &mut self,
        view: &mut View,
        excused: impl Fn(&Range) -> Option<Expr>,
    ) {
        if view.is_inside {
            return;
        }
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
            Some(view) => Ok(view.unnested()),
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
        if element.is_record() {
            return self.scalar_in(element.contents(), at);
        }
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
        if element.elements.is_some() || element.is_array {
            let shape = super::shape::Shape::of(&Value::Place(element.clone()));
            self.expect_shape(
                &value.clone().into(),
                &shape.unwrap_or(element.item_shape()),
                at,
            )?;
        }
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

    pub(super) fn check_bounds(&self, element: &View, at: At) -> Checked<()> {
        self.check_culprit(element, at)?;
        let buffer = &element.buffer;
        self.check_indices(&buffer.name, element.indices(), &buffer.shape, at)
    }

    fn check_indices(
        &self,
        name: &str,
        indices: impl IntoIterator<Item = Expr>,
        shape: &[Expr],
        at: At,
    ) -> Checked<()> {
        // Under a condition, the access may never happen.
        let dims =
            (indices.into_iter().zip(shape)).filter(|_| !self.in_branch && !self.defers_checks);
        for (axis, (index, dim)) in dims.enumerate() {
            if is_out_of_bounds(&index, dim) {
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

    /// The same for a value of any number of lanes. A vector is all of an array, at a vector of indices.
    pub(super) fn vector_variable(&mut self, name: &str, ty: Ty, lanes: u16) -> View {
        if lanes == 1 {
            return self.variable(name, ty);
        }
        let buffer = mutable_scalar(name, self.scalar_of(ty));
        let buffer = buffer.with(|info| info.shape = vec![i64::from(lanes).into()]);
        self.emit(StmtKind::Alloc(buffer.clone()));
        View::whole(buffer, ty).element([Expr::ramp(0.into(), 1.into(), lanes)])
    }
}
