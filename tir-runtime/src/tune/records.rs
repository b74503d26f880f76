//! Tuning records: one line of JSON for each search. `docs/tuning.md` describes the format.

use std::fmt;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::{Value, json};
use tir_core::ext::*;
use tir_core::ir::{Param, PrimFunc, structural_hash};
use tir_core::schedule::{Operand, Schedule, Trace};
use tir_core::{Error, Result, ensure, error};

use crate::args::Kind;
use crate::plain::constants;
use crate::{Argument, Program, Target};

const VERSION: u64 = 1;
/// How every record starts, which finds one that was written after a torn line.
const OPENING: &str = "{\"version\":";

static INSTALLED: Mutex<Option<Records>> = Mutex::new(None);
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// The best schedule that a search found for one function, set of shapes and target.
///
/// It displays as its line of JSON.
#[derive(Clone, Debug)]
pub struct Record(Line);

#[derive(Clone, Debug)]
struct Line {
    /// For people. The hash is what identifies it.
    function: String,
    key: Key,
    seconds: f64,
    trace: Value,
}

#[derive(Clone, Debug, PartialEq)]
struct Key {
    hash: String,
    shapes: Vec<Vec<usize>>,
    target: String,
    threads: usize,
}

impl Key {
    fn new(plain: &Schedule, args: &[Argument], target: Target) -> Result<Self> {
        Ok(Self {
            hash: hash_of(plain.func()?),
            shapes: args
                .iter()
                .filter_map(Argument::as_array)
                .map(|array| array.shape())
                .collect(),
            target: target.to_string(),
            threads: target.machine().threads,
        })
    }
}

fn hash_of(func: &PrimFunc) -> String {
    format!("{:016x}", structural_hash(func))
}

impl Record {
    pub(super) fn new(
        plain: &Schedule,
        args: &[Argument],
        target: Target,
        trace: &Trace,
        seconds: f64,
    ) -> Result<Self> {
        let trace = serde_json::from_str(&trace.to_json())
            .map_err(|cause| error!(Limit, "cannot record the trace: {cause}"))?;
        let (function, key) = (plain.func()?.name.clone(), Key::new(plain, args, target)?);
        Ok(Self(Line {
            function,
            key,
            seconds,
            trace,
        }))
    }

    fn parse(text: &str) -> Result<Self> {
        let malformed =
            |cause: &dyn fmt::Display| error!(Syntax, "it is not a whole record ({cause})");
        let mut json: Value = serde_json::from_str(text).map_err(|cause| malformed(&cause))?;
        let version = json["version"].as_u64().unwrap_or(VERSION);
        ensure!(
            version == VERSION,
            Syntax,
            "it has version {version}, and this release reads version {VERSION}"
        );
        macro_rules! field {
            ($name:literal) => {
                match json
                    .get_mut($name)
                    .map(Value::take)
                    .map(serde_json::from_value)
                {
                    Some(Ok(value)) => value,
                    Some(Err(cause)) => {
                        return Err(malformed(&format_args!("`{}`: {cause}", $name)))
                    }
                    None => return Err(malformed(&format_args!("missing field `{}`", $name))),
                }
            };
        }
        let _: u64 = field!("version");
        Ok(Self(Line {
            function: field!("function"),
            key: Key {
                hash: field!("hash"),
                shapes: field!("shapes"),
                target: field!("target"),
                threads: field!("threads"),
            },
            seconds: field!("seconds"),
            trace: field!("trace"),
        }))
    }

    /// Adds it to the end of a file, which is made if need be. Several processes may do so at once.
    pub fn append_to(&self, path: impl AsRef<Path>) -> Result<()> {
        let path = path.as_ref();
        let append = || -> std::io::Result<()> {
            let mut file = File::options()
                .read(true)
                .append(true)
                .create(true)
                .open(path)?;
            file.lock()?;
            let mut last = [b'\n'];
            if file.metadata()?.len() > 0 {
                file.seek(SeekFrom::End(-1))?;
                file.read_exact(&mut last)?;
            }
            let mend = if last == [b'\n'] { "" } else { "\n" };
            file.write_all(format!("{mend}{self}\n").as_bytes())
        };
        append()
            .map_err(|cause| error!(Environment, "cannot append to {}: {cause}", path.display()))
    }
}

impl fmt::Display for Record {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Line {
            function,
            key,
            seconds,
            trace,
        } = &self.0;
        // A map would sort the fields, and the version must come first.
        let fields = [
            ("function", &json!(function)),
            ("hash", &json!(key.hash)),
            ("shapes", &json!(key.shapes)),
            ("target", &json!(key.target)),
            ("threads", &json!(key.threads)),
            ("seconds", &json!(seconds)),
            ("trace", trace),
        ];
        write!(f, "{OPENING}{VERSION}")?;
        (fields.iter()).try_for_each(|(name, value)| write!(f, ",\"{name}\":{value}"))?;
        f.write_str("}")
    }
}

/// The contents of a file of tuning records.
///
/// A line that cannot be used is skipped, and listed by [`Records::skipped`]. Clones share that list.
///
/// ```
/// # mod tir { pub use tir_runtime as tune; }
/// use tir::tune::Records;
///
/// let records = Records::parse("{\"version\":1,\"function\":\"mat");
/// assert!(records.is_empty());
/// assert!(records.skipped()[0].message().starts_with("line 1 is skipped"));
/// records.install();
/// ```
#[derive(Clone, Debug, Default)]
pub struct Records {
    /// With their line numbers, the fastest first.
    records: Arc<Vec<(usize, Record)>>,
    skipped: Arc<Mutex<Vec<Error>>>,
}

impl Records {
    /// The records in `text`, which may come from `include_str!`.
    pub fn parse(text: &str) -> Self {
        let (mut all, mut records) = (Self::default(), Vec::new());
        for (number, line) in (1..).zip(text.lines()) {
            for part in parts(line) {
                match Record::parse(part) {
                    Ok(record) => records.push((number, record)),
                    Err(error) => all.skip(number, error),
                }
            }
        }
        records.sort_by(|(_, a), (_, b)| a.0.seconds.total_cmp(&b.0.seconds));
        all.records = records.into();
        all
    }

    /// The records in a file.
    pub fn load(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let bytes = std::fs::read(path)
            .map_err(|cause| error!(Environment, "cannot read {}: {cause}", path.display()))?;
        Ok(Self::parse(&String::from_utf8_lossy(&bytes)))
    }

    /// Makes plain calls use these records from now on, in place of any installed before.
    pub fn install(&self) {
        *INSTALLED.lock().unwrap_or_else(PoisonError::into_inner) = Some(self.clone());
        GENERATION.fetch_add(1, Ordering::Release);
    }

    /// The fastest schedule on record for `program` with the shapes and integers of `args`, on `target`.
    pub fn find(
        &self,
        program: &(impl Program + ?Sized),
        args: &[Argument],
        target: Target,
    ) -> Option<Schedule> {
        let (module, name) = program.entry().ok()?;
        tir_core::ir::verify(&module).ok()?;
        let mut plain = Schedule::new(module);
        plain.work_on(&name).ok()?;
        let offers = self.offers(&plain);
        let mut serving = offers.iter().filter(|offer| offer.serves(args, target));
        serving.find_map(|offer| offer.replay(&plain, Ok))
    }

    /// The records for `plain` on any target, the fastest first, and those for a namesake of it.
    fn offers(&self, plain: &Schedule) -> Vec<Offer> {
        let Ok(func) = plain.func() else {
            return Vec::new();
        };
        let hash = hash_of(func);
        let offer = |(at, (_, Record(line))): (usize, &(usize, Record))| {
            let is_current = line.key.hash == hash;
            let is_for_it = is_current || line.function == func.name;
            is_for_it.then(|| {
                // A trace that cannot be read is reported when a call replays it.
                let trace = Trace::from_json(&line.trace.to_string()).unwrap_or_default();
                Offer {
                    records: self.clone(),
                    at,
                    is_current,
                    integers: fixed_integers(&trace, func),
                    constants: marked_constants(&trace, func),
                }
            })
        };
        self.records.iter().enumerate().filter_map(offer).collect()
    }

    fn skip(&self, number: usize, error: Error) {
        let error = error.context(format_args!("line {number} is skipped"));
        let mut skipped = self.skipped.lock().unwrap_or_else(PoisonError::into_inner);
        // A stale record is met again at each look-up, but a malformed line only once.
        if error.kind() == tir_core::ErrorKind::Syntax && self.records.is_empty()
            || !skipped.contains(&error)
        {
            skipped.push(error);
        }
    }

    /// Why each line was skipped: those that are malformed, then those that a call found stale.
    pub fn skipped(&self) -> Vec<Error> {
        self.skipped
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone()
    }

    /// The number of records that were read.
    pub fn len(&self) -> usize {
        self.records.len()
    }

    /// Whether no record was read.
    pub fn is_empty(&self) -> bool {
        self.records.is_empty()
    }
}

/// A record for some calls of one function.
pub(crate) struct Offer {
    records: Records,
    at: usize,
    /// Whether the function is as it was when it was tuned.
    is_current: bool,
    /// The position and value of each argument that its trace fixes.
    integers: Vec<(usize, i64)>,
    /// The positions of the arguments that its trace takes to be constants.
    constants: Vec<usize>,
}

impl Offer {
    /// Whether it was tuned for these arguments and this target. It allocates nothing.
    pub fn serves(&self, args: &[Argument], target: Target) -> bool {
        let (_, Record(line)) = &self.records.records[self.at];
        let mut arrays = args.iter().filter_map(Argument::as_array);
        let has_shape = |shape: &Vec<usize>| {
            let lengths = arrays.next().map(|array| array.axes.iter());
            lengths.is_some_and(|axes| axes.map(|axis| axis.len as usize).eq(shape.iter().copied()))
        };
        let has_value = |&(at, value): &(usize, i64)| {
            let given = args.get(at).map(|arg| &arg.kind);
            matches!(given, Some(Kind::Scalar(number)) if number.to_slot() == value)
        };
        (&*line.key.target, line.key.threads) == (target.name(), target.machine().threads)
            && line.key.shapes.iter().all(has_shape)
            && arrays.next().is_none()
            && self.integers.iter().all(has_value)
            && self.constants.iter().copied().eq(constants(args))
    }

    /// What `finish` makes of its schedule. If either fails, the record is listed as stale.
    pub fn replay<T>(
        &self,
        plain: &Schedule,
        finish: impl FnOnce(Schedule) -> Result<T>,
    ) -> Option<T> {
        let (number, Record(line)) = &self.records.records[self.at];
        let name = &line.function;
        let replayed = match self.is_current {
            true => apply(line, plain).and_then(finish),
            false => Err(error!(Schedule, "`{name}` has changed since it was tuned")),
        };
        let skip = |error: Error| self.records.skip(*number, error.context("it is stale"));
        replayed.map_err(skip).ok()
    }
}

/// The parameters of `func` that `trace` specialises, by position, with their values.
fn fixed_integers(trace: &Trace, func: &PrimFunc) -> Vec<(usize, i64)> {
    let fixed = |pair: &Operand| match pair {
        Operand::List(pair) => match &pair[..] {
            [Operand::Str(name), Operand::Int(value)] => {
                let is_it = |param: &Param| param.as_buffer().is_none() && param.name() == name;
                Some((func.params.iter().position(is_it)?, *value))
            }
            _ => None,
        },
        _ => None,
    };
    let pairs = listed(trace, "Specialize");
    pairs.filter_map(|pair| fixed(&pair)).collect()
}

/// The positions of the parameters of `func` that `trace` marks as constant.
fn marked_constants(trace: &Trace, func: &PrimFunc) -> Vec<usize> {
    let names = Vec::from_iter(listed(trace, "MarkConstant"));
    let is_marked = |at: &usize| names.contains(&Operand::Str(func.params[*at].name().into()));
    (0..func.params.len()).filter(is_marked).collect()
}

/// The items of the lists that the steps of this `kind` are given.
fn listed(trace: &Trace, kind: &str) -> impl Iterator<Item = Operand> {
    let steps = (trace.instructions().iter()).filter(move |step| step.kind().name() == kind);
    let lists = steps.filter_map(|step| match step.attrs().into_iter().next()? {
        Operand::List(items) => Some(items),
        _ => None,
    });
    lists.flatten()
}

/// The records on one line: several, if a file with no final newline had another joined to it.
fn parts(line: &str) -> impl Iterator<Item = &str> {
    let starts = || line.match_indices(OPENING).map(|(at, _)| at);
    let pieces = [0]
        .into_iter()
        .chain(starts())
        .zip(starts().chain([line.len()]))
        .map(|(start, end)| &line[start..end]);
    pieces
        .map(|part| part.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'))
        .filter(|part| !part.is_empty())
}

/// A record is only data, so it may not use the primitives that change a result or a signature.
fn apply(line: &Line, plain: &Schedule) -> Result<Schedule> {
    let (trace, mut schedule) = (Trace::from_json(&line.trace.to_string())?, plain.clone());
    let is_unsafe = trace
        .instructions()
        .iter()
        .any(|step| step.kind().name().starts_with("Unsafe"));
    ensure!(!is_unsafe, Schedule, "its trace may change the result");
    tir_core::auto::as_plain_call(&mut schedule, |schedule| trace.apply(schedule))?;
    ensure!(
        !tir_core::changed_signature(&schedule),
        Schedule,
        "its trace changes the layout of an argument"
    );
    Ok(schedule)
}

/// Changes whenever records are installed.
#[inline(always)]
pub(crate) fn records_generation() -> u64 {
    GENERATION.load(Ordering::Acquire)
}

/// What the installed records have for `plain`, the fastest first.
pub(crate) fn installed_offers(plain: &Schedule) -> Vec<Offer> {
    let installed = INSTALLED.lock().unwrap_or_else(PoisonError::into_inner);
    (installed.as_ref()).map_or(Vec::new(), |records| records.offers(plain))
}
