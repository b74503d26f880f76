//! The operations of a GPU. Each piece of inline PTX is a helper of its own.

use super::code::{Code, list};
use super::printer::{Printer, scalar_name};
use super::scalar::word as word_of;
use crate::ext::*;
use crate::ir::{Arg, BinaryOp, Expr, GpuOp, Region, Scalar};
use crate::lower::cuda::OPERATORS;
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
            (GpuOp::ShuffleXor, _, [Arg::Value(value), ..]) => {
                let ty = scalar_name(value.scalar());
                let operand = if value.scalar().bytes() < 4 {
                    Code::cast("int", &codes[0])
                } else {
                    codes[0].clone()
                };
                let lanes = self.lanes(number(2));
                let shuffled = Code::call("__shfl_xor_sync", &[lanes, operand, codes[1].clone()]);
                return Ok(if value.scalar().bytes() < 4 {
                    Code::cast(ty, &shuffled)
                } else {
                    shuffled
                });
            }
            (GpuOp::SyncLanes, ..) => {
                return Ok(Code::call("__syncwarp", &[self.lanes(number(0))]));
            }
            (GpuOp::Atomic, [element], _) => (
                self.atomic(element.buffer.elem, OPERATORS[number(2) as usize]),
                2,
            ),
            (GpuOp::DotBytes, _, [Arg::Value(a), Arg::Value(b)]) => {
                (self.dot_bytes(a.scalar(), b.scalar()), 2)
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
            (GpuOp::Mma, [_, a, b], _) => (self.mma(a.buffer.elem, b.buffer.elem), 3),
            (GpuOp::GroupMma, [_, a, _], _) => (
                self.group_mma(a.buffer.elem, number(0), [3, 4].map(number)),
                3,
            ),
            (GpuOp::GroupBegin, ..) => (self.group_fence(None, number(0)), 1),
            (GpuOp::GroupEnd, ..) => (self.group_fence(Some(number(1)), number(0)), 1),
            _ => bail!(Compile, "`{op}` does not run on a GPU"),
        };
        Ok(Code::call(&name, &codes[..operands]))
    }

    /// The mask of this thread's lane and its neighbours, so many in all.
    pub fn lanes(&mut self, count: i64) -> Code {
        if count >= 32 {
            return Code::atom("0xffffffff");
        }
        let body = "return ((1u << count) - 1) << (threadIdx.x & (32 - count));";
        self.helper("u32", "tir_lanes", "int count", body);
        Code::atom(format!("tir_lanes({count})"))
    }

    fn atomic(&mut self, ty: Scalar, op: BinaryOp) -> String {
        let (own, word) = (scalar_name(ty), [Scalar::U32, Scalar::U64][ty.bytes() / 8]);
        let body = match op {
            BinaryOp::Min | BinaryOp::Max if ty.is_int() => format!("atomic{op:?}(at, term);"),
            BinaryOp::Add | BinaryOp::BitAnd | BinaryOp::BitOr | BinaryOp::BitXor
                if ty.is_int() =>
            {
                let name = format!("{op:?}").replace("Bit", "");
                format!("atomic{name}(({word} *)at, ({word})term);")
            }
            _ => {
                let old = self.bitcast(Code::atom("old"), word.into(), ty.into());
                let new = match op {
                    BinaryOp::Mul if ty.is_float() => Code::infix(op, &old, &Code::atom("term")),
                    _ => self.operator(op, ty, &[old, Code::atom("term")]),
                };
                let new = self.bitcast(new, ty.into(), word.into());
                format!(
                    "for ({word} old = 0, seen; (seen = atomicCAS(({word} *)at, old, {new})) != old;) old = seen;"
                )
            }
        };
        let name = format!("tir_atomic_{}_{ty}", word_of(op));
        self.helper("void", &name, &format!("{own} *at, {own} term"), &body);
        name
    }

    fn dot_bytes(&mut self, a: Scalar, b: Scalar) -> String {
        let ptx = format!("dp4a.{}.{} %0, %1, %2, 0;", ptx_name(a), ptx_name(b));
        let body = format!("i32 r;\nasm(\"{ptx}\" : \"=r\"(r) : \"r\"(a), \"r\"(b));\nreturn r;");
        let name = format!("tir_dot_{a}_{b}");
        self.helper("i32", &name, &format!("{a} a, {b} b"), &body);
        name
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
            "void *to, const void *line",
            &ptx,
            &outputs,
            &inputs,
        )
    }

    /// Two instructions, for the left and the right half of the columns. Before `sm_80` each is of smaller ones.
    fn mma(&mut self, a: Scalar, b: Scalar) -> String {
        let (sum, types) = match a.is_float() {
            true => ("float", format!("f32.{a}.{b}.f32")),
            false => ("i32", format!("s32.{}.{}.s32", ptx_name(a), ptx_name(b))),
        };
        let instruction = |shape: &str,
                           c: std::ops::Range<i64>,
                           a_words: &[i64],
                           b_words: &[i64]| {
            let ends = [c.end - c.start, a_words.len() as i64, b_words.len() as i64];
            let (sums_end, a_end) = (ends[0], ends[0] + ends[1]);
            let [c_list, a_list, b_list] =
                [0..sums_end, sums_end..a_end, a_end..a_end + ends[2]].map(numbered);
            let constraint = if a.is_float() { "+f" } else { "+r" };
            format!(
                "asm volatile(\"mma.sync.aligned.{shape}.row.col.{types} {c_list}, {a_list}, {b_list}, {c_list};\"\n    : {}\n    : {}, {});",
                sums(constraint, c),
                words("r", "a", a_words.iter().copied()),
                words("r", "b", b_words.iter().copied()),
            )
        };
        let (mut whole, mut older) = (Vec::new(), Vec::new());
        for (half, first) in [(0, 0), (1, 4)] {
            let shape = if a.is_float() { "m16n8k16" } else { "m16n8k32" };
            whole.push(instruction(
                shape,
                first..first + 4,
                &[0, 1, 2, 3],
                &[half, half + 2],
            ));
            for later in [0, 2] {
                let b = [half + later];
                if a.is_float() {
                    older.push(instruction(
                        "m16n8k8",
                        first..first + 4,
                        &[later, later + 1],
                        &b,
                    ));
                } else {
                    older.extend([0, 1].map(|down| {
                        instruction(
                            "m8n8k16",
                            first + 2 * down..first + 2 * down + 2,
                            &[later + down],
                            &b,
                        )
                    }));
                }
            }
        }
        let (name, [whole, older]) = (
            format!("tir_mma_{a}_{b}"),
            [whole, older].map(|it| it.join("\n")),
        );
        let body = match a {
            Scalar::BF16 => whole,
            _ => format!("#if __CUDA_ARCH__ >= 800\n{whole}\n#else\n{older}\n#endif"),
        };
        self.helper(
            "void",
            &name,
            &format!("{sum} *c, const {a} *a, const {b} *b"),
            &body,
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
            &sums("+f", 0..count),
            &inputs,
        )
    }

    /// Keeps the compiler from moving a use of the sums to where the tensor cores still have them.
    /// A run ends by waiting until so many are `unfinished`.
    fn group_fence(&mut self, unfinished: Option<i64>, count: i64) -> String {
        let hold = format!(
            "#pragma unroll\nfor (int at = 0; at < {count}; at++) asm volatile(\"\" : \"+f\"(c[at]) : : \"memory\");"
        );
        let (name, body) = match unfinished {
            None => (
                "begin".into(),
                vec![hold, asm("wgmma.fence.sync.aligned;", "", "")],
            ),
            Some(runs) => {
                let ptx = format!(
                    "wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned {runs};"
                );
                let body = [asm(&ptx, "", "")]
                    .into_iter()
                    .chain((runs == 0).then_some(hold));
                (format!("end_{runs}"), body.collect())
            }
        };
        let name = format!("tir_wgmma_{name}_{count}");
        self.helper("void", &name, "float *c", &body.join("\n"));
        name
    }
}

/// PTX's name for a type of integer.
fn ptx_name(ty: Scalar) -> String {
    ty.name().replace('i', "s")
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

/// Words of narrower numbers as operands.
fn words(constraint: &str, array: &str, words: impl IntoIterator<Item = i64>) -> String {
    list(
        words
            .into_iter()
            .map(|at| format!("\"{constraint}\"(((u32 *){array})[{at}])")),
    )
}

fn sums(constraint: &str, elements: std::ops::Range<i64>) -> String {
    list(elements.map(|at| format!("\"{constraint}\"(c[{at}])")))
}
