//! Keeping an item after its loop has ended.
//!
//! It is held in variables: a number by its value, and a slice or a mutable reference by its indices.

use super::option::Optional;
use super::sequence::Sequence;
use super::shape::Shape;
use super::stream::{Stops, get, set};
use super::view::Pick;
use super::{At, Checked, Checker, Value, View, advise, now};
use crate::ext::*;
use crate::ir::{Buffer, Expr, Range, Stmt, StmtKind};
use crate::syntax::rules::mutable_scalar;

/// The variables that keep an item, in the order of its parts.
pub(super) struct Keeper {
    /// Whatever the loop defines has a greater id.
    start: u64,
    variables: Vec<Buffer>,
    arrays: Vec<View>,
    /// The item as they hold it.
    pub kept: Option<Value>,
}

/// The stores that put one item in a [`Keeper`].
struct Keeping<'k> {
    keeper: &'k mut Keeper,
    stores: Vec<Stmt>,
    /// How many of each it has used.
    numbers: usize,
    arrays: usize,
}

impl Keeping<'_> {
    /// The variable that keeps the next number, which is `value`.
    fn number(&mut self, value: &Expr) -> Expr {
        let (variables, at) = (&mut self.keeper.variables, self.numbers);
        if variables.len() == at {
            variables.push(mutable_scalar("kept", value.scalar()));
        }
        self.numbers += 1;
        self.stores
            .push(set(&variables[at], value.cast(variables[at].elem)));
        get(&variables[at])
    }

    /// The array that keeps the next one, which is `like` this.
    fn array(&mut self, checker: &mut Checker, like: &View) -> View {
        let (arrays, at) = (&mut self.keeper.arrays, self.arrays);
        if arrays.len() == at {
            let height = checker.out.len();
            arrays.push(checker.new_array(&Shape::Array(
                like.item_shape().into(),
                like.shape().remove(0),
            )));
            checker.out.truncate(height);
        }
        self.arrays += 1;
        arrays[at].clone()
    }
}

/// Takes an item, with what keeps one and the flag that says whether it has.
type KeepingSink<'f, C> = &'f mut dyn FnMut(&mut C, &mut Keeper, &Buffer, Value) -> Checked<()>;

impl Checker<'_, '_> {
    /// The item that `sink` keeps, if it keeps one.
    pub(super) fn keeping(
        &mut self,
        items: &Sequence,
        stops: bool,
        at: At,
        sink: KeepingSink<Self>,
    ) -> Checked<Value> {
        let found = self.state("found", false);
        let mut keeper = Keeper {
            start: now(),
            variables: Vec::new(),
            arrays: Vec::new(),
            kept: None,
        };
        let stops = Stops {
            flags: Vec::from_iter(stops.then(|| found.clone())),
            exits: None,
        };
        let mut sink = |this: &mut Self, item| {
            let item = this.evaluated(item);
            sink(this, &mut keeper, &found, item)
        };
        let (stmts, ()) = self.capture(|this| this.drive(items, &stops, &mut sink, at))?;
        for variable in keeper
            .variables
            .into_iter()
            .chain(keeper.arrays.iter().flat_map(View::storage))
        {
            self.emit(StmtKind::Alloc(variable));
        }
        self.out.extend(stmts);
        Ok(Optional::of(
            get(&found),
            keeper.kept.unwrap_or(Value::Never),
        ))
    }

    pub(super) fn keep_item(
        &mut self,
        keeper: &mut Keeper,
        found: &Buffer,
        item: Value,
        at: At,
    ) -> Checked<()> {
        let (item, stores) = (self.evaluated(item), Vec::new());
        let mut keeping = Keeping {
            keeper,
            stores,
            numbers: 0,
            arrays: 0,
        };
        let kept = self.kept(&mut keeping, item, at)?;
        self.emit(Stmt::seq(
            keeping.stores.into_iter().chain([set(found, true)]),
        ));
        match &keeper.kept {
            Some(earlier) => self.expect_same_places(&kept, earlier, at),
            None => {
                keeper.kept = Some(kept);
                Ok(())
            }
        }
    }

    /// [`Checker::expect_alike`], where references to the same place agree too.
    fn expect_same_places(&mut self, value: &Value, other: &Value, at: At) -> Checked<()> {
        match (value, other) {
            (Value::Reference(a), Value::Reference(b)) if a.is_same(b) => Ok(()),
            (Value::Tuple(a), Value::Tuple(b)) if a.len() == b.len() => {
                (a.iter().zip(b)).try_for_each(|(a, b)| self.expect_same_places(a, b, at))
            }
            _ => self.expect_alike(value, other, at),
        }
    }

    /// `item` in terms of the variables of `keeping`.
    fn kept(&mut self, keeping: &mut Keeping, item: Value, at: At) -> Checked<Value> {
        let start = keeping.keeper.start;
        let is_outside = |view: &View| view.buffer.id() < start;
        Ok(match item {
            _ if item.is_compound() => item.try_map_parts(|part| self.kept(keeping, part, at))?,
            Value::Optional(option) => {
                let copy = Optional::of(option.flag.clone(), self.copied_payload(&option, at)?);
                copy.try_map_parts(|part| self.kept(keeping, part, at))?
            }
            Value::Place(view) if view.is_record() => {
                let fields = self.read(Value::Place(view), at)?;
                self.kept(keeping, fields, at)?
            }
            Value::Place(view) | Value::Owned(view) if view.is_array => {
                let copy = keeping.array(self, &view);
                let (stores, ()) = self.capture(|this| {
                    this.copy_array(&copy, &view);
                    Ok(())
                })?;
                keeping.stores.extend(stores);
                Value::Place(copy)
            }
            Value::Reference(view)
                if view.rank() > 0 || view.read_only.is_none() || view.elements.is_some() =>
            {
                let Some(mut view) = view.as_region().filter(is_outside) else {
                    return advise(
                        at,
                        "this item cannot outlive its loop",
                        "find its position, and index with that",
                    );
                };
                for pick in &mut view.picks {
                    match pick {
                        Pick::At(index) => *index = keeping.number(index),
                        Pick::Span(Range { min, extent }) => {
                            *min = keeping.number(min);
                            *extent = keeping.number(extent);
                        }
                    }
                }
                Value::Reference(view)
            }
            Value::Never => Value::Never,
            other => {
                let value = self.scalar_in(other, at)?;
                self.expect_lanes(&value, 1, at)?;
                value.with(keeping.number(&value.expr)).into()
            }
        })
    }
}
