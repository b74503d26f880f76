//! One function with its element types bound, and its code for each pattern of calls.

use std::sync::{Mutex, OnceLock, PoisonError};

use tir_core::auto::{Choices, typical_size_key};
use tir_core::ir::{Module, Number, Var, verify};
use tir_core::schedule::Schedule;
use tir_core::{ErrorKind, Result, internal};

use super::chain::Chain;
use super::fixing::{Fixable, with_integers_fixed, with_sizes_fixed};
use super::pattern::{Pattern, Rule};
use super::recorded::Recorded;
use crate::kernel::{Checker, Slots};
use crate::{Argument, Kernel, Target};

/// Calls on fewer elements are over before another thread could join them.
const BRIEF_ELEMENTS: usize = 2048;

pub(super) struct Instance {
    plain: Schedule,
    checker: Checker,
    fixable: Fixable,
    variants: Chain<Variant>,
    recorded: Recorded,
}

struct Variant {
    pattern: Pattern,
    has_open_sizes: bool,
    /// By whether the arrays are dense, and whether the call is brief.
    code: [[Code; 2]; 2],
}

#[derive(Default)]
struct Code {
    compiled: OnceLock<Result<Kernel>>,
    compiling: Mutex<()>,
}

impl Instance {
    pub fn new(module: &Module, name: &str) -> Result<Self> {
        verify(module)?;
        let mut plain = Schedule::new(module);
        plain.work_on(name)?;
        Ok(Self {
            checker: Checker::new(plain.func()?),
            fixable: Fixable::of(module, plain.func()?),
            plain,
            variants: Chain::new(),
            recorded: Recorded::default(),
        })
    }

    #[inline]
    pub fn call(&'static self, args: &mut [Argument]) -> Result<Option<Number>> {
        let mut slots = Slots::new();
        let dense = self.checker.check(args, &mut slots)?;
        if dense && let Some(kernel) = self.recorded.kernel_for(&self.plain, args) {
            return kernel.call(args);
        }
        let values = || self.fixable.all().map(|&(_, slot)| slots[slot]);
        let variant = self.variants.find_or_add(
            |variant| variant.pattern.matches(values()),
            || self.next_variant(values().collect()),
        );
        // With its sizes fixed, the schedule sees for itself that a call is brief.
        let brief = variant.has_open_sizes && is_brief(args);
        let code = &variant.code[usize::from(dense)][usize::from(brief)];
        let kernel = code.get_or_compile(|| {
            let target = Target::host();
            let target = if brief {
                target.with_threads(1)
            } else {
                target
            };
            self.compile(&variant.pattern.rules, dense, target)
        });
        kernel?.call(args)
    }

    #[cold]
    fn next_variant(&self, call: Vec<i64>) -> Variant {
        let earlier: Vec<_> = self.variants.iter().map(|known| &known.pattern).collect();
        let sizes = self.fixable.sizes.len();
        let pattern = Pattern::after(&earlier, &call, sizes);
        Variant {
            has_open_sizes: (pattern.rules[..sizes].iter()).any(|rule| rule.fixed().is_none()),
            pattern,
            code: Default::default(),
        }
    }

    #[cold]
    fn compile(&self, rules: &[Rule], dense: bool, target: Target) -> Result<Kernel> {
        let ruled = || self.fixable.all().map(|(var, _)| var).zip(rules);
        let value = |var: &Var| ruled().find(|(other, _)| *other == var)?.1.fixed();

        let (mut module, name) = (self.plain.module().clone(), &self.checker.func.name);
        for func in module.funcs.iter_mut().filter(|func| func.name == *name) {
            let typical = ruled()
                .filter_map(|(size, rule)| Some((typical_size_key(size), rule.typical()?.into())));
            func.attrs.extend(typical);
        }
        let mut open = Schedule::new(module);
        open.work_on(name)?;
        let fixed = with_integers_fixed(&with_sizes_fixed(&open, &self.fixable, value), value);

        compile_automatically(&fixed, dense, target).or_else(|cause| {
            // With constants, lowering can refuse what is otherwise an error only if it is reached.
            match cause.kind() != ErrorKind::Environment && !fixed.trace().is_empty() {
                true => compile_automatically(&open, dense, target),
                false => Err(cause),
            }
        })
    }

    #[cfg(test)]
    pub fn compilations(&self) -> usize {
        let all = (self.variants.iter()).flat_map(|variant| variant.code.as_flattened());
        all.filter(|code| code.compiled.get().is_some()).count()
    }
}

impl Code {
    #[inline]
    fn get_or_compile(&self, compile: impl FnOnce() -> Result<Kernel>) -> Result<&Kernel> {
        if let Some(Ok(kernel)) = self.compiled.get() {
            return Ok(kernel);
        }
        let _turn = (self.compiling.lock()).unwrap_or_else(PoisonError::into_inner);
        let compiled = match self.compiled.get() {
            Some(compiled) => compiled,
            None => match compile() {
                // A shortage may pass, unlike a fault in the program.
                Err(error) if error.kind() == ErrorKind::Environment => return Err(error),
                compiled => self.compiled.get_or_init(|| compiled),
            },
        };
        compiled.as_ref().map_err(Clone::clone)
    }
}

fn is_brief(args: &[Argument]) -> bool {
    let arrays = args.iter().filter_map(Argument::as_array);
    arrays.map(|array| array.len()).sum::<usize>() < BRIEF_ELEMENTS
}

fn compile_automatically(plain: &Schedule, dense: bool, target: Target) -> Result<Kernel> {
    let mut scheduled = plain.clone();
    tir_core::auto::schedule_with(
        &mut scheduled,
        &target.machine(),
        dense,
        &mut Choices::default(),
    )?;
    Kernel::compile(&scheduled, target).or_else(|cause| {
        if cause.kind() == ErrorKind::Environment {
            return Err(cause);
        }
        let kernel = Kernel::compile(plain, target)?;
        let name = &kernel.func().name;
        internal::report(
            format_args!("`{name}` runs unscheduled, as its automatic schedule does not compile"),
            cause,
        );
        Ok(kernel)
    })
}
