//! Selects what moves lanes: splats, single lanes, and shuffles by their cheapest pattern.

use iced_x86::Code;
use tir_core::ir::Scalar;

use super::{Opcode, Selector, imm8, size_index, x};
use crate::cpu::ssa::{Inst, Op, Value, bytes};
use crate::cpu::wide::mir::{Arg, Reg, Width};

/// Bytes within which most shuffles work.
const BLOCK: usize = 16;
/// Where the bytes of a shuffle's second source are numbered from.
const SECOND: usize = 64;

/// The shuffle of bytes `picks` as one of groups of `size` bytes, if it is one.
fn grouped(picks: &[usize], size: usize) -> Option<Vec<usize>> {
    let group = |run: &[usize]| {
        (run[0].is_multiple_of(size) && run.iter().copied().eq(run[0]..run[0] + size))
            .then(|| run[0] / size)
    };
    picks.chunks(size).map(group).collect()
}

/// Packs fields of `bits` bits each into an immediate.
fn selector(fields: impl Iterator<Item = usize>, bits: usize) -> Arg {
    imm8(
        fields
            .enumerate()
            .map(|(at, field)| (field % (1 << bits)) << (at * bits))
            .sum::<usize>() as u8,
    )
}

impl Selector<'_> {
    pub(super) fn move_lanes(&mut self, inst: &Inst) -> Reg {
        let (ty, args) = (inst.ty, &inst.args[..]);
        let size = ty.scalar.bytes();
        match inst.op {
            Op::Splat if ty.scalar == Scalar::Bool => self.spread(args[0]),
            Op::Splat => {
                let opcode = [
                    x::PBROADCASTB,
                    x::PBROADCASTW,
                    x::PBROADCASTD,
                    x::PBROADCASTQ,
                ][size_index(ty)];
                if let Some(memory) = self.in_memory(args[0]) {
                    return self.vector(
                        if size == 4 { x::BROADCASTSS } else { opcode },
                        self.width(ty),
                        &[memory],
                    );
                }
                if self.isa.features.avx512 && ty.scalar.is_int() {
                    let opcodes = [
                        x::PBROADCASTB_GENERAL,
                        x::PBROADCASTW_GENERAL,
                        x::PBROADCASTD_GENERAL,
                        x::PBROADCASTQ_GENERAL,
                    ];
                    let source = Arg::Read(self.general(args[0]));
                    return self.vector(opcodes[size_index(ty)], self.width(ty), &[source]);
                }
                let reg = self.reg(args[0]);
                let source = Arg::Read(self.in_vector(reg));
                self.vector(opcode, self.width(ty), &[source])
            }
            Op::Extract(lane) => {
                let (block, lane) = self.block_with(args[0], lane);
                if ty.scalar.is_float() {
                    let start = usize::from(lane) * size;
                    return self
                        .shuffle_bytes([block, block], &(start..start + size).collect::<Vec<_>>());
                }
                let opcode = x::PEXTR[size_index(ty)];
                let width = Width::general(ty.scalar).max(Width::Int32);
                let bits = self
                    .vector(opcode, width, &[Arg::Read(block), imm8(lane)])
                    .at(Width::Int64);
                if ty.scalar.is_signed() && size < 4 {
                    self.wrap(bits, ty.scalar)
                } else {
                    bits
                }
            }
            Op::Insert(lane) => self.insert(args[0], args[1], lane),
            Op::Shuffle(ref lanes) => {
                let count = self.ty(args[0]).lanes;
                let start = |&lane: &u16| {
                    usize::from(lane / count) * SECOND + usize::from(lane % count) * size
                };
                let picks: Vec<usize> = lanes
                    .iter()
                    .map(start)
                    .flat_map(|start| start..start + size)
                    .collect();
                let first = self.reg(args[0]);
                let second = if args[0] == args[1] {
                    first
                } else {
                    self.reg(args[1])
                };
                self.shuffle_bytes([first, second], &picks)
            }
            _ => self.mask_bits(args[0]),
        }
    }

    pub(super) fn compress(&mut self, inst: &Inst) -> Reg {
        let opcode = [x::COMPRESSPS, x::COMPRESSPD][size_index(inst.ty) - 2];
        let args = [
            Arg::Read(self.reg(inst.args[0])),
            Arg::Mask(self.reg(inst.args[1]), true),
        ];
        self.vector(opcode, self.width(inst.ty), &args)
    }

    /// The 16 bytes of `vector` that hold `lane`, and its place among them.
    pub(super) fn block_with(&mut self, vector: Value, lane: u16) -> (Reg, u16) {
        let (each, reg) = (
            (BLOCK / self.ty(vector).scalar.bytes()) as u16,
            self.reg(vector),
        );
        (
            self.part(reg, usize::from(lane / each), Width::Vec128),
            lane % each,
        )
    }

    /// The `nth` part of `reg` that fills `width`.
    fn part(&mut self, reg: Reg, nth: usize, width: Width) -> Reg {
        if nth == 0 {
            return reg.at(width);
        }
        self.vector(
            if width == Width::Vec128 {
                x::EXTRACT128
            } else {
                x::EXTRACT256
            },
            width,
            &[Arg::Read(reg), imm8(nth as u8)],
        )
    }

    fn insert(&mut self, vector: Value, scalar: Value, lane: u16) -> Reg {
        let (ty, vector) = (self.ty(scalar), self.reg(vector));
        let source = self.in_memory(scalar).unwrap_or_else(|| self.read(scalar));
        let (opcode, source, position) = match (ty.scalar, source) {
            (Scalar::F32, _) => (x::INSERTPS, source, lane << 4),
            (Scalar::F64, Arg::Read(reg)) => {
                let pick = |at: usize| {
                    if at / 8 == usize::from(lane) {
                        SECOND + at % 8
                    } else {
                        at
                    }
                };
                return self
                    .shuffle_bytes([vector, reg], &(0..BLOCK).map(pick).collect::<Vec<_>>());
            }
            _ => {
                let width = Width::general(ty.scalar).max(Width::Int32);
                let source = if let Arg::Read(reg) = source {
                    Arg::Read(reg.at(width))
                } else {
                    source
                };
                (
                    [x::PINSRB, x::PINSRW, x::PINSRD, x::PINSRQ][size_index(ty)],
                    source,
                    lane,
                )
            }
        };
        self.vector(
            opcode,
            Width::Vec128,
            &[Arg::Read(vector), source, imm8(position)],
        )
    }

    fn mask_bits(&mut self, mask: Value) -> Reg {
        use Code::*;
        let (ty, mut reg) = (self.ty(mask), self.reg(mask));
        let bits = if reg.width == Width::Mask {
            self.in_general(reg)
        } else {
            if ty.scalar.bytes() == 2 {
                reg = self.truncate_lanes(reg, ty, 1);
            }
            let codes = match ty.scalar.bytes() {
                4 => [VEX_Vmovmskps_r64_xmm, VEX_Vmovmskps_r64_ymm],
                8 => [VEX_Vmovmskpd_r64_xmm, VEX_Vmovmskpd_r64_ymm],
                _ => [VEX_Vpmovmskb_r64_xmm, VEX_Vpmovmskb_r64_ymm],
            };
            self.write(
                codes[usize::from(reg.width == Width::Vec256)],
                Width::Int64,
                &[Arg::Read(reg)],
            )
        };
        match ty.lanes {
            _ if reg.width != Width::Mask && ty.scalar.bytes() != 2 && bytes(ty) >= BLOCK => bits,
            64 => bits,
            32 => self.wrap(bits, Scalar::U32),
            lanes => self.with_number(&x::AND, bits, (1 << lanes) - 1),
        }
    }

    /// The bytes `picks` of two sources of one width. Those of the second count from [`SECOND`].
    pub(super) fn shuffle_bytes(&mut self, sources: [Reg; 2], picks: &[usize]) -> Reg {
        let result = Width::vector(picks.len());
        let (first, own) = (sources[picks[0] / SECOND], sources[0].width);
        if let Some([nth]) = grouped(picks, picks.len()).as_deref() {
            let nth = nth % (SECOND / picks.len());
            if nth == 0 || picks.len() >= BLOCK {
                return self.part(first, nth, result);
            }
        }
        if picks.len() == 2 * own.bytes()
            && grouped(picks, own.bytes()) == Some(vec![0, SECOND / own.bytes()])
        {
            let opcode = if own == Width::Vec128 {
                x::INSERT128
            } else {
                x::INSERT256
            };
            return self.vector(
                opcode,
                result,
                &[Arg::Read(first.at(result)), Arg::Read(sources[1]), imm8(1)],
            );
        }
        // AVX2 moves no single bytes or words between blocks, so it makes each block by itself.
        if (own, result) == (Width::Vec128, Width::Vec256)
            && !self.isa.features.avx512
            && grouped(picks, 4).is_none()
        {
            let [low, high] =
                [0, BLOCK].map(|at| self.shuffle_bytes(sources, &picks[at..at + BLOCK]));
            let args = [Arg::Read(low.at(result)), Arg::Read(high), imm8(1)];
            return self.vector(x::INSERT128, result, &args);
        }
        let sources = sources.map(|reg| reg.at(own.max(result)));
        let shuffled = (self.unpack(sources, picks))
            .or_else(|| self.shuffle_within_blocks(sources, picks))
            .or_else(|| self.shuffle_blocks(sources, picks))
            .or_else(|| self.merge(sources, picks))
            .or_else(|| self.slide(sources, picks))
            .or_else(|| self.shuffle_then_cross(sources, picks))
            .or_else(|| self.permute(sources, picks));
        shuffled
            .unwrap_or_else(|| self.permute_bytes(sources, picks))
            .at(result)
    }

    fn pair(&mut self, opcode: Opcode, [a, b]: [Reg; 2], last: Option<Arg>) -> Reg {
        let args: Vec<Arg> = [Arg::Read(a), Arg::Read(b)]
            .into_iter()
            .chain(last)
            .collect();
        self.vector(opcode, a.width, &args)
    }

    fn unpack(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        let opcodes = [
            [x::PUNPCKLBW, x::PUNPCKHBW],
            [x::PUNPCKLWD, x::PUNPCKHWD],
            [x::UNPCKLPS, x::UNPCKHPS],
            [x::UNPCKLPD, x::UNPCKHPD],
        ];
        let is_upper = picks[0] % BLOCK == BLOCK / 2;
        let (size, opcodes) = [1, 2, 4, 8].into_iter().zip(opcodes).find(|&(size, _)| {
            let expected = |at: usize| {
                let (source, within) = (
                    picks[at / size % 2 * size] / SECOND,
                    at % BLOCK / (2 * size) * size + at % size,
                );
                source * SECOND + at / BLOCK * BLOCK + usize::from(is_upper) * BLOCK / 2 + within
            };
            picks.len() > size && picks.iter().copied().eq((0..picks.len()).map(expected))
        })?;
        Some(self.pair(
            opcodes[usize::from(is_upper)],
            [0, size].map(|at| sources[picks[at] / SECOND]),
            None,
        ))
    }

    /// Each block takes two 32-bit lanes from that block of one source, then two from one source.
    fn shuffle_within_blocks(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        let lanes = grouped(picks, 4)?;
        let source = |at: usize| lanes[(at & 2) % lanes.len()] / (SECOND / 4);
        let expected = |at: usize| source(at) * SECOND / 4 + at / 4 * 4 + lanes[at % 4] % 4;
        let is_match = lanes.iter().copied().eq((0..lanes.len()).map(expected));
        let fields = selector(lanes.iter().copied().take(4), 2);
        is_match.then(|| {
            self.pair(
                x::SHUFPS,
                [0, 2].map(|at| sources[source(at)]),
                Some(fields),
            )
        })
    }

    /// The end of one source and then the start of the other, as when lanes move along.
    fn slide(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        let (length, skipped, from) = (picks.len(), picks[0] % SECOND, picks[0] / SECOND);
        let expected = |at: usize| (from + at / length) % 2 * SECOND + at % length;
        let is_match = !self.isa.features.avx512
            && length == sources[0].width.bytes()
            && picks
                .iter()
                .copied()
                .eq((skipped..skipped + length).map(expected));
        is_match.then(|| {
            let mut steps = vec![sources[from], sources[1 - from]];
            if length > BLOCK {
                let middle = self.pair(x::PERM2F128, [steps[0], steps[1]], Some(imm8(0x21)));
                steps.insert(1, middle);
            }
            let (at, within) = (skipped / BLOCK, imm8((skipped % BLOCK) as u8));
            self.pair(x::PALIGNR, [steps[at + 1], steps[at]], Some(within))
        })
    }

    /// What a shuffle within blocks gives once its middle quarters change places, such as every
    /// other lane of two sources. AVX2 would otherwise take both sources across blocks.
    fn shuffle_then_cross(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        let is_of_two = picks.iter().any(|pick| pick / SECOND != picks[0] / SECOND);
        if self.isa.features.avx512 || picks.len() != 2 * BLOCK || !is_of_two {
            return None;
        }
        let swap: Vec<usize> = [0..8, 16..24, 8..16, 24..32]
            .into_iter()
            .flatten()
            .collect();
        let before: Vec<usize> = swap.iter().map(|&at| picks[at]).collect();
        let within = self.shuffle_within_blocks(sources, &before)?;
        self.permute([within; 2], &swap)
    }

    /// Each half takes whole blocks of one source.
    fn shuffle_blocks(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        let blocks = grouped(picks, BLOCK)
            .filter(|_| picks.len() == sources[0].width.bytes() && picks.len() > BLOCK)?;
        let (lower, upper) = blocks.split_at(blocks.len() / 2);
        let source = |half: &[usize]| {
            let source = half[0] / (SECOND / BLOCK);
            half.iter()
                .all(|block| block / (SECOND / BLOCK) == source)
                .then_some(sources[source])
        };
        let sources = [source(lower)?, source(upper)?];
        Some(if self.isa.features.avx512 {
            self.pair(
                x::SHUFF32X4,
                sources,
                Some(selector(blocks.iter().copied(), lower.len())),
            )
        } else {
            self.pair(
                x::PERM2F128,
                sources,
                Some(selector([lower[0] % 2, 2 + upper[0] % 2].into_iter(), 4)),
            )
        })
    }

    /// Each byte stays where it is, in one source or the other.
    fn merge(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        if self.isa.features.avx512
            || picks
                .iter()
                .enumerate()
                .any(|(at, pick)| pick % SECOND != at)
        {
            return None;
        }
        if let Some(lanes) = grouped(picks, 4) {
            return Some(self.pair(
                x::BLENDPS,
                sources,
                Some(selector(lanes.iter().map(|lane| lane / (SECOND / 4)), 1)),
            ));
        }
        let choices: Vec<u8> = picks
            .iter()
            .map(|&pick| if pick < SECOND { 0 } else { 0xff })
            .collect();
        let mask = self.pattern(&choices, sources[0].width);
        Some(self.pair(x::PBLENDVB, sources, Some(Arg::Read(mask))))
    }

    /// Any shuffle of lanes that a table can name: those of 32 bits, and with AVX-512 smaller ones.
    fn permute(&mut self, sources: [Reg; 2], picks: &[usize]) -> Option<Reg> {
        let forms = [
            (4, x::PERMPS, x::PERMT2PS),
            (2, x::PERMW, x::PERMT2W),
            (1, x::PERMB, x::PERMT2B),
        ];
        let mut forms = forms
            .into_iter()
            .take(1 + usize::from(self.isa.features.avx512) + usize::from(self.isa.features.vbmi));
        let ((size, of_one, of_two), lanes) =
            forms.find_map(|form| Some((form, grouped(picks, form.0)?)))?;
        let (width, each) = (sources[0].width, SECOND / size);
        let index = |lane: &usize| {
            ((lane / each * width.bytes() / size + lane % each) as u32).to_le_bytes()
        };
        let table: Vec<u8> = lanes
            .iter()
            .flat_map(|lane| index(lane).into_iter().take(size))
            .collect();
        let only =
            Some(lanes[0] / each).filter(|&only| lanes.iter().all(|lane| lane / each == only));
        if let (Some(only), Some(quarters), Width::Vec256) = (only, grouped(picks, 8), width) {
            let args = [Arg::Read(sources[only]), selector(quarters.into_iter(), 2)];
            return Some(self.vector(x::PERMQ, width, &args));
        }
        if only.is_none() && self.isa.features.avx512 {
            let args = [
                Arg::Read(self.pattern(&table, width)),
                Arg::Read(sources[1]),
            ];
            return Some(self.update(self.code(of_two, width, &[]), sources[0], &args));
        }
        let mut alone = |source: Reg| {
            if width == Width::Vec128 && size == 4 {
                return self.pair(
                    x::SHUFPS,
                    [source; 2],
                    Some(selector(lanes.iter().copied(), 2)),
                );
            }
            let table = self.pattern(&table, width);
            self.pair(of_one, [table, source], None)
        };
        if let Some(only) = only {
            return Some(alone(sources[only]));
        }
        let both = sources.map(alone);
        Some(self.pair(
            x::BLENDPS,
            both,
            Some(selector(lanes.iter().map(|lane| lane / each), 1)),
        ))
    }

    /// Any shuffle: each turn of each source's blocks gives the bytes that then lie in the right block.
    fn permute_bytes(&mut self, sources: [Reg; 2], picks: &[usize]) -> Reg {
        const ZERO: u8 = 0x80;
        let width = sources[0].width;
        let blocks = width.bytes() / BLOCK;
        let mut parts = Vec::new();
        for (source, turn) in (0..2).flat_map(|source| (0..blocks).map(move |turn| (source, turn)))
        {
            let from = |block: usize| source * SECOND / BLOCK + (block + turn) % blocks;
            let byte = |(at, pick): (usize, &usize)| {
                if pick / BLOCK == from(at / BLOCK) {
                    (pick % BLOCK) as u8
                } else {
                    ZERO
                }
            };
            let table: Vec<u8> = picks.iter().enumerate().map(byte).collect();
            if table.iter().any(|&byte| byte != ZERO) {
                let turned =
                    (0..picks.len().max(BLOCK)).map(|at| from(at / BLOCK) * BLOCK + at % BLOCK);
                let turned = self.shuffle_bytes(sources, &turned.collect::<Vec<_>>());
                let table = self.pooled(&table, turned.width);
                parts.push(self.vector(x::PSHUFB, turned.width, &[Arg::Read(turned), table]));
            }
        }
        parts[1..]
            .iter()
            .fold(parts[0], |all, &part| self.pair(x::POR, [all, part], None))
    }
}
