//! What a thread does when its check fails. It says so in the status, and nothing traps, so the context stays usable.
//!
//! It cannot just exit: the instructions that a warp runs together are undefined without all its lanes, and others might
//! wait for ever for what it would have written. So it jumps to the end of the largest statement that it is alone in.
//! There the threads that are together vote, and they all jump further if any has failed, until the whole block exits.
//! Later launches then do nothing.

use super::code::{Code, list};
use super::printer::Printer;
use crate::ext::*;
use crate::ir::*;
use crate::limits::FAULT_VALUES;
use crate::lower::cuda::{Launch, gpu_op};
use crate::{Result, SourceLine};

const FAIL: &str = "\
if (atomicCAS(&status->check, 0ull, check) != 0) return;
status->values[0] = a;
status->values[1] = b;
status->values[2] = c;
status->values[3] = d;";

/// Each group of four warps has a barrier of its own, after that of the block.
const GROUP_VOTE: &str = r#"const u32 thread = threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
u32 any;
asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; bar.red.or.pred p, %2, 128, p; selp.u32 %0, 1, 0, p; }"
    : "=r"(any) : "r"((u32)failed), "r"(thread / 128 + 1) : "memory");
return any;"#;

const WARP: i64 = 32;
const GROUP: i64 = 4 * WARP;
const BLOCK: i64 = 1 << 10;

#[derive(Default)]
pub(super) struct Exits {
    /// The flag that says that this thread, or one that it has voted with, has failed.
    flag: String,
    /// Where it goes then, if not out of the kernel.
    label: Option<String>,
    labels: usize,
}

/// How many threads must be together for `stmt`.
pub(super) fn together(stmt: &Stmt) -> i64 {
    let lanes = |args: &[Arg]| args.last().and_then(Arg::as_value).and_then(Expr::as_int);
    let mut most = 1;
    stmt.visit(|inner| {
        most = most.max(match gpu_op(inner) {
            Some((GpuOp::SyncLanes, args)) => lanes(args).unwrap_or(WARP),
            Some((GpuOp::LoadMatrix | GpuOp::Mma, _)) => WARP,
            Some((GpuOp::GroupBegin | GpuOp::GroupMma | GpuOp::GroupEnd, _)) => GROUP,
            _ if inner.calls(Builtin::Barrier) => BLOCK,
            _ => 1,
        })
    });
    stmt.visit_exprs(|node| {
        if let Some(call) = node
            .as_call()
            .filter(|it| it.callee == Callee::Gpu(GpuOp::ShuffleXor))
        {
            most = most.max(lanes(&call.args).unwrap_or(WARP));
        }
    });
    most
}

impl Printer {
    /// At the start of a kernel, whose threads may `exchange` values.
    pub fn start_checks(&mut self, launch: &Launch, exchange: bool) {
        let flag = self.names.claim("failed");
        if launch.follows_check {
            // A block of this launch may be failing too, so the threads must agree on what they saw.
            self.line("if (__syncthreads_or(*(volatile u64 *)&status->check != 0)) return;");
        }
        if launch.may_fail && exchange {
            self.line(format!("bool {flag} = false;"));
        }
        self.device().exits.flag = flag;
    }

    /// Writes the statements of one scope, with a vote after each run of them that fewer threads are together in.
    pub fn cuda_scope(&mut self, stmts: &[Stmt]) -> Result<()> {
        let can_fail = |stmt: &Stmt| stmt.any(|it| matches!(it.kind(), StmtKind::Assert(_)));
        if !stmts.iter().any(can_fail) {
            return self.stmts(stmts);
        }
        let all = stmts.iter().map(together).max().unwrap_or(1);
        let is_apart = |stmt: &Stmt| can_fail(stmt) && together(stmt) < all;
        for run in stmts.chunk_by(|a, b| is_apart(a) && is_apart(b) && together(a) == together(b)) {
            if !is_apart(&run[0]) {
                self.stmts(run)?;
                continue;
            }
            let exits = &mut self.device().exits;
            exits.labels += 1;
            let label = format!("tir_skip_{}", exits.labels);
            let outer = exits.label.replace(label.clone());
            self.braced("", |printer| printer.stmts(run))?;
            self.device().exits.label = outer;
            let (vote, exit) = (self.vote(all), self.exit());
            self.line(format!("{label}: if ({vote}) {{ {exit} }}"));
        }
        Ok(())
    }

    pub fn cuda_fail(&mut self, check: &Assert, line: Option<SourceLine>, mut values: Vec<Code>) {
        let params = "tir_status *status, u64 check, i64 a, i64 b, i64 c, i64 d";
        self.helper("void", "tir_fail", params, FAIL);
        self.device().checks.push((check.clone(), line));
        let number = self.device().checks.len();
        values.resize(FAULT_VALUES, Code::atom("0"));
        self.line(format!("tir_fail(status, {number}, {});", list(values)));
        let exit = self.exit();
        self.line(exit);
    }

    fn exit(&mut self) -> String {
        let Exits { flag, label, .. } = &self.device().exits;
        (label.as_ref()).map_or("return;".into(), |label| {
            format!("{flag} = true; goto {label};")
        })
    }

    /// Whether any of so many `threads` has failed.
    fn vote(&mut self, threads: i64) -> Code {
        let flag = Code::atom(self.device().exits.flag.clone());
        match threads {
            ..=WARP => Code::call("__any_sync", &[self.lanes(threads), flag]),
            GROUP => {
                self.helper("bool", "tir_group_vote", "bool failed", GROUP_VOTE);
                Code::call("tir_group_vote", &[flag])
            }
            _ => Code::call("__syncthreads_or", &[flag]),
        }
    }
}
