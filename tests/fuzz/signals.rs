//! Names the seed of a case that hangs, and on Unix of one that faults.

use std::io::Write;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

static SEED: AtomicU64 = AtomicU64::new(0);

/// After this long a case, with its shrinking, counts as hung.
const PATIENCE: Duration = Duration::from_secs(180);

/// Notes the seed to name if the process faults or hangs.
pub fn now_running(seed: u64) {
    SEED.store(seed, Ordering::Relaxed);
}

/// Makes a memory fault or a hang name its seed before it ends the process.
pub fn report_faults() {
    std::thread::spawn(|| {
        loop {
            let seed = SEED.load(Ordering::Relaxed);
            std::thread::sleep(PATIENCE);
            if SEED.load(Ordering::Relaxed) == seed {
                // The test harness would keep what `eprintln!` prints.
                _ = writeln!(std::io::stderr(), "hung with TIR_FUZZ_SEED={seed}");
                std::process::abort();
            }
        }
    });
    #[cfg(unix)]
    catch_signals();
}

#[cfg(unix)]
fn catch_signals() {
    extern "C" fn report(signal: libc::c_int) {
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
    for signal in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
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
