//! The types of `image` and `nalgebra` as arguments.

use image::{GrayImage, ImageBuffer, Luma, Rgb, RgbImage};
use nalgebra::{DMatrix, DVector, Matrix2x3, Matrix3x2, RowDVector};
use tir::tir;

use crate::matmul;

tir! {
    fn green<H, W>(colour: &Buffer<u8, H, W, 3>, grey: &mut Buffer<u8, H, W>) {
        grey.compute(|y, x| colour[[y, x, 1]]);
    }

    fn swap_red_and_blue<H, W>(picture: &mut Buffer<[u8; 3], H, W>) {
        for (y, x) in grid(H, W) {
            let [r, g, b] = picture[[y, x]];
            picture[[y, x]] = [b, g, r];
        }
    }

    fn invert(samples: &mut [u8]) {
        samples.iter_mut().for_each(|sample| *sample = 255 - *sample);
    }

    fn number(values: &mut [f32]) {
        for i in 0..values.len() {
            values[i] += i as f32;
        }
    }
}

#[test]
fn an_image_is_rows_of_pixels() -> tir::Result<()> {
    let pixel = |x: u32, y: u32| [x as u8, (x + 50 * y) as u8, y as u8];
    let mut colour = RgbImage::from_fn(37, 3, |x, y| Rgb(pixel(x, y)));
    let mut grey = GrayImage::new(37, 3);
    green(&colour, &mut grey)?;
    assert_eq!(
        grey,
        GrayImage::from_fn(37, 3, |x, y| Luma([pixel(x, y)[1]]))
    );

    swap_red_and_blue(&mut colour)?;
    assert_eq!(colour[(36, 2)], Rgb([2, 136, 36]));

    let error = green(&colour, &mut GrayImage::new(3, 37)).unwrap_err();
    assert!(
        error.to_string().contains("`grey` has shape [37, 3]"),
        "{error}"
    );
    Ok(())
}

#[test]
fn an_image_may_use_only_the_start_of_its_container() -> tir::Result<()> {
    let mut bytes = [1, 2, 3, 4, 5, 6, 7, 8];
    let mut picture = ImageBuffer::<Rgb<u8>, _>::from_raw(2, 1, &mut bytes[..]).unwrap();
    invert(&mut picture)?;
    swap_red_and_blue(&mut picture)?;
    assert_eq!(bytes, [252, 253, 254, 249, 250, 251, 7, 8]);
    Ok(())
}

#[test]
fn matrices_and_their_views_are_indexed_by_row_and_column() -> tir::Result<()> {
    let a = DMatrix::from_fn(19, 23, |i, j| ((3 * i + j) % 7) as f32);
    let b = DMatrix::from_fn(23, 5, |i, j| ((i + 2 * j) % 5) as f32);
    let mut c = DMatrix::zeros(19, 5);
    matmul(&a, &b, &mut c)?;
    assert_eq!(c, &a * &b);

    let small = Matrix2x3::new(1.0, 2.0, 3.0, 4.0, 5.0, 6.0);
    let other: Matrix3x2<f32> = a.fixed_view::<3, 2>(4, 1).into();
    let mut wanted = c.clone();
    wanted.view_mut((3, 2), (2, 2)).copy_from(&(small * other));
    matmul(
        &small,
        &a.view((4, 1), (3, 2)),
        &mut c.view_mut((3, 2), (2, 2)),
    )?;
    assert_eq!(c, wanted);
    Ok(())
}

#[test]
fn a_row_or_a_column_is_a_slice() -> tir::Result<()> {
    let (mut column, mut row) = (DVector::zeros(3), RowDVector::zeros(3));
    number(&mut column)?;
    number(&mut row)?;
    assert_eq!([column.as_slice(), row.as_slice()], [[0.0, 1.0, 2.0]; 2]);

    let mut matrix = DMatrix::zeros(2, 3);
    number(&mut matrix.row_mut(1))?;
    assert_eq!(matrix.as_slice(), [0.0, 0.0, 0.0, 1.0, 0.0, 2.0]);
    let error = number(&mut matrix).unwrap_err().to_string();
    assert!(error.contains("must be a vector, but is 2 × 3"), "{error}");
    Ok(())
}
