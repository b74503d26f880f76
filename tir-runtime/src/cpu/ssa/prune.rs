//! Removes dead instructions, carried values, loops and branches.
//!
//! ```text
//! loop { s = s + x; t = t * y }   =>   loop { s = s + x }
//! store s                              store s
//! ```
//!
//! Only an effect is needed for its own sake. What is needed keeps its operands alive, and the loop or
//! branch around it, with whatever decides that. So a loop with no effect and no needed result goes,
//! even one that would never end.

use tir_core::stack::with_stack;

use super::{Function, Node, Region, Value, Values};

/// What keeps what alive. Its items are the values, and after them the loops and branches in order.
struct Needs {
    /// What an item needs besides an instruction's operands.
    extra: Vec<Values>,
    /// The loop or branch that an item sits in or belongs to.
    owner: Vec<Option<Value>>,
    roots: Vec<Value>,
}

impl Function {
    pub(super) fn prune(&mut self) {
        let count = self.value_count();
        let mut needs = Needs {
            extra: vec![Values::new(); count],
            owner: vec![None; count],
            roots: Vec::new(),
        };
        needs.record(self, &self.body, None);
        let mut live = vec![false; needs.extra.len()];
        let mut pending = needs.roots;
        while let Some(item) = pending.pop() {
            if !std::mem::replace(&mut live[item.index()], true) {
                pending.extend(
                    self.insts
                        .get(item.index())
                        .into_iter()
                        .flat_map(|inst| &inst.args),
                );
                pending.extend(&needs.extra[item.index()]);
                pending.extend(needs.owner[item.index()]);
            }
        }
        let mut next_control = count;
        sweep(&mut self.body, &live, &mut next_control);
    }
}

impl Needs {
    fn record(&mut self, function: &Function, region: &Region, owner: Option<Value>) {
        for node in &region.nodes {
            let control = Value(self.extra.len() as u32);
            let mut bind = |value: Value, needs: &[Value]| {
                self.extra[value.index()] = needs.into();
                self.owner[value.index()] = Some(control);
            };
            let decider = match node {
                &Node::Inst(value) => {
                    self.owner[value.index()] = owner;
                    if function[value].op.has_effect() {
                        self.roots.push(value);
                    }
                    continue;
                }
                Node::Loop(inner) => {
                    // A carried value lives or dies whole: its parameter stands for it.
                    for (at, &param) in inner.params.iter().enumerate() {
                        bind(param, &[inner.inits[at], inner.body.yields[at]]);
                        bind(inner.results[at], &[param]);
                    }
                    inner.repeat.value()
                }
                Node::Branch(inner) => {
                    for (at, &result) in inner.results.iter().enumerate() {
                        bind(
                            result,
                            &[inner.arms[0].yields[at], inner.arms[1].yields[at]],
                        );
                    }
                    inner.condition
                }
            };
            self.extra.push([decider][..].into());
            self.owner.push(owner);
            for inner in node.regions() {
                with_stack(|| self.record(function, inner, Some(control)));
            }
        }
    }
}

fn sweep(region: &mut Region, live: &[bool], next_control: &mut usize) {
    let keep = |values: &mut Vec<Value>, like: &[Value]| {
        let mut like = like.iter();
        values.retain(|_| like.next().is_some_and(|value| live[value.index()]));
    };
    region.nodes.retain_mut(|node| {
        if let Node::Inst(value) = node {
            return live[value.index()];
        }
        let is_live = live[*next_control];
        *next_control += 1;
        match node {
            Node::Inst(_) => {}
            Node::Loop(inner) => {
                let params = inner.params.clone();
                for values in [
                    &mut inner.inits,
                    &mut inner.params,
                    &mut inner.body.yields,
                    &mut inner.results,
                ] {
                    keep(values, &params);
                }
                with_stack(|| sweep(&mut inner.body, live, next_control));
            }
            Node::Branch(inner) => {
                let results = inner.results.clone();
                keep(&mut inner.results, &results);
                for arm in &mut inner.arms {
                    keep(&mut arm.yields, &results);
                    with_stack(|| sweep(arm, live, next_control));
                }
            }
        }
        is_live
    });
}
