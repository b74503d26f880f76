//! Traces: schedules as data, to replay, store, edit and print.

mod graph;
mod instruction;
mod json;
mod python;
mod rust;

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

pub(super) use graph::check_storable;
pub use instruction::{Instruction, InstructionKind};

use super::primitives::ENTER_POSTPROC;
use super::{Operand, Schedule};
use crate::arith::IndexMap;
use crate::ir::Var;
use crate::{Result, ensure, error, limits};

/// The instructions of a schedule, in order, with what the sampling ones decided.
///
/// `Display` gives the Python function that TVM prints for the same trace.
///
/// ```
/// # use tir_core as tir;
/// use tir::schedule::{Schedule, Trace};
///
/// let module = tir::syntax::parse("fn main(x: &mut Buffer<f32, 64>) { x.compute(|i| 0.0); }")?;
/// let mut s = Schedule::new(&module);
/// let [i] = s.get_loops("x")?;
/// s.split(i, [None, Some(8)])?;
///
/// let stored = Trace::from_json(&s.trace().to_json())?;
/// assert_eq!(stored.as_python()[1], "l1, = sch.get_loops(block=b0)");
/// assert!(stored.to_rust().contains("s.split(l1, [None, Some(8)])?;"));
/// stored.apply(&mut Schedule::new(&module))?;
/// # Ok::<(), tir::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Trace {
    instructions: Vec<Instruction>,
}

impl Trace {
    /// A trace with no instructions.
    pub fn new() -> Self {
        Self::default()
    }

    /// Its instructions, in order.
    pub fn instructions(&self) -> &[Instruction] {
        &self.instructions
    }

    /// The number of instructions.
    pub fn len(&self) -> usize {
        self.instructions.len()
    }

    /// Whether it has no instructions.
    pub fn is_empty(&self) -> bool {
        self.instructions.is_empty()
    }

    /// Adds an instruction at the end.
    pub fn append(&mut self, instruction: Instruction) -> Result<()> {
        self.check_room()?;
        self.push(instruction);
        Ok(())
    }

    /// Removes the last instruction, with its decision.
    pub fn pop(&mut self) -> Option<Instruction> {
        self.instructions.pop()
    }

    /// The decisions, each with the position of its instruction.
    pub fn decisions(&self) -> impl Iterator<Item = (usize, &Operand)> {
        let numbered = self.instructions.iter().enumerate();
        numbered.filter_map(|(position, instruction)| Some((position, instruction.decision()?)))
    }

    /// What the instruction at `position` decided.
    pub fn get_decision(&self, position: usize) -> Option<&Operand> {
        self.instructions.get(position)?.decision()
    }

    /// The same trace with another decision at `position`. [`Operand::None`] has it sampled again.
    pub fn with_decision(&self, position: usize, decision: Operand) -> Result<Self> {
        let mut trace = self.clone();
        let instruction = trace.instructions.get_mut(position);
        let instruction =
            instruction.ok_or_else(|| error!(Syntax, "the trace has no instruction {position}"))?;
        *instruction = instruction.with_decision(decision)?;
        Ok(trace)
    }

    /// The instructions before [`Schedule::enter_postproc`].
    #[must_use]
    pub fn without_postproc(&self) -> Self {
        let instructions = self.instructions.iter();
        let kept = instructions.take_while(|i| i.kind().name() != ENTER_POSTPROC.kind);
        Self {
            instructions: kept.cloned().collect(),
        }
    }

    /// The trace less the look-ups and samples that nothing uses, and optionally its post-processing.
    #[must_use]
    pub fn simplified(&self, remove_postproc: bool) -> Self {
        let mut trace = if remove_postproc {
            self.without_postproc()
        } else {
            self.clone()
        };
        let mut used = FxHashSet::default();
        trace.instructions.reverse();
        trace.instructions.retain(|instruction| {
            let mut outputs = instruction.outputs().iter().filter_map(Operand::handle);
            let needed = !instruction.kind().is_pure() || outputs.any(|id| used.contains(&id));
            if needed {
                add_uses(instruction, &mut used);
            }
            needed
        });
        trace.instructions.reverse();
        trace
    }

    /// Replays it on `schedule`. If an instruction is refused, the schedule stays as it was.
    pub fn apply(&self, schedule: &mut Schedule) -> Result<()> {
        self.apply_with(schedule, |_, instruction| instruction.decision().cloned())
    }

    /// Replays it, asking `decide` for the decision of each sampling instruction, given its position.
    /// Where that gives `None`, the schedule samples.
    pub fn apply_with(
        &self,
        schedule: &mut Schedule,
        mut decide: impl FnMut(usize, &Instruction) -> Option<Operand>,
    ) -> Result<()> {
        let mut draft = schedule.clone();
        let mut handles = FxHashMap::default();
        for (position, instruction) in self.instructions.iter().enumerate() {
            let decide = || decide(position, instruction);
            replay(instruction, &mut draft, &mut handles, decide)
                .map_err(|error| error.context(locate(position, instruction.kind().name())))?;
        }
        *schedule = draft;
        Ok(())
    }

    pub(super) fn check_room(&self) -> Result<()> {
        let limit = limits::TRACE_INSTRUCTIONS;
        ensure!(
            self.len() < limit,
            Limit,
            "a trace holds at most {limit} instructions"
        );
        Ok(())
    }

    pub(super) fn push(&mut self, instruction: Instruction) {
        self.instructions.push(instruction);
    }

    pub(super) fn truncate(&mut self, length: usize) {
        self.instructions.truncate(length);
    }
}

fn locate(position: usize, kind: &str) -> String {
    format!("instruction {position} ({kind})")
}

fn add_uses(instruction: &Instruction, used: &mut FxHashSet<u64>) {
    for (_, argument) in instruction.arguments() {
        argument.for_each_handle(&mut |id| _ = used.insert(id));
    }
}

/// Applies one instruction. `handles` maps those of the trace to those of the schedule.
fn replay(
    instruction: &Instruction,
    schedule: &mut Schedule,
    handles: &mut FxHashMap<u64, Operand>,
    decide: impl FnOnce() -> Option<Operand>,
) -> Result<()> {
    let mut translate = |leaf: &Operand| match leaf.handle() {
        None => Ok(leaf.clone()),
        Some(id) => (handles.get(&id).cloned())
            .ok_or_else(|| error!(Syntax, "it uses a handle that no earlier instruction gives")),
    };
    let arguments = instruction
        .arguments()
        .map(|(_, argument)| argument.map_leaves(&mut translate));
    let mut arguments = arguments.collect::<Result<Vec<_>>>()?;
    if let Some(position) = instruction.decision_position() {
        arguments[position] = decide().unwrap_or(Operand::None);
    }
    let (primitive, expected) = (instruction.primitive(), instruction.outputs());
    let outputs = schedule.execute(
        primitive,
        arguments,
        instruction.function(),
        Some(expected.len()),
    )?;
    let pairs = expected.iter().zip(outputs);
    handles.extend(pairs.filter_map(|(old, new)| Some((old.handle()?, new))));
    Ok(())
}

/// TVM's names for the handles of a trace: `b0`, `l1`, `v2`, with one counter.
struct Names(FxHashMap<u64, String>);

impl Names {
    fn of(trace: &Trace) -> Self {
        let mut names = FxHashMap::default();
        let mut has_unnamed = false;
        for output in trace.instructions.iter().flat_map(Instruction::outputs) {
            let prefix = match output {
                Operand::Block(_) => 'b',
                Operand::Loop(_) => 'l',
                _ => 'v',
            };
            // TVM spends one number on all the outputs that are nothing.
            let number = names.len() + usize::from(has_unnamed);
            match output.handle() {
                Some(id) => _ = names.entry(id).or_insert(format!("{prefix}{number}")),
                None => has_unnamed = true,
            }
        }
        Self(names)
    }

    fn get(&self, handle: &Operand) -> &str {
        match handle.handle() {
            Some(id) => self.0.get(&id).map_or("undefined", String::as_str),
            None => "_",
        }
    }
}

/// The texts of `items`, with commas between.
fn listed<T>(items: impl IntoIterator<Item = T>, text: impl FnMut(T) -> String) -> String {
    items.into_iter().map(text).collect::<Vec<_>>().join(", ")
}

/// `map` with indices named `i0`, `i1`, …, unless theirs are distinct identifiers in Rust and Python.
fn with_plain_names(map: &IndexMap) -> IndexMap {
    const PYTHON_ONLY: &str = "and assert class def del elif except finally from global import is \
                               lambda nonlocal not or pass raise with None True False T";
    let mut seen = FxHashSet::default();
    let is_plain = |name| {
        crate::syntax::is_identifier(name)
            && !PYTHON_ONLY.split(' ').any(|keyword| keyword == name)
            && seen.insert(name)
    };
    if map.params.iter().map(Var::name).all(is_plain) {
        return map.clone();
    }
    let numbered = map.params.iter().enumerate();
    let params: Vec<Var> = numbered
        .map(|(at, old)| old.renamed(format!("i{at}")))
        .collect();
    let results = map.apply(&params.iter().map(Var::expr).collect::<Vec<_>>());
    IndexMap::new(params, results)
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("# from tvm import s_tir\ndef apply_trace(sch: s_tir.Schedule) -> None:")?;
        if self.is_empty() {
            f.write_str("\n  pass")?;
        }
        self.as_python()
            .iter()
            .try_for_each(|line| write!(f, "\n  {line}"))
    }
}
