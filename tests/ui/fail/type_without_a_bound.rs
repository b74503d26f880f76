tir::tir! {
    fn kernel<T, N>(x: &Buffer<T, N>) {}
}

fn main() {}
