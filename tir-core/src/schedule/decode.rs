//! From the operands of an instruction to the arguments of its primitive, and back from its result.

use super::handle::Referent;
use super::refusal::refuse;
use super::site::{BlockSite, LoopSite, Site};
use super::step::Step;
use super::{BufferIndex, Operand};
use crate::arith::IndexMap;
use crate::ext::*;
use crate::ir::{
    Attr, BlockId, DType, Expr, Param, Rewriter, Scalar, Scope, Substitution, ThreadAxis, Var,
};
use crate::tvm_names::SCALARS;
use crate::{Error, Result, error};

/// A type that a primitive takes an argument as.
pub(super) trait Decode: Sized {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self>;
}

fn expected(what: &str, name: &str) -> Error {
    error!(Schedule, "`{name}` must be {what}")
}

impl Step<'_> {
    pub(super) fn decode<T: Decode>(&self, name: &str, operand: &Operand) -> Result<T> {
        T::decode(operand, self, name.trim_start_matches("r#"))
    }
}

impl Decode for bool {
    fn decode(operand: &Operand, _: &Step, name: &str) -> Result<Self> {
        match operand {
            Operand::Bool(flag) => Ok(*flag),
            _ => Err(expected("true or false", name)),
        }
    }
}

impl Decode for i64 {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match (operand, step.referent(operand)) {
            (Operand::Int(value), _) | (_, Some(Referent::Int(value))) => Ok(*value),
            _ => Err(expected("an integer", name)),
        }
    }
}

impl Decode for usize {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        let value = i64::decode(operand, step, name)?;
        Self::try_from(value)
            .map_err(|_| refuse(format!("`{name}` is negative ({value})"), "count from 0"))
    }
}

impl Decode for f64 {
    fn decode(operand: &Operand, _: &Step, name: &str) -> Result<Self> {
        match *operand {
            Operand::Float(value) if value.is_finite() => Ok(value),
            Operand::Int(value) => Ok(value as f64),
            _ => Err(expected("a finite number", name)),
        }
    }
}

impl Decode for String {
    fn decode(operand: &Operand, _: &Step, name: &str) -> Result<Self> {
        match operand {
            Operand::Str(text) => Ok(text.clone()),
            _ => Err(expected("text", name)),
        }
    }
}

fn unknown(what: &str, text: &str, known: impl IntoIterator<Item = &'static str>) -> Error {
    let known: Vec<_> = known.into_iter().map(|name| format!("`{name}`")).collect();
    refuse(
        format!("`{text}` is not {what}"),
        format!("use one of {}", known.join(", ")),
    )
}

impl Decode for Scope {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        let text = String::decode(operand, step, name)?;
        let known = Self::ALL.iter().map(|scope| scope.name());
        Self::from_name(&text).ok_or_else(|| unknown("a storage scope", &text, known))
    }
}

impl Decode for ThreadAxis {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        let text = String::decode(operand, step, name)?;
        let known = crate::ir::THREAD_AXES.map(|(_, name)| name);
        Self::from_name(&text).ok_or_else(|| unknown("a thread axis", &text, known))
    }
}

/// TVM's name for an element type, such as `float32`.
pub(super) fn tvm_type_name(scalar: Scalar) -> String {
    SCALARS.name(scalar).unwrap_or(scalar.name()).into()
}

/// The element type that Rust or TVM calls `name`.
pub(super) fn type_named(name: &str) -> Option<Scalar> {
    let mut elements = Scalar::ELEMENTS.iter().copied();
    elements.find(|&scalar| scalar.name() == name || tvm_type_name(scalar) == name)
}

impl Decode for Scalar {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        let text = String::decode(operand, step, name)?;
        let known = Self::ELEMENTS.iter().map(|scalar| scalar.name());
        type_named(&text).ok_or_else(|| unknown("an element type", &text, known))
    }
}

impl Decode for DType {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        Scalar::decode(operand, step, name).map(Self::from)
    }
}

impl<T: Decode> Decode for Option<T> {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match (operand, step.referent(operand)) {
            (Operand::None, _) | (_, Some(Referent::Inferred)) => Ok(None),
            _ => T::decode(operand, step, name).map(Some),
        }
    }
}

impl<T: Decode> Decode for Vec<T> {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        let items = operand.items().iter();
        items.map(|item| T::decode(item, step, name)).collect()
    }
}

impl<A: Decode, B: Decode> Decode for (A, B) {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match operand.items() {
            [a, b] => Ok((A::decode(a, step, name)?, B::decode(b, step, name)?)),
            _ => Err(expected("a pair", name)),
        }
    }
}

impl Decode for BufferIndex {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match <(usize, i64)>::decode(operand, step, name)? {
            (index, 0) => Ok(Self::Read(index)),
            (index, 1) => Ok(Self::Write(index)),
            _ => Err(expected("a read (0) or a write (1)", name)),
        }
    }
}

impl Decode for Attr {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        Ok(match operand {
            Operand::Bool(flag) => Self::Bool(*flag),
            Operand::Int(_) | Operand::Value(_) => Self::Int(i64::decode(operand, step, name)?),
            Operand::Float(_) => Self::Float(f64::decode(operand, step, name)?),
            Operand::Str(text) => Self::Str(text.clone()),
            Operand::List(_) => Self::List(Vec::decode(operand, step, name)?),
            Operand::Map(items) => {
                let items = items
                    .iter()
                    .map(|(key, item)| Ok((key.clone(), Self::decode(item, step, name)?)));
                Self::Map(items.collect::<Result<_>>()?)
            }
            _ => return Err(expected("a number, a flag, text or a list", name)),
        })
    }
}

impl Decode for IndexMap {
    /// A trace outlives the function that it was recorded on, so sizes are matched by name.
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        let constant = |value: Expr| Ok(Self::new(Vec::new(), vec![value]));
        let map = match operand {
            Operand::IndexMap(map) => map,
            Operand::Int(value) => return constant((*value).into()),
            Operand::Float(value) => return constant((*value).into()),
            _ => return Err(expected("an index map", name)),
        };
        super::trace::check_storable(map)?;
        let scalars = step.func.params.iter().filter_map(Param::as_scalar);
        let known: Vec<&Var> = scalars.chain(&step.func.sizes).collect();
        let mut by_name = Substitution::new();
        let used = map.results.iter().flat_map(Expr::free_vars);
        for var in used.filter(|var| !map.params.contains(var)) {
            let own = known.iter().find(|known| known.name() == var.name());
            let own = own.ok_or_else(|| {
                refuse(
                    format!("`{name}` uses `{var}`, which is no size of the function"),
                    "an index map may use its own indices, constants and the function's sizes",
                )
            })?;
            by_name.set_var(&var, *own);
        }
        Ok(Self::new(map.params.clone(), by_name.exprs(&map.results)))
    }
}

impl Decode for Site {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match step.referent(operand) {
            Some(Referent::Block(id)) => Ok(step.block(*id)?.into()),
            Some(Referent::Loop(var)) => Ok(step.find_loop(var)?.into()),
            _ => Err(expected("a block or a loop", name)),
        }
    }
}

impl Decode for BlockSite {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match step.referent(operand) {
            Some(Referent::Block(id)) => step.block(*id),
            _ => Err(expected("a block", name)),
        }
    }
}

impl Decode for LoopSite {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match step.referent(operand) {
            Some(Referent::Loop(var)) => step.find_loop(var),
            _ => Err(expected("a loop", name)),
        }
    }
}

/// Where to compute a block.
#[derive(Clone)]
pub(super) enum Location {
    InPlace,
    Inlined,
    Loop(LoopSite),
}

impl Decode for Location {
    fn decode(operand: &Operand, step: &Step, name: &str) -> Result<Self> {
        match step.referent(operand) {
            Some(Referent::InPlace) => Ok(Self::InPlace),
            Some(Referent::Inlined) => Ok(Self::Inlined),
            _ => LoopSite::decode(operand, step, name).map(Self::Loop),
        }
    }
}

/// What a primitive returns.
pub(super) trait Outcome {
    fn referents(self) -> Vec<Referent>;
}

impl Outcome for () {
    fn referents(self) -> Vec<Referent> {
        Vec::new()
    }
}

impl<T: Into<Referent>> Outcome for T {
    fn referents(self) -> Vec<Referent> {
        vec![self.into()]
    }
}

impl<T: Into<Referent>> Outcome for Vec<T> {
    fn referents(self) -> Vec<Referent> {
        self.into_iter().map(Into::into).collect()
    }
}

impl From<BlockId> for Referent {
    fn from(id: BlockId) -> Self {
        Self::Block(id)
    }
}

impl From<Var> for Referent {
    fn from(var: Var) -> Self {
        Self::Loop(var)
    }
}

impl From<i64> for Referent {
    fn from(value: i64) -> Self {
        Self::Int(value)
    }
}
