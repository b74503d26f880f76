//! Device memory for temporaries, which is kept from one call to the next.
//!
//! The driver's pool gives its memory back whenever a stream is waited for. A block is used again only on the stream and
//! the thread that used it last, so its uses are in order without any event.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};

use cudarc::driver::{CudaSlice, CudaStream, DevicePtr, DriverError};

/// Past either of these, the blocks that have been idle longest are freed. The latest few stay, whatever their size.
const MOST_BLOCKS: usize = 64;
const MOST_BYTES: usize = 1 << 30;
const LATEST: usize = 4;
/// Sizes are rounded up to this, so that small blocks serve for one another.
const GRAIN: usize = 512;

struct Block {
    memory: CudaSlice<u8>,
    thread: ThreadId,
}

fn idle() -> MutexGuard<'static, Vec<Block>> {
    static IDLE: Mutex<Vec<Block>> = Mutex::new(Vec::new());
    IDLE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Memory that holds whatever it was last given. It may be dropped while the stream has yet to use it.
pub(super) struct Temporary(Option<Block>);

impl Temporary {
    pub fn new(stream: &Arc<CudaStream>, bytes: usize) -> Result<Self, DriverError> {
        let (bytes, thread) = (bytes.max(1).next_multiple_of(GRAIN), thread::current().id());
        let suits = |block: &Block| {
            block.thread == thread
                && block.memory.stream() == stream
                && (bytes..=2 * bytes).contains(&block.memory.len())
        };
        let mut blocks = idle();
        if let Some(at) = blocks.iter().rposition(suits) {
            return Ok(Self(Some(blocks.remove(at))));
        }
        drop(blocks);
        // It is cleared once, so that no kernel can see what another program left.
        let memory = stream.alloc_zeros(bytes).or_else(|_| {
            release_memory();
            stream.context().synchronize()?;
            stream.alloc_zeros(bytes)
        })?;
        Ok(Self(Some(Block { memory, thread })))
    }

    pub fn memory(&mut self) -> &mut CudaSlice<u8> {
        &mut self.0.as_mut().expect("it is taken only by `drop`").memory
    }

    pub fn address(&mut self) -> u64 {
        let memory = self.memory();
        memory.device_ptr(memory.stream()).0
    }
}

impl Drop for Temporary {
    fn drop(&mut self) {
        let mut blocks = idle();
        blocks.extend(self.0.take());
        let bytes = |blocks: &[Block]| blocks.iter().map(|it| it.memory.len()).sum::<usize>();
        while blocks.len() > MOST_BLOCKS || blocks.len() > LATEST && bytes(&blocks) > MOST_BYTES {
            blocks.remove(0);
        }
    }
}

/// Frees the device memory that calls have kept for their temporaries.
pub fn release_memory() {
    idle().clear();
}
