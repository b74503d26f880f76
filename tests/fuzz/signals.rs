//! Names the seed of a case that faults or hangs.

use std::sync::atomic::{AtomicU64, Ordering};

static SEED: AtomicU64 = AtomicU64::new(0);

/// The seconds after which a case, with its shrinking, counts as hung.
const PATIENCE: u32 = 180;

/// Notes the seed to name if the process faults or hangs.
pub fn now_running(seed: u64) {
    SEED.store(seed, Ordering::Relaxed);
    // SAFETY: it only sets a timer.
    unsafe { libc::alarm(PATIENCE) };
}

/// Makes a memory fault or a hang name its seed before it ends the process.
pub fn report_faults() {
    extern "C" fn report(signal: libc::c_int) {
        use std::io::Write;
        let mut line = [b' '; 64];
        _ = writeln!(
            &mut line[..],
            "signal {signal} with TIR_FUZZ_SEED={}",
            SEED.load(Ordering::Relaxed)
        );
        // SAFETY: both may be called from a signal handler, and `line` is valid for its length.
        unsafe {
            libc::write(libc::STDERR_FILENO, line.as_ptr().cast(), line.len());
            libc::abort();
        }
    }
    for signal in [
        libc::SIGSEGV,
        libc::SIGBUS,
        libc::SIGILL,
        libc::SIGFPE,
        libc::SIGALRM,
    ] {
        // SAFETY: a zeroed action is valid. The handler allocates nothing, takes no lock and never returns.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            // The spare stack lets it report an overflow of the ordinary one.
            (action.sa_sigaction, action.sa_flags) =
                (report as *const () as usize, libc::SA_ONSTACK);
            libc::sigaction(signal, &action, std::ptr::null_mut());
        }
    }
}
