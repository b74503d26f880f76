//! The reader: an evaluator for the part of Python that describes kernels.
//!
//! Python expressions give [`Value`]s, and calls such as `T.sblock(…)` build the IR as they are met.

mod access;
mod arguments;
mod blocks;
mod buffers;
mod calls;
mod eval;
mod factories;
mod file;
mod frames;
mod functions;
mod helpers;
mod intrinsics;
mod kernel;
mod names;
mod nesting;
mod operators;
mod outputs;
mod python;
mod statements;
mod value;

use ruff_python_parser::parse_module;
use ruff_text_size::{Ranged, TextRange, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use self::kernel::Function;
use self::value::Value;
use super::{Import, PassedOver};
use crate::ext::*;
use crate::ir::{Module, PrimFunc};
use crate::limits::{CODE_NODES, NESTING, SOURCE_BYTES};
use crate::{Error, SourceLine, ensure, error};

/// Stack for each level of Python's syntax tree, which is copied and dropped by recursion.
const STACK_PER_LEVEL: usize = 4 << 10;

pub(super) fn file(source: &str, defines: &[(&str, &str)]) -> crate::Result<Import> {
    ensure!(
        source.len() <= SOURCE_BYTES,
        Limit,
        "the file is larger than the limit of {SOURCE_BYTES} bytes"
    );
    let mut depth = nesting::depth(source)?;
    for (_, value) in defines {
        depth =
            depth.max(nesting::depth(value).map_err(|error| error!(Limit, "{}", error.message()))?);
    }
    let stack = (depth + NESTING) * STACK_PER_LEVEL;
    crate::stack::with_stack_of(stack, || read(source, defines))
        .map_err(|refusal| refusal.into_error(source))
}

fn read(source: &str, defines: &[(&str, &str)]) -> Result<Import> {
    let file = parse_module(source).map_err(|invalid| Refusal {
        error: error!(Syntax, "invalid Python: {}", invalid.error),
        place: Some(invalid.location),
    })?;
    let read_with = |unreached: &FxHashSet<TextSize>| {
        let mut reader = Reader {
            source,
            line_ends: source.match_indices('\n').map(|(at, _)| at).collect(),
            uses_old_blocks: source.lines().any(opens_old_block),
            scopes: vec![Scope::default()],
            kernel_names: names::kernel_names(file.suite(), unreached),
            ..Reader::default()
        };
        reader.take_defines(defines)?;
        reader.host_body(file.suite())?;
        Result::Ok(reader)
    };
    let mut reader = read_with(&FxHashSet::default())?;
    if !reader.unreached.is_empty() {
        // Which kernels share a name is known only now.
        reader = read_with(&reader.unreached)?;
    }
    reader.pass_over_callers();
    if reader.funcs.is_empty() && !reader.passed_over.is_empty() {
        return Err(reader.nothing_read());
    }
    if reader.funcs.is_empty() && !file::has_module(file.suite()) {
        return refuse!("the file holds no kernel"; "mark one with `@T.prim_func`");
    }
    let passed_over = reader
        .passed_over
        .into_iter()
        .map(|(name, reason)| PassedOver {
            name,
            reason: reason.into_error(source),
        });
    let unused = reader.defines.into_iter().filter(|define| !define.is_used);
    Ok(Import {
        module: Module::new(reader.funcs),
        passed_over: passed_over.collect(),
        unused_defines: unused.map(|define| define.name).collect(),
    })
}

fn opens_old_block(line: &str) -> bool {
    let context = line.trim_start().strip_prefix("with ");
    let callee = context.and_then(|context| context.split('(').next());
    callee.is_some_and(|callee| callee.trim_end().ends_with(".block"))
}

type Scope = FxHashMap<String, Value>;

#[derive(Default)]
struct Reader<'a> {
    source: &'a str,
    line_ends: Vec<usize>,
    /// That of the statement in hand.
    line: Option<SourceLine>,
    /// Whether the file has `T.block`, and so the meanings of the TVM that had it.
    uses_old_blocks: bool,
    /// Python's names, outermost first.
    scopes: Vec<Scope>,
    kernel_names: names::KernelNames,
    /// The kernel that is being read.
    function: Function,
    funcs: Vec<PrimFunc>,
    defines: Vec<factories::Define>,
    /// Whether the statement in hand runs only if a Python function is called.
    is_in_factory: bool,
    /// The functions that could not be read, and why.
    passed_over: Vec<(String, Refusal)>,
    /// Where the kernels start that Python would never define.
    unreached: FxHashSet<TextSize>,
    steps: usize,
    /// Calls of macros and helpers in progress.
    depth: usize,
}

impl Reader<'_> {
    /// Counts work, since macros can expand a short file without bound.
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps = self.steps.saturating_add(steps);
        if self.steps > CODE_NODES + 4 * self.source.len() {
            let error = error!(
                Limit,
                "the file expands past the limit of {CODE_NODES} nodes"
            );
            return Err(error.into());
        }
        Ok(())
    }

    fn bind(&mut self, name: &str, value: Value) {
        if let Some(scope) = self.scopes.last_mut() {
            scope.insert(name.into(), value);
        }
    }

    fn lookup(&self, name: &str) -> Option<&Value> {
        self.scopes.iter().rev().find_map(|scope| scope.get(name))
    }

    /// Runs `read` with a scope of its own.
    fn scoped<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        self.scopes.push(Scope::default());
        let result = read(self);
        self.scopes.pop();
        result
    }

    fn text(&self, node: impl Ranged) -> &str {
        let range = std::ops::Range::<usize>::from(node.range());
        self.source.get(range).unwrap_or_default()
    }
}

/// An error whose line is worked out only if it is reported: most of those in the Python around the
/// kernels never are.
#[derive(Clone)]
struct Refusal {
    error: Error,
    place: Option<TextRange>,
}

type Result<T> = std::result::Result<T, Refusal>;

impl Refusal {
    fn into_error(self, source: &str) -> Error {
        match self.place {
            Some(place) => self.error.at(source, place.into()),
            None => self.error,
        }
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self { error, place: None }
    }
}

trait Locate {
    /// Blames `node`, unless something within it is blamed already.
    fn at(self, node: impl Ranged) -> Self;
}

impl<T> Locate for Result<T> {
    fn at(self, node: impl Ranged) -> Self {
        self.map_err(|refusal| Refusal {
            place: refusal.place.or(Some(node.range())),
            ..refusal
        })
    }
}

/// An `Err` with a formatted reason, and after a semicolon a way out.
macro_rules! refuse {
    ($($reason:expr),+; $help:expr) => {
        Err($crate::error!(Syntax, $($reason),+).with_help($help).into())
    };
    ($($reason:expr),+) => {
        Err($crate::error!(Syntax, $($reason),+).into())
    };
}
use refuse;
