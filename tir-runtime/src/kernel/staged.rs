//! Calls of a function in two parts: the preparations of its constants, which run once, and the rest.
//!
//! An ordinary array in a constant's place is prepared at each call. If a preparation fails, the call runs
//! the function whole, and so gives the very error that it would have given with no constants.

use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};

use smallvec::SmallVec;
use tir_core::Result;
use tir_core::constants::{Hoisted, Preparation};
use tir_core::ext::*;
use tir_core::ir::{Module, Number, Param};

use super::{Dense, Kernel, Slots};
use crate::prepared::{Form, Keeper, Key, Recipe};
use crate::{Argument, Target};

pub(super) struct Staged {
    preparers: Vec<Preparer>,
    /// It takes the outputs of the preparations after the function's own arguments.
    pub rest: Kernel,
    module: Module,
    whole: OnceLock<Kernel>,
}

/// One preparation, as one kernel calls it.
struct Preparer {
    recipe: Arc<Recipe>,
    /// The slots of its sizes, and the positions of its constants.
    sizes: Vec<usize>,
    constants: Vec<usize>,
    /// If another kernel has compiled the recipe, this one does only when a constant lacks its form.
    kernel: OnceLock<Option<Kernel>>,
}

impl Staged {
    /// `hoisted` is the function `entry` of `module`.
    pub fn new(module: &Module, entry: &str, hoisted: Hoisted, target: Target) -> Result<Self> {
        let preparers = (hoisted.preparations.into_iter()).map(|it| Preparer::new(it, target));
        Ok(Self {
            preparers: preparers.collect::<Result<_>>()?,
            rest: Kernel::build_whole(hoisted.rest, entry, target)?,
            module: module.clone(),
            whole: OnceLock::new(),
        })
    }

    /// # Safety
    /// `args` have been checked against the function, gave these `slots`, and are `all_dense` or not.
    pub unsafe fn call(
        &self,
        args: &mut [Argument],
        slots: &mut Slots,
        all_dense: bool,
    ) -> Result<Option<Number>> {
        let target = self.rest.target();
        let forms = (self.preparers.iter()).map(|it| it.form(args, slots, target));
        let Some(forms) = forms.collect::<Option<SmallVec<[_; 4]>>>() else {
            return self.whole()?.dispatch(args);
        };
        let prepared = || forms.iter().flat_map(|form| form.iter());
        let params = self.rest.func().params.len() - prepared().count();
        if all_dense && let Some(code) = &self.rest.0.code {
            slots.insert_many(params, prepared().map(Dense::slot));
            slots.extend(prepared().flat_map(Dense::strides));
            // SAFETY: the caller vouches for its slots. Each of the others is a dense array that the code only
            // reads, whose shape came from an equal declaration under the same sizes.
            return unsafe { self.rest.run(&**code, slots) };
        }
        let (own, sizes) = args.split_at_mut(params);
        let mut all = Vec::from_iter(own.iter_mut().map(Argument::reborrow));
        all.extend(prepared().map(Dense::input));
        all.extend(sizes.iter_mut().map(Argument::reborrow));
        self.rest.dispatch(&mut all)
    }

    fn whole(&self) -> Result<&Kernel> {
        if let Some(whole) = self.whole.get() {
            return Ok(whole);
        }
        let (entry, target) = (&self.rest.func().name, self.rest.target());
        let whole = Kernel::build_whole(self.module.clone(), entry, target)?;
        Ok(self.whole.get_or_init(|| whole))
    }
}

impl Preparer {
    fn new(preparation: Preparation, target: Target) -> Result<Self> {
        let recipe = Recipe::shared(preparation.func, target);
        let kernel = match recipe.has_compiled.load(Ordering::Relaxed) {
            true => OnceLock::new(),
            false => Some(Kernel::compile(&recipe.func, target)?).into(),
        };
        recipe.has_compiled.store(true, Ordering::Relaxed);
        Ok(Self {
            recipe,
            sizes: preparation.sizes,
            constants: preparation.constants,
            kernel,
        })
    }

    /// Its outputs for `args`, unless it fails.
    fn form(&self, args: &[Argument], slots: &Slots, target: Target) -> Form {
        let (mut key, mut keepers) = (Key::new(), SmallVec::<[_; 4]>::new());
        key.push(self.recipe.identity);
        key.extend(self.sizes.iter().map(|&slot| slots[slot]));
        for &at in &self.constants {
            let Some((keeper, array)) = args[at].keeper.zip(args[at].as_array()) else {
                return self.prepare(args, slots, target);
            };
            // The fields of structs are different arrays in one constant.
            key.extend([keeper.identity, slots[at]]);
            key.extend(array.axes.iter().flat_map(|axis| [axis.len, axis.stride]));
            keepers.push(keeper);
        }
        Keeper::form(&keepers, &key, || self.prepare(args, slots, target))
    }

    #[cold]
    fn prepare(&self, args: &[Argument], slots: &Slots, target: Target) -> Form {
        let func = &self.recipe.func;
        let kernel = (self.kernel).get_or_init(|| Kernel::compile(func, target).ok());
        let vars = func.params.iter().filter_map(Param::as_scalar).cloned();
        let sizes = Vec::from_iter(vars.zip(self.sizes.iter().map(|&slot| slots[slot])));
        let outputs = (func.buffers().skip(self.constants.len()))
            .map(|buffer| Dense::zeros(buffer.elem, buffer.shape_for(&sizes)?));
        let mut outputs = outputs.collect::<Result<Vec<_>>>().ok()?;

        let numbers =
            (sizes.iter()).map(|(var, size)| Number::from_int((*size).into(), var.dtype().scalar));
        let mut all = Vec::from_iter(numbers.map(Argument::scalar));
        all.extend(self.constants.iter().filter_map(|&at| args[at].to_input()));
        all.extend(outputs.iter_mut().map(Dense::argument));
        kernel.as_ref()?.call(&mut all).ok()?;
        drop(all);
        Some(outputs.into())
    }
}
