//! A way to run some loops, stated without rewriting them.
//!
//! ```text
//! i, j, k   =>   i, j, k, 6 of i unrolled, 2 of j unrolled, 8 of j in a vector
//! ```

use super::Nest;
use crate::Machine;
use crate::ir::{LoopKind, Var};

/// What a partial tile costs, in whole ones: it takes the slower, guarded path.
const PARTIAL_TILE: f64 = 1.1;
/// Lowering unrolls an innermost loop of up to so many iterations.
const UNROLLED_TRIPS: i64 = 8;
/// The same inside a loop of vectors.
const WINDOW_TRIPS: i64 = 16;

/// One of the loops that a loop is split into.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Cut {
    pub var: Var,
    /// Its iterations, or else what the other cuts of the loop leave.
    pub size: Option<i64>,
    pub kind: LoopKind,
}

impl Cut {
    pub fn rest(var: &Var) -> Self {
        Self {
            var: var.clone(),
            size: None,
            kind: LoopKind::Serial,
        }
    }

    pub fn of(var: &Var, size: i64, kind: LoopKind) -> Self {
        Self {
            var: var.clone(),
            size: Some(size),
            kind,
        }
    }

    pub fn with_kind(self, kind: LoopKind) -> Self {
        Self { kind, ..self }
    }
}

/// The loops that are to replace some directly nested ones.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Plan {
    /// Outermost first.
    pub cuts: Vec<Cut>,
    /// The streams that are read from a copy, in which the vectors follow one another.
    pub packed: Vec<Vec<crate::ir::Expr>>,
    /// The buffers whose copies are made once, and not at each call.
    pub prepared: Vec<crate::ir::Buffer>,
    /// How many steps of a sum one instruction takes.
    pub dot_depth: i64,
    /// Whether the last loops are fused, so that a vector goes on into the next row.
    pub is_flat: bool,
    /// How many short loops after the one in vectors are fused with it, so that a vector holds whole pixels.
    pub run: usize,
}

impl Plan {
    pub fn new(cuts: impl IntoIterator<Item = Cut>) -> Self {
        Self {
            cuts: cuts.into_iter().collect(),
            packed: Vec::new(),
            prepared: Vec::new(),
            dot_depth: 1,
            is_flat: false,
            run: 0,
        }
    }

    /// The positions of the cut in vectors and of those that are fused with it.
    pub fn run_cuts(&self) -> Option<std::ops::Range<usize>> {
        let first = (self.cuts.iter()).position(|cut| cut.kind == LoopKind::Vectorized)?;
        Some(first..first + 1 + self.run).filter(|run| run.end <= self.cuts.len())
    }
}

/// A loop as it will run.
#[derive(Clone, Copy)]
pub(super) struct Piece {
    pub level: usize,
    pub parent: Option<usize>,
    pub trips: f64,
    /// The iterations of its level in each of its own.
    pub pace: f64,
    pub kind: LoopKind,
}

impl Piece {
    pub fn is_in_tile(&self) -> bool {
        matches!(self.kind, LoopKind::Unrolled | LoopKind::Vectorized)
    }
}

/// All the loops of a nest as they will run.
pub(super) struct Layout<'a> {
    /// Outer ones come first.
    pub pieces: Vec<Piece>,
    /// For each level, the piece that holds its body, and the plan that it is part of.
    pub bodies: Vec<(usize, Option<&'a Plan>)>,
}

impl<'a> Layout<'a> {
    pub fn of(nest: &Nest, plans: &'a [Plan], machine: &Machine) -> Self {
        let mut layout = Self {
            pieces: Vec::new(),
            bodies: Vec::new(),
        };
        for (level, own) in nest.levels.iter().enumerate() {
            let outer = own.parent.map(|parent| layout.bodies[parent]);
            let plan = (plans.iter()).find(|plan| plan.cuts.iter().any(|cut| cut.var == own.var));
            match (plan, outer) {
                (Some(plan), Some((piece, Some(begun)))) if std::ptr::eq(plan, begun) => {
                    layout.bodies.push((piece, Some(plan)));
                    continue;
                }
                (Some(plan), _) => layout.add(nest, plan, outer.map(|it| it.0), machine),
                (None, _) => {
                    let mut around = layout.path(own.parent).into_iter();
                    let most = match around.any(|it| layout.pieces[it].kind == LoopKind::Vectorized)
                    {
                        true => WINDOW_TRIPS,
                        false => UNROLLED_TRIPS,
                    };
                    let is_short = own.is_fixed && own.trips <= most && nest.is_innermost(level);
                    let kind = match own.kind {
                        LoopKind::Serial if is_short => LoopKind::Unrolled,
                        kind => kind,
                    };
                    let whole = Cut::rest(&own.var).with_kind(kind);
                    layout.add(nest, &Plan::new([whole]), outer.map(|it| it.0), machine);
                }
            }
            layout.bodies.push((layout.pieces.len() - 1, plan));
        }
        layout
    }

    fn add(&mut self, nest: &Nest, plan: &Plan, mut parent: Option<usize>, machine: &Machine) {
        for mut piece in pieces(nest, plan, machine) {
            piece.parent = parent.replace(self.pieces.len());
            self.pieces.push(piece);
        }
    }

    /// The pieces around the body of `level`, outermost first.
    pub fn path(&self, level: Option<usize>) -> Vec<usize> {
        let innermost = level.map(|level| self.bodies[level].0);
        let mut path = Vec::from_iter(std::iter::successors(innermost, |&it| {
            self.pieces[it].parent
        }));
        path.reverse();
        path
    }
}

/// A piece for each cut, and one more around a vectorised one that is longer than a register.
pub(super) fn pieces(nest: &Nest, plan: &Plan, machine: &Machine) -> Vec<Piece> {
    let mut pieces: Vec<Piece> = Vec::with_capacity(plan.cuts.len() + 1);
    for cut in plan.cuts.iter().rev() {
        let Some(level) = nest.position(&cut.var) else {
            continue;
        };
        let own = &nest.levels[level];
        let mut push = |size: Option<i64>, kind| {
            let inner = || pieces.iter().filter(|piece| piece.level == level);
            let pace: f64 = inner().map(|piece| piece.trips).product();
            let tile: f64 = inner()
                .filter(|it| it.is_in_tile())
                .map(|it| it.trips)
                .product();
            let tiles = own.trips as f64 / tile;
            let tiles = match own.is_fixed {
                _ if plan.is_flat => tiles,
                true if tiles.fract() > 0.0 => tiles.floor() + PARTIAL_TILE,
                false if tile > 1.0 => tiles + 0.5,
                _ => tiles,
            };
            let left = (tiles * tile / pace).max(if plan.is_flat { 0.0 } else { 1.0 });
            let trips = match (size, kind) {
                (Some(size), LoopKind::Vectorized | LoopKind::Unrolled) => size as f64,
                (Some(size), _) => left.min(size as f64),
                (None, _) => left,
            };
            // A loop of one iteration is none.
            let is_single = trips == 1.0 || own.is_fixed && trips == PARTIAL_TILE;
            let kind = if is_single && kind == LoopKind::Serial {
                LoopKind::Unrolled
            } else {
                kind
            };
            pieces.push(Piece {
                level,
                parent: None,
                trips,
                pace,
                kind,
            });
        };
        if cut.size.is_none() && cut.kind == LoopKind::Vectorized {
            let lanes = nest.lanes(level, machine);
            let fitting = (own.trips as u64).next_power_of_two() as i64;
            push(
                Some(if own.is_fixed {
                    lanes.min(fitting)
                } else {
                    lanes
                }),
                cut.kind,
            );
            if !own.is_fixed || own.trips > lanes {
                push(None, LoopKind::Serial);
            }
        } else {
            push(cut.size, cut.kind);
        }
    }
    pieces.reverse();
    pieces
}
