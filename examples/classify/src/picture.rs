//! From a picture's file to the network's input.

use std::path::Path;

use anyhow::Result;
use image::imageops::FilterType;
use image::{DynamicImage, ImageDecoder, ImageReader};
use tir::{View, ViewMut};

use crate::config::Preparation;
use crate::kernels::normalise;

/// A picture is cut to this many times its shorter side first, so that a thin one cannot grow huge.
const LONGEST_RATIO: u32 = 4;

/// Reads a JPEG or a PNG, the right way up.
pub fn open(path: &Path) -> Result<DynamicImage> {
    let mut decoder = ImageReader::open(path)?
        .with_guessed_format()?
        .into_decoder()?;
    image::Limits::default().reserve(decoder.total_bytes())?;
    let orientation = decoder.orientation()?;
    let mut picture = DynamicImage::from_decoder(decoder)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// Scales the picture, cuts a square from its middle, and gives a plane for each colour.
pub fn prepare(picture: &DynamicImage, how: &Preparation) -> Result<Vec<f32>> {
    let shorter = picture.width().min(picture.height());
    let picture = middle(picture, shorter.saturating_mul(LONGEST_RATIO));
    let scaled_side = (f64::from(how.side()) / how.crop_pct).floor();
    let [width, height] = [picture.width(), picture.height()]
        .map(|side| (scaled_side * f64::from(side) / f64::from(shorter)) as u32);
    let scaled = picture.resize_exact(width, height, FilterType::CatmullRom);
    let pixels = middle(&scaled, how.side()).into_rgb8();

    let side = how.side() as usize;
    let mut planes = vec![0.0; 3 * side * side];
    normalise(
        &View::new(&pixels, [side, side, 3]),
        &how.mean,
        &how.std,
        &mut ViewMut::new(&mut planes, [3, side, side]),
    )?;
    Ok(planes)
}

/// Cuts each side to at most `longest`, with margins rounded as torchvision's are.
fn middle(picture: &DynamicImage, longest: u32) -> DynamicImage {
    let margin =
        |side: u32| (f64::from(side.saturating_sub(longest)) / 2.0).round_ties_even() as u32;
    picture.crop_imm(
        margin(picture.width()),
        margin(picture.height()),
        longest,
        longest,
    )
}
