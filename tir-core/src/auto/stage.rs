//! What the rules know about a block: its axes, how it steps through memory, and what it costs.
//!
//! These are estimates, made from the text and from guesses at symbolic sizes. They choose among
//! schedules, and no result depends on their being right.

use super::Planner;
use crate::Result;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{
    self, AxisKind, BinaryOp, Block, BlockId, Buffer, Expr, ExprKind, LoopKind, Math, Number,
    PrimFunc, Rewriter, Stmt, StmtKind, Substitution, Var,
};
use crate::schedule::{BlockRef, LoopRef, Schedule};

/// What a symbolic size is taken to be.
const ASSUMED_SIZE: i64 = 1024;

/// A block with no other inside it.
#[derive(Clone)]
pub(super) struct Stage {
    pub block: BlockRef,
    pub id: BlockId,
    pub name: String,
    /// The axes that have a loop to themselves, outermost first.
    pub axes: Vec<Axis>,
    /// Without repeats, and without reads of what it writes.
    pub reads: Vec<Access>,
    pub writes: Vec<Access>,
    /// Roughly the instructions of one run of its body, memory accesses aside.
    pub operations: i64,
    /// What `operations` leaves out.
    pub largest_index: IndexSize,
    pub has_init: bool,
}

#[derive(Clone)]
pub(super) struct Axis {
    pub var: Var,
    pub handle: LoopRef,
    pub reduces: bool,
    /// The extent of its loop, which is a guess unless `fixed`.
    pub length: i64,
    pub fixed: bool,
    /// Whether the loop covers only a band of the axis.
    pub is_banded: bool,
}

#[derive(Clone, PartialEq)]
pub(super) struct Access {
    pub buffer: Buffer,
    pub indices: Vec<Expr>,
}

/// How far an access moves when an axis advances by one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stride {
    Still,
    /// This many elements along the last dimension, in either direction.
    Near(i64),
    Far,
}

impl Access {
    pub fn uses(&self, axis: &Axis) -> bool {
        self.indices.iter().any(|index| index.uses_var(&axis.var))
    }

    pub fn step(&self, axis: &Axis) -> Stride {
        let Some(dim) = self
            .indices
            .iter()
            .position(|index| index.uses_var(&axis.var))
        else {
            return Stride::Still;
        };
        let inner: Option<i64> = self.buffer.shape[dim + 1..]
            .iter()
            .try_fold(1_i64, |all, dim| all.checked_mul(dim.as_int()?));
        match (inner, slope(&self.indices[dim], &axis.var)) {
            (Some(inner @ 1..=8), Some(slope @ 1..=8)) => Stride::Near(inner * slope),
            _ => Stride::Far,
        }
    }

    /// The axis that each index is, if each is just one.
    pub fn plain_axes(&self) -> Option<Vec<&Var>> {
        self.indices
            .iter()
            .filter(|index| index.as_int().is_none())
            .map(Expr::as_var)
            .collect()
    }

    pub fn elem_bytes(&self) -> i64 {
        self.buffer.elem.bytes() as i64
    }
}

/// How fast `index` moves with `var` for most of its range: clamping does not count.
fn slope(index: &Expr, var: &Var) -> Option<i64> {
    index.descend(|| match index.kind() {
        ExprKind::Binary(BinaryOp::Min | BinaryOp::Max, a, b) => {
            slope(if a.uses_var(var) { a } else { b }, var)
        }
        ExprKind::Cast(a) => slope(a, var),
        _ => Analyzer::new()
            .stride_of(index, var)?
            .0
            .as_int()?
            .checked_abs(),
    })
}

/// The annotation of a function that says what to take a symbolic size to be.
pub fn typical_size_key(size: &Var) -> String {
    format!("tir.typical.{size}")
}

/// The value of an extent, when its sizes are as annotated or else [`ASSUMED_SIZE`], and the loops around it are at 0.
pub(super) fn estimate(extent: &Expr, func: &PrimFunc) -> i64 {
    let is_size = |var: &Var| {
        func.sizes.contains(var) || func.params.contains(&ir::Param::Scalar(var.clone()))
    };
    let guess = |var: &Var| {
        let typical = || func.attrs.get(&typical_size_key(var))?.as_int();
        let value = is_size(var).then(|| typical().unwrap_or(ASSUMED_SIZE));
        Some(Number::from_int(
            value.unwrap_or(0).into(),
            var.dtype().scalar,
        ))
    };
    match crate::ir::evaluate_index(extent, &guess) {
        // A triangular loop is empty or nearly so only at first.
        Ok(..=1) if !extent.free_vars().iter().all(is_size) => ASSUMED_SIZE / 2,
        Ok(length) => length.clamp(1, 1 << 30),
        Err(_) => ASSUMED_SIZE,
    }
}

/// The product of `factors`, which stops growing once it is plainly huge.
pub(super) fn product(factors: impl IntoIterator<Item = i64>) -> i64 {
    factors
        .into_iter()
        .fold(1, |all, factor| all.saturating_mul(factor).min(1 << 44))
}

/// Whether a loop holds a store that no block but the root does.
pub(super) fn has_plain_stores(func: &PrimFunc) -> bool {
    let mut found = false;
    func.root()
        .map_or(&func.body, |root| &root.body)
        .walk(&mut |stmt| {
            found |= stmt.as_store().is_some();
            stmt.as_block().is_none()
        });
    found
}

impl Stage {
    pub fn of(s: &mut Schedule, block: BlockRef) -> Result<Self> {
        let node = s.block_of(block)?;
        let handles: Vec<LoopRef> = s.get_loops(block)?;
        let mut axes = Vec::new();
        for &handle in handles.iter().rev() {
            let own = s.loop_of(handle)?;
            let mut fed = node
                .axes
                .iter()
                .filter(|axis| axis.value.uses_var(&own.var));
            let (Some(axis), None) = (fed.next(), fed.next()) else {
                break;
            };
            let is_alone = own.body.as_loop().is_some() || own.body.as_block().is_some();
            if !is_alone
                || own.kind != LoopKind::Serial
                || axes.iter().any(|known: &Axis| known.var == axis.var)
            {
                break;
            }
            let (length, fixed) = (
                estimate(&own.range.extent, s.func()?),
                own.range.extent.as_int().is_some(),
            );
            axes.insert(
                0,
                Axis {
                    var: axis.var.clone(),
                    handle,
                    reduces: axis.kind == AxisKind::Reduce,
                    length,
                    fixed,
                    is_banded: own.range.extent != axis.domain.extent,
                },
            );
        }
        let mut stage = Self {
            block,
            id: node.id,
            name: node.name.clone(),
            axes,
            reads: Vec::new(),
            writes: Vec::new(),
            operations: 0,
            largest_index: IndexSize::default(),
            has_init: node.init.is_some(),
        };
        stage.read_body(&node);
        Ok(stage)
    }

    fn read_body(&mut self, block: &Block) {
        let (mut lets, mut private) = (Substitution::new(), block.allocs.clone());
        block.body.visit(|stmt| {
            let mut note = |list: &mut Vec<Access>, buffer: &Buffer, indices: &[Expr]| {
                let access = Access {
                    buffer: buffer.clone(),
                    indices: lets.exprs(indices),
                };
                if !private.contains(buffer) && !list.contains(&access) {
                    list.push(access);
                }
            };
            stmt.for_each_expr(|expr| {
                expr.visit(|node| {
                    node.as_load()
                        .into_iter()
                        .for_each(|load| note(&mut self.reads, &load.buffer, &load.indices))
                });
                self.operations += operations(expr);
                self.largest_index = self.largest_index.max(IndexSize::within(expr));
            });
            match stmt.kind() {
                StmtKind::Store(store) => note(&mut self.writes, &store.buffer, &store.indices),
                StmtKind::Alloc(buffer) => private.push(buffer.clone()),
                StmtKind::Let(var, value) if value.scalar().is_int() => {
                    let value = lets.expr(value);
                    // A long chain of lets would grow exponentially, and is no index anyway.
                    if value.nodes() < 64 {
                        lets.set_var(var, value);
                    }
                }
                _ => {}
            }
        });
        let writes = &self.writes;
        self.reads.retain(|read| !writes.contains(read));
    }

    pub fn spatial(&self) -> impl DoubleEndedIterator<Item = &Axis> + Clone {
        self.axes.iter().filter(|axis| !axis.reduces)
    }

    pub fn reductions(&self) -> impl DoubleEndedIterator<Item = &Axis> + Clone {
        self.axes.iter().filter(|axis| axis.reduces)
    }

    pub fn reduces(&self) -> bool {
        self.has_init || self.reductions().next().is_some()
    }

    pub fn axis(&self, var: &Var) -> Option<&Axis> {
        self.axes.iter().find(|axis| axis.var == *var)
    }

    /// The loops of all its axes but those that are `moved`, and then `inner`.
    pub fn loops_then(
        &self,
        moved: &[&Axis],
        inner: impl IntoIterator<Item = LoopRef>,
    ) -> Vec<LoopRef> {
        let staying = self
            .axes
            .iter()
            .filter(|axis| moved.iter().all(|other| other.var != axis.var));
        staying.map(|axis| axis.handle).chain(inner).collect()
    }

    pub fn accesses(&self) -> impl Iterator<Item = &Access> + Clone {
        self.reads.iter().chain(&self.writes)
    }

    /// Its reads of what `producer` writes.
    pub fn reads_from<'a>(
        &'a self,
        producer: &'a Self,
    ) -> impl Iterator<Item = &'a Access> + Clone {
        self.reads.iter().filter(|read| {
            producer
                .writes
                .iter()
                .any(|write| write.buffer == read.buffer)
        })
    }

    /// Roughly the instructions of one run of its body, loads included.
    pub fn size(&self) -> i64 {
        self.operations + self.reads.len() as i64
    }

    /// How many times its body runs within its own loops.
    pub fn points(&self) -> i64 {
        product(self.axes.iter().map(|axis| axis.length))
    }

    /// How many different elements `access` touches within those loops.
    pub fn footprint(&self, access: &Access) -> i64 {
        product(
            self.axes
                .iter()
                .filter(|axis| access.uses(axis))
                .map(|axis| axis.length),
        )
    }

    /// How many elements of the result use each element of `access`.
    pub fn reuses(&self, access: &Access) -> i64 {
        let others = self.spatial().filter(|axis| !access.uses(axis));
        product(others.map(|axis| axis.length))
    }

    /// The axis along which what it writes is contiguous.
    pub fn column(&self) -> Option<&Axis> {
        self.spatial().rfind(|axis| {
            axis.length > 1
                && self
                    .writes
                    .iter()
                    .all(|write| write.step(axis) == Stride::Near(1))
        })
    }
}

/// The most that any one index of a stage has of each.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct IndexSize {
    pub nodes: usize,
    /// Divisions within divisions, not counting those that are shifts.
    pub divisions: usize,
}

impl IndexSize {
    pub fn max(self, other: Self) -> Self {
        Self {
            nodes: self.nodes.max(other.nodes),
            divisions: self.divisions.max(other.divisions),
        }
    }

    fn within(expr: &Expr) -> Self {
        let mut largest = Self::default();
        expr.walk(&mut |node| {
            let indices = match node.as_load() {
                Some(load) => &load.indices[..],
                None if node.is_index() => std::slice::from_ref(node),
                None => return true,
            };
            for index in indices {
                let (nodes, divisions) = (index.nodes(), nested_divisions(index));
                largest = largest.max(Self { nodes, divisions });
            }
            false
        });
        largest
    }
}

fn nested_divisions(index: &Expr) -> usize {
    let is_shift = |by: &Expr| by.as_int().is_some_and(|by| by.count_ones() == 1);
    let divides =
        matches!(index.kind(), ExprKind::Binary(op, _, by) if op.is_division() && !is_shift(by));
    let mut inside = 0;
    index.descend(|| {
        (index.kind()).for_each_child(|child| inside = inside.max(nested_divisions(child)))
    });
    inside + usize::from(divides)
}

pub(super) fn operations(expr: &Expr) -> i64 {
    let mut count = 0;
    expr.walk(&mut |node| {
        count += match node.kind() {
            ExprKind::Load(_) | ExprKind::Var(_) | ExprKind::Int(_) | ExprKind::Float(_) => 0,
            _ if node.is_index() => 0,
            ExprKind::Binary(op, ..) if op.is_division() => 8,
            ExprKind::Math(
                Math::Abs | Math::Fma | Math::Floor | Math::Ceil | Math::RoundEven,
                _,
            ) => 1,
            ExprKind::Math(..) | ExprKind::Call(_) => 16,
            _ => 1,
        };
        !node.is_index() && node.as_load().is_none()
    });
    count
}

impl Planner<'_> {
    /// The function's stages, in order, less those in an empty loop, or a nest that the user has marked.
    pub(super) fn stages(&mut self) -> Result<Vec<Stage>> {
        let Some(root) = self.s.func()?.root().cloned() else {
            return Ok(Vec::new());
        };
        let is_marked = |stmt: &Stmt| {
            stmt.as_loop()
                .is_some_and(|inner| inner.kind != LoopKind::Serial)
        };
        let is_empty = |stmt: &Stmt| {
            let extent = stmt.as_loop().and_then(|inner| inner.range.extent.as_int());
            extent.is_some_and(|extent| extent <= 0)
        };
        let mut free = Vec::new();
        for nest in root
            .body
            .as_slice()
            .iter()
            .filter(|nest| !nest.any(is_marked))
        {
            nest.walk(&mut |stmt| {
                free.extend(stmt.as_block().map(|block| block.id));
                // On a GPU, even the start of an empty reduction needs its threads.
                !is_empty(stmt) || self.machine.device == crate::Device::Cuda
            });
        }
        let mut names = Vec::new();
        root.body.walk(&mut |stmt| {
            names.extend(stmt.as_block().map(|block| &block.name));
            stmt.as_block().is_none()
        });
        // Names read better in a trace than positions, and hold in a part of a function.
        let by_name: Result<Vec<_>> = names.iter().map(|name| self.s.get_block(name)).collect();
        let blocks = by_name.or_else(|_| {
            let root = self.s.get_block(&root.name)?;
            self.s.get_child_blocks(root)
        })?;
        let mut stages = Vec::new();
        for block in blocks {
            let node = self.s.block_of(block)?;
            if free.contains(&node.id) && !node.body.holds_block() {
                stages.push(Stage::of(self.s, block)?);
            }
        }
        Ok(stages)
    }

    /// Whether `stage` writes only temporaries.
    pub(super) fn is_internal(&self, stage: &Stage) -> bool {
        self.s.func().is_ok_and(|func| {
            stage
                .writes
                .iter()
                .all(|write| func.buffers().all(|param| *param != write.buffer))
        })
    }

    /// The lanes of a vector of the widest elements that `stage` touches.
    pub(super) fn lanes(&self, stage: &Stage) -> i64 {
        stage
            .accesses()
            .map(|access| self.machine.lanes(access.buffer.elem))
            .min()
            .unwrap_or(1)
    }
}
