//! Runs the program on a tiny model with random weights.

mod model;
mod reference;

use std::process::Output;

use serde_json::{Value, json};

use crate::model::{LONGEST, Model, WORDS, word};
use crate::reference::Reference;

fn tokens(count: usize) -> Vec<usize> {
    let mut random = fastrand::Rng::with_seed(2);
    (0..count).map(|_| random.usize(..WORDS)).collect()
}

#[track_caller]
fn printed(output: Output) -> Vec<u8> {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    output.stdout
}

#[track_caller]
fn assert_refused(output: Output, reason: &str) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{message}");
    assert!(message.contains(reason), "{message}");
}

/// Each of the `reads` is the range of tokens to read, and how many of them get logits. Gives all those logits.
fn logits(
    model: &Model,
    format: &str,
    tokens: &[usize],
    reads: &[(usize, usize, usize)],
) -> Vec<f32> {
    let request = |&(from, to, wanted): &(usize, usize, usize)| {
        json!({"keep": from, "steps": [tokens[from..to]], "wanted": wanted}).to_string()
    };
    let requests = Vec::from_iter(reads.iter().map(request)).join("\n");
    let replies = printed(model.run(&["--serve", "--format", format], &requests));
    let (mut rest, mut logits) = (&replies[..], Vec::new());
    for (_, _, wanted) in reads {
        let line = rest.iter().position(|&byte| byte == b'\n').unwrap();
        let bytes;
        (bytes, rest) = rest[line + 1..].split_at(wanted * WORDS * size_of::<f32>());
        logits.extend(bytemuck::pod_collect_to_vec::<_, f32>(bytes));
    }
    logits
}

/// Compares root mean squares, since one input that rounds the other way moves a few logits far.
#[track_caller]
fn assert_close(found: &[f32], expected: &[f32], tolerance: f32) {
    assert_eq!(found.len(), expected.len());
    let error: f32 = found
        .iter()
        .zip(expected)
        .map(|(a, b)| (a - b).powi(2))
        .sum();
    let relative = (error / expected.iter().map(|x| x * x).sum::<f32>()).sqrt();
    assert!(relative < tolerance, "the logits are off by {relative}");
}

/// A prompt, single tokens until the cache's length is no longer fixed, and a second prompt.
fn check_format(format: &str, tolerance: f32) {
    let (model, tokens) = (Model::new(), tokens(19));
    let mut reads = vec![(0, 7, 7)];
    reads.extend((7..12).map(|at| (at, at + 1, 1)));
    reads.push((12, 19, 7));
    let expected = Reference::new(&model, format).read(&tokens);
    assert_close(
        &logits(&model, format, &tokens, &reads),
        &expected,
        tolerance,
    );
}

#[test]
fn bf16_logits_match_the_reference() {
    check_format("bf16", 1e-3);
}

#[test]
fn q8_logits_match_the_reference() {
    check_format("q8_0", 1e-2);
}

#[test]
fn q4_logits_match_the_reference() {
    check_format("q4_0", 1e-2);
}

#[test]
fn a_long_prompt_is_read_in_pieces_and_can_be_cut_back() {
    let (model, tokens) = (Model::new(), tokens(515));
    let all = Reference::new(&model, "bf16").read(&tokens);
    let expected = [&all[510 * WORDS..], &all[512 * WORDS..]].concat();
    let found = logits(&model, "bf16", &tokens, &[(0, 515, 5), (512, 515, 3)]);
    assert_close(&found, &expected, 1e-3);
}

#[test]
fn a_conversation_takes_the_likeliest_words() {
    let (model, [start, end, system, user, assistant]) = (Model::new(), [0, 1, 2, 3, 4]);
    let mut reference = Reference::new(&model, "bf16");
    reference.read(&[start, system, 9]);
    let mut expected = String::new();
    for question in [[10, 11], [12, 13]] {
        reference.read(&[&[end, start, user], &question[..], &[end, start]].concat());
        let (mut logits, mut answer) = (reference.read(&[assistant]), Vec::new());
        for _ in 0..6 {
            let best = (0..WORDS)
                .max_by(|&a, &b| logits[a].total_cmp(&logits[b]))
                .unwrap();
            if best == end {
                break;
            }
            answer.extend((best != start).then(|| word(best)));
            logits = reference.read(&[best]);
        }
        assert!(!answer.is_empty());
        expected += &(answer.join(" ") + "\n");
    }
    let arguments = [
        "--format=bf16",
        "--system=w9",
        "--temperature=0",
        "--longest=6",
    ];
    let found = printed(model.run(&arguments, "w10 w11\n\nw12 w13\n"));
    assert_eq!(String::from_utf8_lossy(&found), expected);
}

#[test]
fn a_model_that_cannot_run_is_refused() {
    let model = Model::new();
    let cases: [(Value, &str); 8] = [
        (json!({"model_type": "bert"}), "not a `llama`"),
        (
            json!({"rope_scaling": {"factor": 8}}),
            "scales its positions",
        ),
        (json!({"hidden_size": "wide"}), "not that of a Llama model"),
        (json!({"num_attention_heads": 0}), "a size of 0"),
        (json!({"num_attention_heads": 5}), "do not make 5 heads"),
        (json!({"num_key_value_heads": 3}), "cannot share 3 keys"),
        (json!({"vocab_size": usize::MAX}), "has the shape [50, 64]"),
        (
            json!({"num_hidden_layers": usize::MAX}),
            "no `model.layers.2.",
        ),
    ];
    for (changes, reason) in cases {
        model.write_config(&changes);
        assert_refused(model.run(&["--format=bf16", "w10"], ""), reason);
    }
    model.write_config(&json!({}));
    for name in ["tokenizer.json", "model.safetensors"] {
        model.write(name, "{");
        assert_refused(
            model.run(&["--format=bf16", "w10"], ""),
            &format!("{name} is damaged"),
        );
    }
    std::fs::remove_file(model.folder.path().join("config.json")).unwrap();
    assert_refused(model.run(&["w10"], ""), "cannot read");
}

#[test]
fn bad_input_is_refused() {
    let model = Model::new();
    let run = |argument: &str, input: &str| model.run(&["--format=bf16", argument], input);
    assert_refused(
        run(&"w10 ".repeat(LONGEST), ""),
        "longer than the model's 600 tokens",
    );
    assert_refused(run("--temperature=-1", ""), "0 or more");
    let request = json!({"keep": 0, "steps": [[WORDS]], "wanted": 1});
    assert_refused(
        run("--serve", &request.to_string()),
        "not among the model's 50",
    );
}
