//! The writer: modules and the heads of their functions.

mod expr;
mod names;
mod stmt;

use rustc_hash::{FxHashMap, FxHashSet};

use self::names::{Python, quoted};
use super::spelling::{S_TIR, dtype_name};
use crate::ext::*;
use crate::ir::{
    Attr, Attrs, Buffer, Expr, ExprKind, Module, Param, PrimFunc, Range, Scope, StmtKind, Var,
    VarKind,
};
use crate::syntax::names::Names;
use crate::{Error, Result, ensure, error};

/// The imports are comments, since `tvm.script.from_source` refuses real ones.
const HEADER: &str = "# from tvm.script import ir as I\n# from tvm.script import tirx as T\n\n";

pub(super) fn module(module: &Module) -> Result<String> {
    ensure!(
        module.consts.is_empty() && module.funcs.iter().all(|func| func.type_params.is_empty()),
        Invalid,
        "TVMScript has no type or constant parameters, so they must be bound first"
    );
    let mut func_names = Names::<Python>::default();
    let funcs = module
        .funcs
        .iter()
        .map(|func| (&*func.name, func_names.claim(&func.name)));
    let mut writer = Writer {
        funcs: funcs.collect(),
        ..Writer::default()
    };
    for func in &module.funcs {
        if !writer.text.is_empty() {
            writer.text.push('\n');
        }
        writer.func(func);
    }
    if module.funcs.is_empty() {
        writer.text += "    pass\n";
    }
    let options = if writer.is_irregular {
        "(check_well_formed=False)"
    } else {
        ""
    };
    match writer.failure {
        Some(error) => Err(error),
        None => Ok(format!(
            "{HEADER}@I.ir_module{options}\nclass Module:\n{}",
            writer.text
        )),
    }
}

#[derive(Default)]
struct Writer<'a> {
    text: String,
    indent: usize,
    /// The Python name of each function.
    funcs: FxHashMap<&'a str, String>,
    names: Names<Python>,
    /// The buffers that are written as mutable scalars.
    cells: FxHashSet<Buffer>,
    /// For each open loop, its range and how many blocks with axes were open around it.
    loops: FxHashMap<Var, (Range, usize)>,
    blocks_with_axes: usize,
    /// Whether a block with axes uses an outer loop's variable, which TVM allows only on request.
    is_irregular: bool,
    /// The first thing met that TVM lacks.
    failure: Option<Error>,
}

impl Writer<'_> {
    fn line(&mut self, line: impl AsRef<str>) {
        self.text.extend(std::iter::repeat_n("    ", self.indent));
        self.text += line.as_ref();
        self.text.push('\n');
    }

    /// Writes the body of the line before, in a scope of its own.
    fn indented(&mut self, write: impl FnOnce(&mut Self)) {
        let (mark, length) = (self.names.mark(), self.text.len());
        self.indent += 1;
        write(self);
        if self.text.len() == length {
            self.line("T.evaluate(0)");
        }
        self.indent -= 1;
        self.names.release(mark);
    }

    fn lacks(&mut self, what: impl std::fmt::Display) -> String {
        self.failure
            .get_or_insert_with(|| error!(Invalid, "TVMScript cannot express {what}"));
        String::new()
    }

    fn define(&mut self, var: &Var) -> String {
        self.names.define(var.id(), var.name())
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> String {
        self.names.define(buffer.id(), &buffer.name)
    }

    fn name(&mut self, id: u64, hint: &str) -> String {
        match self.names.get(id) {
            Some(name) => name.into(),
            None => self.lacks(format_args!("`{hint}`, which is not defined")),
        }
    }

    fn func(&mut self, func: &PrimFunc) {
        (self.names, self.indent) = (Names::default(), 1);
        let name = self.funcs[&*func.name].clone();
        let mut attrs = func.attrs.clone();
        let is_plain = attrs.remove(S_TIR) == Some(Attr::Bool(false)) && func.root().is_none();
        if name != func.name && !func.private {
            attrs
                .entry("global_symbol".into())
                .or_insert_with(|| Attr::from(&*func.name));
        }
        let flags = [(func.private, "private=True"), (!is_plain, "s_tir=True")];
        let flags: Vec<_> = flags
            .into_iter()
            .filter_map(|(is_set, flag)| is_set.then_some(flag))
            .collect();
        self.line(match &flags[..] {
            [] => "@T.prim_func".into(),
            flags => format!("@T.prim_func({})", flags.join(", ")),
        });

        for param in &func.params {
            self.names.define(param.id(), param.name());
        }
        let declared = declared_ahead(func);
        let declared: Vec<_> = declared
            .iter()
            .map(|var| (self.define(var), dtype_name(var.dtype())))
            .collect();
        let mut matches = Vec::new();
        let params: Vec<_> = func
            .params
            .iter()
            .map(|param| self.param(param, &mut matches))
            .collect();
        let result = func
            .ret
            .map(|ty| format!(" -> T.{}", dtype_name(ty)))
            .unwrap_or_default();
        self.line(format!("def {name}({}){result}:", params.join(", ")));
        self.indented(|writer| {
            if !attrs.is_empty() {
                let attrs = writer.attrs(&attrs);
                writer.line(format!("T.func_attr({attrs})"));
            }
            for (name, dtype) in declared {
                writer.line(format!("{name} = T.{dtype}()"));
            }
            matches.into_iter().for_each(|line| writer.line(line));
            writer.func_body(func);
        });
    }

    /// A buffer whose layout has variables is a handle, which one of `matches` gives that layout.
    fn param(&mut self, param: &Param, matches: &mut Vec<String>) -> String {
        let buffer = match param {
            Param::Scalar(var) => {
                return format!(
                    "{}: {}",
                    self.name(var.id(), var.name()),
                    variable_type(var)
                );
            }
            Param::Buffer { buffer, .. } => buffer,
            _ => unreachable!("tir-ir has no other kind of parameter"),
        };
        let (name, layout) = (self.name(buffer.id(), &buffer.name), self.layout(buffer));
        if buffer.layout_exprs().all(|expr| expr.as_int().is_some()) {
            return format!("{name}: T.Buffer({layout})");
        }
        let handle = self.names.claim(&format!("{name}_handle"));
        matches.push(format!("{name} = T.match_buffer({handle}, {layout})"));
        format!("{handle}: T.handle")
    }

    /// The arguments that describe `buffer`.
    fn layout(&mut self, buffer: &Buffer) -> String {
        let mut text = format!(
            "{}, {}",
            self.tuple(&buffer.shape),
            quoted(&dtype_name(buffer.elem))
        );
        if !buffer.strides.is_empty() {
            text += &format!(", strides={}", self.tuple(&buffer.strides));
        }
        if let Some(offset) = &buffer.offset {
            text += &format!(", elem_offset={}", self.expr(offset));
        }
        if buffer.scope != Scope::Global {
            text += &format!(", scope={}", quoted(buffer.scope.name()));
        }
        if buffer.align != Buffer::DEFAULT_ALIGN {
            text += &format!(", align={}", buffer.align);
        }
        if buffer.offset_factor != 0 {
            text += &format!(", offset_factor={}", buffer.offset_factor);
        }
        text
    }

    fn tuple(&mut self, exprs: &[Expr]) -> String {
        format!(
            "({}{})",
            self.list(exprs),
            if exprs.len() == 1 { "," } else { "" }
        )
    }

    fn attrs(&mut self, attrs: &Attrs) -> String {
        let entries = attrs.iter().map(|(key, value)| match (&**key, value) {
            ("target", Attr::Str(_) | Attr::Map(_)) => {
                format!("\"target\": T.target({})", self.attr(value))
            }
            _ => format!("{}: {}", quoted(key), self.attr(value)),
        });
        format!("{{{}}}", entries.collect::<Vec<_>>().join(", "))
    }

    fn attr(&mut self, attr: &Attr) -> String {
        match attr {
            Attr::Bool(flag) => expr::truth(*flag).into(),
            Attr::Int(value) => value.to_string(),
            Attr::Float(value) if value.is_finite() => expr::float(*value),
            Attr::Float(value) => format!("float({})", expr::float(*value)),
            Attr::Typed(value) => self.expr(value),
            Attr::Str(text) => quoted(text),
            Attr::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.attr(item)).collect();
                format!("[{}]", items.join(", "))
            }
            Attr::Map(entries) => self.attrs(entries),
            _ => unreachable!("tir-ir has no other kind of annotation"),
        }
    }
}

fn variable_type(var: &Var) -> String {
    match var.kind() {
        VarKind::Pointer(elem, scope) => format!(
            "T.handle({}, {})",
            quoted(&dtype_name(elem)),
            quoted(scope.name())
        ),
        _ => format!("T.{}", dtype_name(var.dtype())),
    }
}

/// The variables that TVMScript declares before anything gives them a value: sizes, those that
/// matched buffers define, and those of `let` expressions.
fn declared_ahead(func: &PrimFunc) -> Vec<Var> {
    let params = func.params.iter().filter_map(Param::as_scalar);
    let mut known: FxHashSet<&Var> = params.chain(&func.sizes).collect();
    let mut declared = func.sizes.clone();
    func.body.visit(|stmt| match stmt.kind() {
        StmtKind::Let(var, _) => known.extend([var]),
        StmtKind::For(inner) => known.extend([&inner.var]),
        StmtKind::Block(block) => {
            known.extend(block.axes.iter().map(|axis| &axis.var));
            let layouts = block
                .matches
                .iter()
                .flat_map(|matched| matched.buffer.layout_exprs());
            declared.extend(
                layouts
                    .filter_map(Expr::as_var)
                    .filter(|var| known.insert(var))
                    .cloned(),
            );
        }
        _ => {}
    });
    func.body.visit_exprs(|expr| {
        if let ExprKind::Let(var, ..) = expr.kind()
            && known.insert(var)
        {
            declared.push(var.clone());
        }
    });
    declared
}
