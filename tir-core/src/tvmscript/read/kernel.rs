//! One `@T.prim_func`: its signature, its sizes and its root block.

use std::rc::Rc;

use ruff_python_ast as ast;
use ruff_python_parser::parse_expression;
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::{FxHashMap, FxHashSet};

use super::blocks::Header;
use super::frames::{Frame, Jumps};
use super::value::{Role, Signature, Value};
use super::{Locate, Reader, Refusal, Result, file, nesting, outputs, refuse};
use crate::ir::{Attr, Attrs, Buffer, DType, Expr, Param, PrimFunc, Range, Scalar, Var, VarKind};
use crate::tvmscript::spelling::S_TIR;

/// What is known so far of the kernel that is being read.
#[derive(Default)]
pub(super) struct Function {
    pub params: Vec<Param>,
    pub ret: Option<Scalar>,
    pub attrs: Attrs,
    /// The open lists of statements, outermost first.
    pub frames: Vec<Frame>,
    /// The open blocks. The first stands for the root that may be left unwritten.
    pub blocks: Vec<Header>,
    /// Whether the block that was closed last left out its reads, and its writes.
    pub last_block: Option<[bool; 2]>,
    /// For each open loop, the flags behind its `break` and `continue`.
    pub jumps: Vec<Option<Jumps>>,
    /// The range of each loop variable and block axis.
    pub ranges: FxHashMap<Var, Range>,
    /// Variables that are declared as in `n = T.int32()`, and that nothing has given a value yet.
    pub unbound: FxHashMap<Var, TextRange>,
    /// The names of buffers whose offset the text asks for.
    pub offsets_used: FxHashSet<String>,
    /// The buffers of vectors, with their lanes.
    pub lanes: FxHashMap<Buffer, u16>,
    /// Sizes that are declared in the signature or outside the function.
    symbols: FxHashMap<String, Var>,
}

impl Function {
    pub(super) fn is_open(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(super) fn symbol(&mut self, name: &str, ty: Scalar) -> Var {
        let entry = self.symbols.entry(name.into());
        entry
            .or_insert_with(|| Var::new(name, ty, VarKind::Index))
            .clone()
    }

    /// The parameter or size that a declaration of `name` at the top of the body repeats.
    pub(super) fn declared(&self, name: &str) -> Option<&Var> {
        self.symbols.get(name).filter(|_| self.frames.len() == 1)
    }
}

/// The identifiers in `text`, inside strings too.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_alphanumeric() && c != '_')
}

/// Whether the decorator has `name=True`.
fn has_flag(def: &ast::StmtFunctionDef, name: &str) -> bool {
    let call =
        file::decorator(&def.decorator_list, &["prim_func"]).and_then(ast::Expr::as_call_expr);
    let flag = call.and_then(|call| {
        call.arguments
            .find_keyword(name)?
            .value
            .as_boolean_literal_expr()
    });
    flag.is_some_and(|flag| flag.value)
}

/// The names that `node` assigns a call with no arguments to, with those calls.
fn declarations(node: &ast::Stmt) -> Vec<(&str, &ast::Expr)> {
    let ast::Stmt::Assign(ast::StmtAssign { targets, value, .. }) = node else {
        return Vec::new();
    };
    let pairs = match (&targets[..], &**value) {
        ([ast::Expr::Tuple(names)], ast::Expr::Tuple(values)) => names.iter().zip(values).collect(),
        ([name], value) => vec![(name, value)],
        _ => Vec::new(),
    };
    let declaration = |(name, value): (_, _)| {
        let call = ast::Expr::as_call_expr(value).filter(|call| call.arguments.is_empty())?;
        Some((ast::Expr::as_name_expr(name)?.id.as_str(), &*call.func))
    };
    pairs.into_iter().filter_map(declaration).collect()
}

impl Reader<'_> {
    /// Lets other kernels call `def`.
    pub(super) fn declare(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        let annotations = def
            .parameters
            .iter()
            .map(|parameter| parameter.annotation());
        let signature = Signature {
            name: self.kernel_names[&def.start()].clone(),
            params: annotations.map(|node| self.number_type(node?)).collect(),
            ret: self.return_type(def)?.unwrap_or(Scalar::Void),
        };
        self.bind(&def.name, Value::Kernel(Rc::new(signature)));
        Ok(())
    }

    /// The type that `node` names, if it is one such as `T.int32`.
    fn number_type(&mut self, node: &ast::Expr) -> Option<DType> {
        let node = match node {
            ast::Expr::Call(call) if call.arguments.is_empty() => &*call.func,
            ast::Expr::Call(_) | ast::Expr::Subscript(_) => return None,
            node => node,
        };
        let dtype = self.eval(node).ok()?.to_dtype().ok()?;
        Scalar::ELEMENTS.contains(&dtype.scalar).then_some(dtype)
    }

    fn return_type(&mut self, def: &ast::StmtFunctionDef) -> Result<Option<Scalar>> {
        let Some(node) = def
            .returns
            .as_deref()
            .filter(|node| !node.is_none_literal_expr())
        else {
            return Ok(None);
        };
        match self.eval(node)?.to_dtype().at(node)? {
            dtype if dtype.is_vector() => refuse!("a vector result is not supported").at(node),
            dtype => Ok(Some(dtype.scalar).filter(|ty| *ty != Scalar::Void)),
        }
    }

    pub(super) fn kernel(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        let text = self.text(def);
        let uses = text.match_indices(".elem_offset");
        let owners = uses.filter_map(|(at, _)| {
            text[..at]
                .rsplit(|c: char| !c.is_alphanumeric() && c != '_')
                .next()
        });
        self.function = Function {
            offsets_used: owners.map(String::from).collect(),
            ret: self.return_type(def)?,
            blocks: vec![Header::root()],
            ..Function::default()
        };
        let body = self.scoped(|reader| {
            reader.frame(|reader| {
                reader.signature(def)?;
                reader.statements(&def.body)
            })
        })?;
        let mut function = std::mem::take(&mut self.function);
        let body = function
            .blocks
            .remove(0)
            .into_root(body, function.last_block);

        let name = self.kernel_names[&def.start()].clone();
        let mut func = PrimFunc::new(name, function.params, body);
        (func.private, func.ret, func.attrs) =
            (has_flag(def, "private"), function.ret, function.attrs);
        if func.attrs.get("global_symbol").and_then(Attr::as_str) == Some(&def.name) {
            func.attrs.remove("global_symbol");
        }
        if !has_flag(def, S_TIR) && func.root().is_none() && !self.uses_old_blocks {
            func.attrs.insert(S_TIR.into(), false.into());
        }
        outputs::mark(&mut func);
        check_bound(&func, function.unbound)?;
        self.funcs.push(func);
        Ok(())
    }

    fn signature(&mut self, def: &ast::StmtFunctionDef) -> Result<()> {
        let mut annotations = Vec::new();
        for parameter in def.parameters.iter() {
            let name = parameter.name();
            match parameter.annotation() {
                _ if parameter.is_variadic() => {
                    return refuse!("`*` and `**` parameters are not supported").at(parameter);
                }
                Some(annotation) => annotations.push((name, annotation)),
                None => {
                    let help = "annotate it, as in `A: T.Buffer((16,), \"float32\")`";
                    return refuse!("the parameter `{name}` has no type"; help).at(parameter);
                }
            }
        }
        self.declare_sizes(def, &annotations);
        for (name, annotation) in annotations {
            let value = match self.eval(annotation)? {
                Value::NewBuffer(new) if matches!(new.role, Role::Param) => Value::NewBuffer(new),
                _ if let Some(var) = self.function.symbols.get(name.as_str()) => var.expr().into(),
                Value::Fresh(dtype, kind @ VarKind::Pointer(..)) => {
                    Var::new(name.as_str(), dtype, kind).expr().into()
                }
                other => Var::data(name.as_str(), other.to_dtype().at(annotation)?)
                    .expr()
                    .into(),
            };
            let value = match value {
                Value::NewBuffer(new) => {
                    let buffer = self.name_buffer(name, &new);
                    self.function.params.push(Param::input(buffer.clone()));
                    Value::Buffer(buffer)
                }
                value => {
                    let var = value.to_expr()?.as_var().cloned();
                    self.function.params.extend(var.map(Param::Scalar));
                    value
                }
            };
            self.bind(name, value);
        }
        Ok(())
    }

    /// Defines the sizes that the signature may use before the text declares them.
    fn declare_sizes(
        &mut self,
        def: &ast::StmtFunctionDef,
        annotations: &[(&ast::Identifier, &ast::Expr)],
    ) {
        let source = self.source;
        let text = |range: TextRange| &source[range];
        let matches = def
            .body
            .iter()
            .filter(|node| node.is_assign_stmt())
            .map(|node| text(node.range()));
        let layouts = annotations.iter().map(|(_, node)| text(node.range()));
        let in_signature: FxHashSet<&str> = layouts.flat_map(words).collect();
        let in_matches: FxHashSet<&str> = matches
            .filter(|line| line.contains("match_buffer"))
            .flat_map(words)
            .collect();

        let generics = def.type_params.iter().flat_map(|params| params.iter());
        let mut sizes: Vec<_> = generics
            .map(|param| (param.name().as_str(), Scalar::I64))
            .collect();
        let params = annotations
            .iter()
            .map(|(name, node)| (name.as_str(), *node));
        let params =
            params.filter(|(name, _)| in_signature.contains(name) || in_matches.contains(name));
        let declared = def
            .body
            .iter()
            .flat_map(declarations)
            .filter(|(name, _)| in_signature.contains(name));
        for (name, node) in params.chain(declared) {
            if let Some(DType {
                scalar: ty @ (Scalar::I32 | Scalar::I64),
                lanes: 1,
                ..
            }) = self.number_type(node)
            {
                sizes.push((name, ty));
            }
        }
        for (name, ty) in sizes {
            let var = self.function.symbol(name, ty);
            self.bind(name, var.expr().into());
        }
    }

    /// A dimension written as a string, such as `"n * 8"`. Its unknown names are new sizes.
    pub(super) fn quoted_size(&mut self, text: &str, ty: Scalar) -> Result<Expr> {
        nesting::depth(text)?;
        let Ok(parsed) = parse_expression(text.trim()) else {
            return refuse!("the size {text:?} is not a Python expression");
        };
        for token in parsed
            .tokens()
            .iter()
            .filter(|token| token.kind() == ast::token::TokenKind::Name)
        {
            let (before, after) = (
                &text.trim()[..token.start().into()],
                &text.trim()[token.end().into()..],
            );
            let name = &text.trim()[token.range()];
            if self.lookup(name).is_none()
                && !before.ends_with('.')
                && !after.starts_with(['.', '('])
            {
                // Only the signature's sizes are shared: each block has its own.
                let var = match self.function.blocks.len() {
                    1 => self.function.symbol(name, ty),
                    _ => Var::new(name, ty, VarKind::Index),
                };
                self.bind(name, var.expr().into());
            }
        }
        let value = self
            .eval(parsed.expr())
            .map_err(|refusal| Refusal::from(refusal.error));
        value?.to_size()
    }
}

/// Refuses a declared variable that is used, though no argument or buffer gives it a value.
fn check_bound(func: &PrimFunc, mut unbound: FxHashMap<Var, TextRange>) -> Result<()> {
    unbound.retain(|var, _| !func.sizes.contains(var));
    let mut used = None;
    if !unbound.is_empty() {
        func.body.visit_exprs(|expr| {
            used = used.or(expr.as_var().and_then(|var| unbound.get_key_value(var)))
        });
    }
    match used {
        Some((var, place)) => refuse!(
            "nothing gives `{var}` a value";
            "use it in the shape of a parameter, or make it a parameter"
        )
        .at(place),
        None => Ok(()),
    }
}
