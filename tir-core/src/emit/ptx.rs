//! The operations of a GPU. Each piece of inline PTX is a helper of its own.

use super::code::{Code, list};
use super::printer::{Printer, scalar_name};
use crate::ext::*;
use crate::ir::{Arg, Expr, GpuOp, Region, Scalar};
use crate::{Result, bail};

const SHARED: &str = "\"r\"((u32)__cvta_generic_to_shared(";

/// Where a tile starts, the distance between its panels, and that its rows are swizzled in eights.
const DESCRIPTOR: &str = "\
const u64 start = ((u32)__cvta_generic_to_shared(tile) & 0x3ffff) >> 4;
return start | (u64)(panel ? panel / 8 : 1) << 16 | 64ull << 32 | 1ull << 62;";

impl Printer {
    pub fn cuda_barrier(&mut self) -> Code {
        // Tensor cores read shared memory by another path than threads write it.
        if !self.device().swizzled.is_empty() {
            self.instruction("tir_publish", "", "fence.proxy.async.shared::cta;", "", "");
            self.line("tir_publish();");
        }
        Code::call("__syncthreads", &[])
    }

    pub fn gpu_op(&mut self, op: GpuOp, args: &[Arg]) -> Result<Code> {
        let codes = self.arguments(args)?;
        let regions = Vec::from_iter(args.iter().filter_map(Arg::as_region));
        let number = |at: usize| {
            let length = args[at].as_region().map(|run| &run.ranges[0].extent);
            length
                .or(args[at].as_value())
                .and_then(Expr::as_int)
                .unwrap_or(0)
        };
        let bytes = |region: &Region| number(0) * region.buffer.elem.bytes() as i64;
        let (name, operands) = match (op, &regions[..], args) {
            (GpuOp::ShuffleXor, _, [Arg::Value(value), _]) => {
                let ty = scalar_name(value.scalar());
                let operand = if value.scalar().bytes() < 4 {
                    Code::cast("int", &codes[0])
                } else {
                    codes[0].clone()
                };
                let shuffled = Code::call(
                    "__shfl_xor_sync",
                    &[Code::atom("0xffffffff"), operand, codes[1].clone()],
                );
                return Ok(if value.scalar().bytes() < 4 {
                    Code::cast(ty, &shuffled)
                } else {
                    shuffled
                });
            }
            (GpuOp::CopyVector, [to, _], _) => {
                let ty = match (to.buffer.elem, bytes(to)) {
                    (Scalar::F32, 16) => "float4",
                    (Scalar::F32, 8) => "float2",
                    (Scalar::F64, 16) => "double2",
                    (_, 16) => "uint4",
                    (_, 8) => "uint2",
                    _ => "u32",
                };
                return Ok(Code::atom(format!(
                    "*({ty} *){} = *(const {ty} *){}",
                    codes[0], codes[1]
                )));
            }
            (GpuOp::CopyAsync, [to, _], _) => (self.copy_async(bytes(to)), 2),
            (GpuOp::CommitCopies, ..) => (
                self.instruction("tir_commit_copies", "", "cp.async.commit_group;", "", ""),
                0,
            ),
            (GpuOp::WaitCopies, ..) => {
                let (name, ptx) = (
                    format!("tir_wait_copies_{}", number(0)),
                    format!("cp.async.wait_group {};", number(0)),
                );
                (self.instruction(&name, "", &ptx, "", ""), 0)
            }
            (GpuOp::LoadMatrix, ..) => (self.load_matrix(number(2) != 0), 2),
            (GpuOp::Mma, [_, a, _], _) => (self.mma(a.buffer.elem), 3),
            (GpuOp::GroupMma, [_, a, _], _) => (
                self.group_mma(a.buffer.elem, number(0), [3, 4].map(number)),
                3,
            ),
            (GpuOp::GroupBegin | GpuOp::GroupEnd, ..) => {
                (self.group_fence(op == GpuOp::GroupEnd, number(0)), 1)
            }
            _ => bail!(Compile, "`{op}` does not run on a GPU"),
        };
        Ok(Code::call(&name, &codes[..operands]))
    }

    /// Defines a helper that is one `asm` statement, and gives its name.
    fn instruction(
        &mut self,
        name: &str,
        params: &str,
        ptx: &str,
        outputs: &str,
        inputs: &str,
    ) -> String {
        self.helper("void", name, params, &asm(ptx, outputs, inputs));
        name.into()
    }

    fn copy_async(&mut self, bytes: i64) -> String {
        // Only whole 16-byte copies can pass by the first-level cache.
        let cache = if bytes == 16 { "cg" } else { "ca" };
        let ptx = format!("cp.async.{cache}.shared.global [%0], [%1], {bytes};");
        let inputs = format!("{SHARED}to)), \"l\"(from)");
        self.instruction(
            &format!("tir_copy_async_{bytes}"),
            "void *to, const void *from",
            &ptx,
            "",
            &inputs,
        )
    }

    fn load_matrix(&mut self, transposed: bool) -> String {
        let (suffix, modifier) = if transposed {
            ("_trans", ".trans")
        } else {
            ("", "")
        };
        let ptx = format!(
            "ldmatrix.sync.aligned.m8n8.x4{modifier}.shared.b16 {}, [%4];",
            numbered(0..4)
        );
        let (outputs, inputs) = (words("=r", "to", 0..4), format!("{SHARED}line))"));
        self.instruction(
            &format!("tir_ldmatrix{suffix}"),
            "u16 *to, const u16 *line",
            &ptx,
            &outputs,
            &inputs,
        )
    }

    /// Two instructions, for the left and the right half of the columns.
    fn mma(&mut self, ty: Scalar) -> String {
        let (c, a, b) = (numbered(0..4), numbered(4..8), numbered(8..10));
        let ptx =
            format!("mma.sync.aligned.m16n8k16.row.col.f32.{ty}.{ty}.f32 {c}, {a}, {b}, {c};");
        let half = |half: i64| {
            let inputs = format!(
                "{}, {}",
                words("r", "a", 0..4),
                words("r", "b", [half, half + 2])
            );
            format!(
                "asm volatile(\"{ptx}\"\n    : {}\n    : {inputs});",
                sums(half * 4..half * 4 + 4)
            )
        };
        let name = format!("tir_mma_{ty}");
        self.helper(
            "void",
            &name,
            "float *c, const u16 *a, const u16 *b",
            &format!("{}\n{}", half(0), half(1)),
        );
        name
    }

    /// `panels` has, for each operand, what lowering says about its layout.
    fn group_mma(&mut self, ty: Scalar, count: i64, panels: [i64; 2]) -> String {
        self.helper(
            "u64",
            "tir_descriptor",
            "const u16 *tile, int panel",
            DESCRIPTOR,
        );
        let (columns, [a, b]) = (count * 2, panels);
        let ptx = format!(
            "wgmma.mma_async.sync.aligned.m64n{columns}k16.f32.{ty}.{ty} {}, %{count}, %{}, 1, 1, 1, {}, {};",
            numbered(0..count),
            count + 1,
            u8::from(a != 0),
            u8::from(b != 0)
        );
        let inputs = format!("\"l\"(tir_descriptor(a, {a})), \"l\"(tir_descriptor(b, {b}))");
        let name = format!("tir_wgmma_{ty}_{columns}_{a}_{b}");
        self.instruction(
            &name,
            "float *c, const u16 *a, const u16 *b",
            &ptx,
            &sums(0..count),
            &inputs,
        )
    }

    /// Keeps the compiler from moving a use of the sums to where the tensor cores still have them.
    fn group_fence(&mut self, is_end: bool, count: i64) -> String {
        let hold = format!(
            "#pragma unroll\nfor (int at = 0; at < {count}; at++) asm volatile(\"\" : \"+f\"(c[at]) : : \"memory\");"
        );
        let (name, body) = match is_end {
            false => ("begin", [hold, asm("wgmma.fence.sync.aligned;", "", "")]),
            true => (
                "end",
                [
                    asm(
                        "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;",
                        "",
                        "",
                    ),
                    hold,
                ],
            ),
        };
        let name = format!("tir_wgmma_{name}_{count}");
        self.helper("void", &name, "float *c", &body.join("\n"));
        name
    }
}

fn asm(ptx: &str, outputs: &str, inputs: &str) -> String {
    match (outputs, inputs) {
        ("", "") => format!("asm volatile(\"{ptx}\" : : : \"memory\");"),
        _ => format!("asm volatile(\"{ptx}\"\n    : {outputs}\n    : {inputs}\n    : \"memory\");")
            .replace(": \n", ":\n"),
    }
}

/// `{%0, %1, …}`.
fn numbered(operands: std::ops::Range<i64>) -> String {
    format!("{{{}}}", list(operands.map(|at| format!("%{at}"))))
}

/// Pairs of 16-bit numbers as operands.
fn words(constraint: &str, array: &str, words: impl IntoIterator<Item = i64>) -> String {
    list(
        words
            .into_iter()
            .map(|at| format!("\"{constraint}\"(((u32 *){array})[{at}])")),
    )
}

fn sums(elements: std::ops::Range<i64>) -> String {
    list(elements.map(|at| format!("\"+f\"(c[{at}])")))
}
