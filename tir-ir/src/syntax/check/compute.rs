//! `compute`, and the other ways to make a buffer.

use syn::Attribute;

use super::attributes::find;
use super::binding::pattern_name;
use super::hoist::Hoister;
use super::sequence::{callable, counter_type};
use super::shape::Shape;
use super::value::{Callable, within_lets};
use super::{At, Checked, Checker, Class, Operand, Typed, Value, View, advise, bare, counted, now};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Scalar, Stmt, StmtKind, Var, VarKind};
use crate::syntax::stage::{Loops, stage};

/// The state of a `compute` while its closure is evaluated.
pub(super) struct Formula {
    /// The element being written, if its buffer exists already.
    element: Option<View>,
    reads_element: bool,
    /// Whether reductions wait to become stages of their own, rather than run where they stand.
    pub hoists: bool,
    /// Whatever the closure defines has a greater id.
    start: u64,
}

/// Where a `compute` puts its values.
enum Target<'a> {
    Existing(&'a View),
    New {
        shape: Vec<Expr>,
        attrs: &'a [Attribute],
        elem: Option<Scalar>,
    },
}

impl Checker<'_, '_> {
    /// `alloc(…)`, `decl_buffer(…)` or `compute(…)` with the attributes of its `let`, if `expr` is one.
    pub(super) fn declared_buffer(
        &mut self,
        expr: &syn::Expr,
        attrs: &[Attribute],
    ) -> Checked<Option<View>> {
        match self.builtin_call(expr) {
            Some((name, call)) if ["alloc", "decl_buffer", "compute"].contains(&name.as_str()) => {
                self.new_buffer(&name, call, attrs).map(Some)
            }
            _ => Ok(None),
        }
    }

    pub(super) fn new_buffer(
        &mut self,
        function: &str,
        call: &syn::ExprCall,
        attrs: &[Attribute],
    ) -> Checked<View> {
        let item = self.stated_item(call)?;
        let elem = self.stated_type(call)?.map(|ty| ty.scalar);
        let name = self.subject.clone();
        let (handle, shape) = match (function, &call.args.iter().collect::<Vec<_>>()[..]) {
            ("alloc", [shape]) if let Some(item) = &item => {
                let shape = self.shape(shape)?;
                return self.allocated(&name, item, &shape, attrs);
            }
            ("alloc", [shape]) => (None, self.shape(shape)?),
            ("decl_buffer", [handle, shape]) => (Some(self.handle(handle)?), self.shape(shape)?),
            ("compute", [shape, formula]) => {
                let shape = self
                    .shape(shape)?
                    .iter()
                    .map(|dim| self.frozen_extent(dim))
                    .collect();
                let formula = callable(&Operand {
                    value: self.eval(formula)?,
                    at: formula,
                })?;
                let view = self.compute(&name, Target::New { shape, attrs, elem }, &formula)?;
                if let Some(item) = &item {
                    self.expect_shape(
                        &Value::Place(view.element(vec![0; view.rank()])),
                        item,
                        call,
                    )?;
                }
                return Ok(view);
            }
            _ => {
                let usage = match function {
                    "alloc" => "alloc::<f32>([M, N])",
                    "compute" => "compute([M, N], |i, j| …)",
                    _ => "decl_buffer::<f32>(handle, [M, N])",
                };
                return advise(
                    call,
                    format!("`{function}` has the wrong number of arguments"),
                    format!("write `{usage}`"),
                );
            }
        };
        let known = elem.or(handle.as_ref().and_then(Expr::pointee));
        let ty = match (known, &super::builtin::stated_arguments(call)[..]) {
            (Some(elem), [syn::GenericArgument::Type(ty)]) => super::types::stated(ty, elem),
            (Some(elem), _) => elem.into(),
            (None, _) => self.unknown(&call.paren_token, Class::Element),
        };
        let buffer = Buffer::new(name, self.scalar_of(ty), shape);
        let buffer = self.laid_out(buffer, attrs)?;
        match handle {
            Some(handle) => self.emit(StmtKind::DeclBuffer(buffer.clone(), handle)),
            None if find(attrs, "statement").is_some() => {
                self.emit(StmtKind::Alloc(buffer.clone()))
            }
            None => self.allocate(&buffer),
        }
        Ok(View::whole(buffer, ty))
    }

    fn frozen_extent(&mut self, dim: &Expr) -> Expr {
        let dim = self.without_lets(dim);
        let dim = if dim.reads_memory() {
            self.freeze(&dim)
        } else {
            dim
        };
        dim.cast(counter_type(dim.scalar()))
    }

    /// `[M, N]`.
    fn shape(&mut self, expr: &syn::Expr) -> Checked<Vec<Expr>> {
        let syn::Expr::Array(dims) = bare(expr) else {
            return advise(
                expr,
                "expected a shape",
                "write the dimensions in brackets, as in `[M, N]`",
            );
        };
        let mut shape = Vec::new();
        for dim in self.operands(&dims.elems)? {
            let extent = self.integer_in(&dim, "a dimension")?;
            self.settled(extent.ty);
            shape.push(self.possible_length(extent.expr, dim.at)?);
        }
        Ok(shape)
    }

    /// `view.compute(formula)`.
    pub(super) fn compute_into(
        &mut self,
        view: &View,
        place: At,
        formula: &Operand,
    ) -> Checked<()> {
        self.check_writable(view, place)?;
        let view = self.frozen(view);
        self.compute(
            &view.buffer.name,
            Target::Existing(&view),
            &callable(formula)?,
        )
        .map(drop)
    }

    /// Loops over `shape`, with the names that `formula` gives its indices.
    pub(super) fn loops_over(
        &mut self,
        shape: &[Expr],
        formula: Option<&Callable>,
    ) -> Checked<Loops> {
        let mut names: Vec<String> = (0..shape.len()).map(|axis| format!("i{axis}")).collect();
        if let Some(syn::Expr::Closure(closure)) = formula.map(|formula| &*formula.syntax) {
            if closure.inputs.len() != shape.len() {
                let (has, takes) = (
                    counted(shape.len(), "dimension", "dimensions"),
                    counted(closure.inputs.len(), "index", "indices"),
                );
                let example: Vec<String> =
                    ('i'..='z').take(shape.len()).map(String::from).collect();
                let (open, inputs, close) = (closure.or1_token, &closure.inputs, closure.or2_token);
                let message = format!("the buffer has {has}, but the closure takes {takes}");
                return advise(
                    quote::quote!(#open #inputs #close),
                    message,
                    format!("write `|{}| …`", example.join(", ")),
                );
            }
            names = names
                .into_iter()
                .zip(&closure.inputs)
                .map(|(default, input)| pattern_name(input).unwrap_or(default))
                .collect();
        }
        let counter = |(name, dim): (String, &Expr)| {
            (
                Var::new(name, counter_type(dim.scalar()), VarKind::Index).at_line(self.line()),
                Range::up_to(dim),
            )
        };
        let loops: Loops = names.into_iter().zip(shape).map(counter).collect();
        self.nonnegative
            .extend(loops.iter().map(|(var, _)| var.clone()));
        Ok(loops)
    }

    fn compute(&mut self, name: &str, target: Target, formula: &Callable) -> Checked<View> {
        if self.formula.is_some() {
            return advise(
                &*formula.syntax,
                "one `compute` cannot be inside another",
                "compute the inner buffer first, with `let`",
            );
        }
        let (start, names) = (now(), self.block_names.mark());
        let (shape, existing) = match &target {
            Target::Existing(view) => (view.shape(), Some(*view)),
            Target::New { shape, .. } => (shape.clone(), None),
        };
        let loops = self.loops_over(&shape, Some(formula))?;
        let element = existing.map(|view| view.element(loops.iter().map(|(var, _)| var)));
        let state = |hoists| Formula {
            element: element.clone(),
            reads_element: false,
            hoists,
            start,
        };
        self.subject = name.into();

        let (stmts, value, reads_target) = self.evaluate_formula(formula, &loops, state(true))?;
        let view = self.target_view(name, target, &value, formula)?;
        let number = match &value {
            Value::Scalar(value) => within_lets(&stmts, &value.expr),
            _ => None,
        };
        let hoisted = number.and_then(|value| {
            Hoister::new(
                &self.reductions,
                &mut self.block_names,
                name,
                start,
                loops.clone(),
            )
            .stages(&view, &value, reads_target)
        });
        if let Some((temporaries, stages)) = hoisted {
            temporaries.iter().for_each(|buffer| self.allocate(buffer));
            self.emit(Stmt::seq(stages));
            return Ok(view);
        }

        // The closure has statements, or reductions whose loops vary: one block does it all.
        self.block_names.release(names);
        let name = self.block_names.claim(name);
        let (mut stmts, value, _) = self.evaluate_formula(formula, &loops, state(false))?;
        let (stores, ()) = self.capture(|this| {
            let element = view.element(loops.iter().map(|(var, _)| var));
            this.initialise(&element.contents(), value);
            Ok(())
        })?;
        stmts.extend(stores);
        self.emit(stage(&name, &loops, &[], None, Stmt::seq(stmts)));
        Ok(view)
    }

    /// The statements and the value of `formula`, and whether it reads the element that it defines.
    fn evaluate_formula(
        &mut self,
        formula: &Callable,
        loops: &Loops,
        state: Formula,
    ) -> Checked<(Vec<Stmt>, Value, bool)> {
        let at = result_of(formula);
        let indices = loops
            .iter()
            .map(|(var, _)| Operand {
                value: Typed::size(var).into(),
                at,
            })
            .collect();
        self.formula = Some(state);
        let (stmts, value) = self.capture(|this| {
            this.enter(loops);
            let value = this.invoke(formula, indices)?;
            let (value, _) = this.element_value(value, "a buffer", at)?;
            // Every field is computed before any is written.
            Ok(if value.is_compound() {
                this.evaluated(value)
            } else {
                value
            })
        })?;
        let reads_element = self.formula.take().is_some_and(|state| state.reads_element);
        Ok((stmts, value, reads_element))
    }

    fn target_view(
        &mut self,
        name: &str,
        target: Target,
        value: &Value,
        formula: &Callable,
    ) -> Checked<View> {
        let at = result_of(formula);
        let value = match (value, &target) {
            (_, Target::Existing(view)) if view.elements.is_some() || value.is_composite() => {
                self.expect_shape(value, &view.item_shape(), at)?;
                return Ok(View::clone(view));
            }
            (
                _,
                Target::New {
                    shape,
                    attrs,
                    elem: None,
                },
            ) if let Some(item) = Shape::of(value).filter(|_| value.is_composite()) => {
                return self.allocated(name, &item, shape, attrs);
            }
            _ => &self.scalar_in(value.clone(), at)?,
        };
        match target {
            Target::Existing(view) => self.expect(value, view.ty, at).map(|()| view.clone()),
            Target::New { shape, attrs, elem } => {
                elem.map(|elem| self.expect(value, elem, at)).transpose()?;
                let buffer = Buffer::scratch(name, self.scalar_of(value.ty), shape);
                let buffer = self.laid_out(buffer, attrs)?;
                self.allocate(&buffer);
                Ok(View::whole(buffer, value.ty))
            }
        }
    }

    /// Refuses to read the target of a `compute` anywhere but at the element being written.
    pub(super) fn check_read_in_formula(&mut self, view: &View, at: At) -> Checked<()> {
        let Some(element) = self
            .formula
            .as_ref()
            .and_then(|formula| formula.element.as_ref())
        else {
            return Ok(());
        };
        if self.storage_of(&view.buffer) != self.storage_of(&element.buffer) {
            return Ok(());
        }
        if view.region() != element.region() {
            let message = format!(
                "`compute` reads `{}`, which it writes, at another element",
                view.buffer.name
            );
            return advise(
                at,
                message,
                "compute what it needs into a temporary first, or use `for` loops, which run in order",
            );
        }
        self.formula
            .iter_mut()
            .for_each(|formula| formula.reads_element = true);
        Ok(())
    }

    pub(super) fn check_write_in_formula(&self, view: &View, at: At) -> Checked<()> {
        match &self.formula {
            Some(formula) if view.buffer.id() < formula.start => {
                let message = format!(
                    "the closure of `compute` cannot write to `{}`",
                    view.buffer.name
                );
                advise(
                    at,
                    message,
                    "have it give the element's value, or use `for` loops",
                )
            }
            _ => Ok(()),
        }
    }
}

/// The tokens that give the result of `function`.
pub(super) fn result_of(function: &Callable) -> At<'_> {
    match &*function.syntax {
        syn::Expr::Closure(closure) => match &*closure.body {
            syn::Expr::Block(body) if let Some(last) = body.block.stmts.last() => last,
            body => body,
        },
        path => path,
    }
}
