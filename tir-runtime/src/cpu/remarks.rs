//! Picks, from what lowering can say of each loop, what the machine code bears out.
//!
//! A loop of the machine code is matched to one of the program by its name and its line.

use tir_core::lower::{Lowered, Remark, RemarkKind, Why};

use super::report::LoopReport;

/// A loop of the machine code, with what only remarks need to know of it.
pub(super) struct Row {
    pub shown: LoopReport,
    /// Whether it reads, and whether it writes, the lanes of a vector one at a time.
    pub gathers: bool,
    pub scatters: bool,
}

impl LoopReport {
    pub(super) fn is_subject_of(&self, remark: &Remark) -> bool {
        (&self.name, self.line) == (&remark.name, remark.line)
    }
}

/// The remarks on a kernel, in the order of their lines. `registers` is how many the target has for vectors.
pub(super) fn remarks(rows: &[Row], lowered: &Lowered, registers: usize) -> Vec<Remark> {
    let picker = Picker {
        rows,
        noted: lowered
            .fallbacks(true)
            .chain(lowered.fallbacks(false))
            .collect(),
        candidates: &lowered.candidates,
    };
    let mut all: Vec<Remark> = (lowered.fallbacks(true))
        .map(|remark| picker.with_help(remark))
        .collect();
    for (at, Row { shown, .. }) in rows.iter().enumerate() {
        all.extend(picker.scalar(at));
        all.extend(narrow(shown));
        all.extend(picker.lane_by_lane(shown));
        all.extend(spills(&Vec::from_iter(picker.copies(shown)), registers));
    }
    let nests = (lowered.candidates.iter()).filter(|it| it.kind == RemarkKind::NotThreaded);
    all.extend(nests.cloned());

    // Copies of a loop say the same.
    let mut kept: Vec<Remark> = Vec::new();
    for remark in all {
        let is_about_buffer = matches!(remark.kind, RemarkKind::Gathers | RemarkKind::Scatters);
        let repeats = |other: &Remark| {
            (&other.name, other.line, other.kind) == (&remark.name, remark.line, remark.kind)
                && (!is_about_buffer || other.reason == remark.reason)
        };
        if !kept.iter().any(repeats) {
            kept.push(remark);
        }
    }
    kept.sort_by_key(|remark| remark.line.map(|line| line.number()));
    kept
}

struct Picker<'a> {
    rows: &'a [Row],
    /// What the passes said, each of which had tried the loop.
    noted: Vec<Remark>,
    candidates: &'a [Remark],
}

impl Picker<'_> {
    /// `remark` with a way out: its own, or that of the candidate which says the same.
    fn with_help(&self, remark: Remark) -> Remark {
        let agrees = |other: &&Remark| {
            (&other.name, other.line, other.kind) == (&remark.name, remark.line, remark.kind)
                && other.reason.split('`').next() == remark.reason.split('`').next()
        };
        let fuller = (self.candidates.iter().find(agrees)).filter(|_| remark.help.is_none());
        let mut remark = fuller.cloned().unwrap_or(remark);
        if remark.kind == RemarkKind::Scalar {
            let help =
                "put innermost a loop whose iterations write different, neighbouring elements";
            remark.help.get_or_insert_with(|| help.into());
        }
        remark
    }

    /// Whether the row `at` is the part of a loop that stays serial between the vectors of each strip.
    fn is_serial_phase(&self, at: usize) -> bool {
        let row = &self.rows[at].shown;
        let parent = self.rows[..at]
            .iter()
            .rfind(|it| it.shown.depth < row.depth);
        parent.is_some_and(|it| it.shown.name.strip_suffix("_strip") == Some(&row.name))
    }

    fn scalar(&self, at: usize) -> Option<Remark> {
        let row = &self.rows[at].shown;
        if !row.is_innermost || row.lanes > 1 {
            return None;
        }
        let is_on_it = |it: &&Remark| it.kind == RemarkKind::Scalar && row.is_subject_of(it);
        if let Some(noted) = self.noted.iter().find(is_on_it) {
            return Some(self.with_help(noted.clone()));
        }
        // What is left over from a vector loop, or runs in its place on rare arguments, is no fault.
        let is_vector_copy = |Row { shown, .. }: &Row| {
            shown.lanes > 1 && (stem(&shown.name), shown.line) == (stem(&row.name), row.line)
        };
        let is_partly_vector = row.line.is_some() && self.rows.iter().any(is_vector_copy);
        if is_partly_vector && !self.is_serial_phase(at) {
            return None;
        }
        let is_on_its_origin = |it: &&Remark| {
            (it.kind, stem(&it.name), it.line) == (RemarkKind::Scalar, stem(&row.name), row.line)
        };
        let known = || self.noted.iter().chain(self.candidates);
        let why = match (known().find(is_on_it)).or_else(|| known().find(is_on_its_origin)) {
            Some(Remark { reason, help, .. }) => Why {
                reason: match is_partly_vector {
                    true => format!("{reason}; only the rest of its body has vectors"),
                    false => reason.clone(),
                },
                help: help.clone(),
            },
            None => Why::new("the compiler made it, and gives it no vectors"),
        };
        Some(why.on(&row.name, row.line, RemarkKind::Scalar))
    }

    /// The copies of a loop that have vectors if it has.
    fn copies(&self, row: &LoopReport) -> impl Iterator<Item = &Row> {
        let key = |row: &LoopReport| (row.line, row.lanes > 1, row.is_innermost);
        (self.rows.iter()).filter(move |it| it.shown.name == row.name && key(&it.shown) == key(row))
    }

    /// Every copy must go lane by lane, since one for a border or a last, partial vector often does.
    fn lane_by_lane(&self, row: &LoopReport) -> Vec<Remark> {
        let is_borne_out = |candidate: &&Remark| {
            row.is_subject_of(candidate)
                && match candidate.kind {
                    RemarkKind::Gathers => self.copies(row).all(|copy| copy.gathers),
                    RemarkKind::Scatters => self.copies(row).all(|copy| copy.scatters),
                    _ => false,
                }
        };
        self.candidates
            .iter()
            .filter(is_borne_out)
            .cloned()
            .collect()
    }
}

/// A loop's name, less what schedules and lowering add to it.
fn stem(name: &str) -> &str {
    name.split('_').next().unwrap_or(name)
}

fn narrow(row: &LoopReport) -> Option<Remark> {
    let help = "move that into a loop of its own, so that the rest has whole vectors";
    let why = Why::new(row.fallback.clone().filter(|_| row.is_innermost)?).with_help(help);
    Some(why.on(&row.name, row.line, RemarkKind::Narrow))
}

/// The first of a loop's `copies` is most often the one that normally runs.
fn spills(copies: &[&Row], registers: usize) -> Option<Remark> {
    let row = &copies.first()?.shown;
    let moves = row.spills.filter(|&moves| moves > 0 && row.is_innermost)?;
    let plural = if moves == 1 { "" } else { "s" };
    let mut reason = format!(
        "it needs more registers than the target has, so each iteration makes {moves} move{plural} to or from the stack"
    );
    let spilling = copies.iter().filter(|it| it.shown.spills > Some(0)).count();
    if spilling < copies.len() {
        reason += &format!(
            ", in {spilling} of the {} copies that borders and remainders make of it",
            copies.len()
        );
    }
    let help = match row.lanes {
        1 => "split its body into loops that each use fewer buffers and variables".into(),
        _ => format!(
            "split its body into several loops, or unroll less, so that its vectors fit in {registers} registers"
        ),
    };
    let why = Why::new(reason).with_help(help);
    Some(why.on(&row.name, row.line, RemarkKind::Spills))
}
