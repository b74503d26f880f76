//! Replacing calls by the bodies of their functions.
//!
//! ```text
//! fn twice(x: f32) -> f32 { x + x }
//! y[i] = twice(a[i]) + 1.0;           =>   let x = a[i]; y[i] = x + x + 1.0;
//! ```
//!
//! Callees are finished before their callers, so each body is copied with its own calls gone. A call's
//! statements go before the statement that held it, and that must not change what is evaluated, or
//! when:
//!
//! ```text
//! a lazy operand (`if`, `&&`, `||`)    keeps its statements under its condition
//! the condition of a `while`           is computed before the loop, and again after each round
//! a load beside a call that may write  gets a `let`, in the order of evaluation
//! ```
//!
//! A buffer argument becomes a view (`blocks/views.rs`), so an index outside it is still an error.

mod returns;
mod tables;

use rustc_hash::{FxHashMap, FxHashSet};

use self::returns::{allocate, assign, read, scalar, without_returns};
use self::tables::Tables;
use crate::analysis::Update;
use crate::analysis::{CallGraph, called};
use crate::arith::Analyzer;
use crate::blocks::{Indices, Views, resolve_matches, rooted};
use crate::ext::*;
use crate::ir::keys::STRICT;
use crate::ir::{
    Arg, BinaryOp, Block, BlockId, Expr, ExprKind, Module, Param, PrimFunc, Rewriter, Scalar, Stmt,
    StmtKind, Substitution, Var, VarKind,
};
use crate::limits::CODE_NODES;
use crate::stack::with_stack;
use crate::updated;
use crate::{Error, Result, error};

/// Replaces each call of a private function by its body, and drops the functions left unused.
///
/// Calls stay if the callee is recursive, mutually or not, or has a `target` other than the
/// caller's, or is strict about floats that the caller could reorder. A call in an expression runs exactly when it did before, so one under a condition
/// stays lazy. Blocks whose names would clash are numbered: `scale_1`, `scale_2`.
pub fn inline_private_functions(module: &Module) -> Result<Module> {
    inline(module, false, |caller, callee| {
        let target = callee.attrs.get("target");
        callee.private
            && (target.is_none() || target == caller.attrs.get("target"))
            && keeps_strictness(caller, callee)
    })
}

/// As [`inline_private_functions`], but whatever the callee's visibility and target. Its tables are
/// filled once, at the start of the caller.
pub(crate) fn inline_calls(module: &Module) -> Result<Module> {
    inline(module, true, keeps_strictness)
}

/// As [`inline_calls`], but a strict callee stays a call unless its caller is strict too. Rewrites that
/// follow could otherwise make a sum of what it computes.
pub(crate) fn inline_as_strict(module: &Module) -> Result<Module> {
    inline(module, true, |caller, callee| {
        caller.is_strict() || !callee.is_strict()
    })
}

/// As [`inline_calls`], for a GPU, where no call can stay. A caller becomes strict if it must.
pub(crate) fn inline_all_calls(module: &Module) -> Result<Module> {
    let (graph, mut module) = (CallGraph::of(module), module.clone());
    for at in graph.components().into_iter().flatten() {
        let keeps = |&callee: &usize| keeps_strictness(&module.funcs[at], &module.funcs[callee]);
        if !graph.callees[at].iter().all(keeps) {
            module.funcs[at].attrs.insert(STRICT.into(), true.into());
        }
    }
    inline_calls(&module)
}

/// Whether `callee` rounds as it must inside `caller`. Strictness is lost there, which matters only
/// to a function that updates floats, or calls another that may.
fn keeps_strictness(caller: &PrimFunc, callee: &PrimFunc) -> bool {
    let updates_floats = |stmt: &Stmt| {
        let Some(store) = stmt.as_store().filter(|it| it.buffer.elem.is_float()) else {
            return false;
        };
        // `y[i] = y[i - 1] + x[i]` is a running sum too.
        let is_other = |node: &Expr| {
            (node.as_load())
                .is_some_and(|it| it.buffer == store.buffer && it.indices != store.indices)
        };
        Update::of(store).is_some() || callee.body.any_expr(|expr| expr.any(is_other))
    };
    caller.is_strict()
        || !callee.is_strict()
        || !(callee.body.any(updates_floats) || callee.body.any_expr(Expr::has_call))
}

/// Says whether a caller takes in a callee.
type Policy = fn(&PrimFunc, &PrimFunc) -> bool;

fn inline(module: &Module, hoists_tables: bool, is_wanted: Policy) -> Result<Module> {
    let graph = CallGraph::of(module);
    let components = graph.components();
    check_growth(module, &graph, &components, is_wanted)?;
    let mut funcs = module.funcs.clone();
    let mut inlinable = FxHashMap::default();
    for component in components {
        for &at in component
            .iter()
            .filter(|&&at| !graph.callees[at].is_empty())
        {
            let inliner = Inliner {
                module,
                caller: &funcs[at],
                inlinable: &inlinable,
                is_wanted,
                has_effects: false,
                tables: Tables::of(&funcs[at]).filter(|_| hoists_tables),
                error: None,
            };
            funcs[at] = inliner.run()?;
        }
        if let Some(at) = inlinable_in(module, &graph, &component) {
            inlinable.insert(funcs[at].name.clone(), without_root(&funcs[at])?);
        }
    }
    let mut module = module.clone();
    module.funcs = funcs;
    // A module with no public function is entered through those that nothing calls.
    let has_public = module.funcs.iter().any(|func| !func.private);
    let is_entry = |&at: &usize| !module.funcs[at].private || !has_public && !graph.is_called[at];
    let entries: Vec<usize> = (0..module.funcs.len()).filter(is_entry).collect();
    if !entries.is_empty() {
        let mut is_used = CallGraph::of(&module).reachable(entries).into_iter();
        module.funcs.retain(|_| is_used.next() == Some(true));
    }
    Ok(module)
}

/// The only function of `component`, if it is called, and neither recursive nor generic.
fn inlinable_in(module: &Module, graph: &CallGraph, component: &[usize]) -> Option<usize> {
    let &[at] = component else { return None };
    let is_plain = !graph.callees[at].contains(&at) && module.funcs[at].type_params.is_empty();
    (is_plain && graph.is_called[at]).then_some(at)
}

/// Refuses, before anything is copied, a function that inlining would make too large.
fn check_growth(
    module: &Module,
    graph: &CallGraph,
    components: &[Vec<usize>],
    is_wanted: Policy,
) -> Result<()> {
    let mut inlined_nodes = vec![0; module.funcs.len()];
    for component in components {
        for &at in component {
            let caller = &module.funcs[at];
            let callees = graph.callees[at]
                .iter()
                .filter(|&&callee| is_wanted(caller, &module.funcs[callee]));
            let added: usize = callees.map(|&callee| inlined_nodes[callee]).sum();
            if added > CODE_NODES {
                let error = error!(
                    Limit,
                    "inlining into `{}` makes more than {CODE_NODES} nodes", caller.name
                );
                return Err(
                    error.with_help("call the helpers from loops instead of repeating the calls")
                );
            }
            if inlinable_in(module, graph, component).is_some() {
                inlined_nodes[at] = added + caller.body.nodes();
            }
        }
    }
    Ok(())
}

/// `func` with plain statements in place of its root block.
fn without_root(func: &PrimFunc) -> Result<PrimFunc> {
    let func = match func.root() {
        Some(root) if !root.matches.is_empty() => resolve_matches(func, Indices::Checked)?,
        _ => func.clone(),
    };
    Ok(match func.root() {
        Some(
            root @ Block {
                predicate: None,
                init: None,
                ..
            },
        ) if root.axes.is_empty() => func.with_body(Stmt::seq(
            root.allocs.iter().map(allocate).chain([root.body.clone()]),
        )),
        _ => func,
    })
}

/// Inlines into one function. Each method pushes onto `out` what must run before its result.
struct Inliner<'a> {
    module: &'a Module,
    caller: &'a PrimFunc,
    inlinable: &'a FxHashMap<String, PrimFunc>,
    is_wanted: Policy,
    /// Whether the statement in hand may write memory between two of its loads.
    has_effects: bool,
    /// None if they stay where their helpers are called.
    tables: Option<Tables>,
    error: Option<Error>,
}

impl<'a> Inliner<'a> {
    fn run(mut self) -> Result<PrimFunc> {
        let mut body = self.stmt(&self.caller.body);
        if let Some(tables) = self.tables {
            body = tables.before(&body);
        }
        let body = rooted(number_clashing_blocks(&body, &self.caller.body));
        self.error
            .map_or_else(|| Ok(self.caller.with_body(body)), Err)
    }

    fn callee<'e>(&self, expr: &'e Expr) -> Option<(&'a PrimFunc, &'e [Arg])> {
        let (name, args) = called(expr)?;
        let callee = self.inlinable.get(name)?;
        (self.is_wanted)(self.caller, callee).then_some((callee, args))
    }

    fn may_write(&self, expr: &Expr) -> bool {
        let is_output = |param: &Param| match param {
            Param::Scalar(var) => var.dtype() == Scalar::Handle,
            _ => param.is_output(),
        };
        match called(expr) {
            Some((name, _)) => self
                .module
                .func(name)
                .is_ok_and(|callee| callee.params.iter().any(is_output)),
            None => matches!(expr.kind(), ExprKind::Call(_)),
        }
    }

    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        let stmt = stmt.map_children(|child| self.stmt(child));
        let (mut has_calls, mut has_effects) = (false, false);
        stmt.for_each_expr(|expr| {
            if expr.has_call() {
                has_calls |= expr.any(|node| self.callee(node).is_some());
                has_effects |= expr.any(|node| self.may_write(node));
            }
        });
        if !has_calls || self.error.is_some() {
            return stmt;
        }
        self.has_effects = has_effects;
        let mut out = Vec::new();
        let last = match stmt.kind() {
            StmtKind::Eval(value) => match self.expr(value, &mut out) {
                rest if rest.has_call() => StmtKind::Eval(rest).into(),
                _ => Stmt::empty(),
            },
            StmtKind::While(condition, body) => {
                let proceed = scalar("proceed", Scalar::Bool);
                let mut test = Vec::new();
                let condition = self.expr(condition, &mut test);
                test.push(assign(&proceed, condition));
                let test = Stmt::seq(test);
                out.extend([allocate(&proceed), test.duplicate()]);
                StmtKind::While(read(&proceed), Stmt::seq([body.clone(), test])).into()
            }
            // Parts of these are evaluated under a condition, or in a scope of their own.
            StmtKind::Block(_) | StmtKind::Assert(_) => stmt.map_own_exprs(|expr| {
                let mut steps = Vec::new();
                let value = self.expr(expr, &mut steps);
                as_expression(&steps, value).unwrap_or_else(|| expr.clone())
            }),
            _ => stmt.map_own_exprs(|expr| self.expr(expr, &mut out)),
        };
        out.push(last);
        Stmt::seq(out)
    }

    fn expr(&mut self, expr: &Expr, out: &mut Vec<Stmt>) -> Expr {
        let value = match expr.kind() {
            _ if !expr.has_call() => expr.clone(),
            ExprKind::If(condition, then, otherwise) if !condition.dtype().is_vector() => {
                self.choice(condition, then, otherwise, out)
            }
            ExprKind::Binary(BinaryOp::And, a, b) if !a.dtype().is_vector() => {
                self.choice(a, b, &false.into(), out)
            }
            ExprKind::Binary(BinaryOp::Or, a, b) if !a.dtype().is_vector() => {
                self.choice(a, &true.into(), b, out)
            }
            // Each lane decides for itself, which no statement can do.
            ExprKind::If(..) | ExprKind::Binary(BinaryOp::And | BinaryOp::Or, ..) => expr.clone(),
            ExprKind::Let(var, value, body) => {
                let value = self.expr(value, out);
                out.push(Stmt::bind(var.clone(), value));
                expr.descend(|| self.expr(body, out))
            }
            _ => {
                let expr = expr.map_children(|operand| self.expr(operand, out));
                match self.callee(&expr) {
                    Some((callee, args)) => self.call(callee, args, out).unwrap_or_else(|error| {
                        self.error.get_or_insert(error);
                        expr.clone()
                    }),
                    None => expr,
                }
            }
        };
        // Take the value now: the statements of a later call will run before the rest of this
        // expression.
        if !self.has_effects || !value.reads_memory() || value.dtype() == Scalar::Void {
            return value;
        }
        let var = Var::data("value", value.dtype());
        out.push(Stmt::bind(var.clone(), value));
        var.into()
    }

    fn choice(
        &mut self,
        condition: &Expr,
        then: &Expr,
        otherwise: &Expr,
        out: &mut Vec<Stmt>,
    ) -> Expr {
        let condition = with_stack(|| self.expr(condition, out));
        let [then, otherwise] = [then, otherwise].map(|arm| {
            let mut steps = Vec::new();
            let value = with_stack(|| self.expr(arm, &mut steps));
            (steps, value)
        });
        if let Some(then) = as_expression(&then.0, then.1.clone())
            && let Some(otherwise) = as_expression(&otherwise.0, otherwise.1.clone())
        {
            return Expr::if_else(condition, then, otherwise);
        }
        let chosen = scalar("chosen", then.1.scalar());
        let [then, otherwise] = [then, otherwise]
            .map(|(steps, value)| Stmt::seq(steps.into_iter().chain([assign(&chosen, value)])));
        out.extend([
            allocate(&chosen),
            StmtKind::If(condition, then, Some(otherwise)).into(),
        ]);
        read(&chosen)
    }

    fn call(&mut self, callee: &PrimFunc, args: &[Arg], out: &mut Vec<Stmt>) -> Result<Expr> {
        // Each copy defines variables, buffers and blocks of its own.
        let callee = match &mut self.tables {
            Some(tables) => Substitution::fresh().func(&tables.take_from(callee)),
            None => Substitution::fresh().func(callee),
        };
        let (mut views, mut handles) = (Views::default(), Vec::new());
        for (param, arg) in callee.params.iter().zip(args) {
            match (param, arg) {
                (Param::Scalar(var), Arg::Value(value))
                    if can_substitute(var, value, &callee.body) =>
                {
                    views.sizes.set_var(var, value);
                }
                (Param::Scalar(var), Arg::Value(value))
                    if var.dtype() == Scalar::Handle && !value.reads_memory() =>
                {
                    handles.push((var, value));
                }
                (Param::Scalar(var), Arg::Value(value)) => {
                    out.push(Stmt::bind(var.clone(), value.clone()))
                }
                (Param::Buffer { buffer, .. }, Arg::Buffer(region)) => {
                    views.add(buffer, region, |var| callee.sizes.contains(var));
                }
                _ => {
                    return Err(error!(
                        Invalid,
                        "`{}` takes another kind of argument for `{}`",
                        callee.name,
                        param.name()
                    ));
                }
            }
        }
        // Without the body, whose leading assertions may not have run yet at this call.
        let mut analyzer = Analyzer::for_func(&self.caller.with_body(Stmt::empty()));
        views.check_shapes(&analyzer)?;
        let body = views.resolve(&callee.body, &mut analyzer, Indices::Checked);
        let (body, result) = without_returns(&body, callee.ret);
        out.append(&mut views.prelude);
        // Each handle is named just before the buffer that is declared on it.
        for stmt in body.as_slice() {
            let needed = handles.extract_if(.., |(var, _)| stmt.uses_var(var));
            out.extend(needed.map(|(var, value)| Stmt::bind(var.clone(), value.clone())));
            out.push(stmt.clone());
        }
        let needed = handles
            .into_iter()
            .filter(|(var, _)| result.as_ref().is_some_and(|result| result.uses_var(var)));
        out.extend(needed.map(|(var, value)| Stmt::bind(var.clone(), value.clone())));
        Ok(match (result, callee.ret) {
            // Arithmetic around a result wraps, which it would not around a bare loop variable.
            (Some(result), _) if result.is_index() => {
                let var = Var::data("result", result.dtype());
                out.push(Stmt::bind(var.clone(), result));
                var.into()
            }
            (result, ret) => result.unwrap_or_else(|| Expr::int(0, ret.unwrap_or(Scalar::I32))),
        })
    }
}

/// Whether `value` can be copied to each use of `param`, at no cost and with the same meaning.
fn can_substitute(param: &Var, value: &Expr, body: &Stmt) -> bool {
    if param.kind() == VarKind::Index {
        return value.is_index();
    }
    // Arithmetic on a parameter wraps, and would turn exact with an index in its place.
    let is_arithmetic = |node: &Expr| match node.kind() {
        ExprKind::Binary(op, ..) => {
            op.is_arithmetic() && node.scalar().is_int() && node.uses_var(param)
        }
        _ => false,
    };
    let is_atom = value.as_var().is_some() || value.as_number().is_some();
    is_atom && !(value.is_index() && body.any_expr(|expr| expr.any(is_arithmetic)))
}

/// `steps` and then `value` as one expression, if the steps only define variables.
fn as_expression(steps: &[Stmt], value: Expr) -> Option<Expr> {
    steps
        .iter()
        .try_rfold(value, |body, step| match step.kind() {
            StmtKind::Let(var, value) => Some(Expr::let_in(var.clone(), value.clone(), body)),
            _ => None,
        })
}

/// Numbers the blocks of `body` that are not in `original`, where their names are not unique.
fn number_clashing_blocks(body: &Stmt, original: &Stmt) -> Stmt {
    let mut own: FxHashSet<BlockId> = FxHashSet::default();
    original.visit(|stmt| own.extend(stmt.as_block().map(|block| block.id)));
    let mut counts: FxHashMap<&str, usize> = FxHashMap::default();
    body.visit(|stmt| {
        if let Some(block) = stmt.as_block().filter(|block| !block.name.is_empty()) {
            *counts.entry(&block.name).or_default() += 1;
        }
    });
    let mut last: FxHashMap<String, usize> = FxHashMap::default();
    rename_blocks(body, &mut |block| {
        counts
            .get(&*block.name)
            .filter(|&&count| count > 1 && !own.contains(&block.id))?;
        let number = last.entry(block.name.clone()).or_default();
        let mut names = std::iter::repeat_with(|| {
            *number += 1;
            format!("{}_{number}", block.name)
        });
        names.find(|name| !counts.contains_key(&**name))
    })
}

fn rename_blocks(stmt: &Stmt, rename: &mut dyn FnMut(&Block) -> Option<String>) -> Stmt {
    let renamed = stmt.as_block().and_then(|block| {
        Some(
            updated!(Block {
                name: rename(block)?,
                ..block.clone()
            })
            .into(),
        )
    });
    renamed
        .as_ref()
        .unwrap_or(stmt)
        .map_children(|child| rename_blocks(child, rename))
}

/// Gives each of `flags` to every function that one which has it may call.
pub(crate) fn pass_flags_down(module: &Module, flags: &[&str]) -> Module {
    let mut flagged = module.clone();
    for &flag in flags.iter().filter(|_| module.funcs.len() > 1) {
        let owners = (0..module.funcs.len()).filter(|&at| module.funcs[at].has_flag(flag));
        let reached = CallGraph::of(module).reachable(owners.collect());
        for (func, _) in (flagged.funcs.iter_mut().zip(reached)).filter(|(_, reached)| *reached) {
            func.attrs.insert(flag.into(), true.into());
        }
    }
    flagged
}
