//! The language's own functions, most of which belong to the long form.

use super::sequence::{Sequence, counter_type};
use super::types::{cast, generic_arguments};
use super::{Checked, Checker, Class, Operand, Typed, Value, advise, bare, refuse};
use crate::ext::*;
use crate::ir::{
    Arg, AxisKind, Builtin, Callee, DType, Expr, ExprKind, Load, Range, Scalar, StmtKind, Store,
};

/// How to call each function that has a fixed number of arguments.
const USAGE: &[&str] = &[
    "guard(condition)",
    "init(|| statement)",
    "span(start, extent)",
    "select(condition, then, otherwise)",
    "cast::<type>(value)",
    "bitcast::<type>(value)",
    "nan::<type>(bits)",
    "evaluate(value)",
    "swap(&mut a, &mut b)",
    "ramp(base, stride, lanes)",
    "broadcast(value, lanes)",
    "shuffle([vectors], [lanes])",
    "load_masked(a[index], mask)",
    "store_masked(a[index], value, mask)",
    "store_streaming(a[index], value)",
    "address_of(a[index])",
    "data(a)",
    "load::<type>(handle, index)",
    "store(handle, index, value)",
    "call_extern(\"name\", arguments)",
];

impl Checker<'_, '_> {
    /// The value of the call, if `name` is one of the language's functions.
    pub(super) fn builtin(&mut self, name: &str, call: &syn::ExprCall) -> Checked<Option<Value>> {
        let args: Vec<&syn::Expr> = call.args.iter().collect();
        let ty = self.stated_type(call)?;
        let unit = |()| Value::UNIT;
        Ok(Some(match (name, &args[..], ty) {
            ("alloc" | "decl_buffer" | "compute", ..) => {
                Value::Owned(self.new_buffer(name, call, &[])?)
            }
            ("reads" | "writes", ..) => self.hint(name, call).map(unit)?,
            ("guard", [condition], _) => self.guard(condition, call).map(unit)?,
            ("init", [closure], _) => self.init(closure, call).map(unit)?,
            ("grid", [_, ..], _) => self.grid(&args)?,
            ("span", [start, extent], _) => {
                let range = Range::new(
                    self.integer(start, "a range")?.expr,
                    self.integer(extent, "a range")?.expr,
                );
                let ty = counter_type(ty.map_or(range.extent.scalar(), |ty| ty.scalar));
                Value::Sequence(Sequence::counting(range, ty, ty.into(), ty).into())
            }
            ("select", [_, _, _], _) => self.select(&args)?.into(),
            ("cast", [value], Some(ty)) => cast(self.scalar(value)?.expr, ty.scalar).into(),
            ("bitcast", [value], Some(ty)) => self.scalar(value)?.expr.bitcast(ty).into(),
            (
                "nan",
                [
                    syn::Expr::Lit(syn::ExprLit {
                        lit: syn::Lit::Int(bits),
                        ..
                    }),
                ],
                Some(ty),
            ) => Expr::float(f64::from_bits(bits.base10_parse()?), ty).into(),
            ("evaluate", [value], _) => self
                .scalar(value)
                .map(|value| self.emit(StmtKind::Eval(value.expr)))
                .map(unit)?,
            ("swap", [a, b], _) => self.mem_swap(a, b, call).map(unit)?,
            (
                "call_extern",
                [
                    syn::Expr::Lit(syn::ExprLit {
                        lit: syn::Lit::Str(symbol),
                        ..
                    }),
                    args @ ..,
                ],
                _,
            ) => self.opaque_call(Callee::Extern(symbol.value()), args, ty)?,
            _ if let Some(builtin) = Builtin::from_name(name) => {
                self.opaque_call(Callee::Builtin(builtin), &args, ty)?
            }
            _ if let Some(value) = self.vector_builtin(name, &args)? => value,
            _ if let Some(value) = self.handle_builtin(name, &args, ty)? => value,
            _ if AxisKind::from_name(name).is_some() => {
                return advise(
                    call,
                    "an axis is declared by a `let` at the start of a block",
                    format!("write `let v = {name}(extent, i);`"),
                );
            }
            _ => {
                return match USAGE
                    .iter()
                    .find(|usage| usage.split(['(', ':']).next() == Some(name))
                {
                    Some(usage) => advise(
                        call,
                        format!("`{name}` has the wrong arguments"),
                        format!("write `{usage}`"),
                    ),
                    None => Ok(None),
                };
            }
        }))
    }

    /// `grid(M, 1..N, …)`.
    fn grid(&mut self, args: &[&syn::Expr]) -> Checked<Value> {
        let mut ranges = Vec::new();
        for arg in self.operands(args.iter().copied())? {
            let range = match &arg.value {
                Value::Sequence(items) if let Some(range) = items.as_range() => range.clone(),
                _ => {
                    let extent = self.integer_in(&arg, "`grid`")?;
                    Range::up_to(extent.expr.cast(counter_type(self.settled(extent.ty))))
                }
            };
            let may_change = range.min.reads_memory() || range.extent.reads_memory();
            ranges.push(if may_change {
                self.frozen_range(&range)
            } else {
                range
            });
        }
        Ok(Value::Sequence(Sequence::grid(ranges).into()))
    }

    pub(super) fn scalars(&mut self, args: &[&syn::Expr]) -> Checked<Vec<Typed>> {
        let operands = self.operands(args.iter().copied())?;
        operands
            .into_iter()
            .map(|Operand { value, at }| self.scalar_in(value, at))
            .collect()
    }

    fn select(&mut self, args: &[&syn::Expr]) -> Checked<Typed> {
        let values = self.scalars(args)?;
        self.expect(&values[0], Scalar::Bool, args[0])?;
        self.expect_like(&values[2], &values[1], args[2])?;
        Ok(values[1].with(Expr::select(
            values[0].expr.clone(),
            values[1].expr.clone(),
            values[2].expr.clone(),
        )))
    }

    /// A call whose arguments only the verifier or the callee knows about.
    fn opaque_call(
        &mut self,
        callee: Callee,
        args: &[&syn::Expr],
        result: Option<DType>,
    ) -> Checked<Value> {
        let mut passed = Vec::new();
        for Operand { value, at } in self.operands(args.iter().copied())? {
            passed.push(match value.as_view() {
                Some(view) if view.as_region().is_none() => {
                    return advise(
                        at,
                        "this view of a buffer cannot be passed here",
                        "pass a copy, from `.to_owned()`",
                    );
                }
                Some(view) => Arg::Buffer(view.region()),
                None => Arg::Value(self.scalar_in(value, at)?.expr),
            });
        }
        self.writes += 1;
        Ok(self
            .call_result(Expr::call(callee, passed, result.unwrap_or(Scalar::Void.into())).into()))
    }

    /// The type in the turbofish of `call`, if it has one.
    pub(super) fn stated_type(&mut self, call: &syn::ExprCall) -> Checked<Option<DType>> {
        match self.stated_item(call)? {
            Some(_) => Ok(None),
            None => self.turbofish(&stated_arguments(call)),
        }
    }

    fn vector_builtin(&mut self, name: &str, args: &[&syn::Expr]) -> Checked<Option<Value>> {
        let value = match (name, args) {
            ("ramp", [base, stride, lanes]) => {
                let (first, step) = (
                    self.integer(base, "`ramp`")?,
                    self.integer(stride, "`ramp`")?,
                );
                self.expect(&step, first.ty, stride)?;
                first.with(Expr::ramp(
                    first.expr.clone(),
                    step.expr,
                    self.lanes(lanes)?,
                ))
            }
            ("broadcast", [value, lanes]) => {
                let each = self.scalar(value)?;
                self.expect_lanes(&each, 1, value)?;
                each.with(each.expr.broadcast(self.lanes(lanes)?))
            }
            ("shuffle", [syn::Expr::Array(vectors), syn::Expr::Array(lanes)])
                if !vectors.elems.is_empty() =>
            {
                self.shuffle(vectors, lanes)?
            }
            ("load_masked", [place, mask]) => {
                let (element, mask) = (self.element_place(place)?, Some(self.mask(mask)?.expr));
                self.check_read_in_formula(&element, place)?;
                Typed::new(
                    Load {
                        buffer: element.buffer.clone(),
                        indices: element.indices(),
                        mask,
                    }
                    .into(),
                    element.ty,
                )
            }
            ("store_masked" | "store_streaming", [place, value, _])
            | ("store_streaming", [place, value]) => {
                let (written, element) = (self.scalar(value)?, self.element_place(place)?);
                let mask = args
                    .get(2)
                    .map(|mask| self.mask(mask))
                    .transpose()?
                    .map(|mask| mask.expr);
                let stored = self.arm(|this| {
                    this.store(&element, place, &written, value)
                        .map(|store| this.emit(store))
                        .map(|()| Value::UNIT)
                })?;
                for plain in stored.stmts.iter().filter_map(|stmt| stmt.as_store()) {
                    self.emit(Store {
                        mask: mask.clone(),
                        streaming: name == "store_streaming",
                        ..plain.clone()
                    });
                }
                return Ok(Some(Value::UNIT));
            }
            _ => return Ok(None),
        };
        Ok(Some(value.into()))
    }

    fn shuffle(&mut self, vectors: &syn::ExprArray, lanes: &syn::ExprArray) -> Checked<Typed> {
        let values = self.scalars(&vectors.elems.iter().collect::<Vec<_>>())?;
        for (value, at) in values.iter().zip(&vectors.elems) {
            self.expect(value, values[0].ty, at)?;
        }
        let mut chosen = Vec::new();
        for lane in &lanes.elems {
            let number = self
                .integer(lane, "a lane")?
                .expr
                .as_int()
                .and_then(|number| u16::try_from(number).ok());
            chosen.push(number.ok_or_else(|| refuse(lane, "a lane is chosen by a literal"))?);
        }
        Ok(values[0].with(Expr::shuffle(
            values.iter().map(|value| value.expr.clone()).collect(),
            chosen,
        )))
    }

    pub(super) fn handle(&mut self, expr: &syn::Expr) -> Checked<Expr> {
        if self.formula.is_some() {
            return advise(
                expr,
                "the closure of `compute` cannot use handles",
                "use `for` loops",
            );
        }
        let value = self.scalar(expr)?;
        self.expect(&value, Scalar::Handle, expr)
            .map(|()| value.expr)
    }

    fn handle_builtin(
        &mut self,
        name: &str,
        args: &[&syn::Expr],
        ty: Option<DType>,
    ) -> Checked<Option<Value>> {
        Ok(Some(match (name, args) {
            ("address_of", [place]) => self
                .element_place(place)
                .map(|element| element.buffer.address_of(element.indices()))?
                .into(),
            ("data", [buffer]) => self.place(buffer)?.buffer.data().into(),
            ("load", [handle, index]) => {
                let (pointer, offset) = (self.handle(handle)?, self.scalar(index)?);
                self.expect_class(&offset, Class::Integer, "an index", index)?;
                let Some(elem) = ty.map(|ty| ty.scalar).or(pointer.pointee()) else {
                    return advise(
                        handle,
                        "the type behind this handle is not known",
                        "write `load::<f32>(handle, index)`",
                    );
                };
                let dtype = elem.x(offset.expr.lanes());
                Expr::new(ExprKind::RawLoad(pointer, offset.expr), dtype).into()
            }
            ("store", [handle, index, value]) => {
                let (written, pointer, offset) = (
                    self.scalar(value)?,
                    self.handle(handle)?,
                    self.scalar(index)?,
                );
                self.expect_class(&offset, Class::Integer, "an index", index)?;
                pointer
                    .pointee()
                    .map(|elem| self.expect(&written, elem, value))
                    .transpose()?;
                self.writes += 1;
                self.emit(StmtKind::RawStore(pointer, offset.expr, written.expr));
                Value::UNIT
            }
            _ => return Ok(None),
        }))
    }
}

/// What is in the turbofish of `call`.
pub(super) fn stated_arguments(call: &syn::ExprCall) -> Vec<&syn::GenericArgument> {
    let last = match bare(&call.func) {
        syn::Expr::Path(path) => path.path.segments.last(),
        _ => None,
    };
    last.map_or(Vec::new(), |last| generic_arguments(&last.arguments))
}
