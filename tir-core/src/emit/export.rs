//! A kernel as a C file and a header, with an entry point that checks its arguments.

use super::code::{Code, list};
use super::names::letters;
use super::printer::{Printer, scalar_name};
use crate::Result;
use crate::ext::*;
use crate::ir::*;
use crate::limits::SIZE;
use crate::lower::Lowered;

/// A kernel as C that needs only the C library.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CSource {
    /// The name of the one function that it exports: `tir_` and the kernel's name.
    pub symbol: String,
    /// The declaration of that function, for C and C++.
    pub header: String,
    /// The whole translation unit. It does not need the header.
    pub source: String,
}

const HOLDS: &str = "\
double elements = 1, span = 1;
for (int d = 0; d < rank; d++) {
    if (shape[d] < 0) return false;
    elements *= (double)shape[d];
    span *= shape[d] ? (double)shape[d] : 1;
}
return elements <= (double)length && span <= 0x1p48;";

const DISJOINT: &str = "\
const uintptr_t x = (uintptr_t)a, y = (uintptr_t)b;
return !a_bytes || !b_bytes || x + a_bytes <= y || y + b_bytes <= x;";

const PARALLEL_FOR: &str = "\
#ifdef _OPENMP
const tir_context fresh = *context;
int failed = 0;
#pragma omp parallel for schedule(static)
for (i64 i = begin; i < end; i++) {
    tir_context own = fresh;
    if (task(captures, i, i + 1, &own)) {
        #pragma omp critical
        failed = 1, *context = own;
    }
}
return failed;
#else
return task(captures, begin, end, context);
#endif";

const DESCRIBE: &str = "\
size_t at = 0;
int used = 0;
for (const char *c = context->message; *c && at + 1 < size; c++) {
    if (c[0] == '{' && c[1] == '}' && used < 4) {
        at += (size_t)snprintf(text + at, size - at, \"%lld\", context->values[used++]);
        c++;
    } else {
        text[at++] = *c;
    }
}
if (size) text[at < size ? at : size - 1] = 0;";

/// Writes `func` as C, given what it was lowered to for dense arguments.
pub fn export_c(func: &PrimFunc, lowered: &Lowered) -> Result<CSource> {
    let mut printer = Printer::c(lowered)?;
    printer.helper(
        "bool",
        "tir_holds",
        "size_t length, int rank, const i64 *shape",
        HOLDS,
    );
    let params = "const void *a, size_t a_bytes, const void *b, size_t b_bytes";
    printer.helper("bool", "tir_disjoint", params, DISJOINT);
    let params = "tir_task *task, const void *captures, i64 begin, i64 end, tir_context *context";
    printer.helper("int", "tir_parallel_for", params, PARALLEL_FOR);
    let params = "const tir_context *context, char *text, size_t size";
    printer.helper("void", "tir_describe", params, DESCRIBE);

    let mut symbol = format!("tir_{}", letters(&func.name));
    let mut words = printer
        .prelude
        .split(|c: char| c != '_' && !c.is_ascii_alphanumeric());
    if words.any(|word| word == symbol) || symbol.starts_with("tir_loop_") {
        symbol += "_kernel";
    }
    let [checked, error, size] =
        ["checked", "error", "error_size"].map(|it| printer.names.claim(it));
    let entry = Entry::declare(&mut printer, func);
    let (params, args) = (entry.declarations(), entry.arguments());
    printer.braced(
        &format!("static int {checked}({params}tir_context *context)"),
        |printer| {
            entry.check(printer)?;
            entry.call(printer)
        },
    )?;
    let prototype = format!("int {symbol}({params}char *{error}, size_t {size})");
    printer.line("");
    printer.braced(&prototype, |printer| {
        printer.line("tir_context context = {\"\", {0}, 0, tir_parallel_for};");
        printer.line(format!("if (!{checked}({args}&context)) return 0;"));
        printer.line(format!("tir_describe(&context, {error}, {size});"));
        printer.line("return 1;");
        Ok(())
    })?;
    let header = header(&symbol, &prototype, &entry.shapes(&mut printer)?);
    Ok(CSource {
        symbol,
        header,
        source: printer.c_unit(),
    })
}

fn header(symbol: &str, prototype: &str, shapes: &str) -> String {
    format!(
        "#ifndef INCLUDED_{symbol}\n#define INCLUDED_{symbol}\n\n\
         #include <stdbool.h>\n#include <stddef.h>\n#include <stdint.h>\n\n\
         /* Returns 0, or else 1 with a message in `error`, which may be null if its size is 0.\n \
         * Buffers are row-major, and their lengths count elements.\n{shapes} */\n\
         #ifdef __cplusplus\nextern \"C\"\n#endif\n{prototype};\n\n#endif\n"
    )
}

/// The exported function: the kernel's parameters, a length after each buffer, and then the sizes.
struct Entry<'a> {
    func: &'a PrimFunc,
    /// The type and the name of each parameter.
    params: Vec<(String, String)>,
    /// Each buffer, whether it is written, and the name of its length.
    buffers: Vec<(&'a Buffer, bool, String)>,
}

impl<'a> Entry<'a> {
    fn declare(printer: &mut Printer, func: &'a PrimFunc) -> Self {
        let mut entry = Self {
            func,
            params: Vec::new(),
            buffers: Vec::new(),
        };
        for param in &func.params {
            match param {
                Param::Scalar(var) => entry.declare_scalar(printer, var),
                Param::Buffer {
                    buffer, mutable, ..
                } => {
                    let name = printer.name_buffer(buffer);
                    let length = printer.names.claim(&format!("{name}_length"));
                    let constness = if *mutable { "" } else { "const " };
                    entry
                        .params
                        .push((format!("{constness}{} *", public_type(buffer.elem)), name));
                    entry.params.push(("size_t ".into(), length.clone()));
                    entry.buffers.push((buffer, *mutable, length));
                }
                _ => unreachable!("tir-ir has no other kind of parameter"),
            }
        }
        func.sizes
            .iter()
            .for_each(|size| entry.declare_scalar(printer, size));
        entry.params.extend(
            func.ret
                .map(|ty| (format!("{} *", public_type(ty)), "result".into())),
        );
        entry
    }

    fn declare_scalar(&mut self, printer: &mut Printer, var: &Var) {
        printer.declare(var, None);
        let ty = format!("{} ", public_type(var.dtype().scalar));
        self.params.push((ty, printer.values[var].text.clone()));
    }

    fn declarations(&self) -> String {
        self.params
            .iter()
            .map(|(ty, name)| format!("{ty}{name}, "))
            .collect()
    }

    fn arguments(&self) -> String {
        self.params
            .iter()
            .map(|(_, name)| format!("{name}, "))
            .collect()
    }

    fn shapes(&self, printer: &mut Printer) -> Result<String> {
        let mut lines = String::new();
        for (buffer, ..) in &self.buffers {
            let shape = printer.operands(&buffer.shape.iter().collect::<Vec<_>>(), true)?;
            lines += &format!(" *   {}: [{}]\n", printer.buffer(buffer)?, list(shape));
        }
        Ok(lines)
    }

    /// Checks what a call from Rust checks: sizes, shapes, layouts and overlap.
    fn check(&self, printer: &mut Printer) -> Result<()> {
        let mut checks = Vec::new();
        for size in &self.func.sizes {
            let wide = size.expr().cast(Scalar::I64);
            let message = format!("the size `{size}` cannot be {{}}");
            checks.push(Stmt::assert(
                wide.ge(0).and(wide.le(SIZE)),
                message,
                vec![wide],
            ));
        }
        for (buffer, ..) in &self.buffers {
            buffer
                .layout_exprs()
                .for_each(|expr| check_computable(expr, buffer, &mut checks));
        }
        printer.body(&Stmt::seq(checks))?;
        for (at, (buffer, mutable, length)) in self.buffers.iter().enumerate() {
            let (name, rank) = (printer.buffer(buffer)?, buffer.rank());
            let mut shape = printer.operands(&buffer.shape.iter().collect::<Vec<_>>(), true)?;
            shape.push(Code::atom("1"));
            let holds = format!(
                "tir_holds({length}, {rank}, (const i64[]){{{}}})",
                list(shape)
            );
            let message = format!(
                "`{}` has {{}} elements, which cannot hold its shape",
                buffer.name
            );
            refuse_unless(
                printer,
                &holds,
                &message,
                vec![Code::cast("i64", &Code::atom(length))],
            )?;
            for (other, other_mutable, other_length) in &self.buffers[..at] {
                let other_name = printer.buffer(other)?;
                let disjoint = format!(
                    "tir_disjoint({name}, {length} * sizeof *{name}, \
                     {other_name}, {other_length} * sizeof *{other_name})"
                );
                if *mutable || *other_mutable {
                    let message = format!("`{}` overlaps `{}`", buffer.name, other.name);
                    refuse_unless(printer, &disjoint, &message, Vec::new())?;
                }
            }
            let declared = buffer.strides.iter().zip(dense_strides(buffer));
            let dense = Expr::all(declared.map(|(declared, dense)| dense.equals(declared)));
            if !buffer.strides.is_empty() {
                let message = format!("the strides of `{}` are not row-major", buffer.name);
                printer.body(&Stmt::assert(dense, message, Vec::new()))?;
            }
        }
        Ok(())
    }

    fn call(&self, printer: &mut Printer) -> Result<()> {
        let mut args = Vec::new();
        for param in &self.func.params {
            args.push(match param {
                Param::Scalar(var) => printer.values[var].clone(),
                // `int64_t` and `i64` may be two types, and so are `bool` and `u8`.
                Param::Buffer { buffer, .. } => {
                    Code::cast("void *", &Code::atom(printer.buffer(buffer)?))
                }
                _ => unreachable!("tir-ir has no other kind of parameter"),
            });
        }
        args.extend(
            self.func
                .sizes
                .iter()
                .map(|size| printer.values[size].clone()),
        );
        for stride in self.func.buffers().flat_map(dense_strides) {
            args.push(printer.value(&stride)?);
        }
        let result = self.func.ret.unwrap_or(Scalar::Void);
        let value = printer.checked_call(&self.func.name, args, result.into())?;
        if self.func.ret.is_some() {
            printer.line(format!("*result = {value};"));
        }
        printer.line("return 0;");
        Ok(())
    }
}

fn refuse_unless(
    printer: &mut Printer,
    condition: &str,
    message: &str,
    values: Vec<Code>,
) -> Result<()> {
    printer.braced(&format!("if (!{condition})"), |printer| {
        printer.c_fail(message, values);
        Ok(())
    })
}

/// Checks that no step of `expr` overflows or divides by zero, the innermost first.
fn check_computable(expr: &Expr, buffer: &Buffer, checks: &mut Vec<Stmt>) {
    let mut steps = Vec::new();
    expr.visit(|step| steps.push(step));
    for step in steps.into_iter().rev() {
        let ExprKind::Binary(op, a, b) = step.kind() else {
            continue;
        };
        let float = |operand: &Expr| operand.cast(Scalar::F64);
        let magnitude = Expr::math(Math::Abs, [Expr::binary(*op, float(a), float(b))]);
        let valid = if op.is_division() {
            b.not_equals(0)
        } else {
            magnitude.le(SIZE)
        };
        let message = format!("the sizes give `{}` no valid shape", buffer.name);
        checks.push(Stmt::assert(valid, message, Vec::new()));
    }
}

fn dense_strides(buffer: &Buffer) -> Vec<Expr> {
    let inner = |dim: usize| {
        buffer.shape[dim + 1..]
            .iter()
            .map(|extent| extent.cast(Scalar::I64))
    };
    let stride = |dim| {
        inner(dim)
            .reduce(|a, b| a * b)
            .unwrap_or_else(|| 1i64.into())
    };
    (0..buffer.rank()).map(stride).collect()
}

fn public_type(scalar: Scalar) -> String {
    match scalar {
        Scalar::F16 | Scalar::BF16 => "uint16_t".into(),
        _ if scalar.is_signed() => format!("int{}_t", scalar.bits()),
        _ if scalar.is_unsigned() => format!("uint{}_t", scalar.bits()),
        _ => scalar_name(scalar).into(),
    }
}
