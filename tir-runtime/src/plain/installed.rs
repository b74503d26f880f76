//! The target of plain calls.

use std::sync::atomic::{AtomicUsize, Ordering};

use tir_core::{Device, Result, error};

use super::chain::Chain;
use crate::Target;

/// Each target other than the host that a plain call has had.
static TARGETS: Chain<Target> = Chain::new();
static CURRENT: AtomicUsize = AtomicUsize::new(0);

/// A target as one word, which a call can read without a lock: 0 for the host, and otherwise its
/// position in [`TARGETS`], from 1.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Installed(usize);

impl Installed {
    #[inline(always)]
    pub fn now() -> Self {
        Self(CURRENT.load(Ordering::Acquire))
    }

    pub fn of(target: Target) -> Self {
        if target != Target::host() {
            TARGETS.find_or_add(|known| *known == target, || target);
        }
        Self((TARGETS.iter().position(|known| *known == target)).map_or(0, |at| at + 1))
    }

    pub fn target(self) -> Target {
        let other = (self.0.checked_sub(1)).and_then(|at| TARGETS.iter().nth(at));
        other.copied().unwrap_or_else(Target::host)
    }
}

impl Target {
    /// Makes this the target of every plain call that starts from now on, on any thread.
    ///
    /// A function compiles again for each target that it is called under, and keeps that code, so going
    /// back to an earlier target costs nothing. Only the tuning records that were made for a target and
    /// its threads serve it. The number of threads changes no result; the instruction set may change
    /// the order of a sum.
    ///
    /// It fails, and changes nothing, if this machine cannot run the target, or if that is a GPU.
    ///
    /// ```
    /// # mod tir { pub use {tir_core::*, tir_runtime::*}; }
    /// use tir::Target;
    ///
    /// // This program has a thread for each request already.
    /// Target::host().with_threads(1).install()?;
    /// assert_eq!(Target::installed().machine().threads, 1);
    /// # Ok::<(), tir::Error>(())
    /// ```
    pub fn install(self) -> Result<()> {
        if self.machine().device != Device::Cpu {
            let refusal = error!(
                Compile,
                "a plain call on host arrays cannot run on the target `{self}`"
            );
            return Err(
                refusal.with_help("give the call views of device memory, and it runs on their GPU")
            );
        }
        self.check_available()?;
        CURRENT.store(Installed::of(self).0, Ordering::Release);
        Ok(())
    }

    /// The target of plain calls: the last that was [installed](Target::install), or else the host.
    pub fn installed() -> Self {
        Installed::now().target()
    }
}
