tir::tir! {
    fn edges<H, W>(a: &Buffer<f32, H, W>, b: &mut Buffer<f32, H, W>) {
        b.compute(|y, x| a[[y, x + 1]] - a[[y, x]]);
    }

    fn differences(x: &mut [f32]) {
        for i in 0..x.len() {
            x[i] -= x[i - 1];
        }
    }
}

fn main() {}
