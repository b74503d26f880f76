//! Maps from the indices of one layout to those of another.
//!
//! ```text
//! i -> (i / 4, i % 4), for i in 0..10   =>   shape [3, 4], inverse 4 * a + b, gaps where that is 10 or more
//! ```

use easy_ext::ext;

use super::{Analyzer, Interval};
use crate::ext::*;
use crate::ir::{BinaryOp, Expr, ExprKind, Range, Rewriter, Substitution, Var};
use crate::{Result, ensure, error};

/// A function from indices to indices, such as `(i, j) -> (i / 4, j, i % 4)`.
///
/// `index_map!` writes one of a fixed rank.
///
/// ```
/// # mod tir { pub use tir_ir::{*, arith as schedule}; }
/// use tir::ir::Var;
/// use tir::schedule::IndexMap;
///
/// let reversed = IndexMap::from_fn(2, |indices| indices.iter().rev().cloned().collect());
/// let (i, j) = (Var::index("i").expr(), Var::index("j").expr());
/// assert_eq!(reversed.apply(&[i.clone(), j.clone()]), [j, i]);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct IndexMap {
    /// The old indices.
    pub params: Vec<Var>,
    /// The new ones, in terms of them.
    pub results: Vec<Expr>,
}

impl IndexMap {
    /// The map from `params` to `results`.
    pub fn new(params: Vec<Var>, results: Vec<Expr>) -> Self {
        Self { params, results }
    }

    /// The map that `function` computes on `rank` indices.
    pub fn from_fn(rank: usize, function: impl FnOnce(&[Expr]) -> Vec<Expr>) -> Self {
        let params: Vec<Var> = (0..rank).map(|dim| Var::index(format!("i{dim}"))).collect();
        let results = function(&params.iter().map(Var::expr).collect::<Vec<_>>());
        Self { params, results }
    }

    /// The new indices for `indices`, not simplified.
    pub fn apply(&self, indices: &[Expr]) -> Vec<Expr> {
        self.params
            .iter()
            .cloned()
            .zip(indices.iter().cloned())
            .collect::<Substitution>()
            .exprs(&self.results)
    }

    fn over(&self, ranges: &[Range]) -> Result<Vec<(Var, Range)>> {
        let (rank, given) = (self.params.len(), ranges.len());
        ensure!(
            rank == given,
            Schedule,
            "the index map takes {rank} indices, but there are {given}"
        );
        Ok(self
            .params
            .iter()
            .cloned()
            .zip(ranges.iter().cloned())
            .collect())
    }
}

/// What only the compiler needs of [`IndexMap`].
#[ext(IndexMapExt)]
pub impl IndexMap
where
    Self: Sized,
{
    /// The least box that holds the image of `ranges`, with each remainder given its whole period.
    fn map_ranges(&self, ranges: &[Range], analyzer: &Analyzer) -> Result<Vec<Range>> {
        let vars = self.over(ranges)?;
        let image = |(dim, result): (usize, &Expr)| {
            let period = match result.kind() {
                ExprKind::Binary(BinaryOp::FloorMod, _, period) => {
                    period.as_int().filter(|&period| period > 0)
                }
                _ => None,
            };
            let interval = match period {
                Some(period) if ranges.iter().all(|range| range.min.as_int() == Some(0)) => {
                    Interval::of(&Range::up_to(result.like(period)))
                }
                _ => analyzer.bounds_over(result, &vars),
            };
            analyzer
                .range_of(&interval)
                .ok_or_else(|| error!(Schedule, "result {dim} of the index map has no bounds"))
        };
        self.results.iter().enumerate().map(image).collect()
    }

    /// The shape that holds the image of `shape`. Refused when an index may be negative.
    fn map_shape(&self, shape: &[Expr], analyzer: &Analyzer) -> Result<Vec<Expr>> {
        let ranges: Vec<Range> = shape.iter().map(Range::up_to).collect();
        let inner = analyzer.with_ranges(&self.over(&ranges)?);
        let extent = |(dim, range): (usize, &Range)| {
            ensure!(
                inner.can_prove_le(&0.into(), &range.min),
                Schedule,
                "result {dim} of the index map may be negative"
            );
            Ok(analyzer.simplify_index(&range.end()))
        };
        self.map_ranges(&ranges, analyzer)?
            .iter()
            .enumerate()
            .map(extent)
            .collect()
    }

    /// The map back from the image of `ranges`, and, unless that image fills `map_ranges`, a
    /// condition on its parameters that holds at the points left over. Refused unless one-to-one.
    fn inverse(&self, ranges: &[Range], analyzer: &Analyzer) -> Result<(IndexMap, Option<Expr>)> {
        let vars = self.over(ranges)?;
        let axis = |(dim, result): (usize, &Expr)| {
            Var::index(format!("axis{dim}")).retyped(result.dtype())
        };
        let params: Vec<Var> = self.results.iter().enumerate().map(axis).collect();
        let point: Vec<Expr> = params.iter().map(Var::expr).collect();
        let results = analyzer.inverse(&self.results, &vars, &point);
        let results =
            results.ok_or_else(|| error!(Schedule, "the index map cannot be proved one-to-one"))?;
        let image: Vec<_> = params
            .iter()
            .cloned()
            .zip(self.map_ranges(ranges, analyzer)?)
            .collect();
        let inner = analyzer.with_ranges(&image);
        let results: Vec<Expr> = results
            .iter()
            .map(|result| inner.simplify_index(result))
            .collect();
        // A point is a gap if the inverse leads out of the ranges, or to an index that the map sends
        // elsewhere.
        let outside = results
            .iter()
            .zip(ranges)
            .flat_map(|(result, range)| [result.lt(&range.min), range.end().le(result)]);
        let skipped = self
            .apply(&results)
            .into_iter()
            .zip(&point)
            .map(|(again, point)| again.not_equals(point));
        let padding = outside
            .chain(skipped)
            .reduce(|a, b| a.or(b))
            .map(|padding| inner.simplify(&padding));
        Ok((
            IndexMap { params, results },
            padding.filter(|padding| padding.as_bool() != Some(false)),
        ))
    }
}
