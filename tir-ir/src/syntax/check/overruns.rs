//! The error for an index that is out of bounds for every size.
//!
//! It is found in the finished IR, which has lines but no tokens. So the function is checked once more,
//! and the access that looks like the one in the IR gets the blame.

use proc_macro2::{Delimiter, TokenTree};

use super::program::{Instance, Items, Origin};
use super::signature::identifiers;
use super::{At, Checked, Checker, Diagnostic, View, refuse};
use crate::ir::{Expr, PrimFunc, Rewriter, Substitution, Var};
use crate::syntax::overrun::{self, Overrun};
use crate::syntax::rules::offset_by;
use crate::syntax::source::Function;

/// The access to stop at.
pub(super) struct Culprit {
    overrun: Overrun,
    /// Whether its index must be written as it is in the IR, rather than be on the same line.
    is_exact: bool,
}

/// An index as its author wrote it, with no block axes in place of loop variables.
fn written(index: &Expr) -> String {
    let unprefixed = |var: Var| {
        let plain = var.renamed(var.name().strip_prefix("v_")?).expr();
        Some((var, plain))
    };
    let mut plain: Substitution = index
        .free_vars()
        .into_iter()
        .filter_map(unprefixed)
        .collect();
    plain.expr(index).to_string()
}

impl Overrun {
    fn error(&self, at: At) -> Diagnostic {
        let (Self { buffer, axis, .. }, index) = (self, written(&self.index));
        let (name, dim, (value, is_negative)) = (&buffer.name, &buffer.shape[*axis], &self.reaches);
        let reaches = (value.to_string() != index).then(|| format!("it reaches {value}, and "));
        let message = format!(
            "index {index} is out of bounds for every size: {}dimension {axis} of `{name}` has length {dim}",
            reaches.unwrap_or_default()
        );
        refuse(at, message).help(match is_negative {
            true => {
                "the first index is 0: start the loop later, or put the access under an `if`".into()
            }
            false => format!(
                "the indices are `0..{dim}`: end the loop sooner, or put the access under an `if`"
            ),
        })
    }
}

impl Items<'_> {
    /// Refuses `func`, the IR of `function`, if it cannot run on any arguments that have elements.
    pub(super) fn check_overruns(
        &mut self,
        func: &PrimFunc,
        function: &Function,
        instance: Option<&Instance>,
    ) -> Checked<()> {
        // A file with block axes may have been printed, and stored, with no `#[defer_checks]`.
        let has_axes = || identifiers(function.body.as_ref().ok()).contains("spatial");
        let is_deferred = super::attributes::find(&function.attrs, "defer_checks").is_some();
        let Some(overrun) = overrun::find(func).filter(|_| !is_deferred) else {
            return Ok(());
        };
        if self.origin == Origin::File && has_axes() {
            return Ok(());
        }
        for is_exact in [true, false] {
            self.culprit = Some(Culprit {
                overrun: overrun.clone(),
                is_exact,
            });
            let again = self.definition(function, instance);
            self.culprit = None;
            again?;
        }
        Err(overrun.error(&function.sig.ident))
    }
}

impl Checker<'_, '_> {
    /// Refuses the access `at` to `view`, if it is the one that is being looked for.
    pub(super) fn check_culprit(&self, view: &View, at: At) -> Checked<()> {
        let Some(Culprit { overrun, is_exact }) = &self.items.culprit else {
            return Ok(());
        };
        let index = view.indices().get(overrun.axis).map(written);
        let is_it = self.memo.types.is_settled
            && view.buffer.name == overrun.buffer.name
            && self.line_of(at) == overrun.line
            && (!is_exact || is_indexing(at) && index == Some(written(&overrun.index)));
        if is_it {
            Err(overrun.error(at))
        } else {
            Ok(())
        }
    }

    /// The same for `field[index]`, an array within an element. The IR counts from the start of the element.
    pub(super) fn check_culprit_in_field(&self, field: &View, index: &Expr, at: At) -> Checked<()> {
        let Some(Culprit { overrun, .. }) = &self.items.culprit else {
            return Ok(());
        };
        let start = field.indices().pop().and_then(|start| start.as_int());
        let (Some(start), true) = (start, overrun.axis + 1 == field.buffer.rank()) else {
            return Ok(());
        };
        let as_written = Overrun {
            buffer: field.buffer.with(|info| info.shape = field.shape()),
            axis: 0,
            index: index.clone(),
            reaches: (offset_by(&overrun.reaches.0, -start), overrun.reaches.1),
            line: overrun.line,
        };
        let found = self.check_culprit(&field.element([index]), at);
        found.map_err(|_| as_written.error(at))
    }
}

fn is_indexing(at: At) -> bool {
    let last = at.to_token_stream().into_iter().last();
    matches!(last, Some(TokenTree::Group(group)) if group.delimiter() == Delimiter::Bracket)
}
