//! What a kernel is called with.

mod alias;
mod argument;
mod composite;
mod constant;
mod element;
#[cfg(feature = "image")]
mod image;
#[cfg(feature = "nalgebra")]
mod nalgebra;
#[cfg(feature = "ndarray")]
mod ndarray;
mod parts;
mod passed;
mod traits;
mod view;

pub use alias::{Alias, AnyFloat, AnyInteger, AnyNumeric, TakenFor};
pub use argument::Argument;
pub(crate) use argument::{Kind, RawArray};
pub use composite::{Composite, Layout, zeroed};
pub use constant::Constant;
pub(crate) use constant::Frozen;
pub use element::{Element, Float, Integer, Numeric};
pub use parts::{Composites, CompositesMut, Part, Parts, named};
pub use passed::{Arguments, Passed, Returned};
pub(crate) use passed::{Forms, List, Ranges, declared_words};
pub use traits::{Input, Output};
pub use view::{View, ViewMut};
