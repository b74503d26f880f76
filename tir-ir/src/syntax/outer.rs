//! The constants that the front end cannot see. Each is a variable of the module until it is loaded.

use half::{bf16, f16};
use proc_macro2::TokenStream;

use crate::ir::Number;

/// What one of a module's constants stands for.
#[derive(Clone)]
pub struct Outer {
    /// An expression that says so in the kernel's own names.
    pub(super) written: TokenStream,
    /// How Rust finds its value.
    pub value: OuterValue,
}

/// Where the value of an [`Outer`] is from.
#[derive(Clone)]
pub enum OuterValue {
    /// This expression, in the Rust around the macro.
    Number(TokenStream),
    /// The length of a table there, along this axis.
    Length(TokenStream, usize),
    /// All the entries of a table there, which has this many dimensions, each `as` a type if there is one.
    Entries(TokenStream, usize, Option<TokenStream>),
    /// The caller, who names this `const` generic.
    Generic(syn::Ident),
    /// This expression, which gives an [`Outside`] from the Rust around another block.
    Imported(TokenStream),
}

/// The value of a constant that Rust knows.
#[derive(Clone, Debug)]
pub enum Outside {
    /// One number.
    Number(Number),
    /// The entries of a table, row by row.
    Table(Vec<Number>),
}

/// A Rust constant that a kernel can use as a `T`.
#[diagnostic::on_unimplemented(
    message = "this constant is a `{Self}`, but the kernel uses it as a `{T}`",
    label = "convert it with `as`",
    note = "`tir!` cannot see a constant's type, and infers it from its use"
)]
pub trait Constant<T> {
    /// Its value.
    fn number(self) -> Number;
}

/// An entry of a Rust table that a kernel can use as a `T`.
#[diagnostic::on_unimplemented(
    message = "this table holds `{Self}`, but the kernel uses its entries as `{T}`",
    label = "convert the entry with `as`, or state the table's type",
    note = "`tir!` cannot see a table's type, and infers it from its use; state it inside the macro, as in `const TABLE: [{Self}];`"
)]
pub trait TableEntry<T> {
    /// Its value.
    fn number(self) -> Number;
}

/// An entry that Rust is to convert with `as`, which takes no half-precision number.
pub struct Converted<T>(pub T);

/// What a [`Converted`] has unless it has a method of its own, which comes first.
pub trait AsItIs<T> {
    /// The entry.
    fn widened(self) -> T;
}

impl<T> AsItIs<T> for Converted<T> {
    fn widened(self) -> T {
        self.0
    }
}

impl Converted<f16> {
    /// The same value.
    pub fn widened(self) -> f32 {
        self.0.into()
    }
}

impl Converted<bf16> {
    /// The same value.
    pub fn widened(self) -> f32 {
        self.0.into()
    }
}

macro_rules! conversions {
    ($name:ident: $($($from:ty),+ => $to:ty;)+) => {$($(
        #[diagnostic::do_not_recommend]
        impl $name<$to> for $from {
            fn number(self) -> Number {
                (self as $to).into()
            }
        }
    )+)+};
}
conversions! {
    Constant:
    i8, i16, i32, i64, isize, u8, u16, u32, u64, usize => i64;
    f32, f64 => f64;
    bool => bool; i8 => i8; i16 => i16; i32 => i32; u8 => u8; u16 => u16; u32 => u32; u64 => u64;
    f16 => f16; bf16 => bf16; f32 => f32;
}
// Arithmetic on entries must wrap and round as their own type does.
conversions! {
    TableEntry:
    i64, isize, usize => i64;
    bool => bool; i8 => i8; i16 => i16; i32 => i32; u8 => u8; u16 => u16; u32 => u32; u64 => u64;
    f16 => f16; bf16 => bf16; f32 => f32; f64 => f64;
}
