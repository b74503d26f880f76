//! What a kernel is called with.

mod argument;
mod element;
#[cfg(feature = "ndarray")]
mod ndarray;
mod traits;
mod view;

pub use argument::Argument;
pub(crate) use argument::{Kind, RawArray};
pub use element::{Element, Float, Integer, Numeric};
pub use traits::{Input, Output};
pub use view::{View, ViewMut};
