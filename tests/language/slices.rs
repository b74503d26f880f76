//! Chunks, windows, splits and the other methods of slices, against Rust.

on_slices! {
    |x, n, y|

    chunks_of_any_size {
        for (to, chunk) in y.iter_mut().zip(x.chunks(n)) { *to = chunk.iter().sum::<i32>() * 10 + chunk.len() as i32; }
        x.chunks(n).len() as i64
    }
    chunks_of_the_largest_size { x.chunks(usize::MAX).map(|all| (all.len() + n) as i64 + 100).sum() }
    a_short_last_chunk_is_checked { x.chunks(3).map(|pixel| (pixel[0] + 2 * pixel[2]) as i64).sum() }
    an_index_stays_in_its_chunk { x.chunks_exact(3).map(|pixel| pixel[n] as i64).sum() }
    a_short_chunk_of_a_part_is_checked { x[..x.len() / 2].chunks(2).map(|pair| pair[1] as i64).sum() }
    exact_chunks_and_the_remainder {
        let mut blocks = x.chunks_exact(n);
        let mut hash = 0i64;
        for block in &mut blocks { hash = hash * 3 % 1001 + block[n - 1] as i64; }
        blocks.remainder().iter().fold(hash, |hash, &v| hash * 2 + v as i64)
    }
    mutable_chunks {
        for (i, (to, from)) in y.chunks_mut(4).zip(x.chunks(4)).enumerate().rev().skip(1) {
            to[..from.len()].copy_from_slice(from);
            to[0] += i as i32;
        }
        y.chunks_exact_mut(5).into_remainder().fill(-1);
        0
    }
    chunks_from_the_end {
        for (chunk, k) in y.rchunks_mut(n).zip(1..) { chunk[0] = k; }
        x.rchunks_exact(3).map(|c| c[0] as i64).fold(x.rchunks_exact(3).remainder().len() as i64, |a, b| a * 2 + b)
    }
    nested_chunks {
        x.chunks(8).step_by(2).map(|row| row.chunks(3).map(|c| c.windows(2).map(|w| (w[0] * w[1]) as i64).sum::<i64>() + 1).sum::<i64>()).sum()
    }
    windows_of_any_size {
        for (to, w) in y.iter_mut().zip(x.windows(n)) { *to = w.iter().zip(1..).map(|(v, k)| v * k).sum(); }
        x.windows(2).filter(|w| w[0] < w[1]).count() as i64
    }
    a_part_of_a_window { x.windows(4).map(|w| w[1..n].len() as i64 + w[n..].iter().sum::<i32>() as i64).sum() }
    splits {
        let (front, back) = y.split_at_mut(n);
        for (a, b) in front.iter_mut().zip(back.iter_mut()) { (*a, *b) = (*a + *b, *a - *b); }
        let (head, tail) = x.split_at(x.len() / 2);
        (head.len() * 100 + tail.len()) as i64 + head[n] as i64
    }
    ends {
        if let Some(last) = y.last_mut() { *last += 5; }
        if let Some((first, rest)) = y.split_first_mut() { rest.iter_mut().for_each(|v| *v -= *first); }
        (x.first().copied().unwrap_or(7) + x.split_last().map_or(0, |(last, rest)| last * rest.len() as i32)) as i64
    }
    getting {
        if let Some(v) = y.get_mut(n.wrapping_sub(2)) { *v = 99; }
        let part = x.get(n..5).map_or(-1, |part| part.iter().sum());
        (part + x.get(n).unwrap_or(&3) + x.get(n..).is_some() as i32) as i64
    }
    reversing_and_rotating {
        y.reverse();
        y[1..].rotate_left(n);
        y.rotate_right(1);
        let (a, b) = y.split_at_mut(2);
        a.swap_with_slice(&mut b[..2]);
        0
    }
    sorting {
        y.sort_by_key(|v| v % 3);
        y[..n].sort_unstable_by(|a, b| b.cmp(a));
        let mut sorted = x.to_vec();
        sorted.sort();
        sorted.partition_point(|&v| v < 2) as i64 + 100 * sorted.is_sorted() as i64 + 1000 * x.is_sorted() as i64
    }
    sorting_indices_is_stable {
        let mut order: Vec<usize> = (0..x.len()).collect();
        order.sort_by(|&a, &b| (x[a] as f32).partial_cmp(&(x[b] as f32)).unwrap().reverse());
        for (to, at) in y.iter_mut().zip(order) { *to = at as i32; }
        0
    }
    looking_for_items { x.contains(&(n as i32)) as i64 + 2 * x.starts_with(&y[..1]) as i64 + 4 * x.ends_with(&x[x.len() / 2..]) as i64 }
    comparing {
        let (part, copy) = (&x[..n], x.to_vec());
        y.copy_within(n.., 0);
        y.copy_within(..2, 1);
        (part == &x[..2]) as i64 + 2 * (copy != part.to_vec()) as i64 + 4 * part.iter().eq(part.iter().rev()) as i64
            + 8 * ((x[0], n) < (y[0], 2)) as i64
    }
    slice_patterns {
        if let [first, .., last] = y { core::mem::swap(first, last); }
        let [_, rest @ ..] = x else { return -1 };
        match rest {
            [] => 0,
            &[only] => only as i64,
            [0, ..] | [.., 0] => 77,
            [a, inner @ .., b] if a < b => inner.len() as i64,
            [a, b, ..] => (a * 10 + b) as i64,
        }
    }
    vectors {
        let mut table = vec![n as i32; x.len() + 1];
        let odd: Vec<i32> = x.iter().copied().filter(|v| v % 2 != 0).collect();
        let squares = odd.iter().map(|v| v * v).collect::<Vec<_>>();
        table[n] = squares.iter().sum();
        let mut grid = vec![vec![1; n]; x.len()];
        for (i, row) in grid.iter_mut().enumerate() { row[n - 1] += i as i32; }
        y.iter_mut().zip(&table).for_each(|(to, from)| *to = *from);
        (odd.len() + grid.len()) as i64 + grid.last().map_or(0, |row| row.iter().sum::<i32>()) as i64
    }
    slices_of_arrays {
        let mut pairs: Vec<(i32, [i32; 2])> = x.windows(2).map(|w| (w[0] % 3, [w[0], w[1]])).collect();
        pairs.sort_by_key(|pair| pair.0);
        pairs.reverse();
        for (to, two) in y.iter_mut().zip(pairs.chunks(2)) { *to = two[0].1[1] - two[two.len() - 1].0; }
        let (blocks, rest) = x.as_chunks::<4>();
        blocks.iter().map(|&[a, _, _, d]| (a * d) as i64).sum::<i64>() + rest.len() as i64 + [[1, 2, 3], [4, 5, 6]].as_flattened()[n] + blocks[n / 2][1] as i64
    }
    slices_as_arrays {
        let [a, b]: [i32; 2] = x[..n].try_into().unwrap();
        let mut copy: [i32; 2] = y[..2].try_into().expect("two");
        copy[0] += a;
        y[1] = 8;
        (copy[0] * b + copy[1]) as i64
    }
}
