//! Fills the tables of helpers at the start of their caller, and not at each call.
//!
//! ```text
//! fn level(b: u8) -> i8 { LEVELS[b] }           let mut levels = alloc([16]);  levels[0] = …;
//! for i in 0..n { y[i] = level(x[i]); }    =>   for i in 0..n { y[i] = levels[x[i]]; }
//! ```
//!
//! Sound because a table is only read, and filling it cannot fail: see `analysis/tables.rs`.

use rustc_hash::FxHashMap;

use crate::analysis::{ConstantTable, take_tables};
use crate::ext::*;
use crate::ir::{LoopKind, PrimFunc, Rewriter, Stmt, StmtKind, Substitution};

/// Unrolling may make constants of all the reads of a table with up to so many entries.
const UNROLLED: usize = 64;

/// The tables that one caller has taken over.
#[derive(Default)]
pub(super) struct Tables {
    taken: Vec<ConstantTable>,
    /// Each helper so far, as it reads them.
    helpers: FxHashMap<String, PrimFunc>,
}

impl Tables {
    /// None if `caller` has GPU threads, between which its start is not shared.
    pub fn of(caller: &PrimFunc) -> Option<Self> {
        let is_bound =
            |stmt: &Stmt| (stmt.as_loop()).is_some_and(|it| matches!(it.kind, LoopKind::Bound(_)));
        (!caller.body.any(is_bound)).then(Self::default)
    }

    /// `helper`, reading the caller's tables in place of its own.
    pub fn take_from(&mut self, helper: &PrimFunc) -> PrimFunc {
        if let Some(known) = self.helpers.get(&helper.name) {
            return known.clone();
        }
        let stays_a_table = |it: &ConstantTable| it.is_looked_up || it.entries.len() > UNROLLED;
        let (body, tables) = take_tables(&helper.body, stays_a_table);
        let mut moved = Substitution::new();
        for mut table in tables {
            let own = table.buffer.clone();
            let is_same =
                |it: &&ConstantTable| it.buffer.shape == own.shape && it.entries == table.entries;
            if let Some(same) = self.taken.iter().find(is_same) {
                moved.set_buffer(&own, same.buffer.clone());
                continue;
            }
            table.buffer = own.with(|_| {});
            moved.set_buffer(&own, table.buffer.clone());
            table.making = table.making.iter().map(|it| moved.stmt(it)).collect();
            self.taken.push(table);
        }
        let reader = helper.with_body(moved.stmt(&body));
        self.helpers.insert(helper.name.clone(), reader.clone());
        reader
    }

    /// The caller's `body`, with the tables after its preconditions.
    pub fn before(self, body: &Stmt) -> Stmt {
        if self.taken.is_empty() {
            return body.clone();
        }
        if let Some(root) = body.as_block().filter(|block| block.is_bare_root()) {
            let inner = self.before(&root.body);
            return root.with(|root| root.body = inner).into();
        }
        let is_check = |stmt: &&Stmt| {
            matches!(stmt.kind(), StmtKind::Assert(check) if !check.cond.reads_memory()
                && !check.values.iter().any(|value| value.reads_memory()))
        };
        let stmts = body.as_slice();
        let (checks, rest) = stmts.split_at(stmts.iter().take_while(is_check).count());
        let making = self.taken.iter().flat_map(|table| &table.making);
        Stmt::seq(checks.iter().chain(making).chain(rest).cloned())
    }
}
