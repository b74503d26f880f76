//! Bands of long rows, and the terms that a mask excludes.

use tir::ir::{Module, Number, StmtKind};
use tir::schedule::Schedule;
use tir::{Kernel, Machine, Target, View, ViewMut, syntax, tir};
use tir_core::interp::Value;
use tir_core::lower::{Options, lower};
use tir_testing::rewrites::keeps_meaning;
use tir_testing::{Layout, Sizes, Tolerance, arguments, assert_fails, interpret, run};

use crate::{numbers, tiers};

const DOT: &str = "(0..D).map(|d| q[[h, i, d]] * k[[h, j, d]]).sum::<f32>() * (D as f32).rsqrt()";

/// The formula, with scores where `mask` holds, and sums over `range`.
fn formula(mask: &str, range: &str) -> String {
    format!(
        "let s = compute([H, T, T], |h, i, j| if {mask} {{ {DOT} }} else {{ f32::NEG_INFINITY }});
        let peak = compute([H, T], |h, i| ({range}).map(|j| s[[h, i, j]]).max());
        let e = compute([H, T, T], |h, i, j| (s[[h, i, j]] - peak[[h, i]]).exp());
        let total = compute([H, T], |h, i| ({range}).map(|j| e[[h, i, j]]).sum());
        y.compute(|h, i, d| ({range}).map(|j| e[[h, i, j]] * v[[h, j, d]]).sum::<f32>() / total[[h, i]]);"
    )
    .replace(&format!("if true {{ {DOT} }} else {{ f32::NEG_INFINITY }}"), DOT)
}

fn normalised_first(body: &str) -> String {
    let p = "let p = compute([H, T, T], |h, i, j| e[[h, i, j]] / total[[h, i]]); y.compute";
    (body.replace(" / total[[h, i]]", "").replace("y.compute", p))
        .replace("e[[h, i, j]] * v", "p[[h, i, j]] * v")
}

fn function(body: &str) -> String {
    let input = "&Buffer<f32, H, T, D>";
    format!(
        "fn f<H, T, D>(q: {input}, k: {input}, v: {input}, y: &mut Buffer<f32, H, T, D>) {{ {body} }}"
    )
}

/// Small numbers, and one in `rarity` of the kinds that a mask does not hide.
fn draw(module: &Module, sizes: &Sizes, rarity: u32, seed: u64) -> Vec<Value> {
    let mut random = fastrand::Rng::with_seed(seed);
    arguments(&module.funcs[0], sizes, |_, _| {
        let special = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY];
        Number::from(match random.u32(..rarity) {
            0 => random.choice(special).unwrap(),
            _ => random.choice([-1.0, -0.5, -0.0, 0.0, 0.5, 1.0]).unwrap(),
        })
    })
}

fn scheduled(module: &Module, sizes: &Sizes, machine: &Machine) -> Schedule {
    let mut s = Schedule::new(module);
    s.specialize(sizes.to_vec()).unwrap();
    s.auto(machine).unwrap();
    s
}

/// Runs `text` before and after its schedule, and requires that a long sequence takes little memory.
#[track_caller]
fn check(text: &str) -> String {
    let module = syntax::parse(text).unwrap();
    let plain = Kernel::compile(&module, Target::baseline()).unwrap();
    let compare = |s: &Schedule, target: Target, lengths: &[i64]| {
        let kernel = Kernel::compile(s, target.with_threads(2)).unwrap();
        for (&length, rarity) in lengths.iter().flat_map(|it| [(it, u32::MAX), (it, 1500)]) {
            let args = draw(&module, &[("H", 2), ("T", length), ("D", 19)], rarity, 7);
            let [wanted, found] = [&plain, &kernel].map(|it| run(it, &args, &[], Layout::Dense));
            let outcome =
                Tolerance::Relative(1e-4).compare(plain.func(), &found.unwrap(), &wanted.unwrap());
            assert_eq!(outcome, Ok(()), "on {target} with {length} rows of\n{s}");
        }
    };
    for target in tiers() {
        let sizes = [("H", 2), ("T", 101), ("D", 19)];
        compare(
            &scheduled(&module, &sizes, &target.machine()),
            target,
            &[101],
        );
    }
    let open = scheduled(&module, &[("H", 2), ("D", 19)], &Target::host().machine());
    compare(&open, Target::host(), &[0, 1, 25, 149]);

    // What is asked for must not depend on this machine's caches.
    let mut machine = Machine::cpu(32);
    (machine.l1_bytes, machine.l2_bytes) = (32 << 10, 512 << 10);
    let long = scheduled(&module, &[("H", 9), ("T", 2048), ("D", 64)], &machine);
    let lowered = lower(long.module(), "f", &Options::new(machine)).unwrap();
    let mut elements = 0;
    lowered.module.funcs[0].body.visit(|stmt| {
        if let StmtKind::Alloc(buffer) = stmt.kind() {
            elements += buffer.const_shape().unwrap().iter().product::<i64>();
        }
    });
    assert!(elements < 1 << 20, "{elements} temporaries in\n{long}");
    long.trace().to_rust()
}

#[test]
fn ranges_keep_a_band_of_scores() {
    for range in ["0..=i", "(i - 40).max(0)..=i", "i..T", "0..T"] {
        check(&function(&formula("true", range)));
    }
    check(&function(&normalised_first(&formula("true", "0..=i"))));
}

#[test]
fn any_layout_keeps_a_band_of_scores() {
    let causal = function(&formula("true", "0..=i"));
    check(&(causal.replace("k[[h,", "k[[h / 2,")).replace("v[[h,", "v[[h / 2,"));
    let swaps = [
        ("f32, H, T, D", "f32, T, H, D"),
        ("q[[h, i", "q[[i, h"),
        ("h, j, d", "j, h, d"),
        ("|h, i, d|", "|i, h, d|"),
    ];
    check(&(swaps.iter()).fold(causal, |text, (old, new)| text.replace(old, new)));
}

#[test]
fn masks_become_ranges() {
    for body in [
        formula("j <= i", "0..T"),
        formula("!(j > i || i - j > 40)", "0..T"),
        normalised_first(&formula("j <= i", "0..T")),
    ] {
        let steps = check(&function(&body));
        assert_eq!(steps.matches(".skip_masked_terms(").count(), 3, "{steps}");
    }
}

#[test]
fn loops_over_rows_go_in_bands() {
    let plain = format!(
        "let (mut s, mut peak, mut total) = (alloc::<f32>([T]), f32::NEG_INFINITY, 0.0);
        for j in 0..=i {{ s[j] = {DOT}; peak = peak.max(s[j]); }}
        for j in 0..=i {{ s[j] = (s[j] - peak).exp(); total += s[j]; }}
        for d in 0..D {{ y[[h, i, d]] = (0..=i).map(|j| s[j] * v[[h, j, d]]).sum::<f32>() / total; }}"
    );
    let computed = format!(
        "let s = compute([i + 1], |j| {DOT});
        let peak = (0..=i).map(|j| s[j]).max();
        let e = compute([i + 1], |j| (s[j] - peak).exp());
        let total = (0..=i).map(|j| e[j]).sum::<f32>();
        y[[h, i, ..]].compute(|d| (0..=i).map(|j| e[j] * v[[h, j, d]]).sum::<f32>() / total);"
    );
    for row in [plain, computed] {
        let steps = check(&function(&format!("for (h, i) in grid(H, T) {{ {row} }}")));
        assert!(steps.contains(".merge("), "{steps}");
    }
}

#[test]
fn a_row_that_is_too_short_still_fails() {
    let module = syntax::parse(
        "fn f<N>(x: &Buffer<f32, N, N>, y: &mut Buffer<f32, N>) {
            for i in 0..N {
                let t = compute([i], |j| x[[i, j]]);
                for j in 0..N / 2 { y[j] += t[j]; }
            }
        }",
    );
    let (module, sizes) = (module.unwrap(), [("N", 4)]);
    let mut s = Schedule::new(&module);
    s.normalize().unwrap();
    let rows = s.get_loop(0).unwrap();
    _ = s.separate::<Vec<_>>(rows);
    assert!(interpret(s.module(), "f", &draw(&module, &sizes, 9, 0), &sizes).is_err());
}

fn masked_reduction(mask: &str, hidden: &str, term: &str, fold: &str) -> Module {
    let text = format!(
        "fn f<M, N>(x: &Buffer<f32, M, N>, c: &Buffer<f32, M>, v: &Buffer<f32, N, 2>, y: &mut Buffer<f32, M, 2>) {{
            let t = compute([M, N], |i, j| if {mask} {{ x[[i, j]] }} else {{ {hidden} }});
            y.compute(|i, d| (0..N).map(|j| {term}).{fold}());
        }}"
    );
    syntax::parse(&text).unwrap()
}

#[test]
fn skipped_terms_change_no_bit() {
    let terms = [
        ("f32::NEG_INFINITY", "t[[i, j]] + c[i]", "max"),
        ("f32::INFINITY", "t[[i, j]] * 2.0", "min"),
        ("0.0", "t[[i, j]]", "sum"),
        ("-0.0", "t[[i, j]]", "sum"),
        ("0.0", "t[[i, j]] / c[i]", "sum"),
        ("0.0", "t[[i, j]] * v[[j, d]]", "sum"),
        ("0.0", "v[[j, d]] * (t[[i, j]] * c[i])", "sum"),
        (
            "f32::NEG_INFINITY",
            "(t[[i, j]] - c[i]).exp() * v[[j, d]]",
            "sum",
        ),
    ];
    let masks = [
        "j <= i",
        "j < i - 1",
        "j >= i + 1",
        "j <= i + 1 && i < j + 2",
        "j <= i + N - M",
    ];
    for (mask, (hidden, term, fold)) in masks.iter().flat_map(|it| terms.map(|term| (it, term))) {
        let module = masked_reduction(mask, hidden, term, fold);
        let mut s = Schedule::new(&module);
        s.skip_masked_terms("y").unwrap();
        let shapes = [[5, 5], [3, 6], [6, 3], [2, 2], [1, 1], [2, 0], [0, 2]];
        for (seed, [m, n]) in (0..56).zip(shapes.into_iter().cycle()) {
            let sizes = [("M", m), ("N", n)];
            let args = draw(&module, &sizes, 12, seed);
            let [wanted, found] =
                [&module, s.module()].map(|it| interpret(it, "f", &args, &sizes).unwrap());
            let outcome = Tolerance::Bits.compare(&module.funcs[0], &found, &wanted);
            assert_eq!(outcome, Ok(()), "with {sizes:?} in\n{s}");
        }
    }
}

#[test]
fn terms_that_may_count_are_kept() {
    for (mask, hidden, term, fold, reason) in [
        ("j <= i", "1e-30", "t[[i, j]]", "sum", "no condition"),
        ("j <= i", "0.0", "t[[i, j]]", "max", "no condition"),
        (
            "j <= i",
            "f32::NEG_INFINITY",
            "t[[i, j]] * c[i]",
            "max",
            "no condition",
        ),
        ("j <= i", "0.0", "c[i] / t[[i, j]]", "sum", "no condition"),
        (
            "j <= i",
            "0.0",
            "t[[i, j]] * x[[i, j]]",
            "sum",
            "no condition",
        ),
        (
            "j <= i || c[i] > 0.0",
            "0.0",
            "t[[i, j]]",
            "sum",
            "no condition",
        ),
        (
            "j <= i",
            "0.0",
            "t[[i, j]] * v[[j + M - 3, d]]",
            "sum",
            "may be an error",
        ),
    ] {
        let mut s = Schedule::new(masked_reduction(mask, hidden, term, fold));
        assert_fails(s.skip_masked_terms("y"), reason);
    }
}

#[test]
fn only_arms_that_nothing_reads_are_dropped() {
    for (kept, range, refusal) in [
        ("x[i] * x[j]", "0..=i", None),
        ("x[i] * x[j]", "0..(i + 2).min(N)", Some("no choice")),
        ("x[i - j]", "0..=i", Some("may be an error")),
    ] {
        let text = format!(
            "fn f<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {{
                let t = compute([N, N], |i, j| if j <= i {{ {kept} }} else {{ 1.0 }});
                y.compute(|i| ({range}).map(|j| t[[i, j]]).sum());
            }}"
        );
        let mut s = Schedule::new(syntax::parse(&text).unwrap());
        match refusal {
            Some(reason) => assert_fails(s.drop_unread_arms("t"), reason),
            None => _ = keeps_meaning(&*text, |s| s.drop_unread_arms("t")),
        }
    }
}

#[test]
fn lengths_may_be_data() {
    let causal = formula("true", "0..=i").replace(", T", ", len");
    let body = causal.replace("y.compute", "y[[.., 0..len, ..]].compute");
    let text = function(&format!(
        "for b in 0..2 {{ let len = lens[b] as i64; {body} }}"
    ));
    let module = syntax::parse(&text.replace("(q: ", "(lens: &Buffer<i32, 2>, q: ")).unwrap();
    let sizes = [("H", 2), ("T", 110), ("D", 19)];
    let s = scheduled(&module, &sizes, &Target::host().machine());
    let kernels = [&module, s.module()].map(|it| Kernel::compile(it, Target::host()).unwrap());
    for lens in [[110, 37], [1, 0], [99, 111], [3, -1]] {
        let mut args = draw(&module, &sizes, 5000, 1);
        args[0] = tir_testing::array::<i32>(lens);
        match kernels
            .each_ref()
            .map(|it| run(it, &args, &[], Layout::Dense))
        {
            [Ok(wanted), Ok(found)] => {
                let outcome = Tolerance::Relative(1e-4).compare(&module.funcs[0], &found, &wanted);
                assert_eq!(outcome, Ok(()), "with {lens:?}");
            }
            [wanted, found] => assert_eq!(found.is_err(), wanted.is_err(), "with {lens:?}"),
        }
    }
}

tir! {
    fn on_a_cache<T, C, D>(past: usize, q: &Buffer<f32, T, D>, k: &Buffer<f32, C, D>, y: &mut Buffer<f32, T, D>) {
        let past = past as i64;
        let s = compute([T, past + T], |i, j| (0..D).map(|d| q[[i, d]] * k[[j, d]]).sum::<f32>());
        y.compute(|i, d| (0..=past + i).map(|j| s[[i, j]] * k[[j, d]]).sum());
    }
}

#[test]
fn a_growing_cache_keeps_its_tiles() {
    let (q, k) = (numbers(50 * 16, 1), numbers(200 * 16, 2));
    let (q, k) = (View::new(&q, [50, 16]), View::new(&k, [200, 16]));
    let plain = on_a_cache::compile(&Schedule::new(on_a_cache::ir()), Target::baseline()).unwrap();
    let (mut found, mut wanted) = ([0.0; 50 * 16], [0.0; 50 * 16]);
    for past in (100..110).chain([0, 150]) {
        on_a_cache(past, &q, &k, &mut ViewMut::new(&mut found, [50, 16])).unwrap();
        (plain.call(past, &q, &k, &mut ViewMut::new(&mut wanted, [50, 16]))).unwrap();
        assert_eq!(found, wanted);
    }
    let mut y = ViewMut::new(&mut found, [50, 16]);
    assert!(on_a_cache(151, &q, &k, &mut y).is_err());
    let report = on_a_cache::report(120, &q, &k, &mut y).unwrap().to_string();
    assert!(report.contains("i_0_m"), "{report}");
}
