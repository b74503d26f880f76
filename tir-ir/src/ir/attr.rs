//! Annotations on functions, loops and blocks.

use std::collections::BTreeMap;

use super::Expr;

/// Annotations by key. They are hints: none of them changes what a program computes.
pub type Attrs = BTreeMap<String, Attr>;

/// The value of an annotation.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Attr {
    /// A flag.
    Bool(bool),
    /// An integer.
    Int(i64),
    /// A float.
    Float(f64),
    /// A scalar constant that states its type, such as `2_i64` or TVM's `T.bool(True)`.
    Typed(Expr),
    /// Any text.
    Str(String),
    /// A list of values.
    List(Vec<Attr>),
    /// Values by key.
    Map(Attrs),
}

impl Attr {
    /// The integer, or a flag as 0 or 1.
    pub fn as_int(&self) -> Option<i64> {
        match *self {
            Self::Bool(flag) => Some(flag.into()),
            Self::Int(value) => Some(value),
            Self::Typed(ref value) => value.as_int().or(value.as_bool().map(i64::from)),
            _ => None,
        }
    }

    /// The text.
    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Str(text) => Some(text),
            _ => None,
        }
    }

    /// The list.
    pub fn as_list(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }
}

macro_rules! conversions {
    ($($variant:ident($from:ty)),+) => {$(
        impl From<$from> for Attr {
            fn from(value: $from) -> Self {
                Self::$variant(value.into())
            }
        }
    )+};
}
conversions!(Bool(bool), Int(i64), Float(f64), Str(&str), Str(String));

impl<T: Into<Self>> From<Vec<T>> for Attr {
    fn from(items: Vec<T>) -> Self {
        Self::List(items.into_iter().map(Into::into).collect())
    }
}
