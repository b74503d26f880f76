//! Annotations on loops and blocks, and the mark in a trace where post-processing starts.

use super::prelude::*;

primitive! {
    /// Attaches a hint to a loop or a block. As in TVM, a key that is already there keeps its value.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// s.annotate(i, "pragma_auto_unroll_max_step", 16)?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         #[attr(pragma_auto_unroll_max_step = 16)]
    ///         for i in 0..N {
    ///             'y: {
    ///                 let v_i = spatial(N, i);
    ///                 y[v_i] = x[v_i] * 2.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn annotate(
        block_or_loop: impl IntoNode => input(Target),
        ann_key: &str => attr(Plain),
        ann_val: impl IntoAnnotation => input(Annotation),
    );
    static ANNOTATE = ("Annotate", annotate);
}

fn annotate(step: &mut Step, target: Site, key: String, value: Attr) -> Result<()> {
    edit_attrs(step, &target, |attrs| _ = attrs.entry(key).or_insert(value));
    Ok(())
}

primitive! {
    /// Removes a hint, which must be there.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// s.annotate("y", "note", "hot")?;
    /// s.unannotate("y", "note")?;
    /// assert!(s.unannotate("y", "note").is_err());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn unannotate(block_or_loop: impl IntoNode => input(Target), ann_key: &str => attr(Plain));
    static UNANNOTATE = ("Unannotate", unannotate);
}

fn unannotate(step: &mut Step, target: Site, key: String) -> Result<()> {
    let removed = edit_attrs(step, &target, |attrs| attrs.remove(&key));
    removed.map(drop).ok_or_else(|| {
        refuse(
            format!("it has no annotation `{key}`"),
            "name a key that `annotate` has added",
        )
    })
}

fn edit_attrs<R>(step: &mut Step, target: &Site, edit: impl FnOnce(&mut Attrs) -> R) -> R {
    let mut kind = target.stmt.kind().clone();
    let result = match &mut kind {
        StmtKind::For(Loop { attrs, .. }) | StmtKind::Block(Block { attrs, .. }) => edit(attrs),
        _ => unreachable!("handles stand for loops and blocks"),
    };
    step.replace(target, kind.into());
    result
}

primitive! {
    /// Marks where post-processing starts: [`Trace::simplified`](crate::schedule::Trace::simplified)
    /// can drop what follows. It leaves the program alone.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// s.enter_postproc()?;
    /// s.annotate("y", "checked", true)?;
    /// assert!(s.trace().simplified(true).is_empty());
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn enter_postproc();
    static ENTER_POSTPROC = ("EnterPostproc", enter_postproc);
}

fn enter_postproc(_: &mut Step) -> Result<()> {
    Ok(())
}
