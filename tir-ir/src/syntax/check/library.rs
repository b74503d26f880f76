//! The methods of Rust's library that are written in the language itself.
//!
//! ```text
//! x.contains(&0)   =>   (|x, wanted| x.iter().any(|item| *item == *wanted))(x, &0)
//! ```
//!
//! Each is a closure that sees only its parameters. Its tokens stand where the method's name does, so
//! errors and reports point there, and each call has a copy, whose literals get types of their own.

use proc_macro2::{Span, TokenStream};
use quote::quote_spanned;

use super::value::Callable;
use super::{Checked, Checker, Operand, Value, address, advise};

/// Methods of one kind of receiver.
pub(super) struct Library {
    pub names: &'static [&'static str],
    source: fn(&str, Span) -> TokenStream,
}

macro_rules! library {
    ($($($name:ident)|+ => { $($closure:tt)+ })+) => {
        Library {
            names: &[$($(stringify!($name)),+),+],
            source: |name, span| match name {
                $($(stringify!($name))|+ => quote_spanned!(span=> $($closure)+),)+
                _ => TokenStream::new(),
            },
        }
    };
}

pub(super) const OF_SLICES: Library = library! {
    reverse => { |x| {
        for i in 0..x.len() / 2 {
            core::mem::swap(&mut x[i], &mut x[x.len() - 1 - i]);
        }
    } }
    rotate_left => { |x, mid| {
        let (front, back) = x.split_at_mut(mid);
        front.reverse();
        back.reverse();
        x.reverse();
    } }
    rotate_right => { |x, k| x.rotate_left(x.len() - k) }
    swap_with_slice => { |x, other| core::mem::swap(&mut *x, &mut *other) }
    fill_with => { |x, make| for item in x.iter_mut() { *item = make(); } }
    contains => { |x, wanted| x.iter().any(|item| *item == *wanted) }
    starts_with => { |x, start| start.len() <= x.len() && x.iter().zip(start).all(|(a, b)| *a == *b) }
    ends_with => { |x, end| end.len() <= x.len() && x[x.len() - end.len()..].starts_with(end) }
    eq => { |x, other| x.len() == other.len() && x.starts_with(other) }
    copy_within => { |x, part, to| {
        let copy = part.to_vec();
        x[to..][..copy.len()].copy_from_slice(&copy);
    } }
    is_sorted => { |x| x.windows(2).all(|pair| pair[0] <= pair[1]) }
    partition_point => { |x, is_before| {
        let (mut low, mut high) = (0, x.len());
        while low < high {
            let middle = low + (high - low) / 2;
            if is_before(&x[middle]) { low = middle + 1; } else { high = middle; }
        }
        low
    } }
    sort | sort_unstable => { |x| x.sort_by(|a, b| a.cmp(b)) }
    sort_by_key | sort_unstable_by_key => { |x, key| x.sort_by(|a, b| key(a).cmp(&key(b))) }
    // A merge sort, which is stable.
    sort_by | sort_unstable_by => { |x, order| {
        let (mut merged, mut width) = (x.to_vec(), 1);
        while width < x.len() {
            let mut start = 0;
            while start < x.len() {
                let (middle, end) = (x.len().min(start + width), x.len().min(start + 2 * width));
                let (mut left, mut right) = (start, middle);
                for to in start..end {
                    if right == end || left < middle && order(&x[right], &x[left]).is_ge() {
                        merged[to] = x[left];
                        left += 1;
                    } else {
                        merged[to] = x[right];
                        right += 1;
                    }
                }
                start = end;
            }
            x.copy_from_slice(&merged);
            width *= 2;
        }
    } }
};

/// As `ndarray` has them, for any number of dimensions.
pub(super) const OF_BUFFERS: Library = library! {
    sum => { |x| x.iter().sum() }
    product => { |x| x.iter().product() }
    dot => { |x, y| x.iter().zip(y).map(|(a, b)| *a * *b).sum() }
};

pub(super) const OF_INTEGERS: Library = library! {
    // A sum that overflows never wraps to where it saturates.
    overflowing_add => { |x, y| (x.wrapping_add(y), x.wrapping_add(y) != x.saturating_add(y)) }
    overflowing_sub => { |x, y| (x.wrapping_sub(y), x.wrapping_sub(y) != x.saturating_sub(y)) }
    overflowing_mul => { |x, y| {
        let product = x.wrapping_mul(y);
        (product, x != 0 && product.checked_div(x).is_none_or(|quotient| quotient != y))
    } }
    checked_add => { |x, y| { let (sum, wraps) = x.overflowing_add(y); (!wraps).then_some(sum) } }
    checked_sub => { |x, y| { let (rest, wraps) = x.overflowing_sub(y); (!wraps).then_some(rest) } }
    checked_mul => { |x, y| { let (all, wraps) = x.overflowing_mul(y); (!wraps).then_some(all) } }
    checked_div => { |x, y| {
        let overflows = y < 1 && y.wrapping_add(1) == 0 && x != 0 && x == x.wrapping_neg();
        (y != 0 && !overflows).then(|| x / y)
    } }
    checked_rem => { |x, y| x.checked_div(y).map(|_| x % y) }
    wrapping_pow => { |base, exponent| {
        let (mut square, mut bits, mut power) = (base, exponent as u32, 1);
        while bits != 0 {
            if bits & 1 == 1 { power = square.wrapping_mul(power); }
            (square, bits) = (square.wrapping_mul(square), bits >> 1);
        }
        power
    } }
    checked_pow => { |base, exponent| {
        let (mut square, mut bits, mut power) = (Some(base), exponent as u32, Some(1));
        while bits != 0 {
            if bits & 1 == 1 { power = square.zip(power).and_then(|(a, b)| a.checked_mul(b)); }
            (square, bits) = (square.and_then(|a| a.checked_mul(a)), bits >> 1);
        }
        power
    } }
    wrapping_add_signed => { |x, offset| x.wrapping_add(offset as _) }
    checked_add_signed => { |x, offset| {
        let sum = x.wrapping_add_signed(offset);
        ((sum < x) == offset.is_negative()).then_some(sum)
    } }
    // A signed mean rounds towards zero.
    midpoint => { |x, y| {
        let down = (x & y) + ((x ^ y) >> 1);
        if down < 1 && down != 0 { down + ((x ^ y) & 1) } else { down }
    } }
    is_ascii_digit => { |byte| matches!(byte, b'0'..=b'9') }
    is_ascii_lowercase => { |byte| matches!(byte, b'a'..=b'z') }
    is_ascii_uppercase => { |byte| matches!(byte, b'A'..=b'Z') }
    is_ascii_alphabetic => { |byte| (byte | 32).is_ascii_lowercase() }
    to_ascii_lowercase => { |byte| if byte.is_ascii_uppercase() { byte ^ 32 } else { byte } }
    to_ascii_uppercase => { |byte| if byte.is_ascii_lowercase() { byte ^ 32 } else { byte } }
    checked_ilog2 => { |x| (x >= 1).then(|| x.ilog2()) }
    ilog10 => { |x| x.ilog(10) }
    ilog => { |x, base| {
        assert!(x >= 1 && base >= 2, "a logarithm needs a positive number, and a base of 2 or more");
        let (mut rest, mut digits) = (x, 0u32);
        while rest >= base { (rest, digits) = (rest / base, digits + 1); }
        digits
    } }
};

pub(super) const OF_ITERATORS: Library = library! {
    eq => { |items, other| items.len() == other.into_iter().len() && items.zip(other).all(|(a, b)| a == b) }
};

/// The functions of `std::iter` that run a closure for each item.
pub(super) const SOURCES: Library = library! {
    repeat_with => { |make| core::iter::repeat(()).map(move |()| make()) }
    from_fn => { |make| core::iter::repeat(()).map_while(move |()| make()) }
    successors => { |first, after| core::iter::repeat(()).scan(first, move |state, ()| {
        let item = *state;
        *state = item.and_then(|item| after(item));
        item
    }) }
};

impl Checker<'_, '_> {
    /// `args[0].name(args[1..])`, if `library` has a method called `name`.
    pub(super) fn library_method(
        &mut self,
        library: &Library,
        name: &str,
        written: &syn::Ident,
        args: &[Operand],
    ) -> Checked<Option<Value>> {
        let site = (address(written), written.span());
        library
            .names
            .contains(&name)
            .then(|| self.library_call(library, name, site, args))
            .transpose()
    }

    /// The same for a method that it has, at the syntax with this address and span.
    pub(super) fn library_call(
        &mut self,
        library: &Library,
        name: &str,
        (key, span): (usize, Span),
        args: &[Operand],
    ) -> Checked<Value> {
        let written = syn::Ident::new(name, span);
        let syntax = match self.memo.callables.get(&key) {
            Some(known) => known.clone(),
            None => syn::parse2::<syn::Expr>((library.source)(name, span))?.into(),
        };
        self.memo.callables.insert(key, syntax.clone());
        if let syn::Expr::Closure(closure) = &*syntax
            && closure.inputs.len() != args.len()
        {
            let others = closure.inputs.iter().skip(1);
            let others = Vec::from_iter(others.filter_map(super::binding::pattern_name));
            return advise(
                &written,
                format!("`{written}` has the wrong number of arguments"),
                format!("write `x.{written}({})`", others.join(", ")),
            );
        }
        self.invoke(&Callable::of_library(syntax), args.to_vec())
    }
}

impl Callable {
    fn of_library(syntax: std::rc::Rc<syn::Expr>) -> Self {
        Self {
            syntax,
            site: Default::default(),
            copies: Default::default(),
            promises: Vec::new(),
            is_placeholder: false,
        }
    }
}
