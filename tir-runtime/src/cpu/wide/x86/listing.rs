//! Reads machine code back.

use iced_x86::{Decoder, DecoderOptions, Formatter, Instruction, IntelFormatter};

fn decode(text: &[u8]) -> impl Iterator<Item = Instruction> {
    Decoder::new(64, text, DecoderOptions::NONE).into_iter()
}

/// One line for each instruction, in Intel's syntax.
pub(super) fn disassemble(text: &[u8]) -> String {
    let mut formatter = IntelFormatter::new();
    let options = formatter.options_mut();
    options.set_space_after_operand_separator(true);
    options.set_hex_prefix("0x");
    options.set_hex_suffix("");
    options.set_uppercase_hex(false);
    options.set_branch_leading_zeros(false);
    let mut lines = String::new();
    for instruction in decode(text) {
        lines += &format!("{:6x}  ", instruction.ip());
        formatter.format(&instruction, &mut lines);
        lines.push('\n');
    }
    lines
}

/// Checks that `text` is all valid instructions, ends in a return, and has EVEX only if it may.
#[cfg(test)]
pub(in crate::cpu) fn assert_decodes(text: &[u8], may_have_evex: bool) {
    let last = decode(text).last().map(|last| last.code());
    assert_eq!(last, Some(iced_x86::Code::Retnq));
    for instruction in decode(text) {
        assert!(!instruction.is_invalid(), "{}", disassemble(text));
        let is_evex = text[instruction.ip() as usize] == 0x62;
        assert!(!is_evex || may_have_evex, "{}", disassemble(text));
    }
}
