//! Vector instructions, each for every width and both encodings.

use iced_x86::Code;

use super::mir::Width;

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

macro_rules! opcodes {
    ($($name:ident: $narrowest:ident, $vex:ident, $evex:ident;)+) => {$(
        pub(super) const $name: Opcode =
            Opcode { narrowest: Width::$narrowest, vex: Code::$vex, evex: Code::$evex };
    )+};
}

opcodes! {
    // Moves
    MOVUPS: Xmm, VEX_Vmovups_xmm_xmmm128, EVEX_Vmovups_xmm_k1z_xmmm128;
    MOVUPS_STORE: Xmm, VEX_Vmovups_xmmm128_xmm, EVEX_Vmovups_xmmm128_k1z_xmm;
    MOVAPS: Xmm, VEX_Vmovaps_xmm_xmmm128, EVEX_Vmovaps_xmm_k1z_xmmm128;
    MOVNTPS: Xmm, VEX_Vmovntps_m128_xmm, EVEX_Vmovntps_m128_xmm;
    MOVSS: Xmm, VEX_Vmovss_xmm_m32, EVEX_Vmovss_xmm_k1z_m32;
    MOVSD: Xmm, VEX_Vmovsd_xmm_m64, EVEX_Vmovsd_xmm_k1z_m64;
    MOVSS_STORE: Xmm, VEX_Vmovss_m32_xmm, EVEX_Vmovss_m32_k1_xmm;
    MOVSD_STORE: Xmm, VEX_Vmovsd_m64_xmm, EVEX_Vmovsd_m64_k1_xmm;
    MOVQ_FROM_GENERAL: Xmm, VEX_Vmovq_xmm_rm64, EVEX_Vmovq_xmm_rm64;
    MOVQ_TO_GENERAL: Xmm, VEX_Vmovq_rm64_xmm, EVEX_Vmovq_rm64_xmm;
    MASKMOVPS: Xmm, VEX_Vmaskmovps_xmm_xmm_m128, INVALID;
    MASKMOVPD: Xmm, VEX_Vmaskmovpd_xmm_xmm_m128, INVALID;
    MASKMOVPS_STORE: Xmm, VEX_Vmaskmovps_m128_xmm_xmm, INVALID;
    MASKMOVPD_STORE: Xmm, VEX_Vmaskmovpd_m128_xmm_xmm, INVALID;
    MOVDQU8: Xmm, INVALID, EVEX_Vmovdqu8_xmm_k1z_xmmm128;
    MOVDQU16: Xmm, INVALID, EVEX_Vmovdqu16_xmm_k1z_xmmm128;
    MOVDQU32: Xmm, INVALID, EVEX_Vmovdqu32_xmm_k1z_xmmm128;
    MOVDQU64: Xmm, INVALID, EVEX_Vmovdqu64_xmm_k1z_xmmm128;
    MOVDQU8_STORE: Xmm, INVALID, EVEX_Vmovdqu8_xmmm128_k1z_xmm;
    MOVDQU16_STORE: Xmm, INVALID, EVEX_Vmovdqu16_xmmm128_k1z_xmm;
    MOVDQU32_STORE: Xmm, INVALID, EVEX_Vmovdqu32_xmmm128_k1z_xmm;
    MOVDQU64_STORE: Xmm, INVALID, EVEX_Vmovdqu64_xmmm128_k1z_xmm;
    GATHERDPS: Xmm, VEX_Vgatherdps_xmm_vm32x_xmm, EVEX_Vgatherdps_xmm_k1_vm32x;
    GATHERDPD: Xmm, VEX_Vgatherdpd_xmm_vm32x_xmm, EVEX_Vgatherdpd_xmm_k1_vm32x;
    GATHERQPS: Xmm, VEX_Vgatherqps_xmm_vm64x_xmm, EVEX_Vgatherqps_xmm_k1_vm64x;
    GATHERQPD: Xmm, VEX_Vgatherqpd_xmm_vm64x_xmm, EVEX_Vgatherqpd_xmm_k1_vm64x;
    // Floats
    ADDPS: Xmm, VEX_Vaddps_xmm_xmm_xmmm128, EVEX_Vaddps_xmm_k1z_xmm_xmmm128b32;
    ADDPD: Xmm, VEX_Vaddpd_xmm_xmm_xmmm128, EVEX_Vaddpd_xmm_k1z_xmm_xmmm128b64;
    ADDSS: Xmm, VEX_Vaddss_xmm_xmm_xmmm32, EVEX_Vaddss_xmm_k1z_xmm_xmmm32_er;
    ADDSD: Xmm, VEX_Vaddsd_xmm_xmm_xmmm64, EVEX_Vaddsd_xmm_k1z_xmm_xmmm64_er;
    SUBPS: Xmm, VEX_Vsubps_xmm_xmm_xmmm128, EVEX_Vsubps_xmm_k1z_xmm_xmmm128b32;
    SUBPD: Xmm, VEX_Vsubpd_xmm_xmm_xmmm128, EVEX_Vsubpd_xmm_k1z_xmm_xmmm128b64;
    SUBSS: Xmm, VEX_Vsubss_xmm_xmm_xmmm32, EVEX_Vsubss_xmm_k1z_xmm_xmmm32_er;
    SUBSD: Xmm, VEX_Vsubsd_xmm_xmm_xmmm64, EVEX_Vsubsd_xmm_k1z_xmm_xmmm64_er;
    MULPS: Xmm, VEX_Vmulps_xmm_xmm_xmmm128, EVEX_Vmulps_xmm_k1z_xmm_xmmm128b32;
    MULPD: Xmm, VEX_Vmulpd_xmm_xmm_xmmm128, EVEX_Vmulpd_xmm_k1z_xmm_xmmm128b64;
    MULSS: Xmm, VEX_Vmulss_xmm_xmm_xmmm32, EVEX_Vmulss_xmm_k1z_xmm_xmmm32_er;
    MULSD: Xmm, VEX_Vmulsd_xmm_xmm_xmmm64, EVEX_Vmulsd_xmm_k1z_xmm_xmmm64_er;
    DIVPS: Xmm, VEX_Vdivps_xmm_xmm_xmmm128, EVEX_Vdivps_xmm_k1z_xmm_xmmm128b32;
    DIVPD: Xmm, VEX_Vdivpd_xmm_xmm_xmmm128, EVEX_Vdivpd_xmm_k1z_xmm_xmmm128b64;
    DIVSS: Xmm, VEX_Vdivss_xmm_xmm_xmmm32, EVEX_Vdivss_xmm_k1z_xmm_xmmm32_er;
    DIVSD: Xmm, VEX_Vdivsd_xmm_xmm_xmmm64, EVEX_Vdivsd_xmm_k1z_xmm_xmmm64_er;
    MINPS: Xmm, VEX_Vminps_xmm_xmm_xmmm128, EVEX_Vminps_xmm_k1z_xmm_xmmm128b32;
    MINPD: Xmm, VEX_Vminpd_xmm_xmm_xmmm128, EVEX_Vminpd_xmm_k1z_xmm_xmmm128b64;
    MINSS: Xmm, VEX_Vminss_xmm_xmm_xmmm32, EVEX_Vminss_xmm_k1z_xmm_xmmm32_sae;
    MINSD: Xmm, VEX_Vminsd_xmm_xmm_xmmm64, EVEX_Vminsd_xmm_k1z_xmm_xmmm64_sae;
    MAXPS: Xmm, VEX_Vmaxps_xmm_xmm_xmmm128, EVEX_Vmaxps_xmm_k1z_xmm_xmmm128b32;
    MAXPD: Xmm, VEX_Vmaxpd_xmm_xmm_xmmm128, EVEX_Vmaxpd_xmm_k1z_xmm_xmmm128b64;
    MAXSS: Xmm, VEX_Vmaxss_xmm_xmm_xmmm32, EVEX_Vmaxss_xmm_k1z_xmm_xmmm32_sae;
    MAXSD: Xmm, VEX_Vmaxsd_xmm_xmm_xmmm64, EVEX_Vmaxsd_xmm_k1z_xmm_xmmm64_sae;
    SQRTPS: Xmm, VEX_Vsqrtps_xmm_xmmm128, EVEX_Vsqrtps_xmm_k1z_xmmm128b32;
    SQRTPD: Xmm, VEX_Vsqrtpd_xmm_xmmm128, EVEX_Vsqrtpd_xmm_k1z_xmmm128b64;
    SQRTSS: Xmm, VEX_Vsqrtss_xmm_xmm_xmmm32, EVEX_Vsqrtss_xmm_k1z_xmm_xmmm32_er;
    SQRTSD: Xmm, VEX_Vsqrtsd_xmm_xmm_xmmm64, EVEX_Vsqrtsd_xmm_k1z_xmm_xmmm64_er;
    ROUNDPS: Xmm, VEX_Vroundps_xmm_xmmm128_imm8, EVEX_Vrndscaleps_xmm_k1z_xmmm128b32_imm8;
    ROUNDPD: Xmm, VEX_Vroundpd_xmm_xmmm128_imm8, EVEX_Vrndscalepd_xmm_k1z_xmmm128b64_imm8;
    ROUNDSS: Xmm, VEX_Vroundss_xmm_xmm_xmmm32_imm8, EVEX_Vrndscaless_xmm_k1z_xmm_xmmm32_imm8_sae;
    ROUNDSD: Xmm, VEX_Vroundsd_xmm_xmm_xmmm64_imm8, EVEX_Vrndscalesd_xmm_k1z_xmm_xmmm64_imm8_sae;
    CMPPS: Xmm, VEX_Vcmpps_xmm_xmm_xmmm128_imm8, EVEX_Vcmpps_kr_k1_xmm_xmmm128b32_imm8;
    CMPPD: Xmm, VEX_Vcmppd_xmm_xmm_xmmm128_imm8, EVEX_Vcmppd_kr_k1_xmm_xmmm128b64_imm8;
    CMPSS: Xmm, VEX_Vcmpss_xmm_xmm_xmmm32_imm8, EVEX_Vcmpss_kr_k1_xmm_xmmm32_imm8_sae;
    CMPSD: Xmm, VEX_Vcmpsd_xmm_xmm_xmmm64_imm8, EVEX_Vcmpsd_kr_k1_xmm_xmmm64_imm8_sae;
    UCOMISS: Xmm, VEX_Vucomiss_xmm_xmmm32, EVEX_Vucomiss_xmm_xmmm32_sae;
    UCOMISD: Xmm, VEX_Vucomisd_xmm_xmmm64, EVEX_Vucomisd_xmm_xmmm64_sae;
    ANDPS: Xmm, VEX_Vandps_xmm_xmm_xmmm128, EVEX_Vandps_xmm_k1z_xmm_xmmm128b32;
    XORPS: Xmm, VEX_Vxorps_xmm_xmm_xmmm128, EVEX_Vxorps_xmm_k1z_xmm_xmmm128b32;
    FMADD132PS: Xmm, VEX_Vfmadd132ps_xmm_xmm_xmmm128, EVEX_Vfmadd132ps_xmm_k1z_xmm_xmmm128b32;
    FMADD132PD: Xmm, VEX_Vfmadd132pd_xmm_xmm_xmmm128, EVEX_Vfmadd132pd_xmm_k1z_xmm_xmmm128b64;
    FMADD132SS: Xmm, VEX_Vfmadd132ss_xmm_xmm_xmmm32, EVEX_Vfmadd132ss_xmm_k1z_xmm_xmmm32_er;
    FMADD132SD: Xmm, VEX_Vfmadd132sd_xmm_xmm_xmmm64, EVEX_Vfmadd132sd_xmm_k1z_xmm_xmmm64_er;
    FMADD213PS: Xmm, VEX_Vfmadd213ps_xmm_xmm_xmmm128, EVEX_Vfmadd213ps_xmm_k1z_xmm_xmmm128b32;
    FMADD213PD: Xmm, VEX_Vfmadd213pd_xmm_xmm_xmmm128, EVEX_Vfmadd213pd_xmm_k1z_xmm_xmmm128b64;
    FMADD213SS: Xmm, VEX_Vfmadd213ss_xmm_xmm_xmmm32, EVEX_Vfmadd213ss_xmm_k1z_xmm_xmmm32_er;
    FMADD213SD: Xmm, VEX_Vfmadd213sd_xmm_xmm_xmmm64, EVEX_Vfmadd213sd_xmm_k1z_xmm_xmmm64_er;
    FMADD231PS: Xmm, VEX_Vfmadd231ps_xmm_xmm_xmmm128, EVEX_Vfmadd231ps_xmm_k1z_xmm_xmmm128b32;
    FMADD231PD: Xmm, VEX_Vfmadd231pd_xmm_xmm_xmmm128, EVEX_Vfmadd231pd_xmm_k1z_xmm_xmmm128b64;
    FMADD231SS: Xmm, VEX_Vfmadd231ss_xmm_xmm_xmmm32, EVEX_Vfmadd231ss_xmm_k1z_xmm_xmmm32_er;
    FMADD231SD: Xmm, VEX_Vfmadd231sd_xmm_xmm_xmmm64, EVEX_Vfmadd231sd_xmm_k1z_xmm_xmmm64_er;
    FNMADD132PS: Xmm, VEX_Vfnmadd132ps_xmm_xmm_xmmm128, EVEX_Vfnmadd132ps_xmm_k1z_xmm_xmmm128b32;
    FNMADD132PD: Xmm, VEX_Vfnmadd132pd_xmm_xmm_xmmm128, EVEX_Vfnmadd132pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD132SS: Xmm, VEX_Vfnmadd132ss_xmm_xmm_xmmm32, EVEX_Vfnmadd132ss_xmm_k1z_xmm_xmmm32_er;
    FNMADD132SD: Xmm, VEX_Vfnmadd132sd_xmm_xmm_xmmm64, EVEX_Vfnmadd132sd_xmm_k1z_xmm_xmmm64_er;
    FNMADD213PS: Xmm, VEX_Vfnmadd213ps_xmm_xmm_xmmm128, EVEX_Vfnmadd213ps_xmm_k1z_xmm_xmmm128b32;
    FNMADD213PD: Xmm, VEX_Vfnmadd213pd_xmm_xmm_xmmm128, EVEX_Vfnmadd213pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD213SS: Xmm, VEX_Vfnmadd213ss_xmm_xmm_xmmm32, EVEX_Vfnmadd213ss_xmm_k1z_xmm_xmmm32_er;
    FNMADD213SD: Xmm, VEX_Vfnmadd213sd_xmm_xmm_xmmm64, EVEX_Vfnmadd213sd_xmm_k1z_xmm_xmmm64_er;
    FNMADD231PS: Xmm, VEX_Vfnmadd231ps_xmm_xmm_xmmm128, EVEX_Vfnmadd231ps_xmm_k1z_xmm_xmmm128b32;
    FNMADD231PD: Xmm, VEX_Vfnmadd231pd_xmm_xmm_xmmm128, EVEX_Vfnmadd231pd_xmm_k1z_xmm_xmmm128b64;
    FNMADD231SS: Xmm, VEX_Vfnmadd231ss_xmm_xmm_xmmm32, EVEX_Vfnmadd231ss_xmm_k1z_xmm_xmmm32_er;
    FNMADD231SD: Xmm, VEX_Vfnmadd231sd_xmm_xmm_xmmm64, EVEX_Vfnmadd231sd_xmm_k1z_xmm_xmmm64_er;
    FMSUB132PS: Xmm, VEX_Vfmsub132ps_xmm_xmm_xmmm128, EVEX_Vfmsub132ps_xmm_k1z_xmm_xmmm128b32;
    FMSUB132PD: Xmm, VEX_Vfmsub132pd_xmm_xmm_xmmm128, EVEX_Vfmsub132pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB132SS: Xmm, VEX_Vfmsub132ss_xmm_xmm_xmmm32, EVEX_Vfmsub132ss_xmm_k1z_xmm_xmmm32_er;
    FMSUB132SD: Xmm, VEX_Vfmsub132sd_xmm_xmm_xmmm64, EVEX_Vfmsub132sd_xmm_k1z_xmm_xmmm64_er;
    FMSUB213PS: Xmm, VEX_Vfmsub213ps_xmm_xmm_xmmm128, EVEX_Vfmsub213ps_xmm_k1z_xmm_xmmm128b32;
    FMSUB213PD: Xmm, VEX_Vfmsub213pd_xmm_xmm_xmmm128, EVEX_Vfmsub213pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB213SS: Xmm, VEX_Vfmsub213ss_xmm_xmm_xmmm32, EVEX_Vfmsub213ss_xmm_k1z_xmm_xmmm32_er;
    FMSUB213SD: Xmm, VEX_Vfmsub213sd_xmm_xmm_xmmm64, EVEX_Vfmsub213sd_xmm_k1z_xmm_xmmm64_er;
    FMSUB231PS: Xmm, VEX_Vfmsub231ps_xmm_xmm_xmmm128, EVEX_Vfmsub231ps_xmm_k1z_xmm_xmmm128b32;
    FMSUB231PD: Xmm, VEX_Vfmsub231pd_xmm_xmm_xmmm128, EVEX_Vfmsub231pd_xmm_k1z_xmm_xmmm128b64;
    FMSUB231SS: Xmm, VEX_Vfmsub231ss_xmm_xmm_xmmm32, EVEX_Vfmsub231ss_xmm_k1z_xmm_xmmm32_er;
    FMSUB231SD: Xmm, VEX_Vfmsub231sd_xmm_xmm_xmmm64, EVEX_Vfmsub231sd_xmm_k1z_xmm_xmmm64_er;
    // Integers
    PADDB: Xmm, VEX_Vpaddb_xmm_xmm_xmmm128, EVEX_Vpaddb_xmm_k1z_xmm_xmmm128;
    PADDW: Xmm, VEX_Vpaddw_xmm_xmm_xmmm128, EVEX_Vpaddw_xmm_k1z_xmm_xmmm128;
    PADDD: Xmm, VEX_Vpaddd_xmm_xmm_xmmm128, EVEX_Vpaddd_xmm_k1z_xmm_xmmm128b32;
    PADDQ: Xmm, VEX_Vpaddq_xmm_xmm_xmmm128, EVEX_Vpaddq_xmm_k1z_xmm_xmmm128b64;
    PSUBB: Xmm, VEX_Vpsubb_xmm_xmm_xmmm128, EVEX_Vpsubb_xmm_k1z_xmm_xmmm128;
    PSUBW: Xmm, VEX_Vpsubw_xmm_xmm_xmmm128, EVEX_Vpsubw_xmm_k1z_xmm_xmmm128;
    PSUBD: Xmm, VEX_Vpsubd_xmm_xmm_xmmm128, EVEX_Vpsubd_xmm_k1z_xmm_xmmm128b32;
    PSUBQ: Xmm, VEX_Vpsubq_xmm_xmm_xmmm128, EVEX_Vpsubq_xmm_k1z_xmm_xmmm128b64;
    PMINSB: Xmm, VEX_Vpminsb_xmm_xmm_xmmm128, EVEX_Vpminsb_xmm_k1z_xmm_xmmm128;
    PMINSW: Xmm, VEX_Vpminsw_xmm_xmm_xmmm128, EVEX_Vpminsw_xmm_k1z_xmm_xmmm128;
    PMINSD: Xmm, VEX_Vpminsd_xmm_xmm_xmmm128, EVEX_Vpminsd_xmm_k1z_xmm_xmmm128b32;
    PMINSQ: Xmm, INVALID, EVEX_Vpminsq_xmm_k1z_xmm_xmmm128b64;
    PMINUB: Xmm, VEX_Vpminub_xmm_xmm_xmmm128, EVEX_Vpminub_xmm_k1z_xmm_xmmm128;
    PMINUW: Xmm, VEX_Vpminuw_xmm_xmm_xmmm128, EVEX_Vpminuw_xmm_k1z_xmm_xmmm128;
    PMINUD: Xmm, VEX_Vpminud_xmm_xmm_xmmm128, EVEX_Vpminud_xmm_k1z_xmm_xmmm128b32;
    PMINUQ: Xmm, INVALID, EVEX_Vpminuq_xmm_k1z_xmm_xmmm128b64;
    PMAXSB: Xmm, VEX_Vpmaxsb_xmm_xmm_xmmm128, EVEX_Vpmaxsb_xmm_k1z_xmm_xmmm128;
    PMAXSW: Xmm, VEX_Vpmaxsw_xmm_xmm_xmmm128, EVEX_Vpmaxsw_xmm_k1z_xmm_xmmm128;
    PMAXSD: Xmm, VEX_Vpmaxsd_xmm_xmm_xmmm128, EVEX_Vpmaxsd_xmm_k1z_xmm_xmmm128b32;
    PMAXSQ: Xmm, INVALID, EVEX_Vpmaxsq_xmm_k1z_xmm_xmmm128b64;
    PMAXUB: Xmm, VEX_Vpmaxub_xmm_xmm_xmmm128, EVEX_Vpmaxub_xmm_k1z_xmm_xmmm128;
    PMAXUW: Xmm, VEX_Vpmaxuw_xmm_xmm_xmmm128, EVEX_Vpmaxuw_xmm_k1z_xmm_xmmm128;
    PMAXUD: Xmm, VEX_Vpmaxud_xmm_xmm_xmmm128, EVEX_Vpmaxud_xmm_k1z_xmm_xmmm128b32;
    PMAXUQ: Xmm, INVALID, EVEX_Vpmaxuq_xmm_k1z_xmm_xmmm128b64;
    PABSB: Xmm, VEX_Vpabsb_xmm_xmmm128, EVEX_Vpabsb_xmm_k1z_xmmm128;
    PABSW: Xmm, VEX_Vpabsw_xmm_xmmm128, EVEX_Vpabsw_xmm_k1z_xmmm128;
    PABSD: Xmm, VEX_Vpabsd_xmm_xmmm128, EVEX_Vpabsd_xmm_k1z_xmmm128b32;
    PABSQ: Xmm, INVALID, EVEX_Vpabsq_xmm_k1z_xmmm128b64;
    PMULLW: Xmm, VEX_Vpmullw_xmm_xmm_xmmm128, EVEX_Vpmullw_xmm_k1z_xmm_xmmm128;
    PMULLD: Xmm, VEX_Vpmulld_xmm_xmm_xmmm128, EVEX_Vpmulld_xmm_k1z_xmm_xmmm128b32;
    PMULLQ: Xmm, INVALID, EVEX_Vpmullq_xmm_k1z_xmm_xmmm128b64;
    PMULHUW: Xmm, VEX_Vpmulhuw_xmm_xmm_xmmm128, EVEX_Vpmulhuw_xmm_k1z_xmm_xmmm128;
    PMULUDQ: Xmm, VEX_Vpmuludq_xmm_xmm_xmmm128, EVEX_Vpmuludq_xmm_k1z_xmm_xmmm128b64;
    PADDSB: Xmm, VEX_Vpaddsb_xmm_xmm_xmmm128, EVEX_Vpaddsb_xmm_k1z_xmm_xmmm128;
    PADDSW: Xmm, VEX_Vpaddsw_xmm_xmm_xmmm128, EVEX_Vpaddsw_xmm_k1z_xmm_xmmm128;
    PADDUSB: Xmm, VEX_Vpaddusb_xmm_xmm_xmmm128, EVEX_Vpaddusb_xmm_k1z_xmm_xmmm128;
    PADDUSW: Xmm, VEX_Vpaddusw_xmm_xmm_xmmm128, EVEX_Vpaddusw_xmm_k1z_xmm_xmmm128;
    PSUBSB: Xmm, VEX_Vpsubsb_xmm_xmm_xmmm128, EVEX_Vpsubsb_xmm_k1z_xmm_xmmm128;
    PSUBSW: Xmm, VEX_Vpsubsw_xmm_xmm_xmmm128, EVEX_Vpsubsw_xmm_k1z_xmm_xmmm128;
    PSUBUSB: Xmm, VEX_Vpsubusb_xmm_xmm_xmmm128, EVEX_Vpsubusb_xmm_k1z_xmm_xmmm128;
    PSUBUSW: Xmm, VEX_Vpsubusw_xmm_xmm_xmmm128, EVEX_Vpsubusw_xmm_k1z_xmm_xmmm128;
    PMADDWD: Xmm, VEX_Vpmaddwd_xmm_xmm_xmmm128, EVEX_Vpmaddwd_xmm_k1z_xmm_xmmm128;
    PDPBUSD: Xmm, VEX_Vpdpbusd_xmm_xmm_xmmm128, EVEX_Vpdpbusd_xmm_k1z_xmm_xmmm128b32;
    DPBF16PS: Xmm, INVALID, EVEX_Vdpbf16ps_xmm_k1z_xmm_xmmm128b32;
    PAND: Xmm, VEX_Vpand_xmm_xmm_xmmm128, EVEX_Vpandd_xmm_k1z_xmm_xmmm128b32;
    POR: Xmm, VEX_Vpor_xmm_xmm_xmmm128, EVEX_Vpord_xmm_k1z_xmm_xmmm128b32;
    PXOR: Xmm, VEX_Vpxor_xmm_xmm_xmmm128, EVEX_Vpxord_xmm_k1z_xmm_xmmm128b32;
    PSLLW: Xmm, VEX_Vpsllw_xmm_xmm_imm8, EVEX_Vpsllw_xmm_k1z_xmmm128_imm8;
    PSLLD: Xmm, VEX_Vpslld_xmm_xmm_imm8, EVEX_Vpslld_xmm_k1z_xmmm128b32_imm8;
    PSLLQ: Xmm, VEX_Vpsllq_xmm_xmm_imm8, EVEX_Vpsllq_xmm_k1z_xmmm128b64_imm8;
    PSRLW: Xmm, VEX_Vpsrlw_xmm_xmm_imm8, EVEX_Vpsrlw_xmm_k1z_xmmm128_imm8;
    PSRLD: Xmm, VEX_Vpsrld_xmm_xmm_imm8, EVEX_Vpsrld_xmm_k1z_xmmm128b32_imm8;
    PSRLQ: Xmm, VEX_Vpsrlq_xmm_xmm_imm8, EVEX_Vpsrlq_xmm_k1z_xmmm128b64_imm8;
    PSRAW: Xmm, VEX_Vpsraw_xmm_xmm_imm8, EVEX_Vpsraw_xmm_k1z_xmmm128_imm8;
    PSRAD: Xmm, VEX_Vpsrad_xmm_xmm_imm8, EVEX_Vpsrad_xmm_k1z_xmmm128b32_imm8;
    PSRAQ: Xmm, INVALID, EVEX_Vpsraq_xmm_k1z_xmmm128b64_imm8;
    PSLLVW: Xmm, INVALID, EVEX_Vpsllvw_xmm_k1z_xmm_xmmm128;
    PSLLVD: Xmm, VEX_Vpsllvd_xmm_xmm_xmmm128, EVEX_Vpsllvd_xmm_k1z_xmm_xmmm128b32;
    PSLLVQ: Xmm, VEX_Vpsllvq_xmm_xmm_xmmm128, EVEX_Vpsllvq_xmm_k1z_xmm_xmmm128b64;
    PSRLVW: Xmm, INVALID, EVEX_Vpsrlvw_xmm_k1z_xmm_xmmm128;
    PSRLVD: Xmm, VEX_Vpsrlvd_xmm_xmm_xmmm128, EVEX_Vpsrlvd_xmm_k1z_xmm_xmmm128b32;
    PSRLVQ: Xmm, VEX_Vpsrlvq_xmm_xmm_xmmm128, EVEX_Vpsrlvq_xmm_k1z_xmm_xmmm128b64;
    PSRAVW: Xmm, INVALID, EVEX_Vpsravw_xmm_k1z_xmm_xmmm128;
    PSRAVD: Xmm, VEX_Vpsravd_xmm_xmm_xmmm128, EVEX_Vpsravd_xmm_k1z_xmm_xmmm128b32;
    PSRAVQ: Xmm, INVALID, EVEX_Vpsravq_xmm_k1z_xmm_xmmm128b64;
    // Masks
    PCMPEQB: Xmm, VEX_Vpcmpeqb_xmm_xmm_xmmm128, INVALID;
    PCMPEQW: Xmm, VEX_Vpcmpeqw_xmm_xmm_xmmm128, INVALID;
    PCMPEQD: Xmm, VEX_Vpcmpeqd_xmm_xmm_xmmm128, INVALID;
    PCMPEQQ: Xmm, VEX_Vpcmpeqq_xmm_xmm_xmmm128, INVALID;
    PCMPGTB: Xmm, VEX_Vpcmpgtb_xmm_xmm_xmmm128, INVALID;
    PCMPGTW: Xmm, VEX_Vpcmpgtw_xmm_xmm_xmmm128, INVALID;
    PCMPGTD: Xmm, VEX_Vpcmpgtd_xmm_xmm_xmmm128, INVALID;
    PCMPGTQ: Xmm, VEX_Vpcmpgtq_xmm_xmm_xmmm128, INVALID;
    PBLENDVB: Xmm, VEX_Vpblendvb_xmm_xmm_xmmm128_xmm, INVALID;
    BLENDVPS: Xmm, VEX_Vblendvps_xmm_xmm_xmmm128_xmm, INVALID;
    BLENDVPD: Xmm, VEX_Vblendvpd_xmm_xmm_xmmm128_xmm, INVALID;
    BLENDPS: Xmm, VEX_Vblendps_xmm_xmm_xmmm128_imm8, INVALID;
    PCMPB: Xmm, INVALID, EVEX_Vpcmpb_kr_k1_xmm_xmmm128_imm8;
    PCMPW: Xmm, INVALID, EVEX_Vpcmpw_kr_k1_xmm_xmmm128_imm8;
    PCMPD: Xmm, INVALID, EVEX_Vpcmpd_kr_k1_xmm_xmmm128b32_imm8;
    PCMPQ: Xmm, INVALID, EVEX_Vpcmpq_kr_k1_xmm_xmmm128b64_imm8;
    PCMPUB: Xmm, INVALID, EVEX_Vpcmpub_kr_k1_xmm_xmmm128_imm8;
    PCMPUW: Xmm, INVALID, EVEX_Vpcmpuw_kr_k1_xmm_xmmm128_imm8;
    PCMPUD: Xmm, INVALID, EVEX_Vpcmpud_kr_k1_xmm_xmmm128b32_imm8;
    PCMPUQ: Xmm, INVALID, EVEX_Vpcmpuq_kr_k1_xmm_xmmm128b64_imm8;
    PBLENDMB: Xmm, INVALID, EVEX_Vpblendmb_xmm_k1z_xmm_xmmm128;
    PBLENDMW: Xmm, INVALID, EVEX_Vpblendmw_xmm_k1z_xmm_xmmm128;
    PBLENDMD: Xmm, INVALID, EVEX_Vpblendmd_xmm_k1z_xmm_xmmm128b32;
    PBLENDMQ: Xmm, INVALID, EVEX_Vpblendmq_xmm_k1z_xmm_xmmm128b64;
    // Conversions
    PMOVZXBW: Xmm, VEX_Vpmovzxbw_xmm_xmmm64, EVEX_Vpmovzxbw_xmm_k1z_xmmm64;
    PMOVZXBD: Xmm, VEX_Vpmovzxbd_xmm_xmmm32, EVEX_Vpmovzxbd_xmm_k1z_xmmm32;
    PMOVZXBQ: Xmm, VEX_Vpmovzxbq_xmm_xmmm16, EVEX_Vpmovzxbq_xmm_k1z_xmmm16;
    PMOVZXWD: Xmm, VEX_Vpmovzxwd_xmm_xmmm64, EVEX_Vpmovzxwd_xmm_k1z_xmmm64;
    PMOVZXWQ: Xmm, VEX_Vpmovzxwq_xmm_xmmm32, EVEX_Vpmovzxwq_xmm_k1z_xmmm32;
    PMOVZXDQ: Xmm, VEX_Vpmovzxdq_xmm_xmmm64, EVEX_Vpmovzxdq_xmm_k1z_xmmm64;
    PMOVSXBW: Xmm, VEX_Vpmovsxbw_xmm_xmmm64, EVEX_Vpmovsxbw_xmm_k1z_xmmm64;
    PMOVSXBD: Xmm, VEX_Vpmovsxbd_xmm_xmmm32, EVEX_Vpmovsxbd_xmm_k1z_xmmm32;
    PMOVSXBQ: Xmm, VEX_Vpmovsxbq_xmm_xmmm16, EVEX_Vpmovsxbq_xmm_k1z_xmmm16;
    PMOVSXWD: Xmm, VEX_Vpmovsxwd_xmm_xmmm64, EVEX_Vpmovsxwd_xmm_k1z_xmmm64;
    PMOVSXWQ: Xmm, VEX_Vpmovsxwq_xmm_xmmm32, EVEX_Vpmovsxwq_xmm_k1z_xmmm32;
    PMOVSXDQ: Xmm, VEX_Vpmovsxdq_xmm_xmmm64, EVEX_Vpmovsxdq_xmm_k1z_xmmm64;
    PMOVWB: Xmm, INVALID, EVEX_Vpmovwb_xmmm64_k1z_xmm;
    PMOVDB: Xmm, INVALID, EVEX_Vpmovdb_xmmm32_k1z_xmm;
    PMOVQB: Xmm, INVALID, EVEX_Vpmovqb_xmmm16_k1z_xmm;
    PMOVDW: Xmm, INVALID, EVEX_Vpmovdw_xmmm64_k1z_xmm;
    PMOVQW: Xmm, INVALID, EVEX_Vpmovqw_xmmm32_k1z_xmm;
    PMOVQD: Xmm, INVALID, EVEX_Vpmovqd_xmmm64_k1z_xmm;
    CVTDQ2PS: Xmm, VEX_Vcvtdq2ps_xmm_xmmm128, EVEX_Vcvtdq2ps_xmm_k1z_xmmm128b32;
    CVTDQ2PD: Xmm, VEX_Vcvtdq2pd_xmm_xmmm64, EVEX_Vcvtdq2pd_xmm_k1z_xmmm64b32;
    CVTQQ2PS: Xmm, INVALID, EVEX_Vcvtqq2ps_xmm_k1z_xmmm128b64;
    CVTQQ2PD: Xmm, INVALID, EVEX_Vcvtqq2pd_xmm_k1z_xmmm128b64;
    CVTTPS2DQ: Xmm, VEX_Vcvttps2dq_xmm_xmmm128, EVEX_Vcvttps2dq_xmm_k1z_xmmm128b32;
    CVTTPD2DQ: Xmm, VEX_Vcvttpd2dq_xmm_xmmm128, EVEX_Vcvttpd2dq_xmm_k1z_xmmm128b64;
    CVTTPS2QQ: Xmm, INVALID, EVEX_Vcvttps2qq_xmm_k1z_xmmm64b32;
    CVTTPD2QQ: Xmm, INVALID, EVEX_Vcvttpd2qq_xmm_k1z_xmmm128b64;
    CVTPS2PD: Xmm, VEX_Vcvtps2pd_xmm_xmmm64, EVEX_Vcvtps2pd_xmm_k1z_xmmm64b32;
    CVTPD2PS: Xmm, VEX_Vcvtpd2ps_xmm_xmmm128, EVEX_Vcvtpd2ps_xmm_k1z_xmmm128b64;
    CVTPH2PS: Xmm, VEX_Vcvtph2ps_xmm_xmmm64, EVEX_Vcvtph2ps_xmm_k1z_xmmm64;
    CVTPS2PH: Xmm, VEX_Vcvtps2ph_xmmm64_xmm_imm8, EVEX_Vcvtps2ph_xmmm64_k1z_xmm_imm8;
    CVTSS2SD: Xmm, VEX_Vcvtss2sd_xmm_xmm_xmmm32, EVEX_Vcvtss2sd_xmm_k1z_xmm_xmmm32_sae;
    CVTSD2SS: Xmm, VEX_Vcvtsd2ss_xmm_xmm_xmmm64, EVEX_Vcvtsd2ss_xmm_k1z_xmm_xmmm64_er;
    CVTSI2SS: Xmm, VEX_Vcvtsi2ss_xmm_xmm_rm64, EVEX_Vcvtsi2ss_xmm_xmm_rm64_er;
    CVTSI2SD: Xmm, VEX_Vcvtsi2sd_xmm_xmm_rm64, EVEX_Vcvtsi2sd_xmm_xmm_rm64_er;
    CVTTSS2SI: Xmm, VEX_Vcvttss2si_r64_xmmm32, EVEX_Vcvttss2si_r64_xmmm32_sae;
    CVTTSD2SI: Xmm, VEX_Vcvttsd2si_r64_xmmm64, EVEX_Vcvttsd2si_r64_xmmm64_sae;
    CVTTSS2SI_32: Xmm, VEX_Vcvttss2si_r32_xmmm32, EVEX_Vcvttss2si_r32_xmmm32_sae;
    CVTTSD2SI_32: Xmm, VEX_Vcvttsd2si_r32_xmmm64, EVEX_Vcvttsd2si_r32_xmmm64_sae;
    // Lanes
    BROADCASTSS: Xmm, VEX_Vbroadcastss_xmm_m32, EVEX_Vbroadcastss_xmm_k1z_xmmm32;
    PBROADCASTB: Xmm, VEX_Vpbroadcastb_xmm_xmmm8, EVEX_Vpbroadcastb_xmm_k1z_xmmm8;
    PBROADCASTW: Xmm, VEX_Vpbroadcastw_xmm_xmmm16, EVEX_Vpbroadcastw_xmm_k1z_xmmm16;
    PBROADCASTD: Xmm, VEX_Vpbroadcastd_xmm_xmmm32, EVEX_Vpbroadcastd_xmm_k1z_xmmm32;
    PBROADCASTQ: Xmm, VEX_Vpbroadcastq_xmm_xmmm64, EVEX_Vpbroadcastq_xmm_k1z_xmmm64;
    PINSRB: Xmm, VEX_Vpinsrb_xmm_xmm_r32m8_imm8, EVEX_Vpinsrb_xmm_xmm_r32m8_imm8;
    PINSRW: Xmm, VEX_Vpinsrw_xmm_xmm_r32m16_imm8, EVEX_Vpinsrw_xmm_xmm_r32m16_imm8;
    PINSRD: Xmm, VEX_Vpinsrd_xmm_xmm_rm32_imm8, EVEX_Vpinsrd_xmm_xmm_rm32_imm8;
    PINSRQ: Xmm, VEX_Vpinsrq_xmm_xmm_rm64_imm8, EVEX_Vpinsrq_xmm_xmm_rm64_imm8;
    INSERTPS: Xmm, VEX_Vinsertps_xmm_xmm_xmmm32_imm8, EVEX_Vinsertps_xmm_xmm_xmmm32_imm8;
    PEXTRB: Xmm, VEX_Vpextrb_r32m8_xmm_imm8, EVEX_Vpextrb_r32m8_xmm_imm8;
    PEXTRW: Xmm, VEX_Vpextrw_r32m16_xmm_imm8, EVEX_Vpextrw_r32m16_xmm_imm8;
    PEXTRD: Xmm, VEX_Vpextrd_rm32_xmm_imm8, EVEX_Vpextrd_rm32_xmm_imm8;
    PEXTRQ: Xmm, VEX_Vpextrq_rm64_xmm_imm8, EVEX_Vpextrq_rm64_xmm_imm8;
    PSHUFB: Xmm, VEX_Vpshufb_xmm_xmm_xmmm128, EVEX_Vpshufb_xmm_k1z_xmm_xmmm128;
    SHUFPS: Xmm, VEX_Vshufps_xmm_xmm_xmmm128_imm8, EVEX_Vshufps_xmm_k1z_xmm_xmmm128b32_imm8;
    UNPCKLPS: Xmm, VEX_Vunpcklps_xmm_xmm_xmmm128, EVEX_Vunpcklps_xmm_k1z_xmm_xmmm128b32;
    UNPCKHPS: Xmm, VEX_Vunpckhps_xmm_xmm_xmmm128, EVEX_Vunpckhps_xmm_k1z_xmm_xmmm128b32;
    UNPCKLPD: Xmm, VEX_Vunpcklpd_xmm_xmm_xmmm128, EVEX_Vunpcklpd_xmm_k1z_xmm_xmmm128b64;
    UNPCKHPD: Xmm, VEX_Vunpckhpd_xmm_xmm_xmmm128, EVEX_Vunpckhpd_xmm_k1z_xmm_xmmm128b64;
    PUNPCKLBW: Xmm, VEX_Vpunpcklbw_xmm_xmm_xmmm128, EVEX_Vpunpcklbw_xmm_k1z_xmm_xmmm128;
    PUNPCKHBW: Xmm, VEX_Vpunpckhbw_xmm_xmm_xmmm128, EVEX_Vpunpckhbw_xmm_k1z_xmm_xmmm128;
    PUNPCKLWD: Xmm, VEX_Vpunpcklwd_xmm_xmm_xmmm128, EVEX_Vpunpcklwd_xmm_k1z_xmm_xmmm128;
    PUNPCKHWD: Xmm, VEX_Vpunpckhwd_xmm_xmm_xmmm128, EVEX_Vpunpckhwd_xmm_k1z_xmm_xmmm128;
    PERMPS: Ymm, VEX_Vpermps_ymm_ymm_ymmm256, EVEX_Vpermps_ymm_k1z_ymm_ymmm256b32;
    PERMB: Xmm, INVALID, EVEX_Vpermb_xmm_k1z_xmm_xmmm128;
    PERMT2B: Xmm, INVALID, EVEX_Vpermt2b_xmm_k1z_xmm_xmmm128;
    PERMW: Xmm, INVALID, EVEX_Vpermw_xmm_k1z_xmm_xmmm128;
    PERMT2W: Xmm, INVALID, EVEX_Vpermt2w_xmm_k1z_xmm_xmmm128;
    PERMT2PS: Xmm, INVALID, EVEX_Vpermt2ps_xmm_k1z_xmm_xmmm128b32;
    PERM2F128: Ymm, VEX_Vperm2f128_ymm_ymm_ymmm256_imm8, INVALID;
    SHUFF32X4: Ymm, INVALID, EVEX_Vshuff32x4_ymm_k1z_ymm_ymmm256b32_imm8;
    EXTRACT128: Ymm, VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf32x4_xmmm128_k1z_ymm_imm8;
    INSERT128: Ymm, VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf32x4_ymm_k1z_ymm_xmmm128_imm8;
    EXTRACT256: Zmm, INVALID, EVEX_Vextractf32x8_ymmm256_k1z_zmm_imm8;
    INSERT256: Zmm, INVALID, EVEX_Vinsertf32x8_zmm_k1z_zmm_ymmm256_imm8;
}
