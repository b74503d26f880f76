//! `mem::swap`, and variables that refer to one slice and then another, against Rust.

use std::mem::{self, swap};

on_slices! {
    |x, n, y|

    swapping_numbers {
        let (mut a, mut b, mut pair) = (1, n as i32, (2, 3));
        swap(&mut a, &mut b);
        mem::swap(&mut y[0], &mut a);
        let mut other = (b, 9);
        std::mem::swap(&mut pair, &mut other);
        (a * 100 + mem::replace(&mut b, 4) * 10 + mem::take(&mut y[1]) + b + pair.1) as i64
    }
    ping_pong {
        let (mut now, mut next) = (x.to_vec(), vec![0; x.len()]);
        for _ in 0..n {
            for (i, w) in now.windows(3).enumerate() { next[i + 1] = (w[0] + w[2]) % 17; }
            swap(&mut now, &mut next);
        }
        y[..x.len()].copy_from_slice(&now);
        next.iter().sum::<i32>() as i64
    }
    three_in_turn {
        let (mut old, mut now, mut next) = (x.to_vec(), x.to_vec(), x.to_vec());
        for step in 0..n {
            for i in 0..now.len() { next[i] = (2 * now[i] - old[i] + step as i32) % 23; }
            swap(&mut old, &mut now);
            (now, next) = (next, now);
        }
        y.iter_mut().zip(now).for_each(|(to, from)| *to = from);
        old.iter().sum::<i32>() as i64
    }
    references_change_places {
        let mut spare = vec![3; x.len()];
        let (mut from, mut to) = (&mut y[..], &mut spare[..]);
        let mut step = 0;
        while from.len() + step < 12 {
            step += 1;
            for (a, b) in to.iter_mut().zip(from.iter()) { *a += b; }
            if step == n { continue; }
            swap(&mut from, &mut to);
            if step == 2 * n { break; }
        }
        from.len() as i64
    }
    the_longer_comes_first {
        let (mut long, mut short) = (&x[n..], &x[..n]);
        let kept = long;
        if long.len() < short.len() { swap(&mut long, &mut short); }
        (long.len() * 100 + kept.len()) as i64 + short.iter().sum::<i32>() as i64
    }
    a_chosen_slice {
        let part = if n < 3 { &x[..n] } else { &x[1..] };
        let (a, b) = if n == 2 { (x, &y[..]) } else { (&y[..], x) };
        (part.iter().sum::<i32>() + a.len() as i32 * 10 + b[0]) as i64
    }
    a_buffer_of_each_step {
        let mut now = x.to_vec();
        for _ in 0..n {
            let mut next = vec![1; now.len()];
            for i in 1..now.len() { next[i] = now[i - 1] + 1; }
            if n == 2 { now = next; } else { swap(&mut now, &mut next); }
        }
        now.iter().sum::<i32>() as i64
    }
    elements_change_places {
        let mut spare = vec![2; x.len()];
        for step in 0..n {
            for (to, from) in spare.iter_mut().zip(y.iter()) { *to += from; }
            if step == 3 { break; }
            y.swap_with_slice(&mut spare);
        }
        spare.iter().sum::<i32>() as i64
    }
    large_arrays {
        let (mut a, mut b) = ([1; 70], [2; 70]);
        let (now, next) = (&mut a, &mut b);
        for step in 0..n {
            next[step] += now[0] + now[1];
            if step == 3 { continue; }
            swap(now, next);
        }
        (a.iter().sum::<i32>() * 1000 + b[1]) as i64
    }
    small_arrays {
        let (mut a, mut b) = ([1, 2], [3, 4]);
        for _ in 0..n { a[0] += b[1]; swap(&mut a, &mut b); }
        (a[0] * 100 + b[0]) as i64
    }
    a_shrinking_slice {
        let (mut rest, mut total) = (x, 0);
        while rest.len() > n {
            let (head, tail) = rest.split_at(n + 1);
            total = total * 2 % 1000 + head[n];
            rest = tail;
        }
        while let [first, others @ ..] = rest { total += first; rest = others; }
        total as i64
    }
    a_search_by_halves {
        let mut part = x;
        while part.len() > 1 {
            let middle = part.len() / 2;
            part = if part[middle] > n as i32 { &part[..middle] } else { &part[middle..] };
        }
        part.first().map_or(-1, |v| *v as i64)
    }
}
