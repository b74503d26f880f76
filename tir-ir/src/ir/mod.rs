//! The intermediate representation.
//!
//! Constructors never simplify and never check: [`verify`] holds the contract.

mod attr;
mod block;
mod buffer;
mod build;
mod compare;
mod division;
pub(crate) mod evaluate;
mod expr;
mod func;
pub mod keys;
mod lines;
mod number;
mod ops;
mod redirect;
mod rewrite;
mod signature;
mod sizes;
mod stmt;
mod substitute;
mod tokens;
mod types;
mod typing;
mod var;
mod verify;
mod visit;

pub use attr::{Attr, Attrs};
pub use block::{Axis, AxisKind, Block, BlockId, MatchBuffer};
pub use buffer::{Buffer, BufferInfo, Range, Region, Scope};
pub use build::index_var;
pub use compare::{Difference, Structural, structural_equal, structural_hash};
pub use evaluate::{evaluate, evaluate_index};
pub use expr::mention;
pub use expr::{Arg, Call, Callee, Expr, ExprKind, Load};
pub use func::FloatOrder;
pub use func::{Module, Param, PrimFunc, TypeParam};
pub use number::{DivisionError, Number};
pub use ops::{BinaryOp, Builtin, GpuOp, Math, UnaryOp};
pub use redirect::Redirect;
pub use rewrite::Rewriter;
pub use signature::{ArrayShapes, Signature};
pub use stmt::{Assert, Dim, Loop, LoopKind, Stmt, StmtKind, Store, THREAD_AXES, ThreadAxis};
pub use stmt::{around, nest};
pub use substitute::Substitution;
pub use tokens::{decode, encode};
pub use types::{DType, Scalar, TypeBound};
pub use var::{Var, VarKind};
pub use verify::verify;
pub use visit::holds_return;

/// Declares an enum whose variants have a spelling, with `name`, `from_name` and `ALL`.
#[macro_export]
macro_rules! named_enum {
    ($(#[$meta:meta])* $name:ident { $($(#[$doc:meta])* $variant:ident = $text:literal,)+ }) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[non_exhaustive]
        pub enum $name {
            $(#[doc = concat!("`", $text, "`.")] $(#[$doc])* $variant,)+
        }

        impl $name {
            /// Every variant.
            pub const ALL: &[Self] = &[$(Self::$variant),+];

            /// How it is written.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $text,)+ }
            }

            /// The variant that is written `name`.
            pub fn from_name(name: &str) -> Option<Self> {
                Self::ALL.iter().copied().find(|variant| variant.name() == name)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str(self.name())
            }
        }
    };
}
use crate::named_enum;

/// Compares, orders and hashes a type by its `id()`.
macro_rules! identified_by_id {
    ($name:ident) => {
        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.id() == other.id()
            }
        }

        impl Eq for $name {}

        impl Ord for $name {
            fn cmp(&self, other: &Self) -> std::cmp::Ordering {
                self.id().cmp(&other.id())
            }
        }

        impl PartialOrd for $name {
            fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
                Some(self.cmp(other))
            }
        }

        impl std::hash::Hash for $name {
            fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
                state.write_u64(self.id());
            }
        }
    };
}
use identified_by_id;

/// A number that no other variable, buffer, block or handle has.
pub fn fresh_id() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering};
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed)
}

/// Struct update syntax for the IR's nodes, which `#[non_exhaustive]` denies to other crates.
///
/// ```
/// use tir_ir::ir::{Block, Stmt};
///
/// let old = Block::new("old", Stmt::empty());
/// let new = tir_ir::updated!(Block { name: "new".into(), ..old.clone() });
/// assert_eq!((new.id, &*new.name), (old.id, "new"));
/// ```
#[macro_export]
macro_rules! updated {
    ($ty:ident { $($field:ident $(: $value:expr)?,)+ ..$base:expr }) => {{
        let values = ($($crate::updated!(@value $field $($value)?),)+);
        let mut node: $ty = $base;
        ($(node.$field,)+) = values;
        node
    }};
    (@value $field:ident) => { $field };
    (@value $field:ident $value:expr) => { $value };
}

pub(crate) mod ext {
    pub use super::block::{AxisExt as _, BlockExt as _, MatchBufferExt as _};
    pub use super::buffer::BufferExt as _;
    pub use super::build::ExprBuild as _;
    pub use super::division::ExprDivision as _;
    pub use super::expr::{ArgExt as _, ExprSummary as _, LoadExt as _};
    pub use super::func::{ModuleExt as _, ParamExt as _, PrimFuncExt as _};
    pub use super::lines::{ExprLine as _, StmtLine as _, VarLine as _};
    pub use super::number::NumberExt as _;
    pub use super::ops::{BinaryOpExt as _, MathExt as _};
    pub use super::redirect::{ExprRedirect as _, StmtRedirect as _};
    pub use super::rewrite::{ExprRewrite as _, StmtRewrite as _};
    pub use super::stmt::{AssertExt as _, LoopExt as _, StmtExt as _};
    pub use super::types::ScalarExt as _;
    pub use super::typing::ExprTyping as _;
    pub use super::var::VarExt as _;
    pub use super::visit::{ExprKindExt as _, ExprWalk as _, StmtWalk as _};
}
