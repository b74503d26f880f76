//! Maps and games.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, random};

same_tokens! {
    // The web map tile that holds each place, at a zoom level.
    fn mercator_tiles(zoom: u32, lat: &[f64], lon: &[f64], column: &mut [u32], row: &mut [u32]) {
        let tiles = (1_u32 << zoom) as f64;
        for i in 0..lat.len() {
            let phi = lat[i].to_radians();
            let north = (phi.tan() + 1.0 / phi.cos()).ln() / std::f64::consts::PI;
            column[i] = ((lon[i] + 180.0) / 360.0 * tiles) as u32;
            row[i] = ((1.0 - north) / 2.0 * tiles) as u32;
        }
    }

    // The road segment nearest to each GPS fix.
    fn snap_to_roads(roads: &[f32], fixes: &[f32], nearest: &mut [u32]) {
        for (i, out) in nearest.iter_mut().enumerate() {
            let mut least = f32::MAX;
            for r in 0..roads.len() / 4 {
                let (px, py) = (fixes[2 * i] - roads[4 * r], fixes[2 * i + 1] - roads[4 * r + 1]);
                let (dx, dy) = (roads[4 * r + 2] - roads[4 * r], roads[4 * r + 3] - roads[4 * r + 1]);
                let t = ((px * dx + py * dy) / (dx * dx + dy * dy)).clamp(0.0, 1.0);
                let squared = (px - t * dx).powi(2) + (py - t * dy).powi(2);
                if squared < least {
                    least = squared;
                    *out = r as u32;
                }
            }
        }
    }

    // The earliest arrival at each stop, by scanning a timetable in order of departure.
    fn earliest_arrivals(from: &[u32], to: &[u32], leaves: &[u32], arrives: &[u32], earliest: &mut [u32]) {
        earliest.fill(u32::MAX);
        earliest[0] = 0;
        for c in 0..from.len() {
            if earliest[from[c] as usize] <= leaves[c] && arrives[c] < earliest[to[c] as usize] {
                earliest[to[c] as usize] = arrives[c];
            }
        }
    }

    // Updates the Elo ratings of both players after each game.
    fn elo_ratings(white: &[u32], black: &[u32], half_points: &[u8], rating: &mut [f32]) {
        for game in 0..white.len() {
            let (w, b) = (white[game] as usize, black[game] as usize);
            let expected = 1.0 / (1.0 + 10.0_f32.powf((rating[b] - rating[w]) / 400.0));
            let change = 24.0 * (half_points[game] as f32 / 2.0 - expected);
            rating[w] += change;
            rating[b] -= change;
        }
    }

    // Moves the live sparks of an effect one frame, bouncing them off the floor.
    fn update_sparks(dt: f32, position: &mut [f32], velocity: &mut [f32], life: &mut [f32]) {
        for i in 0..life.len() {
            if life[i] <= 0.0 {
                continue;
            }
            life[i] -= dt;
            velocity[3 * i + 1] -= 9.81 * dt;
            for k in 0..3 {
                position[3 * i + k] += velocity[3 * i + k] * dt;
            }
            if position[3 * i + 1] < 0.0 {
                position[3 * i + 1] = 0.0;
                velocity[3 * i + 1] *= -0.6;
            }
        }
    }
}

tir::tir! {
    /// Marks the cells of a game's map that lie within the sight of any unit.
    fn fog_of_war<U, H, W>(units: &Buffer<i32, U, 3>, seen: &mut Buffer<u8, H, W>) {
        seen.compute(|y, x| {
            (0..U).any(|u| {
                let (dx, dy) = (x as i32 - units[[u, 0]], y as i32 - units[[u, 1]]);
                dx * dx + dy * dy <= units[[u, 2]] * units[[u, 2]]
            }) as u8
        });
    }
}

fn rust_fog(w: usize, units: &[i32], seen: &mut [u8]) {
    for (y, row) in seen.chunks_exact_mut(w).enumerate() {
        for (x, out) in row.iter_mut().enumerate() {
            let sees = |&[ux, uy, sight]: &[i32; 3]| {
                (x as i32 - ux).pow(2) + (y as i32 - uy).pow(2) <= sight * sight
            };
            *out = units.as_chunks().0.iter().any(sees) as u8;
        }
    }
}

pub fn run(bench: &mut Bench) {
    let n = bench.size(10_000);
    let lat = random(1, n, |rng| 160.0 * rng.f64() - 80.0);
    let lon = random(2, n, |rng| 360.0 * rng.f64() - 180.0);
    let case = bench.case("mercator_tiles", (vec![0_u32; n], vec![0_u32; n]));
    race!(case, |(x, y)| mercator_tiles(14_u32, &lat, &lon, x, y));

    let (n, segments) = (bench.size(300), bench.size(600));
    let (roads, fixes) = (f32s(3, [4 * segments]), f32s(4, [2 * n]));
    let case = bench.case("snap_to_roads", vec![0_u32; n]);
    race!(case, |nearest| snap_to_roads(&roads, &fixes, nearest));

    let (n, stops) = (bench.size(80_000), bench.size(2000));
    let [from, to] = [5, 6].map(|seed| random(seed, n, |rng| rng.u32(..stops as u32)));
    let leaves: Vec<u32> = (0..n as u32).collect();
    let rides = random(7, n, |rng| rng.u32(60..600));
    let arrives: Vec<u32> = leaves.iter().zip(rides).map(|(t, ride)| t + ride).collect();
    let case = bench.case("earliest_arrivals", vec![0_u32; stops]);
    race!(case, |at| earliest_arrivals(
        &from, &to, &leaves, &arrives, at
    ));

    let (n, players) = (bench.size(20_000), bench.size(3000));
    let [white, black] = [8, 9].map(|seed| random(seed, n, |rng| rng.u32(..players as u32)));
    let results = random(10, n, |rng| rng.u8(..3));
    let case = bench.case("elo_ratings", vec![1500.0_f32; players]);
    race!(case.within(1e-5), |rating| elo_ratings(
        &white, &black, &results, rating
    ));

    let n = bench.size(20_000);
    let position = random(11, 3 * n, |rng| rng.f32());
    let life = random(12, n, |rng| 2.0 * rng.f32() - 0.2);
    let case = bench.case("update_sparks", (position, f32s(13, [3 * n]), life));
    race!(case, |(p, v, life)| update_sparks(0.016_f32, p, v, life));

    let (count, h, w) = (bench.size(40), bench.size(128), bench.size(128));
    let unit =
        |rng: &mut fastrand::Rng| [rng.i32(0..w as i32), rng.i32(0..h as i32), rng.i32(4..14)];
    let units = Array::new([count, 3], random(14, count, unit).concat());
    race!(
        bench.case("fog_of_war", Array::zeros([h, w])),
        |seen| fog_of_war(&units, seen),
        |seen| rust_fog(w, &units, seen),
    );
}
