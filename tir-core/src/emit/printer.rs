//! The state of a printer, and the statements that C and CUDA write alike.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::code::{ANY, Bounds, Code, Level, fits_int};
use super::names::C;
use super::{c, cuda};
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;
use crate::syntax::names::Names;
use crate::{Result, bail, error};

/// The language being written, with the state that only it needs.
pub(super) enum Dialect {
    C(c::State),
    Cuda(cuda::State),
}

/// The first value of a loop, the value after its last, and the bounds of its variable.
type Limits = (Code, Code, Bounds);

pub(super) struct Printer {
    pub dialect: Dialect,
    pub names: Names<C>,
    pub values: FxHashMap<Var, Code>,
    pub buffers: FxHashMap<Buffer, String>,
    /// The types and helper functions that have been used, each after those that it needs.
    pub prelude: String,
    defined: BTreeSet<String>,
    pub text: String,
    pub depth: usize,
}

impl Printer {
    pub fn new(dialect: Dialect) -> Self {
        Self {
            dialect,
            names: Names::default(),
            values: FxHashMap::default(),
            buffers: FxHashMap::default(),
            prelude: String::new(),
            defined: BTreeSet::new(),
            text: String::new(),
            depth: 0,
        }
    }

    pub fn is_cuda(&self) -> bool {
        matches!(self.dialect, Dialect::Cuda(_))
    }

    pub fn line(&mut self, line: impl AsRef<str>) {
        self.text += &"    ".repeat(self.depth);
        self.text += line.as_ref();
        self.text.push('\n');
    }

    /// Writes `head {`, then what `body` writes, then `}`.
    pub fn braced(&mut self, head: &str, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        self.line(format!("{head} {{").trim_start());
        self.indented(body)?;
        self.line("}");
        Ok(())
    }

    pub fn indented(&mut self, body: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let mark = self.names.mark();
        self.depth += 1;
        body(self)?;
        self.depth -= 1;
        self.names.release(mark);
        Ok(())
    }

    /// Adds the definition of `name` to the prelude, unless it is there.
    pub fn define(&mut self, name: &str, definition: impl FnOnce() -> String) {
        if self.defined.insert(name.into()) {
            self.prelude += &format!("{}\n\n", definition().trim_end());
        }
    }

    /// Adds a function to the prelude, unless it is there. `body` has one statement on each line.
    pub fn helper(&mut self, result: &str, name: &str, params: &str, body: &str) {
        let inline = if self.is_cuda() {
            "__device__ __forceinline__"
        } else {
            "TIR_INLINE"
        };
        self.define(name, || {
            let body = body.replace('\n', "\n    ");
            format!("static {inline} {result} {name}({params}) {{\n    {body}\n}}")
        });
    }

    pub fn type_name(&mut self, dtype: impl Into<DType>) -> String {
        let dtype = dtype.into();
        match dtype.scalar {
            _ if dtype.is_vector() => self.vector_type(dtype),
            scalar => scalar_name(scalar).into(),
        }
    }

    /// Names `var`, and gives its declaration without a value.
    pub fn declare(&mut self, var: &Var, bounds: Option<Bounds>) -> String {
        let bounds = bounds.or(var.dtype().scalar.int_range());
        // A GPU computes with 32 bits, so indices that fit in them are kept in them.
        let narrow = self.is_cuda() && var.dtype() == Scalar::I64 && bounds.is_some_and(fits_int);
        let ty = if narrow {
            "i32".into()
        } else {
            self.type_name(var.dtype())
        };
        let name = self.names.claim(var.name());
        let narrow = ty == "i32";
        let declaration = format!("{ty} {name}");
        self.values.insert(
            var.clone(),
            Code {
                narrow,
                ..Code::atom(name).bounded(bounds)
            },
        );
        declaration
    }

    /// Names `buffer`.
    pub fn name_buffer(&mut self, buffer: &Buffer) -> String {
        let name = self.names.claim(&buffer.name);
        self.buffers.insert(buffer.clone(), name.clone());
        name
    }

    /// Names `buffer`, and declares it as a pointer.
    pub fn declare_pointer(&mut self, buffer: &Buffer, mutable: bool) -> String {
        let constness = if mutable { "" } else { "const " };
        format!(
            "{constness}{} *{}",
            element_name(buffer.elem),
            self.name_buffer(buffer)
        )
    }

    pub fn buffer(&self, buffer: &Buffer) -> Result<String> {
        let name = self.buffers.get(buffer).cloned();
        name.ok_or_else(|| error!(Invalid, "`{}` is used where it is not defined", buffer.name))
    }

    /// `buffer[index]`.
    pub fn element(&mut self, buffer: &Buffer, indices: &[Expr]) -> Result<String> {
        let mut index = match indices {
            [] => Code::atom("0"),
            [index] => self.index(index)?,
            _ => bail!(Invalid, "`{}` has not been flattened", buffer.name),
        };
        if let Dialect::Cuda(state) = &self.dialect
            && state.swizzled.contains(buffer)
        {
            index = self.swizzle(&index);
        }
        Ok(format!("{}[{index}]", self.buffer(buffer)?))
    }

    pub fn bind(&mut self, var: &Var, value: &Expr) -> Result<()> {
        let value = self.code(
            value,
            var.kind() == VarKind::Index && var.dtype() == Scalar::I64,
        )?;
        let declaration = self.declare(var, value.bounds);
        self.line(format!("const {declaration} = {value};"));
        Ok(())
    }

    /// Writes the statements of one scope.
    pub fn body(&mut self, body: &Stmt) -> Result<()> {
        match self.is_cuda() {
            true => self.cuda_scope(body.as_slice()),
            false => self.c_scope(|printer| printer.stmts(body.as_slice())),
        }
    }

    pub fn stmts(&mut self, stmts: &[Stmt]) -> Result<()> {
        (stmts.iter()).try_for_each(|stmt| with_stack(|| self.stmt(stmt)))
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match stmt.kind() {
            StmtKind::Let(var, value) => self.bind(var, value),
            StmtKind::Alloc(buffer) if self.is_cuda() => self.cuda_alloc(buffer),
            StmtKind::Alloc(buffer) => self.c_alloc(buffer),
            StmtKind::Assert(check) => self.assert(check, stmt.line()),
            StmtKind::Store(store) if store.value.dtype().is_vector() => self.vector_store(store),
            StmtKind::Store(store) => self.store(store),
            StmtKind::For(nest) if self.is_cuda() => self.cuda_loop(nest),
            StmtKind::For(nest) if nest.kind == LoopKind::Parallel => self.c_parallel(nest),
            StmtKind::For(nest) => self.serial_loop(nest, None),
            StmtKind::While(condition, body) => self.braced("for (;;)", |printer| {
                let condition = printer.value(condition)?;
                printer.line(format!("if ({}) break;", Code::prefix("!", &condition)));
                printer.body(body)
            }),
            StmtKind::If(condition, then, otherwise) => {
                let condition = self.value(condition)?;
                self.line(format!("if ({condition}) {{"));
                self.indented(|printer| printer.body(then))?;
                if let Some(otherwise) = otherwise {
                    self.line("} else {");
                    self.indented(|printer| printer.body(otherwise))?;
                }
                self.line("}");
                Ok(())
            }
            StmtKind::Eval(expr) => {
                let code = self.value(expr)?;
                match expr.scalar() {
                    _ if code.text.is_empty() => {}
                    Scalar::Void => self.line(format!("{code};")),
                    _ => self.line(format!("{};", Code::cast("void", &code))),
                }
                Ok(())
            }
            StmtKind::Return(value) if self.is_cuda() => self.cuda_return(value.as_ref()),
            StmtKind::Return(value) => self.c_return(value.as_ref()),
            _ => bail!(
                Invalid,
                "only a lowered function can be printed as C or CUDA"
            ),
        }
    }

    fn store(&mut self, store: &Store) -> Result<()> {
        let value = self.value(&store.value)?;
        let guard = match &store.mask {
            Some(mask) => format!("if ({}) ", self.value(mask)?),
            None => String::new(),
        };
        let element = self.element(&store.buffer, &store.indices)?;
        self.line(format!("{guard}{element} = {value};"));
        Ok(())
    }

    fn assert(&mut self, check: &Assert, line: Option<crate::SourceLine>) -> Result<()> {
        let failed = Code::prefix("!", &self.value(&check.cond)?);
        self.braced(&format!("if ({failed})"), |printer| {
            let values = check.values.iter().map(|value| printer.index(value));
            let values = values.collect::<Result<Vec<_>>>()?;
            if printer.is_cuda() {
                printer.cuda_fail(check, line, values);
            } else {
                printer.c_fail(&check.message, values);
            }
            Ok(())
        })
    }

    pub fn limits(&mut self, range: &Range) -> Result<Limits> {
        let (start, mut end) = (self.index(&range.min)?, self.index(&range.end())?);
        if range.end().reads_memory() {
            end = self.spill(end, Scalar::I64.into());
        }
        let (first, last) = (start.bounds.unwrap_or(ANY), end.bounds.unwrap_or(ANY));
        // The variable also holds the value that ends the loop.
        Ok((start, end, (first.0, last.1.max(first.1))))
    }

    pub fn serial_loop(&mut self, nest: &Loop, pragma: Option<&str>) -> Result<()> {
        let limits = self.limits(&nest.range)?;
        self.counted_loop(nest, limits, pragma)
    }

    pub fn counted_loop(
        &mut self,
        nest: &Loop,
        limits: Limits,
        pragma: Option<&str>,
    ) -> Result<()> {
        let (start, end, bounds) = limits;
        let mark = self.names.mark();
        let declaration = self.declare(&nest.var, Some(bounds));
        let name = self.values[&nest.var].text.clone();
        if let Some(pragma) = pragma {
            self.line(pragma);
        }
        let end = end.within(Level::Sum);
        let head = format!("for ({declaration} = {start}; {name} < {end}; {name}++)");
        self.braced(&head, |printer| printer.body(&nest.body))?;
        self.names.release(mark);
        Ok(())
    }
}

pub(super) fn scalar_name(scalar: Scalar) -> &'static str {
    match scalar {
        Scalar::F32 => "float",
        Scalar::F64 => "double",
        Scalar::Void => "void",
        Scalar::Handle => "const void *",
        _ => scalar.name(),
    }
}

/// A `bool` in memory is a byte, so that no value of it is undefined behaviour.
pub(super) fn element_name(scalar: Scalar) -> &'static str {
    scalar_name(if scalar == Scalar::Bool {
        Scalar::U8
    } else {
        scalar
    })
}

/// The elements in a flat buffer.
pub(super) fn length(buffer: &Buffer) -> Expr {
    buffer.shape.first().cloned().unwrap_or_else(|| 1i64.into())
}

/// The integer types, and the half-precision ones as their bits.
pub(super) const TYPES: &str = "\
typedef signed char i8;
typedef short i16;
typedef int i32;
typedef long long i64;
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned u32;
typedef unsigned long long u64;
typedef u16 f16, bf16; /* held as their bits */
";
