//! How many cycles a launch will take on a large GPU.
//!
//! It follows one warp through the code of a thread, half way through each loop, and works out every lane's
//! addresses. The figures are rounded from NVIDIA's for the A100 and the H100, and have not been calibrated.

use rustc_hash::FxHashMap;

use super::streams::pitches;
use super::{Guesses, product};
use crate::ext::*;
use crate::ir::*;

/// Starting a launch, when the stream is busy.
pub(crate) const LAUNCH: f64 = 5000.0;
/// Bringing a value to the host, which leaves the GPU idle meanwhile.
pub(crate) const ROUND_TRIP: f64 = 30000.0;
pub(crate) const MULTIPROCESSORS: i64 = 128;
/// Marks a loop that hardly ever runs.
pub(crate) const RARE: &str = "tir.rare";

const RESIDENT_THREADS: i64 = 1024;
const RESIDENT_SHARED_BYTES: i64 = 200 << 10;
/// The instructions of warps that a multiprocessor starts in a cycle.
const SCHEDULERS: f64 = 4.0;
const BYTES_PER_CYCLE: f64 = 1500.0;
/// What the shared cache holds, and what it brings to each multiprocessor.
const CACHE_BYTES: f64 = 32e6;
const CACHE_BYTES_PER_CYCLE: f64 = 32.0;
const LINE_BYTES: i64 = 128;
/// The cycles for which a multiprocessor's memory path is busy with each line, and with each atomic update.
const LINE: f64 = 2.0;
const ATOMIC: f64 = 4.0;
/// The waits of one warp. That for memory is shared among the few loads that the compiler starts together.
const INSTRUCTION_WAIT: f64 = 2.5;
const GLOBAL_WAIT: f64 = 120.0;
const SHARED_WAIT: f64 = 15.0;
const EXCHANGE_WAIT: f64 = 30.0;
/// The share of the lesser bounds that the greatest does not hide.
const UNHIDDEN: f64 = 0.15;

const WARP: usize = 32;

/// An integer in each lane.
type Lanes = [i64; WARP];

/// The cycles of `launch`, which is a loop over blocks around one over threads, around the code of a thread.
pub(crate) fn launch_cycles(launch: &Stmt, guesses: &Guesses) -> f64 {
    let mut warp = Warp {
        guesses: guesses.clone(),
        blocks: 1,
        threads: 1,
        ..Warp::default()
    };
    warp.stmt(launch, Repeats::ONCE);
    let resident = (RESIDENT_THREADS / warp.threads)
        .min(RESIDENT_SHARED_BYTES / warp.shared_bytes.max(1))
        .max(1);
    let each = (warp.blocks as f64 / MULTIPROCESSORS as f64).ceil();
    let warps = each * (warp.threads as f64 / WARP as f64).ceil();
    let all_threads = warp.blocks as f64 * warp.threads as f64;
    let bytes = warp.moved.iter().map(|(buffer, accesses)| {
        let length = product(buffer.shape.iter().map(|it| guesses.length(it))) as f64;
        let [size, moved] =
            [length, accesses * all_threads].map(|it| it * buffer.elem.bytes() as f64);
        // What is read again comes from the cache, if that holds the share of the blocks which run at once.
        let in_use = size * (resident as f64 / each).min(1.0);
        if in_use > CACHE_BYTES {
            moved
        } else {
            moved.min(size)
        }
    });
    let bounds = [
        (warp.waiting + warp.instructions * INSTRUCTION_WAIT) * (each / resident as f64).ceil(),
        warps * warp.instructions / SCHEDULERS,
        warps * warp.memory,
        bytes.sum::<f64>() / BYTES_PER_CYCLE,
    ];
    let greatest = bounds.into_iter().fold(0.0, f64::max);
    LAUNCH + greatest + UNHIDDEN * (bounds.iter().sum::<f64>() - greatest)
}

/// How often a statement runs.
#[derive(Clone, Copy)]
struct Repeats {
    all: f64,
    /// Counting a vector loop once.
    accesses: f64,
    /// Counting every unrolled loop once, since its copies wait together.
    waits: f64,
}

impl Repeats {
    const ONCE: Self = Self {
        all: 1.0,
        accesses: 1.0,
        waits: 1.0,
    };
}

#[derive(Default)]
struct Warp {
    guesses: Guesses,
    values: FxHashMap<Var, Lanes>,
    blocks: i64,
    threads: i64,
    shared_bytes: i64,
    instructions: f64,
    memory: f64,
    waiting: f64,
    /// How many accesses a thread makes to each global buffer.
    moved: FxHashMap<Buffer, f64>,
}

impl Warp {
    fn stmt(&mut self, stmt: &Stmt, repeats: Repeats) {
        let mut wait = 0.0;
        stmt.for_each_expr(|expr| self.expr(expr, repeats, &mut wait));
        self.waiting += wait * repeats.waits;
        match stmt.kind() {
            StmtKind::For(inner) if inner.attrs.contains_key(RARE) => return,
            StmtKind::For(inner) => return self.nest(inner, repeats),
            StmtKind::While(_, body) => {
                let rounds = self.guesses.trips(stmt) as f64;
                return self.stmt(body, repeats.times(rounds, LoopKind::Serial));
            }
            StmtKind::Let(var, value) => {
                self.guesses.define(var, value);
                self.values.insert(var.clone(), self.lanes(value));
            }
            StmtKind::Alloc(buffer) if buffer.scope == Scope::Shared => {
                let length = product(buffer.shape.iter().map(|it| self.guesses.length(it)));
                self.shared_bytes += length * buffer.elem.bytes() as i64;
            }
            StmtKind::Store(store) => _ = self.access(&store.buffer, &store.indices, repeats),
            _ => {}
        }
        stmt.for_each_child(|child| self.stmt(child, repeats));
    }

    fn nest(&mut self, inner: &Loop, mut repeats: Repeats) {
        let trips = self.guesses.enter(&inner.var, &inner.range);
        let mut value = self.lanes(&inner.range.min);
        match inner.kind {
            LoopKind::Bound(ThreadAxis::Thread(_)) => {
                self.threads = self.threads.saturating_mul(trips);
                value = std::array::from_fn(|lane| lane as i64 % trips);
            }
            kind => {
                value = value.map(|first| first.wrapping_add((trips - 1) / 2));
                match kind {
                    LoopKind::Bound(_) => self.blocks = self.blocks.saturating_mul(trips),
                    _ => repeats = repeats.times(trips as f64, kind),
                }
            }
        }
        self.values.insert(inner.var.clone(), value);
        if inner.kind == LoopKind::Serial {
            self.instructions += 2.0 * repeats.all;
        }
        self.stmt(&inner.body, repeats);
    }

    /// Counts `expr`, and raises `wait` to the longest in it.
    fn expr(&mut self, expr: &Expr, repeats: Repeats, wait: &mut f64) {
        expr.walk(&mut |node| {
            let instructions = match node.kind() {
                _ if node.is_index() => return false,
                ExprKind::Load(load) => {
                    *wait = wait.max(self.access(&load.buffer, &load.indices, repeats));
                    0.0
                }
                ExprKind::Call(call) => self.call(call, repeats, wait),
                ExprKind::Var(_) | ExprKind::Int(_) | ExprKind::Float(_) => 0.0,
                ExprKind::Math(Math::Fma | Math::Abs, _) => 1.0,
                ExprKind::Math(..) => 16.0,
                ExprKind::Binary(op, ..) if op.is_division() => 8.0,
                _ => 1.0,
            };
            let width = (node.scalar().bytes() / 4).max(1) as f64;
            self.instructions += instructions * width * repeats.all;
            true
        });
    }

    /// The cycles of its scheduler that a call takes.
    fn call(&mut self, call: &Call, repeats: Repeats, wait: &mut f64) -> f64 {
        let first = call.args.first().and_then(Arg::as_region);
        match (&call.callee, first) {
            (Callee::Gpu(GpuOp::Mma), _) => 12.0,
            (Callee::Gpu(GpuOp::GroupMma), Some(sums)) => {
                sums.ranges[0].extent.as_int().unwrap_or(0) as f64 / 2.0
            }
            (Callee::Gpu(GpuOp::LoadMatrix), _) => {
                self.memory += 4.0 * repeats.all;
                1.0
            }
            (Callee::Gpu(GpuOp::Atomic), Some(element)) => {
                let indices = Vec::from_iter(element.ranges.iter().map(|it| it.min.clone()));
                self.access(&element.buffer, &indices, repeats);
                let lanes = match element.buffer.scope {
                    Scope::Shared => 1.0,
                    _ => self.threads.min(WARP as i64) as f64,
                };
                self.memory += ATOMIC * lanes * repeats.all;
                1.0
            }
            (Callee::Gpu(GpuOp::DotBytes), _) => 1.0,
            _ => {
                *wait = wait.max(EXCHANGE_WAIT);
                1.0
            }
        }
    }

    /// Counts an access, and gives the wait for its value.
    fn access(&mut self, buffer: &Buffer, indices: &[Expr], repeats: Repeats) -> f64 {
        let is_in_registers = (buffer.const_shape()).is_some_and(|shape| product(shape) <= 128);
        let (cycles, wait) = match buffer.scope {
            Scope::Local if is_in_registers => return 0.0,
            // It lies in memory, interleaved with those of the other lanes.
            Scope::Local => (2.0 * LINE, GLOBAL_WAIT),
            Scope::Shared => (1.0, SHARED_WAIT),
            _ => {
                *self.moved.entry(buffer.clone()).or_default() += repeats.all;
                let per_line = LINE_BYTES / buffer.elem.bytes() as i64;
                let mut addresses = self.address(buffer, indices);
                addresses.sort_unstable();
                let lines = addresses
                    .chunk_by(|a, b| a / per_line == b / per_line)
                    .count();
                let elements =
                    addresses.chunk_by(i64::eq).count() as f64 * repeats.all / repeats.accesses;
                let transfer = elements * buffer.elem.bytes() as f64 / CACHE_BYTES_PER_CYCLE;
                (transfer.max(LINE * lines as f64), GLOBAL_WAIT)
            }
        };
        self.memory += cycles * repeats.accesses;
        self.instructions += repeats.accesses;
        wait
    }

    fn address(&self, buffer: &Buffer, indices: &[Expr]) -> Lanes {
        let terms = indices.iter().zip(pitches(buffer, &self.guesses));
        terms.fold([0; WARP], |sum, (index, pitch)| {
            zip(sum, self.lanes(index), |sum, index| {
                sum.wrapping_add(index.wrapping_mul(pitch))
            })
        })
    }

    /// Data are taken to differ wildly wherever what they come from differs.
    fn lanes(&self, expr: &Expr) -> Lanes {
        use BinaryOp::*;
        let scramble = |it: i64| (it.wrapping_mul(0x9e37_79b9) >> 8 & 0xfff) * 32;
        expr.descend(|| match expr.kind() {
            ExprKind::Int(value) => [*value; WARP],
            ExprKind::Var(var) => (self.values.get(var).copied())
                .unwrap_or_else(|| [self.guesses.value(expr).unwrap_or(0); WARP]),
            ExprKind::Cast(value) => self.lanes(value),
            ExprKind::Load(load) => self.address(&load.buffer, &load.indices).map(scramble),
            ExprKind::Binary(op, a, b) if op.is_arithmetic() => {
                zip(self.lanes(a), self.lanes(b), |a, b| match op {
                    Add => a.wrapping_add(b),
                    Sub => a.wrapping_sub(b),
                    Mul => a.wrapping_mul(b),
                    Min => a.min(b),
                    Max => a.max(b),
                    Div | FloorDiv => a.checked_div_euclid(b).unwrap_or(0),
                    _ => a.checked_rem_euclid(b).unwrap_or(0),
                })
            }
            _ => (expr.operands().into_iter()).fold([0; WARP], |all, operand| {
                zip(all, self.lanes(operand), |all, it| scramble(all ^ it))
            }),
        })
    }
}

impl Repeats {
    fn times(self, trips: f64, kind: LoopKind) -> Self {
        let unless = |is_once: bool| if is_once { 1.0 } else { trips };
        Self {
            all: self.all * trips,
            accesses: self.accesses * unless(kind == LoopKind::Vectorized),
            waits: self.waits * unless(kind != LoopKind::Serial),
        }
    }
}

fn zip(a: Lanes, b: Lanes, combine: impl Fn(i64, i64) -> i64) -> Lanes {
    std::array::from_fn(|lane| combine(a[lane], b[lane]))
}
