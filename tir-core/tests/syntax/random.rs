//! Any module that verifies survives printing and parsing, and no damage to its text is fatal.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tir_core::ext::*;
use tir_core::ir::*;
use tir_core::syntax::{parse, print};

const NAMES: &[&str] = &[
    "i", "i", "i_1", "B", "", "_", "in", "self", "f32", "größe", "a b\"\n", "grid", "0",
];

struct Generator {
    random: fastrand::Rng,
    vars: Vec<Var>,
    buffers: Vec<Buffer>,
}

impl Generator {
    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    fn some<T>(&mut self, most: usize, mut make: impl FnMut(&mut Self) -> T) -> Vec<T> {
        (0..self.random.usize(..=most))
            .map(|_| make(self))
            .collect()
    }

    fn maybe<T>(&mut self, make: impl FnMut(&mut Self) -> T) -> Option<T> {
        self.some(1, make).pop()
    }

    fn scoped<T>(&mut self, make: impl FnOnce(&mut Self) -> T) -> T {
        let (vars, buffers, made) = (self.vars.len(), self.buffers.len(), make(self));
        self.vars.truncate(vars);
        self.buffers.truncate(buffers);
        made
    }

    fn index_type(&mut self) -> Scalar {
        self.pick(&[Scalar::I32, Scalar::I64])
    }

    fn define(&mut self, dtype: impl Into<DType>, kind: VarKind) -> Var {
        let var = Var::new(self.pick(NAMES), dtype, kind);
        self.vars.push(var.clone());
        var
    }

    fn constant(&mut self, dtype: DType) -> Expr {
        match dtype.scalar.int_range() {
            Some((min, max)) => Expr::int(self.pick(&[min, max, 0, 1, max.min(3)]) as i64, dtype),
            None => Expr::float(
                self.pick(&[0.1, -0.0, 1e-7, 3e38, f64::NAN, -f64::NAN, f64::INFINITY]),
                dtype,
            ),
        }
    }

    /// One that is never a constant out of bounds, which the parser refuses.
    fn index(&mut self, lanes: u16, depth: u32) -> Expr {
        let ty = self.index_type();
        let index = self.expr(ty.x(lanes), depth);
        if index.as_int().is_some() {
            index.like(0)
        } else {
            index
        }
    }

    fn range(&mut self) -> Range {
        let extent = self.index(1, 1);
        match self.random.u8(..3) {
            0 => Range::up_to(extent),
            1 => Range::point(extent),
            _ => Range::new(self.index(1, 1), extent),
        }
    }

    fn region(&mut self) -> Region {
        let buffer = self.pick(&self.buffers.clone());
        Region {
            ranges: buffer.shape.iter().map(|_| self.range()).collect(),
            buffer,
        }
    }

    fn access(&mut self, buffer: &Buffer, lanes: u16, depth: u32) -> Load {
        let indices = buffer
            .shape
            .iter()
            .map(|_| self.index(lanes, depth))
            .collect();
        let mask = self
            .random
            .u8(..4)
            .eq(&0)
            .then(|| self.expr(Scalar::Bool.x(lanes), depth));
        Load::new(buffer, indices, mask)
    }

    fn expr(&mut self, dtype: DType, depth: u32) -> Expr {
        use BinaryOp::*;
        let (DType { scalar, lanes, .. }, below) = (dtype, depth.saturating_sub(1));
        let other = self.pick(Scalar::ELEMENTS).x(lanes);
        let binary = |this: &mut Self, ops: &[BinaryOp], of| {
            Expr::binary(this.pick(ops), this.expr(of, below), this.expr(of, below))
        };
        let loadable = self
            .buffers
            .iter()
            .rfind(|buffer| buffer.elem == scalar && (lanes == 1 || buffer.rank() > 0))
            .cloned();
        match self.random.u8(if depth == 0 { 0..2 } else { 0..14 }) {
            1 | 2 if let Some(var) = self.vars.iter().rfind(|var| var.dtype() == dtype) => {
                var.into()
            }
            3 if let Some(buffer) = loadable => self.access(&buffer, lanes, below).into(),
            4 => Expr::new(ExprKind::Cast(self.expr(other, below)), dtype),
            5 => Expr::unary(
                if scalar.is_numeric() {
                    UnaryOp::Neg
                } else {
                    UnaryOp::Not
                },
                self.expr(dtype, below),
            ),
            6 | 7 if scalar.is_numeric() => binary(
                self,
                &[Add, Sub, Mul, Div, Rem, FloorDiv, FloorMod, Min, Max],
                dtype,
            ),
            6 => binary(self, &[And, Or, BitAnd, BitXor], dtype),
            7 | 8 if scalar == Scalar::Bool => binary(self, &[Eq, Ne, Lt, Le, Gt, Ge], other),
            8 if scalar.is_int() => binary(self, &[BitAnd, BitOr, BitXor, Shl, Shr], dtype),
            9 if scalar.is_numeric() => {
                let functions = if scalar.is_int() {
                    [Math::Abs, Math::CountOnes, Math::SaturatingSub]
                } else {
                    [Math::Exp, Math::Fma, Math::Pow]
                };
                let function = self.pick(&functions);
                Expr::math(
                    function,
                    (0..function.arity()).map(|_| self.expr(dtype, below)),
                )
            }
            10 => {
                let choose = self.pick(&[Expr::select, Expr::if_else]);
                choose(
                    self.expr(Scalar::Bool.x(lanes), below),
                    self.expr(dtype, below),
                    self.expr(dtype, below),
                )
            }
            11 => self.scoped(|this| {
                let value = this.expr(other, below);
                Expr::let_in(
                    this.define(other, VarKind::Data),
                    value,
                    this.expr(dtype, below),
                )
            }),
            12 if lanes > 1 && scalar.is_int() => Expr::ramp(
                self.expr(scalar.into(), below),
                self.expr(scalar.into(), below),
                lanes,
            ),
            12 if lanes == 1 && scalar.is_numeric() => {
                Expr::reduce(self.pick(&[Add, Max]), self.expr(scalar.x(4), below))
            }
            13 => Expr::shuffle(
                vec![
                    self.expr(scalar.x(4), below),
                    self.expr(scalar.into(), below),
                ],
                (0..lanes).collect(),
            ),
            _ => self.constant(dtype),
        }
    }

    fn buffer(&mut self) -> Buffer {
        let dim = |this: &mut Self| match this.random.bool() {
            true => Expr::int(4, this.index_type()),
            false => &this.vars[0] + 1,
        };
        let buffer = Buffer::new(
            self.pick(NAMES),
            self.pick(Scalar::ELEMENTS),
            self.some(2, dim),
        )
        .with(|info| {
            info.scope = self.pick(Scope::ALL);
            info.strides = self
                .maybe(|this| info.shape.iter().map(|_| dim(this)).collect())
                .unwrap_or_default();
            info.offset = self.random.u8(..4).eq(&0).then(|| dim(self));
        });
        self.buffers.push(buffer.clone());
        buffer
    }

    fn attrs(&mut self) -> Attrs {
        let values = [
            true.into(),
            i64::MIN.into(),
            (-0.5).into(),
            "\"*/\n".into(),
            vec![1, 2].into(),
            Attr::Typed(Expr::int(2, Scalar::U8)),
        ];
        self.some(1, |this| (this.pick(NAMES).into(), this.pick(&values)))
            .into_iter()
            .collect()
    }

    fn body(&mut self, depth: u32) -> Stmt {
        self.scoped(|this| Stmt::seq(this.some(4, |this| this.stmt(depth.saturating_sub(1)))))
    }

    fn stmt(&mut self, depth: u32) -> Stmt {
        let condition = self.expr(Scalar::Bool.into(), 2);
        match self.random.u8(..if depth == 0 { 6 } else { 11 }) {
            0 => {
                let dtype = self.pick(Scalar::ELEMENTS).x(self.pick(&[1, 4]));
                let value = self.expr(dtype, 3);
                let is_index = value.is_index() && self.random.bool();
                Stmt::bind(
                    self.define(
                        dtype,
                        if is_index {
                            VarKind::Index
                        } else {
                            VarKind::Data
                        },
                    ),
                    value,
                )
            }
            1 => StmtKind::Alloc(self.buffer()).into(),
            2 => Stmt::assert(
                condition,
                "{} {x} {}}",
                self.some(2, |this| this.index(1, 1)),
            ),
            3..6 => {
                let buffer = self.pick(&self.buffers.clone());
                let lanes = if buffer.rank() == 0 {
                    1
                } else {
                    self.pick(&[1, 1, 4])
                };
                let place = self.access(&buffer, lanes, 1);
                let mut store = place.into_store(self.expr(buffer.elem.x(lanes), 3));
                store.streaming = self.random.u8(..8) == 0;
                store.into()
            }
            6 => StmtKind::If(
                condition,
                self.body(depth),
                self.maybe(|this| this.body(depth)),
            )
            .into(),
            7 => StmtKind::While(condition, self.body(depth)).into(),
            8 | 9 => self.scoped(|this| {
                let (range, ty) = (this.range(), this.index_type());
                let mut inner = Loop::new(this.define(ty, VarKind::Index), range, this.body(depth));
                inner.kind = this.pick(&[LoopKind::Serial, LoopKind::Serial, LoopKind::Unrolled]);
                inner.attrs = this.attrs();
                inner.into()
            }),
            _ => self.scoped(|this| this.block(depth, condition)).into(),
        }
    }

    fn block(&mut self, depth: u32, predicate: Expr) -> Block {
        let mut block = Block::new(self.pick(NAMES), Stmt::empty());
        (block.predicate, block.attrs) = (self.random.bool().then_some(predicate), self.attrs());
        for (domain, value) in self.some(3, |this| (this.range(), this.index(1, 1))) {
            let (ty, kind) = (self.index_type(), self.pick(AxisKind::ALL));
            let var = self.define(ty, VarKind::Index);
            block.axes.push(Axis::new(var, kind, domain, value));
        }
        block.allocs = self.some(1, Self::buffer);
        for source in self.some(1, Self::region) {
            let shape = source
                .ranges
                .iter()
                .skip(self.random.usize(..2))
                .map(|_| Expr::from(2));
            let buffer = Buffer::new(self.pick(NAMES), source.buffer.elem, shape);
            self.buffers.push(buffer.clone());
            block.matches.push(MatchBuffer::new(buffer, source));
        }
        (block.reads, block.writes) = (self.some(2, Self::region), self.some(1, Self::region));
        (block.init, block.body) = (self.maybe(|this| this.body(depth)), self.body(depth));
        block
    }
}

fn module(seed: u64) -> Module {
    let mut generator = Generator {
        random: fastrand::Rng::with_seed(seed),
        vars: Vec::new(),
        buffers: Vec::new(),
    };
    let ty = generator.index_type();
    let size = Param::Scalar(generator.define(ty, VarKind::Index));
    let params = vec![
        Param::output(generator.buffer()),
        Param::output(generator.buffer()),
        size,
    ];
    let root = Block::new(
        generator.pick(&[Block::ROOT, Block::ROOT, "top"]),
        generator.body(4),
    );
    PrimFunc::new(generator.pick(NAMES), params, root.into()).into()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(1), failure_persistence: None, max_shrink_iters: 0, ..ProptestConfig::default() })]

    #[test]
    fn printing_then_parsing_gives_an_equal_module(seed: u64) {
        let module = module(seed);
        verify(&module).unwrap();
        let text = print(&module);
        let parsed = parse(&text).unwrap_or_else(|error| panic!("{error}\n{}", text.lines().nth(error.location().map_or(0, |at| at.line - 1)).unwrap_or_default()));
        structural_equal(&module, &parsed).unwrap();
    }

    #[test]
    fn damaged_text_parses_or_is_refused_with_a_place(seed: u64, from: prop::sample::Index, to: prop::sample::Index) {
        let text = print(&module(seed));
        let mut words: Vec<&str> = text.split_inclusive(|c: char| !c.is_alphanumeric()).collect();
        let at = to.index(words.len());
        words[at] = *from.get(&words);
        match parse(&words.concat()) {
            Ok(module) => verify(&module).unwrap(),
            Err(error) => prop_assert!(error.location().is_some()),
        }
    }
}
