//! Taking an imperfect nest apart as far as its dependences allow.
//!
//! The stages of a loop's body make a graph, with an edge wherever one must come before another for some
//! element. Stages on a cycle stay in one loop. The others get loops of their own, in an order that
//! follows every edge, and so every two accesses of an element keep their order. Updates that commute
//! make no edge.

use std::cell::LazyCell;

use super::distribute::{is_long_nest, stages, takes_address};
use super::expansion::Expansion;
use super::prelude::*;
use crate::analysis::facts::map_within;
use crate::analysis::{Combiner, Part, Relation, Update};
use crate::ext::*;
use crate::schedule::tile::contains;

/// A body with more stages stays whole, since each pair of them is tested.
const MOST_STAGES: usize = 16;

primitive! {
    /// Gives each stage in a plain `for` loop its own copy of that loop, and of those between, where no
    /// dependence forbids it. A stage is an inner loop, or a run of other statements.
    ///
    /// Unlike [`distribute_loops`](Self::distribute_loops) it takes one nest, which may be triangular and
    /// may work in place. A scalar that passes between stages becomes a temporary. It returns the loops
    /// that take the nest's place, and is refused if nothing comes apart.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &mut Buffer<f32, N, N>) {
    ///         for i in 1..N {
    ///             for j in 0..i { x[[i - 1, j]] += x[[i, j]]; }
    ///             for j in 0..N { x[[i - 1, j]] *= 2.0; }
    ///         }
    ///     }",
    /// )?);
    /// let i = s.get_loop(0)?;
    /// let [sums, doubling] = s.separate(i)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &mut Buffer<f32, N, N>) {
    ///         for i in 1..N { for j in 0..i { x[[i - 1, j]] += x[[i, j]]; } }
    ///         for i in 1..N { for j in 0..N { x[[i - 1, j]] *= 2.0; } }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn separate<R: Handles<LoopRef>>(r#loop: LoopRef => input(Target)) -> R;
    /// [`separate`](Self::separate), for which even a loop of a few iterations is a stage, if `brief_loops`.
    pub fn separate_with(.., brief_loops: bool = false => attr(Flag));
    static SEPARATE = ("Separate", separate).many();
}

fn separate(step: &mut Step, target: LoopSite, brief_loops: bool) -> Result<Vec<Var>> {
    let is_marked = |stmt: &Stmt| stmt.as_loop().is_some_and(|it| it.kind != LoopKind::Serial);
    if target.stmt.holds_block()
        || target.stmt.any(is_marked)
        || target.ancestors.iter().any(is_marked)
    {
        return Err(refuse(
            "it holds a block, or a loop in or around it is marked",
            "separate plain loops before you wrap or mark them",
        ));
    }
    let has_view = |stmt: &Stmt| match stmt.kind() {
        StmtKind::Block(block) => !block.matches.is_empty(),
        StmtKind::Seq(stmts) => stmts
            .iter()
            .any(|it| matches!(it.kind(), StmtKind::DeclBuffer(..))),
        _ => false,
    };
    // Only the nest is analysed, in which two buffers count as apart.
    ensure!(
        !target.ancestors.iter().any(has_view),
        Schedule,
        "a view is declared around it"
    );
    let mut separator = Separator {
        func: &step.func,
        is_stage: match brief_loops {
            true => |stmt| stmt.as_loop().is_some_and(|it| it.range.extent.is_index()),
            false => is_long_nest,
        },
        loops: (target
            .ancestors
            .iter()
            .filter_map(Stmt::as_loop)
            .map(Loop::counter))
        .collect(),
    };
    let parts = separator.stmt(&target.stmt, &mut target.analyzer(&step.func));
    if parts.same(&target.stmt) {
        return Err(refuse(
            "its stages all depend on one another, or there is only one",
            "try `split_diagonal` first, or a loop further in",
        ));
    }
    let (mut temporaries, mut nests) = (Vec::new(), Vec::new());
    for part in parts.as_slice() {
        match part.kind() {
            StmtKind::Alloc(buffer) => temporaries.push(buffer.clone()),
            _ => nests.push(part.clone()),
        }
    }
    let vars = nests
        .iter()
        .filter_map(|nest| Some(nest.as_loop()?.var.clone()))
        .collect();
    step.replace(&target, Stmt::seq(nests));
    step.allocate_on_entry(temporaries);
    Ok(vars)
}

struct Separator<'a> {
    func: &'a PrimFunc,
    is_stage: fn(&Stmt) -> bool,
    loops: Vec<(Var, Range)>,
}

impl Separator<'_> {
    /// A loop becomes its temporaries, and then its copies.
    fn stmt(&mut self, stmt: &Stmt, facts: &mut Analyzer) -> Stmt {
        let depth = self.loops.len();
        self.loops.extend(stmt.as_loop().map(Loop::counter));
        let inside = map_within(stmt, facts, &mut |child, facts| self.stmt(child, facts));
        self.loops.truncate(depth);
        let apart = inside
            .as_loop()
            .and_then(|outer| self.take_apart(&self.with_longest_rows(outer, facts), facts));
        apart.unwrap_or(inside)
    }

    /// `outer`, with each array whose shape follows the loops as large as it ever is, if that hides no error.
    fn with_longest_rows(&self, outer: &Loop, facts: &Analyzer) -> Loop {
        let loops = [&self.loops[..], &[outer.counter()]].concat();
        let accesses = LazyCell::new(|| Accesses::under(&outer.clone().into(), facts));
        let is_in_bounds = |access: &Access| {
            let mut facts = facts.with_ranges(&access.loops);
            facts.assume_all(&access.guards);
            let mut dims = access.region.iter().zip(&access.buffer.shape);
            dims.all(|(range, extent)| contains(&Range::up_to(extent), range, &facts))
        };
        let longest = |extent: &Expr| {
            let inside = facts.with_ranges(&[outer.counter()]);
            let is_valid = extent.is_index() && inside.can_prove_le(&extent.like(0), extent);
            let most = is_valid.then(|| Analyzer::for_func(self.func).bounds_over(extent, &loops));
            most?.max.filter(|most| is_of_sizes(most, self.func))
        };
        let mut longer = Substitution::new();
        for stmt in outer.body.as_slice() {
            if let StmtKind::Alloc(buffer) = stmt.kind()
                && (buffer.shape.iter()).any(|extent| extent.uses_var(&outer.var))
                && (!buffer.needs_zeros() && buffer.strides.is_empty() && buffer.offset.is_none())
                && let Some(shape) = buffer.shape.iter().map(longest).collect()
                && accesses.of_buffer(buffer).all(is_in_bounds)
            {
                longer.set_buffer(buffer, buffer.with(|info| info.shape = shape));
            }
        }
        outer.with_body(longer.stmt(&outer.body))
    }

    fn take_apart(&self, outer: &Loop, facts: &Analyzer) -> Option<Stmt> {
        let is_alloc = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Alloc(_));
        let (allocs, others): (Vec<_>, Vec<_>) =
            outer.body.as_slice().iter().cloned().partition(is_alloc);
        let stages = stages(&others, self.is_stage);
        let defined = outer.body.defined_vars();
        let is_plain = |stmt: &Stmt| match stmt.kind() {
            // It is about to move to the front of a body.
            StmtKind::Alloc(buffer) => buffer
                .layout_exprs()
                .all(|it| is_movable(it) && !it.uses_any(&defined)),
            kind => !matches!(kind, StmtKind::DeclBuffer(..)),
        };
        let may_be_copied = (2..=MOST_STAGES).contains(&stages.len())
            && [&outer.range.min, &outer.range.extent]
                .into_iter()
                .all(is_movable)
            && outer.body.as_slice().iter().all(is_plain)
            && !outer.body.any_expr(takes_address);
        if !may_be_copied {
            return None;
        }
        let length = self.most_iterations(outer);
        let mut graph = Graph::of(outer, &allocs, &stages, facts)?;
        for stmt in outer.body.as_slice() {
            let is_used = |stage: &&[Stmt]| {
                stage
                    .iter()
                    .any(|it| it.same(stmt) || uses_what_it_declares(it, stmt))
            };
            if is_declaration(stmt) {
                let users = Vec::from_iter((0..stages.len()).filter(|&at| is_used(&stages[at])));
                graph.chain(
                    &users,
                    length.is_none() || !self.can_be_widened(stmt, outer),
                );
            }
        }
        let groups = graph.groups()?;

        let mut bodies = Vec::from_iter(
            groups
                .iter()
                .map(|group| Vec::from_iter(group.iter().flat_map(|&at| stages[at]).cloned())),
        );
        for alloc in allocs.iter().rev() {
            let first = bodies
                .iter_mut()
                .find(|body| body.iter().any(|it| uses_what_it_declares(it, alloc)));
            first
                .into_iter()
                .for_each(|body| body.insert(0, alloc.clone()));
        }
        let mut expansion =
            Expansion::new(outer, length.unwrap_or_else(|| outer.range.extent.clone()));
        let nests = expansion.nests(&Vec::from_iter(bodies.iter().map(Vec::as_slice)));
        let temporaries = expansion.temporaries().map(|it| StmtKind::Alloc(it).into());
        Some(Stmt::seq(temporaries.chain(nests)))
    }

    /// A bound on the iterations of `outer` that is known on entry to the function.
    fn most_iterations(&self, outer: &Loop) -> Option<Expr> {
        let Range { min, extent } = &outer.range;
        let is_exact = min.is_index() && extent.is_index();
        let most = is_exact.then(|| {
            Analyzer::for_func(self.func)
                .bounds_over(extent, &self.loops)
                .max
        })??;
        is_of_sizes(&most, self.func).then_some(most)
    }

    fn can_be_widened(&self, declaration: &Stmt, outer: &Loop) -> bool {
        match declaration.kind() {
            // A widened buffer is allocated once, so it would not start from zero again.
            StmtKind::Alloc(buffer) => {
                !buffer.needs_zeros()
                    && (buffer.strides.is_empty() && buffer.offset.is_none())
                    && buffer
                        .shape
                        .iter()
                        .all(|extent| is_of_sizes(extent, self.func))
            }
            StmtKind::Let(var, _) => {
                let is_shaped_by_it = |stmt: &Stmt| match stmt.kind() {
                    StmtKind::Alloc(buffer) => buffer.layout_exprs().any(|it| it.uses_var(var)),
                    _ => false,
                };
                Scalar::ELEMENTS
                    .iter()
                    .any(|&element| var.dtype() == element)
                    && !outer.body.any(is_shaped_by_it)
            }
            _ => true,
        }
    }
}

/// What follows an assertion counts as using it.
fn uses_what_it_declares(user: &Stmt, declaration: &Stmt) -> bool {
    match declaration.kind() {
        StmtKind::Alloc(buffer) => user.uses_buffer(buffer),
        StmtKind::Let(var, _) => user.uses_var(var),
        _ => true,
    }
}

/// Which stages of a loop must come before which.
struct Graph<'a> {
    var: &'a Var,
    stages: &'a [&'a [Stmt]],
    accesses: Accesses,
    blocks: Vec<BlockId>,
    float_order: FloatOrder,
    precedes: Vec<Vec<bool>>,
}

impl<'a> Graph<'a> {
    fn of(
        outer: &'a Loop,
        allocs: &[Stmt],
        stages: &'a [&'a [Stmt]],
        facts: &Analyzer,
    ) -> Option<Self> {
        let blocks = Vec::from_iter(
            stages
                .iter()
                .map(|stage| Block::new("stage", Stmt::seq(stage.to_vec()))),
        );
        let ids = blocks.iter().map(|block| block.id).collect();
        let body = Stmt::seq(
            allocs
                .iter()
                .cloned()
                .chain(blocks.into_iter().map(Stmt::from)),
        );
        let accesses = Accesses::under(&outer.with_body(body).into(), facts);
        accesses.check_transparent(&Part::All).ok()?;
        Some(Self {
            var: &outer.var,
            stages,
            accesses,
            blocks: ids,
            float_order: facts.float_order,
            precedes: vec![vec![false; stages.len()]; stages.len()],
        })
    }

    /// Keeps `stages` in their order, or even in one loop.
    fn chain(&mut self, stages: &[usize], together: bool) {
        for pair in stages.windows(2) {
            self.precedes[pair[0]][pair[1]] = true;
            self.precedes[pair[1]][pair[0]] |= together;
        }
    }

    /// The stages that share each new loop, if there are several loops.
    fn groups(mut self) -> Option<Vec<Vec<usize>>> {
        let count = self.stages.len();
        let pairs =
            || (1..count).flat_map(|gap| (gap..count).map(move |later| (later - gap, later)));
        let mut has_cycle = false;
        for (earlier, later) in pairs() {
            self.connect(later, earlier, &[Relation::Before]);
            has_cycle |= self.precedes[later][earlier];
        }
        // With every edge pointing forwards, the order of the text will do.
        for (earlier, later) in pairs().filter(|_| has_cycle) {
            self.connect(earlier, later, &[Relation::Same, Relation::Before]);
        }
        for (via, from) in (0..count).flat_map(|via| (0..count).map(move |from| (via, from))) {
            if self.precedes[from][via] {
                (0..count).for_each(|to| self.precedes[from][to] |= self.precedes[via][to]);
            }
        }
        let (mut left, mut groups) = (Vec::from_iter(0..count), Vec::new());
        let are_tied = |a: usize, b: usize| a == b || self.precedes[a][b] && self.precedes[b][a];
        while let Some(&next) = left.iter().find(|&&it| {
            left.iter()
                .all(|&other| are_tied(it, other) || !self.precedes[other][it])
        }) {
            groups.push(Vec::from_iter(
                left.extract_if(.., |other| are_tied(next, *other)),
            ));
        }
        (groups.len() > 1).then_some(groups)
    }

    /// Adds an edge if the stage `from` may touch an element that `to` does in an iteration so related.
    fn connect(&mut self, from: usize, to: usize, relations: &[Relation]) {
        let (ours, theirs) = (self.accumulator(from), self.accumulator(to));
        let commute = |a: &Access, b: &Access| {
            let both = ours.zip(theirs).filter(|(ours, theirs)| ours.1 == theirs.1);
            both.is_some_and(|(ours, theirs)| {
                is_same_place(a, ours.0) && is_same_place(b, theirs.0)
            })
        };
        // A read adds nothing to a write of the same element.
        let telling = |stage: usize| {
            let all = self.accesses.inside(self.blocks[stage]);
            let writes = all.clone().filter(|access| access.is_write);
            all.filter(move |it| {
                it.is_write || !writes.clone().any(|write| is_same_place(it, write))
            })
        };
        let conflict = |a: &Access, b: &Access| {
            let meet = |&relation: &Relation| {
                self.accesses
                    .may_meet(a, b, &[(self.var.clone(), relation)])
            };
            a.buffer == b.buffer
                && (a.is_write || b.is_write)
                && !commute(a, b)
                && relations.iter().any(meet)
        };
        let found =
            self.precedes[from][to] || telling(from).any(|a| telling(to).any(|b| conflict(a, b)));
        self.precedes[from][to] = found;
    }

    /// The write of a stage that is one update in loops, where only the update reads that element by name.
    fn accumulator(&self, stage: usize) -> Option<(&Access, Combiner)> {
        let [nest] = self.stages[stage] else {
            return None;
        };
        let store = nest
            .nested_loops()
            .last()
            .map_or(nest, |inner| &inner.body)
            .as_store()?;
        let op = Update::of_element(store)?.op;
        let mut accesses = self.accesses.inside(self.blocks[stage]);
        let write = accesses.next_back()?;
        let is_alone = accesses.filter(|read| is_same_place(read, write)).count() == 1;
        (is_alone && op.may_reorder(store.buffer.elem, self.float_order)).then_some((write, op))
    }
}

fn is_same_place(a: &Access, b: &Access) -> bool {
    (&a.buffer, &a.region, &a.loops, &a.guards) == (&b.buffer, &b.region, &b.loops, &b.guards)
}
