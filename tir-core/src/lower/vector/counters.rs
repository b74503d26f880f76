//! Keeps a scalar beside a counter on which the running lanes agree, so that it indexes without gathers.
//!
//! ```text
//! let mut k = 0; while k < n && x[i] > edge[k] { k += 1; }
//! ```
//!
//! Each lane needs its own `k` afterwards, but all that are still in the loop have the same one. They agree
//! after a store of one value, and until another store that some of them may not make.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ext::*;
use crate::ir::{Buffer, Expr, Scope, Stmt, StmtKind};

#[derive(Default)]
pub(super) struct Counters {
    scalars: FxHashMap<Buffer, Buffer>,
    /// Those whose scalar holds the value of every running lane.
    pub agreed: FxHashSet<Buffer>,
}

impl Counters {
    /// The single integers that `body` declares, and changes in a `while`.
    pub fn of(body: &Stmt) -> Self {
        let mut scalars = FxHashMap::default();
        body.visit(|stmt| {
            if matches!(stmt.kind(), StmtKind::While(..)) {
                let is_counter =
                    |it: &&Buffer| it.elem.is_int() && it.const_shape() == Some(vec![1]);
                scalars.extend(stored(stmt).into_iter().filter(is_counter).map(|it| {
                    let scalar = Buffer::scratch(&it.name, it.elem, [1]);
                    (it.clone(), scalar.with(|info| info.scope = Scope::Local))
                }));
            }
        });
        if !scalars.is_empty() {
            let own = body.allocated_buffers();
            scalars.retain(|counter, _| own.contains(counter));
        }
        Self {
            scalars,
            agreed: FxHashSet::default(),
        }
    }

    /// What goes with the allocation of `buffer`.
    pub fn allocate(&self, buffer: &Buffer) -> Option<Stmt> {
        Some(StmtKind::Alloc(self.scalars.get(buffer)?.clone()).into())
    }

    pub fn load(&self, buffer: &Buffer) -> Option<Expr> {
        (self.agreed.contains(buffer)).then(|| self.scalars[buffer].load([0]))
    }

    /// What follows a store of `value` by the running lanes.
    pub fn store(&mut self, buffer: &Buffer, value: &Expr) -> Option<Stmt> {
        let scalar = self.scalars.get(buffer)?;
        if value.lanes() > 1 {
            self.agreed.remove(buffer);
            return None;
        }
        self.agreed.insert(buffer.clone());
        Some(scalar.store([0], value.clone()))
    }

    /// Gives up those that `stmt` stores to, and returns them.
    pub fn forget(&mut self, stmt: &Stmt) -> Vec<Buffer> {
        if self.agreed.is_empty() {
            return Vec::new();
        }
        let stored = stored(stmt).into_iter();
        stored.filter_map(|it| self.agreed.take(it)).collect()
    }
}

fn stored(stmt: &Stmt) -> Vec<&Buffer> {
    let mut buffers = Vec::new();
    stmt.visit(|it| buffers.extend(it.as_store().map(|store| &store.buffer)));
    buffers
}
