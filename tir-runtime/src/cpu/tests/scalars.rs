//! Random scalar programs on integers near the ends of their types, for what is proved of ranges, for
//! threaded branches, and for narrow arithmetic.

use tir_core::ir::{BinaryOp, Buffer, Expr, Scalar, Stmt, StmtKind, UnaryOp};
use tir_testing::setting;

use super::{Program, awkward, repeat, run_of};

const TYPES: [Scalar; 8] = {
    use Scalar::*;
    [I64, U64, I32, U32, I16, U16, I8, U8]
};
const ROWS: usize = 24;

struct Generator {
    rng: fastrand::Rng,
    ty: Scalar,
    /// Buffers of one element.
    variables: Vec<Buffer>,
    /// What has been compared already, and so is worth comparing again.
    seen: Vec<Expr>,
    /// A hash of all that the program has observed.
    trace: Buffer,
    /// An element of it is changed in place.
    table: Buffer,
    may_stop: bool,
}

fn get(variable: &Buffer) -> Expr {
    variable.load([0])
}

fn declare(name: &str, value: Expr) -> (Buffer, Stmt) {
    let variable = Buffer::new(name, value.scalar(), [1]);
    let allocation = StmtKind::Alloc(variable.clone()).into();
    let stmt = Stmt::seq([allocation, variable.store([0], value)]);
    (variable, stmt)
}

impl Generator {
    fn pick<T: Clone>(&mut self, among: &[T]) -> T {
        among[self.rng.usize(..among.len())].clone()
    }

    fn small(&mut self) -> Expr {
        Expr::from(self.rng.i64(-2..4)).cast(self.ty)
    }

    fn variable(&mut self) -> Buffer {
        self.pick(&self.variables.clone())
    }

    fn value(&mut self, depth: u32) -> Expr {
        use BinaryOp::*;
        let inner = depth.saturating_sub(1);
        match self.rng.u8(..if depth == 0 { 6 } else { 17 }) {
            0 => self.small(),
            // A bare constant would make exact index arithmetic, which may not wrap.
            1 => Expr::from(awkward(&mut self.rng, self.ty)) ^ 0,
            2 if !self.seen.is_empty() => self.pick(&self.seen.clone()),
            2..6 => get(&self.variable()),
            6..9 => self.value(inner) + self.small(),
            9 => self.value(inner).cast(self.pick(&TYPES)).cast(self.ty),
            10 => {
                let by = Expr::from(self.pick(&[2_i64, 3, 5, 7, 8, 10, 127])).cast(self.ty);
                let op = self.pick(&[Div, Rem, FloorDiv, FloorMod, Shr, Shl, Mul, BitAnd]);
                Expr::binary(op, self.value(inner), by)
            }
            11 => {
                let by = Expr::binary(Shr, self.value(inner), self.small()).max(1);
                Expr::binary(
                    self.pick(&[Div, Rem, FloorDiv, FloorMod]),
                    self.value(inner),
                    by,
                )
            }
            12 => Expr::select(self.condition(0), self.value(inner), self.value(inner)),
            13 => match (self.value(inner), self.rng.i64(1..8)) {
                (value, ..=3) => Expr::unary(self.pick(&[UnaryOp::Neg, UnaryOp::Not]), value),
                (value, by) => (&value << by) | (&value >> (i64::from(self.ty.bits()) - by)),
            },
            14 => match (self.value(0), self.rng.u8(..4)) {
                (value, 0) => &value & (&value - 1),
                (value, 1) => &value & -&value,
                (value, 2) => (((value << 4) ^ self.value(inner)) >> 1) & self.pick(&[7_i64, 15]),
                (value, _) => value - self.value(0) + self.value(0) - self.value(0),
            },
            _ => {
                let op = self.pick(&[Add, Sub, Mul, Min, Max, BitAnd, BitOr, BitXor, Shl, Shr]);
                Expr::binary(op, self.value(inner), self.value(inner))
            }
        }
    }

    fn comparison(&mut self, a: Expr) -> Expr {
        use BinaryOp::*;
        let b = self.value(1);
        self.seen.extend([a.clone(), b.clone()]);
        let view = if self.rng.u8(..3) == 0 {
            self.pick(&TYPES)
        } else {
            self.ty
        };
        let op = self.pick(&[Lt, Le, Gt, Ge, Eq, Ne]);
        Expr::binary(op, a.cast(view), b.cast(view))
    }

    fn condition(&mut self, depth: u32) -> Expr {
        let value = self.value(1);
        match self.rng.u8(..if depth == 0 { 5 } else { 9 }) {
            0 => value.ge(self.small()).and(value.lt(self.value(0))),
            1..5 => self.comparison(value),
            5 => !self.condition(depth - 1),
            6 => self.condition(depth - 1).or(self.condition(depth - 1)),
            _ => self.condition(depth - 1).and(self.condition(depth - 1)),
        }
    }

    fn observe(&self, value: Expr) -> Stmt {
        self.trace
            .store([0], get(&self.trace) * 31 + value.cast(Scalar::U64))
    }

    /// Each of them runs only if no `stop` has been set, as after a `break`.
    fn stmts(&mut self, depth: u32, stop: Option<&Buffer>) -> Stmt {
        let first = self.stmt(depth, stop);
        if self.rng.u8(..3) == 0 {
            return first;
        }
        let rest = self.stmts(depth, stop);
        Stmt::seq([
            first,
            stop.map_or(rest.clone(), |stop| Stmt::when(!get(stop), rest)),
        ])
    }

    fn stmt(&mut self, depth: u32, stop: Option<&Buffer>) -> Stmt {
        let variable = self.variable();
        match self.rng.u8(..if depth == 0 { 10 } else { 17 }) {
            0 => variable.store([0], self.value(2)),
            1 => variable.store([0], get(&variable) + self.small()),
            2 => {
                let (at, op) = (
                    (self.value(0) & 3).cast(Scalar::I64),
                    self.pick(&[BinaryOp::Add, BinaryOp::Sub, BinaryOp::BitXor]),
                );
                let mut sides = [self.table.load([&at]), self.value(1)];
                self.rng.shuffle(&mut sides);
                let [a, b] = sides;
                self.table.store([&at], Expr::binary(op, a, b))
            }
            3 => {
                let value = self.value(3);
                self.observe(value)
            }
            4 if let Some(stop) = stop => {
                Stmt::when(self.condition(1), stop.store([0], true.into()))
            }
            5 if self.may_stop => match self.rng.bool() {
                true => Stmt::assert(self.condition(1), "it fails", Vec::new()),
                false => Stmt::when(self.condition(1), StmtKind::Return(None).into()),
            },
            4..10 => {
                let condition = self.condition(1);
                self.observe(condition)
            }
            10..13 => {
                let condition = self.condition(2);
                let [then, otherwise] = [(); 2].map(|()| self.stmts(depth - 1, stop));
                StmtKind::If(condition, then, self.rng.bool().then_some(otherwise)).into()
            }
            13 => repeat((self.value(0) & 7).cast(Scalar::I64), |_| {
                let step = variable.store([0], get(&variable) + self.small());
                vec![self.stmts(depth - 1, None), step]
            }),
            _ => {
                let (fuel, fill) = declare("fuel", 5.into());
                let (stop, clear) = declare("stop", false.into());
                let goes_on = (!get(&stop))
                    .and(get(&fuel).gt(0))
                    .and(self.comparison(get(&variable)));
                let burn = fuel.store([0], get(&fuel) - 1);
                let body = self.stmts(depth - 1, Some(&stop));
                let step = variable.store([0], get(&variable) + self.small());
                let body = Stmt::seq([burn, body, step]);
                Stmt::seq([fill, clear, StmtKind::While(goes_on, body).into()])
            }
        }
    }
}

#[test]
fn random_scalar_programs_agree_with_the_interpreter() {
    for seed in 0..setting("TIR_SCALAR_PROGRAMS").unwrap_or(64) {
        let (mut program, ty) = (Program::new(seed), TYPES[seed as usize % TYPES.len()]);
        let inputs = ["a", "b", "c"].map(|name| program.awkward(name, ty, ROWS));
        let traces = program.awkward(format!("traces of seed {seed}"), Scalar::U64, ROWS);
        let table = program.awkward(format!("table of seed {seed}"), ty, 4);
        let (trace, start) = declare("trace", Expr::from(0).cast(Scalar::U64));
        let mut generator = Generator {
            rng: program.rng.fork(),
            ty,
            variables: Vec::new(),
            seen: Vec::new(),
            trace,
            table,
            may_stop: seed % 5 == 0,
        };
        program.agrees(repeat(ROWS as i64, |row| {
            let mut stmts = vec![start];
            for input in &inputs {
                let value = match generator.rng.u8(..4) {
                    0 => generator.small(),
                    1 => input.load([row]) & 7,
                    _ => input.load([row]),
                };
                let (variable, declaration) = declare("variable", value);
                generator.variables.push(variable);
                stmts.push(declaration);
            }
            stmts.extend((0..3).map(|_| generator.stmt(2, None)));
            stmts.extend(
                generator
                    .variables
                    .iter()
                    .map(|variable| generator.observe(get(variable))),
            );
            stmts.push(traces.store([row], get(&generator.trace)));
            stmts
        }));
    }
}

/// Short loops, which are unrolled and regrouped, and which load what they stored a few steps before.
#[test]
fn short_recurrences_agree_with_the_interpreter() {
    use BinaryOp::*;
    for seed in 0..setting("TIR_SCALAR_PROGRAMS").unwrap_or(24) {
        let (mut program, ty) = (Program::new(seed), TYPES[seed as usize % TYPES.len()]);
        let (mut rng, counts) = (program.rng.fork(), [0_i64, 1, 2, 3, 4, 7, 21]);
        let sizes = program.buffer("counts", &counts.map(Into::into));
        let (input, stride) = (program.awkward("input", ty, 21), rng.i64(1..3));
        let (is_reversed, op) = (rng.bool(), [Add, Sub, Min, Max, BitXor][rng.usize(..5)]);
        // For each store: where it writes, and the two places that it reads.
        let places: Vec<_> = (0..rng.usize(1..3))
            .map(|_| [(); 3].map(|()| rng.i64(0..5)))
            .collect();
        let each_count = (0..).zip(counts).map(|(at, count)| {
            let length = (count.max(1) - 1) * stride + 5;
            let data = program.awkward(format!("seed {seed}, count {count}"), ty, length as usize);
            repeat(sizes.load([at]), |i| {
                let index = |place: i64| {
                    if is_reversed {
                        i * -stride + (length - 1 - place)
                    } else {
                        i * stride + place
                    }
                };
                let store = |&[to, first, second]: &[i64; 3]| {
                    let value = Expr::binary(op, data.load([index(first)]), input.load([i]));
                    data.store(
                        [index(to)],
                        Expr::binary(op, value, data.load([index(second)])),
                    )
                };
                places.iter().map(store).collect()
            })
        });
        let body = Stmt::seq(each_count.collect::<Vec<_>>());
        program.agrees(body);
    }
}

#[test]
fn recurrences_along_several_rows_agree_however_the_rows_overlap() {
    let mut program = Program::new(1);
    let counts = program.buffer("counts", &[9_i64.into()]);
    let cases = [Expr::from(9), counts.load([0])].into_iter().enumerate();
    let cases = cases.flat_map(|(at, count)| (-2..=2).map(move |more| (at, count.clone(), more)));
    let each = cases.map(|(at, count, more)| {
        let data = program.awkward(format!("{at}: {more} more"), Scalar::I32, 40);
        repeat(count.clone(), |i| {
            let step = |row: i64| {
                let index = (&count + more) * row + i;
                data.store([&index + 1], data.load([&index + 1]) + data.load([index]))
            };
            [0, 2, 1].map(step).into()
        })
    });
    let body = Stmt::seq(each.collect::<Vec<_>>());
    program.agrees(body);
}

#[test]
fn a_clamped_count_gives_the_same_mask() {
    for (ty, lanes) in [(Scalar::I64, 8), (Scalar::I32, 16), (Scalar::I8, 4)] {
        let mut program = Program::new(lanes.into());
        let counts = program.awkward("counts", ty, 48);
        let body = repeat(48, |i| {
            let store = |(least, most): (i64, i64)| {
                let count = counts.load([i]).max(least).min(most).broadcast(lanes);
                let mask =
                    Expr::ramp(Expr::from(0).cast(ty), Expr::from(1).cast(ty), lanes).lt(count);
                let masks = program.awkward(
                    format!("{ty} {least}..={most}"),
                    Scalar::Bool,
                    48 * usize::from(lanes),
                );
                masks.store([run_of(i * i64::from(lanes), lanes)], mask)
            };
            let all = i64::from(lanes);
            [(0, all), (1, all), (0, all - 1)].map(store).into()
        });
        program.agrees(body);
    }
}
