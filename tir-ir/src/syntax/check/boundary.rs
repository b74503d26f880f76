//! Arrays, tuples and structs as the parameters and the result of a function.
//!
//! ```text
//! fn f(by: Offset, ps: &mut [Point]) -> (f32, usize)
//! fn f(by_x: f32, by_y: f32, ps: &mut Buffer<f32, ps_len, 2>, result_0: &mut Buffer<f32>, result_1: &mut Buffer<i64>)
//! ```
//!
//! Each becomes numbers and buffers of numbers, in the order of its fields. `layout` says which
//! buffers hold the elements of a slice.

use syn::{PatType, Type};

use super::attributes::{self, own_name};
use super::elements::{leaf_dimensions, leaf_place, places, with_indices};
use super::generics::element_of;
use super::layout::whole_places;
use super::shape::Shape;
use super::types::bare_type;
use super::view::Pick;
use super::{At, Checked, Checker, Typed, Value, View};
use crate::ir::{Buffer, Expr, Param, Range, Scalar, Var};

pub(super) const INPUT: &str = "it is an input: declare it with `&mut`";

/// How the written parameters and the result of a function became the parameters of its IR.
#[derive(Clone, Default)]
pub struct Boundary {
    /// For each written parameter, None if it is a number or a buffer of numbers.
    pub params: Vec<Option<Flattened>>,
    /// A result that is no number. Its buffers are the last parameters.
    pub result: Option<Flattened>,
}

/// The parameters that stand for an array, a tuple or a struct, or for a buffer of them.
#[derive(Clone)]
pub struct Flattened {
    /// Their positions among those of the IR.
    pub params: std::ops::Range<usize>,
    /// For a buffer, the type of its elements and its number of dimensions.
    pub buffer: Option<(Type, usize)>,
    /// Whether each sees whole elements as numbers of one type, rather than one of their fields.
    pub is_whole: bool,
}

/// The parameters of the IR for one that is written.
pub(super) type Declared = (Vec<Param>, Option<Flattened>);

fn parameter(buffer: &Buffer, mutable: bool) -> Param {
    let buffer = buffer.clone();
    Param::Buffer { buffer, mutable }
}

impl Checker<'_, '_> {
    /// Defines `param` as `identifier`, if it is or holds arrays, tuples or structs.
    pub(super) fn composite_param(
        &mut self,
        param: &PatType,
        ident: &syn::Ident,
        sizes: &mut Vec<Var>,
    ) -> Checked<Option<Declared>> {
        let (ty, mutable, element) = match bare_type(&param.ty) {
            Type::Reference(it) => (&*it.elem, it.mutability.is_some(), element_of(&it.elem)),
            other => (other, false, None),
        };
        let is_borrowed_number =
            matches!(bare_type(&param.ty), Type::Reference(_)) && self.written_type(ty).is_ok();
        if !self.is_composite(element.unwrap_or(ty)) && !is_borrowed_number {
            return Ok(None);
        }
        attributes::allow(&param.attrs, &["name"], "this parameter")?;
        let (identifier, name) = (self.unused_name(ident)?, own_name(&param.attrs, ident)?);
        let (shape, mut params) = (self.written_shape(element.unwrap_or(ty))?, Vec::new());
        let (value, buffer, is_whole) = match element {
            Some(element) => {
                let dims = match self.dimensions(ty)? {
                    Some(dims) => dims,
                    None => vec![self.slice_length(&name, sizes)],
                };
                let (view, is_whole) =
                    self.buffer_param(&name, &shape, &dims, mutable, &mut params);
                let view = View {
                    read_only: (!mutable).then_some(INPUT),
                    is_array: matches!(bare_type(ty), Type::Array(_)),
                    ..view
                };
                let buffer = Some((element.clone(), dims.len()));
                (Value::Reference(view), buffer, is_whole)
            }
            None if mutable => {
                let places = self.outputs(&name, &shape, &mut params);
                let view = match places {
                    Value::Place(number) if is_borrowed_number => number,
                    places => View::of_elements(&name, &shape, &[], places),
                };
                (Value::Reference(view), None, false)
            }
            None => (self.inputs(&name, &shape, &mut params), None, false),
        };
        let buffers = params.iter().filter_map(Param::as_buffer);
        (self.unchanging).extend(buffers.filter(|_| !mutable).cloned());
        self.scope.define(identifier, value);
        let flattened = Flattened {
            params: 0..params.len(),
            buffer,
            is_whole,
        };
        Ok(Some((params, Some(flattened))))
    }

    /// A buffer of `shape`s, and whether its parameters see them whole.
    fn buffer_param(
        &mut self,
        name: &str,
        shape: &Shape,
        dims: &[Expr],
        mutable: bool,
        params: &mut Vec<Param>,
    ) -> (View, bool) {
        let Some(buffers) = shape.whole_buffers(name, dims, mutable) else {
            let view = self.buffer_of(name, shape, dims, &mut |_, name, elem, dims| {
                let buffer = Buffer::new(name, elem, dims);
                params.push(parameter(&buffer, mutable));
                buffer
            });
            return (view, false);
        };
        params.extend(buffers.iter().map(|buffer| parameter(buffer, mutable)));
        self.whole_elements.extend(buffers.iter().cloned());
        let dims = with_indices(dims);
        let places = whole_places(name, shape, &dims, &buffers);
        (View::of_elements(name, shape, &dims, places), true)
    }

    /// A value that the caller gives: a parameter for each number, and a buffer for what is in an array.
    fn inputs(&mut self, name: &str, shape: &Shape, params: &mut Vec<Param>) -> Value {
        let value = places(name, shape, &[], &mut |name, ty, around, length| {
            let (elem, dims) = (self.scalar_of(ty), leaf_dimensions(around, length));
            if dims.is_empty() {
                let var = Var::data(name, elem);
                params.push(Param::Scalar(var.clone()));
                return Typed::new(var.expr(), ty).into();
            }
            let buffer = Buffer::new(name, elem, dims);
            params.push(parameter(&buffer, false));
            leaf_place(buffer, ty, around)
        });
        read_only(value)
    }

    /// The places of a value that the caller lends.
    fn outputs(&mut self, name: &str, shape: &Shape, params: &mut Vec<Param>) -> Value {
        self.places_of(name, shape, &[], &mut |_, name, elem, dims| {
            let buffer = Buffer::new(name, elem, dims);
            params.push(parameter(&buffer, true));
            buffer
        })
    }

    /// Adds the outputs that take a result of the type `ty`.
    pub(super) fn composite_result(
        &mut self,
        ty: &Type,
        params: &mut Vec<Param>,
    ) -> Checked<Flattened> {
        let payload = super::option::payload_type(ty);
        let (shape, first) = (self.written_shape(payload.unwrap_or(ty))?, params.len());
        let flag =
            payload.map(|_| self.outputs("is_some", &Shape::Number(Scalar::Bool.into()), params));
        let places = self.outputs("result", &shape, params);
        let places = match flag {
            Some(flag) => super::option::Optional::of(flag, places),
            None => places,
        };
        self.results = Some((places, shape));
        Ok(Flattened {
            params: first..params.len(),
            buffer: None,
            is_whole: false,
        })
    }

    /// Writes `value` to the outputs for the result, if there are any, and gives what is left to return.
    pub(super) fn after_results(&mut self, value: Value, at: At) -> Checked<Value> {
        let Some((places, shape)) = self.results.clone() else {
            return Ok(value);
        };
        let value = match places {
            Value::Optional(_) => self.read(value, at)?,
            _ => self.conformed(value, &shape, at)?,
        };
        match value {
            Value::Never => Ok(Value::Never),
            value => self.write(&places, at, value, at).map(|()| Value::UNIT),
        }
    }

    /// Whether `view` lies within the elements of a parameter, where no buffer's end checks its indices.
    pub(super) fn is_within_elements(&self, view: &View) -> bool {
        !self.whole_elements.is_empty()
            && (view.storage().iter()).any(|it| self.whole_elements.contains(it))
    }

    /// Whether `pick` is proved to lie within `length`. A needless check would cost a formula its blocks.
    pub(super) fn is_surely_within(&mut self, pick: &Pick, length: &Expr) -> bool {
        let range = match pick {
            Pick::At(index) => Range::point(index),
            Pick::Span(range) => range.clone(),
        };
        let [min, extent] = [&range.min, &range.extent].map(|it| it.cast(Scalar::I64));
        !self.memo.types.is_settled
            || self.is_known(&Expr::all([
                min.ge(0),
                extent.ge(0),
                min.le(length - &extent),
            ]))
    }
}

fn read_only(value: Value) -> Value {
    match value {
        Value::Place(view) => Value::Place(View {
            read_only: Some("it is an input: take it by `&mut`, or as `mut name`"),
            ..view
        }),
        other => other.map_parts(read_only),
    }
}
