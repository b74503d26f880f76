//! Giving plain loop nests blocks, so that they can be scheduled.
//!
//! No statement moves, but for the stores that become an `init`. That runs at the first step, or alone
//! if there is none, which is just when they ran. The kinds of the axes are guesses from the indices: a
//! primitive proves what it needs of them.

use rustc_hash::FxHashSet;

use super::distribute::{is_long_nest, started_nest, starting_stores};
use super::prelude::*;
use crate::analysis::Update;
use crate::ext::*;
use crate::syntax::names::{Names, Verbatim};

primitive! {
    /// Wraps the bodies of the function's plain `for` nests in blocks, so that the other primitives
    /// can name them. It is never refused, and blocks that are already there stay as they are.
    ///
    /// Each block is named after the buffer that it writes, with `_1`, `_2`, … for repeats. It has an
    /// axis for each loop around it. Stores that start the reduction after them become its `init`.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for i in 0..N {
    ///             y[i] += x[i];
    ///         }
    ///     }",
    /// )?);
    /// s.wrap_in_blocks()?;
    /// let [i] = s.get_loops("y")?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for i in 0..N {
    ///             'y: {
    ///                 let vi = spatial(N, i);
    ///                 y[vi] += x[vi];
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn wrap_in_blocks();
    static WRAP_IN_BLOCKS = ("WrapInBlocks", wrap_in_blocks).names_function();
}

primitive! {
    /// Like [`wrap_in_blocks`](Self::wrap_in_blocks), but all the statements of a loop that holds no long
    /// loop share one block, and so are scheduled together.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &mut Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         for i in 0..N { x[i] *= 0.5; y[i] -= x[i]; }
    ///     }",
    /// )?);
    /// s.wrap_whole_bodies()?;
    /// assert!(s.get_block("x").is_ok() && s.get_block("y").is_err());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn wrap_whole_bodies();
    static WRAP_WHOLE_BODIES = ("WrapWholeBodies", wrap_whole_bodies).names_function();
}

fn wrap_in_blocks(step: &mut Step) -> Result<()> {
    wrap(step, Wrapper::default())
}

fn wrap_whole_bodies(step: &mut Step) -> Result<()> {
    wrap(
        step,
        Wrapper {
            takes_whole_bodies: true,
            ..Wrapper::default()
        },
    )
}

fn wrap(step: &mut Step, mut wrapper: Wrapper) -> Result<()> {
    let root = step.func.root().cloned();
    let mut root = root.unwrap_or_else(|| Block::new(Block::ROOT, step.func.body.clone()));
    let mut taken = FxHashSet::from_iter([&root.name]);
    root.body
        .visit(|stmt| taken.extend(stmt.as_block().map(|block| &block.name)));
    for name in taken {
        wrapper.names.claim(name);
    }
    root.body = wrapper.stmt(&root.body);
    step.func.body = root.into();
    Ok(())
}

#[derive(Default)]
struct Wrapper {
    loops: Vec<(Var, Range)>,
    names: Names<Verbatim>,
    takes_whole_bodies: bool,
}

impl Wrapper {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Block(_) => stmt.clone(),
            StmtKind::For(inner) => {
                self.loops.push(inner.counter());
                let wrapped = stmt.map_children(|body| self.stmt(body));
                self.loops.pop();
                wrapped
            }
            StmtKind::Seq(_)
                if self.takes_whole_bodies
                    && started_nest(stmt).is_none()
                    && !stmt.any(is_long_nest)
                    && let Some(block) = self.block(stmt) =>
            {
                block
            }
            StmtKind::Seq(stmts) => {
                // What a statement declares is used by those after it, so they share its block,
                // unless that would hide a loop that is worth scheduling.
                let after_nests = stmts.iter().rposition(is_long_nest).map_or(0, |at| at + 1);
                let declaration = (after_nests..stmts.len())
                    .find(|&at| is_declaration(&stmts[at]))
                    .filter(|_| !self.loops.is_empty());
                let (separate, together) = stmts.split_at(declaration.unwrap_or(stmts.len()));
                let mut wrapped = self.each(separate);
                match self.block(&Stmt::seq(together.iter().cloned())) {
                    Some(block) => wrapped.push(block),
                    None => wrapped.extend(together.iter().map(|stmt| self.stmt(stmt))),
                }
                Stmt::seq(wrapped)
            }
            StmtKind::If(..) | StmtKind::While(..) if stmt.any(is_long_nest) => {
                stmt.map_children(|child| self.stmt(child))
            }
            _ => self
                .block(stmt)
                .unwrap_or_else(|| stmt.map_children(|child| self.stmt(child))),
        }
    }

    fn each(&mut self, mut stmts: &[Stmt]) -> Vec<Stmt> {
        let mut wrapped = Vec::new();
        while !stmts.is_empty() {
            let run = stmts
                .iter()
                .take_while(|stmt| stmt.as_store().is_some())
                .count();
            let (stores, rest) = stmts.split_at(run);
            let starting = rest.first().map_or(0, |nest| starting_stores(stores, nest));
            let (plain, init) = stores.split_at(run - starting);
            wrapped.extend(plain.iter().map(|stmt| self.stmt(stmt)));
            wrapped.extend(rest.first().map(|next| match init {
                [] => self.stmt(next),
                _ => self.reduction(&Stmt::seq(init.iter().cloned()), next, self.loops.len()),
            }));
            stmts = rest.get(1..).unwrap_or_default();
        }
        wrapped
    }

    /// Wraps the body of `nest` with an `init`. The loops from depth `first_step` on are its steps.
    fn reduction(&mut self, init: &Stmt, nest: &Stmt, first_step: usize) -> Stmt {
        let Some(inner) = nest.as_loop() else {
            return self
                .block_with(nest, Some((init, first_step)))
                .unwrap_or_else(|| nest.clone());
        };
        self.loops.push(inner.counter());
        let body = self.reduction(init, &inner.body, first_step);
        self.loops.pop();
        inner.with_body(body).into()
    }

    /// `body` as a block, if it is in a loop and writes a buffer from outside.
    fn block(&mut self, body: &Stmt) -> Option<Stmt> {
        self.block_with(body, None)
    }

    fn block_with(&mut self, body: &Stmt, init: Option<(&Stmt, usize)>) -> Option<Stmt> {
        if self.loops.is_empty() || holds_return(body) || body.holds_block() {
            return None;
        }
        let (mut own, mut stores) = (Vec::new(), Vec::new());
        body.visit(|stmt| match stmt.kind() {
            StmtKind::Alloc(buffer) => own.push(buffer),
            StmtKind::Store(store) if !own.contains(&&store.buffer) => stores.push(store),
            _ => {}
        });
        let name = self.names.claim(&stores.first()?.buffer.name);

        let (mut axes, mut renaming) = (Vec::new(), Substitution::new());
        for (depth, (var, range)) in self.loops.iter().enumerate() {
            if range.min.reads_memory() || range.extent.reads_memory() {
                continue;
            }
            let axis = var.renamed(format!("v{var}"));
            renaming.set_var(var, &axis);
            axes.push(Axis::new(
                axis,
                match axis_kind(var, &stores) {
                    // The `init` runs again in each iteration of the loops around it.
                    AxisKind::Reduce if init.is_some_and(|(_, first_step)| depth < first_step) => {
                        AxisKind::Opaque
                    }
                    kind => kind,
                },
                range.clone(),
                var.expr(),
            ));
        }
        let mut block = Block::new(name, renaming.stmt(body));
        (block.axes, block.init) = (axes, init.map(|(init, _)| renaming.stmt(init)));
        Some(with_inferred_regions(block).into())
    }
}

fn axis_kind(var: &Var, stores: &[&Store]) -> AxisKind {
    let is_indexed = |store: &&Store| store.indices.iter().any(|index| index.uses_var(var));
    if stores.iter().all(is_indexed) {
        AxisKind::Spatial
    } else if stores
        .iter()
        .all(|store| !is_indexed(store) && Update::of(store).is_some())
    {
        AxisKind::Reduce
    } else {
        AxisKind::Opaque
    }
}
