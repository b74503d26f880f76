//! The intrinsics that `tensorize` knows by name.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock, PoisonError, RwLock};

use super::equivalence::check_equivalent;
use crate::ext::*;
use crate::ir::{Module, Param, PrimFunc, holds_return, structural_equal, verify};
use crate::{Result, ensure, error, syntax};

/// The descriptions of the intrinsics that lowering provides for CPUs.
const DOT_PRODUCTS: &[(&str, &str)] = &[
    (
        "dot_u8_i8_16x4",
        "fn dot(a: &Buffer<u8, 4>, b: &Buffer<i8, 16, 4>, c: &mut Buffer<i32, 16>) {
            for i in 0..16 { for k in 0..4 { c[i] += (a[k] as i32) * (b[[i, k]] as i32); } }
        }",
    ),
    (
        "dot_bf16_16x2",
        "fn dot(a: &Buffer<bf16, 2>, b: &Buffer<bf16, 16, 2>, c: &mut Buffer<f32, 16>) {
            for i in 0..16 { for k in 0..2 { c[i] += (a[k] as f32) * (b[[i, k]] as f32); } }
        }",
    ),
];

/// The name and the description of each built-in intrinsic.
static BUILT_IN: LazyLock<Vec<(String, String)>> = LazyLock::new(|| {
    let owned = |&(name, text): &(&str, &str)| (name.into(), text.into());
    let for_cpus = DOT_PRODUCTS.iter().map(owned);
    for_cpus.chain(crate::tensor_cores::intrinsics()).collect()
});

static REGISTERED: RwLock<BTreeMap<String, TensorIntrinsic>> = RwLock::new(BTreeMap::new());

/// A computation on small tiles, which [`Schedule::tensorize`](crate::schedule::Schedule::tensorize)
/// finds in a block and does another way. Traces refer to it by name.
///
/// ```
/// # use tir_core as tir;
/// use tir::schedule::TensorIntrinsic;
/// use tir::syntax::parse;
///
/// let module = parse(
///     "fn description(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 4>) {
///         for i in 0..4 { y[i] = x[i] * x[i]; }
///     }
///     fn vector(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 4>) {
///         let lanes = x[ramp(0, 1, 4)];
///         y[ramp(0, 1, 4)] = lanes * lanes;
///     }
///     fn wrong(x: &Buffer<f32, 4>, y: &mut Buffer<f32, 4>) {
///         for i in 0..4 { y[i] = x[i] * x[0]; }
///     }",
/// )?;
/// let description = module.func("description")?;
/// TensorIntrinsic::register("square_4", description, module.func("vector")?)?;
/// assert!(TensorIntrinsic::register("wrong", description, module.func("wrong")?).is_err());
/// # Ok::<(), tir::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct TensorIntrinsic(Arc<(PrimFunc, Option<PrimFunc>)>);

impl TensorIntrinsic {
    /// Makes `implementation` available under `name`, in every schedule of this process, once it is
    /// proved to compute what `description` does for all inputs.
    ///
    /// Both take the same buffers, of constant shapes. The proof runs them on symbols, so their loops,
    /// branches and indices must not depend on data, and they must use the same operations on it,
    /// apart from vectors, temporaries, fused multiply-adds and the order of sums, minima and maxima.
    /// A name can be registered again only with the same functions.
    pub fn register(name: &str, description: &PrimFunc, implementation: &PrimFunc) -> Result<()> {
        check_signatures(description, implementation)
            .and_then(|()| check_equivalent(description, implementation))
            .map_err(|error| error.context(format_args!("cannot register `{name}`")))?;
        Self::insert(name, description, implementation)
    }

    /// [`register`](Self::register) with no proof, so **the result changes** wherever the two differ,
    /// as with an approximation. Memory stays safe: the implementation is checked like any kernel.
    pub fn unsafe_register(
        name: &str,
        description: &PrimFunc,
        implementation: &PrimFunc,
    ) -> Result<()> {
        check_signatures(description, implementation)
            .map_err(|error| error.context(format_args!("cannot register `{name}`")))?;
        Self::insert(name, description, implementation)
    }

    /// The intrinsic called `name`, built in or registered.
    pub fn get(name: &str) -> Result<Self> {
        if let Some((_, text)) = BUILT_IN.iter().find(|(known, _)| *known == name) {
            return Ok(Self(Arc::new((
                syntax::parse(text)?.entry()?.clone(),
                None,
            ))));
        }
        let found = REGISTERED
            .read()
            .unwrap_or_else(PoisonError::into_inner)
            .get(name)
            .cloned();
        found.ok_or_else(|| {
            error!(Schedule, "there is no intrinsic `{name}`").with_help(format!(
                "register it, or use one of {}",
                Self::names().join(", ")
            ))
        })
    }

    /// The names of the built-in intrinsics, and then of the registered ones.
    pub fn names() -> Vec<String> {
        let registered = REGISTERED.read().unwrap_or_else(PoisonError::into_inner);
        BUILT_IN
            .iter()
            .map(|(name, _)| name.clone())
            .chain(registered.keys().cloned())
            .collect()
    }

    /// What it computes, as plain loops.
    pub fn description(&self) -> &PrimFunc {
        &self.0.0
    }

    /// How it does so. A built-in intrinsic has none, since it is an instruction.
    pub fn implementation(&self) -> Option<&PrimFunc> {
        self.0.1.as_ref()
    }

    fn insert(name: &str, description: &PrimFunc, implementation: &PrimFunc) -> Result<()> {
        let taken = || {
            error!(Schedule, "another intrinsic is called `{name}`")
                .with_help("choose another name")
        };
        if BUILT_IN.iter().any(|(known, _)| *known == name) {
            return Err(taken());
        }
        let mut registered = REGISTERED.write().unwrap_or_else(PoisonError::into_inner);
        let new = || {
            Self(Arc::new((
                description.clone(),
                Some(implementation.clone()),
            )))
        };
        let entry = registered.entry(name.into()).or_insert_with(new);
        let is_same = structural_equal(entry.description(), description).is_ok()
            && entry
                .implementation()
                .is_some_and(|known| structural_equal(known, implementation).is_ok());
        if is_same { Ok(()) } else { Err(taken()) }
    }
}

fn check_signatures(description: &PrimFunc, implementation: &PrimFunc) -> Result<()> {
    let signature = |func: &PrimFunc| {
        verify(&Module::from(func))?;
        ensure!(
            !holds_return(&func.body) && func.type_params.is_empty(),
            Schedule,
            "`{}` has a `return` or a type parameter",
            func.name
        );
        let operand = |param: &Param| {
            let buffer = param.as_buffer()?;
            Some((
                buffer.const_shape()?,
                buffer.elem,
                buffer.scope,
                param.is_output(),
            ))
        };
        let operands: Option<Vec<_>> = func.params.iter().map(operand).collect();
        operands.ok_or_else(|| {
            error!(
                Schedule,
                "`{}` must take only buffers of constant shapes", func.name
            )
        })
    };
    let is_same = signature(description)? == signature(implementation)?;
    ensure!(
        is_same,
        Schedule,
        "the two functions differ in the shapes, types, scopes or mutability of their buffers"
    );
    Ok(())
}
