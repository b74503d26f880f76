//! Runs a launch's CUDA C on the CPU: under AddressSanitizer and UBSan, and again under ThreadSanitizer.
//!
//! That sees no race between blocks, so the second run takes blocks and threads backwards, and must give the same bytes.

use std::cell::{OnceCell, RefCell};
use std::io::{Read, Seek, Write};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use super::Launch;
use super::build::{cached, own, run};

const SANITIZERS: [&str; 2] = ["address,undefined", "thread"];
/// ThreadSanitizer needs about a megabyte for each fiber.
const WATCHED_THREADS: u32 = 256;
/// A runner never unloads a library, so it is replaced after so many launches.
const MOST_LAUNCHES: usize = 2000;

thread_local! {
    static RUNNERS: RefCell<[Option<Runner>; 2]> = const { RefCell::new([None, None]) };
}

pub struct Kernel {
    name: String,
    /// The whole module, for the CPU.
    source: String,
    libraries: [OnceCell<PathBuf>; 2],
}

impl Kernel {
    pub fn new(source: &str, name: &str) -> Self {
        Self {
            name: name.into(),
            source: for_cpu(source),
            libraries: Default::default(),
        }
    }

    /// # Safety
    /// Nothing else uses the launch's memory meanwhile.
    pub unsafe fn run(&self, launch: &Launch) -> Result<(), String> {
        // SAFETY: the caller's promise.
        let bytes = |&(start, size): &(u64, usize)| unsafe {
            std::slice::from_raw_parts_mut(start as *mut u8, size)
        };
        let mut memory = Vec::from_iter(launch.memory.iter().map(bytes));
        let forwards = self.execute(0, false, launch, &memory)?;
        let (threads, is_alone) = (launch.block.iter().product::<u32>(), launch.grid == [1; 3]);
        let is_watched = (2..=WATCHED_THREADS).contains(&threads);
        if is_watched || !is_alone || threads > 1 {
            let backwards = self.execute(usize::from(is_watched), true, launch, &memory)?;
            let status = launch
                .owners
                .last()
                .copied()
                .flatten()
                .filter(|_| launch.reports_failures);
            let has_failed = status.is_some_and(|at| forwards[at][0] != 0);
            if backwards != forwards && !has_failed {
                return Err(
                    "the order of blocks or threads changes the result: there is a race".into(),
                );
            }
        }
        memory
            .iter_mut()
            .zip(forwards)
            .for_each(|(to, from)| to.copy_from_slice(&from));
        Ok(())
    }

    fn execute(
        &self,
        which: usize,
        is_backwards: bool,
        launch: &Launch,
        memory: &[&mut [u8]],
    ) -> Result<Vec<Vec<u8>>, String> {
        let library = self.libraries[which].get_or_init(|| self.library(SANITIZERS[which]));
        let words =
            |words: &[u64]| Vec::from_iter(words.iter().flat_map(|word| word.to_ne_bytes()));
        let counted = |bytes: &[u8]| [&words(&[bytes.len() as u64])[..], bytes].concat();
        let shape = [&launch.grid[..], &launch.block, &[launch.shared_bytes]].concat();
        let mut input = [library.to_str().unwrap(), &self.name]
            .map(|it| counted(it.as_bytes()))
            .concat();
        input.extend(words(&[is_backwards.into()]));
        input.extend(shape.iter().flat_map(|&it| words(&[it.into()])));
        input.extend(words(&[memory.len() as u64]));
        input.extend(memory.iter().flat_map(|it| counted(it)));
        input.extend(words(&[launch.params.len() as u64]));
        for (value, owner) in launch.params.iter().zip(&launch.owners) {
            input.extend(words(&owner.map_or([u64::MAX, *value], |at| {
                [at as u64, value - launch.memory[at].0]
            })));
        }
        RUNNERS.with_borrow_mut(|runners| {
            let known = runners[which]
                .take()
                .filter(|it| it.launches < MOST_LAUNCHES);
            let mut runner = known.unwrap_or_else(|| Runner::start(SANITIZERS[which]));
            let mut after = Vec::from_iter(memory.iter().map(|it| vec![0; it.len()]));
            runner
                .exchange(&input, &mut after)
                .map_err(|_| runner.last_words())?;
            runners[which] = Some(runner);
            Ok(after)
        })
    }

    fn library(&self, sanitizer: &str) -> PathBuf {
        cached(&format!("{sanitizer}{}", self.source), |built| {
            let mut source = tempfile::Builder::new().suffix(".cc").tempfile().unwrap();
            source.write_all(self.source.as_bytes()).unwrap();
            let flags = "-std=c++20 -w -pipe -shared -nostdlib -fPIC -fno-exceptions -fno-strict-aliasing -ffp-contract=off \
                -fno-sanitize-recover=all -fno-gnu-unique -include";
            let mut command = Command::new("g++");
            command
                .args(flags.split_whitespace())
                .arg(own("shim.h"))
                .arg(format!("-fsanitize={sanitizer}"));
            run(command.arg(source.path()).args(["-lgcc", "-o"]).arg(built));
        })
    }
}

/// A process of `fibers.cc`.
struct Runner {
    process: Child,
    errors: std::fs::File,
    launches: usize,
}

impl Runner {
    fn start(sanitizer: &str) -> Self {
        let scheduler = cached("the scheduler", |built| {
            run(Command::new("g++")
                .args(["-O1", "-fno-builtin", "-c", "-o"])
                .arg(built)
                .arg(own("fibers.cc")));
        });
        let program = cached(sanitizer, |built| {
            let flags = [
                &format!("-fsanitize={sanitizer}"),
                "-rdynamic",
                "-Wl,--no-as-needed",
                "-lm",
                "-o",
            ];
            run(Command::new("g++").arg(&scheduler).args(flags).arg(built));
        });
        let (mut command, errors) = (Command::new(program), tempfile::tempfile().unwrap());
        (command.stdin(Stdio::piped()).stdout(Stdio::piped()))
            .stderr(errors.try_clone().unwrap())
            .env("TSAN_OPTIONS", "halt_on_error=1")
            .env_remove("LD_PRELOAD");
        // SAFETY: the child makes one system call. Older sanitizers cannot run with full randomisation.
        unsafe {
            command.pre_exec(|| {
                libc::personality(libc::ADDR_NO_RANDOMIZE as _);
                Ok(())
            });
        }
        let process = command.spawn().unwrap();
        Self {
            process,
            errors,
            launches: 0,
        }
    }

    fn exchange(&mut self, input: &[u8], memory: &mut [Vec<u8>]) -> std::io::Result<()> {
        self.launches += 1;
        self.process.stdin.as_mut().unwrap().write_all(input)?;
        let output = self.process.stdout.as_mut().unwrap();
        memory.iter_mut().try_for_each(|it| output.read_exact(it))?;
        output.read_exact(&mut [0])
    }

    fn last_words(&mut self) -> String {
        let status = self.process.wait().unwrap();
        self.errors.rewind().unwrap();
        format!(
            "{status}\n{}",
            std::io::read_to_string(&self.errors).unwrap()
        )
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        // It exits at the end of its input, which this closes.
        let _ = self.process.wait();
    }
}

/// `source`, in which each helper that is written in PTX calls its twin in `shim.h`.
fn for_cpu(source: &str) -> String {
    let dynamic = "extern __shared__ __align__(1024) u8 tir_shared[];";
    let source = source.replace(dynamic, "u8 *tir_shared = fibers::dynamic_shared();");
    let (mut kernels, mut paragraphs) = (String::new(), Vec::new());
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
        let args = Vec::from_iter(params.split_terminator(',').map(last_word).chain(numbers));
        paragraphs.push(format!(
            "{head} return twin::{}({}); }}",
            words.join("_"),
            args.join(", ")
        ));
    }
    format!(
        "{}\nextern \"C\" const fibers::Kernel stand_in_kernels[] = {{{kernels}}};\n",
        paragraphs.join("\n\n")
    )
}

fn last_word(text: &str) -> &str {
    text.rsplit([' ', '*']).next().unwrap()
}
