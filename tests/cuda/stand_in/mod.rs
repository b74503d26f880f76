//! A GPU for machines that have none.
//!
//! It stands in for the driver and for NVRTC, so the real load-and-launch code runs against it. Each
//! launch is run by fibers on the CPU, in a process under AddressSanitizer and UBSan and in another
//! under ThreadSanitizer.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::io::{Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};

const SANITIZERS: [&str; 2] = ["address,undefined", "thread"];
/// ThreadSanitizer needs about a megabyte for each fiber.
const WATCHED_THREADS: u32 = 256;
const LARGEST_ALLOCATION: usize = 1 << 30;
const LAUNCH_FAILED: c_int = 719;

thread_local! {
    /// If set, kernels that this thread loads lose the barrier with this number.
    pub static DELETED_BARRIER: Cell<Option<usize>> = const { Cell::new(None) };
    /// What went wrong in this thread's last launch.
    pub static REPORT: RefCell<String> = const { RefCell::new(String::new()) };
}

/// Device memory, by its address.
static MEMORY: Mutex<BTreeMap<u64, usize>> = Mutex::new(BTreeMap::new());

/// Whether `Target::cuda()` runs kernels: on a real GPU, or else on the stand-in, which this installs.
pub fn has_gpu() -> bool {
    is_real() || *INSTALLED
}

pub fn is_real() -> bool {
    Path::new("/dev/nvidiactl").exists()
}

static INSTALLED: LazyLock<bool> = LazyLock::new(|| {
    if Command::new("g++").arg("--version").output().is_err() {
        assert!(std::env::var_os("CI").is_none(), "CI needs g++");
        println!("skipped: there is neither a GPU nor g++");
        return false;
    }
    let scheduler = cached("fibers.cc", "", |built| {
        run(Command::new("g++")
            .args(["-O1", "-fno-builtin", "-c", "-o"])
            .arg(built)
            .arg(own("fibers.cc")));
    });
    SCHEDULER.set(scheduler).unwrap();
    for name in ["libcuda.so", "libnvrtc.so"] {
        let library = cached("driver.c", name, |built| {
            let flags = ["-shared", "-fPIC", &format!("-Wl,-soname,{name}"), "-o"];
            run(Command::new("gcc")
                .args(flags)
                .arg(built)
                .arg(own("driver.c")));
        });
        let path = CString::new(library.to_str().unwrap()).unwrap();
        let hooks = [
            allocate as *const (),
            release as _,
            function as _,
            launch as _,
        ];
        // SAFETY: the library is `driver.c`, which declares the hooks in this order and with these
        // types. Once it is loaded, opening a library of its name finds it.
        unsafe {
            let install = libc::dlsym(
                libc::dlopen(path.as_ptr(), libc::RTLD_NOW),
                c"stand_in_install".as_ptr(),
            );
            std::mem::transmute::<*mut c_void, extern "C" fn(&[*const (); 4])>(install)(&hooks);
        }
    }
    true
});

static SCHEDULER: std::sync::OnceLock<PathBuf> = std::sync::OnceLock::new();

fn own(file: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/cuda/stand_in")
        .join(file)
}

fn run(command: &mut Command) {
    let output = command.output().unwrap();
    assert!(
        output.status.success(),
        "{command:?}\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
}

/// A file that `build` makes from `file` and `text`, unless an earlier run has.
fn cached(file: &str, text: &str, build: impl FnOnce(&Path)) -> PathBuf {
    use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
    let sources = [file, "fibers.h", "fibers.cc"].map(|file| std::fs::read(own(file)).unwrap());
    let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one((sources, text));
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("stand-in");
    let path = folder.join(format!("{hash:016x}"));
    if !path.exists() {
        std::fs::create_dir_all(&folder).unwrap();
        let built = tempfile::NamedTempFile::new_in(&folder)
            .unwrap()
            .into_temp_path();
        build(&built);
        built.persist(&path).unwrap();
    }
    path
}

extern "C" fn allocate(bytes: usize) -> *mut c_void {
    if bytes > LARGEST_ALLOCATION {
        return std::ptr::null_mut();
    }
    // SAFETY: any size may be asked for.
    let memory = unsafe { libc::aligned_alloc(256, bytes.max(1).next_multiple_of(256)) };
    MEMORY.lock().unwrap().insert(memory as u64, bytes);
    memory
}

unsafe extern "C" fn release(memory: *mut c_void) {
    MEMORY
        .lock()
        .unwrap()
        .remove(&(memory as u64))
        .expect("it was allocated, and is freed once");
    // SAFETY: it came from `allocate`.
    unsafe { libc::free(memory) };
}

struct Function {
    name: String,
    /// For each parameter, whether it is a pointer.
    pointers: Vec<bool>,
    /// The whole module, for the CPU.
    source: String,
}

unsafe extern "C" fn function(source: *const c_char, name: *const c_char) -> Option<Box<Function>> {
    // SAFETY: the driver's interface takes both as C strings.
    let [source, name] =
        [source, name].map(|text| unsafe { CStr::from_ptr(text) }.to_str().unwrap());
    let params = source
        .split_once(&format!(" {name}("))?
        .1
        .split_once(')')?
        .0;
    let pointers = params
        .split_terminator(',')
        .map(|param| param.contains('*'))
        .collect();
    Some(Box::new(Function {
        name: name.into(),
        pointers,
        source: for_cpu(source),
    }))
}

fn for_cpu(source: &str) -> String {
    let mut pieces: Vec<_> = source.split_inclusive("__syncthreads();").collect();
    if let Some(piece) = DELETED_BARRIER
        .get()
        .and_then(|number| pieces.get_mut(number))
    {
        *piece = piece.trim_end_matches("__syncthreads();");
    }
    let dynamic = "extern __shared__ __align__(1024) u8 tir_shared[];";
    let source = pieces
        .concat()
        .replace(dynamic, "u8 *tir_shared = fibers::dynamic_shared();");
    let mut kernels = String::new();
    let mut paragraphs = Vec::new();
    for paragraph in source.split("\n\n") {
        let head = paragraph.lines().next().unwrap_or_default();
        let (before, params) = head
            .trim_end_matches(") {")
            .rsplit_once('(')
            .unwrap_or_default();
        let name = last_word(before);
        if head.contains("__global__") {
            kernels += &format!(
                "{{\"{name}\", [](const fibers::Word *words) {{ twin::start({name}, words); }}}},"
            );
        }
        if !paragraph.contains("asm(") && !paragraph.contains("asm volatile") {
            paragraphs.push(paragraph.to_owned());
            continue;
        }
        // The numbers in a helper's name become arguments of its twin.
        let (numbers, words): (Vec<_>, Vec<_>) = name
            .split('_')
            .partition(|word| word.parse::<u32>().is_ok());
        let args: Vec<_> = params
            .split_terminator(',')
            .map(last_word)
            .chain(numbers)
            .collect();
        paragraphs.push(format!(
            "{head} return twin::{}({}); }}",
            words.join("_"),
            args.join(", ")
        ));
    }
    format!(
        "{}\nconst fibers::Kernel fibers::kernels[] = {{{kernels}}};\n",
        paragraphs.join("\n\n")
    )
}

fn last_word(text: &str) -> &str {
    text.rsplit([' ', '*']).next().unwrap()
}

unsafe extern "C" fn launch(function: &Function, shape: &[u32; 7], params: *const &u64) -> c_int {
    let (mut used, mut words) = (Vec::new(), Vec::new());
    for (at, &is_pointer) in function.pointers.iter().enumerate() {
        // SAFETY: there is a pointer for each parameter, and tir's each lead to a whole word.
        let value = unsafe { **params.add(at) };
        let owner = MEMORY
            .lock()
            .unwrap()
            .range(..=value)
            .next_back()
            .map(|(&start, &bytes)| (start, bytes));
        let Some(owner) =
            owner.filter(|(start, bytes)| is_pointer && value <= start + *bytes as u64)
        else {
            words.extend([u64::MAX, value]);
            continue;
        };
        if !used.contains(&owner) {
            used.push(owner);
        }
        words.extend([
            used.iter().position(|it| *it == owner).unwrap() as u64,
            value - owner.0,
        ]);
    }
    let bytes = |words: &[u64]| {
        words
            .iter()
            .flat_map(|word| word.to_ne_bytes())
            .collect::<Vec<_>>()
    };
    // SAFETY: each is a live allocation, which no other thread uses during this launch.
    let memory = |&(start, bytes): &(u64, usize)| unsafe {
        std::slice::from_raw_parts_mut(start as *mut u8, bytes)
    };
    let mut input = [bytes(&shape.map(u64::from)), bytes(&[used.len() as u64])].concat();
    for allocation in &used {
        input.extend(
            bytes(&[allocation.1 as u64])
                .iter()
                .chain(&*memory(allocation)),
        );
    }
    input.extend([bytes(&[function.pointers.len() as u64]), bytes(&words)].concat());

    let is_watched = (2..=WATCHED_THREADS).contains(&shape[3..6].iter().product());
    for sanitizer in &SANITIZERS[..1 + usize::from(is_watched)] {
        let output = execute(function, sanitizer, &input);
        if !output.status.success() {
            let report = format!(
                "{}\n{}",
                output.status,
                String::from_utf8_lossy(&output.stderr)
            );
            REPORT.set(report);
            return LAUNCH_FAILED;
        }
        let mut rest = &output.stdout[..];
        used.iter()
            .for_each(|it| memory(it).copy_from_slice(rest.split_off(..it.1).unwrap()));
    }
    0
}

fn execute(function: &Function, sanitizer: &str, input: &[u8]) -> std::process::Output {
    let program = cached(
        "shim.h",
        &format!("{sanitizer}{}", function.source),
        |built| {
            let mut source = tempfile::Builder::new().suffix(".cc").tempfile().unwrap();
            source.write_all(function.source.as_bytes()).unwrap();
            let flags = "-std=c++20 -w -fno-strict-aliasing -ffp-contract=off -fno-sanitize-recover=all -include";
            let mut command = Command::new("g++");
            command
                .args(flags.split(' '))
                .arg(own("shim.h"))
                .arg(format!("-fsanitize={sanitizer}"));
            run(command
                .arg(source.path())
                .args(["-x", "none"])
                .arg(SCHEDULER.get().unwrap())
                .arg("-o")
                .arg(built));
        },
    );
    let mut stdin = tempfile::tempfile().unwrap();
    stdin
        .write_all(input)
        .and_then(|()| stdin.rewind())
        .unwrap();
    let mut command = Command::new(program);
    command
        .arg(&function.name)
        .stdin(stdin)
        .env("TSAN_OPTIONS", "halt_on_error=1")
        .env_remove("LD_PRELOAD");
    // SAFETY: the child makes one system call. Older sanitizers cannot run with full randomisation.
    unsafe {
        command.pre_exec(|| {
            libc::personality(libc::ADDR_NO_RANDOMIZE as _);
            Ok(())
        });
    }
    command.output().unwrap()
}
