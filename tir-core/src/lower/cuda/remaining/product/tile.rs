//! One block's tile of a product: how its operands are fetched, and how its sums are written out.

use super::{Item, Product, Side};
use crate::cost::{Place, RARE};
use crate::ext::*;
use crate::ir::*;
use crate::lower::cuda::remaining::block::{Block, THREADS};
use crate::lower::cuda::remaining::fission::without_unused;
use crate::lower::cuda::remaining::sweep::*;
use crate::lower::cuda::tree::*;
use crate::lower::sums::ONE_BLOCK;

/// What multiplies the smallest tiles.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Unit {
    Thread,
    Warp,
    /// Four warps.
    Group,
}

/// The rows and columns of a block's tile, and of one unit's part.
#[derive(Clone, Copy)]
pub(super) struct Tiling {
    pub unit: Unit,
    pub block: [i64; 2],
    pub part: [i64; 2],
}

impl Tiling {
    /// The largest first.
    pub fn all(unit: Unit) -> impl Iterator<Item = Self> + Clone {
        let sizes: &[([i64; 2], [i64; 2])] = match unit {
            Unit::Thread => &[
                ([128, 128], [8, 8]),
                ([64, 64], [4, 4]),
                ([32, 64], [2, 4]),
                ([32, 32], [2, 2]),
                ([16, 64], [1, 4]),
                ([64, 16], [4, 1]),
            ],
            Unit::Warp => &[
                ([128, 128], [64, 32]),
                ([64, 64], [32, 16]),
                ([32, 64], [16, 16]),
                ([16, 128], [16, 16]),
                ([128, 16], [16, 16]),
            ],
            Unit::Group => &[
                ([128, 256], [64, 256]),
                ([128, 128], [64, 128]),
                ([128, 64], [64, 64]),
                ([64, 128], [64, 64]),
            ],
        };
        (sizes.iter()).map(move |&(block, part)| Self { unit, block, part })
    }
}

pub(super) struct Tile<'a> {
    pub product: &'a Product,
    pub tiling: Tiling,
    /// Its first row and its first column.
    origin: [Expr; 2],
    place: &'a Place,
}

/// Code that leaves sums in each thread's registers.
pub(super) struct Sums {
    pub code: Stmt,
    /// Loops over a thread's sums. The last runs along a row.
    pub loops: Vec<(Var, i64)>,
    /// Within those: the row and the column in the tile, and the sum.
    pub at: [Expr; 2],
    pub sum: Expr,
}

/// One element of a side's tile, as a thread fetches it.
pub(super) struct Fetched {
    /// Its row or column, and its step, within the tile.
    pub own: Expr,
    pub step: Expr,
    /// Its place among those of the thread.
    pub slot: Expr,
}

impl<'a> Tile<'a> {
    /// The one at this `position` among the tiles.
    pub fn new(
        product: &'a Product,
        tiling: Tiling,
        position: [Expr; 2],
        place: &'a Place,
    ) -> Self {
        Self {
            product,
            tiling,
            origin: [0, 1].map(|at| &position[at] * tiling.block[at]),
            place,
        }
    }

    pub fn code(&self, block: &mut Block) -> Option<Stmt> {
        let sums = match self.tiling.unit {
            Unit::Thread => self.on_threads(block),
            _ => self.on_cores(block)?,
        };
        let product = self.product;
        let mut for_each = |body: &Stmt, kinds: [LoopKind; 2]| {
            let (mut digits, mut is_inside) = (Substitution::new(), Vec::new());
            for (side, (origin, at)) in product.sides.iter().zip(self.origin.iter().zip(&sums.at)) {
                set_digits(&mut digits, &side.loops, &(origin + at));
                is_inside.push((origin + at).lt(count(&side.loops)));
            }
            let loops = [&product.sides[0].loops[..], &product.sides[1].loops].concat();
            let own = block.for_teams(
                &Sweep {
                    loops,
                    body: body.clone(),
                },
                1,
                self.place,
            )?;
            let body = digits.set_var(&product.sum, &sums.sum).stmt(&own.body);
            Some(sums.each(guarded(is_inside, body), kinds))
        };
        let finish = for_each(&product.rest, [LoopKind::Unrolled, LoopKind::Vectorized])?;
        let Some(exact) = &product.exact else {
            return Some(Stmt::seq([sums.code.clone(), finish]));
        };
        // An infinity times the zero that stands for a term is NaN, so a thread with a NaN starts afresh.
        let mut again = for_each(exact, [LoopKind::Serial; 2])?.as_loop()?.clone();
        again.attrs.insert(RARE.into(), true.into());
        let flag = registers("has_nan", Scalar::Bool, &[]);
        let has_nan = flag.load([0; 0]);
        let is_nan = Expr::math(Math::IsNan, [sums.sum.clone()]);
        Some(Stmt::seq([
            sums.code.clone(),
            alloc(&flag),
            assign(&has_nan, false.into()),
            sums.each(assign(&has_nan, &has_nan | is_nan), [LoopKind::Unrolled; 2]),
            StmtKind::If(has_nan, again.into(), Some(finish)).into(),
        ]))
    }

    /// How many fetches of this `depth` the steps take.
    pub fn rounds(&self, depth: i64) -> Expr {
        div_ceil(&count(&self.product.steps), depth)
    }

    /// `body` for each element that this thread has of a side's tile of this `depth`, so many `lanes` at a time.
    pub fn each_fetched(
        &self,
        side: usize,
        [depth, lanes]: [i64; 2],
        thread: &Expr,
        body: impl FnOnce(&Fetched) -> Stmt,
    ) -> Stmt {
        let (length, is_along_steps) = (
            self.tiling.block[side],
            self.product.sides[side].is_along_steps,
        );
        let along = if is_along_steps { depth } else { length };
        let (turn, lane) = (Var::index("turn"), Var::index("lane"));
        let (pieces, piece) = (length * depth / lanes, &turn * THREADS + thread);
        let mut at = [
            piece.div_floor(along / lanes),
            piece.mod_floor(along / lanes) * lanes + &lane,
        ];
        at.rotate_left(usize::from(!is_along_steps));
        let ([own, step], slot) = (at, &turn * lanes + &lane);
        let body = counted(
            &lane,
            lanes,
            LoopKind::Vectorized,
            body(&Fetched { own, step, slot }),
        );
        let turns = (pieces + THREADS - 1) / THREADS;
        counted(
            &turn,
            turns,
            LoopKind::Unrolled,
            Stmt::when(piece.lt(pieces), body),
        )
    }

    /// Evaluates the operands of an element whose tile starts at the step `first`, and hands each to `put`.
    pub fn fetch(
        &self,
        side: usize,
        first: &Expr,
        at: &Fetched,
        put: impl Fn(usize, Expr) -> Stmt,
    ) -> Stmt {
        let (own, steps) = (&self.product.sides[side], &self.product.steps);
        let (position, step) = (&self.origin[side] + &at.own, first + &at.step);
        let values = own.operands.iter().enumerate();
        // Their product is -0.0, which changes no sum.
        let zero = |value: &Expr| Expr::saturating([-0.0, 0.0][side], value.scalar());
        let zeros = Stmt::seq(values.clone().map(|(at, it)| put(at, zero(&it.1))));
        let body = own.around(
            Stmt::seq(values.map(|(at, it)| put(at, it.1.clone()))),
            Some(&zeros),
        );
        let mut digits = Substitution::fresh();
        set_digits(&mut digits, &own.loops, &position);
        set_digits(&mut digits, steps, &step);
        let is_inside = position.lt(count(&own.loops)).and(step.lt(count(steps)));
        StmtKind::If(is_inside, digits.stmt(&body), Some(zeros)).into()
    }
}

impl Side {
    /// `body` after its setup. Where a guard fails, `otherwise` runs instead.
    pub(super) fn around(&self, body: Stmt, otherwise: Option<&Stmt>) -> Stmt {
        let is_guard = |item: &Item| matches!(item, Item::Guard(_));
        let runs = self.setup.chunk_by(|a, b| is_guard(a) == is_guard(b));
        runs.rfold(body, |body, run| {
            let (mut guards, mut stmts) = (Vec::new(), Vec::new());
            for item in run.iter().cloned() {
                match item {
                    Item::Guard(guard) => guards.push(guard),
                    Item::Run(stmt) => stmts.push(stmt),
                }
            }
            match guards.is_empty() {
                true if otherwise.is_none() => Stmt::seq(stmts.into_iter().chain([body])),
                true => without_unused(&Stmt::seq(stmts.into_iter().chain([body]))),
                false => StmtKind::If(Expr::all(guards), body, otherwise.cloned()).into(),
            }
        })
    }
}

impl Sums {
    /// `body` for each of a thread's sums. The last loop has the second of the `kinds`.
    pub fn each(&self, body: Stmt, kinds: [LoopKind; 2]) -> Stmt {
        let loops = self.loops.iter().rev().enumerate();
        let wrap = |body, (at, (var, extent)): (usize, &(Var, i64))| {
            counted(var, *extent, kinds[usize::from(at == 0)], body)
        };
        loops.fold(body, wrap).duplicate()
    }
}

/// An unrolled loop.
pub(super) fn unrolled(name: &str, extent: i64, body: impl FnOnce(&Var) -> Stmt) -> Stmt {
    let var = Var::index(name);
    counted(&var, extent, LoopKind::Unrolled, body(&var))
}

/// The loop over a product's fetches. There are no registers to take its sums in blocks.
pub(super) fn main_loop(round: &Var, rounds: Expr, body: impl IntoIterator<Item = Stmt>) -> Stmt {
    let mut main = Loop::new(round.clone(), Range::up_to(rounds), Stmt::seq(body));
    main.attrs.insert(ONE_BLOCK.into(), true.into());
    main.into()
}
