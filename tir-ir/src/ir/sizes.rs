//! Sizes from shapes and shapes from sizes, for a caller that has yet to make some of its arrays.

use super::{
    ArrayShapes, Buffer, Expr, Number, Param, PrimFunc, Signature, Stmt, Var, evaluate_index,
};
use crate::{Result, ensure, error};

impl PrimFunc {
    /// The variables in the shapes of its buffers that a part of a call decides, with their values.
    ///
    /// That part is the `shapes` of some arrays and the `values` of some sizes and integer parameters, each
    /// by name. It is checked as a call is.
    ///
    /// ```
    /// # use tir_ir as tir;
    /// let module = tir::syntax::parse("fn f<N>(x: &Buffer<f32, {N + 2}>, y: &mut Buffer<f32, N, 3>) {}")?;
    /// let func = module.entry()?;
    /// let sizes = func.infer_sizes(&[("x", &[10])], &[])?;
    /// assert_eq!(func.buffers().last().unwrap().shape_for(&sizes)?, [8, 3]);
    /// # Ok::<(), tir::Error>(())
    /// ```
    pub fn infer_sizes(
        &self,
        shapes: &[(&str, &[usize])],
        values: &[(&str, i64)],
    ) -> Result<Vec<(Var, i64)>> {
        let mut params = Vec::new();
        for (name, shape) in shapes {
            let buffer = self.buffers().find(|buffer| buffer.name == *name);
            let buffer =
                buffer.ok_or_else(|| error!(Argument, "`{}` has no buffer `{name}`", self.name))?;
            let (rank, given) = (buffer.rank(), shape.len());
            ensure!(
                rank == given,
                Argument,
                "`{name}` has {rank} dimension(s), not {given}"
            );
            params.push(Param::input(Buffer::new(*name, buffer.elem, &buffer.shape)));
        }
        let dims = self.buffers().flat_map(|buffer| &buffer.shape);
        let mut vars: Vec<Var> = dims.flat_map(Expr::free_vars).collect();
        vars.sort();
        vars.dedup();
        let mut named = values.to_vec();
        named.retain(|(name, _)| vars.iter().any(|var| var.name() == *name));
        vars.retain(|var| {
            let mut dims = params
                .iter()
                .filter_map(Param::as_buffer)
                .flat_map(|it| &it.shape);
            named.iter().any(|(name, _)| *name == var.name()) || dims.any(|dim| dim.uses_var(var))
        });

        // A function of just the given arrays, whose call would bind the same sizes.
        let mut partial = Self::new(&self.name, params, Stmt::empty());
        partial.sizes = vars;
        let signature = Signature::new(&partial);
        let mut slots = vec![0; signature.slots()];
        signature.bind(&mut slots, &DenseShapes(shapes), &named)?;
        Ok(partial
            .sizes
            .into_iter()
            .zip(slots.split_off(shapes.len()))
            .collect())
    }
}

impl Buffer {
    /// Its shape, given a value for each variable in it, as from [`PrimFunc::infer_sizes`].
    pub fn shape_for(&self, sizes: &[(Var, i64)]) -> Result<Vec<usize>> {
        let size = |var: &Var| {
            let (_, size) = sizes.iter().find(|(other, _)| other == var)?;
            Some(Number::from_int((*size).into(), var.dtype().scalar))
        };
        let length = |dim: &Expr| {
            let value = evaluate_index(dim, &size)?;
            usize::try_from(value)
                .map_err(|_| error!(Argument, "its dimension `{dim}` would be {value}"))
        };
        self.shape.iter().map(length).collect()
    }
}

struct DenseShapes<'a>(&'a [(&'a str, &'a [usize])]);

impl ArrayShapes for DenseShapes<'_> {
    fn dim(&self, param: usize, axis: usize) -> i64 {
        self.0[param].1[axis].try_into().unwrap_or(i64::MAX)
    }

    fn stride(&self, param: usize, axis: usize) -> i64 {
        let inner = axis + 1..self.0[param].1.len();
        inner.fold(1, |all, axis| self.dim(param, axis).saturating_mul(all))
    }
}
