//! The printer: IR to text that parses back to the same IR.

mod buffer;
mod expr;
mod func;
mod names;
mod stmt;

use std::fmt;

use rustc_hash::{FxHashMap, FxHashSet};

use super::rules::LetKinds;
use crate::ir::{
    Attr, Attrs, Buffer, DType, Expr, Module, PrimFunc, Region, Scalar, Stmt, TypeParam,
};
use crate::syntax::names::Names;
use names::Rust;

/// The width past which a list is broken over several lines.
const LINE_WIDTH: usize = 100;

/// Writes `module` in the language of `tir!`. Parsing the text gives an equal module.
///
/// ```
/// # use tir_ir as tir;
/// use tir::ir::{Buffer, Param, PrimFunc, Scalar};
///
/// let x = Buffer::new("x", Scalar::F32, [1]);
/// let double = PrimFunc::new("double", vec![Param::output(x.clone())], x.store([0], x.load([0]) * 2));
/// let text = tir::syntax::print(&double.into());
/// assert_eq!(text, "pub fn double(x: &mut Buffer<f32, 1>) {\n    x[0] *= 2.0;\n}\n");
/// ```
pub fn print(module: &Module) -> String {
    let mut printer = Printer::new();
    printer.module(module);
    printer.out
}

struct Printer<'a> {
    out: String,
    indent: usize,
    names: Names<Rust>,
    /// Each function of the module, by its own name, with the identifier that stands for it.
    funcs: FxHashMap<&'a str, (&'a PrimFunc, String)>,
    type_params: Vec<String>,
    /// The type of an integer literal that nothing else decides. None for a part of a function,
    /// which is only for reading and has no suffixes.
    index_type: Option<Scalar>,
    lets: LetKinds,
    /// Buffers that are declared as `let mut` scalars.
    scalars: FxHashSet<Buffer>,
}

impl Printer<'_> {
    fn new() -> Self {
        Self {
            out: String::new(),
            indent: 0,
            names: Names::default(),
            funcs: FxHashMap::default(),
            type_params: Vec::new(),
            index_type: None,
            lets: LetKinds::default(),
            scalars: FxHashSet::default(),
        }
    }

    fn line(&mut self, text: impl AsRef<str>) {
        self.out.extend(std::iter::repeat_n("    ", self.indent));
        self.out.push_str(text.as_ref());
        self.out.push('\n');
    }

    fn lines(&mut self, lines: Vec<String>) {
        lines.into_iter().for_each(|line| self.line(line));
    }

    fn fits(&self, text: &str) -> bool {
        self.indent * 4 + text.chars().count() <= LINE_WIDTH
    }

    /// `open`, the items and `close`, on one line if they fit and otherwise an item to a line.
    fn list(&mut self, open: &str, items: &[String], close: &str) {
        let whole = format!("{open}{}{close}", items.join(", "));
        if items.len() < 2 || self.fits(&whole) {
            return self.line(whole);
        }
        self.line(open);
        self.indented(|this| items.iter().for_each(|item| this.line(format!("{item},"))));
        self.line(close);
    }

    fn indented(&mut self, write: impl FnOnce(&mut Self)) {
        self.indent += 1;
        self.scoped(write);
        self.indent -= 1;
    }

    /// Names that `write` defines are free again afterwards.
    fn scoped<R>(&mut self, write: impl FnOnce(&mut Self) -> R) -> R {
        let mark = self.names.mark();
        let result = write(self);
        self.names.release(mark);
        result
    }

    /// The path of one of the language's own functions, which a function of the module may hide.
    fn builtin(&self, name: &str) -> String {
        let prefix = if self.funcs.contains_key(name) {
            "tir::"
        } else {
            ""
        };
        format!("{prefix}{name}")
    }

    fn type_name(&self, dtype: impl Into<DType>) -> String {
        let DType { scalar, lanes } = dtype.into();
        let param = match scalar {
            Scalar::Param(at, _) => self.type_params.get(usize::from(at)),
            _ => None,
        };
        let name = param.map_or(scalar.name(), String::as_str);
        match lanes {
            1 => name.into(),
            _ => format!("Simd<{name}, {lanes}>"),
        }
    }

    fn declare_type_params(&mut self, params: &[TypeParam]) {
        let names = params.iter().map(|param| self.names.claim(&param.name));
        self.type_params = names.collect();
    }

    fn annotations(&mut self, attrs: &Attrs) {
        if !attrs.is_empty() {
            self.list("#[attr(", &entries(attrs), ")]");
        }
    }
}

fn entries(attrs: &Attrs) -> Vec<String> {
    let entry = |(key, value): (&String, &Attr)| match names::is_plain_identifier(key) {
        true => format!("{key} = {}", annotation(value)),
        false => format!("{key:?} = {}", annotation(value)),
    };
    attrs.iter().map(entry).collect()
}

fn annotation(value: &Attr) -> String {
    crate::stack::with_stack(|| match value {
        Attr::Bool(flag) => flag.to_string(),
        Attr::Int(value) => value.to_string(),
        Attr::Float(value) => format!("{value:?}"),
        Attr::Typed(value) => match value.as_number() {
            Some(number) => format!("{}({number})", number.ty()),
            None => value.to_string(),
        },
        Attr::Str(text) => format!("{text:?}"),
        Attr::List(items) => {
            let items: Vec<_> = items.iter().map(annotation).collect();
            format!("[{}]", items.join(", "))
        }
        Attr::Map(attrs) => format!("{{ {} }}", entries(attrs).join(", ")),
    })
}

impl fmt::Display for Module {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&print(self))
    }
}

impl fmt::Display for PrimFunc {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&print(&self.into()))
    }
}

impl fmt::Display for Stmt {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut printer = Printer::new();
        printer.stmts(self, stmt::Position::Inner);
        f.write_str(printer.out.trim_end())
    }
}

impl fmt::Display for Expr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::new().expr(self, None))
    }
}

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Printer::new().region(self, &[]))
    }
}
