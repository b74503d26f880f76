//! Blocks, and what their headers declare.

use syn::{Local, Pat};

use super::attributes::{self, LAYOUT, find};
use super::binding::split_type;
use super::{At, Checked, Checker, Value, View, advise, bare, name_of, now, refuse};
use crate::analysis::infer_regions;
use crate::ext::*;
use crate::ir::{
    Axis, AxisKind, Block, BlockId, Buffer, Expr, MatchBuffer, Range, Region, Rewriter, Stmt,
    StmtKind, Substitution, Var, VarKind,
};

/// The parts of a block so far, but for its body.
pub(super) struct Header {
    block: Block,
    reads: Option<Vec<Region>>,
    writes: Option<Vec<Region>>,
    /// False for the root block of a function, unless it is written out.
    is_written: bool,
    /// The block that takes its place, if that turns out to be the function's only statement.
    written_root: Option<BlockId>,
    /// Whatever is defined inside the block has a greater id.
    start: u64,
}

impl Header {
    /// The block around `stmts`, among which are its allocations.
    fn finish(self, stmts: Vec<Stmt>, is_root: bool) -> Block {
        let mut block = self.block;
        let mut allocs = block.allocs.iter().peekable();
        let mut is_in_header = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(buffer) if allocs.next_if_eq(&buffer).is_some());
        block.body = Stmt::seq(stmts.into_iter().filter(|stmt| !is_in_header(stmt)));
        let needs_inference = !is_root && (self.reads.is_none() || self.writes.is_none());
        let (reads, writes) = if needs_inference {
            infer_regions(&block)
        } else {
            Default::default()
        };
        (block.reads, block.writes) = (self.reads.unwrap_or(reads), self.writes.unwrap_or(writes));
        block
    }
}

impl Checker<'_, '_> {
    fn with_header<T>(
        &mut self,
        name: &str,
        is_written: bool,
        body: impl FnOnce(&mut Self) -> Checked<T>,
    ) -> Checked<(Header, Vec<Stmt>, T)> {
        let block = Block::new(name, Stmt::empty());
        let (stmts, (header, result)) = self.capture(|this| {
            this.header = Some(Header {
                block,
                reads: None,
                writes: None,
                is_written,
                written_root: None,
                start: now(),
            });
            let result = body(this)?;
            Ok((
                this.header
                    .take()
                    .expect("nested bodies put the header back"),
                result,
            ))
        })?;
        Ok((header, stmts, result))
    }

    /// The body of a function: inside a root block, if it has any blocks.
    pub(super) fn root_block(
        &mut self,
        body: impl FnOnce(&mut Self) -> Checked<()>,
    ) -> Checked<Stmt> {
        let (header, stmts, ()) = self.with_header(Block::ROOT, false, body)?;
        let body = Stmt::seq(stmts.clone());
        Ok(match body.as_block() {
            Some(root) if header.written_root == Some(root.id) => body,
            _ if body.holds_block() => header.finish(stmts, true).into(),
            _ => body,
        })
    }

    /// `'name: { … }` or `#[block] { … }`.
    pub(super) fn named_block(&mut self, expr: &syn::ExprBlock) -> Checked<Value> {
        attributes::allow(&expr.attrs, &["block", "attr", "root"], "a block")?;
        let name = match (find(&expr.attrs, "block"), &expr.label) {
            (
                Some(
                    attr @ syn::Attribute {
                        meta: syn::Meta::List(_),
                        ..
                    },
                ),
                _,
            ) => attr.parse_args::<syn::LitStr>()?.value(),
            (_, label) => label
                .as_ref()
                .map(|label| name_of(&label.name.ident))
                .unwrap_or_default(),
        };
        let is_root = (name == Block::ROOT || find(&expr.attrs, "root").is_some())
            && self.out.is_empty()
            && self.header.as_ref().is_some_and(|outer| !outer.is_written);
        let in_branch = self.in_branch;
        self.block_depth += 1;
        let (mut header, stmts, value) =
            self.with_header(&name, true, |this| this.unit_body(&expr.block))?;
        self.in_branch = in_branch;
        self.block_depth -= 1;
        header.block.attrs = attributes::annotations(&expr.attrs)?;
        let may_be_skipped = header.block.predicate.is_some();
        let block = header.finish(stmts, is_root);
        if let Some(outer) = self.header.as_mut().filter(|_| is_root) {
            outer.written_root = Some(block.id);
        }
        self.emit(block);
        Ok(if may_be_skipped { Value::UNIT } else { value })
    }

    fn written_header(&mut self, what: &str, at: At) -> Checked<&mut Header> {
        let outside = || {
            refuse(at, format!("`{what}` belongs directly inside a block"))
                .help("put it in `'name: { … }`")
        };
        self.header
            .as_mut()
            .filter(|header| header.is_written)
            .ok_or_else(outside)
    }

    /// Whether `expr` has the same value at the start of the current block as it has here.
    fn suits_header(&self, expr: &Expr) -> bool {
        self.header.as_ref().is_some_and(|header| {
            let is_too_late = |var: &Var| var.id() > header.start && self.local.contains(&var.id());
            (!expr.reads_memory() || header.block.allocs.len() == self.out.len())
                && !expr.free_vars().iter().any(is_too_late)
        })
    }

    /// `expr` in terms of what is outside the current block.
    fn outside(&mut self, what: &str, expr: &Expr, at: At) -> Checked<Expr> {
        let axes = &self.written_header(what, at)?.block.axes;
        let mut values: Substitution = axes
            .iter()
            .map(|axis| (axis.var.clone(), axis.value.clone()))
            .collect();
        match self.suits_header(expr) {
            true => Ok(values.expr(expr)),
            false => advise(
                at,
                format!("`{what}` cannot depend on the statements of its own block"),
                "move them above the block",
            ),
        }
    }

    /// Allocates `buffer`: with the block that this is directly inside, if its shape is known there.
    pub(super) fn allocate(&mut self, buffer: &Buffer) {
        let suits_header = buffer
            .layout_exprs()
            .all(|extent| self.suits_header(extent));
        match &mut self.header {
            Some(header) if suits_header => {
                header.block.allocs.push(buffer.clone());
                self.out.push(StmtKind::Alloc(buffer.clone()).into());
            }
            _ => self.emit(StmtKind::Alloc(buffer.clone())),
        }
    }

    /// Handles `let v = spatial(…)` and `let (v, k) = (spatial(…), reduce(…))`, and says if it did.
    pub(super) fn axes(&mut self, local: &Local, init: &syn::Expr) -> Checked<bool> {
        let pairs: Vec<(&Pat, &syn::Expr)> = match (&local.pat, bare(init)) {
            (Pat::Tuple(names), syn::Expr::Tuple(calls))
                if names.elems.len() == calls.elems.len() =>
            {
                names.elems.iter().zip(&calls.elems).collect()
            }
            (name, call) => vec![(name, call)],
        };
        let axis_call = |(pattern, call)| {
            let (name, call) = self.builtin_call(call)?;
            Some((pattern, AxisKind::from_name(&name)?, call))
        };
        let Some(calls) = pairs
            .into_iter()
            .map(axis_call)
            .collect::<Option<Vec<_>>>()
            .filter(|calls| !calls.is_empty())
        else {
            return Ok(false);
        };
        attributes::allow(&local.attrs, &[], "an axis")?;
        let axes: Vec<Axis> = calls
            .into_iter()
            .map(|(pattern, kind, call)| self.axis(pattern, kind, call))
            .collect::<Checked<_>>()?;
        for axis in axes {
            self.enter(&vec![(axis.var.clone(), axis.domain.clone())]);
            self.scope
                .define(axis.var.name().into(), super::Typed::size(&axis.var).into());
            self.written_header(axis.kind.name(), init)?
                .block
                .axes
                .push(axis);
        }
        Ok(true)
    }

    fn axis(&mut self, pattern: &Pat, kind: AxisKind, call: &syn::ExprCall) -> Checked<Axis> {
        let usage = || format!("write `let v = {kind}(extent, i);`");
        let (name, ty) = match split_type(pattern) {
            (Pat::Ident(name), ty) if name.mutability.is_none() => (name_of(&name.ident), ty),
            (Pat::Wild(_), ty) => ("_".into(), ty),
            _ => return advise(pattern, "an axis needs a plain name", usage()),
        };
        let [domain, bound] = call.args.iter().collect::<Vec<_>>()[..] else {
            return advise(call, "an axis has an extent and a value", usage());
        };
        let value = self.pure(bound, |this| this.integer(bound, "an axis"))?;
        let own = self.settled(value.ty);
        // A header is no part of Rust.
        let wraps_ranges = std::mem::take(&mut self.wraps_ranges);
        let written = self.eval(domain)?;
        self.wraps_ranges = wraps_ranges;
        let domain = match written {
            Value::Sequence(ref items) if let Some(range) = items.as_range() => range.clone(),
            extent => {
                let extent = self.integer_in(
                    &super::Operand {
                        value: extent,
                        at: domain,
                    },
                    "an extent",
                )?;
                self.memo.types.unify(extent.ty, value.ty);
                Range::up_to(extent.expr)
            }
        };
        let ty = ty
            .map(|ty| self.number_type(ty))
            .transpose()?
            .unwrap_or(super::sequence::counter_type(own));
        Ok(Axis {
            var: Var::new(name, ty, VarKind::Index),
            kind,
            domain,
            value: self.outside(kind.name(), &value.expr, bound)?,
        })
    }

    /// `guard(condition)`.
    pub(super) fn guard(&mut self, condition: &syn::Expr, at: At) -> Checked<()> {
        let holds = self.pure(condition, |this| this.condition(condition).map(Into::into))?;
        let holds = self.outside("guard", &holds.expr, at)?;
        let predicate = &mut self.written_header("guard", at)?.block.predicate;
        *predicate = Some(Expr::all(predicate.take().into_iter().chain([holds])));
        self.in_branch = true;
        Ok(())
    }

    /// `reads(…)` or `writes(…)`.
    pub(super) fn hint(&mut self, name: &str, call: &syn::ExprCall) -> Checked<()> {
        let mut regions = Vec::new();
        for arg in &call.args {
            regions.push(self.place(arg)?.region());
        }
        let header = self.written_header(name, call)?;
        let hints = if name == "reads" {
            &mut header.reads
        } else {
            &mut header.writes
        };
        hints.get_or_insert_default().extend(regions);
        Ok(())
    }

    /// `init(|| …)`.
    pub(super) fn init(&mut self, closure: &syn::Expr, at: At) -> Checked<()> {
        let body = match bare(closure) {
            syn::Expr::Closure(closure) if closure.inputs.is_empty() => &closure.body,
            _ => {
                return advise(
                    closure,
                    "`init` takes a closure with no parameters",
                    "write `init(|| c[[vi, vj]] = 0.0);`",
                );
            }
        };
        let (stmts, ()) =
            self.capture(|this| this.eval(body).and_then(|value| this.discard(value, body)))?;
        match self
            .written_header("init", at)?
            .block
            .init
            .replace(Stmt::seq(stmts))
        {
            Some(_) => advise(
                at,
                "the block already has an `init`",
                "put both in one closure",
            ),
            None => Ok(()),
        }
    }

    /// Whether `let name = &…;` can be a matched buffer of the current block. Any other borrow is
    /// written out at each use.
    pub(super) fn can_match(&self, view: &View, init: &syn::Expr) -> bool {
        let Some(header) = self.header.as_ref().filter(|header| header.is_written) else {
            return false;
        };
        let is_too_late = view.buffer.id() > header.start && self.local.contains(&view.buffer.id());
        let is_known =
            |range: &Range| self.suits_header(&range.min) && self.suits_header(&range.extent);
        matches!(bare(init), syn::Expr::Reference(_))
            && !is_too_late
            && view.remap.is_none()
            && view.region().ranges.iter().all(is_known)
    }

    pub(super) fn match_buffer(
        &mut self,
        local: &Local,
        name: &syn::Ident,
        source: &View,
    ) -> Checked<()> {
        attributes::allow(
            &local.attrs,
            &[LAYOUT, &["sizes"]].concat(),
            "a matched buffer",
        )?;
        if let Some(attr) = find(&local.attrs, "sizes") {
            for (ident, ty) in attr.parse_args_with(sizes)? {
                let ty = ty
                    .as_ref()
                    .map_or(Ok(self.index_type), attributes::index_type)?;
                self.size(&ident, &name_of(&ident), ty);
            }
        }
        let stated = split_type(&local.pat)
            .1
            .map(|ty| self.buffer_type(ty))
            .transpose()?
            .flatten();
        let (elem, shape) = stated.map_or((source.buffer.elem, None), |ty| (ty.elem, ty.shape));
        let buffer = Buffer::new(name_of(name), elem, shape.unwrap_or_else(|| source.shape()));
        let buffer = self.laid_out(
            buffer.with(|info| info.scope = source.buffer.scope),
            &local.attrs,
        )?;
        self.aliases
            .insert(buffer.clone(), self.storage_of(&source.buffer));
        let view = View {
            read_only: source.read_only,
            ..View::whole(buffer.clone(), source.ty)
        };
        self.scope.define(name_of(name), Value::Reference(view));
        self.written_header("let", name)?
            .block
            .matches
            .push(MatchBuffer {
                buffer,
                source: source.region(),
            });
        Ok(())
    }

    /// The buffer whose memory `buffer` uses.
    pub(super) fn storage_of(&self, buffer: &Buffer) -> Buffer {
        self.aliases.get(buffer).unwrap_or(buffer).clone()
    }
}

/// `n, stride: i32, …`.
fn sizes(input: syn::parse::ParseStream) -> syn::Result<Vec<(syn::Ident, Option<syn::Ident>)>> {
    let size = |input: syn::parse::ParseStream| {
        let (name, colon) = (input.parse()?, input.parse::<Option<syn::Token![:]>>()?);
        Ok((name, colon.map(|_| input.parse()).transpose()?))
    };
    Ok(input
        .parse_terminated(size, syn::Token![,])?
        .into_iter()
        .collect())
}
