//! Replacing a tile of a computation by an intrinsic.

mod equivalence;
mod pattern;
mod registry;
mod terms;

pub use registry::TensorIntrinsic;

use super::blockize::blockize_loop;
use super::prelude::*;
use crate::ext::*;
use crate::ir::keys::INTRINSIC;
use crate::updated;

primitive! {
    /// Has a [`TensorIntrinsic`] compute a block, or a loop, which is first made a block as by
    /// [`blockize`](Self::blockize).
    ///
    /// Apart from its `init`, the block must do what the intrinsic describes, loop for loop, on
    /// regions of buffers of the same types and scopes. With a built-in intrinsic it keeps its body,
    /// which runs wherever the instruction is missing or a guard cuts a tile short. With a registered
    /// one its body becomes the implementation, so it may have no guard inside.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::*, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(a: &Buffer<u8, 8>, b: &Buffer<i8, 16, 8>, c: &mut Buffer<i32, 16>) {
    ///         c.compute(|i| (0..8).map(|k| (a[k] as i32) * (b[[i, k]] as i32)).sum());
    ///     }",
    /// )?);
    /// let [i, k] = s.get_loops("c")?;
    /// let [outer, inner] = s.split(k, [None, Some(4)])?;
    /// s.reorder([outer, i, inner])?;
    /// s.decompose_reduction("c", outer)?;
    /// s.tensorize(i, "dot_u8_i8_16x4")?;
    ///
    /// let after = parse(
    ///     "fn f(a: &Buffer<u8, 8>, b: &Buffer<i8, 16, 8>, c: &mut Buffer<i32, 16>) {
    ///         for i_init in 0..16 {
    ///             'c_init: {
    ///                 let v_i = spatial(16, i_init);
    ///                 c[v_i] = 0;
    ///             }
    ///         }
    ///         for k_0 in 0..2 {
    ///             #[attr(\"tir.intrinsic\" = \"dot_u8_i8_16x4\")]
    ///             'c_update_o: {
    ///                 let (v_i_o, v_k_o) = (spatial(1, 0), reduce(2, k_0));
    ///                 for (i, k_1) in grid(16, 4) {
    ///                     'c_update: {
    ///                         let (v_i_i, v_k_i) = (spatial(16, i), reduce(4, k_1));
    ///                         c[v_i_i] += (a[v_k_o * 4 + v_k_i] as i32) * (b[[v_i_i, v_k_o * 4 + v_k_i]] as i32);
    ///                     }
    ///                 }
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// assert!(structural_equal(s.module(), &after).is_ok());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn tensorize(block_or_loop: impl IntoNode => input(Target), tensor_intrin: &str => attr(Plain));
    /// [`tensorize`](Self::tensorize), with a choice of whether axes and guards keep loops of one iteration.
    pub fn tensorize_with(.., preserve_unit_iters: bool = true => attr(Flag));
    static TENSORIZE = ("Tensorize", tensorize);
}

fn tensorize(step: &mut Step, target: Site, name: String, preserve_unit_iters: bool) -> Result<()> {
    let intrinsic = TensorIntrinsic::get(&name)?;
    let id = match (target.stmt.as_block(), target.clone().into_loop()) {
        (_, Some(tile)) => blockize_loop(step, &tile, preserve_unit_iters)?,
        (block, None) => block.map_or_else(BlockId::fresh, |block| block.id),
    };
    let site = step.block(id)?;
    site.enclosing()?;
    let found = pattern::find(intrinsic.description(), &site.node().body).map_err(|reason| {
        refuse(
            format!("it is not what `{name}` describes: {reason}"),
            "split and reorder its loops to be the intrinsic's",
        )
    })?;
    if writes_ordered_floats(&step.func, &site.stmt) {
        return Err(keeps_float_order());
    }
    let Some(implementation) = intrinsic.implementation() else {
        return step.edit_block(id, |block| {
            drop(block.attrs.insert(INTRINSIC.into(), name.into()))
        });
    };
    check_replaceable(step, &site, intrinsic.description(), &found)?;
    let implementation = Substitution::fresh().func(implementation);
    let mut inner = match implementation.root() {
        Some(root) => updated!(Block {
            name,
            ..root.clone()
        }),
        None => Block::new(name, implementation.body.clone()),
    };
    let matches = implementation
        .buffers()
        .cloned()
        .zip(found.regions)
        .map(|(buffer, source)| MatchBuffer::new(buffer, source));
    inner.matches.splice(..0, matches);
    step.edit_block(id, |block| {
        // An `init` runs even when the reduction is empty, and the regions then do not exist.
        if block.init.is_some() {
            block.body = with_inferred_regions(inner).into();
        } else {
            block.allocs.append(&mut inner.allocs);
            block.matches.append(&mut inner.matches);
            block.body = inner.body;
        }
    })?;
    step.check_marked_loops(&*step.block(id)?)
}

/// Checks what the proof of an implementation takes for granted: whole regions, outputs apart.
fn check_replaceable(
    step: &Step,
    site: &BlockSite,
    description: &PrimFunc,
    found: &pattern::Found,
) -> Result<()> {
    if found.is_guarded {
        return Err(refuse(
            "a guard may cut its tile short",
            "use `pad_einsum` or `loop_partition` to make whole tiles",
        ));
    }
    let scope = site.child(&site.node().body);
    check_unaliased(&step.func, site, &scope)?;
    let analyzer = scope.analyzer(&step.func);
    for (param, Region { buffer, ranges }) in description.params.iter().zip(&found.regions) {
        let uses = found
            .regions
            .iter()
            .filter(|other| other.buffer == *buffer)
            .count();
        if uses > 1 && param.is_output() {
            return Err(refuse(
                format!("`{}` is both an output and another operand", buffer.name),
                "use `cache_read` on the operand",
            ));
        }
        let is_within = |(range, size): (&Range, &Expr)| {
            analyzer.can_prove_le(&0.into(), &range.min)
                && analyzer.can_prove_le(&range.end(), size)
        };
        ensure!(
            ranges.iter().zip(&buffer.shape).all(is_within),
            Schedule,
            "its tile of `{}` cannot be proved in bounds",
            buffer.name
        );
    }
    Ok(())
}
