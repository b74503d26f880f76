//! Keeps the elements that a loop accumulates into in a small temporary.
//!
//! ```text
//! for j in 0..i { x[i] -= l[[i, j]] * x[j]; }   =>   s = x[i];
//!                                                    for j in 0..i { s -= l[[i, j]] * x[j]; }
//!                                                    x[i] = s;
//! ```
//!
//! Sound when no other access in the loop can reach those elements, and no two places in the temporary
//! stand for one. An element that the loop leaves alone is written back as it was.

use super::prelude::*;
use super::tile_copy::{TileCopy, with_replaced};
use crate::analysis::{Part, Relation};
use crate::ext::*;

/// More would not be worth a name: registers hold far fewer.
const MOST_ELEMENTS: i64 = 4096;

primitive! {
    /// Has a block accumulate in a local temporary for the length of a loop, with an element for each
    /// iteration of the loops inside that choose among its targets. Those must have constant extents.
    ///
    /// The block may read other elements of the same buffer. It returns the blocks that copy in and out.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn solve<N>(l: &Buffer<f32, N, N>, x: &mut Buffer<f32, N>) {
    ///         for i in 0..N { for j in 0..i { x[i] -= l[[i, j]] * x[j]; } }
    ///     }",
    /// )?);
    /// s.wrap_in_blocks()?;
    /// let [i, j] = s.get_loops("x")?;
    /// assert!(s.vectorize(j).is_err());
    /// s.cache_accumulator("x", j)?;
    /// s.vectorize(j)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn cache_accumulator(block: impl IntoBlock => input(Target), r#loop: LoopRef => input(Target)) -> [BlockRef; 2];
    static CACHE_ACCUMULATOR = ("CacheAccumulator", cache_accumulator).many().attempt("keep the target of {} local in {}");
}

fn cache_accumulator(step: &mut Step, block: BlockSite, at: LoopSite) -> Result<Vec<BlockId>> {
    let node = block.node();
    let last = node.body.as_slice().last().and_then(Stmt::as_store);
    let Some(store) = last.filter(|store| node.init.is_none() && store.mask.is_none()) else {
        return Err(refuse(
            "it has an `init`, or does not end in a store",
            "use `decompose_reduction` first, or `cache_write`",
        ));
    };
    let element = store.buffer.load(&store.indices);
    let name = |what: &str| format!("{}_{what}", store.buffer.name);
    let mut copy = TileCopy::new(&step.func, &at, &block, &element, name("held"))?;
    let elements = copy.buffer.const_shape().map(crate::cost::product);
    if elements.is_none_or(|count| count > MOST_ELEMENTS) {
        return Err(refuse(
            format!(
                "the loop writes more of `{}` than a tile",
                store.buffer.name
            ),
            "choose a loop further in, or `split` those that move the target",
        ));
    }
    check_untouched(step, &at, node.id, &element)?;
    copy.buffer = copy.buffer.with(|info| info.scope = Scope::Local);

    let (held, target) = (
        &copy.buffer,
        copy.value.as_load().expect("it was made from one"),
    );
    let (start, first) = copy.nest(name("in"), copy.guard(), |at| {
        held.store(at, copy.value.clone())
    });
    let (finish, last) = copy.nest(name("out"), copy.guard(), |at| {
        target.clone().into_store(held.load(at)).into()
    });
    let copies = Accesses::under(&finish, &at.analyzer(&step.func));
    finish
        .nested_loops()
        .try_for_each(|dim| copies.check_race_free_as_allocated(&dim.var))?;

    let redirect = |buffer: &Buffer, indices: &[Expr]| {
        (*buffer == store.buffer && indices == store.indices)
            .then(|| (held.clone(), copy.indices()))
    };
    let updating = node.with(|block| {
        block.body = block
            .body
            .replace(&mut |stmt| stmt.as_store().map(|_| stmt.redirected(redirect)));
    });
    step.replace(
        &block,
        with_replaced(&updating, &element, &held.load(copy.indices())).into(),
    );
    let at = step.find_loop(&at.node().var)?;
    step.replace(
        &at,
        Stmt::seq([
            StmtKind::Alloc(held.clone()).into(),
            start,
            at.stmt.clone(),
            finish,
        ]),
    );
    step.check_marked_loops(&*step.block(last)?)?;
    Ok(vec![first, last])
}

/// Checks that the loop reaches what `block` calls `element` in no other way.
fn check_untouched(step: &Step, at: &LoopSite, block: BlockId, element: &Expr) -> Result<()> {
    let (accesses, var) = (step.accesses(), &at.node().var);
    accesses.check_transparent(&Part::from(var))?;
    let is_element = |access: &Access| {
        let Region { buffer, ranges } = access.spelling();
        access.blocks.last() == Some(&block)
            && ranges.iter().all(|range| range.extent.as_int() == Some(1))
            && buffer.load(ranges.iter().map(|range| &range.min)) == *element
    };
    let is_passed = at.stmt.any_expr(super::distribute::takes_address);
    ensure!(
        !is_passed,
        Schedule,
        "the loop takes an address, or passes a buffer to a function"
    );
    // The block's last store is under no condition of its own, so it stands for all uses of the element.
    let own = accesses
        .inside(block)
        .next_back()
        .expect("the block ends in a store");
    let outer = own.loops.iter().take_while(|(outer, _)| outer != var);
    let same = Vec::from_iter(outer.map(|(outer, _)| (outer.clone(), Relation::Same)));
    // Another write to an element that the block passes over would be undone by the copy.
    let meets = |other: &Access| {
        other.is_write && other.buffer == own.buffer || accesses.may_meet(own, other, &same)
    };
    if accesses
        .inside(var)
        .any(|other| !is_element(other) && meets(other))
    {
        return Err(refuse(
            format!("the loop may reach `{element}` under other indices"),
            "choose a loop further in",
        ));
    }
    Ok(())
}
