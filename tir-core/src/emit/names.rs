//! Users' text as harmless C: identifiers and string literals.

use crate::ir::Scalar;
use crate::syntax::names::{Spelling, numbered};

/// Words that C, C++, CUDA or the printer itself has a use for.
const RESERVED: &str = "alignas alignof and and_eq asm auto bitand bitor blockDim blockIdx break \
    calloc case catch char class co_await co_return co_yield compl concept \
    const const_cast consteval constexpr constinit continue decltype default delete do double \
    double2 dynamic_cast else enum errno explicit export extern false float float2 float4 for free \
    friend goto gridDim i386 if inline int linux long main math_errhandling memcpy \
    mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public \
    register reinterpret_cast requires restrict return short signed sizeof static \
    static_assert static_cast stderr stdin stdout struct switch template this thread_local \
    threadIdx throw true try typedef typeid typename typeof typeof_unqual uint2 uint4 union unix \
    unsigned using virtual void volatile warpSize while xor xor_eq";

/// Identifiers that differ from everything else in the file.
#[derive(Default)]
pub(super) struct C;

impl Spelling for C {
    const REUSES_SUFFIXES: bool = false;

    fn stem(hint: &str) -> String {
        let mut name = letters(hint);
        if !name.starts_with(|c: char| c.is_ascii_alphabetic()) {
            name.insert(0, 'v');
        }
        unreserved(name)
    }

    fn spell(stem: &str, attempt: usize) -> String {
        match attempt {
            0 => stem.into(),
            _ => unreserved(numbered(stem.trim_end_matches('_'), attempt)),
        }
    }
}

/// The letters and digits of `hint`, with one underscore for each run of anything else.
pub(super) fn letters(hint: &str) -> String {
    let words = hint.split(|c: char| !c.is_ascii_alphanumeric());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join("_")
}

fn unreserved(name: String) -> String {
    if is_reserved(&name) { name + "_" } else { name }
}

/// No keyword, macro or helper ends in an underscore, so adding one makes any name safe.
fn is_reserved(name: &str) -> bool {
    // Every generated type and helper has the name of a type in its own.
    let names_type = |word: &str| {
        let scalar = word.split_once('x').map_or(word, |(scalar, _)| scalar);
        Scalar::from_name(scalar).is_some()
    };
    let like_macro = name.len() > 2 && !name.contains(|c: char| c.is_ascii_lowercase());
    like_macro
        || ["tir_", "cuda", "M_"].iter().any(|it| name.starts_with(it))
        || name.ends_with("_t")
        || name.split('_').any(names_type)
        || RESERVED.split_whitespace().any(|word| word == name)
}

/// `text` as a string literal.
pub(super) fn literal(text: &str) -> String {
    let escape = |byte: u8| match byte {
        // A question mark could start a trigraph.
        b'"' | b'\\' | b'?' => format!("\\{}", byte as char),
        b' '..=b'~' => (byte as char).to_string(),
        _ => format!("\\{byte:03o}"),
    };
    format!("\"{}\"", text.bytes().map(escape).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::syntax::names::Names;

    #[test]
    fn names_avoid_keywords_macros_helpers_and_each_other() {
        let mut names = Names::<C>::default();
        let hints = [
            "i", "i", "i_1", "int", "int", "NAN", "max_f32", "a */ b", "é", "9",
        ];
        let expected = [
            "i", "i_1", "i_1_1", "int_", "int_1", "NAN_", "max_f32_", "a_b", "v", "v9",
        ];
        assert_eq!(hints.map(|hint| names.claim(hint)), expected);
    }

    #[test]
    fn literals_escape_everything_that_could_end_them() {
        assert_eq!(literal("a\"\\\n??/é"), r#""a\"\\\012\?\?/\303\251""#);
    }
}
