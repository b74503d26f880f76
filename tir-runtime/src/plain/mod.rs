//! The plain call: a function of `tir!` that schedules and compiles itself on first use.
//!
//! A function's first few shapes each get code of their own. Further shapes share code that takes
//! any sizes, until one has run for longer than compiling for it would take. So a stream of
//! different shapes spends a bounded part of its time compiling.

mod instance;
mod typed;

use std::cell::RefCell;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Instant;

use rustc_hash::FxBuildHasher;
use smallvec::SmallVec;
use tir_core::Result;
use tir_core::ir::{Module, Number, Scalar};

use self::instance::Instance;
pub(crate) use self::instance::specialized;
use crate::cache::Cache;
use crate::tune::records_generation;
use crate::{Argument, Kernel};

/// Shapes whose code each thread finds without a lock.
const RECENT: usize = 64;
/// Calls on fewer elements are too brief to time, and are charged this many nanoseconds.
const BRIEF_CALL: (usize, u64) = (2048, 50);

/// A function, its element types, and the layout and shape of each array.
type Key = SmallVec<[u64; 32]>;

static INSTANCES: Cache<Key, Result<Arc<Instance>>> = Cache::new(1024);

thread_local! {
    static RECENTLY_CALLED: RefCell<[Option<Box<Route>>; RECENT]> = const { RefCell::new([const { None }; RECENT]) };
}

/// The code that serves one key.
struct Route {
    key: Key,
    kernel: Kernel,
    /// While the code is the shared one: the nanoseconds that this shape has spent in it.
    spent: Option<Arc<AtomicU64>>,
}

/// One function of a `tir!` invocation. It lives in a `static`.
#[derive(Debug)]
pub struct Function {
    name: &'static str,
    source: fn(&[Scalar]) -> Result<Module>,
}

impl Function {
    /// `source` gives a module that holds the function, with its constants bound, and with its
    /// type parameters bound to the given types.
    pub const fn new(name: &'static str, source: fn(&[Scalar]) -> Result<Module>) -> Self {
        Self { name, source }
    }

    /// The plain call.
    pub fn call(&'static self, types: &[Scalar], args: &mut [Argument]) -> Result<Option<Number>> {
        let mut key = Key::new();
        key.push(std::ptr::from_ref(self).addr() as u64);
        key.push(records_generation());
        types
            .iter()
            .for_each(|ty| key.push(FxBuildHasher.hash_one(ty)));
        let function = key.len();
        for array in args.iter().filter_map(Argument::as_array) {
            key.push((array.axes.len() as u64) << 8 | array.layout as u64);
            array.axes.iter().for_each(|axis| key.push(axis.len as u64));
        }
        let slot = FxBuildHasher.hash_one(&key[..]) as usize % RECENT;

        // A kernel runs no Rust of the user's, so the borrow cannot be re-entered.
        let mut call = |recent: &mut Option<Box<Route>>| {
            if let Some(route) = recent
                .as_deref()
                .filter(|route| route.key == key && !route.has_earned_code())
            {
                return route.call(args);
            }
            let instance = INSTANCES.get_or_insert_with(&key[..function].into(), || {
                Instance::new(&(self.source)(types)?, self.name)
            })?;
            let (kernel, spent) = instance.kernel_for(&key, args)?;
            let route = Route {
                key: key.clone(),
                kernel,
                spent,
            };
            match recent {
                Some(old) => **old = route,
                None => *recent = Some(route.into()),
            }
            recent.as_ref().map_or(Ok(None), |route| route.call(args))
        };
        let called = RECENTLY_CALLED.try_with(|recent| call(&mut recent.borrow_mut()[slot]));
        // A thread that is exiting has lost its table.
        called.unwrap_or_else(|_| call(&mut None))
    }
}

fn is_brief(args: &[Argument]) -> bool {
    let arrays = args.iter().filter_map(Argument::as_array);
    arrays.map(|array| array.len()).sum::<usize>() < BRIEF_CALL.0
}

impl Route {
    fn has_earned_code(&self) -> bool {
        self.spent.as_deref().is_some_and(instance::has_earned_code)
    }

    fn call(&self, args: &mut [Argument]) -> Result<Option<Number>> {
        let Some(spent) = &self.spent else {
            return self.kernel.call(args);
        };
        let started = (!is_brief(args)).then(Instant::now);
        let result = self.kernel.call(args);
        spent.fetch_add(
            started.map_or(BRIEF_CALL.1, |at| at.elapsed().as_nanos() as u64),
            Ordering::Relaxed,
        );
        result
    }
}
