//! Device memory. Work is done at once, but each stream keeps a clock, so a use that a GPU might make too early or too
//! late is reported.

use std::collections::BTreeMap;
use std::ffi::c_void;
use std::sync::Mutex;

use super::{ALLOCATIONS, REPORT};

const LARGEST_ALLOCATION: usize = 1 << 30;
/// As `driver.c` names it. Whatever it has waited for comes before all later work.
const HOST: usize = 1;

/// For each stream, how many of its operations are known to be done.
type Clock = BTreeMap<usize, u64>;

struct Allocation {
    bytes: usize,
    made: Clock,
    used: Clock,
}

struct Device {
    allocations: BTreeMap<u64, Allocation>,
    clocks: BTreeMap<usize, Clock>,
}

static DEVICE: Mutex<Device> = Mutex::new(Device {
    allocations: BTreeMap::new(),
    clocks: BTreeMap::new(),
});

impl Device {
    fn order(&mut self, earlier: usize, later: usize) -> &mut Clock {
        let done = self.clocks.get(&earlier).cloned().unwrap_or_default();
        let clock = self.clocks.entry(later).or_default();
        for (stream, count) in done {
            let own = clock.entry(stream).or_default();
            *own = count.max(*own);
        }
        clock
    }

    /// Gives `stream` another operation, and says what is then known to be done.
    fn tick(&mut self, stream: usize) -> Clock {
        let clock = self.order(HOST, stream);
        *clock.entry(stream).or_default() += 1;
        clock.clone()
    }
}

fn require_order(earlier: &Clock, later: &Clock, fault: &str) {
    if earlier
        .iter()
        .any(|(stream, count)| later.get(stream) < Some(count))
    {
        REPORT.set(fault.into());
    }
}

pub extern "C" fn order(earlier: usize, later: usize) {
    DEVICE.lock().unwrap().order(earlier, later);
}

pub extern "C" fn allocate(bytes: usize, stream: usize) -> *mut c_void {
    if bytes > LARGEST_ALLOCATION {
        return std::ptr::null_mut();
    }
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
    // SAFETY: any size may be asked for.
    let memory = unsafe { libc::aligned_alloc(256, bytes.max(1).next_multiple_of(256)) };
    let mut device = DEVICE.lock().unwrap();
    let made = Clock::from([(stream, device.tick(stream)[&stream])]);
    let used = made.clone();
    device
        .allocations
        .insert(memory as u64, Allocation { bytes, made, used });
    memory
}

pub unsafe extern "C" fn release(memory: *mut c_void, stream: usize) {
    let mut device = DEVICE.lock().unwrap();
    let allocation =
        (device.allocations.remove(&(memory as u64))).expect("it was allocated, and is freed once");
    require_order(
        &allocation.used,
        &device.tick(stream),
        "memory is freed while a kernel may be using it",
    );
    // SAFETY: it came from `allocate`.
    unsafe { libc::free(memory) };
}

/// The start and the size of the allocation that holds `address`, which a launch on `stream` is given.
pub fn used(address: u64, stream: usize) -> Option<(u64, usize)> {
    let mut device = DEVICE.lock().unwrap();
    let now = device.tick(stream);
    let (&start, allocation) = device.allocations.range_mut(..=address).next_back()?;
    (address <= start + allocation.bytes as u64).then(|| {
        require_order(
            &allocation.made,
            &now,
            "a kernel may use memory before it is allocated",
        );
        allocation.used.insert(stream, now[&stream]);
        (start, allocation.bytes)
    })
}
