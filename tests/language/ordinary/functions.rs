//! Functions that were written as Rust, with no thought for kernels. Keep them as they are.
//!
//! One more, which returns a `Vec`, is `tests/ui/fail/slices_returned_vec.rs`.

as_both! {
    // ---- statistics ----

    pub fn mean_and_variance(samples: &[f64]) -> (f64, f64) {
        let mut mean = 0.0;
        let mut m2 = 0.0;
        for (i, &x) in samples.iter().enumerate() {
            let delta = x - mean;
            mean += delta / (i + 1) as f64;
            m2 += delta * (x - mean);
        }
        (mean, m2 / samples.len() as f64)
    }

    pub fn pearson(xs: &[f64], ys: &[f64]) -> f64 {
        assert_eq!(xs.len(), ys.len());
        let n = xs.len() as f64;
        let mx = xs.iter().sum::<f64>() / n;
        let my = ys.iter().sum::<f64>() / n;
        let (mut sxy, mut sxx, mut syy) = (0.0, 0.0, 0.0);
        for (x, y) in xs.iter().zip(ys) {
            sxy += (x - mx) * (y - my);
            sxx += (x - mx).powi(2);
            syy += (y - my).powi(2);
        }
        sxy / (sxx * syy).sqrt()
    }

    pub fn histogram(values: &[f32], lo: f32, hi: f32, counts: &mut [usize]) {
        counts.fill(0);
        let width = (hi - lo) / counts.len() as f32;
        for &v in values {
            if (lo..hi).contains(&v) {
                let bin = ((v - lo) / width) as usize;
                counts[bin.min(counts.len() - 1)] += 1;
            }
        }
    }

    pub fn entropy(probabilities: &[f64]) -> f64 {
        -probabilities.iter().filter(|&&p| p > 0.0).map(|p| p * p.log2()).sum::<f64>()
    }

    pub fn median(values: &mut [f32]) -> f32 {
        values.sort_by(|a, b| a.total_cmp(b));
        let mid = values.len() / 2;
        if values.len() % 2 == 0 { (values[mid - 1] + values[mid]) / 2.0 } else { values[mid] }
    }

    // ---- geometry ----

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Point {
        pub x: f64,
        pub y: f64,
    }

    pub fn polygon_area(vertices: &[Point]) -> f64 {
        let n = vertices.len();
        let mut twice = 0.0;
        for i in 0..n {
            let (a, b) = (vertices[i], vertices[(i + 1) % n]);
            twice += a.x * b.y - b.x * a.y;
        }
        twice.abs() / 2.0
    }

    pub fn path_length(path: &[Point]) -> f64 {
        path.windows(2).map(|w| (w[1].x - w[0].x).hypot(w[1].y - w[0].y)).sum()
    }

    pub fn cross(a: [f32; 3], b: [f32; 3]) -> [f32; 3] {
        [a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]]
    }

    pub fn rotate_points(points: &mut [(f32, f32)], angle: f32) {
        let (sin, cos) = angle.sin_cos();
        for (x, y) in points.iter_mut() {
            (*x, *y) = (*x * cos - *y * sin, *x * sin + *y * cos);
        }
    }

    pub fn haversine_km(lat1: f64, lon1: f64, lat2: f64, lon2: f64) -> f64 {
        const EARTH_RADIUS_KM: f64 = 6371.0;
        let dlat = (lat2 - lat1).to_radians();
        let dlon = (lon2 - lon1).to_radians();
        let a = (dlat / 2.0).sin().powi(2) + lat1.to_radians().cos() * lat2.to_radians().cos() * (dlon / 2.0).sin().powi(2);
        2.0 * EARTH_RADIUS_KM * a.sqrt().asin()
    }

    // ---- signals ----

    pub fn fir_filter(signal: &[f32], taps: &[f32], out: &mut [f32]) {
        for (y, window) in out.iter_mut().zip(signal.windows(taps.len())) {
            *y = window.iter().zip(taps.iter().rev()).map(|(x, t)| x * t).sum();
        }
    }

    pub fn apply_hann(frame: &mut [f32]) {
        use std::f32::consts::TAU;
        let last = (frame.len() - 1) as f32;
        frame.iter_mut().enumerate().for_each(|(i, x)| *x *= 0.5 - 0.5 * (TAU * i as f32 / last).cos());
    }

    pub fn zero_crossings(signal: &[f32]) -> usize {
        signal.windows(2).filter(|w| w[0].is_sign_negative() != w[1].is_sign_negative()).count()
    }

    pub fn stereo_to_mono(interleaved: &[i16], mono: &mut [f32]) {
        for (frame, out) in interleaved.chunks_exact(2).zip(mono.iter_mut()) {
            *out = (f32::from(frame[0]) + f32::from(frame[1])) / (2.0 * i16::MAX as f32);
        }
    }

    pub fn first_onset(signal: &[f32], threshold: f32) -> Option<usize> {
        signal.iter().position(|x| x.abs() > threshold)
    }

    // ---- images ----

    pub fn rgb_to_gray(rgb: &[u8], gray: &mut [u8]) {
        for (px, g) in rgb.chunks(3).zip(gray) {
            let luma = 0.299 * px[0] as f32 + 0.587 * px[1] as f32 + 0.114 * px[2] as f32;
            *g = luma.round() as u8;
        }
    }

    pub fn sobel(src: &[u8], dst: &mut [u8], width: usize, height: usize) {
        let at = |x: usize, y: usize| src[y * width + x] as i32;
        for y in 1..height - 1 {
            for x in 1..width - 1 {
                let gx = at(x + 1, y - 1) + 2 * at(x + 1, y) + at(x + 1, y + 1) - at(x - 1, y - 1) - 2 * at(x - 1, y) - at(x - 1, y + 1);
                let gy = at(x - 1, y + 1) + 2 * at(x, y + 1) + at(x + 1, y + 1) - at(x - 1, y - 1) - 2 * at(x, y - 1) - at(x + 1, y - 1);
                dst[y * width + x] = (gx.abs() + gy.abs()).min(255) as u8;
            }
        }
    }

    pub fn flip_horizontal(pixels: &mut [u32], width: usize) {
        for row in pixels.chunks_exact_mut(width) {
            row.reverse();
        }
    }

    pub fn equalize(pixels: &mut [u8]) {
        let mut cdf = [0usize; 256];
        for &p in pixels.iter() {
            cdf[p as usize] += 1;
        }
        for i in 1..cdf.len() {
            cdf[i] += cdf[i - 1];
        }
        let total = pixels.len();
        for p in pixels.iter_mut() {
            *p = (cdf[usize::from(*p)] * 255 / total) as u8;
        }
    }

    pub fn srgb_to_linear(c: u8) -> f32 {
        match c {
            0..=10 => c as f32 / 255.0 / 12.92,
            _ => ((c as f32 / 255.0 + 0.055) / 1.055).powf(2.4),
        }
    }

    // ---- hashing and integers ----

    pub fn fnv1a(bytes: &[u8]) -> u64 {
        bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &b| (hash ^ u64::from(b)).wrapping_mul(0x0100_0000_01b3))
    }

    pub fn crc32(data: &[u8]) -> u32 {
        let mut crc = !0u32;
        for &byte in data {
            crc ^= byte as u32;
            for _ in 0..8 {
                crc = if crc & 1 == 1 { (crc >> 1) ^ 0xEDB8_8320 } else { crc >> 1 };
            }
        }
        !crc
    }

    pub fn murmur3_32(key: &[u8], seed: u32) -> u32 {
        let scramble = |k: u32| k.wrapping_mul(0xcc9e_2d51).rotate_left(15).wrapping_mul(0x1b87_3593);
        let mut h = seed;
        let mut blocks = key.chunks_exact(4);
        for block in &mut blocks {
            h ^= scramble(u32::from_le_bytes(block.try_into().unwrap()));
            h = h.rotate_left(13).wrapping_mul(5).wrapping_add(0xe654_6b64);
        }
        let tail = blocks.remainder().iter().rev().fold(0u32, |k, &b| k << 8 | b as u32);
        h ^= scramble(tail);
        h ^= key.len() as u32;
        h = (h ^ h >> 16).wrapping_mul(0x85eb_ca6b);
        h = (h ^ h >> 13).wrapping_mul(0xc2b2_ae35);
        h ^ h >> 16
    }

    pub fn gcd(mut a: u64, mut b: u64) -> u64 {
        while b != 0 {
            (a, b) = (b, a % b);
        }
        a
    }

    pub fn is_prime(n: u32) -> bool {
        if n < 2 {
            return false;
        }
        (2..=n.isqrt()).all(|d| n % d != 0)
    }

    // ---- finance ----

    pub fn net_present_value(rate: f64, cash_flows: &[f64]) -> f64 {
        cash_flows.iter().enumerate().map(|(t, cf)| cf / (1.0 + rate).powi(t as i32)).sum()
    }

    pub fn max_drawdown(prices: &[f64]) -> f64 {
        let mut peak = f64::NEG_INFINITY;
        let mut worst: f64 = 0.0;
        for &price in prices {
            peak = peak.max(price);
            worst = worst.max(1.0 - price / peak);
        }
        worst
    }

    pub fn binomial_call(spot: f64, strike: f64, rate: f64, vol: f64, years: f64, steps: usize) -> f64 {
        let dt = years / steps as f64;
        let up = (vol * dt.sqrt()).exp();
        let p = ((rate * dt).exp() - up.recip()) / (up - up.recip());
        let discount = (-rate * dt).exp();
        let mut values: Vec<f64> = (0..=steps).map(|i| (spot * up.powi(2 * i as i32 - steps as i32) - strike).max(0.0)).collect();
        for step in (0..steps).rev() {
            for i in 0..=step {
                values[i] = discount * (p * values[i + 1] + (1.0 - p) * values[i]);
            }
        }
        values[0]
    }

    pub fn interpolate_rate(tenors: &[f64], rates: &[f64], t: f64) -> f64 {
        match tenors.iter().position(|&tenor| tenor >= t) {
            Some(0) => rates[0],
            Some(i) => {
                let w = (t - tenors[i - 1]) / (tenors[i] - tenors[i - 1]);
                rates[i - 1] + w * (rates[i] - rates[i - 1])
            }
            None => *rates.last().unwrap(),
        }
    }

    // ---- machine learning ----

    pub fn softmax(logits: &mut [f32]) {
        let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let mut total = 0.0;
        for x in logits.iter_mut() {
            *x = (*x - max).exp();
            total += *x;
        }
        logits.iter_mut().for_each(|x| *x /= total);
    }

    pub fn dense_relu(weights: &[f32], bias: &[f32], input: &[f32], output: &mut [f32]) {
        for ((out, row), b) in output.iter_mut().zip(weights.chunks_exact(input.len())).zip(bias) {
            let z: f32 = row.iter().zip(input).map(|(w, x)| w * x).sum();
            *out = (z + b).max(0.0);
        }
    }

    pub fn nearest_centroid(point: &[f32], centroids: &[f32]) -> usize {
        centroids
            .chunks(point.len())
            .map(|c| c.iter().zip(point).map(|(a, b)| (a - b) * (a - b)).sum::<f32>())
            .enumerate()
            .min_by(|a, b| a.1.partial_cmp(&b.1).unwrap())
            .map(|(i, _)| i)
            .unwrap()
    }

    pub fn accuracy(predicted: &[usize], labels: &[usize]) -> f32 {
        if labels.is_empty() {
            return 0.0;
        }
        let correct = predicted.iter().zip(labels).filter(|(p, l)| p == l).count();
        correct as f32 / labels.len() as f32
    }

    pub fn quantize(weights: &[f32], codes: &mut [i8]) -> f32 {
        let largest = weights.iter().fold(0.0f32, |m, w| m.max(w.abs()));
        let scale = if largest > 0.0 { largest / 127.0 } else { 1.0 };
        for (code, w) in codes.iter_mut().zip(weights) {
            *code = (w / scale).round().clamp(-127.0, 127.0) as i8;
        }
        scale
    }

    // ---- physics ----

    #[derive(Clone, Copy, Debug, PartialEq)]
    pub struct Particle {
        pub position: [f64; 3],
        pub velocity: [f64; 3],
        pub mass: f64,
    }

    pub fn kinetic_energy(particles: &[Particle]) -> f64 {
        particles.iter().map(|p| 0.5 * p.mass * p.velocity.iter().map(|v| v * v).sum::<f64>()).sum()
    }

    pub fn fall_and_bounce(particles: &mut [Particle], dt: f64) {
        for p in particles {
            p.velocity[2] -= 9.81 * dt;
            for (x, v) in p.position.iter_mut().zip(p.velocity) {
                *x += v * dt;
            }
            if p.position[2] < 0.0 {
                p.position[2] = -p.position[2];
                p.velocity[2] *= -0.9;
            }
        }
    }

    pub fn diffuse_heat(rod: &mut [f64], alpha: f64, steps: usize) {
        let mut current = rod.to_vec();
        let mut next = current.clone();
        for _ in 0..steps {
            for (i, w) in current.windows(3).enumerate() {
                next[i + 1] = w[1] + alpha * (w[0] - 2.0 * w[1] + w[2]);
            }
            std::mem::swap(&mut current, &mut next);
        }
        rod.copy_from_slice(&current);
    }

    pub fn eccentric_anomaly(mean_anomaly: f64, eccentricity: f64) -> f64 {
        let mut e = mean_anomaly;
        loop {
            let step = (e - eccentricity * e.sin() - mean_anomaly) / (1.0 - eccentricity * e.cos());
            e -= step;
            if step.abs() < 1e-12 {
                break e;
            }
        }
    }

    pub fn trapezoid_work(force: &[f64], dx: f64) -> f64 {
        let [first, inner @ .., last] = force else {
            return 0.0;
        };
        dx * ((first + last) / 2.0 + inner.iter().sum::<f64>())
    }
}
