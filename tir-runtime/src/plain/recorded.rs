//! The code that the installed tuning records give a function.

use std::cell::RefCell;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use rustc_hash::FxHashMap;
use tir_core::schedule::Schedule;

use crate::tune::{Offer, installed_offers, records_generation};
use crate::{Argument, Kernel, Target};

thread_local! {
    /// The last [`Offers`] that this thread saw, by the address of their [`Recorded`].
    static SEEN: RefCell<FxHashMap<usize, Arc<Offers>>> = RefCell::default();
}

#[derive(Default)]
pub(super) struct Recorded(Mutex<Arc<Offers>>);

/// The function's records in one installation, the fastest first. A stale one has no code.
#[derive(Default)]
struct Offers {
    generation: u64,
    all: Vec<(Offer, OnceLock<Option<Kernel>>)>,
}

impl Recorded {
    /// The code of the fastest record that serves these dense arguments.
    #[inline]
    pub fn kernel_for(&'static self, plain: &Schedule, args: &[Argument]) -> Option<Kernel> {
        let generation = records_generation();
        if generation == 0 {
            return None;
        }
        let found = SEEN.try_with(|seen| {
            let mut seen = seen.borrow_mut();
            let offers = seen.entry(std::ptr::from_ref(self).addr()).or_default();
            if offers.generation < generation {
                *offers = self.offers(plain, generation);
            }
            offers.kernel_for(plain, args)
        });
        // A thread that is exiting has lost its table.
        found.unwrap_or_else(|_| self.offers(plain, generation).kernel_for(plain, args))
    }

    fn offers(&self, plain: &Schedule, generation: u64) -> Arc<Offers> {
        let mut latest = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if latest.generation < generation {
            let offers = installed_offers(plain, Target::host()).into_iter();
            let all = offers.map(|offer| (offer, OnceLock::new())).collect();
            *latest = Arc::new(Offers { generation, all });
        }
        latest.clone()
    }
}

impl Offers {
    fn kernel_for(&self, plain: &Schedule, args: &[Argument]) -> Option<Kernel> {
        let mut serving = self.all.iter().filter(|(offer, _)| offer.serves(args));
        serving.find_map(|(offer, code)| {
            let compile = |schedule| Kernel::compile(&schedule, Target::host());
            code.get_or_init(|| offer.replay(plain, compile)).clone()
        })
    }
}
