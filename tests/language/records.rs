//! Arrays, tuples and structs as locals, elements, parameters and results.

// Some kernels spell a thing the long way, since that spelling is what they test.
#![allow(
    clippy::needless_range_loop,
    clippy::manual_inspect,
    clippy::needless_late_init
)]

use tir::schedule::Schedule;
use tir::{Target, View, ViewMut, f16};

fn points(len: i32) -> Vec<Point> {
    (0..len)
        .map(|i| Point {
            x: i * 7 % 11 - 5,
            y: i * i % 13,
        })
        .collect()
}

fn rows(len: i32) -> Vec<[i32; 3]> {
    (0..len).map(|i| [i, 100 - i, i * i % 17]).collect()
}

fn hits(len: u8) -> Vec<Hit> {
    let hit = |i: u8| Hit {
        kind: i % 3,
        depth: f64::from(i) / 4.0,
        seen: i.is_multiple_of(2),
        at: [i.into(), 7],
    };
    (0..len).map(hit).collect()
}

fn blocks(len: u8) -> Vec<Block> {
    let codes = |i: u8| std::array::from_fn(|j| (j as u8).wrapping_mul(37).wrapping_add(i));
    (0..len)
        .map(|i| Block {
            scale: f16::from_f32(f32::from(i) - 2.0),
            codes: codes(i),
        })
        .collect()
}

fn shapes(len: i32) -> Vec<Shape> {
    let shape = |i| Shape {
        id: i,
        corners: points(i + 3)[i as usize..].try_into().unwrap(),
        turn: [[i, 1], [2, -i]],
    };
    (0..len).map(shape).collect()
}

const ORIGIN: Point = Point { x: 3, y: -4 };

same_effects_as_rust! {
    {
        #[derive(Clone, Copy, Debug, PartialEq)]
        struct Point { x: i32, y: i32 }

        #[derive(Clone, Copy, Debug)]
        struct Metres(f32, u8);

        #[derive(Clone, Copy, Debug)]
        struct Pair<T> { low: T, high: T }

        /// It has padding and a `bool`.
        #[derive(Clone, Copy, Debug)]
        struct Hit { kind: u8, depth: f64, seen: bool, at: [u16; 2] }

        #[repr(C)]
        #[derive(Clone, Copy, Debug)]
        struct Block { scale: f16, codes: [u8; 16] }

        #[derive(Clone, Copy, Debug)]
        struct Shape { id: i32, corners: [Point; 3], turn: [[i32; 2]; 2] }

        #[derive(Clone, Copy, Debug)]
        struct Window { start: usize, taps: [i32; 3] }
    }

    fn copies_are_apart(start: [i32; 3], k: usize) -> ([i32; 3], [i32; 3], [i32; 3]) {
        let mut a = start;
        a[k] += 10;
        let b = a;
        let mut c = b;
        a[0] = -1;
        c[2] = a[0] + b[1];
        (a, b, c)
    } for [([1, 2, 3], 0), ([4, 5, 6], 2)];
    fn literals(a: i32, far: bool) -> (Point, Point, Metres) {
        let mut n = a;
        let p = Point { y: { n += 1; n }, x: { n *= 2; n } };
        let mut q = if far { Point { x: 100, ..p } } else { p };
        q.y += n;
        let Metres(length, _) = Metres(a as f32, 9);
        (p, q, Metres(length * 0.5, 200))
    } for [(1, true), (-7, false)];
    fn patterns(s: Shape) -> [i32; 5] {
        let Shape { corners: [first, .., Point { y, .. }], turn: [[a, _], rest @ ..], id: mut n } = s;
        n += match first { Point { x: -5, y } => y + 1, Point { x, .. } if x > 0 => 2, _ => 3 };
        let (.., last) = (1, 2, 3, n);
        [first.x, y, a, rest[0][1], match s.turn[0] { [0, one] => one, _ => last }]
    } for shapes(4).into_iter().map(|s| (s,));
    fn assignments(p: Point, a: [i32; 2]) -> (Point, [i32; 2], i32) {
        let (mut p, mut a, late): (Point, [i32; 2], Point) = (p, a, Point { x: 1, y: 2 });
        p = Point { x: p.y, y: p.x };
        a = [a[1], a[0]];
        [p.x, a[0]] = [a[0], p.x];
        let chosen: Point;
        if p.x > 0 { chosen = p } else { chosen = late }
        let Point { x, y } = &mut p;
        (*x, *y) = (*x + 1, *y * 2);
        let whole = &mut p;
        whole.y -= chosen.x;
        (p, a, chosen.y)
    } for [(ORIGIN, [5, 6]), (ORIGIN, [5, -6])];
    fn arguments_are_taken_in_order(k: i32) -> ([i32; 2], Window) {
        let mut a = [k, 2];
        let mut w = Window { start: 1, taps: [0; 3] };
        let before = (a, { a[0] = 50; a[0] }, w);
        w.taps[w.start] = before.1;
        let add = move |v: i32| v + w.taps[1];
        w.taps[1] = 0;
        (before.0, Window { start: (add(1) + w.taps[1]) as usize, ..before.2 })
    } for [(1,)];
    fn nested_locals(k: usize) -> (i32, usize, [[i32; 2]; 3], [Point; 2]) {
        let mut m = [[1, 2], [3, 4], [5, 6]];
        let row = m[k];
        m.swap(0, 2);
        m[1] = [row[1], row[0]];
        for row in m.iter_mut() { row[0] += 10; }
        let mut ps = [Point { x: 0, y: 1 }; 2];
        ps[k].x = 9;
        (m.iter().map(|row| row.iter().sum::<i32>() * row[0]).sum(), m.len(), m, ps)
    } for [(0,), (1,)];
    fn made_by_closures(a: [i32; 3], k: usize) -> (Window, [Point; 6], [u8; 20]) {
        let mut calls = 0;
        let window = Window { start: k, taps: std::array::from_fn(|i| { calls += 1; a[2 - i] * calls }) };
        let bytes: [u8; 20] = std::array::from_fn(|i| (i * k) as u8);
        let points = std::array::from_fn(|i| Point { x: a.map(|it| it + 1)[i % 3], y: calls });
        let [low, high] = std::array::from_fn(|i| bytes[i + 1]);
        (window, points, bytes.map(|it| it / low + high))
    } for [([1, 2, 3], 5)];
    fn loops_over_copies(start: [i32; 3]) -> [i32; 3] {
        let mut a = start;
        for mut item in a { item += 1; a[2] += item; }
        let sum: i32 = a.into_iter().map(|item| { a[1] += 1; item }).sum();
        [sum, a[1], a[2]]
    } for [([1, 2, 3],)];
    fn with_slices(ps: &mut [Point], shapes: &[Shape]) -> (Point, i32, usize) {
        ps.sort_by_key(|p| p.y);
        let (left, right) = ps.split_at_mut(4);
        std::mem::swap(&mut left[1], &mut right[0]);
        for pair in right.chunks_exact_mut(2) { pair[0].x += pair[1].y; }
        left.reverse();
        let steps = shapes[1].corners.windows(2).map(|w| w[1].x - w[0].y).sum();
        let found = ps.iter().position(|p| *p == shapes[0].corners[2]).unwrap_or(99);
        (*ps.iter().max_by_key(|p| p.x).unwrap(), steps, found)
    } for [(&mut points(13)[..], &shapes(2)[..])];
    fn generic(a: f32, n: u8) -> (Pair<f32>, Pair<u8>) {
        let small = Pair { low: 1, high: n };
        (Pair::<f32> { low: a, high: 2.0 }, Pair { low: small.high, high: small.low })
    } for [(0.5, 7)];
    fn shift(points: &mut [[i32; 3]], by: [i32; 3]) -> () {
        for p in points.iter_mut() { let [x, y, z] = *p; *p = [y + by[0], z + by[1], x + by[2]]; }
    } for [(&mut rows(37)[..], [1, 2, 3]), (&mut [][..], [0; 3])];
    fn bounds(ps: &[Point]) -> (Point, Point) {
        let start = (Point { x: i32::MAX, y: i32::MAX }, Point { x: i32::MIN, y: i32::MIN });
        ps.iter().fold(start, |(low, high), &Point { x, y }| {
            (Point { x: low.x.min(x), y: low.y.min(y) }, Point { x: high.x.max(x), y: high.y.max(y) })
        })
    } for [(&points(41)[..],), (&[][..],)];
    fn sort(ps: &mut [Point]) -> () {
        for i in 1..ps.len() {
            let (moving, mut j) = (ps[i], i);
            while j > 0 && ps[j - 1].x > moving.x { ps[j] = ps[j - 1]; j -= 1; }
            ps[j] = moving;
        }
        ps.swap(0, 1);
    } for [(&mut points(19)[..],)];
    fn fill_and_copy(to: &mut [Shape], from: &[Shape], rows: &mut [[i32; 3]]) -> () {
        to.fill(from[0]);
        to[1..3].copy_from_slice(&from[2..]);
        to[0].corners.fill(Point { x: 8, y: 9 });
        to[3].corners.swap(0, 2);
        rows.fill([1, 2, 3]);
        rows[1].fill(7);
    } for [(&mut shapes(5)[..], &shapes(4)[..], &mut rows(3)[..])];
    fn padded(hits: &mut [Hit], others: &[Hit]) -> Hit {
        for (hit, other) in hits.iter_mut().zip(others.iter().rev()) {
            if other.seen { *hit = Hit { kind: hit.kind + 1, ..*other }; } else { hit.at[1] += other.at[0]; }
            hit.seen = !hit.seen;
        }
        hits[2]
    } for [(&mut hits(21)[..], &hits(34)[..])];
    fn codes(blocks: &[Block], k: usize) -> (u32, u8, Block) {
        let total = blocks.iter().map(|b| b.codes.iter().map(|&c| (c & 15) as u32).sum::<u32>()).sum();
        let copy = blocks[1];
        (total, copy.codes[k], blocks[2])
    } for [(&blocks(9)[..], 15), (&blocks(3)[..], 0)];
    fn recode(blocks: &mut [Block]) -> () {
        for i in 1..blocks.len() {
            blocks[i].scale = blocks[i - 1].scale;
            for (j, code) in blocks[i].codes.iter_mut().enumerate() { *code ^= j as u8; }
        }
    } for [(&mut blocks(9)[..],)];
    fn within_elements(shapes: &mut [Shape], k: usize) -> i32 {
        let mut sum = 0;
        for Shape { corners, turn, id } in shapes.iter_mut() {
            for corner in corners.iter_mut() { corner.x = turn[k][0] * corner.x + turn[k][1] * corner.y; }
            sum += corners[k].x * *id;
            turn[1 - k] = turn[k];
        }
        sum
    } for [(&mut shapes(7)[..], 0), (&mut shapes(2)[..], 1)];
    fn by_reference(w: &Window, x: &[i32], state: &mut (Point, [i32; 3])) -> () {
        for (k, tap) in w.taps.iter().enumerate() { state.1[k] += tap * x[w.start + k]; }
        state.0 = Point { x: state.1[0], y: state.0.x };
    } for [(&Window { start: 1, taps: [1, 2, 3] }, &[1, 2, 3, 4][..], &mut (ORIGIN, [10; 3]))];
    fn first_above(pairs: &[(u8, f32)], alike: &[(i32, i32)], limit: f32) -> (usize, u8) {
        for (i, &(tag, value)) in pairs.iter().enumerate() {
            if value > limit { return (i, tag); }
        }
        (alike.iter().map(|(a, b)| (a * b) as usize).sum(), 0)
    } for [1.5, 9.0].map(|limit| (&[(7, 1.0), (8, 2.0)][..], &[(2, 3), (4, 5)][..], limit));
}

tir::tir! {
    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Quants { scale: f16, codes: [i8; 8] }

    #[derive(Clone, Copy, Debug, PartialEq)]
    struct Span<T: Float> { low: T, high: T }

    fn scales(blocks: &[Quants]) -> (f32, usize) {
        (blocks.iter().map(|b| b.scale as f32).sum(), blocks.len())
    }

    fn matvec<N, B>(w: &Buffer<Quants, N, B>, x: &Buffer<f32, B, 8>, y: &mut Buffer<f32, N>) {
        y.compute(|n| (0..B).map(|b| {
            let block = w[[n, b]];
            block.scale as f32 * (0..8).map(|j| block.codes[j] as f32 * x[[b, j]]).sum::<f32>()
        }).sum());
    }

    fn code(w: &[Quants], i: usize, j: usize) -> i8 { w[i].codes[j] }

    fn spans<T: Float, M, N>(x: &Buffer<T, M, N>, y: &mut Buffer<Span<T>, M>) {
        let both = compute([M], |i| ((0..N).map(|j| x[[i, j]]).min(), (0..N).map(|j| x[[i, j]]).max()));
        let mut zeros = alloc::<Span<T>>([M]);
        zeros[0].high = 1.0;
        y.compute(|i| Span { low: both[i].0 + zeros[i].low, high: both[i].1 + zeros[i].high });
        y.compute(|i| Span { low: y[i].high, high: y[i].low });
    }

    fn swap_channels<H, W>(image: &mut Buffer<[u8; 3], H, W>) {
        image.compute(|y, x| { let [r, g, b] = image[[y, x]]; [b, g, r] });
    }

    fn column_sums<const K: usize>(rows: &[[i32; K]], start: &[i32; K]) -> [i32; K] {
        let mut sums = *start;
        for row in rows { for k in 0..K { sums[k] += row[k]; } }
        sums
    }
}

fn quants(len: i8) -> Vec<Quants> {
    let block = |i: i8| Quants {
        scale: f16::from_f32(f32::from(i) / 2.0),
        codes: [i, -1, 2, -3, 4, -5, 6, -i],
    };
    (0..len).map(block).collect()
}

#[test]
fn blocks_are_read_where_they_lie() -> tir::Result<()> {
    let (w, x) = (quants(15), [[1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0]; 3]);
    assert_eq!(scales(&w)?, (52.5, 15));
    let dot = |b: &Quants| {
        (0..8)
            .map(|j| b.scale.to_f32() * f32::from(b.codes[j]) * x[0][j])
            .sum::<f32>()
    };
    let mut y = [0.0; 5];
    matvec(&View::new(&w, [5, 3]), &x, &mut y)?;
    assert_eq!(
        y,
        std::array::from_fn(|n| w[3 * n..][..3].iter().map(dot).sum::<f32>())
    );
    matvec(&View::new(&w, [3, 5]).permuted([1, 0]), &x, &mut y)?;
    assert_eq!(
        y,
        std::array::from_fn(|n| w[n..].iter().step_by(5).map(dot).sum::<f32>())
    );
    let error = matvec(&View::new(&w, [5, 2]), &x, &mut y).unwrap_err();
    assert!(
        error.message().contains("argument `w` is not valid"),
        "{error}"
    );

    // No check of an index stands between the formula and its reductions.
    Schedule::new(matvec::ir()).get_block("y_sum")?;
    assert!(!scales::report(&w.repeat(200))?.loops.is_empty());
    Ok(())
}

#[test]
fn an_index_cannot_leave_its_field() {
    let w = quants(3);
    assert_eq!(code(&w, 2, 7), Ok(-2));
    for (i, j) in [(0, 8), (1, usize::MAX), (3, 0)] {
        assert_eq!(code(&w, i, j).unwrap_err().kind(), tir::ErrorKind::Fault);
    }
    let mut shapes = shapes(3);
    assert!(within_elements(&mut shapes, 2).is_err());
    assert_eq!(shapes[1].id, 1);
}

#[test]
fn formulas_give_structs_and_arrays() -> tir::Result<()> {
    let mut y = [Span {
        low: 0.0,
        high: 0.0,
    }; 2];
    spans(&[[1.0_f64, -2.0, 3.0], [4.0, 5.0, 6.0]], &mut y)?;
    assert_eq!(
        y,
        [(4.0, -2.0), (6.0, 4.0)].map(|(low, high)| Span { low, high })
    );

    let before: Vec<[u8; 3]> = (0..70).map(|i| [i, i + 1, i + 2]).collect();
    let mut image = before.clone();
    swap_channels(&mut ViewMut::new(&mut image, [2, 35]))?;
    assert!(
        image
            .iter()
            .zip(&before)
            .all(|(&[r, g, b], old)| [b, g, r] == *old)
    );
    let compiled = swap_channels::compile(&Schedule::new(swap_channels::ir()), Target::host())?;
    compiled.call(&mut ViewMut::new(&mut image, [7, 10]).permuted([1, 0]))?;
    assert_eq!(image, before);
    Ok(())
}

#[test]
fn a_size_may_be_the_length_of_a_result() {
    assert_eq!(column_sums(&rows(3), &[1000, 0, 0]), Ok([1003, 297, 5]));
}

#[cfg(feature = "c")]
#[test]
fn c_takes_fields_with_gaps_between_them() -> tir::Result<()> {
    let (mut expected, mut found) = (hits(9), hits(9));
    let kernel = padded::compile(&Schedule::new(padded::ir()), Target::c())?;
    let results = (
        padded(&mut expected, &hits(12))?,
        kernel.call(&mut found, &hits(12))?,
    );
    assert_eq!(
        format!("{:?}", (results.0, expected)),
        format!("{:?}", (results.1, found))
    );
    Ok(())
}

#[cfg(feature = "ndarray")]
#[test]
fn an_ndarray_may_hold_them() -> tir::Result<()> {
    let mut image = ndarray::Array2::from_shape_fn((3, 4), |(y, x)| [y as u8, x as u8, 9]);
    swap_channels(&mut image.slice_mut(ndarray::s![..;-2, 1..]))?;
    assert_eq!(
        [image[(2, 1)], image[(1, 1)], image[(0, 0)]],
        [[9, 1, 2], [1, 1, 9], [0, 0, 9]]
    );
    Ok(())
}

#[test]
fn they_may_be_declared_inside_a_function() -> tir::Result<()> {
    tir::tir! {
        struct Inner { a: u8, b: u32 }

        fn total(items: &[Inner], mut more: Inner) -> Inner {
            for item in items { more.b += item.a as u32 * item.b; }
            more
        }
    }
    assert_eq!(total(&[Inner { a: 2, b: 3 }], Inner { a: 1, b: 1 })?.b, 7);
    Ok(())
}
