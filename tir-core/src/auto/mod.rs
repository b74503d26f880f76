//! The automatic schedule.
//!
//! It reads a program's structure and the machine's registers and caches, never names, and applies
//! the ordinary checked primitives. A step that is refused is left out, so it cannot change a result.

mod choices;
mod dot;
mod fuse;
mod gpu;
mod inline;
mod pack;
mod product;
mod rounding;
mod stage;
mod threads;
mod tile;
mod vector;

pub use choices::Choices;
pub use rounding::as_plain_call;
pub use stage::typical_size_key;

use self::stage::Stage;
use crate::schedule::{BlockRef, Schedule, is_partly_marked};
use crate::{Machine, Result, internal};

impl Schedule {
    /// Applies the automatic schedule for `machine`, which is what a plain call runs.
    ///
    /// Nests in which a loop is already marked stay as they are. Fix the sizes first, where they
    /// are known, so that the tiles suit them.
    ///
    /// ```
    /// # use tir_core as tir;
    /// use tir::schedule::Schedule;
    /// use tir::{Machine, syntax};
    ///
    /// let mut s = Schedule::new(syntax::parse(
    ///     "fn row_sums<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
    ///         y.compute(|i| (0..N).map(|j| x[[i, j]]).sum());
    ///     }",
    /// )?);
    /// s.auto(&Machine::cpu(32))?;
    /// assert!(s.trace().to_rust().contains("vectorize"));
    /// # Ok::<(), tir::Error>(())
    /// ```
    pub fn auto(&mut self, machine: &Machine) -> Result<()> {
        schedule_with(self, machine, true, &mut Choices::default())
    }

    fn plan(&mut self, machine: &Machine, dense: bool, choices: &mut Choices) -> Result<()> {
        choices.forget_met();
        let mut whole = Planner {
            s: self,
            machine,
            dense,
            choices,
        };
        whole.attempt(|whole| {
            let before = whole.s.module().clone();
            whole.s.normalize()?;
            if stage::has_plain_stores(whole.s.func()?) {
                whole.s.distribute_loops()?;
                whole.s.wrap_in_blocks()?;
            }
            let choices = &mut *whole.choices;
            whole.s.in_parts(|s| {
                Planner {
                    s,
                    machine,
                    dense,
                    choices,
                }
                .plan()
            })?;
            internal::check_rewrite("the automatic schedule", &before, whole.s.module())
        });
        Ok(())
    }
}

/// Like [`Schedule::auto`], under `choices`, and for strided arguments unless `dense`.
pub fn schedule_with(
    s: &mut Schedule,
    machine: &Machine,
    dense: bool,
    choices: &mut Choices,
) -> Result<()> {
    machine.check()?;
    let is_for_cpu = machine.device == crate::Device::Cpu;
    if is_for_cpu && s.func()?.body.any(is_partly_marked) {
        s.keep_marked_nests()?;
    }
    as_plain_call(s, |s| s.plan(machine, dense, choices))?;
    if is_for_cpu {
        s.vectorize_remaining_loops()?;
    }
    Ok(())
}

struct Planner<'a> {
    s: &'a mut Schedule,
    machine: &'a Machine,
    /// Whether the arguments are row-major with no gaps.
    dense: bool,
    choices: &'a mut Choices,
}

impl Planner<'_> {
    fn plan(&mut self) -> Result<()> {
        self.inline_cheap_stages()?;
        if self.machine.device == crate::Device::Cuda {
            return self.plan_for_gpu();
        }
        for stage in self.stages()? {
            self.attempt(|this| this.pad_dot_products(&stage));
            self.attempt(|this| this.split_long_reduction(&stage));
        }
        for stage in self.stages()? {
            self.attempt(|this| this.transpose_scalar_operand(&stage));
            self.attempt(|this| this.split_into_passes(&stage));
        }
        let mut pending = self.stages()?;
        while let Some(stage) = pending.pop() {
            let mut root = stage.clone();
            if let Some([reduction, copy]) = self.attempt(|this| this.give_epilogue(&stage)) {
                pending.push(reduction);
                root = copy;
            }
            let fused = self.attempt(|this| this.fuse_producers(&root, &pending));
            let mut members: Vec<BlockRef> = fused.unwrap_or_else(|| vec![root.block]);
            // Even if it could not follow its copy, it must not come round again for another.
            if !members.contains(&stage.block) {
                members.push(stage.block);
            }
            pending.retain(|stage| !members.contains(&stage.block));
            self.schedule_each(&members);
            self.attempt(|this| this.share_among_threads(root.block));
        }
        Ok(())
    }

    /// Tiles and vectorises the loops that each of `blocks` has to itself. Consumers come first.
    fn schedule_each(&mut self, blocks: &[BlockRef]) {
        let mut pending: Vec<Stage> = blocks
            .iter()
            .rev()
            .filter_map(|&block| Stage::of(self.s, block).ok())
            .collect();
        while let Some(stage) = pending.pop() {
            let reduction = pending.iter().position(|producer| {
                self.is_epilogue(&stage, producer)
                    && pending
                        .iter()
                        .all(|other| other.reads_from(producer).next().is_none())
            });
            if let Some(at) = reduction
                && self
                    .attempt(|this| this.tile_reduction(&pending[at], Some(&stage)))
                    .is_some()
            {
                pending.remove(at);
            } else if self
                .attempt(|this| this.tile_reduction(&stage, None))
                .is_none()
            {
                self.attempt(|this| this.vectorize_stage(&stage));
            }
        }
    }

    /// Takes all of `steps`, or none if one is refused. An [internal] error has been reported by then.
    fn attempt<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let before = self.s.clone();
        steps(self).inspect_err(|_| *self.s = before).ok()
    }
}

/// Ends an attempt that does not suit the program. Nobody reads the reason.
fn unsuitable() -> crate::Error {
    crate::Error::new(crate::ErrorKind::Schedule, "the rule does not apply")
}

/// `a / b`, rounded up, for positive `b`.
fn ceil_div(a: i64, b: i64) -> i64 {
    a.saturating_add(b - 1) / b
}
