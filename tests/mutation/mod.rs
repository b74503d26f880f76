//! Mutates sample files at random, and checks that every reader accepts or refuses each mutant.
//!
//! `TIR_MUTANTS` sets how many each test tries, and `TIR_SEED` which.

#![cfg(feature = "tvmscript")]

mod properties;

use std::panic::catch_unwind;
use std::path::Path;

use fastrand::Rng;
use tir_testing::setting;

const AWKWARD: &[&str] = &[
    "0",
    "1",
    "-1",
    "255",
    "65536",
    "2147483647",
    "2147483648",
    "4611686018427387904",
    "9223372036854775807",
    "18446744073709551615",
    "1e39",
    "0.0",
    "\"\"",
    "\"*/\\\"\\n\"",
    "größe",
    "()",
    "[]",
    "None",
    "null",
    "true",
    "True",
];

#[derive(PartialEq)]
enum Class {
    Number,
    Word,
    Space,
    Bracket,
    Symbol,
}

fn class(token: &str) -> Class {
    match token.chars().next().unwrap_or(' ') {
        c if c.is_ascii_digit() => Class::Number,
        c if c.is_alphabetic() || c == '_' => Class::Word,
        c if c.is_whitespace() => Class::Space,
        c if "()[]{}\",".contains(c) => Class::Bracket,
        _ => Class::Symbol,
    }
}

/// Words and numbers whole, and any other character alone.
fn tokens(text: &str) -> Vec<&str> {
    let is_word = |c: char| c.is_alphanumeric() || c == '_';
    let (mut tokens, mut rest) = (Vec::new(), text);
    while let Some(first) = rest.chars().next() {
        let length = rest.find(|c| !is_word(c)).unwrap_or(rest.len());
        let (token, after) = rest.split_at(length.max(first.len_utf8()));
        tokens.push(token);
        rest = after;
    }
    tokens
}

/// One small change, which more often than not leaves the text well formed.
fn mutate(text: &str, random: &mut Rng) -> String {
    let by_lines = random.u8(..4) == 0;
    let mut parts = if by_lines {
        text.split_inclusive('\n').collect()
    } else {
        tokens(text)
    };
    let visible: Vec<_> = (0..parts.len())
        .filter(|&at| !parts[at].trim().is_empty())
        .collect();
    let (Some(&at), Some(&other)) = (random.choice(&visible), random.choice(&visible)) else {
        return text.into();
    };
    let same_class = |part: &&str| class(part) == class(parts[at]);
    match random.u8(..if by_lines { 3 } else { 12 }) {
        0 => drop(parts.remove(at)),
        1 => parts.insert(at, parts[other]),
        2 => parts.swap(at, other),
        3..=6 => {
            let is_operand = |part: &str| {
                class(part) == Class::Number || class(part) == Class::Word && part.len() < 3
            };
            let operands: Vec<_> = (0..parts.len())
                .filter(|&at| is_operand(parts[at]))
                .collect();
            let at = random.choice(operands).unwrap_or(at);
            parts[at] = AWKWARD[random.usize(..AWKWARD.len())];
        }
        _ => {
            let peers: Vec<_> = parts.iter().copied().filter(same_class).collect();
            parts[at] = peers[random.usize(..peers.len())];
        }
    }
    parts.concat()
}

fn check_mutants(folder: &str, count: u64, property: fn(&str) -> bool) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/mutation/seeds")
        .join(folder);
    let mut paths: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    let seeds: Vec<_> = paths
        .iter()
        .map(|path| std::fs::read_to_string(path).unwrap())
        .collect();
    for (seed, path) in seeds.iter().zip(&paths) {
        assert!(property(seed), "{} is refused", path.display());
    }
    let mut random = Rng::with_seed(setting("TIR_SEED").unwrap_or(1));
    let mut failures = 0;
    for _ in 0..setting("TIR_MUTANTS").unwrap_or(count) {
        let seed = seeds[random.usize(..seeds.len())].clone();
        let mutant = (0..random.u8(1..=3)).fold(seed, |text, _| mutate(&text, &mut random));
        if catch_unwind(|| property(&mutant)).is_err() {
            eprintln!("the mutant was:\n{mutant}");
            failures += 1;
        }
    }
    assert_eq!(failures, 0);
}

#[test]
fn tir_text() {
    check_mutants("tir", 500, properties::tir);
}

#[test]
fn tvmscript_text() {
    check_mutants("tvmscript", 500, properties::tvmscript);
}

#[test]
fn traces() {
    check_mutants("trace", 150, properties::trace);
}

#[test]
fn tuning_records() {
    check_mutants("records", 150, properties::records);
}
