//! C11 with the vector extension of GCC and Clang.
//!
//! Every function returns 0, or else 1 after it has described the failure in its `tir_context`.

use rustc_hash::{FxHashMap, FxHashSet};

use super::code::{Code, list};
use super::names::{letters, literal};
use super::printer::{Dialect, Printer, TYPES, element_name, length, scalar_name};
use crate::analysis::called;
use crate::ext::*;
use crate::ir::*;
use crate::limits::{CALL_DEPTH, FAULT_VALUES};
use crate::lower::Lowered;
use crate::{Result, error};

/// The function of [`loadable_c`]: `int (const u64 *slots, u64 *result, tir_context *)`.
pub const C_ENTRY: &str = "tir_call";

/// Bytes that the entry may keep on the stack, and that a function which may recurse may.
const STACK_BYTES: [i64; 2] = [32 << 10, 256];

const INCLUDES: &str = "\
#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Vectors never cross a call, where their ABI would depend on the instruction set. */
#ifndef TIR_INLINE
#define TIR_INLINE inline __attribute__((always_inline))
#endif

/* These are about the kernel as it was written, or about paths that its checks rule out. */
#pragma GCC diagnostic ignored \"-Wpragmas\"
#ifdef __clang__
#pragma GCC diagnostic ignored \"-Wunknown-warning-option\"
#endif
";

const SILENCED: &str = "array-bounds bool-compare div-by-zero overflow psabi stringop-overflow \
    stringop-overread tautological-compare type-limits unused-but-set-variable unused-function \
    unused-parameter unused-variable";

const CONTEXT: &str = "\
typedef struct tir_context tir_context;
typedef int tir_task(const void *captures, i64 begin, i64 end, tir_context *context);
struct tir_context {
    const char *message; /* Of a failure. Each {} in it stands for one of the values. */
    i64 values[4];
    i64 depth; /* Calls in progress. */
    int (*parallel_for)(tir_task *task, const void *captures, i64 begin, i64 end, tir_context *context);
};";

const FAIL: &str = "\
*context = (tir_context){message, {a, b, c, d}, context->depth, context->parallel_for};
return 1;";

#[derive(Default)]
pub(super) struct State {
    /// The name in C of each function.
    functions: FxHashMap<String, String>,
    /// The bodies of parallel loops, as functions of their own.
    tasks: Vec<String>,
    /// The allocations to free on the way out, oldest first.
    heap: Vec<String>,
    stack_left: i64,
    read_only: FxHashSet<Buffer>,
}

/// A translation unit for the runtime to load and call through [`C_ENTRY`].
pub fn loadable_c(lowered: &Lowered) -> Result<String> {
    let mut printer = Printer::c(lowered)?;
    let entry = lowered.entry();
    let head = format!("int {C_ENTRY}(const u64 *slots, u64 *result, tir_context *context)");
    printer.braced(&head, |printer| {
        let mut args = Vec::new();
        for (slot, param) in entry.params.iter().enumerate() {
            let bits = Code::atom(format!("slots[{slot}]"));
            args.push(match param {
                Param::Scalar(var) if var.dtype().scalar.is_float() => {
                    let unsigned = var.dtype().scalar.unsigned();
                    printer.bitcast(bits, unsigned.into(), var.dtype())
                }
                Param::Scalar(var) => Code::cast(scalar_name(var.dtype().scalar), &bits),
                _ => Code::cast("void *", &Code::cast("uintptr_t", &bits)),
            });
        }
        let value = entry.ret.unwrap_or(Scalar::Void);
        let value = printer.checked_call(&entry.name, args, value.into())?;
        if entry.ret.is_some() {
            printer.line(format!("memcpy(result, &{value}, sizeof {value});"));
        }
        printer.line("return 0;");
        Ok(())
    })?;
    Ok(printer.c_unit())
}

impl Printer {
    /// A printer that has written every function of `lowered`.
    pub fn c(lowered: &Lowered) -> Result<Self> {
        let mut printer = Self::new(Dialect::C(State::default()));
        printer.define("tir_context", || CONTEXT.into());
        let params = "tir_context *context, const char *message, i64 a, i64 b, i64 c, i64 d";
        printer.helper("int", "tir_fail", params, FAIL);
        for name in ["context", "result", "captures", "begin", "end", "slots"] {
            printer.names.claim(name);
        }
        let funcs = &lowered.module.funcs;
        for func in funcs {
            let name = printer.names.claim(&format!("run_{}", letters(&func.name)));
            printer.state().functions.insert(func.name.clone(), name);
        }
        let calls = |func: &PrimFunc| {
            func.body
                .any_expr(|expr| expr.any(|node| called(node).is_some()))
        };
        let may_recurse = funcs.iter().any(calls);
        for func in funcs.iter().filter(|_| may_recurse) {
            let mark = printer.names.mark();
            let prototype = printer.signature(func);
            printer.define(&prototype, || format!("{prototype};"));
            printer.names.release(mark);
        }
        for func in funcs {
            printer.state().stack_left = STACK_BYTES[usize::from(may_recurse)];
            printer.function(func)?;
        }
        Ok(printer)
    }

    /// All that has been written, after what it needs.
    pub fn c_unit(mut self) -> String {
        let silence = |name| format!("#pragma GCC diagnostic ignored \"-W{name}\"\n");
        let silenced: String = SILENCED.split_whitespace().map(silence).collect();
        let tasks = self.state().tasks.concat();
        format!(
            "{INCLUDES}{silenced}\n{TYPES}\n{}{tasks}{}",
            self.prelude, self.text
        )
    }

    fn state(&mut self) -> &mut State {
        match &mut self.dialect {
            Dialect::C(state) => state,
            Dialect::Cuda(_) => unreachable!("only C is written here"),
        }
    }

    fn signature(&mut self, func: &PrimFunc) -> String {
        let mut params = Vec::new();
        for param in &func.params {
            params.push(match param {
                Param::Scalar(var) => self.declare(var, None),
                Param::Buffer {
                    buffer, mutable, ..
                } => {
                    if !mutable {
                        self.state().read_only.insert(buffer.clone());
                    }
                    self.declare_pointer(buffer, *mutable)
                }
                _ => unreachable!("tir-ir has no other kind of parameter"),
            });
        }
        params.extend(func.ret.map(|ty| format!("{} *result", scalar_name(ty))));
        params.push("tir_context *context".into());
        format!(
            "static int {}({})",
            self.state().functions[&func.name],
            list(params)
        )
    }

    fn function(&mut self, func: &PrimFunc) -> Result<()> {
        let mark = self.names.mark();
        let head = self.signature(func);
        self.braced(&head, |printer| {
            printer.body(&func.body)?;
            printer.line("return 0;");
            Ok(())
        })?;
        self.line("");
        self.names.release(mark);
        Ok(())
    }

    /// Writes a scope, and at its end frees what was allocated in it.
    pub fn c_scope(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (heap, stack_left) = (self.state().heap.len(), self.state().stack_left);
        write(self)?;
        for name in self.state().heap.split_off(heap) {
            self.line(format!("free({name});"));
        }
        self.state().stack_left = stack_left;
        Ok(())
    }

    fn leave(&mut self, status: &str) {
        for name in self.state().heap.clone() {
            self.line(format!("free({name});"));
        }
        self.line(format!("return {status};"));
    }

    pub fn c_fail(&mut self, message: &str, mut values: Vec<Code>) {
        values.resize(FAULT_VALUES, Code::atom("0"));
        let fail = format!("tir_fail(context, {}, {})", literal(message), list(values));
        if self.state().heap.is_empty() {
            return self.leave(&fail);
        }
        // The values may be read from what is about to be freed.
        self.line(format!("{fail};"));
        self.leave("1");
    }

    pub fn c_return(&mut self, value: Option<&Expr>) -> Result<()> {
        if let Some(value) = value {
            let value = self.value(value)?;
            self.line(format!("*result = {value};"));
        }
        self.leave("0");
        Ok(())
    }

    pub fn c_alloc(&mut self, buffer: &Buffer) -> Result<()> {
        let (ty, length) = (element_name(buffer.elem), length(buffer));
        let constant = length.as_int().map(|length| length.max(1));
        let bytes = constant.map(|length| length.saturating_mul(buffer.elem.bytes() as i64));
        if let Some((length, bytes)) = constant.zip(bytes)
            && bytes <= self.state().stack_left
        {
            self.state().stack_left -= bytes;
            let name = self.name_buffer(buffer);
            self.line(format!("{ty} {name}[{length}] = {{0}};"));
            return Ok(());
        }
        let length = self.index(&constant.map_or(length.max(1), Expr::from))?;
        let declaration = self.declare_pointer(buffer, true);
        let name = self.buffer(buffer)?;
        self.line(format!("{declaration} = calloc({length}, sizeof({ty}));"));
        self.braced(&format!("if (!{name})"), |printer| {
            let message = format!("cannot allocate {{}} elements for `{}`", buffer.name);
            printer.c_fail(&message, vec![length]);
            Ok(())
        })?;
        self.state().heap.push(name);
        Ok(())
    }

    pub fn c_call(&mut self, name: &str, args: &[Arg], result: DType) -> Result<Code> {
        let args = self.arguments(args)?;
        self.braced(
            &format!("if (++context->depth > {CALL_DEPTH})"),
            |printer| {
                let message = format!("calls are nested more than {CALL_DEPTH} deep, in `{name}`");
                printer.c_fail(&message, Vec::new());
                Ok(())
            },
        )?;
        let value = self.checked_call(name, args, result)?;
        self.line("context->depth--;");
        Ok(value)
    }

    /// Calls a function, leaves if it fails, and gives its result.
    pub fn checked_call(&mut self, name: &str, mut args: Vec<Code>, result: DType) -> Result<Code> {
        let function = self.state().functions.get(name).cloned();
        let function = function.ok_or_else(|| error!(Invalid, "there is no function `{name}`"))?;
        let mut value = Code::atom("");
        if result != Scalar::Void {
            let var = Var::data("value", result);
            let declaration = self.declare(&var, None);
            self.line(format!("{declaration} = 0;"));
            value = self.values[&var].clone();
            args.push(Code::prefix("&", &value));
        }
        args.push(Code::atom("context"));
        self.leave_if(&Code::call(&function, &args).text)?;
        Ok(value)
    }

    fn leave_if(&mut self, failed: &str) -> Result<()> {
        self.braced(&format!("if ({failed})"), |printer| {
            printer.leave("1");
            Ok(())
        })
    }

    /// Writes the loop's body as a task, and hands that to `parallel_for`.
    pub fn c_parallel(&mut self, nest: &Loop) -> Result<()> {
        let (start, end, bounds) = self.limits(&nest.range)?;
        let (fields, names): (Vec<_>, Vec<_>) = self.captures(nest).into_iter().unzip();
        let task = format!("tir_loop_{}", self.state().tasks.len());
        let outer = (
            std::mem::take(&mut self.text),
            std::mem::take(&mut self.depth),
        );
        let heap = std::mem::take(&mut self.state().heap);

        let members: String = fields.iter().map(|field| format!("{field}; ")).collect();
        self.line(format!("struct {task} {{ {members}char tir_end; }};\n"));
        let params = "const void *captures, i64 begin, i64 end, tir_context *context";
        self.braced(&format!("static int {task}({params})"), |printer| {
            for (field, name) in fields.iter().zip(&names) {
                printer.line(format!(
                    "{field} = ((const struct {task} *)captures)->{name};"
                ));
            }
            let [begin, end] = ["begin", "end"].map(|name| Code::atom(name).bounded(Some(bounds)));
            printer.counted_loop(nest, (begin, end, bounds), None)?;
            printer.line("return 0;");
            Ok(())
        })?;

        let text = std::mem::replace(&mut self.text, outer.0);
        self.depth = outer.1;
        self.state().tasks.push(text + "\n");
        self.state().heap = heap;
        let values = list(names.iter().map(String::as_str).chain(["0"]));
        let captures = format!("&(struct {task}){{{values}}}");
        self.leave_if(&format!(
            "context->parallel_for({task}, {captures}, {start}, {end}, context)"
        ))
    }

    /// The declaration and the name of everything in scope that a loop's body uses.
    fn captures(&mut self, nest: &Loop) -> Vec<(String, String)> {
        let (vars, buffers) = crate::lower::cuda::free_names(&nest.body);
        let mut captures = Vec::new();
        for var in vars.into_iter().filter(|var| *var != nest.var) {
            if let Some(name) = self.values.get(&var).map(|code| code.text.clone()) {
                captures.push((format!("{} {name}", self.type_name(var.dtype())), name));
            }
        }
        for buffer in buffers {
            let constness = if self.state().read_only.contains(&buffer) {
                "const "
            } else {
                ""
            };
            if let Some(name) = self.buffers.get(&buffer).cloned() {
                captures.push((
                    format!("{constness}{} *{name}", element_name(buffer.elem)),
                    name,
                ));
            }
        }
        captures
    }
}
