//! One program with one chain of primitives, and how a failing one is made smaller.

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use tir::ir::{Module, Stmt, Var};
use tir::schedule::Schedule;
use tir::{Target, syntax};
use tir_core::ir::evaluate_index;

use crate::moves::{MOVES, Move, Picker};
use crate::oracle::{self, Failure};
use crate::program::{Program, Sizes, Stage};

/// Splits by more than an extent and recomputation multiply the work, until the interpreter takes hours.
const MOST_ITERATIONS: i64 = 200_000;
/// A program that is long to begin with may grow so many times. Tiles round up each of its loops.
const MOST_GROWTH: i64 = 16;

/// Primitives that need particular stages, which chance seldom brings together.
const THEMES: &[(&[&str], &str)] = &[
    (&["map", "stencil"], "rolling_buffer"),
    (&["reduce", "window"], "rolling_buffer"),
    (&["map", "window"], "rolling_buffer"),
    (&["simple_map"], "tensorize"),
    (&["matmul", "simple_map"], "fuse_reduction_epilogue"),
    (&["rearrange", "map"], "reverse_compute_inline"),
    (&["pad"], "decompose_padding"),
    (&["mask", "triangle"], "drop_unread_arms"),
    (&["mask", "matmul"], "skip_masked_terms"),
    (&["matmul", "mask", "reduce"], "skip_masked_terms"),
    (&["quantized", "window"], "narrow_temporaries"),
    (&["quantized"], "pack_as_i16"),
    (&["quantized"], "offset_factor"),
];

/// The moves of a plain call and of the tuner.
const AUTOMATIC: &[&str] = &[
    "bind_remaining_loops",
    "specialize",
    "fix_sizes",
    "mark_constant",
    "auto",
    "tuned",
    "vectorize_remaining_loops",
];

/// Everything is drawn from seeds, so that any stage or step can be left out.
#[derive(Clone)]
pub struct Case {
    seed: u64,
    /// Whether its stages are plain loop nests, and not blocks.
    is_nests: bool,
    stages: Vec<Stage>,
    steps: Vec<(&'static Move, u64)>,
}

#[derive(Default)]
pub struct Outcome {
    /// Each primitive that was tried, and its answer.
    pub attempts: Vec<(&'static str, tir::Result<()>)>,
    last: &'static str,
    pub failure: Option<Failure>,
    /// The program, the schedule and its result, for a failure.
    listing: String,
}

impl Case {
    pub fn new(seed: u64) -> Self {
        // Neighbouring seeds would give streams that are shifted copies of each other.
        let mut rng = Rng::with_seed(Rng::with_seed(seed).u64(..));
        let weighted: Vec<&Move> = MOVES
            .iter()
            .flat_map(|step| std::iter::repeat_n(step, step.weight))
            .collect();
        let mut kinds = vec![None; rng.usize(1..=4)];
        let named = |names: &[&str]| -> Vec<&Move> {
            names
                .iter()
                .filter_map(|name| MOVES.iter().find(|step| step.name == *name))
                .collect()
        };
        let family = std::env::var("TIR_FUZZ_FAMILY");
        let is_nests = match (family.as_deref(), rng.u8(..3)) {
            (Ok("nests" | "sweeps"), _) | (Err(_), 0) => true,
            (Ok("pipelines") | Err(_), _) => false,
            (Ok(other), _) => panic!("there is no family `{other}`"),
        };
        let mut chain: Vec<&Move> = (0..rng.usize(2..=14))
            .map(|_| weighted[rng.usize(..weighted.len())])
            .collect();
        if is_nests {
            kinds.truncate(rng.choice([1, 1, 1, 2, 2, 3]).unwrap());
            let first = [&[][..], &["separate"], &["split_diagonal", "separate"]];
            let first = [rng.choice(first).unwrap(), &["wrap_in_blocks"]].concat();
            chain.splice(..0, named(&first));
        }
        let mut moves = match (is_nests, rng.u8(..16)) {
            (false, 0) | (true, 0..2) => named(&["auto"]),
            (false, 1) | (true, 2) => named(&["specialize", "auto"]),
            (false, 2) => named(&["gpu_tiling", "gpu_tiling", "gpu_auto"]),
            (true, 3..8) => named(&["fix_sizes", "auto"]),
            (false, 3) | (true, 8..12) => named(&["fix_sizes", "tuned"]),
            (true, 12) => named(&["tuned"]),
            _ => chain,
        };
        if is_nests && family.map_or(rng.u8(..3) == 0, |family| family == "sweeps") {
            kinds = vec![Some("sweep"); 1 + usize::from(rng.u8(..8) == 0)];
            match rng.u8(..4) {
                0 | 1 => moves = named(&["vectorize_remaining_loops"]),
                2 => moves = named(&["fix_sizes", "vectorize_remaining_loops"]),
                _ => {}
            }
        }
        if !is_nests && rng.u8(..6) == 0 {
            let (stages, primitive) = THEMES[rng.usize(..THEMES.len())];
            kinds = stages.iter().copied().map(Some).collect();
            let at = rng.usize(..2).min(moves.len());
            moves.splice(at..at, named(&[primitive]));
        }
        // Most plain calls on a GPU are of the automatic schedule, which otherwise gets few cases.
        if std::env::var("TIR_FUZZ_TARGETS").is_ok_and(|it| it == "cuda") {
            match rng.u8(..4) {
                0 => moves = named(&["gpu_auto"]),
                1 => moves = named(&["fix_sizes", "gpu_auto"]),
                2 => moves = named(&["bind_remaining_loops"]),
                _ => {}
            }
        }
        match rng.u8(..16) {
            0..3 => drop(moves.splice(..0, named(&["mark_constant"]))),
            3 if !is_nests => drop(moves.splice(..0, named(&["mark_constant", "pack_constant"]))),
            _ => {}
        }
        let stages = kinds.into_iter().map(|kind| (rng.u64(..), kind)).collect();
        let steps = moves.into_iter().map(|step| (step, rng.u64(..))).collect();
        Self {
            seed: rng.u64(..),
            is_nests,
            stages,
            steps,
        }
    }

    pub fn program(&self) -> Program {
        match self.is_nests {
            true => Program::nests(self.seed, &self.stages),
            false => Program::new(self.seed, &self.stages),
        }
    }

    pub fn run(&self, targets: &[Target]) -> Outcome {
        let mut program = self.program();
        let original = syntax::parse(&program.text)
            .unwrap_or_else(|error| panic!("{error}\nin:\n{}", program.text));
        let (mut schedule, mut outcome) = (
            Schedule::new(&original).with_seed(self.seed),
            Outcome::default(),
        );
        let result = catch_unwind(AssertUnwindSafe(|| {
            for (step, seed) in &self.steps {
                let mut picker = Picker::new(schedule.clone(), *seed, &program.sizes[0]);
                outcome.last = step.name;
                let Some(result) =
                    (step.apply)(&mut picker).filter(|_| !tir_core::changed_signature(&picker.s))
                else {
                    continue;
                };
                let is_endless = |sizes| {
                    let most = MOST_ITERATIONS.max(MOST_GROWTH * iterations(&original, sizes));
                    iterations(picker.s.module(), sizes) > most
                };
                if result.is_ok() && program.sizes.iter().any(is_endless) {
                    continue;
                }
                if result.is_ok() {
                    schedule = picker.s;
                    oracle::check_well_formed(schedule.module())?;
                }
                outcome.attempts.push((step.name, result));
            }
            let is_automatic = |step: &Move| AUTOMATIC.contains(&step.name);
            program.needs_every_element &= self.steps.iter().all(|(step, _)| is_automatic(step));
            if schedule
                .func()
                .is_ok_and(|func| func.sizes != original.funcs[0].sizes)
            {
                program.sizes.truncate(1);
            }
            oracle::check(&original, &schedule, &program, targets, self.seed)
        }));
        outcome.failure = result
            .unwrap_or_else(|panic| Err(Failure::from_panic(&*panic)))
            .err();
        if outcome.failure.is_some() {
            let steps = schedule.trace().simplified(false).to_rust();
            outcome.listing = format!("{}\n{steps}\n{schedule}", program.text);
        }
        outcome
    }

    /// A one-line summary and a full report of the smallest case that is found to fail in the same place.
    pub fn shrink(mut self, targets: &[Target], failure: &Failure) -> (String, String) {
        let targets: Vec<Target> = targets
            .iter()
            .copied()
            .filter(|target| failure.place == target.to_string() || failure.place == "panic")
            .collect();
        let still_fails = |case: &Case| {
            case.run(&targets)
                .failure
                .is_some_and(|again| again.place == failure.place)
        };
        while let Some(smaller) = self.smaller().find(still_fails) {
            self = smaller;
        }
        let outcome = self.run(&targets);
        let Failure { place, message } = outcome.failure.as_ref().unwrap_or(failure);
        (
            format!("{place}, after `{}`", outcome.last),
            format!("{place}: {message}\n{}", outcome.listing),
        )
    }

    /// The cases with one step or one stage less.
    fn smaller(&self) -> impl Iterator<Item = Case> + use<> {
        let without = |remove: &dyn Fn(&mut Case)| {
            let mut case = self.clone();
            remove(&mut case);
            case
        };
        let steps = (0..self.steps.len())
            .rev()
            .map(|at| without(&|case| _ = case.steps.remove(at)));
        let stages = (0..self.stages.len())
            .rev()
            .map(|at| without(&|case| _ = case.stages.remove(at)));
        steps
            .chain(stages)
            .filter(|case| !case.stages.is_empty())
            .collect::<Vec<_>>()
            .into_iter()
    }
}

/// Roughly how many statements run, with each extent taken where the loops around it start, or where they end.
pub fn iterations(module: &Module, sizes: &Sizes) -> i64 {
    fn count(stmt: &Stmt, sizes: &Sizes, outer: &[(Var, i64)], at_end: bool) -> i64 {
        let value = |var: &Var| {
            let size = sizes.iter().find(|(name, _)| *name == var.name());
            let bound = outer.iter().find(|(bound, _)| bound == var);
            let value = (bound.map(|(_, value)| *value)).or(size.map(|(_, size)| *size));
            Some(value.unwrap_or(0).into())
        };
        let evaluate = |expr| evaluate_index(expr, &value).unwrap_or(1);
        let (mut known, mut extent) = (outer.to_vec(), 1);
        if let Some(inner) = stmt.as_loop() {
            extent = evaluate(&inner.range.extent).max(1);
            let offset = if at_end { extent - 1 } else { 0 };
            known.push((inner.var.clone(), evaluate(&inner.range.min) + offset));
        }
        let axes = stmt.as_block().into_iter().flat_map(|block| &block.axes);
        known.extend(axes.map(|axis| (axis.var.clone(), evaluate(&axis.value))));
        let mut inside = 0_i64;
        stmt.for_each_child(|child| {
            inside = inside.saturating_add(count(child, sizes, &known, at_end));
        });
        inside.max(1).saturating_mul(extent)
    }
    let in_body = |body| count(body, sizes, &[], false).max(count(body, sizes, &[], true));
    let bodies = module.funcs.iter().map(|func| in_body(&func.body));
    bodies.fold(0, i64::saturating_add)
}
