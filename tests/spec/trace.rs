//! Traces that are built by hand, printed, simplified and replayed.

use tir::ir::Attr;
use tir::schedule::{
    BlockRef, Instruction, InstructionKind, LoopRef, Operand, Schedule, Trace, ValueRef,
};
use tir::tir;
use tir_testing::rewrites::{check, keeps_meaning};

tir! {
    fn elementwise(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 128, 128>) {
        let b = compute([128, 128], |i, j| a[[i, j]] * 2.0);
        c.compute(|i, j| b[[i, j]] + 1.0);
    }
}

mod inlined {
    tir::tir! {
        pub fn elementwise(a: &Buffer<f32, 128, 128>, c: &mut Buffer<f32, 128, 128>) {
            c.compute(|i, j| a[[i, j]] * 2.0 + 1.0);
        }
    }
}

fn instruction(
    kind: &str,
    inputs: &[Operand],
    attrs: &[Operand],
    outputs: &[Operand],
) -> Instruction {
    let kind = InstructionKind::get(kind).unwrap();
    Instruction::new(kind, inputs.to_vec(), attrs.to_vec(), outputs.to_vec()).unwrap()
}

fn text(text: &str) -> Operand {
    Operand::Str(text.into())
}

fn new_loop() -> Operand {
    Operand::Loop(LoopRef::fresh())
}

fn get_block(name: &str) -> Instruction {
    instruction(
        "GetSBlock",
        &[],
        &[text(name), text("main")],
        &[Operand::Block(BlockRef::fresh())],
    )
}

/// The look-up of a block, and then an instruction on that block.
fn on_block(name: &str, kind: &str, outputs: &[Operand]) -> [Instruction; 2] {
    let look_up = get_block(name);
    let then = instruction(kind, look_up.outputs(), &[], outputs);
    [look_up, then]
}

fn trace_of(instructions: impl IntoIterator<Item = Instruction>) -> Trace {
    let mut trace = Trace::new();
    instructions
        .into_iter()
        .for_each(|instruction| trace.append(instruction).unwrap());
    trace
}

fn look_ups() -> Trace {
    trace_of(on_block("block", "GetLoops", &[new_loop(), new_loop()]))
}

fn inline_b() -> Trace {
    trace_of(on_block("b", "ComputeInline", &[]))
}

fn with_postproc() -> Trace {
    let [get_c, inline_c] = on_block("c", "ComputeInline", &[]);
    let rest = [get_c, instruction("EnterPostproc", &[], &[], &[]), inline_c];
    trace_of(on_block("b", "ComputeInline", &[]).into_iter().chain(rest))
}

#[track_caller]
fn assert_prints(trace: &Trace, lines: &[&str]) {
    let header = "# from tvm import s_tir\ndef apply_trace(sch: s_tir.Schedule) -> None:";
    assert_eq!(
        trace.to_string(),
        format!("{header}\n  {}", lines.join("\n  "))
    );
}

const LOOK_UPS: [&str; 2] = [
    r#"b0 = sch.get_sblock(name="block", func_name="main")"#,
    "l1, l2 = sch.get_loops(block=b0)",
];

const WITH_POSTPROC: [&str; 5] = [
    r#"b0 = sch.get_sblock(name="b", func_name="main")"#,
    "sch.compute_inline(block=b0)",
    r#"b1 = sch.get_sblock(name="c", func_name="main")"#,
    "sch.enter_postproc()",
    "sch.compute_inline(block=b1)",
];

#[test]
fn a_trace_prints_as_python() {
    let trace = look_ups();
    assert_prints(&trace, &LOOK_UPS);
    assert_eq!((trace.len(), trace.decisions().count()), (2, 0));
}

#[test]
fn look_ups_make_no_decision() {
    assert_eq!(
        [look_ups().get_decision(0), look_ups().get_decision(1)],
        [None, None]
    );
}

#[test]
fn an_appended_output_takes_the_next_number() {
    let mut trace = look_ups();
    trace.append(get_block("block2")).unwrap();
    assert_prints(
        &trace,
        &[
            LOOK_UPS[0],
            LOOK_UPS[1],
            r#"b3 = sch.get_sblock(name="block2", func_name="main")"#,
        ],
    );
}

#[test]
fn pop_gives_the_last_instruction() {
    let mut trace = look_ups();
    let last = trace.instructions()[1].clone();
    assert_eq!(trace.pop(), Some(last));
    assert_prints(&trace, &LOOK_UPS[..1]);
}

#[test]
fn an_empty_trace_has_nothing_to_pop() {
    let mut trace = Trace::new();
    assert_eq!(trace.pop(), None);
    assert_prints(&trace, &["pass"]);
}

#[test]
fn a_trace_applies_to_a_schedule() {
    check(
        elementwise::ir(),
        |s| inline_b().apply(s),
        inlined::elementwise::ir(),
    );
}

#[test]
fn a_trace_has_the_json_of_tvm() {
    let json =
        r#"[[["GetSBlock",[],["block","main"],["b0"]],["GetLoops",["b0"],[],["l1","l2"]]],[]]"#;
    assert_eq!(look_ups().to_json(), json);
}

#[test]
fn simplifying_can_drop_post_processing_and_what_only_it_used() {
    assert_prints(&with_postproc(), &WITH_POSTPROC);
    assert_prints(&with_postproc().simplified(true), &WITH_POSTPROC[..2]);
}

#[test]
fn simplifying_can_keep_post_processing() {
    assert_prints(&with_postproc().simplified(false), &WITH_POSTPROC);
}

#[test]
fn simplifying_keeps_a_split_whose_loops_are_unused() {
    let only = new_loop();
    let look_ups = on_block("b", "GetLoops", std::slice::from_ref(&only));
    let options = [Operand::Bool(true), Operand::Bool(false)];
    let split = instruction(
        "Split",
        &[only, Operand::None, Operand::Int(32)],
        &options,
        &[new_loop(), new_loop()],
    );
    assert_prints(
        &trace_of(look_ups.into_iter().chain([split])).simplified(false),
        &[
            WITH_POSTPROC[0],
            "l1, = sch.get_loops(block=b0)",
            "l2, l3 = sch.split(loop=l1, factors=[None, 32], preserve_unit_iters=True, disable_predication=False)",
        ],
    );
}

#[test]
fn json_applies_to_a_schedule() {
    check(
        elementwise::ir(),
        |s| Trace::from_json(&inline_b().to_json())?.apply(s),
        inlined::elementwise::ir(),
    );
}

#[test]
fn a_sample_with_no_decision_gets_one() {
    let attrs = [
        Operand::List(vec![Operand::Int(3)]),
        Operand::List(vec![Operand::Float(1.0)]),
    ];
    let json = trace_of([instruction(
        "SampleCategorical",
        &[],
        &attrs,
        &[Operand::Value(ValueRef::fresh())],
    )])
    .to_json();
    assert_eq!(
        json,
        r#"[[["SampleCategorical",[],[[3],[1.0]],["v0"]]],[]]"#
    );
    let s = check(
        elementwise::ir(),
        |s| Trace::from_json(&json)?.apply(s),
        elementwise::ir(),
    );
    assert_eq!(
        s.trace().as_python(),
        ["v0 = sch.sample_categorical(candidates=[3], probs=[1], decision=0)"]
    );
}

#[test]
fn annotations_survive_json_whatever_their_quotes() {
    const KEY: &str = "meta_schedule.auto_tensorize";
    for value in ["SSRSSR", "", "\"\"", "\""] {
        let look_up = get_block("b");
        let annotate = instruction(
            "Annotate",
            &[look_up.outputs()[0].clone(), text(value)],
            &[text(KEY)],
            &[],
        );
        let json = trace_of([look_up, annotate]).to_json();
        let mut s = keeps_meaning(elementwise::ir(), |s| Trace::from_json(&json)?.apply(s));
        let b = s.get_block("b").unwrap();
        assert_eq!(
            s.block_of(b).unwrap().attrs,
            [(KEY.into(), Attr::from(value))].into()
        );
        s.unannotate(b, KEY).unwrap();
        tir::ir::structural_equal(s.module(), Schedule::new(elementwise::ir()).module()).unwrap();
    }
}

#[test]
fn decisions_can_be_replaced_or_provided() {
    let sampled = keeps_meaning(elementwise::ir(), |s| {
        let [i, _] = s.get_loops("c")?;
        let factor = s.sample_categorical_with([2, 4, 8], [1.0; 3], 0)?;
        s.split(i, [None, Some(factor)]).map(drop)
    });
    let trace = sampled.trace();
    let replaced = trace.with_decision(2, Operand::Int(2)).unwrap();
    assert_eq!(
        [trace.get_decision(2), replaced.get_decision(2)],
        [Some(&Operand::Int(0)), Some(&Operand::Int(2))]
    );

    let by_eight = keeps_meaning(elementwise::ir(), |s| replaced.apply(s));
    assert!(by_eight.to_string().contains("grid(16, 8, 128)"));
    check(
        elementwise::ir(),
        |s| trace.apply_with(s, |_, _| Some(Operand::Int(2))),
        by_eight.module(),
    );
}
