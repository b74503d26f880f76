//! The cycles that a core needs for a nest whose data is all in its first cache.
//!
//! The body of each loop takes as long as its busiest unit does, or its longest chain of dependent
//! instructions. An unrolled loop repeats only what varies with it, and what does not vary with the
//! innermost serial loop is done outside.

mod accesses;

pub(super) use self::accesses::SHUFFLED_STEP;
use super::nest::Loops;
use super::operations::Operation;
use super::plan::{self, Layout, Piece};
use super::table::{Class, Table};
use super::{Carried, Cut, Nest, Plan, Stream};
use crate::Machine;
use crate::ir::LoopKind;

pub(super) fn cycles(nest: &Nest, layout: &Layout, machine: &Machine) -> f64 {
    let homes = (0..nest.levels.len()).map(Some).chain([None]);
    let each = homes.map(|home| {
        let mut path = Vec::from_iter(layout.path(home).into_iter().map(|it| layout.pieces[it]));
        let plan = home.and_then(|level| layout.bodies[level].1);
        let run = |path: &[Piece]| Body::new(nest, home, path, plan, machine).cycles();
        let as_laid_out = run(&path);
        let is_scalar = plan.is_none() && path.iter().all(|it| it.kind != LoopKind::Vectorized);
        let may_be_vectorized = |&level: &usize| {
            is_scalar
                && nest.is_innermost(level)
                && nest.carried(level).most_lanes() >= nest.lanes(level, machine)
        };
        let Some(level) = home.filter(may_be_vectorized) else {
            return as_laid_out;
        };
        let whole = Cut::rest(&nest.levels[level].var).with_kind(LoopKind::Vectorized);
        path.pop();
        path.extend(plan::pieces(nest, &Plan::new([whole]), machine));
        as_laid_out.min(run(&path))
    });
    let entries = layout
        .pieces
        .iter()
        .filter(|it| !it.is_in_tile() && it.trips > 1.0)
        .map(|piece| {
            let outer = std::iter::successors(piece.parent, |&it| layout.pieces[it].parent);
            let outer = outer
                .map(|it| &layout.pieces[it])
                .filter(|it| it.kind != LoopKind::Vectorized);
            let surprise = match nest.levels[piece.level].is_fixed {
                true => 0.0,
                false => Table::UNPREDICTABLE * Table::MISPREDICTION,
            };
            outer.map(|it| it.trips).product::<f64>() * (Table::LOOP_ENTRY + surprise)
        });
    each.chain(entries).sum()
}

/// What some instructions ask of each unit.
#[derive(Clone, Copy, Default)]
struct Load {
    issued: f64,
    arithmetic: f64,
    loads: f64,
    stores: f64,
    /// Cycles of a unit that is not pipelined.
    busy: f64,
    /// Cycles in which nothing else gets done.
    lost: f64,
}

impl Load {
    fn cycles(&self, table: &Table) -> f64 {
        let units = [
            (self.issued + self.arithmetic + self.loads + self.stores) / table.issued_per_cycle,
            self.arithmetic / table.arithmetic_per_cycle,
            self.loads / table.loads_per_cycle,
            self.stores / table.stores_per_cycle,
            self.busy,
        ];
        // Units that are nearly as busy as the busiest get in its way.
        let (most, all) = (
            units.into_iter().fold(0.0, f64::max),
            units.iter().sum::<f64>(),
        );
        most + CONTENTION * (all - most) + self.lost
    }
}

/// The share of the other units' cycles that add to those of the busiest.
const CONTENTION: f64 = 0.1;

/// Chains that only just cover their latency still stall, so a tile needs this many times more.
const CHAINS_NEEDED: f64 = 1.3;

/// How often something in a body is done.
struct Count {
    times: f64,
    /// Its copies in the straight-line code of the tile.
    copies: f64,
    is_hoisted: bool,
    is_vector: bool,
}

/// The statements directly in one loop, under the pieces around them.
struct Body<'a> {
    nest: &'a Nest,
    home: Option<usize>,
    path: &'a [Piece],
    plan: Option<&'a Plan>,
    machine: &'a Machine,
    table: &'a Table,
    vector: Option<&'a Piece>,
    /// The loops inside the vector one that start elsewhere in each lane.
    skewed: Loops,
    /// The pieces that are fused with the vector one.
    run: &'a [Piece],
    /// The innermost piece that remains a loop, and the outermost unrolled one inside that.
    serial: Option<&'a Piece>,
    rows: Option<&'a Piece>,
    /// What is done in that loop, and what is done around it.
    loads: [Load; 2],
}

impl<'a> Body<'a> {
    fn new(
        nest: &'a Nest,
        home: Option<usize>,
        path: &'a [Piece],
        plan: Option<&'a Plan>,
        machine: &'a Machine,
    ) -> Self {
        let serial = path.iter().rposition(|piece| !piece.is_in_tile());
        let vector = path
            .iter()
            .position(|piece| piece.kind == LoopKind::Vectorized);
        let (mut skewed, inside) = (Loops::default(), vector.map_or(&[][..], |at| &path[at..]));
        for piece in inside.iter().skip(1) {
            if nest.levels[piece.level]
                .start
                .meets(skewed | Loops::only(inside[0].level))
            {
                skewed = skewed | Loops::only(piece.level);
            }
        }
        let tile = &path[serial.map_or(0, |at| at + 1)..];
        Self {
            nest,
            home,
            path,
            plan,
            machine,
            table: Table::of(machine),
            vector: vector.map(|at| &path[at]),
            skewed,
            run: inside
                .get(1..=plan.map_or(0, |plan| plan.run))
                .unwrap_or_default(),
            serial: serial.map(|at| &path[at]),
            rows: tile
                .iter()
                .find(|piece| piece.kind == LoopKind::Unrolled && piece.trips > 1.0),
            loads: Default::default(),
        }
    }

    fn streams(&self) -> impl Iterator<Item = &'a Stream> + use<'a> {
        let home = self.home;
        self.nest
            .streams
            .iter()
            .filter(move |stream| stream.home == home)
    }

    fn cycles(mut self) -> f64 {
        let operations = self
            .nest
            .operations
            .iter()
            .filter(|it| it.home == self.home)
            .count();
        if operations == 0 && self.streams().next().is_none() {
            return 0.0;
        }
        self.compute();
        self.streams().for_each(|stream| self.access(stream));
        let iterations = self.iterations();
        let spilled =
            (self.live_values(operations) - self.machine.vector_registers as f64).max(0.0);
        self.loads[0].loads += spilled * iterations;
        self.loads[0].stores += spilled * iterations;
        self.loads[0].issued += 2.0 * iterations;

        let [inside, around] = self.loads.map(|load| load.cycles(self.table));
        // A chain goes on through the loops that stay on its accumulators.
        let stays = |piece: &&Piece| {
            self.streams()
                .all(|it| !it.is_write || !it.varies_with(piece.level))
        };
        let mut loops = self.path.iter().rev().filter(|piece| !piece.is_in_tile());
        let innermost = loops.next().map_or(1.0, |piece| piece.trips);
        let links = innermost
            * loops
                .take_while(stays)
                .map(|piece| piece.trips)
                .product::<f64>();
        let slack = if self.rows.is_some() {
            CHAINS_NEEDED
        } else {
            1.0
        };
        let waiting =
            ((self.recurrence() + self.masking()) * slack - Table::OVERLAP / links) * iterations;
        let steps = self.plan.map_or(1, |plan| plan.dot_depth) as f64;
        inside.max(waiting) / steps + around
    }

    /// How often the tile runs.
    fn iterations(&self) -> f64 {
        let every = self.every();
        every.times / every.copies
    }

    /// How often what varies with every loop is done.
    fn every(&self) -> Count {
        self.count((self.path.iter()).fold(Loops::default(), |all, it| all | Loops::only(it.level)))
    }

    fn count(&self, mut varies: Loops) -> Count {
        // In a run, each channel of a pixel has a lane, even for what they share.
        if self.vector.is_some_and(|vector| varies.has(vector.level)) {
            varies = (self.run.iter()).fold(varies, |all, it| all | Loops::only(it.level));
        }
        let mut count = Count {
            times: 1.0,
            copies: 1.0,
            is_hoisted: false,
            is_vector: false,
        };
        let (mut is_in_tile, mut is_free) = (true, true);
        for piece in self.path.iter().rev() {
            let moves = varies.has(piece.level);
            is_in_tile &= piece.is_in_tile();
            is_free &= is_in_tile || !moves;
            if piece.kind == LoopKind::Vectorized {
                count.is_vector = moves || varies.meets(self.skewed);
                let mut inner = self
                    .nest
                    .outwards(self.home)
                    .take_while(|&it| it != piece.level);
                if inner.any(|level| self.nest.levels[level].is_ragged) {
                    count.times *= Table::DIVERGENCE;
                }
            } else if moves || !is_free {
                count.times *= piece.trips;
                count.copies *= if is_in_tile { piece.trips } else { 1.0 };
            } else {
                count.is_hoisted |= !is_in_tile;
            }
        }
        count
    }

    fn lanes(&self) -> f64 {
        self.vector.map_or(1.0, |piece| piece.trips)
    }

    fn is_shorter_than_a_vector(&self) -> bool {
        let is_flat = self.plan.is_some_and(|plan| plan.is_flat);
        (self.vector)
            .is_some_and(|it| !is_flat && (self.nest.levels[it.level].trips as f64) < it.trips)
    }

    /// The registers that hold a vector of elements of so many bytes.
    fn registers(&self, bytes: usize) -> f64 {
        (self.lanes() * bytes as f64 / self.machine.vector_bytes as f64).ceil()
    }

    fn compute(&mut self) {
        let dot = self.plan.filter(|plan| plan.dot_depth > 1);
        // A copy for words holds them ready. Other factors are unpacked for each tile of rows.
        let unpacks = dot.is_some_and(|plan| plan.dot_depth == 4 || !plan.prepared.is_empty());
        let is_in_dot = |operation: &Operation| {
            let is_shared = (self.path.iter()).any(|it| !operation.varies.has(it.level));
            let is_unpacking = unpacks && is_shared && self.count(operation.varies).is_vector;
            dot.is_some() && !operation.accumulates && !is_unpacking
        };
        let own = self
            .nest
            .operations
            .iter()
            .filter(|it| it.home == self.home);
        for operation in Vec::from_iter(own.filter(|operation| !is_in_dot(operation))) {
            let count = self.count(operation.varies);
            let bytes = self.vector.map_or(0, |it| operation.bytes_along(it.level));
            let (lanes, registers) = (self.lanes(), self.registers(bytes));
            // Vectors run both arms of a branch.
            let times = count.times
                * if self.vector.is_some() {
                    1.0
                } else {
                    operation.share
                };
            let is_long = operation.ty.bytes() == 8;
            let terms = if is_long && operation.class == Class::Polynomial {
                2.0
            } else {
                1.0
            };
            let instructions = operation.class.instructions() * terms * times;
            let load = &mut self.loads[usize::from(count.is_hoisted)];
            match (operation.class, count.is_vector) {
                (Class::Call, true) => {
                    load.lost += instructions * lanes / self.table.issued_per_cycle
                }
                (Class::DivideIntegers, true) if bytes <= 4 => {
                    // The floats are twice as wide.
                    load.arithmetic += instructions * 2.0 * registers;
                    load.busy += times * lanes * (2 * bytes) as f64 * self.table.divided_byte
                }
                (Class::Multiply, true) if bytes == 8 && operation.ty.is_int() => {
                    load.arithmetic += times * registers * self.table.long_product
                }
                // No machine has the upper halves of such products.
                (Class::DivideByConstant, true) if bytes == 8 => {
                    load.arithmetic += instructions * registers;
                    load.lost += times * lanes * Table::LANE_ALONE
                }
                (Class::CountBits, true) => {
                    load.arithmetic += times * registers * self.table.counted_bits
                }
                (Class::DivideIntegers, true) => {
                    load.busy += times * lanes * Table::SCALAR_DIVISION
                }
                (Class::Divide, true) => {
                    load.busy +=
                        times * lanes * operation.ty.bytes() as f64 * self.table.divided_byte
                }
                (_, true) => load.arithmetic += instructions * registers,
                (Class::Divide | Class::DivideIntegers, false) => {
                    load.busy += times * Table::SCALAR_DIVISION
                }
                (Class::Branch, false) => {
                    load.lost += times * Table::UNPREDICTABLE * Table::MISPREDICTION
                }
                (_, false) if operation.ty.is_float() => load.arithmetic += instructions,
                (_, false) => load.issued += instructions,
            }
        }
    }

    /// The vector registers that the tile needs at once.
    fn live_values(&self, operations: usize) -> f64 {
        let Some(rows) = self.rows else { return 0.0 };
        let live = self.streams().map(|stream| {
            let count = self.count(stream.varies);
            let stays = if stream.is_write {
                count.is_hoisted
            } else {
                !stream.varies_with(rows.level) && !count.is_hoisted
            };
            let registers = if count.is_vector {
                self.registers(stream.buffer.elem.bytes())
            } else {
                1.0
            };
            if stays { count.copies * registers } else { 0.0 }
        });
        live.sum::<f64>() + 1.0 + f64::from(operations > 1) + f64::from(!self.machine.fma)
    }

    /// What a round waits for besides, in a loop that the lanes leave at different times.
    fn masking(&self) -> f64 {
        let is_divergent = |serial: &&Piece| {
            let is_inside = |vector: &Piece| vector.level < serial.level;
            self.nest.levels[serial.level].is_ragged && self.vector.is_some_and(is_inside)
        };
        let Some(serial) = self.serial.filter(is_divergent) else {
            return 0.0;
        };
        if !self.nest.levels[serial.level].stops_early {
            return self.table.masked_step;
        }
        // Each mask comes from the round before, and nothing can start without it.
        let is_fetched = |it: &&Stream| !it.is_in_register && self.count(it.varies).is_vector;
        let wait = |it: &Stream| match self.step(it, &self.count(it.varies)) {
            Some(_) => self.table.masked_load,
            None => Table::GATHER_LATENCY,
        };
        let loading = self.streams().filter(is_fetched).map(wait);
        let mut own = self
            .nest
            .operations
            .iter()
            .filter(|it| it.home == self.home);
        let divides = own.any(|it| it.class == Class::DivideIntegers);
        self.table.masked_step
            + loading.fold(0.0, f64::max)
            + f64::from(divides) * Table::CONVERTED_QUOTIENT
    }

    /// The cycles that each run of the tile must wait for the one before.
    fn recurrence(&self) -> f64 {
        let Some(serial) = self.serial else {
            return 0.0;
        };
        let every = self.every();
        let chain = |stream: &Stream| {
            // A long scalar `argmax` branches around its update, which few candidates make.
            if stream.is_selection
                && self.vector.is_none()
                && self.rows.is_none()
                && serial.trips >= Table::LONG_SELECTION as f64
            {
                return None;
            }
            if stream.varies_with(serial.level) {
                let reads = self.streams().filter(|read| read.is_read);
                let distance = reads
                    .filter_map(|read| stream.distance_to(read, serial.level))
                    .min()?;
                return Some(stream.latency * serial.pace / distance as f64);
            }
            let count = self.count(stream.varies);
            let has_partials = self.vector.is_some()
                && self.rows.is_none()
                && !count.is_vector
                && self.nest.carried(serial.level) == Carried::Reductions;
            let chains = count.copies
                * if has_partials {
                    Table::PARTIAL_RESULTS
                } else {
                    1.0
                };
            stream
                .is_read
                .then(|| stream.latency * every.copies / chains)
        };
        self.streams()
            .filter(|stream| stream.is_write)
            .filter_map(chain)
            .fold(0.0, f64::max)
    }
}
