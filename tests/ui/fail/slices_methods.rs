tir::tir! {
    fn root_of_a_float(x: f32) -> f32 { x.isqrt() }

    fn misspelt_for_an_integer(n: u32) -> u32 { n.irsqrt() }

    fn swap_of_rows<N>(a: &mut Buffer<f32, N, N>) { a.swap(0, 1); }

    fn chunks_of_nothing(x: &[f32]) -> usize { x.chunks(0).count() }

    fn past_a_window(x: &[f32]) -> f32 { x.windows(2).map(|w| w[2]).sum() }

    fn shared_chunks(x: &mut [f32]) { x.chunks(2).for_each(|c| c[0] = 0.0); }

    fn chunks_of_a_matrix<N>(a: &Buffer<f32, N, N>) -> usize { a.chunks(2).count() }

    fn row_of_a_slice(x: &[f32]) -> f32 { x.row(0)[0] }

    fn no_such_axis<N>(a: &Buffer<f32, N, N>) -> usize { a.len_of(Axis(2)) }

    fn wrong_shape(x: &[f32; 6]) -> f32 { x.reshape([2, 2])[[0, 0]] }

    fn too_few_bytes(a: u8) -> u32 { u32::from_le_bytes([a, a]) }

    fn sorted_floats(x: &mut [f32]) { x.sort(); }

    fn searched(x: &[i32]) { x.binary_search(&0); }
}

fn main() {}
