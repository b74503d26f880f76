//! Moves the steady statements of a function into functions of their own.
//!
//! ```text
//! fn f(w, x, y) { let t = compute(… w …);        fn f(w, t: &mut Buffer) { t.compute(… w …); }
//!                 y.compute(… x … t …); }   =>   fn f(w, x, y, t: &Buffer) { y.compute(… x … t …); }
//! ```
//!
//! Statements that share no temporary go to different functions, each of which mentions nothing else of
//! the original. So two kernels that prepare a constant alike get equal functions. `steady.rs` says
//! why the move is sound.

use std::collections::BTreeSet;

use super::steady::{Part, Steady, allocated};
use super::{CONSTANT, marked};
use crate::analysis::{CallGraph, adds_floats};
use crate::ext::*;
use crate::ir::keys::{BLOCKED_SUMS, REMAINING_LOOPS, STRICT};
use crate::ir::{
    Block, Buffer, Expr, Module, Param, PrimFunc, Rewriter, Stmt, StmtKind, Substitution, Var,
};
use crate::updated;

/// A function in two parts. Where no preparation fails, they compute what it did.
pub struct Hoisted {
    /// What need run only once for the same constants.
    pub preparations: Vec<Preparation>,
    /// The module, whose entry takes the outputs of all the preparations after its own parameters.
    pub rest: Module,
}

/// What makes some temporaries from some constants.
pub struct Preparation {
    /// It takes the sizes, then the constants, and then its outputs, which must start as zeros.
    pub func: PrimFunc,
    /// The position of each of those sizes, among the entry's parameters and then its sizes.
    pub sizes: Vec<usize>,
    /// The position of each of those constants.
    pub constants: Vec<usize>,
}

/// Statements that move together, with the `let`s that they need.
#[derive(Default)]
struct Group {
    parts: BTreeSet<usize>,
    temporaries: BTreeSet<Buffer>,
}

/// `entry` with at `most` so many preparations, if anything in it depends only on its constants.
pub fn hoist_constants(module: &Module, entry: &str, most: usize) -> Option<Hoisted> {
    let position = module.funcs.iter().position(|func| func.name == entry)?;
    let func = &module.funcs[position];
    let Steady { parts, .. } = &Steady::of(func);
    // A caller would not pass the new arguments.
    if parts.is_empty() || CallGraph::of(module).is_called[position] {
        return None;
    }
    let is_read_later = |buffer: &Buffer| {
        (parts.iter()).any(|part| !part.can_move() && part.buffers.contains(buffer))
    };
    let mut groups = groups(func, parts);
    groups.retain(|group| {
        let mut buffers = group.parts.iter().flat_map(|&at| &parts[at].buffers);
        buffers.any(|buffer| !group.temporaries.contains(buffer))
            && group.temporaries.iter().any(is_read_later)
    });
    if groups.len() > most {
        groups = vec![groups.into_iter().fold(Group::default(), Group::with)];
    }
    let (mut rest, mut passed) = (func.clone(), Substitution::new());
    let mut preparations = Vec::new();
    for group in &groups {
        let mut outputs = Vec::new();
        for buffer in buffers(group, parts) {
            if group.temporaries.contains(buffer) && is_read_later(buffer) {
                outputs.push(Buffer::new(&*buffer.name, buffer.elem, &buffer.shape));
                passed.set_buffer(buffer, outputs[outputs.len() - 1].clone());
            }
        }
        (rest.params).extend(outputs.iter().cloned().map(Param::input));
        preparations.push(preparation(func, parts, group, outputs, &mut passed));
    }

    let moved = groups.into_iter().reduce(Group::with)?;
    let stays = |&(at, part): &(usize, &Part)| match allocated(&part.stmt) {
        Some(buffer) => !moved.temporaries.contains(buffer),
        None => !(part.can_move() && moved.parts.contains(&at)),
    };
    let staying = parts.iter().enumerate().filter(stays);
    let body = Stmt::seq(staying.map(|(_, part)| passed.stmt(&part.stmt)));
    let mut rest = rest.with_body(match func.root() {
        Some(root) => Stmt::from(root.with(|root| {
            root.allocs.retain(|it| !moved.temporaries.contains(it));
            root.body = body;
        })),
        None => body,
    });
    rest.attrs.remove(CONSTANT);
    let mut module = module.clone();
    module.funcs[position] = rest;
    Some(Hoisted {
        preparations,
        rest: module,
    })
}

impl Group {
    fn with(mut self, mut other: Self) -> Self {
        self.parts.append(&mut other.parts);
        self.temporaries.append(&mut other.temporaries);
        self
    }
}

/// The statements that can move, in groups that share no temporary.
fn groups(func: &PrimFunc, parts: &[Part]) -> Vec<Group> {
    let mut groups: Vec<Group> = Vec::new();
    for first in (0..parts.len()).filter(|&at| parts[at].can_move()) {
        let (mut group, mut pending) = (Group::default(), vec![first]);
        while let Some(at) = pending.pop() {
            if group.parts.insert(at) {
                let Part { buffers, vars, .. } = &parts[at];
                let is_temporary = |it: &&Buffer| func.buffers().all(|param| param != *it);
                (group.temporaries).extend(buffers.iter().filter(is_temporary).cloned());
                let is_needed =
                    |&at: &usize| parts[at].defined().is_some_and(|it| vars.contains(it));
                pending.extend((0..at).filter(is_needed));
            }
        }
        let shares = |other: &mut Group| !other.temporaries.is_disjoint(&group.temporaries);
        let sharing = Vec::from_iter(groups.extract_if(.., shares));
        groups.push(sharing.into_iter().fold(group, Group::with));
    }
    groups
}

/// The buffers that `group` names, in order of appearance.
fn buffers<'a>(group: &Group, parts: &'a [Part]) -> Vec<&'a Buffer> {
    let mut seen = BTreeSet::new();
    let all = group.parts.iter().flat_map(|&at| &parts[at].buffers);
    all.filter(|&buffer| seen.insert(buffer)).collect()
}

/// `passed` replaces the temporaries that are kept by the `outputs`.
fn preparation(
    func: &PrimFunc,
    parts: &[Part],
    group: &Group,
    outputs: Vec<Buffer>,
    passed: &mut Substitution,
) -> Preparation {
    let buffers = buffers(group, parts);
    let own = || group.parts.iter().map(|&at| &parts[at]);
    let layouts = buffers.iter().flat_map(|buffer| buffer.layout_exprs());
    let mut vars: BTreeSet<Var> = layouts.flat_map(Expr::free_vars).collect();
    vars.extend(own().flat_map(|part| part.vars.iter().cloned()));
    let given = (func.params.iter().map(Param::as_scalar)).chain(func.sizes.iter().map(Some));
    let (sizes, scalars): (Vec<usize>, Vec<Param>) = (given.enumerate())
        .filter_map(|(at, var)| Some((at, Param::Scalar(vars.get(var?)?.clone()))))
        .unzip();
    let constant = |buffer: &&Buffer| marked(func).find(|(_, it)| it == buffer);
    let (constants, inputs): (Vec<usize>, Vec<Param>) = (buffers.iter().filter_map(constant))
        .map(|(at, buffer)| (at, Param::input(buffer.clone())))
        .unzip();

    // What the schedule has relied on must be known to lowering too.
    let is_check = |part: &&Part| matches!(part.stmt.kind(), StmtKind::Assert(_));
    let is_about_sizes =
        |part: &&Part| part.buffers.is_empty() && part.vars.iter().all(|var| vars.contains(var));
    let checks = parts.iter().take_while(is_check).filter(is_about_sizes);
    let body = Stmt::seq(checks.chain(own()).map(|part| passed.stmt(&part.stmt)));
    let is_private = |it: &&Buffer| group.temporaries.contains(it) && passed.buffer(it) == **it;
    let root = updated!(Block {
        allocs: buffers.into_iter().filter(is_private).cloned().collect(),
        ..Block::new(Block::ROOT, body)
    });
    let params = [scalars, inputs].concat().into_iter();
    let params = params.chain(outputs.into_iter().map(Param::output));
    let body = Stmt::from(root).at_line(func.body.line());
    let mut own = PrimFunc::new(&func.name, params.collect(), body);
    own.attrs.clone_from(&func.attrs);
    own.attrs.retain(|key, _| {
        [STRICT, REMAINING_LOOPS].contains(&&**key) || key == BLOCKED_SUMS && adds_floats(&own.body)
    });
    Preparation {
        func: own,
        sizes,
        constants,
    }
}
