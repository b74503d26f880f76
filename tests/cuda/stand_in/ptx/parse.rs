//! One kernel of a PTX module, as a list of instructions.

use std::collections::HashMap;

/// Where shared memory starts, so that a null address is outside it.
pub const SHARED_START: u64 = 1024;
/// The registers that say where a thread is, which come first.
pub const SPECIAL: [&str; 9] = [
    "%tid.x", "%tid.y", "%tid.z", "%ntid.x", "%ntid.y", "%ntid.z", "%ctaid.x", "%ctaid.y",
    "%ctaid.z",
];

pub struct Kernel {
    pub code: Vec<Instruction>,
    pub registers: usize,
    /// The end of the static shared memory. A kernel has only that, or only the dynamic kind.
    pub shared_end: u64,
    pub local_bytes: u64,
}

pub struct Instruction {
    /// A predicate, and the value with which it runs.
    pub guard: Option<(usize, bool)>,
    /// Its name, cut at the dots.
    pub name: Vec<String>,
    /// The types in its name, in order.
    pub types: Vec<Type>,
    pub operands: Vec<Operand>,
}

#[derive(Clone, Debug)]
pub enum Operand {
    Register(usize),
    /// A number, an address, or the position of an instruction or of a parameter.
    Constant(u64),
    /// `{a, b}` or `a|b`.
    List(Vec<Operand>),
    /// `[base + offset]`.
    Address(Box<Operand>, i64),
}

#[derive(Clone, Copy, PartialEq, Debug)]
pub enum Type {
    Unsigned(u32),
    Signed(u32),
    Float(u32),
    BrainFloat,
}

impl Type {
    fn parse(word: &str) -> Option<Self> {
        let bits = || {
            word[1..]
                .parse()
                .ok()
                .filter(|bits| [8, 16, 32, 64].contains(bits))
        };
        Some(match word {
            "pred" => Self::Unsigned(1),
            "bf16" => Self::BrainFloat,
            _ if word.starts_with(['u', 'b']) => Self::Unsigned(bits()?),
            _ if word.starts_with('s') => Self::Signed(bits()?),
            _ => Self::Float(bits().filter(|_| word.starts_with('f'))?),
        })
    }

    pub fn bits(self) -> u32 {
        match self {
            Self::Unsigned(bits) | Self::Signed(bits) | Self::Float(bits) => bits,
            Self::BrainFloat => 16,
        }
    }
}

impl Operand {
    pub fn items(&self) -> &[Self] {
        match self {
            Self::List(items) => items,
            _ => std::slice::from_ref(self),
        }
    }
}

impl Instruction {
    pub fn has(&self, word: &str) -> bool {
        self.name.iter().any(|own| own == word)
    }
}

#[derive(Default)]
struct Names<'a> {
    constants: HashMap<&'a str, u64>,
    registers: HashMap<&'a str, usize>,
}

impl Kernel {
    pub fn parse(module: &str, name: &str) -> Self {
        let (_, entry) = module.split_once(&format!(".entry {name}(")).unwrap();
        let (_, body) = entry.split_once("\n{").unwrap();
        let lines = body.split("\n}\n").next().unwrap().lines();
        let body = Vec::from_iter(lines.map(|line| line.split("//").next().unwrap())).join(" ");
        let mut kernel = Self {
            code: Vec::new(),
            registers: 0,
            shared_end: SHARED_START,
            local_bytes: 0,
        };
        let mut names = Names::default();
        names.constants.insert("tir_shared", SHARED_START);
        names.registers.extend(SPECIAL.into_iter().zip(0..));
        let mut instructions = Vec::new();
        for mut statement in body.split(';') {
            // Braces between statements only limit the scope of names.
            let bare = |text| {
                str::trim_start_matches(text, |it: char| it.is_whitespace() || "{}".contains(it))
            };
            while let Some((label, rest)) = bare(statement)
                .split_once(':')
                .filter(|it| it.0.starts_with('$'))
            {
                names.constants.insert(label, instructions.len() as u64);
                statement = rest;
            }
            match bare(statement) {
                "" => {}
                directive if directive.starts_with('.') => kernel.declare(directive, &mut names),
                instruction => instructions.push(instruction),
            }
        }
        kernel.code = instructions
            .into_iter()
            .map(|it| names.instruction(it))
            .collect();
        kernel.registers = names.registers.len();
        kernel
    }

    /// Finds room for `.shared .align 16 .b8 name[64]` and its like.
    fn declare<'a>(&mut self, directive: &'a str, names: &mut Names<'a>) {
        let [space, ".align", alignment, ty, declared] =
            Vec::from_iter(directive.split_whitespace())[..]
        else {
            return;
        };
        let (name, length) = declared
            .trim_end_matches(']')
            .split_once('[')
            .unwrap_or((declared, "1"));
        let end = if space == ".shared" {
            &mut self.shared_end
        } else {
            &mut self.local_bytes
        };
        let start = end.next_multiple_of(alignment.parse().unwrap());
        *end = start
            + length.parse::<u64>().unwrap() * u64::from(Type::parse(&ty[1..]).unwrap().bits() / 8);
        names.constants.insert(name, start);
    }
}

impl<'a> Names<'a> {
    fn instruction(&mut self, text: &'a str) -> Instruction {
        let word = |text: &'a str| text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let (guard, text) = match text.strip_prefix('@').map(word) {
            Some((predicate, rest)) => {
                let register = self.register(predicate.trim_start_matches('!'));
                (Some((register, !predicate.starts_with('!'))), rest.trim())
            }
            None => (None, text),
        };
        let (name, mut rest) = word(text);
        let mut operands = Vec::new();
        while !rest.trim().is_empty() {
            rest = rest.trim_start();
            let from = rest
                .find('}')
                .filter(|_| rest.starts_with('{'))
                .unwrap_or(0);
            let end = rest[from..].find(',').map_or(rest.len(), |at| from + at);
            operands.push(self.operand(&rest[..end]));
            rest = rest.get(end + 1..).unwrap_or_default();
        }
        Instruction {
            guard,
            name: name.split('.').map(Into::into).collect(),
            types: name.split('.').skip(1).filter_map(Type::parse).collect(),
            operands,
        }
    }

    fn operand(&mut self, text: &'a str) -> Operand {
        let text = text.trim();
        if text.starts_with('{') || text.contains('|') {
            let items = text.trim_matches(['{', '}']).split([',', '|']);
            return Operand::List(items.map(|it| self.operand(it)).collect());
        }
        if let Some(inside) = text.strip_prefix('[').and_then(|it| it.strip_suffix(']')) {
            let (base, offset) = inside.split_once('+').unwrap_or((inside, "0"));
            return Operand::Address(self.operand(base).into(), offset.trim().parse().unwrap());
        }
        let digits = text.trim_end_matches('U');
        let hexadecimal = ["0x", "0f", "0F", "0d", "0D"]
            .into_iter()
            .find_map(|it| digits.strip_prefix(it));
        let number = match hexadecimal {
            Some(digits) => u64::from_str_radix(digits, 16).ok(),
            None => digits.parse::<i128>().ok().map(|it| it as u64),
        };
        let parameter = || text.rsplit_once("_param_")?.1.parse().ok();
        let constant = number
            .or_else(|| self.constants.get(text).copied())
            .or_else(parameter);
        constant.map_or_else(|| Operand::Register(self.register(text)), Operand::Constant)
    }

    fn register(&mut self, name: &'a str) -> usize {
        let next = self.registers.len();
        *self.registers.entry(name).or_insert(next)
    }
}
