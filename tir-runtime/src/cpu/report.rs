//! What the back end made of a kernel: a report on its loops, and listings of its code.

use std::fmt::{self, Write};

use tir_core::ir::Module;
use tir_core::lower::LoopNote;
use tir_core::stack::with_stack;
use tir_core::{Result, SourceLine, ensure};

use super::passes::obstacle;
use super::ssa::{Call, FunctionId, Loop, Node, Op, Region};
use super::tier::Tier;
use super::{Build, Code, Emitted, Tiers};
use crate::target::Backend;
use crate::{Kernel, Target};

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
}

/// What became of a kernel's loops. It prints as a table.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Report {
    /// The loops of the machine code, in order. Peeling and versioning copy a loop of the source.
    pub loops: Vec<LoopReport>,
    /// The loops that the program or its schedule marked, such as for vectorising.
    pub marked: Vec<LoopNote>,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = |row: &LoopReport| "  ".repeat(row.depth) + &row.name;
        let width = self
            .loops
            .iter()
            .map(|row| name(row).chars().count())
            .fold(4, usize::max);
        writeln!(f, "{:width$}  tier       lanes  spills  checks", "loop")?;
        for row in &self.loops {
            let spills = row.spills.map_or("-".into(), |spills| spills.to_string());
            write!(
                f,
                "{:width$}  {:9}  {:5}  {spills:>6}  {:6}",
                name(row),
                row.tier,
                row.lanes,
                row.checks
            )?;
            match &row.fallback {
                Some(reason) => writeln!(f, "  fell back: {reason}")?,
                None => writeln!(f)?,
            }
        }
        let mut serial = self
            .marked
            .iter()
            .filter_map(|note| Some((&note.name, note.fallback.as_ref()?)));
        serial.try_for_each(|(name, reason)| writeln!(f, "loop `{name}` runs serially: {reason}"))
    }
}

impl Kernel {
    /// For each loop: its tier, vector width, spills and remaining checks, and why it fell back.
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
        Ok(Report {
            loops: self.inspect()?.loops(),
            marked: self.0.notes.clone(),
        })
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
    /// How many of the functions are the module's own.
    funcs: usize,
    tiers: Tiers,
    pub emitted: Vec<Emitted>,
}

impl Inspection {
    pub fn new(module: &Module, entry: &str, target: Target) -> Result<Self> {
        ensure!(
            matches!(target.backend, Backend::Cpu(_)),
            Compile,
            "the target `{target}` has no machine code to show"
        );
        let (lowered, tiers) = (target.lower(module, entry, &[])?, Tiers::of(&target)?);
        let emitted = Build::new(&lowered.module, &tiers, true)?.emitted;
        Ok(Self {
            funcs: lowered.module.funcs.len(),
            tiers,
            emitted,
        })
    }

    pub fn loops(&self) -> Vec<LoopReport> {
        let mut loops = Vec::new();
        (0..self.funcs).for_each(|position| self.add_function(FunctionId(position), 0, &mut loops));
        let depths: Vec<usize> = loops
            .iter()
            .map(|row| row.depth)
            .skip(1)
            .chain([0])
            .collect();
        loops
            .iter_mut()
            .zip(depths)
            .for_each(|(row, next)| row.is_innermost = next <= row.depth);
        loops
    }

    fn add_function(&self, id: FunctionId, depth: usize, rows: &mut Vec<LoopReport>) {
        let emitted = &self.emitted[id.0];
        self.add_region(emitted, &emitted.unit.function.body, depth, &mut 0, rows);
    }

    /// `seen` counts the loops of the function so far.
    fn add_region(
        &self,
        emitted: &Emitted,
        region: &Region,
        depth: usize,
        seen: &mut usize,
        rows: &mut Vec<LoopReport>,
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

    fn row(&self, emitted: &Emitted, source: &Loop, depth: usize, number: usize) -> LoopReport {
        let function = &emitted.unit.function;
        let (mut lanes, mut checks, mut reason) = (1, 0, None);
        let mut regions = vec![&source.body];
        while let Some(region) = regions.pop() {
            for node in &region.nodes {
                match node {
                    Node::Inst(value) => {
                        lanes = lanes.max(function.operand_type(&function[*value]).lanes);
                        checks += usize::from(matches!(function[*value].op, Op::Check(_)));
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
        LoopReport {
            name: source.name.0.to_string(),
            line: source.name.1,
            depth,
            is_innermost: true,
            tier,
            lanes,
            spills,
            checks,
            fallback,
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
