//! The layouts of arrays, tuples and structs of numbers, as Rust has chosen them.
//!
//! A kernel sees only numbers. Each number or array of numbers in such a type is a *leaf*, and
//! its place comes from `offset_of!` and `size_of`, so it is right whatever the front end assumed.

use std::mem::offset_of;

use tir_core::ir::Scalar;
use tir_core::limits;

use super::Element;

/// A number, or an array, a tuple or a struct of them.
///
/// # Safety
/// Its leaves are where `LAYOUT` says, and are all that it holds. Any values of them make a value of it.
#[diagnostic::on_unimplemented(
    message = "a kernel cannot hold a `{Self}`",
    note = "it holds numbers, and arrays, tuples and structs of them; a struct is declared inside `tir!`",
    note = "for `Complex`, turn on the feature `num-complex`"
)]
pub unsafe trait Composite: Sized + Send + Sync {
    /// Where its numbers are.
    const LAYOUT: &'static Layout;
}

/// Where the numbers of a [`Composite`] are.
pub struct Layout {
    /// In bytes.
    size: usize,
    contents: Contents,
}

enum Contents {
    Number(Scalar),
    Array(&'static Layout, usize),
    /// Each with its offset in bytes.
    Fields(&'static [(usize, &'static Layout)]),
}

/// The numbers of one field, throughout the arrays that it is in.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub elem: Scalar,
    /// Of the first, in bytes.
    pub offset: usize,
    pub rank: usize,
    /// The length and the stride in bytes of each array, outermost first.
    pub axes: [(usize, usize); limits::RANK],
}

impl Layout {
    const fn new<T>(contents: Contents) -> Self {
        let size = size_of::<T>();
        Self { size, contents }
    }

    /// That of a tuple or a struct whose fields are at these offsets.
    pub const fn of_fields<T>(fields: &'static [(usize, &'static Self)]) -> Self {
        Self::new::<T>(Contents::Fields(fields))
    }

    /// That of the field which `_pick` borrows.
    pub const fn of_field<T, F: Composite>(_pick: fn(&T) -> &F) -> &'static Self {
        F::LAYOUT
    }

    /// The leaf at this position, or else how far past the last one that is.
    pub(super) const fn leaf(&self, mut position: usize) -> Result<Leaf, usize> {
        match self.contents {
            Contents::Number(_) if position > 0 => Err(position - 1),
            Contents::Number(elem) => Ok(Leaf {
                elem,
                offset: 0,
                rank: 0,
                axes: [(0, 0); limits::RANK],
            }),
            Contents::Array(item, length) => match item.leaf(position) {
                Ok(mut leaf) => {
                    let mut axis = leaf.rank;
                    while axis > 0 {
                        leaf.axes[axis] = leaf.axes[axis - 1];
                        axis -= 1;
                    }
                    (leaf.axes[0], leaf.rank) = ((length, item.size), leaf.rank + 1);
                    Ok(leaf)
                }
                beyond => beyond,
            },
            Contents::Fields(mut fields) => {
                while let [(offset, field), rest @ ..] = fields {
                    match field.leaf(position) {
                        Ok(leaf) => {
                            let offset = *offset + leaf.offset;
                            return Ok(Leaf { offset, ..leaf });
                        }
                        Err(beyond) => (position, fields) = (beyond, rest),
                    }
                }
                Err(position)
            }
        }
    }

    /// Whether its fields are in order with no padding, and all their bytes are valid as numbers of
    /// the type `elem`. If it is `written`, they must stay valid too.
    pub(super) const fn can_be_seen_as(&self, elem: Scalar, written: bool) -> bool {
        match self.contents {
            Contents::Number(own) => {
                let (is_bool, as_bool) =
                    (matches!(own, Scalar::Bool), matches!(elem, Scalar::Bool));
                is_bool == as_bool || is_bool && !written
            }
            Contents::Array(item, _) => item.can_be_seen_as(elem, written),
            Contents::Fields(mut fields) => {
                let mut end = 0;
                while let [(offset, field), rest @ ..] = fields {
                    if *offset != end || !field.can_be_seen_as(elem, written) {
                        return false;
                    }
                    (end, fields) = (end + field.size, rest);
                }
                end == self.size
            }
        }
    }
}

/// A value in which every number is zero, for a kernel to write its result to.
#[inline(always)]
pub fn zeroed<C: Composite>() -> C {
    // SAFETY: zero is a value of every type of number.
    unsafe { std::mem::zeroed() }
}

// SAFETY: an element is one number of that type.
unsafe impl<T: Element> Composite for T {
    const LAYOUT: &'static Layout = &Layout::new::<T>(Contents::Number(T::SCALAR));
}

// SAFETY: the items of an array follow one another.
unsafe impl<T: Composite, const N: usize> Composite for [T; N] {
    const LAYOUT: &'static Layout = &Layout::new::<Self>(Contents::Array(T::LAYOUT, N));
}

macro_rules! tuples {
    ([$($done:tt)*]) => {};
    ([$($at:tt $item:ident)*] $next_at:tt $next:ident $($rest:tt)*) => {
        // SAFETY: these are all its items, at the offsets that Rust gives.
        unsafe impl<$($item: Composite,)* $next: Composite> Composite for ($($item,)* $next,) {
            const LAYOUT: &'static Layout = &Layout::of_fields::<Self>(&[
                $((offset_of!(Self, $at), $item::LAYOUT),)*
                (offset_of!(Self, $next_at), $next::LAYOUT),
            ]);
        }
        tuples!([$($at $item)* $next_at $next] $($rest)*);
    };
}
tuples!([] 0 A 1 B 2 C 3 D 4 E 5 F 6 G 7 H 8 I 9 J 10 K 11 L);

/// Makes a struct a [`Composite`]. It compiles only if it is given every field once.
#[macro_export]
macro_rules! composite {
    ([$($generics:tt)*] $ty:ty [$($bounds:tt)*] { $($field:tt)+ }) => {
        // SAFETY: the pattern shows that these are all its fields. Their offsets and types are Rust's,
        // and each can be borrowed, so it is aligned.
        unsafe impl<$($generics)*> $crate::Composite for $ty $($bounds)* {
            const LAYOUT: &'static $crate::Layout = {
                let _: fn(&Self) = |Self { $($field: _),+ }| ();
                &$crate::Layout::of_fields::<Self>(&[$((
                    ::core::mem::offset_of!(Self, $field),
                    $crate::Layout::of_field(|whole: &Self| &whole.$field),
                )),+])
            };
        }
    };
}

#[cfg(feature = "num-complex")]
composite!([T: Composite] num_complex::Complex<T> [] { re im });
