//! Turns vectors that the program spells out into vectorised loops of scalars.
//!
//! ```text
//! y[ramp(i, 1, 4)] = x[ramp(i, 1, 4)] * 2.0;
//!   =>  for lane in vector 0..4 { y[i + lane] = x[i + lane] * 2.0; }
//! ```
//!
//! They are then checked, and fitted to the machine's registers, like any other loop.

use rustc_hash::FxHashMap;

use crate::ext::*;
use crate::ir::{
    Buffer, DType, Expr, ExprKind, Load, Loop, LoopKind, PrimFunc, Range, Scalar, Stmt, StmtKind,
    Store, Var,
};
use crate::updated;
use crate::{Result, ensure};

pub(crate) fn scalarize(func: &PrimFunc) -> Result<PrimFunc> {
    if !has_vectors(&func.body) {
        return Ok(func.clone());
    }
    let body = Scalarizer::default().stmt(&func.body);
    ensure!(
        !has_vectors(&body),
        Compile,
        "`{}` passes a vector between functions, and only scalars and buffers can be passed",
        func.name
    );
    Ok(func.with_body(body))
}

fn has_vectors(body: &Stmt) -> bool {
    let is_masked = |stmt: &Stmt| stmt.as_store().is_some_and(|store| store.mask.is_some());
    let is_vector =
        |expr: &Expr| expr.lanes() > 1 || expr.as_load().is_some_and(|load| load.mask.is_some());
    body.any(is_masked) || body.any_expr(|expr| expr.any(is_vector))
}

/// Element `at` of a sequence of `from` values, read as a sequence of `to` values.
fn reinterpret(
    from: Scalar,
    to: Scalar,
    at: &Expr,
    mut element: impl FnMut(&Expr) -> Expr,
) -> Expr {
    if from == to {
        return element(at);
    }
    let mut bits = |at: &Expr| element(at).bitcast(from.unsigned());
    let raw = if from.bytes() > to.bytes() {
        let parts = (from.bytes() / to.bytes()) as i64;
        let shift = (at.mod_floor(parts) * i64::from(to.bits())).cast(from.unsigned());
        (bits(&at.div_floor(parts)) >> shift).cast(to.unsigned())
    } else {
        let parts = (to.bytes() / from.bytes()) as i64;
        (0..parts).fold(Expr::int(0, to.unsigned()), |whole, part| {
            whole
                | bits(&(at * parts + part)).cast(to.unsigned()) << (part * i64::from(from.bits()))
        })
    };
    raw.bitcast(to)
}

#[derive(Default)]
struct Scalarizer {
    /// What each vector variable stands for.
    vectors: FxHashMap<Var, Expr>,
}

fn for_each_lane(lanes: u16, body: impl FnOnce(&Expr) -> Stmt) -> Stmt {
    let lane = Var::index("lane");
    let body = body(&lane.expr());
    if lanes == 1 {
        return body.substitute(&lane, 0);
    }
    let inner = Loop::new(lane, Range::up_to(i64::from(lanes)), body);
    inner.with_kind(LoopKind::Vectorized).into()
}

impl Scalarizer {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            // It is computed here, since a store before its use may change what it reads.
            StmtKind::Let(var, value) if value.lanes() > 1 => {
                let mut stmts = Vec::new();
                let saved = self.save(var.name(), value, &mut stmts);
                self.vectors.insert(var.clone(), saved);
                Stmt::seq(stmts)
            }
            StmtKind::Store(store) => self.store(store),
            _ => {
                let stmt = stmt.map_own_exprs(|expr| match expr.lanes() {
                    1 => self.lane(expr, &0.into()),
                    _ => expr.clone(),
                });
                stmt.map_children(|child| self.stmt(child))
            }
        }
    }

    /// Computes `value` into a new buffer, and gives the vector that reads it back.
    fn save(&mut self, name: &str, value: &Expr, stmts: &mut Vec<Stmt>) -> Expr {
        let DType { scalar, lanes, .. } = value.dtype();
        let buffer = Buffer::new(name, scalar, [i64::from(lanes)]);
        stmts.push(StmtKind::Alloc(buffer.clone()).into());
        stmts.push(for_each_lane(lanes, |at| {
            buffer.store([at], self.lane(value, at))
        }));
        match lanes {
            1 => buffer.load([0]),
            _ => buffer.load([Expr::ramp(0.into(), 1.into(), lanes)]),
        }
    }

    fn store(&mut self, store: &Store) -> Stmt {
        let (mut store, mut stmts) = (store.clone(), Vec::new());
        let lanes = store.value.lanes();
        // Every lane is read before any is written.
        let operands = [&mut store.value].into_iter();
        for operand in operands.chain(&mut store.indices).chain(&mut store.mask) {
            if lanes > 1 && (operand.uses_buffer(&store.buffer) || operand.has_call()) {
                *operand = self.save("lanes", operand, &mut stmts);
            }
        }
        stmts.push(for_each_lane(lanes, |at| {
            let write = Stmt::from(updated!(Store {
                value: self.lane(&store.value, at),
                indices: store.indices.iter().map(|i| self.lane(i, at)).collect(),
                mask: None,
                ..store.clone()
            }));
            match &store.mask {
                Some(mask) => Stmt::when(self.lane(mask, at), write),
                None => write,
            }
        }));
        Stmt::seq(stmts)
    }

    /// Lane `at` of a vector. A scalar is the same in every lane.
    fn lane(&mut self, expr: &Expr, at: &Expr) -> Expr {
        let first = Expr::from(0);
        let at = if expr.lanes() == 1 { &first } else { at };
        expr.descend(|| match expr.kind() {
            ExprKind::Var(var) => match self.vectors.get(var).cloned() {
                Some(value) => self.lane(&value, at),
                None => expr.clone(),
            },
            ExprKind::Let(var, value, body) if value.lanes() > 1 => {
                self.vectors.insert(var.clone(), value.clone());
                self.lane(body, at)
            }
            ExprKind::Broadcast(value) => self.lane(value, at),
            ExprKind::Ramp(base, stride) => {
                let at = if expr.is_index() {
                    at.clone()
                } else {
                    at.cast(expr.scalar())
                };
                self.lane(base, &at) + at.clone() * self.lane(stride, &at)
            }
            ExprKind::Bitcast(value) => {
                reinterpret(value.scalar(), expr.scalar(), at, |at| self.lane(value, at))
            }
            ExprKind::Reduce(op, vector) => {
                let lanes = (0..vector.lanes()).map(|n| self.lane(vector, &i64::from(n).into()));
                let combined = lanes.reduce(|a, b| Expr::binary(*op, a, b));
                combined.unwrap_or_else(|| expr.clone())
            }
            ExprKind::Shuffle(vectors, chosen) => self.shuffled(vectors, chosen, at, expr.scalar()),
            ExprKind::Load(Load {
                buffer,
                indices,
                mask,
                ..
            }) => {
                let indices: Vec<_> = indices.iter().map(|i| self.lane(i, at)).collect();
                let value = buffer.load(indices).at_line(expr.line());
                match mask {
                    Some(mask) => Expr::if_else(self.lane(mask, at), value.clone(), value.like(0)),
                    None => value,
                }
            }
            ExprKind::Call(_) if expr.lanes() == 1 => expr.map_children(|arg| match arg.lanes() {
                1 => self.lane(arg, at),
                _ => arg.clone(),
            }),
            _ => {
                // A lane of an `i32` index is an `i64`, which data must not take on.
                let exact = expr.is_index();
                expr.map_children(|operand| match self.lane(operand, at) {
                    lane if exact || !operand.scalar().is_int() => lane,
                    lane => lane.cast(operand.scalar()),
                })
            }
        })
    }

    fn shuffled(&mut self, vectors: &[Expr], chosen: &[u16], at: &Expr, ty: Scalar) -> Expr {
        let sources: Vec<(&Expr, u16)> = (vectors.iter())
            .flat_map(|vector| (0..vector.lanes()).map(move |lane| (vector, lane)))
            .collect();
        let mut result = Expr::int(0, ty);
        for (position, &source) in chosen.iter().enumerate() {
            let (vector, lane) = sources[usize::from(source)];
            result = match at.as_int() {
                Some(at) if at != position as i64 => continue,
                Some(_) => self.lane(vector, &i64::from(lane).into()).cast(ty),
                None => {
                    let value = self.lane(vector, &i64::from(lane).into()).cast(ty);
                    Expr::select(at.equals(position as i64), value, result)
                }
            };
        }
        result
    }
}
