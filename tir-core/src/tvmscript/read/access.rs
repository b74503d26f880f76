//! The elements, slices, properties and methods of buffers.

use ruff_python_ast as ast;

use super::arguments::Arguments;
use super::value::Value;
use super::{Locate, Reader, Result, buffers, operators, refuse};
use crate::ext::*;
use crate::ir::{BinaryOp, Buffer, Expr, ExprKind, Load, Range, Region, Scalar};
use crate::tvmscript::spelling::dtype_name;

/// One subscript of a buffer.
enum Subscript {
    Index(Expr),
    Slice(Range),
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

pub(super) fn index_type(buffer: &Buffer) -> Scalar {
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
    let dense = buffer.shape.split_first().filter(|_| {
        buffer.strides.is_empty() && buffer.offset.iter().all(|at| at.as_int() == Some(0))
    });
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
        if let Some(&lanes) = self.function.lanes.get(buffer) {
            let (zero, one) = (
                Expr::int(0, index_type(buffer)),
                Expr::int(1, index_type(buffer)),
            );
            let is_element =
                |part: &Subscript| matches!(part, Subscript::Index(index) if index.lanes() == 1);
            parts.push(match parts.iter().all(is_element) {
                true => Subscript::Index(Expr::ramp(zero, one, lanes)),
                false => Subscript::Slice(Range::up_to(zero.like(lanes.into()))),
            });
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
            "view" => buffers::view(buffer, &arguments.rest()?),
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
                Ok(Expr::from(Load::new(buffer, indices, mask)).into())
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
