// The start of the program that rustc builds. It is text to the test, which adds the functions and `FUNCTIONS`.
//
// For each call it reads the function's number, the length and the arguments. It writes a zero for a panic, and
// otherwise a one and the outputs.

#![allow(warnings, arithmetic_overflow, unconditional_panic)]

use std::io::{Read, Write, stdin, stdout};
use std::panic::{AssertUnwindSafe, catch_unwind, set_hook};

fn read<T: Copy + Default>(len: usize) -> Vec<T> {
    let mut values = vec![T::default(); len];
    // SAFETY: these are the vector's own bytes, and the test sends only valid values.
    let bytes = unsafe { std::slice::from_raw_parts_mut(values.as_mut_ptr().cast(), size_of_val(&*values)) };
    stdin().read_exact(bytes).unwrap();
    values
}

fn write<T: Copy>(values: &[T]) {
    // SAFETY: numbers have no padding.
    let bytes = unsafe { std::slice::from_raw_parts(values.as_ptr().cast(), size_of_val(values)) };
    stdout().write_all(bytes).unwrap();
}

macro_rules! caller {
    ($function:path) => {
        |len| {
            let (a, b, p, q) = (read(len), read(len), read(1)[0], read(1)[0]);
            let (mut y, mut z, mut seen) = (read(len), read(len), read(1)[0]);
            let result = $function(&a, &b, p, q, &mut y, &mut z, &mut seen);
            write(&[true]);
            write(&y);
            write(&z);
            write(&seen);
            write(&[result]);
        }
    };
}

fn main() {
    set_hook(Box::new(|_| {}));
    for _ in 0..read::<u64>(1)[0] {
        let (function, len) = (read::<usize>(1)[0], read::<usize>(1)[0]);
        if catch_unwind(AssertUnwindSafe(|| FUNCTIONS[function](len))).is_err() {
            write(&[false]);
        }
    }
    stdout().flush().unwrap();
}
