//! Random choices, which a trace records as decisions and a tuner varies.

use super::compute_at::compute_at;
use super::prelude::*;
use super::query::consumers;
use crate::schedule::ValueRef;
use crate::schedule::decode::Location;
use crate::schedule::handle::Referent;

primitive! {
    /// Draws one of `candidates`, with chances in proportion to `probs`.
    ///
    /// The lists must be equally long, and the chances not negative and not all zero.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         y.compute(|i| x[i] * 2.0);
    ///     }",
    /// )?);
    /// let [i] = s.get_loops("y")?;
    /// let width = s.sample_categorical([8, 16], [0.5, 0.5])?;
    /// s.split(i, [None, Some(width)])?;
    /// assert!(matches!(s.value(width)?, Some(8 | 16)));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn sample_categorical(
        candidates: impl List<i64> => attr(Plain),
        probs: impl List<f64> => attr(Plain),
    ) -> ValueRef;
    /// [`sample_categorical`](Self::sample_categorical), choosing the candidate at a given position.
    pub fn sample_categorical_with(.., decision: usize = () => decision(Plain));
    static SAMPLE_CATEGORICAL = ("SampleCategorical", sample_categorical).query();
}

fn sample_categorical(
    step: &mut Step,
    candidates: Vec<i64>,
    probs: Vec<f64>,
    decision: Option<usize>,
) -> Result<i64> {
    let total: f64 = probs.iter().sum();
    if candidates.len() != probs.len()
        || probs.iter().any(|&p| p < 0.0)
        || !(total > 0.0 && total.is_finite())
    {
        return Err(refuse(
            format!(
                "{probs:?} are not chances for {} candidates",
                candidates.len()
            ),
            "give each candidate a chance that is not negative, and some a positive one",
        ));
    }
    let position = decision.unwrap_or_else(|| {
        let mut left = step.random.f64() * total;
        let passed = probs.iter().take_while(|&&p| {
            left -= p;
            left >= 0.0
        });
        passed.count().min(probs.len() - 1)
    });
    step.record("decision", position);
    candidates.get(position).copied().ok_or_else(|| {
        refuse(
            format!("the decision {position} is past the last candidate"),
            "a decision is the position of a candidate, from 0",
        )
    })
}

primitive! {
    /// Draws `n` factors whose product is the loop's extent, for [`split`](Self::split). The last is
    /// at most `max_innermost_factor`, unless that is -1.
    ///
    /// For an extent that is not a constant, the first factor is inferred and the others are 1.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// let [outer, inner] = s.sample_perfect_tile(i, 2, 4)?;
    /// s.split(i, [outer, inner])?;
    /// assert_eq!(s.value(outer)?.unwrap() * s.value(inner)?.unwrap(), 12);
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn sample_perfect_tile<R: Handles<ValueRef>>(
        r#loop: LoopRef => input(Target),
        n: usize => attr(Plain),
        max_innermost_factor: i64 => attr(Plain),
    ) -> R;
    /// [`sample_perfect_tile`](Self::sample_perfect_tile), with given factors. If an earlier decision
    /// changed the extent, they are mended to divide it, from the innermost outwards.
    pub fn sample_perfect_tile_with(.., decision: impl List<i64> = () => decision(Plain));
    static SAMPLE_PERFECT_TILE = ("SamplePerfectTile", sample_perfect_tile).query().many().attempt("tile {}");
}

fn sample_perfect_tile(
    step: &mut Step,
    target: LoopSite,
    n: usize,
    max_innermost: i64,
    decision: Option<Vec<i64>>,
) -> Result<Vec<Referent>> {
    ensure!(
        max_innermost == -1 || max_innermost > 0,
        Schedule,
        "`max_innermost_factor` must be positive, or -1"
    );
    let extent = target
        .node()
        .range
        .extent
        .as_int()
        .filter(|&extent| extent > 0);
    tile(step, extent, n, decision, |random, extent| {
        if max_innermost == -1 || n == 1 {
            return spread(random, extent, n);
        }
        let mut innermost = divisors(extent);
        innermost.retain(|&divisor| divisor <= max_innermost);
        let innermost = random.choice(innermost).unwrap_or(1);
        [spread(random, extent / innermost, n - 1), vec![innermost]].concat()
    })
}

primitive! {
    /// Like [`sample_perfect_tile`](Self::sample_perfect_tile), but the product of the factors from
    /// `partition_pos` on is a multiple of `innerpart_factor`.
    ///
    /// If that does not divide the extent, the first factor is inferred and the others are 1.
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f(x: &Buffer<f32, 4, 12>, y: &mut Buffer<f32, 12, 4>) {
    ///         y.compute(|i, j| x[[j, i]]);
    ///     }",
    /// )?);
    /// let [i, j] = s.get_loops("y")?;
    /// let [_, inner] = s.sample_partitioned_tile(i, 2, 1, 4)?;
    /// assert!(matches!(s.value(inner)?, Some(4 | 12)));
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn sample_partitioned_tile<R: Handles<ValueRef>>(
        r#loop: LoopRef => input(Target),
        n: usize => attr(Plain),
        partition_pos: usize => attr(Plain),
        innerpart_factor: i64 => attr(Plain),
    ) -> R;
    /// [`sample_partitioned_tile`](Self::sample_partitioned_tile), with given factors.
    pub fn sample_partitioned_tile_with(.., decision: impl List<i64> = () => decision(Plain));
    static SAMPLE_PARTITIONED_TILE =
        ("SamplePartitionedTile", sample_partitioned_tile).query().many().attempt("tile {}");
}

fn sample_partitioned_tile(
    step: &mut Step,
    target: LoopSite,
    n: usize,
    position: usize,
    multiple: i64,
    decision: Option<Vec<i64>>,
) -> Result<Vec<Referent>> {
    ensure!(
        position < n,
        Schedule,
        "`partition_pos` must be less than `n`"
    );
    ensure!(
        multiple > 0,
        Schedule,
        "`innerpart_factor` must be positive"
    );
    let extent = target
        .node()
        .range
        .extent
        .as_int()
        .filter(|&extent| extent > 0 && extent % multiple == 0);
    tile(step, extent, n, decision, |random, extent| {
        let mut factors = spread(random, extent / multiple, n);
        for (factor, share) in
            factors[position..]
                .iter_mut()
                .zip(spread(random, multiple, n - position))
        {
            *factor *= share;
        }
        factors
    })
}

/// Records and returns `n` factors of `extent`: those decided, or else those that `draw` gives.
fn tile(
    step: &mut Step,
    extent: Option<i64>,
    n: usize,
    decision: Option<Vec<i64>>,
    draw: impl FnOnce(&mut fastrand::Rng, i64) -> Vec<i64>,
) -> Result<Vec<Referent>> {
    const INFERRED: i64 = -1;
    let limit = crate::limits::NESTING;
    ensure!(
        (1..=limit).contains(&n),
        Schedule,
        "`n` must be from 1 to {limit}"
    );
    let factors = match (extent, decision) {
        (None, _) => [vec![INFERRED], vec![1; n - 1]].concat(),
        (Some(extent), None) => draw(&mut step.random, extent),
        (Some(mut left), Some(mut factors)) => {
            let fits = factors.len() == n && factors[1..].iter().all(|&factor| factor > 0);
            ensure!(fits, Schedule, "the decision must be {n} positive factors");
            for factor in factors[1..].iter_mut().rev() {
                if left % *factor != 0 {
                    *factor = left;
                }
                left /= *factor;
            }
            factors[0] = left;
            factors
        }
    };
    step.record("decision", &factors);
    let referent = |factor| {
        if factor == INFERRED {
            Referent::Inferred
        } else {
            Referent::Int(factor)
        }
    };
    Ok(factors.into_iter().map(referent).collect())
}

/// Deals the prime factors of `product` out to `count` numbers.
fn spread(random: &mut fastrand::Rng, product: i64, count: usize) -> Vec<i64> {
    let mut factors = vec![1; count];
    for prime in primes(product) {
        factors[random.usize(..count)] *= prime;
    }
    factors
}

/// The prime factors, with repeats. A rest with no small factor is left whole, as no tile is that large.
fn primes(mut product: i64) -> Vec<i64> {
    let (mut primes, mut candidate) = (Vec::new(), 2);
    while candidate * candidate <= product && candidate < 1 << 16 {
        if product % candidate == 0 {
            primes.push(candidate);
            product /= candidate;
        } else {
            candidate += 1;
        }
    }
    primes.extend(Some(product).filter(|&rest| rest > 1));
    primes
}

fn divisors(product: i64) -> Vec<i64> {
    let mut divisors = vec![1];
    for prime in primes(product) {
        let multiples: Vec<i64> = divisors.iter().map(|divisor| divisor * prime).collect();
        divisors.extend(multiples);
        divisors.sort_unstable();
        divisors.dedup();
    }
    divisors
}

primitive! {
    /// Draws a place that [`compute_at`](Self::compute_at) accepts for `block`: a loop around its
    /// consumers, or a handle that leaves it where it is (decision -1) or inlines it (-2).
    ///
    /// ```
    /// # use tir_core::{schedule::Schedule, syntax::parse};
    /// let mut s = Schedule::new(parse(
    ///     "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
    ///         let t = compute([N], |i| x[i] * 2.0);
    ///         y.compute(|i| t[i] + 1.0);
    ///     }",
    /// )?);
    /// let place = s.sample_compute_location("t")?;
    /// s.compute_at_with("t", place, true, -1)?;
    /// # Ok::<(), tir_core::Error>(())
    /// ```
    pub fn sample_compute_location(block: impl IntoBlock => input(Target)) -> LoopRef;
    /// [`sample_compute_location`](Self::sample_compute_location), choosing the first consumer's loop
    /// at a given depth, or the nearest place outside it that is accepted.
    pub fn sample_compute_location_with(.., decision: i64 = () => decision(Plain));
    static SAMPLE_COMPUTE_LOCATION =
        ("SampleComputeLocation", sample_compute_location).query().attempt("find a place for {}");
}

fn sample_compute_location(
    step: &mut Step,
    block: BlockSite,
    decision: Option<i64>,
) -> Result<Referent> {
    let mut places = vec![(-2, Location::Inlined), (-1, Location::InPlace)];
    places.extend(
        loops_worth_trying(&block)
            .into_iter()
            .map(|(depth, site)| (depth, Location::Loop(site))),
    );
    match decision {
        Some(decision) => places.retain(|(number, _)| *number <= decision),
        None => step.random.shuffle(&mut places),
    }
    let mut tried = places.into_iter().rev();
    let accepted = tried.find(|(_, place)| {
        compute_at(&mut step.clone(), block.clone(), place.clone(), true, -1).is_ok()
    });
    let (number, place) = accepted.unwrap_or((-1, Location::InPlace));
    step.record("decision", number);
    Ok(match place {
        Location::Inlined => Referent::Inlined,
        Location::InPlace => Referent::InPlace,
        Location::Loop(site) => site.node().var.clone().into(),
    })
}

/// The loops around all consumers, by depth, less those of one iteration and those deep in a reduction.
fn loops_worth_trying(block: &BlockSite) -> Vec<(i64, LoopSite)> {
    let consumers = consumers(block);
    let mut loops = consumers
        .first()
        .map(|first| first.loops())
        .unwrap_or_default();
    loops.retain(|site| consumers.iter().all(|consumer| site.encloses(consumer)));
    let is_spatial = |site: &LoopSite| {
        let blocks = site.child_blocks();
        let axes = blocks.iter().flat_map(|block| &block.node().axes);
        let mut fed = axes.filter(|axis| axis.value.uses_var(&site.node().var));
        fed.all(|axis| axis.kind == AxisKind::Spatial)
    };
    loops.truncate(
        loops
            .iter()
            .rposition(is_spatial)
            .map_or(0, |last| last + 1),
    );
    let mut numbered: Vec<_> = (0..).zip(loops).collect();
    numbered.retain(|(_, site)| site.node().range.extent.as_int() != Some(1));
    let leading = numbered
        .iter()
        .take_while(|(_, site)| is_spatial(site))
        .count();
    let reducing = numbered[leading..]
        .iter()
        .take_while(|(_, site)| !is_spatial(site))
        .count();
    numbered.truncate(leading + reducing);
    numbered
}
