//! A GPU for machines that have none.
//!
//! It stands in for the driver and for NVRTC, so the real load-and-launch code runs against it.
//!
//! | Part | File |
//! |---|---|
//! | The driver's functions | `driver.c` |
//! | Device memory, and the order of the streams that use it | `memory.rs` |
//! | A launch as CUDA C, run by fibers under the sanitizers | `sanitized.rs`, `shim.h`, `fibers.cc` |
//! | A launch as the PTX that the real NVRTC makes of that | `ptx/` |

#![allow(dead_code, reason = "each program that includes it uses a part")]

mod build;
mod memory;
mod ptx;
mod sanitized;

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;

use self::build::{cached, own, run};

const LAUNCH_FAILED: c_int = 719;

/// Text to find in a kernel, and what to put in the place of its first few occurrences.
pub type Edit = (&'static str, &'static str, std::ops::Range<usize>);

thread_local! {
    /// A fault to put into the kernels that this thread loads.
    pub static EDIT: RefCell<Option<Edit>> = const { RefCell::new(None) };
    /// Whether those kernels run as PTX.
    pub static IS_SIMULATED: Cell<bool> = const { Cell::new(false) };
    /// What last went wrong on this thread.
    pub static REPORT: RefCell<String> = const { RefCell::new(String::new()) };
    /// How many allocations this thread has made.
    pub static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

/// Whether `Target::cuda()` runs kernels: on a real GPU, or else on the stand-in, which this installs.
pub fn has_gpu() -> bool {
    is_real() || *INSTALLED
}

pub fn is_real() -> bool {
    Path::new("/dev/nvidiactl").exists()
}

/// Whether the stand-in is in use and can run PTX. If not, it says that the test is skipped.
pub fn can_simulate() -> bool {
    let can = !is_real() && has_gpu() && ptx::has_nvrtc();
    assert!(
        can || is_real() || std::env::var_os("CI").is_none(),
        "CI needs NVRTC"
    );
    if !can {
        println!("skipped: it needs the stand-in and NVRTC");
    }
    can
}

static INSTALLED: LazyLock<bool> = LazyLock::new(|| {
    if Command::new("g++").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "CI needs g++");
        println!("skipped: there is neither a GPU nor g++");
        return false;
    }
    for name in ["libcuda.so", "libnvrtc.so"] {
        let library = cached(name, |built| {
            let flags = ["-shared", "-fPIC", &format!("-Wl,-soname,{name}"), "-o"];
            run(Command::new("gcc")
                .args(flags)
                .arg(built)
                .arg(own("driver.c")));
        });
        let path = CString::new(library.to_str().unwrap()).unwrap();
        let hooks = [
            memory::allocate as *const (),
            memory::release as _,
            function as _,
            launch as _,
            memory::order as _,
        ];
        // SAFETY: the library is `driver.c`, which declares the hooks in this order and with these
        // types. Once it is loaded, opening a library of its name finds it.
        unsafe {
            let install = libc::dlsym(
                libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
                c"stand_in_install".as_ptr(),
            );
            std::mem::transmute::<*mut c_void, extern "C" fn(&[*const (); 5])>(install)(&hooks);
        }
    }
    true
});

struct Function {
    /// For each parameter, whether it is a pointer.
    pointers: Vec<bool>,
    reports_failures: bool,
    code: Code,
}

enum Code {
    Sanitized(sanitized::Kernel),
    Simulated(ptx::Kernel),
}

/// A launch, as both ways to run one take it.
struct Launch {
    grid: [u32; 3],
    block: [u32; 3],
    shared_bytes: u32,
    params: Vec<u64>,
    /// The start and the size of each allocation that a parameter points into, and which that is for each parameter.
    memory: Vec<(u64, usize)>,
    owners: Vec<Option<usize>>,
    reports_failures: bool,
}

fn edited(text: &str) -> String {
    let Some((old, new, places)) = EDIT.with_borrow(Clone::clone) else {
        return text.into();
    };
    let pieces = text.split_inclusive(old).enumerate();
    let edit = |(at, piece): (usize, &str)| match places.contains(&at) {
        true => piece.replace(old, new),
        false => piece.into(),
    };
    pieces.map(edit).collect()
}

unsafe extern "C" fn function(image: *const c_char, name: *const c_char) -> Option<Box<Function>> {
    // SAFETY: the driver's interface takes both as C strings.
    let [image, name] = [image, name].map(|text| unsafe { CStr::from_ptr(text) }.to_str().unwrap());
    let (options, source) = image.strip_prefix("// ")?.split_once('\n')?;
    let (params, _) = source.split_once(&format!(" {name}("))?.1.split_once(')')?;
    Some(Box::new(Function {
        pointers: params
            .split_terminator(',')
            .map(|param| param.contains('*'))
            .collect(),
        reports_failures: params.contains("tir_status"),
        code: match IS_SIMULATED.get() {
            true => Code::Simulated(ptx::Kernel::parse(
                &edited(&ptx::compile(source, options)),
                name,
            )),
            false => Code::Sanitized(sanitized::Kernel::new(&edited(source), name)),
        },
    }))
}

unsafe extern "C" fn launch(
    function: &Function,
    shape: &[u32; 7],
    stream: usize,
    params: *const &u64,
) -> c_int {
    let [gx, gy, gz, bx, by, bz, shared_bytes] = *shape;
    let mut launch = Launch {
        grid: [gx, gy, gz],
        block: [bx, by, bz],
        shared_bytes,
        params: Vec::new(),
        memory: Vec::new(),
        owners: Vec::new(),
        reports_failures: function.reports_failures,
    };
    for (at, &is_pointer) in function.pointers.iter().enumerate() {
        // SAFETY: there is a pointer for each parameter, and tir's each lead to a whole word.
        let value = unsafe { **params.add(at) };
        let owner = is_pointer.then(|| memory::used(value, stream)).flatten();
        launch
            .memory
            .extend(owner.filter(|it| !launch.memory.contains(it)));
        launch
            .owners
            .push(launch.memory.iter().position(|it| Some(*it) == owner));
        launch.params.push(value);
    }
    // SAFETY: its memory is live allocations, which no other thread uses during this launch.
    let outcome = unsafe {
        match &function.code {
            Code::Sanitized(kernel) => kernel.run(&launch),
            Code::Simulated(kernel) => kernel.run(&launch),
        }
    };
    outcome.map_or_else(|report| (REPORT.set(report), LAUNCH_FAILED).1, |()| 0)
}
