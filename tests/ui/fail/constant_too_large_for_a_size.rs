const LIMIT: usize = usize::MAX;

tir::tir! {
    fn share(parts: usize) -> usize {
        LIMIT / parts
    }
}

fn main() {}
