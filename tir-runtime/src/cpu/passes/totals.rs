//! Keeps the accumulators of interleaved channels in the order of memory, until their loop ends.
//!
//! ```text
//! loop { l += x[[0, 2, 4, 6]]; r += x[[1, 3, 5, 7]] }   =>   loop { a += x[0..4]; b += x[4..8] }
//!                                                            l = even(a, b); r = odd(a, b)
//! ```
//!
//! Each lane takes the same steps as before, in another register: see [`weave`](super::weave).

use rustc_hash::FxHashMap;

use super::Abilities;
use super::cells::Touch;
use super::weave::{Loom, Weave, shuffled};
use crate::cpu::ssa::{Builder, Copier, Function, Loop, Node, Op, Rewrite, Value, Writes};

/// How many operations may lie between an accumulator and a load.
const DEPTH: u32 = 6;
/// With fewer rounds, the shuffles after the loop are no fewer than those in it.
const FEWEST_ROUNDS: i64 = 3;

/// The positions of some parameters of a loop, one for each channel, and the way to their next values.
type Group = (Vec<usize>, Weave);

pub(in crate::cpu) fn weave_totals(source: Function, abilities: &dyn Abilities) -> Function {
    let (mut groups, mut uses) = (FxHashMap::default(), None);
    source.body.walk(&mut |node| {
        if let Node::Loop(inner) = node
            && inner
                .params
                .iter()
                .filter(|&&it| source[it].ty.is_vector())
                .count()
                > 1
            && let found = groups_of(&source, inner, &mut uses)
            && !found.is_empty()
        {
            groups.insert(inner.params[0], found);
        }
    });
    if groups.is_empty() {
        return source;
    }
    let builder = Builder::new();
    Totals {
        copier: Copier::new(&source, &builder),
        abilities,
        groups: &groups,
    }
    .nodes(&source.body.nodes);
    builder.finish()
}

fn groups_of(function: &Function, inner: &Loop, uses: &mut Option<Vec<u32>>) -> Vec<Group> {
    let is_brief = (function.int(inner.repeat.value())).is_some_and(|it| it < FEWEST_ROUNDS);
    let (Writes::Only(written), false) = (&inner.writes, is_brief) else {
        return Vec::new();
    };
    let mut fresh = Vec::new();
    for node in &inner.body.nodes {
        let &Node::Inst(value) = node else {
            return Vec::new();
        };
        let is_steady = matches!(function[value].op, Op::Load(it) if !written.contains(&it.memory));
        fresh.extend(is_steady.then_some(value));
    }
    let mut alike = Vec::<(_, Vec<_>)>::new();
    for (at, &next) in inner.body.yields.iter().enumerate() {
        // Narrower terms are summed across their lanes, by instructions made for that.
        let load = strided_load(function, next, DEPTH).filter(|it| it.ty == function[next].ty);
        let Some(load) = load else { continue };
        let count = (load.offsets[1] - load.offsets[0]) as usize / load.ty.scalar.bytes();
        let key = (&function[next].op, function[load.value].args[0], count);
        let known = alike.iter().position(|it| it.0 == key);
        let known = known.unwrap_or_else(|| {
            alike.push((key, Vec::new()));
            alike.len() - 1
        });
        alike[known].1.push((load.offsets[0], at));
    }
    let mut groups = Vec::new();
    for ((.., count), mut members) in alike {
        members.sort_unstable();
        for channels in members.chunks_exact(count) {
            let positions = Vec::from_iter(channels.iter().map(|it| it.1));
            let of = |values: &[Value]| Vec::from_iter(positions.iter().map(|&at| values[at]));
            let loom = Loom {
                function,
                uses: uses.get_or_insert_with(|| function.use_counts()),
                fresh: fresh.clone(),
                depth: inner.depth,
                carried: &of(&inner.params),
            };
            let weave = loom.plan_round(of(&inner.body.yields));
            groups.extend(weave.map(|it| (positions, it)));
        }
    }
    groups
}

/// The first load that `value` is made from, lane by lane, if it steps over other elements.
fn strided_load(function: &Function, value: Value, depth: u32) -> Option<Touch> {
    let inst = &function[value];
    if inst.op.is_lanewise() {
        let depth = depth.checked_sub(1)?;
        return (inst.args.iter()).find_map(|&arg| strided_load(function, arg, depth));
    }
    let skips = |it: &Touch| it.offsets[1] - it.offsets[0] >= 2 * it.ty.scalar.bytes() as i64;
    Touch::of(function, value).filter(|it| it.ty.is_vector() && skips(it))
}

struct Totals<'a> {
    copier: Copier<'a>,
    abilities: &'a dyn Abilities,
    /// By the first parameter of their loop.
    groups: &'a FxHashMap<Value, Vec<Group>>,
}

/// `values`, with what `change` makes of those of each group.
fn changed(
    mut values: Vec<Value>,
    groups: &[Group],
    change: impl Fn(&[Value], &Weave) -> Vec<Value>,
) -> Vec<Value> {
    for (positions, weave) in groups {
        let own = Vec::from_iter(positions.iter().map(|&at| values[at]));
        (positions.iter().zip(change(&own, weave))).for_each(|(&at, new)| values[at] = new);
    }
    values
}

impl<'a> Rewrite<'a> for Totals<'a> {
    fn copier(&mut self) -> &mut Copier<'a> {
        &mut self.copier
    }

    fn repeat(&mut self, source: &'a Loop) {
        let Some(groups) = source.params.first().and_then(|it| self.groups.get(it)) else {
            return self.copy_loop(source);
        };
        let (b, abilities) = (self.copier.builder, self.abilities);
        let inits = changed(self.carry(&source.inits), groups, |own, _| {
            shuffled(b, own, abilities)
        });
        let results = b.repeat_like(source, inits, &source.writes, |params| {
            // What this makes of the groups' parameters is not used.
            self.bind(&source.params, params);
            self.nodes(&source.body.nodes);
            let woven = changed(params.to_vec(), groups, |own, weave| {
                weave.build((own.len(), own), &self.copier, abilities)
            });
            let mut next = self.carry(&source.body.yields);
            (groups.iter().flat_map(|it| &it.0)).for_each(|&at| next[at] = woven[at]);
            (next, source.repeat.map(|value| self.copier.get(value)))
        });
        let apart = changed(results, groups, |own, _| {
            let (count, lanes) = (own.len(), usize::from(b.ty(own[0]).lanes));
            let lane = |at: usize| (own[at / lanes], (at % lanes) as u16);
            let channel = |first| Vec::from_iter((first..count * lanes).step_by(count).map(lane));
            (0..count).map(|nth| b.assemble(&channel(nth))).collect()
        });
        self.bind(&source.results, &apart);
    }
}
