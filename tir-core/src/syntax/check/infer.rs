//! Inference of the types of literals and of the surrounding module's constants.

use rustc_hash::FxHashMap;

use crate::ir::{Scalar, TypeBound};

/// The type of each lane of a value, which may not be known yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ty {
    Known(Scalar),
    Unknown(usize),
}

impl From<Scalar> for Ty {
    fn from(scalar: Scalar) -> Self {
        Self::Known(scalar)
    }
}

/// A set of types.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Class {
    /// Any type that a buffer can hold.
    Element,
    Number,
    Integer,
    Float,
    /// An integer or `bool`.
    Bits,
    /// Any type that an integer literal can have, which includes `T: Numeric`.
    Whole,
}

impl Class {
    pub(super) fn of(bound: TypeBound) -> Self {
        match bound {
            TypeBound::Float => Self::Float,
            TypeBound::Integer => Self::Integer,
            TypeBound::Numeric => Self::Number,
        }
    }

    pub(super) fn description(self) -> &'static str {
        match self {
            Self::Element => "a number or a `bool`",
            Self::Number => "a number",
            Self::Integer | Self::Whole => "an integer",
            Self::Float => "a float",
            Self::Bits => "an integer or a `bool`",
        }
    }

    fn holds(self, ty: Scalar) -> bool {
        match self {
            Self::Element => ty.is_numeric() || ty == Scalar::Bool,
            Self::Number => ty.is_numeric(),
            Self::Integer => ty.is_int(),
            Self::Float => ty.is_float(),
            Self::Bits => ty.is_int() || ty == Scalar::Bool,
            Self::Whole => ty.is_numeric() && !ty.is_float(),
        }
    }

    fn intersection(self, other: Self) -> Option<Self> {
        match (self, other) {
            _ if self == other => Some(self),
            (Self::Element, narrower) | (narrower, Self::Element) => Some(narrower),
            (Self::Number, Self::Bits) | (Self::Bits, Self::Number) => Some(Self::Integer),
            (Self::Number, narrower) | (narrower, Self::Number) => Some(narrower),
            (Self::Float, _) | (_, Self::Float) => None,
            _ => Some(Self::Integer),
        }
    }
}

/// What an unknown type belongs to.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum Owner {
    /// The piece of syntax at this address, which may have several.
    Syntax(usize, usize),
    Constant(String),
}

#[derive(Clone, Copy)]
enum State {
    Same(Ty),
    Within(Class),
}

/// A union-find forest of unknown types.
#[derive(Default)]
pub(super) struct Inference {
    owners: FxHashMap<Owner, usize>,
    states: Vec<State>,
    /// Whether every type has been decided, as in the second run.
    pub is_settled: bool,
}

impl Inference {
    pub(super) fn unknown(&mut self, owner: Owner, class: Class) -> Ty {
        let next = self.states.len();
        let unknown = *self.owners.entry(owner).or_insert(next);
        if unknown == next {
            self.states.push(State::Within(class));
        }
        self.resolve(Ty::Unknown(unknown))
    }

    fn resolve(&mut self, ty: Ty) -> Ty {
        let mut root = ty;
        while let Ty::Unknown(at) = root
            && let State::Same(next) = self.states[at]
        {
            root = next;
        }
        let mut step = ty;
        while let Ty::Unknown(at) = step
            && let State::Same(next) = &mut self.states[at]
        {
            step = std::mem::replace(next, root);
        }
        root
    }

    /// The type, or else the one that it gets if nothing more is learnt.
    pub(super) fn guess(&mut self, ty: Ty, integer: Scalar) -> Scalar {
        match self.resolve(ty) {
            Ty::Known(scalar) => scalar,
            Ty::Unknown(at) if matches!(self.states[at], State::Within(Class::Float)) => {
                Scalar::F64
            }
            Ty::Unknown(_) => integer,
        }
    }

    /// Decides every type that is still unknown.
    pub(super) fn settle(&mut self, integer: Scalar) {
        for at in 0..self.states.len() {
            self.states[at] = State::Same(self.guess(Ty::Unknown(at), integer).into());
        }
        self.is_settled = true;
    }

    /// Makes `ty` one of `class`, if it can be.
    pub(super) fn restrict(&mut self, ty: Ty, class: Class) -> bool {
        match self.resolve(ty) {
            Ty::Known(scalar) => class.holds(scalar),
            Ty::Unknown(at) => match &mut self.states[at] {
                State::Within(own) => own.intersection(class).map(|both| *own = both).is_some(),
                State::Same(_) => false,
            },
        }
    }

    /// Makes two types the same, if they can be.
    pub(super) fn unify(&mut self, a: Ty, b: Ty) -> bool {
        match (self.resolve(a), self.resolve(b)) {
            (a, b) if a == b => true,
            (Ty::Unknown(at), other) | (other, Ty::Unknown(at)) => {
                let state = self.states[at];
                let fits = matches!(state, State::Within(class) if self.restrict(other, class));
                if fits {
                    self.states[at] = State::Same(other);
                }
                fits
            }
            _ => false,
        }
    }
}
