//! The legality checks, each on a program that must pass and on its neighbours that must not.

mod blocks;
mod order;
mod reductions;
mod regions;

use tir_core::analysis::Accesses;
use tir_core::ir::{Block, BlockId, Buffer, PrimFunc, Var};
use tir_core::syntax;

/// A function with the parameters that every test uses, and its accesses.
struct Subject {
    func: PrimFunc,
    accesses: Accesses,
}

#[track_caller]
fn subject(body: &str) -> Subject {
    let params = "a: &Buffer<f32, N, M>, at: &Buffer<i64, N>, shift: i64, x: &mut Buffer<f32, N>, y: &mut Buffer<f32, N, M>";
    let func = syntax::parse(&format!("pub fn f<N, M>({params}) {{ {body} }}"))
        .unwrap()
        .funcs
        .remove(0);
    Subject {
        accesses: Accesses::of(&func),
        func,
    }
}

impl Subject {
    fn var(&self, name: &str) -> Var {
        let mut found = None;
        self.func.body.visit(|stmt| {
            found = found.take().or(stmt
                .as_loop()
                .map(|inner| inner.var.clone())
                .filter(|var| var.name() == name))
        });
        found.unwrap()
    }

    fn node(&self, name: &str) -> &Block {
        let mut found = None;
        self.func
            .body
            .visit(|stmt| found = found.or(stmt.as_block().filter(|block| block.name == name)));
        found.unwrap()
    }

    fn block(&self, name: &str) -> BlockId {
        self.node(name).id
    }

    fn buffer(&self, name: &str) -> Buffer {
        self.accesses
            .iter()
            .find(|access| access.buffer.name == name)
            .unwrap()
            .buffer
            .clone()
    }
}

/// Checks that `test` holds of each body in `good`, and of none in `bad`.
#[track_caller]
fn separates(test: impl Fn(&Subject) -> bool, good: &[&str], bad: &[&str]) {
    good.iter()
        .for_each(|body| assert!(test(&subject(body)), "refused: {body}"));
    bad.iter()
        .for_each(|body| assert!(!test(&subject(body)), "accepted: {body}"));
}
