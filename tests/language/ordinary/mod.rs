//! Ordinary Rust, pasted into `tir!` unchanged, against what rustc makes of it.

/// Compiles the items as Rust, in `rust`, and as kernels, in `kernels`.
macro_rules! as_both {
    ($($item:tt)*) => {
        #[allow(clippy::all)]
        pub mod rust { $($item)* }

        pub mod kernels { tir::tir! { $($item)* } }
    };
}

mod functions;

use functions::{kernels, rust};
use tir::Result;

use super::noise;

/// Calls each function both ways. Its result and its outputs must print alike, but for the last digits of floats.
macro_rules! agree {
    ($($name:ident($($argument:expr),*) $(where $($output:ident = $start:expr),+)?;)+) => {$(
        assert_alike(stringify!($name), [
            {
                #[allow(unused_imports)]
                use rust::{Particle, Point};
                $($(let mut $output = $start;)+)?
                format!("{:?}", (rust::$name($($argument),*), $($($output),+)?))
            },
            {
                #[allow(unused_imports)]
                use kernels::{Particle, Point};
                $($(let mut $output = $start;)+)?
                format!("{:?}", (kernels::$name($($argument),*)?, $($($output),+)?))
            },
        ]);
    )+};
}

#[track_caller]
fn assert_alike(name: &str, texts: [String; 2]) {
    let [expected, found] = texts
        .each_ref()
        .map(|text| Vec::from_iter(text.split(|c| "()[]{}, ".contains(c))));
    let is_alike = |(a, b): (&&str, &&str)| match (a.parse::<f64>(), b.parse::<f64>()) {
        (Ok(x), Ok(y)) if a.contains(['.', 'e']) => (x - y).abs() <= 1e-5 * x.abs().max(1.0),
        _ => a == b,
    };
    assert!(
        expected.len() == found.len() && expected.iter().zip(&found).all(is_alike),
        "{name}: {texts:#?}"
    );
}

fn wide(len: usize) -> Vec<f64> {
    noise(len).into_iter().map(f64::from).collect()
}

fn bytes(len: usize) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(len as u64);
    (0..len).map(|_| random.u8(..)).collect()
}

const LENGTHS: [usize; 2] = [38, 3];

#[test]
fn statistics_and_geometry() -> Result<()> {
    for n in LENGTHS {
        let (x, z) = (wide(n), wide(n + 1));
        agree! {
            mean_and_variance(&x);
            pearson(&x, &z[1..]);
            histogram(&noise(n), -1.0, 1.5, &mut counts) where counts = [9; 5];
            entropy(&x);
            median(&mut values) where values = noise(n);
            polygon_area(&Vec::from_iter(x.iter().zip(&z).map(|(&x, &y)| Point { x, y })));
            path_length(&Vec::from_iter(x.iter().zip(&z).map(|(&x, &y)| Point { x, y })));
            cross([1.0, -2.5, n as f32], [0.5, 4.0, 3.0]);
            rotate_points(&mut points, 0.7) where points = Vec::from_iter(noise(n).into_iter().zip(noise(99)));
            haversine_km(51.5, -0.1, n as f64, 139.7);
        }
    }
    Ok(())
}

#[test]
fn signals_and_images() -> Result<()> {
    for n in LENGTHS {
        let x = noise(n);
        agree! {
            fir_filter(&x, &noise(5), &mut out) where out = vec![0.0; n];
            apply_hann(&mut frame) where frame = noise(n);
            zero_crossings(&x);
            stereo_to_mono(&Vec::from_iter(x.iter().map(|v| (v * 9e3) as i16)), &mut mono) where mono = vec![0.0; n];
            first_onset(&x, 1.8);
            first_onset(&x, 2.0);
            rgb_to_gray(&bytes(3 * n), &mut gray) where gray = vec![0; n];
            sobel(&bytes(5 * n), &mut edges, n, 5) where edges = vec![0; 5 * n];
            flip_horizontal(&mut pixels, n) where pixels = Vec::from_iter(0..100);
            equalize(&mut pixels) where pixels = bytes(n);
            srgb_to_linear(n as u8);
        }
    }
    Ok(())
}

#[test]
fn hashing_and_finance() -> Result<()> {
    for n in LENGTHS {
        let prices = Vec::from_iter(wide(n).iter().map(|v| v + 3.0));
        agree! {
            fnv1a(&bytes(n));
            crc32(&bytes(n));
            murmur3_32(&bytes(n), 7);
            gcd(57, n as u64);
            is_prime(n as u32 + 11);
            is_prime(n as u32 + 3);
            net_present_value(0.05, &prices);
            max_drawdown(&prices);
            binomial_call(100.0, 95.0, 0.03, 0.2, 1.0, n);
            interpolate_rate(&[1.0, 2.0, 5.0], &prices, n as f64);
            interpolate_rate(&[4.0, 9.0, 50.0], &prices, n as f64);
        }
    }
    Ok(())
}

#[test]
fn learning_and_physics() -> Result<()> {
    for n in LENGTHS {
        let (x, z) = (noise(n), wide(7 * n));
        let states = || {
            z.as_chunks()
                .0
                .iter()
                .map(|&[a, b, c, d, e, f, g]| ([a, b, c], [d, e, f], g))
        };
        agree! {
            softmax(&mut logits) where logits = noise(n);
            dense_relu(&noise(7 * n), &noise(7), &x, &mut out) where out = [0.0; 7];
            nearest_centroid(&x, &noise(9 * n));
            accuracy(&Vec::from_iter(0..n), &[0, 5, 2, usize::MAX]);
            quantize(&x, &mut codes) where codes = vec![0; n];
            kinetic_energy(&Vec::from_iter(states().map(|(position, velocity, mass)| Particle { position, velocity, mass })));
            fall_and_bounce(&mut all, 0.1) where all = Vec::from_iter(states().map(|(position, velocity, mass)| Particle { position, velocity, mass }));
            diffuse_heat(&mut rod, 0.2, n) where rod = wide(n);
            eccentric_anomaly(n as f64 / 9.0, 0.3);
            trapezoid_work(&z[..n - 2], 0.5);
        }
    }
    Ok(())
}
