//! Operators and assignments.

use syn::{BinOp, UnOp};

use super::branch::Arm;
use super::literal::signed_literal;
use super::{At, Checked, Checker, Class, Operand, Ty, Typed, Value, View, advise, bare, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, Scalar, UnaryOp};

/// The operation, and whether it assigns its result.
fn operation(op: BinOp) -> Option<(BinaryOp, bool)> {
    macro_rules! table {
        ($($plain:ident $(| $assigning:ident)?),+) => {
            match op {
                $(BinOp::$plain(_) => Some((BinaryOp::$plain, false)),
                $(BinOp::$assigning(_) => Some((BinaryOp::$plain, true)),)?)+
                _ => None,
            }
        };
    }
    table!(
        Add | AddAssign,
        Sub | SubAssign,
        Mul | MulAssign,
        Div | DivAssign,
        Rem | RemAssign,
        BitAnd | BitAndAssign,
        BitOr | BitOrAssign,
        BitXor | BitXorAssign,
        Shl | ShlAssign,
        Shr | ShrAssign,
        And,
        Or,
        Eq,
        Ne,
        Lt,
        Le,
        Gt,
        Ge
    )
}

impl Checker<'_, '_> {
    pub(super) fn unary(&mut self, unary: &syn::ExprUnary) -> Checked<Value> {
        let (op, class) = match (unary.op, signed_literal(&unary.expr)) {
            (UnOp::Neg(_), Some((literal @ (syn::Lit::Int(_) | syn::Lit::Float(_)), false))) => {
                return self.literal(literal, true, None).map(Into::into);
            }
            (UnOp::Neg(_), _) => (UnaryOp::Neg, Class::Number),
            (UnOp::Not(_), _) => (UnaryOp::Not, Class::Bits),
            _ => return self.eval(&unary.expr).map(Value::dereferenced),
        };
        let (value, at): (_, At) = (self.eval(&unary.expr)?, &*unary.expr);
        if value.record().is_some() {
            let (name, method) = if op == UnaryOp::Neg {
                ("Neg", "neg")
            } else {
                ("Not", "not")
            };
            return self.trait_method(name, method, vec![Operand { value, at }], &unary.op);
        }
        let value = self.scalar_in(value, at)?;
        self.expect_class(&value, class, &format!("`{op}`"), &unary.expr)?;
        let mut result = value.with(Expr::unary(op, value.expr.clone()));
        if op == UnaryOp::Neg {
            self.memo.types.note_signed(value.ty);
            if value.expr.scalar() == Scalar::I64 && self.memo.types.is_settled {
                result.ty = Scalar::I64.into();
            }
        }
        Ok(result.into())
    }

    pub(super) fn binary(&mut self, binary: &syn::ExprBinary) -> Checked<Value> {
        match operation(binary.op)
            .ok_or_else(|| refuse(binary.op, "kernels do not have this operator"))?
        {
            (op, true) => self.update(op, binary).map(|()| Value::UNIT),
            (op @ (BinaryOp::And | BinaryOp::Or), _) => self.short_circuit(op, binary),
            (op, false) => {
                let operands = self.operands([&*binary.left, &*binary.right])?;
                if let Some(value) = self.compare_slices(&binary.op, &operands)? {
                    return Ok(value);
                }
                let compares = matches!(op, BinaryOp::Eq | BinaryOp::Ne);
                if operands.iter().any(|it| it.value.record().is_some())
                    || compares && operands.iter().all(|it| it.value.is_composite())
                {
                    return self.composite_operator((op, false), operands, &binary.op);
                }
                self.apply(op, &operands[0], &operands[1]).map(Into::into)
            }
        }
    }

    /// `left op right`, for an operator that evaluates both.
    pub(super) fn apply(
        &mut self,
        op: BinaryOp,
        left: &Operand,
        right: &Operand,
    ) -> Checked<Typed> {
        use BinaryOp::*;
        if let (Eq | Ne, Value::Optional(a), Value::Optional(b)) = (op, &left.value, &right.value) {
            let equal = self.options_equal(a, b, right.at)?;
            return Ok(if op == Eq { equal } else { !equal }.into());
        }
        if let (Lt | Le | Gt | Ge, Value::Tuple(_)) = (op, &left.value) {
            let (order, is_ordered) =
                self.order("partial_cmp", &left.value, &right.value, right.at)?;
            return Ok(is_ordered.and(Expr::combine(op, order, 0)).into());
        }
        let (a, mut b) = (
            self.scalar_in(left.value.clone(), left.at)?,
            self.scalar_in(right.value.clone(), right.at)?,
        );
        let class = match op {
            Shl | Shr => Class::Integer,
            BitAnd | BitOr | BitXor => Class::Bits,
            _ if op.is_comparison() => Class::Element,
            _ => Class::Number,
        };
        self.expect_class(&a, class, &format!("`{op}`"), left.at)?;
        if matches!(op, Shl | Shr) {
            self.expect_class(&b, class, &format!("`{op}`"), right.at)?;
            b = a.with(b.expr.cast(self.scalar_of(a.ty)));
        }
        // Of a literal and a variable that disagree, the literal is the one to change.
        match a.expr.as_number() {
            Some(_) if b.expr.as_number().is_none() => self.expect_like(&a, &b, left.at)?,
            _ => self.expect_like(&b, &a, right.at)?,
        }
        match op {
            Lt | Ge | Max => self.note_floor(&a, &b),
            Gt | Le => self.note_floor(&b, &a),
            _ => {}
        }
        let ty = self.common_type(&[&a, &b]);
        let (a, b) = (self.updated(&a).expr, self.updated(&b).expr);
        let expr = match ty {
            Ty::Usize => self.unsigned(op, a, b),
            _ if op.is_division() => self.signed(op, a, b).at_line(self.line()),
            _ => self.signed(op, a, b),
        };
        Ok(if op.is_comparison() {
            expr.into()
        } else {
            Typed::new(expr, ty)
        })
    }

    /// Notes that `value` is tested for being below `floor`. Only a signed one can be below a bare `0`.
    pub(super) fn note_floor(&mut self, value: &Typed, floor: &Typed) {
        if floor.expr.as_int() == Some(0)
            && matches!(floor.ty, Ty::Unknown(_))
            && !self.memo.types.is_settled
            && self.may_go_below_zero(&value.expr)
        {
            self.memo.types.note_floored(floor.ty);
        }
    }

    fn short_circuit(&mut self, op: BinaryOp, binary: &syn::ExprBinary) -> Checked<Value> {
        let left = self.mask(&binary.left)?;
        let goes_on = op == BinaryOp::And;
        let [mut if_stopped, if_going] =
            [!goes_on, goes_on].map(|outcome| self.unset_where(&left.expr, outcome));
        let mut outcomes: [super::assigned::Unset; 2] = Default::default();
        let evaluated = self.arm_where((&left.expr, goes_on), if_going, |this| {
            let right = this.mask(&binary.right)?;
            outcomes = [false, true].map(|outcome| this.unset_where(&right.expr, outcome));
            Ok(right.into())
        })?;
        let right = self.scalar_in(evaluated.value.clone(), &binary.right)?;
        self.expect_like(&right, &left, &binary.right)?;
        let decided = Arm::of(Expr::from(!goes_on));
        let result = match super::value::within_lets(&evaluated.stmts, &right.expr) {
            Some(right) => Expr::binary(op, left.expr, right).into(),
            None if goes_on => self.merge(left.expr, evaluated, decided, binary)?,
            None => self.merge(left.expr, decided, evaluated, binary)?,
        };
        outcomes[usize::from(!goes_on)].extend(if_stopped.drain());
        self.decided = Some((self.scalar_in(result.clone(), binary)?.expr, outcomes));
        Ok(result)
    }

    pub(super) fn assign(&mut self, assign: &syn::ExprAssign) -> Checked<()> {
        if self.permute(assign)? {
            return Ok(());
        }
        self.name_subject(&assign.left);
        let value = self.eval(&assign.right)?;
        let mut value = self.read(value, &assign.right)?;
        let (writes, (stmts, target)) =
            (self.writes, self.capture(|this| this.target(&assign.left))?);
        // Every part of the value is computed before any is written.
        if value.is_compound()
            || matches!(target, Value::Movable(_))
            || !stmts.is_empty() && (writes != self.writes || has_call(&value))
        {
            value = self.evaluated(value);
        }
        self.out.extend(stmts);
        self.write(&target, &assign.left, value, &assign.right)
    }

    /// Blocks that are made for the value take their names from what it is assigned to.
    fn name_subject(&mut self, mut target: &syn::Expr) {
        while let syn::Expr::Index(index) = target {
            target = &index.expr;
        }
        if let syn::Expr::Path(path) = target
            && let Some(ident) = path.path.get_ident()
        {
            self.subject = super::name_of(ident);
        }
    }

    /// A place, or a tuple of them. `_` is [`Value::Never`].
    fn target(&mut self, expr: &syn::Expr) -> Checked<Value> {
        match bare(expr) {
            syn::Expr::Tuple(syn::ExprTuple { elems, .. })
            | syn::Expr::Array(syn::ExprArray { elems, .. }) => elems
                .iter()
                .map(|item| self.target(item))
                .collect::<Checked<_>>()
                .map(Value::Tuple),
            syn::Expr::Infer(_) => Ok(Value::Never),
            other if let Some(variable) = self.reference_variable(other)? => Ok(variable),
            other => {
                self.note_written(other);
                self.eval(other)
            }
        }
    }

    /// `value` with nothing left in it that a write could change.
    pub(super) fn evaluated(&mut self, value: Value) -> Value {
        match value {
            Value::Scalar(typed) => typed.with(self.freeze(&typed.expr)).into(),
            Value::Reference(view) => Value::Reference(self.frozen(&view)),
            Value::Place(view) if view.rank() == 0 => Value::Place(self.frozen(&view)),
            Value::Sequence(items) => Value::Sequence(self.frozen_sequence(&items).into()),
            other => other.map_parts(|part| self.evaluated(part)),
        }
    }

    pub(super) fn write(&mut self, target: &Value, place: At, value: Value, at: At) -> Checked<()> {
        match (target, value) {
            (Value::Never, value) | (_, value @ Value::Never) => self.discard(value, at),
            (Value::Movable(variable), value) => self.move_variable(variable, &value, at),
            (Value::Optional(option), value) => self.write_option(option, place, &value, at),
            (_, value)
                if value.is_composite()
                    && !matches!((target, &value), (Value::Tuple(_), Value::Tuple(_))) =>
            {
                self.write_composite(target, place, value, at)
            }
            (Value::Tuple(targets), Value::Tuple(items)) if targets.len() == items.len() => targets
                .iter()
                .zip(items)
                .try_for_each(|(target, item)| self.write(target, place, item, at)),
            (Value::Tuple(_) | Value::Struct(..), value) => Err(refuse(
                at,
                format!(
                    "expected {}, found {}",
                    target.description(),
                    value.description()
                ),
            )),
            (_, value) => {
                let (element, value) = (assignable(target, place)?, self.scalar_in(value, at)?);
                let store = self.store(element, place, &value, at)?;
                self.emit(store);
                Ok(())
            }
        }
    }

    /// `place op= value`.
    fn update(&mut self, op: BinaryOp, binary: &syn::ExprBinary) -> Checked<()> {
        let (place, at) = (&*binary.left, &*binary.right);
        self.name_subject(place);
        let (start, value) = (self.out.len(), self.eval(at)?);
        let value = self.read(value, at)?;
        self.note_written(place);
        let (writes, (mut stmts, target)) = (self.writes, self.capture(|this| this.eval(place))?);
        if target.record().is_some() || value.record().is_some() {
            // Unless both are numbers, Rust finds the place first.
            let (frozen, target) = self.capture(|this| Ok(this.evaluated(target)))?;
            stmts.extend(frozen);
            self.out.splice(start..start, stmts);
            let args = vec![
                Operand {
                    value: target,
                    at: place,
                },
                Operand { value, at },
            ];
            return self
                .composite_operator((op, true), args, &binary.op)
                .map(drop);
        }
        let mut value = self.scalar_in(value, at)?;
        let mut element = assignable(&target, place)?.clone();
        let index_has_call = element.indices().iter().any(Expr::has_call);
        if value.expr.has_call() || writes != self.writes {
            value.expr = self.freeze(&value.expr);
        }
        self.out.extend(stmts);
        if index_has_call {
            element = self.frozen(&element);
        }
        let old = Operand {
            value: Value::Place(element.clone()),
            at: place,
        };
        let new = self.apply(
            op,
            &old,
            &Operand {
                value: value.into(),
                at,
            },
        )?;
        self.write(&Value::Place(element), place, new.into(), at)
    }
}

fn has_call(value: &Value) -> bool {
    matches!(value, Value::Scalar(typed) if typed.expr.has_call())
}

pub(super) fn assignable<'v>(target: &'v Value, at: At) -> Checked<&'v View> {
    match target.as_view() {
        Some(view) if view.rank() == 0 => Ok(view),
        Some(view) => advise(
            at,
            "a whole buffer cannot be assigned",
            format!(
                "assign to `{}` in a loop, or use `{}.compute(…)`",
                view.example(),
                view.buffer.name
            ),
        ),
        None => advise(
            at,
            "cannot assign to this, which is not mutable",
            "declare a variable with `let mut`",
        ),
    }
}
