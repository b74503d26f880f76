//! Giving plain loop nests blocks, so that they can be scheduled.

use rustc_hash::FxHashSet;

use super::prelude::*;
use crate::analysis::Update;

primitive! {
    /// Wraps the bodies of the function's plain `for` nests in blocks, so that the other primitives
    /// can name them. It is never refused, and blocks that are already there stay as they are.
    ///
    /// Each block is named after the buffer that it writes, with `_1`, `_2`, … for repeats. It has an
    /// axis for each loop around it.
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

fn wrap_in_blocks(step: &mut Step) -> Result<()> {
    let root = step.func.root().cloned();
    let mut root = root.unwrap_or_else(|| Block::new(Block::ROOT, step.func.body.clone()));
    let mut wrapper = Wrapper {
        loops: Vec::new(),
        names: FxHashSet::from_iter([root.name.clone()]),
    };
    root.body.visit(|stmt| {
        wrapper
            .names
            .extend(stmt.as_block().map(|block| block.name.clone()))
    });
    root.body = wrapper.stmt(&root.body);
    step.func.body = root.into();
    Ok(())
}

struct Wrapper {
    loops: Vec<(Var, Range)>,
    names: FxHashSet<String>,
}

impl Wrapper {
    fn stmt(&mut self, stmt: &Stmt) -> Stmt {
        match stmt.kind() {
            StmtKind::Block(_) => stmt.clone(),
            StmtKind::For(inner) => {
                self.loops.push((inner.var.clone(), inner.range.clone()));
                let wrapped = stmt.map_children(|body| self.stmt(body));
                self.loops.pop();
                wrapped
            }
            StmtKind::Seq(stmts) => {
                // What a statement declares is used by those after it, so they share its block.
                let declaration = stmts
                    .iter()
                    .position(is_declaration)
                    .filter(|_| !self.loops.is_empty());
                let (separate, together) = stmts.split_at(declaration.unwrap_or(stmts.len()));
                let mut wrapped: Vec<Stmt> = separate.iter().map(|stmt| self.stmt(stmt)).collect();
                match self.block(&Stmt::seq(together.iter().cloned())) {
                    Some(block) => wrapped.push(block),
                    None => wrapped.extend(together.iter().map(|stmt| self.stmt(stmt))),
                }
                Stmt::seq(wrapped)
            }
            _ => self
                .block(stmt)
                .unwrap_or_else(|| stmt.map_children(|child| self.stmt(child))),
        }
    }

    /// `body` as a block, if it is in a loop and writes a buffer from outside.
    fn block(&mut self, body: &Stmt) -> Option<Stmt> {
        if self.loops.is_empty() || holds_return(body) || body.any(|stmt| stmt.as_block().is_some())
        {
            return None;
        }
        let (mut own, mut stores) = (Vec::new(), Vec::new());
        body.visit(|stmt| match stmt.kind() {
            StmtKind::Alloc(buffer) => own.push(buffer),
            StmtKind::Store(store) if !own.contains(&&store.buffer) => stores.push(store),
            _ => {}
        });
        let written = &stores.first()?.buffer.name;
        let mut names = (0..).map(|n| {
            if n == 0 {
                written.clone()
            } else {
                format!("{written}_{n}")
            }
        });
        let name = names.find(|name| !self.names.contains(name))?;
        self.names.insert(name.clone());

        let (mut axes, mut renaming) = (Vec::new(), Substitution::new());
        for (var, range) in &self.loops {
            if range.min.reads_memory() || range.extent.reads_memory() {
                continue;
            }
            let axis = var.renamed(format!("v{var}"));
            renaming.set_var(var, &axis);
            axes.push(Axis {
                var: axis,
                kind: axis_kind(var, &stores),
                domain: range.clone(),
                value: var.expr(),
            });
        }
        let block = Block::new(name, renaming.stmt(body)).with(|block| block.axes = axes);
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
