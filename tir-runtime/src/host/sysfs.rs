//! The caches that Linux lists.

use std::fs;
use std::path::{Path, PathBuf};

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).into_iter().flatten();
    entries.flatten().map(|entry| entry.path())
}

/// The most bytes of the data cache of `level` that any core under `cpus` has to itself.
pub(super) fn data_cache(cpus: &Path, level: u32) -> Option<usize> {
    let share = |cache: PathBuf| {
        let read = |name: &str| fs::read_to_string(cache.join(name)).ok();
        let is_wanted =
            read("level")?.trim().parse() == Ok(level) && read("type")?.trim() != "Instruction";
        let size = read("size").filter(|_| is_wanted)?;
        let kibibytes: usize = size.trim().strip_suffix('K')?.parse().ok()?;
        let sharing = read("shared_cpu_map")?;
        let cores: u32 = sharing
            .chars()
            .filter_map(|it| it.to_digit(16))
            .map(u32::count_ones)
            .sum();
        (kibibytes << 10)
            .checked_div(cores as usize)
            .filter(|&bytes| bytes > 0)
    };
    let caches = entries(cpus).flat_map(|cpu| entries(&cpu.join("cache")));
    caches.filter_map(share).max()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sizes_are_those_of_the_largest_core() {
        let cpus = tempfile::tempdir().unwrap();
        let caches = [
            ("cpu0/cache/index0", ["1", "Data", "32K", "01"]),
            ("cpu0/cache/index1", ["1", "Instruction", "128K", "01"]),
            (
                "cpu0/cache/index2",
                ["2", "Unified", "1024K", "00000000,0000000f"],
            ),
            ("cpu4/cache/index0", ["1", "Data", "64K", "10"]),
            ("cpu4/cache/index2", ["2", "Unified", "512K", "10"]),
        ];
        for (folder, values) in caches {
            let folder = cpus.path().join(folder);
            fs::create_dir_all(&folder).unwrap();
            for (name, value) in ["level", "type", "size", "shared_cpu_map"]
                .into_iter()
                .zip(values)
            {
                fs::write(folder.join(name), format!("{value}\n")).unwrap();
            }
        }
        let sizes = [1, 2, 3].map(|level| data_cache(cpus.path(), level));
        assert_eq!(sizes, [Some(64 << 10), Some(512 << 10), None]);
    }
}
