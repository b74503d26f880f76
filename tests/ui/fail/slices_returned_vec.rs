tir::tir! {
    pub fn exponential_moving_average(prices: &[f64], period: usize) -> Vec<f64> {
        let alpha = 2.0 / (period as f64 + 1.0);
        prices
            .iter()
            .scan(prices[0], |ema, &p| {
                *ema += alpha * (p - *ema);
                Some(*ema)
            })
            .collect()
    }
}

fn main() {}
