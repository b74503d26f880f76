//! Keeps a kernel's long tables beside its code, so that a call does not write them.
//!
//! ```text
//! fn f(i) { let mut t = alloc([256]); t[0] = …; t[255] = …; t[i] }   =>   fn f(i, t: &Buffer) { t[i] }
//! ```
//!
//! Each becomes a last parameter before lowering, and its slots are added to those of every call.

use std::sync::Arc;

use smallvec::SmallVec;
use tir_core::Result;
use tir_core::analysis::{CallGraph, ConstantTable, take_tables};
use tir_core::ir::{Buffer, Module, Param, Rewriter, Substitution};

use crate::abi::{Executable, MachineCode};
use crate::scratch::Line;

/// A table of up to so many entries is written about as fast as its slots are added, and may stay in registers.
const SHORT: usize = 64;

/// The tables of one kernel.
pub(crate) struct Tables {
    memory: Vec<Vec<Line>>,
    strides: Vec<u64>,
    /// How many parameters come before them.
    params: usize,
    /// How many slots a call gives.
    pub given: usize,
}

impl Tables {
    /// The `slots` of a call, with those of the tables where lowering has put them.
    #[inline]
    pub fn among(&self, slots: &[u64]) -> SmallVec<[u64; 32]> {
        let address = |lines: &Vec<Line>| lines.as_ptr().expose_provenance() as u64;
        let (params, rest) = slots[..self.given].split_at(self.params);
        let mut all = SmallVec::from_slice(params);
        all.extend(self.memory.iter().map(address));
        all.extend_from_slice(rest);
        all.extend_from_slice(&self.strides);
        all
    }
}

/// What `compile` makes of `module`, with the long tables of `entry` filled once.
pub(crate) fn compile_with_tables(
    module: &Module,
    entry: &str,
    compile: impl FnOnce(&Module) -> Result<Box<dyn Executable>>,
) -> Result<Box<dyn Executable>> {
    let Some(at) = module.funcs.iter().position(|func| func.name == entry) else {
        return compile(module);
    };
    let (body, tables) = take_tables(&module.funcs[at].body, |it| it.entries.len() > SHORT);
    // The entry's own calls of itself would not pass them.
    let is_recursive = || {
        let graph = CallGraph::of(module);
        graph.reachable(graph.callees[at].clone())[at]
    };
    if tables.is_empty() || is_recursive() {
        return compile(module);
    }
    // Its other callers would not pass them either, but it reaches none of those.
    let mut reached = CallGraph::of(module).reachable(vec![at]).into_iter();
    let mut module = module.clone();
    let (func, mut passed) = (&mut module.funcs[at], Substitution::new());
    let params = func.params.len();
    let given = params + func.sizes.len() + func.buffers().map(Buffer::rank).sum::<usize>();
    for ConstantTable { buffer, .. } in &tables {
        let input = Buffer::new(&*buffer.name, buffer.elem, &buffer.shape);
        passed.set_buffer(buffer, input.clone());
        func.params.push(Param::input(input));
    }
    func.body = passed.stmt(&body);
    module.funcs.retain(|_| reached.next() == Some(true));
    Ok(Box::new(WithTables {
        code: compile(&module)?,
        tables: Arc::new(Tables {
            memory: tables.iter().map(in_memory).collect(),
            strides: tables.iter().flat_map(strides).collect(),
            params,
            given,
        }),
    }))
}

fn strides(table: &ConstantTable) -> impl Iterator<Item = u64> {
    let shape = table.buffer.const_shape().unwrap_or_default();
    (1..=shape.len()).map(move |inner| shape[inner..].iter().product::<i64>().cast_unsigned())
}

fn in_memory(table: &ConstantTable) -> Vec<Line> {
    let size = table.buffer.elem.bytes();
    let mut lines = vec![Line::ZERO; (size * table.entries.len()).div_ceil(size_of::<Line>())];
    let places = bytemuck::cast_slice_mut::<_, u8>(&mut lines).chunks_exact_mut(size);
    for (place, entry) in places.zip(&table.entries) {
        place.copy_from_slice(&entry.to_bits().to_le_bytes()[..size]);
    }
    lines
}

struct WithTables {
    code: Box<dyn Executable>,
    tables: Arc<Tables>,
}

impl Executable for WithTables {
    unsafe fn run(&self, slots: &[u64], threads: usize) -> Result<u64> {
        // SAFETY: the caller vouches for its slots. Each of the others is a table of the length that the
        // code declares, which it only reads.
        unsafe { self.code.run(&self.tables.among(slots), threads) }
    }

    fn machine_code(&self) -> Option<MachineCode> {
        Some(self.code.machine_code()?.with_tables(self.tables.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Target;

    /// How many parameters and stores the entry has when it is lowered.
    fn left_of(entries: usize, end: &str) -> (usize, usize) {
        let table = Vec::from_iter(0..entries);
        let text = format!("fn f(i: usize) -> i64 {{ let t = {table:?}; {end} }}");
        let (module, mut left) = (tir_core::syntax::parse(&text).unwrap(), (0, 0));
        let compile = |module: &Module| {
            let func = module.func("f")?;
            left.0 = func.params.len();
            (func.body).visit(|stmt| left.1 += usize::from(stmt.as_store().is_some()));
            Target::host().compile(&Target::host().lower(module, "f", &[])?)
        };
        let code = compile_with_tables(&module, "f", compile).unwrap();
        // SAFETY: it takes one number.
        assert_eq!(unsafe { code.run(&[7], 1) }, Ok(7));
        left
    }

    #[test]
    fn a_call_writes_no_long_table() {
        assert_eq!(left_of(SHORT + 1, "t[i]"), (2, 0));
        assert_eq!(left_of(SHORT, "t[i]"), (1, SHORT));
        let recursive = "if i == 0 { 0 } else { t[1] + f(i - 1) }";
        assert_eq!(left_of(SHORT + 1, recursive), (1, SHORT + 1));
    }
}
