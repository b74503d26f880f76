//! The arguments of a call, and what the interpreter makes of them.

use tir_core::Result;
use tir_core::interp::{Array, Value, run_with_sizes};
use tir_core::ir::{Module, Number, Param, PrimFunc, Scalar, Var, evaluate_index};

/// Values of sizes, by name. A function ignores those that it does not have.
pub type Sizes<'a> = [(&'a str, i64)];

/// What the arguments hold after a call, and its result.
pub type Outcome = (Vec<Value>, Option<Number>);

/// Names `values`, which are in the order in which `func` declares its sizes.
pub fn sizes_in_order<'a>(func: &'a PrimFunc, values: &[i64]) -> Vec<(&'a str, i64)> {
    let names = func.sizes.iter().map(Var::name);
    names.zip(values.iter().copied()).collect()
}

/// An argument for each parameter. `number` gives every element, and every scalar that `sizes` does not name.
pub fn arguments(
    func: &PrimFunc,
    sizes: &Sizes,
    mut number: impl FnMut(&Param, Scalar) -> Number,
) -> Vec<Value> {
    let size = |var: &Var| {
        let (_, value) = sizes.iter().find(|(name, _)| *name == var.name())?;
        Some(Number::from(*value).cast(var.dtype().scalar))
    };
    let argument = |param: &Param| {
        if let Param::Scalar(var) = param {
            let ty = var.dtype().scalar;
            return Value::Scalar(size(var).unwrap_or_else(|| number(param, ty).cast(ty)));
        }
        let buffer = param.as_buffer().expect("a scalar or a buffer");
        let extent = |extent| evaluate_index(extent, &size).unwrap().max(0) as usize;
        let shape: Vec<usize> = buffer.shape.iter().map(extent).collect();
        Array::from_fn(buffer.elem, shape, |_| number(param, buffer.elem)).into()
    };
    func.params.iter().map(argument).collect()
}

/// An array of rank 1.
pub fn array<T: Into<Number> + Default>(values: impl IntoIterator<Item = T>) -> Value {
    let values: Vec<T> = values.into_iter().collect();
    Array::from_values([values.len()], values).into()
}

/// An array of zeros.
pub fn zeros(elem: Scalar, shape: impl Into<Vec<usize>>) -> Value {
    Array::zeros(elem, shape).into()
}

/// Runs `entry` in the interpreter, on copies of `args`.
pub fn interpret(module: &Module, entry: &str, args: &[Value], sizes: &Sizes) -> Result<Outcome> {
    let (mut args, sizes) = (args.to_vec(), sizes_of(module.func(entry)?, sizes));
    let result = run_with_sizes(module, entry, &mut args, &sizes)?;
    Ok((args, result))
}

/// Those of `sizes` that `func` has.
pub(crate) fn sizes_of<'a>(func: &PrimFunc, sizes: &Sizes<'a>) -> Vec<(&'a str, i64)> {
    let has = |(name, _): &(&str, i64)| func.sizes.iter().any(|size| size.name() == *name);
    sizes.iter().copied().filter(has).collect()
}
