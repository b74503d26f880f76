//! What the back end made of a kernel: a report on its loops, and listings of its code.

use std::fmt::{self, Write};

use rustc_hash::FxHashSet;
use tir_core::ir::{LoopKind, Module};
use tir_core::lower::{Layout, LoopNote, Lowered, Remark, RemarkKind};
use tir_core::stack::with_stack;
use tir_core::{Result, SourceLine, ensure};

use super::passes::obstacle;
use super::remarks::{Row, remarks};
use super::ssa::{Call, Function, FunctionId, Inst, Loop, Node, Op, Region};
use super::tier::Tier;
use super::{Build, Code, Emitted, Tiers};
use crate::target::Backend;
use crate::{Argument, Kernel, Target};

/// One loop of the machine code. Its counts leave out the loops within it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LoopReport {
    /// The name of its variable.
    pub name: String,
    /// How many loops are around it.
    pub depth: usize,
    /// Whether there is no loop within it.
    pub is_innermost: bool,
    /// What compiled it.
    pub tier: Tier,
    /// The lanes of its longest vector, or 1.
    pub lanes: u16,
    /// Its moves between registers and the stack. Cranelift does not say.
    pub spills: Option<usize>,
    /// The run-time checks that are left in it.
    pub checks: usize,
    /// Why its vectors are narrower than the target's, if the wide tier could not take it.
    pub fallback: Option<String>,
    /// Where it was written. A loop that the compiler made is at what it was made for.
    pub line: Option<SourceLine>,
    /// Whether threads share its iterations.
    pub is_parallel: bool,
}

/// What became of a kernel's loops. It prints as a table, and then its remarks.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The loops of the machine code, in order. Peeling and versioning copy a loop of the source.
    pub loops: Vec<LoopReport>,
    /// The loops that the program or its schedule marked, such as for vectorising.
    pub marked: Vec<LoopNote>,
    /// What holds each loop back, and what to write instead, in the order of the lines.
    pub remarks: Vec<Remark>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |row: &LoopReport| "  ".repeat(row.depth) + &row.name;
        let width = self
            .loops
            .iter()
            .map(|row| name(row).chars().count())
            .fold(4, usize::max);
        writeln!(
            f,
            "{:width$}   line  tier       lanes  spills  checks",
            "loop"
        )?;
        for row in &self.loops {
            let or_dash = |count: Option<usize>| count.map_or("-".into(), |it| it.to_string());
            let (line, spills) = (
                or_dash(row.line.map(SourceLine::number)),
                or_dash(row.spills),
            );
            write!(
                f,
                "{:width$}  {line:>5}  {:9}  {:5}  {spills:>6}  {:6}",
                name(row),
                row.tier,
                row.lanes,
                row.checks
            )?;
            self.tags(row).try_for_each(|tag| write!(f, "  {tag}"))?;
            writeln!(f)?;
        }
        if !self.remarks.is_empty() {
            writeln!(f)?;
        }
        (self.remarks.iter()).try_for_each(|remark| writeln!(f, "{remark}"))
    }
}

impl Report {
    /// The words at the end of a row of the table.
    fn tags(&self, row: &LoopReport) -> impl Iterator<Item = &str> {
        let has = |kind| (self.remarks.iter()).any(|it| it.kind == kind && row.is_subject_of(it));
        let is_vector = row.lanes > 1;
        let tags = [
            ("parallel", row.is_parallel),
            ("scalar", !is_vector && has(RemarkKind::Scalar)),
            ("narrow", row.fallback.is_some() && row.is_innermost),
            ("gathers", is_vector && has(RemarkKind::Gathers)),
            ("scatters", is_vector && has(RemarkKind::Scatters)),
        ];
        (tags.into_iter()).filter_map(|(tag, holds)| holds.then_some(tag))
    }
}

impl Kernel {
    /// For each loop: its line, tier, vector width, spills and remaining checks. And for each that is
    /// scalar, goes lane by lane, spills or is not threaded: why, and what to write instead.
    ///
    /// This compiles the kernel again, for dense arguments. It fails unless the target is a CPU.
    ///
    /// ```
    /// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
    /// use tir::{Kernel, Target};
    ///
    /// let module = tir::syntax::parse(
    ///     "fn halve(x: &mut Buffer<f32, 1024>) { #[vectorize] for i in 0..1024 { x[i] *= 0.5; } }",
    /// )?;
    /// let report = Kernel::compile(&module, Target::host())?.report()?;
    /// assert!(report.loops[0].lanes >= 4 && report.loops[0].checks == 0, "{report}");
    /// # Ok::<(), tir::Error>(())
    /// ```
    pub fn report(&self) -> Result<Report> {
        Ok(self.inspect()?.report())
    }

    /// The report on the code that runs `args`, which are valid.
    pub(crate) fn report_for(&self, args: &[Argument]) -> Result<Report> {
        let arrays = args.iter().filter_map(Argument::as_array);
        let layouts: Vec<Layout> = arrays.map(|array| array.layout).collect();
        // Arguments that the function cannot take as they lie are copied.
        Inspection::with_layouts(&self.0.module, &self.func().name, self.target(), &layouts)
            .map_or_else(|_| self.report(), |inspection| Ok(inspection.report()))
    }

    /// Cranelift's IR for the functions that Cranelift compiles. Otherwise as [`Kernel::report`].
    pub fn clif(&self) -> Result<String> {
        Ok(self.inspect()?.clif())
    }

    /// The assembly of both tiers. Otherwise as [`Kernel::report`].
    #[cfg(feature = "asm")]
    pub fn assembly(&self) -> Result<String> {
        Ok(self.inspect()?.assembly())
    }

    fn inspect(&self) -> Result<Inspection> {
        Inspection::new(&self.0.module, &self.func().name, self.target())
    }
}

/// A kernel that was compiled to be looked at. The CPU need not be able to run it.
pub(super) struct Inspection {
    lowered: Lowered,
    tiers: Tiers,
    pub emitted: Vec<Emitted>,
}

impl Inspection {
    pub fn new(module: &Module, entry: &str, target: Target) -> Result<Self> {
        Self::with_layouts(module, entry, target, &[])
    }

    fn with_layouts(
        module: &Module,
        entry: &str,
        target: Target,
        layouts: &[Layout],
    ) -> Result<Self> {
        ensure!(
            matches!(target.backend, Backend::Cpu(_)),
            Compile,
            "the target `{target}` has no machine code to show"
        );
        let lowered = target.lower_explaining(module, entry, layouts, true)?;
        let tiers = Tiers::of(&target)?;
        let emitted = Build::new(&lowered.module, &tiers, true)?.emitted;
        Ok(Self {
            lowered,
            tiers,
            emitted,
        })
    }

    pub fn report(&self) -> Report {
        let mut rows = Vec::new();
        for position in 0..self.lowered.module.funcs.len() {
            self.add_function(FunctionId(position), 0, &mut rows);
        }
        for at in 1..rows.len() {
            rows[at - 1].shown.is_innermost = rows[at].shown.depth <= rows[at - 1].shown.depth;
        }
        let marked = (self.lowered.notes.iter()).filter(|note| note.kind != LoopKind::Serial);
        Report {
            remarks: remarks(&rows, &self.lowered, self.tiers.machine.vector_registers),
            marked: marked.cloned().collect(),
            loops: rows.into_iter().map(|row| row.shown).collect(),
        }
    }

    fn add_function(&self, id: FunctionId, depth: usize, rows: &mut Vec<Row>) {
        let (emitted, first) = (&self.emitted[id.0], rows.len());
        self.add_region(emitted, &emitted.unit.function.body, depth, &mut 0, rows);
        for row in (rows[first..].iter_mut()).filter(|row| row.shown.depth == depth) {
            row.shown.is_parallel |= emitted.unit.kind == Call::Parallel;
        }
    }

    /// `seen` counts the loops of the function so far.
    fn add_region(
        &self,
        emitted: &Emitted,
        region: &Region,
        depth: usize,
        seen: &mut usize,
        rows: &mut Vec<Row>,
    ) {
        for node in &region.nodes {
            match node {
                Node::Inst(value) => {
                    if let Op::Call(Call::Nest | Call::Parallel, id) =
                        emitted.unit.function[*value].op
                    {
                        self.add_function(id, depth, rows);
                    }
                }
                Node::Loop(inner) => {
                    rows.push(self.row(emitted, inner, depth, *seen));
                    *seen += 1;
                }
                Node::Branch(_) => {}
            }
            for inner in node.regions() {
                with_stack(|| {
                    self.add_region(
                        emitted,
                        inner,
                        depth + usize::from(matches!(node, Node::Loop(_))),
                        seen,
                        rows,
                    )
                });
            }
        }
    }

    fn row(&self, emitted: &Emitted, source: &Loop, depth: usize, number: usize) -> Row {
        let function = &emitted.unit.function;
        let (mut lanes, mut checks, mut reason) = (1, FxHashSet::default(), None);
        let (mut gathers, mut scatters) = (false, false);
        let mut regions = vec![&source.body];
        while let Some(region) = regions.pop() {
            for node in &region.nodes {
                match node {
                    Node::Inst(value) => {
                        lanes = lanes.max(function.operand_type(&function[*value]).lanes);
                        // The copies in an unrolled body count as one.
                        if let Op::Check(site) = function[*value].op {
                            checks.insert(site);
                        }
                        gathers |= reads_lanes(function, &function[*value]);
                        scatters |= writes_lanes(function, &function[*value]);
                    }
                    Node::Branch(inner) => regions.extend(&inner.arms),
                    Node::Loop(_) => {}
                }
            }
        }
        function.for_each_inst(&source.body.nodes, |_, inst| {
            reason = reason.max(obstacle(inst))
        });
        let (tier, spills, fallback) = match (&emitted.code, self.tiers.wide) {
            (Code::Wide(code), _) => (code.tier, Some(code.spills[number]), None),
            (Code::Cranelift(_, refusal), Some(_)) if lanes > 1 => (
                Tier::Cranelift,
                None,
                refusal
                    .clone()
                    .or(reason.map(|reason| reason.to_string()))
                    .map(|reason| format!("it {reason}")),
            ),
            _ => (Tier::Cranelift, None, None),
        };
        let shown = LoopReport {
            name: source.name.0.to_string(),
            line: source.name.1,
            depth,
            is_innermost: true,
            tier,
            lanes,
            spills,
            checks: checks.len(),
            fallback,
            is_parallel: false,
        };
        Row {
            shown,
            gathers,
            scatters,
        }
    }

    /// Each function under its name, as `text` shows it.
    fn list(&self, text: impl Fn(&Code) -> String) -> String {
        self.emitted.iter().enumerate().fold(
            String::new(),
            |mut listing, (id, Emitted { unit, code })| {
                _ = writeln!(
                    listing,
                    "; u0:{id}: {}\n{}",
                    unit.name.escape_debug(),
                    text(code)
                );
                listing
            },
        )
    }

    fn clif(&self) -> String {
        self.list(|code| match code {
            Code::Cranelift(listing, _) => listing.clif.clone(),
            Code::Wide(_) => "; compiled by the wide tier\n".into(),
        })
    }

    #[cfg(feature = "asm")]
    fn assembly(&self) -> String {
        self.list(|code| match code {
            Code::Cranelift(listing, _) => listing.assembly.clone(),
            Code::Wide(code) => code.disassemble(),
        })
    }
}

/// Whether `inst` is a gather, or puts into a vector one element that was read, perhaps under a mask.
fn reads_lanes(function: &Function, inst: &Inst) -> bool {
    match inst.op {
        Op::Load(_) => function[inst.args[1]].ty.is_vector(),
        Op::Insert(_) => matches!(function[inst.args[1]].op, Op::Load(_) | Op::Bound),
        _ => false,
    }
}

/// Whether `inst` is a scatter, or writes one lane of a vector.
fn writes_lanes(function: &Function, inst: &Inst) -> bool {
    // The last piece of a row that is stored in shorter vectors is the first lane of one.
    matches!(inst.op, Op::Store(_))
        && (function[inst.args[1]].ty.is_vector()
            || matches!(function[inst.args[3]].op, Op::Extract(1..)))
}
