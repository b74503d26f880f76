//! Calls of helpers that are expanded in place, with closures, named constants and aliases.

use super::{Scope, Variable};

/// What a function that holds one of the forms needs beside it.
pub const ITEMS: &str = "
type Pair<T> = (T, T);
fn with_both<T: Copy>((a, b): Pair<T>, f: impl Fn(T, T) -> T) -> Pair<T> { (f(a, b), f(b, a)) }
fn with_first<T: Copy, F>(x: &[T], other: T, test: F) -> (T, usize) where F: Fn(T) -> bool {
    for i in 0..x.len() { if test(x[i]) { return (x[i], i); } }
    (other, x.len())
}
fn with_place<T: Copy, const TIMES: usize>(place: &mut T, mut f: impl FnMut(T) -> T) {
    for _ in 0..TIMES { *place = f(*place); }
}
fn with_switch<T: Copy, const ON: bool>(v: T, f: impl Fn(T) -> T) -> T { if !ON { return v; } f(v) }
fn with_each<A: Copy, B: Copy>(x: &[A], y: &mut [B], f: impl Fn(A) -> B) {
    for i in 0..y.len() { y[i] = f(x[i]); }
}
";

impl Scope<'_> {
    /// Statements that call one of the [`ITEMS`], and show what it gives.
    pub fn expansion(&self) -> String {
        let ((array, ty), depth) = (self.pick(&self.arrays[..2]), self.whole.depth - 1);
        let [name, u, w] = ["x", "u", "u"].map(|stem| self.fresh(stem));
        // A closure may be called in a long loop, and while an output is borrowed.
        let mut inner = self.inside(&[Variable::from((&u, ty))], &[]);
        inner.arrays.truncate(2);
        inner.loops = 2;
        let (value, body) = (self.expr(ty, depth), inner.expr(ty, depth));
        let text = match self.below(5) {
            0 => {
                let (body, field) = (inner.with((&w, ty)).expr(ty, depth), self.below(2));
                let pair = format!("({value}, {})", self.expr(ty, depth));
                format!(
                    "let {name} = with_both::<{ty}>({pair}, |{u}: {ty}, {w}: {ty}| {body}).{field};"
                )
            }
            1 => {
                let test = inner.condition(depth);
                format!("let ({name}, _) = with_first({array}, {value}, |{u}| {test});")
            }
            2 => {
                // A running sum of floats may be reordered.
                let times = self.below(if ty.is_float() { 2 } else { 4 });
                format!(
                    "let mut {name}: {ty} = {value}; with_place::<_, {times}>(&mut {name}, |{u}| {body});"
                )
            }
            3 => {
                let (is_on, exit) = (self.chance(70), inner.condition(depth));
                let closure = format!("|{u}| {{ if {exit} {{ return {u}; }} {body} }}");
                format!("let {name} = with_switch::<{ty}, {is_on}>({value}, {closure});")
            }
            _ => {
                let (output, result) = self.pick(&self.arrays[2..]);
                let body = inner.expr(result, depth);
                return format!("with_each({array}, {output}, |{u}| {body});");
            }
        };
        let bits = match ty.is_float() {
            true => format!("if {name}.is_nan() {{ 1 }} else {{ {name}.to_bits() as u64 }}"),
            false => format!("{name} as u64"),
        };
        format!("{text} seen[0] ^= {bits};")
    }
}
