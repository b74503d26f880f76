//! Launches with their cost, and joining those that one block can run.

use std::collections::BTreeSet;

use super::sweep::{has_checks, interfere, is_declaration};
use crate::cost::LAUNCH;
use crate::ir::{Buffer, Loop, Stmt, StmtKind, ThreadAxis};
use crate::lower::cuda::tree::bound_axis;

/// What is over sooner than a few launches would be is worth trying in one block.
const BRIEF: f64 = 3.0 * LAUNCH;

/// Steps of the host, one after another.
#[derive(Clone, Default)]
pub(super) struct Plan(pub Vec<Piece>);

#[derive(Clone)]
pub(super) struct Piece {
    pub code: Stmt,
    pub cycles: f64,
    /// The statement that it runs, if that may be run in another way.
    pub source: Option<Stmt>,
}

impl Piece {
    /// What the host runs as it is.
    pub fn fixed(code: Stmt, cycles: f64) -> Self {
        Self {
            code,
            cycles,
            source: None,
        }
    }
}

impl From<Piece> for Plan {
    fn from(piece: Piece) -> Self {
        Self(vec![piece])
    }
}

impl Plan {
    pub fn cycles(&self) -> f64 {
        self.0.iter().map(|piece| piece.cycles).sum()
    }

    pub fn code(&self) -> Stmt {
        Stmt::seq(self.0.iter().map(|piece| piece.code.clone()))
    }

    /// Runs of brief pieces become one, where what `together` makes of their statements is quicker. Failing that,
    /// those of them that have one block do.
    pub fn joined(self, together: impl Fn(&Stmt) -> Option<Piece>) -> Self {
        let has_one_block = |piece: &Piece| {
            let is_grid = |it: &Loop| {
                matches!(bound_axis(it), Some(ThreadAxis::Block(_)))
                    && it.range.extent.as_int() != Some(1)
            };
            !piece.code.any(|it| it.as_loop().is_some_and(is_grid))
        };
        self.with_runs_joined(|it| it.cycles < BRIEF, &together)
            .with_runs_joined(has_one_block, &together)
    }

    /// The pieces of a run wait for later ones as long as nothing between needs them.
    fn with_runs_joined(
        self,
        may_join: impl Fn(&Piece) -> bool,
        together: &impl Fn(&Stmt) -> Option<Piece>,
    ) -> Self {
        let (mut done, mut waiting) = (Vec::new(), Vec::new());
        for (at, piece) in self.0.iter().enumerate() {
            let can_wait = |it: &Piece| {
                it.source
                    .as_ref()
                    .is_some_and(|source| !interfere(source, &piece.code) && !has_checks(source))
            };
            if piece.source.is_some() && may_join(piece) {
                waiting.push(piece.clone());
                continue;
            }
            let is_plain = piece.source.is_some()
                && !piece
                    .code
                    .any(|it| matches!(it.kind(), StmtKind::Return(_)));
            if !(is_declaration(&piece.code) || is_plain && waiting.iter().all(can_wait)) {
                join(
                    &mut done,
                    std::mem::take(&mut waiting),
                    &self.0[at..],
                    together,
                );
            }
            done.push(piece.clone());
        }
        join(&mut done, waiting, &[], together);
        Self(done)
    }
}

/// Adds `run` to `done`. The temporaries that only it uses go inside it.
fn join(
    done: &mut Vec<Piece>,
    run: Vec<Piece>,
    later: &[Piece],
    together: &impl Fn(&Stmt) -> Option<Piece>,
) {
    let source = Stmt::seq(run.iter().filter_map(|piece| piece.source.clone()));
    let is_own = |buffer: &Buffer| {
        source.uses_buffer(buffer)
            && !done
                .iter()
                .chain(later)
                .any(|it| it.code.uses_buffer(buffer))
    };
    let allocated = |piece: &Piece| match piece.code.kind() {
        StmtKind::Alloc(buffer) => Some(buffer.clone()),
        _ => None,
    };
    let own = BTreeSet::from_iter(done.iter().filter_map(allocated).filter(is_own));
    let allocs = own.iter().map(|it| StmtKind::Alloc(it.clone()).into());
    let apart = Plan(run);
    let joined = (apart.0.len() + own.len() > 1)
        .then(|| together(&Stmt::seq(allocs.chain([source.clone()]))));
    match joined.flatten().filter(|it| it.cycles <= apart.cycles()) {
        Some(joined) => {
            done.retain(|piece| allocated(piece).is_none_or(|it| !own.contains(&it)));
            done.push(joined);
        }
        None => done.extend(apart.0),
    }
}
