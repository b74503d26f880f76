//! The tests that can share a process. They are one program, since each costs a link.

mod c;
mod cuda_assembly;
mod formats;
mod language;
mod layers;
mod mutation;
// Some of its lints look only at what a crate exports.
pub mod no_warnings;
mod spec;
mod testing;
