//! Recognises updates that are associative.
//!
//! ```text
//! c[i] = c[i] + x - y                          =>   a sum, of the term x + -y
//! if x > best { best = x; at = k; }            =>   a selection: the maximum, and the first of a tie
//! ```
//!
//! A selection is recognised by what it does, and not by its form: its conditions are evaluated for
//! every way in which the values and the indices can compare.

use std::cmp::Ordering;

use crate::ext::*;
use crate::ir::{
    BinaryOp, Block, Expr, ExprKind, FloatOrder, Math, Scalar, Stmt, StmtKind, Store, UnaryOp,
};

/// An associative and commutative operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Combiner {
    /// `+`.
    Sum,
    /// `*`.
    Product,
    /// `min`.
    Min,
    /// `max`.
    Max,
    /// `&`, or `&&` on `bool`.
    And,
    /// `|`, or `||` on `bool`.
    Or,
    /// `^`.
    Xor,
}

impl Combiner {
    /// The one that `op` applies. A difference is a sum.
    pub fn of(op: BinaryOp) -> Option<Self> {
        Some(match op {
            BinaryOp::Add | BinaryOp::Sub => Self::Sum,
            BinaryOp::Mul => Self::Product,
            BinaryOp::Min => Self::Min,
            BinaryOp::Max => Self::Max,
            BinaryOp::And | BinaryOp::BitAnd => Self::And,
            BinaryOp::Or | BinaryOp::BitOr => Self::Or,
            BinaryOp::BitXor => Self::Xor,
            _ => return None,
        })
    }

    /// The operator, which evaluates both of its operands.
    pub fn op(self) -> BinaryOp {
        match self {
            Self::Sum => BinaryOp::Add,
            Self::Product => BinaryOp::Mul,
            Self::Min => BinaryOp::Min,
            Self::Max => BinaryOp::Max,
            Self::And => BinaryOp::BitAnd,
            Self::Or => BinaryOp::BitOr,
            Self::Xor => BinaryOp::BitXor,
        }
    }

    /// The value that changes nothing when it is combined with another. For floats that is −0.0 in a
    /// sum, since 0.0 + −0.0 is 0.0, and NaN in a minimum or a maximum, which skip it.
    pub fn identity(self, ty: Scalar) -> Expr {
        match self {
            Self::Sum => Expr::saturating(-0.0, ty),
            Self::Or | Self::Xor => Expr::int(0, ty),
            Self::Product => Expr::int(1, ty),
            Self::Min | Self::Max if ty.is_float() => Expr::float(f64::NAN, ty),
            Self::And if ty.is_signed() => Expr::int(-1, ty),
            Self::Min | Self::And => Expr::saturating(f64::INFINITY, ty),
            Self::Max => Expr::saturating(f64::NEG_INFINITY, ty),
        }
    }

    /// Whether a schedule may change the order in which it combines values of `ty`.
    pub fn may_reorder(self, ty: Scalar, freedom: FloatOrder) -> bool {
        match (self, freedom) {
            (Self::Sum, FloatOrder::FreeInSums) => !ty.is_half(),
            (Self::Sum | Self::Product, FloatOrder::FreeInSums | FloatOrder::Kept) => {
                !ty.is_float()
            }
            _ => true,
        }
    }

    /// Whether combining with one value twice is the same as doing it once.
    pub fn is_idempotent(self) -> bool {
        matches!(self, Self::Min | Self::Max | Self::And | Self::Or)
    }
}

/// A store of the form `c[i] = c[i] op term`, where `term` does not use `c`.
#[derive(Clone, Debug)]
pub struct Update {
    /// How the term is combined.
    pub op: Combiner,
    /// What is combined.
    pub term: Expr,
}

impl Update {
    /// Recognises an update, with its operands in either order. `c - x`, `c + x + y` and `mul_add` are sums.
    pub fn of(store: &Store) -> Option<Self> {
        Self::recognise(store, |expr| expr.uses_buffer(&store.buffer))
    }

    /// Like [`Update::of`], but the term may read the buffer under other indices, as in `x[i] -= l * x[j]`.
    /// It is for the caller to show that those are other elements.
    pub fn of_element(store: &Store) -> Option<Self> {
        Self::recognise(store, |expr| {
            expr.uses_buffer(&store.buffer) && expr.any(|node| is_element(node, store))
        })
    }

    fn recognise(store: &Store, uses_target: impl Fn(&Expr) -> bool) -> Option<Self> {
        if store.mask.is_some()
            || store.value.has_call()
            || store
                .indices
                .iter()
                .any(|index| index.uses_buffer(&store.buffer) || index.has_call())
        {
            return None;
        }
        let (mut rest, mut found) = (&store.value, None::<Self>);
        while !is_element(rest, store) {
            let (op, inner, term) = match rest.kind() {
                ExprKind::Binary(BinaryOp::Sub, a, b) => (Combiner::Sum, a, -b),
                ExprKind::Binary(op, a, b) if uses_target(a) => (Combiner::of(*op)?, a, b.clone()),
                ExprKind::Binary(op, a, b) => (Combiner::of(*op)?, b, a.clone()),
                ExprKind::Math(Math::Fma, args) if let [a, b, c] = args.as_slice() => {
                    (Combiner::Sum, c, a * b)
                }
                _ => return None,
            };
            if uses_target(&term) || found.as_ref().is_some_and(|outer| outer.op != op) {
                return None;
            }
            let term = found.map_or(term.clone(), |outer| {
                Expr::binary(op.op(), term, outer.term)
            });
            (rest, found) = (inner, Some(Self { op, term }));
        }
        found
    }
}

fn is_element(expr: &Expr, store: &Store) -> bool {
    expr.as_load().is_some_and(|load| {
        load.buffer == store.buffer && load.indices == store.indices && load.mask.is_none()
    })
}

/// Which of two candidates with equal values a [`Selection`] keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tie {
    /// The one that came first.
    First,
    /// The one that came last.
    Last,
    /// The one with the smaller index.
    Smaller,
    /// The one with the larger index.
    Larger,
}

impl Tie {
    /// Whether the outcome is the same in any order.
    pub fn is_by_index(self) -> bool {
        matches!(self, Self::Smaller | Self::Larger)
    }
}

/// An update of a pair, as in argmax: the best value so far, and an index that goes with it.
#[derive(Clone, Debug)]
pub struct Selection {
    /// The store of the best value, with any `let`s replaced by their values.
    pub best: Store,
    /// The store of its index, likewise.
    pub at: Store,
    /// The candidate's value.
    pub value: Expr,
    /// The candidate's index.
    pub index: Expr,
    /// The condition under which the candidate is taken.
    pub takes: Expr,
    /// Whether the larger value wins.
    pub is_max: bool,
    /// What decides between equal values.
    pub tie: Tie,
    /// Whether a candidate that is NaN is never taken.
    pub skips_nan: bool,
}

/// The most `let`s in a selection, and the most nodes that they may expand to.
const SELECTION_LETS: usize = 16;
const SELECTION_NODES: usize = 4096;

impl Selection {
    /// Recognises the two stores, whether they choose by `select`, by `if` as a value or under one `if`.
    pub fn of(body: &Stmt) -> Option<Self> {
        Self::of_one_step(body).filter(|it| it.best.indices == it.at.indices)
    }

    /// [`Selection::of`], where another step may pair either element with a different one.
    pub fn of_one_step(body: &Stmt) -> Option<Self> {
        let [first, second] = pair_of_stores(body)?;
        let (first_choice, second_choice) = (choice(&first)?, choice(&second)?);
        Self::with_roles((&first, &first_choice), (&second, &second_choice))
            .or_else(|| Self::with_roles((&second, &second_choice), (&first, &first_choice)))
    }

    fn with_roles(
        (best, (takes_value, value)): (&Store, &(Expr, Expr)),
        (at, (takes_index, index)): (&Store, &(Expr, Expr)),
    ) -> Option<Self> {
        let is_free = |expr: &Expr| {
            !expr.uses_buffer(&best.buffer) && !expr.uses_buffer(&at.buffer) && !expr.has_call()
        };
        if ![value, index]
            .into_iter()
            .chain(&best.indices)
            .chain(&at.indices)
            .all(is_free)
            || best.buffer == at.buffer
        {
            return None;
        }
        let orders = [Ordering::Less, Ordering::Equal, Ordering::Greater];
        // What happens for each way in which the candidate's index can compare, given how its value does.
        let outcomes = |values: Option<Ordering>| -> Option<[bool; 3]> {
            let taken = |indices: Ordering| {
                let comparisons = [(value, best, values), (index, at, Some(indices))];
                let takes = holds(takes_index, &comparisons)?;
                (values == Some(Ordering::Equal) || holds(takes_value, &comparisons)? == takes)
                    .then_some(takes)
            };
            Some([taken(orders[0])?, taken(orders[1])?, taken(orders[2])?])
        };
        let is_max = match (
            outcomes(Some(Ordering::Less))?,
            outcomes(Some(Ordering::Greater))?,
        ) {
            ([false, false, false], [true, true, true]) => true,
            ([true, true, true], [false, false, false]) => false,
            _ => return None,
        };
        let tie = match outcomes(Some(Ordering::Equal))? {
            [false, _, false] => Tie::First,
            [true, _, true] => Tie::Last,
            [true, _, false] => Tie::Smaller,
            [false, _, true] => Tie::Larger,
        };
        let skips_nan = !value.scalar().is_float() || outcomes(None) == Some([false; 3]);
        let is_ordered = index.scalar().is_int() || !tie.is_by_index();
        is_ordered.then(|| Self {
            best: best.clone(),
            at: at.clone(),
            value: value.clone(),
            index: index.clone(),
            takes: takes_index.clone(),
            is_max,
            tie,
            skips_nan,
        })
    }
}

/// The two stores of a body, each as a choice between the old and a new value of both.
fn pair_of_stores(body: &Stmt) -> Option<[Store; 2]> {
    let (mut stores, mut lets): (Vec<Store>, Vec<(_, Expr)>) = (Vec::new(), Vec::new());
    let (mut pending, mut condition) = (body.as_slice(), None);
    while let Some((stmt, rest)) = pending.split_first() {
        let is_small = |expr: &Expr| expr.nodes() <= SELECTION_NODES;
        let expand = |expr: &Expr| {
            lets.iter().try_fold(expr.clone(), |expr, (var, value)| {
                Some(expr.substitute(var, value)).filter(is_small)
            })
        };
        // Values are all taken before the first store, so nothing may read what that one has changed.
        let is_stale = |expr: &Expr| stores.iter().any(|store| expr.uses_buffer(&store.buffer));
        pending = rest;
        match stmt.kind() {
            StmtKind::Let(var, value) if stores.is_empty() && lets.len() < SELECTION_LETS => {
                lets.push((var.clone(), expand(value)?))
            }
            StmtKind::If(guard, then, None)
                if rest.is_empty() && stores.is_empty() && condition.is_none() =>
            {
                (pending, condition) = (then.as_slice(), Some(expand(guard)?));
            }
            StmtKind::Store(store)
                if store.mask.is_none() && stores.len() < 2 && !is_stale(&store.value) =>
            {
                let indices: Vec<Expr> = store.indices.iter().map(expand).collect::<Option<_>>()?;
                let value = expand(&store.value)?;
                let value = condition.clone().map_or(value.clone(), |guard| {
                    Expr::if_else(guard, value, store.buffer.load(&indices))
                });
                stores.push(Store {
                    indices,
                    value,
                    ..store.clone()
                });
            }
            _ => return None,
        }
    }
    stores.try_into().ok()
}

/// The condition under which a store takes a new value, and that value.
fn choice(store: &Store) -> Option<(Expr, Expr)> {
    match store.value.kind() {
        ExprKind::Select(condition, then, otherwise) | ExprKind::If(condition, then, otherwise) => {
            if is_element(then, store) {
                Some((!condition, otherwise.clone()))
            } else {
                is_element(otherwise, store).then(|| (condition.clone(), then.clone()))
            }
        }
        ExprKind::Binary(op @ (BinaryOp::Min | BinaryOp::Max), a, b) => {
            let (old, new) = if is_element(a, store) { (a, b) } else { (b, a) };
            is_element(old, store).then(|| {
                (
                    if *op == BinaryOp::Max {
                        new.gt(old)
                    } else {
                        new.lt(old)
                    },
                    new.clone(),
                )
            })
        }
        _ => None,
    }
}

/// The value of a condition, given how each candidate compares with its store's element.
fn holds(condition: &Expr, comparisons: &[(&Expr, &Store, Option<Ordering>)]) -> Option<bool> {
    let part = |operand| condition.descend(|| holds(operand, comparisons));
    match condition.kind() {
        ExprKind::Unary(UnaryOp::Not, operand) => Some(!part(operand)?),
        ExprKind::Binary(BinaryOp::And | BinaryOp::BitAnd, a, b) => Some(part(a)? & part(b)?),
        ExprKind::Binary(BinaryOp::Or | BinaryOp::BitOr, a, b) => Some(part(a)? | part(b)?),
        ExprKind::Binary(op, a, b) if op.is_comparison() => {
            let order = comparisons.iter().find_map(|(candidate, store, order)| {
                let is = |new: &Expr, old: &Expr| new == *candidate && is_element(old, store);
                if is(a, b) {
                    Some(*order)
                } else {
                    is(b, a).then(|| order.map(Ordering::reverse))
                }
            })?;
            Some(order.map_or(*op == BinaryOp::Ne, |order| match op {
                BinaryOp::Lt => order.is_lt(),
                BinaryOp::Le => order.is_le(),
                BinaryOp::Gt => order.is_gt(),
                BinaryOp::Ge => order.is_ge(),
                BinaryOp::Eq => order.is_eq(),
                _ => order.is_ne(),
            }))
        }
        _ => None,
    }
}

/// What the body of a reduction block does.
#[derive(Clone, Debug)]
pub enum Reduction {
    /// Independent updates, each of its own buffer.
    Updates(Vec<(Store, Update)>),
    /// A pair, as in argmax.
    Selection(Box<Selection>),
}

impl Reduction {
    /// Recognises a body that is associative updates, after any `let`s that do not read what they update.
    pub fn of(block: &Block) -> Option<Self> {
        if let Some(selection) = Selection::of(&block.body) {
            return Some(Self::Selection(Box::new(selection)));
        }
        let stmts = block.body.as_slice();
        let (lets, stores) = stmts.split_at(
            stmts
                .iter()
                .take_while(|stmt| matches!(stmt.kind(), StmtKind::Let(..)))
                .count(),
        );
        let update = |stmt: &Stmt| {
            stmt.as_store()
                .and_then(|store| Some((store.clone(), Update::of(store)?)))
        };
        let updates: Vec<(Store, Update)> = stores.iter().map(update).collect::<Option<_>>()?;
        let is_alone = |(at, (store, _)): (usize, &(Store, Update))| {
            lets.iter()
                .chain(&stores[..at])
                .chain(&stores[at + 1..])
                .all(|other| !other.uses_buffer(&store.buffer))
        };
        (!updates.is_empty() && updates.iter().enumerate().all(is_alone))
            .then_some(Self::Updates(updates))
    }

    /// Whether none of its updates has to keep its order.
    pub fn may_reorder(&self, freedom: FloatOrder) -> bool {
        match self {
            Self::Updates(updates) => (updates.iter())
                .all(|(store, update)| update.op.may_reorder(store.buffer.elem, freedom)),
            // One that takes a NaN forgets what came before it, so the order matters. TVM's argmax is
            // such a one, and its traces regroup it.
            Self::Selection(pair) => pair.skips_nan || freedom == FloatOrder::Free,
        }
    }
}
