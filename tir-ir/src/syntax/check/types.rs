//! Types as they are written.

use syn::{GenericArgument, PathArguments, Type};

use super::{At, Checked, Checker, Class, Ty, Typed, Value, advise, name_of, refuse};
use crate::ext::*;
use crate::ir::{DType, Expr, Scalar};
use crate::limits;
use crate::syntax::rules::is_negative;

const NUMBER_TYPES: &str =
    "the types are `bool`, `i8` to `i64`, `u8` to `u64`, `f16`, `bf16`, `f32` and `f64`";

/// The type of a buffer parameter or a matched buffer.
pub(super) struct BufferType {
    pub elem: Scalar,
    /// None for a Rust slice, whose length has no name.
    pub shape: Option<Vec<Expr>>,
    pub mutable: bool,
}

pub(super) fn bare_type(mut ty: &Type) -> &Type {
    while let Type::Paren(syn::TypeParen { elem, .. }) | Type::Group(syn::TypeGroup { elem, .. }) =
        ty
    {
        ty = elem;
    }
    ty
}

/// The last name in the path of a type, with its generic arguments.
pub(super) fn type_name(ty: &Type) -> Option<(String, Vec<&GenericArgument>)> {
    let Type::Path(syn::TypePath { qself: None, path }) = bare_type(ty) else {
        return None;
    };
    let last = path.segments.last()?;
    Some((name_of(&last.ident), generic_arguments(&last.arguments)))
}

fn is_ordering(ty: &Type) -> bool {
    type_name(ty).is_some_and(|(name, _)| name == "Ordering")
}

pub(super) fn generic_arguments(arguments: &PathArguments) -> Vec<&GenericArgument> {
    match arguments {
        PathArguments::AngleBracketed(list) => list.args.iter().collect(),
        _ => Vec::new(),
    }
}

impl Checker<'_, '_> {
    /// The number type that is called `name`.
    pub(super) fn named_type(&self, name: &str) -> Option<Ty> {
        let outer = self.items.source.outer_types().count();
        let visible = self.frame.as_ref().map_or(usize::MAX, |_| outer);
        let mut params = self.type_args.iter().take(visible);
        let param = params.find(|(own, _)| own == name).map(|(_, ty)| *ty);
        if let Some(ty) = self.type_in_frame(name) {
            return ty;
        }
        param
            .or(Scalar::from_name(name))
            .or((name == "isize").then_some(Scalar::I64))
            .map(Into::into)
            .or((name == "usize").then_some(Ty::Usize))
    }

    /// How the IR holds a [`Checker::written_type`].
    pub(super) fn number_type(&self, ty: &Type) -> Checked<Scalar> {
        Ok(self
            .memo
            .types
            .guess(self.written_type(ty)?, self.index_type))
    }

    pub(super) fn written_type(&self, ty: &Type) -> Checked<Ty> {
        let name = type_name(ty).map(|(name, _)| name).unwrap_or_default();
        match self.named_type(&name) {
            Some(ty) => Ok(ty),
            None if self.scope.get(&name).is_some() => advise(
                ty,
                format!("`{name}` is a size, not a type"),
                format!(
                    "a generic type needs a bound: `{name}: Float`, `{name}: Integer` or `{name}: Numeric`"
                ),
            ),
            None => advise(
                ty,
                "this is not a type of number",
                match name.as_str() {
                    "Vec" => {
                        "a kernel takes a `Vec` as `&[f32]`, and gives one by writing to a `&mut [f32]`"
                    }
                    "Option" => {
                        "pass a `bool` beside the value: only a helper takes an `Option`, and no buffer holds one"
                    }
                    "Ordering" => "only a helper gives an `Ordering`: test it with `is_lt`, say",
                    _ if matches!(bare_type(ty), Type::Slice(_)) => {
                        "a slice is passed by reference, as in `&[f32]`"
                    }
                    "u128" | "i128" => "split it into two `u64`s, or use `f64`",
                    _ if name.starts_with(char::is_uppercase)
                        && self.struct_named(&name).is_none() =>
                    {
                        "a struct, or an alias of anything but a number, is declared inside `tir!`, or comes from another by a `use` inside the macro"
                    }
                    _ => NUMBER_TYPES,
                },
            ),
        }
    }

    /// A number, a `Simd` vector, or a handle.
    pub(super) fn value_type(&mut self, ty: &Type) -> Checked<DType> {
        match type_name(ty) {
            Some((name, args)) if name == "Simd" => match args[..] {
                [GenericArgument::Type(elem), GenericArgument::Const(lanes)] => {
                    Ok(self.number_type(elem)?.x(self.lanes(lanes)?))
                }
                _ => advise(
                    ty,
                    "a vector has an element type and a number of lanes",
                    "write `Simd<f32, 8>`",
                ),
            },
            Some((name, _)) if name == "Handle" => Ok(Scalar::Handle.into()),
            _ if matches!(bare_type(ty), Type::Ptr(_)) => Ok(Scalar::Handle.into()),
            _ => self.number_type(ty).map(Into::into),
        }
    }

    /// What `ty` points to, if it is a pointer.
    pub(super) fn pointee(&self, ty: &Type) -> Checked<Option<Scalar>> {
        match bare_type(ty) {
            Type::Ptr(pointer) => self.number_type(&pointer.elem).map(Some),
            _ => Ok(None),
        }
    }

    pub(super) fn lanes(&mut self, expr: &syn::Expr) -> Checked<u16> {
        let lanes = self.integer(expr, "a number of lanes")?.expr.as_int();
        let lanes = lanes.and_then(|lanes| u16::try_from(lanes).ok());
        let valid = lanes.filter(|lanes| (2..=limits::LANES).contains(lanes));
        valid.ok_or_else(|| {
            refuse(
                expr,
                format!(
                    "the number of lanes is a literal from 2 to {}",
                    limits::LANES
                ),
            )
        })
    }

    /// The type in `name::<type>(…)`.
    pub(super) fn turbofish(&mut self, args: &[&GenericArgument]) -> Checked<Option<DType>> {
        match args {
            [] | [GenericArgument::Type(Type::Infer(_))] => Ok(None),
            [GenericArgument::Type(ty)] => self.value_type(ty).map(Some),
            [.., last] => Err(refuse(last, "expected one type")),
        }
    }

    /// `&Buffer<f32, M, N>`, `&mut [f32]` or `&[f32; 4]`; None if `ty` is no kind of buffer.
    pub(super) fn buffer_type(&mut self, ty: &Type) -> Checked<Option<BufferType>> {
        let Type::Reference(reference) = bare_type(ty) else {
            return match type_name(ty) {
                Some((name, _)) if name == "Buffer" => advise(
                    ty,
                    "a buffer is passed by reference",
                    "write `&Buffer<…>` for an input, or `&mut Buffer<…>` for an output",
                ),
                _ => Ok(None),
            };
        };
        let Some(elem) = super::generics::element_of(&reference.elem) else {
            return match type_name(&reference.elem) {
                Some((name, _)) if name == "Buffer" => advise(
                    ty,
                    "a buffer needs an element type",
                    "write `Buffer<f32, M, N>`",
                ),
                _ => advise(
                    ty,
                    "a kernel borrows only buffers, arrays, tuples and its own structs",
                    "write `&Buffer<f32, N>`, or pass a number by value",
                ),
            };
        };
        let is_vector = type_name(elem).is_some_and(|(name, _)| name == "Vec");
        if is_vector || matches!(bare_type(elem), Type::Reference(_)) {
            return advise(
                elem,
                "the elements of a buffer lie together, so they cannot be `Vec`s or references",
                "take rows as `&Buffer<f32, M, N>` or `&[[f32; N]]`, or as one slice and its width",
            );
        }
        Ok(Some(BufferType {
            elem: self.number_type(elem)?,
            shape: self.dimensions(&reference.elem)?,
            mutable: reference.mutability.is_some(),
        }))
    }

    /// Those of an array or a `Buffer`. A slice's length has no name.
    pub(super) fn dimensions(&mut self, ty: &Type) -> Checked<Option<Vec<Expr>>> {
        match (bare_type(ty), type_name(ty)) {
            (Type::Array(array), _) => Ok(Some(vec![self.length(&array.len)?])),
            (_, Some((name, args))) if name != "Vec" => {
                (args.iter().skip(1).map(|dim| self.dimension(dim)))
                    .collect::<Checked<_>>()
                    .map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn dimension(&mut self, dim: &GenericArgument) -> Checked<Expr> {
        match dim {
            GenericArgument::Const(expr) => self.length(expr),
            GenericArgument::Type(ty) if let Type::Path(path) = bare_type(ty) => {
                let value = self.path(&path.path)?;
                let length = self.integer_in(&super::Operand { value, at: ty }, "a dimension")?;
                self.possible_length(length.expr, ty)
            }
            _ => advise(
                dim,
                "this is not a dimension",
                "write a size, a literal, or an expression in braces such as `{ N - 2 }`",
            ),
        }
    }

    pub(super) fn length(&mut self, expr: &syn::Expr) -> Checked<Expr> {
        let length = self.extent(expr)?;
        self.possible_length(length, expr)
    }

    /// `length`, unless no dimension can be that long.
    pub(super) fn possible_length(&self, length: Expr, at: At) -> Checked<Expr> {
        if is_negative(&length) && !self.defers_checks {
            let message = format!("a dimension cannot be {length}");
            return advise(
                at,
                message,
                "write a length of 0 or more, or name a size, as in `<N>`",
            );
        }
        Ok(length)
    }

    /// An integer in the layout of a buffer.
    pub(super) fn extent(&mut self, expr: &syn::Expr) -> Checked<Expr> {
        self.pure(expr, |this| this.integer(expr, "a dimension"))
            .map(|extent| extent.expr)
    }

    /// Checks `value` against the type that is written for it.
    pub(super) fn ascribe(&mut self, value: &Value, ty: &Type, at: At) -> Checked<()> {
        match (bare_type(ty), value, value.as_view()) {
            (Type::Infer(_), ..) | (_, Value::Never, _) => Ok(()),
            _ if self.is_any_type(ty) => Ok(()),
            (Type::ImplTrait(_), Value::Sequence(_) | Value::Callable(_), _) => Ok(()),
            _ if is_ordering(ty) && !self.is_composite(ty) => {
                let order = self.scalar_in(value.clone(), at)?;
                self.expect(&order, Scalar::I8, at)
            }
            (Type::Tuple(types), Value::Tuple(items), _) if types.elems.len() == items.len() => {
                items
                    .iter()
                    .zip(&types.elems)
                    .try_for_each(|(item, ty)| self.ascribe(item, ty, at))
            }
            (Type::Reference(syn::TypeReference { elem, .. }), ..) => self.ascribe(value, elem, at),
            _ if let Some(payload) = super::option::payload_type(ty) => {
                self.ascribe_option(value, payload, at)
            }
            (_, _, Some(view))
                if view.rank() == 1
                    && type_name(ty).is_some_and(|(name, _)| name == "Vec")
                    && let Some(item) = super::generics::element_of(ty) =>
            {
                self.ascribe(&Value::Place(view.element([0])), item, at)
            }
            (Type::Tuple(_), _, Some(view)) if view.is_record() => {
                self.ascribe(&view.contents(), ty, at)
            }
            (Type::Path(_) | Type::Array(_), ..)
                if self.is_composite(ty)
                    && !self.is_any_type(super::parameters::dimensions(ty).1)
                    && value
                        .as_view()
                        .is_none_or(|it| it.is_array || it.rank() == 0) =>
            {
                let shape = self.written_shape(ty)?;
                self.expect_shape(value, &shape, at)
            }
            (_, _, Some(view)) if view.elements.is_some() => {
                let rank = type_name(ty).map_or(1, |(_, args)| args.len().saturating_sub(1));
                let view = if rank > view.rank() {
                    view.unnested()
                } else {
                    view.clone()
                };
                match super::generics::element_of(ty).filter(|_| rank == view.rank()) {
                    Some(elem) => {
                        self.ascribe(&Value::Place(view.element(vec![0; rank])), elem, at)
                    }
                    None => Err(refuse(
                        ty,
                        format!("this type does not fit {}", value.description()),
                    )),
                }
            }
            (
                Type::Array(syn::TypeArray { elem, .. }) | Type::Slice(syn::TypeSlice { elem, .. }),
                _,
                Some(view),
            ) if view.rank() > 0 => self.ascribe(&Value::Place(view.element([0])), elem, at),
            (_, _, Some(view)) if view.indices().iter().all(|index| index.lanes() == 1) => {
                let elem = match type_name(ty) {
                    Some((name, args)) if name == "Buffer" && args.len() == view.rank() + 1 => {
                        match args[0] {
                            GenericArgument::Type(elem) => self.written_type(elem)?,
                            _ => return Err(refuse(ty, "a buffer needs an element type")),
                        }
                    }
                    _ if view.rank() == 0 => self.written_type(ty)?,
                    _ => {
                        return Err(refuse(
                            ty,
                            format!("this type does not fit {}", value.description()),
                        ));
                    }
                };
                self.expect(
                    &Typed::new(view.buffer.load(view.indices()), view.ty),
                    elem,
                    at,
                )
            }
            (Type::Tuple(_), ..) => Err(refuse(
                ty,
                format!("this type does not fit {}", value.description()),
            )),
            _ => {
                let (dtype, value) = (self.value_type(ty)?, self.scalar_in(value.clone(), at)?);
                self.expect(
                    &value,
                    self.written_type(ty).unwrap_or(dtype.scalar.into()),
                    at,
                )?;
                self.expect_lanes(&value, dtype.lanes, at)
            }
        }
    }

    /// `value` with the type that has been [ascribed](Checker::ascribe) to it.
    pub(super) fn restated(&self, value: Value, ty: Option<&Type>) -> Value {
        match (value, ty.map(bare_type)) {
            (Value::Scalar(typed), Some(ty)) if let Ok(ty) = self.written_type(ty) => {
                Typed { ty, ..typed }.into()
            }
            (Value::Tuple(items), Some(Type::Tuple(types))) => {
                let items = items.into_iter().zip(&types.elems);
                Value::Tuple(
                    items
                        .map(|(item, ty)| self.restated(item, Some(ty)))
                        .collect(),
                )
            }
            (value, _) => value,
        }
    }

    /// `value as ty`.
    pub(super) fn convert(&mut self, value: &Typed, ty: Ty, at: At) -> Checked<Typed> {
        self.expect_class(value, Class::Element, "`as`", at)?;
        let (from, to) = (self.scalar_of(value.ty), self.scalar_of(ty));
        self.note_beyond_rust(from.is_half() || to.is_half());
        let source = match self.widened_loop_var(&value.expr) {
            Some(var) if to == Scalar::I64 => return Ok(Typed::new(var, ty)),
            _ if to.is_float() && self.may_be_large(value)
                || ty == Ty::Usize && from.is_float() =>
            {
                value.expr.cast(Scalar::U64)
            }
            _ => value.expr.clone(),
        };
        let expr = if from == to { source } else { cast(source, to) };
        Ok(Typed::new(expr, ty))
    }
}

/// The type that is written `ty`, and that the IR holds as `scalar`.
pub(super) fn stated(ty: &Type, scalar: impl Into<Ty>) -> Ty {
    match type_name(ty) {
        Some((name, _)) if name == "usize" => Ty::Usize,
        _ => scalar.into(),
    }
}

/// The type of the elements of the buffer that is written `ty`, which the IR holds as `scalar`.
pub(super) fn stated_element(ty: &Type, scalar: impl Into<Ty>) -> Ty {
    match bare_type(ty) {
        Type::Reference(buffer) => stated(super::parameters::dimensions(&buffer.elem).1, scalar),
        _ => scalar.into(),
    }
}

/// A cast that stays one, even of a constant or to the same type.
pub(super) fn cast(value: Expr, to: Scalar) -> Expr {
    let dtype = value.dtype().with_scalar(to);
    Expr::new(crate::ir::ExprKind::Cast(value), dtype)
}
