//! The IR as a flat list of tokens, with variables and buffers numbered by first appearance.
//!
//! One description of each type serves structural equality, the structural hash, and the bytes in
//! which `tir!` hands a module from compile time to run time. Those bytes are not a stored format.

use std::ops::Range as Span;

use rustc_hash::FxHashMap;

use super::*;
use crate::ext::*;
use crate::stack::with_stack;
use crate::{Result, SourceLine, error};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Int(i64),
    Text(&'a str),
}

/// Stands before the bits of a constant.
const NUMBER: Token = Token::Text("Number");

/// The node that a run of tokens came from.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    Func(&'a PrimFunc),
    Stmt(&'a Stmt),
    Expr(&'a Expr),
    Region(&'a Region),
    Buffer(&'a Buffer),
}

#[derive(Default)]
pub(super) struct Writer<'a> {
    pub tokens: Vec<Token<'a>>,
    /// Inner places come before those that hold them.
    pub places: Vec<(Span<usize>, Origin<'a>)>,
    numbers: FxHashMap<u64, i64>,
    introduced: i64,
    /// The files that lines have named so far.
    files: Vec<&'static str>,
    /// Whether to write names and everything else that structural equality ignores.
    complete: bool,
}

impl<'a> Writer<'a> {
    fn int(&mut self, value: i64) {
        self.tokens.push(Token::Int(value));
    }

    fn text(&mut self, text: &'a str) {
        self.tokens.push(Token::Text(text));
    }

    fn cosmetic(&mut self, node: &'a impl Node) {
        if self.complete {
            node.write(self);
        }
    }

    /// Like a variable, a file is spelt out only at its first appearance.
    fn line(&mut self, line: Option<SourceLine>) {
        if !self.complete {
            return;
        }
        self.int(line.map_or(0, |line| line.number() as i64));
        if let Some(file) = line.map(|line| line.file().unwrap_or_default()) {
            let known = self.files.iter().position(|known| *known == file);
            self.int(known.unwrap_or(self.files.len()) as i64);
            if known.is_none() {
                self.files.push(file);
                self.text(file);
            }
        }
    }

    /// Writes the number of a variable or buffer, and says whether this is its first appearance.
    fn introduce(&mut self, id: u64) -> bool {
        let next = self.introduced;
        let number = *self.numbers.entry(id).or_insert(next);
        self.int(number);
        self.introduced += i64::from(number == next);
        number == next
    }

    /// Copies of a `let` expression may share their variable, which means the same as if they did not.
    fn binding(&mut self, var: &Var, write: impl FnOnce(&mut Self)) {
        let outer = self.numbers.remove(&var.id());
        write(self);
        self.numbers.extend(outer.map(|number| (var.id(), number)));
    }

    /// Makes `value`, if it is a zero and was the last constant written, compare without its sign.
    /// Sums start from 0.0 in TVM and from −0.0 in Rust, and so do the terms that a filter drops.
    fn drop_sign_of_zero(&mut self, value: &Expr) {
        if !self.complete
            && value.as_float() == Some(0.0)
            && let Some(at) = self.tokens.iter().rposition(|token| *token == NUMBER)
        {
            self.tokens[at + 1] = Token::Int(0);
        }
    }

    fn at(&mut self, place: Origin<'a>, write: impl FnOnce(&mut Self)) {
        let start = self.tokens.len();
        with_stack(|| write(self));
        self.places.push((start..self.tokens.len(), place));
    }
}

#[derive(Default)]
pub(super) struct Reader<'a> {
    bytes: &'a [u8],
    vars: FxHashMap<i64, Var>,
    buffers: FxHashMap<i64, Buffer>,
    files: Vec<&'a str>,
}

impl<'a> Reader<'a> {
    fn int(&mut self) -> Option<i64> {
        match *self.bytes.split_off_first()? {
            u8::MAX => Some(i64::from_le_bytes(
                self.bytes.split_off(..8)?.try_into().ok()?,
            )),
            small => Some(small.into()),
        }
    }

    fn text(&mut self) -> Option<&'a str> {
        let length: usize = self.int()?.try_into().ok()?;
        str::from_utf8(self.bytes.split_off(..length)?).ok()
    }

    fn line(&mut self) -> Option<Option<SourceLine>> {
        let number = self.int()?.try_into().ok()?;
        if number == 0 {
            return Some(None);
        }
        let file: usize = self.int()?.try_into().ok()?;
        if file == self.files.len() {
            let name = self.text()?;
            self.files.push(name);
        }
        Some(SourceLine::new(self.files.get(file)?, number))
    }
}

pub(super) fn to_bytes(tokens: &[Token]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for token in tokens {
        let (number, text) = match *token {
            Token::Int(value) => (value, ""),
            Token::Text(text) => (text.len() as i64, text),
        };
        match u8::try_from(number) {
            Ok(small) if small < u8::MAX => bytes.push(small),
            _ => bytes.extend([u8::MAX].into_iter().chain(number.to_le_bytes())),
        }
        bytes.extend(text.as_bytes());
    }
    bytes
}

/// The whole module as bytes, for [`decode`] in this same version.
pub fn encode(module: &Module) -> Vec<u8> {
    let mut out = Writer {
        complete: true,
        ..Writer::default()
    };
    module.write(&mut out);
    to_bytes(&out.tokens)
}

/// The module that [`encode`] wrote. Like any other, it is verified before it runs.
pub fn decode(bytes: &[u8]) -> Result<Module> {
    Module::read(&mut Reader {
        bytes,
        ..Reader::default()
    })
    .ok_or_else(|| {
        error!(
            Invalid,
            "these bytes were not written by this version of `tir!`"
        )
    })
}

pub(super) trait Node: Sized {
    fn write<'a>(&'a self, out: &mut Writer<'a>);
    fn read(input: &mut Reader) -> Option<Self>;
}

/// Describes a type by the two directions of its conversion.
macro_rules! custom {
    ($($ty:ty $([$param:ident])?: |$this:ident, $out:ident| $write:expr, |$input:ident| $read:expr;)+) => {$(
        impl$(<$param: Node>)? Node for $ty {
            fn write<'a>(&'a self, $out: &mut Writer<'a>) {
                let $this = self;
                $write
            }

            fn read($input: &mut Reader) -> Option<Self> {
                $read
            }
        }
    )+};
}

/// Describes structs by their fields; those after `;` are ignored by structural equality.
macro_rules! structs {
    ($($ty:ident { $($field:ident),* $(; $($cosmetic:ident),+)? })+) => {custom! {$(
        $ty: |this, out| {
            $(this.$field.write(out);)*
            $($(out.cosmetic(&this.$cosmetic);)+)?
        },
        |input| Some(Self { $($field: Node::read(input)?,)* $($($cosmetic: Node::read(input)?,)+)? });
    )+}};
}

/// Describes enums by their variants' names, so that their order does not affect the hash.
macro_rules! enums {
    ($($ty:ident { $($variant:ident $(($($field:ident),+))?),+ })+) => {custom! {$(
        $ty: |this, out| match this {$(
            Self::$variant $(($($field),+))? => {
                out.text(stringify!($variant));
                $($($field.write(out);)+)?
            }
        )+},
        |input| Some(match input.text()? {
            $(stringify!($variant) => Self::$variant $(($({ let $field = Node::read(input)?; $field }),+))?,)+
            _ => return None,
        });
    )+}};
}

macro_rules! named {
    ($($ty:ty),+) => {custom! {$(
        $ty: |this, out| out.text(this.name()), |input| Self::from_name(input.text()?);
    )+}};
}

macro_rules! integers {
    ($($ty:ty),+) => {custom! {$(
        $ty: |this, out| out.int(*this as i64), |input| Some(input.int()? as Self);
    )+}};
}

integers!(u8, u16, u32, u64, i64);
named!(
    TypeBound, Scope, UnaryOp, BinaryOp, Math, Builtin, GpuOp, AxisKind, ThreadAxis
);

enums! {
    Scalar { Bool, I8, I16, I32, I64, U8, U16, U32, U64, F16, BF16, F32, F64, Handle, Void, Param(at, bound) }
    VarKind { Index, Data, Pointer(elem, scope) }
    Attr { Bool(a), Int(a), Float(a), Str(a), List(a), Map(a), Typed(a) }
    Callee { Func(a), Builtin(a), Extern(a), Gpu(a), Compress }
    Arg { Value(a), Buffer(a) }
    LoopKind { Serial, Parallel, Vectorized, Unrolled, Bound(a) }
    ExprKind {
        Int(a), Float(a), Var(a), Cast(a), Bitcast(a), Unary(op, a), Binary(op, a, b), Math(f, a),
        Select(c, a, b), If(c, a, b), Let(v, a, b), Load(a), Ramp(a, b), Broadcast(a), Shuffle(a, b),
        Reduce(op, a), AddressOf(a, b), Data(a), RawLoad(a, b), Call(a)
    }
    StmtKind {
        Seq(a), Let(v, a), Alloc(a), DeclBuffer(a, b), Assert(a), Store(a), RawStore(a, b, c), For(a),
        While(c, a), If(c, a, b), Block(a), Eval(a), Return(a)
    }
}

structs! {
    DType { scalar, lanes }
    Range { min, extent }
    BufferInfo { elem, shape, strides, offset, scope, align, offset_factor; name, zeroed }
    Load { buffer, indices, mask }
    Call { callee, args }
    Store { buffer, indices, value, mask, streaming }
    Assert { cond, message, values }
    Loop { var, range, kind, attrs, body }
    Axis { var, kind, domain, value }
    MatchBuffer { buffer, source }
    Block { axes, predicate, allocs, matches, init, body, reads, writes, attrs; id, name }
    TypeParam { bound; name }
}

custom! {
    bool: |this, out| out.int((*this).into()), |input| Some(input.int()? != 0);
    f64: |this, out| out.int(this.to_bits() as i64), |input| u64::read(input).map(Self::from_bits);
    String: |this, out| out.text(this), |input| input.text().map(Into::into);
    BlockId: |_this, _out| (), |_input| Some(Self::fresh());

    Option<T>[T]: |this, out| {
        out.int(this.is_some().into());
        this.iter().for_each(|value| value.write(out));
    },
    |input| if bool::read(input)? { T::read(input).map(Some) } else { Some(None) };

    // A marker before each item, rather than a length, puts a difference at the item that differs.
    Vec<T>[T]: |this, out| {
        for item in this {
            out.int(1);
            item.write(out);
        }
        out.int(0);
    },
    |input| {
        let mut items = Vec::new();
        while bool::read(input)? {
            items.push(with_stack(|| T::read(input))?);
        }
        Some(items)
    };

    Attrs: |this, out| {
        out.int(this.len() as i64);
        for (key, value) in this {
            key.write(out);
            value.write(out);
        }
    },
    |input| (0..input.int()?).map(|_| with_stack(|| Some((Node::read(input)?, Node::read(input)?)))).collect();

    Var: |this, out| if out.introduce(this.id()) {
        this.0.dtype.write(out);
        match &this.0.kind {
            VarKind::Index if !out.complete => VarKind::Data.write(out),
            kind => kind.write(out),
        }
        out.text(if out.complete { this.name() } else { "" });
        out.line(this.line());
    },
    |input| {
        let number = input.int()?;
        if !input.vars.contains_key(&number) {
            let (dtype, kind) = (DType::read(input)?, Node::read(input)?);
            let var = Self::new(input.text()?, dtype, kind).at_line(input.line()?);
            input.vars.insert(number, var);
        }
        input.vars.get(&number).cloned()
    };

    Buffer: |this, out| if out.introduce(this.id()) {
        out.at(Origin::Buffer(this), |out| BufferInfo::write(this, out));
    },
    |input| {
        let number = input.int()?;
        if !input.buffers.contains_key(&number) {
            let buffer = BufferInfo::read(input)?.into();
            input.buffers.insert(number, buffer);
        }
        input.buffers.get(&number).cloned()
    };

    Region: |this, out| out.at(Origin::Region(this), |out| {
        this.buffer.write(out);
        this.ranges.write(out);
    }),
    |input| Some(Self { buffer: Node::read(input)?, ranges: Node::read(input)? });

    Expr: |this, out| out.at(Origin::Expr(this), |out| {
        match this.as_number().filter(|_| !out.complete) {
            // Constants that round to one value are the same constant.
            Some(number) => out.tokens.extend([NUMBER, Token::Int(number.to_bits() as i64)]),
            None if let ExprKind::Let(var, ..) = this.kind() => out.binding(var, |out| this.kind().write(out)),
            None => this.kind().write(out),
        }
        if let ExprKind::If(.., otherwise) | ExprKind::Select(.., otherwise) = this.kind() {
            out.drop_sign_of_zero(otherwise);
        }
        this.0.dtype.write(out);
        out.line(this.line());
    }),
    |input| with_stack(|| Some(Self::new(Node::read(input)?, DType::read(input)?).at_line(input.line()?)));

    Stmt: |this, out| out.at(Origin::Stmt(this), |out| {
        this.kind().write(out);
        if let Some(Store { value, mask: None, .. }) = this.as_store() {
            out.drop_sign_of_zero(value);
        }
        out.line(this.line());
    }),
    |input| with_stack(|| Some(Self::from(StmtKind::read(input)?).at_line(input.line()?)));

    Param: |this, out| match this {
        Self::Scalar(var) => {
            out.int(0);
            var.write(out);
        }
        Self::Buffer { buffer, mutable } => {
            out.int(1);
            buffer.write(out);
            out.cosmetic(mutable);
        }
    },
    |input| Some(match input.int()? {
        0 => Self::Scalar(Node::read(input)?),
        _ => Self::Buffer { buffer: Node::read(input)?, mutable: Node::read(input)? },
    });

    PrimFunc: |this, out| out.at(Origin::Func(this), |out| {
        out.cosmetic(&this.name);
        out.cosmetic(&this.sizes);
        this.private.write(out);
        this.type_params.write(out);
        this.params.write(out);
        this.ret.write(out);
        this.attrs.write(out);
        this.body.write(out);
    }),
    |input| Some(Self {
        name: Node::read(input)?,
        sizes: Node::read(input)?,
        private: Node::read(input)?,
        type_params: Node::read(input)?,
        params: Node::read(input)?,
        ret: Node::read(input)?,
        attrs: Node::read(input)?,
        body: Node::read(input)?,
    });

    Module: |this, out| if out.complete {
        this.consts.write(out);
        this.funcs.write(out);
    } else {
        let mut consts: Vec<&Var> = this.consts.iter().collect();
        consts.sort_by_key(|constant| constant.name());
        for constant in consts {
            out.text(constant.name());
            constant.write(out);
        }
        let mut funcs: Vec<&PrimFunc> = this.funcs.iter().collect();
        funcs.sort_by_key(|func| &func.name);
        for func in funcs {
            out.text(&func.name);
            func.write(out);
        }
    },
    |input| Some(Self { consts: Node::read(input)?, funcs: Node::read(input)? });
}
