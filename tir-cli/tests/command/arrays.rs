//! `run`, its arguments and its `.npy` files.

use super::Folder;

const COPY: &str = "pub fn copy<M, N>(x: &Buffer<TYPE, M, N>, y: &mut Buffer<TYPE, M, N>) {
    y.compute(|i, j| x[[i, j]]);
}";
const RUN_COPY: &str = "run copy.tir --target interp --arg x=x.npy --save y=y.npy";

fn npy(descr: &str, fortran: &str, shape: &str, data: &[u8]) -> Vec<u8> {
    let header =
        format!("{{'descr': '{descr}', 'fortran_order': {fortran}, 'shape': {shape}, }}\n");
    [
        b"\x93NUMPY\x01\x00",
        &(header.len() as u16).to_le_bytes()[..],
        header.as_bytes(),
        data,
    ]
    .concat()
}

#[test]
fn every_target_multiplies() {
    let folder = Folder::new();
    folder.save("a.npy", &[2, 3], [1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0]);
    folder.save("b.npy", &[3, 1], [1.0_f32, 10.0, 100.0]);
    for options in [
        "--target interp",
        "--target cpu",
        "--target cranelift",
        "--target c",
        "--auto",
        "--specialize",
    ] {
        folder.tir(&format!(
            "run kernels.tir --func matmul {options} --arg a=a.npy --arg b=b.npy --save c=c.npy"
        ));
        assert_eq!(
            folder.load::<f32>("c.npy"),
            (vec![2, 1], vec![321.0, 654.0]),
            "{options}"
        );
        std::fs::remove_file(folder.path("c.npy")).unwrap();
    }
}

#[test]
fn sizes_come_from_arrays_or_by_name() {
    let folder = Folder::new();
    folder.save("a.npy", &[6], [1_i32; 6]);
    for options in ["--trace split.json", "--arg n=3", "--auto"] {
        assert_eq!(
            folder.tir(&format!("run scale.py --arg A=a.npy {options}")),
            "B: i32[6] = [3, 4, 5, 6, 7, 8]\n"
        );
    }
    assert_eq!(folder.tir("run scale.py --arg n=1"), "B: i32[2] = [0, 1]\n");
    folder.refuses("run scale.py", &["`n`", "--arg n="]);
    folder.refuses("run scale.py --arg A=a.npy --arg n=4", &["`n`", "4", "3"]);
}

#[test]
fn scalars_go_in_and_results_come_out() {
    let folder = Folder::new();
    folder.write(
        "f.tir",
        "pub fn f(a: i8, b: bool, x: f64) -> f64 { if b { x * a as f64 } else { 0.0 } }",
    );
    assert_eq!(
        folder.tir("run f.tir --arg a=-3 --arg b=true --arg x=1.5e1"),
        "-45.0\n"
    );
    folder.refuses(
        "run f.tir --arg a=200 --arg b=1 --arg x=1",
        &["`a`", "i8", "200"],
    );
    folder.refuses("run f.tir --arg a=1 --arg x=1", &["`b`", "--arg b="]);
}

#[test]
fn every_type_is_read_in_either_byte_order_and_either_layout() {
    let folder = Folder::new();
    let types =
        "bool:b1 i8:i1 i16:i2 i32:i4 i64:i8 u8:u1 u16:u2 u32:u4 u64:u8 f16:f2 f32:f4 f64:f8";
    for (name, code) in types.split(' ').filter_map(|pair| pair.split_once(':')) {
        folder.write("copy.tir", COPY.replace("TYPE", name));
        let size: usize = code[1..].parse().unwrap();
        // Each element has one byte set, which is the least significant.
        let element =
            |value: u8, at: usize| (0..size).map(move |byte| if byte == at { value } else { 0 });
        let data = |order: [u8; 6], at: usize| -> Vec<u8> {
            let values = order.map(|value| if name == "bool" { value / 3 } else { value });
            values
                .into_iter()
                .flat_map(|value| element(value, at))
                .collect()
        };
        folder.write(
            "x.npy",
            npy(
                &format!(">{code}"),
                "True",
                "(2, 3)",
                &data([0, 3, 1, 4, 2, 5], size - 1),
            ),
        );
        folder.tir(RUN_COPY);
        let saved = std::fs::read(folder.path("y.npy")).unwrap();
        assert!(saved.ends_with(&data([0, 1, 2, 3, 4, 5], 0)), "{name}");
        assert!(
            String::from_utf8_lossy(&saved).contains(&format!("{code}'")),
            "{name}"
        );
    }
}

#[test]
fn empty_arrays_and_bfloat16_work() {
    let folder = Folder::new();
    folder.write("copy.tir", COPY.replace("TYPE", "bf16"));
    folder.write("x.npy", npy("<f4", "True", "(0, 3)", &[]));
    folder.tir(RUN_COPY);
    assert_eq!(folder.load::<f32>("y.npy"), (vec![0, 3], vec![]));
    folder.save("x.npy", &[1, 2], [1.5_f32, 257.0]);
    folder.tir(RUN_COPY);
    assert_eq!(folder.load::<f32>("y.npy").1, [1.5, 256.0]);
    folder.write(
        "x.npy",
        npy(
            "|V2",
            "False",
            "(1, 1)",
            &half::bf16::from_f32(-3.0).to_ne_bytes(),
        ),
    );
    folder.tir(RUN_COPY);
    assert_eq!(folder.load::<f32>("y.npy").1, [-3.0]);
}

#[test]
fn a_wrong_array_is_named_with_what_was_expected_and_what_came() {
    let folder = Folder::new();
    folder.write("copy.tir", COPY.replace("TYPE", "f32"));
    let nested = format!("{}{}", "(".repeat(3000), ")".repeat(3000));
    for (file, parts) in [
        (
            npy("<f8", "False", "(1, 1)", &[0; 8]),
            &["float32", "float64"][..],
        ),
        (npy("<f4", "False", "(2,)", &[0; 8]), &["[M, N]", "[2]"]),
        (npy("<c8", "False", "(1, 1)", &[0; 8]), &["<c8"]),
        (
            npy("<f4", "False", "(1000000, 1000000)", &[0; 8]),
            &["cut short"],
        ),
        (
            npy("<f4", "False", "(99999999999, 99999999999)", &[]),
            &["too large"],
        ),
        (npy("<f4", "False", &nested, &[]), &["header"]),
        (npy("<f4", "Maybe", "(1, 1)", &[0; 4]), &["header"]),
        (
            b"\x93NUMPY\x02\x00\xff\xff\xff\xff{".to_vec(),
            &["cut short"],
        ),
        (b"1,2,3\n".to_vec(), &["not a .npy"]),
    ] {
        folder.write("x.npy", file);
        folder.refuses(RUN_COPY, &[&["argument `x`"], parts].concat());
    }
}
