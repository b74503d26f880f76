//! The instructions that a group of threads runs as one.

use super::Fault;
use super::arithmetic::{extended, float, rounded};
use super::block::{Block, Thread, in_shared};
use super::parse::{Instruction, Operand, Type};

const WARP: usize = 32;
const GROUP: usize = 4 * WARP;
const BLOCK: usize = 1024;

/// A map from a number to a position: `(extent, stride)` for each of its digits, the lowest first.
type Layout<'a> = &'a [(usize, usize)];

fn position(layout: Layout, mut number: usize) -> usize {
    let digit = |&(extent, stride): &(usize, usize)| {
        let own = number % extent;
        number /= extent;
        own * stride
    };
    layout.iter().map(digit).sum()
}

/// A `wgmma` that has been started, with its descriptors.
pub type Product<'a> = (&'a Instruction, [u64; 2]);

/// How many threads run `instruction` together, unless each runs it alone.
pub fn group_size(instruction: &Instruction, thread: &Thread) -> Option<usize> {
    let masked = || {
        (thread.get(&instruction.operands[instruction.operands.len() - 1]) as u32).count_ones()
            as usize
    };
    Some(match &*instruction.name[0] {
        "shfl" | "vote" => masked(),
        "bar" if instruction.has("warp") => masked(),
        "bar" | "barrier" if instruction.operands.len() == 4 => {
            thread.get(&instruction.operands[2]) as usize
        }
        "bar" | "barrier" => BLOCK,
        "mma" | "ldmatrix" => WARP,
        "wgmma" => GROUP,
        _ => return None,
    })
}

impl<'a> Block<'a> {
    /// Runs `instruction` for the `group`, which is those of so many threads that have not exited.
    pub fn together(
        &mut self,
        instruction: &'a Instruction,
        group: &[usize],
        size: usize,
    ) -> Result<(), Fault> {
        let (name, operands) = (&*instruction.name[0], &instruction.operands);
        if group.len() < size && !name.starts_with("bar") {
            return Err(format!("`{name}` runs without some of its lanes"));
        }
        let each = |operand| Vec::from_iter(group.iter().map(|&it| self.threads[it].get(operand)));
        let results = match name {
            "bar" | "barrier" if !instruction.has("red") => return Ok(()),
            "bar" | "barrier" | "vote" => {
                let votes = each(
                    &operands[if name == "vote" {
                        1
                    } else {
                        operands.len() - 1
                    }],
                );
                vec![votes.iter().fold(0, |any, vote| any | vote & 1); group.len()]
            }
            "shfl" if instruction.has("bfly") => {
                let (values, distances) = (each(&operands[1]), each(&operands[2]));
                Vec::from_iter((0..size).map(|lane| values[lane ^ distances[lane] as u32 as usize]))
            }
            "ldmatrix" => return self.load_matrices(instruction, group),
            "mma" => return self.multiply(instruction, group),
            "wgmma" => return self.multiply_in_group(instruction, group),
            _ => {
                return Err(format!(
                    "the simulator does not know `{}`",
                    instruction.name.join(".")
                ));
            }
        };
        (group.iter().zip(results))
            .for_each(|(&it, value)| self.threads[it].set(&operands[0].items()[0], value));
        Ok(())
    }

    fn load_matrices(&mut self, instruction: &Instruction, warp: &[usize]) -> Result<(), Fault> {
        let mut halves = Vec::new();
        for &lane in warp {
            let line = in_shared(self.threads[lane].get(&instruction.operands[1]));
            let bytes = self.bytes(lane, line, 16)?.as_chunks().0;
            halves.extend(bytes.iter().map(|it| u64::from(u16::from_le_bytes(*it))));
        }
        let [lanes, values]: [Layout; 2] = match instruction.has("trans") {
            true => [&[(4, 16), (8, 1)], &[(2, 8), (4, 64)]],
            false => [&[(32, 2)], &[(2, 1), (4, 64)]],
        };
        for (lane, &thread) in warp.iter().enumerate() {
            for (word, register) in instruction.operands[0].items().iter().enumerate() {
                let half = |at| halves[position(lanes, lane) + position(values, 2 * word + at)];
                self.threads[thread].set(register, half(0) | half(1) << 16);
            }
        }
        Ok(())
    }

    fn multiply(&mut self, instruction: &Instruction, warp: &[usize]) -> Result<(), Fault> {
        let [sum, a_type, b_type, _] = instruction.types[..] else {
            return Err("`mma` needs four types".into());
        };
        let (rows, [d, a, b, c]) = (
            if instruction.name[3].starts_with("m16") {
                16
            } else {
                8
            },
            [0, 1, 2, 3].map(|at| &instruction.operands[at]),
        );
        let depth = instruction.name[3]
            .split_once('k')
            .unwrap()
            .1
            .parse::<usize>()
            .unwrap();
        // A matrix with its columns one after another. A lane holds a word of neighbouring ones in each block of eight rows.
        let layouts = |rows: usize, each: usize| {
            [
                vec![(4, each * rows), (8, 1)],
                vec![(each, rows), (rows / 8, 8), (usize::MAX, 4 * each * rows)],
            ]
        };
        let gather = |operand: &Operand, ty: Type, [lanes, values]: [Vec<_>; 2], length: usize| {
            let (mut matrix, each) = (vec![f64::NAN; length], 32 / ty.bits() as usize);
            for (lane, value) in
                (0..WARP).flat_map(|lane| (0..length / WARP).map(move |value| (lane, value)))
            {
                let word = self.threads[warp[lane]].get(&operand.items()[value / each]);
                let bits = word >> (value % each * ty.bits() as usize);
                matrix[position(&lanes, lane) + position(&values, value)] = float(bits, ty);
            }
            matrix
        };
        let each = 32 / a_type.bits() as usize;
        let a = gather(a, a_type, layouts(rows, each), rows * depth);
        let b = gather(b, b_type, layouts(8, each), 8 * depth);
        let (c, [lanes, values]) = (gather(c, sum, layouts(rows, 2), rows * 8), layouts(rows, 2));
        for (lane, &thread) in warp.iter().enumerate() {
            for (value, register) in d.items().iter().enumerate() {
                let at = position(&lanes, lane) + position(&values, value);
                let total = c[at]
                    + (0..depth)
                        .map(|k| a[k * rows + at % rows] * b[k * 8 + at / rows])
                        .sum::<f64>();
                let wrapped = extended(total as i64 as u64, sum);
                self.threads[thread].set(
                    register,
                    if sum == Type::Float(32) {
                        rounded(total, sum)
                    } else {
                        wrapped
                    },
                );
            }
        }
        Ok(())
    }

    fn multiply_in_group(
        &mut self,
        instruction: &'a Instruction,
        group: &[usize],
    ) -> Result<(), Fault> {
        let first = &mut self.threads[group[0]];
        match &*instruction.name[1] {
            "fence" => {}
            "commit_group" => first.products.commit(),
            "wait_group" => {
                for product in first.products.due(first.get(&instruction.operands[0])) {
                    self.finish(product, group)?;
                }
            }
            _ => {
                let descriptors =
                    |thread: &Thread| [1, 2].map(|at| thread.get(&instruction.operands[at]));
                let own = descriptors(first);
                first.products.open.push((instruction, own));
                if group
                    .iter()
                    .any(|&it| descriptors(&self.threads[it]) != own)
                {
                    return Err("the threads of a `wgmma` have different descriptors".into());
                }
            }
        }
        Ok(())
    }

    fn finish(
        &mut self,
        (instruction, descriptors): Product,
        group: &[usize],
    ) -> Result<(), Fault> {
        let (sums, ty) = (instruction.operands[0].items(), instruction.types[1]);
        let flags = Vec::from_iter(
            instruction.operands[3..]
                .iter()
                .map(|it| self.threads[group[0]].get(it)),
        );
        let [1, 1, 1, a_is_transposed, b_is_transposed] = flags[..] else {
            return Err("the simulator knows only a `wgmma` that adds, with no scales".into());
        };
        let a = self.tile(descriptors[0], 64, a_is_transposed == 1, ty)?;
        let b = self.tile(descriptors[1], 2 * sums.len(), b_is_transposed == 1, ty)?;
        for (lane, &thread) in group.iter().enumerate() {
            for (value, register) in sums.iter().enumerate() {
                let at = position(&[(4, 128), (8, 1), (4, 16)], lane)
                    + position(&[(2, 64), (2, 8), (usize::MAX, 512)], value);
                let terms = a[at % 64].iter().zip(&b[at / 64]).map(|(a, b)| a * b);
                let total =
                    float(self.threads[thread].get(register), Type::Float(32)) + terms.sum::<f64>();
                self.threads[thread].set(register, rounded(total, Type::Float(32)));
            }
        }
        Ok(())
    }

    /// The sixteen steps of each of so many `rows`, from a tile whose lines of 128 bytes are swizzled.
    fn tile(
        &mut self,
        descriptor: u64,
        rows: usize,
        is_transposed: bool,
        ty: Type,
    ) -> Result<Vec<[f64; 16]>, Fault> {
        if descriptor >> 62 != 1 || descriptor >> 49 & 7 != 0 {
            return Err(format!(
                "the descriptor {descriptor:#x} has another swizzle than of 128 bytes, or an offset"
            ));
        }
        // Each field counts 16 bytes, which is eight elements.
        let [start, leading, stride] =
            [0, 16, 32].map(|at| (descriptor >> at & 0x3fff) as usize * 8);
        let [down, along]: [Layout; 2] = match is_transposed {
            true => [&[(64, 1), (usize::MAX, leading)], &[(8, 64), (2, stride)]],
            false => [&[(8, 64), (usize::MAX, stride)], &[(16, 1)]],
        };
        let mut tile = vec![[0.0; 16]; rows];
        for (row, step) in (0..rows).flat_map(|row| (0..16).map(move |step| (row, step))) {
            let address = 2 * (start + position(down, row) + position(along, step)) as u64;
            tile[row][step] = float(
                self.read(0, in_shared(address ^ (address >> 3 & 0x70)), ty)?,
                ty,
            );
        }
        Ok(tile)
    }
}
