//! Finds how each address in an innermost loop moves from one iteration to the next.
//!
//! ```text
//! loop i = 2, 3, … { load a + i*n*4 + x*4 + 8 }   =>   starts at a + 8·n, steps by 4·n,
//!                                                      with the rest 4·x and the offset 8
//! ```
//!
//! An induction is `start + k * step` in iteration `k`. So a term whose only varying factor is an
//! induction, once, has that form too, exactly, in wrapping arithmetic. Any other term that varies
//! stays in the rest, as it was.

use std::collections::BTreeMap;

use crate::cpu::ssa::{Function, Inst, Loop, Polynomial, Polynomials, Value, WORD};

/// A value that is `start` in the first iteration, and `step` more in each one after.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Stepper {
    pub start: Polynomial,
    pub step: Polynomial,
}

/// The base, index and scale that accesses at constant distances share.
pub(super) type Origin = (Value, Value, u8);

pub(super) fn origin(inst: &Inst) -> Option<Origin> {
    inst.op
        .access()
        .map(|access| (inst.args[0], inst.args[1], access.scale))
}

/// An origin within a loop: `steady + rest + offset`.
pub(super) struct Stream {
    pub steady: Stepper,
    /// What changes in no regular way.
    pub rest: Polynomial,
    pub offset: i32,
}

pub(super) type Streams = BTreeMap<Origin, Stream>;

pub(super) fn address(
    function: &Function,
    polynomials: &mut Polynomials,
    (base, index, scale): Origin,
) -> Polynomial {
    polynomials.address(function, base, index, scale)
}

/// The parameters of `source` that change by the same amount in each iteration.
pub(super) fn inductions(
    function: &Function,
    polynomials: &mut Polynomials,
    source: &Loop,
) -> Vec<(Value, Stepper)> {
    let carried = source
        .params
        .iter()
        .zip(&source.inits)
        .zip(&source.body.yields);
    let induction = |((&param, &init), &next): ((&Value, &Value), &Value)| {
        let step = polynomials
            .of(function, next)
            .plus(&Polynomial::atom(param).scaled(-1));
        let (step, varying) =
            step.partition(|factors| factors.iter().all(|&x| function.depth(x) < source.depth));
        let start = Polynomial::clone(&polynomials.of(function, init));
        varying
            .is_zero()
            .then_some((param, Stepper { start, step }))
    };
    carried
        .filter(|((param, _), _)| function[**param].ty == WORD)
        .filter_map(induction)
        .collect()
}

/// The stream of each origin in `source`, which is an innermost loop.
pub(super) fn streams(
    function: &Function,
    polynomials: &mut Polynomials,
    source: &Loop,
    inductions: &[(Value, Stepper)],
) -> Streams {
    let mut streams = Streams::new();
    let varies = |value: &&Value| function.depth(**value) >= source.depth;
    function.for_each_inst(&source.body.nodes, |_, inst| {
        let Some(origin) = origin(inst).filter(|origin| !streams.contains_key(origin)) else {
            return;
        };
        let address = address(function, polynomials, origin);
        let (mut start, mut rest) =
            address.partition(|factors| !factors.iter().any(|x| varies(&x)));
        let mut step = Polynomial::default();
        for (param, induction) in inductions {
            let (linear, others) =
                rest.partition(|factors| factors.iter().filter(varies).eq([param]));
            let coefficient = linear.without(*param);
            start = start.plus(&coefficient.times(&induction.start));
            step = step.plus(&coefficient.times(&induction.step));
            rest = others;
        }
        let (offset, start) = start.split_offset();
        streams.insert(
            origin,
            Stream {
                steady: Stepper { start, step },
                rest,
                offset,
            },
        );
    });
    streams
}
