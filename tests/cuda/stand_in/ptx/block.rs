//! One block. Each thread runs until it needs others, and a group goes on once all of it is there.

use std::collections::VecDeque;

use super::parse::{Instruction, Kernel, Operand, SHARED_START, Type};
use super::together::{Product, group_size};
use super::{Fault, Launch, arithmetic};

/// What a generic address adds to one in shared or in local memory. No address of the host has these bits.
const SHARED_WINDOW: u64 = 1 << 62;
const LOCAL_WINDOW: u64 = 1 << 61;
/// What memory holds before it is written: a NaN of any width.
const UNWRITTEN: u8 = 0xff;

pub struct Block<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    shared: Vec<u8>,
    pub threads: Vec<Thread<'a>>,
}

#[derive(Default)]
pub struct Thread<'a> {
    registers: Vec<u64>,
    local: Vec<u8>,
    /// `None` once it has exited.
    next: Option<usize>,
    /// `(to, from, bytes)`.
    copies: Pending<(u64, u64, usize)>,
    pub products: Pending<Product<'a>>,
}

/// Work that has been started, in groups.
pub struct Pending<T> {
    pub open: Vec<T>,
    groups: VecDeque<Vec<T>>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self {
            open: Vec::new(),
            groups: VecDeque::new(),
        }
    }
}

impl<T> Pending<T> {
    pub fn commit(&mut self) {
        self.groups.push_back(std::mem::take(&mut self.open));
    }

    /// What must finish if at most so many groups are to be `unfinished`.
    pub fn due(&mut self, unfinished: u64) -> Vec<T> {
        let count = self.groups.len().saturating_sub(unfinished as usize);
        self.groups.drain(..count).flatten().collect()
    }
}

impl Thread<'_> {
    pub fn get(&self, operand: &Operand) -> u64 {
        match operand {
            Operand::Register(at) => self.registers[*at],
            Operand::Constant(value) => *value,
            Operand::Address(base, offset) => self.get(base).wrapping_add_signed(*offset),
            Operand::List(_) => unreachable!("a list has no one value"),
        }
    }

    pub fn set(&mut self, operand: &Operand, value: u64) {
        let Operand::Register(at) = operand else {
            unreachable!("{operand:?} is no register")
        };
        self.registers[*at] = value;
    }
}

impl<'a> Block<'a> {
    /// # Safety
    /// Nothing else uses the launch's memory while this lives.
    pub unsafe fn new(kernel: &'a Kernel, launch: &'a Launch, position: [u32; 3]) -> Self {
        let [columns, rows, layers] = launch.block;
        let thread = |at: u32| {
            let own = [at % columns, at / columns % rows, at / columns / rows];
            let mut registers = Vec::from_iter(
                [own, launch.block, position]
                    .concat()
                    .into_iter()
                    .map(u64::from),
            );
            registers.resize(kernel.registers, u64::MAX);
            Thread {
                registers,
                local: vec![UNWRITTEN; kernel.local_bytes as usize],
                next: Some(0),
                ..Thread::default()
            }
        };
        Self {
            kernel,
            launch,
            shared: vec![
                UNWRITTEN;
                (kernel.shared_end - SHARED_START) as usize + launch.shared_bytes as usize
            ],
            threads: (0..columns * rows * layers).map(thread).collect(),
        }
    }

    pub fn run(mut self) -> Result<(), Fault> {
        let (code, count) = (&self.kernel.code, self.threads.len());
        loop {
            (0..count).try_for_each(|thread| self.run_alone(thread))?;
            let (mut first, mut has_moved) = (0, false);
            while let Some(waiting) = (first..count).find(|&it| self.threads[it].next.is_some()) {
                let at = self.threads[waiting].next.unwrap();
                let size = group_size(&code[at], &self.threads[waiting]).unwrap();
                let group = waiting / size * size..(waiting / size * size + size).min(count);
                let places = Vec::from_iter(self.threads[group.clone()].iter().map(|it| it.next));
                first = waiting + 1;
                if places.iter().all(|it| it.is_none_or(|it| it == at)) {
                    let present =
                        Vec::from_iter(group.clone().filter(|&it| self.threads[it].next.is_some()));
                    self.together(&code[at], &present, size)?;
                    present
                        .iter()
                        .for_each(|&it| self.threads[it].next = Some(at + 1));
                    (first, has_moved) = (group.end, true);
                }
            }
            if !has_moved {
                let is_done = self.threads.iter().all(|it| it.next.is_none());
                return is_done
                    .then_some(())
                    .ok_or("threads wait for one another at different places".into());
            }
        }
    }

    fn run_alone(&mut self, thread: usize) -> Result<(), Fault> {
        while let Some(at) = self.threads[thread].next {
            let (instruction, own) = (&self.kernel.code[at], &mut self.threads[thread]);
            let runs = instruction
                .guard
                .is_none_or(|(predicate, when)| (own.registers[predicate] & 1 == 1) == when);
            if runs && group_size(instruction, own).is_some() {
                break;
            }
            own.next = Some(at + 1);
            if runs {
                self.step(instruction, thread)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, instruction: &Instruction, thread: usize) -> Result<(), Fault> {
        let (operands, own) = (&instruction.operands, &mut self.threads[thread]);
        match &*instruction.name[0] {
            "ret" | "exit" => own.next = None,
            "bra" => own.next = Some(own.get(&operands[0]) as usize),
            "fence" => {}
            "cvta" if instruction.has("to") => {
                own.set(&operands[0], own.get(&operands[1]) - window(instruction))
            }
            "cvta" => own.set(&operands[0], own.get(&operands[1]) + window(instruction)),
            "ld" if instruction.has("param") => {
                let bits = self.launch.params[own.get(&operands[1]) as usize];
                own.set(
                    &operands[0],
                    arithmetic::extended(bits, instruction.types[0]),
                );
            }
            "ld" | "st" => self.load_or_store(instruction, thread)?,
            "atom" | "red" => {
                let (ty, returns) = (
                    instruction.types[0],
                    usize::from(instruction.name[0] == "atom"),
                );
                let values = Vec::from_iter(operands[returns..].iter().map(|it| own.get(it)));
                let address = generic(values[0], instruction);
                let old = self.read(thread, address, ty)?;
                self.write(
                    thread,
                    address,
                    ty,
                    arithmetic::atomic(instruction, old, &values[1..])?,
                )?;
                operands[..returns]
                    .iter()
                    .for_each(|it| self.threads[thread].set(it, old));
            }
            "cp" if instruction.has("commit_group") => own.copies.commit(),
            "cp" if instruction.has("wait_group") => {
                for (to, from, bytes) in own.copies.due(own.get(&operands[0])) {
                    let copied = self.bytes(thread, from, bytes)?.to_vec();
                    self.bytes(thread, to, bytes)?.copy_from_slice(&copied);
                }
            }
            "cp" => {
                let [to, from, bytes] = [0, 1, 2].map(|at| own.get(&operands[at]));
                own.copies.open.push((in_shared(to), from, bytes as usize));
                self.bytes(thread, in_shared(to), bytes as usize)?
                    .fill(UNWRITTEN);
            }
            _ => arithmetic::step(instruction, own)?,
        }
        Ok(())
    }

    fn load_or_store(&mut self, instruction: &Instruction, thread: usize) -> Result<(), Fault> {
        let (ty, stores) = (
            instruction.types[0],
            usize::from(instruction.name[0] == "st"),
        );
        let (registers, size) = (
            instruction.operands[stores].items(),
            u64::from(ty.bits() / 8),
        );
        let start = generic(
            self.threads[thread].get(&instruction.operands[1 - stores]),
            instruction,
        );
        self.bytes(thread, start, size as usize * registers.len())?;
        for (register, address) in registers.iter().zip((start..).step_by(size as usize)) {
            if stores == 1 {
                self.write(thread, address, ty, self.threads[thread].get(register))?;
            } else {
                let value = self.read(thread, address, ty)?;
                self.threads[thread].set(register, value);
            }
        }
        Ok(())
    }

    pub fn read(&mut self, thread: usize, address: u64, ty: Type) -> Result<u64, Fault> {
        let (mut word, size) = ([0; 8], ty.bits() as usize / 8);
        word[..size].copy_from_slice(self.bytes(thread, address, size)?);
        Ok(arithmetic::extended(u64::from_le_bytes(word), ty))
    }

    fn write(&mut self, thread: usize, address: u64, ty: Type, value: u64) -> Result<(), Fault> {
        let size = ty.bits() as usize / 8;
        self.bytes(thread, address, size)?
            .copy_from_slice(&value.to_le_bytes()[..size]);
        Ok(())
    }

    /// The memory at a generic address.
    pub fn bytes(&mut self, thread: usize, address: u64, size: usize) -> Result<&mut [u8], Fault> {
        if !address.is_multiple_of(size as u64) {
            return Err(format!(
                "an access of {size} bytes at {address:#x} is not aligned"
            ));
        }
        let (start, memory) = if address & SHARED_WINDOW != 0 {
            (SHARED_WINDOW + SHARED_START, &mut self.shared[..])
        } else if address & LOCAL_WINDOW != 0 {
            (LOCAL_WINDOW, &mut self.threads[thread].local[..])
        } else {
            let holds = |it: &&(u64, usize)| (it.0..it.0 + it.1 as u64).contains(&address);
            let whole = |&(start, size): &(u64, usize)| {
                // SAFETY: it is one of the launch's allocations, which `new` was promised to itself.
                let bytes = unsafe { std::slice::from_raw_parts_mut(start as *mut u8, size) };
                (start, bytes)
            };
            self.launch
                .memory
                .iter()
                .find(holds)
                .map(whole)
                .unwrap_or_default()
        };
        let found = memory
            .get_mut(address.wrapping_sub(start) as usize..)
            .and_then(|it| it.get_mut(..size));
        found.ok_or_else(|| format!("an access of {size} bytes at {address:#x} is out of bounds"))
    }
}

fn window(instruction: &Instruction) -> u64 {
    SHARED_WINDOW * u64::from(instruction.has("shared"))
        + LOCAL_WINDOW * u64::from(instruction.has("local"))
}

fn generic(address: u64, instruction: &Instruction) -> u64 {
    match window(instruction) {
        0 => address,
        window => window + u64::from(address as u32),
    }
}

/// The generic form of an address in shared memory.
pub fn in_shared(address: u64) -> u64 {
    SHARED_WINDOW + u64::from(address as u32)
}
