const CODES: [u8; 2] = [1, 2];

tir::tir! {
    fn untyped(i: usize) -> f32 { let code = CODES[i]; (code + code) as f32 }
}

tir::tir! {
    const CODES: [u8; 3];

    fn misstated(i: usize) -> u8 { CODES[i] }
}

fn main() {}
