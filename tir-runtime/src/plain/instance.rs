//! One function with its element types bound, and its code for each pattern of calls.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use tir_core::auto::{Choices, typical_size_key};
use tir_core::ir::{Expr, Module, Number, Var, evaluate_index, verify};
use tir_core::schedule::Schedule;
use tir_core::{Device, ErrorKind, Result, internal};

use super::chain::Chain;
use super::fixing::{
    Fixable, constants, mark_constants, with_counts, with_integers_fixed, with_sizes_fixed,
};
use super::installed::Installed;
use super::pattern::{Pattern, Rule};
use super::recorded::Recorded;
use crate::args::{List, Ranges, Returned, declared_words};
use crate::kernel::{Checker, Shortcut, Slots};
use crate::{Argument, Kernel, Target};

/// Calls on fewer elements are over before another thread could join them.
pub(super) const BRIEF_ELEMENTS: usize = 2048;

/// About as many as the shapes that a function fixes before its sizes are seen to vary.
const BUCKETS: usize = 16;

pub(super) struct Instance {
    plain: Schedule,
    checker: Checker,
    fixable: Fixable,
    variants: Chain<Arc<Variant>>,
    /// By [`bucket`], the variants that a call with so many elements may match, in the same order.
    buckets: [Chain<Arc<Variant>>; BUCKETS],
    recorded: Recorded,
}

struct Variant {
    pattern: Pattern,
    /// The pattern in terms of the words of a call, if they can tell it.
    ranges: Option<Ranges>,
    has_open_sizes: bool,
    for_targets: Chain<ForTarget>,
}

struct ForTarget {
    installed: Installed,
    code: Codes,
    /// By the positions of the arguments that are constants.
    with_constants: Chain<(Vec<usize>, Codes)>,
    /// Into the dense code, for the calls that the variant's ranges admit.
    shortcuts: [OnceLock<Shortcut>; 2],
}

/// By whether the arrays are dense, and whether the call is brief.
type Codes = [[Code; 2]; 2];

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
            buckets: [const { Chain::new() }; BUCKETS],
            recorded: Recorded::default(),
        })
    }

    /// Runs what [`Instance::kernel_for`] would give, if that has a shortcut for `args`.
    #[inline(always)]
    pub fn call_directly<R: Returned, const ROOM: usize>(
        &self,
        args: &mut impl List,
    ) -> Option<Result<R>> {
        if !self.recorded.has_none() {
            return None;
        }
        let (installed, elements) = (Installed::now(), args.elements());
        let mut rest = &self.buckets[bucket(elements)];
        loop {
            let (variant, next) = rest.split_first()?;
            let brief = variant.has_open_sizes & (elements < BRIEF_ELEMENTS);
            if let Some(own) = variant.for_targets.find(|it| it.installed == installed)
                && let Some(shortcut) = own.shortcuts[usize::from(brief)].get()
                && let Some(result) = shortcut.call::<R, ROOM>(args)
            {
                return Some(result);
            }
            // A later variant must not take a call that is this one's.
            if variant.ranges.as_ref()?.admit(args) {
                return None;
            }
            rest = next;
        }
    }

    /// The kernel that runs a call with `args`, which is compiled now if need be.
    #[inline]
    pub fn kernel_for(&'static self, args: &[Argument]) -> Result<Cow<'static, Kernel>> {
        #[cfg(feature = "cuda")]
        if args.iter().any(Argument::is_on_device) {
            let call = crate::cuda::OnDevice::new(&self.checker.func, args)?;
            let target = call
                .target()?
                .with_strict_math(Installed::now().target().strict);
            // SAFETY: choosing code looks only at the arrays' shapes.
            return self.kernel_on(Installed::of(target), unsafe { call.described() });
        }
        self.kernel_on(Installed::now(), args)
    }

    #[inline]
    fn kernel_on(
        &'static self,
        installed: Installed,
        args: &[Argument],
    ) -> Result<Cow<'static, Kernel>> {
        let mut slots = Slots::new();
        let dense = self.checker.check(args, &mut slots)?;
        if dense && let Some(kernel) = self.recorded.kernel_for(&self.plain, args, installed) {
            return Ok(Cow::Owned(kernel));
        }
        let values = || self.fixable.all().map(|&(_, slot)| slots[slot]);
        let variant = self.variants.find_or_add(
            |variant| variant.pattern.matches(values()),
            || self.next_variant(values().collect(), elements(args)),
        );
        // With its sizes fixed, the schedule sees for itself that a call is brief.
        let brief = variant.has_open_sizes && elements(args) < BRIEF_ELEMENTS;
        let own = variant.for_targets.find_or_add(
            |it| it.installed == installed,
            || ForTarget {
                installed,
                code: Default::default(),
                with_constants: Chain::new(),
                shortcuts: Default::default(),
            },
        );
        let has_constants = constants(args).next().is_some();
        let code = if has_constants {
            let suits = |(known, _): &(Vec<usize>, _)| known.iter().copied().eq(constants(args));
            let new = || (constants(args).collect(), Codes::default());
            &own.with_constants.find_or_add(suits, new).1
        } else {
            &own.code
        };
        let kernel = code[usize::from(dense)][usize::from(brief)].get_or_compile(|| {
            let target = installed.target();
            let target = if brief {
                target.with_threads(1)
            } else {
                target
            };
            let kernel = self.compile(&variant.pattern.rules, args, dense, target)?;
            let is_direct = dense && !has_constants && target.machine().device == Device::Cpu;
            let ranges = variant.ranges.as_ref().filter(|_| is_direct);
            if let Some(shortcut) = ranges.and_then(|ranges| Shortcut::new(&kernel, ranges)) {
                own.shortcuts[usize::from(brief)].get_or_init(|| shortcut);
            }
            Ok(kernel)
        });
        kernel.map(Cow::Borrowed)
    }

    /// Only one thread at a time makes a variant, so each bucket keeps their order.
    #[cold]
    fn next_variant(&self, call: Vec<i64>, elements: usize) -> Arc<Variant> {
        let earlier: Vec<_> = self.variants.iter().map(|known| &known.pattern).collect();
        let sizes = self.fixable.sizes.len();
        let pattern = Pattern::after(
            &earlier,
            &call,
            sizes,
            &self.fixable.declared(&self.checker.func),
        );
        let variant = Arc::new(Variant {
            has_open_sizes: (pattern.rules[..sizes].iter()).any(|rule| rule.fixed().is_none()),
            ranges: self.ranges(&pattern.rules),
            pattern,
            for_targets: Chain::new(),
        });
        let has_one_shape = self.fixes_every_shape(&variant.pattern.rules);
        for (at, chain) in self.buckets.iter().enumerate() {
            if !has_one_shape || at == bucket(elements) {
                chain.find_or_add(|known| Arc::ptr_eq(known, &variant), || variant.clone());
            }
        }
        variant
    }

    fn rule(&self, rules: &[Rule], var: &Var) -> Option<Rule> {
        let at = self.fixable.all().position(|(other, _)| other == var)?;
        Some(rules[at])
    }

    /// The value of a dimension, if `rules` fix all that it depends on.
    fn fixed(&self, rules: &[Rule], dim: &Expr) -> Option<i64> {
        let value = |var: &Var| {
            let value = self.rule(rules, var)?.fixed()?;
            Some(Number::from_int(value.into(), var.dtype().scalar))
        };
        evaluate_index(dim, &value).ok()
    }

    fn fixes_every_shape(&self, rules: &[Rule]) -> bool {
        let mut dims = self.checker.func.buffers().flat_map(|buffer| &buffer.shape);
        dims.all(|dim| self.fixed(rules, dim).is_some())
    }

    /// Ranges that admit a valid call, with no empty array, exactly if `rules` do.
    fn ranges(&self, rules: &[Rule]) -> Option<Ranges> {
        let words = declared_words(&self.checker.func.params);
        let rule = |word: &Expr| match word.as_var() {
            Some(var) => self.rule(rules, var),
            None => self.fixed(rules, word).map(Rule::Fixed),
        };
        let ranges = (words.iter()).map(|word| rule(word).unwrap_or(Rule::Any).range());
        // A size that is no word itself is known only if the whole of every shape is.
        let is_word = |(var, _): &(Var, usize)| words.iter().any(|word| word.as_var() == Some(var));
        (self.fixable.all().all(is_word) || self.fixes_every_shape(rules))
            .then(|| Ranges::new(ranges))?
    }

    #[cold]
    fn compile(
        &self,
        rules: &[Rule],
        args: &[Argument],
        dense: bool,
        target: Target,
    ) -> Result<Kernel> {
        let ruled = || self.fixable.all().map(|(var, _)| var).zip(rules);
        let value = |var: &Var| self.rule(rules, var)?.fixed();

        let (mut module, name) = (self.plain.module().clone(), &self.checker.func.name);
        for func in module.funcs.iter_mut().filter(|func| func.name == *name) {
            let typical = ruled()
                .filter_map(|(size, rule)| Some((typical_size_key(size), rule.typical()?.into())));
            func.attrs.extend(typical);
        }
        let mut open = Schedule::new(module);
        open.work_on(name)?;
        mark_constants(&mut open, args)?;
        let is_count = |var: &Var| self.rule(rules, var) == Some(Rule::Count);
        let fixed = with_sizes_fixed(&with_counts(open.clone(), is_count)?, &self.fixable, value);
        let fixed = with_integers_fixed(&fixed, value);

        compile_automatically(&fixed, dense, target).or_else(|cause| {
            // With constants, lowering can refuse what is otherwise an error only if it is reached.
            match cause.kind() != ErrorKind::Environment && rules.iter().any(|&it| it != Rule::Any)
            {
                true => compile_automatically(&open, dense, target),
                false => Err(cause),
            }
        })
    }

    #[cfg(test)]
    pub fn compilations(&self) -> usize {
        let by_target = (self.variants.iter()).flat_map(|variant| variant.for_targets.iter());
        let all = by_target.flat_map(|own| {
            let with_constants = own.with_constants.iter().map(|(_, code)| code);
            with_constants.chain([&own.code]).flatten().flatten()
        });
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

fn elements(args: &[Argument]) -> usize {
    let arrays = args.iter().filter_map(Argument::as_array);
    arrays.map(|array| array.len()).sum()
}

/// Fibonacci hashing, which spreads neighbouring counts and powers of two alike.
#[inline(always)]
fn bucket(elements: usize) -> usize {
    ((elements as u32).wrapping_mul(0x9e37_79b9) >> (32 - BUCKETS.ilog2())) as usize
}

fn compile_automatically(plain: &Schedule, dense: bool, target: Target) -> Result<Kernel> {
    let mut scheduled = plain.clone();
    tir_core::auto::schedule_with(
        &mut scheduled,
        &target.machine(),
        dense,
        &mut Choices::default(),
    )?;
    compile_or_fall_back(&scheduled, plain, target, |cause| {
        let name = plain.func().map_or("", |func| &func.name);
        internal::report(
            format_args!("`{name}` runs unscheduled, as its automatic schedule does not compile"),
            cause,
        );
    })
}

/// `scheduled`, or else `plain`. If only that compiles, the schedule is at fault, and `blame` is told why.
pub(super) fn compile_or_fall_back(
    scheduled: &Schedule,
    plain: &Schedule,
    target: Target,
    blame: impl FnOnce(tir_core::Error),
) -> Result<Kernel> {
    Kernel::compile(scheduled, target).or_else(|cause| match cause.kind() {
        ErrorKind::Environment => Err(cause),
        _ => Kernel::compile(plain, target).inspect(|_| blame(cause)),
    })
}
