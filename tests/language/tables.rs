//! Tables of constants, which are filled neither in a loop nor at each call.

use tir::schedule::Schedule;
use tir::{Argument, Kernel, Result, Target, View, tir};

static HASHES: [u32; 256] = {
    let (mut table, mut at) = ([0; 256], 0);
    while at < 256 {
        table[at] = (at as u32).wrapping_mul(2_654_435_761);
        at += 1;
    }
    table
};
const LEVELS: [[f64; 5]; 14] = [[0.5, -1.0, 2.0, 1e300, -0.0]; 14];
const HALVES: [tir::f16; 2] = [tir::f16::ONE, tir::f16::MIN];
const STEPS: [i8; 4] = [-9, -2, 3, 100];

tir! {
    #[private]
    fn hash(byte: u8) -> u32 { HASHES[byte as usize] }

    #[private]
    fn step(byte: u8) -> i8 { STEPS[byte as usize % 4] }

    #[private]
    fn mixed(byte: u8) -> u32 { hash(byte) ^ hash(!byte) ^ step(byte) as u32 }

    fn converted(at: usize) -> (f32, i32) { (HALVES[at] as f32, HALVES[at] as i32) }

    fn scramble<N>(x: &Buffer<u8, N>, row: usize, y: &mut Buffer<u32, N>) -> f64 {
        assert!(N > 0);
        y.compute(|i| if x[i] > 9 { mixed(x[i]) } else { hash(x[i]) });
        LEVELS[row][x[0] as usize % 5]
    }
}

fn scrambled(byte: u8) -> u32 {
    let hash = |byte: u8| HASHES[usize::from(byte)];
    match byte {
        0..=9 => hash(byte),
        _ => hash(byte) ^ hash(!byte) ^ STEPS[usize::from(byte % 4)] as u32,
    }
}

#[test]
fn every_kind_of_call_finds_them() -> Result<()> {
    let x = Vec::from_iter((0..6000_u32).map(|i| (i * 37 + 3) as u8));
    let mut schedule = Schedule::new(scramble::ir());
    schedule.auto(&Target::host().machine())?;
    let mut kernels = Vec::new();
    for target in super::targets().into_iter().chain([Target::host()]) {
        kernels.push(Some(scramble::compile(&schedule, target)?));
    }
    kernels.push(Some(scramble::compile(
        &Schedule::new(scramble::ir()),
        Target::host(),
    )?));
    for kernel in kernels.iter().chain([&None]) {
        for (len, stride) in [(6000, 1), (6000, 1), (41, 3)] {
            let (view, mut y) = (View::strided(&x, [len], [stride]), vec![0; len]);
            let mut call = |row| match kernel {
                Some(kernel) => kernel.call(&view, row, &mut y),
                None => scramble(&view, row, &mut y),
            };
            assert_eq!(call(14).unwrap_err().kind(), tir::ErrorKind::Fault);
            assert_eq!(call(13)?, 1e300);
            let expected = x.iter().step_by(stride as usize).map(|&it| scrambled(it));
            assert!(y.into_iter().eq(expected.take(len)), "{kernel:?}");
        }
    }
    Ok(())
}

#[test]
fn half_precision_entries_are_converted() {
    assert_eq!(converted(1), Ok((-65504.0, -65504)));
}

#[test]
fn those_of_helpers_are_filled_once_and_before_the_loops() -> Result<()> {
    let mut schedule = Schedule::new(scramble::ir());
    schedule.normalize()?;
    let text = schedule.func()?.to_string();
    let (before, loops) = text.split_once("for ").unwrap();
    for table in ["alloc::<u32>([256])", "alloc::<i8>([4])"] {
        assert_eq!(before.matches(table).count(), 1, "{text}");
        assert!(!loops.contains(table), "{text}");
    }
    Ok(())
}

#[test]
fn an_array_that_changes_is_no_table() -> Result<()> {
    let squares = format!("{:?}", Vec::from_iter((0..70).map(|i| i * i)));
    for (change, expected) in [
        ("", 3 * 25),
        ("t[k] += 1;", 3 * 26),
        ("if k > 9 { t[5] = 0; }", 3 * 25),
        ("let old = t[k]; t[5] = 1; t[6] = old;", 3),
        ("bump(&mut t, k, 2);", 3 * 27),
    ] {
        let module = tir::syntax::parse(&format!(
            "#[private] fn bump(t: &mut [i64], k: usize, times: i64) {{ if times > 0 {{ t[k] += 1; bump(t, k, times - 1); }} }}
             #[private] fn entry(k: usize) -> i64 {{ let mut t = {squares}; {change} t[k] }}
             fn thrice(k: usize) -> i64 {{ let mut sum = 0; for _ in 0..3 {{ sum += entry(k); }} sum }}"
        ))?;
        let mut schedule = Schedule::new(module);
        schedule.normalize()?;
        let kernel = Kernel::compile(&schedule, Target::host())?;
        for _ in 0..2 {
            let result = kernel.call(&mut [Argument::scalar(5_i64)])?;
            assert_eq!(result, Some(i64::from(expected).into()), "{change}");
        }
    }
    Ok(())
}
