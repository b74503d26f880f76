tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        let total = x[0];
        y[0] = totl;
    }
}

fn main() {}
