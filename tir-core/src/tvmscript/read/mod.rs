//! The reader: an evaluator for the part of Python that describes kernels.
//!
//! Python expressions give [`Value`]s, and calls such as `T.sblock(…)` build the IR as they are met.

mod access;
mod arguments;
mod blocks;
mod buffers;
mod calls;
mod eval;
mod file;
mod frames;
mod functions;
mod intrinsics;
mod kernel;
mod nesting;
mod operators;
mod outputs;
mod python;
mod statements;
mod value;

use ruff_python_parser::parse_module;
use ruff_text_size::{Ranged, TextRange};
use rustc_hash::FxHashMap;

use self::kernel::Function;
use self::value::Value;
use crate::ir::{Module, PrimFunc};
use crate::limits::{CODE_NODES, NESTING, SOURCE_BYTES};
use crate::{Error, ensure, error};

/// Stack for each level of Python's syntax tree, which is copied and dropped by recursion.
const STACK_PER_LEVEL: usize = 4 << 10;

pub(super) fn module(source: &str) -> crate::Result<Module> {
    ensure!(
        source.len() <= SOURCE_BYTES,
        Limit,
        "the file is larger than the limit of {SOURCE_BYTES} bytes"
    );
    let stack = (nesting::depth(source)? + NESTING) * STACK_PER_LEVEL;
    stacker::maybe_grow(stack, stack, || read(source)).map_err(|refusal| match refusal.place {
        Some(place) => refusal.error.at(source, place.into()),
        None => refusal.error,
    })
}

fn read(source: &str) -> Result<Module> {
    let file = parse_module(source).map_err(|invalid| Refusal {
        error: error!(Syntax, "invalid Python: {}", invalid.error),
        place: Some(invalid.location),
    })?;
    let mut reader = Reader {
        source,
        uses_old_blocks: source.lines().any(opens_old_block),
        scopes: vec![Scope::default()],
        kernel_names: file::kernel_names(file.suite()),
        function: Function::default(),
        funcs: Vec::new(),
        passed_over: None,
        steps: 0,
        depth: 0,
    };
    reader.host_body(file.suite())?;
    if reader.funcs.is_empty() && !file::has_module(file.suite()) {
        let error = error!(Syntax, "the file holds no kernel");
        let error = error.with_help("mark one with `@T.prim_func`");
        return Err(reader.passed_over.unwrap_or(error.into()));
    }
    Ok(Module::new(reader.funcs))
}

fn opens_old_block(line: &str) -> bool {
    let context = line.trim_start().strip_prefix("with ");
    let callee = context.and_then(|context| context.split('(').next());
    callee.is_some_and(|callee| callee.trim_end().ends_with(".block"))
}

type Scope = FxHashMap<String, Value>;

struct Reader<'a> {
    source: &'a str,
    /// Whether the file has `T.block`, and so the meanings of the TVM that had it.
    uses_old_blocks: bool,
    /// Python's names, outermost first.
    scopes: Vec<Scope>,
    kernel_names: file::KernelNames,
    /// The kernel that is being read.
    function: Function,
    funcs: Vec<PrimFunc>,
    /// Why the first kernel that was passed over could not be read.
    passed_over: Option<Refusal>,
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
