//! Faults in tir itself, as opposed to refusals of a program.
//!
//! Much of the compiler tries something and carries on if it is refused. So that no such place can
//! hide a fault, a fault is reported where it is found: users get a warning through `log`, and
//! whatever fallback the caller has; under the `self-check` feature it is a panic. Only this
//! workspace's tests and fuzzers turn that feature on.

use std::fmt::Display;

use crate::ir::{Module, verify};
use crate::{Error, ErrorKind, Result};

/// Whether to make the checks that are too slow for users. Benchmarks are built with the tests'
/// features, so it takes debug assertions too.
pub const COSTLY_CHECKS: bool = cfg!(all(feature = "self-check", debug_assertions));

/// Reports that `what` happened, which never should, and gives the error for callers with no fallback.
///
/// # Panics
/// Under the `self-check` feature.
#[track_caller]
pub fn report(what: impl Display, cause: impl Display) -> Error {
    let error = Error::new(ErrorKind::Internal, format!("{what}: {cause}"))
        .with_help("this is a fault in tir: please report it, with the kernel and its sizes");
    if cfg!(feature = "self-check") {
        panic!("internal error: {error}");
    }
    log::warn!(target: "tir", "internal error: {error}");
    error
}

/// Checks that `step` has not made ill-formed IR out of well-formed IR.
#[track_caller]
pub(crate) fn check_rewrite(step: impl Display, before: &Module, after: &Module) -> Result<()> {
    match verify(after) {
        Err(cause) if cause.kind() == ErrorKind::Invalid && verify(before).is_ok() => {
            Err(report(format_args!("{step} made invalid IR"), cause))
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::{PrimFunc, Stmt, Var};

    fn ill_formed() -> Module {
        let body = Stmt::bind(Var::index("a"), Var::index("undefined").expr());
        PrimFunc::new("f", Vec::new(), body).into()
    }

    #[test]
    #[should_panic(expected = "internal error: the step made invalid IR")]
    fn a_fault_fails_a_test_even_if_its_error_is_dropped() {
        let before = PrimFunc::new("f", Vec::new(), Stmt::empty()).into();
        let _ = check_rewrite("the step", &before, &ill_formed());
    }

    #[test]
    fn a_step_is_not_blamed_for_its_input() {
        assert!(check_rewrite("the step", &ill_formed(), &ill_formed()).is_ok());
    }
}
