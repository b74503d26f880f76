//! Calls of compiled kernels.

use tir_core::Result;
use tir_core::interp::Value;
use tir_core::ir::{Param, Scalar};
use tir_runtime::{Argument, Element, Kernel, Target, View, ViewMut};

use crate::call::sizes_of;
use crate::{Fenced, Layout, Outcome, Sizes};

/// Those of `targets` that this machine can run. It says which it skips.
pub fn available(targets: impl IntoIterator<Item = Target>) -> Vec<Target> {
    let runs = |target: &Target| {
        let answer = target.check_available();
        answer.inspect_err(|why| println!("skipped: {why}")).is_ok()
    };
    targets.into_iter().filter(runs).collect()
}

/// Calls `kernel` on copies of `args` that lie against guard pages.
///
/// Arrays of the types and ranks that `viewer` lacks are dense in every layout.
pub fn run(kernel: &Kernel, args: &[Value], sizes: &Sizes, layout: Layout) -> Result<Outcome> {
    let mut fenced = Vec::new();
    for (at, array) in args.iter().filter_map(Value::as_array).enumerate() {
        let view = viewer(array.elem(), array.shape().len()).filter(|_| layout != Layout::Dense);
        let layout = match layout {
            _ if view.is_none() => Layout::Dense,
            Layout::Drawn(Some(seed), edge) => Layout::Drawn(Some(seed ^ at as u64), edge),
            other => other,
        };
        fenced.push((Fenced::new(array, layout), view.unwrap_or(dense)));
    }
    let mut arrays = fenced.iter_mut();
    let passed = args.iter().zip(&kernel.func().params).map(|(arg, param)| {
        if let Value::Scalar(number) = arg {
            return Argument::scalar(*number);
        }
        let (array, view) = arrays.next().unwrap();
        view(array, matches!(param, Param::Buffer { mutable: false, .. }))
    });
    let sizes = sizes_of(kernel.func(), sizes).into_iter();
    let sizes = sizes.map(|(name, size)| Argument::size(name, size));
    let result = kernel.call(&mut passed.chain(sizes).collect::<Vec<_>>())?;

    let mut arrays = fenced.into_iter().map(|(array, _)| array.into_array());
    let after = args.iter().map(|arg| match arg {
        Value::Array(_) => arrays.next().unwrap().map(Value::from),
        scalar => Ok(scalar.clone()),
    });
    Ok((after.collect::<Result<_>>()?, result))
}

/// Lends an array to a kernel, which may only read it if the flag is set.
type Viewer = for<'a> fn(&'a mut Fenced, bool) -> Argument<'a>;

fn viewer(elem: Scalar, rank: usize) -> Option<Viewer> {
    fn ranks<T: Element + bytemuck::Pod>() -> [Viewer; 3] {
        [strided::<T, 1>, strided::<T, 2>, strided::<T, 3>]
    }
    let viewers = match elem {
        Scalar::U8 => ranks::<u8>(),
        Scalar::I16 => ranks::<i16>(),
        Scalar::I32 => ranks::<i32>(),
        Scalar::I64 => ranks::<i64>(),
        Scalar::F32 => ranks::<f32>(),
        Scalar::F64 => ranks::<f64>(),
        _ => return None,
    };
    viewers.get(rank.checked_sub(1)?).copied()
}

fn dense<'a>(array: &'a mut Fenced, is_input: bool) -> Argument<'a> {
    let (elem, shape) = (array.original.elem(), array.original.shape());
    match is_input {
        true => Argument::bytes(array.pages.bytes(), elem, shape),
        false => Argument::bytes_mut(array.pages.bytes(), elem, shape),
    }
}

fn strided<'a, T: Element + bytemuck::Pod, const RANK: usize>(
    array: &'a mut Fenced,
    is_input: bool,
) -> Argument<'a> {
    let shape: [usize; RANK] = array.original.shape().try_into().unwrap();
    let strides = array.strides[..].try_into().unwrap();
    let data: &mut [T] = bytemuck::cast_slice_mut(array.pages.bytes());
    match is_input {
        true => View::strided(data, shape, strides).into(),
        false => ViewMut::strided(data, shape, strides).into(),
    }
}
