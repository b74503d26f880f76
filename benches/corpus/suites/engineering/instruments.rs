//! Radar, optics, medical imaging and astronomy.

use crate::Bench;
use crate::case::{race, same_tokens};
use crate::data::{Array, f32s, f64s, random};

same_tokens! {
    // Marks the radar cells that stand above the mean of their neighbours, and counts them.
    fn cfar_detect(guard: usize, train: usize, factor: f32, power: &[f32], hits: &mut [u8]) -> u32 {
        let reach = guard + train;
        let mut found = 0;
        for i in reach..power.len() - reach {
            let before: f32 = power[i - reach..i - guard].iter().sum();
            let after: f32 = power[i + guard + 1..=i + reach].iter().sum();
            if power[i] > factor * (before + after) / (2 * train) as f32 {
                hits[i] = 1;
                found += 1;
            } else {
                hits[i] = 0;
            }
        }
        found
    }

    // Removes the jumps of a whole turn from an interferometer's phase.
    fn unwrap_phase(wrapped: &[f32], phase: &mut [f32]) {
        let mut turns = 0_i32;
        phase[0] = wrapped[0];
        for i in 1..wrapped.len() {
            let jump = wrapped[i] - wrapped[i - 1];
            if jump > std::f32::consts::PI {
                turns -= 1;
            } else if jump < -std::f32::consts::PI {
                turns += 1;
            }
            phase[i] = wrapped[i] + turns as f32 * std::f32::consts::TAU;
        }
    }

    // Smears each row of a filtered CT sinogram back over a square image.
    fn backproject(side: usize, angles: &[f32], sinogram: &[f32], image: &mut [f32]) {
        let bins = sinogram.len() / angles.len();
        let centre = side as f32 / 2.0;
        image.fill(0.0);
        for (view, angle) in angles.iter().enumerate() {
            let (sin, cos) = (angle.sin(), angle.cos());
            let row = &sinogram[view * bins..(view + 1) * bins];
            for y in 0..side {
                for x in 0..side {
                    let t = (x as f32 - centre) * cos + (y as f32 - centre) * sin + bins as f32 / 2.0;
                    if t >= 0.0 && t < (bins - 1) as f32 {
                        let bin = t as usize;
                        let part = t - bin as f32;
                        image[y * side + x] += row[bin] * (1.0 - part) + row[bin + 1] * part;
                    }
                }
            }
        }
    }

    // Fits each MRI voxel's decay time, by a line through the logarithms of its echoes.
    fn t2_map(times: &[f32], echoes: &[u16], t2: &mut [f32]) {
        let (voxels, n) = (t2.len(), times.len() as f32);
        for v in 0..voxels {
            if echoes[v] < 100 {
                t2[v] = 0.0;
                continue;
            }
            let (mut st, mut sy, mut stt, mut sty) = (0.0, 0.0, 0.0, 0.0);
            for (e, &t) in times.iter().enumerate() {
                let y = (echoes[e * voxels + v].max(1) as f32).ln();
                st += t;
                sy += y;
                stt += t * t;
                sty += t * y;
            }
            t2[v] = -(n * stt - st * st) / (n * sty - st * sy);
        }
    }

    // The mean brightness of a star in each phase bin of a trial period.
    fn fold_light_curve(period: f64, days: &[f64], flux: &[f32], mean: &mut [f32], counts: &mut [u32]) {
        let bins = mean.len();
        mean.fill(0.0);
        counts.fill(0);
        for (&day, &f) in days.iter().zip(flux) {
            let bin = ((day / period).fract() * bins as f64) as usize;
            mean[bin] += f;
            counts[bin] += 1;
        }
        for (m, &count) in mean.iter_mut().zip(counts.iter()) {
            *m /= count.max(1) as f32;
        }
    }

    // Where each parallel ray lands behind a lens of spherical surfaces, or 0 if it is lost.
    fn trace_lens(curvature: &[f64], gap: &[f64], index: &[f64], heights: &[f64], landing: &mut [f64]) {
        'rays: for r in 0..heights.len() {
            let (mut y, mut z, mut m, mut n) = (heights[r], 0.0_f64, 0.0_f64, 1.0_f64);
            for s in 0..curvature.len() {
                let (c, mu) = (curvature[s], index[s] / index[s + 1]);
                let f = c * (y * y + z * z) - 2.0 * z;
                let g = n - c * (y * m + z * n);
                let incident = g * g - c * f;
                let refracted = 1.0 - mu * mu * (1.0 - incident);
                if incident <= 0.0 || refracted <= 0.0 {
                    landing[r] = 0.0;
                    continue 'rays;
                }
                let distance = f / (g + incident.sqrt());
                y += distance * m;
                z += distance * n;
                let bend = refracted.sqrt() - mu * incident.sqrt();
                m = mu * m - bend * c * y;
                n = mu * n + bend * (1.0 - c * z);
                z -= gap[s];
            }
            landing[r] = y - z * m / n;
        }
    }
}

tir::tir! {
    /// Focuses one ultrasound line, by summing each channel at its own delay.
    fn delay_and_sum<C, T, D>(rf: &Buffer<i16, C, T>, delay: &Buffer<u16, D, C>, weight: &Buffer<f32, C>, line: &mut Buffer<f32, D>) {
        line.compute(|d| (0..C).map(|c| weight[c] * rf[[c, delay[[d, c]]]] as f32).sum());
    }

    /// The centre of the spot behind each 8 by 8 lenslet of a wavefront sensor.
    fn spot_centroids<H, W>(frame: &Buffer<u16, {8 * H}, {8 * W}>, spots: &mut Buffer<f32, H, W, 2>) {
        for (row, col) in grid(H, W) {
            let (mut total, mut mx, mut my) = (0_u32, 0_u32, 0_u32);
            for (y, x) in grid(8, 8) {
                let light = frame[[8 * row + y, 8 * col + x]].saturating_sub(200) as u32;
                total += light;
                mx += light * x as u32;
                my += light * y as u32;
            }
            spots[[row, col, 0]] = mx as f32 / total.max(1) as f32;
            spots[[row, col, 1]] = my as f32 / total.max(1) as f32;
        }
    }

    /// Averages exposures of the sky, leaving out samples over two deviations from the mean.
    fn clipped_stack<F, H, W>(frames: &Buffer<f32, F, H, W>, sky: &mut Buffer<f32, H, W>) {
        let mean = compute([H, W], |y, x| (0..F).map(|f| frames[[f, y, x]]).sum::<f32>() / F as f32);
        let variance = compute([H, W], |y, x| (0..F).map(|f| (frames[[f, y, x]] - mean[[y, x]]).powi(2)).sum::<f32>() / F as f32);
        sky.compute(|y, x| {
            let keeps = |v: f32| (v - mean[[y, x]]).powi(2) <= 4.0 * variance[[y, x]];
            let total: f32 = (0..F).map(|f| frames[[f, y, x]]).filter(|&v| keeps(v)).sum();
            total / (0..F).filter(|&f| keeps(frames[[f, y, x]])).count() as f32
        });
    }

    /// The brightest voxel along each ray through a CT volume, from the front and from the side.
    fn intensity_projections<D, H, W>(volume: &Buffer<i16, D, H, W>, front: &mut Buffer<i16, D, W>, side: &mut Buffer<i16, D, H>) {
        front.compute(|z, x| (0..H).map(|y| volume[[z, y, x]]).max());
        side.compute(|z, y| (0..W).map(|x| volume[[z, y, x]]).max());
    }
}

fn rust_focus(rf: &[i16], delay: &[u16], weight: &[f32], line: &mut [f32]) {
    let samples = rf.len() / weight.len();
    for (out, delays) in line.iter_mut().zip(delay.chunks_exact(weight.len())) {
        let channels = delays.iter().zip(weight).enumerate();
        *out = channels
            .map(|(c, (&at, w))| w * rf[c * samples + at as usize] as f32)
            .sum();
    }
}

fn rust_centroids(w: usize, frame: &[u16], spots: &mut [f32]) {
    for (band, spots) in frame
        .chunks_exact(64 * w)
        .zip(spots.chunks_exact_mut(2 * w))
    {
        for (col, spot) in spots.as_chunks_mut().0.iter_mut().enumerate() {
            let (mut total, mut mx, mut my) = (0, 0, 0);
            for y in 0..8 {
                for (x, pixel) in band[8 * (y * w + col)..][..8].iter().enumerate() {
                    let light = pixel.saturating_sub(200) as u32;
                    total += light;
                    mx += light * x as u32;
                    my += light * y as u32;
                }
            }
            *spot = [mx, my].map(|moment| moment as f32 / total.max(1) as f32);
        }
    }
}

fn rust_stack(frames: &[f32], sky: &mut [f32]) {
    let (n, count) = (sky.len(), (frames.len() / sky.len()) as f32);
    let [mut mean, mut variance, mut kept] = [0.0_f32; 3].map(|zero| vec![zero; n]);
    for frame in frames.chunks_exact(n) {
        mean.iter_mut().zip(frame).for_each(|(m, v)| *m += v);
    }
    mean.iter_mut().for_each(|m| *m /= count);
    for frame in frames.chunks_exact(n) {
        for ((s, v), m) in variance.iter_mut().zip(frame).zip(&mean) {
            *s += (v - m).powi(2);
        }
    }
    variance.iter_mut().for_each(|s| *s /= count);
    sky.fill(0.0);
    for frame in frames.chunks_exact(n) {
        for (i, &v) in frame.iter().enumerate() {
            let keeps = (v - mean[i]).powi(2) <= 4.0 * variance[i];
            sky[i] += if keeps { v } else { 0.0 };
            kept[i] += f32::from(keeps);
        }
    }
    sky.iter_mut().zip(&kept).for_each(|(s, k)| *s /= k);
}

fn rust_projections(h: usize, w: usize, volume: &[i16], front: &mut [i16], side: &mut [i16]) {
    let outputs = front.chunks_exact_mut(w).zip(side.chunks_exact_mut(h));
    for (slice, (front, side)) in volume.chunks_exact(h * w).zip(outputs) {
        front.fill(i16::MIN);
        for (row, side) in slice.chunks_exact(w).zip(side) {
            front.iter_mut().zip(row).for_each(|(f, &v)| *f = v.max(*f));
            *side = row.iter().copied().fold(i16::MIN, i16::max);
        }
    }
}

pub fn run(bench: &mut Bench) {
    let (guard, train) = (bench.size(2), bench.size(16));
    let n = bench.size(16_384) + 2 * (guard + train);
    // Whole numbers, so that no detection depends on the order of a sum.
    let power = random(1, n, |rng| (-1000.0 * (1.0 - rng.f32()).ln()).round());
    let case = bench.case("cfar_detect", vec![0_u8; n]);
    race!(case, |hits| cfar_detect(
        guard, train, 5.0_f32, &power, hits
    ));

    let (n, mut angle) = (bench.size(50_000), 0.0_f32);
    let wrapped = random(2, n, |rng| {
        angle += rng.f32() - 0.3;
        angle.sin().atan2(angle.cos())
    });
    let case = bench.case("unwrap_phase", vec![0.0_f32; n]);
    race!(case, |phase| unwrap_phase(&wrapped, phase));

    let (side, views) = (bench.size(96), bench.size(60));
    let angles = random(3, views, |rng| std::f32::consts::PI * rng.f32());
    let sinogram = f32s(4, [views * (side * 3 / 2 + 4)]);
    let case = bench.case("backproject", vec![0.0_f32; side * side]);
    race!(case.within(1e-4), |image| backproject(
        side, &angles, &sinogram, image
    ));

    let (count, n) = (bench.size(6) + 2, bench.size(128 * 128));
    let times: Vec<f32> = (1..=count).map(|e| 10.0 * e as f32).collect();
    let tissue = random(5, n, |rng| {
        (3000.0 * rng.f32().powi(2), 40.0 + 80.0 * rng.f32())
    });
    let echo = |t: f32| {
        tissue
            .iter()
            .map(move |(s, t2)| (s * (-t / t2).exp()) as u16)
    };
    let echoes: Vec<u16> = times.iter().copied().flat_map(echo).collect();
    let case = bench.case("t2_map", vec![0.0_f32; n]).within(1e-3);
    race!(case, |t2| t2_map(&times, &echoes, t2));

    let (n, bins) = (bench.size(60_000), bench.size(200));
    let days: Vec<f64> = (0..n).map(|i| 0.0204 * i as f64).collect();
    let flux = random(6, n, |rng| 1.0 + 0.01 * rng.f32());
    let case = bench.case("fold_light_curve", (vec![0.0_f32; bins], vec![0_u32; bins]));
    race!(case.within(1e-5), |(mean, counts)| fold_light_curve(
        3.5225_f64, &days, &flux, mean, counts
    ));

    let (surfaces, n) = (bench.size(10), bench.size(4000));
    let curvature = random(7, surfaces, |rng| 0.4 * rng.f64() - 0.2);
    let (gap, heights) = (random(8, surfaces, |rng| 0.2 + rng.f64()), f64s(9, [n]));
    let index: Vec<f64> = (0..=surfaces).map(|s| [1.0, 1.517][s % 2]).collect();
    let case = bench.case("trace_lens", vec![0.0_f64; n]).within(1e-12);
    race!(case, |y| trace_lens(&curvature, &gap, &index, &heights, y));

    let (channels, depths) = (bench.size(64), bench.size(1500));
    let samples = depths + channels;
    let rf = Array::random(10, [channels, samples], |rng| rng.i16(-2048..2048));
    let path = |d: usize| (0..channels).map(move |c| (d as f32).hypot(c as f32) as u16);
    let delay = Array::new([depths, channels], (0..depths).flat_map(path).collect());
    let weight = f32s(11, [channels]);
    race!(
        bench
            .case("delay_and_sum", Array::zeros([depths]))
            .within(1e-4),
        |line| delay_and_sum(&rf, &delay, &weight, line),
        |line| rust_focus(&rf, &delay, &weight, line),
    );

    let (h, w) = (bench.size(60), bench.size(60));
    let frame = Array::random(12, [8 * h, 8 * w], |rng| rng.u16(..4096));
    race!(
        bench.case("spot_centroids", Array::zeros([h, w, 2])),
        |spots| spot_centroids(&frame, spots),
        |spots| rust_centroids(w, &frame, spots),
    );

    let (count, h, w) = (bench.size(12), bench.size(128), bench.size(160));
    let frames = Array::random(13, [count, h, w], |rng| {
        let cosmic_ray = if rng.u8(..) < 3 { 500.0 } else { 0.0 };
        100.0 + 10.0 * rng.f32() + cosmic_ray
    });
    race!(
        bench
            .case("clipped_stack", Array::zeros([h, w]))
            .within(1e-5),
        |sky| clipped_stack(&frames, sky),
        |sky| rust_stack(&frames, sky),
    );

    let d = bench.size(48);
    let volume = Array::random(14, [d, h, w], |rng| rng.i16(-1000..3000));
    race!(
        bench.case(
            "intensity_projections",
            (Array::zeros([d, w]), Array::zeros([d, h]))
        ),
        |(front, side)| intensity_projections(&volume, front, side),
        |(front, side)| rust_projections(h, w, &volume, front, side),
    );
}
