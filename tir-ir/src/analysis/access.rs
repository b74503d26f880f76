//! The list of accesses, and plain queries on it.
//!
//! ```text
//! for i in 0..N {                         read   at[i]   loops: i
//!     if i > 0 { b[at[i]] = a[i]; }  =>   read   a[i]    loops: i   guards: i > 0
//! }                                       write  b[u]    as those, with `u` an unknown
//! ```
//!
//! The list may overstate and never understates, so any access can show that two things stay apart. To
//! show that an element *is* written takes an access that is certain.

use std::cell::OnceCell;

use rustc_hash::FxHashMap;

use super::Combiner;
use super::collect::Collector;
use super::meet::Subscript;
use crate::arith::{Analyzer, Interval};
use crate::ir::{Block, BlockId, Buffer, Expr, Param, PrimFunc, Range, Region, Scalar, Stmt, Var};
use crate::{Result, error};

/// One place in a program that reads or writes memory.
///
/// Its expressions are over loop variables, sizes and *unknowns*: variables that stand for data, such as
/// a gathered index or the outcome of a comparison of elements. A `while` is a loop of unknown extent.
#[derive(Clone, Debug)]
pub struct Access {
    /// The buffer that owns the memory, behind any matched buffers and handles.
    pub buffer: Buffer,
    /// Whether it writes.
    pub is_write: bool,
    /// It touches nothing outside this.
    pub region: Vec<Range>,
    /// The loops around it, outermost first.
    pub loops: Vec<(Var, Range)>,
    /// It happens only where these hold.
    pub guards: Vec<Expr>,
    /// The blocks around it, outermost first.
    pub blocks: Vec<BlockId>,
    /// Whether it is part of an `init`.
    pub in_init: bool,
    /// Whether it surely touches all of its region wherever its guards hold, and depends on no unknown.
    pub exact: bool,
    /// Its place in the order in which the text is evaluated.
    pub order: usize,
    /// Like `exact`, but it may depend on unknowns.
    pub(super) is_certain: bool,
    pub(super) unknowns: Vec<Unknown>,
    pub(super) role: Option<Role>,
    pub(super) view: Option<View>,
    /// As the program spells it.
    pub(super) spelling: Region,
    pub(super) subscripts: OnceCell<Vec<Subscript>>,
}

/// A variable that takes a new value in each iteration of the `depth` loops around its definition.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Unknown {
    pub var: Var,
    pub depth: usize,
}

/// Marks the load and the store of an accumulator. Updates in one role may be reordered.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    Update(Combiner),
    Selection(BlockId),
}

/// A buffer declared on a handle. Accesses through one view can be told apart by its own indices.
#[derive(Clone, Debug)]
pub(super) struct View {
    pub region: Region,
    pub depth: usize,
}

/// A block in its surroundings, with its axes in terms of loop variables.
#[derive(Debug)]
pub(super) struct Instance {
    pub stmt: Stmt,
    /// A pretended access of the axes' values, under the block's loops and guards.
    pub at: Access,
    pub domains: Vec<Range>,
    /// How many of the loops and of the guards lie outside the enclosing block.
    pub outer: (usize, usize),
    /// How many variables were defined before it.
    pub serial: usize,
}

/// The loops and guards at some point of a program.
#[derive(Clone, Debug, Default)]
pub(super) struct Surroundings {
    pub loops: Vec<(Var, Range)>,
    pub guards: Vec<Expr>,
}

/// Names a subtree.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Part {
    /// Everything.
    All,
    /// The loop with this variable.
    Loop(Var),
    /// A block.
    Block(BlockId),
}

/// Every access of a function or a statement. Collect them once, and ask many questions.
#[derive(Debug)]
pub struct Accesses {
    pub(super) analyzer: Analyzer,
    pub(super) list: Vec<Access>,
    /// Positions in `list`.
    pub(super) by_buffer: FxHashMap<Buffer, Vec<usize>>,
    pub(super) loops: FxHashMap<Var, (Surroundings, std::ops::Range<usize>)>,
    pub(super) blocks: FxHashMap<BlockId, (Instance, std::ops::Range<usize>)>,
    /// The buffers that are allocated inside, and how many loops are around each.
    pub(super) allocated: FxHashMap<Buffer, usize>,
    /// Loop variables, axes and `let`s in order, each with the number of loops that its value may depend on.
    pub(super) defined: Vec<(Var, usize)>,
    /// Stands for all memory, in a `return`, a foreign call or an access through a foreign handle.
    pub(super) anything: Buffer,
}

impl Accesses {
    /// The accesses of a function.
    pub fn of(func: &PrimFunc) -> Self {
        let inputs = func
            .params
            .iter()
            .filter(|param| matches!(param, Param::Buffer { mutable: false, .. }));
        Collector::run(
            Self::empty(Analyzer::for_func(func)),
            inputs.filter_map(Param::as_buffer).cloned().collect(),
            &func.body,
        )
    }

    /// The accesses of a statement, under the facts of `analyzer`.
    ///
    /// Buffers that are defined outside it count as distinct, and as read afterwards.
    pub fn under(stmt: &Stmt, analyzer: &Analyzer) -> Self {
        Collector::run(Self::empty(analyzer.clone()), Vec::new(), stmt)
    }

    fn empty(analyzer: Analyzer) -> Self {
        Self {
            analyzer,
            list: Vec::new(),
            by_buffer: FxHashMap::default(),
            loops: FxHashMap::default(),
            blocks: FxHashMap::default(),
            allocated: FxHashMap::default(),
            defined: Vec::new(),
            anything: Buffer::new("memory", Scalar::U8, [0; 0]),
        }
    }

    /// All of them, in order.
    pub fn iter(&self) -> std::slice::Iter<'_, Access> {
        self.list.iter()
    }

    /// Those in one part, in order. A loop's bounds and a block's bindings are outside it.
    pub fn inside<P: Into<Part>>(&self, part: P) -> std::slice::Iter<'_, Access> {
        self.list[self.span(&part.into())].iter()
    }

    /// Those of one buffer, in order.
    pub fn of_buffer<'a>(
        &'a self,
        buffer: &Buffer,
    ) -> impl DoubleEndedIterator<Item = &'a Access> + Clone + use<'a> {
        self.by_buffer
            .get(buffer)
            .into_iter()
            .flatten()
            .map(|&at| &self.list[at])
    }

    /// The facts on entering a part: the loops around it and the guards, a block's own predicate included.
    pub fn analyzer_at(&self, part: impl Into<Part>) -> Analyzer {
        match part.into() {
            Part::Loop(var) if let Some((place, _)) = self.loops.get(&var) => {
                self.facts(&place.loops[..place.loops.len() - 1], &place.guards)
            }
            Part::Block(id) if let Some((instance, _)) = self.blocks.get(&id) => {
                self.facts(&instance.at.loops, &instance.at.guards)
            }
            _ => self.analyzer.clone(),
        }
    }

    /// A box around some accesses of one buffer, as all their loops but those in `keep` run.
    /// A side that has no bound lies at the edge of the buffer. `None` if there are no accesses.
    pub fn region_of<'a>(
        &self,
        accesses: impl IntoIterator<Item = &'a Access>,
        keep: &[Var],
    ) -> Option<Vec<Range>> {
        let mut accesses = accesses.into_iter().peekable();
        let first = *accesses.peek()?;
        let split = |access: &Access| -> (Vec<_>, Vec<_>) {
            access
                .loops
                .iter()
                .cloned()
                .partition(|(var, _)| keep.contains(var))
        };
        let analyzer = self.analyzer.with_ranges(&split(first).0);
        let bounds = |access: &Access| -> Vec<Interval> {
            let relaxed = split(access).1;
            let is_known = |end: &Expr| {
                !access
                    .unknowns
                    .iter()
                    .any(|unknown| end.uses_var(&unknown.var))
            };
            let interval = |(range, extent): (&Range, &Expr)| {
                let mut bounds = analyzer.bounds_under(&range.min, &relaxed, &access.guards);
                if range.extent.as_int() != Some(1) {
                    bounds.max = analyzer
                        .bounds_under(&(range.end() - 1), &relaxed, &access.guards)
                        .max;
                }
                let min = bounds
                    .min
                    .filter(is_known)
                    .unwrap_or_else(|| extent.like(0));
                let max = bounds
                    .max
                    .filter(is_known)
                    .unwrap_or_else(|| analyzer.simplify_index(&(extent - 1)));
                Interval {
                    min: Some(min),
                    max: Some(max),
                }
            };
            access
                .region
                .iter()
                .zip(&access.buffer.shape)
                .map(interval)
                .collect()
        };
        let union = |a: Vec<Interval>, b: Vec<Interval>| {
            a.iter()
                .zip(&b)
                .map(|(a, b)| analyzer.union(a, b))
                .collect()
        };
        distinct(accesses, |_, _| true)
            .into_iter()
            .map(bounds)
            .reduce(union)?
            .iter()
            .map(|interval| analyzer.range_of(interval))
            .collect()
    }

    pub(super) fn facts(&self, loops: &[(Var, Range)], guards: &[Expr]) -> Analyzer {
        let mut analyzer = self.analyzer.with_ranges(loops);
        analyzer.assume_all(guards);
        analyzer
    }

    pub(super) fn span(&self, part: &Part) -> std::ops::Range<usize> {
        match part {
            Part::All => 0..self.list.len(),
            Part::Loop(var) => self.loops.get(var).map_or(0..0, |(_, span)| span.clone()),
            Part::Block(id) => self.blocks.get(id).map_or(0..0, |(_, span)| span.clone()),
        }
    }

    /// How many loops are around a part.
    pub(super) fn depth(&self, part: &Part) -> Result<usize> {
        match part {
            Part::All => Ok(0),
            Part::Loop(var) => Ok(self.place(var)?.loops.len() - 1),
            Part::Block(id) => Ok(self.instance(*id)?.at.loops.len()),
        }
    }

    /// The place of a loop's body.
    pub(super) fn place(&self, var: &Var) -> Result<&Surroundings> {
        self.loops
            .get(var)
            .map(|(place, _)| place)
            .ok_or_else(|| error!(Schedule, "there is no loop `{var}`"))
    }

    pub(super) fn instance(&self, id: BlockId) -> Result<&Instance> {
        self.blocks
            .get(&id)
            .map(|(instance, _)| instance)
            .ok_or_else(|| error!(Schedule, "the block is not in the function"))
    }

    /// The buffers that a part writes, once each.
    pub(super) fn written(&self, part: impl Into<Part>) -> Vec<&Buffer> {
        let mut seen = rustc_hash::FxHashSet::default();
        self.inside(part)
            .filter(|access| access.is_write)
            .map(|access| &access.buffer)
            .filter(|buffer| seen.insert(*buffer))
            .collect()
    }

    /// The accesses of one buffer in one part.
    pub(super) fn of_buffer_in(
        &self,
        buffer: &Buffer,
        part: &Part,
    ) -> impl DoubleEndedIterator<Item = &Access> + Clone + use<'_> {
        let (span, all) = (
            self.span(part),
            self.by_buffer.get(buffer).map_or(&[][..], Vec::as_slice),
        );
        let [start, end] = [span.start, span.end].map(|edge| all.partition_point(|&at| at < edge));
        all[start..end].iter().map(|&at| &self.list[at])
    }

    /// Refuses a part whose effects cannot be listed.
    pub fn check_transparent(&self, part: &Part) -> Result<()> {
        match self.of_buffer_in(&self.anything, part).next() {
            Some(_) => Err(error!(
                Schedule,
                "it returns early, calls foreign code or uses memory through a pointer"
            )),
            None => Ok(()),
        }
    }
}

/// The accesses, less those that repeat an earlier one and are `alike` too.
pub(super) fn distinct<'a>(
    accesses: impl IntoIterator<Item = &'a Access>,
    alike: impl Fn(&Access, &Access) -> bool,
) -> Vec<&'a Access> {
    let (mut kept, mut seen) = (Vec::new(), FxHashMap::<_, Vec<&Access>>::default());
    for access in accesses {
        let twins = seen
            .entry((&access.region, access.loops.last(), &access.guards))
            .or_default();
        if access.view.is_some()
            || !twins
                .iter()
                .any(|twin| twin.view.is_none() && alike(twin, access))
        {
            twins.push(access);
            kept.push(access);
        }
    }
    kept
}

impl Access {
    /// The least and the greatest index in `dim`, as `loops` run and where `guards` hold.
    pub fn interval(
        &self,
        dim: usize,
        loops: &[(Var, Range)],
        guards: &[Expr],
        analyzer: &Analyzer,
    ) -> Interval {
        let range = &self.region[dim];
        let mut interval = analyzer.bounds_under(&range.min, loops, guards);
        if range.extent.as_int() != Some(1) {
            interval.max = analyzer.bounds_under(&(range.end() - 1), loops, guards).max;
        }
        interval
    }

    /// What the program names: a view and not its owner, and indices with their `let`s and loads.
    pub fn spelling(&self) -> &Region {
        &self.spelling
    }

    /// Everything that decides where and whether it happens.
    pub(super) fn expressions(&self) -> impl Iterator<Item = &Expr> {
        let viewed = self.view.iter().flat_map(|view| &view.region.ranges);
        let ranges = self
            .region
            .iter()
            .chain(viewed)
            .chain(self.loops.iter().map(|(_, range)| range));
        ranges
            .flat_map(|range| [&range.min, &range.extent])
            .chain(&self.guards)
    }

    /// How many loops are around both.
    pub(super) fn common_depth(&self, other: &Access) -> usize {
        self.loops
            .iter()
            .zip(&other.loops)
            .take_while(|(a, b)| a.0 == b.0)
            .count()
    }

    pub(super) fn is_in_empty_loop(&self) -> bool {
        self.loops
            .iter()
            .any(|(_, range)| range.extent.as_int().is_some_and(|extent| extent <= 0))
    }

    /// The indices, for a region that is one element.
    pub(super) fn indices(&self) -> Vec<Expr> {
        self.region.iter().map(|range| range.min.clone()).collect()
    }

    /// The element or the region, as the program spells it.
    pub(super) fn describe(&self) -> String {
        let Region { buffer, ranges } = &self.spelling;
        if ranges.is_empty() {
            format!("`{}`", buffer.name)
        } else if ranges.iter().all(|range| range.extent.as_int() == Some(1)) {
            format!("`{}`", buffer.load(ranges.iter().map(|range| &range.min)))
        } else {
            format!("`{}`", self.spelling)
        }
    }
}

impl Instance {
    pub fn block(&self) -> &Block {
        self.stmt
            .as_block()
            .expect("an instance is made from a block")
    }
}

impl From<&Var> for Part {
    fn from(var: &Var) -> Self {
        Self::Loop(var.clone())
    }
}

impl From<Var> for Part {
    fn from(var: Var) -> Self {
        Self::Loop(var)
    }
}

impl From<BlockId> for Part {
    fn from(id: BlockId) -> Self {
        Self::Block(id)
    }
}

impl<'a> IntoIterator for &'a Accesses {
    type Item = &'a Access;
    type IntoIter = std::slice::Iter<'a, Access>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
