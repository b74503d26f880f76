//! The quality of the code, for both instruction sets whatever this CPU has, and where it lives.
#![cfg(all(target_arch = "x86_64", target_os = "linux"))]

use tir_core::ir::Module;
use tir_core::syntax::parse;

use crate::cpu::report::Inspection;
use crate::{Argument, Kernel, LoopReport, Target, Tier, View, ViewMut};

/// A product by tiles of `rows` by `columns`, with an epilogue that has many constants.
fn tiled_product(rows: usize, columns: usize) -> Module {
    parse(&format!(
        "fn product<M, K>(
            a: &Buffer<f32, M, {rows}, K>,
            b: &Buffer<f32, K, {columns}>,
            c: &mut Buffer<f32, M, {rows}, {columns}>,
        ) {{
            for tile in 0..M {{
                let mut sums = alloc::<f32>([{rows}, {columns}]);
                #[unroll] for i in 0..{rows} {{ #[vectorize] for j in 0..{columns} {{ sums[[i, j]] = 0.0; }} }}
                for k in 0..K {{
                    #[unroll] for i in 0..{rows} {{
                        #[vectorize] for j in 0..{columns} {{ sums[[i, j]] += a[[tile, i, k]] * b[[k, j]]; }}
                    }}
                }}
                #[unroll] for i in 0..{rows} {{
                    #[vectorize] for j in 0..{columns} {{ c[[tile, i, j]] = (sums[[i, j]] * 0.01).exp(); }}
                }}
            }}
        }}"
    ))
    .unwrap()
}

fn loops(module: &Module, target: Target) -> Vec<LoopReport> {
    Inspection::new(module, &module.funcs[0].name, target)
        .unwrap()
        .report()
        .loops
}

fn spills_of(name: &str, loops: &[LoopReport]) -> Vec<Option<usize>> {
    loops
        .iter()
        .filter(|row| row.name == name)
        .map(|row| row.spills)
        .collect()
}

#[test]
fn tiles_that_fill_the_registers_do_not_spill() {
    for (target, rows, columns) in [
        (Target::avx2(), 6, 16),
        (Target::avx2(), 4, 24),
        (Target::avx512(), 6, 64),
        (Target::avx512(), 8, 48),
    ] {
        let loops = loops(&tiled_product(rows, columns), target);
        assert_eq!(
            spills_of("k", &loops),
            [Some(0)],
            "{rows}x{columns} on {target}"
        );
        assert!(
            loops
                .iter()
                .all(|row| i64::from(row.lanes) == target.machine().vector_bytes as i64 / 4)
        );
    }
}

#[test]
fn a_tile_too_large_for_the_registers_runs_in_parts() {
    let (rows, columns, depth) = (4, 64, 5);
    let module = tiled_product(rows, columns);
    let spills = spills_of("k", &loops(&module, Target::avx2()));
    assert!(
        spills.len() > 1 && spills.iter().all(|&spills| spills == Some(0)),
        "{spills:?}"
    );

    let [a, b] = [rows, columns].map(|count| {
        (0..count * depth)
            .map(|at| (at % 7) as f32)
            .collect::<Vec<_>>()
    });
    for target in [Target::cranelift(), Target::avx2()]
        .into_iter()
        .filter(|target| target.check_available().is_ok())
    {
        let mut c = vec![0.0_f32; rows * columns];
        let (left, right) = (
            View::new(&a, [1, rows, depth]),
            View::new(&b, [depth, columns]),
        );
        let mut product = ViewMut::new(&mut c, [1, rows, columns]);
        let mut args = [
            Argument::input(&left),
            Argument::input(&right),
            Argument::output(&mut product),
        ];
        Kernel::compile(&module, target)
            .unwrap()
            .call(&mut args)
            .unwrap();
        for (at, got) in c.into_iter().enumerate() {
            let sum: f32 = (0..depth)
                .map(|k| a[at / columns * depth + k] * b[k * columns + at % columns])
                .sum();
            assert!(
                (got / (sum * 0.01).exp() - 1.0).abs() < 1e-5,
                "{target} at {at}"
            );
        }
    }
}

#[test]
fn the_report_says_why_a_loop_fell_back() {
    let module = parse(
        "fn angles(x: &mut Buffer<f32, 4096>, at: &Buffer<i64, 64>) {
            #[vectorize] for fast in 0..4096 { x[fast] *= 0.5; }
            #[vectorize] for calling in 0..4096 { x[calling] = x[calling].atan(); }
            for slow in 0..4000 { x[ramp(slow, 1, 8)] += broadcast(x[slow].atan(), 8); }
            for checked in 0..64 { x[at[checked]] += 1.0; }
        }",
    );
    let loops = loops(&module.unwrap(), Target::avx2());
    let summary: Vec<_> = loops
        .iter()
        .map(|row| (row.tier, row.lanes, row.checks, row.fallback.as_deref()))
        .collect();
    let reason = "it calls `atan` on single values";
    assert_eq!(
        summary,
        [
            (Tier::Avx2, 8, 0, None),
            (Tier::Avx2, 8, 0, None),
            (Tier::Cranelift, 4, 0, Some(reason)),
            (Tier::Avx2, 1, 1, None)
        ]
    );
}

/// The permissions and size of each mapping that no file backs.
fn anonymous_mappings() -> Vec<(String, u64)> {
    let mapping = |line: &str| {
        let [range, permissions, _, _, _] = line.split_whitespace().collect::<Vec<_>>()[..] else {
            return None;
        };
        let (start, end) = range.split_once('-')?;
        let [start, end] = [start, end].map(|address| u64::from_str_radix(address, 16).unwrap());
        Some((permissions.to_owned(), end - start))
    };
    std::fs::read_to_string("/proc/self/maps")
        .unwrap()
        .lines()
        .filter_map(mapping)
        .collect()
}

#[test]
fn code_is_never_writable_and_goes_with_its_kernel() {
    const KERNELS: u64 = 100;
    let executable_pages = || {
        let mappings = anonymous_mappings();
        assert!(
            mappings
                .iter()
                .all(|(permissions, _)| !permissions.starts_with("rwx"))
        );
        mappings
            .iter()
            .filter(|(permissions, _)| permissions.starts_with("r-x"))
            .map(|(_, bytes)| bytes / 4096)
            .sum::<u64>()
    };
    let module = parse("fn one(x: &mut Buffer<f32, 1>) { x[0] = 1.0; }").unwrap();
    let kernels: Vec<_> = (0..KERNELS)
        .map(|_| Kernel::compile(&module, Target::host()).unwrap())
        .collect();
    let held = executable_pages();
    drop(kernels);
    // Other tests hold a few kernels of their own.
    assert!(held >= KERNELS && executable_pages() < KERNELS / 2);
}
