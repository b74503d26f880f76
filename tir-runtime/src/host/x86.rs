//! What an x86-64 CPU says of itself.

use super::Features;

pub(super) fn features() -> Features {
    macro_rules! has {
        ($($feature:tt),+) => { $(is_x86_feature_detected!($feature))&&+ };
    }
    let avx2 = has!("avx2", "fma", "f16c", "bmi1", "bmi2", "lzcnt");
    let avx512 = avx2 && has!("avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512cd");
    Features {
        fma: has!("fma"),
        avx2,
        avx512,
        vnni: if avx512 {
            has!("avx512vnni")
        } else {
            avx2 && has!("avxvnni")
        },
        popcount: has!("avx512vpopcntdq", "avx512bitalg"),
        bf16: has!("avx512bf16"),
        vbmi: has!("avx512vbmi"),
        ..Features::default()
    }
}

/// The bytes in this CPU's data cache of `level`, if it lists its caches.
pub(super) fn data_cache(level: u32) -> Option<usize> {
    use std::arch::x86_64::{__cpuid, __cpuid_count};

    // Intel and AMD each list them at a leaf of their own, in the same form. The other leaf is
    // empty, or past the last of its range.
    const LEAVES: [u32; 2] = [4, 0x8000_001d];
    const MOST_CACHES: u32 = 16;
    let is_there = |leaf: &u32| *leaf <= __cpuid(leaf & 0x8000_0000).eax;
    LEAVES.into_iter().filter(is_there).find_map(|leaf| {
        let caches = (0..MOST_CACHES).map(|nth| __cpuid_count(leaf, nth));
        listed_cache(caches.map(|cache| [cache.eax, cache.ebx, cache.ecx]), level)
    })
}

/// The bytes in the data cache of `level`, from what `cpuid` says of each cache in turn.
fn listed_cache(caches: impl Iterator<Item = [u32; 3]>, level: u32) -> Option<usize> {
    const END: u32 = 0;
    const INSTRUCTIONS: u32 = 2;
    let [_, shape, sets] = caches
        .take_while(|[kind, ..]| kind & 31 != END)
        .find(|[kind, ..]| kind & 31 != INSTRUCTIONS && (kind >> 5) & 7 == level)?;
    let (ways, partitions, line) = (shape >> 22, (shape >> 12) & 0x3ff, shape & 0xfff);
    // Each field holds one less than its count.
    [ways, partitions, line, sets]
        .into_iter()
        .try_fold(1, |bytes: usize, field| {
            bytes.checked_mul(field as usize + 1)
        })
}

#[cfg(test)]
mod tests {
    use super::listed_cache;

    #[test]
    fn sizes_come_from_the_list_of_caches() {
        let caches = [
            // 32 KiB of instructions, 48 KiB of data, and 512 KiB of both.
            [0x122, 0x01c0_003f, 63],
            [0x121, 0x02c0_003f, 63],
            [0x143, 0x01c0_003f, 1023],
            // The end, and what is past it.
            [0, 0, 0],
            [0x163, 0x03c0_003f, 32767],
        ];
        let sizes = [1, 2, 3].map(|level| listed_cache(caches.into_iter(), level));
        assert_eq!(sizes, [Some(48 << 10), Some(512 << 10), None]);
    }
}
