//! Entering a function, from outside or from another one.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::Value;
use super::exec::Flow;
use super::memory::{Handle, Lane, Memory, Role, View};
use crate::ext::*;
use crate::ir::{
    Arg, ArrayShapes, Buffer, Builtin, Call, Callee, Module, Number, Param, PrimFunc, Scalar,
    Signature, Var, VarKind, verify,
};
use crate::{Result, bail, ensure, limits};

/// Runs the function `entry` on `args`, one for each parameter, and gives its result.
///
/// The outputs among `args` are updated in place.
pub fn run(module: &Module, entry: &str, args: &mut [Value]) -> Result<Option<Number>> {
    run_with_sizes(module, entry, args, &[])
}

/// Like [`run`], with the values of any sizes that no argument determines.
pub fn run_with_sizes(
    module: &Module,
    entry: &str,
    args: &mut [Value],
    sizes: &[(&str, i64)],
) -> Result<Option<Number>> {
    verify(module)?;
    let func = module.func(entry)?;
    let (expected, given) = (func.params.len(), args.len());
    ensure!(
        expected == given,
        Argument,
        "`{entry}` takes {expected} arguments, but {given} were given"
    );
    ensure!(
        !module.is_open(func),
        Invalid,
        "`{entry}` has type parameters or constants that are not bound"
    );

    let mut machine = Interpreter {
        module,
        memory: Memory::default(),
        frame: Frame::default(),
        matched_vars: FxHashMap::default(),
        signatures: FxHashMap::default(),
        calls: 0,
    };
    let passed = func
        .params
        .iter()
        .zip(&*args)
        .map(|(param, arg)| machine.load_argument(param, arg));
    let passed = passed.collect::<Result<_>>()?;
    let result = machine.enter(func, passed, sizes)?;

    let arrays = args.iter_mut().filter_map(|arg| match arg {
        Value::Array(array) => Some(array),
        Value::Scalar(_) => None,
    });
    for (array, allocation) in arrays.zip(&machine.memory.allocations) {
        for (value, &cell) in array.values.iter_mut().zip(&allocation.cells) {
            *value = machine.memory.known(
                cell,
                format_args!("the output `{}`", allocation.buffer.name),
            )?;
        }
    }
    result
        .map(|lane| machine.memory.known(lane, "the result"))
        .transpose()
}

/// What a variable holds, or an argument passes.
#[derive(Clone)]
pub(super) enum Binding {
    /// An index variable is held as an `i64`, whatever its type.
    Scalar(Lane),
    Vector(Vec<Lane>),
    Handle(Handle),
    View(Rc<View>),
}

/// The variables and buffers of one call, by id.
pub(super) type Frame = FxHashMap<u64, Binding>;

pub(super) struct Interpreter<'a> {
    module: &'a Module,
    pub memory: Memory,
    pub frame: Frame,
    /// For each variable that a match defines, the id of the matched buffer.
    pub matched_vars: FxHashMap<u64, u64>,
    signatures: FxHashMap<&'a str, Signature>,
    calls: usize,
}

struct Passed<'a>(&'a [Binding]);

impl Passed<'_> {
    fn measure(&self, param: usize, axis: usize) -> (i64, i64) {
        match &self.0[param] {
            Binding::View(view) => (view.dims[axis].extent, view.dims[axis].stride),
            _ => (0, 0),
        }
    }
}

impl ArrayShapes for Passed<'_> {
    fn dim(&self, param: usize, axis: usize) -> i64 {
        self.measure(param, axis).0
    }

    fn stride(&self, param: usize, axis: usize) -> i64 {
        self.measure(param, axis).1
    }
}

impl<'a> Interpreter<'a> {
    fn load_argument(&mut self, param: &Param, arg: &Value) -> Result<Binding> {
        let (name, cells) = (param.name(), || {
            arg.numbers().iter().map(|&number| number.into()).collect()
        });
        match (param, arg) {
            (Param::Scalar(var), Value::Array(array)) if var.dtype() == Scalar::Handle => {
                let buffer = Buffer::new(name, array.elem(), [array.values().len() as i64]);
                Ok(Binding::Handle(self.memory.push(
                    &buffer,
                    Role::Output,
                    cells(),
                )))
            }
            (Param::Scalar(var), Value::Scalar(number)) => {
                let (expected, found) = (var.dtype(), number.ty());
                ensure!(
                    expected == found,
                    Argument,
                    "argument `{name}` must be {expected}, but is {found}"
                );
                Ok(Binding::Scalar(Lane::from(*number)))
            }
            (Param::Buffer { buffer, mutable }, Value::Array(array)) => {
                let (expected, found) = (buffer.elem, array.elem());
                ensure!(
                    expected == found,
                    Argument,
                    "argument `{name}` must hold {expected}, but holds {found}"
                );
                let shape: Vec<i64> = array.shape().iter().map(|&dim| dim as i64).collect();
                let rank = buffer.rank();
                ensure!(
                    shape.len() == rank,
                    Argument,
                    "argument `{name}` must have {rank} dimensions, but has shape {shape:?}"
                );
                let start = self.memory.push(
                    buffer,
                    if *mutable { Role::Output } else { Role::Input },
                    cells(),
                );
                Ok(Binding::View(View::new(start, &shape, &[]).into()))
            }
            (Param::Scalar(_), _) => bail!(
                Argument,
                "argument `{name}` must be a scalar, but is an array"
            ),
            (Param::Buffer { .. }, _) => bail!(
                Argument,
                "argument `{name}` must be an array, but is a scalar"
            ),
        }
    }

    fn enter(
        &mut self,
        func: &'a PrimFunc,
        passed: Vec<Binding>,
        sizes: &[(&str, i64)],
    ) -> Result<Option<Lane>> {
        let signature = self
            .signatures
            .entry(&func.name)
            .or_insert_with(|| Signature::new(func));
        let mut slots = vec![0; signature.slots()];
        for (slot, binding) in slots.iter_mut().zip(&passed) {
            if let Binding::Scalar(lane) = binding {
                *slot = lane.number.to_slot();
            }
        }
        signature.bind(&mut slots, &Passed(&passed), sizes)?;

        let ids = func.params.iter().map(|param| match param {
            Param::Scalar(var) => var.id(),
            Param::Buffer { buffer, .. } => buffer.id(),
        });
        let caller = std::mem::replace(&mut self.frame, ids.zip(passed).collect());
        func.sizes
            .iter()
            .zip(&slots[func.params.len()..])
            .for_each(|(size, &value)| self.set_index(size, value));

        self.calls += 1;
        let limit = limits::CALL_DEPTH;
        ensure!(
            self.calls <= limit,
            Fault,
            "calls of `{}` are nested more deeply than the limit of {limit}",
            func.name
        );
        let flow = self.scope(&func.body)?;
        self.calls -= 1;
        self.frame = caller;
        Ok(match flow {
            Flow::Return(value) => value,
            Flow::Next => None,
        })
    }

    pub fn set_index(&mut self, var: &Var, value: i64) {
        self.frame
            .insert(var.id(), Binding::Scalar(Number::from(value).into()));
    }

    /// Makes a call, whose result has type `ty`.
    pub fn call(&mut self, Call { callee, args }: &Call, ty: Scalar) -> Result<Lane> {
        let nothing = Lane::from(Number::from(false));
        let func = match callee {
            Callee::Func(name) => self.module.func(name)?,
            Callee::Builtin(Builtin::Undef) => return Ok(self.memory.unspecified("undef()", ty)),
            Callee::Builtin(Builtin::Assume | Builtin::Prefetch | Builtin::Barrier) => {
                return Ok(nothing);
            }
            Callee::Compress => bail!(Invalid, "`compress` gives a vector"),
            Callee::Gpu(op) => bail!(Compile, "`{op}` runs only on a GPU"),
            Callee::Extern(name) => bail!(
                Compile,
                "the external function `{name}` cannot be checked, so it cannot be run"
            ),
        };
        ensure!(
            func.type_params.is_empty(),
            Invalid,
            "`{}` has type parameters that are not bound",
            func.name
        );
        let passed = func
            .params
            .iter()
            .zip(args)
            .map(|(param, arg)| match (param, arg) {
                (Param::Buffer { buffer, .. }, Arg::Buffer(region)) => {
                    Ok(Binding::View(self.cut(buffer, region)?.into()))
                }
                (Param::Scalar(var), Arg::Value(value)) => {
                    self.binding(value, var.kind() == VarKind::Index)
                }
                _ => bail!(
                    Invalid,
                    "argument `{}` of `{}` has the wrong kind",
                    param.name(),
                    func.name
                ),
            });
        let passed = passed.collect::<Result<_>>()?;
        Ok(self.enter(func, passed, &[])?.unwrap_or(nothing))
    }
}
