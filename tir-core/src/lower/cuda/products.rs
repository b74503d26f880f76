//! Matrix products on tensor cores.
//!
//! ```text
//! block { for m, n, k in 0..16 { c[m, n] += a[m, k] as f32 * b[k, n] as f32; } }
//!   =>  for lane in 0..32 on threadIdx.x { mma(c, a, b); }   // each lane holds 8 elements of each
//! ```
//!
//! `tensorize` only marks a block. Its loops are recognised here, and what is not a product that
//! this GPU has an instruction for runs as written.

use std::collections::BTreeSet;

use super::fragments::{Fragment, Fragments, Layout, SIDE, Tile, TileLoops};
use super::tree::*;
use crate::Machine;
use crate::analysis::facts::map_within;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;

/// The rows of a product by four warps, and the columns of one panel of its operands.
pub(super) const GROUP: i64 = 64;

pub(super) fn use_tensor_cores(kernel: &Stmt, analyzer: &mut Analyzer, machine: &Machine) -> Stmt {
    if !kernel.holds_block() {
        return kernel.clone();
    }
    let mut context = Context {
        capability: machine.compute_capability,
        lanes: Some(1),
        own: kernel.allocated_buffers(),
    };
    kernel.visit(|stmt| {
        if let Some(nest) = stmt
            .as_loop()
            .filter(|nest| bound_axis(nest) == Some(LANES))
        {
            context.lanes = context
                .lanes
                .zip(nest.range.extent.as_int())
                .map(|(a, b)| a.max(b));
        }
    });
    let mut kernel = context.keep_products(kernel, analyzer);
    let mut fragments = find_fragments(&kernel, analyzer);
    kernel = emit_products(&kernel, &mut fragments, analyzer);
    let mut kernel = emit_tile_loops(&kernel, &fragments, analyzer);
    for buffer in group_operands(&kernel) {
        kernel = into_panels(&kernel, &buffer);
    }
    fence_groups(&kernel)
}

const LANES: ThreadAxis = ThreadAxis::Thread(Dim::X);

/// `c += a * b`, with 16-bit operands and an `f32` sum.
struct Product {
    /// `c`, `a` and `b`, each with the layout that the instruction takes it in.
    operands: [(Tile, Layout); 3],
    columns: i64,
}

impl Product {
    fn of(stmt: &Stmt, analyzer: &Analyzer) -> Option<Self> {
        let loops = Vec::from_iter(stmt.as_block()?.body.nested_loops());
        let [_, _, innermost] = loops[..] else {
            return None;
        };
        let vars = Vec::from_iter(loops.iter().map(|nest| &nest.var));
        let store = innermost
            .body
            .as_store()
            .filter(|store| store.buffer.elem == Scalar::F32)?;
        let ExprKind::Binary(BinaryOp::Add, sum, term) = store.value.kind() else {
            return None;
        };
        let own = store.buffer.load(&store.indices);
        let term = if *sum == own {
            term
        } else {
            Some(sum).filter(|_| *term == own)?
        };
        let ExprKind::Binary(BinaryOp::Mul, x, y) = term.kind() else {
            return None;
        };
        let factor = |factor: &Expr| {
            let ExprKind::Cast(value) = factor.kind() else {
                return None;
            };
            let load = value
                .as_load()
                .filter(|_| matches!(value.scalar(), Scalar::F16 | Scalar::BF16))?;
            Tile::of(&load.buffer, &load.indices, &vars, analyzer)
        };
        let (c, x, y) = (
            Tile::of(&store.buffer, &store.indices, &vars, analyzer)?,
            factor(x)?,
            factor(y)?,
        );
        let [m, n] = c.vars.clone();
        let k = *vars.iter().find(|var| !c.vars.contains(var))?;
        let (a, b) = if x.vars.contains(&m) { (x, y) } else { (y, x) };
        let spans = |tile: &Tile, var: &Var| tile.vars.contains(var) && tile.vars.contains(k);
        let extent = |var: &Var| {
            let range = &loops.iter().find(|nest| nest.var == *var)?.range;
            range
                .extent
                .as_int()
                .filter(|_| range.min.as_int() == Some(0))
        };
        let (rows, columns) = (extent(&m)?, extent(&n)?);
        let is_instruction = match rows {
            SIDE => columns == SIDE,
            GROUP => (SIDE..=256).contains(&columns) && columns % SIDE == 0,
            _ => false,
        };
        let is_product = spans(&a, &m) && spans(&b, &n) && a.buffer.elem == b.buffer.elem;
        let with_layout = |tile: Tile| {
            let transposed = tile.vars[0] == *k;
            (tile, Layout { rows, transposed })
        };
        (is_instruction && is_product && extent(k)? == SIDE).then(|| Self {
            operands: [c, a, b].map(with_layout),
            columns,
        })
    }

    fn is_of(&self, ty: Scalar) -> bool {
        self.operands[1].0.buffer.elem == ty
    }

    fn layout(&self) -> Layout {
        self.operands[0].1
    }

    /// The operands that must be fragments. Four warps read `a` and `b` from shared memory.
    fn in_registers(&self) -> &[(Tile, Layout)] {
        &self.operands[..if self.layout().rows == GROUP { 1 } else { 3 }]
    }

    /// The extents of an operand, in the order of its buffer.
    fn extents(&self, operand: usize) -> [i64; 2] {
        let rows = self.layout().rows;
        self.operands[operand]
            .1
            .orient([[rows, self.columns], [rows, SIDE], [self.columns, SIDE]][operand])
    }

    /// Whether four warps can read an operand where it lies, once it is [in panels](into_panels).
    fn is_in_place(&self, operand: usize, analyzer: &Analyzer) -> bool {
        let ((tile, layout), extents) = (&self.operands[operand], self.extents(operand));
        let Some(shape) = tile
            .buffer
            .const_shape()
            .and_then(|shape| shape.last_chunk::<2>().copied())
        else {
            return false;
        };
        // The instruction names only the first element, so no later check covers the rest.
        let is_inside = |dim: usize| {
            let start = tile.corner()[dim];
            analyzer.can_prove(&start.ge(0).and((start + extents[dim]).le(shape[dim])))
        };
        is_shared(&tile.buffer)
            && shape[0] % 8 == 0
            && shape[1] % GROUP == 0
            && tile.is_aligned([8, if layout.transposed { GROUP } else { SIDE }], analyzer)
            && (0..2).all(is_inside)
    }
}

struct Context {
    capability: u32,
    /// The threads along `threadIdx.x`, if that is a constant.
    lanes: Option<i64>,
    own: BTreeSet<Buffer>,
}

impl Context {
    /// Opens every block but those of the products that can run on tensor cores.
    fn keep_products(&self, stmt: &Stmt, analyzer: &mut Analyzer) -> Stmt {
        match stmt.kind() {
            // A product needs the lanes, which are taken inside such a loop.
            StmtKind::For(nest) if bound_axis(nest) == Some(LANES) => without_blocks(stmt),
            StmtKind::Block(_)
                if Product::of(stmt, analyzer).is_some_and(|it| self.allows(&it, analyzer)) =>
            {
                stmt.clone()
            }
            StmtKind::Block(block) => self.keep_products(&block.body, analyzer),
            _ => map_within(stmt, analyzer, &mut |child, analyzer| {
                self.keep_products(child, analyzer)
            }),
        }
    }

    fn allows(&self, product: &Product, analyzer: &Analyzer) -> bool {
        // Warps must not straddle rows of threads.
        let needed = product.layout().lanes();
        let has_whole_warps = self
            .lanes
            .is_some_and(|lanes| lanes.max(needed) % needed == 0);
        // Only the kernel's own buffers can be cut into panels.
        let is_in_place = |at: usize| {
            self.own.contains(&product.operands[at].0.buffer) && product.is_in_place(at, analyzer)
        };
        has_whole_warps
            && match product.layout().rows {
                GROUP => self.capability == 90 && (1..3).all(is_in_place),
                _ => self.capability >= if product.is_of(Scalar::F16) { 75 } else { 80 },
            }
    }
}

/// The buffers that products take in one layout, and whose other uses go over whole tiles.
fn find_fragments(kernel: &Stmt, analyzer: &mut Analyzer) -> Fragments {
    let (mut fragments, mut unfit) = (Fragments::new(), BTreeSet::new());
    let own = kernel.allocated_buffers();
    each_product(kernel, analyzer, &mut |product, analyzer| {
        for (tile, layout) in product.in_registers() {
            let is_own = own.contains(&tile.buffer)
                && !is_shared(&tile.buffer)
                && layout.fits(tile, analyzer);
            let known = fragments.get(&tile.buffer).cloned();
            match known.or_else(|| Fragment::new(&tile.buffer, *layout)) {
                Some(fragment) if is_own && fragment.layout == *layout => {
                    _ = fragments.insert(tile.buffer.clone(), fragment)
                }
                _ => _ = unfit.insert(tile.buffer.clone()),
            }
        }
        None
    });
    let variance = super::variance::Variance::of(kernel);
    fragments.retain(|buffer, _| {
        !unfit.contains(buffer)
            && variance
                .temporary(buffer)
                .is_some_and(|it| it.divided.is_empty())
    });
    find_strays(kernel, &fragments, analyzer, &mut unfit);
    fragments.retain(|buffer, _| !unfit.contains(buffer));
    fragments
}

/// Finds the buffers that are used outside products and loops over tiles.
fn find_strays(
    stmt: &Stmt,
    fragments: &Fragments,
    analyzer: &mut Analyzer,
    strays: &mut BTreeSet<Buffer>,
) {
    if stmt.as_loop().and_then(bound_axis) == Some(LANES) {
        return strays.extend(&read(stmt) | &written(stmt));
    }
    if stmt.as_block().is_some() || TileLoops::of(stmt, fragments, analyzer).is_some() {
        return;
    }
    strays.extend(target(stmt).cloned());
    stmt.for_each_expr(|expr| {
        strays.extend(fragments.keys().filter(|it| expr.uses_buffer(it)).cloned())
    });
    map_within(stmt, analyzer, &mut |child, analyzer| {
        find_strays(child, fragments, analyzer, strays);
        child.clone()
    });
}

/// Replaces each product for which `rewrite` gives a statement.
fn each_product(
    stmt: &Stmt,
    analyzer: &mut Analyzer,
    rewrite: &mut dyn FnMut(Product, &Analyzer) -> Option<Stmt>,
) -> Stmt {
    match Product::of(stmt, analyzer) {
        Some(product) => rewrite(product, analyzer).unwrap_or_else(|| stmt.clone()),
        None => map_within(stmt, analyzer, &mut |child, analyzer| {
            each_product(child, analyzer, rewrite)
        }),
    }
}

/// Writes the instructions. An operand that is no fragment is first copied to one.
fn emit_products(kernel: &Stmt, fragments: &mut Fragments, analyzer: &mut Analyzer) -> Stmt {
    each_product(kernel, analyzer, &mut |mut product, _| {
        let (mut before, mut after) = (Vec::new(), Vec::new());
        for at in 0..product.in_registers().len() {
            let ((tile, layout), extents) = (product.operands[at].clone(), product.extents(at));
            if fragments.contains_key(&tile.buffer) {
                continue;
            }
            let copy = registers(
                format!("{}_tile", tile.buffer.name),
                tile.buffer.elem,
                &extents,
            );
            fragments.insert(copy.clone(), Fragment::new(&copy, layout)?);
            let nest = |body: &dyn Fn([Expr; 2]) -> Stmt| {
                let vars = ["row", "column"].map(Var::index);
                let body = body(vars.each_ref().map(Var::expr));
                vars.iter().zip(extents).rfold(body, |body, (var, it)| {
                    counted(var, it, LoopKind::Serial, body)
                })
            };
            before.extend([
                alloc(&copy),
                nest(&|at| copy.store(at.clone(), tile.buffer.load(tile.at(at)))),
            ]);
            after.extend(
                (at == 0)
                    .then(|| nest(&|at| tile.buffer.store(tile.at(at.clone()), copy.load(at)))),
            );
            product.operands[at].0 = Tile {
                buffer: copy,
                start: vec![0i64.into(); 2],
                vars: tile.vars,
            };
        }
        before.push(product.instruction(fragments));
        Some(Stmt::seq(before.into_iter().chain(after)))
    })
}

impl Product {
    fn instruction(&self, fragments: &Fragments) -> Stmt {
        let operand = |(at, (tile, _)): (usize, &(Tile, Layout))| match fragments.get(&tile.buffer)
        {
            Some(fragment) => {
                let offset = fragment.offset(tile, 0i64.into(), &Analyzer::new());
                run(
                    &fragment.registers,
                    vec![offset],
                    if at == 0 { self.columns } else { SIDE } / 2,
                )
            }
            None => run(&tile.buffer, tile.start.clone(), 1),
        };
        let mut args = Vec::from_iter(self.operands.iter().enumerate().map(operand));
        let mut op = GpuOp::Mma;
        if self.layout().rows == GROUP {
            op = GpuOp::GroupMma;
            args.extend(self.operands[1..].iter().map(panel_stride).map(constant));
        }
        self.layout().each_lane(&Var::index("lane"), call(op, args))
    }
}

/// The elements between an operand's panels if the sum runs down its rows, and otherwise zero.
fn panel_stride((tile, layout): &(Tile, Layout)) -> i64 {
    let rows = tile.buffer.shape[tile.buffer.rank() - 2].as_int();
    rows.filter(|_| layout.transposed)
        .map_or(0, |rows| rows * GROUP)
}

/// Rewrites what is left of the fragments: their allocations, and the loops over their tiles.
fn emit_tile_loops(stmt: &Stmt, fragments: &Fragments, analyzer: &mut Analyzer) -> Stmt {
    if let StmtKind::Alloc(buffer) = stmt.kind() {
        return alloc(
            fragments
                .get(buffer)
                .map_or(buffer, |fragment| &fragment.registers),
        );
    }
    match TileLoops::of(stmt, fragments, analyzer) {
        Some(loops) => loops.spread(fragments, analyzer),
        None => map_within(stmt, analyzer, &mut |child, analyzer| {
            emit_tile_loops(child, fragments, analyzer)
        }),
    }
}

/// Cuts `buffer` into panels of 128-byte rows, which is how four warps read shared memory.
fn into_panels(kernel: &Stmt, buffer: &Buffer) -> Stmt {
    let split = |mut indices: Vec<Expr>, inner: &dyn Fn(&Expr) -> Expr| {
        let column = indices.remove(buffer.rank() - 1);
        indices.insert(
            buffer.rank() - 2,
            Analyzer::new().simplify_index(&column.div_floor(GROUP)),
        );
        [indices, vec![inner(&column)]].concat()
    };
    let shape = split(buffer.shape.clone(), &|_| GROUP.into());
    let panels = buffer.with(|info| (info.shape, info.strides) = (shape, Vec::new()));
    reindex(kernel, buffer, &panels, &|indices| {
        split(indices, &|column| column.mod_floor(GROUP))
    })
}

/// Products by four warps run on their own, so each loop nest of them ends with a wait.
fn fence_groups(stmt: &Stmt) -> Stmt {
    let nest = Vec::from_iter(stmt.nested_loops());
    let is_own_nest = nest.iter().filter_map(|it| bound_axis(it)).eq([LANES]);
    match nest.last().and_then(|it| gpu_op(&it.body)) {
        Some((GpuOp::GroupMma, [Arg::Buffer(sums), ..])) if is_own_nest => {
            let layout = Layout {
                rows: GROUP,
                transposed: false,
            };
            let fence = |it| {
                layout.each_lane(
                    &Var::index("lane"),
                    call(it, [Arg::Buffer(sums.buffer.full_region()), constant(0)]),
                )
            };
            Stmt::seq([
                fence(GpuOp::GroupBegin),
                stmt.clone(),
                fence(GpuOp::GroupEnd),
            ])
        }
        _ => stmt.map_children(fence_groups),
    }
}
