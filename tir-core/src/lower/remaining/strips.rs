//! The code of one strip, and what comes before the first and after the last.
//!
//! A value that one phase defines and another uses passes through a temporary with an element for each
//! lane. What costs nothing to compute again, as an index does, is computed in each phase that needs it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Source;
use super::body::{Action, Step};
use super::carried::Route;
use super::phases::{Kind, Phase};
use super::plan::Plan;
use crate::analysis::Accesses;
use crate::ext::*;
use crate::ir::{
    Attrs, Buffer, Expr, ExprKind, Loop, LoopKind, Range, Rewriter, Scalar, Scope, Stmt, StmtKind,
    Substitution, Var,
};
use crate::lower::notes::Why;
use crate::lower::vector::FIXED_LANES;

/// What all the code of one loop's strips shares.
pub(super) struct Frame {
    pub width: i64,
    /// Whether temporaries are, as they are where lanes are taken one by one.
    pub is_in_memory: bool,
    /// What each carried scalar keeps from one strip to the next.
    pub states: Vec<Buffer>,
}

impl Frame {
    /// A buffer with `rows` elements for each lane.
    pub fn temporary(&self, name: &str, ty: Scalar, rows: i64) -> Buffer {
        let scope = if self.is_in_memory {
            Scope::Global
        } else {
            Scope::Local
        };
        Buffer::scratch(name, ty, [rows * self.width]).with(|info| info.scope = scope)
    }

    pub fn each_lane(&self, body: impl FnOnce(&Var) -> Stmt) -> Stmt {
        let lane = Var::index("lane");
        let body = body(&lane);
        self.over_lanes(lane, body, Attrs::new()).into()
    }

    fn over_lanes(&self, lane: Var, body: Stmt, attrs: Attrs) -> Loop {
        let mut lanes = Loop::new(lane, Range::up_to(self.width), body);
        (lanes.kind, lanes.attrs) = (LoopKind::Vectorized, attrs);
        if !self.is_in_memory {
            lanes.attrs.insert(FIXED_LANES.into(), self.width.into());
        }
        lanes
    }
}

pub(super) struct Code {
    /// Stands for the first iteration of the strip, in all of these.
    pub start: Var,
    pub before: Stmt,
    /// Leaves in `leaves` whether some iteration of the strip may end the loop.
    pub probe: Stmt,
    pub leaves: Buffer,
    pub strip: Stmt,
    pub after: Stmt,
    /// Whether the first lane runs the last iteration, so that accesses which go down are contiguous.
    pub is_reversed: bool,
    /// The shuffles that a strip needs besides those of its accesses.
    pub shuffles: i64,
}

impl Code {
    pub fn of(plan: &Plan, source: &Source) -> Self {
        let body = &plan.body;
        let mut frame = Frame {
            width: plan.width,
            is_in_memory: plan.is_in_memory,
            states: Vec::new(),
        };
        let mut serial = FxHashSet::default();
        for phase in plan.phases.iter().filter(|it| it.kind == Kind::Serial) {
            serial.extend(
                phase
                    .steps
                    .iter()
                    .filter_map(|&at| match body.steps[at].action {
                        Action::Receive(carried, _) => Some(carried),
                        _ => None,
                    }),
            );
        }
        for (at, carried) in body.carried.iter().enumerate() {
            let (name, ty) = (carried.cell.before.name(), carried.cell.after.scalar());
            frame.states.push(match carried.route {
                Route::NextLane if serial.contains(&at) => Buffer::scratch(name, ty, [0; 0]),
                Route::NextLane => frame.temporary(name, ty, 2),
                Route::SameLane => frame.temporary(name, ty, 1),
            });
        }
        let mut writer = Writer {
            plan,
            source,
            homes: FxHashMap::default(),
            repeated: repeated_values(plan),
            temporaries: FxHashMap::default(),
            code: Self {
                start: Var::index("start"),
                before: Stmt::empty(),
                probe: Stmt::empty(),
                leaves: Buffer::scratch("leaves", Scalar::Bool, [0; 0]),
                strip: Stmt::empty(),
                after: Stmt::empty(),
                is_reversed: goes_down(plan),
                shuffles: 0,
            },
            frame,
        };
        writer.write_phases();
        writer.write_states();
        writer.code
    }

    /// The loops over lanes that a strip runs.
    pub fn loops(&self) -> impl Iterator<Item = &Loop> {
        let stmts = self.probe.as_slice().iter().chain(self.strip.as_slice());
        stmts.filter_map(Stmt::as_loop)
    }

    /// Proves what [`plan`](super::plan) has arranged, on the code itself.
    pub fn check_race_free(&self, plan: &Plan) -> Result<(), Why> {
        let (var, domain) = (&plan.domain.var, &plan.domain);
        for lanes in self.loops().filter(|it| it.kind == LoopKind::Vectorized) {
            if !plan
                .body
                .arrays
                .iter()
                .any(|it| lanes.body.any(|stmt| stmt.stores_to(it)))
            {
                continue;
            }
            let (mut facts, mut lanes) = (domain.facts.clone(), lanes.clone());
            // The facts are about one iteration, which may as well be the first of the strip.
            lanes.body = lanes.body.substitute(&self.start, var);
            match domain.end() {
                Some(end) if plan.is_one_loop => lanes.range = Range::up_to(end - var),
                Some(end) => facts.assume(&(var + plan.width).le(end)),
                None => {}
            }
            let lane = lanes.var.clone();
            Accesses::under(&lanes.into(), &facts).check_kind(&lane, LoopKind::Vectorized)?;
        }
        Ok(())
    }
}

/// Whether the lanes may be in any order, and more of the accesses go down than up.
fn goes_down(plan: &Plan) -> bool {
    let mut balance = 0;
    let mut count = |indices: &[Expr]| {
        let stride = indices.last().and_then(|it| plan.domain.stride(it));
        balance += stride.map_or(0, |(stride, _)| stride.signum());
    };
    for step in &plan.body.steps {
        step.for_each_expr(|it| {
            it.visit(|it| it.as_load().into_iter().for_each(|it| count(&it.indices)))
        });
        let store = step.as_stmt().and_then(Stmt::as_store);
        store.into_iter().for_each(|it| count(&it.indices));
    }
    let mut carried = plan.body.carried.iter();
    balance < 0
        && plan.phases.iter().all(|phase| phase.kind == Kind::Vector)
        && carried.all(|it| it.route == Route::SameLane)
}

/// The positions of the `let`s that each phase computes for itself.
fn repeated_values(plan: &Plan) -> FxHashMap<Var, usize> {
    let (mut unknown, mut repeated) = (plan.body.varying(), FxHashMap::default());
    let serial = plan.phases.iter().filter(|it| it.kind != Kind::Vector);
    let serial = FxHashSet::from_iter(serial.flat_map(|it| it.steps.iter().copied()));
    let mut kept = FxHashSet::default();
    for step in plan
        .body
        .steps
        .iter()
        .filter(|it| matches!(it.action, Action::Scan(_) | Action::Pack(_)))
    {
        step.for_each_use(|var| kept.extend([var]));
    }
    for (at, step) in plan.body.steps.iter().enumerate() {
        let is_plain = step.guard.is_empty() && !serial.contains(&at);
        let Some((var, mut value)) = step
            .as_let()
            .filter(|(var, _)| is_plain && !kept.contains(var))
        else {
            continue;
        };
        let is_position = step.is_arithmetic() && !value.uses_any(&unknown);
        if is_position && !value.any(|it| it.scalar().is_float() || it.integer_divisor().is_some())
        {
            unknown.remove(var);
            repeated.insert(var.clone(), at);
            continue;
        }
        // An integer is widened where it is used, which keeps its temporary narrow and its bounds known.
        while let ExprKind::Cast(narrow) = value.kind()
            && narrow.scalar().is_int()
            && value.scalar().is_int()
        {
            value = narrow;
        }
        let is_input = (value.as_load())
            .is_some_and(|it| !plan.body.arrays.contains(&it.buffer) && !value.uses_any(&unknown));
        if is_input || value.as_var().is_some() {
            repeated.insert(var.clone(), at);
        }
    }
    // One that nothing uses is there because it may fail.
    let mut used = FxHashSet::default();
    (plan.body.steps.iter()).for_each(|step| step.for_each_use(|var| used.extend([var])));
    repeated.retain(|var, _| used.contains(var));
    repeated
}

struct Writer<'a> {
    plan: &'a Plan,
    source: &'a Source<'a>,
    frame: Frame,
    /// The phase that defines each variable.
    homes: FxHashMap<&'a Var, usize>,
    repeated: FxHashMap<Var, usize>,
    temporaries: FxHashMap<&'a Var, Buffer>,
    code: Code,
}

impl<'a> Writer<'a> {
    fn step(&self, at: usize) -> &'a Step {
        &self.plan.body.steps[at]
    }

    /// The steps that `phase` runs, and the values that it takes from others.
    fn contents(&self, position: usize, phase: &Phase) -> (Vec<usize>, Vec<&'a Var>) {
        let is_repeated = |at: usize| {
            self.step(at)
                .defines()
                .is_some_and(|it| self.repeated.contains_key(it))
        };
        let mut steps = Vec::from_iter(phase.steps.iter().copied().filter(|&at| !is_repeated(at)));
        let (mut taken, mut next) = (Vec::new(), 0);
        while let Some(&at) = steps.get(next) {
            self.step(at)
                .for_each_use(|var| match self.repeated.get(var) {
                    Some(step) if !steps.contains(step) => steps.push(*step),
                    None if self.homes.get(var).is_some_and(|&it| it != position)
                        && !taken.contains(&var) =>
                    {
                        taken.push(var)
                    }
                    _ => {}
                });
            next += 1;
        }
        steps.sort_unstable();
        (steps, taken)
    }

    fn write_phases(&mut self) {
        let phases = || self.plan.phases.iter().enumerate();
        for (position, phase) in phases() {
            let defined = phase
                .steps
                .iter()
                .filter_map(|&at| self.plan.body.steps[at].defines());
            self.homes.extend(defined.map(|var| (var, position)));
        }
        let contents = Vec::from_iter(phases().map(|(at, phase)| self.contents(at, phase)));
        let mut parts = [Vec::new(), Vec::new()];
        for &var in contents.iter().flat_map(|(_, taken)| taken) {
            if !self.temporaries.contains_key(var) {
                let temporary = self.frame.temporary(var.name(), var.dtype().scalar, 1);
                parts[0].push(StmtKind::Alloc(temporary.clone()).into());
                self.temporaries.insert(var, temporary);
            }
        }
        let mut before = Vec::new();
        for (phase, (steps, taken)) in self.plan.phases.iter().zip(&contents) {
            let part = &mut parts[usize::from(!phase.is_probe)];
            match phase.kind {
                _ if steps.is_empty() => {}
                Kind::Across => part.extend(
                    phase
                        .steps
                        .iter()
                        .filter_map(|&at| self.across(at, &mut before)),
                ),
                _ => part.push(self.phase(phase.kind, steps, taken)),
            }
        }
        self.code.before = Stmt::seq(before);
        [self.code.probe, self.code.strip] = parts.map(Stmt::seq);
    }

    fn across(&mut self, at: usize, before: &mut Vec<Stmt>) -> Option<Stmt> {
        let scan = match &self.step(at).action {
            Action::Scan(scan) => scan,
            Action::Pack(pack) => {
                let operands = pack
                    .operands
                    .iter()
                    .map(|it| self.temporaries.get(it.as_var()?));
                return Some(pack.code(&operands.collect::<Option<Vec<_>>>()?, &self.frame));
            }
            _ => return None,
        };
        let (terms, totals) = (
            self.temporaries.get(scan.term.as_var()?)?,
            self.temporaries.get(&scan.total)?,
        );
        let so_far = self.frame.temporary("so_far", terms.elem, 1);
        let initial = self.initial(scan.carried);
        before.push(StmtKind::Alloc(so_far.clone()).into());
        before.push(self.frame.each_lane(|lane| so_far.store([lane], initial)));
        self.code.shuffles += i64::from(self.frame.width.ilog2()) + 1;
        Some(scan.code(terms, totals, &so_far, &self.frame))
    }

    fn iteration(&self, lane: &Var) -> Expr {
        match self.code.is_reversed && !self.plan.is_one_loop {
            true => (&self.code.start - lane) + (self.frame.width - 1),
            false => &self.code.start + lane,
        }
    }

    fn initial(&self, carried: usize) -> Expr {
        let initial = &self.plan.body.carried[carried].cell.initial;
        initial.substitute(&self.plan.domain.var, &self.code.start)
    }

    fn phase(&mut self, kind: Kind, steps: &[usize], taken: &[&Var]) -> Stmt {
        let (var, width) = (&self.plan.domain.var, self.frame.width);
        let lane = var.renamed(var.name());
        let take = |&var: &&Var| Stmt::bind(var.clone(), self.temporaries[var].load([&lane]));
        let mut stmts = Vec::from_iter(taken.iter().map(take));
        for step in steps.iter().map(|&at| &self.plan.body.steps[at]) {
            let place =
                |at: usize, offset: i64| match self.frame.states[at].const_shape().as_deref() {
                    Some([]) => Vec::new(),
                    Some(&[length]) if length == width => vec![lane.expr()],
                    _ => vec![&lane + offset],
                };
            let leaves = &self.code.leaves;
            stmts.extend(match &step.action {
                Action::Exit => Some(leaves.store([0; 0], leaves.load([0; 0]) | step.condition())),
                Action::Receive(at, var) => {
                    let state = &self.frame.states[*at];
                    self.code.shuffles += i64::from(state.const_shape() == Some(vec![2 * width]));
                    Some(Stmt::bind(var.clone(), state.load(place(*at, width - 1))))
                }
                Action::Pass(at, value) => {
                    Some(self.frame.states[*at].store(place(*at, width), value.clone()))
                }
                _ => step.guarded(),
            });
            if let Some((var, temporary)) = step
                .defines()
                .and_then(|it| self.temporaries.get_key_value(it))
            {
                stmts.push(temporary.store([&lane], var.expr()));
            }
        }
        let iteration = self.iteration(&lane);
        let body = Substitution::fresh()
            .set_var(var, iteration)
            .stmt(&Stmt::seq(stmts));
        let note = crate::lower::notes::only_note(self.source.noted);
        let mut lanes = self.frame.over_lanes(lane, body, note);
        if kind == Kind::Serial {
            lanes.kind = LoopKind::Serial;
            lanes.attrs = Attrs::from([(FIXED_LANES.into(), 1.into())]);
        }
        lanes.into()
    }

    fn write_states(&mut self) {
        let (body, frame, width) = (&self.plan.body, &self.frame, self.frame.width);
        let (mut before, mut shifts, mut after) = (Vec::new(), Vec::new(), Vec::new());
        for (at, (carried, state)) in body.carried.iter().zip(&frame.states).enumerate() {
            let (initial, last) = (self.initial(at), vec![width - 1; state.rank()]);
            before.push(StmtKind::Alloc(state.clone()).into());
            before.push(match state.rank() {
                0 => state.store([0; 0], initial),
                _ if carried.route == Route::NextLane => {
                    frame.each_lane(|lane| state.store([lane], initial))
                }
                _ => frame.each_lane(|lane| {
                    state.store(
                        [lane],
                        initial.substitute(&self.code.start, self.iteration(lane)),
                    )
                }),
            });
            if carried.route == Route::SameLane {
                continue;
            }
            let shift = |at: Expr| state.store([&at], state.load([&at + width]));
            shifts.extend((state.rank() > 0).then(|| match frame.is_in_memory {
                true => shift((width - 1).into()),
                false => frame.each_lane(|lane| shift(lane.expr())),
            }));
            let place = carried.cell.place.clone();
            after.extend(place.map(|place| Stmt::from(place.into_store(state.load(last)))));
        }
        before.extend(body.reductions.iter().map(|it| it.start()));
        after.extend(body.reductions.iter().map(|it| it.finish()));
        after.extend((body.selections.iter()).map(|it| it.finish(body, &self.plan.domain, frame)));
        self.code.before = Stmt::seq([self.code.before.clone()].into_iter().chain(before));
        self.code.strip = Stmt::seq([self.code.strip.clone()].into_iter().chain(shifts));
        self.code.after = Stmt::seq(after);
    }
}
