//! The plain call: a function of `tir!` that schedules and compiles itself on first use.
//!
//! Each size, and each integer argument that reaches an index or a bound, is fixed in the code until
//! it has been seen to vary: see [`pattern`]. A function keeps the bounded number of kernels that it
//! compiles, so a call that it has met before takes no lock and allocates nothing.

mod chain;
mod fixing;
mod instance;
mod pattern;
mod recorded;
#[cfg(test)]
mod tests;
mod typed;

use std::fmt;

use tir_core::Result;
use tir_core::ir::{Module, Number, Scalar};

use self::chain::Chain;
pub use self::fixing::with_integers_fixed;
pub(crate) use self::fixing::{Fixable, with_sizes_fixed};
use self::instance::Instance;
use crate::Argument;

/// One function of a `tir!` invocation. It lives in a `static`.
pub struct Function {
    name: &'static str,
    source: fn(&[Scalar]) -> Result<Module>,
    /// By the types that its type parameters are bound to.
    instances: Chain<(Vec<Scalar>, Result<Instance>)>,
}

impl Function {
    /// `source` gives a module that holds the function, with its constants bound, and with its
    /// type parameters bound to the given types.
    pub const fn new(name: &'static str, source: fn(&[Scalar]) -> Result<Module>) -> Self {
        Self {
            name,
            source,
            instances: Chain::new(),
        }
    }

    /// The plain call.
    pub fn call(&'static self, types: &[Scalar], args: &mut [Argument]) -> Result<Option<Number>> {
        self.instance(types)?.call(args)
    }

    #[inline]
    fn instance(&self, types: &[Scalar]) -> Result<&Instance> {
        let make = || Instance::new(&(self.source)(types)?, self.name);
        let (_, instance) =
            (self.instances).find_or_add(|(known, _)| known == types, || (types.to_vec(), make()));
        instance.as_ref().map_err(Clone::clone)
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", self.name)
    }
}
