//! The Cranelift tier, which can compile every function, with vectors of 128 bits.

mod control;
mod values;

use cranelift_codegen::ir::{self, AbiParam, Signature, types};
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use tir_core::internal::COSTLY_CHECKS;
use tir_core::ir::{BinaryOp, Math, Scalar};
use tir_core::{Machine, Result, bail, error};

pub(super) use control::emit;

use super::library;
use super::passes::Abilities;
use super::ssa::{Call, Function, Inst, Op, Streaming, bytes};

/// Cranelift for this CPU, or with `is_baseline` for the oldest one of its kind that can run tir.
pub(super) fn host(is_baseline: bool) -> Result<OwnedTargetIsa> {
    #[cfg(target_arch = "x86_64")]
    let is_supported = is_x86_feature_detected!("ssse3");
    #[cfg(not(target_arch = "x86_64"))]
    let is_supported = cfg!(all(target_arch = "aarch64", target_endian = "little"));
    match cranelift_native::builder_with_options(!is_baseline) {
        Ok(builder) if is_supported => configure(builder),
        _ => Err(error!(
            Environment,
            "cannot generate code for this CPU, which is neither AArch64 nor x86-64 with SSSE3"
        )
        .with_help("use the C back end or the interpreter")),
    }
}

pub(super) fn configure(mut builder: isa::Builder) -> Result<OwnedTargetIsa> {
    let mut flags = settings::builder();
    let settings = [
        ("opt_level", "speed"),
        (
            "enable_verifier",
            if COSTLY_CHECKS { "true" } else { "false" },
        ),
        // The mid-end has dealt with memory.
        ("enable_alias_analysis", "false"),
        ("enable_probestack", "true"),
        ("probestack_strategy", "inline"),
        ("unwind_info", "false"),
    ];
    let mut outcome = settings
        .into_iter()
        .try_for_each(|(name, value)| flags.set(name, value));
    if builder.triple().architecture.to_string() == "x86_64" {
        outcome = outcome
            .and_then(|()| builder.enable("has_sse3"))
            .and_then(|()| builder.enable("has_ssse3"));
    }
    if let Err(error) = outcome {
        bail!(Environment, "cannot set up Cranelift: {error}");
    }
    builder
        .finish(settings::Flags::new(flags))
        .map_err(|error| error!(Environment, "cannot set up Cranelift: {error}"))
}

/// The signature of a function that is called in this way: see [`abi`](crate::abi).
pub(super) fn signature(isa: &dyn TargetIsa, kind: Call) -> Signature {
    native(
        isa,
        &vec![types::I64; if kind == Call::Parallel { 4 } else { 2 }],
        Some(types::I32),
    )
}

fn native(isa: &dyn TargetIsa, params: &[ir::Type], result: Option<ir::Type>) -> Signature {
    let mut signature = Signature::new(isa.default_call_conv());
    signature
        .params
        .extend(params.iter().copied().map(AbiParam::new));
    signature.returns.extend(result.map(AbiParam::new));
    signature
}

/// What Cranelift can emit on both x86-64 and AArch64.
pub(super) struct Portable(pub Machine);

impl Abilities for Portable {
    fn vector_bytes(&self) -> usize {
        values::VECTOR_BYTES
    }

    fn vector_registers(&self) -> usize {
        self.0.vector_registers
    }

    fn has_mask_registers(&self) -> bool {
        false
    }

    fn has_quick_masking(&self, _: bool, _: usize) -> bool {
        false
    }

    fn shuffles_freely(&self, _: usize) -> bool {
        false
    }

    fn has_fma(&self) -> bool {
        self.0.fma
    }

    fn permuted_bytes(&self, lane_bytes: usize) -> usize {
        if lane_bytes == 1 {
            values::VECTOR_BYTES
        } else {
            0
        }
    }

    fn truncated_bytes(&self) -> usize {
        values::VECTOR_BYTES
    }

    fn has(&self, function: &Function, inst: &Inst) -> bool {
        use {BinaryOp::*, Math::*, Scalar::*};
        let ty = function.operand_type(inst);
        let (scalar, size, is_vector) = (ty.scalar, ty.scalar.bytes(), ty.is_vector());
        let (is_float, to) = (scalar.is_float(), inst.ty.scalar);
        match inst.op {
            Op::Binary(Min | Max) => !is_float && (!is_vector || size < 8),
            Op::Binary(Div) => is_float || !is_vector,
            Op::Binary(Rem) => !is_vector,
            Op::Binary(Mul) => !is_vector || size > 1,
            Op::Binary(Shl | Shr) => {
                !is_vector || matches!(function[inst.args[1]].op, Op::Constant(_) | Op::Splat)
            }
            Op::Math(Sqrt | Floor | Ceil | Trunc | RoundEven) => true,
            Op::Math(Fma) => self.0.fma || !is_vector,
            Op::Math(Abs) => !scalar.is_unsigned(),
            Op::Math(CountOnes | LeadingZeros | TrailingZeros) => !is_vector && size == 8,
            Op::Math(SaturatingAdd | SaturatingSub) => is_vector && size <= 2,
            Op::Math(math) => !is_vector && library::function(math).is_some(),
            Op::RotateRight(_) => !is_vector,
            Op::MulHigh => size == if is_vector { 2 } else { 8 },
            Op::MulAddPairs => is_vector,
            Op::Convert | Op::ConvertInRange if is_float && to.is_int() => {
                if is_vector {
                    (scalar, to) == (F32, I32)
                } else {
                    to.bytes() >= 4
                }
            }
            Op::Convert if to.is_float() && !is_float => {
                scalar == I32 || scalar == I64 && !is_vector
            }
            Op::Convert if !is_float => to.bytes() >= size || bytes(ty) <= self.truncated_bytes(),
            Op::Extract(_) => scalar != Bool,
            Op::Load(access) | Op::Store(access) => {
                access.streaming == Streaming::No
                    && inst.args[1..3]
                        .iter()
                        .all(|&arg| !function[arg].ty.is_vector())
            }
            Op::FromHalf | Op::ToHalf | Op::Reduce(_) | Op::Prefetch(_) => false,
            Op::MulHighRounded | Op::MulLowHalves | Op::MulAddBytes | Op::DotPairs => false,
            Op::Compress | Op::SumDifferences | Op::Saturate | Op::Lookup => false,
            Op::Extremum(_) | Op::DotBytes(_) | Op::Unzip(_) | Op::Zip(_) => false,
            _ => true,
        }
    }
}
