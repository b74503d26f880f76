//! The plain call: a function of `tir!` that schedules and compiles itself on first use.
//!
//! Each size, and each integer argument that reaches an index or a bound, is fixed in the code until
//! it has been seen to vary: see [`pattern`]. A function keeps the bounded number of kernels that it
//! compiles, so a call that it has met before takes no lock and allocates nothing.
//!
//! The generated function first tries [`Function::call_directly`], which is inlined into it. That only
//! finds the kernel which [`Function::call`] would run, and the kernel then checks the arguments itself.

mod chain;
mod fixing;
mod installed;
mod instance;
mod pattern;
mod recorded;
#[cfg(test)]
mod tests;
mod typed;

use std::fmt;

use tir_core::Result;
use tir_core::ir::{Module, Number, Scalar};
use tir_core::lower::{Remark, RemarkKind};

use self::chain::Chain;
pub use self::fixing::with_integers_fixed;
pub(crate) use self::fixing::{Fixable, constants, mark_constants, with_sizes_fixed};
use self::instance::{BRIEF_ELEMENTS, Instance};
use crate::{Argument, Arguments, Report, Returned, Target};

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
        self.instance(types)?.kernel_for(args)?.call(args)
    }

    /// The plain call, if its arrays are dense and it has its code already.
    #[inline(always)]
    pub fn call_directly<R: Returned, const ROOM: usize>(
        &self,
        types: &[Scalar],
        mut args: impl Arguments,
    ) -> Option<Result<R>> {
        match self.instances.find(|(known, _)| known == types)? {
            (_, Ok(instance)) => instance.call_directly::<R, ROOM>(&mut args),
            (_, Err(_)) => None,
        }
    }

    /// The report on the code that the plain call runs for `args`.
    pub fn report(&'static self, types: &[Scalar], args: &[Argument]) -> Result<Report> {
        let kernel = self.instance(types)?.kernel_for(args)?;
        let mut report = kernel.report_for(args)?;
        // Only a brief call has fewer threads than the target.
        if kernel.target().threads < Target::installed().threads {
            let serial = |remark: &&mut Remark| remark.kind == RemarkKind::NotThreaded;
            for remark in report.remarks.iter_mut().filter(serial) {
                remark.reason = format!(
                    "the call has fewer than {BRIEF_ELEMENTS} elements, which is too little work to share"
                );
                remark.help = None;
            }
        }
        Ok(report)
    }

    #[inline]
    fn instance(&self, types: &[Scalar]) -> Result<&Instance> {
        let make = || Instance::new(&(self.source)(types)?, self.name);
        let (_, instance) =
            (self.instances).find_or_add(|(known, _)| known == types, || (types.to_vec(), make()));
        instance.as_ref().map_err(Clone::clone)
    }
}

/// The [`Function`]s of a kernel whose caller names constants, by their values. It lives in a `static`.
pub struct Family(Chain<(Vec<i64>, Function)>);

impl Family {
    /// One with no members yet.
    #[expect(clippy::new_without_default, reason = "only a `static` holds one")]
    pub const fn new() -> Self {
        Self(Chain::new())
    }

    /// The function for these `constants`. The others are as for [`Function::new`].
    #[inline(always)]
    pub fn member(
        &self,
        constants: &[i64],
        name: &'static str,
        source: fn(&[Scalar]) -> Result<Module>,
    ) -> &Function {
        let suits = |(known, _): &(Vec<i64>, Function)| known == constants;
        let make = || (constants.to_vec(), Function::new(name, source));
        &(self.0.find(suits))
            .unwrap_or_else(|| crate::out_of_line(|| self.0.find_or_add(suits, make)))
            .1
    }
}

impl fmt::Debug for Family {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter()).finish()
    }
}

impl fmt::Debug for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Function({})", self.name)
    }
}
