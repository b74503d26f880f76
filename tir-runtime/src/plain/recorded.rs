//! The code that the installed tuning records give a function.

use std::cell::RefCell;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tir_core::schedule::Schedule;

use super::installed::Installed;
use crate::tune::{Offer, installed_offers, records_generation};
use crate::{Argument, Kernel, Target};

thread_local! {
    /// The last [`Offers`] that this thread saw, by the address of their [`Recorded`].
    static SEEN: RefCell<FxHashMap<usize, Arc<Offers>>> = RefCell::default();
}

#[derive(Default)]
pub(super) struct Recorded {
    latest: Mutex<Arc<Offers>>,
    /// The last installation that was found to have no record of the function.
    none_in: AtomicU64,
}

/// The function's records in one installation, for any target, the fastest first.
#[derive(Default)]
struct Offers {
    generation: u64,
    /// With their code, by whether it has strict math. A stale one has none.
    all: Vec<(Offer, [OnceLock<Option<Kernel>>; 2])>,
}

impl Recorded {
    /// Whether it is known that no installed record is of this function.
    #[inline(always)]
    pub fn has_none(&self) -> bool {
        self.none_in.load(Ordering::Relaxed) == records_generation()
    }

    /// The code of the fastest record that serves these dense arguments.
    #[inline]
    pub fn kernel_for(
        &'static self,
        plain: &Schedule,
        args: &[Argument],
        installed: Installed,
    ) -> Option<Kernel> {
        if self.has_none() {
            return None;
        }
        let (generation, target) = (records_generation(), installed.target());
        let found = SEEN.try_with(|seen| {
            let mut seen = seen.borrow_mut();
            let offers = seen.entry(std::ptr::from_ref(self).addr()).or_default();
            if offers.generation < generation {
                *offers = self.offers(plain, generation);
            }
            offers.kernel_for(plain, args, target)
        });
        // A thread that is exiting has lost its table.
        found.unwrap_or_else(|_| (self.offers(plain, generation)).kernel_for(plain, args, target))
    }

    fn offers(&self, plain: &Schedule, generation: u64) -> Arc<Offers> {
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.generation < generation {
            let offers = installed_offers(plain).into_iter();
            let all = offers.map(|offer| (offer, Default::default())).collect();
            *latest = Arc::new(Offers { generation, all });
            if latest.all.is_empty() {
                self.none_in.store(generation, Ordering::Relaxed);
            }
        }
        latest.clone()
    }
}

impl Offers {
    fn kernel_for(&self, plain: &Schedule, args: &[Argument], target: Target) -> Option<Kernel> {
        let mut serving = (self.all.iter()).filter(|(offer, _)| offer.serves(args, target));
        serving.find_map(|(offer, code)| {
            let compile = |schedule| Kernel::compile(&schedule, target);
            let code = &code[usize::from(target.strict)];
            code.get_or_init(|| offer.replay(plain, compile)).clone()
        })
    }
}
