//! Variables that name one buffer and then another, as the two of a ping-pong do.
//!
//! ```text
//! for t in 0..steps {               for t in 0..steps {
//!     step(&a, &mut b);        =>       if which == 0 { step(&A, &mut B); which = 1; }
//!     swap(&mut a, &mut b);             else { step(&B, &mut A); which = 0; }
//! }                                 }
//! ```
//!
//! Nothing is copied, and every access still names its buffer. An *arrangement* says which view each such
//! variable stands for. The checker knows those that are possible at each point, and where there are
//! several, it evaluates the rest of the statements once for each. A view that no finite list could
//! hold, as that of `rest = &rest[4..]`, *slides*: its indices are variables.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};

use super::assigned::{Doubt, Unset};
use super::signature::identifiers;
use super::stream::{get, set};
use super::view::Pick;
use super::{At, Checked, Checker, Value, View, address, advise, bare, name_of, now, refuse};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Scalar};

/// A variable that has stood for this many views slides.
const MOST_VIEWS: usize = 8;

/// What happens to a variable.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub(super) enum Role {
    /// Its elements are swapped in a loop: see `ping_pong`.
    Lent,
    Moves,
    Slides,
}

pub(super) struct Movable {
    id: u64,
    name: String,
    /// Whether it is a `Vec` or an array, and not a reference.
    pub is_owner: bool,
    pub role: Role,
    /// How many scopes are around it.
    pub level: usize,
    /// The position among `views` of the one that it stands for.
    which: Buffer,
    views: RefCell<Vec<View>>,
    /// If it slides, the start and the extent of each dimension.
    indices: Vec<[Buffer; 2]>,
}

/// For each variable's id, the position of its view, unless that is the first.
pub(super) type Arrangement = BTreeMap<u64, usize>;

impl Movable {
    fn position(&self, arrangement: &Arrangement) -> usize {
        arrangement.get(&self.id).copied().unwrap_or_default()
    }
}

impl Checker<'_, '_> {
    /// What the new `mut` variable `name` is in scope, if it starts as `value`.
    pub(super) fn movable(&mut self, name: &str, value: Value, at: At) -> Checked<Value> {
        match self.memo.types.lessons.moved.get(name) {
            Some(&role) if value.as_view().is_some_and(|it| it.rank() > 0) => {
                self.new_movable(name, &value, role, at).map(Value::Movable)
            }
            _ => Ok(value),
        }
    }

    pub(super) fn new_movable(
        &mut self,
        name: &str,
        value: &Value,
        role: Role,
        at: At,
    ) -> Checked<Rc<Movable>> {
        let view = value.as_view().ok_or_else(|| cannot_move(name, at))?;
        let is_owner = !matches!(value, Value::Reference(_));
        let slides = role == Role::Slides && !is_owner;
        let mut indices = Vec::new();
        for _ in view
            .as_region()
            .iter()
            .flat_map(|it| &it.picks)
            .filter(|_| slides)
        {
            indices.push(["start", "len"].map(|part| self.state(&format!("{name}_{part}"), 0)));
        }
        let variable = Rc::new(Movable {
            id: now(),
            name: name.into(),
            is_owner,
            role,
            level: self.levels.len(),
            which: self.state(&format!("{name}_which"), 0),
            views: RefCell::default(),
            indices,
        });
        let first = if slides {
            self.slid(&variable, view, at)?
        } else {
            view.clone()
        };
        variable.views.borrow_mut().push(first);
        if self.arrangements().is_empty() {
            self.unset.insert(Doubt::Arrangement(Arrangement::new()));
        }
        self.movables.push(variable.clone());
        Ok(variable)
    }

    /// Those that are possible here, of the variables that are still in scope.
    pub(super) fn arrangements(&self) -> BTreeSet<Arrangement> {
        self.arrangements_in(&self.unset)
    }

    pub(super) fn arrangements_in(&self, doubts: &Unset) -> BTreeSet<Arrangement> {
        let is_live = |(id, _): &(u64, usize)| self.movables.iter().any(|it| it.id == *id);
        let live = |doubt: &Doubt| match doubt {
            Doubt::Arrangement(all) => Some(all.clone().into_iter().filter(is_live).collect()),
            Doubt::Unset(_) => None,
        };
        doubts.iter().filter_map(live).collect()
    }

    pub(super) fn arrange(&mut self, possible: impl IntoIterator<Item = Arrangement>) {
        self.unset.retain(|doubt| matches!(doubt, Doubt::Unset(_)));
        self.unset
            .extend(possible.into_iter().map(Doubt::Arrangement));
    }

    /// What the variable whose value in scope is `value` stands for here.
    pub(super) fn resolved(&mut self, value: Value, at: At) -> Checked<Value> {
        let variable = match value {
            Value::Movable(variable) => variable,
            Value::Sequence(ref items) if let Some(cursor) = items.cursor() => {
                return Ok(self.rest_of(items, cursor));
            }
            other => return Ok(other),
        };
        let positions =
            BTreeSet::from_iter(self.arrangements().iter().map(|it| variable.position(it)));
        if positions.len() > 1 {
            return advise(
                at,
                format!(
                    "a kernel cannot tell here which buffer `{}` is",
                    variable.name
                ),
                "end the statement that may change it before this one starts",
            );
        }
        let view = variable.views.borrow()[positions.first().copied().unwrap_or_default()].clone();
        Ok(match variable.is_owner {
            true => Value::Place(view),
            false => Value::Reference(self.frozen(&view)),
        })
    }

    /// Whether `syntax` may use a variable whose view is not the same in every arrangement.
    pub(super) fn depends_on_arrangement(&self, syntax: At) -> bool {
        !self.movables.is_empty()
            && self.arrangements().len() > 1
            && identifiers([syntax]).iter().any(|name| {
                matches!(
                    self.scope.get(name),
                    Some(Value::Movable(_) | Value::Callable(_) | Value::Sequence(_))
                )
            })
    }

    /// Evaluates something once for each possible arrangement, under a test for that one.
    pub(super) fn in_each_arrangement(
        &mut self,
        at: At,
        evaluate: &dyn Fn(&mut Self) -> Checked<Value>,
    ) -> Checked<Value> {
        let mut others = self.arrangements();
        let Some(first) = others.pop_first().filter(|_| !others.is_empty()) else {
            return evaluate(self);
        };
        // It tests only as many variables as tell this one from the others.
        let (mut rivals, mut tests) = (others.clone(), Vec::new());
        for variable in &self.movables {
            let (own, count) = (variable.position(&first), rivals.len());
            rivals.retain(|rival| variable.position(rival) == own);
            tests.extend((rivals.len() < count).then(|| get(&variable.which).equals(own as i64)));
        }
        let advanced = self.advanced.clone();
        let then = self.arm(|this| {
            this.arrange([first]);
            evaluate(this)
        })?;
        let advanced = std::mem::replace(&mut self.advanced, advanced);
        let otherwise = self.arm(|this| {
            this.arrange(others);
            this.in_each_arrangement(at, evaluate)
        })?;
        self.advanced.extend(advanced);
        self.merge(Expr::all(tests), then, otherwise, at)
    }

    /// `stmt` and the statements that follow it, if an earlier run found that it chooses between buffers.
    ///
    /// ```text
    /// let v = if c { &a } else { &b }; rest   =>   if c { let v = &a; rest } else { let v = &b; rest }
    /// ```
    pub(super) fn in_each_branch(
        &mut self,
        stmt: &syn::Stmt,
        rest: &[&syn::Stmt],
    ) -> Checked<Option<Value>> {
        let key = address(stmt);
        let Some((head, branch)) =
            choice_in(stmt).filter(|_| self.memo.types.lessons.forks.contains(&key))
        else {
            return Ok(None);
        };
        let (condition, then, otherwise) = (
            &branch.cond,
            &branch.then_branch,
            branch.else_branch.as_ref().map(|it| &it.1),
        );
        let tokens = quote_spanned! {branch.if_token.span=>
            if #condition { #head #then; #(#rest)* } else { #head #otherwise; #(#rest)* }
        };
        let syntax = match self.memo.rewritten.get(&key) {
            Some(known) => known.clone(),
            None => Rc::new(syn::parse2(tokens)?),
        };
        self.memo.rewritten.insert(key, syntax.clone());
        self.eval(&syntax).map(Some)
    }

    /// Notes for the next run that `stmt`, which has been refused, chooses between buffers, if it does.
    pub(super) fn note_choice(&mut self, stmt: &syn::Stmt) {
        if self.has_chosen_buffers && choice_in(stmt).is_some() {
            self.has_chosen_buffers = false;
            self.memo.types.lessons.forks.insert(address(stmt));
        }
    }

    /// Notes for the next run what the variables called `name` need, and ends this one if that is news.
    pub(super) fn learn(&mut self, name: &str, role: Role, at: At) -> Checked<()> {
        let known = self.memo.types.lessons.moved.get(name).copied();
        if known >= Some(role) {
            return Ok(());
        }
        self.memo.types.lessons.moved.insert(name.into(), role);
        Err(cannot_move(name, at))
    }

    /// The variable that `expr` names, if it is a slice or a buffer: its name, and its value in scope.
    pub(super) fn buffer_variable(&self, expr: &syn::Expr) -> Option<(String, Value)> {
        let syn::Expr::Path(path) = bare(expr) else {
            return None;
        };
        let name = name_of(path.path.get_ident()?);
        let value = self.scope.get(&name)?.clone();
        let is_buffer =
            matches!(value, Value::Movable(_)) || value.as_view().is_some_and(|it| it.rank() > 0);
        is_buffer.then_some((name, value))
    }

    /// What `expr` is as the left side of `=`, if it is a variable that holds a reference to a slice.
    pub(super) fn reference_variable(&mut self, expr: &syn::Expr) -> Checked<Option<Value>> {
        match self.buffer_variable(expr) {
            Some((name, Value::Reference(_))) => {
                self.learn(&name, Role::Moves, expr)?;
                advise(
                    expr,
                    format!("`{name}` cannot be made to refer to another buffer"),
                    format!(
                        "declare it as `mut {name}`; or, to change the elements, use `copy_from_slice` or `swap_with_slice`"
                    ),
                )
            }
            Some((name, Value::Movable(variable))) if !variable.is_owner => {
                self.learn(&name, Role::Moves, expr)?;
                Ok(Some(Value::Movable(variable)))
            }
            _ => Ok(None),
        }
    }

    /// Whether all that `view` is made of stays in scope for as long as a variable at `level` does.
    pub(super) fn outlives(&self, view: &View, level: usize) -> bool {
        let Some(&start) = self.levels.get(level) else {
            return true;
        };
        let is_old = |index: &Expr| {
            !index.reads_memory() && index.free_vars().iter().all(|var| var.id() < start)
        };
        let is_old = |view: &View| {
            view.buffer.id() < start
                && view.dims().iter().all(is_old)
                && view.picks.iter().all(|pick| match pick {
                    Pick::At(index) => is_old(index),
                    Pick::Span(range) => is_old(&range.min) && is_old(&range.extent),
                })
        };
        std::iter::successors(Some(view), |view| view.remap.as_ref().map(|it| &it.base)).all(is_old)
    }

    /// Whether the variable may be moved from here. A closure runs where its arrangements are not followed.
    pub(super) fn is_in_reach(&self, variable: &Movable) -> bool {
        self.loops
            .first()
            .is_none_or(|outermost| outermost.body_start < variable.id)
    }

    /// `variable = value`.
    pub(super) fn move_variable(
        &mut self,
        variable: &Rc<Movable>,
        value: &Value,
        at: At,
    ) -> Checked<()> {
        let (name, first) = (&variable.name, variable.views.borrow()[0].clone());
        let Some(view) = value.as_view().filter(|view| view.rank() == first.rank()) else {
            return Err(refuse(
                at,
                format!("`{name}` cannot refer to {}", value.description()),
            ));
        };
        if !self.is_in_reach(variable) {
            return advise(
                at,
                format!("a closure cannot move `{name}`"),
                "use a `for` loop",
            );
        }
        if !self.memo.types.unify(view.ty, first.ty) {
            let (expected, found) = (self.type_name(first.ty), self.type_name(view.ty));
            return Err(refuse(
                at,
                format!("`{name}` holds `{expected}`, but this holds `{found}`"),
            ));
        }
        let known = |view: &View| {
            variable
                .views
                .borrow()
                .iter()
                .position(|it| it.is_same(view))
        };
        let mut view = view.clone();
        if first.read_only.is_some() {
            view.read_only = view.read_only.or(first.read_only);
        }
        if !variable.indices.is_empty() {
            view = self.slid(variable, &view, at)?;
        } else if known(&view).is_none()
            && (!self.outlives(&view, variable.level)
                || variable.views.borrow().len() == MOST_VIEWS)
        {
            self.learn(name, Role::Slides, at)?;
            return Err(cannot_move(name, at));
        }
        let position = known(&view).unwrap_or(variable.views.borrow().len());
        if known(&view).is_none() {
            variable.views.borrow_mut().push(view);
        }
        self.writes += 1;
        self.emit(set(&variable.which, position as i64));
        let moved = |mut arrangement: Arrangement| {
            arrangement.insert(variable.id, position);
            arrangement.retain(|_, position| *position > 0);
            arrangement
        };
        self.arrange(self.arrangements().into_iter().map(moved));
        Ok(())
    }

    /// Stores the indices of `view` in those of `variable`, and gives the view that reads them.
    fn slid(&mut self, variable: &Movable, view: &View, at: At) -> Checked<View> {
        let is_old = |view: &View| {
            self.levels
                .get(variable.level)
                .is_none_or(|start| view.buffer.id() < *start)
        };
        let view = view
            .as_region()
            .filter(|view| is_old(view) && view.picks.len() == variable.indices.len());
        let mut view = self.inside(&view.ok_or_else(|| cannot_move(&variable.name, at))?);
        for (pick, [start, len]) in view.picks.iter_mut().zip(&variable.indices) {
            let mut hold = |value: &mut Expr, variable: &Buffer| {
                let value = std::mem::replace(value, get(variable));
                self.emit(set(variable, value.cast(Scalar::I64)));
            };
            match pick {
                Pick::At(index) => hold(index, start),
                Pick::Span(Range { min, extent }) => {
                    hold(min, start);
                    hold(extent, len);
                }
            }
        }
        Ok(view)
    }
}

/// The tokens before the value of a `let` or an assignment, if that is an `if` that binds no names.
fn choice_in(stmt: &syn::Stmt) -> Option<(TokenStream, &syn::ExprIf)> {
    let (head, value) = match stmt {
        syn::Stmt::Local(syn::Local {
            let_token,
            pat,
            init:
                Some(
                    init @ syn::LocalInit {
                        eq_token,
                        diverge: None,
                        ..
                    },
                ),
            ..
        }) => (quote!(#let_token #pat #eq_token), &init.expr),
        syn::Stmt::Expr(
            syn::Expr::Assign(syn::ExprAssign {
                left,
                eq_token,
                right,
                ..
            }),
            _,
        ) => (quote!(#left #eq_token), right),
        _ => return None,
    };
    match bare(value) {
        syn::Expr::If(branch) if super::refutable::let_chain(&branch.cond).is_none() => {
            Some((head, branch))
        }
        _ => None,
    }
}

fn cannot_move(name: &str, at: At) -> super::Diagnostic {
    refuse(at, format!("`{name}` cannot be made to refer to this")).help(format!(
        "declare the buffer before `{name}`, or keep an index in a `let mut` variable"
    ))
}
