//! The CPU back end: from a lowered module to callable code.
//!
//! ```text
//! translate ─ promote ─ ends ─ ranges ─ thread ─ overwritten ─ masked ─ interleave ─ deinterleave ─ records ─ outline
//!   ├─ legalize ─ wide        call-free nests, with AVX2 or NEON
//!   └─ legalize ─ cranelift   everything else
//! ```
//!
//! The tiers use [`passes`] and [`ssa`], and the passes use only [`ssa`] and the names in
//! [`library`]. Neither tier knows the other: [`jit`] links their functions.

mod cranelift;
mod jit;
mod library;
mod passes;
mod remarks;
mod report;
mod ssa;
#[cfg(test)]
mod tests;
mod tier;
mod translate;
mod wide;

use cranelift_codegen::isa::OwnedTargetIsa;
use tir_core::ir::Module;
use tir_core::limits::CALL_DEPTH;
use tir_core::lower::{Lowered, Options, lower};
use tir_core::stack::with_stack;
use tir_core::{Machine, Result, error, internal};

use self::jit::Jit;
pub use self::report::{LoopReport, Report};
use self::ssa::{Call, Function, FunctionId};
pub use self::tier::Tier;
use self::translate::Unit;
use crate::Target;
use crate::abi::{Executable, Sites};
use crate::host::Features;
use crate::target::{Backend, Isa};

pub(crate) fn compile(lowered: &Lowered, target: &Target) -> Result<Box<dyn Executable>> {
    let Build { jit, sites, .. } = Build::new(&lowered.module, &Tiers::of(target)?, false)?;
    Ok(Box::new(jit.finish(sites)?))
}

/// Compiles `entry` for AArch64 and drops the code, so that tests on other machines cover that
/// back end. On AArch64 itself it does nothing. It needs the `arm64` feature of `cranelift-codegen`.
pub fn compile_for_aarch64(module: &Module, entry: &str) -> Result<()> {
    for tiers in Tiers::aarch64()?
        .into_iter()
        .filter(|_| !cfg!(target_arch = "aarch64"))
    {
        let lowered = lower(module, entry, &Options::new(tiers.machine))?;
        Build::new(&lowered.module, &tiers, false)?;
    }
    Ok(())
}

/// The code generators to use.
struct Tiers {
    cranelift: OwnedTargetIsa,
    machine: Machine,
    wide: Option<wide::Compiler>,
}

impl Tiers {
    fn of(target: &Target) -> Result<Self> {
        Ok(Self {
            cranelift: cranelift::host(target.backend == Backend::Cpu(Isa::Baseline))?,
            wide: wide::Compiler::new(target.features()),
            machine: target.machine(),
        })
    }

    /// Those of the oldest Arm cores, and of the newest.
    fn aarch64() -> Result<[Self; 2]> {
        let builder = cranelift_codegen::isa::lookup_by_name("aarch64-unknown-linux-gnu")
            .map_err(|cause| error!(Environment, "cannot generate code for AArch64: {cause}"))?;
        let cranelift = cranelift::configure(builder)?;
        Ok([false, true].map(|is_new| {
            let features = Features {
                dotprod: is_new,
                i8mm: is_new,
                bf16: is_new,
                ..Features::NEON
            };
            Self {
                cranelift: cranelift.clone(),
                machine: features.machine(2),
                wide: wide::Compiler::new(features),
            }
        }))
    }
}

/// A program whose functions are all compiled.
struct Build {
    jit: Jit,
    sites: Sites,
    /// Only if it is being inspected: each function, by its id.
    emitted: Vec<Emitted>,
}

/// A function as a tier compiled it.
struct Emitted {
    unit: Unit,
    code: Code,
}

enum Code {
    Wide(wide::MachineCode),
    /// With why the wide tier refused it, if it did.
    Cranelift(jit::Listing, Option<String>),
}

impl Build {
    /// With `inspect`, it keeps what was emitted, and tir's own tests check its registers.
    fn new(module: &Module, tiers: &Tiers, inspect: bool) -> Result<Self> {
        with_stack(|| {
            let mut sites = Sites::default();
            let units = mid_end(module, tiers, &mut sites)?;
            let too_deep = sites.add(
                format!("calls are nested deeper than the limit of {CALL_DEPTH}"),
                0,
            );
            let mut jit = Jit::new(tiers.cranelift.clone(), units.iter().map(|unit| unit.kind))?;
            let mut emitted = Vec::new();
            for (position, unit) in units.into_iter().enumerate() {
                let (id, wide) = (
                    FunctionId(position),
                    tiers.wide.filter(|_| unit.kind == Call::Nest),
                );
                let (function, code) = match wide
                    .map(|wide| wide.compile(&unit.function, inspect))
                    .transpose()
                {
                    Ok(Some((function, code))) => {
                        jit.define_wide(id, &code)?;
                        (function, Code::Wide(code))
                    }
                    refusal => {
                        let refusal = refusal.err();
                        if let Some(reason) = &refusal {
                            // It is given only what it claims to have.
                            let what = format_args!("the wide tier refused {}", unit.name);
                            internal::report(what, reason);
                        }
                        let portable = cranelift::Portable(tiers.machine);
                        let function = passes::legalize(&unit.function, &portable);
                        let listing = jit.define(id, &function, unit.kind, too_deep, inspect)?;
                        (function, Code::Cranelift(listing, refusal))
                    }
                };
                emitted.extend(inspect.then_some(Emitted {
                    unit: Unit { function, ..unit },
                    code,
                }));
            }
            Ok(Self {
                jit,
                sites,
                emitted,
            })
        })
    }
}

/// The functions of the program, with the nests for the wide tier last.
fn mid_end(module: &Module, tiers: &Tiers, sites: &mut Sites) -> Result<Vec<Unit>> {
    let mut units = translate::translate(module, &tiers.machine, sites)?;
    let no_scratch = sites.add("cannot allocate {} bytes for temporaries", 1);
    let (count, mut nests) = (units.len(), Vec::new());
    let portable = cranelift::Portable(tiers.machine);
    let abilities = (tiers.wide.as_ref()).map_or(&portable as _, wide::Compiler::abilities);
    for unit in &mut units {
        let promoted = passes::promote(&unit.function, no_scratch);
        let simplified = passes::drop_overwritten(passes::simplify_control(promoted));
        let simplified = passes::join_masked_stores(passes::carry_masks(simplified));
        let joined = passes::interleave(passes::weave_totals(simplified, abilities), abilities);
        unit.function = passes::gather_records(passes::deinterleave(joined, abilities), abilities);
        if tiers.wide.is_some() && count == 1 && passes::is_leaf(&unit.function) {
            // A nest is called as an entry is, so this one needs nothing around it.
            unit.kind = Call::Nest;
        } else if tiers.wide.is_some() {
            unit.function = passes::outline(&unit.function, &mut |function: Function| {
                nests.push(Unit {
                    name: format!("nest {} of {}", nests.len(), unit.name),
                    kind: Call::Nest,
                    function,
                });
                FunctionId(count + nests.len() - 1)
            });
        }
    }
    units.append(&mut nests);
    Ok(units)
}
