//! Where the numbers of a struct lie in the caller's memory.
//!
//! ```text
//! struct Block { scale: f16, codes: [u8; 16] }     w[i].scale      =>   w_scale[[i, 0]]     of 9 `f16`s
//! w: &[Block]                                      w[i].codes[j]   =>   w_codes[[i, 2 + j]]  of 18 `u8`s
//! ```
//!
//! Elements without padding are seen whole, once for each type of number in them, so that every buffer
//! is dense and every stride a constant. Two such buffers share their bytes, which is sound only if
//! neither is written, and if every bit pattern is a value. Other elements have a buffer for each field.
//! The runtime checks the order and the sizes that are assumed here against those that Rust chose.

use super::elements::{Around, with_indices};
use super::shape::{Shape, constant_length};
use super::view::Pick;
use super::{Checked, Ty, Value, View, advise};
use crate::ir::{Buffer, Expr, Range, Scalar};

/// The alignment that a struct's `repr` asks for. Its fields are always in C's order.
pub(super) fn stated_alignment(syntax: &syn::ItemStruct) -> Checked<i64> {
    let mut alignment = 1;
    for attr in syntax.attrs.iter().filter(|it| it.path().is_ident("repr")) {
        let list = syn::punctuated::Punctuated::<syn::Meta, syn::Token![,]>::parse_terminated;
        for hint in attr.parse_args_with(list)? {
            match hint {
                syn::Meta::List(list) if list.path.is_ident("align") => {
                    alignment = list
                        .parse_args::<syn::LitInt>()?
                        .base10_parse::<u32>()?
                        .max(alignment);
                }
                _ if ["C", "transparent"]
                    .iter()
                    .any(|it| hint.path().is_ident(it)) => {}
                _ => {
                    return advise(
                        hint,
                        "a kernel needs the fields of a struct aligned and in order",
                        "write `#[repr(C)]`, and hold a number that is not aligned as its bytes",
                    );
                }
            }
        }
    }
    Ok(alignment.into())
}

fn scalar(ty: Ty) -> Scalar {
    ty.scalar().unwrap_or(Scalar::Void)
}

impl Shape {
    /// Its size and its alignment in bytes, if they are constants and it has no padding.
    fn packed(&self) -> Option<(i64, i64)> {
        let (fields, mut alignment) = match self {
            Self::Number(ty) => return Some([scalar(*ty).bytes() as i64; 2].into()),
            Self::Array(item, length) => {
                let ((size, alignment), length) = (item.packed()?, constant_length(length)?);
                return Some((size.checked_mul(length).filter(|it| *it > 0)?, alignment));
            }
            // Rust may sort the items of a tuple, but has no reason to if they are alike.
            Self::Tuple(items) => {
                let is_alike = |item: &Self| {
                    matches!(item, Self::Number(_)) && item.packed() == items[0].packed()
                };
                (items.iter().all(is_alike).then_some(items)?, 1)
            }
            Self::Struct(record, fields) => (fields, stated_alignment(&record.syntax).ok()?),
        };
        let mut size = 0_i64;
        for field in fields {
            let (own_size, own_alignment) = field.packed()?;
            size = size
                .checked_add(own_size)
                .filter(|_| size % own_alignment == 0)?;
            alignment = alignment.max(own_alignment);
        }
        (size % alignment == 0).then_some((size, alignment))
    }

    /// The name and the type of each number or array of numbers in a value called `name`.
    fn leaves(&self, name: &str) -> Vec<(String, Scalar)> {
        match self {
            Self::Number(ty) => vec![(name.into(), scalar(*ty))],
            Self::Array(item, _) => item.leaves(name),
            _ => (self.fields().into_iter())
                .flat_map(|(own, field)| field.leaves(&format!("{name}_{own}")))
                .collect(),
        }
    }

    /// A buffer for each type of number in elements of this type, if they can be seen whole.
    pub(super) fn whole_buffers(
        &self,
        name: &str,
        dims: &[Expr],
        mutable: bool,
    ) -> Option<Vec<Buffer>> {
        let ((size, _), leaves) = (self.packed()?, self.leaves(name));
        let buffer = |name: &str, elem: Scalar| {
            let last = Expr::from(size / elem.bytes() as i64);
            Buffer::new(name, elem, dims.iter().chain([&last]))
        };
        let mut buffers: Vec<Buffer> = Vec::new();
        for (name, elem) in &leaves {
            if !buffers.iter().any(|known| known.elem == *elem) {
                buffers.push(buffer(name, *elem));
            }
        }
        let is_any_bits = |it: &Buffer| it.elem.is_numeric() && Scalar::ELEMENTS.contains(&it.elem);
        match &buffers[..] {
            _ if leaves.len() == 1 => None,
            [only] => Some(vec![buffer(name, only.elem)]),
            _ => (!mutable && buffers.iter().all(is_any_bits)).then_some(buffers),
        }
    }
}

/// A place within an element that [`Shape::whole_buffers`] hold.
#[derive(Clone)]
struct Cursor<'a> {
    buffers: &'a [Buffer],
    /// The dimensions of the buffer, then those of the arrays that the place is in.
    around: Vec<(crate::ir::Var, Expr)>,
    /// In bytes, for each of those arrays.
    strides: Vec<i64>,
    offset: i64,
}

/// The places of the element at the indices of `dims`.
pub(super) fn whole_places(name: &str, shape: &Shape, dims: &Around, buffers: &[Buffer]) -> Value {
    let cursor = Cursor {
        buffers,
        around: dims.into(),
        strides: Vec::new(),
        offset: 0,
    };
    cursor.places(name, shape)
}

impl Cursor<'_> {
    fn places(&self, name: &str, shape: &Shape) -> Value {
        let size = |shape: &Shape| shape.packed().map_or(0, |(size, _)| size);
        match shape {
            Shape::Number(ty) => self.leaf(*ty, None),
            Shape::Array(item, length) if let Shape::Number(ty) = **item => {
                self.leaf(ty, Some(length))
            }
            Shape::Array(item, length) => {
                // No buffer ends where the array does. As a slice of a longer one, its indices are checked.
                let mut inner = self.clone();
                inner.around.extend(with_indices(&[length + 1]));
                inner.strides.push(size(item));
                let items = View::of_elements(name, item, &inner.around, inner.places(name, item));
                let items = items.array_at(&self.around);
                Value::Place(View {
                    is_array: true,
                    ..items.narrowed([Pick::Span(Range::up_to(length))])
                })
            }
            _ => {
                let mut next = self.clone();
                let field = |(own, field)| {
                    let places = next.places(&format!("{name}_{own}"), field);
                    next.offset += size(field);
                    places
                };
                shape.holding(shape.fields().into_iter().map(field).collect())
            }
        }
    }

    fn leaf(&self, ty: Ty, length: Option<&Expr>) -> Value {
        let buffer = (self.buffers.iter().find(|it| it.elem == scalar(ty)))
            .expect("each type of number has a buffer");
        let bytes = buffer.elem.bytes() as i64;
        let (outer, arrays) = self.around.split_at(buffer.rank() - 1);
        let steps = arrays.iter().zip(&self.strides);
        let start = steps.fold(
            Expr::from(self.offset / bytes),
            |start, ((index, _), stride)| super::view::shifted(&start, &(index * (stride / bytes))),
        );
        let last = match length {
            Some(length) => Pick::Span(Range::new(start, length)),
            None => Pick::At(start),
        };
        let picks = outer.iter().map(|(index, _)| Pick::At(index.expr()));
        Value::Place(View {
            is_array: length.is_some(),
            ..View::whole(buffer.clone(), ty).narrowed(picks.chain([last]))
        })
    }
}
