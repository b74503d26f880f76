//! The order of the passes.

use rustc_hash::FxHashSet;

use super::flatten::flatten;
use super::notes::Notes;
use super::remaining::vectorize_remaining;
use super::sums::Reach;
use super::{Layout, Lowered, Options, cuda, explain, loops, math, prepare, safety, sums, vector};
use crate::ext::*;
use crate::ir::keys::{BLOCKED_SUMS, REMAINING_LOOPS, STRICT};
use crate::ir::{LoopKind, Module, PrimFunc, Stmt, verify};
use crate::simplify::simplify;
use crate::{Device, Machine, Result, bail, blocks, ensure, inline};

/// Lowers the function called `entry`, and those that it calls.
///
/// ```
/// use tir_core::lower::{Options, lower};
/// use tir_core::{Machine, syntax};
///
/// let module = syntax::parse(
///     "fn double<N>(x: &mut Buffer<f32, N>) { #[vectorize] for i in 0..N { x[i] *= 2.0; } }",
/// )?;
/// let lowered = lower(&module, "double", &Options::new(Machine::cpu(32)))?;
/// assert_eq!((lowered.notes[0].lanes, lowered.notes[0].checks), (8, 0));
/// # Ok::<(), tir_core::Error>(())
/// ```
pub fn lower(module: &Module, entry: &str, options: &Options) -> Result<Lowered> {
    verify(module)?;
    check_entry(module.func(entry)?, module)?;
    let module = inline::pass_flags_down(module, &[STRICT, BLOCKED_SUMS, REMAINING_LOOPS]);
    let module = match options.machine.device {
        Device::Cuda => inline::inline_all_calls(&module)?,
        _ => inline::inline_calls(&module)?,
    };
    let (module, is_recursive) = prepare_reachable(&module, entry, &options.machine)?;
    let callees = &module.funcs[usize::from(!is_recursive)..];
    let callees_are_serial = !callees.iter().any(|func| func.body.any(is_concurrent));

    let mut notes = Notes {
        all: Vec::new(),
        explains: options.explains,
    };
    let mut candidates = Vec::new();
    let lowered = module.try_map(|func| {
        let any_layout = vec![Layout::Strided; func.buffers().count()];
        let is_called = is_recursive || func.name != entry;
        let layouts = if is_called {
            &any_layout
        } else {
            &options.layouts
        };
        let func = prepare::pass_sizes(func, &module)?;
        let mut machine = options.machine;
        if options.strict || func.is_strict() {
            // The dot product rounds in its own way too.
            (machine.fma, machine.dot_bf16) = (false, false);
        }
        match machine.device {
            Device::Cuda => for_gpu(&func, layouts, &module, &machine),
            Device::Cpu => {
                let func = fused(&func, &machine);
                let func = safety::settle_loop_kinds(&func, callees_are_serial, &mut notes);
                let lowered = for_cpu(&func, layouts, &module, &machine, &mut notes)?;
                if options.explains {
                    candidates.extend(explain::serial_loops(&func, &machine));
                    candidates.extend(explain::uneven_accesses(&lowered));
                }
                Ok(lowered)
            }
        }
    })?;
    Ok(Lowered {
        module: lowered,
        notes: notes.all,
        candidates,
    })
}

fn prepare(func: &PrimFunc, machine: &Machine) -> Result<PrimFunc> {
    let func = prepare::share_repeated(func);
    let func = blocks::lower_blocks(&func)?;
    let func = prepare::guard_failing_arms(&func);
    let func = prepare::resolve_handles(&func)?;
    let func = prepare::scalarize(&func)?;
    let func = prepare::widen(&func);
    let func = match machine.device {
        Device::Cuda => cuda::map_to_threads(&func, machine)?,
        Device::Cpu => loops::apply_block_hints(&func),
    };
    let func = simplify(&func)?;
    Ok(prepare::untangle(&func))
}

fn for_cpu(
    func: &PrimFunc,
    layouts: &[Layout],
    module: &Module,
    machine: &Machine,
    notes: &mut Notes,
) -> Result<PrimFunc> {
    loops::check_marked_copies(func)?;
    let func = loops::split_at_borders(func, machine);
    let func = vectorize_remaining(&func, layouts, machine, notes);
    let func = loops::fill_gaps(&func, machine);
    let func = loops::stream_stores(&func);

    let func = safety::insert_checks(&func);
    let func = safety::hoist_checks(&func, false);
    let func = safety::pretest_checks(&func);
    notes.count_checks(&func.body);
    let func = loops::skip_idle_nests(&func);

    // From here on, each pass must keep accesses valid by itself.
    let func = vector::strip_mine(&func, machine);
    let func = loops::mark_unrolled(&func, machine);
    let func = loops::peel_ends(&func);
    let func = sums::sum_in_blocks(&func, machine, Reach::InMemory);
    let func = loops::accumulate_locally(&func, machine);
    let func = loops::drop_harmless_guards(&func);
    let func = loops::lift_guards(&func);
    let func = loops::version_tiles(&func);
    let func = loops::lift_guards(&func);
    let func = loops::choose_eagerly(&func);
    let func = loops::load_early(&func, machine);
    // After the last pass that makes up index arithmetic which could overflow.
    let func = safety::exclude_overflow(&func)?;
    let func = sums::sum_in_blocks(&func, machine, Reach::All);

    let func = flatten(&func, layouts, module);
    let func = vector::vectorize(&func, machine, notes);
    let func = loops::branch_on_records(&func);
    let func = math::simplify_extrema(&func);
    let func = math::expand_math(&func, machine.fma);
    let func = loops::unroll(&func)?;
    let func = vector::stage_transposed_loads(&func);
    let func = loops::prefetch(&func);
    Ok(loops::stop_when_idle(&func))
}

fn for_gpu(
    func: &PrimFunc,
    layouts: &[Layout],
    module: &Module,
    machine: &Machine,
) -> Result<PrimFunc> {
    let func = safety::insert_checks(func);
    let func = safety::hoist_checks(&func, true);
    // From here on, each pass must keep accesses valid by itself.
    let func = cuda::bind_remaining(&func, machine);
    let func = fused(&func, machine);
    let func = safety::exclude_overflow(&func)?;
    let func = sums::sum_in_blocks(&func, machine, Reach::All);
    Ok(flatten(&func, layouts, module))
}

fn fused(func: &PrimFunc, machine: &Machine) -> PrimFunc {
    match machine.fma {
        true => sums::fuse_products(func),
        false => func.clone(),
    }
}

fn check_entry(entry: &PrimFunc, module: &Module) -> Result<()> {
    let name = &entry.name;
    let is_generic = module.is_open(entry);
    ensure!(
        !is_generic,
        Invalid,
        "`{name}` has type parameters or constants that are not bound"
    );
    if let Some(handle) = entry
        .params
        .iter()
        .find(|param| prepare::is_handle_param(param))
    {
        bail!(
            Compile,
            "`{name}` takes the pointer `{}`, whose extent cannot be checked",
            handle.name()
        );
    }
    Ok(())
}

/// Prepares the entry and then the functions that it reaches, and says whether it reaches itself.
fn prepare_reachable(module: &Module, entry: &str, machine: &Machine) -> Result<(Module, bool)> {
    let mut funcs = vec![prepare(module.func(entry)?, machine)?];
    let (mut called, mut next) = (FxHashSet::default(), 0);
    while let Some(caller) = funcs.get(next).cloned() {
        for name in prepare::callees(&caller.body)? {
            if called.insert(name.to_owned()) && name != entry {
                funcs.push(prepare(module.func(name)?, machine)?);
            }
        }
        next += 1;
    }
    Ok((Module::new(funcs), called.contains(entry)))
}

fn is_concurrent(stmt: &Stmt) -> bool {
    stmt.as_loop()
        .is_some_and(|inner| matches!(inner.kind, LoopKind::Parallel | LoopKind::Bound(_)))
}
