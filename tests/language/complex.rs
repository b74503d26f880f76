//! Complex numbers, against the bits that `num-complex` gives.

use num_complex::{Complex, Complex32, Complex64};

fn signal(len: usize) -> Vec<Complex32> {
    let parts = super::noise(2 * len);
    parts
        .chunks(2)
        .map(|it| Complex::new(it[0], it[1]))
        .collect()
}

/// Every number whose parts are among some that formulas get wrong.
fn awkward() -> Vec<Complex64> {
    let parts = [
        0.0,
        -0.0,
        1.0,
        -2.7,
        1e200,
        f64::INFINITY,
        f64::NEG_INFINITY,
        f64::NAN,
    ];
    super::pairs(&parts)
        .into_iter()
        .map(|(re, im)| Complex::new(re, im))
        .collect()
}

same_effects_as_rust! {
    {}

    fn between_two(a: Complex64, b: Complex<f64>) -> ([Complex64; 6], bool) {
        ([a + b, a - b, a * b, a / b, -a.conj(), b.inv()], a == b)
    } for crate::language::pairs(&awkward()).into_iter().step_by(5);
    fn with_a_real(z: Complex64, t: f64) -> [Complex64; 10] {
        [z + t, z - t, z * t, z / t, t + z, t - z, t * z, t / z, z.scale(2.0), 0.5 * z.unscale(t)]
    } for awkward().into_iter().flat_map(|z| [(z, 0.0), (z, -1.3)]);
    fn whole_powers(z: Complex64, n: i32) -> [Complex64; 2] {
        [z.powi(n), z.powu(n.unsigned_abs() + 1)]
    } for awkward().into_iter().flat_map(|z| [0, 1, 6, -3].map(|n| (z, n)));
    fn assigning(zs: &mut [Complex32], by: Complex32) -> f32 {
        for z in zs.iter_mut() {
            *z += by; *z *= by; *z -= Complex::i(); *z /= by + Complex32::ONE;
            *z += 1.0; *z *= by.re; *z -= by.im; *z /= 3.0;
            z.im += z.norm_sqr();
        }
        zs[0].l1_norm()
    } for [(&mut signal(37)[..], Complex::new(0.3, -1.7))];
    fn gaussian(zs: &[Complex<i32>]) -> (Complex<i32>, Complex<i32>) {
        (zs.iter().take_while(|z| z.re < 4).sum(), zs.iter().map(|z| z / 2 + z.conj()).product::<Complex<i32>>())
    } for [(&[Complex::new(1, 2), Complex::new(-3, 5), Complex::new(4, 0)][..],), (&[][..],)];
}

tir::tir! {
    fn functions(z: Complex64) -> [Complex64; 10] {
        let (length, angle) = z.to_polar();
        [z.exp(), z.ln(), Complex::from_polar(z.re, z.im), num_complex::Complex::new(length, angle),
            z.sqrt(), z.powf(0.3), z.powf(0.0), z.powc(Complex::new(0.5, 0.0)), z.sin(), z.cos()]
    }

    fn dft<T: Float, N>(x: &Buffer<Complex<T>, N>, y: &mut Buffer<Complex<T>, N>) {
        let roots = compute([N], |k| Complex::cis(-T::TAU * k as T / N as T));
        y.compute(|k| (0..N).map(|n| x[n] * roots[k * n % N]).sum());
    }

    #[strict]
    fn inner_product(a: &[Complex32], b: &[Complex32]) -> Complex32 {
        a.iter().zip(b).map(|(a, b)| a * b.conj()).sum()
    }
}

#[test]
fn functions_agree_to_the_accuracy_of_the_real_ones() -> tir::Result<()> {
    for z in awkward().into_iter().filter(|z| z.im != 1e200) {
        let expected = [
            z.exp(),
            z.ln(),
            Complex::from_polar(z.re, z.im),
            Complex::new(z.norm(), z.arg()),
            z.sqrt(),
            z.powf(0.3),
            z.powf(0.0),
            z.powc(Complex::new(0.5, 0.0)),
            z.sin(),
            z.cos(),
        ];
        for (found, expected) in functions(z)?.into_iter().zip(expected) {
            for (a, b) in [(found.re, expected.re), (found.im, expected.im)] {
                let is_same = a.to_bits() == b.to_bits() || a.is_nan() && b.is_nan();
                assert!(
                    is_same || (a / b - 1.0).abs() < 1e-14,
                    "{z}: {found}, not {expected}"
                );
            }
        }
    }
    Ok(())
}

#[test]
fn sums_are_those_of_the_parts() -> tir::Result<()> {
    let (x, mut y) = (signal(45), signal(45));
    let in_order: Complex32 = x.iter().zip(&y).map(|(a, b)| a * b.conj()).sum();
    assert_eq!(inner_product(&x, &y)?, in_order);

    dft(&x, &mut y)?;
    let term = |k: usize, n: usize| {
        x[n] * Complex::cis(-std::f32::consts::TAU * (k * n % 45) as f32 / 45.0)
    };
    for (k, found) in y.iter().enumerate() {
        assert!((found - (0..45).map(|n| term(k, n)).sum::<Complex32>()).norm() < 1e-4);
    }
    Ok(())
}
