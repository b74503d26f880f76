//! CUDA C that needs no header.

use rustc_hash::FxHashSet;

use super::code::{ANY, Code, Level, list};
use super::cuda_checks::{Exits, together};
use super::names::letters;
use super::printer::{Dialect, Printer, TYPES, element_name, length};
use crate::Result;
use crate::SourceLine;
use crate::ext::*;
use crate::ir::*;
use crate::limits::UNROLLED_COPIES;
use crate::lower::cuda::{Kernel, Launch, Shared};

const STATUS: &str = "\
struct tir_status {
    u64 check; /* The first that failed, from 1. */
    i64 values[4];
    u64 returned, result;
};";

/// All the registers of a thread. Unrolling for a larger array would only slow NVRTC down.
const REGISTER_BYTES: i64 = 1024;

/// The registers of a multiprocessor. A thread is held to as few as let several blocks share them: those that its arrays
/// take and some for the rest, and no fewer than most code can do with.
const ALL_REGISTERS: i64 = 1 << 16;
const SCALAR_REGISTERS: i64 = 24;
const FEWEST_REGISTERS: i64 = 128;

#[derive(Default)]
pub(super) struct State {
    pub checks: Checks,
    pub exits: Exits,
    pub swizzled: FxHashSet<Buffer>,
    /// The arrays that can lie in a thread's registers.
    pub registers: FxHashSet<Buffer>,
    /// The copies that the unrolled loops around this place make of it.
    copies: i64,
}

/// The symbol of a function's launch with this number.
pub(crate) fn kernel_name(func: &str, number: usize) -> String {
    let suffix = if number == 0 {
        String::new()
    } else {
        format!("_{number}")
    };
    format!("tir_{}_kernel{suffix}", letters(func))
}

/// The checks on the device, each with its line.
type Checks = Vec<(Assert, Option<SourceLine>)>;

/// The source of all the launches, and the checks in it.
pub(crate) fn cuda(launches: &[Launch], kernels: &[Kernel]) -> Result<(String, Checks)> {
    let mut printer = Printer::new(Dialect::Cuda(State {
        copies: 1,
        ..State::default()
    }));
    printer.names.claim("status");
    for (launch, kernel) in launches.iter().zip(kernels) {
        printer.kernel(launch, kernel)?;
    }
    let checks = std::mem::take(&mut printer.device().checks);
    Ok((
        format!("{TYPES}\n{}{}\n", printer.prelude, printer.text.trim_end()),
        checks,
    ))
}

impl Printer {
    pub fn device(&mut self) -> &mut State {
        match &mut self.dialect {
            Dialect::Cuda(state) => state,
            Dialect::C(_) => unreachable!("only CUDA is written here"),
        }
    }

    fn kernel(&mut self, launch: &Launch, kernel: &Kernel) -> Result<()> {
        let mark = self.names.mark();
        let mut params = Vec::new();
        // With this, a compiler may keep in a register what another thread has since written.
        let exchanges = together(&kernel.body) > 1;
        for param in &launch.params {
            params.push(match param {
                Param::Scalar(var) => self.declare(var, None),
                Param::Buffer { buffer, .. } if param.is_output() && exchanges => {
                    self.declare_pointer(buffer, true)
                }
                Param::Buffer { buffer, .. } => self
                    .declare_pointer(buffer, param.is_output())
                    .replace('*', "*__restrict__ "),
                _ => unreachable!("tir-ir has no other kind of parameter"),
            });
        }
        if launch.has_status() {
            self.define("tir_status", || STATUS.into());
            params.push("tir_status *status".into());
        }
        let threads = launch
            .block
            .iter()
            .try_fold(1i64, |all, it| all.checked_mul(it.as_int()?));
        // Without a bound, the compiler could use more registers than a large block has.
        let threads = threads.unwrap_or(1024).clamp(1, 1024);
        let registers =
            (live_bytes(&kernel.body) / 4 + SCALAR_REGISTERS).clamp(FEWEST_REGISTERS, 256);
        let blocks = (ALL_REGISTERS / registers / threads).clamp(1, 8);
        let head = format!(
            "extern \"C\" __global__ void __launch_bounds__({threads}, {blocks}) {}({})",
            launch.name,
            list(params)
        );
        self.device().swizzled.clear();
        self.braced(&head, |printer| {
            if kernel.shared.iter().any(|it| it.offset.is_some()) {
                printer.line("extern __shared__ __align__(1024) u8 tir_shared[];");
            }
            kernel
                .shared
                .iter()
                .try_for_each(|shared| printer.shared(shared))?;
            printer.start_checks(launch, exchanges);
            printer.body(&kernel.body)
        })?;
        self.line("");
        self.names.release(mark);
        Ok(())
    }

    fn shared(
        &mut self,
        Shared {
            buffer,
            offset,
            is_swizzled,
        }: &Shared,
    ) -> Result<()> {
        let (ty, name) = (element_name(buffer.elem), self.name_buffer(buffer));
        let line = match offset {
            Some(offset) => format!(
                "{ty} *const {name} = ({ty} *)&tir_shared[{}];",
                self.index(offset)?
            ),
            None => format!(
                "__shared__ __align__(16) {ty} {name}[{}];",
                array_length(buffer)
            ),
        };
        self.line(line);
        self.device()
            .swizzled
            .extend(is_swizzled.then(|| buffer.clone()));
        Ok(())
    }

    /// Shared buffers are declared at the start of the kernel.
    pub fn cuda_alloc(&mut self, buffer: &Buffer) -> Result<()> {
        if !matches!(buffer.scope, Scope::Shared | Scope::SharedDyn) {
            let (ty, name, length) = (
                element_name(buffer.elem),
                self.name_buffer(buffer),
                array_length(buffer),
            );
            let align = if length > 1 { "__align__(16) " } else { "" };
            self.line(format!("{align}{ty} {name}[{length}] = {{}};"));
            if length * buffer.elem.bytes() as i64 <= REGISTER_BYTES {
                self.device().registers.insert(buffer.clone());
            }
        }
        Ok(())
    }

    pub fn cuda_loop(&mut self, nest: &Loop) -> Result<()> {
        if let LoopKind::Bound(axis) = nest.kind {
            let extent = self.index(&nest.range.extent)?.bounds.unwrap_or(ANY).1;
            let limit = if matches!(axis, ThreadAxis::Thread(_)) {
                1024
            } else {
                i32::MAX.into()
            };
            let declaration = self.declare(&nest.var, Some((0, (extent.min(limit) - 1).max(0))));
            self.line(format!("const {declaration} = {};", axis.name()));
            return self.body(&nest.body);
        }
        // An array stays in registers only if every index into it is a constant.
        let registers = &self.device().registers;
        let is_unrolled = matches!(nest.kind, LoopKind::Unrolled | LoopKind::Vectorized)
            || indexes(nest, registers);
        let outer = self.device().copies;
        let copies = nest
            .range
            .extent
            .as_int()
            .map(|extent| outer.saturating_mul(extent.max(1)));
        let copies = copies.filter(|&copies| is_unrolled && copies <= UNROLLED_COPIES as i64);
        self.device().copies = copies.unwrap_or(outer);
        self.serial_loop(nest, copies.map(|_| "#pragma unroll"))?;
        self.device().copies = outer;
        Ok(())
    }

    pub fn cuda_return(&mut self, value: Option<&Expr>) -> Result<()> {
        if let Some(value) = value {
            let (code, ty) = (self.value(value)?, self.type_name(value.dtype()));
            self.line(format!("*({ty} *)&status->result = {code};"));
        }
        self.line("status->returned = 1;");
        self.line("return;");
        Ok(())
    }

    /// Exchanges the 16-byte pieces of each 128-byte row by the row's number, as `wgmma` expects.
    pub fn swizzle(&mut self, index: &Code) -> Code {
        self.helper(
            "int",
            "tir_swizzle",
            "int at",
            "return at ^ ((at >> 3) & 56);",
        );
        Code::atom(format!("tir_swizzle({})", index.within(Level::Loose)))
    }
}

fn array_length(buffer: &Buffer) -> i64 {
    length(buffer).as_int().unwrap_or(1).max(1)
}

/// The most bytes of a thread's small arrays that are allocated at once.
fn live_bytes(stmt: &Stmt) -> i64 {
    let (mut own, mut inner) = (0, 0);
    stmt.for_each_child(|child| match child.kind() {
        StmtKind::Alloc(buffer) if !matches!(buffer.scope, Scope::Shared | Scope::SharedDyn) => {
            own += (array_length(buffer) * buffer.elem.bytes() as i64).min(REGISTER_BYTES)
        }
        _ => inner = inner.max(live_bytes(child)),
    });
    own + inner
}

/// Whether the variable of `nest` is part of an index into one of `buffers`.
fn indexes(nest: &Loop, buffers: &FxHashSet<Buffer>) -> bool {
    let picks =
        |buffer: &Buffer, index: &Expr| buffers.contains(buffer) && index.uses_var(&nest.var);
    let reads = |expr: &Expr| match expr.kind() {
        ExprKind::Load(load) => picks(&load.buffer, &load.indices[0]),
        ExprKind::Call(call) => call
            .args
            .iter()
            .any(|arg| matches!(arg, Arg::Buffer(it) if picks(&it.buffer, &it.ranges[0].min))),
        _ => false,
    };
    nest.body.any(|stmt| {
        stmt.as_store()
            .is_some_and(|store| picks(&store.buffer, &store.indices[0]))
    }) || nest.body.any_expr(|expr| expr.any(reads))
}
