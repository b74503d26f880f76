//! Buffers: the calls that make them, and their elements, slices, properties and methods.

use std::rc::Rc;

use ruff_python_ast as ast;

use super::arguments::Arguments;
use super::value::{NewBuffer, Role, Value};
use super::{Locate, Reader, Result, operators, refuse};
use crate::error;
use crate::ir::{
    BinaryOp, Buffer, Expr, ExprKind, Load, MatchBuffer, Param, Range, Region, Scalar, Scope,
    StmtKind, Var, VarKind,
};
use crate::limits::RANK;
use crate::tvmscript::spelling::dtype_name;

/// One subscript of a buffer.
enum Subscript {
    Index(Expr),
    Slice(Range),
}

fn new_buffer(buffer: Buffer, role: Role) -> Value {
    Value::NewBuffer(Rc::new(NewBuffer { buffer, role }))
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

pub(super) fn element_type(name: &Value) -> Result<Scalar> {
    match name.to_dtype()? {
        dtype if !dtype.is_vector() && Scalar::ELEMENTS.contains(&dtype.scalar) => Ok(dtype.scalar),
        dtype => refuse!("a buffer of {} is not supported", dtype_name(dtype)),
    }
}

pub(super) fn raw_load(handle: Expr, index: Expr, ty: Scalar) -> Expr {
    let dtype = ty.x(index.lanes());
    Expr::new(ExprKind::RawLoad(handle, index), dtype)
}

/// `buffer.name`.
pub(super) fn property(buffer: &Buffer, name: &str) -> Result<Value> {
    let list = |exprs: &[Expr]| Value::List(exprs.iter().cloned().map(Value::Expr).collect());
    Ok(match name {
        "data" => buffer.data().into(),
        "shape" => list(&buffer.shape),
        "strides" => list(&buffer.strides),
        "dtype" => Value::Str(dtype_name(buffer.elem).into()),
        "elem_offset" => buffer
            .offset
            .clone()
            .unwrap_or_else(|| Expr::int(0, index_type(buffer)))
            .into(),
        "ty" => Value::Buffer(buffer.clone()),
        _ => return refuse!("`.{name}` of a buffer is not supported"),
    })
}

fn index_type(buffer: &Buffer) -> Scalar {
    buffer.shape.first().map_or(Scalar::I32, Expr::scalar)
}

/// The indices of one element, or of one vector.
pub(super) fn indices(buffer: &Buffer, values: &[Value]) -> Result<Vec<Expr>> {
    check_rank(buffer, values.len())?;
    values.iter().map(Value::to_index).collect()
}

fn check_rank(buffer: &Buffer, given: usize) -> Result<()> {
    match buffer.rank() {
        rank if rank == given => Ok(()),
        rank => refuse!(
            "`{}` has {rank} dimensions, but is indexed with {given}",
            buffer.name
        ),
    }
}

/// A handle to the element that lies `offset` past the start of the memory that `buffer` is in.
pub(super) fn flat_address(buffer: &Buffer, offset: &Value) -> Result<Expr> {
    let mut rest = offset.to_size()?;
    if rest.as_int() == Some(0) {
        return Ok(buffer.data());
    }
    if buffer.offset.as_ref() == Some(&rest) {
        return Ok(buffer.address_of(buffer.shape.iter().map(|extent| extent.like(0))));
    }
    let dense = buffer
        .shape
        .split_first()
        .filter(|_| buffer.strides.is_empty() && buffer.offset.is_none());
    let Some((_, inner)) = dense else {
        return refuse!("an offset into the strided buffer `{}` is not supported", buffer.name; "write `T.address_of`");
    };
    let mut indices = Vec::new();
    for extent in inner.iter().rev().cloned().map(Value::Expr) {
        indices.push(operators::apply(
            BinaryOp::FloorMod,
            &rest.clone().into(),
            &extent,
        )?);
        rest = operators::apply(BinaryOp::FloorDiv, &rest.into(), &extent)?;
    }
    indices.push(rest);
    Ok(buffer.address_of(indices.into_iter().rev()))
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
        let (buffer, data) = self.layout(arguments, default_scope)?;
        let role = match (maker, data) {
            (_, Some(handle)) if is_raw => return Ok(Value::Memory(handle, buffer.elem)),
            (_, Some(handle)) => Role::Views(handle),
            ("Buffer" | "buffer_decl", None) => Role::Param,
            ("sblock_alloc_buffer", None) => Role::BlockAlloc,
            ("alloc_buffer", None) if self.uses_old_blocks => Role::BlockAlloc,
            _ => Role::Alloc,
        };
        Ok(new_buffer(buffer, role))
    }

    /// The older `T.allocate`, which gives a handle.
    pub(super) fn allocate(&mut self, mut arguments: Arguments) -> Result<Value> {
        if arguments.positional.len() == 3 {
            arguments
                .keywords
                .push(("scope".into(), arguments.positional.remove(2)));
        }
        arguments.keyword("annotations");
        Ok(new_buffer(
            self.layout(arguments, Scope::Global)?.0,
            Role::AllocData,
        ))
    }

    pub(super) fn match_buffer(&mut self, mut arguments: Arguments) -> Result<Value> {
        if arguments.positional.is_empty() {
            return refuse!("`T.match_buffer` needs a parameter or a region to match");
        }
        let source = arguments.positional.remove(0);
        if let Value::Expr(expr) = &source
            && let Some(handle) = expr.as_var()
        {
            let (buffer, _) = self.layout(arguments, Scope::Global)?;
            return Ok(new_buffer(buffer, Role::Replaces(handle.clone())));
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
                property(&source.buffer, "dtype")?,
            ];
        }
        let (buffer, _) = self.layout(arguments, source.buffer.scope)?;
        if buffer.elem != source.buffer.elem {
            let (name, elem) = (&source.buffer.name, dtype_name(source.buffer.elem));
            return refuse!(
                "`{name}` holds {elem}, and cannot be matched as {}",
                dtype_name(buffer.elem)
            );
        }
        Ok(new_buffer(buffer, Role::Matches(source)))
    }

    /// A buffer with no name yet, and the handle that it views.
    fn layout(
        &mut self,
        mut arguments: Arguments,
        default_scope: Scope,
    ) -> Result<(Buffer, Option<Expr>)> {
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
        if shape.len() > RANK {
            return Err(error!(
                Limit,
                "a buffer has more dimensions than the limit of {RANK}"
            )
            .into());
        }
        let mut info = (*Buffer::new(
            "buffer",
            dtype.as_ref().map_or(Ok(Scalar::F32), element_type)?,
            shape,
        ))
        .clone();
        let index = info.shape.first().map_or(Scalar::I32, Expr::scalar);
        info.strides = self.sizes(strides.as_ref().map_or(&[], Value::items), index)?;
        if !info.strides.is_empty() && info.strides.len() != info.shape.len() {
            return refuse!(
                "there are {} strides for {} dimensions",
                info.strides.len(),
                info.shape.len()
            );
        }
        info.offset = self
            .sizes(offset.as_slice(), index)?
            .pop()
            .filter(|offset| offset.as_int() != Some(0));
        info.scope = storage.as_ref().map_or(Ok(default_scope), scope)?;
        if let Some(align @ 1..) = align.map(|align| align.to_int::<i32>()).transpose()? {
            info.align = align.cast_unsigned();
        }
        info.offset_factor = factor.map_or(Ok(0), |factor| factor.to_int())?;
        Ok((
            info.into(),
            data.as_ref().map(Value::to_handle).transpose()?,
        ))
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

    pub(super) fn name_buffer(&self, name: &str, new: &NewBuffer) -> Buffer {
        // TVM gives an offset that is left out a variable, which matters only if something reads it.
        let takes_offset = matches!(new.role, Role::Param | Role::Replaces(_) | Role::Matches(_))
            && new.buffer.offset_factor > 0
            && self.function.offsets_used.contains(name);
        new.buffer.with(|info| {
            info.name = name.into();
            if takes_offset && info.offset.is_none() {
                let offset = Var::new(
                    format!("{name}_offset"),
                    index_type(&new.buffer),
                    VarKind::Index,
                );
                info.offset = Some(offset.into());
            }
        })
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
                let matched = MatchBuffer {
                    buffer: buffer.clone(),
                    source: source.clone(),
                };
                self.header()?.block.matches.push(matched);
            }
        }
        Ok(match new.role {
            Role::AllocData => buffer.data().into(),
            _ => Value::Buffer(buffer),
        })
    }

    /// `buffer[subscripts]`: a load, or a region if any of them is a slice.
    pub(super) fn element_or_slice(
        &mut self,
        buffer: &Buffer,
        subscripts: &ast::Expr,
    ) -> Result<Value> {
        let nodes = subscripts
            .as_tuple_expr()
            .map_or(std::slice::from_ref(subscripts), |tuple| &tuple.elts);
        let mut parts = Vec::new();
        for node in nodes {
            if let ast::Expr::Slice(slice) = node {
                parts.push(self.slice(slice, buffer.shape.get(parts.len())).at(node)?);
                continue;
            }
            for value in self
                .eval_all(std::slice::from_ref(node))?
                .iter()
                .flat_map(Value::items)
            {
                parts.push(Subscript::Index(value.to_index().at(node)?));
            }
        }
        check_rank(buffer, parts.len())?;
        let index = |part: &Subscript| match part {
            Subscript::Index(index) => Some(index.clone()),
            Subscript::Slice(_) => None,
        };
        if let Some(indices) = parts.iter().map(index).collect::<Option<Vec<_>>>() {
            return Ok(buffer.load(indices).into());
        }
        let ranges = parts.into_iter().map(|part| match part {
            Subscript::Index(index) => Value::Expr(index).to_size().map(Range::point),
            Subscript::Slice(range) => Ok(range),
        });
        Ok(Value::Region(Region {
            buffer: buffer.clone(),
            ranges: ranges.collect::<Result<_>>()?,
        }))
    }

    fn slice(&mut self, slice: &ast::ExprSlice, extent: Option<&Expr>) -> Result<Subscript> {
        let mut bound = |node: &Option<Box<ast::Expr>>, default: Value| {
            node.as_ref().map_or(Ok(default), |node| self.eval(node))
        };
        let start = bound(&slice.lower, Value::Int(0))?;
        let stop = bound(
            &slice.upper,
            extent.map_or(Value::Int(0), |extent| extent.clone().into()),
        )?;
        let step = bound(&slice.step, Value::Int(1))?;
        let range = operators::range(&start, &stop)?;
        let step = i64::from(step.to_int::<u32>()?);
        if step == 1 {
            return Ok(Subscript::Slice(range));
        }
        let step = range.min.like(step);
        let count = operators::ceil_div(&range.extent.into(), &step.clone().into())?;
        Ok(Subscript::Index(Expr::ramp(
            range.min,
            step,
            Value::Expr(count).to_lanes()?,
        )))
    }

    pub(super) fn buffer_method(
        &mut self,
        buffer: &Buffer,
        name: &str,
        mut arguments: Arguments,
    ) -> Result<Value> {
        match name {
            "view" => view(buffer, &arguments.rest()?),
            "access_ptr" => {
                let offset = arguments.keyword("offset").unwrap_or(Value::Int(0));
                let start = property(buffer, "elem_offset")?;
                Ok(flat_address(
                    buffer,
                    &operators::apply(BinaryOp::Add, &start, &offset)?.into(),
                )?
                .into())
            }
            "vload" => {
                let [at, dtype, mask] = arguments.optional(["begin", "dtype", "predicate"])?;
                let lanes =
                    dtype.map_or(Ok(1), |dtype| dtype.to_dtype().map(|dtype| dtype.lanes))?;
                let indices = vector_from(buffer, &at.unwrap_or(Value::None), lanes)?;
                let mask = mask.as_ref().map(Value::to_condition).transpose()?;
                Ok(Expr::from(Load {
                    buffer: buffer.clone(),
                    indices,
                    mask,
                })
                .into())
            }
            "vstore" => {
                let mask = arguments
                    .keyword("predicate")
                    .as_ref()
                    .map(Value::to_condition)
                    .transpose()?;
                let [at, value] = arguments.required(["begin", "value"])?;
                let indices = vector_from(buffer, &at, value.to_expr()?.lanes())?;
                self.store(buffer, indices, &value, mask)
                    .map(|()| Value::None)
            }
            _ => refuse!("the method `{name}` of a buffer is not supported"),
        }
    }
}

/// The indices of `lanes` elements in a row, from `start` on.
fn vector_from(buffer: &Buffer, start: &Value, lanes: u16) -> Result<Vec<Expr>> {
    let mut indices = indices(buffer, start.items())?;
    if let Some(last) = indices
        .last_mut()
        .filter(|last| last.lanes() == 1 && lanes > 1)
    {
        *last = Expr::ramp(last.clone(), last.like(1), lanes);
    }
    Ok(indices)
}

/// `buffer.view(…)`: the same memory with another shape or element type.
fn view(buffer: &Buffer, values: &[Value]) -> Result<Value> {
    let mut info = (**buffer).clone();
    if let [dtype @ Value::Str(_)] = values {
        info.elem = element_type(dtype)?;
        let (old, new) = (buffer.elem.bytes() as i128, info.elem.bytes() as i128);
        let (op, ratio) = if old < new {
            (BinaryOp::FloorDiv, new / old)
        } else {
            (BinaryOp::Mul, old / new)
        };
        for count in info.shape.last_mut().into_iter().chain(&mut info.offset) {
            *count = operators::apply(op, &count.clone().into(), &Value::Int(ratio))?;
        }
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
        info.shape = values
            .iter()
            .take(RANK + 1)
            .map(extent)
            .collect::<Result<_>>()?;
    }
    Ok(new_buffer(info.into(), Role::Views(buffer.data())))
}

/// `T.tvm_stack_make_array`, by which TVM passes a buffer to another function.
pub(super) fn array_argument(arguments: Arguments) -> Result<Value> {
    let [data, shape, ..] = arguments.required([
        "data",
        "shape",
        "strides",
        "ndim",
        "arr_dtype",
        "elem_offset",
    ])?;
    let shape = shape
        .items()
        .iter()
        .map(Value::to_size)
        .collect::<Result<Vec<_>>>()?;
    match data.to_handle()?.kind() {
        ExprKind::Data(buffer) if buffer.shape == shape => Ok(Value::Buffer(buffer.clone())),
        _ => refuse!(
            "`T.tvm_stack_make_array` is supported only for the whole of a buffer";
            "pass a buffer made with `T.decl_buffer`"
        ),
    }
}
