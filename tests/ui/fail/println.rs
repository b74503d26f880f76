tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        println!("{}", x[0]);
    }
}

fn main() {}
