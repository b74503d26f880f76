//! Buffers whose elements are arrays, tuples or structs.
//!
//! ```text
//! points: &[Point]   =>   a view of `points_len` elements, of which that at `i` is
//!                         Point { x: points[[i, 0]], y: points[[i, 1]] }
//! ```
//!
//! Such a view has a buffer that never reaches the IR, and only gives it a shape. So it is indexed,
//! sliced and iterated as any other is. Its [`Elements`] say where the numbers of each element lie.

use std::rc::Rc;

use super::shape::Shape;
use super::view::Pick;
use super::{At, Checked, Checker, Operand, Ty, Value, View, attributes};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Scalar, Scope, Stmt, Var};
use crate::syntax::stage::stage;

pub(super) struct Elements {
    pub shape: Shape,
    /// One for each dimension of the view's buffer.
    indices: Vec<Var>,
    /// The places of the element at `indices`. Only the picks of their views mention those.
    places: Value,
}

/// The dimensions around a value, each with the variable that stands for its index.
pub(super) type Around = [(Var, Expr)];

pub(super) fn with_indices(dims: &[Expr]) -> Vec<(Var, Expr)> {
    let index = |dim: &Expr| (Var::index("i"), dim.clone());
    dims.iter().map(index).collect()
}

/// Gives the place of a number, or of an array of numbers, from its name, its type, the dimensions
/// around it and its length.
pub(super) type Leaves<'a> = &'a mut dyn FnMut(&str, Ty, &Around, Option<&Expr>) -> Value;

/// Makes the buffer of a leaf, from its name, its type and its dimensions.
type Allocator<'a, C> = &'a mut dyn FnMut(&mut C, &str, Scalar, Vec<Expr>) -> Buffer;

/// The places of a value of type `shape`, whose leaves each have a buffer of their own.
pub(super) fn places(name: &str, shape: &Shape, around: &Around, leaf: Leaves) -> Value {
    match shape {
        Shape::Number(ty) => leaf(name, *ty, around, None),
        Shape::Array(item, length) if let Shape::Number(ty) = **item => {
            leaf(name, ty, around, Some(length))
        }
        Shape::Array(item, length) => {
            let inner = [around, &with_indices(std::slice::from_ref(length))].concat();
            let items = View::of_elements(name, item, &inner, places(name, item, &inner, leaf));
            Value::Place(items.array_at(around))
        }
        _ => {
            let field = |(own, shape)| places(&format!("{name}_{own}"), shape, around, leaf);
            shape.holding(shape.fields().into_iter().map(field).collect())
        }
    }
}

/// The dimensions of the buffer that holds a leaf.
pub(super) fn leaf_dimensions(around: &Around, length: Option<&Expr>) -> Vec<Expr> {
    let dims = around.iter().map(|(_, dim)| dim).chain(length);
    dims.cloned().collect()
}

/// The place of a leaf that has all of `buffer`.
pub(super) fn leaf_place(buffer: Buffer, ty: Ty, around: &Around) -> Value {
    Value::Place(View::whole(buffer, ty).array_at(around))
}

impl View {
    /// All of a buffer in which the element at the indices of `dims` has these `places`.
    pub(super) fn of_elements(name: &str, shape: &Shape, dims: &Around, places: Value) -> Self {
        let buffer = Buffer::new(name, Scalar::Void, leaf_dimensions(dims, None));
        let elements = Elements {
            shape: shape.clone(),
            indices: dims.iter().map(|(index, _)| index.clone()).collect(),
            places,
        };
        Self {
            elements: Some(Rc::new(elements)),
            ..Self::whole(buffer, Scalar::Void.into())
        }
    }

    /// What is left at the indices of `around`, which is a number or an array.
    pub(super) fn array_at(&self, around: &Around) -> Self {
        let view = self.element(around.iter().map(|(index, _)| index));
        Self {
            is_array: view.rank() == 1,
            ..view
        }
    }

    /// The type of its elements.
    pub(super) fn item_shape(&self) -> Shape {
        (self.elements.as_ref()).map_or(Shape::Number(self.ty), |it| it.shape.clone())
    }

    /// Whether it is one tuple or struct.
    pub(super) fn is_record(&self) -> bool {
        self.elements.is_some() && self.rank() == 0
    }

    /// The place of the one element that it picks, or those of its fields.
    pub(super) fn contents(&self) -> Value {
        match &self.elements {
            Some(elements) if self.rank() == 0 => {
                self.moved_here(&elements.places, &elements.indices)
            }
            _ => Value::Place(self.clone()),
        }
    }

    fn moved_here(&self, places: &Value, variables: &[Var]) -> Value {
        let Value::Place(place) = places else {
            return (places.clone()).map_parts(|part| self.moved_here(&part, variables));
        };
        let indices = self.indices();
        let index = |node: &Expr| {
            let at = variables.iter().position(|it| node.as_var() == Some(it))?;
            Some(indices[at].clone())
        };
        let moved = |expr: &Expr| {
            index(expr)
                .unwrap_or_else(|| expr.replace(&mut |it| Some(index(it)?.cast(Scalar::I64))))
        };
        let mut place = place.clone();
        place.read_only = self.read_only.or(place.read_only);
        for pick in &mut place.picks {
            match pick {
                Pick::At(index) | Pick::Span(Range { min: index, .. }) => *index = moved(index),
            }
        }
        Value::Place(place)
    }

    /// The same numbers as a buffer with more dimensions, if its elements are arrays that have one
    /// to themselves. Otherwise it stays as it is.
    pub(super) fn unnested(&self) -> Self {
        let Some(elements) = self.elements.as_ref().filter(|_| self.remap.is_none()) else {
            return self.clone();
        };
        match &elements.places {
            Value::Place(inner) if inner.buffer.rank() == self.picks.len() + 1 => {
                let (last, outer) = inner.picks.split_last().expect("an array has a dimension");
                let is_own = |(pick, index): (&Pick, &Var)| matches!(pick, Pick::At(at) if at.as_var() == Some(index));
                if !outer.iter().zip(&elements.indices).all(is_own) {
                    return self.clone();
                }
                let view = Self {
                    picks: self.picks.iter().chain([last]).cloned().collect(),
                    read_only: self.read_only,
                    is_array: false,
                    ..inner.clone()
                };
                view.unnested()
            }
            _ => self.clone(),
        }
    }

    /// The buffers of the IR that hold its numbers.
    pub(super) fn storage(&self) -> Vec<Buffer> {
        match &self.elements {
            None => vec![self.buffer.clone()],
            Some(elements) => (elements.places.leaves().into_iter())
                .filter_map(Value::as_view)
                .flat_map(Self::storage)
                .collect(),
        }
    }
}

impl Checker<'_, '_> {
    /// The places of the fields, if `value` is the place of a tuple or a struct, or refers to one.
    pub(super) fn opened(&mut self, value: Value, at: At) -> Checked<Value> {
        match value.as_view() {
            Some(view) if view.is_record() => {
                self.check_bounds(view, at)?;
                self.check_read_in_formula(view, at)?;
                Ok(self.frozen(view).contents())
            }
            _ => Ok(value),
        }
    }

    /// A new buffer of `shape`s, for whose leaves `allocate` makes a buffer each.
    pub(super) fn buffer_of(
        &mut self,
        name: &str,
        shape: &Shape,
        dims: &[Expr],
        allocate: Allocator<Self>,
    ) -> View {
        let dims = with_indices(dims);
        let places = self.places_of(name, shape, &dims, allocate);
        View::of_elements(name, shape, &dims, places)
    }

    pub(super) fn places_of(
        &mut self,
        name: &str,
        shape: &Shape,
        around: &Around,
        allocate: Allocator<Self>,
    ) -> Value {
        places(name, shape, around, &mut |name, ty, around, length| {
            let (elem, dims) = (self.scalar_of(ty), leaf_dimensions(around, length));
            leaf_place(allocate(self, name, elem, dims), ty, around)
        })
    }

    /// The array, tuple or struct in the turbofish of `call`, if it has one.
    pub(super) fn stated_item(&mut self, call: &syn::ExprCall) -> Checked<Option<Shape>> {
        match super::builtin::stated_arguments(call)[..] {
            [syn::GenericArgument::Type(ty)] if self.is_composite(ty) => {
                self.written_shape(ty).map(Some)
            }
            _ => Ok(None),
        }
    }

    /// A temporary of `item`s that starts as zeros. Each field has a buffer, so vectors need no shuffles.
    pub(super) fn allocated(
        &mut self,
        name: &str,
        item: &Shape,
        dims: &[Expr],
        attrs: &[syn::Attribute],
    ) -> Checked<View> {
        attributes::allow(attrs, &["scope"], "a buffer of arrays, tuples or structs")?;
        let scope = attributes::scope(attrs)?.unwrap_or(Scope::Global);
        Ok(
            self.buffer_of(name, item, dims, &mut |this, name, elem, dims| {
                let buffer = Buffer::new(name, elem, dims).with(|info| info.scope = scope);
                this.allocate(&buffer);
                buffer
            }),
        )
    }

    /// `view.method(args)`, if that differs from the method of a buffer of numbers.
    pub(super) fn elements_method(
        &mut self,
        view: &View,
        call: &syn::ExprMethodCall,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let (name, numbers) = (call.method.to_string(), view.unnested());
        let takes_all_indices = |formula: &Value| matches!(formula, Value::Callable(it) if matches!(&*it.syntax, syn::Expr::Closure(it) if it.inputs.len() == numbers.rank()));
        let is_of_numbers = match (name.as_str(), args) {
            ("dim", []) => view.rank() == 1,
            ("compute", [formula]) => takes_all_indices(&formula.value),
            ("fill", [value]) => !value.value.is_composite(),
            ("copy_from_slice" | "assign", [from]) => {
                (from.value.as_view()).is_some_and(|from| from.rank() > view.rank())
            }
            _ => false,
        };
        if is_of_numbers && numbers.elements.is_none() {
            return self.buffer_method(&numbers, call, args).map(Some);
        }
        let source = match (name.as_str(), args) {
            ("fill", [each]) => {
                let each = self.conformed(each.value.clone(), &view.item_shape(), each.at)?;
                Err(self.evaluated(each))
            }
            ("copy_from_slice" | "assign", [from]) if let Some(from) = from.value.as_view() => {
                Ok(self.of_equal_shape(view, from, call)?)
            }
            _ => return Ok(None),
        };
        let view = self.traversed(view);
        let loops = self.loops_over(&view.shape(), None)?;
        let element = |view: &View| Value::Place(view.element(loops.iter().map(|(var, _)| var)));
        let (stmts, ()) = self.capture(|this| {
            let value = source.as_ref().map_or_else(Value::clone, element);
            this.write(&element(&view), &call.receiver, value, &call.args)
        })?;
        let name = self.block_names.claim(&view.buffer.name);
        self.emit(stage(&name, &loops, &[], None, Stmt::seq(stmts)));
        Ok(Some(Value::UNIT))
    }

    /// New variables and local arrays for a value of type `shape`.
    pub(super) fn locals(&mut self, name: &str, shape: &Shape) -> Value {
        self.places_of(name, shape, &[], &mut |this, name, elem, dims| {
            let buffer = crate::syntax::rules::mutable_scalar(name, elem);
            let buffer = buffer.with(|info| info.shape = dims);
            this.emit(crate::ir::StmtKind::Alloc(buffer.clone()));
            buffer
        })
    }
}

/// A tuple or a struct of places as one place, which can be borrowed.
pub(super) fn as_one_place(value: &Value) -> Option<View> {
    let leaves = value.leaves();
    let is_place = |leaf: &&Value| matches!(leaf, Value::Place(_));
    let first = leaves.first()?.as_view()?;
    let shape = Shape::of(value).filter(|_| value.is_compound() && leaves.iter().all(is_place))?;
    Some(View {
        read_only: first.read_only,
        ..View::of_elements(&first.buffer.name, &shape, &[], value.clone())
    })
}
