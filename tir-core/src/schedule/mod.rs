//! Schedules: rewrites of a program that keep its meaning, recorded as they are applied.
//!
//! ```
//! # use tir_core as tir;
//! use tir::schedule::Schedule;
//! use tir::syntax;
//!
//! let module = syntax::parse(
//!     "fn matmul<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
//!         c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
//!     }",
//! )?;
//! let mut s = Schedule::new(&module);
//! let [i, j, k] = s.get_loops("c")?;
//! let [jo, ji] = s.split(j, [None, Some(16)])?;
//! s.reorder([i, jo, k, ji])?;
//! s.vectorize(ji)?;
//! assert!(s.parallel(k).is_err());
//!
//! let mut again = Schedule::new(&module);
//! s.trace().apply(&mut again)?;
//! assert_eq!(again.module().to_string(), s.module().to_string());
//! # Ok::<(), tir::Error>(())
//! ```

mod arguments;
mod dataflow;
mod declare;
mod decode;
pub(crate) mod execute;
mod handle;
mod parts;
mod primitives;
mod refusal;
mod site;
mod span;
mod step;
mod tile;
mod trace;
mod tree;

use std::fmt;

use rustc_hash::FxHashMap;

pub use crate::arith::IndexMap;
pub use crate::index_map;
pub use arguments::{
    BufferIndex, Factor, Factors, IntoAnnotation, IntoBlock, IntoFactor, IntoNode, IntoNodes,
    IntoPadValue, List, Operand, size,
};
pub use handle::{BlockRef, Handles, LoopRef, ValueRef};
pub use primitives::TensorIntrinsic;
pub(crate) use primitives::{
    divisor_of, fits_i16, is_long_nest, is_partly_marked, loads_of, narrowed, started_nest,
    summed_products,
};
pub use trace::{Instruction, InstructionKind, Trace};

use crate::ir::{Block, Loop, Module, PrimFunc};
use crate::{Result, bail};
use arguments::Encode;
use handle::Referent;
use site::{BlockSite, LoopSite};

/// A module, and the primitives that rewrite it.
///
/// Each primitive either keeps what the program computes and joins the [`Trace`], or returns an
/// error and leaves the schedule as it was. Cloning is cheap, and handles work in the clone too.
/// The [module](self) has an example, and so does each primitive.
#[derive(Clone)]
pub struct Schedule {
    module: Module,
    /// The function that names are looked up in, if it is not the module's entry.
    working_on: Option<usize>,
    changed_signature: bool,
    /// Whether the temporaries that need no zeros have been found, which the first edit does.
    knows_unseen_zeros: bool,
    trace: Trace,
    /// For each handle, its function's position in the module and what it stands for.
    referents: FxHashMap<u64, (usize, Referent)>,
    random: fastrand::Rng,
}

impl Schedule {
    /// Starts from `module` as it is written.
    pub fn new(module: impl Into<Module>) -> Self {
        Self {
            module: module.into(),
            changed_signature: false,
            knows_unseen_zeros: false,
            working_on: None,
            trace: Trace::new(),
            referents: FxHashMap::default(),
            random: fastrand::Rng::with_seed(0),
        }
    }

    /// Seeds the sampling primitives. Without it the seed is 0, so runs repeat.
    #[must_use]
    pub fn with_seed(mut self, seed: u64) -> Self {
        self.random.seed(seed);
        self
    }

    /// The program as it is now.
    pub fn module(&self) -> &Module {
        &self.module
    }

    /// The primitives that were applied, with their decisions.
    pub fn trace(&self) -> &Trace {
        &self.trace
    }

    /// Chooses the function in which blocks are looked up by name. At first it is the module's entry.
    pub fn work_on(&mut self, function: &str) -> Result<()> {
        self.working_on = Some(self.position_of(Some(function))?);
        Ok(())
    }

    /// The function in which blocks are looked up by name, as it is now.
    pub fn func(&self) -> Result<&PrimFunc> {
        Ok(&self.module.funcs[self.position_of(None)?])
    }

    /// The block that a handle stands for, as it is now.
    pub fn block_of(&self, block: BlockRef) -> Result<Block> {
        self.inspect(&block.encode(), |site: BlockSite| site.node().clone())
    }

    /// The loop that a handle stands for, as it is now.
    pub fn loop_of(&self, target: LoopRef) -> Result<Loop> {
        self.inspect(&target.encode(), |site: LoopSite| site.node().clone())
    }

    /// The number that was sampled. It is `None` for the factor that a symbolic extent decides.
    pub fn value(&self, value: ValueRef) -> Result<Option<i64>> {
        match self.referents.get(&value.0) {
            Some((_, Referent::Int(value))) => Ok(Some(*value)),
            Some(_) => Ok(None),
            None => bail!(Schedule, "the value was sampled by another schedule"),
        }
    }

    /// Takes `steps` while every function has the annotation `flag`, which the trace does not record.
    pub(crate) fn with_flag<T>(&mut self, flag: &str, steps: impl FnOnce(&mut Self) -> T) -> T {
        for func in &mut self.module.funcs {
            func.attrs.insert(flag.into(), true.into());
        }
        let result = steps(self);
        for func in &mut self.module.funcs {
            func.attrs.remove(flag);
        }
        result
    }

    /// Where the function is in the module. TVM calls a lone function `main`, whatever its name.
    fn position_of(&self, name: Option<&str>) -> Result<usize> {
        let func = match (name, self.working_on) {
            (None, Some(position)) => return Ok(position),
            (None, None) => self.module.entry()?,
            // TVM calls a lone function `main`, whatever its own name.
            (Some("main"), Some(position)) if self.module.func("main").is_err() => {
                return Ok(position);
            }
            (Some("main"), _) => self.module.func("main").or_else(|_| self.module.entry())?,
            (Some(name), _) => self.module.func(name)?,
        };
        let funcs = self.module.funcs.iter();
        Ok(funcs.take_while(|other| other.name != func.name).count())
    }
}

impl From<&Schedule> for Module {
    fn from(schedule: &Schedule) -> Self {
        schedule.module.clone()
    }
}

impl From<Schedule> for Module {
    fn from(schedule: Schedule) -> Self {
        schedule.module
    }
}

impl fmt::Debug for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Schedule")
            .field("module", &self.module)
            .field("trace", &self.trace)
            .finish_non_exhaustive()
    }
}

/// Prints the program as it is now.
impl fmt::Display for Schedule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&crate::syntax::print(&self.module))
    }
}
