//! Reads machine code back.

use disarm64::{InsnDisplay, decoder};

fn words(text: &[u8]) -> impl Iterator<Item = (u64, u32)> {
    let words = text.as_chunks().0.iter().map(|it| u32::from_le_bytes(*it));
    (0..).step_by(4).zip(words)
}

/// One line for each instruction.
pub(super) fn disassemble(text: &[u8]) -> String {
    let line = |(at, word)| match decoder::decode(word) {
        Some(inst) => {
            let mut text = inst.display_at(at).to_string();
            // The decoder calls every interleaving access one of four channels.
            if text.starts_with("ld4") || text.starts_with("st4") {
                text.replace_range(2..3, &(4 - (word >> 14 & 3)).to_string());
            }
            format!(
                "{at:6x}  {}\n",
                Vec::from_iter(text.split_whitespace()).join(" ")
            )
        }
        None => format!("{at:6x}  .inst {word:#x}\n"),
    };
    words(text).map(line).collect()
}

/// Checks that `text` is all valid instructions, and ends in a return.
#[cfg(test)]
pub(in crate::cpu) fn assert_decodes(text: &[u8]) {
    let listing = disassemble(text);
    let is_valid = !listing.contains(".inst") && !listing.contains("undefined");
    assert!(
        is_valid && listing.lines().last().unwrap().contains("ret"),
        "{listing}"
    );
}
