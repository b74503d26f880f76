tir::tir! {
    fn largest(x: &[i32]) -> i32 {
        let most = x.iter().max();
        *most.unwrap()
    }
}

fn main() {}
