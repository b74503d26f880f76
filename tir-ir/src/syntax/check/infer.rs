//! Inference of the types of literals and of the surrounding module's constants.

use rustc_hash::FxHashMap;

use crate::ir::{Scalar, TypeBound};

/// The type of each lane of a value, which may not be known yet.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ty {
    Known(Scalar),
    /// An `i64` only because nothing else decides.
    Literal,
    /// An `i64` that counts: it saturates at zero, and its `wrapping_` methods give a `usize`.
    Size,
    /// Held in an `i64`, with which it may be mixed.
    Usize,
    Unknown(usize),
}

impl Ty {
    /// Its place among the types that an `i64` holds. Mixing two gives the later.
    fn rank(self) -> Option<usize> {
        [
            Self::Literal,
            Self::Size,
            Self::Known(Scalar::I64),
            Self::Usize,
        ]
        .iter()
        .position(|ty| *ty == self)
    }

    /// The type of a mixture of the two.
    pub(super) fn join(self, other: Self) -> Self {
        if other.rank() > self.rank() {
            other
        } else {
            self
        }
    }

    /// How the IR holds it, if it is known.
    pub(super) fn scalar(self) -> Option<Scalar> {
        match self {
            Self::Known(scalar) => Some(scalar),
            Self::Unknown(_) => None,
            _ => Some(Scalar::I64),
        }
    }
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
    /// The mixture so far of the types that an `i64` holds.
    Mixed(Ty),
}

/// A union-find forest of unknown types.
#[derive(Default)]
pub(super) struct Inference {
    owners: FxHashMap<Owner, usize>,
    states: Vec<State>,
    /// The types of what indexes or counts, which are sizes unless more is known.
    counters: Vec<Ty>,
    /// The types of what is used as only a signed number can be.
    signed: Vec<Ty>,
    /// The types of what is tested for being below zero.
    floored: Vec<Ty>,
    /// Whether a `usize` has met an `i64` or a size.
    has_mixed: bool,
    /// Whether every type has been decided, as in the second run.
    pub is_settled: bool,
    pub lessons: super::lessons::Lessons,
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

    /// `ty` as far as it is known.
    pub(super) fn so_far(&mut self, ty: Ty) -> Ty {
        match self.resolve(ty) {
            Ty::Unknown(at) if let State::Mixed(mixture) = self.states[at] => mixture,
            other => other,
        }
    }

    pub(super) fn is_open(&mut self, ty: Ty) -> bool {
        matches!(self.so_far(ty), Ty::Unknown(_))
    }

    /// The type, or else the one that it gets if nothing more is learnt.
    pub(super) fn guess(&self, mut ty: Ty, integer: Scalar) -> Scalar {
        while let Ty::Unknown(at) = ty {
            ty = match self.states[at] {
                State::Same(next) | State::Mixed(next) => next,
                State::Within(Class::Float) => Scalar::F64.into(),
                State::Within(_) => integer.into(),
            };
        }
        ty.scalar().unwrap_or(integer)
    }

    /// How many types have been decided, or found to be the same as another.
    pub(super) fn learnt(&self) -> usize {
        let is_learnt = |state: &&State| !matches!(state, State::Within(_));
        self.states.iter().filter(is_learnt).count()
    }

    pub(super) fn note_counter(&mut self, ty: Ty) {
        self.counters.push(ty);
    }

    pub(super) fn note_signed(&mut self, ty: Ty) {
        self.signed.push(ty);
    }

    pub(super) fn note_floored(&mut self, ty: Ty) {
        self.floored.push(ty);
    }

    /// Whether a `usize` is used as Rust would not allow, or would find pointless.
    pub(super) fn takes_usize_as_signed(&mut self) -> bool {
        let suspects = [&self.signed[..], &self.floored].concat();
        self.has_mixed || suspects.into_iter().any(|ty| self.so_far(ty) == Ty::Usize)
    }

    /// Decides every type that is still unknown.
    pub(super) fn settle(&mut self, integer: Scalar) {
        if integer == Scalar::I64 {
            let (signed, counters) = (
                std::mem::take(&mut self.signed),
                std::mem::take(&mut self.counters),
            );
            for (types, default) in [(signed, integer.into()), (counters, Ty::Size)] {
                for ty in types {
                    if self.is_open(ty) {
                        self.unify(ty, default);
                    }
                }
            }
        }
        let all = 0..self.states.len();
        let settled = |at| match (
            self.so_far(Ty::Unknown(at)),
            self.guess(Ty::Unknown(at), integer),
        ) {
            (Ty::Unknown(_), Scalar::I64) => Ty::Literal,
            (Ty::Unknown(_), default) => default.into(),
            (ty, _) => ty,
        };
        self.states = all.map(settled).map(State::Same).collect();
        self.is_settled = true;
    }

    /// Makes `ty` one of `class`, if it can be.
    pub(super) fn restrict(&mut self, ty: Ty, class: Class) -> bool {
        match self.so_far(ty) {
            Ty::Unknown(at) => match &mut self.states[at] {
                State::Within(own) => own.intersection(class).map(|both| *own = both).is_some(),
                _ => false,
            },
            ty => ty.scalar().is_some_and(|scalar| class.holds(scalar)),
        }
    }

    /// Makes two types the same, or mixes them, if they can be.
    pub(super) fn unify(&mut self, a: Ty, b: Ty) -> bool {
        let (roots, known) = (
            [self.resolve(a), self.resolve(b)],
            [self.so_far(a), self.so_far(b)],
        );
        let common = match known {
            _ if roots[0] == roots[1] => return true,
            [Ty::Unknown(at), other] | [other, Ty::Unknown(at)] => {
                let state = self.states[at];
                if !matches!(state, State::Within(class) if self.restrict(other, class)) {
                    return false;
                }
                other
            }
            [a, b] if a.scalar() == b.scalar() => {
                self.has_mixed |= a != b && a.join(b) == Ty::Usize;
                a.join(b)
            }
            _ => return false,
        };
        let mut state = if common.rank().is_some() {
            State::Mixed(common)
        } else {
            State::Same(common)
        };
        for root in roots {
            if let Ty::Unknown(at) = root
                && root != common
            {
                self.states[at] = state;
                if matches!(state, State::Mixed(_)) {
                    state = State::Same(root);
                }
            }
        }
        true
    }
}
