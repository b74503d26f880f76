//! The tables of instructions. A vector instruction is one row, for every width and both encodings.

use iced_x86::Code;
use tir_core::ir::BinaryOp;

use crate::cpu::ssa::Op;
use crate::cpu::wide::mir::{Condition, Width};

/// The narrowest VEX and EVEX forms of an instruction. iced lists the wider ones right after each.
#[derive(Clone, Copy)]
pub(super) struct Opcode {
    narrowest: Width,
    vex: Code,
    evex: Code,
}

impl Opcode {
    /// The form whose widest register is `width`.
    pub fn code(self, is_evex: bool, width: Width) -> Code {
        let first = if is_evex { self.evex } else { self.vex };
        let code = Code::try_from(first as usize + width as usize - self.narrowest as usize);
        // The encoder refuses `INVALID`, and the nest then goes to Cranelift.
        code.ok()
            .filter(|code| code.mnemonic() == first.mnemonic())
            .unwrap_or(Code::INVALID)
    }
}

/// The instructions that depend on one condition.
pub(super) struct Conditional {
    pub jump: Code,
    pub set: Code,
    pub copy: General,
}

pub(super) fn on(condition: Condition) -> Conditional {
    use {Code::*, Condition::*};
    let [jump, set, narrow, wide] = match condition {
        Equal => [Je_rel32_64, Sete_rm8, Cmove_r32_rm32, Cmove_r64_rm64],
        NotEqual => [Jne_rel32_64, Setne_rm8, Cmovne_r32_rm32, Cmovne_r64_rm64],
        Less => [Jl_rel32_64, Setl_rm8, Cmovl_r32_rm32, Cmovl_r64_rm64],
        NotLess => [Jge_rel32_64, Setge_rm8, Cmovge_r32_rm32, Cmovge_r64_rm64],
        Greater => [Jg_rel32_64, Setg_rm8, Cmovg_r32_rm32, Cmovg_r64_rm64],
        NotGreater => [Jle_rel32_64, Setle_rm8, Cmovle_r32_rm32, Cmovle_r64_rm64],
        Below => [Jb_rel32_64, Setb_rm8, Cmovb_r32_rm32, Cmovb_r64_rm64],
        NotBelow => [Jae_rel32_64, Setae_rm8, Cmovae_r32_rm32, Cmovae_r64_rm64],
        Above => [Ja_rel32_64, Seta_rm8, Cmova_r32_rm32, Cmova_r64_rm64],
        NotAbove => [Jbe_rel32_64, Setbe_rm8, Cmovbe_r32_rm32, Cmovbe_r64_rm64],
    };
    let copy = General(narrow, wide);
    Conditional { jump, set, copy }
}

/// The forms of an instruction for general registers of 32 bits, and of 64.
#[derive(Clone, Copy)]
pub(super) struct General(pub Code, pub Code);

impl General {
    pub fn at(self, width: Width) -> Code {
        if width == Width::Int64 {
            self.1
        } else {
            self.0
        }
    }
}

/// An instruction that changes or tests its first operand, by what its operands are.
pub(super) struct Arithmetic {
    pub with_source: General,
    /// Its first operand is the one that may be in memory.
    pub with_register: General,
    pub with_byte: General,
    pub with_immediate: General,
}

impl Arithmetic {
    pub fn of(op: &Op) -> Option<&'static Self> {
        Some(match op {
            Op::Binary(BinaryOp::Add) => &ADD,
            Op::Binary(BinaryOp::Sub) => &SUB,
            Op::Binary(BinaryOp::BitAnd) => &AND,
            Op::Binary(BinaryOp::BitOr) => &OR,
            Op::Binary(BinaryOp::BitXor) => &XOR,
            _ => return None,
        })
    }

    /// The shortest form that has room for `number`.
    pub fn with(&self, number: i32) -> General {
        if i8::try_from(number).is_ok() {
            self.with_byte
        } else {
            self.with_immediate
        }
    }
}

macro_rules! arithmetic {
    ($($name:ident: $($form:ident $narrow:ident $wide:ident),+;)+) => {$(
        pub(super) const $name: Arithmetic =
            Arithmetic { $($form: General(Code::$narrow, Code::$wide)),+ };
    )+};
}

arithmetic! {
    ADD: with_source Add_r32_rm32 Add_r64_rm64, with_register Add_rm32_r32 Add_rm64_r64,
        with_byte Add_rm32_imm8 Add_rm64_imm8, with_immediate Add_rm32_imm32 Add_rm64_imm32;
    SUB: with_source Sub_r32_rm32 Sub_r64_rm64, with_register Sub_rm32_r32 Sub_rm64_r64,
        with_byte Sub_rm32_imm8 Sub_rm64_imm8, with_immediate Sub_rm32_imm32 Sub_rm64_imm32;
    AND: with_source And_r32_rm32 And_r64_rm64, with_register And_rm32_r32 And_rm64_r64,
        with_byte And_rm32_imm8 And_rm64_imm8, with_immediate And_rm32_imm32 And_rm64_imm32;
    OR: with_source Or_r32_rm32 Or_r64_rm64, with_register Or_rm32_r32 Or_rm64_r64,
        with_byte Or_rm32_imm8 Or_rm64_imm8, with_immediate Or_rm32_imm32 Or_rm64_imm32;
    XOR: with_source Xor_r32_rm32 Xor_r64_rm64, with_register Xor_rm32_r32 Xor_rm64_r64,
        with_byte Xor_rm32_imm8 Xor_rm64_imm8, with_immediate Xor_rm32_imm32 Xor_rm64_imm32;
    CMP: with_source Cmp_r32_rm32 Cmp_r64_rm64, with_register Cmp_rm32_r32 Cmp_rm64_r64,
        with_byte Cmp_rm32_imm8 Cmp_rm64_imm8, with_immediate Cmp_rm32_imm32 Cmp_rm64_imm32;
}

// For lanes of 1, 2, 4 and 8 bytes.
pub(super) const MOVDQU: [Opcode; 4] = [MOVDQU8, MOVDQU16, MOVDQU32, MOVDQU64];
pub(super) const PEXTR: [Opcode; 4] = [PEXTRB, PEXTRW, PEXTRD, PEXTRQ];
pub(super) const PSUB: [Opcode; 4] = [PSUBB, PSUBW, PSUBD, PSUBQ];

macro_rules! opcodes {
    ($($name:ident: $narrowest:ident, $vex:ident, $evex:ident;)+) => {$(
        pub(super) const $name: Opcode =
            Opcode { narrowest: Width::$narrowest, vex: Code::$vex, evex: Code::$evex };
    )+};
}

opcodes! {
    // Moves
    MOVUPS: Vec128, VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128;
    MOVUPS_STORE: Vec128, VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm;
    MOVAPS: Vec128, VEX_Vmovaps_xmm_xmmm128, EVEX_Vmovaps_xmm_k1z_xmmm128;
    MOVNTPS: Vec128, VEX_Vmovntps_m128_xmm, EVEX_Vmovntps_m128_xmm;
    MOVSS: Vec128, VEX_Vmovss_xmm_m32, EVEX_Vmovss_xmm_k1z_m32;
    MOVSD: Vec128, VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64;
    MOVSS_STORE: Vec128, VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm;
    MOVSD_STORE: Vec128, VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm;
    MOVQ_FROM_GENERAL: Vec128, VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64;
    MOVQ_TO_GENERAL: Vec128, VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm;
    MASKMOVPS: Vec128, VEX_Vmaskmovps_xmm_xmm_m128, INVALID;
    MASKMOVPD: Vec128, VEX_Vmaskmovpd_xmm_xmm_m128, INVALID;
    MASKMOVPS_STORE: Vec128, VEX_Vmaskmovps_m128_xmm_xmm, INVALID;
    MASKMOVPD_STORE: Vec128, VEX_Vmaskmovpd_m128_xmm_xmm, INVALID;
    MOVDQU8: Vec128, INVALID, EVEX_Vmovdqu8_xmm_k1z_xmmm128;
    MOVDQU16: Vec128, INVALID, EVEX_Vmovdqu16_xmm_k1z_xmmm128;
    MOVDQU32: Vec128, INVALID, EVEX_Vmovdqu32_xmm_k1z_xmmm128;
    MOVDQU64: Vec128, INVALID, EVEX_Vmovdqu64_xmm_k1z_xmmm128;
    MOVDQU8_STORE: Vec128, INVALID, EVEX_Vmovdqu8_xmmm128_k1z_xmm;
    MOVDQU16_STORE: Vec128, INVALID, EVEX_Vmovdqu16_xmmm128_k1z_xmm;
    MOVDQU32_STORE: Vec128, INVALID, EVEX_Vmovdqu32_xmmm128_k1z_xmm;
    MOVDQU64_STORE: Vec128, INVALID, EVEX_Vmovdqu64_xmmm128_k1z_xmm;
    GATHERDPS: Vec128, VEX_Vgatherdps_xmm_vm32x_xmm, EVEX_Vgatherdps_xmm_k1_vm32x;
    GATHERDPD: Vec128, VEX_Vgatherdpd_xmm_vm32x_xmm, EVEX_Vgatherdpd_xmm_k1_vm32x;
    GATHERQPS: Vec128, VEX_Vgatherqps_xmm_vm64x_xmm, EVEX_Vgatherqps_xmm_k1_vm64x;
    GATHERQPD: Vec128, VEX_Vgatherqpd_xmm_vm64x_xmm, EVEX_Vgatherqpd_xmm_k1_vm64x;
    // Floats
    ADDPS: Vec128, VEX_Vaddps_xmm_xmm_xmmm128, EVEX_Vaddps_xmm_k1z_xmm_xmmm128b32;
    ADDPD: Vec128, VEX_Vaddpd_xmm_xmm_xmmm128, EVEX_Vaddpd_xmm_k1z_xmm_xmmm128b64;
    ADDSS: Vec128, VEX_Vaddss_xmm_xmm_xmmm32, EVEX_Vaddss_xmm_k1z_xmm_xmmm32_er;
    ADDSD: Vec128, VEX_Vaddsd_xmm_xmm_xmmm64, EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er;
    SUBPS: Vec128, VEX_Vsubps_xmm_xmm_xmmm128, EVEX_Vsubps_xmm_k1z_xmm_xmmm128b32;
    SUBPD: Vec128, VEX_Vsubpd_xmm_xmm_xmmm128, EVEX_Vsubpd_xmm_k1z_xmm_xmmm128b64;
    SUBSS: Vec128, VEX_Vsubss_xmm_xmm_xmmm32, EVEX_Vsubss_xmm_k1z_xmm_xmmm32_er;
    SUBSD: Vec128, VEX_Vsubsd_xmm_xmm_xmmm64, EVEX_Vsubsd_xmm_k1z_xmm_xmmm64_er;
    MULPS: Vec128, VEX_Vmulps_xmm_xmm_xmmm128, EVEX_Vmulps_xmm_k1z_xmm_xmmm128b32;
    MULPD: Vec128, VEX_Vmulpd_xmm_xmm_xmmm128, EVEX_Vmulpd_xmm_k1z_xmm_xmmm128b64;
    MULSS: Vec128, VEX_Vmulss_xmm_xmm_xmmm32, EVEX_Vmulss_xmm_k1z_xmm_xmmm32_er;
    MULSD: Vec128, VEX_Vmulsd_xmm_xmm_xmmm64, EVEX_Vmulsd_xmm_k1z_xmm_xmmm64_er;
    DIVPS: Vec128, VEX_Vdivps_xmm_xmm_xmmm128, EVEX_Vdivps_xmm_k1z_xmm_xmmm128b32;
    DIVPD: Vec128, VEX_Vdivpd_xmm_xmm_xmmm128, EVEX_Vdivpd_xmm_k1z_xmm_xmmm128b64;
    DIVSS: Vec128, VEX_Vdivss_xmm_xmm_xmmm32, EVEX_Vdivss_xmm_k1z_xmm_xmmm32_er;
    DIVSD: Vec128, VEX_Vdivsd_xmm_xmm_xmmm64, EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er;
    MINPS: Vec128, VEX_Vminps_xmm_xmm_xmmm128, EVEX_Vminps_xmm_k1z_xmm_xmmm128b32;
    MINPD: Vec128, VEX_Vminpd_xmm_xmm_xmmm128, EVEX_Vminpd_xmm_k1z_xmm_xmmm128b64;
    MINSS: Vec128, VEX_Vminss_xmm_xmm_xmmm32, EVEX_Vminss_xmm_k1z_xmm_xmmm32_sae;
    MINSD: Vec128, VEX_Vminsd_xmm_xmm_xmmm64, EVEX_Vminsd_xmm_k1z_xmm_xmmm64_sae;
    MAXPS: Vec128, VEX_Vmaxps_xmm_xmm_xmmm128, EVEX_Vmaxps_xmm_k1z_xmm_xmmm128b32;
    MAXPD: Vec128, VEX_Vmaxpd_xmm_xmm_xmmm128, EVEX_Vmaxpd_xmm_k1z_xmm_xmmm128b64;
    MAXSS: Vec128, VEX_Vmaxss_xmm_xmm_xmmm32, EVEX_Vmaxss_xmm_k1z_xmm_xmmm32_sae;
    MAXSD: Vec128, VEX_Vmaxsd_xmm_xmm_xmmm64, EVEX_Vmaxsd_xmm_k1z_xmm_xmmm64_sae;
    SQRTPS: Vec128, VEX_Vsqrtps_xmm_xmmm128, EVEX_Vsqrtps_xmm_k1z_xmmm128b32;
    SQRTPD: Vec128, VEX_Vsqrtpd_xmm_xmmm128, EVEX_Vsqrtpd_xmm_k1z_xmmm128b64;
    SQRTSS: Vec128, VEX_Vsqrtss_xmm_xmm_xmmm32, EVEX_Vsqrtss_xmm_k1z_xmm_xmmm32_er;
    SQRTSD: Vec128, VEX_Vsqrtsd_xmm_xmm_xmmm64, EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er;
    ROUNDPS: Vec128, VEX_Vroundps_xmm_xmmm128_imm8, EVEX_Vrndscaleps_xmm_k1z_xmmm128b32_imm8;
    ROUNDPD: Vec128, VEX_Vroundpd_xmm_xmmm128_imm8, EVEX_Vrndscalepd_xmm_k1z_xmmm128b64_imm8;
    ROUNDSS: Vec128, VEX_Vroundss_xmm_xmm_xmmm32_imm8, EVEX_Vrndscaless_xmm_k1z_xmm_xmmm32_imm8_sae;
    ROUNDSD: Vec128, VEX_Vroundsd_xmm_xmm_xmmm64_imm8, EVEX_Vrndscalesd_xmm_k1z_xmm_xmmm64_imm8_sae;
    CMPPS: Vec128, VEX_Vcmpps_xmm_xmm_xmmm128_imm8, EVEX_Vcmpps_kr_k1_xmm_xmmm128b32_imm8;
    CMPPD: Vec128, VEX_Vcmppd_xmm_xmm_xmmm128_imm8, EVEX_Vcmppd_kr_k1_xmm_xmmm128b64_imm8;
    CMPSS: Vec128, VEX_Vcmpss_xmm_xmm_xmmm32_imm8, EVEX_Vcmpss_kr_k1_xmm_xmmm32_imm8_sae;
    CMPSD: Vec128, VEX_Vcmpsd_xmm_xmm_xmmm64_imm8, EVEX_Vcmpsd_kr_k1_xmm_xmmm64_imm8_sae;
    UCOMISS: Vec128, VEX_Vucomiss_xmm_xmmm32, EVEX_Vucomiss_xmm_xmmm32_sae;
    UCOMISD: Vec128, VEX_Vucomisd_xmm_xmmm64, EVEX_Vucomisd_xmm_xmmm64_sae;
    ANDPS: Vec128, VEX_Vandps_xmm_xmm_xmmm128, EVEX_Vandps_xmm_k1z_xmm_xmmm128b32;
    XORPS: Vec128, VEX_Vxorps_xmm_xmm_xmmm128, EVEX_Vxorps_xmm_k1z_xmm_xmmm128b32;
    FMADD132PS: Vec128, VEX_Vfmadd132ps_xmm_xmm_xmmm128, EVEX_Vfmadd132ps_xmm_k1z_xmm_xmmm128b32;
    FMADD132PD: Vec128, VEX_Vfmadd132pd_xmm_xmm_xmmm128, EVEX_Vfmadd132pd_xmm_k1z_xmm_xmmm128b64;
    FMADD132SS: Vec128, VEX_Vfmadd132ss_xmm_xmm_xmmm32, EVEX_Vfmadd132ss_xmm_k1z_xmm_xmmm32_er;
    FMADD132SD: Vec128, VEX_Vfmadd132sd_xmm_xmm_xmmm64, EVEX_Vfmadd132sd_xmm_k1z_xmm_xmmm64_er;
    FMADD213PS: Vec128, VEX_Vfmadd213ps_xmm_xmm_xmmm128, EVEX_Vfmadd213ps_xmm_k1z_xmm_xmmm128b32;
    FMADD213PD: Vec128, VEX_Vfmadd213pd_xmm_xmm_xmmm128, EVEX_Vfmadd213pd_xmm_k1z_xmm_xmmm128b64;
    FMADD213SS: Vec128, VEX_Vfmadd213ss_xmm_xmm_xmmm32, EVEX_Vfmadd213ss_xmm_k1z_xmm_xmmm32_er;
    FMADD213SD: Vec128, VEX_Vfmadd213sd_xmm_xmm_xmmm64, EVEX_Vfmadd213sd_xmm_k1z_xmm_xmmm64_er;
    FMADD231PS: Vec128, VEX_Vfmadd231ps_xmm_xmm_xmmm128, EVEX_Vfmadd231ps_xmm_k1z_xmm_xmmm128b32;
    FMADD231PD: Vec128, VEX_Vfmadd231pd_xmm_xmm_xmmm128, EVEX_Vfmadd231pd_xmm_k1z_xmm_xmmm128b64;
    FMADD231SS: Vec128, VEX_Vfmadd231ss_xmm_xmm_xmmm32, EVEX_Vfmadd231ss_xmm_k1z_xmm_xmmm32_er;
    FMADD231SD: Vec128, VEX_Vfmadd231sd_xmm_xmm_xmmm64, EVEX_Vfmadd231sd_xmm_k1z_xmm_xmmm64_er;
    FNMADD132PS: Vec128, VEX_Vfnmadd132ps_xmm_xmm_xmmm128, EVEX_Vfnmadd132ps_xmm_k1z_xmm_xmmm128b32;
    FNMADD132PD: Vec128, VEX_Vfnmadd132pd_xmm_xmm_xmmm128, EVEX_Vfnmadd132pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD132SS: Vec128, VEX_Vfnmadd132ss_xmm_xmm_xmmm32, EVEX_Vfnmadd132ss_xmm_k1z_xmm_xmmm32_er;
    FNMADD132SD: Vec128, VEX_Vfnmadd132sd_xmm_xmm_xmmm64, EVEX_Vfnmadd132sd_xmm_k1z_xmm_xmmm64_er;
    FNMADD213PS: Vec128, VEX_Vfnmadd213ps_xmm_xmm_xmmm128, EVEX_Vfnmadd213ps_xmm_k1z_xmm_xmmm128b32;
    FNMADD213PD: Vec128, VEX_Vfnmadd213pd_xmm_xmm_xmmm128, EVEX_Vfnmadd213pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD213SS: Vec128, VEX_Vfnmadd213ss_xmm_xmm_xmmm32, EVEX_Vfnmadd213ss_xmm_k1z_xmm_xmmm32_er;
    FNMADD213SD: Vec128, VEX_Vfnmadd213sd_xmm_xmm_xmmm64, EVEX_Vfnmadd213sd_xmm_k1z_xmm_xmmm64_er;
    FNMADD231PS: Vec128, VEX_Vfnmadd231ps_xmm_xmm_xmmm128, EVEX_Vfnmadd231ps_xmm_k1z_xmm_xmmm128b32;
    FNMADD231PD: Vec128, VEX_Vfnmadd231pd_xmm_xmm_xmmm128, EVEX_Vfnmadd231pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD231SS: Vec128, VEX_Vfnmadd231ss_xmm_xmm_xmmm32, EVEX_Vfnmadd231ss_xmm_k1z_xmm_xmmm32_er;
    FNMADD231SD: Vec128, VEX_Vfnmadd231sd_xmm_xmm_xmmm64, EVEX_Vfnmadd231sd_xmm_k1z_xmm_xmmm64_er;
    FMSUB132PS: Vec128, VEX_Vfmsub132ps_xmm_xmm_xmmm128, EVEX_Vfmsub132ps_xmm_k1z_xmm_xmmm128b32;
    FMSUB132PD: Vec128, VEX_Vfmsub132pd_xmm_xmm_xmmm128, EVEX_Vfmsub132pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB132SS: Vec128, VEX_Vfmsub132ss_xmm_xmm_xmmm32, EVEX_Vfmsub132ss_xmm_k1z_xmm_xmmm32_er;
    FMSUB132SD: Vec128, VEX_Vfmsub132sd_xmm_xmm_xmmm64, EVEX_Vfmsub132sd_xmm_k1z_xmm_xmmm64_er;
    FMSUB213PS: Vec128, VEX_Vfmsub213ps_xmm_xmm_xmmm128, EVEX_Vfmsub213ps_xmm_k1z_xmm_xmmm128b32;
    FMSUB213PD: Vec128, VEX_Vfmsub213pd_xmm_xmm_xmmm128, EVEX_Vfmsub213pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB213SS: Vec128, VEX_Vfmsub213ss_xmm_xmm_xmmm32, EVEX_Vfmsub213ss_xmm_k1z_xmm_xmmm32_er;
    FMSUB213SD: Vec128, VEX_Vfmsub213sd_xmm_xmm_xmmm64, EVEX_Vfmsub213sd_xmm_k1z_xmm_xmmm64_er;
    FMSUB231PS: Vec128, VEX_Vfmsub231ps_xmm_xmm_xmmm128, EVEX_Vfmsub231ps_xmm_k1z_xmm_xmmm128b32;
    FMSUB231PD: Vec128, VEX_Vfmsub231pd_xmm_xmm_xmmm128, EVEX_Vfmsub231pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB231SS: Vec128, VEX_Vfmsub231ss_xmm_xmm_xmmm32, EVEX_Vfmsub231ss_xmm_k1z_xmm_xmmm32_er;
    FMSUB231SD: Vec128, VEX_Vfmsub231sd_xmm_xmm_xmmm64, EVEX_Vfmsub231sd_xmm_k1z_xmm_xmmm64_er;
    // Integers
    PADDB: Vec128, VEX_Vpaddb_xmm_xmm_xmmm128, EVEX_Vpaddb_xmm_k1z_xmm_xmmm128;
    PADDW: Vec128, VEX_Vpaddw_xmm_xmm_xmmm128, EVEX_Vpaddw_xmm_k1z_xmm_xmmm128;
    PADDD: Vec128, VEX_Vpaddd_xmm_xmm_xmmm128, EVEX_Vpaddd_xmm_k1z_xmm_xmmm128b32;
    PADDQ: Vec128, VEX_Vpaddq_xmm_xmm_xmmm128, EVEX_Vpaddq_xmm_k1z_xmm_xmmm128b64;
    PSUBB: Vec128, VEX_Vpsubb_xmm_xmm_xmmm128, EVEX_Vpsubb_xmm_k1z_xmm_xmmm128;
    PSUBW: Vec128, VEX_Vpsubw_xmm_xmm_xmmm128, EVEX_Vpsubw_xmm_k1z_xmm_xmmm128;
    PSUBD: Vec128, VEX_Vpsubd_xmm_xmm_xmmm128, EVEX_Vpsubd_xmm_k1z_xmm_xmmm128b32;
    PSUBQ: Vec128, VEX_Vpsubq_xmm_xmm_xmmm128, EVEX_Vpsubq_xmm_k1z_xmm_xmmm128b64;
    PMINSB: Vec128, VEX_Vpminsb_xmm_xmm_xmmm128, EVEX_Vpminsb_xmm_k1z_xmm_xmmm128;
    PMINSW: Vec128, VEX_Vpminsw_xmm_xmm_xmmm128, EVEX_Vpminsw_xmm_k1z_xmm_xmmm128;
    PMINSD: Vec128, VEX_Vpminsd_xmm_xmm_xmmm128, EVEX_Vpminsd_xmm_k1z_xmm_xmmm128b32;
    PMINSQ: Vec128, INVALID, EVEX_Vpminsq_xmm_k1z_xmm_xmmm128b64;
    PMINUB: Vec128, VEX_Vpminub_xmm_xmm_xmmm128, EVEX_Vpminub_xmm_k1z_xmm_xmmm128;
    PMINUW: Vec128, VEX_Vpminuw_xmm_xmm_xmmm128, EVEX_Vpminuw_xmm_k1z_xmm_xmmm128;
    PMINUD: Vec128, VEX_Vpminud_xmm_xmm_xmmm128, EVEX_Vpminud_xmm_k1z_xmm_xmmm128b32;
    PMINUQ: Vec128, INVALID, EVEX_Vpminuq_xmm_k1z_xmm_xmmm128b64;
    PMAXSB: Vec128, VEX_Vpmaxsb_xmm_xmm_xmmm128, EVEX_Vpmaxsb_xmm_k1z_xmm_xmmm128;
    PMAXSW: Vec128, VEX_Vpmaxsw_xmm_xmm_xmmm128, EVEX_Vpmaxsw_xmm_k1z_xmm_xmmm128;
    PMAXSD: Vec128, VEX_Vpmaxsd_xmm_xmm_xmmm128, EVEX_Vpmaxsd_xmm_k1z_xmm_xmmm128b32;
    PMAXSQ: Vec128, INVALID, EVEX_Vpmaxsq_xmm_k1z_xmm_xmmm128b64;
    PMAXUB: Vec128, VEX_Vpmaxub_xmm_xmm_xmmm128, EVEX_Vpmaxub_xmm_k1z_xmm_xmmm128;
    PMAXUW: Vec128, VEX_Vpmaxuw_xmm_xmm_xmmm128, EVEX_Vpmaxuw_xmm_k1z_xmm_xmmm128;
    PMAXUD: Vec128, VEX_Vpmaxud_xmm_xmm_xmmm128, EVEX_Vpmaxud_xmm_k1z_xmm_xmmm128b32;
    PMAXUQ: Vec128, INVALID, EVEX_Vpmaxuq_xmm_k1z_xmm_xmmm128b64;
    PABSB: Vec128, VEX_Vpabsb_xmm_xmmm128, EVEX_Vpabsb_xmm_k1z_xmmm128;
    PABSW: Vec128, VEX_Vpabsw_xmm_xmmm128, EVEX_Vpabsw_xmm_k1z_xmmm128;
    PABSD: Vec128, VEX_Vpabsd_xmm_xmmm128, EVEX_Vpabsd_xmm_k1z_xmmm128b32;
    PABSQ: Vec128, INVALID, EVEX_Vpabsq_xmm_k1z_xmmm128b64;
    PMULLW: Vec128, VEX_Vpmullw_xmm_xmm_xmmm128, EVEX_Vpmullw_xmm_k1z_xmm_xmmm128;
    PMULLD: Vec128, VEX_Vpmulld_xmm_xmm_xmmm128, EVEX_Vpmulld_xmm_k1z_xmm_xmmm128b32;
    PMULLQ: Vec128, INVALID, EVEX_Vpmullq_xmm_k1z_xmm_xmmm128b64;
    PMULHUW: Vec128, VEX_Vpmulhuw_xmm_xmm_xmmm128, EVEX_Vpmulhuw_xmm_k1z_xmm_xmmm128;
    PMULUDQ: Vec128, VEX_Vpmuludq_xmm_xmm_xmmm128, EVEX_Vpmuludq_xmm_k1z_xmm_xmmm128b64;
    PMULHW: Vec128, VEX_Vpmulhw_xmm_xmm_xmmm128, EVEX_Vpmulhw_xmm_k1z_xmm_xmmm128;
    PMULHRSW: Vec128, VEX_Vpmulhrsw_xmm_xmm_xmmm128, EVEX_Vpmulhrsw_xmm_k1z_xmm_xmmm128;
    PMULDQ: Vec128, VEX_Vpmuldq_xmm_xmm_xmmm128, EVEX_Vpmuldq_xmm_k1z_xmm_xmmm128b64;
    PAVGB: Vec128, VEX_Vpavgb_xmm_xmm_xmmm128, EVEX_Vpavgb_xmm_k1z_xmm_xmmm128;
    PAVGW: Vec128, VEX_Vpavgw_xmm_xmm_xmmm128, EVEX_Vpavgw_xmm_k1z_xmm_xmmm128;
    PSADBW: Vec128, VEX_Vpsadbw_xmm_xmm_xmmm128, EVEX_Vpsadbw_xmm_xmm_xmmm128;
    PMADDUBSW: Vec128, VEX_Vpmaddubsw_xmm_xmm_xmmm128, EVEX_Vpmaddubsw_xmm_k1z_xmm_xmmm128;
    PDPWSSD: Vec128, VEX_Vpdpwssd_xmm_xmm_xmmm128, EVEX_Vpdpwssd_xmm_k1z_xmm_xmmm128b32;
    POPCNTB: Vec128, INVALID, EVEX_Vpopcntb_xmm_k1z_xmmm128;
    POPCNTW: Vec128, INVALID, EVEX_Vpopcntw_xmm_k1z_xmmm128;
    POPCNTD: Vec128, INVALID, EVEX_Vpopcntd_xmm_k1z_xmmm128b32;
    POPCNTQ: Vec128, INVALID, EVEX_Vpopcntq_xmm_k1z_xmmm128b64;
    PLZCNTD: Vec128, INVALID, EVEX_Vplzcntd_xmm_k1z_xmmm128b32;
    PLZCNTQ: Vec128, INVALID, EVEX_Vplzcntq_xmm_k1z_xmmm128b64;
    PSLLW_ALL: Vec128, VEX_Vpsllw_xmm_xmm_xmmm128, EVEX_Vpsllw_xmm_k1z_xmm_xmmm128;
    PSRLW_ALL: Vec128, VEX_Vpsrlw_xmm_xmm_xmmm128, EVEX_Vpsrlw_xmm_k1z_xmm_xmmm128;
    PSRAW_ALL: Vec128, VEX_Vpsraw_xmm_xmm_xmmm128, EVEX_Vpsraw_xmm_k1z_xmm_xmmm128;
    PADDSB: Vec128, VEX_Vpaddsb_xmm_xmm_xmmm128, EVEX_Vpaddsb_xmm_k1z_xmm_xmmm128;
    PADDSW: Vec128, VEX_Vpaddsw_xmm_xmm_xmmm128, EVEX_Vpaddsw_xmm_k1z_xmm_xmmm128;
    PADDUSB: Vec128, VEX_Vpaddusb_xmm_xmm_xmmm128, EVEX_Vpaddusb_xmm_k1z_xmm_xmmm128;
    PADDUSW: Vec128, VEX_Vpaddusw_xmm_xmm_xmmm128, EVEX_Vpaddusw_xmm_k1z_xmm_xmmm128;
    PSUBSB: Vec128, VEX_Vpsubsb_xmm_xmm_xmmm128, EVEX_Vpsubsb_xmm_k1z_xmm_xmmm128;
    PSUBSW: Vec128, VEX_Vpsubsw_xmm_xmm_xmmm128, EVEX_Vpsubsw_xmm_k1z_xmm_xmmm128;
    PSUBUSB: Vec128, VEX_Vpsubusb_xmm_xmm_xmmm128, EVEX_Vpsubusb_xmm_k1z_xmm_xmmm128;
    PSUBUSW: Vec128, VEX_Vpsubusw_xmm_xmm_xmmm128, EVEX_Vpsubusw_xmm_k1z_xmm_xmmm128;
    PMADDWD: Vec128, VEX_Vpmaddwd_xmm_xmm_xmmm128, EVEX_Vpmaddwd_xmm_k1z_xmm_xmmm128;
    PDPBUSD: Vec128, VEX_Vpdpbusd_xmm_xmm_xmmm128, EVEX_Vpdpbusd_xmm_k1z_xmm_xmmm128b32;
    DPBF16PS: Vec128, INVALID, EVEX_Vdpbf16ps_xmm_k1z_xmm_xmmm128b32;
    PAND: Vec128, VEX_Vpand_xmm_xmm_xmmm128, EVEX_Vpandd_xmm_k1z_xmm_xmmm128b32;
    POR: Vec128, VEX_Vpor_xmm_xmm_xmmm128, EVEX_Vpord_xmm_k1z_xmm_xmmm128b32;
    PXOR: Vec128, VEX_Vpxor_xmm_xmm_xmmm128, EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32;
    PSLLW: Vec128, VEX_Vpsllw_xmm_xmm_imm8, EVEX_Vpsllw_xmm_k1z_xmmm128_imm8;
    PSLLD: Vec128, VEX_Vpslld_xmm_xmm_imm8, EVEX_Vpslld_xmm_k1z_xmmm128b32_imm8;
    PSLLQ: Vec128, VEX_Vpsllq_xmm_xmm_imm8, EVEX_Vpsllq_xmm_k1z_xmmm128b64_imm8;
    PSRLW: Vec128, VEX_Vpsrlw_xmm_xmm_imm8, EVEX_Vpsrlw_xmm_k1z_xmmm128_imm8;
    PSRLD: Vec128, VEX_Vpsrld_xmm_xmm_imm8, EVEX_Vpsrld_xmm_k1z_xmmm128b32_imm8;
    PSRLQ: Vec128, VEX_Vpsrlq_xmm_xmm_imm8, EVEX_Vpsrlq_xmm_k1z_xmmm128b64_imm8;
    PSRAW: Vec128, VEX_Vpsraw_xmm_xmm_imm8, EVEX_Vpsraw_xmm_k1z_xmmm128_imm8;
    PSRAD: Vec128, VEX_Vpsrad_xmm_xmm_imm8, EVEX_Vpsrad_xmm_k1z_xmmm128b32_imm8;
    PSRAQ: Vec128, INVALID, EVEX_Vpsraq_xmm_k1z_xmmm128b64_imm8;
    PRORD: Vec128, INVALID, EVEX_Vprord_xmm_k1z_xmmm128b32_imm8;
    PRORQ: Vec128, INVALID, EVEX_Vprorq_xmm_k1z_xmmm128b64_imm8;
    PSLLVW: Vec128, INVALID, EVEX_Vpsllvw_xmm_k1z_xmm_xmmm128;
    PSLLVD: Vec128, VEX_Vpsllvd_xmm_xmm_xmmm128, EVEX_Vpsllvd_xmm_k1z_xmm_xmmm128b32;
    PSLLVQ: Vec128, VEX_Vpsllvq_xmm_xmm_xmmm128, EVEX_Vpsllvq_xmm_k1z_xmm_xmmm128b64;
    PSRLVW: Vec128, INVALID, EVEX_Vpsrlvw_xmm_k1z_xmm_xmmm128;
    PSRLVD: Vec128, VEX_Vpsrlvd_xmm_xmm_xmmm128, EVEX_Vpsrlvd_xmm_k1z_xmm_xmmm128b32;
    PSRLVQ: Vec128, VEX_Vpsrlvq_xmm_xmm_xmmm128, EVEX_Vpsrlvq_xmm_k1z_xmm_xmmm128b64;
    PSRAVW: Vec128, INVALID, EVEX_Vpsravw_xmm_k1z_xmm_xmmm128;
    PSRAVD: Vec128, VEX_Vpsravd_xmm_xmm_xmmm128, EVEX_Vpsravd_xmm_k1z_xmm_xmmm128b32;
    PSRAVQ: Vec128, INVALID, EVEX_Vpsravq_xmm_k1z_xmm_xmmm128b64;
    // Masks
    PCMPEQB: Vec128, VEX_Vpcmpeqb_xmm_xmm_xmmm128, INVALID;
    PCMPEQW: Vec128, VEX_Vpcmpeqw_xmm_xmm_xmmm128, INVALID;
    PCMPEQD: Vec128, VEX_Vpcmpeqd_xmm_xmm_xmmm128, INVALID;
    PCMPEQQ: Vec128, VEX_Vpcmpeqq_xmm_xmm_xmmm128, INVALID;
    PCMPGTB: Vec128, VEX_Vpcmpgtb_xmm_xmm_xmmm128, INVALID;
    PCMPGTW: Vec128, VEX_Vpcmpgtw_xmm_xmm_xmmm128, INVALID;
    PCMPGTD: Vec128, VEX_Vpcmpgtd_xmm_xmm_xmmm128, INVALID;
    PCMPGTQ: Vec128, VEX_Vpcmpgtq_xmm_xmm_xmmm128, INVALID;
    PBLENDVB: Vec128, VEX_Vpblendvb_xmm_xmm_xmmm128_xmm, INVALID;
    BLENDVPS: Vec128, VEX_Vblendvps_xmm_xmm_xmmm128_xmm, INVALID;
    BLENDVPD: Vec128, VEX_Vblendvpd_xmm_xmm_xmmm128_xmm, INVALID;
    BLENDPS: Vec128, VEX_Vblendps_xmm_xmm_xmmm128_imm8, INVALID;
    PCMPB: Vec128, INVALID, EVEX_Vpcmpb_kr_k1_xmm_xmmm128_imm8;
    PCMPW: Vec128, INVALID, EVEX_Vpcmpw_kr_k1_xmm_xmmm128_imm8;
    PCMPD: Vec128, INVALID, EVEX_Vpcmpd_kr_k1_xmm_xmmm128b32_imm8;
    PCMPQ: Vec128, INVALID, EVEX_Vpcmpq_kr_k1_xmm_xmmm128b64_imm8;
    PCMPUB: Vec128, INVALID, EVEX_Vpcmpub_kr_k1_xmm_xmmm128_imm8;
    PCMPUW: Vec128, INVALID, EVEX_Vpcmpuw_kr_k1_xmm_xmmm128_imm8;
    PCMPUD: Vec128, INVALID, EVEX_Vpcmpud_kr_k1_xmm_xmmm128b32_imm8;
    PCMPUQ: Vec128, INVALID, EVEX_Vpcmpuq_kr_k1_xmm_xmmm128b64_imm8;
    PBLENDMB: Vec128, INVALID, EVEX_Vpblendmb_xmm_k1z_xmm_xmmm128;
    PBLENDMW: Vec128, INVALID, EVEX_Vpblendmw_xmm_k1z_xmm_xmmm128;
    PBLENDMD: Vec128, INVALID, EVEX_Vpblendmd_xmm_k1z_xmm_xmmm128b32;
    PBLENDMQ: Vec128, INVALID, EVEX_Vpblendmq_xmm_k1z_xmm_xmmm128b64;
    // Conversions
    PMOVZXBW: Vec128, VEX_Vpmovzxbw_xmm_xmmm64, EVEX_Vpmovzxbw_xmm_k1z_xmmm64;
    PMOVZXBD: Vec128, VEX_Vpmovzxbd_xmm_xmmm32, EVEX_Vpmovzxbd_xmm_k1z_xmmm32;
    PMOVZXBQ: Vec128, VEX_Vpmovzxbq_xmm_xmmm16, EVEX_Vpmovzxbq_xmm_k1z_xmmm16;
    PMOVZXWD: Vec128, VEX_Vpmovzxwd_xmm_xmmm64, EVEX_Vpmovzxwd_xmm_k1z_xmmm64;
    PMOVZXWQ: Vec128, VEX_Vpmovzxwq_xmm_xmmm32, EVEX_Vpmovzxwq_xmm_k1z_xmmm32;
    PMOVZXDQ: Vec128, VEX_Vpmovzxdq_xmm_xmmm64, EVEX_Vpmovzxdq_xmm_k1z_xmmm64;
    PMOVSXBW: Vec128, VEX_Vpmovsxbw_xmm_xmmm64, EVEX_Vpmovsxbw_xmm_k1z_xmmm64;
    PMOVSXBD: Vec128, VEX_Vpmovsxbd_xmm_xmmm32, EVEX_Vpmovsxbd_xmm_k1z_xmmm32;
    PMOVSXBQ: Vec128, VEX_Vpmovsxbq_xmm_xmmm16, EVEX_Vpmovsxbq_xmm_k1z_xmmm16;
    PMOVSXWD: Vec128, VEX_Vpmovsxwd_xmm_xmmm64, EVEX_Vpmovsxwd_xmm_k1z_xmmm64;
    PMOVSXWQ: Vec128, VEX_Vpmovsxwq_xmm_xmmm32, EVEX_Vpmovsxwq_xmm_k1z_xmmm32;
    PMOVSXDQ: Vec128, VEX_Vpmovsxdq_xmm_xmmm64, EVEX_Vpmovsxdq_xmm_k1z_xmmm64;
    PACKSSWB: Vec128, VEX_Vpacksswb_xmm_xmm_xmmm128, EVEX_Vpacksswb_xmm_k1z_xmm_xmmm128;
    PACKSSDW: Vec128, VEX_Vpackssdw_xmm_xmm_xmmm128, EVEX_Vpackssdw_xmm_k1z_xmm_xmmm128b32;
    PACKUSWB: Vec128, VEX_Vpackuswb_xmm_xmm_xmmm128, EVEX_Vpackuswb_xmm_k1z_xmm_xmmm128;
    PACKUSDW: Vec128, VEX_Vpackusdw_xmm_xmm_xmmm128, EVEX_Vpackusdw_xmm_k1z_xmm_xmmm128b32;
    PMOVWB: Vec128, INVALID, EVEX_Vpmovwb_xmmm64_k1z_xmm;
    PMOVDB: Vec128, INVALID, EVEX_Vpmovdb_xmmm32_k1z_xmm;
    PMOVQB: Vec128, INVALID, EVEX_Vpmovqb_xmmm16_k1z_xmm;
    PMOVDW: Vec128, INVALID, EVEX_Vpmovdw_xmmm64_k1z_xmm;
    PMOVQW: Vec128, INVALID, EVEX_Vpmovqw_xmmm32_k1z_xmm;
    PMOVQD: Vec128, INVALID, EVEX_Vpmovqd_xmmm64_k1z_xmm;
    CVTDQ2PS: Vec128, VEX_Vcvtdq2ps_xmm_xmmm128, EVEX_Vcvtdq2ps_xmm_k1z_xmmm128b32;
    CVTDQ2PD: Vec128, VEX_Vcvtdq2pd_xmm_xmmm64, EVEX_Vcvtdq2pd_xmm_k1z_xmmm64b32;
    CVTQQ2PS: Vec128, INVALID, EVEX_Vcvtqq2ps_xmm_k1z_xmmm128b64;
    CVTQQ2PD: Vec128, INVALID, EVEX_Vcvtqq2pd_xmm_k1z_xmmm128b64;
    CVTTPS2DQ: Vec128, VEX_Vcvttps2dq_xmm_xmmm128, EVEX_Vcvttps2dq_xmm_k1z_xmmm128b32;
    CVTTPD2DQ: Vec128, VEX_Vcvttpd2dq_xmm_xmmm128, EVEX_Vcvttpd2dq_xmm_k1z_xmmm128b64;
    CVTTPS2QQ: Vec128, INVALID, EVEX_Vcvttps2qq_xmm_k1z_xmmm64b32;
    CVTTPD2QQ: Vec128, INVALID, EVEX_Vcvttpd2qq_xmm_k1z_xmmm128b64;
    CVTUDQ2PS: Vec128, INVALID, EVEX_Vcvtudq2ps_xmm_k1z_xmmm128b32;
    CVTUDQ2PD: Vec128, INVALID, EVEX_Vcvtudq2pd_xmm_k1z_xmmm64b32;
    CVTUQQ2PS: Vec128, INVALID, EVEX_Vcvtuqq2ps_xmm_k1z_xmmm128b64;
    CVTUQQ2PD: Vec128, INVALID, EVEX_Vcvtuqq2pd_xmm_k1z_xmmm128b64;
    CVTUSI2SS: Vec128, INVALID, EVEX_Vcvtusi2ss_xmm_xmm_rm64_er;
    CVTUSI2SD: Vec128, INVALID, EVEX_Vcvtusi2sd_xmm_xmm_rm64_er;
    CVTTPS2UDQ: Vec128, INVALID, EVEX_Vcvttps2udq_xmm_k1z_xmmm128b32;
    CVTTPD2UDQ: Vec128, INVALID, EVEX_Vcvttpd2udq_xmm_k1z_xmmm128b64;
    CVTTPS2UQQ: Vec128, INVALID, EVEX_Vcvttps2uqq_xmm_k1z_xmmm64b32;
    CVTTPD2UQQ: Vec128, INVALID, EVEX_Vcvttpd2uqq_xmm_k1z_xmmm128b64;
    CVTTSS2USI: Vec128, INVALID, EVEX_Vcvttss2usi_r64_xmmm32_sae;
    CVTTSD2USI: Vec128, INVALID, EVEX_Vcvttsd2usi_r64_xmmm64_sae;
    CVTTSS2USI_32: Vec128, INVALID, EVEX_Vcvttss2usi_r32_xmmm32_sae;
    CVTTSD2USI_32: Vec128, INVALID, EVEX_Vcvttsd2usi_r32_xmmm64_sae;
    CVTPS2PD: Vec128, VEX_Vcvtps2pd_xmm_xmmm64, EVEX_Vcvtps2pd_xmm_k1z_xmmm64b32;
    CVTPD2PS: Vec128, VEX_Vcvtpd2ps_xmm_xmmm128, EVEX_Vcvtpd2ps_xmm_k1z_xmmm128b64;
    CVTPH2PS: Vec128, VEX_Vcvtph2ps_xmm_xmmm64, EVEX_Vcvtph2ps_xmm_k1z_xmmm64;
    CVTPS2PH: Vec128, VEX_Vcvtps2ph_xmmm64_xmm_imm8, EVEX_Vcvtps2ph_xmmm64_k1z_xmm_imm8;
    CVTSS2SD: Vec128, VEX_Vcvtss2sd_xmm_xmm_xmmm32, EVEX_Vcvtss2sd_xmm_k1z_xmm_xmmm32_sae;
    CVTSD2SS: Vec128, VEX_Vcvtsd2ss_xmm_xmm_xmmm64, EVEX_Vcvtsd2ss_xmm_k1z_xmm_xmmm64_er;
    CVTSI2SS: Vec128, VEX_Vcvtsi2ss_xmm_xmm_rm64, EVEX_Vcvtsi2ss_xmm_xmm_rm64_er;
    CVTSI2SD: Vec128, VEX_Vcvtsi2sd_xmm_xmm_rm64, EVEX_Vcvtsi2sd_xmm_xmm_rm64_er;
    CVTSI2SS_32: Vec128, VEX_Vcvtsi2ss_xmm_xmm_rm32, EVEX_Vcvtsi2ss_xmm_xmm_rm32_er;
    CVTSI2SD_32: Vec128, VEX_Vcvtsi2sd_xmm_xmm_rm32, EVEX_Vcvtsi2sd_xmm_xmm_rm32_er;
    CVTTSS2SI: Vec128, VEX_Vcvttss2si_r64_xmmm32, EVEX_Vcvttss2si_r64_xmmm32_sae;
    CVTTSD2SI: Vec128, VEX_Vcvttsd2si_r64_xmmm64, EVEX_Vcvttsd2si_r64_xmmm64_sae;
    CVTTSS2SI_32: Vec128, VEX_Vcvttss2si_r32_xmmm32, EVEX_Vcvttss2si_r32_xmmm32_sae;
    CVTTSD2SI_32: Vec128, VEX_Vcvttsd2si_r32_xmmm64, EVEX_Vcvttsd2si_r32_xmmm64_sae;
    // Lanes
    BROADCASTSS: Vec128, VEX_Vbroadcastss_xmm_m32, EVEX_Vbroadcastss_xmm_k1z_xmmm32;
    PBROADCASTB: Vec128, VEX_Vpbroadcastb_xmm_xmmm8, EVEX_Vpbroadcastb_xmm_k1z_xmmm8;
    PBROADCASTW: Vec128, VEX_Vpbroadcastw_xmm_xmmm16, EVEX_Vpbroadcastw_xmm_k1z_xmmm16;
    PBROADCASTD: Vec128, VEX_Vpbroadcastd_xmm_xmmm32, EVEX_Vpbroadcastd_xmm_k1z_xmmm32;
    PBROADCASTQ: Vec128, VEX_Vpbroadcastq_xmm_xmmm64, EVEX_Vpbroadcastq_xmm_k1z_xmmm64;
    PBROADCASTB_GENERAL: Vec128, INVALID, EVEX_Vpbroadcastb_xmm_k1z_r32;
    PBROADCASTW_GENERAL: Vec128, INVALID, EVEX_Vpbroadcastw_xmm_k1z_r32;
    PBROADCASTD_GENERAL: Vec128, INVALID, EVEX_Vpbroadcastd_xmm_k1z_r32;
    PBROADCASTQ_GENERAL: Vec128, INVALID, EVEX_Vpbroadcastq_xmm_k1z_r64;
    PINSRB: Vec128, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8;
    PINSRW: Vec128, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8;
    PINSRD: Vec128, VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8;
    PINSRQ: Vec128, VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8;
    INSERTPS: Vec128, VEX_Vinsertps_xmm_xmm_xmmm32_imm8, EVEX_Vinsertps_xmm_xmm_xmmm32_imm8;
    PEXTRB: Vec128, VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8;
    PEXTRW: Vec128, VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8;
    PEXTRD: Vec128, VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8;
    PEXTRQ: Vec128, VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8;
    PALIGNR: Vec128, VEX_Vpalignr_xmm_xmm_xmmm128_imm8, EVEX_Vpalignr_xmm_k1z_xmm_xmmm128_imm8;
    PSHUFB: Vec128, VEX_Vpshufb_xmm_xmm_xmmm128, EVEX_Vpshufb_xmm_k1z_xmm_xmmm128;
    SHUFPS: Vec128, VEX_Vshufps_xmm_xmm_xmmm128_imm8, EVEX_Vshufps_xmm_k1z_xmm_xmmm128b32_imm8;
    UNPCKLPS: Vec128, VEX_Vunpcklps_xmm_xmm_xmmm128, EVEX_Vunpcklps_xmm_k1z_xmm_xmmm128b32;
    UNPCKHPS: Vec128, VEX_Vunpckhps_xmm_xmm_xmmm128, EVEX_Vunpckhps_xmm_k1z_xmm_xmmm128b32;
    UNPCKLPD: Vec128, VEX_Vunpcklpd_xmm_xmm_xmmm128, EVEX_Vunpcklpd_xmm_k1z_xmm_xmmm128b64;
    UNPCKHPD: Vec128, VEX_Vunpckhpd_xmm_xmm_xmmm128, EVEX_Vunpckhpd_xmm_k1z_xmm_xmmm128b64;
    PUNPCKLBW: Vec128, VEX_Vpunpcklbw_xmm_xmm_xmmm128, EVEX_Vpunpcklbw_xmm_k1z_xmm_xmmm128;
    PUNPCKHBW: Vec128, VEX_Vpunpckhbw_xmm_xmm_xmmm128, EVEX_Vpunpckhbw_xmm_k1z_xmm_xmmm128;
    PUNPCKLWD: Vec128, VEX_Vpunpcklwd_xmm_xmm_xmmm128, EVEX_Vpunpcklwd_xmm_k1z_xmm_xmmm128;
    PUNPCKHWD: Vec128, VEX_Vpunpckhwd_xmm_xmm_xmmm128, EVEX_Vpunpckhwd_xmm_k1z_xmm_xmmm128;
    COMPRESSPS: Vec128, INVALID, EVEX_Vcompressps_xmmm128_k1z_xmm;
    COMPRESSPD: Vec128, INVALID, EVEX_Vcompresspd_xmmm128_k1z_xmm;
    PERMPS: Vec256, VEX_Vpermps_ymm_ymm_ymmm256, EVEX_Vpermps_ymm_k1z_ymm_ymmm256b32;
    PERMB: Vec128, INVALID, EVEX_Vpermb_xmm_k1z_xmm_xmmm128;
    PERMT2B: Vec128, INVALID, EVEX_Vpermt2b_xmm_k1z_xmm_xmmm128;
    PERMW: Vec128, INVALID, EVEX_Vpermw_xmm_k1z_xmm_xmmm128;
    PERMT2W: Vec128, INVALID, EVEX_Vpermt2w_xmm_k1z_xmm_xmmm128;
    PERMT2PS: Vec128, INVALID, EVEX_Vpermt2ps_xmm_k1z_xmm_xmmm128b32;
    PERMQ: Vec256, VEX_Vpermq_ymm_ymmm256_imm8, EVEX_Vpermq_ymm_k1z_ymmm256b64_imm8;
    PERMQ_BY_LANE: Vec256, INVALID, EVEX_Vpermq_ymm_k1z_ymm_ymmm256b64;
    PERMI2B: Vec128, INVALID, EVEX_Vpermi2b_xmm_k1z_xmm_xmmm128;
    PERMI2W: Vec128, INVALID, EVEX_Vpermi2w_xmm_k1z_xmm_xmmm128;
    PERMI2D: Vec128, INVALID, EVEX_Vpermi2d_xmm_k1z_xmm_xmmm128b32;
    PERMI2Q: Vec128, INVALID, EVEX_Vpermi2q_xmm_k1z_xmm_xmmm128b64;
    PERM2F128: Vec256, VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, INVALID;
    SHUFF32X4: Vec256, INVALID, EVEX_Vshuff32x4_ymm_k1z_ymm_ymmm256b32_imm8;
    EXTRACT128: Vec256, VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf32x4_xmmm128_k1z_ymm_imm8;
    INSERT128: Vec256, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf32x4_ymm_k1z_ymm_xmmm128_imm8;
    EXTRACT256: Vec512, INVALID, EVEX_Vextractf32x8_ymmm256_k1z_zmm_imm8;
    INSERT256: Vec512, INVALID, EVEX_Vinsertf32x8_zmm_k1z_zmm_ymmm256_imm8;
}
