//! Sport.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, random};

same_tokens! {
    // Each team's points and goal difference, from a list of matches.
    fn league_table(home: &[u16], away: &[u16], scored: &[u8], conceded: &[u8], points: &mut [u32], difference: &mut [i32]) {
        for m in 0..home.len() {
            let (h, a) = (home[m] as usize, away[m] as usize);
            let margin = scored[m] as i32 - conceded[m] as i32;
            difference[h] += margin;
            difference[a] -= margin;
            if margin > 0 {
                points[h] += 3;
            } else if margin < 0 {
                points[a] += 3;
            } else {
                points[h] += 1;
                points[a] += 1;
            }
        }
    }

    // The chances of a home win and of a draw, where each side's goals are Poisson.
    fn match_odds(home_rate: &[f64], away_rate: &[f64], win: &mut [f64], draw: &mut [f64]) {
        for m in 0..win.len() {
            let (mut home, mut away) = ([0.0; 10], [0.0; 10]);
            home[0] = (-home_rate[m]).exp();
            away[0] = (-away_rate[m]).exp();
            for goals in 1..10 {
                home[goals] = home[goals - 1] * home_rate[m] / goals as f64;
                away[goals] = away[goals - 1] * away_rate[m] / goals as f64;
            }
            win[m] = 0.0;
            draw[m] = 0.0;
            for h in 0..10 {
                draw[m] += home[h] * away[h];
                for a in 0..h {
                    win[m] += home[h] * away[a];
                }
            }
        }
    }

    // A cyclist's best mean power over each duration, in seconds.
    fn power_curve(watts: &[u16], durations: &[u32], best: &mut [f32]) {
        for (out, &duration) in best.iter_mut().zip(durations) {
            let d = duration as usize;
            let mut sum: u32 = watts[..d].iter().map(|&w| w as u32).sum();
            let mut most = sum;
            for t in d..watts.len() {
                sum = sum + watts[t] as u32 - watts[t - d] as u32;
                most = most.max(sum);
            }
            *out = most as f32 / d as f32;
        }
    }
}

tir::tir! {
    /// The home side's control of each square metre of a pitch, from who can get there first.
    fn pitch_control<H, W>(players: &Buffer<f32, 2, 11, 4>, control: &mut Buffer<f32, H, W>) {
        let arrival = compute([2, H, W], |team, y, x| {
            (0..11)
                .map(|p| {
                    let dx = x as f32 - (players[[team, p, 0]] + 0.7 * players[[team, p, 2]]);
                    let dy = y as f32 - (players[[team, p, 1]] + 0.7 * players[[team, p, 3]]);
                    (dx * dx + dy * dy).sqrt() / 5.0
                })
                .min()
        });
        control.compute(|y, x| (4.0 * (arrival[[1, y, x]] - arrival[[0, y, x]])).sigmoid());
    }
}

fn rust_control(w: usize, players: &[f32], control: &mut [f32]) {
    let (home, away) = players.as_chunks::<4>().0.split_at(11);
    for (y, row) in control.chunks_exact_mut(w).enumerate() {
        for (x, out) in row.iter_mut().enumerate() {
            let time = |&[px, py, vx, vy]: &[f32; 4]| {
                let (dx, dy) = (x as f32 - (px + 0.7 * vx), y as f32 - (py + 0.7 * vy));
                (dx * dx + dy * dy).sqrt() / 5.0
            };
            let arrival = |team: &[[f32; 4]]| team.iter().map(time).fold(f32::INFINITY, f32::min);
            *out = 1.0 / (1.0 + (-4.0 * (arrival(away) - arrival(home))).exp());
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (n, teams) = (bench.size(30_000), bench.size(400));
    let [home, away] = [1, 2].map(|seed| random(seed, n, |rng| rng.u16(..teams as u16)));
    let [scored, conceded] = [3, 4].map(|seed| random(seed, n, |rng| rng.u8(..4)));
    let case = bench.case("league_table", (vec![0_u32; teams], vec![0_i32; teams]));
    race!(case, |(points, goals)| league_table(
        &home, &away, &scored, &conceded, points, goals
    ));

    let n = bench.size(3800);
    let [home, away] = [5, 6].map(|seed| random(seed, n, |rng| 0.4 + 2.0 * rng.f64()));
    let case = bench.case("match_odds", (vec![0.0_f64; n], vec![0.0_f64; n]));
    race!(case.within(1e-12), |(win, draw)| match_odds(
        &home, &away, win, draw
    ));

    let (n, points) = (bench.size(10_800), bench.size(30));
    let watts = random(7, n, |rng| rng.u16(..500));
    let durations: Vec<u32> = (1..=points).map(|k| (4 * k * k).min(n) as u32).collect();
    let case = bench.case("power_curve", vec![0.0_f32; points]);
    race!(case, |best| power_curve(&watts, &durations, best));

    let (h, w) = (bench.size(68), bench.size(105));
    let player = |rng: &mut fastrand::Rng| {
        let [x, y, vx, vy] = [w as f32, h as f32, 8.0, 8.0].map(|most| most * rng.f32());
        [x, y, vx - 4.0, vy - 4.0]
    };
    let players = Array::new([2, 11, 4], random(8, 22, player).concat());
    race!(
        bench
            .case("pitch_control", Array::zeros([h, w]))
            .within(1e-5),
        |control| pitch_control(&players, control),
        |control| rust_control(w, &players, control),
    );
}
