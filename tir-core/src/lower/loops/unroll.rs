//! Chooses loops to unroll besides the marked ones, and writes them all out.
//!
//! ```text
//! for i in 0..2 { acc[i] += x[k + i]; }   =>   acc[0] += x[k];
//!                                              acc[1] += x[k + 1];
//! ```
//!
//! A small buffer can live in registers only if all its indices are constants, so the loops that index
//! one may grow much larger than those that only save their overhead.

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Loop, LoopKind, Math, PrimFunc, Rewriter, Scalar, Stmt,
    StmtKind, Var, mention,
};
use crate::limits::{CODE_NODES, UNROLLED_COPIES};
use crate::lower::context::{copies, is_tile, unrolled_size};
use crate::lower::fold::{self, Sum};
use crate::lower::vector::fixed_lanes;
use crate::{Machine, Result, ensure, error};

/// The most nodes that a loop may grow to, in order to keep accumulators in registers.
const NODES_FOR_ACCUMULATORS: usize = 12_000;

/// The same for other vectors, which lose only a store and a load in memory.
const NODES_FOR_VECTORS: usize = 1000;

/// A loop of up to so many iterations inside a vectorised one, such as that over a window or a table of
/// constants, may grow as much.
const WINDOW: i64 = 16;

/// The most nodes that an innermost loop may grow to, just to save its overhead.
const NODES_FOR_OVERHEAD: usize = 320;

/// About what a call of `exp` or the like becomes, later in lowering.
const NODES_IN_A_POLYNOMIAL: usize = 120;

/// The annotation under which TVM unrolls loops of up to so many stores.
const MAX_STEP: &str = "pragma_auto_unroll_max_step";

/// Marks the short loops, and those that would keep a small buffer out of registers.
pub(crate) fn mark_unrolled(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let mut small = SmallBuffers::default();
    small.stmt(&func.body);
    let fitting = small.uses.into_iter().filter(|(buffer, uses)| {
        // Other vectors share the registers with whatever computes them.
        let registers = machine.vector_registers as i64 / if uses.accumulates { 1 } else { 4 };
        // A vector of integers with more lanes than a register has is of narrow terms, which are folded.
        let most = if buffer.elem.is_int() {
            uses.lanes
        } else {
            machine.lanes(buffer.elem)
        };
        uses.is_static && uses.elements <= uses.lanes.min(most) * registers
    });
    let mut wanted = FxHashMap::default();
    for (_, uses) in fitting {
        let most_nodes = match uses {
            Uses {
                accumulates: true, ..
            } => NODES_FOR_ACCUMULATORS,
            Uses { lanes: 2.., .. } => NODES_FOR_VECTORS,
            _ => 0,
        };
        for var in uses.loops {
            let allowed = wanted.entry(var).or_default();
            *allowed = most_nodes.max(*allowed);
        }
    }
    func.with_body(mark(&func.body, &wanted, 0, false))
}

fn mark(stmt: &Stmt, wanted: &FxHashMap<Var, usize>, mut max_step: i64, in_vector: bool) -> Stmt {
    if let Some(step) = stmt
        .as_loop()
        .and_then(|inner| inner.attrs.get(MAX_STEP)?.as_int())
    {
        max_step = step;
    }
    let is_vector = stmt
        .as_loop()
        .is_some_and(|it| it.kind == LoopKind::Vectorized);
    let stmt = stmt.map_children(|child| mark(child, wanted, max_step, in_vector || is_vector));
    let Some(inner) = stmt
        .as_loop()
        .filter(|inner| inner.kind == LoopKind::Serial)
    else {
        return stmt;
    };
    let Some(extent @ 0..=1024) = inner.range.extent.as_int() else {
        return stmt;
    };
    let is_innermost = !inner.body.any(|stmt| match stmt.kind() {
        StmtKind::For(inner) => !is_tile(inner),
        kind => matches!(kind, StmtKind::While(..)),
    });
    let is_requested = is_innermost && extent.saturating_mul(stores(&inner.body)) <= max_step;
    let most_nodes = match (is_requested, is_innermost) {
        _ if inner.attrs.contains_key(super::hints::PREFETCH) => return stmt,
        _ if fixed_lanes(inner) == Some(1) => return stmt,
        (true, _) => NODES_FOR_ACCUMULATORS,
        (_, true) if in_vector && extent <= WINDOW => NODES_FOR_VECTORS,
        (_, true) => NODES_FOR_OVERHEAD,
        _ => 0,
    };
    // Copies of a loop around a whole reduction would not keep anything more in registers.
    let for_registers = wanted.get(&inner.var).copied().filter(|_| is_innermost);
    let most_nodes = most_nodes.max(for_registers.unwrap_or(0));
    let fits = |nodes: usize| nodes.saturating_mul(extent as usize) <= most_nodes;
    let nodes = unrolled_size(&inner.body);
    match fits(nodes) && fits(nodes + NODES_IN_A_POLYNOMIAL * polynomials(&inner.body)) {
        true => inner.with_kind(LoopKind::Unrolled).into(),
        false => stmt,
    }
}

fn stores(stmt: &Stmt) -> i64 {
    let mut count = i64::from(stmt.as_store().is_some());
    stmt.for_each_child(|child| count = count.saturating_add(stores(child)));
    count.saturating_mul(stmt.as_loop().map_or(1, copies) as i64)
}

/// How many math functions `stmt` will write out.
fn polynomials(stmt: &Stmt) -> usize {
    let mut count = 0;
    stmt.for_each_expr(|expr| expr.visit(|node| count += usize::from(is_polynomial(node))));
    stmt.for_each_child(|child| count += polynomials(child));
    count * stmt.as_loop().map_or(1, copies)
}

fn is_polynomial(expr: &Expr) -> bool {
    use Math::*;
    matches!(
        expr.kind(),
        ExprKind::Math(
            Exp | Exp2 | Sigmoid | Tanh | Erf | Ln | Log2 | Sin | Cos | Pow,
            _
        )
    )
}

struct Uses {
    elements: i64,
    /// How many loops are around its allocation.
    depth: usize,
    /// The most elements that one access takes.
    lanes: i64,
    /// The loops that its indices depend on.
    loops: Vec<Var>,
    /// Whether a store to it reads it too.
    accumulates: bool,
    /// Whether unrolling them makes every index a constant.
    is_static: bool,
}

#[derive(Default)]
struct SmallBuffers<'a> {
    uses: FxHashMap<&'a Buffer, Uses>,
    around: Vec<&'a Loop>,
}

impl<'a> SmallBuffers<'a> {
    fn stmt(&mut self, stmt: &'a Stmt) {
        if !self.uses.is_empty() {
            stmt.for_each_expr(|expr| {
                expr.walk(&mut |node| {
                    if let ExprKind::Load(load) = node.kind() {
                        self.access(&load.buffer, &load.indices);
                    }
                    node.reads_memory()
                });
            });
        }
        match stmt.kind() {
            StmtKind::Alloc(buffer) => self.allocation(buffer),
            StmtKind::Store(store) => {
                self.access(&store.buffer, &store.indices);
                if let Some(uses) = self.uses.get_mut(&store.buffer) {
                    uses.accumulates |= store.value.uses_buffer(&store.buffer);
                }
            }
            _ => {}
        }
        let depth = self.around.len();
        self.around.extend(stmt.as_loop());
        stmt.for_each_child(|child| self.stmt(child));
        self.around.truncate(depth);
    }

    fn allocation(&mut self, buffer: &'a Buffer) {
        let elements = buffer
            .const_shape()
            .and_then(|shape| shape.into_iter().try_fold(1, i64::checked_mul));
        if let Some(elements @ 2..=4096) = elements {
            let (depth, loops) = (self.around.len(), Vec::new());
            let uses = Uses {
                elements,
                depth,
                lanes: 1,
                loops,
                accumulates: false,
                is_static: true,
            };
            self.uses.insert(buffer, uses);
        }
    }

    fn access(&mut self, buffer: &Buffer, indices: &[Expr]) {
        let Some(uses) = self.uses.get_mut(buffer).filter(|uses| uses.is_static) else {
            return;
        };
        for var in indices.iter().flat_map(Expr::free_vars) {
            let inner = self.around[uses.depth..]
                .iter()
                .find(|inner| inner.var == var);
            match inner.map(|inner| {
                (
                    inner.kind,
                    inner.range.min.as_int(),
                    inner.range.extent.as_int(),
                )
            }) {
                Some((LoopKind::Vectorized, Some(_), Some(lanes))) => {
                    uses.lanes = uses.lanes.max(lanes)
                }
                Some((LoopKind::Serial | LoopKind::Unrolled, Some(_), Some(_))) => {
                    uses.loops.push(var)
                }
                _ => uses.is_static = false,
            }
        }
    }
}

/// Writes out every unrolled loop.
pub(crate) fn unroll(func: &PrimFunc) -> Result<PrimFunc> {
    ensure!(
        unrolled_size(&func.body) <= CODE_NODES,
        Limit,
        "`{}` unrolls to more than the limit of {CODE_NODES} nodes of code",
        func.name
    );
    Ok(func.with_body(
        Unroller {
            unrolls: true,
            ..Unroller::default()
        }
        .stmt(&func.body),
    ))
}

/// Refuses marks that make too many copies. Lowering's own do not count, since they differ with the machine.
pub(crate) fn check_marked_copies(func: &PrimFunc) -> Result<()> {
    check_copies(&func.body, 1)
}

fn check_copies(stmt: &Stmt, outer: usize) -> Result<()> {
    let made = outer.saturating_mul(stmt.as_loop().map_or(1, copies));
    if let Some(inner) = stmt.as_loop().filter(|_| made > UNROLLED_COPIES) {
        let var = &inner.var;
        let reason = error!(
            Limit,
            "unrolling `{var}` makes {made} copies, past the limit of {UNROLLED_COPIES}"
        );
        return Err(reason.with_help("split the loop, and unroll only its inner part"));
    }
    let mut result = Ok(());
    stmt.for_each_child(|child| {
        if result.is_ok() {
            result = check_copies(child, made);
        }
    });
    result
}

/// A copy of `body` for one value of `var`.
pub(super) fn iteration(body: &Stmt, var: &Var, value: &Expr) -> Stmt {
    let mut unroller = Unroller {
        is_copying: true,
        ..Unroller::default()
    };
    unroller.set(var, value.clone());
    unroller.stmt(body)
}

/// Substitutes, renames and folds in one walk, since this is where most of the code is made.
#[derive(Default)]
struct Unroller {
    values: FxHashMap<Var, Expr>,
    buffers: FxHashMap<Buffer, Buffer>,
    mentions: u64,
    unrolls: bool,
    is_copying: bool,
}

impl Unroller {
    fn set(&mut self, var: &Var, value: Expr) {
        self.mentions |= mention(var.id());
        self.values.insert(var.clone(), value);
    }

    fn sum(&mut self, expr: &Expr) -> Sum {
        expr.descend(|| match expr.kind() {
            _ if !expr.may_mention(self.mentions) => Sum::of(expr),
            ExprKind::Binary(BinaryOp::Add, a, b) => self.sum(a).plus(self.sum(b)),
            ExprKind::Binary(BinaryOp::Sub, a, b) => self.sum(a).minus(self.sum(b)),
            ExprKind::Binary(BinaryOp::Mul, a, b) => self.sum(a).times(self.sum(b), Scalar::I64),
            _ => Sum::of(&self.expr(expr)),
        })
    }

    fn write_out(&mut self, inner: &Loop) -> Stmt {
        let (first, outer) = (
            self.expr(&inner.range.min),
            (self.mentions, self.is_copying),
        );
        self.is_copying = true;
        let bodies: Vec<Stmt> = (0..copies(inner) as i64)
            .map(|step| {
                self.set(&inner.var, fold::add(&first, &step.into()));
                self.stmt(&inner.body)
            })
            .collect();
        (self.mentions, self.is_copying) = outer;
        Stmt::seq(bodies)
    }
}

impl Rewriter for Unroller {
    fn expr(&mut self, expr: &Expr) -> Expr {
        match expr.kind() {
            _ if !expr.may_mention(self.mentions) => expr.clone(),
            ExprKind::Var(var) => self.values.get(var).unwrap_or(expr).clone(),
            ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, ..)
                if expr.dtype() == Scalar::I64 =>
            {
                self.sum(expr).into_expr(Scalar::I64)
            }
            _ => match self.walk_expr(expr) {
                same if same.same(expr) => same,
                changed => fold::root(changed),
            },
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::For(inner) if self.unrolls && inner.kind == LoopKind::Unrolled => {
                crate::stack::with_stack(|| self.write_out(inner))
            }
            StmtKind::Let(var, value) if self.is_copying => {
                let value = self.expr(value);
                if value.as_int().is_some() {
                    self.set(var, value);
                    return Stmt::empty();
                }
                Stmt::bind(self.define_var(var), value)
            }
            _ => fold::statement(self.walk_stmt(stmt)),
        }
    }

    fn buffer(&mut self, buffer: &Buffer) -> Buffer {
        self.buffers.get(buffer).unwrap_or(buffer).clone()
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Buffer {
        if !self.is_copying {
            return buffer.clone();
        }
        let copy = self.walk_layout(buffer).with(|_| {});
        self.mentions |= mention(buffer.id());
        self.buffers.insert(buffer.clone(), copy.clone());
        copy
    }

    fn define_var(&mut self, var: &Var) -> Var {
        if !self.is_copying {
            self.values.remove(var);
            return var.clone();
        }
        let copy = var.renamed(var.name());
        self.set(var, copy.expr());
        copy
    }
}
