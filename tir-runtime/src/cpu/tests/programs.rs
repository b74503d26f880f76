//! Random nests of loops, branches and accesses, for what the mid-end moves and keeps in registers.

use tir_core::ext::*;
use tir_core::ir::{Buffer, Expr, Math, Scalar, Stmt, StmtKind, Var};

use super::{Program, masked_load, masked_store, repeat, run_of, strided};

const SIZE: i64 = 96;

struct Generator {
    rng: fastrand::Rng,
    /// Each buffer, and how likely its indices are to be constant.
    buffers: Vec<(Buffer, f32)>,
    /// Variables from 0 to 3.
    vars: Vec<Var>,
    lanes: [u16; 2],
}

impl Generator {
    fn var(&mut self) -> Expr {
        self.vars[self.rng.usize(..self.vars.len())].expr()
    }

    fn place(&mut self, lanes: u16) -> (Buffer, Expr, Option<Expr>) {
        let (buffer, constancy) = self.buffers[self.rng.usize(..self.buffers.len())].clone();
        let mut start = Expr::from(if self.rng.u8(..8) == 0 {
            self.rng.i64(0..16)
        } else {
            16 * self.rng.i64(0..2)
        });
        while self.rng.f32() > constancy && start.nodes() < 8 {
            start = start
                + if self.rng.bool() {
                    self.var() * self.rng.i64(1..5)
                } else {
                    self.var() * self.var()
                };
        }
        let index = if self.rng.u8(..12) == 0 {
            strided(start, 2, lanes)
        } else {
            run_of(start, lanes)
        };
        let limit = if self.rng.bool() {
            self.vars[0].expr()
        } else {
            self.var()
        };
        (
            buffer,
            index,
            (lanes > 1 && self.rng.u8(..4) == 0).then(|| run_of(0, lanes).le(limit)),
        )
    }

    fn value(&mut self, lanes: u16, depth: u32) -> Expr {
        match self.rng.u8(..if depth == 0 { 3 } else { 8 }) {
            0 => self.var().cast(Scalar::I32).broadcast(lanes),
            1 | 2 => {
                let (buffer, index, mask) = self.place(lanes);
                masked_load(&buffer, index, mask)
            }
            3 => self.value(1, depth - 1).broadcast(lanes),
            4 => self.value(lanes, depth - 1) * self.value(lanes, depth - 1),
            5 => Expr::if_else(
                self.condition(),
                self.value(lanes, depth - 1),
                self.value(lanes, depth - 1),
            ),
            _ => self.value(lanes, depth - 1) + self.value(lanes, depth - 1),
        }
    }

    fn condition(&mut self) -> Expr {
        if self.rng.bool() {
            self.var().lt(self.var())
        } else {
            self.value(1, 0).lt(0).or(self.var().equals(1))
        }
    }

    fn stmts(&mut self, depth: u32) -> Vec<Stmt> {
        let (known, mut stmts) = (self.buffers.len(), Vec::new());
        if self.rng.u8(..3) == 0 {
            let local = Buffer::new("local", Scalar::I32, [SIZE]);
            stmts.push(StmtKind::Alloc(local.clone()).into());
            stmts.extend(
                (0..SIZE / 16).map(|n| local.store([run_of(16 * n, 16)], self.value(16, 0))),
            );
            self.buffers
                .push((local, [1.0, 1.0, 0.8][self.rng.usize(..3)]));
        }
        stmts.extend(
            (0..self.rng.usize(1..4))
                .map(|_| self.stmt(depth))
                .collect::<Vec<_>>(),
        );
        self.buffers.truncate(known);
        stmts
    }

    fn stmt(&mut self, depth: u32) -> Stmt {
        let lanes = self.lanes[usize::from(self.rng.u8(..4) == 0)];
        match self.rng.u8(..if depth == 0 { 8 } else { 20 }) {
            kind @ 0..7 => {
                let ((buffer, index, mask), value) = (self.place(lanes), self.value(lanes, 2));
                let value = if kind < 4 {
                    masked_load(&buffer, index.clone(), mask.clone()) + value
                } else {
                    value
                };
                masked_store(&buffer, index, value, mask)
            }
            7 => {
                // A library call, which ends a nest.
                let (buffer, index, _) = self.place(1);
                buffer.store(
                    [index],
                    Expr::math(Math::Exp, [self.var().cast(Scalar::F64)]).cast(Scalar::I32),
                )
            }
            8..11 => {
                let condition = self.condition();
                let [then, otherwise] = [(); 2].map(|()| Stmt::seq(self.stmts(depth - 1)));
                StmtKind::If(condition, then, self.rng.bool().then_some(otherwise)).into()
            }
            _ => repeat(
                if self.rng.bool() {
                    self.var()
                } else {
                    self.rng.i64(1..4).into()
                },
                |i| {
                    self.vars.push(i.clone());
                    let body = self.stmts(depth - 1);
                    self.vars.pop();
                    body
                },
            ),
        }
    }
}

#[test]
fn random_nests_agree_with_the_interpreter() {
    for seed in 0..40 {
        let mut program = Program::new(seed);
        let buffers = [1.0, 0.9, 0.4].map(|constancy| {
            (
                program.awkward(format!("seed {seed}"), Scalar::I32, SIZE as usize),
                constancy,
            )
        });
        let (sizes, size) = (
            program.buffer("sizes", &[2_i64.into()]),
            Var::data("n", Scalar::I64),
        );
        let lanes = [[16, 4], [8, 1], [1, 4], [4, 16]][seed as usize % 4];
        let mut generator = Generator {
            rng: program.rng.fork(),
            buffers: buffers.into(),
            vars: vec![size.clone()],
            lanes,
        };
        program.agrees(Stmt::seq(
            [Stmt::bind(size, sizes.load([0]))]
                .into_iter()
                .chain(generator.stmts(3)),
        ));
    }
}
