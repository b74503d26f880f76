//! A simulator of PTX, which runs what the real NVRTC makes of a kernel.
//!
//! The sanitized runs replace each piece of inline PTX by a twin, so only this tests the order of operands, the layouts of
//! fragments and the descriptors. It shares nothing with those twins: its layouts are written as CUTLASS writes them.
//!
//! | Part | File |
//! |---|---|
//! | From text to instructions | `parse.rs` |
//! | A block's threads and its memory | `block.rs` |
//! | What one thread computes | `arithmetic.rs` |
//! | What threads do together | `together.rs` |
//!
//! It checks bounds and alignment, and finishes asynchronous work as late as PTX allows. It does not look for races.

mod arithmetic;
mod block;
mod parse;
mod together;

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr::{null, null_mut};

pub use self::parse::Kernel;
use super::Launch;

/// Something that PTX leaves undefined, or that the simulator does not know.
type Fault = String;

impl Kernel {
    /// # Safety
    /// Nothing else uses the launch's memory meanwhile.
    pub unsafe fn run(&self, launch: &Launch) -> Result<(), Fault> {
        let [columns, rows, layers] = launch.grid;
        for at in 0..columns * rows * layers {
            let position = [at % columns, at / columns % rows, at / columns / rows];
            // SAFETY: the caller's promise.
            unsafe { block::Block::new(self, launch, position) }.run()?;
        }
        Ok(())
    }
}

/// A function of the real NVRTC, which the stand-in's hides from `cudarc`.
fn nvrtc(name: &CStr) -> *mut c_void {
    // SAFETY: both names are C strings, and opening NVRTC has no other effect.
    unsafe {
        let library = libc::dlopen(
            c"libnvrtc.so.13".as_ptr(),
            libc::RTLD_NOW | libc::RTLD_DEEPBIND,
        );
        if library.is_null() {
            library
        } else {
            libc::dlsym(library, name.as_ptr())
        }
    }
}

pub fn has_nvrtc() -> bool {
    !nvrtc(c"nvrtcCreateProgram").is_null()
}

/// The PTX of `source`.
pub fn compile(source: &str, options: &str) -> String {
    type Text = *const c_char;
    type Create =
        extern "C" fn(&mut *mut c_void, Text, Text, c_int, *const Text, *const Text) -> c_int;
    type Compile = extern "C" fn(*mut c_void, c_int, *const Text) -> c_int;
    type Fill<T> = extern "C" fn(*mut c_void, *mut T) -> c_int;
    let source = CString::new(source).unwrap();
    let options = Vec::from_iter(options.split(' ').map(|it| CString::new(it).unwrap()));
    let options = Vec::from_iter(options.iter().map(|it| it.as_ptr()));
    // SAFETY: these are the types in `nvrtc.h`.
    let (create, compile, measure, copy) = unsafe {
        (
            transmute::<*mut c_void, Create>(nvrtc(c"nvrtcCreateProgram")),
            transmute::<*mut c_void, Compile>(nvrtc(c"nvrtcCompileProgram")),
            transmute::<*mut c_void, Fill<usize>>(nvrtc(c"nvrtcGetPTXSize")),
            transmute::<*mut c_void, Fill<u8>>(nvrtc(c"nvrtcGetPTX")),
        )
    };
    let (mut program, mut size) = (null_mut(), 0);
    assert_eq!(
        create(&mut program, source.as_ptr(), null(), 0, null(), null()),
        0
    );
    assert_eq!(
        compile(program, options.len() as c_int, options.as_ptr()),
        0
    );
    assert_eq!(measure(program, &raw mut size), 0);
    let mut text = vec![0; size];
    assert_eq!(copy(program, text.as_mut_ptr()), 0);
    String::from_utf8(text).unwrap()
}
