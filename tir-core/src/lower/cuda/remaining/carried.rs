//! What passes between the iterations of loops that are not independent.
//!
//! | The buffer is | As in | And becomes |
//! |---|---|---|
//! | Only combined into | `s += x[i]`, `h[x[i]] += 1` | A total, or a table |
//! | Half of an `argmax` | `if x[i] > top \|\| … { top = x[i]; at = i; }` | A total |
//! | Also looked at | `s += x[i]; y[i] = s;` | A running total |
//! | Filled as a running count rises | `out[k] = x[i]; k += 1;` | Nothing: no two iterations meet in it |

use std::collections::BTreeSet;

use rustc_hash::{FxHashMap, FxHashSet};

use super::cells::{Cell, Kind, Rule};
use super::slice::slice;
use super::sweep::*;
use crate::analysis::{Accesses, Combiner, Relation, Selection, Tie, Update};
use crate::cost::Place;
use crate::ext::*;
use crate::ir::*;
use crate::lower::context::{is_total, is_within};
use crate::lower::cuda::races::meet;
use crate::lower::cuda::tree::guarded;

/// The most elements of a total.
const REGISTERS: i64 = 16;

/// Loops whose iterations may run at once, provided that its cells are dealt with and nothing is unexplained.
pub(super) struct Run {
    pub sweep: Sweep,
    pub cells: Vec<Cell>,
    /// The part of the body that updates the running totals.
    pub lookahead: Stmt,
    pub unexplained: BTreeSet<Buffer>,
}

impl Run {
    /// The outer loops of `stmt` of which most can be explained, and with the fewest tables.
    pub fn of(stmt: &Stmt, place: &Place) -> Option<Self> {
        Self::of_loops(stmt, perfect(stmt, place), place)
    }

    pub fn of_outermost(stmt: &Stmt, place: &Place) -> Option<Self> {
        Self::of_loops(stmt, Vec::from_iter(stmt.as_loop().cloned()), place)
    }

    fn of_loops(stmt: &Stmt, mut loops: Vec<Loop>, place: &Place) -> Option<Self> {
        let mut boxes = Vec::new();
        while let Some(own) = loops.get(boxes.len())
            && let Some(found) = boxed(own, &loops[..boxes.len()], place)
        {
            boxes.push(found);
        }
        loops.truncate(boxes.len());
        let innermost = loops.last().filter(|_| !holds_return(stmt))?;
        let whole = around(loops.iter(), innermost.body.clone());
        let accesses = Accesses::under(&whole, &place.facts);
        let (mut relation, mut contested) = (Vec::new(), BTreeSet::new());
        let runs = Vec::from_iter(loops.iter().enumerate().map(|(at, own)| {
            relation.push((own.var.clone(), Relation::Different));
            for buffer in written_outside(stmt) {
                if !contested.contains(&buffer) && meet(&accesses, &buffer, &relation) {
                    contested.insert(buffer);
                }
            }
            relation[at].1 = Relation::Same;
            let counters = loops.iter().zip(&boxes[..=at]);
            let guards = boxes[..=at].iter().filter_map(|it| it.1.clone());
            let sweep = Sweep {
                loops: counters
                    .map(|(it, (range, _))| (it.var.clone(), range.clone()))
                    .collect(),
                body: guarded(guards.collect(), own.body.clone()),
            };
            Self::explain(sweep, &contested, &accesses, place)
        }));
        (runs.into_iter().rev())
            .min_by_key(|it| (it.unexplained.len(), it.of_kind(Kind::Table).count()))
    }

    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = &Cell> {
        self.cells.iter().filter(move |cell| cell.kind == kind)
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.of_kind(kind).next().is_some()
    }

    /// The buffers of all its cells.
    pub fn targets(&self) -> BTreeSet<Buffer> {
        let all = self.cells.iter().flat_map(|cell| &cell.targets);
        all.map(|(buffer, _)| buffer.clone()).collect()
    }

    /// Whether threads can share it, with the same result at every call.
    pub fn can_be_shared(&self) -> bool {
        self.unexplained.is_empty() && self.of_kind(Kind::Table).all(has_atomic)
    }

    fn explain(
        sweep: Sweep,
        contested: &BTreeSet<Buffer>,
        accesses: &Accesses,
        place: &Place,
    ) -> Self {
        let mut varying = sweep.body.defined_vars();
        varying.extend(sweep.loops.iter().map(|(var, _)| var.clone()));
        let body = Body {
            stmt: &sweep.body,
            varying,
            accesses,
            place,
        };
        let (mut cells, mut unexplained) = (Vec::new(), contested.clone());
        for buffer in contested {
            if unexplained.contains(buffer) {
                let pair = || unexplained.iter().find_map(|it| body.pair(buffer, it));
                let found = (body.combined(buffer))
                    .or_else(|| Some(vec![body.among_operands(buffer).or_else(pair)?]));
                cells.extend(found.into_iter().flatten());
                unexplained.retain(|it| !is_target(&cells, it));
            }
        }
        let is_running = |cell: &Cell| cell.kind == Kind::Running;
        let running = cells.iter().filter(|it| is_running(it));
        let running = BTreeSet::from_iter(running.map(|it| it.buffer().clone()));
        let facts = &place.inside(&sweep.loops).facts;
        let lookahead = match running.is_empty() {
            true => Some(Stmt::empty()),
            false => slice(&sweep.body, &running, contested, facts).filter(|sliced| {
                (running.iter()).all(|it| loads_of(sliced, it).len() == stores_to(sliced, it).len())
            }),
        };
        if lookahead.is_none() {
            cells.retain(|cell| !is_running(cell));
            unexplained.extend(running);
        }
        let counts = cells.iter().filter(|it| is_running(it));
        unexplained.retain(|it| !counts.clone().any(|count| body.is_packed(it, count)));
        Self {
            cells,
            lookahead: lookahead.unwrap_or_else(Stmt::empty),
            unexplained,
            sweep,
        }
    }
}

fn is_target(cells: &[Cell], buffer: &Buffer) -> bool {
    (cells.iter().flat_map(|cell| &cell.targets)).any(|(target, _)| target == buffer)
}

/// Whether a GPU can update the elements of `table` atomically, and their order makes no difference.
pub(super) fn has_atomic(table: &Cell) -> bool {
    let elem = table.buffer().elem;
    elem.bytes() >= 4 && !(elem.is_float() && table.rule == Rule::Combine(Combiner::Sum))
}

struct Body<'a> {
    stmt: &'a Stmt,
    varying: FxHashSet<Var>,
    accesses: &'a Accesses,
    place: &'a Place,
}

impl Body<'_> {
    fn is_fixed(&self, index: &Expr) -> bool {
        !index.uses_any(&self.varying) && is_total(index, &self.place.facts)
    }

    /// The one element of `buffer` that it uses, if that can be read even when the loop does not run.
    fn only_element(&self, buffer: &Buffer) -> Option<(Buffer, Vec<Option<Expr>>)> {
        let all = elements_of(self.stmt, buffer);
        let is_valid =
            |(index, extent)| self.is_fixed(index) && is_within(index, extent, &self.place.facts);
        (all.iter().all(|it| *it == all[0]) && all[0].iter().zip(&buffer.shape).all(is_valid))
            .then(|| (buffer.clone(), all[0].iter().cloned().map(Some).collect()))
    }

    /// The cells of a buffer whose every store is an update.
    fn combined(&self, buffer: &Buffer) -> Option<Vec<Cell>> {
        let stores = stores_to(self.stmt, buffer);
        let is_free = |op: &Combiner| op.may_reorder(buffer.elem, self.place.facts.float_order);
        let op = |store: &&Store| Some(Update::of(store)?.op).filter(is_free);
        let ops: Vec<Combiner> = stores.iter().map(op).collect::<Option<_>>()?;
        let is_one_op = ops.iter().all(|op| *op == ops[0]);
        let cell = |op, kind, fixed| Cell {
            rule: Rule::Combine(op),
            kind,
            targets: vec![(buffer.clone(), fixed)],
        };
        if loads_of(self.stmt, buffer).len() > stores.len() {
            let (_, fixed) = self.only_element(buffer).filter(|_| is_one_op)?;
            return Some(vec![cell(ops[0], Kind::Running, fixed)]);
        }
        let indices = || stores.iter().flat_map(|store| &store.indices);
        if indices().all(|index| self.is_fixed(index)) {
            let mut cells: Vec<Cell> = Vec::new();
            for (store, op) in stores.iter().zip(ops) {
                let own = cell(
                    op,
                    Kind::Total,
                    store.indices.iter().cloned().map(Some).collect(),
                );
                match cells.iter().find(|it| it.targets == own.targets) {
                    Some(known) => (known.rule == own.rule).then_some(())?,
                    None => cells.push(own),
                }
            }
            return (is_one_op || indices().all(|it| it.as_int().is_some())).then_some(cells);
        }
        let mut table = cell(ops[0], Kind::Table, self.fixed_indices(buffer));
        if table.length().is_some_and(|length| length <= REGISTERS) {
            table.kind = Kind::Total;
        }
        is_one_op.then(|| vec![table])
    }

    /// The total that is one element of a buffer whose others are read, as in `x[i] -= l[j] * x[j]`.
    fn among_operands(&self, buffer: &Buffer) -> Option<Cell> {
        let [store] = stores_to(self.stmt, buffer)[..] else {
            return None;
        };
        let (op, loads) = (Update::of_element(store)?.op, loads_of(self.stmt, buffer));
        let write = self.accesses.of_buffer(buffer).find(|it| it.is_write)?;
        let mut others =
            (self.accesses.of_buffer(buffer)).filter(|it| !is_spelt(it, &store.indices));
        let is_it = op.may_reorder(buffer.elem, self.place.facts.float_order)
            && store.indices.iter().all(|it| self.is_fixed(it))
            && loads
                .iter()
                .filter(|it| it.indices == store.indices)
                .count()
                == 1
            && others.all(|it| !self.accesses.may_meet(write, it, &[]));
        is_it.then(|| Cell {
            rule: Rule::Combine(op),
            kind: Kind::Total,
            targets: vec![(
                buffer.clone(),
                store.indices.iter().cloned().map(Some).collect(),
            )],
        })
    }

    /// For each dimension of `buffer`, the index that all its accesses have, if there is one.
    fn fixed_indices(&self, buffer: &Buffer) -> Vec<Option<Expr>> {
        let all = elements_of(self.stmt, buffer);
        let is_common = |&(dim, index): &(usize, &Expr)| {
            self.is_fixed(index) && all.iter().all(|other| other[dim] == *index)
        };
        (all[0].iter().enumerate())
            .map(|it| Some(it).filter(is_common).map(|(_, index)| index.clone()))
            .collect()
    }

    /// The cell of two buffers that are used only to offer a candidate, in one place.
    fn pair(&self, a: &Buffer, b: &Buffer) -> Option<Cell> {
        let uses = |stmt: &Stmt| stmt.uses_buffer(a) || stmt.uses_buffer(b);
        let mut stmts = (a != b).then_some(self.stmt.as_slice())?;
        let selection = loop {
            let (first, last) = (stmts.iter().position(uses)?, stmts.iter().rposition(uses)?);
            let offer = Stmt::seq(stmts[first..=last].iter().cloned());
            let (defined, later) = (offer.defined_vars(), &stmts[last + 1..]);
            if (later.iter()).any(|it| it.any_expr(|expr| expr.uses_any(&defined))) {
                return None;
            }
            if let Some(selection) = Selection::of_one_step(&offer) {
                break selection;
            }
            let (mut inner, mut is_in_header) = (Vec::new(), first != last);
            stmts[first].for_each_child(|child| inner.extend(uses(child).then_some(child)));
            stmts[first].for_each_expr(|it| is_in_header |= it.uses_buffer(a) || it.uses_buffer(b));
            let [only] = inner.try_into().ok().filter(|_| !is_in_header)?;
            stmts = Stmt::as_slice(only);
        };
        let index = match selection.tie {
            Tie::Smaller => BinaryOp::Lt,
            Tie::Larger => BinaryOp::Gt,
            Tie::First | Tie::Last => return None,
        };
        let value = [BinaryOp::Lt, BinaryOp::Gt][usize::from(selection.is_max)];
        let buffers = [&selection.best.buffer, &selection.at.buffer];
        let is_it = selection.skips_nan && buffers.contains(&a) && buffers.contains(&b);
        Some(Cell {
            rule: is_it.then_some(Rule::Best(value, index))?,
            kind: Kind::Total,
            targets: (buffers.into_iter().map(|it| self.only_element(it)))
                .collect::<Option<_>>()?,
        })
    }

    /// Whether `buffer` is only written, at places that `count` is about to move past.
    fn is_packed(&self, buffer: &Buffer, count: &Cell) -> bool {
        let counter = count.buffer();
        let rises = stores_to(self.stmt, counter)
            .into_iter()
            .all(|it| rise(it) > Some(0));
        if !rises || counter.elem.bytes() < 4 || !loads_of(self.stmt, buffer).is_empty() {
            return false;
        }
        let mut lets = FxHashMap::default();
        self.stmt.visit(|stmt| {
            if let StmtKind::Let(var, value) = stmt.kind() {
                lets.insert(var, value);
            }
        });
        let mut stores = Vec::new();
        stores_before_rises(self.stmt, buffer, counter, 0, &mut stores);
        (0..buffer.rank()).any(|dim| {
            let mut scales = stores.iter().map(|(store, rise)| {
                let (scale, offset) = affine(&store.indices[dim], counter, &lets)?;
                (0..scale.checked_mul(*rise)?)
                    .contains(&offset)
                    .then_some(scale)
            });
            let first = scales.next().flatten();
            first.is_some() && scales.all(|scale| scale == first)
        })
    }
}

/// The constant that `store` adds.
fn rise(store: &Store) -> Option<i64> {
    let update = Update::of(store).filter(|it| it.op == Combiner::Sum)?;
    update.term.as_int().filter(|rise| *rise < 1 << 10)
}

/// Finds each store to `buffer`, with the least that `counter` rises by after it, given that it will by `later`.
fn stores_before_rises<'a>(
    body: &'a Stmt,
    buffer: &Buffer,
    counter: &Buffer,
    mut later: i64,
    found: &mut Vec<(&'a Store, i64)>,
) {
    for stmt in body.as_slice().iter().rev() {
        match stmt.as_store() {
            Some(store) if store.buffer == *counter => later += rise(store).unwrap_or(0),
            Some(store) => found.extend((store.buffer == *buffer).then_some((store, later))),
            None => {
                stmt.for_each_child(|it| stores_before_rises(it, buffer, counter, later, found))
            }
        }
    }
}

/// `(scale, offset)`, if `index` is `scale * counter + offset`.
fn affine(index: &Expr, counter: &Buffer, lets: &FxHashMap<&Var, &Expr>) -> Option<(i64, i64)> {
    let of = |part| index.descend(|| affine(part, counter, lets));
    match index.kind() {
        _ if !index.scalar().is_int() || index.scalar().bytes() < 4 => None,
        ExprKind::Int(value) => Some((0, *value)),
        ExprKind::Load(load) => (load.buffer == *counter).then_some((1, 0)),
        ExprKind::Var(var) => of(lets.get(var)?),
        ExprKind::Cast(value) => of(value),
        ExprKind::Binary(op, a, b) => match (op, of(a)?, of(b)?) {
            (BinaryOp::Add, a, b) => a.0.checked_add(b.0).zip(a.1.checked_add(b.1)),
            (BinaryOp::Mul, it, (0, by @ 1..1024)) | (BinaryOp::Mul, (0, by @ 1..1024), it) => {
                it.0.checked_mul(by).zip(it.1.checked_mul(by))
            }
            _ => None,
        },
        _ => None,
    }
}
