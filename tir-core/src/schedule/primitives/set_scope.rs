//! Choosing where a temporary lives.

use super::prelude::*;

primitive! {
    /// Moves the buffer that `block` writes at `buffer_index` to a storage scope: `"global"`,
    /// `"shared"`, `"shared.dyn"`, `"warp"` or `"local"`. Views of it follow, and the name gains the scope.
    ///
    /// The buffer must be a temporary.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// s.set_scope("t", 0, "local")?;
    ///
    /// let after = parse(
    ///     r#"fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         #[scope("local")]
    ///         let mut t_local = alloc::<f32>([N]);
    ///         for i in 0..N {
    ///             't: {
    ///                 let v_i = spatial(N, i);
    ///                 t_local[v_i] = x[v_i] * 2.0;
    ///             }
    ///         }
    ///         for i in 0..N {
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = t_local[v_i] + 1.0;
    ///             }
    ///         }
    ///     }"#,
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn set_scope(
        block: impl IntoBlock => input(Target),
        buffer_index: usize => attr(Plain),
        storage_scope: &str => attr(Plain),
    );
    static SET_SCOPE = ("SetScope", set_scope).attempt("set the scope of what {} writes");
}

fn set_scope(step: &mut Step, block: BlockSite, index: usize, scope: Scope) -> Result<()> {
    let old = &block.region(BufferIndex::Write(index))?.buffer;
    if old.scope == scope {
        return Ok(());
    }
    if allocation_of(&step.func, old).is_none() {
        let is_output = step.func.buffers().any(|param| param == old);
        let what = if is_output {
            "an output of the function"
        } else {
            "a view of another buffer"
        };
        return Err(refuse(
            format!("`{}` is {what}, not a temporary", old.name),
            "use `cache_write` to compute it in a temporary first",
        ));
    }
    let is_handle = |stmt: &Stmt| matches!(stmt.kind(), StmtKind::Let(var, value) if var.dtype().scalar == Scalar::Handle && value.uses_buffer(old));
    ensure!(
        !step.func.body.any(is_handle),
        Schedule,
        "a variable holds a handle to `{}`",
        old.name
    );
    let new = old.with(|info| (info.name, info.scope) = (format!("{}_{scope}", old.name), scope));
    step.func.body = swap_buffer(&step.func.body, old, &new);
    Ok(())
}
