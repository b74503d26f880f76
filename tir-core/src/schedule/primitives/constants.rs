//! Marking parameters as constant, and copying all of one into tiles.
//!
//! ```text
//! w[[n, k]]   =>   w_packed[[n / 16, k, n % 16]]
//! ```
//!
//! The copy follows the block's axes and not its loops, so every schedule of a block can have the same
//! one. Sound because nothing between the copy and the block writes what it read, the block's axes are
//! proved to stay within what was copied, and so are its loads, which could otherwise have failed.

use super::pack::{OPERAND_NODES, holds_every_use, load_at};
use super::prelude::*;
use super::tile_copy::{in_loops, whole_stage, with_replaced};
use crate::arith::minus;
use crate::constants::{CONSTANT, Steady, marked};
use crate::ext::*;
use crate::limits::{RANK, SIZE};

primitive! {
    /// Says that these inputs will be passed as constants. On the CPU, each outermost statement that depends
    /// only on them then runs once for each constant, and [`auto`](Self::auto) plans for that.
    ///
    /// The name of an array of structs stands for all its fields. It changes no result. Ordinary arrays in their place are prepared at each call.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(w: &Buffer<f32, N>, y: &mut Buffer<f32, N>) { y.compute(|i| w[i].exp()); }",
    /// )?);
    /// s.mark_constant(["w"])?;
    /// assert!(s.to_string().contains("tir.constant"));
    /// assert!(s.mark_constant(["y"]).is_err());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn mark_constant<'a>(params: impl List<&'a str> => attr(Plain));
    static MARK_CONSTANT = ("MarkConstant", mark_constant).names_function();
}

primitive! {
    /// Copies all of an operand that is [constant](Self::mark_constant), in tiles, before the nest of a block.
    /// It returns the block that copies.
    ///
    /// `read` is as for [`pack`](Self::pack), and `tiles` has a length for each axis of the block. The copy has
    /// a dimension that counts the tiles of each axis that the operand uses, spatial ones first, and then one
    /// for each of those lengths that is not 1. Zeros fill the last tiles. Arithmetic on constants around
    /// the load is done in the copy, unless that would make it larger.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 8>, w: &Buffer<f32, 40, 8>, y: &mut Buffer<f32, 4, 40>) {
    ///         y.compute(|i, j| (0..8).map(|k| x[[i, k]] * w[[j, k]]).sum());
    ///     }",
    /// )?);
    /// s.mark_constant(["w"])?;
    /// s.pack_constant("y", 2, [1, 16, 1])?;
    /// assert!(s.to_string().contains("alloc::<f32>([3, 8, 16])"));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn pack_constant(
        block: impl IntoBlock => input(Target),
        read: usize => attr(Plain),
        tiles: impl List<i64> => attr(Plain),
    ) -> BlockRef;
    static PACK_CONSTANT = ("PackConstant", pack_constant).attempt("pack a constant of {}");
}

fn mark_constant(step: &mut Step, names: Vec<String>) -> Result<()> {
    let func = &step.func;
    let inputs = || {
        let params = func.params.iter().enumerate();
        params.filter(|(_, param)| param.as_buffer().is_some() && !param.is_output())
    };
    let is_named = |param: &Param, name: &str| {
        let is_field = || (param.name().strip_prefix(name)).is_some_and(|it| it.starts_with('_'));
        param.name() == name || is_field() && func.params.iter().all(|it| it.name() != name)
    };
    let is_unknown = |name: &&String| inputs().all(|(_, param)| !is_named(param, name));
    if let Some(name) = names.iter().find(is_unknown) {
        let known = Vec::from_iter(inputs().map(|(_, param)| format!("`{}`", param.name())));
        return Err(refuse(
            format!("`{name}` is not an array that `{}` only reads", func.name),
            match known.is_empty() {
                true => "it has none that could be constant".into(),
                false => format!("use one of {}", known.join(", ")),
            },
        ));
    }
    let is_marked = |(at, param): &(usize, &Param)| {
        names.iter().any(|name| is_named(param, name)) || marked(func).any(|it| it.0 == *at)
    };
    let positions = Vec::from_iter(inputs().filter(is_marked).map(|(at, _)| at as i64));
    step.func.attrs.insert(CONSTANT.into(), positions.into());
    Ok(())
}

fn pack_constant(
    step: &mut Step,
    block: BlockSite,
    read: usize,
    tiles: Vec<i64>,
) -> Result<BlockId> {
    let (node, steady) = (block.node(), Steady::of(&step.func));
    let (load, source) = load_at(node, read)?;
    if tiles.len() != node.axes.len() || !tiles.iter().all(|tile| (1..=SIZE).contains(tile)) {
        return Err(refuse(
            format!("{tiles:?} are not tiles for its {} axes", node.axes.len()),
            "give a positive length for each",
        ));
    }
    let mut axes = Vec::from_iter(node.axes.iter().zip(tiles));
    axes.retain(|(axis, _)| load.uses_var(&axis.var));
    axes.sort_by_key(|(axis, _)| axis.kind != AxisKind::Spatial);
    ensure!(
        2 * axes.len() <= RANK,
        Schedule,
        "the copy would have too many dimensions"
    );
    let Some(operand) = constant_operand(load, node, &axes, &steady) else {
        return Err(refuse(
            format!("`{load}` may differ from call to call"),
            "use `mark_constant` first, or else `pack`",
        ));
    };
    let guards = guards(&step.func, &block, operand, &axes, &steady)?;
    let name = format!("{}_packed", source.name);
    let copy = Tiles::new(&step.func, &axes, name, operand, guards);
    let reading = copy.buffer.load(copy.indices);
    step.replace(&block, with_replaced(node, operand, &reading).into());
    let id = copy.filling.id;
    step.insert_before_nest(node.id, operand, whole_stage(copy.filling))?;
    step.allocate_on_entry([copy.buffer]);
    Ok(id)
}

/// The constant by which `expr` divides `var` wherever it has it, or else 1.
pub(crate) fn divisor_of(var: &Var, expr: &Expr) -> i64 {
    let mut divisors = Vec::new();
    expr.walk(&mut |node| match node.kind() {
        ExprKind::Binary(BinaryOp::Div | BinaryOp::FloorDiv, whole, by)
            if whole.as_var() == Some(var) && node.is_index() =>
        {
            divisors.push(by.as_int().unwrap_or(1).max(1));
            by.as_int().is_none()
        }
        _ => {
            divisors.extend((node.as_var() == Some(var)).then_some(1));
            true
        }
    });
    divisors.dedup();
    match divisors[..] {
        [only] => only,
        _ => 1,
    }
}

/// How many values of `axis` share one element of a copy of `operand`, in tiles of this length.
fn sharing(axis: &Axis, tile: i64, operand: &Expr) -> i64 {
    match (tile, axis.domain.min.as_int()) {
        (1, Some(0)) => divisor_of(&axis.var, operand),
        _ => 1,
    }
}

/// The largest expression of `block` around `load` that is constant, cannot fail, and needs no larger a copy
/// than what it loads.
fn constant_operand<'a>(
    load: &Expr,
    block: &'a Block,
    axes: &[(&Axis, i64)],
    steady: &Steady,
) -> Option<&'a Expr> {
    let is_constant = |node: &Expr| match node.kind() {
        ExprKind::Load(other) => {
            let is_plain = |index: &Expr| index.is_index() && is_movable(index);
            steady.has_buffer(&other.buffer)
                && other.mask.is_none()
                && other.indices.iter().all(is_plain)
                && node.lanes() == 1
        }
        ExprKind::Var(var) => axes.iter().any(|it| it.0.var == *var) || steady.has_extent(node),
        ExprKind::Let(..) | ExprKind::Call(_) | ExprKind::RawLoad(..) => false,
        _ => {
            node.failing_divisor().is_none()
                && Scalar::ELEMENTS.iter().any(|&it| node.dtype() == it)
        }
    };
    let is_compact = |expr: &Expr| {
        // As the two bytes of a scale are.
        let is_alike = |node: &Expr| {
            node.as_load().is_some()
                && axes.iter().all(|it| node.uses_var(&it.0.var))
                && holds_every_use(expr, node, &block.body)
        };
        let mut replaced = Vec::new();
        expr.visit(|node| {
            if is_alike(node) && !replaced.contains(&node) {
                replaced.push(node);
            }
        });
        let is_shared_alike =
            |&(axis, tile): &(&Axis, i64)| sharing(axis, tile, expr) == sharing(axis, tile, load);
        replaced.contains(&load)
            && expr.scalar().bytes() <= replaced.iter().map(|it| it.scalar().bytes()).sum()
            && axes.iter().all(is_shared_alike)
    };
    let suits = |expr: &Expr| {
        expr.any(|node| node == load) && !expr.any(|node| !is_constant(node)) && is_compact(expr)
    };
    let mut found = None;
    block.body.visit_exprs(|node| {
        if found.is_none() && node.nodes() <= OPERAND_NODES && suits(node) {
            found = Some(node);
        }
    });
    found
}

/// Where in the domains of `axes` the loads of `operand` are in bounds, as they must be wherever the block runs.
fn guards(
    func: &PrimFunc,
    block: &BlockSite,
    operand: &Expr,
    axes: &[(&Axis, i64)],
    steady: &Steady,
) -> Result<Vec<Expr>> {
    let (node, mut within) = (block.node(), block.analyzer(func));
    within.assume_all(&node.predicate);
    let is_covered = |(axis, _): &(&Axis, i64)| {
        let is_known = |it: &&Expr| steady.has_extent(it) && is_movable(it);
        [&axis.domain.min, &axis.domain.extent].iter().all(is_known)
            && unproved_bounds(&axis.value, &axis.domain, &within).is_empty()
    };
    if let Some((axis, _)) = axes.iter().find(|axis| !is_covered(axis)) {
        return Err(refuse(
            format!("the constants' shapes do not bound the axis `{}`", axis.var),
            "use `pack`",
        ));
    }
    let domains = Vec::from_iter(
        axes.iter()
            .map(|(it, _)| (it.var.clone(), it.domain.clone())),
    );
    let (copying, mut guards) = (Analyzer::for_func(func).with_ranges(&domains), Vec::new());
    operand.visit(|part| {
        if let Some(load) = part.as_load() {
            for (index, extent) in load.indices.iter().zip(&load.buffer.shape) {
                guards.extend(unproved_bounds(index, &Range::up_to(extent), &copying));
            }
        }
    });
    let holds = |guard: &Expr| is_movable(guard) && within.can_prove(&in_loops(guard, node));
    match guards.iter().all(holds) {
        true => Ok(guards),
        false => Err(refuse(
            format!("`{operand}` is not known to be in bounds"),
            "state how the sizes are related, in the signature or with `assert!`",
        )),
    }
}

/// A copy of a value for all the points of some axes.
struct Tiles {
    buffer: Buffer,
    /// Where a point is, in terms of those axes.
    indices: Vec<Expr>,
    filling: Block,
}

impl Tiles {
    fn new(
        func: &PrimFunc,
        axes: &[(&Axis, i64)],
        name: String,
        value: &Expr,
        guards: Vec<Expr>,
    ) -> Self {
        let (facts, mut points) = (Analyzer::for_func(func), Substitution::new());
        // Each dimension is an axis of the copy, its length, and the index that the block reads.
        let (mut dims, mut inner, mut inside) = (Vec::new(), Vec::new(), Vec::new());
        for &(axis @ Axis { var, domain, .. }, tile) in axes {
            let (outer, offset) = (var.renamed(var.name()), minus(&var.expr(), &domain.min));
            let length = |extent: &Expr| facts.simplify_index(&extent.max(0));
            let mut position = outer.expr();
            if let shared @ 2.. = sharing(axis, tile, value) {
                let count = length(&(&domain.extent + (shared - 1)).div_floor(shared));
                position = position * shared;
                dims.push((outer, count, offset.div_floor(shared)));
            } else if tile == 1 {
                dims.push((outer, length(&domain.extent), offset));
            } else {
                let within = var.renamed(format!("{var}_in"));
                let count = length(&(&domain.extent + (tile - 1)).div_floor(tile));
                position = position * tile + &within;
                dims.push((outer, count, offset.div_floor(tile)));
                inner.push((within, position.like(tile), offset.mod_floor(tile)));
                if !facts.can_prove(&domain.extent.mod_floor(tile).equals(0)) {
                    inside.push(position.lt(&domain.extent));
                }
            }
            points.set_var(var, plus(&domain.min, &position));
        }
        dims.append(&mut inner);
        inside.extend(guards.iter().map(|guard| points.expr(guard)));
        let value = match conjunction(inside) {
            Some(guard) => Expr::if_else(guard, points.expr(value), value.like(0)),
            None => points.expr(value),
        };

        let buffer = Buffer::scratch(&name, value.scalar(), dims.iter().map(|dim| &dim.1));
        let store = buffer.store(dims.iter().map(|dim| &dim.0), value);
        let mut filling = Block::new(name, store);
        filling.axes.extend(dims.iter().map(|(axis, length, _)| {
            Axis::new(axis.clone(), AxisKind::Spatial, Range::up_to(length), axis)
        }));
        Self {
            buffer,
            indices: dims.into_iter().map(|dim| dim.2).collect(),
            filling,
        }
    }
}
