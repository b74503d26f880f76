//! NumPy's `.npy` files.

use std::io::{self, Write};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use npyz::{DType, Endianness, NpyHeader, Order, TypeChar, WriteOptions, WriterBuilder};
use tir::ir::Scalar;

use crate::array::{Array, byte_count};

/// The type that a file holds an element as: NumPy has no `bf16`, and `f32` has all its values.
pub fn stored_type(elem: Scalar) -> Scalar {
    if elem == Scalar::BF16 {
        Scalar::F32
    } else {
        elem
    }
}

/// NumPy's name for `elem`.
pub fn type_name(elem: Scalar) -> String {
    let family = match type_char(elem) {
        _ if elem == Scalar::BF16 => "bfloat",
        TypeChar::Bool => return "bool".into(),
        TypeChar::Int => "int",
        TypeChar::Uint => "uint",
        _ => "float",
    };
    format!("{family}{}", elem.bits())
}

fn type_char(elem: Scalar) -> TypeChar {
    match elem {
        Scalar::Bool => TypeChar::Bool,
        // This is how NumPy saves the `bfloat16` of the `ml_dtypes` package.
        Scalar::BF16 => TypeChar::RawData,
        _ if elem.is_signed() => TypeChar::Int,
        _ if elem.is_unsigned() => TypeChar::Uint,
        _ => TypeChar::Float,
    }
}

pub fn read(path: &Path) -> Result<Array> {
    let file = std::fs::read(path)?;
    check_header(&file)?;
    let mut data = &file[..];
    let header = NpyHeader::from_reader(&mut data).context("its header is malformed")?;
    let element = match header.dtype() {
        DType::Plain(ty) => Scalar::ELEMENTS
            .iter()
            .find(|elem| {
                type_char(**elem) == ty.type_char() && Some(elem.bytes()) == ty.num_bytes()
            })
            .map(|elem| (*elem, ty.endianness())),
        _ => None,
    };
    let Some((elem, endianness)) = element else {
        bail!(
            "its elements are of type {}, not real numbers or bool",
            header.dtype().descr()
        );
    };
    let shape = header
        .shape()
        .iter()
        .map(|&extent| usize::try_from(extent))
        .collect::<Result<Vec<_>, _>>()?;
    let Some(data) = byte_count(elem, &shape).and_then(|count| data.get(..count)) else {
        bail!(
            "it is cut short: {} bytes are too few for {elem} of shape {shape:?}",
            data.len()
        );
    };

    let mut array = Array::zeros(elem, shape)?;
    match header.order() {
        Order::C => array.bytes_mut().copy_from_slice(data),
        Order::Fortran => copy_from_fortran(&mut array, data, header.strides()),
    }
    if endianness != Endianness::Irrelevant && endianness != Endianness::of_machine() {
        array
            .bytes_mut()
            .chunks_exact_mut(elem.bytes())
            .for_each(<[u8]>::reverse);
    }
    Ok(array)
}

/// `npyz` trusts a header's length, nesting and shape, so implausible ones stop here.
fn check_header(file: &[u8]) -> Result<()> {
    const MOST_BYTES: usize = 10_000;
    const MOST_BRACKETS: usize = 8;
    let (length, rest) = match file.strip_prefix(b"\x93NUMPY") {
        Some([1, _, a, b, rest @ ..]) => (u32::from_le_bytes([*a, *b, 0, 0]), rest),
        Some([_, _, a, b, c, d, rest @ ..]) => (u32::from_le_bytes([*a, *b, *c, *d]), rest),
        _ => bail!("it is not a .npy file; write one with `numpy.save`"),
    };
    let header = rest
        .get(..length as usize)
        .context("it is cut short within its header")?;
    let brackets = header.iter().filter(|byte| b"([{".contains(byte)).count();
    ensure!(
        header.len() <= MOST_BYTES && brackets <= MOST_BRACKETS,
        "its header describes no plain array"
    );
    let text = String::from_utf8_lossy(header);
    let mut numbers = text
        .split(|c: char| !c.is_ascii_digit())
        .filter(|digits| !digits.is_empty());
    let product = numbers.try_fold(1_u64, |product, digits| {
        product.checked_mul(digits.parse::<u64>().ok()?.max(1))
    });
    product.map(drop).context("its shape is too large")
}

fn copy_from_fortran(array: &mut Array, data: &[u8], strides: &[u64]) {
    let (size, shape) = (array.elem.bytes(), array.shape.clone());
    for (position, element) in array.bytes_mut().chunks_exact_mut(size).enumerate() {
        let axes = shape.iter().zip(strides).rev();
        let (_, offset) = axes.fold((position, 0), |(rest, offset), (extent, &stride)| {
            (rest / extent, offset + rest % extent * stride as usize)
        });
        element.copy_from_slice(&data[offset * size..][..size]);
    }
}

pub fn write(array: &Array, out: &mut dyn Write) -> io::Result<()> {
    let stored = stored_type(array.elem);
    if stored != array.elem {
        return write(&array.converted(stored).map_err(io::Error::other)?, out);
    }
    let order = if stored.bytes() == 1 {
        Endianness::Irrelevant
    } else {
        Endianness::of_machine()
    };
    let ty = format!(
        "{}{}{}",
        order.to_str(),
        type_char(stored).to_str(),
        stored.bytes()
    );
    let shape: Vec<_> = array.shape.iter().map(|&extent| extent as u64).collect();
    let options =
        WriteOptions::new_header_only().dtype(DType::Plain(ty.parse().map_err(io::Error::other)?));
    options
        .shape(&shape)
        .writer(out)
        .write_header_only()?
        .write_all(array.bytes())
}
