//! Turns `--arg` into a kernel's arguments.

use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use tir::ir::{Buffer, Expr, Number, Param, PrimFunc, Scalar, Var};
use tir::{Argument, Constant};

use crate::array::Array;
use crate::npy;
use crate::options::{Assignment, Call};

/// What the command line says of a function's parameters and sizes.
pub struct Given {
    /// One for each parameter.
    values: Vec<Option<Value>>,
    sizes: Vec<(String, i64)>,
    constants: Vec<String>,
}

enum Value {
    Scalar(Number),
    Array {
        array: Array,
        mutable: bool,
    },
    /// The array, and the copy of its bytes that kernels get.
    Constant(Array, Constant<u8, 1>),
}

/// A value for every parameter.
pub struct Inputs {
    values: Vec<(String, Value)>,
    sizes: Vec<(String, i64)>,
}

/// What the parameters that are not given hold.
#[derive(Clone, Copy, PartialEq)]
pub enum Filling {
    Zeros,
    Random,
}

impl Given {
    /// Reads the arguments of `call` for `func`, which is `original` after its schedule.
    pub fn read(func: &PrimFunc, original: &PrimFunc, call: &Call) -> Result<Self> {
        let (args, values) = (&call.args, func.params.iter().map(|_| None).collect());
        let mut given = Self {
            values,
            sizes: Vec::new(),
            constants: call.constants.clone(),
        };
        for (position, Assignment { name, value }) in args.iter().enumerate() {
            ensure!(
                args[..position].iter().all(|other| other.name != *name),
                "`{name}` is given twice"
            );
            if let Some(at) = func.params.iter().position(|param| param.name() == name) {
                let value = read_value(&func.params[at], value);
                given.values[at] = Some(value.with_context(|| format!("argument `{name}`"))?);
            } else if original.sizes.iter().any(|size| size.name() == name) {
                let size = value.parse().ok().filter(|size| *size >= 0);
                let size = size.with_context(|| {
                    format!("size `{name}` must be a whole number, not `{value}`")
                })?;
                given.sizes.push((name.clone(), size));
            } else {
                let names = func
                    .params
                    .iter()
                    .map(Param::name)
                    .chain(func.sizes.iter().map(Var::name));
                bail!(
                    "`{}` has no parameter or size `{name}`{}",
                    func.name,
                    choices(names)
                );
            }
        }
        given.check_fixed_sizes(func, original)?;
        Ok(given)
    }

    /// Refuses a size that a schedule has fixed to another value.
    fn check_fixed_sizes(&self, func: &PrimFunc, original: &PrimFunc) -> Result<()> {
        let buffers = original
            .buffers()
            .zip(func.buffers())
            .filter(|(old, new)| old.rank() == new.rank());
        for (old, new) in buffers.flat_map(|(old, new)| old.shape.iter().zip(&new.shape)) {
            if let (Some(var), Some(fixed)) = (old.as_var(), new.as_int())
                && !func.sizes.contains(var)
                && let Some((name, size)) = self.sizes.iter().find(|(name, _)| name == var.name())
            {
                ensure!(
                    *size == fixed,
                    "size `{name}` is given as {size}, but the trace is for {fixed}"
                );
            }
        }
        Ok(())
    }

    /// The sizes that are decided so far. Integer parameters among them now count as given.
    pub fn settle(&mut self, func: &PrimFunc) -> Result<Vec<(Var, i64)>> {
        let dimensions = self.dimensions(func)?;
        for (var, size) in &dimensions {
            if let Some(at) = func
                .params
                .iter()
                .position(|param| *param == Param::Scalar(var.clone()))
            {
                self.values[at] = Some(Value::Scalar(Number::from(*size).cast(var.dtype().scalar)));
            }
        }
        Ok(dimensions)
    }

    /// The value of the integer parameter `var` of `func`, if it is given.
    pub fn integer(&self, func: &PrimFunc, var: &Var) -> Option<i64> {
        let is_it = |param: &Param| *param == Param::Scalar(var.clone());
        match self.values[func.params.iter().position(is_it)?] {
            Some(Value::Scalar(number)) => number.to_int().try_into().ok(),
            _ => None,
        }
    }

    pub fn drop_sizes_not_in(&mut self, func: &PrimFunc) {
        self.sizes
            .retain(|(name, _)| func.sizes.iter().any(|size| size.name() == name));
    }

    /// The variables in the shapes of `func` that the given sizes and arrays decide, with their values.
    fn dimensions(&self, func: &PrimFunc) -> Result<Vec<(Var, i64)>> {
        let sizes = self.sizes.iter().map(|(name, size)| (name.as_str(), *size));
        let (mut shapes, mut named): (Vec<_>, Vec<_>) = (Vec::new(), sizes.collect());
        for (param, value) in func.params.iter().zip(&self.values) {
            match value {
                Some(Value::Array { array, .. } | Value::Constant(array, _)) => {
                    shapes.push((param.name(), &array.shape[..]))
                }
                Some(Value::Scalar(number)) => named.push((param.name(), number.to_int() as i64)),
                None => {}
            }
        }
        Ok(func.infer_sizes(&shapes, &named)?)
    }

    /// Makes up what was left out.
    pub fn complete(self, func: &PrimFunc, filling: Filling) -> Result<Inputs> {
        let dimensions = self.dimensions(func)?;
        let size = |var: &Var| {
            let (_, size) = dimensions.iter().find(|(other, _)| other == var)?;
            Some(Number::from_int((*size).into(), var.dtype().scalar))
        };
        let missing: Vec<_> = shape_variables(func)
            .into_iter()
            .filter(|var| size(var).is_none())
            .collect();
        if let Some(first) = missing.first() {
            let flags: Vec<_> = missing.iter().map(|var| format!("--arg {var}=…")).collect();
            bail!(
                "no argument gives the size `{first}`\nhelp: add `{}`",
                flags.join(" ")
            );
        }
        let shape = |buffer: &Buffer| {
            (buffer.shape_for(&dimensions)).with_context(|| format!("argument `{}`", buffer.name))
        };
        let shapes = func.buffers().map(shape).collect::<Result<Vec<_>>>()?;
        let mut random = Random::within(shapes.iter().flatten());

        let mut values = Vec::new();
        for (param, given) in func.params.iter().zip(self.values) {
            let name = param.name();
            let value = match (given, param) {
                (Some(value), _) => value,
                (
                    None,
                    Param::Buffer {
                        buffer, mutable, ..
                    },
                ) => {
                    let array = Array::zeros(buffer.elem, shape(buffer)?);
                    let mut array = array.with_context(|| format!("argument `{name}`"))?;
                    if filling == Filling::Random {
                        array.fill(std::iter::repeat_with(|| random.number(buffer.elem)));
                    }
                    Value::Array {
                        array,
                        mutable: *mutable,
                    }
                }
                (None, Param::Scalar(var)) if let Some(size) = size(var) => Value::Scalar(size),
                (None, Param::Scalar(var))
                    if filling == Filling::Random && var.dtype().scalar.is_float() =>
                {
                    Value::Scalar(random.number(var.dtype().scalar))
                }
                (None, Param::Scalar(var)) if var.dtype() == Scalar::Handle => {
                    bail!(no_handles(name))
                }
                _ => bail!("the scalar `{name}` has no value\nhelp: add `--arg {name}=…`"),
            };
            let value = match value {
                Value::Array { array, .. }
                    if self.constants.iter().any(|it| is_part_of(name, it)) =>
                {
                    let copy = Constant::new(array.bytes());
                    Value::Constant(array, copy.with_context(|| format!("argument `{name}`"))?)
                }
                other => other,
            };
            values.push((name.into(), value));
        }
        let mut sizes = self.sizes;
        let found = dimensions
            .iter()
            .filter(|(var, _)| func.sizes.contains(var));
        sizes.retain(|(name, _)| found.clone().all(|(var, _)| var.name() != name));
        Ok(Inputs { values, sizes })
    }
}

impl Inputs {
    pub fn arguments(&mut self) -> Vec<Argument<'_>> {
        let values = self.values.iter_mut().map(|(_, value)| match value {
            Value::Scalar(number) => Argument::scalar(*number),
            Value::Array { array, mutable } => array.argument(*mutable),
            Value::Constant(array, copy) => {
                Argument::constant_bytes(copy, array.elem, &array.shape)
            }
        });
        values
            .chain(
                self.sizes
                    .iter()
                    .map(|(name, size)| Argument::size(name, *size)),
            )
            .collect()
    }

    /// Each buffer, and whether the kernel may write to it.
    pub fn arrays(&self) -> impl Iterator<Item = (&str, &Array, bool)> {
        self.values.iter().filter_map(|(name, value)| match value {
            Value::Array { array, mutable } => Some((name.as_str(), array, *mutable)),
            Value::Constant(array, _) => Some((name.as_str(), array, false)),
            Value::Scalar(_) => None,
        })
    }
}

fn shape_variables(func: &PrimFunc) -> Vec<Var> {
    let mut vars: Vec<_> = func
        .buffers()
        .flat_map(|buffer| &buffer.shape)
        .flat_map(Expr::free_vars)
        .collect();
    vars.sort();
    vars.dedup();
    vars
}

/// A line that lists the names that would have been right.
pub fn choices<'a>(names: impl Iterator<Item = &'a str>) -> String {
    let names: Vec<_> = names.map(|name| format!("`{name}`")).collect();
    if names.is_empty() {
        String::new()
    } else {
        format!("\nhelp: it has {}", names.join(", "))
    }
}

fn no_handles(name: &str) -> String {
    format!("`{name}` is a bare handle, which has no shape\nhelp: make it a buffer parameter")
}

fn read_value(param: &Param, text: &str) -> Result<Value> {
    let read_array = || npy::read(Path::new(text)).with_context(|| format!("cannot read `{text}`"));
    match param {
        Param::Buffer {
            buffer, mutable, ..
        } => {
            let array = checked(read_array()?, buffer.elem, &buffer.shape, text)?;
            Ok(Value::Array {
                array,
                mutable: *mutable,
            })
        }
        Param::Scalar(var) if var.dtype() == Scalar::Handle => bail!(no_handles(var.name())),
        Param::Scalar(var) if text.ends_with(".npy") => {
            let array = checked(read_array()?, var.dtype().scalar, &[], text)?;
            array
                .elements()
                .next()
                .map(Value::Scalar)
                .context("the array is empty")
        }
        Param::Scalar(var) => {
            let ty = var.dtype().scalar;
            let number = parse_number(text, ty)
                .with_context(|| format!("expected a value of type {ty}, found `{text}`"));
            number.map(Value::Scalar)
        }
        _ => bail!("this kind of parameter cannot be given on the command line"),
    }
}

/// Whether the parameter `name` is `whole`, or one of its fields.
fn is_part_of(name: &str, whole: &str) -> bool {
    (name.strip_prefix(whole)).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// `array`, if it has the right element type and rank, and the dimensions that are constant.
fn checked(array: Array, elem: Scalar, shape: &[Expr], path: &str) -> Result<Array> {
    let fits = |(declared, &actual): (&Expr, &usize)| {
        declared
            .as_int()
            .is_none_or(|declared| declared == actual as i64)
    };
    let is_shaped = shape.len() == array.shape.len() && shape.iter().zip(&array.shape).all(fits);
    if !is_shaped || ![elem, npy::stored_type(elem)].contains(&array.elem) {
        let describe = |elem: Scalar| format!("{elem} ({})", npy::type_name(elem));
        let declared: Vec<_> = shape
            .iter()
            .map(|extent| {
                extent
                    .as_int()
                    .map_or_else(|| extent.to_string(), |n| n.to_string())
            })
            .collect();
        bail!(
            "expected {} of shape [{}], but `{path}` holds {} of shape {:?}",
            describe(elem),
            declared.join(", "),
            describe(array.elem),
            array.shape
        );
    }
    if array.elem == elem {
        Ok(array)
    } else {
        array.converted(elem)
    }
}

pub fn parse_number(text: &str, ty: Scalar) -> Option<Number> {
    let Some((min, max)) = ty.int_range() else {
        return Some(Number::from_float(text.parse().ok()?, ty));
    };
    let value = match text.to_ascii_lowercase().parse::<bool>() {
        Ok(flag) if ty == Scalar::Bool => flag.into(),
        _ => text.parse().ok()?,
    };
    (min..=max)
        .contains(&value)
        .then(|| Number::from_int(value, ty))
}

/// The same data on every run. Its integers are safe to divide by and to index with.
struct Random {
    generator: fastrand::Rng,
    largest_integer: i64,
}

impl Random {
    fn within<'a>(extents: impl Iterator<Item = &'a usize>) -> Self {
        let last_indices = extents
            .filter(|extent| **extent > 1)
            .map(|extent| *extent as i64 - 1);
        Self {
            generator: fastrand::Rng::with_seed(0),
            largest_integer: last_indices.fold(i8::MAX.into(), i64::min),
        }
    }

    fn number(&mut self, ty: Scalar) -> Number {
        match ty {
            Scalar::Bool => self.generator.bool().into(),
            _ if ty.is_float() => Number::from(self.generator.f32() * 2.0 - 1.0).cast(ty),
            _ => Number::from(self.generator.i64(1..=self.largest_integer)).cast(ty),
        }
    }
}
