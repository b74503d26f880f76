//! Files that use one another, and constants that the caller names.

use super::Folder;

const MATH: &str = "
const SCALE: i32;
const BIAS: i32 = 1;
#[private] fn step(x: i32) -> i32 { x + BIAS }
pub fn square(x: i32) -> i32 { step(x * x) }
pub fn scaled(x: i32) -> i32 { x * SCALE }
pub fn twice(x: i32, f: impl Fn(i32) -> i32) -> i32 { f(f(x)) }
";

fn folder() -> Folder {
    let folder = Folder::new();
    std::fs::create_dir(folder.path("more")).unwrap();
    folder.write("math.tir", MATH);
    folder.write(
        "more/cubes.tir",
        "pub use super::math::square as squared; pub fn cube(x: i32) -> i32 { crate::math::square(x) * x }",
    );
    folder
}

#[test]
fn a_file_uses_those_beside_it() {
    let folder = folder();
    folder.write(
        "main.tir",
        "use math::twice; use more::cubes::{cube, squared};
         const BIAS: i32 = 1000;
         fn main(x: i32) -> i32 { twice(x, squared) + cube(x) + BIAS }",
    );
    assert_eq!(folder.tir("run main.tir --arg x=2"), "1036\n");
    folder.write("whole.tir", folder.tir("fmt main.tir"));
    assert_eq!(folder.tir("run whole.tir --arg x=2"), "1036\n");
    folder.write(
        "open.tir",
        "use math::scaled; const SCALE: i32 = 5; fn main() -> i32 { scaled(SCALE) }",
    );
    assert_eq!(folder.tir("run open.tir -D SCALE=3"), "15\n");
}

#[test]
fn what_cannot_be_used_is_named() {
    let folder = folder();
    folder.write("wrong.tir", "\nfn one() -> i32 { 1.0 }");
    folder.write("back.tir", "use main::f; fn g() {}");
    for (path, reasons) in [
        (
            "math::sqare",
            &["has no `sqare`", "one called `square`"][..],
        ),
        ("math::step", &["has no `step`", "with `pub`"]),
        ("maths::square", &["cannot read `maths.tir`"]),
        ("wrong::one", &["wrong.tir:2:19: expected `i32`"]),
        ("back::g", &["use each other"]),
        ("square", &["names no file"]),
        ("math::*", &["name each item"]),
    ] {
        folder.write("main.tir", format!("use {path}; fn f() {{}}"));
        folder.refuses("check main.tir", reasons);
    }
}

#[test]
fn a_named_constant_is_defined() {
    let folder = Folder::new();
    folder.write(
        "pick.tir",
        "fn shift<const BY: u32, const LEFT: bool>(x: i32) -> i32 { if LEFT { x << BY } else { x >> BY } }
         fn eighth(x: i32) -> i32 { shift::<3, false>(x) }",
    );
    let run = |options: &str| folder.tir(&format!("run pick.tir --arg x=16 {options}"));
    assert_eq!(run("--func shift -D BY=2 -D LEFT=true"), "64\n");
    for target in ["cpu --auto", "interp", "c"] {
        assert_eq!(run(&format!("--func eighth --target {target}")), "2\n");
    }
    folder.refuses("run pick.tir --func shift --arg x=16", &["not bound"]);
}
