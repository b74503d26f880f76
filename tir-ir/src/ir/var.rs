//! Variables.

use std::fmt;
use std::sync::Arc;

use easy_ext::ext;

use super::{DType, Expr, Scalar, Scope, fresh_id, identified_by_id};
use crate::SourceLine;

/// What a variable holds, which decides whether arithmetic on it is exact.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum VarKind {
    /// A size, a loop variable or a block axis. See [`Expr::is_index`].
    Index,
    /// Any other value. Arithmetic on it wraps.
    Data,
    /// A handle to elements of this type in this scope.
    Pointer(Scalar, Scope),
}

/// An immutable variable. Two are equal only if one is a clone of the other, whatever their names.
#[derive(Clone)]
pub struct Var(pub(super) Arc<VarInfo>);

#[derive(Clone)]
pub(super) struct VarInfo {
    pub id: u64,
    pub name: String,
    pub line: Option<SourceLine>,
    pub dtype: DType,
    pub kind: VarKind,
}

identified_by_id!(Var);

impl Var {
    /// A new variable.
    pub fn new(name: impl Into<String>, dtype: impl Into<DType>, kind: VarKind) -> Self {
        Self(Arc::new(VarInfo {
            id: fresh_id(),
            name: name.into(),
            line: None,
            dtype: dtype.into(),
            kind,
        }))
    }

    /// A new `i64` size, loop variable or block axis.
    pub fn index(name: impl Into<String>) -> Self {
        Self::new(name, Scalar::I64, VarKind::Index)
    }

    /// A new parameter or `let` variable.
    pub fn data(name: impl Into<String>, dtype: impl Into<DType>) -> Self {
        Self::new(name, dtype, VarKind::Data)
    }

    /// A new variable of the same type and kind.
    #[must_use]
    pub fn renamed(&self, name: impl Into<String>) -> Self {
        Self(Arc::new(VarInfo {
            id: fresh_id(),
            name: name.into(),
            ..*self.0
        }))
    }

    /// A hint for printing; it need not be unique.
    pub fn name(&self) -> &str {
        &self.0.name
    }

    /// Its type.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// What it holds.
    pub fn kind(&self) -> VarKind {
        self.0.kind
    }

    /// Its value, as an expression.
    pub fn expr(&self) -> Expr {
        self.into()
    }
}

/// What only the compiler needs of [`Var`].
#[ext(VarExt)]
pub impl Var
where
    Self: Sized,
{
    /// A new variable of the same name and kind.
    fn retyped(&self, dtype: impl Into<DType>) -> Self {
        Self(Arc::new(VarInfo {
            id: fresh_id(),
            name: self.name().into(),
            dtype: dtype.into(),
            ..*self.0
        }))
    }

    /// Its identity. Later variables have greater ones.
    fn id(&self) -> u64 {
        self.0.id
    }
}

impl fmt::Debug for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}#{}", self.name(), self.id())
    }
}

impl fmt::Display for Var {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
