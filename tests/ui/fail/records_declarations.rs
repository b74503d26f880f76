tir::tir! {
    #[repr(C, packed)]
    struct Packed { tag: u8, value: f32 }

    struct Owner { data: Vec<f32> }

    struct Sized<const N: usize>([f32; N]);

    enum Kind { A, B }

    fn foreign(times: &[std::time::Duration]) {}

    fn first(all: &[Packed]) -> f32 { all[0].value }
}

fn main() {}
