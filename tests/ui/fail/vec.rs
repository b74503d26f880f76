tir::tir! {
    fn positives(x: &[f32]) -> usize {
        let mut kept = Vec::new();
        x.iter().filter(|v| **v > 0.0).for_each(|v| kept.push(*v));
        kept.len()
    }

    fn grow(x: &[f32]) {
        let mut copy = x.to_vec();
        copy.push(1.0);
    }

    fn endless(limit: usize) -> usize {
        (0..).take_while(|i| i * i < limit).collect::<Vec<usize>>().len()
    }
}

fn main() {}
