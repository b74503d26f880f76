//! A statement together with the path that leads to it.

use std::fmt;
use std::ops::Deref;

use super::BufferIndex;
use super::refusal::refuse;
use crate::Result;
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::{Block, Loop, PrimFunc, Range, Region, Stmt, StmtKind, Var};

/// A statement, and those around it. It describes one version of a function, and goes stale on an edit.
#[derive(Clone)]
pub(super) struct Site {
    pub(super) stmt: Stmt,
    /// Outermost first, sequences included.
    pub(super) ancestors: Vec<Stmt>,
}

macro_rules! typed_sites {
    ($($name:ident: $node:ident, $as_node:ident, $into:ident;)+) => {$(
        #[doc = concat!("The site of a [`", stringify!($node), "`].")]
        #[derive(Clone)]
        pub(super) struct $name(Site);

        impl $name {
            pub(super) fn node(&self) -> &$node {
                self.0.stmt.$as_node().expect("checked when the site was made")
            }
        }

        impl Site {
            pub(super) fn $into(self) -> Option<$name> {
                self.stmt.$as_node().is_some().then_some($name(self))
            }
        }

        impl Deref for $name {
            type Target = Site;

            fn deref(&self) -> &Site {
                &self.0
            }
        }

        impl From<$name> for Site {
            fn from(site: $name) -> Self {
                site.0
            }
        }
    )+};
}

typed_sites! {
    LoopSite: Loop, as_loop, into_loop;
    BlockSite: Block, as_block, into_block;
}

impl Site {
    /// The site of a function's whole body.
    pub(super) fn root(func: &PrimFunc) -> Self {
        Self {
            stmt: func.body.clone(),
            ancestors: Vec::new(),
        }
    }

    /// The statements here or inside that satisfy `test`, in order. What they hold is not searched.
    pub(super) fn outermost(&self, mut test: impl FnMut(&Stmt) -> bool) -> Vec<Self> {
        fn search<'a>(
            stmt: &'a Stmt,
            path: &mut Vec<&'a Stmt>,
            test: &mut dyn FnMut(&Stmt) -> bool,
            found: &mut Vec<Site>,
        ) {
            if test(stmt) {
                return found.push(Site {
                    stmt: stmt.clone(),
                    ancestors: path.iter().copied().cloned().collect(),
                });
            }
            path.push(stmt);
            stmt.for_each_child(|child| search(child, path, test, found));
            path.pop();
        }
        let (mut path, mut found) = (self.ancestors.iter().collect(), Vec::new());
        search(&self.stmt, &mut path, &mut test, &mut found);
        found
    }

    /// The blocks inside that no other block inside encloses, in order.
    pub(super) fn child_blocks(&self) -> Vec<BlockSite> {
        let blocks = self.outermost(|stmt| stmt.as_block().is_some() && !stmt.same(&self.stmt));
        blocks.into_iter().map(BlockSite).collect()
    }

    /// The site of `child`, which is directly inside this statement.
    pub(super) fn child(&self, child: &Stmt) -> Self {
        Self {
            stmt: child.clone(),
            ancestors: self.path().cloned().collect(),
        }
    }

    /// The ancestors, and then the statement.
    pub(super) fn path(&self) -> impl DoubleEndedIterator<Item = &Stmt> + Clone {
        self.ancestors.iter().chain([&self.stmt])
    }

    /// The statement on the path that has `depth` ancestors.
    pub(super) fn at_depth(&self, depth: usize) -> Self {
        Self {
            stmt: self.ancestors.get(depth).unwrap_or(&self.stmt).clone(),
            ancestors: self.ancestors.iter().take(depth).cloned().collect(),
        }
    }

    pub(super) fn depth(&self) -> usize {
        self.ancestors.len()
    }

    pub(super) fn parent(&self) -> Option<Self> {
        Some(self.at_depth(self.depth().checked_sub(1)?))
    }

    /// The innermost statement that is or holds both.
    pub(super) fn common_ancestor(&self, other: &Self) -> Self {
        let shared = self.path().zip(other.path()).take_while(|(a, b)| a.same(b));
        self.at_depth(shared.count().saturating_sub(1))
    }

    /// How many ancestors are the enclosing block or lie outside it.
    pub(super) fn scope_depth(&self) -> usize {
        let block = self.ancestors.iter().rposition(|a| a.as_block().is_some());
        block.map_or(0, |depth| depth + 1)
    }

    /// The innermost block around it.
    pub(super) fn scope(&self) -> Option<BlockSite> {
        self.at_depth(self.scope_depth().checked_sub(1)?)
            .into_block()
    }

    /// The loops between the enclosing block and it, outermost first.
    pub(super) fn loops(&self) -> Vec<LoopSite> {
        let depths = self.scope_depth()..self.depth();
        let loops = depths.filter(|&depth| self.ancestors[depth].as_loop().is_some());
        loops.map(|depth| LoopSite(self.at_depth(depth))).collect()
    }

    /// The variables and ranges of [`Site::loops`].
    pub(super) fn loop_ranges(&self) -> Vec<(Var, Range)> {
        let loops = self.ancestors[self.scope_depth()..]
            .iter()
            .filter_map(Stmt::as_loop);
        loops.map(|l| l.counter()).collect()
    }

    pub(super) fn is(&self, other: &Self) -> bool {
        self.stmt.same(&other.stmt)
    }

    /// Whether `other` lies strictly inside.
    pub(super) fn encloses(&self, other: &Self) -> bool {
        let at_my_depth = other.ancestors.get(self.depth());
        at_my_depth.is_some_and(|ancestor| ancestor.same(&self.stmt))
    }

    /// For a sequence, the position of its statement that is or holds `inner`.
    pub(super) fn position_of(&self, inner: &Self) -> Option<usize> {
        let child = inner.path().nth(self.depth() + 1)?;
        self.stmt
            .as_slice()
            .iter()
            .position(|stmt| stmt.same(child))
    }

    /// What is known just before the statement runs.
    pub(super) fn analyzer(&self, func: &PrimFunc) -> Analyzer {
        let mut analyzer = Analyzer::for_func(func);
        for (ancestor, child) in self.ancestors.iter().zip(self.path().skip(1)) {
            match ancestor.kind() {
                StmtKind::For(outer) => analyzer.bind_range(&outer.var, &outer.range),
                StmtKind::If(condition, then, _) if then.same(child) => analyzer.assume(condition),
                StmtKind::If(condition, ..) => analyzer.assume(&!condition),
                StmtKind::Block(block) => {
                    analyzer.assume_all(&block.predicate);
                    for axis in &block.axes {
                        analyzer.bind_value(&axis.var, &axis.value);
                    }
                }
                _ => {}
            }
        }
        analyzer
    }

    /// The first lines of the loops and blocks that lead here, with a mark under its own.
    pub(super) fn snippet(&self) -> String {
        let header = |stmt: &Stmt| match stmt.kind() {
            StmtKind::For(Loop { var, range, .. }) => {
                let line = format!("for {var} in {}..{} {{", range.min, range.end());
                Some((line, "for ".len(), var.name().chars().count()))
            }
            StmtKind::Block(Block { name, .. }) => {
                Some((format!("'{name}: {{"), 0, name.chars().count() + 1))
            }
            _ => None,
        };
        let below_root = self.path().skip(self.depth().min(1));
        let (mut text, mut mark) = (String::new(), String::new());
        for (level, (line, column, width)) in below_root.filter_map(header).enumerate() {
            let indent = "    ".repeat(level);
            text += &format!("{indent}{line}\n");
            mark = format!("{indent}{}{}", " ".repeat(column), "^".repeat(width));
        }
        text + &mark
    }
}

impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.stmt.kind() {
            StmtKind::For(inner) => write!(f, "loop `{}`", inner.var),
            StmtKind::Block(block) => write!(f, "block `{}`", block.name),
            _ => f.write_str("a statement"),
        }
    }
}

impl BlockSite {
    /// The region that the block declares at `index`.
    pub(super) fn region(&self, index: BufferIndex) -> Result<&Region> {
        let (regions, verb, position) = match index {
            BufferIndex::Read(position) => (&self.node().reads, "read", position),
            BufferIndex::Write(position) => (&self.node().writes, "write", position),
        };
        regions.get(position).ok_or_else(|| {
            let numbered = regions.iter().enumerate();
            let choices: Vec<_> = numbered
                .map(|(position, region)| format!("{position} for `{}`", region.buffer.name))
                .collect();
            let help = match choices[..] {
                [] => format!("the block {verb}s nothing, so choose another"),
                _ => format!("use {}", choices.join(", ")),
            };
            refuse(format!("{verb} index {position} is out of range"), help)
        })
    }

    /// The block around this one. Only the root has none.
    pub(super) fn enclosing(&self) -> Result<BlockSite> {
        self.scope().ok_or_else(|| {
            refuse(
                "it is the function's whole body",
                "choose one of the blocks inside it",
            )
        })
    }
}
