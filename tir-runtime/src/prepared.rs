//! What kernels have made of a constant, which it keeps.
//!
//! A *form* is the outputs of one preparation. It is found by all that they depend on: the preparation,
//! the constants that it read, where in them it read, and the sizes. Constants never change and no
//! identity is used twice, so a form cannot be stale.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use smallvec::SmallVec;
use tir_core::ir::{PrimFunc, structural_equal, structural_hash};

use crate::Target;
use crate::cache::Cache;
use crate::kernel::Dense;

/// The most forms that one constant keeps. Beyond that, the one used longest ago goes.
pub(crate) const MOST_FORMS: usize = 8;

/// The outputs of a preparation, or `None` if it failed.
pub(crate) type Form = Option<Arc<[Dense]>>;

/// The identities and numbers that a form depends on.
pub(crate) type Key = SmallVec<[i64; 12]>;

fn new_identity() -> i64 {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    NEXT.fetch_add(1, Ordering::Relaxed).cast_signed()
}

/// The identity of a constant, and its forms.
pub(crate) struct Keeper {
    pub identity: i64,
    forms: Cache<Key, Form>,
}

impl Keeper {
    pub fn new() -> Self {
        Self {
            identity: new_identity(),
            forms: Cache::new(MOST_FORMS),
        }
    }

    pub fn bytes(&self) -> usize {
        let forms = self.forms.values();
        let arrays = forms.iter().flatten().flat_map(|arrays| arrays.iter());
        arrays.map(|array| array.bytes().len()).sum()
    }

    /// The form for `key`, which `make` makes from these `constants` unless one of them has it.
    pub fn form(constants: &[&Self], key: &Key, make: impl FnOnce() -> Form) -> Form {
        if let Some(form) = constants.iter().find_map(|it| it.forms.get(key)) {
            return form;
        }
        // One that is combined with many others, as a table is with each layer, must not hold them all.
        let keeper = constants.iter().min_by_key(|Self { identity, forms }| {
            (!forms.contains(key), forms.len(), Reverse(*identity))
        });
        keeper?.forms.get_or_insert_with(key, make)
    }
}

/// A preparation, which all the kernels that have an equal one share.
pub(crate) struct Recipe {
    pub identity: i64,
    pub func: PrimFunc,
    pub has_compiled: AtomicBool,
    hash: u64,
    /// Equality of structure ignores the sign of some zeros.
    signs: Vec<bool>,
    /// With one thread, since their number changes no result.
    target: Target,
}

impl Recipe {
    pub fn shared(func: PrimFunc, target: Target) -> Arc<Self> {
        static ALL: Mutex<Vec<Weak<Recipe>>> = Mutex::new(Vec::new());
        let mut signs = Vec::new();
        (func.body).visit_exprs(|node| signs.extend(node.as_float().map(f64::is_sign_negative)));
        let (hash, target) = (structural_hash(&func), target.with_threads(1));
        let is_equal = |known: &Arc<Self>| {
            (known.hash, known.target, &known.signs) == (hash, target, &signs)
                && structural_equal(&known.func, &func).is_ok()
        };
        let mut all = ALL.lock().unwrap_or_else(PoisonError::into_inner);
        all.retain(|known| known.strong_count() > 0);
        if let Some(known) = all.iter().filter_map(Weak::upgrade).find(is_equal) {
            return known;
        }
        let new = Arc::new(Self {
            identity: new_identity(),
            func,
            has_compiled: false.into(),
            hash,
            signs,
            target,
        });
        all.push(Arc::downgrade(&new));
        new
    }
}
