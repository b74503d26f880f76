//! Looking up blocks and loops.

use super::prelude::*;
use crate::ext::*;

primitive! {
    /// The block called `name`. A `compute` makes a block named after its buffer.
    ///
    /// Exactly one block of the function must have the name. Most primitives take the name too.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let doubled = s.get_block("t")?;
    /// assert_eq!(s.block_of(doubled)?.name, "t");
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_block(name: &str => attr(Plain)) -> BlockRef;
    static GET_BLOCK = ("GetSBlock", get_block).query().names_function().python("get_sblock");
}

fn get_block(step: &mut Step, name: String) -> Result<BlockId> {
    let mut blocks = Vec::new();
    step.func.body.visit(|stmt| blocks.extend(stmt.as_block()));
    let called = |name: &str| Vec::from_iter(blocks.iter().filter(|block| block.name == name));
    let mut named = called(&name);
    if named.is_empty() {
        // TVM calls `rfactor`'s buffer `C.rf`, and its traces name later blocks after that.
        named = called(&name.replace(".rf", "_rf"));
    }
    let help = match (&named[..], &blocks[..]) {
        ([only], _) => return Ok(only.id),
        ([], []) => "the function has only plain loops: use `wrap_in_blocks` first".to_owned(),
        ([], _) => {
            let names: Vec<_> = blocks
                .iter()
                .map(|block| format!("`{}`", block.name))
                .collect();
            format!("the blocks are {}", names.join(", "))
        }
        _ => "tell them apart with `get_child_blocks`".to_owned(),
    };
    Err(refuse(
        format!("{} blocks are called `{name}`", named.len()),
        help,
    ))
}

primitive! {
    /// The loops around `block`, outermost first, up to the block that encloses it.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(a: &Buffer<f32, N, N>, b: &Buffer<f32, N, N>, c: &mut Buffer<f32, N, N>) {
    ///         c.compute(|i, j| (0..N).map(|k| a[[i, k]] * b[[k, j]]).sum());
    ///     }",
    /// )?);
    /// let [i, j, k] = s.get_loops("c")?;
    /// let loops: Vec<_> = s.get_loops("c")?;
    /// assert_eq!(s.loop_of(loops[2])?.var, s.loop_of(k)?.var);
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_loops<R: Handles<LoopRef>>(block: impl IntoBlock => input(Target)) -> R;
    static GET_LOOPS = ("GetLoops", get_loops).query().many();
}

fn get_loops(_: &mut Step, block: BlockSite) -> Result<Vec<Var>> {
    Ok(block
        .loop_ranges()
        .into_iter()
        .map(|(var, _)| var)
        .collect())
}

primitive! {
    /// The function's `for` loop at `position`, counting from 0 in the order of the text. It need hold no block.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &mut Buffer<f32, N, N>) { for i in 0..N { for j in 0..i { x[[i, j]] = 0.0; } } }",
    /// )?);
    /// let j = s.get_loop(1)?;
    /// assert_eq!(s.loop_of(j)?.var.name(), "j");
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_loop(position: usize => attr(Plain)) -> LoopRef;
    static GET_LOOP = ("GetLoop", get_loop).query().names_function();
}

fn get_loop(step: &mut Step, position: usize) -> Result<Var> {
    let mut loops = Vec::new();
    step.func.body.visit(|stmt| loops.extend(stmt.as_loop()));
    let found = loops.get(position).map(|found| found.var.clone());
    found.ok_or_else(|| {
        refuse(
            format!("the function has {} loops", loops.len()),
            "count them from 0",
        )
    })
}

primitive! {
    /// The outermost blocks in the body of a block or a loop, in order. Those of `"root"` are the stages.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [first, second] = s.get_child_blocks("root")?;
    /// assert_eq!(s.block_of(second)?.name, "y");
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_child_blocks<R: Handles<BlockRef>>(block_or_loop: impl IntoNode => input(Positional)) -> R;
    static GET_CHILD_BLOCKS = ("GetChildBlocks", get_child_blocks).query().many();
}

fn get_child_blocks(_: &mut Step, parent: Site) -> Result<Vec<BlockId>> {
    let init = parent.stmt.as_block().and_then(|block| block.init.as_ref());
    let mut children = parent.child_blocks();
    children.retain(|child| !init.is_some_and(|init| child.path().any(|stmt| stmt.same(init))));
    Ok(ids(&children))
}

primitive! {
    /// The earlier blocks of the same scope that write what `block` reads or writes, going by the
    /// regions that they declare.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [producer] = s.get_producers("y")?;
    /// assert_eq!(s.block_of(producer)?.name, "t");
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_producers<R: Handles<BlockRef>>(block: impl IntoBlock => input(Target)) -> R;
    static GET_PRODUCERS = ("GetProducers", get_producers).query().many();
}

fn get_producers(_: &mut Step, block: BlockSite) -> Result<Vec<BlockId>> {
    let siblings = siblings(&block);
    let earlier = || siblings.iter().take_while(|sibling| !sibling.is(&block));
    let mut producers = Vec::new();
    for buffer in declared(block.node()) {
        for sibling in earlier().map(BlockSite::node) {
            if declares_write(sibling, buffer) && !producers.contains(&sibling.id) {
                producers.push(sibling.id);
            }
        }
    }
    Ok(producers)
}

primitive! {
    /// The later blocks of the same scope that read or write what `block` writes, going by the
    /// regions that they declare.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [consumer] = s.get_consumers("t")?;
    /// assert_eq!(s.block_of(consumer)?.name, "y");
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_consumers<R: Handles<BlockRef>>(block: impl IntoBlock => input(Target)) -> R;
    static GET_CONSUMERS = ("GetConsumers", get_consumers).query().many();
}

fn get_consumers(_: &mut Step, block: BlockSite) -> Result<Vec<BlockId>> {
    Ok(ids(&consumers(&block)))
}

pub(super) fn consumers(block: &BlockSite) -> Vec<BlockSite> {
    let later = siblings(block)
        .into_iter()
        .skip_while(|sibling| !sibling.is(block))
        .skip(1);
    later
        .filter(|sibling| {
            declared(sibling.node()).any(|buffer| declares_write(block.node(), buffer))
        })
        .collect()
}

primitive! {
    /// The child blocks of `block` that declare a write to a buffer which `block` does not allocate.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [output] = s.get_output_blocks("root")?;
    /// assert_eq!(s.block_of(output)?.name, "y");
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn get_output_blocks<R: Handles<BlockRef>>(block: impl IntoBlock => input(Target)) -> R;
    static GET_OUTPUT_BLOCKS = ("GetOutputBlocks", get_output_blocks).query().many();
}

fn get_output_blocks(step: &mut Step, scope: BlockSite) -> Result<Vec<BlockId>> {
    let escapes = |region: &Region| {
        let allocation = allocation_of(&step.func, &region.buffer);
        !allocation.is_some_and(|allocation| scope.is(&allocation) || scope.encloses(&allocation))
    };
    let mut children = scope.child_blocks();
    children.retain(|child| child.node().writes.iter().any(escapes));
    Ok(ids(&children))
}

fn siblings(block: &BlockSite) -> Vec<BlockSite> {
    block
        .scope()
        .map(|scope| scope.child_blocks())
        .unwrap_or_default()
}

fn declared(block: &Block) -> impl Iterator<Item = &Buffer> {
    block
        .reads
        .iter()
        .chain(&block.writes)
        .map(|region| &region.buffer)
}

fn declares_write(block: &Block, buffer: &Buffer) -> bool {
    block.writes.iter().any(|region| region.buffer == *buffer)
}

fn ids(blocks: &[BlockSite]) -> Vec<BlockId> {
    blocks.iter().map(|block| block.node().id).collect()
}
