//! Which calls share code.
//!
//! A call is a list of *values*: its sizes, then its integer arguments that reach an index or a
//! bound. A pattern fixes each value or leaves it open, and a call takes the first pattern that
//! matches it. Patterns are only ever added at the end, so a call takes the same one for ever.

use std::ops::RangeInclusive;

/// A value is counting once it is seen after this many of its predecessors, as a cache's length is.
const COUNTED: i64 = 3;
/// Strides and paddings up to this are neighbours by chance.
const TINY: i64 = 4;
/// A value varies once it has had more values than this, with all else equal.
const MOST_ALONE: usize = 6;
/// Or more than this in all: the layers of one network have fewer widths.
const MOST_IN_ALL: usize = 16;
/// After this many patterns, each new one leaves open another of the values that have differed.
const MOST_PATTERNS: usize = 80;
/// Sizes that are too small for whole tiles, each range with the one that its code is scheduled for.
const FEW: (RangeInclusive<i64>, i64) = (2..=4, 2);
const SMALL: (RangeInclusive<i64>, i64) = (5..=15, 8);
/// Integer arguments that are compiled as sizes. A product of three is still far from overflowing.
pub(super) const COUNTS: RangeInclusive<i64> = 0..=1 << 20;

/// What a pattern asks of one value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Rule {
    Fixed(i64),
    Few,
    Small,
    Large,
    Count,
    Any,
}

impl Rule {
    /// For a size that varies. One row, a few and many each need another schedule.
    fn for_size(size: i64) -> Self {
        match size {
            1 => Self::Fixed(1),
            _ if size <= *FEW.0.end() => Self::Few,
            _ if SMALL.0.contains(&size) => Self::Small,
            _ => Self::Large,
        }
    }

    #[inline]
    fn admits(self, value: i64) -> bool {
        match self {
            Self::Fixed(fixed) => value == fixed,
            Self::Few | Self::Small | Self::Large => Self::for_size(value) == self,
            Self::Count => COUNTS.contains(&value),
            Self::Any => true,
        }
    }

    /// The least and the greatest value that it admits, leaving out a size of 0.
    pub fn range(self) -> (i64, i64) {
        match self {
            Self::Fixed(value) => (value, value),
            Self::Few => FEW.0.into_inner(),
            Self::Small => SMALL.0.into_inner(),
            Self::Large => (SMALL.0.end() + 1, i64::MAX),
            Self::Count => COUNTS.into_inner(),
            Self::Any => (i64::MIN, i64::MAX),
        }
    }

    pub fn fixed(self) -> Option<i64> {
        match self {
            Self::Fixed(value) => Some(value),
            _ => None,
        }
    }

    /// What an open size should be taken to be, if not the automatic schedule's own guess.
    pub fn typical(self) -> Option<i64> {
        match self {
            Self::Few => Some(FEW.1),
            Self::Small => Some(SMALL.1),
            _ => None,
        }
    }
}

pub(super) struct Pattern {
    pub rules: Vec<Rule>,
    /// The call that it was made for.
    first: Vec<i64>,
    /// The values that had been seen to vary by then.
    varies: Vec<bool>,
}

impl Pattern {
    /// The pattern for a `call` that matches none of the `earlier` ones. Its first `sizes` values are sizes.
    /// Those that are `declared` to vary need not be seen to.
    pub fn after(earlier: &[&Self], call: &[i64], sizes: usize, declared: &[bool]) -> Self {
        let known = earlier.last().map_or(declared, |last| &last.varies);
        let others = |at: usize, counts: &dyn Fn(&Self) -> bool| {
            let counted = earlier.iter().filter(|pattern| counts(pattern));
            let mut values: Vec<i64> = counted.map(|pattern| pattern.first[at]).collect();
            values.retain(|&value| value != call[at]);
            values.sort_unstable();
            values.dedup();
            values
        };
        let has_varied = |at: usize| {
            let agrees_elsewhere = |pattern: &Self| {
                let agrees = |other: usize| known[other] || pattern.first[other] == call[other];
                (0..call.len()).all(|other| other == at || agrees(other))
            };
            let all = others(at, &|_| true);
            let is_counting =
                call[at] > TINY && (1..=COUNTED).all(|back| all.contains(&(call[at] - back)));
            is_counting
                || all.len() >= MOST_IN_ALL
                || others(at, &agrees_elsewhere).len() >= MOST_ALONE
        };
        let mut varies: Vec<bool> = (0..call.len())
            .map(|at| known[at] || has_varied(at))
            .collect();

        let is_full = earlier.len() >= MOST_PATTERNS;
        let most_varied = (0..call.len())
            .filter(|&at| is_full && !varies[at])
            .map(|at| (others(at, &|_| true).len(), at))
            .max();
        if let Some((1.., at)) = most_varied {
            varies[at] = true;
        }
        let rule = |(at, &value): (usize, &i64)| match varies[at] {
            false => Rule::Fixed(value),
            true if at < sizes && !is_full => Rule::for_size(value),
            true if COUNTS.contains(&value) && !is_full => Rule::Count,
            true => Rule::Any,
        };
        Self {
            rules: call.iter().enumerate().map(rule).collect(),
            first: call.to_vec(),
            varies,
        }
    }

    #[inline]
    pub fn matches(&self, call: impl Iterator<Item = i64>) -> bool {
        (self.rules.iter().zip(call)).all(|(rule, value)| rule.admits(value))
    }
}

#[cfg(test)]
mod tests {
    use super::Rule::*;
    use super::*;

    /// The patterns of a function, which has this many sizes.
    struct History(usize, Vec<Pattern>);

    impl History {
        fn call(&mut self, call: &[i64]) -> &[Rule] {
            let Self(sizes, patterns) = self;
            let matches = |pattern: &Pattern| pattern.matches(call.iter().copied());
            let at = patterns.iter().position(matches).unwrap_or_else(|| {
                let new = Pattern::after(
                    &Vec::from_iter(&*patterns),
                    call,
                    *sizes,
                    &vec![false; call.len()],
                );
                assert!(matches(&new));
                patterns.push(new);
                patterns.len() - 1
            });
            &patterns[at].rules
        }
    }

    #[test]
    fn a_growing_cache_leaves_only_its_length_open() {
        for (start, step, compilations) in [(1, 1, 6), (300, 1, 4), (32, 32, 7)] {
            let mut history = History(3, Vec::new());
            for length in (start..5000).step_by(step) {
                history.call(&[8, length, 64]);
            }
            assert_eq!(history.1.len(), compilations);
            assert_eq!(history.call(&[8, 9000, 64]), [Fixed(8), Large, Fixed(64)]);
        }
    }

    #[test]
    fn each_layer_keeps_its_widths_while_the_rows_vary() {
        let layers = [576, 192, 1536, 49152, 960, 2048].map(|width| [576, width]);
        let mut history = History(3, Vec::new());
        let mut random = fastrand::Rng::with_seed(1);
        for rows in (0..300).map(|_| random.i64(2..500)).chain([1]) {
            for [k, n] in layers.into_iter().chain([[1536, 576]]) {
                assert_eq!(history.call(&[rows, k, n])[1..], [Fixed(k), Fixed(n)]);
            }
        }
        assert_eq!(history.call(&[1, 576, 192])[0], Fixed(1));
    }

    #[test]
    fn strides_stay_fixed_while_a_position_and_a_seed_do_not() {
        let mut history = History(1, Vec::new());
        let mut random = fastrand::Rng::with_seed(2);
        for position in 0..1000 {
            let stride = position % 4 + 1;
            let rules = history.call(&[56, stride, position, random.i64(..)]);
            assert_eq!(rules[..2], [Fixed(56), Fixed(stride)]);
        }
        assert_eq!(history.1.len(), MOST_IN_ALL + 4);
    }

    #[test]
    fn any_stream_makes_a_bounded_number_and_a_call_keeps_its_pattern() {
        for (count, spread) in [(1, 1 << 40), (3, 4), (3, 100), (8, 2), (8, 5), (12, 1000)] {
            let mut random = fastrand::Rng::with_seed(spread as u64);
            let mut history = History(count - count / 4, Vec::new());
            let mut draw = || (0..count).map(|_| random.i64(0..spread)).collect();
            let calls: Vec<Vec<i64>> = (0..2000).map(|_| draw()).collect();
            let mut pass = || -> Vec<_> {
                let rules = calls.iter().map(|call| history.call(call).to_vec());
                rules.collect()
            };
            assert_eq!(pass(), pass());
            assert!(history.1.len() <= MOST_PATTERNS + count + 1);
        }
    }
}
