tir::tir! {
    struct Block { scale: f32, codes: [u8; 16] }

    fn too_short(ps: &mut [[f32; 3]]) { ps[0] = [1.0, 2.0]; }
    fn pattern(p: [f32; 3]) -> f32 { let [x, y] = p; x + y }
    fn past_a_field(blocks: &[Block]) -> u8 { blocks[0].codes[16] }
    fn ragged() -> f32 { [[1.0, 2.0], [3.0]][0][0] }
    fn no_length() -> usize { std::array::from_fn(|i| i).len() }
    fn other_result(x: f32) -> (f32, usize) { (x, 1, 2) }
    fn another_element(ps: &mut [[f32; 2]]) { ps.compute(|i| ps[i + 1]); }
}

fn main() {}
