//! Loops that no schedule has marked, under `vectorize_remaining_loops`.

use tir::Machine;

use tir::schedule::Schedule;
use tir_core::interp::{Array, Value};
use tir_core::ir::Scalar;
use tir_core::lower::{LoopNote, Options, lower};

use crate::harness::{Program, program};

/// Lengths around a strip of each width, and one with several of the widest.
const LENGTHS: &[i64] = &[0, 1, 5, 16, 17, 33, 64, 211];

/// A kernel over `q`, `at` and `k`, which changes `p` and `r`, and may leave results in `out`.
fn source(ty: &str, body: &str) -> String {
    format!(
        "fn f<N>(q: &Buffer<{ty}, N>, at: &Buffer<u32, N>, k: i64, p: &mut Buffer<{ty}, N>,
            r: &mut Buffer<{ty}, N>, out: &mut Buffer<{ty}, 4>) {{ {body} }}"
    )
}

struct Case {
    source: String,
    program: Program,
}

fn case(ty: &str, body: &str) -> Case {
    Case::new(source(ty, body))
}

impl Case {
    fn new(source: String) -> Self {
        let program = program(&source).scheduled(Schedule::vectorize_remaining_loops);
        Self { source, program }
    }

    fn notes(&self) -> Vec<LoopNote> {
        let mut schedule = Schedule::new(tir::syntax::parse(&self.source).unwrap());
        schedule.vectorize_remaining_loops().unwrap();
        let mut options = Options::new(Machine::cpu(64));
        options.explains = true;
        lower(schedule.module(), "f", &options).unwrap().notes
    }

    #[track_caller]
    fn has_vectors(self) -> Self {
        let notes = self.notes();
        let is_vector = |note: &LoopNote| note.lanes > 1 && note.fallback.is_none();
        assert!(notes.iter().any(is_vector), "{notes:?} in {}", self.source);
        self
    }

    #[track_caller]
    fn stays_scalar(self, reason: &str) -> Self {
        let notes = self.notes();
        let says = |note: &LoopNote| note.fallback.as_ref().is_some_and(|it| it.contains(reason));
        let is_right = notes.iter().all(|note| note.lanes == 1) && notes.iter().any(says);
        assert!(is_right, "{notes:?} in {}", self.source);
        self
    }

    /// Arguments of this length, in which `at` holds indices and `q` is as `edit` leaves it.
    fn arguments(&self, length: i64, k: i64, edit: impl Fn(usize, f64) -> f64) -> Vec<Value> {
        let mut rng = fastrand::Rng::with_seed((length + k) as u64);
        let mut args = self.program.arguments(&[length]);
        let (ty, shape) = (args[0].as_array().unwrap().elem(), vec![length as usize]);
        let number = |at| tir::ir::Number::from(edit(at, rng.i8(0..9).into())).cast(ty);
        args[0] = Array::from_fn(ty, shape.clone(), number).into();
        let index = |_| (rng.u32(..length as u32)).into();
        args[1] = Array::from_fn(Scalar::U32, shape, index).into();
        args[2] = k.into();
        args
    }

    #[track_caller]
    fn agrees_for(&self, ks: &[i64]) {
        let calls = LENGTHS
            .iter()
            .flat_map(|&n| ks.iter().map(move |&k| (n, k)));
        (self.program).agrees_on(calls.map(|(n, k)| self.arguments(n, k, |_, it| it)));
    }

    #[track_caller]
    fn agrees(&self) {
        self.agrees_for(&[1]);
    }

    /// With a `special` value in `q` nowhere, and at places around the ends of strips.
    #[track_caller]
    fn agrees_with_one(&self, special: f64) {
        let places = [
            (0, 0),
            (5, 9),
            (17, 16),
            (64, 0),
            (64, 63),
            (211, 15),
            (211, 32),
            (211, 130),
            (211, 210),
            (211, 300),
        ];
        let call =
            |(n, place)| self.arguments(n, 1, |at, it| if at == place { special } else { it });
        self.program.agrees_on(places.map(call));
    }
}

#[track_caller]
fn all_vectorize(ty: &str, bodies: &[&str]) {
    bodies
        .iter()
        .for_each(|body| case(ty, body).has_vectors().agrees());
}

#[test]
fn independent_statements_and_reductions() {
    all_vectorize(
        "f32",
        &[
            "for i in 0..N { p[i] = 0.5 * p[i] + q[i]; r[i] -= 0.25 * p[i]; }",
            "let (mut s, mut top) = (1.0, -9.0f32);
         for i in 0..N { p[i] = q[i] * 2.0; s += p[i] * r[i]; top = top.max(r[i]); }
         out[0] = s; out[1] = top;",
            "for i in 0..N { out[0] += q[i]; if q[i] > 3.0 { out[1] -= r[i]; p[i] = 1.0; } out[0] += r[i]; }",
            "for i in 0..N { p[N - 1 - i] = q[N - 1 - i] + i as f32; r[N - 1 - i] += q[i]; }",
            "for i in 0..N { p[i] = (i - 40) as f32; r[i] = ((k << 31) - 9 + i) as f32 + (20 - i) as u64 as f32; }",
            "for t in 0..N.min(40) { for i in t..N { p[i] += q[i - t]; r[i] = p[i] - q[t]; } }",
        ],
    );
    all_vectorize(
        "i16",
        &["let (mut s, mut bits, mut seen) = (0, 0, false);
         for i in 0..N {
             let t = s + q[i];
             s = if r[i] > 2 { t - r[i] } else { t };
             bits ^= q[i] << 3;
             if q[i] == 8 { seen = true; }
         }
         out[0] = s; out[1] = bits; out[2] = seen as i16;"],
    );
}

#[test]
fn dependences_that_phases_keep() {
    all_vectorize(
        "i32",
        &[
            "for i in 0..N - 1 { p[i] = p[i + 1] + q[i]; }",
            "for i in 0..N - 1 { p[i + 1] = q[i] * 2; r[i] = p[i] + 1; }",
            "for i in 5..N { r[i] = p[i - 5] + q[i]; if q[i] > 2 { p[i] = q[i] * 3; } }",
            "for i in 0..N - 1 { p[i] = q[i] + r[i]; r[i] = p[i] + p[i + 1]; }",
            "for i in 0..N - 1 { p[i] += q[i]; p[i + 1] = r[i]; }",
            "for i in 0..N - 1 { if q[i] < 4 { r[i + 1] = p[i] + q[i]; continue; } p[i] = r[i] + 1; }",
            "for i in 0..N { if q[i] < 3 { p[i] += r[i]; } else if q[i] < 6 { r[i] += 1; } else { p[i] *= r[i]; r[i] = p[i]; } }",
            "for i in 8..N { p[i] = p[i - 8] * 3 + q[i]; }",
            "for i in 32..N { p[N - 1 - i] = p[N + 31 - i] * 3 + p[N + 15 - i]; }",
            "for i in 64..N { p[i] = p[i - 64] * 3 + q[i]; }",
            "for i in 1..N { p[N - i] = p[N - i - 1] + q[N - i]; }",
        ],
    );
}

#[test]
fn carried_scalars() {
    all_vectorize(
        "f32",
        &[
            "let (mut a, mut b) = (7.0, 9.0);
         for i in 0..N { p[i] = q[i] + a * b; b = a; a = q[i] + r[i]; }
         out[0] = a; out[1] = b;",
            "let mut t = 3.0; for i in 0..N { t = q[i] + 1.0; p[i] = t * t; } out[0] = t;",
            "let (mut a, mut b) = (N - 1, N / 2);
         for i in 0..N { p[i] = q[i] + q[a] * q[b]; b = a; a = i; }
         out[0] = (a + 2 * b) as f32;",
            "let mut j = 0; for i in 0..N - 1 { j += 1; p[j] = q[i]; } out[0] = j as f32;",
            "let (mut j, mut s) = (k, 0.0); while j < N { s += q[j]; p[j] = q[j]; j += 1; } out[0] = s + j as f32;",
        ],
    );
}

#[test]
fn selections() {
    let bodies = [
        "out[0] = (0..N).map(|i| q[i]).argmax() as f32;",
        "let (mut top, mut best) = (2.0, -1);
         for i in 0..N { if q[i] > top { top = q[i]; best = i; } p[i] = q[i]; }
         out[0] = top; out[1] = best as f32;",
        "let (mut low, mut kept) = (6.0, 0.0);
         for i in 0..N { let v = q[i] + 1.0; if r[i] > 0.0 && v <= low { low = v; kept = p[i] + i as f32; } }
         out[0] = low; out[1] = kept;",
        "let (mut last, mut place) = (0.5, -1);
         for i in 0..N { if q[i] > 7.0 { last = r[i]; place = i; } }
         out[0] = last; out[1] = place as f32;",
    ];
    for body in bodies {
        let case = case("f32", body).has_vectors();
        case.agrees();
        case.agrees_with_one(20.0);
        if !body.contains("p[i] = q[i]") {
            case.agrees_with_one(f64::NAN);
        }
    }
    // Of two zeros, the first stays.
    let zeros = "let mut top = -1.0f32; for i in 0..N { let v = (q[i] - 4.0) * 0.0; if v > top { top = v; } }
        out[0] = 1.0f32.copysign(top);";
    case("f32", zeros).has_vectors().agrees();
}

#[test]
fn running_totals() {
    all_vectorize("i32", &[
        "for i in 1..N { p[i] = p[i - 1] + q[i]; }",
        "let (mut s, mut top) = (3, 0);
         for i in 0..N { p[i] = s; if q[i] > 2 { s -= r[i]; } top = top.max(q[i] + i as i32); r[i] = top; }
         out[0] = s; out[1] = top;",
    ]);
}

#[test]
fn conditional_stores_change_only_what_they_choose() {
    for ty in ["u8", "f32"] {
        all_vectorize(
            ty,
            &[
                "for i in 0..N { if q[i] > r[i] { p[i] = q[i] + r[i]; } else if p[i] > r[i] { p[i] = r[i]; } }",
                "for i in 0..N { if q[i] > r[i] { p[i] += q[i] * r[i]; } else { r[i] -= q[i]; } }",
            ],
        );
        // Only the condition keeps it in bounds.
        let shifted = "for i in 0..N { if (at[i] as i64 * 0 + i).max(q[i] as i64) < N - 20 { p[i + 20] = r[i + 20]; } }";
        case(ty, shifted).has_vectors().agrees();
    }
}

#[test]
fn long_sums_are_still_taken_in_blocks() {
    let bodies = [
        "for i in 0..N { p[i] = q[i]; out[0] += q[i]; }",
        "for i in 0..N - 1 { p[i] = p[i + 1]; if q[i] > 0.0 { out[0] += q[i]; } }",
        "for i in 0..N { if q[i] < 0.0 { break; } out[0] += q[i]; out[1] += q[i]; }",
        "for t in 0..N / 19 { for i in 0..19 + k - 1 { p[i] = p[i + 1]; out[0] += q[i]; } }",
        "for t in 0..N { for i in 0..19 { p[i] += q[t]; r[i] = r[i + 1]; } } out[0] = p[0];",
    ];
    let length = 19 << 15;
    for body in bodies {
        let case = case("f32", body).has_vectors();
        let mut args = case.arguments(length, 1, |_, _| 0.1);
        args[3] = Array::from_fn(Scalar::F32, vec![length as usize], |_| 0.0f32.into()).into();
        let kernel = (case.program.scheduled(Schedule::sum_in_blocks)).compile(tir::Target::host());
        let (after, _) = tir_testing::run(&kernel, &args, &[], tir_testing::Layout::Dense).unwrap();
        let total = after[5].as_array().unwrap().values()[0].to_float();
        assert!(
            (total / (0.1 * length as f64) - 1.0).abs() < 1e-4,
            "{total} from {body}"
        );
    }
}

#[test]
fn packing() {
    let bodies = [
        "let mut n = 0; for i in 0..N { if q[i] > 5 { p[n] = q[i]; n += 1; } } out[0] = n as T;",
        "let (mut n, mut m) = (-1i32, 0);
         for i in 0..N {
             if q[i] > 2 && at[i] > 3 { n += 1; p[n as usize] = i as T; } else { r[m] = q[i]; m += 1; }
         }
         out[0] = n as T; out[1] = m as T;",
        "let mut n = k; for i in 1..N - 9 { if p[i] != 3 { p[n] = p[i] + 1; n += 1; } } out[0] = n as T;",
    ];
    for (ty, body) in ["i32", "i64", "u8"]
        .into_iter()
        .flat_map(|ty| bodies.map(|it| (ty, it)))
    {
        (case(ty, &body.replace('T', ty)).has_vectors()).agrees_for(&[0, 1, 4]);
    }
    let overflows = case(
        "i32",
        "let mut n = k; for i in 0..N { if q[i] > 50 { p[n] = 1; n += 1; } }",
    );
    let with = |k| overflows.arguments(64, k, |at, it| if at % 16 == 3 { 99.0 } else { it });
    (overflows.program).faults(with(61), "out of bounds", with(60));
}

#[test]
fn gathers_and_costly_arms() {
    all_vectorize(
        "f32",
        &[
            "for i in 0..N { p[i] = q[at[i] as usize].sqrt() / 3.0; }",
            "for i in 0..N { if (at[i] as i64) < N / 2 - 9 { p[i] = q[i]; } r[i] = ((at[i] as i64) >= k) as i32 as f32; }",
        ],
    );
    let gather = case(
        "f32",
        "for i in 0..N { p[i] = q[(at[i] << k as u32) as usize].sqrt() / 3.0; }",
    );
    let with = |k| gather.arguments(64, k, |_, it| it);
    (gather.program).faults(with(31), "out of bounds", with(0));

    let rare = "for i in 0..N {
        p[i] = if q[i] > 50.0 { q[i].ln().sin().exp() } else { q[i] };
        if q[i] > 50.0 { r[i] = q[i].ln().cos(); }
    }";
    let mut rare = case("f32", rare).has_vectors();
    assert!(
        rare.program
            .lowered(64)
            .unwrap()
            .module
            .to_string()
            .contains("reduce_or")
    );
    rare.program = rare.program.within(1e-5);
    rare.agrees_with_one(99.0);
}

#[test]
fn tests_at_run_time() {
    let bodies = [
        "for i in 0..N / 3 { p[i * k] += q[i]; }",
        "for i in 0..N - k { p[i] = p[i + k] + q[i]; }",
        "for i in 0..N - k { p[i + k] = p[i] + q[i]; }",
        "let mut half = k; half += 0;
         for j in 0..N - half { let (a, b) = (p[j], p[j + half]); p[j] = a + b; p[j + half] = a - b; }",
        "for i in 0..N - k { p[(i as i32 + k as i32) as usize] = q[i] - r[i]; }",
    ];
    for (body, ks) in bodies.into_iter().zip(
        [&[0, 1, 3][..]]
            .into_iter()
            .chain([&[0, 1, 7, 15, 16, 40][..]; 4]),
    ) {
        case("i32", body).has_vectors().agrees_for(ks);
    }
}

#[test]
fn indices_that_cross() {
    all_vectorize(
        "i32",
        &[
            "for i in 0..N { p[i] = p[N - 1 - i] + q[i]; }",
            "for i in 0..N { p[i] = p[N / 2] + q[i]; }",
            "let mut s = 0; for i in 0..N { p[i] = p[0] + q[i]; s += p[i]; } out[0] = s;",
        ],
    );
}

#[test]
fn a_recurrence_runs_between_vectors() {
    let heavy = "(q[i] + 1.0).sqrt() / (r[i] * r[i] + 1.0).sqrt() / (q[i] + 2.0)";
    all_vectorize(
        "f32",
        &[
            &format!(
                "let mut y = 1.0; for i in 0..N {{ y = y * 0.5 + {heavy}; p[i] = y / 3.0; }} out[0] = y;"
            ),
            &format!("for i in 0..N {{ p[at[i] as usize] -= {heavy}; }}"),
        ],
    );
}

#[test]
fn searches() {
    let bodies = [
        "for i in 0..N { if q[i] > 50 { out[0] = i as i32; break; } }",
        "for i in 0..N { p[i] = q[i] + 1; if p[i] > 50 { return; } r[i] += 1; }",
        "let (mut s, mut last) = (0, 0);
         for i in 0..N { if q[i] - last > 50 { break; } s += q[i]; last = q[i]; }
         out[0] = s; out[1] = last;",
        "let mut i = 0; while i < N && q[i] < 50 { i += 1; } out[0] = i as i32;",
        "let mut j = N - 1; while j > 0 && q[j - 1] < 50 { p[j] = p[j - 1]; j -= 1; } out[0] = j as i32;",
        "out[0] = q.iter().any(|&x| x > 50) as i32;",
        "out[0] = (0..N).all(|i| q[i] < 50) as i32;",
    ];
    for body in bodies {
        case("i32", body).has_vectors().agrees_with_one(99.0);
    }
}

#[test]
fn a_search_fails_only_where_the_loop_would() {
    // Nothing but the value that it finds keeps it in bounds.
    let unbounded = case(
        "i32",
        "let mut i = 0; while q[i] < 50 { i += 1; } out[0] = i as i32;",
    )
    .has_vectors();
    let ending_at =
        |case: &Case, n, place| case.arguments(n, 1, |at, it| if at == place { 99.0 } else { it });
    (unbounded.program).agrees_on(
        [(1, 0), (16, 15), (50, 49), (211, 100)].map(|(n, at)| ending_at(&unbounded, n, at)),
    );
    (unbounded.program).faults(
        ending_at(&unbounded, 70, 70),
        "out of bounds",
        ending_at(&unbounded, 70, 69),
    );

    let asserts =
        "for i in 0..N { if q[i] > 50 { break; } assert!(i < 40, \"too far\"); p[i] = 1; }";
    let asserts = case("i32", asserts).has_vectors();
    (asserts.program).faults(
        ending_at(&asserts, 70, 41),
        "too far",
        ending_at(&asserts, 70, 40),
    );

    let indirect = "for i in 0..N { if q[i] > 50 || r[(at[i] + q[i] as u32 / 50 * 999) as usize] > 9 { break; } }";
    case("i32", indirect)
        .stays_scalar("may be out of bounds")
        .agrees_with_one(99.0);
    let divides = "for i in 0..N { if q[i] == 99 || 7 / (q[i] - 99) > 9 { break; } }";
    case("i32", divides).agrees_with_one(99.0);
}

#[test]
fn what_must_stay_scalar_says_why() {
    let bodies = [
        (
            "for i in 1..N { p[i] = p[i - 1] * 0.5 + q[i]; }",
            "that an earlier one wrote",
        ),
        (
            "let mut s = 0.0; for i in 0..N { s += q[i]; p[i] = s; }",
            "needs the `s`",
        ),
        (
            "let mut m = 1.0; for i in 0..N { m *= 1.0 + q[i] * 0.01; } out[0] = m;",
            "needs the `m`",
        ),
        (
            "for i in 0..N { p[at[i] as usize] += q[i]; }",
            "element of `p`",
        ),
        ("for i in 0..3 { out[i] = out[i + 1]; }", "too short"),
    ];
    for (body, reason) in bodies {
        case("f32", body).stays_scalar(reason).agrees();
    }
    let sum = "let mut s = 0.0; for i in 0..N { s += q[i] * 0.1; } out[0] = s;";
    Case::new(format!("#[strict] {}", source("f32", sum)))
        .stays_scalar("needs the `s`")
        .agrees();
    case("f16", "for i in 0..N { out[0] += q[i]; }").stays_scalar("needs the `out`");
}

#[test]
fn marked_nests_are_left_alone() {
    let annotated = "#[attr(\"tir.scalar\" = 1)] for i in 0..N { p[i] = q[i]; }";
    assert_eq!(case("f32", annotated).notes(), []);
    let nest = "#[parallel] for t in 0..2 { for i in 0..N / 2 { p[t * (N / 2) + i] = q[i]; } }";
    let case = case("f32", nest).has_vectors();
    case.agrees();
    let automatic = program(&case.source).scheduled(|s| s.auto(&Machine::cpu(64)));
    assert!(
        automatic
            .lowered(64)
            .unwrap()
            .notes
            .iter()
            .all(|note| note.lanes == 1)
    );
}
