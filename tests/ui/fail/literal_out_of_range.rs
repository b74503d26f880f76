tir::tir! {
    fn kernel<N>(y: &mut Buffer<u8, N>) {
        y.fill(256);
    }
}

fn main() {}
