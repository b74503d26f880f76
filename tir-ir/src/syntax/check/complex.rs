//! `num_complex::Complex`, written in the language itself.
//!
//! Each formula has the operations of that crate's in the same order, so it gives the same bits. A
//! module that declares a struct of this name has its own instead.

use std::rc::Rc;

use proc_macro2::{Span, TokenStream};
use quote::{format_ident, quote};

use super::impls::Method;
use super::shape::Record;
use super::{Checked, Checker};
use crate::ir::Scalar;
use crate::syntax::Function;
use crate::syntax::tokens::placed;

/// The struct and its methods. It is made when a module first names it.
pub(super) struct Complex {
    syntax: Rc<syn::ItemStruct>,
    methods: Vec<Rc<Method>>,
}

fn source() -> TokenStream {
    let assigning = [quote!(+), quote!(-), quote!(*), quote!(/)].into_iter();
    let assigning = assigning
        .zip(["add", "sub", "mul", "div"])
        .map(|(op, name)| {
            let name = format_ident!("{name}_assign");
            quote! {
                impl<T: Numeric> Assign for Complex<T> {
                    fn #name(&mut self, z: Self) { *self = *self #op z; }
                    fn #name(&mut self, t: T) { *self = *self #op t; }
                }
            }
        });
    quote! {
        impl<T: Numeric> Complex<T> {
            const ZERO: Self = Self { re: T::ZERO, im: T::ZERO };
            const ONE: Self = Self { re: T::ONE, im: T::ZERO };
            const I: Self = Self { re: T::ZERO, im: T::ONE };

            fn new(re: T, im: T) -> Self { Self { re, im } }
            fn from(re: T) -> Self { Self { re, im: T::ZERO } }
            fn zero() -> Self { Self::ZERO }
            fn one() -> Self { Self::ONE }
            fn i() -> Self { Self::I }
            fn conj(self) -> Self { Self { re: self.re, im: -self.im } }
            fn norm_sqr(self) -> T { self.re * self.re + self.im * self.im }
            fn l1_norm(self) -> T { self.re.abs() + self.im.abs() }
            fn scale(self, t: T) -> Self { self * t }
            fn unscale(self, t: T) -> Self { self / t }
            fn inv(self) -> Self { self.conj() / self.norm_sqr() }

            // The product starts from its first factor, since one times an infinity would give a NaN.
            fn powu(self, exponent: u32) -> Self {
                let (mut power, mut square, mut bits, mut is_first) = (Self::ONE, self, exponent, true);
                while bits != 0 {
                    if bits & 1 == 1 {
                        power = if is_first { square } else { power * square };
                        is_first = false;
                    }
                    square = square * square;
                    bits >>= 1;
                }
                power
            }
            fn powi(self, exponent: i32) -> Self {
                (if exponent < 0 { self.inv() } else { self }).powu(exponent.unsigned_abs())
            }
        }

        impl<T: Float> Complex<T> {
            fn cis(angle: T) -> Self { Self { re: angle.cos(), im: angle.sin() } }
            fn from_polar(length: T, angle: T) -> Self { length * Self::cis(angle) }
            fn norm(self) -> T { self.re.hypot(self.im) }
            fn arg(self) -> T { self.im.atan2(self.re) }
            fn to_polar(self) -> (T, T) { (self.norm(), self.arg()) }
            fn ln(self) -> Self { Self { re: self.norm().ln(), im: self.arg() } }
            fn is_nan(self) -> bool { self.re.is_nan() || self.im.is_nan() }
            fn is_finite(self) -> bool { self.re.is_finite() && self.im.is_finite() }
            fn is_infinite(self) -> bool { !self.is_nan() && !self.is_finite() }
            fn sin(self) -> Self { Self { re: self.re.sin() * self.im.cosh(), im: self.re.cos() * self.im.sinh() } }
            fn cos(self) -> Self { Self { re: self.re.cos() * self.im.cosh(), im: -self.re.sin() * self.im.sinh() } }
            fn powc(self, exponent: Self) -> Self {
                if exponent == Self::ZERO { Self::ONE } else { (exponent * self.ln()).exp() }
            }
            fn powf(self, exponent: T) -> Self {
                let usual = Self::from_polar(self.norm().powf(exponent), self.arg() * exponent);
                if exponent == T::ZERO { Self::ONE } else { usual }
            }

            // On the axes the root needs no angle, and so is exact where it can be.
            fn sqrt(self) -> Self {
                let Self { re, im } = self;
                if im == T::ZERO && re.is_sign_positive() {
                    Self { re: re.sqrt(), im }
                } else if im == T::ZERO {
                    Self { re: T::ZERO, im: (-re).sqrt().copysign(im) }
                } else if re == T::ZERO {
                    let part = (im.abs() / 2.0).sqrt();
                    Self { re: part, im: part.copysign(im) }
                } else {
                    Self::from_polar(self.norm().sqrt(), self.arg() / 2.0)
                }
            }

            // Where the formula would multiply an infinity or a NaN by zero, the limit is taken.
            fn exp(self) -> Self {
                let Self { re, im } = self;
                let usual = Self::from_polar(re.exp(), im);
                let vanishes = re == T::NEG_INFINITY && !im.is_finite();
                let is_real = im == T::ZERO && (re == T::INFINITY || re.is_nan());
                let has_no_angle = re == T::INFINITY && !im.is_finite();
                Self {
                    re: if vanishes { T::ZERO } else if is_real || has_no_angle { re } else { usual.re },
                    im: if vanishes { T::ZERO } else if is_real { im } else { usual.im },
                }
            }
        }

        impl<T: Numeric> Operators for Complex<T> {
            fn neg(self) -> Self { Self { re: -self.re, im: -self.im } }
            fn add(self, z: Self) -> Self { Self { re: self.re + z.re, im: self.im + z.im } }
            fn sub(self, z: Self) -> Self { Self { re: self.re - z.re, im: self.im - z.im } }
            fn mul(self, z: Self) -> Self {
                Self { re: self.re * z.re - self.im * z.im, im: self.re * z.im + self.im * z.re }
            }
            fn div(self, z: Self) -> Self {
                Self { re: self.re * z.re + self.im * z.im, im: self.im * z.re - self.re * z.im } / z.norm_sqr()
            }
            fn add(self, t: T) -> Self { Self { re: self.re + t, im: self.im } }
            fn sub(self, t: T) -> Self { Self { re: self.re - t, im: self.im } }
            fn mul(self, t: T) -> Self { Self { re: self.re * t, im: self.im * t } }
            fn div(self, t: T) -> Self { Self { re: self.re / t, im: self.im / t } }
            fn sum(items: impl Iterator) -> Self { items.fold(Self::ZERO, |sum, z| sum + z) }
            fn product(items: impl Iterator) -> Self { items.fold(Self::ONE, |product, z| product * z) }
        }

        impl<T: Numeric> Operators for T {
            fn add(self, z: Complex<T>) -> Complex<T> { Complex { re: self + z.re, im: z.im } }
            fn sub(self, z: Complex<T>) -> Complex<T> { Complex { re: self - z.re, im: T::ZERO - z.im } }
            fn mul(self, z: Complex<T>) -> Complex<T> { Complex { re: self * z.re, im: self * z.im } }
            fn div(self, z: Complex<T>) -> Complex<T> {
                let quotient = self * z / z.norm_sqr();
                Complex { re: quotient.re, im: T::ZERO - quotient.im }
            }
        }

        #(#assigning)*
    }
}

/// What to write in place of a method that it lacks.
pub(super) fn instead_of(method: &str) -> &'static str {
    match method {
        "abs" | "modulus" | "magnitude" => "write `norm`",
        "pow" => "write `powi`, `powf` or `powc`",
        _ => "write it as a `#[private] fn`, from `re`, `im`, `exp`, `ln` and `sqrt`",
    }
}

impl Complex {
    fn new() -> Self {
        let file: syn::File = syn::parse2(source()).expect("it is Rust");
        let mut methods = Vec::new();
        for item in &file.items {
            if let syn::Item::Impl(block) = item {
                let method = |item| Method::new(block, item).ok().flatten().map(Rc::new);
                methods.extend(block.items.iter().filter_map(method));
            }
        }
        let syntax = Rc::new(syn::parse_quote! {
            #[derive(Default, PartialEq)]
            struct Complex<T> { re: T, im: T }
        });
        Self { syntax, methods }
    }
}

impl Function {
    /// The same function with all its tokens at `span`.
    pub(super) fn placed(&self, span: Span) -> Checked<Self> {
        let (sig, body) = (&self.sig, self.as_helper()?.body);
        let syn::ItemFn { sig, block, .. } = syn::parse2(placed(quote!(#sig #body), span))?;
        Ok(Self {
            attrs: Vec::new(),
            vis: syn::Visibility::Inherited,
            sig,
            body: Ok(*block),
        })
    }
}

impl Checker<'_, '_> {
    /// `Complex`, `Complex32` or `Complex64`.
    pub(super) fn complex_named(&self, name: &str) -> Option<Record> {
        let args: &[Scalar] = match name {
            _ if self.items.structs.contains_key("Complex") => return None,
            "Complex" => &[],
            "Complex32" => &[Scalar::F32],
            "Complex64" => &[Scalar::F64],
            _ => return None,
        };
        Some(Record {
            syntax: self.items.complex.get_or_init(Complex::new).syntax.clone(),
            args: args.iter().map(|&ty| ty.into()).collect(),
        })
    }

    /// None until the struct has been named, before which no value can have them.
    pub(super) fn all_complex_methods(&self) -> impl Iterator<Item = &Rc<Method>> {
        self.items
            .complex
            .get()
            .into_iter()
            .flat_map(|it| &it.methods)
    }

    pub(super) fn complex_methods(&self, name: &str) -> impl Iterator<Item = &Rc<Method>> {
        self.all_complex_methods()
            .filter(move |it| it.function.sig.ident == name)
    }
}
