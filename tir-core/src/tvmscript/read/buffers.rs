//! The calls that make buffers.

use std::rc::Rc;

use super::arguments::Arguments;
use super::value::{NewBuffer, Role, Value};
use super::{Reader, Result, access, operators, refuse};
use crate::error;
use crate::ext::*;
use crate::ir::{
    BinaryOp, Buffer, DType, Expr, MatchBuffer, Param, Scalar, Scope, StmtKind, Var, VarKind,
};
use crate::limits::RANK;
use crate::tvmscript::spelling::dtype_name;

/// What the arguments of a call that makes a buffer say.
struct Layout {
    buffer: Buffer,
    lanes: u16,
    data: Option<Expr>,
}

impl Layout {
    fn with_role(self, role: Role) -> Value {
        let Self { buffer, lanes, .. } = self;
        Value::NewBuffer(Rc::new(NewBuffer {
            buffer,
            lanes,
            role,
        }))
    }
}

pub(super) fn scope(name: &Value) -> Result<Scope> {
    let name = name.to_str()?;
    match Scope::from_name(if name.is_empty() { "global" } else { name }) {
        Some(scope) => Ok(scope),
        None => refuse!(
            "the storage scope `{name}` is not supported";
            "use `global`, `shared`, `shared.dyn`, `warp` or `local`"
        ),
    }
}

pub(super) fn element_type(name: &Value) -> Result<DType> {
    match name.to_dtype()? {
        dtype if Scalar::ELEMENTS.contains(&dtype.scalar) => Ok(dtype),
        dtype => refuse!("a buffer of {} is not supported", dtype_name(dtype)),
    }
}

fn check_shape(shape: &[Expr]) -> Result<()> {
    if shape.len() > RANK {
        return Err(error!(
            Limit,
            "a buffer has more dimensions than the limit of {RANK}"
        )
        .into());
    }
    if let Some(extent) = shape
        .iter()
        .filter_map(Expr::as_int)
        .find(|extent| *extent < 0)
    {
        return refuse!("a dimension cannot be {extent}");
    }
    Ok(())
}

impl Reader<'_> {
    /// `T.Buffer`, `T.alloc_buffer`, `T.decl_buffer` and their like.
    pub(super) fn make_buffer(&mut self, maker: &str, mut arguments: Arguments) -> Result<Value> {
        // A buffer of no elements at a handle is how the writer spells a raw access.
        let is_raw = matches!(arguments.positional.first(), Some(Value::Int(0)));
        let default_scope = match maker {
            "alloc_shared" => Scope::Shared,
            "alloc_local" => Scope::Local,
            _ => Scope::Global,
        };
        arguments.keyword("annotations");
        let layout = self.layout(arguments, default_scope)?;
        let role = match (maker, layout.data.clone()) {
            (_, Some(handle)) if is_raw => return Ok(Value::Memory(handle, layout.buffer.elem)),
            (_, Some(handle)) => Role::Views(handle),
            ("Buffer" | "buffer_decl", None) => Role::Param,
            ("sblock_alloc_buffer", None) => Role::BlockAlloc,
            ("alloc_buffer", None) if self.uses_old_blocks => Role::BlockAlloc,
            _ => Role::Alloc,
        };
        Ok(layout.with_role(role))
    }

    /// The older `T.allocate`, which gives a handle.
    pub(super) fn allocate(&mut self, mut arguments: Arguments) -> Result<Value> {
        if arguments.positional.len() == 3 {
            arguments
                .keywords
                .push(("scope".into(), arguments.positional.remove(2)));
        }
        arguments.keyword("annotations");
        Ok(self
            .layout(arguments, Scope::Global)?
            .with_role(Role::AllocData))
    }

    pub(super) fn match_buffer(&mut self, mut arguments: Arguments) -> Result<Value> {
        if arguments.positional.is_empty() {
            return refuse!("`T.match_buffer` needs a parameter or a region to match");
        }
        let source = arguments.positional.remove(0);
        if let Value::Expr(expr) = &source
            && let Some(handle) = expr.as_var()
        {
            let layout = self.layout(arguments, Scope::Global)?;
            return Ok(layout.with_role(Role::Replaces(handle.clone())));
        }
        let source = source.to_region()?;
        if arguments.positional.is_empty()
            && arguments.keywords.iter().all(|(key, _)| key != "shape")
        {
            let shape = source
                .ranges
                .iter()
                .map(|range| range.extent.clone().into());
            arguments.keyword("dtype");
            arguments.positional = vec![
                Value::List(shape.collect()),
                access::property(&source.buffer, "dtype")?,
            ];
        }
        let layout = self.layout(arguments, source.buffer.scope)?;
        let buffer = &layout.buffer;
        if buffer.elem != source.buffer.elem {
            let (name, elem) = (&source.buffer.name, dtype_name(source.buffer.elem));
            return refuse!(
                "`{name}` holds {elem}, and cannot be matched as {}",
                dtype_name(buffer.elem)
            );
        }
        Ok(layout.with_role(Role::Matches(source)))
    }

    fn layout(&mut self, mut arguments: Arguments, default_scope: Scope) -> Result<Layout> {
        let callee = arguments.callee.clone();
        if arguments
            .keyword("layout")
            .is_some_and(|layout| layout.to_str().ok() != Some("default"))
        {
            return refuse!("the argument `layout` of `{callee}` is not supported");
        }
        let names = [
            "shape",
            "dtype",
            "data",
            "strides",
            "elem_offset",
            "scope",
            "align",
            "offset_factor",
        ];
        let [shape, dtype, data, strides, offset, storage, align, factor] =
            arguments.optional(names)?;
        let Some(shape) = shape else {
            return refuse!("`{callee}` needs the argument `shape`");
        };
        let shape = self.sizes(shape.items(), Scalar::I32)?;
        check_shape(&shape)?;
        let DType { scalar, lanes, .. } = dtype
            .as_ref()
            .map_or(Ok(Scalar::F32.into()), element_type)?;
        let mut info = (*Buffer::new("buffer", scalar, shape)).clone();
        let index = info.shape.first().map_or(Scalar::I32, Expr::scalar);
        info.strides = self.sizes(strides.as_ref().map_or(&[], Value::items), index)?;
        if !info.strides.is_empty() && info.strides.len() != info.shape.len() {
            return refuse!(
                "there are {} strides for {} dimensions",
                info.strides.len(),
                info.shape.len()
            );
        }
        info.scope = storage.as_ref().map_or(Ok(default_scope), scope)?;
        if let Some(align @ 1..) = align.map(|align| align.to_int::<i32>()).transpose()? {
            info.align = align.cast_unsigned();
        }
        info.offset_factor = factor.map_or(Ok(0), |factor| factor.to_int())?;
        // TVM tells a zero from an offset that is left out, unless it would have filled in that very one.
        let default = Expr::int(0, info.shape.first().map_or(Scalar::I64, Expr::scalar));
        let is_default = |offset: &Expr| match lanes {
            1 => *offset == default && info.offset_factor == 0,
            _ => offset.as_int() == Some(0),
        };
        let offset = self.sizes(offset.as_slice(), index)?.pop();
        info.offset = offset.filter(|offset| !is_default(offset));
        if lanes > 1 {
            if !info.strides.is_empty() || info.offset.is_some() {
                return refuse!("a buffer of vectors with strides or an offset is not supported");
            }
            info.shape.push(Expr::int(lanes.into(), index));
        }
        let data = data.as_ref().map(Value::to_handle).transpose()?;
        Ok(Layout {
            buffer: info.into(),
            lanes,
            data,
        })
    }

    fn sizes(&mut self, values: &[Value], ty: Scalar) -> Result<Vec<Expr>> {
        let size = |value: &Value| match value {
            Value::Str(text) => self.quoted_size(text, ty),
            Value::Fresh(dtype, _) => {
                Value::from(Var::new("n", *dtype, VarKind::Index).expr()).to_size()
            }
            Value::Symbol(name, ty) => Ok(self.function.symbol(name, *ty).expr()),
            value => value.to_size(),
        };
        values.iter().map(size).collect()
    }

    pub(super) fn name_buffer(&mut self, name: &str, new: &NewBuffer) -> Buffer {
        // TVM gives an offset that is left out a variable, which matters only if something reads it.
        let takes_offset = matches!(new.role, Role::Param | Role::Replaces(_) | Role::Matches(_))
            && new.buffer.offset_factor > 0
            && self.function.offsets_used.contains(name);
        let buffer = new.buffer.with(|info| {
            info.name = name.into();
            if takes_offset && info.offset.is_none() {
                let offset = Var::new(
                    format!("{name}_offset"),
                    access::index_type(&new.buffer),
                    VarKind::Index,
                );
                info.offset = Some(offset.into());
            }
        });
        if new.lanes > 1 {
            self.function.lanes.insert(buffer.clone(), new.lanes);
        }
        buffer
    }

    pub(super) fn define_buffer(&mut self, name: &str, new: &NewBuffer) -> Result<Value> {
        let buffer = self.name_buffer(name, new);
        match &new.role {
            Role::Param => {
                let help = "allocate it with `T.alloc_buffer`, or give it `data=`";
                return refuse!("the buffer `{name}` has no memory"; help);
            }
            Role::Replaces(handle) => {
                let is_handle =
                    |param: &&mut Param| matches!(param, Param::Scalar(var) if var == handle);
                match self.function.params.iter_mut().find(is_handle) {
                    Some(param) if handle.dtype() == Scalar::Handle => {
                        *param = Param::input(buffer.clone())
                    }
                    _ => {
                        return refuse!(
                            "`{handle}` is not a `T.handle` parameter that is still unmatched"
                        );
                    }
                }
            }
            Role::Alloc | Role::AllocData => self.emit(StmtKind::Alloc(buffer.clone()))?,
            Role::BlockAlloc => self.header()?.block.allocs.push(buffer.clone()),
            Role::Views(handle) => {
                self.emit(StmtKind::DeclBuffer(buffer.clone(), handle.clone()))?
            }
            Role::Matches(source) => {
                for var in buffer.layout_exprs().filter_map(Expr::as_var) {
                    self.function.unbound.remove(var);
                }
                let matched = MatchBuffer::new(buffer.clone(), source.clone());
                self.header()?.block.matches.push(matched);
            }
        }
        Ok(match new.role {
            Role::AllocData => buffer.data().into(),
            _ => Value::Buffer(buffer),
        })
    }
}

/// `buffer.view(…)`: the same memory with another shape or element type.
pub(super) fn view(buffer: &Buffer, values: &[Value]) -> Result<Value> {
    let mut info = (**buffer).clone();
    if let [dtype @ Value::Str(_)] = values {
        info.elem = element_type(dtype)?.scalar;
        let (old, new) = (buffer.elem.bytes() as i128, info.elem.bytes() as i128);
        let (op, ratio) = if old < new {
            (BinaryOp::FloorDiv, new / old)
        } else {
            (BinaryOp::Mul, old / new)
        };
        for count in info.shape.last_mut().into_iter().chain(&mut info.offset) {
            *count = operators::apply(op, &count.clone().into(), &Value::Int(ratio))?;
        }
    } else if values.len() > RANK {
        return refuse!("a view has more dimensions than the limit of {RANK}");
    } else {
        let is_inferred = |value: &Value| matches!(value, Value::Int(-1));
        let product = |factors: &mut dyn Iterator<Item = Value>| {
            let times =
                |a: Value, b: Value| operators::apply(BinaryOp::Mul, &a, &b).map(Value::Expr);
            Box::new(factors).try_fold(Value::Int(1), times)
        };
        let extent = |value: &Value| {
            if !is_inferred(value) {
                return value.to_size();
            }
            let total = product(&mut buffer.shape.iter().cloned().map(Value::Expr))?;
            let others = product(&mut values.iter().filter(|value| !is_inferred(value)).cloned())?;
            operators::apply(BinaryOp::FloorDiv, &total, &others)
        };
        info.shape = values.iter().map(extent).collect::<Result<_>>()?;
    }
    check_shape(&info.shape)?;
    let layout = Layout {
        buffer: info.into(),
        lanes: 1,
        data: None,
    };
    Ok(layout.with_role(Role::Views(buffer.data())))
}
