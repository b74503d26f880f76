//! Bringing a function to its normal form.

use super::prelude::*;
use crate::schedule::execute::check_limits;

primitive! {
    /// Brings the function to a normal form, in which the spellings of one computation look alike. The
    /// automatic schedule starts with it. It is never refused, and changes no result.
    ///
    /// Helpers are inlined, so that their stages become the function's own. A `#[strict]` helper of a
    /// function that is not strict stays a call. Nothing else changes in a nest that has a marked loop.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "#[private]
    ///     fn double<N>(x: &mut Buffer<f32, N>) { x.compute(|i| x[i] * 2.0); }
    ///     pub fn f<M>(y: &mut Buffer<f32, M>) { double(y); }",
    /// )?);
    /// s.normalize()?;
    /// let [i] = s.get_loops("x")?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn normalize();
    static NORMALIZE = ("Normalize", normalize).names_function();
}

fn normalize(step: &mut Step) -> Result<()> {
    let normal = crate::normal::normalize(&step.func, step.module);
    if check_limits(&normal.body, 0, &mut 0).is_ok() {
        step.func = normal;
    }
    Ok(())
}
