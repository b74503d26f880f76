//! Arrays that lie against inaccessible pages, so that one stray element faults.

use std::sync::atomic::{AtomicU64, Ordering};

use fastrand::Rng;
use tir::ir::{Number, Scalar};
use tir::{Argument, Element, View, ViewMut};
use tir_core::interp::Array;

/// What the gaps between elements hold, before and after a call.
const FILLER: u8 = 0x5a;

/// Which end of an array touches the inaccessible page.
#[derive(Clone, Copy)]
pub enum Edge {
    Start,
    End,
}

pub struct Fenced {
    mapping: *mut u8,
    mapped: usize,
    /// Where the array's memory lies in the mapping.
    span: std::ops::Range<usize>,
    elem: Scalar,
    shape: Vec<usize>,
    strides: Vec<isize>,
}

/// A view of any type and rank.
pub trait AnyView {
    fn argument(&mut self) -> Argument<'_>;
}

impl<T: Element, const RANK: usize> AnyView for View<'_, T, RANK> {
    fn argument(&mut self) -> Argument<'_> {
        Argument::input(self)
    }
}

impl<T: Element, const RANK: usize> AnyView for ViewMut<'_, T, RANK> {
    fn argument(&mut self) -> Argument<'_> {
        Argument::output(self)
    }
}

impl Fenced {
    /// A copy of `array`. With `rng` its dimensions may be permuted, reversed or spaced out.
    pub fn new(array: &Array, mut rng: Option<&mut Rng>, edge: Edge) -> Self {
        let (elem, shape) = (array.elem(), array.shape().to_vec());
        let mut dims: Vec<usize> = (0..shape.len()).rev().collect();
        let mut sometimes = || rng.as_mut().is_some_and(|rng| rng.u8(..4) == 0);
        if sometimes() {
            dims.reverse();
        }
        let (mut strides, mut elements) = (vec![0; shape.len()], 1);
        for dim in dims {
            let stride = elements + usize::from(sometimes());
            strides[dim] = if sometimes() {
                -(stride as isize)
            } else {
                stride as isize
            };
            elements += stride * shape[dim].saturating_sub(1);
        }
        let bytes = if shape.contains(&0) {
            0
        } else {
            elements * elem.bytes()
        };
        // SAFETY: `sysconf` only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize;
        let usable = bytes.next_multiple_of(page);
        let mapped = usable + 2 * page;
        // SAFETY: this makes a new private mapping, and opens the pages inside its first and last.
        let mapping = unsafe {
            let mapping = libc::mmap(
                std::ptr::null_mut(),
                mapped,
                libc::PROT_NONE,
                libc::MAP_PRIVATE | libc::MAP_ANONYMOUS,
                -1,
                0,
            );
            assert_ne!(mapping, libc::MAP_FAILED);
            assert_eq!(
                libc::mprotect(
                    mapping.add(page),
                    usable,
                    libc::PROT_READ | libc::PROT_WRITE
                ),
                0
            );
            mapping.cast()
        };
        let start = match edge {
            Edge::Start => page,
            Edge::End => page + usable - bytes,
        };
        let mut this = Self {
            mapping,
            mapped,
            span: start..start + bytes,
            elem,
            shape,
            strides,
        };
        this.bytes_mut().fill(FILLER);
        for (at, number) in array.values().iter().enumerate() {
            let place = this.place(at);
            this.bytes_mut()[place]
                .copy_from_slice(&number.to_bits().to_le_bytes()[..elem.bytes()]);
        }
        this
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the span lies in the open pages of the mapping, which this owns.
        unsafe { std::slice::from_raw_parts(self.mapping.add(self.span.start), self.span.len()) }
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        // SAFETY: as in `bytes`, and `self` is borrowed exclusively.
        unsafe {
            std::slice::from_raw_parts_mut(self.mapping.add(self.span.start), self.span.len())
        }
    }

    /// The bytes of the element at a row-major position.
    fn place(&self, mut position: usize) -> std::ops::Range<usize> {
        let mut element = 0;
        for (&len, &stride) in self.shape.iter().zip(&self.strides).rev() {
            let index = if stride < 0 {
                len - 1 - position % len
            } else {
                position % len
            };
            (element, position) = (element + index * stride.unsigned_abs(), position / len);
        }
        element * self.elem.bytes()..(element + 1) * self.elem.bytes()
    }

    /// The elements, provided that nothing was written between them.
    pub fn read(&self) -> Result<Array, String> {
        let mut rest = self.bytes().to_vec();
        let array = Array::from_fn(self.elem, self.shape.clone(), |at| {
            let (mut bits, bytes) = ([0; 8], &mut rest[self.place(at)]);
            bits[..bytes.len()].copy_from_slice(bytes);
            bytes.fill(FILLER);
            Number::from_bits(u64::from_le_bytes(bits), self.elem)
        });
        let is_intact = rest.iter().all(|&byte| byte == FILLER);
        is_intact.then_some(array).ok_or_else(|| {
            format!(
                "a write fell between the elements, with strides {:?}",
                self.strides
            )
        })
    }

    pub fn view(&mut self, is_output: bool) -> Box<dyn AnyView + '_> {
        match self.elem {
            Scalar::U8 => self.typed::<u8>(is_output),
            Scalar::I16 => self.typed::<i16>(is_output),
            Scalar::I32 => self.typed::<i32>(is_output),
            Scalar::I64 => self.typed::<i64>(is_output),
            Scalar::F32 => self.typed::<f32>(is_output),
            Scalar::F64 => self.typed::<f64>(is_output),
            other => panic!("no program has elements of type {other}"),
        }
    }

    fn typed<T: Element>(&mut self, is_output: bool) -> Box<dyn AnyView + '_> {
        match self.shape.len() {
            1 => self.ranked::<T, 1>(is_output),
            2 => self.ranked::<T, 2>(is_output),
            3 => self.ranked::<T, 3>(is_output),
            other => panic!("no program has a parameter of rank {other}"),
        }
    }

    fn ranked<T: Element, const RANK: usize>(&mut self, is_output: bool) -> Box<dyn AnyView + '_> {
        let (shape, strides): ([usize; RANK], [isize; RANK]) = (
            self.shape[..].try_into().unwrap(),
            self.strides[..].try_into().unwrap(),
        );
        // SAFETY: `T` is an integer or a float, for which any bits are valid.
        let (_, data, _) = unsafe { self.bytes_mut().align_to_mut::<T>() };
        if is_output {
            Box::new(ViewMut::strided(data, shape, strides))
        } else {
            Box::new(View::strided(data, shape, strides))
        }
    }
}

impl Drop for Fenced {
    fn drop(&mut self) {
        // SAFETY: this owns the mapping, and nothing borrows it any longer.
        unsafe { libc::munmap(self.mapping.cast(), self.mapped) };
    }
}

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
