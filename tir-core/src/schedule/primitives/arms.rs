//! Dropping the arm of a choice that only gives elements which nothing reads.
//!
//! Sound when every read of the temporary is proved to be of an element that takes the other arm, and that arm
//! cannot fail for the rest. Those then hold other values, which are never seen.

use super::prelude::*;
use crate::analysis::Part;
use crate::ext::*;

primitive! {
    /// Removes each choice on a block's indices of which one arm is taken only for elements that nothing reads.
    /// Vectors compute both arms, so this saves their masks.
    ///
    /// The block must be one store to a temporary, and be unable to fail, with those choices or without.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N, N], |i, j| if j <= i { x[i] * x[j] } else { 0.0 });
    ///         y.compute(|i| (0..=i).map(|j| t[[i, j]]).sum());
    ///     }",
    /// )?);
    /// s.drop_unread_arms("t")?;
    /// assert!(!s.to_string().contains("else"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn drop_unread_arms(block: impl IntoBlock => input(Target));
    static DROP_UNREAD_ARMS =
        ("DropUnreadArms", drop_unread_arms).attempt("drop the unread arms of {}");
}

fn drop_unread_arms(step: &mut Step, block: BlockSite) -> Result<()> {
    let node = block.node();
    let is_temporary = |store: &&Store| allocation_of(&step.func, &store.buffer).is_some();
    let Some(store) = node.body.as_store().filter(is_temporary) else {
        return Err(refuse(
            "it is not one store to a temporary",
            "use `cache_write` to compute it in a temporary first",
        ));
    };
    check_unaliased(&step.func, &block.enclosing()?, &block)?;
    check_within_domain(&step.func, &block)?;
    let accesses = step.accesses();
    accesses.check_transparent(&Part::All)?;
    // An update reads the very element that it changes.
    let is_own = |read: &Access| {
        let mut own = accesses.inside(node.id);
        is_in(read, node.id) && own.all(|it| it.buffer != read.buffer || it.region == read.region)
    };
    let reads = accesses.of_buffer(&store.buffer);
    let reads = Vec::from_iter(reads.filter(|it| !it.is_write && !is_own(it)));
    let outside = Analyzer::for_func(&step.func);

    let holds_where_read = |test: &Expr| {
        let dim = |var: &Var| store.indices.iter().position(|it| it.as_var() == Some(var));
        let holds_at = |read: &&Access| {
            let mut element = Substitution::new();
            for var in test.free_vars() {
                match dim(&var).map(|dim| &read.region[dim]) {
                    Some(at) if at.extent.as_int() == Some(1) && at.min.is_index() => {
                        element.set_var(&var, &at.min);
                    }
                    None if is_of_sizes(&var.expr(), &step.func) => {}
                    _ => return false,
                }
            }
            let mut facts = outside.with_ranges(&read.loops);
            facts.assume_all(&read.guards);
            facts.can_prove(&element.expr(test))
        };
        is_movable(test) && reads.iter().all(holds_at)
    };
    let value = decided(&store.value, &holds_where_read);
    if value == store.value {
        return Err(refuse(
            "it has no choice on indices whose outcome is the same for all that is read",
            "use `skip_masked_terms` on its consumers first",
        ));
    }
    let body = crate::updated!(Store {
        value,
        ..store.clone()
    });
    let new = with_inferred_regions(node.with(|block| block.body = body.into()));
    let could_fail = can_fail(&step.func, &block);
    step.replace(&block, new.into());
    let new = step.block(node.id)?;
    if could_fail || can_fail(&step.func, &new) {
        return Err(refuse(
            "an arm may be an error",
            "state how the sizes are related, in the signature or with `assert!`",
        ));
    }
    step.check_marked_loops(&new)
}

/// `expr`, with one arm of each choice whose condition, or the opposite of that, `holds`.
pub(super) fn decided(expr: &Expr, holds: &dyn Fn(&Expr) -> bool) -> Expr {
    expr.replace(&mut |node| match node.kind() {
        ExprKind::If(test, then, otherwise) | ExprKind::Select(test, then, otherwise) => {
            let arms = [(test.clone(), then), (!test, otherwise)];
            let (_, arm) = arms.iter().find(|(test, _)| holds(test))?;
            Some(node.descend(|| decided(arm, holds)))
        }
        _ => None,
    })
}
