//! The decisions of the automatic schedule, which a tuner may overrule.
//!
//! Each has a name and a list of candidates, the one that the cost model prefers first. A schedule is then a
//! map from names to positions in those lists, and a tuner walks from it one changed decision at a time.

use std::cell::RefCell;
use std::collections::BTreeMap;

const RECENT_DECISIONS: usize = 256;

/// One point in the space of automatic schedules. The default takes the preferred candidate everywhere.
#[derive(Clone, Debug, Default)]
pub struct Choices {
    /// The candidate to take, by the name of the decision.
    overruled: BTreeMap<String, usize>,
    /// The decisions of the last schedule, each with its number of candidates.
    met: RefCell<Vec<(String, usize)>>,
}

impl Choices {
    /// Every point that differs from this one in one decision, the most promising first.
    pub fn neighbours(&self) -> Vec<Self> {
        let met = self.met.borrow();
        let most = met.iter().map(|(_, count)| *count).max().unwrap_or(0);
        let others = (0..most).flat_map(|candidate| {
            let differs = move |(name, count): &&(String, usize)| {
                candidate < *count && candidate != self.taken(name)
            };
            met.iter().filter(differs).map(move |(name, _)| {
                let mut neighbour = self.clone();
                neighbour.overruled.insert(name.clone(), candidate);
                neighbour
            })
        });
        others.collect()
    }

    fn taken(&self, name: &str) -> usize {
        self.overruled.get(name).copied().unwrap_or(0)
    }

    pub(super) fn forget_met(&mut self) {
        self.met.get_mut().clear();
    }

    /// Decides `what` for the block called `block`: `preferred`, or one of the `others`.
    /// A nest that is only being costed has no name, and takes the first.
    pub(super) fn choose<T: Copy + PartialEq>(
        &self,
        block: &str,
        what: &str,
        preferred: T,
        others: impl IntoIterator<Item = T>,
    ) -> T {
        if block.is_empty() {
            return preferred;
        }
        let mut candidates = vec![preferred];
        for other in others {
            if !candidates.contains(&other) {
                candidates.push(other);
            }
        }
        let name = format!("{what} of {block}");
        let chosen = candidates
            .get(self.taken(&name))
            .copied()
            .unwrap_or(preferred);
        let mut met = self.met.borrow_mut();
        // A block is asked about several times in a row, as its neighbours are scheduled.
        let recent = met.len().saturating_sub(RECENT_DECISIONS);
        match met[recent..].iter_mut().find(|(known, _)| *known == name) {
            Some((_, count)) => *count = candidates.len(),
            None => met.push((name, candidates.len())),
        }
        chosen
    }

    pub(super) fn flag(&self, block: &str, what: &str, preferred: bool) -> bool {
        self.choose(block, what, preferred, [!preferred])
    }

    /// `preferred`, or a few times more or less.
    pub(super) fn scale(&self, block: &str, what: &str, preferred: i64, most: i64) -> i64 {
        let others = [
            preferred / 2,
            preferred * 2,
            preferred / 4,
            preferred * 4,
            preferred / 8,
            preferred * 8,
        ];
        self.choose(
            block,
            what,
            preferred,
            others.map(|other| other.clamp(1, most.max(1))),
        )
    }
}
