//! What must hold for any text at all. The fuzz targets check the same properties.
//!
//! Each returns whether the text was accepted.

use tir::ir::{Module, structural_equal, verify};
use tir::schedule::{Schedule, Trace};
use tir::tune::Records;
use tir::{Argument, Target, View, syntax, tvmscript};

/// What traces and records are replayed on.
pub fn subject() -> Module {
    tvmscript::parse(include_str!("seeds/tvmscript/blocks.txt")).unwrap()
}

fn survives(module: &Module, text: &str, parse: fn(&str) -> tir::Result<Module>) {
    let again = parse(text).unwrap_or_else(|error| panic!("{error}\nin reading back\n{text}"));
    if let Err(difference) = structural_equal(module, &again) {
        panic!("{difference}\nin reading back\n{text}");
    }
}

/// Lowering may refuse a module, but must not panic or make one that is malformed.
fn lowers(module: &Module) {
    for func in module
        .funcs
        .iter()
        .filter(|func| !func.private && func.type_params.is_empty())
    {
        if let Err(error) = tir::transform::lowered(&(module, &*func.name), Target::host()) {
            assert_ne!(error.kind(), tir::ErrorKind::Invalid, "{error}");
        }
    }
}

pub fn tir(text: &str) -> bool {
    let Ok(module) = syntax::parse(text) else {
        return false;
    };
    survives(&module, &syntax::print(&module), syntax::parse);
    if let Ok(python) = tvmscript::print(&module) {
        let refusal = tvmscript::parse(&python).err();
        // TVMScript cannot defer this check.
        let is_deferred = |error: &tir::Error| error.message().contains("a dimension cannot be");
        assert!(
            refusal.as_ref().is_none_or(is_deferred),
            "{refusal:?}\nin reading\n{python}"
        );
    }
    lowers(&module);
    true
}

pub fn tvmscript(text: &str) -> bool {
    let Ok(module) = tvmscript::parse(text) else {
        return false;
    };
    survives(&module, &syntax::print(&module), syntax::parse);
    if let Ok(python) = tvmscript::print(&module) {
        survives(&module, &python, tvmscript::parse);
    }
    lowers(&module);
    true
}

pub fn trace(text: &str) -> bool {
    let Ok(trace) = Trace::from_json(text) else {
        return false;
    };
    assert_eq!(
        Trace::from_json(&trace.to_json()).unwrap().to_json(),
        trace.to_json()
    );
    assert!(trace.to_rust().lines().count() >= trace.as_python().len());
    let (before, mut schedule) = (subject(), Schedule::new(subject()));
    if trace.apply(&mut schedule).is_err() {
        return structural_equal(schedule.module(), &before)
            .map(|()| false)
            .unwrap();
    }
    verify(schedule.module()).unwrap();
    lowers(schedule.module());
    true
}

pub fn records(text: &str) -> bool {
    let records = Records::parse(text);
    // A record may follow a torn one on the same line.
    let starts = text.lines().count() + text.matches("{\"version\"").count();
    assert!(records.len() + records.skipped().len() <= starts);
    let (a, mut c) = ([0.0_f32; 36], [0.0_f32; 3]);
    let a = View::new(&a, [3, 12]);
    let args = [Argument::input(&a), Argument::output(&mut c)];
    let found = records.find(&subject(), &args, Target::cranelift().with_threads(1));
    found
        .inspect(|schedule| verify(schedule.module()).unwrap())
        .is_some()
}
