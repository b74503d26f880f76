//! How the code that `tir!` generates reaches, and checks, an alias from outside the macro.

use crate::{Float, Integer, Numeric};

/// The alias at the position `AT` among those that a kernel takes from around its macro.
pub trait Alias<const AT: usize> {
    /// What it stands for.
    type Type;
}

/// A type that is what the macro took it for: `Guess` itself, or one of a bound.
#[diagnostic::on_unimplemented(
    message = "`tir!` cannot see that this type is `{Self}`, and took it for `{Guess}`",
    label = "declare it inside `tir!`",
    note = "only an alias of a number type can be declared outside the macro"
)]
pub trait TakenFor<Guess> {
    /// Naming it checks the guess.
    const CHECK: () = ();
}

#[diagnostic::do_not_recommend]
impl<T: crate::Element> TakenFor<T> for T {}

macro_rules! guesses {
    ($($name:ident: $bound:ident),+) => {$(
        #[doc = concat!("Any [`", stringify!($bound), "`].")]
        #[derive(Debug)]
        pub enum $name {}

        #[diagnostic::do_not_recommend]
        impl<T: $bound> TakenFor<$name> for T {}
    )+};
}
guesses!(AnyNumeric: Numeric, AnyFloat: Float, AnyInteger: Integer);
