//! Other schedules of the formulas, which show what the automatic one could gain.

use tir::ir::Module;
use tir::schedule::Schedule;
use tir::{Result, Target};

use crate::formulas::Sizes;
use crate::kernels::{self, Tiles, start};

/// The ways that the cost model likes next.
const NEXT_WAYS: i64 = 3;

type Tiling = ([i64; 3], [i64; 2], i64);

const BY_THREADS: &[Tiling] = &[
    ([128, 128, 16], [8, 8], 1),
    ([128, 128, 8], [16, 8], 2),
    ([128, 256, 16], [8, 16], 2),
    ([64, 128, 16], [8, 8], 2),
];
const BY_WARPS: &[Tiling] = &[([128, 256, 64], [64, 64], 2), ([128, 128, 32], [64, 64], 3)];
const BY_GROUPS: &[Tiling] = &[
    ([128, 256, 64], [64, 256], 3),
    ([256, 128, 64], [128, 128], 3),
];

/// Each with its name.
pub fn variants(name: &str, plain: &Module, sizes: Sizes) -> Vec<(String, Result<Module>)> {
    let mut all = Vec::from_iter((1..=NEXT_WAYS).map(|way| {
        let mut s = Schedule::new(plain);
        let steps =
            (s.auto(&Target::cuda().machine())).and_then(|()| s.bind_remaining_loops_with(way));
        (
            format!("way {}", way + 1),
            steps.map(|()| s.module().clone()),
        )
    }));
    let mut add = |name: String, text, steps: &dyn Fn(&mut Schedule) -> Result<()>| {
        all.push((
            name,
            start(text, sizes).and_then(|mut s| steps(&mut s).map(|()| s.module().clone())),
        ));
    };
    let mut tiled =
        |unit, text, tilings: &[Tiling], steps: fn(&mut Schedule, Tiles) -> Result<()>| {
            for &(block, part, ahead) in tilings {
                let name = format!("{unit} {block:?} {part:?} {ahead}");
                add(name, text, &|s| steps(s, Tiles { block, part, ahead }));
            }
        };
    match name {
        "matmul" => tiled("fma", kernels::MATMUL, BY_THREADS, kernels::matmul),
        "all_half_matmul" => {
            tiled("mma", kernels::HALF_MATMUL, BY_WARPS, |s, it| {
                kernels::warp_matmul(s, it, "f16")
            });
            if Target::cuda().machine().compute_capability == 90 {
                tiled("wgmma", kernels::HALF_MATMUL, BY_GROUPS, |s, it| {
                    kernels::group_matmul(s, it, "f16")
                });
            }
        }
        "softmax" => add("256 threads".into(), kernels::SOFTMAX, &|s| {
            kernels::softmax(s, 256)
        }),
        "transpose" => add("64 × 64".into(), kernels::TRANSPOSE, &|s| {
            kernels::transpose(s, 64, 256, 4)
        }),
        _ => {}
    }
    all
}
