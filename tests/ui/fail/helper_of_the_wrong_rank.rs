tir::tir! {
    #[private]
    fn first<N>(row: &Buffer<f32, N>) -> f32 {
        row[0]
    }

    fn kernel<M, N>(a: &Buffer<f32, M, N>, y: &mut Buffer<f32, M>) {
        y[0] = first(a);
    }
}

fn main() {}
