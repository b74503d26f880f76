//! Fragments: tiles whose elements are spread over the registers of a warp, or of four.
//!
//! In each 16×8 tile, lane `l` holds columns `l % 4 * 2` and the next, of rows `l / 4` and `l / 4 + 8`.
//! Any two loops that go over whole tiles can be run by the lanes that hold their elements, so fills,
//! copies and epilogues need no instruction of their own.

use super::WARP;
use super::races::contested;
use super::tree::*;
use crate::analysis::Accesses;
use crate::arith::Analyzer;
use crate::ir::*;

/// The side of the tile that one warp multiplies.
pub(super) const SIDE: i64 = 16;

/// An access whose last two indices each follow one loop.
#[derive(Clone)]
pub(super) struct Tile {
    pub buffer: Buffer,
    /// The indices where both loops are zero.
    pub start: Vec<Expr>,
    pub vars: [Var; 2],
}

impl Tile {
    pub fn of(
        buffer: &Buffer,
        indices: &[Expr],
        loops: &[&Var],
        analyzer: &Analyzer,
    ) -> Option<Self> {
        let is_fixed =
            |index: &Expr| index.is_index() && !loops.iter().any(|var| index.uses_var(var));
        let follows = |index: &Expr| {
            let var = *loops.iter().find(|var| index.uses_var(var))?;
            let (stride, base) = analyzer.stride_of(index, var)?;
            (stride.as_int() == Some(1) && is_fixed(&base)).then(|| (var.clone(), base))
        };
        let (outer, [row, column]) = indices.split_last_chunk()?;
        let ((row, top), (column, left)) = (follows(row)?, follows(column)?);
        (row != column && outer.iter().all(is_fixed)).then(|| Self {
            buffer: buffer.clone(),
            start: [outer, &[top, left]].concat(),
            vars: [row, column],
        })
    }

    /// The last two indices of its start.
    pub fn corner(&self) -> [&Expr; 2] {
        [2, 1].map(|back| &self.start[self.start.len() - back])
    }

    /// The indices at `offsets` from its start, in the last two dimensions.
    pub fn at(&self, offsets: [Expr; 2]) -> Vec<Expr> {
        let corner = self
            .corner()
            .into_iter()
            .zip(offsets)
            .map(|(start, offset)| start + offset);
        self.start[..self.start.len() - 2]
            .iter()
            .cloned()
            .chain(corner)
            .collect()
    }

    pub fn is_aligned(&self, multiples: [i64; 2], analyzer: &Analyzer) -> bool {
        self.corner()
            .into_iter()
            .zip(multiples)
            .all(|(start, it)| analyzer.divisor_of(start) % it == 0)
    }
}

/// How a buffer is spread over lanes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    /// The rows that the lanes hold between them: 16 for a warp, and 64 for four.
    pub rows: i64,
    /// Whether those rows run along the buffer's last dimension.
    pub transposed: bool,
}

impl Layout {
    pub fn lanes(self) -> i64 {
        self.rows / SIDE * WARP
    }

    /// A pair in the buffer's order as (row, column), or the reverse.
    pub fn orient<T>(self, [first, second]: [T; 2]) -> [T; 2] {
        if self.transposed {
            [second, first]
        } else {
            [first, second]
        }
    }

    pub fn fits(self, tile: &Tile, analyzer: &Analyzer) -> bool {
        tile.is_aligned(self.orient([self.rows, SIDE]), analyzer)
    }

    /// `body` for each lane.
    pub fn each_lane(self, lane: &Var, body: Stmt) -> Stmt {
        counted(
            lane,
            self.lanes(),
            LoopKind::Bound(ThreadAxis::Thread(Dim::X)),
            body,
        )
    }
}

/// One lane's part of a buffer.
#[derive(Clone)]
pub(super) struct Fragment {
    pub registers: Buffer,
    pub layout: Layout,
    /// The buffer's outer extents, its bands of rows, and the elements that a lane has of each.
    shape: Vec<i64>,
}

impl Fragment {
    pub fn new(buffer: &Buffer, layout: Layout) -> Option<Self> {
        let whole = buffer.const_shape()?;
        let (outer, last) = whole.split_last_chunk()?;
        let [rows, columns] = layout.orient(*last);
        let tiles = |extent: i64, side: i64| (extent + side - 1) / side;
        let shape = [
            outer,
            &[tiles(rows, layout.rows), tiles(columns, SIDE) * SIDE / 2],
        ]
        .concat();
        let length = shape
            .iter()
            .try_fold(1i64, |all, it| all.checked_mul(*it))?;
        Some(Self {
            registers: registers(&buffer.name, buffer.elem, &[length]),
            layout,
            shape,
        })
    }

    /// Where a lane's elements of `tile` begin, `bands` of rows further down.
    pub fn offset(&self, tile: &Tile, bands: Expr, analyzer: &Analyzer) -> Expr {
        let [row, column] = self.layout.orient(tile.corner());
        let inner = [row.div_floor(self.layout.rows) + bands, column.div_floor(2)];
        let indices = tile.start[..tile.start.len() - 2].iter().chain(&inner);
        let flat = indices
            .zip(&self.shape)
            .fold(Expr::from(0i64), |flat, (index, extent)| {
                flat * *extent + index
            });
        analyzer.simplify_index(&flat)
    }
}

/// The layout of each buffer that is a fragment.
pub(super) type Fragments = std::collections::BTreeMap<Buffer, Fragment>;

/// Two loops that go over whole tiles of every fragment that they touch.
pub(super) struct TileLoops<'a> {
    /// Over rows, and over columns.
    loops: [&'a Loop; 2],
    rows: i64,
    body: &'a Stmt,
    /// Each access to a fragment, by its indices.
    tiles: Vec<(Vec<Expr>, Tile)>,
}

impl<'a> TileLoops<'a> {
    pub fn of(stmt: &'a Stmt, fragments: &Fragments, analyzer: &Analyzer) -> Option<Self> {
        let outer = stmt.as_loop()?;
        let inner = outer.body.as_loop()?;
        let is_plain = |it: &Stmt| {
            matches!(
                it.kind(),
                StmtKind::Store(_) | StmtKind::If(..) | StmtKind::Let(..) | StmtKind::Seq(_)
            )
        };
        if any_loop(stmt, |_| true) || inner.body.any(|it| !is_plain(it)) {
            return None;
        }
        let mut accesses = Vec::new();
        inner.body.visit(|it| {
            accesses.extend(it.as_store().map(|store| (&store.buffer, &store.indices)))
        });
        inner.body.visit_exprs(|it| {
            accesses.extend(it.as_load().map(|load| (&load.buffer, &load.indices)))
        });
        let (mut tiles, mut agreed) = (Vec::new(), None);
        for (buffer, indices) in accesses {
            let Some(Fragment { layout, .. }) = fragments.get(buffer) else {
                continue;
            };
            let tile = Tile::of(buffer, indices, &[&outer.var, &inner.var], analyzer)?;
            let own = (
                layout.rows,
                layout.orient(tile.vars.clone())[0] == outer.var,
            );
            if *agreed.get_or_insert(own) != own || !layout.fits(&tile, analyzer) {
                return None;
            }
            tiles.push((indices.clone(), tile));
        }
        let (rows, rows_first) = agreed?;
        let loops = if rows_first {
            [outer, inner]
        } else {
            [inner, outer]
        };
        let is_whole = |(nest, side): (&Loop, i64)| {
            nest.range.min.as_int() == Some(0)
                && nest
                    .range
                    .extent
                    .as_int()
                    .is_some_and(|it| it > 0 && it % side == 0)
        };
        let mut inside = analyzer.clone();
        inside.bind_range(&outer.var, &outer.range);
        // The lanes take the elements at once, and in another order.
        let is_independent = |nest: &Loop, analyzer: &Analyzer| {
            contested(nest, &Accesses::under(&nest.clone().into(), analyzer))
                .next()
                .is_none()
        };
        let is_valid = loops.into_iter().zip([rows, SIDE]).all(is_whole)
            && is_independent(outer, analyzer)
            && is_independent(inner, &inside);
        is_valid.then_some(Self {
            loops,
            rows,
            body: &inner.body,
            tiles,
        })
    }

    /// The same work, by the lanes that hold the elements.
    pub fn spread(&self, fragments: &Fragments, analyzer: &Analyzer) -> Stmt {
        let [lane, band, tile] = ["lane", "band", "tile"].map(Var::index);
        let [height, width] = self
            .loops
            .map(|nest| nest.range.extent.as_int().unwrap_or(0));
        let (columns, body) = match self.load_matrix(fragments, [&lane, &band, &tile], analyzer) {
            Some(load) => (SIDE, load),
            None => (
                SIDE / 2,
                self.elements(fragments, [&lane, &band, &tile], analyzer),
            ),
        };
        let body = counted(&tile, width / columns, LoopKind::Unrolled, body);
        let layout = Layout {
            rows: self.rows,
            transposed: false,
        };
        layout.each_lane(
            &lane,
            counted(&band, height / self.rows, LoopKind::Unrolled, body),
        )
    }

    /// The body for a lane's four elements of one 16×8 tile.
    fn elements(
        &self,
        fragments: &Fragments,
        [lane, band, tile]: [&Var; 3],
        analyzer: &Analyzer,
    ) -> Stmt {
        let [half, pair] = ["half", "pair"].map(Var::index);
        let mut body = self.body.clone();
        for (buffer, fragment) in fragments {
            body = reindex(&body, buffer, &fragment.registers, &|indices| {
                let tiles = self
                    .tiles
                    .iter()
                    .filter(|it| it.1.buffer == *buffer && it.0 == indices);
                let index = |(_, own): &(_, Tile)| {
                    fragment.offset(own, band.expr(), analyzer) + tile * 4 + &half * 2 + &pair
                };
                tiles.take(1).map(index).collect()
            });
        }
        let lane = lane.expr();
        let row = band * self.rows
            + lane.div_floor(WARP) * SIDE
            + lane.mod_floor(WARP).div_floor(4)
            + &half * 8;
        let column = tile * 8 + lane.mod_floor(4) * 2 + &pair;
        let body = body
            .substitute(&self.loops[0].var, row)
            .substitute(&self.loops[1].var, column);
        counted(
            &half,
            2i64,
            LoopKind::Unrolled,
            counted(&pair, 2i64, LoopKind::Vectorized, body),
        )
    }

    /// One `ldmatrix`, if the body copies aligned rows of 16-bit numbers from shared memory.
    fn load_matrix(
        &self,
        fragments: &Fragments,
        [lane, band, tile]: [&Var; 3],
        analyzer: &Analyzer,
    ) -> Option<Stmt> {
        let (store, [(_, own)]) = (self.body.as_store()?, &self.tiles[..]) else {
            return None;
        };
        let (fragment, load) = (fragments.get(&store.buffer)?, store.value.as_load()?);
        let source = Tile::of(
            &load.buffer,
            &load.indices,
            &self.loops.map(|nest| &nest.var),
            analyzer,
        )?;
        let (buffer, rank) = (&source.buffer, source.buffer.rank());
        let row_strides = match buffer.strides.split_last() {
            Some((last, outer)) => (last.as_int() == Some(1)).then_some(outer)?,
            None => &buffer.shape[rank - 1..],
        };
        let is_aligned = source.is_aligned([1, 8], analyzer)
            && row_strides
                .iter()
                .all(|it| analyzer.divisor_of(it) % 8 == 0);
        if self.rows != SIDE || buffer.elem.bytes() != 2 || !is_shared(buffer) || !is_aligned {
            return None;
        }
        let transposed = source.vars[0] != self.loops[0].var;
        let [row, column] = matrix_line(&lane.expr(), transposed, 8);
        let mut offsets = [band * SIDE + row, tile * SIDE + column];
        offsets.rotate_left(transposed.into());
        let target = fragment.offset(own, band.expr(), analyzer) + tile * 8;
        let args = [
            run(&fragment.registers, vec![target], 8),
            run(buffer, source.at(offsets), 8),
        ];
        Some(call(
            GpuOp::LoadMatrix,
            args.into_iter().chain([constant(transposed.into())]),
        ))
    }
}

/// The row and the column of a fragment at which the line starts that `lane` names to `ldmatrix`. A line has so many
/// `elements`, and runs down the fragment if that is `transposed`. The four blocks go down and then across.
pub(super) fn matrix_line(lane: &Expr, transposed: bool, elements: i64) -> [Expr; 2] {
    let (line, row) = (lane.mod_floor(8), lane.div_floor(8).mod_floor(2) * 8);
    let column = lane.div_floor(16) * elements;
    match transposed {
        true => [row, column + line],
        false => [row + line, column],
    }
}
