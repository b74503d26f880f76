//! Structural equality and the structural hash.

use std::fmt;

use super::tokens::{Node, Origin, Token, Writer, to_bytes};
use super::{Module, PrimFunc};

/// What can be compared by structure: a [`Module`] or a [`PrimFunc`].
#[expect(private_bounds, reason = "sealed")]
pub trait Structural: Node {}

impl Structural for Module {}
impl Structural for PrimFunc {}

/// The first place at which two programs differ.
#[derive(Clone, PartialEq, Eq)]
pub struct Difference {
    left: String,
    right: String,
}

/// Compares as TVM does: up to the names of variables, buffers and blocks, and including types,
/// regions and annotations. A zero that is stored, or is the `else` of a choice, may have either sign.
/// Modules must also agree on the names of their functions.
///
/// ```
/// # use tir_ir as tir;
/// use tir::ir::{Buffer, Param, PrimFunc, Scalar, structural_equal};
///
/// let scale = |name, factor: f64| {
///     let x = Buffer::new(name, Scalar::F32, [1]);
///     PrimFunc::new("scale", vec![Param::output(x.clone())], x.store([0], x.load([0]) * factor))
/// };
/// assert!(structural_equal(&scale("x", 2.0), &scale("y", 2.0)).is_ok());
/// assert!(structural_equal(&scale("x", 2.0), &scale("x", 3.0)).is_err());
/// ```
pub fn structural_equal<T: Structural>(left: &T, right: &T) -> Result<(), Difference> {
    let (left, right) = (tokens_of(left), tokens_of(right));
    if left.tokens == right.tokens {
        return Ok(());
    }
    let at = left
        .tokens
        .iter()
        .zip(&right.tokens)
        .take_while(|(a, b)| a == b)
        .count();
    Err(Difference {
        left: describe(&left, at),
        right: describe(&right, at),
    })
}

/// A hash that structurally equal programs share. It is the same on every machine and in every
/// release, since tuning records are keyed by it.
pub fn structural_hash<T: Structural>(node: &T) -> u64 {
    // FNV-1a, which is short enough to pin here for good.
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    to_bytes(&tokens_of(node).tokens)
        .into_iter()
        .fold(0xcbf2_9ce4_8422_2325, mix)
}

fn tokens_of(node: &impl Node) -> Writer<'_> {
    let mut out = Writer::default();
    node.write(&mut out);
    out
}

/// The innermost node around token `at`, and the statement and function that hold it.
fn describe(written: &Writer, at: usize) -> String {
    let around = || {
        written
            .places
            .iter()
            .filter(|(span, _)| span.contains(&at))
            .map(|(_, place)| *place)
    };
    let Some(innermost) = around().next() else {
        return match written.tokens.get(at) {
            Some(Token::Text(name)) => format!("`{name}` in the module"),
            _ => "the end of the module".into(),
        };
    };
    let statement = around().find(|place| matches!(place, Origin::Stmt(_)));
    let mut places = vec![innermost];
    places.extend(statement.filter(|_| !matches!(innermost, Origin::Stmt(_))));
    places.extend(
        around()
            .skip(1)
            .find(|place| matches!(place, Origin::Func(_))),
    );
    places
        .into_iter()
        .map(show)
        .collect::<Vec<_>>()
        .join(" in ")
}

fn show(place: Origin) -> String {
    const LINES: usize = 4;
    let text = match place {
        Origin::Func(func) => return format!("function `{}`", func.name),
        Origin::Buffer(buffer) => {
            let region = buffer.full_region();
            return format!("the {} buffer `{region}` of {}", buffer.scope, buffer.elem);
        }
        Origin::Expr(expr) => return format!("`{expr}` of type {}", expr.dtype()),
        Origin::Stmt(stmt) => format!("{stmt}"),
        Origin::Region(region) => format!("{region}"),
    };
    let mut lines: Vec<&str> = text.lines().map(str::trim).take(LINES + 1).collect();
    if let Some(cut) = lines.get_mut(LINES) {
        *cut = "…";
    }
    format!("`{}`", lines.join(" "))
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "the programs differ\n left: {}\nright: {}",
            self.left, self.right
        )
    }
}

impl fmt::Debug for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Difference {}

impl From<Difference> for crate::Error {
    fn from(difference: Difference) -> Self {
        Self::new(crate::ErrorKind::Invalid, difference.to_string())
    }
}
