//! One launch: its grid, and where the buffers of its teams lie.
//!
//! A *team* is the threads that run one iteration together: a power of two up to a warp, or the whole block.
//! Each has its own copy of a small buffer, and they share a larger one.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::hazards::Hazards;
use super::sweep::*;
use crate::Machine;
use crate::arith::Analyzer;
use crate::cost::{MULTIPROCESSORS, Place, product};
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::is_total;
use crate::lower::cuda::WARP;
use crate::lower::cuda::launches::LOCAL_BYTES;
use crate::lower::cuda::tree::*;

pub(super) const THREADS: i64 = 256;
/// About how many threads keep a large GPU busy.
pub(super) const PLENTY: i64 = 1 << 17;
const MOST_BLOCKS: i64 = i32::MAX as i64;
/// Each thread of a team has its own copy of a buffer of up to so many elements.
const COPIED_ELEMENTS: i64 = 8;
/// The shared memory that is kept from teams' buffers, for their reductions and their products.
const RESERVED_BYTES: i64 = 20 << 10;
/// Blocks take several turns each, rather than have more global memory than this between them.
const SCRATCH_BYTES: i64 = 256 << 20;

pub(super) struct Block<'a> {
    pub machine: &'a Machine,
    pub threads: i64,
    thread: Var,
    /// Its place in the grid, and the size of that.
    number: Var,
    resident: Var,
    /// The loops around the statement in hand, and all that the launch defines.
    pub around: Vec<Counter>,
    defined: FxHashSet<Var>,
    /// The buffers of which each thread has its own.
    pub private: BTreeSet<Buffer>,
    /// Those in global memory, each with the copies that a block has.
    scratch: Vec<(Buffer, i64)>,
    /// Shared buffers that last for all of the launch.
    staging: Vec<Buffer>,
    shared_bytes: i64,
    /// What is known where the host allocates.
    on_host: &'a Analyzer,
    /// The size of the teams that run the launch's own points, and the most of those that can have work.
    outermost: (i64, Expr),
}

impl<'a> Block<'a> {
    pub fn new(
        machine: &'a Machine,
        [threads, size]: [i64; 2],
        sweep: &Sweep,
        place: &'a Place,
    ) -> Self {
        Self {
            machine,
            threads,
            thread: Var::index("tx"),
            number: Var::index("bx"),
            resident: Var::index("blocks"),
            around: sweep.loops.clone(),
            defined: sweep.stmt().defined_vars(),
            private: BTreeSet::new(),
            scratch: Vec::new(),
            staging: Vec::new(),
            shared_bytes: 0,
            on_host: &place.facts,
            outermost: (size, sweep.points()),
        }
    }

    /// A launch in which a team of `size` threads runs each point of `sweep`.
    pub fn launch(
        machine: &'a Machine,
        sweep: &Sweep,
        size: i64,
        place: &'a Place,
    ) -> Option<Stmt> {
        let points = place.points(&sweep.loops);
        let lanes = match size == 1 && points >= PLENTY {
            true => sweep.lanes(place),
            false => 1,
        };
        let spread = (points.saturating_mul(size) / MULTIPROCESSORS).max(1);
        let threads = match size > WARP || sweep.loops.is_empty() {
            true => size,
            false => (1 << spread.ilog2()).clamp(WARP, THREADS),
        };
        let mut block = Self::new(machine, [threads, size], sweep, place);
        let code = block.team(&sweep.body, size, &place.inside(&sweep.loops))?;
        block.finish(&sweep.with_body(code), size, lanes, place)
    }

    /// The code of a team that may go on to run `body` again.
    pub fn team(&mut self, body: &Stmt, size: i64, place: &Place) -> Option<Stmt> {
        let (mut hazards, mut place) = (Hazards::default(), place.clone());
        (place.facts).bind_range(&self.thread, &Range::up_to(self.threads));
        (place.facts).bind_range(&self.number, &Range::up_to(&self.resident));
        let code = self.sequence(body, size, &place, &mut hazards)?;
        let own = code.allocated_buffers();
        let is_reused = hazards
            .any(|buffer| own.contains(buffer) || self.scratch.iter().any(|it| it.0 == *buffer));
        Some(Stmt::seq(
            [code].into_iter().chain(is_reused.then(|| self.sync(size))),
        ))
    }

    /// The launch of `sweep`, whose body is the code of a team, unless it needs too much shared memory.
    pub fn finish(self, sweep: &Sweep, size: i64, lanes: i64, place: &Place) -> Option<Stmt> {
        let (teams, turn) = (self.threads / size, Var::index("turn"));
        let blocks = div_ceil(&sweep.points(), teams * lanes);
        let bytes = |(buffer, copies): &(Buffer, i64)| {
            let extents = buffer.shape[1..].iter().map(|it| place.guesses.length(it));
            product(extents.chain([*copies])) * buffer.elem.bytes() as i64
        };
        let most = match self.scratch.iter().map(bytes).sum() {
            0 => MOST_BLOCKS,
            each => (SCRATCH_BYTES / each).clamp(1, 4 * MULTIPROCESSORS),
        };
        let takes_turns = !place.facts.can_prove_le(&blocks, &most.into());
        let number = match takes_turns {
            true => &turn * most + &self.number,
            false => self.number.expr(),
        };
        let mut code = in_lanes(sweep, &(number * teams + self.slot(size)), lanes);
        if takes_turns {
            let turns = div_ceil(&(&blocks - &self.number), most);
            code = counted(&turn, turns, LoopKind::Serial, code);
        }
        let code = Stmt::seq(self.staging.iter().map(alloc).chain([code]));
        let resident = place.facts.simplify_index(&blocks.min(most));
        let bound =
            |var, extent: &Expr, axis, body| counted(var, extent, LoopKind::Bound(axis), body);
        let code = bound(
            &self.thread,
            &self.threads.into(),
            ThreadAxis::Thread(Dim::X),
            code,
        );
        let code = bound(&self.number, &resident, ThreadAxis::Block(Dim::X), code);
        let whole = Stmt::seq(self.scratch.iter().map(|it| alloc(&it.0)).chain([code]));
        (self.shared_bytes <= self.machine.shared_bytes())
            .then(|| whole.substitute(&self.resident, resident))
    }

    /// This thread's place in its team of `size`.
    pub fn lane(&self, size: i64) -> Expr {
        match size == self.threads {
            true => self.thread.expr(),
            false => self.thread.expr().mod_floor(size),
        }
    }

    /// Its team's place in the block.
    fn slot(&self, size: i64) -> Expr {
        match size == self.threads {
            true => 0.into(),
            false => self.thread.expr().div_floor(size),
        }
    }

    /// Waits for the team, and shows each thread what the others have written.
    pub fn sync(&self, size: i64) -> Stmt {
        match size {
            1 => Stmt::empty(),
            ..=WARP => call(GpuOp::SyncLanes, [constant(size)]),
            _ => barrier(),
        }
    }

    /// Finds memory for a buffer that a team allocates, unless the host cannot know its size. It gives the new
    /// buffer, and the indices that pick the team's part.
    pub fn place(
        &mut self,
        buffer: &Buffer,
        size: i64,
        place: &Place,
    ) -> Option<(Buffer, Vec<Expr>)> {
        let longest = |extent: &Expr| {
            let most = place.facts.bounds_over(extent, &self.around).max?.max(1);
            let is_known = |it: &Expr| !it.uses_any(&self.defined) && is_total(it, self.on_host);
            let known = is_known(&most).then(|| place.facts.simplify_index(&most));
            known.filter(is_known)
        };
        let shape: Vec<Expr> = buffer.shape.iter().map(longest).collect::<Option<_>>()?;
        let length = (shape.iter().map(Expr::as_int).collect::<Option<Vec<_>>>()).map(product);
        let fits = |elements: i64| length.is_some_and(|length| length <= elements);
        let (teams, bytes) = (self.threads / size, buffer.elem.bytes() as i64);
        let room = self.machine.shared_bytes() - RESERVED_BYTES - self.shared_bytes;
        let (scope, outer, at) = if fits(COPIED_ELEMENTS) || size == 1 && fits(LOCAL_BYTES / bytes)
        {
            (Scope::Local, Vec::new(), Vec::new())
        } else if size > 1 && fits(room / teams / bytes) {
            (Scope::Shared, vec![teams.into()], vec![self.slot(size)])
        } else {
            let all = &self.resident * teams;
            let all = if size == self.outermost.0 {
                all.min(&self.outermost.1)
            } else {
                all
            };
            (
                Scope::Global,
                vec![all],
                vec![&self.number * teams + self.slot(size)],
            )
        };
        let placed = Buffer::scratch(&buffer.name, buffer.elem, [outer, shape].concat());
        let placed = placed.with(|info| info.scope = scope);
        match scope {
            Scope::Global => self.scratch.push((placed.clone(), teams)),
            Scope::Shared => self.count_shared(&placed),
            _ => _ = self.private.insert(placed.clone()),
        }
        Some((placed, at))
    }

    /// A new buffer in shared memory, which the caller allocates.
    pub fn shared(&mut self, name: &str, elem: Scalar, shape: &[i64]) -> Buffer {
        let buffer = registers(name, elem, shape).with(|info| info.scope = Scope::Shared);
        self.count_shared(&buffer);
        buffer
    }

    /// Shared memory that all who ask for the same get. Each must be done with it by its last barrier.
    pub fn staging(&mut self, name: &str, elem: Scalar, shape: &[i64]) -> Buffer {
        let suits = |it: &&Buffer| {
            (&*it.name, it.elem) == (name, elem) && it.const_shape().as_deref() == Some(shape)
        };
        self.staging.iter().find(suits).cloned().unwrap_or_else(|| {
            let buffer = self.shared(name, elem, shape);
            self.staging.push(buffer.clone());
            buffer
        })
    }

    fn count_shared(&mut self, buffer: &Buffer) {
        let bytes = product(buffer.const_shape().unwrap_or_default()) * buffer.elem.bytes() as i64;
        // Each starts at a multiple of a vector.
        self.shared_bytes += (bytes + 15) / 16 * 16;
    }
}

/// The `group`th run of so many `lanes` of the points of `sweep`.
pub(super) fn in_lanes(sweep: &Sweep, group: &Expr, lanes: i64) -> Stmt {
    if lanes == 1 {
        return sweep.at(group);
    }
    let lane = Var::index("lane");
    let body = sweep.at(&(group * lanes + &lane));
    counted(&lane, lanes, LoopKind::Vectorized, body)
}
