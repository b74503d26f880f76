//! Copying an operand in the order in which a nest will read it.
//!
//! Sound when nothing in the loop writes an element before the block reads it, so that the copy, which
//! is made first, holds what the block would have found.

use super::prelude::*;
use super::tile_copy::{TileCopy, defined_within, in_loops, loops_between, with_replaced};
use crate::analysis::Part;
use crate::ext::*;
use crate::span::Span;

primitive! {
    /// Copies an operand of a block, just before a loop around it, into a temporary that has a dimension
    /// for each loop that the operand moves with. The block then reads it from end to end.
    ///
    /// `read` counts the different loads in the block's body, from 0. Arithmetic on that load which moves with
    /// no other loop, as in `alpha * a[[i, k]]`, is done in the copy. Where the block's guards leave gaps, the
    /// copy has zeros. The loop may write the same buffer, but no element before it is read. It returns the
    /// block that copies.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(a: &Buffer<f32, 8, 8>, b: &Buffer<f32, 64, 8>, c: &mut Buffer<f32, 8, 64>) {
    ///         c.compute(|i, j| (0..8).map(|k| a[[i, k]] * b[[j, k]]).sum());
    ///     }",
    /// )?);
    /// let [i, j, k] = s.get_loops("c")?;
    /// let [panels, columns] = s.split(j, [None, Some(16)])?;
    /// s.reorder([panels, i, k, columns])?;
    /// s.pack("c", i, 2)?;
    /// assert!(s.to_string().contains("alloc::<f32>([8, 16])"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn pack(
        block: impl IntoBlock => input(Target),
        r#loop: LoopRef => input(Target),
        read: usize => attr(Plain),
    ) -> BlockRef;
    static PACK = ("Pack", pack).attempt("pack an operand of {} before {}");
}

primitive! {
    /// Like [`pack`](Self::pack), for a factor of integers that is to be multiplied in 16 bits. The copy holds
    /// `i16`, with all the arithmetic around the load done, conversions included.
    ///
    /// That may use other loads which move with no other loop, such as a zero point. The types must show that
    /// every value fits.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(a: &Buffer<u8, 8, 8>, zero: u8, b: &Buffer<i8, 8, 64>, c: &mut Buffer<i32, 8, 64>) {
    ///         c.compute(|i, j| (0..8).map(|k| (a[[i, k]] as i32 - zero as i32) * b[[k, j]] as i32).sum());
    ///     }",
    /// )?);
    /// let [i, _, _] = s.get_loops("c")?;
    /// s.pack_as_i16("c", i, 1)?;
    /// assert!(s.to_string().contains("alloc::<i16>([8, 8])"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn pack_as_i16(
        block: impl IntoBlock => input(Target),
        r#loop: LoopRef => input(Target),
        read: usize => attr(Plain),
    ) -> BlockRef;
    static PACK_AS_I16 = ("PackAsI16", pack_as_i16).attempt("pack a factor of {} before {}");
}

/// Whether `value` is an integer that an `i16` holds, whatever it is made from.
pub(crate) fn fits_i16(value: &Expr) -> bool {
    Span::by_types(value).is_some_and(|span| span.fits(Scalar::I16))
}

/// Whether `body` has `load` nowhere but in `operand`, so that one copy replaces it.
pub(super) fn holds_every_use(operand: &Expr, load: &Expr, body: &Stmt) -> bool {
    let mut is_outside = false;
    let mut search = |node: &Expr| {
        is_outside |= node == load && node != operand;
        node != operand
    };
    body.visit(|stmt| stmt.for_each_expr(|expr| expr.walk(&mut search)));
    !is_outside
}

/// The different loads in `body`, in order.
pub(crate) fn loads_of(body: &Stmt) -> Vec<&Expr> {
    let mut loads = Vec::new();
    body.visit_exprs(|node| {
        if node.as_load().is_some() && !loads.contains(&node) {
            loads.push(node);
        }
    });
    loads
}

/// The load at this position in the body of `block`, and its buffer.
pub(super) fn load_at(block: &Block, read: usize) -> Result<(&Expr, &Buffer)> {
    let loads = loads_of(&block.body);
    let found = (loads.get(read)).and_then(|&it| Some((it, &it.as_load()?.buffer)));
    found.ok_or_else(|| {
        refuse(
            format!("its body has {} different loads", loads.len()),
            "count them from 0",
        )
    })
}

fn pack(step: &mut Step, block: BlockSite, at: LoopSite, read: usize) -> Result<BlockId> {
    pack_operand(step, block, at, read, false)
}

fn pack_as_i16(step: &mut Step, block: BlockSite, at: LoopSite, read: usize) -> Result<BlockId> {
    pack_operand(step, block, at, read, true)
}

fn pack_operand(
    step: &mut Step,
    block: BlockSite,
    at: LoopSite,
    read: usize,
    as_i16: bool,
) -> Result<BlockId> {
    let node = block.node();
    let (load, source) = load_at(node, read)?;
    let operand = operand_around(load, node, &at, &loops_between(&at, &block)?, as_i16);
    if as_i16 && !fits_i16(operand) {
        return Err(refuse(
            format!("`{operand}` may not fit an `i16`"),
            "use `pack`",
        ));
    }
    let stored = if as_i16 {
        operand.cast(Scalar::I16)
    } else {
        operand.clone()
    };
    let name = format!("{}_packed", source.name);
    let copy = TileCopy::new(&step.func, &at, &block, &stored, name.clone())?;
    check_read_first(step, &at, node.id, operand)?;

    let value = match copy.guard() {
        Some(guard) => Expr::if_else(guard, copy.value.clone(), copy.value.like(0)),
        None => copy.value.clone(),
    };
    let (filling, id) = copy.nest(name, None, |indices| copy.buffer.store(indices, value));
    let reading = with_replaced(
        node,
        operand,
        &copy.buffer.load(copy.indices()).cast(operand.scalar()),
    );
    step.replace(&block, reading.into());
    let at = step.find_loop(&at.node().var)?;
    // A temporary of the root can be moved and fused as any other stage's can.
    let is_outermost = at.ancestors.iter().all(|outer| outer.as_loop().is_none());
    if is_outermost
        && copy
            .buffer
            .shape
            .iter()
            .all(|extent| is_of_sizes(extent, &step.func))
    {
        step.replace(&at, Stmt::seq([filling, at.stmt.clone()]));
        step.allocate_on_entry([copy.buffer]);
    } else {
        step.replace(
            &at,
            Stmt::seq([
                StmtKind::Alloc(copy.buffer).into(),
                filling,
                at.stmt.clone(),
            ]),
        );
    }
    step.check_marked_loops(&*step.block(id)?)?;
    Ok(id)
}

/// The largest expression of `block` around `load` that cannot fail, and moves with no more of the `loops`.
fn operand_around<'a>(
    load: &'a Expr,
    block: &'a Block,
    at: &LoopSite,
    loops: &[&Loop],
    as_i16: bool,
) -> &'a Expr {
    let moving = in_loops(load, block);
    let mut others = defined_within(&at.stmt);
    others.retain(|var| !(moving.uses_var(var) && loops.iter().any(|it| it.var == *var)));
    let is_arithmetic = |node: &Expr| match node.kind() {
        ExprKind::Load(_) => as_i16 || node == load,
        ExprKind::Let(..) | ExprKind::Call(_) | ExprKind::RawLoad(..) => false,
        _ => {
            node.failing_divisor().is_none()
                && Scalar::ELEMENTS.iter().any(|&it| node.dtype() == it)
        }
    };
    let suits = |expr: &Expr| {
        // A conversion alone is cheap, and the narrow elements are less to read.
        let converts = matches!(expr.kind(), ExprKind::Cast(value) if value == load);
        let widens = expr.scalar().is_int() && expr.scalar().bytes() > load.scalar().bytes();
        let is_compact = || !converts && !widens && holds_every_use(expr, load, &block.body);
        (if as_i16 { fits_i16(expr) } else { is_compact() })
            && expr.any(|node| node == load)
            && !expr.any(|node| !is_arithmetic(node))
            && !in_loops(expr, block).uses_any(&others)
    };
    let mut found = None;
    block.body.visit_exprs(|node| {
        if found.is_none() && node.nodes() <= OPERAND_NODES && suits(node) {
            found = Some(node);
        }
    });
    found.unwrap_or(load)
}

/// Larger expressions are not tried, since each of their parts is too.
pub(super) const OPERAND_NODES: usize = 64;

fn check_read_first(step: &Step, at: &LoopSite, block: BlockId, operand: &Expr) -> Result<()> {
    // Views and handles that are declared outside the loop may alias the operand.
    let accesses = step.accesses();
    let var = &at.node().var;
    accesses.check_transparent(&Part::from(var))?;
    let shared = at
        .ancestors
        .iter()
        .filter(|it| matches!(it.kind(), StmtKind::For(_) | StmtKind::While(..)))
        .count();
    let is_operand = |read: &&Access| {
        let Region { buffer, ranges } = read.spelling();
        let load = buffer.load(ranges.iter().map(|range| &range.min));
        !read.is_write && !read.in_init && operand.any(|node| *node == load)
    };
    for read in accesses.inside(block).filter(is_operand) {
        if accesses
            .inside(var)
            .any(|write| write.is_write && accesses.may_precede(write, read, shared))
        {
            return Err(refuse(
                format!(
                    "the loop may write an element of `{}` before it is read",
                    read.buffer.name
                ),
                "choose a loop further in",
            ));
        }
    }
    Ok(())
}
