//! Reading a function's sizes from its arguments, and checking their shapes against it.

use super::{BinaryOp, Expr, ExprKind, Number, Param, PrimFunc, Scalar, Var, VarKind};
use crate::ext::*;
use crate::{Error, Result, error, limits};

/// The shapes and strides of a call's arrays, by the position of the parameter.
pub trait ArrayShapes {
    /// The length of a dimension.
    fn dim(&self, param: usize, axis: usize) -> i64;
    /// The stride of a dimension, in elements.
    fn stride(&self, param: usize, axis: usize) -> i64;
}

/// A plan, made once for a function, that binds its sizes at each call without allocating.
///
/// It works on *slots*: one for each parameter, then one for each size. A scalar's holds its bits,
/// extended by the sign if it is a signed integer.
#[derive(Clone, Debug)]
pub struct Signature {
    params: Vec<Param>,
    /// The variable in each slot; none for a buffer.
    vars: Vec<Option<Var>>,
    /// The slots of sizes that no argument determines.
    free: Vec<usize>,
    /// The slots of scalars that shapes use.
    index_params: Vec<usize>,
    constraints: Vec<Constraint>,
}

#[derive(Clone, Debug)]
struct Constraint {
    measure: Measure,
    declared: Expr,
    rule: Rule,
}

/// Something that an argument has, and the signature declares.
#[derive(Clone, Copy, Debug)]
enum Measure {
    Dim(usize, usize),
    Stride(usize, usize),
    Offset(usize),
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    /// It gives the size in this slot, which is at most the limit.
    Bind(usize, i64),
    /// It gives the size in this slot through a formula.
    Solve(usize),
    EqualsSlot(usize),
    EqualsConstant(i64),
    EqualsFormula,
}

impl Signature {
    /// The plan for `func`, which is verified.
    pub fn new(func: &PrimFunc) -> Self {
        let scalar = |param: &Param| match param {
            Param::Scalar(var) => Some(var.clone()),
            Param::Buffer { .. } => None,
        };
        let vars: Vec<_> = func
            .params
            .iter()
            .map(scalar)
            .chain(func.sizes.iter().cloned().map(Some))
            .collect();
        let is_index = |&slot: &usize| {
            vars[slot]
                .as_ref()
                .is_some_and(|var| var.kind() == VarKind::Index)
        };
        let index_params = (0..func.params.len()).filter(is_index).collect();
        let mut signature = Self {
            params: func.params.clone(),
            vars,
            free: Vec::new(),
            index_params,
            constraints: Vec::new(),
        };
        signature.plan(declarations(func), &[]);
        signature
    }

    /// Orders the constraints, taking the sizes in `named` as known from the start.
    fn plan(&mut self, mut pending: Vec<(Measure, Expr)>, named: &[(&str, i64)]) {
        let is_named = |&slot: &usize| named.iter().any(|(name, _)| *name == self.name(slot));
        let mut unknown: Vec<usize>;
        (self.free, unknown) = (self.params.len()..self.vars.len()).partition(is_named);
        while !pending.is_empty() {
            let rules = pending
                .iter()
                .map(|(_, declared)| self.rule(declared, &unknown));
            // A formula is solved only if nothing states the size outright.
            let best = rules.enumerate().filter_map(|(at, rule)| Some((at, rule?)));
            let Some((at, rule)) =
                best.min_by_key(|(at, rule)| (matches!(rule, Rule::Solve(_)), *at))
            else {
                self.free.push(unknown.remove(0));
                continue;
            };
            if let Rule::Bind(slot, _) | Rule::Solve(slot) = rule {
                unknown.retain(|&other| other != slot);
            }
            let (measure, declared) = pending.remove(at);
            self.constraints.push(Constraint {
                measure,
                declared,
                rule,
            });
        }
        self.free.append(&mut unknown);
    }

    /// What a declaration can do while the sizes in `unknown` have no value.
    fn rule(&self, declared: &Expr, unknown: &[usize]) -> Option<Rule> {
        let slots = declared
            .free_vars()
            .into_iter()
            .filter_map(|var| self.slot(&var));
        let missing: Vec<usize> = slots.filter(|slot| unknown.contains(slot)).collect();
        let own_slot = declared.as_var().and_then(|var| self.slot(var));
        match (&missing[..], own_slot) {
            ([], Some(slot)) => Some(Rule::EqualsSlot(slot)),
            ([], None) => Some(
                declared
                    .as_int()
                    .map_or(Rule::EqualsFormula, Rule::EqualsConstant),
            ),
            (&[slot], Some(_)) => Some(Rule::Bind(slot, self.limit(slot))),
            (&[slot], None) if is_linear(declared, self.vars[slot].as_ref()?) => {
                Some(Rule::Solve(slot))
            }
            _ => None,
        }
    }

    fn slot(&self, var: &Var) -> Option<usize> {
        self.vars
            .iter()
            .position(|other| other.as_ref() == Some(var))
    }

    fn limit(&self, slot: usize) -> i64 {
        let narrow = self.vars[slot]
            .as_ref()
            .is_some_and(|var| var.dtype() == Scalar::I32);
        if narrow {
            i32::MAX.into()
        } else {
            limits::SIZE
        }
    }

    fn name(&self, slot: usize) -> &str {
        self.vars[slot].as_ref().map_or("", Var::name)
    }

    /// How many slots [`Signature::bind`] fills.
    pub fn slots(&self) -> usize {
        self.vars.len()
    }

    /// Fills the slots of the sizes, given those of the scalar parameters, and checks every shape.
    ///
    /// `named` gives the sizes that no argument determines; any others in it are checked.
    #[inline]
    pub fn bind(
        &self,
        slots: &mut [i64],
        arrays: &impl ArrayShapes,
        named: &[(&str, i64)],
    ) -> Result<()> {
        let is_named = |&slot: &usize| named.iter().any(|(name, _)| *name == self.name(slot));
        if named.is_empty() || self.free.iter().all(is_named) {
            return self.follow_plan(slots, arrays, named);
        }
        // Of `M * N`, either size gives the other.
        let mut replanned = self.clone();
        let constraints = std::mem::take(&mut replanned.constraints);
        replanned.plan(
            constraints
                .into_iter()
                .map(|constraint| (constraint.measure, constraint.declared))
                .collect(),
            named,
        );
        replanned.follow_plan(slots, arrays, named)
    }

    #[inline]
    fn follow_plan(
        &self,
        slots: &mut [i64],
        arrays: &impl ArrayShapes,
        named: &[(&str, i64)],
    ) -> Result<()> {
        if !(self.free.is_empty() && self.index_params.is_empty()) {
            self.bind_given(slots, named)?;
        }
        for constraint in &self.constraints {
            let actual = match constraint.measure {
                Measure::Dim(param, axis) => arrays.dim(param, axis),
                Measure::Stride(param, axis) => arrays.stride(param, axis),
                Measure::Offset(_) => 0,
            };
            let holds = match constraint.rule {
                Rule::Bind(slot, limit) => {
                    slots[slot] = actual;
                    (0..=limit).contains(&actual)
                }
                Rule::EqualsSlot(slot) => slots[slot] == actual,
                Rule::EqualsConstant(value) => value == actual,
                Rule::EqualsFormula => self.evaluate(&constraint.declared, slots) == Some(actual),
                Rule::Solve(slot) => self
                    .solve(&constraint.declared, slot, actual, slots)
                    .is_some(),
            };
            if !holds {
                self.excuse(constraint, actual, slots, arrays)?;
            }
        }
        named
            .iter()
            .try_for_each(|&(name, value)| self.check_named(name, value, slots))
    }

    fn bind_given(&self, slots: &mut [i64], named: &[(&str, i64)]) -> Result<()> {
        for &slot in &self.free {
            let name = self.name(slot);
            let given = named
                .iter()
                .find(|(other, _)| *other == name)
                .ok_or_else(|| {
                    error!(Argument, "no argument determines size `{name}`")
                        .with_help("give its value by name")
                })?;
            slots[slot] = given.1;
        }
        let least = |slot| {
            if slot < self.params.len() {
                -limits::SIZE
            } else {
                0
            }
        };
        let in_range = |&slot: &usize| (least(slot)..=self.limit(slot)).contains(&slots[slot]);
        match self
            .free
            .iter()
            .chain(&self.index_params)
            .find(|slot| !in_range(slot))
        {
            Some(&slot) => Err(self.out_of_range(slot, slots[slot])),
            None => Ok(()),
        }
    }

    fn check_named(&self, name: &str, value: i64, slots: &[i64]) -> Result<()> {
        match (self.params.len()..self.slots()).find(|&slot| self.name(slot) == name) {
            Some(slot) if slots[slot] == value => Ok(()),
            Some(slot) => Err(error!(
                Argument,
                "size `{name}` is given as {value}, but the arrays make it {}", slots[slot]
            )),
            None => Err(error!(Argument, "the function has no size `{name}`")),
        }
    }

    fn evaluate(&self, formula: &Expr, slots: &[i64]) -> Option<i64> {
        crate::ir::evaluate_index(formula, &|var| {
            Some(Number::from_bits(
                slots[self.slot(var)?] as u64,
                var.dtype().scalar,
            ))
        })
        .ok()
    }

    fn solve(&self, formula: &Expr, slot: usize, actual: i64, slots: &mut [i64]) -> Option<()> {
        let mut at = |size| {
            slots[slot] = size;
            self.evaluate(formula, slots)
        };
        let base = at(0)?;
        let size = actual
            .checked_sub(base)?
            .checked_div(at(1)?.checked_sub(base)?)
            .unwrap_or(0);
        ((0..=self.limit(slot)).contains(&size) && at(size)? == actual).then_some(())
    }

    fn out_of_range(&self, slot: usize, value: i64) -> Error {
        error!(
            Argument,
            "size `{}` is {value}, outside 0 to the limit of {}",
            self.name(slot),
            self.limit(slot)
        )
    }

    /// Accepts a mismatch that cannot matter, and explains any other.
    #[cold]
    fn excuse(
        &self,
        constraint: &Constraint,
        actual: i64,
        slots: &[i64],
        arrays: &dyn ArrayShapes,
    ) -> Result<()> {
        let (param, what) = match (constraint.measure, constraint.rule) {
            (_, Rule::Bind(slot, _)) => return Err(self.out_of_range(slot, actual)),
            (Measure::Dim(param, axis), _) => (param, format!("dimension {axis}")),
            (Measure::Stride(_, _) | Measure::Offset(_), Rule::Solve(slot)) => {
                return Err(self.out_of_range(slot, slots[slot]));
            }
            (Measure::Stride(param, axis), _) if arrays.dim(param, axis) <= 1 => return Ok(()),
            (Measure::Stride(param, axis), _) => (param, format!("stride {axis}")),
            (Measure::Offset(param), _) => (param, "offset".into()),
        };
        let declared = &constraint.declared;
        let expected = match (constraint.rule, self.evaluate(declared, slots)) {
            (Rule::EqualsConstant(value), _) => value.to_string(),
            (Rule::Solve(slot), _) => format!("`{declared}` for some size `{}`", self.name(slot)),
            (_, Some(value)) => format!("`{declared}` = {value}{}", self.origins(declared)),
            (_, None) => format!("`{declared}`, which has no value for these sizes"),
        };
        let rank = self.params[param]
            .as_buffer()
            .map_or(0, |buffer| buffer.rank());
        let shape: Vec<i64> = (0..rank).map(|axis| arrays.dim(param, axis)).collect();
        let name = self.params[param].name();
        Err(error!(
            Argument,
            "argument `{name}` has shape {shape:?}: its {what} is {actual}, but must be {expected}"
        ))
    }

    /// Which arguments gave the sizes in `formula`.
    fn origins(&self, formula: &Expr) -> String {
        let origin = |constraint: &Constraint| match (constraint.rule, constraint.measure) {
            (Rule::Bind(slot, _) | Rule::Solve(slot), Measure::Dim(param, axis))
                if formula.uses_var(self.vars[slot].as_ref()?) =>
            {
                Some(format!(
                    " (`{}` is from dimension {axis} of `{}`)",
                    self.name(slot),
                    self.params[param].name()
                ))
            }
            _ => None,
        };
        self.constraints.iter().filter_map(origin).collect()
    }
}

fn declarations(func: &PrimFunc) -> Vec<(Measure, Expr)> {
    let mut all = Vec::new();
    for (at, buffer) in func
        .params
        .iter()
        .enumerate()
        .filter_map(|(at, param)| Some((at, param.as_buffer()?)))
    {
        all.extend(
            buffer
                .shape
                .iter()
                .enumerate()
                .map(|(axis, dim)| (Measure::Dim(at, axis), dim.clone())),
        );
        all.extend(
            buffer
                .strides
                .iter()
                .enumerate()
                .map(|(axis, stride)| (Measure::Stride(at, axis), stride.clone())),
        );
        // An argument starts at its first element, so only a symbolic offset says anything.
        all.extend(
            buffer
                .offset
                .iter()
                .filter(|offset| offset.as_var().is_some())
                .map(|offset| (Measure::Offset(at), offset.clone())),
        );
    }
    all
}

fn is_linear(formula: &Expr, size: &Var) -> bool {
    formula.descend(|| match formula.kind() {
        _ if !formula.uses_var(size) => true,
        ExprKind::Var(_) => true,
        ExprKind::Cast(a) => is_linear(a, size),
        ExprKind::Binary(BinaryOp::Mul, a, b) if a.uses_var(size) && b.uses_var(size) => false,
        ExprKind::Binary(BinaryOp::Add | BinaryOp::Sub | BinaryOp::Mul, a, b) => {
            is_linear(a, size) && is_linear(b, size)
        }
        _ => false,
    })
}
