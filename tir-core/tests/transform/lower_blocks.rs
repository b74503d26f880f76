//! The same passes as compilation runs them, on scheduled programs.

use tir_core::interp::{Array, run};
use tir_core::ir::{Module, Scalar, StmtKind};
use tir_core::schedule::{BufferIndex, Schedule};
use tir_core::transform::Pass;
use tir_core::{ErrorKind, Result, index_map};
use tir_testing::rewrites::Program;

use super::{check, keeps_meaning};

const MATMUL: &str =
    "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
    c.compute(|i, j| (0..K).map(|k| a[[i, k]] * b[[k, j]]).sum());
}";

const BLUR: &str = "fn f<H, W>(x: &Buffer<f32, {H + 2}, W>, y: &mut Buffer<f32, H, W>) {
    let t = compute([H + 2, W], |i, j| x[[i, j]] * 2.0);
    y.compute(|i, j| t[[i, j]] + t[[i + 1, j]] + t[[i + 2, j]]);
}";

#[track_caller]
fn lowered(program: &str, schedule: impl FnOnce(&mut Schedule) -> Result<()>) -> Module {
    let mut s = Schedule::new(program.module());
    schedule(&mut s).unwrap();
    keeps_meaning(s.module(), Pass::LowerBlocks)
}

/// Each allocation, as `name[shape]`.
fn allocations(module: &Module) -> Vec<String> {
    let mut found = Vec::new();
    module.funcs[0].body.visit(|stmt| {
        if let StmtKind::Alloc(buffer) = stmt.kind() {
            let shape: Vec<String> = buffer.shape.iter().map(ToString::to_string).collect();
            found.push(format!("{}[{}]", buffer.name, shape.join(", ")));
        }
    });
    found
}

#[test]
fn an_init_goes_before_the_outermost_reduction_loop() {
    let mut s = Schedule::new(MATMUL.module());
    let [i, j, k] = s.get_loops("c").unwrap();
    let [outer, inner] = s.split(k, [None, Some(4)]).unwrap();
    s.reorder([i, outer, j, inner]).unwrap();
    check(
        s.module(),
        Pass::LowerBlocks,
        "fn f<M, N, K>(a: &Buffer<f32, M, K>, b: &Buffer<f32, K, N>, c: &mut Buffer<f32, M, N>) {
            for i in 0..M {
                for j in 0..N { c[[i, j]] = 0.0; }
                for (ko, j, ki) in grid((K + 3).div_floor(4), N, 4) {
                    if ko * 4 + ki < K { c[[i, j]] += a[[i, ko * 4 + ki]] * b[[ko * 4 + ki, j]]; }
                }
            }
        }",
    );
}

#[test]
fn an_init_stays_where_going_first_would_show() {
    let programs = [
        // Two points share an element, and the second starts it again.
        "for (k, i, j) in grid(K, 3, 2) { 'y: {
            let (vi, vj, vk) = (spatial(3, i), spatial(2, j), reduce(K, k));
            init(|| y[vi + vj] = 0.0);
            y[vi + vj] += x[vk];
        } }",
        // A neighbour is read before its own start.
        "for (k, i) in grid(K, 3) { 'y: {
            let (vi, vk) = (spatial(3, i), reduce(K, k));
            init(|| y[vi] = 0.0);
            y[vi] += x[vk] + y[vi + 1];
        } }",
        // The start of the domain comes last.
        "for k in 0..K { 'y: { let vk = reduce(K, K - 1 - k); init(|| y[0] = 0.0); y[0] += x[vk]; } }",
        // An earlier statement sees the old value.
        "for k in 0..K { y[1] += y[0]; 'y: { let vk = reduce(K, k); init(|| y[0] = 0.0); y[0] += x[vk]; } }",
        // Data decides whether the first step runs.
        "for k in 0..K { if x[k] > 9.0 { 'y: { let vk = reduce(K, k); init(|| y[0] = 0.0); y[0] += x[vk]; } } }",
    ];
    for body in programs {
        let text = format!("fn f<K>(x: &Buffer<f32, K>, y: &mut Buffer<f32, 4>) {{ {body} }}");
        keeps_meaning(&*text, Pass::LowerBlocks);
    }
}

#[test]
fn tiles_have_constant_sizes_under_symbolic_and_uneven_splits() {
    let result = lowered(MATMUL, |s| {
        let (panel, tile) = (
            s.cache_read("c", 1, "global")?,
            s.cache_write("c", 0, "local")?,
        );
        s.transform_layout_with(
            panel,
            BufferIndex::Write(0),
            index_map!(|k, j| [j.div_floor(8), k, j.mod_floor(8)]),
            0.0,
            false,
        )?;
        let [i, j, k] = s.get_loops("c")?;
        let ([io, ii], [jo, ji]) = (s.split(i, [None, Some(3)])?, s.split(j, [None, Some(8)])?);
        s.reorder([jo, io, k, ii, ji])?;
        s.reverse_compute_at(tile, io)?;
        s.compute_at(panel, jo)
    });
    assert_eq!(
        allocations(&result),
        ["b_global[1, K, 8]", "c_local[3, 8]"],
        "{result}"
    );
}

#[test]
fn a_tile_stays_constant_under_a_fused_loop() {
    let result = lowered(MATMUL, |s| {
        let tile = s.cache_write("c", 0, "local")?;
        let [i, j, k] = s.get_loops("c")?;
        let ([io, ii], [jo, ji]) = (s.split(i, [None, Some(3)])?, s.split(j, [None, Some(8)])?);
        s.reorder([io, jo, k, ii, ji])?;
        s.reverse_compute_at(tile, jo)?;
        let fused = s.fuse([io, jo])?;
        s.parallel(fused)
    });
    assert_eq!(allocations(&result), ["c_local[3, 8]"], "{result}");
}

#[test]
fn a_recomputed_halo_is_private_and_a_rolling_buffer_is_not() {
    let tiled = |s: &mut Schedule| {
        let [i, _] = s.get_loops("y")?;
        let [outer, _] = s.split(i, [None, Some(4)])?;
        s.compute_at("t", outer)
    };
    let is_outermost = |module: &Module| {
        matches!(
            module.funcs[0].body.as_slice()[0].kind(),
            StmtKind::Alloc(_)
        )
    };
    let halo = lowered(BLUR, tiled);
    assert_eq!(
        (allocations(&halo), is_outermost(&halo)),
        (vec!["t[6, W]".into()], false)
    );
    let rolling = lowered(BLUR, |s| tiled(s).and_then(|()| s.rolling_buffer("t", 0)));
    assert_eq!(
        (allocations(&rolling), is_outermost(&rolling)),
        (vec!["t[6, W]".into()], true)
    );
}

#[test]
fn false_hints_are_ignored() {
    let liar = "fn f(x: &Buffer<f32, 9>, y: &mut Buffer<f32, 9>) {
        let mut t = alloc::<f32>([9]);
        for i in 0..9 { 't: { reads(); writes(t[0]); store(data(t), i, x[i]); } }
        for i in 0..9 { 'y: { reads(t[0]); writes(); y[i] = t[8 - i]; } }
    }";
    assert_eq!(
        allocations(&keeps_meaning(liar, Pass::LowerBlocks)),
        ["t[9]"]
    );
}

#[test]
fn what_was_out_of_bounds_stays_so() {
    let bodies = [
        "let mut t = alloc::<f32>([N]); for i in 0..4 { t[i] = 1.0; y[0] = t[i]; }",
        "'view: { let head = &mut y[0..1]; for i in 0..N { head[i] = 1.0; } }",
        "'view: { let head = &mut y[0..1]; for i in 0..N { head[0] = if i > 0 { head[i] } else { 0.0 }; } }",
    ];
    for body in bodies {
        let text = format!("fn f<N>(y: &mut Buffer<f32, N>) {{ {body} }}");
        let result = Pass::LowerBlocks.run(&text.as_str().module()).unwrap();
        let error = run(&result, "f", &mut [Array::zeros(Scalar::F32, [3]).into()]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Fault, "{error}\nin:\n{result}");
    }
}

#[test]
fn a_value_that_a_while_carries_stays_outside_it() {
    let halving = "fn f(y: &mut Buffer<i64, 2>) {
        let mut last = alloc::<i64>([1]);
        y[0] = 8;
        while y[0] > 0 {
            for unit in 0..1 { if y[0] < 8 { y[1] += last[0]; } last[0] = y[0]; }
            y[0] /= 2;
        }
    }";
    keeps_meaning(halving, Pass::LowerBlocks);
}

#[test]
fn a_window_with_conditional_padding_does_not_shift_its_source() {
    let pool = "fn f<H, W>(image: &Buffer<f32, H, W>, peak: &mut Buffer<f32, H, W>) {
        let t = compute([H, W], |y, x| image[[y, x]]);
        peak.compute(|y, x| (0..3).map(|r| (0..3).map(|s| {
            if 1 <= y + r && y + r <= H && 1 <= x + s && x + s <= W { t[[y + r - 1, x + s - 1]] } else { -9.0 }
        }).max()).max());
    }";
    assert_eq!(allocations(&lowered(pool, |_| Ok(()))), ["t[H, W]"]);
    let by_rows = lowered(pool, |s| {
        let loops: Vec<_> = s.get_loops("peak")?;
        s.compute_at("t", loops[0])
    });
    assert_eq!(allocations(&by_rows), ["t[3, W]"], "{by_rows}");
}

#[test]
fn a_tile_that_starts_before_its_buffer_still_reaches_the_end() {
    let differences = "fn f<N>(x: &Buffer<i64, N>, y: &mut Buffer<i64, N>) {
        let t = compute([N], |i| x[i] * 2);
        y.compute(|i| if i > 0 { t[i] - t[i - 1] } else { 0 });
    }";
    for parts in [1, 8] {
        lowered(differences, |s| {
            let [i] = s.get_loops("y")?;
            let [part, _, _] = s.split(i, [Some(parts), None, Some(16)])?;
            s.read_at(part, "y", 0, "local").map(drop)
        });
    }
}
