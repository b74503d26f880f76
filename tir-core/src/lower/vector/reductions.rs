//! Gives each lane of a vectorised reduction its own partial result, across as many of the loops
//! around it as possible, so that the lanes are combined once.
//!
//! ```text
//! for o { for l in vector { s += x[o, l] } }
//!   =>  p[..] = 0;  for o { for l in vector { p[l] += x[o, l] } }  for l in vector { s += p[l] }
//! ```

use rustc_hash::FxHashSet;

use super::strip;
use crate::Machine;
use crate::analysis::Update;
use crate::arith::Analyzer;
use crate::ir::{
    BinaryOp, Buffer, Expr, Loop, LoopKind, Number, PrimFunc, Range, Rewriter, Scalar, Scope, Stmt,
    StmtKind, Store, Substitution, Var, holds_return,
};
use crate::lower::context::{self, assuming, is_within, uses_any, when_all};

/// A store of the form `target = target op term`.
pub(super) struct Reduction {
    pub op: BinaryOp,
    pub term: Expr,
}

impl Reduction {
    pub fn of(store: &Store) -> Option<Self> {
        let Update { op, term, .. } = Update::of(store)?;
        Some(Self { op: op.op(), term })
    }

    /// The value that leaves every other unchanged.
    pub fn identity(&self) -> Expr {
        let ty = self.term.scalar();
        let number = match (self.op, ty.int_range()) {
            (BinaryOp::Mul, _) => Number::from_int(1, ty),
            (BinaryOp::BitAnd, _) => Number::from_int(-1, ty),
            (BinaryOp::Min, Some((_, greatest))) => Number::from_int(greatest, ty),
            (BinaryOp::Max, Some((least, _))) => Number::from_int(least, ty),
            (BinaryOp::Min | BinaryOp::Max, None) => Number::from_float(f64::NAN, ty),
            _ => Number::from_float(-0.0, ty),
        };
        number.into()
    }
}

/// A vectorised loop, with the buffers of which each lane has its own.
pub(super) struct VectorLoop<'a> {
    inner: &'a Loop,
    private: FxHashSet<&'a Buffer>,
}

impl<'a> VectorLoop<'a> {
    pub fn new(inner: &'a Loop) -> Self {
        let private = context::allocated_buffers(&inner.body);
        Self { inner, private }
    }

    /// The reduction that `store` makes over the lanes, if it does.
    pub fn reduction(&self, store: &Store) -> Option<Reduction> {
        let is_shared = |index: &Expr| index.is_index() && !index.uses_var(&self.inner.var);
        (store.indices.iter().all(is_shared) && !self.private.contains(&store.buffer))
            .then(|| Reduction::of(store))?
    }
}

/// The buffers in which all threads name one element, and only guards keep them from racing.
/// Combining partial results writes its target whatever the guards say, so it is not for these.
pub(super) fn contended(func: &PrimFunc) -> FxHashSet<&Buffer> {
    let mut buffers = FxHashSet::default();
    func.body.visit(|stmt| {
        let Some(threads) = stmt
            .as_loop()
            .filter(|inner| inner.kind == LoopKind::Parallel)
        else {
            return;
        };
        let mut own = FxHashSet::default();
        threads.body.visit(|stmt| match stmt.kind() {
            StmtKind::Alloc(buffer) => own.extend([buffer]),
            StmtKind::Store(Store {
                buffer, indices, ..
            }) if !own.contains(buffer)
                && !indices.iter().any(|index| index.uses_var(&threads.var)) =>
            {
                buffers.insert(buffer);
            }
            _ => {}
        });
    });
    buffers
}

pub(super) fn keep_partial_results(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    let splitter = Splitter {
        func,
        machine,
        contended: contended(func),
    };
    func.with_body(splitter.stmt(&func.body, &mut context::on_entry(func)))
}

type Loops = Vec<(Var, Range)>;

struct Splitter<'a> {
    func: &'a PrimFunc,
    machine: &'a Machine,
    contended: FxHashSet<&'a Buffer>,
}

/// A reduction, with the statements around it, outermost first.
struct Site<'a> {
    around: Vec<&'a Stmt>,
    stmt: &'a Stmt,
    store: &'a Store,
    vector: &'a Loop,
    reduction: Reduction,
}

fn find_sites<'a>(
    stmt: &'a Stmt,
    within: Option<&VectorLoop<'a>>,
    around: &mut Vec<&'a Stmt>,
    sites: &mut Vec<Site<'a>>,
) {
    if let (Some(store), Some(vector)) = (stmt.as_store(), within) {
        sites.extend(vector.reduction(store).map(|reduction| Site {
            around: around.clone(),
            stmt,
            store,
            vector: vector.inner,
            reduction,
        }));
    }
    let entered = stmt
        .as_loop()
        .filter(|inner| within.is_none() && inner.kind == LoopKind::Vectorized)
        .map(VectorLoop::new);
    let within = within.or(entered.as_ref());
    around.push(stmt);
    stmt.for_each_child(|child| find_sites(child, within, around, sites));
    around.pop();
}

impl Splitter<'_> {
    fn stmt(&self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        let (mut before, mut after, mut updates) = (Vec::new(), Vec::new(), Vec::new());
        if stmt.as_loop().is_some() && !holds_return(stmt) {
            let mut sites = Vec::new();
            find_sites(stmt, None, &mut Vec::new(), &mut sites);
            if sites.is_empty() {
                return stmt.clone();
            }
            for site in &sites {
                if let Some([start, update, finish]) = self.split(site, facts) {
                    before.push(start);
                    after.push(finish);
                    updates.push((site.stmt, update));
                }
            }
        }
        let updated = stmt.replace(&mut |inner| {
            updates
                .iter()
                .find(|(old, _)| old.same(inner))
                .map(|(_, new)| new.clone())
        });
        let nest =
            context::map_children(&updated, facts, &mut |child, facts| self.stmt(child, facts));
        Stmt::seq(before.into_iter().chain([nest]).chain(after))
    }

    /// What goes before the outermost loop of `site`, in place of its store, and after that loop.
    fn split(&self, site: &Site, facts: &mut Analyzer) -> Option<[Stmt; 3]> {
        let Site {
            store,
            vector,
            reduction,
            ..
        } = site;
        let (tile, guards) = self.tile_and_guards(site, facts)?;
        let width = vector.range.extent.as_int()?;
        let lanes = strip::lanes(vector, self.machine).min(width);
        let mut shape: Vec<i64> = tile
            .iter()
            .map(|(_, range)| range.extent.as_int())
            .collect::<Option<_>>()?;
        let registers = shape
            .iter()
            .try_fold(width / lanes, |all, &extent| all.checked_mul(extent))?;
        let is_one_step = site.around[0].as_loop()?.var == vector.var && width == lanes;
        if is_one_step || registers > self.machine.vector_registers as i64 {
            return None;
        }
        shape.push(width);
        let partial = Buffer::new(
            format!("{}_partial", store.buffer.name),
            store.buffer.elem,
            shape,
        )
        .with(|info| info.scope = Scope::Local);
        let at = |lane: Expr| {
            tile.iter()
                .map(|(var, _)| var.expr())
                .chain([lane])
                .collect::<Vec<_>>()
        };
        let combine = |a, b| Expr::binary(reduction.op, a, b);

        let own = at(vector.var.expr());
        let update = partial.store(
            own.clone(),
            combine(partial.load(own), reduction.term.clone()),
        );
        let start = nest(&tile, width, |lane| {
            partial.store(at(lane), self.start(site))
        });
        let finish = nest(&tile, lanes, |lane| {
            let mut parts: Vec<Expr> = (0..width / lanes)
                .map(|part| partial.load(at(&lane + part * lanes)))
                .collect();
            while let [a, b, ..] = &parts[..] {
                let pair = combine(a.clone(), b.clone());
                parts.drain(..2);
                parts.push(pair);
            }
            let value = combine(store.buffer.load(&store.indices), parts.remove(0));
            when_all(
                guards,
                Store {
                    value,
                    ..(*store).clone()
                }
                .into(),
            )
        });
        Some([
            Stmt::seq([StmtKind::Alloc(partial).into(), start]),
            update,
            finish,
        ])
    }

    /// The loops that choose among the reduction's targets, and the guards that keep those valid.
    fn tile_and_guards(&self, site: &Site, facts: &mut Analyzer) -> Option<(Loops, Vec<Expr>)> {
        let (outermost, store) = (site.around[0], site.store);
        let mut varying = context::defined_vars(outermost);
        let (mut tile, mut guards) = (Vec::new(), Vec::new());
        for (depth, outer) in site.around.iter().enumerate() {
            match outer.kind() {
                StmtKind::For(inner) if inner.kind == LoopKind::Parallel => return None,
                StmtKind::For(inner)
                    if store.indices.iter().any(|index| index.uses_var(&inner.var)) =>
                {
                    if depth == 0 || inner.range.min.as_int() != Some(0) {
                        return None;
                    }
                    varying.remove(&inner.var);
                    tile.push((inner.var.clone(), inner.range.clone()));
                }
                StmtKind::If(guard, _, None) => guards.extend(guard.conjuncts()),
                _ => {}
            }
        }
        let is_fixed = |expr: &Expr| !uses_any(expr, &varying) && context::is_total(expr, facts);
        guards.retain(is_fixed);
        let touches_target = |stmt: &Stmt| {
            let mut touches = matches!(stmt.kind(), StmtKind::Alloc(buffer) | StmtKind::Store(Store { buffer, .. }) if *buffer == store.buffer);
            stmt.for_each_expr(|expr| touches |= expr.uses_buffer(&store.buffer));
            touches && !stmt.same(site.stmt)
        };
        if self.contended.contains(&store.buffer)
            || !store.indices.iter().all(is_fixed)
            || outermost.any(touches_target)
        {
            return None;
        }
        let is_valid = assuming(
            &mut facts.with_ranges(&tile),
            &Expr::all(guards.iter().cloned()),
            |facts| {
                (store.indices.iter().zip(&store.buffer.shape))
                    .all(|(index, extent)| is_within(index, extent, facts))
            },
        );
        is_valid.then_some((tile, guards))
    }

    /// A minimum or maximum that is known to start from a number can use the faster infinities.
    fn start(&self, site: &Site) -> Expr {
        let (identity, ty): (Expr, Scalar) = (site.reduction.identity(), site.store.buffer.elem);
        let initializes = |stmt: &Stmt| {
            let store = stmt
                .as_store()
                .filter(|store| store.buffer == site.store.buffer);
            store
                .and_then(|store| store.value.as_float())
                .is_some_and(|value| !value.is_nan())
        };
        match site.reduction.op {
            BinaryOp::Min if ty.is_float() && self.func.body.any(initializes) => {
                Expr::float(f64::INFINITY, ty)
            }
            BinaryOp::Max if ty.is_float() && self.func.body.any(initializes) => {
                Expr::float(f64::NEG_INFINITY, ty)
            }
            _ => identity,
        }
    }
}

/// New loops over `tile`, around a vectorised one.
fn nest(tile: &[(Var, Range)], lanes: i64, body: impl FnOnce(Expr) -> Stmt) -> Stmt {
    let lane = Var::index("lane");
    let vector = Loop::new(lane.clone(), Range::up_to(lanes), body(lane.into()))
        .with_kind(LoopKind::Vectorized);
    let nest = tile.iter().rfold(vector.into(), |body, (var, range)| {
        Stmt::serial(var.clone(), range.clone(), body)
    });
    Substitution::fresh().stmt(&nest)
}
