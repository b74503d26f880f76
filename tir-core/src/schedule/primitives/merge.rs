//! Merging neighbouring loop nests into one.
//!
//! One level is merged at a time. A later nest's iteration then overtakes the earlier nest's following
//! ones, which `check_fusable` allows. Each loop must also commute with the statements that it passes
//! on the way.

use super::prelude::*;
use super::split::check_replaceable;
use crate::ext::*;

primitive! {
    /// Runs the bodies of several loops in one serial loop, in the order that they had.
    ///
    /// The loops around each, up to what holds them all, are merged too: they must be directly
    /// nested and have equal bounds. No iteration may need what a later one of an earlier nest does.
    ///
    /// ```
    /// # use tir_core::{ir::structural_equal, schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let [first] = s.get_loops("t")?;
    /// let [second] = s.get_loops("y")?;
    /// let both = s.merge([first, second])?;
    ///
    /// let after = parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let mut t = alloc::<f32>([N]);
    ///         for i_m in 0..N {
    ///             't: {
    ///                 let v_i = spatial(N, i_m);
    ///                 t[v_i] = x[v_i] * 2.0;
    ///             }
    ///             'y: {
    ///                 let v_i = spatial(N, i_m);
    ///                 y[v_i] = t[v_i] + 1.0;
    ///             }
    ///         }
    ///     }",
    /// )?;
    /// structural_equal(s.module(), &after)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn merge(loops: impl List<LoopRef> => input(Loops)) -> LoopRef;
    static MERGE = ("Merge", merge);
}

fn merge(step: &mut Step, sites: Vec<LoopSite>) -> Result<Var> {
    if let [first, others @ ..] = &sites[..]
        && others.iter().all(|other| other.is(first))
    {
        return Ok(first.node().var.clone());
    }
    let (mut sequence, nests) = nests(step, &sites)?;
    let mut merged = Vec::new();
    for level in 0..nests[0].len() {
        let vars: Vec<&Var> = nests.iter().map(|nest| &nest[level]).collect();
        let site = merge_siblings(step, &sequence, &vars)?;
        sequence = site.child(&site.node().body);
        merged.push(site.node().var.clone());
    }
    step.check_marked_loops(&*step.find_loop(&merged[0])?)?;
    Ok(merged.swap_remove(merged.len() - 1))
}

/// The sequence that holds the loops, and the variables of the nest down to each, in its order.
fn nests(step: &Step, sites: &[LoopSite]) -> Result<(Site, Vec<Vec<Var>>)> {
    let apart = || {
        refuse(
            "they are not separate nests of one sequence",
            "pass two or more loops, one from each nest",
        )
    };
    let [first, others @ ..] = sites else {
        return Err(apart());
    };
    let shared = others.iter().map(|other| first.common_ancestor(other));
    let sequence = shared.min_by_key(Site::depth).ok_or_else(apart)?;
    let mut sites: Vec<&LoopSite> = sites.iter().collect();
    sites.sort_by_key(|site| sequence.position_of(site));
    let distinct = sites
        .windows(2)
        .all(|pair| sequence.position_of(pair[0]) != sequence.position_of(pair[1]));
    if !distinct || !matches!(sequence.stmt.kind(), StmtKind::Seq(_)) {
        return Err(apart());
    }
    let analyzer = sequence.analyzer(&step.func);
    let mut nests: Vec<Vec<&Loop>> = Vec::new();
    for site in sites {
        let nest: Option<Vec<&Loop>> = site
            .path()
            .skip(sequence.depth() + 1)
            .map(Stmt::as_loop)
            .collect();
        let nest = nest.ok_or_else(|| {
            refuse(
                format!("the loops around {} hold other statements too", **site),
                "merge the outer loops first",
            )
        })?;
        nest.iter().try_for_each(|old| check_replaceable(old))?;
        check_same_bounds(nests.first().unwrap_or(&nest), &nest, &analyzer)?;
        nests.push(nest);
    }
    let vars = |nest: &Vec<&Loop>| nest.iter().map(|old| old.var.clone()).collect();
    Ok((sequence.clone(), nests.iter().map(vars).collect()))
}

fn check_same_bounds(first: &[&Loop], other: &[&Loop], analyzer: &Analyzer) -> Result<()> {
    let mut renaming: Substitution = other
        .iter()
        .zip(first)
        .map(|(b, a)| (b.var.clone(), a.var.expr()))
        .collect();
    let same = first.len() == other.len()
        && first.iter().zip(other).all(|(a, b)| {
            let b = renaming.range(&b.range);
            analyzer.can_prove_equal(&a.range.min, &b.min)
                && analyzer.can_prove_equal(&a.range.extent, &b.extent)
        });
    if same {
        return Ok(());
    }
    let bounds = |nest: &[&Loop]| {
        let ranges: Vec<_> = nest
            .iter()
            .map(|l| format!("{}..{}", l.range.min, l.range.end()))
            .collect();
        ranges.join(", ")
    };
    Err(refuse(
        format!(
            "one nest runs over {} and another over {}",
            bounds(first),
            bounds(other)
        ),
        "`split` or `fuse` them to the same bounds, or use `compute_at`",
    ))
}

/// Merges loops that are statements of `sequence`, at the place of the last one, or else the first.
fn merge_siblings(step: &mut Step, sequence: &Site, vars: &[&Var]) -> Result<LoopSite> {
    let stmts = sequence.stmt.as_slice();
    let is_merged = |stmt: &Stmt| stmt.as_loop().is_some_and(|old| vars.contains(&&old.var));
    let positions: Vec<usize> = (0..stmts.len())
        .filter(|&at| is_merged(&stmts[at]))
        .collect();
    let (first, last) = (positions[0], positions[positions.len() - 1]);
    ensure!(
        !stmts[first..=last].iter().any(holds_return),
        Schedule,
        "a `return` lies in the way"
    );

    let (accesses, names) = accesses_by_statement(&step.func, &sequence.stmt);
    for (position, earlier) in vars.iter().enumerate() {
        for later in &vars[position + 1..] {
            accesses
                .check_fusable(earlier, later)
                .or_help("use `compute_at`, which computes what is needed first")?;
        }
    }
    let check_gathered_at = |place: usize| {
        positions.iter().try_for_each(|&position| {
            (position.min(place)..position.max(place))
                .filter(|passed| !positions.contains(passed))
                .try_for_each(|passed| {
                    accesses
                        .check_independent(names[position].into(), names[passed].into())
                        .or_help("merge the nests in between too")
                })
        })
    };
    let place = match check_gathered_at(last) {
        Ok(()) => last,
        Err(error) => check_gathered_at(first)
            .map(|()| first)
            .map_err(|_| error)?,
    };

    let loops: Vec<&Loop> = positions
        .iter()
        .filter_map(|&at| stmts[at].as_loop())
        .collect();
    let var = loops[0].var.renamed(format!("{}_m", loops[0].var));
    let bodies = loops.iter().map(|old| {
        old.body
            .substitute(&old.var, var.expr().cast(old.var.dtype().scalar))
    });
    let merged = Stmt::serial(var.clone(), loops[0].range.clone(), Stmt::seq(bodies));
    let kept = stmts
        .iter()
        .enumerate()
        .filter(|&(at, stmt)| at == place || !is_merged(stmt));
    step.replace(
        sequence,
        Stmt::seq(kept.map(|(at, stmt)| if at == place { &merged } else { stmt }.clone())),
    );
    let site = step.find_loop(&var)?;
    check_declarations_reach(&step.func, &site)?;
    Ok(site)
}

/// The function's accesses, with each statement of `sequence` in a block of its own. The blocks name all
/// that the statements do, a loop's bounds included, as seen through the views around them.
fn accesses_by_statement(func: &PrimFunc, sequence: &Stmt) -> (Accesses, Vec<BlockId>) {
    let blocks: Vec<Block> = (sequence.as_slice().iter())
        .map(|stmt| Block::new("statement", stmt.clone()))
        .collect();
    let names = blocks.iter().map(|block| block.id).collect();
    let wrapped = Stmt::seq(blocks.into_iter().map(Stmt::from));
    let body = (func.body).replace(&mut |stmt| stmt.same(sequence).then(|| wrapped.clone()));
    (Accesses::of(&func.with_body(body)), names)
}
