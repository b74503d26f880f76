//! The type checker, which turns `syn` trees into IR.
//!
//! A [`Checker`] evaluates a function's body symbolically: an expression gives a [`Value`], and
//! whatever must happen first is appended to the current list of statements. It does so twice. The
//! first run only gathers constraints on the types of literals; the second knows every type.

mod adapters;
mod array;
mod assigned;
mod attributes;
mod axes;
mod binding;
mod bits;
mod block;
mod boundary;
mod branch;
mod builtin;
mod call;
mod combinators;
mod complex;
mod compute;
mod derived;
mod dispatch;
mod elements;
mod erfc;
mod expand;
mod expr;
mod facts;
mod generics;
mod held;
mod helper;
mod hoist;
mod impls;
mod indexing;
mod infer;
mod keeper;
mod layout;
mod lessons;
mod library;
mod lines;
mod literal;
mod loops;
mod mapping;
mod method;
mod moves;
mod operator;
mod option;
mod ordering;
mod outer;
mod overruns;
mod parameters;
mod parts;
mod path;
mod pattern;
mod ping_pong;
mod program;
mod range;
mod record;
mod reduce;
mod refutable;
mod returns;
mod scope;
mod search;
mod sequence;
mod shape;
mod signature;
mod standard;
mod stmt;
mod stream;
mod swap;
mod tables;
mod traits;
mod types;
mod unknown;
mod unsigned;
mod value;
mod vectors;
mod view;
mod visit;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::bounds::Bounds;
use super::diagnostic::{At, Checked, Diagnostic, advise, refuse};
use super::rules::LetKinds;
use crate::ext::*;
use crate::ir::{Buffer, Expr, PrimFunc, Scalar, Stmt, StmtKind, Var};
use crate::syntax::names::{Names, Verbatim};
pub use boundary::{Boundary, Flattened};
use infer::{Class, Inference, Ty};
pub(super) use parameters::rank_of;
pub use program::Program;
pub(super) use program::{Origin, check};

use value::{Operand, Typed, Value};
use view::View;

/// The state of one run over one function.
struct Checker<'a, 's> {
    items: &'a mut program::Items<'s>,
    memo: &'a mut Memo,
    /// The type of sizes, and of integer literals that nothing else decides.
    index_type: Scalar,
    /// What each of the function's type parameters stands for.
    type_args: Vec<(String, Scalar)>,
    type_params: Vec<crate::ir::TypeParam>,
    result: Option<Ty>,
    /// The outputs that take a result which is no number, and its type.
    results: Option<(Value, shape::Shape)>,
    scope: scope::Scope,
    /// The expanded helper that the syntax in hand is written in, if any.
    frame: Option<Rc<expand::Frame>>,
    /// Where `return` leads, unless that is out of the function.
    returns: Option<returns::Returns>,
    /// Whether a `#[strict]` helper has been expanded.
    is_strict: bool,
    tables: tables::Tables,

    /// A token of the syntax in hand, on whose line is what that emits.
    span: Option<proc_macro2::Span>,
    /// The statements so far of the innermost body.
    out: Vec<Stmt>,
    /// The block that `out` is directly inside, if any.
    header: Option<block::Header>,
    /// The loops that `break` and `continue` can reach, outermost first.
    loops: Vec<loops::Exits>,
    /// The `compute` whose closure is being evaluated.
    formula: Option<compute::Formula>,
    /// Each reduction so far, by the expression that stands for its result.
    reductions: FxHashMap<Expr, reduce::Pending>,
    block_names: Names<Verbatim>,
    /// What is being assigned or defined, which names the blocks of its reductions.
    subject: String,
    in_branch: bool,
    /// Whether constant indices, dimensions and races are left for lowering to check.
    defers_checks: bool,
    /// Whether arithmetic wraps in the ends of ranges, as it does outside the long form.
    wraps_ranges: bool,
    /// Whether there is no place for statements, as in a shape.
    in_pure: bool,
    /// Whatever the innermost loop defines has a greater id.
    loop_start: u64,
    /// The ids of the iterators in variables that may have given some of their items.
    advanced: FxHashSet<u64>,
    /// What `max` and `min` have given, with the addresses of their calls.
    extremes: FxHashMap<Expr, usize>,
    /// The variables in scope that may stand for one buffer and then another.
    movables: Vec<Rc<moves::Movable>>,
    /// For each scope around the current point, an id below all that it defines.
    levels: Vec<u64>,
    /// Whether the run is ending at a choice between buffers.
    has_chosen_buffers: bool,

    lets: LetKinds,
    /// The index variables of `let`s, in terms of sizes and loop variables.
    index_formulas: FxHashMap<Var, Expr>,
    nonnegative: FxHashSet<Var>,
    /// What `len` has given.
    lengths: FxHashSet<Expr>,
    bounds: Bounds,
    /// The signature, from which the first facts follow.
    on_entry: Option<PrimFunc>,
    facts: Vec<facts::Fact>,
    unset: assigned::Unset,
    /// The variables that blocks assign. A block is no Rust, and a schedule decides when it runs.
    in_blocks: FxHashSet<Buffer>,
    block_depth: usize,
    /// The variables that are declared as the printer declares them.
    maybe_printed: FxHashSet<Buffer>,
    jumps_by_flags: bool,
    /// The last `&&` or `||`, and what is unset where it is false and where it is true.
    decided: Option<(Expr, [assigned::Unset; 2])>,
    /// The items of ranges over types that a loop variable cannot have, as casts of `i64` indices.
    narrow_loop_vars: FxHashMap<Expr, Expr>,
    /// The ids of the variables and buffers that statements define, which block headers cannot use.
    local: FxHashSet<u64>,
    /// The buffer that each matched one is a part of.
    aliases: FxHashMap<Buffer, Buffer>,
    /// The inputs and the immutable arrays.
    unchanging: FxHashSet<Buffer>,
    /// The parameters that see whole tuples or structs along their last dimension.
    whole_elements: FxHashSet<Buffer>,
    /// The addresses of the indexings that are about to be written through.
    written_places: FxHashSet<usize>,
    parallel_loops: Vec<(Var, syn::Attribute)>,
    /// How many writes there have been, for noticing those in the middle of an expression.
    writes: usize,
    depth: usize,
    steps: usize,
}

/// What the first run hands to the second. Both know a piece of syntax by its address.
#[derive(Default)]
struct Memo {
    types: Inference,
    /// Whether the function is no Rust, since it treats sizes as `i64`s. Its lengths then are.
    has_signed_sizes: bool,
    /// The expressions within each macro call and attribute.
    arguments: FxHashMap<usize, Rc<[syn::Expr]>>,
    /// The language's own methods, by the addresses of a call and of the method.
    placed: FxHashMap<(usize, usize), Rc<super::Function>>,
    /// The length of each `from_fn`.
    lengths: FxHashMap<usize, mapping::Length>,
    callables: FxHashMap<usize, Rc<syn::Expr>>,
    /// The expressions that stand for some statements.
    rewritten: FxHashMap<usize, Rc<syn::Expr>>,
    /// The types that are written for the results of closures and helpers.
    results: FxHashMap<usize, Rc<syn::Type>>,
    /// By the addresses of a call and of the body that it calls.
    expansions: FxHashMap<(usize, usize), Rc<expand::Expansion>>,
}

fn address<T>(node: &T) -> usize {
    std::ptr::from_ref(node).addr()
}

/// An id that every later variable and buffer exceeds.
fn now() -> u64 {
    Var::index("").id()
}

/// The name that an identifier spells, without any `r#`.
pub(super) fn name_of(ident: &syn::Ident) -> String {
    syn::ext::IdentExt::unraw(ident).to_string()
}

/// `expr` without the parentheses around it, visible or left by `macro_rules!`.
pub(super) fn bare(mut expr: &syn::Expr) -> &syn::Expr {
    while let syn::Expr::Paren(syn::ExprParen { expr: inner, .. })
    | syn::Expr::Group(syn::ExprGroup { expr: inner, .. }) = expr
    {
        expr = inner;
    }
    expr
}

fn counted(count: usize, singular: &str, plural: &str) -> String {
    format!("{count} {}", if count == 1 { singular } else { plural })
}

impl Checker<'_, '_> {
    fn emit(&mut self, stmt: impl Into<Stmt>) {
        let stmt = stmt.into().at_line(self.line());
        for stmt in stmt.as_slice() {
            if let StmtKind::Assert(check) = stmt.kind() {
                self.facts.push(facts::Fact::Holds(check.cond.clone()));
                if check.cond.as_bool() == Some(false) {
                    self.unset.clear();
                }
            }
            self.local.extend(match stmt.kind() {
                StmtKind::Let(var, _) => Some(var.id()),
                StmtKind::Alloc(buffer) | StmtKind::DeclBuffer(buffer, _) => Some(buffer.id()),
                _ => None,
            });
        }
        self.out.extend_from_slice(stmt.as_slice());
    }

    /// Runs `evaluate` in a scope of its own, and gives the statements that it emits.
    fn capture<T>(
        &mut self,
        evaluate: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<(Vec<Stmt>, T)> {
        let (outer, header, mark) = (
            std::mem::take(&mut self.out),
            self.header.take(),
            self.scope.mark(),
        );
        let (facts, loop_start, span) = (self.facts.len(), self.loop_start, self.span);
        let movables = self.movables.len();
        self.levels.push(now());
        let result = evaluate(self);
        self.levels.pop();
        self.movables.truncate(movables);
        (self.loop_start, self.span) = (loop_start, span);
        self.facts.truncate(facts);
        self.scope.release(mark);
        self.header = header;
        Ok((std::mem::replace(&mut self.out, outer), result?))
    }

    /// The comma-separated expressions in the `tokens` of a macro call or an attribute.
    fn arguments_in(&mut self, tokens: &proc_macro2::TokenStream) -> Checked<Rc<[syn::Expr]>> {
        use syn::parse::Parser;
        if let Some(parsed) = self.memo.arguments.get(&address(tokens)) {
            return Ok(parsed.clone());
        }
        let list = syn::punctuated::Punctuated::<_, syn::Token![,]>::parse_terminated;
        let parsed: Rc<[syn::Expr]> = list.parse2(tokens.clone())?.into_iter().collect();
        self.memo.arguments.insert(address(tokens), parsed.clone());
        Ok(parsed)
    }
}
