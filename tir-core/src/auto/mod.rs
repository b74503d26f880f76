//! The automatic schedule.
//!
//! It reads a program's structure and the machine's registers and caches, never names, and applies
//! the ordinary checked primitives. A step that is refused is left out, so it cannot change a result.
//!
//! | Step | Files |
//! |---|---|
//! | Take imperfect nests apart, or band them | `structure.rs` |
//! | Leave out the terms that a mask excludes | `masks.rs` |
//! | Join stages: inline them, or compute them in bands | `inline.rs`, `rows.rs`, `fuse.rs`, `neighbours.rs` |
//! | Tile sums of sums, and products across their results' layout | `nested.rs`, `across.rs` |
//! | Give a reduction to a few elements more accumulators | `chains.rs` |
//! | List the ways to run each, and rank them by the cost model | `propose.rs`, `channels.rs`, `tile_shape.rs` |
//! | Apply the best | `apply.rs`, `tile.rs`, `pack.rs`, `product.rs`, `dot.rs`, `constants.rs` |
//! | Share it among threads | `threads.rs` |
//!
//! For a GPU it only inlines. Lowering does the rest, in `lower/cuda/remaining/`.

mod across;
mod apply;
mod chains;
mod channels;
mod choices;
mod constants;
mod dot;
mod fuse;
mod inline;
mod masks;
mod neighbours;
mod nested;
mod pack;
mod product;
mod propose;
mod rounding;
mod rows;
mod stage;
mod structure;
mod sweep;
mod threads;
mod tile;
mod tile_shape;

use rustc_hash::FxHashSet;

pub use crate::cost::typical_size_key;
pub use choices::Choices;
pub use rounding::as_plain_call;

use self::stage::Stage;
use crate::ext::*;
use crate::ir::{LoopKind, PrimFunc, Stmt, Var};
use crate::schedule::{LoopRef, Schedule, is_partly_marked, narrowed};
use crate::{Device, Machine, Result, internal};

/// How many of the next best ways to run its nests on a GPU the tuner may try.
const TUNED_WAYS: i64 = 4;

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
        let before = self.clone();
        let mut planned = || {
            self.normalize()?;
            let marked = marked_loops(self.func()?);
            let planned_threads = rounding::planned_threads(self.func()?, machine);
            let with_planner = |s: &mut Self, steps: fn(&mut Planner) -> Result<()>| {
                let (marked, sequential) = (&marked, FxHashSet::default());
                steps(&mut Planner {
                    s,
                    machine,
                    dense,
                    choices,
                    planned_threads,
                    marked,
                    sequential,
                    bands: Vec::new(),
                })
            };
            with_planner(self, |whole| whole.make_stages())?;
            self.in_parts(|part| with_planner(part, |part| part.plan()))?;
            internal::check_rewrite("the automatic schedule", before.module(), self.module())
        };
        if planned().is_err() {
            *self = before;
        }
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
    let is_for_cpu = machine.device == Device::Cpu;
    if is_for_cpu && s.func()?.body.any(is_partly_marked) {
        s.keep_marked_nests()?;
    }
    as_plain_call(s, |s| s.plan(machine, dense, choices))?;
    if is_for_cpu {
        return s.vectorize_remaining_loops();
    }
    s.bind_remaining_loops_with(choices.choose("the nests", "way", 0, 1..=TUNED_WAYS))
}

struct Planner<'a> {
    s: &'a mut Schedule,
    machine: &'a Machine,
    /// Whether the arguments are row-major with no gaps.
    dense: bool,
    choices: &'a Choices,
    planned_threads: i64,
    /// The loops that the user has marked.
    marked: &'a FxHashSet<Var>,
    /// Loops that threads were found unable to share.
    sequential: FxHashSet<Var>,
    /// The loops over bands of long rows.
    bands: Vec<LoopRef>,
}

impl Planner<'_> {
    /// Gives plain loops their structure, and blocks.
    fn make_stages(&mut self) -> Result<()> {
        if self.machine.device == Device::Cpu && !narrowed(self.s.func()?).is_empty() {
            self.s.narrow_temporaries()?;
        }
        if !has_plain_stores(self.s.func()?) || self.machine.device == Device::Cuda {
            Ok(())
        } else {
            self.separate_nested_sums()?;
            self.choose_structures()?;
            self.s.wrap_whole_bodies()
        }
    }

    /// Whether `nest` stays as it is, because the user marked a loop in it.
    fn is_the_users(&self, nest: &Stmt) -> bool {
        !self.marked.is_empty()
            && nest.any(|stmt| {
                stmt.as_loop()
                    .is_some_and(|it| self.marked.contains(&it.var))
            })
    }

    fn plan(&mut self) -> Result<()> {
        if self.machine.device == Device::Cpu {
            self.skip_masked_terms()?;
        }
        let mut pending = self.inline_cheap_stages()?;
        if self.machine.device == Device::Cuda {
            return Ok(());
        }
        pending = self.tile_nested_sums(pending)?;
        self.drop_unread_arms(&mut pending);
        pending = self.band_long_rows(pending)?;
        let preparations = [
            Self::turn_across,
            Self::pad_dot_products,
            Self::split_long_reduction,
            Self::add_chains,
            Self::stage_scalar_operands,
            Self::split_into_passes,
        ];
        for prepare in preparations {
            let before = self.s.func()?.body.clone();
            pending
                .iter()
                .for_each(|stage| _ = self.attempt(|this| prepare(this, stage)));
            if !self.s.func()?.body.same(&before) {
                pending = self.stages()?;
            }
        }
        while let Some(stage) = pending.pop() {
            let mut root = stage.clone();
            if let Some([reduction, copy]) = self.attempt(|this| this.give_epilogue(&stage)) {
                pending.push(reduction);
                root = copy;
            }
            // What runs once shares no loop with what runs at each call.
            let (steady, mut alike) = (self.steady(), pending.clone());
            alike.retain(|other| other.runs_once(&steady) == root.runs_once(&steady));
            let fused = self.attempt(|this| this.fuse_producers(&root, &alike));
            let mut members = fused.unwrap_or_else(|| vec![root.clone()]);
            if members.len() == 1 && root.block == stage.block {
                members = self
                    .attempt(|this| this.fuse_neighbours(&root, &alike))
                    .unwrap_or(members);
            }
            let is_member =
                |members: &[Stage], stage: &Stage| members.iter().any(|it| it.block == stage.block);
            // Even if it could not follow its copy, it must not come round again for another.
            if !is_member(&members, &stage) {
                members.push(Stage::of(self.s, stage.block)?);
            }
            pending.retain(|stage| !is_member(&members, stage));
            self.schedule_each(members);
            self.attempt(|this| this.share_among_threads(root.block));
        }
        Ok(())
    }

    /// Schedules the loops that each of these stages has to itself. Consumers come first.
    fn schedule_each(&mut self, mut pending: Vec<Stage>) {
        pending.reverse();
        while let Some(stage) = pending.pop() {
            let reduction = pending.iter().position(|producer| {
                self.is_epilogue(&stage, producer)
                    && pending
                        .iter()
                        .all(|other| other.reads_from(producer).next().is_none())
            });
            if let Some(at) = reduction
                && self
                    .attempt(|this| match this.window_plan(&pending[at]) {
                        Some(plan) => this.place_window(&pending[at], &stage, plan),
                        None => this.tile_reduction(&pending[at], Some(&stage)),
                    })
                    .is_some()
            {
                pending.remove(at);
            } else {
                self.schedule_stage(&stage);
            }
        }
    }

    /// Takes all of `steps`, or none if one is refused. An [internal] error has been reported by then.
    fn attempt<T>(&mut self, steps: impl FnOnce(&mut Self) -> Result<T>) -> Option<T> {
        let before = self.s.clone();
        steps(self).inspect_err(|_| *self.s = before).ok()
    }
}

fn marked_loops(func: &PrimFunc) -> FxHashSet<Var> {
    let mut marked = FxHashSet::default();
    func.body.visit(|stmt| {
        marked.extend(
            stmt.as_loop()
                .filter(|it| it.kind != LoopKind::Serial)
                .map(|it| it.var.clone()),
        )
    });
    marked
}

/// Whether there is a store that is in no block but the root.
fn has_plain_stores(func: &PrimFunc) -> bool {
    let mut found = false;
    func.root()
        .map_or(&func.body, |root| &root.body)
        .walk(&mut |stmt| {
            found |= stmt.as_store().is_some();
            stmt.as_block().is_none()
        });
    found
}

/// Ends an attempt that does not suit the program. Nobody reads the reason.
fn unsuitable() -> crate::Error {
    crate::Error::new(crate::ErrorKind::Schedule, "the rule does not apply")
}

/// `a / b`, rounded up, for positive `b`.
fn ceil_div(a: i64, b: i64) -> i64 {
    a.saturating_add(b - 1) / b
}
