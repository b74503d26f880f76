//! A lowered function, divided into launches and what the host does between them.
//!
//! ```text
//! for t in 0..n {                        For(t, 0..n, [
//!     for b on blockIdx.x { … }     =>       Launch(0),
//!     total[0] += part[0];                   Launch(1),   // of one thread
//! }                                      ])
//! ```
//!
//! The host cannot touch the device's memory, so every access goes into a launch, and a value that the
//! host needs from memory is returned by one.

use std::collections::BTreeSet;

use super::bytes::use_dot_products;
use super::tree::*;
use super::vector_accesses::{MAX_ACCESS_BYTES, Memory, vectorize_accesses};
use crate::analysis::facts::learn;
use crate::arith::Analyzer;
use crate::cost::{Guesses, LAUNCH, launch_cycles};
use crate::ext::*;
use crate::ir::*;
use crate::{Result, error};

/// The most shared memory that a kernel can declare with constant sizes.
const STATIC_SHARED_BYTES: i64 = 48 << 10;
/// A larger buffer of one thread lies in global memory, since the driver would reserve it for
/// every thread that the device can hold.
pub(super) const LOCAL_BYTES: i64 = 16 << 10;
/// The alignment of what four warps read for a product.
const PANEL_BYTES: i64 = 1024;

/// Something that the host does. Its expressions read no memory.
#[derive(Clone, Debug)]
pub enum HostStep {
    /// Defines a variable.
    Let(Var, Expr),
    /// Stops with an error unless a condition holds.
    Assert(Assert, Option<crate::SourceLine>),
    /// Allocates global memory for the rest of the sequence, as many elements as the product says.
    Alloc(Buffer, Vec<Expr>),
    /// Starts a launch. If that returns, so does the function.
    Launch(usize),
    /// Waits for a launch, and defines a variable as what it returns.
    Read(Var, usize),
    /// A counted loop.
    For(Var, Range, Vec<HostStep>),
    /// `(steps, condition, body)`, where the steps come before each test of the condition.
    While(Vec<HostStep>, Expr, Vec<HostStep>),
    /// `(condition, then, otherwise)`.
    If(Expr, Vec<HostStep>, Vec<HostStep>),
    /// Leaves the function.
    Return(Option<Expr>),
}

/// How to start one `__global__` function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Launch {
    /// Its symbol.
    pub name: String,
    /// Blocks along x, y and z.
    pub grid: [Expr; 3],
    /// Threads along x, y and z.
    pub block: [Expr; 3],
    /// Bytes of dynamic shared memory.
    pub shared_bytes: Expr,
    /// What it takes, before a pointer to the status if it [has one](Self::has_status).
    pub params: Vec<Param>,
    /// Whether it holds a check.
    pub may_fail: bool,
    /// Whether it holds a `return`.
    pub may_return: bool,
    /// Whether it may start after one that has failed, and whose results it must then not use.
    pub follows_check: bool,
    /// About how long it runs once it has started, if open sizes are not large.
    pub cycles: f64,
}

impl Launch {
    /// Whether it writes or reads the status.
    pub fn has_status(&self) -> bool {
        self.may_fail || self.may_return || self.follows_check
    }
}

/// The code of a launch.
pub(crate) struct Kernel {
    pub body: Stmt,
    pub shared: Vec<Shared>,
}

/// A buffer in shared memory.
pub(crate) struct Shared {
    pub buffer: Buffer,
    /// Where it lies in the dynamic part, if it does.
    pub offset: Option<Expr>,
    /// Whether products by four warps read it, so that its rows are swizzled.
    pub is_swizzled: bool,
}

/// A function as launches and the steps between them.
pub(crate) struct Division {
    pub steps: Vec<HostStep>,
    pub launches: Vec<Launch>,
    /// The code of each launch.
    pub kernels: Vec<Kernel>,
    /// The parameters that vector accesses need aligned to 16 bytes.
    pub aligned: Vec<Buffer>,
}

/// Divides a function that was lowered for CUDA. Its parameters get vector accesses only if they
/// are `aligned`, and `name_of` gives the symbol of each launch from its position.
pub(crate) fn divide(
    func: &PrimFunc,
    aligned: bool,
    name_of: &dyn Fn(usize) -> String,
) -> Result<Division> {
    let mut host = Host {
        name_of,
        unaligned: func.buffers().filter(|_| !aligned).cloned().collect(),
        launches: Vec::new(),
        kernels: Vec::new(),
    };
    let steps = host.steps(&func.body, &mut Analyzer::new())?;
    mark_followers(&steps, &mut host.launches, false);
    let in_vectors = BTreeSet::from_iter(host.kernels.iter().flat_map(|it| passed(&it.body)));
    let aligned = func.buffers().filter(|buffer| in_vectors.contains(buffer));
    Ok(Division {
        steps,
        aligned: aligned.cloned().collect(),
        launches: host.launches,
        kernels: host.kernels,
    })
}

/// Says whether the host may not yet know of a failure after `steps`, given whether that is so before them.
fn mark_followers(steps: &[HostStep], launches: &mut [Launch], is_pending: bool) -> bool {
    steps
        .iter()
        .fold(is_pending, |is_pending, step| match step {
            HostStep::Launch(number) => {
                let launch = &mut launches[*number];
                launch.follows_check |= is_pending;
                is_pending || launch.may_fail
            }
            HostStep::Read(..) => false,
            HostStep::If(_, then, otherwise) => {
                mark_followers(then, launches, is_pending)
                    | mark_followers(otherwise, launches, is_pending)
            }
            HostStep::For(.., body) | HostStep::While(.., body) => {
                let after = mark_followers(body, launches, is_pending);
                // The second round may follow the first's checks.
                is_pending || after && mark_followers(body, launches, true)
            }
            _ => is_pending,
        })
}

struct Host<'a> {
    name_of: &'a dyn Fn(usize) -> String,
    unaligned: BTreeSet<Buffer>,
    launches: Vec<Launch>,
    kernels: Vec<Kernel>,
}

impl Host<'_> {
    fn steps(&mut self, body: &Stmt, analyzer: &mut Analyzer) -> Result<Vec<HostStep>> {
        let mark = analyzer.mark();
        let (mut steps, mut rest) = (Vec::new(), body.as_slice());
        let is_threaded = |stmt: &Stmt| any_loop(stmt, |_| true);
        let needs_memory = |stmt: &Stmt| !read(stmt).is_empty() || !written(stmt).is_empty();
        let defines = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(..) | StmtKind::Alloc(_));
        let tail = rest.len() - rest.iter().rposition(is_threaded).map_or(0, |at| at + 1);
        while let [stmt, ..] = rest {
            // One thread runs what has no bound loop, in as few launches as the scopes allow.
            let is_small = matches!(stmt.kind(), StmtKind::Alloc(it) if fits_one_thread(it));
            let alone = match rest.len() <= tail {
                true if is_small || needs_memory(stmt) => rest.len(),
                // A definition stays with the host, since later launches may use it.
                false if needs_memory(stmt) => rest
                    .iter()
                    .take_while(|it| !is_threaded(it) && !defines(it))
                    .count(),
                _ => 0,
            };
            if alone > 0 {
                let launch = self.launch(
                    &Stmt::seq(rest[..alone].iter().cloned()),
                    &mut steps,
                    analyzer,
                )?;
                steps.push(HostStep::Launch(launch));
            } else {
                self.step(stmt, &mut steps, analyzer)?;
                learn(stmt, analyzer);
            }
            rest = &rest[alone.max(1)..];
        }
        analyzer.rewind(mark);
        Ok(steps)
    }

    fn step(
        &mut self,
        stmt: &Stmt,
        steps: &mut Vec<HostStep>,
        analyzer: &mut Analyzer,
    ) -> Result<()> {
        let step = match stmt.kind() {
            StmtKind::For(nest) if bound_axis(nest).is_some() => {
                HostStep::Launch(self.launch(stmt, steps, analyzer)?)
            }
            StmtKind::For(nest) => {
                let range = Range::new(
                    self.value(&nest.range.min, steps, analyzer)?,
                    self.value(&nest.range.extent, steps, analyzer)?,
                );
                let body = analyzer.scoped(|analyzer| {
                    analyzer.bind_range(&nest.var, &nest.range);
                    self.steps(&nest.body, analyzer)
                });
                HostStep::For(nest.var.clone(), range, body?)
            }
            StmtKind::While(condition, body) => {
                let mut before = Vec::new();
                let condition = self.value(condition, &mut before, analyzer)?;
                HostStep::While(before, condition, self.steps(body, analyzer)?)
            }
            StmtKind::If(condition, then, otherwise) => {
                let (condition, otherwise) = (
                    self.value(condition, steps, analyzer)?,
                    otherwise.clone().unwrap_or_else(Stmt::empty),
                );
                HostStep::If(
                    condition,
                    self.steps(then, analyzer)?,
                    self.steps(&otherwise, analyzer)?,
                )
            }
            StmtKind::Let(var, value) => {
                HostStep::Let(var.clone(), self.value(value, steps, analyzer)?)
            }
            StmtKind::Alloc(buffer) => HostStep::Alloc(
                buffer.clone(),
                vec![self.value(&buffer.shape[0], steps, analyzer)?],
            ),
            StmtKind::Assert(check) => HostStep::Assert(check.clone(), stmt.line()),
            StmtKind::Return(value) => HostStep::Return(value.clone()),
            _ => HostStep::Launch(self.launch(stmt, steps, analyzer)?),
        };
        steps.push(step);
        Ok(())
    }

    /// `expr` for the host. If it reads memory, the device computes it.
    fn value(
        &mut self,
        expr: &Expr,
        steps: &mut Vec<HostStep>,
        analyzer: &mut Analyzer,
    ) -> Result<Expr> {
        if !expr.reads_memory() {
            return Ok(expr.clone());
        }
        let launch = self.launch(
            &StmtKind::Return(Some(expr.clone())).into(),
            steps,
            analyzer,
        )?;
        let var = Var::data("value", expr.dtype());
        steps.push(HostStep::Read(var.clone(), launch));
        Ok(var.expr())
    }

    /// Adds a launch, and to `steps` the allocations that it needs.
    fn launch(
        &mut self,
        stmt: &Stmt,
        steps: &mut Vec<HostStep>,
        analyzer: &mut Analyzer,
    ) -> Result<usize> {
        let mut extents: [Expr; 6] = std::array::from_fn(|_| 1i64.into());
        let (mut thread, mut loops) = (Expr::from(0i64), Vec::new());
        stmt.visit(|inner| {
            let Some(nest) = inner.as_loop() else { return };
            loops.push(nest.counter());
            let at = match bound_axis(nest) {
                Some(ThreadAxis::Block(dim)) => dim as usize,
                Some(ThreadAxis::Thread(dim)) => dim as usize + 3,
                _ => return,
            };
            extents[at] = nest.range.extent.clone();
            // Each axis has one loop by now, so this numbers the threads of the whole grid.
            thread = &thread * &nest.range.extent + &nest.var;
        });
        let inner = stmt.defined_vars();
        let longest = |buffer: &Buffer| {
            let most = analyzer.bounds_over(&buffer.shape[0], &loops).max;
            let most = most.filter(|it| !it.reads_memory() && !it.uses_any(&inner));
            most.map(|most| analyzer.simplify_index(&most.max(1)))
                .ok_or_else(|| {
                    error!(
                        Compile,
                        "the size of `{}` is not known at the launch", buffer.name
                    )
                    .with_help(
                        "on a GPU, a buffer's size can depend only on sizes and loop variables",
                    )
                })
        };
        let (mut body, mut shared) = (stmt.clone(), Vec::new());
        for buffer in stmt.allocated_buffers() {
            if is_shared(&buffer) {
                shared.push((longest(&buffer)?, buffer));
            } else if !fits_one_thread(&buffer) {
                let (length, all) = (
                    longest(&buffer)?,
                    buffer.with(|info| info.scope = Scope::Global),
                );
                body = without_alloc(&body, &buffer);
                body = reindex(&body, &buffer, &all, &|indices| {
                    vec![&thread * &length + &indices[0]]
                });
                steps.push(HostStep::Alloc(
                    all,
                    extents.iter().cloned().chain([length]).collect(),
                ));
            }
        }
        let global = &BTreeSet::from_iter(free_names(&body).1) - &self.unaligned;
        let memory = Memory {
            global,
            shared: shared.iter().map(|it| it.1.clone()).collect(),
        };
        let body = use_dot_products(&vectorize_accesses(&body, &memory, analyzer));
        let (shared, shared_bytes) = lay_out(shared, &body, analyzer);

        let ((mut vars, buffers), outputs) = (free_names(&body), written(&body));
        vars.extend(
            shared_bytes
                .free_vars()
                .into_iter()
                .filter(|it| !vars.contains(it))
                .collect::<Vec<_>>(),
        );
        let buffers = buffers
            .into_iter()
            .map(|buffer| Param::buffer(outputs.contains(&buffer), buffer));
        let [gx, gy, gz, bx, by, bz] = extents;
        self.launches.push(Launch {
            name: (self.name_of)(self.launches.len()),
            grid: [gx, gy, gz],
            block: [bx, by, bz],
            shared_bytes,
            params: buffers.chain(vars.into_iter().map(Param::Scalar)).collect(),
            may_fail: body.any(|it| matches!(it.kind(), StmtKind::Assert(_))),
            may_return: holds_return(&body),
            follows_check: false,
            cycles: launch_cycles(stmt, &Guesses::default()) - LAUNCH,
        });
        self.kernels.push(Kernel { body, shared });
        Ok(self.launches.len() - 1)
    }
}

fn fits_one_thread(buffer: &Buffer) -> bool {
    buffer.shape[0]
        .as_int()
        .is_some_and(|length| length <= LOCAL_BYTES / buffer.elem.bytes() as i64)
}

fn without_alloc(stmt: &Stmt, buffer: &Buffer) -> Stmt {
    match stmt.kind() {
        StmtKind::Alloc(own) if own == buffer => Stmt::empty(),
        _ => stmt.map_children(|child| without_alloc(child, buffer)),
    }
}

/// Places the shared buffers, given with their lengths, and says how many dynamic bytes they take.
fn lay_out(buffers: Vec<(Expr, Buffer)>, body: &Stmt, analyzer: &Analyzer) -> (Vec<Shared>, Expr) {
    let swizzled = group_operands(body);
    let (mut shared, mut end) = (Vec::new(), Expr::from(0i64));
    let mut is_static = swizzled.is_empty();
    for (length, buffer) in buffers {
        let is_swizzled = swizzled.contains(&buffer);
        let align = if is_swizzled {
            PANEL_BYTES
        } else {
            MAX_ACCESS_BYTES
        };
        let offset = analyzer.simplify_index(&((end + (align - 1)).div_floor(align) * align));
        end = analyzer.simplify_index(&(&offset + length * buffer.elem.bytes() as i64));
        is_static &= buffer.scope == Scope::Shared && buffer.const_shape().is_some();
        shared.push(Shared {
            buffer,
            offset: Some(offset),
            is_swizzled,
        });
    }
    if is_static
        && end
            .as_int()
            .is_some_and(|bytes| bytes <= STATIC_SHARED_BYTES)
    {
        shared.iter_mut().for_each(|it| it.offset = None);
        end = 0i64.into();
    }
    (shared, end)
}
