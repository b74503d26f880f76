//! The methods that end an iterator in one of its items, and those that end a stream.
//!
//! ```text
//! x.iter().position(p)   =>   while !found && k < x.len() { if p(x[k]) { (found, kept) = (true, k); } k += 1; }
//! ```

use super::option::Optional;
use super::sequence::{Sequence, callable};
use super::stream::{Step, Stops, get, set};
use super::{At, Checked, Checker, Class, Operand, Typed, Value, advise};
use crate::ir::{BinaryOp, Buffer, Expr, Scalar, Stmt};
use crate::syntax::rules::mutable_scalar;
use crate::syntax::stage::over_nothing;

/// Those that give an `Option`.
pub(super) const METHODS: &[&str] = &[
    "position",
    "rposition",
    "find",
    "rfind",
    "find_map",
    "next",
    "next_back",
    "nth",
    "last",
    "reduce",
    "min_by",
    "max_by",
    "min_by_key",
    "max_by_key",
];

/// Decides whether an item is the one, and what to keep of it.
type Judge<'f, C> = &'f dyn Fn(&mut C, Value) -> Checked<(Expr, Value)>;

/// Decides, from the item that is kept and a new one, whether to keep another in its place.
type Challenge<'f, C> = &'f dyn Fn(&mut C, &Value, &Value) -> Checked<(Expr, Value)>;

impl Checker<'_, '_> {
    /// `items.method(args)`, if that is one of the [`METHODS`].
    pub(super) fn search_method(
        &mut self,
        items: &Sequence,
        call: &syn::ExprMethodCall,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let (method, at): (_, At) = (&call.method, &call.receiver);
        let name = method.to_string();
        if !METHODS.contains(&name.as_str()) {
            return Ok(None);
        }
        self.advance(items, call)?;
        let named = |name| syn::Ident::new(name, method.span());
        let mut items = items.clone();
        if name.ends_with("position") {
            items = self.numbered_items(&items, method)?;
        }
        let is_direct =
            name == "last" && items.has_places() && items.is_line() && !items.is_mapped();
        if is_direct || ["rposition", "rfind", "next_back"].contains(&name.as_str()) {
            items = self.adapt(&items, &named("rev"), &[])?.unwrap_or(items);
        }
        let operands = |values: [&Value; 2]| {
            values
                .map(|value| Operand {
                    value: value.clone(),
                    at,
                })
                .into()
        };
        Ok(Some(match (name.as_str(), args) {
            ("position" | "rposition", [test]) => {
                let test = callable(test)?;
                let judge = |this: &mut Self, item: Value| {
                    let (position, item) = pair(item);
                    Ok((this.verdict(&test, &item, at)?, position))
                };
                self.first(&items, &judge, at)?
            }
            ("find" | "rfind", [test]) => {
                let test = callable(test)?;
                self.first(
                    &items,
                    &|this, item| Ok((this.verdict(&test, &item, at)?, item)),
                    at,
                )?
            }
            ("find_map", [function]) => {
                self.first_item(&items.through(Step::FilterMap(callable(function)?)), at)?
            }
            ("nth", [_]) => {
                let rest = self.adapt(&items, &named("skip"), args)?.unwrap_or(items);
                self.first_item(&rest, at)?
            }
            ("last", []) if !is_direct => {
                self.best(&items, &|_, _, new| Ok((true.into(), new.clone())), at)?
            }
            ("next" | "next_back" | "last", []) => self.first_item(&items, at)?,
            ("reduce", [function]) => {
                let function = callable(function)?;
                let combine = |this: &mut Self, old: &Value, new: &Value| {
                    Ok((true.into(), this.invoke(&function, operands([old, new]))?))
                };
                let items = self.with_records_copied(items, at)?;
                self.best(&items, &combine, at)?
            }
            ("min_by" | "max_by", [compare]) => {
                let function = callable(compare)?;
                let challenge = |this: &mut Self, old: &Value, new: &Value| {
                    let order = this.invoke(&function, operands([old, new]))?;
                    let order = this.scalar_in(order, compare.at)?;
                    if order.ty != Scalar::I8.into() {
                        return advise(
                            compare.at,
                            "this must give an `Ordering`",
                            "write `|a, b| a.total_cmp(b)`",
                        );
                    }
                    Ok((replaces(&name, order.expr), new.clone()))
                };
                self.best(&items, &challenge, at)?
            }
            ("min_by_key" | "max_by_key", [key]) => {
                let challenge = |this: &mut Self, old: &Value, new: &Value| {
                    let (order, _) =
                        this.order("cmp", &pair(old.clone()).0, &pair(new.clone()).0, key.at)?;
                    Ok((replaces(&name, order), new.clone()))
                };
                match self.best(&items.through(Step::Key(callable(key)?)), &challenge, at)? {
                    Value::Optional(best) => {
                        Optional::of(best.flag.clone(), pair(best.payload.clone()).1)
                    }
                    other => other,
                }
            }
            _ => return Ok(None),
        }))
    }

    /// `items`, as copies if they are shared references to structs or tuples.
    fn with_records_copied(&mut self, items: Sequence, at: At) -> Checked<Sequence> {
        let mut are_shared = false;
        self.would_have_effects(|this| {
            this.for_each(&items, at, |_, item| {
                are_shared = matches!(item, Value::Reference(view) if view.is_record() && view.read_only.is_some());
                Ok(())
            })
        })?;
        Ok(match are_shared {
            true => items.through(Step::Copy),
            false => items,
        })
    }

    /// `items.enumerate()`.
    pub(super) fn numbered_items(
        &mut self,
        items: &Sequence,
        method: &syn::Ident,
    ) -> Checked<Sequence> {
        match items.has_places() && items.is_line() {
            true => Ok(self
                .counted_from_zero(items, method)?
                .0
                .numbered(self.length_type())),
            false => Ok(items.through(Step::Enumerate)),
        }
    }

    /// Notes for the next run that `call` gives an `Option`, if it is the `max` or `min` of an `item` that is no number.
    pub(super) fn note_item_of(&mut self, call: &syn::ExprMethodCall, item: &Value) {
        if item.is_composite() && (call.method == "max" || call.method == "min") {
            self.memo.types.lessons.options.insert(super::address(call));
        }
    }

    /// `items.max()` or `items.min()` as Rust has them.
    pub(super) fn extreme_item(
        &mut self,
        items: &Sequence,
        call: &syn::ExprMethodCall,
    ) -> Checked<Value> {
        let (name, at): (_, At) = (call.method.to_string(), &call.receiver);
        let op = if name == "max" {
            BinaryOp::Max
        } else {
            BinaryOp::Min
        };
        let (items, mut are_numbers) = (&self.frozen_sequence(items), items.has_places());
        self.would_have_effects(|this| {
            this.for_each(items, at, |_, item| {
                are_numbers &= !item.is_composite();
                Ok(())
            })
        })?;
        if are_numbers {
            self.run_prelude(items, at)?;
            let any = items
                .count()
                .map_or(items.points().gt(0), |count| count.any.clone());
            let best = self.reduction(items, op, call)?.into();
            return Ok(Optional::of(any, self.done(best)));
        }
        let challenge = |this: &mut Self, old: &Value, new: &Value| {
            if let Value::Scalar(_) = old {
                let [old, new] = [old, new].map(|value| Operand {
                    value: value.clone(),
                    at,
                });
                return Ok((true.into(), this.apply(op, &old, &new)?.into()));
            }
            Ok((
                replaces(&name, this.order("cmp", old, new, at)?.0),
                new.clone(),
            ))
        };
        self.best(items, &challenge, at)
    }

    fn first_item(&mut self, items: &Sequence, at: At) -> Checked<Value> {
        if items.has_places() && items.is_line() && !items.is_mapped() {
            let items = self.frozen_sequence(items);
            let item = self.item_of(&items, &0.into(), at)?;
            // A copy is not read until the flag has been tested.
            if let Value::Scalar(_) | Value::Reference(_) = item {
                return Ok(Optional::of(items.points().gt(0), item));
            }
        }
        self.first(items, &|_, item| Ok((true.into(), item)), at)
    }

    /// What `judge` makes of the first of `items` that it accepts.
    fn first(&mut self, items: &Sequence, judge: Judge<Self>, at: At) -> Checked<Value> {
        self.keeping(items, true, at, &mut |this, keeper, found, item| {
            let (accepts, result) = judge(this, item)?;
            let keep = |this: &mut Self| this.keep_item(keeper, found, result, at);
            this.when(&accepts, keep, None)
        })
    }

    /// The first of `items`, as changed by a `challenge` from each of the others.
    fn best(&mut self, items: &Sequence, challenge: Challenge<Self>, at: At) -> Checked<Value> {
        self.keeping(items, false, at, &mut |this, keeper, found, item| {
            let (first, ()) =
                this.capture(|this| this.keep_item(keeper, found, item.clone(), at))?;
            let contest = |this: &mut Self| {
                let old = this.evaluated(keeper.kept.clone().unwrap_or(Value::Never));
                let (wins, new) = challenge(this, &old, &item)?;
                this.when(&wins, |this| this.keep_item(keeper, found, new, at), None)
            };
            this.when(&get(found), contest, Some(Stmt::seq(first)))
        })
    }

    /// `items.method()` for a stream, where `op` combines the terms that it has become.
    pub(super) fn stream_reduction(
        &mut self,
        items: &Sequence,
        op: BinaryOp,
        call: &syn::ExprMethodCall,
    ) -> Checked<Typed> {
        let (method, at): (_, At) = (call.method.to_string(), &call.receiver);
        let is_search = matches!(op, BinaryOp::And | BinaryOp::Or);
        if is_search {
            let wanted = op == BinaryOp::Or;
            let judge = |this: &mut Self, item| {
                let holds = this.scalar_in(item, &call.args)?;
                this.expect(&holds, Scalar::Bool, &call.args)?;
                Ok((if wanted { holds.expr } else { !holds.expr }, Value::UNIT))
            };
            let found = self.first(items, &judge, at)?;
            let found = self.as_option(&found, at)?.flag.clone();
            let found = self.scalar_in(found, at)?.expr;
            return Ok(if wanted { found } else { !found }.into());
        }
        if method.starts_with("arg") {
            let help = "write `.enumerate()` and `max_by` or `min_by`";
            return advise(
                &call.method,
                format!("`{method}` needs items that have places"),
                help,
            );
        }
        let mut total = None::<(Buffer, Typed)>;
        let mut add = |this: &mut Self, item: Value| {
            this.note_item_of(call, &item);
            let term = match method == "count" {
                true => this.discard(item, at).map(|()| this.length_of(1.into()))?,
                false => this.scalar_in(item, at)?,
            };
            this.expect_class(&term, Class::Number, &format!("`{method}`"), at)?;
            let wide = match this.scalar_of(term.ty) {
                half if half.is_half() => Scalar::F32,
                _ if term.ty == super::Ty::Usize && matches!(op, BinaryOp::Min | BinaryOp::Max) => {
                    Scalar::U64
                }
                own => own,
            };
            let (total, like) =
                total.get_or_insert_with(|| (mutable_scalar(&method, wide), term.clone()));
            this.expect(&term, like.ty, at)?;
            this.expect_lanes(&term, 1, at)?;
            let term = this.freeze(&term.expr.cast(total.elem));
            this.emit(set(total, Expr::binary(op, get(total), term)));
            Ok(())
        };
        let (stmts, ()) =
            self.capture(|this| this.drive(items, &Stops::default(), &mut add, at))?;
        let (total, like) = total.ok_or_else(|| super::refuse(at, "this iterator has no items"))?;
        self.emit(super::loops::declared(&total, over_nothing(op, total.elem)));
        self.out.extend(stmts);
        Ok(like.with(get(&total).cast(self.scalar_of(like.ty))))
    }
}

/// The two parts of what `enumerate` or a key has made.
pub(super) fn pair(item: Value) -> (Value, Value) {
    match item.parts() {
        [a, b] => (a.clone(), b.clone()),
        _ => (Value::Never, Value::Never),
    }
}

/// Whether a new item replaces one that stands in `order` to it: Rust gives the first of the least, and
/// the last of the greatest.
fn replaces(method: &str, order: Expr) -> Expr {
    if method.starts_with("min") {
        order.gt(0)
    } else {
        order.le(0)
    }
}
