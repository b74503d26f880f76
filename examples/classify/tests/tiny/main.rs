//! Runs the program on a tiny model with random weights.

mod model;
mod reference;

use std::process::Output;

use image::{Rgb, RgbImage};

use crate::model::{CLASSES, Model, SIDE};

/// Saves a picture of noise in the model's folder.
fn noise(model: &Model, name: &str, width: usize, height: usize) -> RgbImage {
    let mut random = fastrand::Rng::with_seed(2);
    let picture = RgbImage::from_fn(width as u32, height as u32, |_, _| {
        Rgb([(); 3].map(|()| random.u8(..)))
    });
    picture.save(model.folder.path().join(name)).unwrap();
    picture
}

#[track_caller]
fn printed(output: Output) -> Vec<String> {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .map(str::to_owned)
        .collect()
}

#[track_caller]
fn assert_refused(output: Output, reason: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(1), "{message}");
    assert!(message.contains(reason), "{message}");
}

#[test]
fn the_top_five_match_the_reference() {
    let model = Model::new();
    let picture = noise(&model, "wide.png", SIDE + 10, SIDE);
    let labels = Vec::from_iter((0..CLASSES).map(|class| format!("thing{class}")));
    model.write("labels.txt", labels.join("\n"));
    let lines = printed(model.run(&["--labels=labels.txt", "wide.png"]));

    let mut expected = Vec::from_iter(
        reference::percentages(&model, &picture, 5)
            .into_iter()
            .enumerate(),
    );
    expected.sort_by(|a, b| b.1.total_cmp(&a.1));
    assert_eq!(lines.len(), 6);
    for (line, (class, percentage)) in lines[1..].iter().zip(expected) {
        let (found, rest) = line.split_once('%').unwrap();
        let found: f32 = found.trim().parse().unwrap();
        assert_eq!(rest.trim(), format!("{class}  thing{class}"));
        assert!(
            (found - percentage).abs() < 0.01,
            "{found} is not {percentage}"
        );
    }
}

#[test]
fn pictures_of_one_colour_are_alike_at_any_size() {
    let model = Model::new();
    model.write_config("resnet18", SIDE, 0.875);
    for (name, width, height) in [
        ("dot.png", 1, 1),
        ("thin.png", 2, 50_000),
        ("large.png", 90, 70),
    ] {
        let picture = RgbImage::from_pixel(width, height, Rgb([200, 40, 90]));
        picture.save(model.folder.path().join(name)).unwrap();
    }
    let lines = printed(model.run(&["--top=2", "dot.png", "thin.png", "large.png"]));
    assert_eq!(lines[1..3], lines[4..6]);
    assert_eq!(lines[1..3], lines[7..]);
}

#[test]
fn bad_input_is_refused() {
    let model = Model::new();
    noise(&model, "good.jpg", SIDE, SIDE);
    model.write("text.png", "not a picture");
    assert_refused(model.run(&["text.png"]), "cannot read text.png");
    assert_refused(model.run(&["missing.png"]), "cannot read missing.png");
    assert_refused(
        model.run(&["--labels=text.png", "good.jpg"]),
        "1 labels for the model's 10 classes",
    );
}

#[test]
fn a_model_that_cannot_run_is_refused() {
    let mut model = Model::new();
    noise(&model, "good.jpg", SIDE, SIDE);
    let refuses = |model: &Model, reason| assert_refused(model.run(&["good.jpg"]), reason);
    for (architecture, side, crop, reason) in [
        ("resnet50", SIDE, 1.0, "is a `resnet50`"),
        ("resnet18", 0, 1.0, "`input_size` is [3, 0, 0]"),
        ("resnet18", SIDE, 0.0, "`crop_pct` is 0"),
    ] {
        model.write_config(architecture, side, crop);
        refuses(&model, reason);
    }
    model.write_config("resnet18", SIDE, 1.0);
    for (shape, reason) in [
        (&[4, 2, 7, 7][..], "do not fit together"),
        (&[5, 3, 7, 7], "`bn1.bias` has 4 numbers, not 5"),
        (&[0, 3, 7, 7], "`conv1.weight` is empty"),
        (&[4, 147], "not 4 dimensions"),
    ] {
        model.add("conv1.weight", shape, 0.0);
        model.write_weights();
        refuses(&model, reason);
    }
    model.write("model.safetensors", "{");
    refuses(&model, "model.safetensors is damaged");
}
