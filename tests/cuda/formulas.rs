//! The functions of `formulas.tir`, under the automatic schedule.

use std::sync::LazyLock;

use tir::Target;
use tir::ir::Module;
use tir::schedule::Schedule;

pub type Sizes<'a> = &'a [(&'a str, i64)];

static ALL: LazyLock<Module> = LazyLock::new(|| {
    tir::syntax::parse(include_str!("formulas.tir")).unwrap_or_else(|error| panic!("{error}"))
});

/// The function before and after, with the `fixed` sizes.
pub fn formula(name: &str, fixed: Sizes, target: Target) -> [Module; 2] {
    scheduled(
        Module::new([ALL.func(name).unwrap().clone()]),
        fixed,
        target,
    )
}

pub fn scheduled(module: Module, fixed: Sizes, target: Target) -> [Module; 2] {
    let mut s = Schedule::new(module);
    if !fixed.is_empty() {
        s.specialize(fixed).unwrap();
    }
    let plain = s.module().clone();
    s.auto(&target.machine()).unwrap();
    [plain, s.module().clone()]
}
