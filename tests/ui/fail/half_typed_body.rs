// The one error is the only one: the function and its module still exist.
tir::tir! {
    fn kernel<N>(x: &Buffer<f32, N>, y: &mut Buffer<f32, N>) {
        y.compute(|i| x[i] + );
    }
}

fn main() {
    kernel(&[1.0], &mut [0.0]).unwrap();
    println!("{}", kernel::ir());
}
