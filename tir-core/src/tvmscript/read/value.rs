//! What Python expressions evaluate to, and their conversions to the IR.

use std::rc::Rc;

use ruff_python_ast as ast;

use super::frames::Wrapper;
use super::{Refusal, Result, refuse};
use crate::ir::{
    Attr, Attrs, Buffer, DType, Expr, ExprKind, Load, Range, Region, Scalar, ThreadAxis, Var,
    VarKind,
};
use crate::limits::LANES;
use crate::tvmscript::spelling;

#[derive(Clone)]
pub(super) enum Value {
    None,
    Bool(bool),
    Int(i128),
    Float(f64),
    Str(Rc<str>),
    /// A list or a tuple.
    List(Vec<Value>),
    Dict(Vec<(Value, Value)>),
    Expr(Expr),
    /// A variable that has no name yet, such as `T.int32()`.
    Fresh(DType, VarKind),
    /// A size declared outside the kernels, of which each has its own copy.
    Symbol(Rc<str>, Scalar),
    Buffer(Buffer),
    /// A buffer that has no name yet. What it is for depends on the call that made it.
    NewBuffer(Rc<NewBuffer>),
    /// A mutable scalar, held in a buffer of rank 0.
    Cell(Buffer),
    Region(Region),
    /// The memory at a handle, as elements of one type.
    Memory(Expr, Scalar),
    /// What `T.meta_var` wraps: assigning it stores nothing.
    Alias(Box<Value>),
    /// Something imported, by its dotted path. TVM's builders all start with `T.`.
    Path(Rc<str>),
    /// Loops, threads or attributes that are yet to be given a body.
    Wrappers(Vec<Wrapper>),
    /// What `T.env_thread` gives.
    Thread(ThreadAxis),
    /// A block axis that has no name yet.
    Axis(Rc<super::blocks::NewAxis>),
    /// What `T.bind` gives: a value that is yet to be named.
    Bound(Expr),
    Kernel(Rc<Signature>),
    /// A class, by its members.
    Class(Rc<super::Scope>),
    Helper(Rc<Helper>),
    /// Host Python that could not be followed. Only its use in a kernel is an error.
    Unknown(Rc<Refusal>),
}

pub(super) struct NewBuffer {
    pub buffer: Buffer,
    /// More than one for a buffer of vectors, whose lanes are its last dimension.
    pub lanes: u16,
    pub role: Role,
}

/// How a buffer gets its memory.
pub(super) enum Role {
    /// From the caller.
    Param,
    /// From the caller, in place of this handle parameter.
    Replaces(Var),
    Alloc,
    /// As `Alloc`, but known only by its handle.
    AllocData,
    BlockAlloc,
    Matches(Region),
    Views(Expr),
}

/// What a caller needs to know of a kernel.
pub(super) struct Signature {
    pub name: String,
    /// The type of each parameter that is a number.
    pub params: Vec<Option<DType>>,
    pub ret: Scalar,
}

/// A macro, a lambda or a plain function. Each call expands it.
pub(super) struct Helper {
    pub params: Vec<(String, Option<Value>)>,
    pub body: HelperBody,
    /// How many scopes its definition could see.
    pub scopes: usize,
}

pub(super) enum HelperBody {
    Expr(Box<ast::Expr>),
    /// Those of a macro, which are the kernel's.
    Statements(Vec<ast::Stmt>),
    /// Those of a plain function, which are Python's.
    Python(Vec<ast::Stmt>),
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Self {
        Self::Expr(expr)
    }
}

impl Value {
    pub(super) fn describe(&self) -> String {
        match self {
            Self::Path(path) => return format!("`{path}`"),
            Self::Expr(expr) => {
                return format!("a value of type {}", spelling::dtype_name(expr.dtype()));
            }
            Self::None => "`None`",
            Self::Bool(_) => "a truth value",
            Self::Int(_) | Self::Float(_) => "a number",
            Self::Str(_) => "a string",
            Self::List(_) => "a list",
            Self::Dict(_) => "a dictionary",
            Self::Fresh(..) | Self::Symbol(..) | Self::Axis(_) | Self::Bound(_) => "a new variable",
            Self::Buffer(_) | Self::NewBuffer(_) | Self::Memory(..) => "a buffer",
            Self::Cell(_) => "a mutable scalar",
            Self::Region(_) => "a region",
            Self::Wrappers(_) => "a loop or a scope",
            Self::Thread(_) => "a thread that is not launched",
            Self::Kernel(_) | Self::Helper(_) => "a function",
            Self::Class(_) => "a class",
            Self::Alias(_) | Self::Unknown(_) => "a Python object",
        }
        .into()
    }

    pub(super) fn expected<T>(&self, what: &str) -> Result<T> {
        refuse!("expected {what}, found {}", self.describe())
    }

    /// Whether it is a number of Python's, which has no type of TVM's yet.
    pub(super) fn is_literal(&self) -> bool {
        matches!(self, Self::Bool(_) | Self::Int(_) | Self::Float(_))
    }

    pub(super) fn to_expr(&self) -> Result<Expr> {
        Ok(match self {
            Self::Expr(expr) | Self::Bound(expr) => expr.clone(),
            Self::Bool(flag) => Expr::from(*flag),
            Self::Int(value) if i32::try_from(*value).is_ok() => self.to_constant(Scalar::I32)?,
            Self::Int(value) if *value > i64::MAX.into() => self.to_constant(Scalar::U64)?,
            Self::Int(_) => self.to_constant(Scalar::I64)?,
            Self::Float(value) if value.is_finite() && value.abs() > f32::MAX.into() => {
                Expr::from(*value)
            }
            Self::Float(value) => Expr::float(*value, Scalar::F32),
            Self::Cell(buffer) => buffer.load(Vec::<Expr>::new()),
            Self::Region(region) => region.buffer.load(vector_indices(region)?),
            Self::Alias(value) => value.to_expr()?,
            other => return other.expected("a value"),
        })
    }

    /// A literal as a constant of type `ty`.
    pub(super) fn to_constant(&self, ty: Scalar) -> Result<Expr> {
        let name = || spelling::dtype_name(ty);
        match (self, ty.int_range()) {
            (Self::Bool(flag), _) => Self::Int((*flag).into()).to_constant(ty),
            (Self::Int(value), Some((min, max))) if (min..=max).contains(value) => {
                Ok(Expr::int(*value as i64, ty))
            }
            (Self::Int(value), Some(_)) => refuse!("{value} does not fit in {}", name()),
            (Self::Float(value), Some(_)) => Self::Int(*value as i128).to_constant(ty),
            (Self::Int(value), None) if ty.is_float() => Ok(Expr::float(*value as f64, ty)),
            (Self::Float(value), None) if ty.is_float() => Ok(Expr::float(*value, ty)),
            (Self::Str(text), None) if ty.is_float() => match text.parse() {
                Ok(value) => Ok(Expr::float(value, ty)),
                Err(_) => refuse!("{text:?} is not a number"),
            },
            _ => self.expected(&format!("a constant of type {}", name())),
        }
    }

    /// Like [`Self::to_expr`], but a literal takes the type `ty` if it can.
    pub(super) fn to_expr_like(&self, ty: Scalar) -> Result<Expr> {
        match self {
            Self::Float(_) if !ty.is_float() => self.to_expr(),
            _ if self.is_literal() => self.to_constant(ty).or_else(|_| self.to_expr()),
            _ => self.to_expr(),
        }
    }

    /// An integer, or a vector of them.
    pub(super) fn to_index(&self) -> Result<Expr> {
        let expr = self.to_expr()?;
        match expr.scalar().is_int() {
            true => Ok(expr),
            false => Self::Expr(expr).expected("an integer"),
        }
    }

    /// A scalar integer.
    pub(super) fn to_size(&self) -> Result<Expr> {
        let expr = self.to_index()?;
        match expr.lanes() {
            1 => Ok(expr),
            _ => Self::Expr(expr).expected("a single integer"),
        }
    }

    /// A condition. An integer is true unless it is zero.
    pub(super) fn to_condition(&self) -> Result<Expr> {
        let expr = self.to_expr_like(Scalar::Bool)?;
        match expr.scalar() {
            Scalar::Bool => Ok(expr),
            ty if ty.is_int() => Ok(expr.not_equals(expr.like(0))),
            _ => Self::Expr(expr).expected("a condition"),
        }
    }

    pub(super) fn to_handle(&self) -> Result<Expr> {
        match self {
            Self::Expr(expr) | Self::Bound(expr) if expr.dtype() == Scalar::Handle => {
                Ok(expr.clone())
            }
            other => other.expected("a handle, such as `A.data`"),
        }
    }

    pub(super) fn to_int<T: TryFrom<i128>>(&self) -> Result<T> {
        let value = match self {
            Self::Int(value) => Some(*value),
            Self::Expr(expr) => expr.as_int().map(i128::from),
            _ => None,
        };
        match value.map(|value| (value, T::try_from(value))) {
            Some((_, Ok(value))) => Ok(value),
            Some((value, Err(_))) => refuse!("{value} is out of range here"),
            None => self.expected("a constant integer"),
        }
    }

    pub(super) fn to_lanes(&self) -> Result<u16> {
        match self.to_int::<u16>() {
            Ok(lanes @ 1..=LANES) => Ok(lanes),
            _ => refuse!("a vector needs a constant number of lanes, from 1 to {LANES}"),
        }
    }

    pub(super) fn to_str(&self) -> Result<&str> {
        match self {
            Self::Str(text) => Ok(text),
            other => other.expected("a string"),
        }
    }

    /// A type, named as in `"float32"` or as in `T.float32`.
    pub(super) fn to_dtype(&self) -> Result<DType> {
        let name = match self {
            Self::Path(path) => path.rsplit('.').next().unwrap_or(path),
            Self::Str(name) => name,
            Self::Fresh(dtype, _) => return Ok(*dtype),
            other => return other.expected("a type"),
        };
        match spelling::dtype(name) {
            Some(dtype) => Ok(dtype),
            None => refuse!(
                "the type `{name}` is not supported";
                "the types are bool, int8 to int64, uint8 to uint64, float16, bfloat16, float32 and float64"
            ),
        }
    }

    /// The items of a list, or else just this value.
    pub(super) fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            other => std::slice::from_ref(other),
        }
    }

    /// A buffer, an element or a slice, as a region.
    pub(super) fn to_region(&self) -> Result<Region> {
        let load = match self {
            Self::Region(region) => return Ok(region.clone()),
            Self::Buffer(buffer) | Self::Cell(buffer) => return Ok(buffer.full_region()),
            Self::Expr(expr) => expr.as_load(),
            _ => None,
        };
        let Some(Load {
            buffer, indices, ..
        }) = load
        else {
            return self.expected("a region of a buffer");
        };
        let range = |index: &Expr| match index.kind() {
            ExprKind::Ramp(base, stride) if stride.as_int() == Some(1) => {
                Ok(Range::new(base, base.like(index.lanes().into())))
            }
            _ => Self::Expr(index.clone()).to_size().map(Range::point),
        };
        Ok(Region {
            buffer: buffer.clone(),
            ranges: indices.iter().map(range).collect::<Result<_>>()?,
        })
    }

    pub(super) fn to_attrs(&self) -> Result<Attrs> {
        let entry = |(key, value): &(Self, Self)| Ok((key.to_str()?.into(), value.to_attr()?));
        match self {
            Self::Dict(entries) => entries.iter().map(entry).collect(),
            other => other.expected("a dictionary"),
        }
    }

    pub(super) fn to_attr(&self) -> Result<Attr> {
        Ok(match self {
            Self::Bool(flag) => Attr::Bool(*flag),
            Self::Int(_) => Attr::Int(self.to_int()?),
            Self::Float(value) => Attr::Float(*value),
            Self::Str(text) => Attr::from(&**text),
            Self::List(items) => {
                Attr::List(items.iter().map(Self::to_attr).collect::<Result<_>>()?)
            }
            Self::Dict(_) => Attr::Map(self.to_attrs()?),
            // TVM prints an `int32` as a plain number, so the two are best not told apart.
            Self::Expr(expr) if expr.dtype() == Scalar::I32 && expr.as_int().is_some() => {
                Attr::Int(self.to_int()?)
            }
            Self::Expr(expr) if expr.as_number().is_some() => Attr::Typed(expr.clone()),
            other => {
                return refuse!(
                    "an annotation that holds {} is not supported", other.describe();
                    "annotations hold constants, strings, lists and dictionaries"
                );
            }
        })
    }
}

/// The indices of a slice that is used as a vector, as in `A[i, 0:4]`.
pub(super) fn vector_indices(region: &Region) -> Result<Vec<Expr>> {
    let index = |range: &Range| match Value::Expr(range.extent.clone()).to_lanes()? {
        1 => Ok(range.min.clone()),
        lanes => Ok(Expr::ramp(range.min.clone(), range.min.like(1), lanes)),
    };
    region.ranges.iter().map(index).collect()
}
