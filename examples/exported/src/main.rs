//! Calls a kernel that `build.rs` exported as C. Nothing of tir is in this program.
//!
//! `cargo run --manifest-path examples/exported/Cargo.toml`

use std::ffi::{CStr, c_int};

unsafe extern "C" {
    /// As `CSource::header` declares it.
    fn tir_matmul(
        a: *const f32,
        a_length: usize,
        b: *const f32,
        b_length: usize,
        c: *mut f32,
        c_length: usize,
        m: i64,
        n: i64,
        k: i64,
        message: *mut u8,
        message_size: usize,
    ) -> c_int;
}

fn matmul(a: &[f32], b: &[f32], c: &mut [f32], [m, n, k]: [i64; 3]) -> Result<(), String> {
    let mut message = [0; 256];
    // SAFETY: each pointer comes with its true length, and the kernel checks the sizes against those.
    let status = unsafe {
        tir_matmul(
            a.as_ptr(),
            a.len(),
            b.as_ptr(),
            b.len(),
            c.as_mut_ptr(),
            c.len(),
            m,
            n,
            k,
            message.as_mut_ptr(),
            message.len(),
        )
    };
    let message = CStr::from_bytes_until_nul(&message).unwrap_or_default();
    (status == 0)
        .then_some(())
        .ok_or_else(|| message.to_string_lossy().into())
}

fn main() -> Result<(), String> {
    let (a, b, mut c) = (
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0],
        [1.0, 0.0, 0.0, 1.0, 1.0, 1.0],
        [0.0; 4],
    );
    matmul(&a, &b, &mut c, [2, 2, 3])?;
    assert_eq!(c, [4.0, 5.0, 10.0, 11.0]);
    println!("the product is {c:?}");

    let refusal = matmul(&a, &b, &mut c, [2, 2, 4]).expect_err("the inputs are too short");
    println!("with a wrong size: {refusal}");
    Ok(())
}
