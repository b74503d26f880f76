//! Bringing a function to its normal form.

use super::prelude::*;
use crate::schedule::execute::check_limits;

primitive! {
    /// Brings the function to a normal form, in which the spellings of one computation look alike. The
    /// automatic schedule starts with it. It is never refused, and changes no result.
    ///
    /// | Written | Becomes |
    /// |---|---|
    /// | A call of a helper, unless only the helper is `#[strict]` | Its stages, as the function's own |
    /// | A reduction inside a plain loop or another block | Plain loops |
    /// | A counting `while`, a counter such as `k += 1`, and integers that cannot wrap | `for` loops and exact indices |
    /// | A `while` that doubles or halves a known counter | Its rounds, one after another |
    /// | A reduction of up to four steps that gives the terms of another | One expression |
    /// | A count in 64 bits that cannot need more than 32 | A count in 32 bits |
    /// | A loop that is needlessly reversed, flat or guarded, or is unrolled by hand | The plain nest |
    /// | A variable that no loop carries, and a small local array | Values |
    /// | A branch that only decides values, and a `continue` | `if` as a value, or a conditional update |
    /// | A minimum, maximum or search for the best item that is written with `if` | The reduction, with the same NaN, zero and tie |
    /// | A cheap `let` between the loops of a nest | Part of the innermost body |
    /// | A length from memory, of up to 32 bits, that a temporary has | An index, as a size is |
    /// | A first stage that only fills a temporary, and may read past an argument's end | An assertion on entry, with the same error |
    ///
    /// In a nest that has a marked loop, only calls are replaced. Handles to loops and blocks that are
    /// rewritten no longer hold, so call it first.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
    ///         let mut i = N;
    ///         while i > 0 {
    ///             i -= 1;
    ///             if x[i] > 9 { y[i] = x[i]; } else { y[i] = 9; }
    ///         }
    ///     }",
    /// )?);
    /// s.normalize()?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
    ///         for i in 0..N { y[i] = x[i].max(9); }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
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
