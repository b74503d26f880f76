//! What the system says of an AArch64 CPU.

use std::arch::is_aarch64_feature_detected as has;

use super::Features;

pub(super) fn features() -> Features {
    Features {
        dotprod: has!("dotprod"),
        i8mm: has!("i8mm"),
        bf16: has!("bf16"),
        ..Features::NEON
    }
}

/// The bytes of the data cache of `level` that each of the fastest cores can count on.
#[cfg(target_vendor = "apple")]
pub(super) fn data_cache(level: u32) -> Option<usize> {
    use sysctl::{Ctl, CtlValue, Sysctl};

    let read = |name: &str| match Ctl::new(&format!("hw.perflevel0.{name}"))
        .ok()?
        .value()
        .ok()?
    {
        CtlValue::Int(number) => usize::try_from(number).ok(),
        CtlValue::S64(number) => usize::try_from(number).ok(),
        _ => None,
    };
    match level {
        1 => read("l1dcachesize"),
        _ => read("l2cachesize")?.checked_div(read("cpusperl2")?),
    }
}

#[cfg(not(target_vendor = "apple"))]
pub(super) fn data_cache(level: u32) -> Option<usize> {
    super::sysfs::data_cache("/sys/devices/system/cpu".as_ref(), level)
}
