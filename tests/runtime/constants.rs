//! Constant arguments: what is prepared once, who keeps it, and that no result or error changes.

use std::time::Duration;

use tir::ir::{Module, Number, Scalar};
use tir::schedule::{Schedule, Trace};
use tir::syntax::parse;
use tir::tune::{Records, Tuner};
use tir::{Argument, Constant, ErrorKind, Input, Kernel, Target, View, ViewMut, f16, tir};

use super::{numbers, tiers};

tir! {
    fn linear<M, N, K>(w: &Buffer<f32, N, K>, x: &Buffer<f32, M, K>, y: &mut Buffer<f32, M, N>) {
        y.compute(|m, n| (0..K).map(|k| x[[m, k]] * w[[n, k]]).sum());
    }

    fn scaled<N>(a: &Buffer<i32, N>, b: &Buffer<i32, N>, x: &Buffer<i32, N>, y: &mut Buffer<i32, N>) {
        let both = compute([N], |i| a[i] * b[i]);
        y.compute(|i| both[i] + x[i]);
    }

    fn shifted<N>(by: i64, w: &Buffer<i32, N>) -> i32 {
        let moved = compute([N], |i| w[(i + by) % N] * 2);
        moved[0] + moved[N - 1]
    }

    fn quotient<N>(stop: i32, w: &Buffer<i32, N>) -> i32 {
        assert!(stop != 1, "stopped first");
        let inverse = compute([N], |i| 1000 / w[i]);
        inverse[0] + stop
    }

    #[derive(Clone, Copy)]
    struct Block { scale: f16, levels: [i8; 6] }

    #[derive(Clone, Copy)]
    struct Padded { level: u8, scale: f32 }

    fn blocks<N, B>(w: &Buffer<Block, N, B>, zero: f32, y: &mut Buffer<f32, N>) {
        let sums = compute([N], |n| {
            grid(B, 6).map(|(b, j)| w[[n, b]].scale as f32 * w[[n, b]].levels[j] as f32).sum::<f32>()
        });
        y.compute(|n| sums[n] * zero);
    }

    fn fields<N>(w: &Buffer<Padded, N>, x: f32, y: &mut Buffer<f32, N>) {
        let levels = compute([N], |n| w[n].level as f32 + 1.0);
        let scales = compute([N], |n| w[n].scale + 1.0);
        y.compute(|n| levels[n] * x + scales[n]);
    }
}

/// Each has a constant `w`, and perhaps `v`. Beside it are the bytes that `w` or `v` must at least keep.
const PROGRAMS: [(&str, usize); 15] = [
    (
        "fn f<M>(w: &Buffer<f32, 83, 37>, x: &Buffer<f32, M, 37>, y: &mut Buffer<f32, M, 83>) {
            y.compute(|m, n| (0..37).map(|k| x[[m, k]] * w[[n, k]]).sum::<f32>().max(0.0)); }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<f16, 70, 301>, x: &Buffer<f32, M, 70>, y: &mut Buffer<f32, M, 301>) {
            for i in 0..M { for k in 0..70 { for j in 0..301 { y[[i, j]] += x[[i, k]] * w[[k, j]] as f32; } } } }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<i8, 45, 35>, x: &Buffer<u8, M, 35>, y: &mut Buffer<i32, M, 45>) {
            y.compute(|m, n| (0..35).map(|k| x[[m, k]] as i32 * w[[n, k]] as i32).sum()); }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<u8, 32, 40>, zero: &Buffer<u8, 1>, x: &Buffer<i8, M, 32>, y: &mut Buffer<i32, M, 40>) {
            y.compute(|m, n| (0..32).map(|k| x[[m, k]] as i32 * (w[[k, n]] as i32 - zero[0] as i32)).sum()); }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<f32, { 9 * M }, { M + 20 }>, x: &Buffer<f32, 5, { M + 20 }>, y: &mut Buffer<f32, 5, { 9 * M }>) {
            y.compute(|m, n| (0..M + 20).map(|k| x[[m, k]] * w[[n, k]]).sum()); }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<f32, 19, 3, 5>, x: &Buffer<f32, { M + 2 }, 5>, y: &mut Buffer<f32, M, 19>) {
            y.compute(|i, o| grid(3, 5).map(|(r, c)| x[[i + r, c]] * w[[o, r, c]]).sum()); }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<f32, 40, 21>, v: &Buffer<f32, 21, 40>, x: &Buffer<f32, M, 21>, y: &mut Buffer<f32, M, 21>) {
            let h = compute([M, 40], |m, n| (0..21).map(|k| x[[m, k]] * w[[n, k]]).sum::<f32>().max(0.0));
            y.compute(|m, n| (0..40).map(|k| h[[m, k]] * v[[n, k]]).sum()); }",
        0,
    ),
    (
        "fn f<M>(w: &Buffer<i8, 33, 20>, v: &Buffer<f32, 33>, x: &Buffer<f32, M, 20>, y: &mut Buffer<f32, M, 33>) {
            let real = compute([33, 20], |n, k| w[[n, k]] as f32 * v[n]);
            y.compute(|m, n| (0..20).map(|k| x[[m, k]] * real[[n, k]]).sum()); }",
        4 * 33 * 20,
    ),
    (
        "fn f<M>(w: &Buffer<i32, 17, 9>, x: &Buffer<i32, M>, y: &mut Buffer<i32, M, 17>) {
            let sums = compute([17], |n| (0..9).map(|k| w[[n, k]]).sum::<i32>());
            y.compute(|m, n| sums[n] * x[m]); }",
        4 * 17,
    ),
    (
        "fn f<M>(w: &Buffer<f32, 50>, x: &Buffer<f32, M>, y: &mut Buffer<f32, M, 50>) {
            let total = (0..50).map(|i| w[i]).sum::<f32>();
            let centred = compute([50], |i| w[i] - total);
            y.compute(|m, i| centred[i] * x[m] + total); }",
        4 * 50,
    ),
    (
        "fn f<M>(w: &Buffer<u8, 99>, x: &Buffer<u8, M>, y: &mut Buffer<i32, M>) {
            let mut counts = alloc::<i32>([256]);
            for i in 0..99 { counts[w[i] as i64] += 1; }
            y.compute(|m| counts[x[m] as i64]); }",
        4 * 256,
    ),
    (
        "fn f<M>(w: &Buffer<f32, 30>, x: &Buffer<f32, M>, y: &mut Buffer<f32, M, 30>) {
            let large = compute([30], |i| w[i] > 1.0);
            y.compute(|m, i| if large[i] { x[m] } else { 7.0 }); }",
        30,
    ),
    // A temporary that is later changed by an ordinary argument.
    (
        "fn f<M>(w: &Buffer<i32, 8>, x: &Buffer<i32, M>, y: &mut Buffer<i32, 8>) {
            let mut t = compute([8], |i| w[i] * 3);
            for m in 0..M { t[m % 8] += x[m]; }
            y.compute(|i| t[i]); }",
        0,
    ),
    // One that is read between its writes.
    (
        "fn f<M>(w: &Buffer<i32, 8>, x: &Buffer<i32, M>, y: &mut Buffer<i32, 8>) {
            let mut t = compute([8], |i| w[i] * 3);
            y.compute(|i| t[7 - i] + x[0]);
            for i in 0..8 { t[i] += w[7 - i]; }
            for i in 0..8 { y[i] += t[7 - i]; } }",
        0,
    ),
    // One whose length an ordinary argument gives.
    (
        "fn f<M>(w: &Buffer<i32, 8>, y: &mut Buffer<i32, M>) {
            let t = compute([M], |m| (0..m).map(|i| w[i % 8]).sum::<i32>());
            y.compute(|m| t[M - 1 - m]); }",
        0,
    ),
];

/// Small whole numbers, in which every order of summing gives the same.
fn random_bytes(elem: Scalar, shape: &[usize], seed: usize) -> Vec<u64> {
    let values = numbers(shape.iter().product(), seed as u64);
    let mut words = vec![0_u64; (values.len() * elem.bytes()).div_ceil(8)];
    let places = bytemuck::cast_slice_mut::<_, u8>(&mut words).chunks_exact_mut(elem.bytes());
    for (place, value) in places.zip(values) {
        let number = Number::from(value).cast(elem);
        place.copy_from_slice(&number.to_bits().to_le_bytes()[..elem.bytes()]);
    }
    words
}

/// The last argument after each of two calls on so many `rows`, and the bytes that the constants then keep.
fn outcome(
    module: &Module,
    kernel: &Kernel,
    rows: i64,
    is_constant: bool,
) -> (Vec<Vec<u64>>, usize) {
    let func = module.entry().unwrap();
    let sizes = [(func.sizes[0].clone(), rows)];
    let shapes = Vec::from_iter(func.buffers().map(|it| it.shape_for(&sizes).unwrap()));
    let forms = || func.buffers().zip(&shapes).enumerate();
    let length = |elem: Scalar, shape: &[usize]| elem.bytes() * shape.iter().product::<usize>();
    let constants = Vec::from_iter(forms().map(|(at, (buffer, shape))| {
        let words = random_bytes(buffer.elem, shape, at);
        let bytes: &[u8] = &bytemuck::cast_slice(&words)[..length(buffer.elem, shape)];
        ["w", "v"]
            .contains(&&*buffer.name)
            .then(|| Constant::new(bytes).unwrap())
    }));
    let call = |round: usize| {
        let seed = |at: usize| at + 100 * round * usize::from(constants[at].is_none());
        let mut arrays =
            Vec::from_iter(forms().map(|(at, it)| random_bytes(it.0.elem, it.1, seed(at))));
        let args = forms()
            .zip(&mut arrays)
            .map(|((at, (buffer, shape)), words)| {
                let bytes = &mut bytemuck::cast_slice_mut(words)[..length(buffer.elem, shape)];
                match constants[at].as_ref().filter(|_| is_constant) {
                    Some(constant) => Argument::constant_bytes(constant, buffer.elem, shape),
                    None => Argument::bytes_mut(bytes, buffer.elem, shape),
                }
            });
        kernel.call(&mut Vec::from_iter(args)).unwrap();
        arrays.pop().unwrap()
    };
    let outputs = vec![call(0), call(1)];
    (
        outputs,
        constants
            .iter()
            .flatten()
            .map(Constant::prepared_bytes)
            .sum(),
    )
}

fn marked(module: &Module) -> Schedule {
    let names = module.entry().unwrap().buffers().map(|it| &*it.name);
    let mut s = Schedule::new(module);
    s.mark_constant(Vec::from_iter(
        names.filter(|name| ["w", "v"].contains(name)),
    ))
    .unwrap();
    s
}

#[test]
fn programs_give_the_interpreters_results_with_constants_and_without() {
    for (text, least) in PROGRAMS {
        let module = parse(text).unwrap();
        let interpreter = Kernel::compile(&module, Target::interpreter()).unwrap();
        for (rows, is_fixed) in [(1, true), (4, true), (13, true), (7, false)] {
            let (wanted, _) = outcome(&module, &interpreter, rows, true);
            for target in tiers().map(|tier| tier.with_threads(1 + rows as usize % 2)) {
                let mut s = marked(&module);
                if is_fixed {
                    s.specialize([("M", rows)]).unwrap();
                }
                s.auto(&target.machine()).unwrap();
                let kernel = Kernel::compile(&s, target).unwrap();
                let (found, kept) = outcome(&module, &kernel, rows, true);
                assert!(found == wanted, "{rows} rows on {target}:\n{s}");
                assert!(
                    kept >= least,
                    "{kept} bytes for {rows} rows on {target}:\n{s}"
                );
                if rows == 4 {
                    assert!(outcome(&module, &kernel, rows, false) == (wanted.clone(), 0));
                }
            }
        }
    }
}

#[test]
fn a_copy_in_any_tiles_keeps_the_result_and_its_trace_replays() {
    let module = parse(
        "fn f<M>(w: &Buffer<i8, 11, 9>, x: &Buffer<i32, M, 7>, y: &mut Buffer<i32, M, 11>) {
            y.compute(|m, n| (0..7).map(|k| x[[m, k]] * (w[[n, k + 2]] as i32 - 3)).sum()); }",
    )
    .unwrap();
    let interpreted = |s: &Schedule| Kernel::compile(s, Target::interpreter()).unwrap();
    let (wanted, _) = outcome(&module, &interpreted(&marked(&module)), 3, true);
    for (tiles, bytes) in [
        ([1, 1, 1], 11 * 7),
        ([5, 4, 1], 12 * 7),
        ([1, 16, 2], 16 * 8),
    ] {
        let mut s = marked(&module);
        s.pack_constant("y", 2, tiles).unwrap();
        let mut again = Schedule::new(&module);
        let trace = Trace::from_json(&s.trace().to_json()).unwrap();
        trace.apply(&mut again).unwrap();
        assert_eq!(outcome(&module, &interpreted(&again), 3, true).0, wanted);
        let kernel = Kernel::compile(&parse(&again.to_string()).unwrap(), Target::host()).unwrap();
        assert_eq!(outcome(&module, &kernel, 3, true), (wanted.clone(), bytes));
    }
    for (read, tiles, reason) in [
        (1, vec![1, 4, 1], "may differ from call to call"),
        (2, vec![1, 0, 1], "are not tiles"),
        (2, vec![4], "are not tiles"),
        (9, vec![1, 4, 1], "different loads"),
    ] {
        let error = marked(&module).pack_constant("y", read, tiles).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[test]
fn a_copy_does_not_hide_an_access_that_is_out_of_bounds() {
    let mut s = Schedule::new(
        parse(
            "fn f<N, K>(w: &Buffer<f32, N, K>, y: &mut Buffer<f32, K>) {
                y.compute(|j| (0..K).map(|k| w[[j, k]]).sum()); }",
        )
        .unwrap(),
    );
    s.mark_constant(["w"]).unwrap();
    let error = s.pack_constant("y", 1, [8, 1]).unwrap_err();
    assert!(error.to_string().contains("in bounds"), "{error}");
}

fn product(w: &impl Input<f32, 2>, x: &[f32], [n, k]: [usize; 2]) -> Vec<f32> {
    let (rows, mut y) = (x.len() / k, vec![0.0; x.len() / k * n]);
    let x = View::new(x, [rows, k]);
    linear(w, &x, &mut ViewMut::new(&mut y, [rows, n])).unwrap();
    y
}

#[test]
fn layers_and_threads_share_code_and_all_numbers_of_rows_share_one_copy() {
    let shape @ [n, k] = [192, 70];
    let stored = [1, 2].map(|seed| numbers(n * k, seed));
    let layers = (stored.each_ref()).map(|w| Constant::new(&View::new(w, shape)).unwrap());
    let check = |rows: usize| {
        let x = numbers(rows * k, 3);
        for (layer, w) in layers.iter().zip(&stored) {
            let dot = |at: usize| (0..k).map(|i| x[at / n * k + i] * w[at % n * k + i]).sum();
            let wanted: Vec<f32> = (0..rows * n).map(dot).collect();
            assert_eq!(product(layer, &x, shape), wanted);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| [40, 4, 1].map(check));
        }
    });
    // By the end, the rows have been seen to vary.
    [2, 3, 5, 9, 14, 33, 100].into_iter().for_each(check);
    assert_eq!(
        layers.each_ref().map(Constant::prepared_bytes),
        [4 * n * k; 2]
    );
    let x = numbers(4 * k, 4);
    let ordinary = product(&View::new(&stored[0], shape), &x, shape);
    assert_eq!(product(&layers[0].clone(), &x, shape), ordinary);

    let (across, mut y) = (View::new(&x, [k, 4]).permuted([1, 0]), vec![0.0; 4 * n]);
    linear(&layers[0], &across, &mut ViewMut::new(&mut y, [4, n])).unwrap();
    let transposed = Vec::from_iter((0..4 * k).map(|at| x[at % k * 4 + at / k]));
    assert_eq!(y, product(&layers[0], &transposed, shape));
}

#[test]
fn a_new_constant_never_gets_what_a_dropped_one_had() {
    let (table, mut y) = (Constant::new(&[1, 2, 3]).unwrap(), [0; 3]);
    for factor in 0..40 {
        let other = Constant::new(&[factor; 3]).unwrap();
        for x in [0, 5] {
            scaled(&table, &other, &[x; 3], &mut y).unwrap();
            assert_eq!(y, [1, 2, 3].map(|it| it * factor + x));
            scaled(&other, &other, &[x; 3], &mut y).unwrap();
            assert_eq!(y, [factor * factor + x; 3]);
            scaled(&table, &[factor + x; 3], &table, &mut y).unwrap();
            assert_eq!(y, [1, 2, 3].map(|it| it * (factor + x + 1)));
        }
        assert_eq!((table.prepared_bytes(), other.prepared_bytes()), (0, 24));
    }
}

#[test]
fn a_constant_keeps_a_bounded_number_of_forms() {
    let module = parse(
        "fn f<N>(w: &Buffer<i32, N>, x: i32) -> i32 {
            let t = compute([N], |i| w[i] * 2); t[x as i64] }",
    )
    .unwrap();
    let bytes = Constant::new(bytemuck::cast_slice::<i32, u8>(&[5, 6, 7])).unwrap();
    for count in 1..=12 {
        let factor = format!("* {}", count + 1);
        let text = module.to_string().replace("* 2", &factor);
        let kernel = Kernel::compile(&marked(&parse(&text).unwrap()), Target::host()).unwrap();
        let w = Argument::constant_bytes(&bytes, Scalar::I32, &[3]);
        let found = kernel.call(&mut [w, Argument::scalar(2)]).unwrap();
        assert_eq!(found, Some((7 * (count + 1)).into()));
        assert_eq!(bytes.prepared_bytes(), 12 * count.min(8) as usize);
    }
}

#[test]
fn a_kernel_with_more_temporaries_than_that_keeps_them_all() {
    let each = |text: fn(i32) -> String| String::from_iter((1..=11).map(text));
    let stages = each(|at| format!("let t{at} = compute([3], |i| w[i] * {at});"));
    let terms = each(|at| format!(" + t{at}[x]"));
    let text = format!("fn f(w: &Buffer<i32, 3>, x: i64) -> i32 {{ {stages} 0{terms} }}");
    let kernel = Kernel::compile(&marked(&parse(&text).unwrap()), Target::host()).unwrap();
    let w = Constant::new(&[5, 6, 7]).unwrap();
    let found = kernel.call(&mut [Argument::input(&w), Argument::scalar(1_i64)]);
    assert_eq!(
        (found, w.prepared_bytes()),
        (Ok(Some((6 * 66).into())), 11 * 12)
    );
}

#[test]
fn an_integer_argument_is_not_taken_for_a_constant() {
    let stored = Vec::from_iter(0..50);
    let w = Constant::new(&stored).unwrap();
    for by in (0..30).chain(0..30) {
        assert_eq!(shifted(by, &w), shifted(by, &stored));
    }
}

#[test]
fn errors_are_those_of_an_ordinary_call() {
    for stored in [[4, 0, 2], [4, 5, 2]] {
        let w = Constant::new(&stored).unwrap();
        for stop in [0, 1, 2, 0] {
            let found = quotient(stop, &w);
            assert_eq!(found, quotient(stop, &stored));
            assert_eq!(found.is_ok(), stop != 1 && stored[1] != 0);
        }
    }
    let (w, mut y) = (Constant::new(&[1, 2]).unwrap(), [0; 3]);
    let error = scaled(&w, &w, &[0; 3], &mut y).unwrap_err();
    assert_eq!(Err(error), scaled(&[1, 2], &[1, 2], &[0; 3], &mut y));

    let error = Constant::new(&View::new(&[0_u8; 5], [2, 3])).unwrap_err();
    assert!(error.kind() == ErrorKind::Argument && error.message().contains("[2, 3]"));
    let vast = View::strided(&[0_u8], [1 << 40, 1 << 40], [0, 0]);
    assert!(Constant::new(&vast).is_err() && Constant::from_input(&vast).is_err());
}

#[test]
fn structs_are_constants_too() {
    let block = |at: i8| Block {
        scale: f16::from_f32(at.into()),
        levels: [at, 1, -2, 3, 4, -at / 2],
    };
    let stored = Vec::from_iter((0..15).map(block));
    let view = View::new(&stored, [3, 5]).permuted([1, 0]);
    let (w, mut wanted, mut found) = (Constant::new(&view).unwrap(), [0.0; 5], [0.0; 5]);
    for zero in [2.0, 3.0] {
        blocks(&view, zero, &mut wanted).unwrap();
        blocks(&w, zero, &mut found).unwrap();
        assert_eq!((found, w.prepared_bytes()), (wanted, 4 * 5));
    }

    let padded = [(1, 0.5), (2, 4.0)].map(|(level, scale)| Padded { level, scale });
    let (w, mut y) = (Constant::new(&padded).unwrap(), [0.0; 2]);
    fields(&w, 10.0, &mut y).unwrap();
    assert_eq!((y, w.prepared_bytes()), ([21.5, 35.0], 16));
}

#[test]
fn any_view_is_copied_in_row_major_order() {
    let data = Vec::from_iter(0..24);
    for view in [
        View::new(&data, [4, 6]),
        View::new(&data, [4, 6]).permuted([1, 0]),
        View::strided(&data, [3, 4], [7, 1]),
        View::strided(&data, [3, 4], [-8, -2]),
        View::strided(&data, [3, 4], [0, 1]),
        View::new(&[], [0, 3]),
    ] {
        let copied = |x: &dyn Input<i32, 2>| {
            let mut y = vec![-1; view.shape().iter().product()];
            super::copy(x, &mut ViewMut::new(&mut y, view.shape())).unwrap();
            y
        };
        for constant in [Constant::new(&view), Constant::from_input(&view)] {
            assert_eq!(copied(&constant.unwrap()), copied(&view));
        }
    }
}

#[test]
fn a_record_serves_only_calls_with_the_same_constants() {
    let (stored, x, mut y) = (numbers(32 * 24, 1), numbers(4 * 24, 2), [0.0_f32; 4 * 32]);
    let (view, x) = (View::new(&stored, [32, 24]), View::new(&x, [4, 24]));
    let (w, mut y) = (Constant::new(&view).unwrap(), ViewMut::new(&mut y, [4, 32]));
    let mut args = [Argument::input(&w), x.into(), Argument::output(&mut y)];
    let mut tuner = Tuner::new(Target::host()).with_budget(Duration::from_millis(200));
    let tuned = tuner.tune(&linear::ir(), &args).unwrap();
    assert_eq!(w.prepared_bytes(), 0);

    let records = Records::parse(&tuned.record().to_string());
    let found = records.find(&linear::ir(), &args, Target::host()).unwrap();
    assert!(found.to_string().contains("tir.constant"));
    args[0] = view.into();
    assert!(records.find(&linear::ir(), &args, Target::host()).is_none());
    assert!(records.skipped().is_empty());
}
