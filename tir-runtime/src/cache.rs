//! A bounded map in which each value is made once, however many threads want it.

use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use rustc_hash::FxHashMap;

/// When it is full, the entry that was used longest ago is dropped. Values are cloned out, so one
/// that is in use outlives its eviction.
pub(crate) struct Cache<K, V> {
    capacity: usize,
    state: Mutex<State<K, V>>,
}

struct State<K, V> {
    clock: u64,
    entries: FxHashMap<K, (u64, Arc<OnceLock<V>>)>,
}

impl<K: Clone + Eq + Hash, V: Clone> Cache<K, V> {
    pub const fn new(capacity: usize) -> Self {
        let entries = FxHashMap::with_hasher(rustc_hash::FxBuildHasher);
        Self {
            capacity,
            state: Mutex::new(State { clock: 0, entries }),
        }
    }

    /// `make` runs outside the lock, so it holds up only the threads that want the same key.
    pub fn get_or_insert_with(&self, key: &K, make: impl FnOnce() -> V) -> V {
        self.cell(key).get_or_init(make).clone()
    }

    /// The value for `key`, if it has been made.
    pub fn get(&self, key: &K) -> Option<V> {
        let State { clock, entries } = &mut *self.state();
        let (used, cell) = entries.get_mut(key)?;
        *clock += 1;
        *used = *clock;
        cell.get().cloned()
    }

    /// Whether the value for `key` has been made, or is being made.
    pub fn contains(&self, key: &K) -> bool {
        self.state().entries.contains_key(key)
    }

    pub fn len(&self) -> usize {
        self.state().entries.len()
    }

    pub fn values(&self) -> Vec<V> {
        let state = self.state();
        let made = state.entries.values().filter_map(|(_, cell)| cell.get());
        made.cloned().collect()
    }

    fn state(&self) -> MutexGuard<'_, State<K, V>> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn cell(&self, key: &K) -> Arc<OnceLock<V>> {
        let State { clock, entries } = &mut *self.state();
        *clock += 1;
        if let Some((used, cell)) = entries.get_mut(key) {
            *used = *clock;
            return cell.clone();
        }
        if entries.len() >= self.capacity {
            let oldest = entries
                .iter()
                .min_by_key(|(_, (used, _))| *used)
                .map(|(key, _)| key.clone());
            oldest.map(|key| entries.remove(&key));
        }
        entries
            .entry(key.clone())
            .or_insert((*clock, Arc::default()))
            .1
            .clone()
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use super::*;

    #[test]
    fn the_least_recently_used_goes_first() {
        let cache = Cache::new(2);
        let get = |key, value| cache.get_or_insert_with(&key, || value);
        assert_eq!(
            [get('a', 1), get('b', 2), get('a', 3), get('c', 4)],
            [1, 2, 1, 4]
        );
        assert_eq!([get('a', 5), get('b', 6)], [1, 6]);
    }

    #[test]
    fn many_threads_make_a_value_once() {
        let (cache, made, start) = (Cache::new(2), AtomicUsize::new(0), Barrier::new(16));
        let make = || {
            std::thread::yield_now();
            made.fetch_add(1, Ordering::SeqCst)
        };
        std::thread::scope(|scope| {
            for _ in 0..16 {
                scope.spawn(|| {
                    start.wait();
                    assert_eq!(cache.get_or_insert_with(&0, make), 0);
                });
            }
        });
        assert_eq!(made.into_inner(), 1);
    }
}
