//! The instructions, from Arm's own description of them, and the fields that vary them.

use aarchmrs_instructions::A64::{control, dpimm, dpreg, ldst, simd_dp};
use tir_core::ir::{DType, Scalar};

use crate::cpu::wide::mir::{Arg, Condition};

/// An instruction with all but its registers and its address filled in.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::cpu) struct Code {
    pub(super) word: u32,
    pub(super) form: Form,
}

/// Where the operands go, and what else an instruction touches.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// A result, and up to three sources.
    Plain,
    /// A result and a second source. The first is zero.
    FromZero,
    /// A result, and one source in both fields.
    Doubled,
    /// Like `Plain`, but it reads the flags, or sets them.
    Flagged,
    /// Two sources, by which it sets the flags.
    Test,
    /// A register of so many bytes, and an address.
    Access(usize),
    /// Two of them.
    Pair(usize),
    /// Neighbouring vector registers, and an address with no offset.
    Channels,
    /// The whole sequence of a [call](super::calls).
    Call,
    Nothing,
    /// What the abilities exclude. The encoder refuses it, and Cranelift takes over.
    Unsupported,
}

/// The number that names zero, or the stack pointer in an address.
pub(super) const LAST_REGISTER: u32 = 31;
pub(super) const ZERO: Arg = Arg::Byte(LAST_REGISTER as i64);

impl Code {
    /// With `value` in the field that starts at bit `at`.
    pub(super) const fn with(self, value: u32, at: u32) -> Self {
        Self {
            word: self.word | value << at,
            ..self
        }
    }

    const fn being(self, form: Form) -> Self {
        Self { form, ..self }
    }

    /// On all 64 bits of general registers.
    pub(super) const fn long(self, is_long: bool) -> Self {
        self.with(is_long as u32, 31)
    }

    /// On whole vectors, or on the upper half of the narrow ones among them.
    pub(super) const fn upper(self, is_upper: bool) -> Self {
        self.with(is_upper as u32, 30)
    }

    pub(super) const fn whole(self) -> Self {
        self.upper(true)
    }

    /// On integer lanes of so many `bytes`.
    pub(super) const fn sized(self, bytes: usize) -> Self {
        self.with(bytes.ilog2(), 22)
    }

    /// The unsigned twin of an instruction on signed lanes.
    pub(super) const fn unsigned(self, is_unsigned: bool) -> Self {
        self.with(is_unsigned as u32, 29)
    }

    /// The same for `f64`, if that is the `scalar`.
    pub(super) fn of_float(self, scalar: Scalar) -> Self {
        self.with((scalar == Scalar::F64).into(), 22)
    }

    /// On a whole vector of the integers of `ty`, whatever their sign.
    pub(super) fn lanes(self, ty: DType) -> Self {
        self.whole().sized(ty.scalar.bytes())
    }

    /// The same, with their sign.
    pub(super) fn signed_as(self, ty: DType) -> Self {
        self.lanes(ty).unsigned(ty.scalar.is_unsigned())
    }

    /// Shifting lanes of so many `bytes`. Where it widens or narrows, they are the narrow ones.
    pub(super) fn left(self, bytes: usize, by: u32) -> Self {
        self.with(8 * bytes as u32 + by, 16)
    }

    pub(super) fn right(self, bytes: usize, by: u32) -> Self {
        self.with(16 * bytes as u32 - by, 16)
    }

    /// Moving this `lane`, of so many `bytes`.
    pub(super) fn at_lane(self, bytes: usize, lane: usize) -> Self {
        self.with((2 * lane as u32 + 1) * bytes as u32, 16)
    }

    /// Multiplying by this `lane`, of four or eight `bytes`.
    pub(super) fn by_lane(self, bytes: usize, lane: usize) -> Self {
        let word = (lane * bytes / 4) as u32;
        self.with(word / 2, 11).with(word % 2, 21)
    }

    /// Under this `condition`.
    pub(super) fn when(self, condition: Condition) -> Self {
        self.with(condition_bits(condition), 12)
    }

    /// The multiple of 4096 that it adds to an address, if that is what it does.
    pub(super) fn far_addend(self) -> Option<i32> {
        let pages = self.word >> 10 & 0xfff;
        (self == ADD_NUMBER.long(true).with(pages, 10).with(1, 22)).then_some((pages << 12) as i32)
    }

    /// Whether the flags are the same after it.
    pub(super) fn keeps_flags(self) -> bool {
        !matches!(self.form, Form::Test | Form::Call) && self != COUNT_DOWN
    }
}

pub(super) fn condition_bits(condition: Condition) -> u32 {
    match condition {
        Condition::Equal => 0,
        Condition::NotEqual => 1,
        Condition::NotBelow => 2,
        Condition::Below => 3,
        Condition::Above => 8,
        Condition::NotAbove => 9,
        Condition::NotLess => 10,
        Condition::Less => 11,
        Condition::Greater => 12,
        Condition::NotGreater => 13,
    }
}

const fn plain(word: u32) -> Code {
    let form = Form::Plain;
    Code { word, form }
}

macro_rules! codes {
    ($($family:ident::$group:ident { $($name:ident = $encoding:ident),+ $(,)? })+) => {
        $($(pub(super) const $name: Code = plain($family::$group::$encoding::OPCODE);)+)+
    };
}

// General registers, in their 32-bit forms.
codes! {
    dpreg::addsub_shift {
        ADD = ADD_32_addsub_shift, SUB = SUB_32_addsub_shift, SUBS = SUBS_32_addsub_shift,
    }
    dpimm::addsub_imm {
        ADD_NUMBER = ADD_32_addsub_imm, SUB_NUMBER = SUB_32_addsub_imm,
        ADDS_NUMBER = ADDS_32S_addsub_imm, SUBS_NUMBER = SUBS_32S_addsub_imm,
    }
    dpreg::log_shift {
        AND = AND_32_log_shift, ORR = ORR_32_log_shift, EOR = EOR_32_log_shift, ANDS = ANDS_32_log_shift,
        BIC = BIC_32_log_shift, ORN = ORN_32_log_shift, EON = EON_32_log_shift,
    }
    dpimm::log_imm {
        AND_BITS = AND_32_log_imm, ORR_BITS = ORR_32_log_imm, EOR_BITS = EOR_32_log_imm,
        ANDS_BITS = ANDS_32S_log_imm,
    }
    dpimm::movewide { MOVZ = MOVZ_32_movewide, MOVN = MOVN_32_movewide, MOVK = MOVK_32_movewide }
    dpimm::bitfield {
        SBFM_32 = SBFM_32M_bitfield, SBFM_64 = SBFM_64M_bitfield,
        UBFM_32 = UBFM_32M_bitfield, UBFM_64 = UBFM_64M_bitfield,
    }
    dpimm::extract { EXTR_32 = EXTR_32_extract, EXTR_64 = EXTR_64_extract }
    dpimm::pcreladdr { ADR = ADR_only_pcreladdr }
    dpreg::condsel { CHOOSE = CSEL_32_condsel, CHOOSE_NEXT = CSINC_32_condsel }
    dpreg::dp_1src { RBIT = RBIT_32_dp_1src, CLZ = CLZ_32_dp_1src }
    dpreg::dp_2src {
        UDIV = UDIV_32_dp_2src, SDIV = SDIV_32_dp_2src,
        LSLV = LSLV_32_dp_2src, LSRV = LSRV_32_dp_2src, ASRV = ASRV_32_dp_2src,
    }
    dpreg::dp_3src { MADD = MADD_32A_dp_3src, MSUB = MSUB_32A_dp_3src, UMULH = UMULH_64_dp_3src }
    control::condbranch { B_IF = B_only_condbranch }
    control::compbranch { CBZ = CBZ_32_compbranch, CBNZ = CBNZ_32_compbranch }
    control::branch_imm { B = B_only_branch_imm }
    control::branch_reg { BLR = BLR_64_branch_reg, RET = RET_64R_branch_reg }
    control::hints { NOP = NOP_HI_hints }
}

// Scalar floats, in their `f32` forms.
codes! {
    simd_dp::floatdp1 {
        FABS = FABS_S_floatdp1, FNEG = FNEG_S_floatdp1, FSQRT = FSQRT_S_floatdp1,
        FRINTN = FRINTN_S_floatdp1, FRINTP = FRINTP_S_floatdp1, FRINTM = FRINTM_S_floatdp1,
        FRINTZ = FRINTZ_S_floatdp1, FRINTA = FRINTA_S_floatdp1,
        TO_DOUBLE = FCVT_DS_floatdp1, TO_SINGLE = FCVT_SD_floatdp1,
    }
    simd_dp::floatdp2 {
        FADD = FADD_S_floatdp2, FSUB = FSUB_S_floatdp2, FMUL = FMUL_S_floatdp2, FDIV = FDIV_S_floatdp2,
        FMINNM = FMINNM_S_floatdp2, FMAXNM = FMAXNM_S_floatdp2,
    }
    simd_dp::floatdp3 { FMADD = FMADD_S_floatdp3, FMSUB = FMSUB_S_floatdp3 }
    simd_dp::floatcmp { COMPARE_FLOATS = FCMP_S_floatcmp }
    simd_dp::floatsel { CHOOSE_FLOAT = FCSEL_S_floatsel }
    simd_dp::float2int {
        SCVTF = SCVTF_S32_float2int, UCVTF = UCVTF_S32_float2int,
        FCVTZS = FCVTZS_32S_float2int, FCVTZU = FCVTZU_32S_float2int, TO_VECTOR = FMOV_D64_float2int,
    }
}

// Vectors, in their signed forms on half a register of the smallest lanes.
codes! {
    simd_dp::asimdsame {
        V_ADD = ADD_asimdsame_only, V_SUB = SUB_asimdsame_only, V_MUL = MUL_asimdsame_only,
        MLA = MLA_asimdsame_only, MLS = MLS_asimdsame_only, ADDP = ADDP_asimdsame_only,
        SMIN = SMIN_asimdsame_only, SMAX = SMAX_asimdsame_only, UMAXP = UMAXP_asimdsame_only,
        SQADD = SQADD_asimdsame_only, SQSUB = SQSUB_asimdsame_only, SQRDMULH = SQRDMULH_asimdsame_only,
        SHADD = SHADD_asimdsame_only, SRHADD = SRHADD_asimdsame_only, SABD = SABD_asimdsame_only,
        CMEQ = CMEQ_asimdsame_only, CMGT = CMGT_asimdsame_only, CMGE = CMGE_asimdsame_only,
        CMTST = CMTST_asimdsame_only, SSHL = SSHL_asimdsame_only,
        V_AND = AND_asimdsame_only, V_ORR = ORR_asimdsame_only, V_EOR = EOR_asimdsame_only,
        V_BIC = BIC_asimdsame_only, V_ORN = ORN_asimdsame_only,
        BSL = BSL_asimdsame_only, BIT = BIT_asimdsame_only, BIF = BIF_asimdsame_only,
        V_FADD = FADD_asimdsame_only, V_FSUB = FSUB_asimdsame_only, V_FMUL = FMUL_asimdsame_only,
        V_FDIV = FDIV_asimdsame_only, FMLA = FMLA_asimdsame_only, FMLS = FMLS_asimdsame_only,
        V_FMINNM = FMINNM_asimdsame_only, V_FMAXNM = FMAXNM_asimdsame_only, FABD = FABD_asimdsame_only,
        FCMEQ = FCMEQ_asimdsame_only, FCMGT = FCMGT_asimdsame_only, FCMGE = FCMGE_asimdsame_only,
    }
    simd_dp::asimdsame2 { SDOT = SDOT_asimdsame2_D, USDOT = USDOT_asimdsame2_D, BFMLAL = BFMLAL_asimdsame2_F_ }
    simd_dp::asimdelem {
        FMLA_LANE = FMLA_asimdelem_R_SD, FMLS_LANE = FMLS_asimdelem_R_SD, FMUL_LANE = FMUL_asimdelem_R_SD,
        SDOT_LANE = SDOT_asimdelem_D, USDOT_LANE = USDOT_asimdelem_D, SUDOT_LANE = SUDOT_asimdelem_D,
    }
    simd_dp::asimddiff {
        SADDL = SADDL_asimddiff_L, SSUBL = SSUBL_asimddiff_L, SADDW = SADDW_asimddiff_W, SSUBW = SSUBW_asimddiff_W,
        SMULL = SMULL_asimddiff_L, SMLAL = SMLAL_asimddiff_L, SMLSL = SMLSL_asimddiff_L, ADDHN = ADDHN_asimddiff_N,
    }
    simd_dp::asimdmisc {
        V_NEG = NEG_asimdmisc_R, V_NOT = NOT_asimdmisc_R, V_ABS = ABS_asimdmisc_R,
        CNT = CNT_asimdmisc_R, V_CLZ = CLZ_asimdmisc_R, SADDLP = SADDLP_asimdmisc_P,
        REV16 = REV16_asimdmisc_R, REV32 = REV32_asimdmisc_R, REV64 = REV64_asimdmisc_R,
        XTN = XTN_asimdmisc_N, SQXTN = SQXTN_asimdmisc_N, SQXTUN = SQXTUN_asimdmisc_N,
        FCVTL = FCVTL_asimdmisc_L, FCVTN = FCVTN_asimdmisc_N,
        V_SCVTF = SCVTF_asimdmisc_R, V_FCVTZS = FCVTZS_asimdmisc_R,
        V_FABS = FABS_asimdmisc_R, V_FNEG = FNEG_asimdmisc_R, V_FSQRT = FSQRT_asimdmisc_R,
        V_FRINTN = FRINTN_asimdmisc_R, V_FRINTP = FRINTP_asimdmisc_R, V_FRINTM = FRINTM_asimdmisc_R,
        V_FRINTZ = FRINTZ_asimdmisc_R, V_FRINTA = FRINTA_asimdmisc_R,
    }
    simd_dp::asimdshf {
        SHL = SHL_asimdshf_R, SSHR = SSHR_asimdshf_R, SSRA = SSRA_asimdshf_R, SRI = SRI_asimdshf_R,
        SSHLL = SSHLL_asimdshf_L, SHRN = SHRN_asimdshf_N, RSHRN = RSHRN_asimdshf_N,
        SQSHRN = SQSHRN_asimdshf_N, SQSHRUN = SQSHRUN_asimdshf_N,
    }
    simd_dp::asimdall { ADDV = ADDV_asimdall_only, SMINV = SMINV_asimdall_only, SMAXV = SMAXV_asimdall_only }
    simd_dp::asimdins {
        DUP_LANE = DUP_asimdins_DV_v, DUP = DUP_asimdins_DR_r, INS_LANE = INS_asimdins_IV_v, INS = INS_asimdins_IR_r,
        SMOV = SMOV_asimdins_W_w, UMOV = UMOV_asimdins_W_w,
    }
    simd_dp::asimdperm {
        ZIP1 = ZIP1_asimdperm_only, ZIP2 = ZIP2_asimdperm_only, UZP1 = UZP1_asimdperm_only,
        UZP2 = UZP2_asimdperm_only, TRN1 = TRN1_asimdperm_only, TRN2 = TRN2_asimdperm_only,
    }
    simd_dp::asimdext { EXT = EXT_asimdext_only }
    simd_dp::asimdtbl { TBL = TBL_asimdtbl_L1_1 }
    simd_dp::asimdimm { MOVI_BYTES = MOVI_asimdimm_N_b }
    ldst::loadlit { LOAD_LITERAL = LDR_Q_loadlit }
}

pub(super) const NOTHING: Code = plain(0).being(Form::Nothing);
pub(super) const CALL: Code = plain(0).being(Form::Call);
pub(super) const UNSUPPORTED: Code = plain(0).being(Form::Unsupported);

pub(super) const MOV: Code = from_zero(ORR);
pub(super) const NEG: Code = from_zero(SUB);
pub(super) const MVN: Code = from_zero(ORN);
pub(super) const MUL: Code = MADD.with(LAST_REGISTER, 10);
pub(super) const COPY_VECTOR: Code = V_ORR.whole().being(Form::Doubled);
pub(super) const COUNT_DOWN: Code = SUBS_NUMBER.long(true).with(1, 10).being(Form::Flagged);

pub(super) const CMP: Code = test(SUBS);
pub(super) const CMP_NUMBER: Code = test(SUBS_NUMBER);
pub(super) const CMN_NUMBER: Code = test(ADDS_NUMBER);
pub(super) const TST: Code = test(ANDS);
pub(super) const TST_BITS: Code = test(ANDS_BITS);
pub(super) const FCMP: Code = COMPARE_FLOATS.being(Form::Test);
pub(super) const CSEL: Code = CHOOSE.being(Form::Flagged);
pub(super) const CSINC: Code = CHOOSE_NEXT.being(Form::Flagged);
pub(super) const FCSEL: Code = CHOOSE_FLOAT.being(Form::Flagged);

const fn from_zero(code: Code) -> Code {
    code.with(LAST_REGISTER, 5).being(Form::FromZero)
}

const fn test(code: Code) -> Code {
    code.with(LAST_REGISTER, 0).being(Form::Test)
}

/// Rotates right `by` so much, and extends from bit `last` of what it was.
pub(super) fn bit_field(is_signed: bool, is_long: bool, by: u32, last: u32) -> Code {
    let codes = [[UBFM_32, UBFM_64], [SBFM_32, SBFM_64]];
    let code = codes[usize::from(is_signed)][usize::from(is_long)];
    code.with(by, 16).with(last, 10)
}

macro_rules! words {
    ($group:ident: $($encoding:ident),+) => { [$(ldst::$group::$encoding::OPCODE),+] };
}

fn access(words: &[u32], bytes: usize) -> Code {
    plain(words[bytes.ilog2() as usize]).being(Form::Access(bytes))
}

/// The rest of the register becomes zero.
pub(super) fn load(is_vector: bool, bytes: usize) -> Code {
    let general =
        words!(ldst_pos: LDRB_32_ldst_pos, LDRH_32_ldst_pos, LDR_32_ldst_pos, LDR_64_ldst_pos);
    let vector = words!(ldst_pos: LDR_B_ldst_pos, LDR_H_ldst_pos, LDR_S_ldst_pos, LDR_D_ldst_pos, LDR_Q_ldst_pos);
    access(if is_vector { &vector } else { &general }, bytes)
}

/// Extends the sign to 32 bits, or to 64.
pub(super) fn load_signed(is_long: bool, bytes: usize) -> Code {
    let short = words!(ldst_pos: LDRSB_32_ldst_pos, LDRSH_32_ldst_pos);
    let long = words!(ldst_pos: LDRSB_64_ldst_pos, LDRSH_64_ldst_pos, LDRSW_64_ldst_pos);
    access(if is_long { &long } else { &short }, bytes)
}

pub(super) fn store(is_vector: bool, bytes: usize) -> Code {
    let general =
        words!(ldst_pos: STRB_32_ldst_pos, STRH_32_ldst_pos, STR_32_ldst_pos, STR_64_ldst_pos);
    let vector = words!(ldst_pos: STR_B_ldst_pos, STR_H_ldst_pos, STR_S_ldst_pos, STR_D_ldst_pos, STR_Q_ldst_pos);
    access(if is_vector { &vector } else { &general }, bytes)
}

pub(super) const PREFETCH: Code =
    plain(ldst::ldst_pos::PRFM_P_ldst_pos::OPCODE).being(Form::Access(8));

/// What turns an access at a multiple of its size into one at any small offset, and into one at an index.
pub(super) const TO_UNSCALED: u32 =
    ldst::ldst_pos::LDR_64_ldst_pos::OPCODE ^ ldst::ldst_unscaled::LDUR_64_ldst_unscaled::OPCODE;
pub(super) const TO_INDEXED: u32 = ldst::ldst_pos::LDR_64_ldst_pos::OPCODE
    ^ ldst::ldst_regoff::LDR_64_ldst_regoff::OPCODE
    ^ 0b011 << 13;

/// The instruction that does two of the loads or stores `single`, if there is one.
pub(super) fn pair(single: Code) -> Option<Code> {
    let kinds = [(false, 4), (false, 8), (true, 4), (true, 8), (true, 16)];
    let loads = words!(ldstpair_off: LDP_32_ldstpair_off, LDP_64_ldstpair_off, LDP_S_ldstpair_off, LDP_D_ldstpair_off, LDP_Q_ldstpair_off);
    let stores = words!(ldstpair_off: STP_32_ldstpair_off, STP_64_ldstpair_off, STP_S_ldstpair_off, STP_D_ldstpair_off, STP_Q_ldstpair_off);
    (0..).zip(kinds).find_map(|(nth, (is_vector, bytes))| {
        let words = match single {
            _ if single.form != Form::Access(bytes) => return None,
            _ if single == load(is_vector, bytes) => loads,
            _ if single == store(is_vector, bytes) => stores,
            _ => return None,
        };
        Some(plain(words[nth]).being(Form::Pair(bytes)))
    })
}

/// Loads or stores so many interleaved `channels`, each a `ty`.
pub(super) fn channels(is_store: bool, channels: usize, ty: DType) -> Code {
    let loads = words!(asisdlse: LD2_asisdlse_R2, LD3_asisdlse_R3, LD4_asisdlse_R4);
    let stores = words!(asisdlse: ST2_asisdlse_R2, ST3_asisdlse_R3, ST4_asisdlse_R4);
    let size = ty.scalar.bytes();
    plain(if is_store { stores } else { loads }[channels - 2])
        .upper(size * usize::from(ty.lanes) == super::WHOLE)
        .with(size.ilog2(), 10)
        .being(Form::Channels)
}
