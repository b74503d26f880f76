//! The benchmark's operators under the automatic schedule, with their sizes open and fixed.

use std::path::Path;

use tir::ir::{Number, Scalar};
use tir::{Kernel, Target};
use tir_testing::{Layout, arguments, run};

use crate::compare::TOLERANCE;
use crate::formulas::scheduled;
use crate::stand_in::{REPORT, has_gpu};

/// Small and awkward. A picture's output is small enough for every stride.
fn size(name: &str, is_picture: bool) -> i64 {
    match name {
        "N" if is_picture => 2,
        "H" | "W" if is_picture => 9,
        "K" if is_picture => 3,
        "OH" | "OW" | "H" | "KV" | "G" | "S" | "B" => 3,
        "C" | "D" => 12,
        // One of them takes whole tiles.
        "T" => 128,
        "Cap" | "V" | "K" => 67,
        _ => 35,
    }
}

#[test]
#[ignore = "it takes minutes on the stand-in"]
fn operators_match_the_cpu() -> anyhow::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/operators");
    let mut checked = 0;
    for entry in folder.read_dir()?.filter(|_| has_gpu()) {
        let path = entry?.path();
        if path.extension().is_none_or(|it| it != "tir") {
            continue;
        }
        let module = tir::syntax::parse(&std::fs::read_to_string(&path)?)?;
        let (func, mut rng) = (module.entry()?, fastrand::Rng::with_seed(7));
        let is_picture = func.sizes.iter().any(|it| it.name() == "W");
        let sizes = Vec::from_iter(
            func.sizes
                .iter()
                .map(|it| (it.name(), size(it.name(), is_picture))),
        );
        let args = arguments(func, &sizes, |param, ty| match ty {
            _ if ty.is_float() => Number::from_float(rng.f64(), ty),
            // As the upper half of a scale, it is finite.
            Scalar::U8 => (rng.u8(..) & 0xbb).into(),
            _ if param.as_buffer().is_none() => 1.into(),
            Scalar::I32 => rng.i32(1..60).into(),
            _ => Number::from_bits(rng.u64(..), ty),
        });
        let wanted = run(
            &Kernel::compile(&module, Target::host())?,
            &args,
            &[],
            Layout::Dense,
        )?;
        for fixed in [&sizes[..], &[]] {
            let [_, module] = scheduled(module.clone(), fixed, Target::cuda());
            let found = run(
                &Kernel::compile(&module, Target::cuda())?,
                &args,
                &[],
                Layout::Dense,
            );
            let found =
                found.unwrap_or_else(|error| panic!("{path:?}: {error}\n{}", REPORT.take()));
            assert_eq!(
                TOLERANCE.compare(func, &found, &wanted),
                Ok(()),
                "{path:?} with {fixed:?}"
            );
            checked += 1;
        }
    }
    assert!(checked > 0 || !has_gpu());
    Ok(())
}
