//! Random programs of plain loops, as users write them: imperfect, triangular and in place.
//!
//! Each stage is an [outline](outline) that is [spelt](spell) with some changes, and perhaps put in a
//! helper, or else is a [sweep](sweeps). All of them may stand in a time loop.

mod outline;
mod spell;
mod sweeps;

use fastrand::Rng;

use self::outline::{ARRAYS, Array};
use self::spell::{Speller, braced};
use self::sweeps::Sweep;
use super::{Floats, Program, Sizes, Stage, list};

/// Sums of products of whole numbers up to this are exact in `f32`.
const LARGEST_WHOLE: f64 = 200.0;
/// Floats that round start below 0.1. A recurrence that takes one past this is unstable.
const LARGEST_ROUNDED: f64 = 1e3;

impl Program {
    pub fn nests(seed: u64, stages: &[Stage]) -> Self {
        let mut rng = Rng::with_seed(seed);
        let (elem, floats) = match rng.u8(..16) {
            0..4 => ("i32", Floats::Whole),
            4 => ("i64", Floats::Whole),
            5 => (rng.choice(["i16", "u8"]).unwrap(), Floats::Whole),
            6..8 => ("f32", Floats::Whole),
            8..10 => ("f32", Floats::Strict),
            10 => ("f64", Floats::Strict),
            _ => ("f64", Floats::Close),
        };
        let is_flat = rng.u8(..6) == 0;
        let nest = |&(seed, kind): &Stage| {
            let mut rng = Rng::with_seed(seed);
            if kind == Some("sweep") {
                let is_helper = rng.u8(..8) == 0;
                return (Sweep { rng, elem, floats }.lines(), is_helper);
            }
            let (nodes, has_offsets) = outline::draw(&mut rng);
            let odds = rng.choice([u32::MAX, 24, 12, 6]).unwrap();
            let margin = rng.choice([0, 0, 1, 2]).unwrap().max(has_offsets.into());
            let is_helper = rng.u8(..8) == 0;
            let mut speller = Speller {
                rng,
                elem,
                floats,
                is_flat,
                margin,
                odds,
                vars: Vec::new(),
            };
            (speller.sequence(&nodes), is_helper)
        };
        let nests: Vec<_> = stages.iter().map(nest).collect();
        let has_temporary = rng.u8(..6) == 0;
        let signature = Signature { elem, is_flat };
        let strict = if floats == Floats::Strict {
            "#[strict]\n"
        } else {
            ""
        };
        let mut sizes = sizes(&nests, &mut rng);
        if stages.iter().all(|(_, kind)| *kind == Some("sweep")) {
            // Each of these gives a loop several strips, and an offset that is within one or is not.
            let long = |steps| vec![("N", rng.i64(60..160)), ("M", 1), ("steps", steps)];
            sizes.splice(..1, [1, 0, 3, 20].map(long));
        }
        Self {
            text: signature.module(strict, nests, has_temporary, &mut rng),
            floats,
            sizes,
            indices: Vec::new(),
            largest_float: Some(match floats {
                Floats::Whole => LARGEST_WHOLE,
                _ => LARGEST_ROUNDED,
            }),
            needs_every_element: !has_temporary,
        }
    }
}

/// Sizes as large as a budget of statements allows, since interpreting them is most of a case's cost.
/// The largest give several blocks of 32 and a remainder.
fn sizes(nests: &[(Vec<String>, bool)], rng: &mut Rng) -> Vec<Sizes> {
    const LENGTHS: [i64; 16] = [5, 7, 8, 9, 13, 16, 17, 19, 24, 29, 33, 37, 41, 64, 67, 70];
    let budget = match rng.u8(..32) {
        0 => 700_000,
        1..6 => 80_000,
        _ => 12_000,
    };
    let lines = nests.iter().flat_map(|(lines, _)| lines);
    let depths = lines.map(|line| (line.len() - line.trim_start().len()) / 4);
    let work = |length: i64| {
        depths
            .clone()
            .map(|depth| length.pow(depth as u32))
            .sum::<i64>()
    };
    let affordable = LENGTHS
        .partition_point(|&length| work(length) <= budget)
        .max(1);
    let longest = &LENGTHS[affordable.saturating_sub(5)..affordable];
    let draw = |lengths: &[i64]| {
        let [n, m] = [(); 2].map(|()| lengths[rng.usize(..lengths.len())]);
        vec![("N", n), ("M", m), ("steps", rng.i64(1..=3))]
    };
    [longest, &[0, 1, 2, 3, 4], &[1, 6, 8]].map(draw).into()
}

/// What all the functions of a program have in common.
struct Signature {
    elem: &'static str,
    is_flat: bool,
}

impl Signature {
    fn module(
        &self,
        attributes: &str,
        nests: Vec<(Vec<String>, bool)>,
        has_temporary: bool,
        rng: &mut Rng,
    ) -> String {
        let (mut body, mut helpers) = (Vec::new(), Vec::new());
        for (at, (lines, is_helper)) in nests.into_iter().enumerate() {
            if !is_helper {
                body.extend(lines);
                continue;
            }
            let arrays = used_in(&lines);
            let head = self.head(&format!("stage{at}"), &arrays);
            let argument = |array: &&Array| match array.name {
                'b' if has_temporary => "&mut b".into(),
                name => name.to_string(),
            };
            let arguments = list(arrays.iter().map(argument));
            body.push(format!("stage{at}(alpha, steps, {arguments});"));
            helpers.extend(braced(
                &format!("#[defer_checks]\n#[private]\n{head}"),
                lines,
            ));
        }
        let mut body = in_time_loop(body, rng);
        let mut arrays = used_in(&[&body[..], &helpers].concat());
        if has_temporary {
            arrays.retain(|array| array.name != 'b');
            let shape = if self.is_flat { "N * N" } else { "N, N" };
            body.insert(0, format!("let mut b = alloc::<{}>([{shape}]);", self.elem));
        }
        let head = format!(
            "#[defer_checks]\n{attributes}pub {}",
            self.head("main", &arrays)
        );
        [braced(&head, body), helpers].concat().join("\n") + "\n"
    }

    fn head(&self, name: &str, arrays: &[&Array]) -> String {
        let elem = self.elem;
        let param = |array: &&Array| {
            let shape = match array.shape.split_at(1) {
                (length, "") => length.into(),
                (rows, columns) if self.is_flat => format!("{{{rows} * {columns}}}"),
                (rows, columns) => format!("{rows}, {columns}"),
            };
            let access = if array.is_written { "&mut " } else { "&" };
            format!("{}: {access}Buffer<{elem}, {shape}>", array.name)
        };
        let params = list(arrays.iter().map(param));
        format!("fn {name}<N, M>(alpha: {elem}, steps: i64, {params})")
    }
}

/// The arrays that `lines` index, and the two that give the sizes.
fn used_in(lines: &[String]) -> Vec<&'static Array> {
    let is_used = |array: &&Array| {
        let indexed = format!("{}[", array.name);
        "zw".contains(array.name) || lines.iter().any(|line| line.contains(&indexed))
    };
    ARRAYS.iter().filter(is_used).collect()
}

fn in_time_loop(mut body: Vec<String>, rng: &mut Rng) -> Vec<String> {
    match rng.u8(..12) {
        0 => braced("for _ in 0..steps", body),
        1 => braced("for _ in 0..2", body),
        2 => {
            body.push("t += 1;".into());
            braced("let mut t = 0; while t < steps", body)
        }
        3 => {
            body.push("if t < N && z[t] > alpha { break; }".into());
            braced("for t in 0..steps", body)
        }
        _ => body,
    }
}
