//! `Option`s, the searches that give them, and iterators with state, against Rust.

use std::cmp::Ordering;

on_slices! {
    |x, n, y|

    positions {
        let first = x.iter().position(|&v| v == n as i32);
        let last = x.iter().rposition(|&v| v < 0).map(|at| at * 100);
        y[0] = x.iter().filter(|v| **v > 0).position(|v| v % 3 == 0).map_or(-1, |at| at as i32);
        (first.unwrap_or(50) + last.unwrap_or_default()) as i64 + first.is_none() as i64
    }
    unwrapping { x.iter().position(|&v| v > n as i32).unwrap() as i64 + *x.last().expect("an item") as i64 }
    matching {
        match (x.iter().position(|&v| v < n as i32), x.get(n)) {
            (Some(0), _) => -1,
            (Some(at), Some(&v)) if y[at] > v => 2,
            (Some(at), _) => at as i64 * 10,
            (None, Some(v)) => *v as i64,
            (None, None) => -2,
        }
    }
    chains_of_lets {
        let v = 1;
        if let Some(v) = x.get(n) && *v > 0 && let Some(w) = y.get(*v as usize) { (v * w) as i64 } else { v }
    }
    a_variable_that_starts_as_none {
        let (mut best, mut previous): (_, Option<i32>) = (None, None);
        for (i, &v) in x.iter().enumerate() {
            match best {
                Some((_, most)) if most >= v => {}
                _ => best = Some((i, v)),
            }
            if previous == Some(v) || matches!(previous, Some(p) if p > v + 9) { y[i] = 0; }
            previous = Some(v).filter(|v| v % 5 != 0);
        }
        best.map_or(-1, |(i, _)| i as i64)
    }
    combinators {
        let half = |v: usize| v.is_multiple_of(2).then(|| v / 2);
        let quarter = |v: usize| -> Option<usize> { half(half(v)?) };
        let sum = half(n).zip(n.checked_sub(2)).and_then(|(a, b)| a.checked_div(b)).or(quarter(x.len()));
        sum.unwrap_or_else(|| x[3].unsigned_abs() as usize) as i64 + half(n).is_some_and(|h| x[h] > 0) as i64
    }
    extremes_as_options {
        if let Some(least) = x.iter().filter(|v| **v > n as i32).min() { y[0] = *least; }
        y[1] = x.iter().copied().max().unwrap_or(-99);
        let pair = x.iter().zip(0usize..).max().map_or(0, |(_, at)| at);
        *x.iter().skip(n).min().unwrap() as i64 + 100 * pair as i64
    }
    ties {
        let at = |best: Option<(usize, &i32)>| best.map_or(-1, |(at, _)| at as i32);
        y[0] = at(x.iter().enumerate().max_by_key(|(_, v)| *v % 3));
        y[1] = at(x.iter().enumerate().min_by(|a, b| (a.1 / 4).cmp(&(b.1 / 4)).then(Ordering::Equal)));
        if let Some(most) = y.iter_mut().skip(2).max_by_key(|v| **v) { *most = 0; }
        x.chunks(n + 1).min_by_key(|chunk| chunk[0]).map_or(0, |chunk| chunk.len() as i64)
    }
    single_items {
        y[0] = *x.iter().find(|v| **v > 3).unwrap_or(&0) + x.iter().map(|v| v * 2).nth(n).unwrap_or(1);
        y[1] = x.iter().filter(|v| **v < 0).last().copied().unwrap_or(5) + x.iter().last().map_or(0, |v| *v);
        x.iter().copied().reduce(|a, b| (a * 2 - b) % 99).or(x.iter().find_map(|v| 9i32.checked_rem(*v))).unwrap_or(0) as i64
    }
    an_array_gives_values {
        x.iter().copied().chain([n as i32, -4]).reduce(|a, b| if b % 2 == 0 { a } else { b }).unwrap_or(0) as i64
    }
    closures_see_the_same_items {
        let mut calls = 0;
        let total: i32 = x.iter().inspect(|_| calls += 1).skip_while(|v| **v < 0).filter(|v| **v != 1).step_by(2).take(n).sum();
        let mut others = 0;
        let pairs = y.iter().zip(x.iter().inspect(|_| others += 1).filter(|v| **v > 0)).count();
        (total * 10_000 + calls * 100 + others) as i64 + pairs as i64
    }
    running_totals {
        for (to, total) in y.iter_mut().zip(x.iter().scan(0, |sum, v| { *sum += v; (*sum < 30).then_some(*sum) })) { *to = total; }
        (2..).take_while(|d| d * d <= x.len() + n).map_while(|d| 5usize.checked_sub(d)).count() as i64
    }
    chained_and_flattened {
        'all: for round in 0..2 {
            for (at, v) in x.chunks(3).flat_map(|c| c.iter().rev().map(move |v| v + c[0])).chain(std::iter::once(40)).enumerate().skip(1) {
                if v == n as i32 { continue; }
                if v == -(n as i32) { continue 'all; }
                if at > 9 + round { break; }
                y[at] += v;
            }
        }
        x.iter().filter_map(|v| v.checked_div(v % 3)).zip(x.iter().cycle().skip(n)).fold(0, |hash, (a, b)| (hash * 3 + (a - b) as i64) % 1009)
    }
    stepping {
        let (mut items, mut doubled) = (x.iter(), y.iter_mut().skip(1));
        let first = *items.next().unwrap();
        let mut pairs = x.chunks_exact(2).map(|pair| pair[0] - pair[1]);
        while let Some(gap) = pairs.next() && gap != n as i32 {
            if let Some(to) = doubled.next() { *to = 2 * gap; }
        }
        (items.fold(first, |most, v| most.max(*v)) * 100 + pairs.sum::<i32>()) as i64
    }
    extremes_by_their_use {
        fn spread(x: &[i32]) -> Option<i32> {
            let least = x.iter().min()?;
            Some(x.iter().max()? - least)
        }
        let most = if n == 0 { None } else { x.iter().copied().skip(n).max() };
        (spread(x).unwrap_or(-1) * 100 + most.unwrap_or(-7)) as i64
    }
    made_by_closures {
        let steps = std::iter::successors(Some(x.len() + n + 1), |&v| (v != 1).then(|| if v % 2 == 0 { v / 2 } else { 3 * v + 1 })).count();
        let mut state = 1;
        for (to, v) in y.iter_mut().zip(std::iter::repeat_with(|| { state = state * 5 % 13; state })) { *to = v; }
        steps as i64 * 100 + state as i64
    }
    orderings {
        let first = loop {
            match y[0].cmp(&(n as i32)) {
                Ordering::Less => y[0] += 2,
                Ordering::Equal => break 0,
                Ordering::Greater => break y[0],
            }
        };
        first as i64
    }
}
