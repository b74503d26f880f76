//! Many threads, many kernels, and what a warm call costs.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::atomic::{AtomicIsize, AtomicUsize, Ordering};
use std::sync::{Barrier, Mutex, MutexGuard, PoisonError};

use rayon::prelude::*;
use tir_core::ir::Scalar;
use tir_core::syntax::parse;
use tir_runtime::{Argument, Function, Kernel, Passed, Records, Target, Tier, View, ViewMut};

static LIVE_BYTES: AtomicIsize = AtomicIsize::new(0);

thread_local! {
    static ALLOCATIONS: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: it passes every request on to the system's allocator.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        LIVE_BYTES.fetch_add(layout.size() as isize, Ordering::Relaxed);
        // SAFETY: the caller's own promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        LIVE_BYTES.fetch_sub(layout.size() as isize, Ordering::Relaxed);
        // SAFETY: the caller's own promise.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

/// The tests measure the whole process, so they take turns.
fn alone() -> MutexGuard<'static, ()> {
    static TURN: Mutex<()> = Mutex::new(());
    TURN.lock().unwrap_or_else(PoisonError::into_inner)
}

const COUNT_UP: &str =
    "fn count_up<N>(y: &mut Buffer<i64, N>) { #[parallel] for i in 0..N { y[i] = i * 3; } }";

fn count_up(function: &'static Function, length: usize) {
    let mut y = vec![-1_i64; length];
    function.call(&[], &mut [Argument::output(&mut y)]).unwrap();
    assert!(y.into_iter().eq((0..length as i64).map(|at| at * 3)));
}

#[test]
fn a_warm_call_allocates_nothing() {
    let _turn = alone();
    static SOFTMAX: Function = Function::new("softmax", |_| {
        parse(
            "fn softmax<M, N>(x: &Buffer<f32, M, N>, y: &mut Buffer<f32, M, N>) {
                let e = compute([M, N], |i, j| x[[i, j]].exp());
                let total = compute([M], |i| (0..N).map(|j| e[[i, j]]).sum());
                y.compute(|i, j| e[[i, j]] / total[i]);
            }",
        )
    });
    let (x, mut y) = ([0.0_f32; 64], [0.0_f32; 64]);
    // The last shape has code for any sizes, which keeps its temporaries in scratch memory.
    for columns in [1, 2, 4, 8, 16, 32, 64] {
        let mut call = || {
            let shape = [64 / columns, columns];
            SOFTMAX
                .call(
                    &[],
                    &mut [
                        Argument::input(&View::new(&x, shape)),
                        Argument::output(&mut ViewMut::new(&mut y, shape)),
                    ],
                )
                .unwrap();
        };
        call();
        let before = ALLOCATIONS.get();
        (0..100).for_each(|_| call());
        assert_eq!(ALLOCATIONS.get(), before);
        assert_eq!(y, [1.0 / columns as f32; 64]);
    }
}

#[test]
fn new_lengths_and_positions_allocate_nothing_once_they_have_varied() {
    let _turn = alone();
    static PICK: Function = Function::new("pick", |_| {
        parse("fn pick<N>(at: i64, x: &Buffer<i64, N>) -> i64 { x[at] }")
    });
    let x: Vec<i64> = (0..1000).collect();
    let call = |at: usize| {
        let args = &mut [Argument::scalar(at as i64), Argument::input(&x[..=at])];
        assert_eq!(PICK.call(&[], args), Ok(Some(x[at].into())));
    };
    (100..110).for_each(call);
    let before = ALLOCATIONS.get();
    (110..1000).for_each(call);
    assert_eq!(ALLOCATIONS.get(), before);
}

const SUM: &str = "fn sum<N>(x: &Buffer<f32, N>) -> f32 { (0..N).map(|i| x[i]).sum() }";

/// The bits of a sum, which must have had its code already if the call `is_direct`.
fn sum(function: &'static Function, x: &[f32], is_direct: bool) -> u32 {
    if is_direct {
        let sum = function.call_directly::<f32, 3>(&[], (Passed::input(x), ()));
        return sum.expect("it is direct").unwrap().to_bits();
    }
    let sum = function.call(&[], &mut [Argument::input(x)]);
    sum.unwrap().unwrap().to_bits() as u32
}

fn terms(count: usize) -> Vec<f32> {
    (1..=count).map(|at| 1.0 / at as f32).collect()
}

#[test]
fn every_warm_call_is_direct_and_allocates_nothing_whatever_its_size() {
    let _turn = alone();
    static FUNCTION: Function = Function::new("sum", |_| parse(SUM));
    let x = terms(3000);
    let lengths = || (700..705).chain(1..40).chain([2047, 2048, 3000]);
    let first = Vec::from_iter(lengths().map(|length| sum(&FUNCTION, &x[..length], false)));
    // Records of other functions cost one more call that is not direct.
    Records::default().install();
    sum(&FUNCTION, &x[..1], false);
    let before = ALLOCATIONS.get();
    let again = lengths().map(|length| sum(&FUNCTION, &x[..length], true));
    assert!(again.eq(first.iter().copied()));
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn plain_calls_follow_the_installed_target_and_keep_the_code_of_each() {
    let _turn = alone();
    static FUNCTION: Function = Function::new("sum", |_| parse(SUM));
    let x = terms(1000);
    let is_wide = || {
        let report = FUNCTION.report(&[], &[Argument::input(&x)]).unwrap();
        report.loops.iter().any(|row| row.tier != Tier::Cranelift)
    };
    assert_eq!(Target::installed(), Target::host());
    let (on_host, host_is_wide) = (sum(&FUNCTION, &x, false), is_wide());

    Target::baseline().install().unwrap();
    assert_eq!(Target::installed(), Target::baseline());
    assert!((FUNCTION.call_directly::<f32, 3>(&[], (Passed::input(&x), ()))).is_none());
    assert!(!is_wide());
    assert_eq!(sum(&FUNCTION, &x, true), sum(&FUNCTION, &x, false));

    Target::interpreter().install().unwrap();
    let interpreted = f32::from_bits(sum(&FUNCTION, &x, false));
    assert!((interpreted - f32::from_bits(on_host)).abs() < 1e-4);

    #[cfg(feature = "cuda")]
    assert!(
        Target::cuda_for(80).install().is_err() && Target::installed() == Target::interpreter()
    );

    Target::host().install().unwrap();
    assert_eq!(
        (sum(&FUNCTION, &x, true), is_wide()),
        (on_host, host_is_wide)
    );
}

#[test]
fn a_warm_function_looks_at_new_records_and_only_at_those_for_its_target() {
    let _turn = alone();
    static FUNCTION: Function = Function::new("sum", |_| parse(SUM));
    let (x, target) = (terms(100), Target::host().with_threads(777));
    let first = sum(&FUNCTION, &x, false);
    // A call that it serves finds it stale, and lists it.
    let records = Records::parse(&format!(
        r#"{{"version":1,"function":"sum","hash":"0","shapes":[[100]],"target":"{target}","threads":777,"seconds":1,"trace":[[],[]]}}"#
    ));
    records.install();
    assert!((FUNCTION.call_directly::<f32, 3>(&[], (Passed::input(&x), ()))).is_none());
    assert_eq!(
        (sum(&FUNCTION, &x, false), records.skipped().len()),
        (first, 0)
    );
    target.install().unwrap();
    assert_eq!(
        (sum(&FUNCTION, &x, false), records.skipped().len()),
        (first, 1)
    );

    Records::default().install();
    Target::host().install().unwrap();
    assert_eq!(sum(&FUNCTION, &x, false), sum(&FUNCTION, &x, true));
}

#[test]
fn a_call_keeps_its_bits_while_another_thread_changes_the_threads() {
    let _turn = alone();
    static FUNCTION: Function = Function::new("sum", |_| parse(SUM));
    let x = terms(600_000);
    // The first lengths are fixed in their code, and the last is not.
    let lengths = [600_000, 1000, 1001, 1002, 1003, 500_000];
    let sums = || lengths.map(|length| sum(&FUNCTION, &x[..length], false));
    let first = sums();
    std::thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| (0..20).for_each(|_| assert_eq!(sums(), first)));
        }
        for threads in [1, 5, 1, 3] {
            Target::host().with_threads(threads).install().unwrap();
            assert_eq!(sums(), first);
        }
    });
    Target::host().install().unwrap();
}

#[test]
fn a_function_that_many_threads_want_is_built_once() {
    let _turn = alone();
    static BUILT: AtomicUsize = AtomicUsize::new(0);
    static SHARED: Function = Function::new("count_up", |_: &[Scalar]| {
        BUILT.fetch_add(1, Ordering::SeqCst);
        parse(COUNT_UP)
    });
    let (start, compiled) = (Barrier::new(16), AtomicUsize::new(0));
    std::thread::scope(|scope| {
        for _ in 0..16 {
            scope.spawn(|| {
                start.wait();
                count_up(&SHARED, 50_000);
                // Compiling takes thousands of allocations, and finding the code a handful.
                compiled.fetch_add((ALLOCATIONS.get() > 200).into(), Ordering::SeqCst);
            });
        }
    });
    assert_eq!(BUILT.load(Ordering::SeqCst), 1);
    assert!(
        compiled.into_inner() <= 2,
        "one thread builds the IR and one compiles it"
    );
}

#[test]
fn threads_call_and_compile_at_once_inside_and_outside_a_pool() {
    let _turn = alone();
    let functions: &'static [Function] = Vec::leak(
        (0..150)
            .map(|_| Function::new("count_up", |_| parse(COUNT_UP)))
            .collect(),
    );
    let work = |thread: usize| {
        for at in (thread..4 * functions.len()).step_by(16) {
            count_up(&functions[at / 4], [0, 7, 1000, 20_000][at % 4]);
            count_up(&functions[0], 20_000);
        }
    };
    let pool = rayon::ThreadPoolBuilder::new()
        .num_threads(8)
        .build()
        .unwrap();
    std::thread::scope(|scope| {
        (0..8).for_each(|thread| drop(scope.spawn(move || work(thread))));
        pool.install(|| (8..16).into_par_iter().for_each(work));
    });
}

/// `TIR_KERNELS=20000` runs it for longer.
#[test]
fn memory_stays_flat_over_many_different_kernels() {
    let _turn = alone();
    let count: i64 = std::env::var("TIR_KERNELS").map_or(400, |text| text.parse().unwrap());
    let run = |factor: i64| {
        let module = parse(
            &COUNT_UP
                .replace("* 3", &format!("* {factor}"))
                .replace("parallel", "vectorize"),
        )
        .unwrap();
        let mut y = [0_i64; 9];
        Kernel::compile(&module, Target::host())
            .unwrap()
            .call(&mut [Argument::output(&mut y)])
            .unwrap();
        assert_eq!(y[8], 8 * factor);
    };
    let mapped_code = || {
        let maps = std::fs::read_to_string("/proc/self/maps")
            .inspect_err(|_| eprintln!("skipped: no memory map"));
        let is_code = |line: &&str| line.contains(" r-xp ") && line.split_whitespace().count() == 5;
        let size = |line: &str| {
            line.split([' ', '-']).take(2).fold(0, |start, address| {
                i64::from_str_radix(address, 16).unwrap() - start
            })
        };
        maps.map_or(0, |maps| {
            maps.lines().filter(is_code).map(size).sum::<i64>()
        })
    };
    (0..20).for_each(run);
    let (heap, code) = (LIVE_BYTES.load(Ordering::Relaxed), mapped_code());
    (20..count).for_each(run);
    let growth = LIVE_BYTES.load(Ordering::Relaxed) - heap;
    assert!(growth < 16 << 10, "the heap grew by {growth} bytes");
    assert_eq!(mapped_code(), code);
}
