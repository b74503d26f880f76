//! TVM's JSON for traces: `[[[kind, inputs, attrs, outputs], …], [[position, decision], …]]`.

use rustc_hash::FxHashMap;
use serde_json::{Value, json};

use super::{Instruction, InstructionKind, Names, Trace, graph, locate};
use crate::arith::IndexMap;
use crate::schedule::{BlockRef, LoopRef, Operand, ValueRef};
use crate::{Result, bail, ensure, error, limits};

type Entry = (String, Vec<Value>, Vec<Value>, Vec<String>);

impl Trace {
    /// Reads the JSON that [`Trace::to_json`] and TVM write.
    pub fn from_json(text: &str) -> Result<Self> {
        let limit = limits::SOURCE_BYTES;
        ensure!(
            text.len() <= limit,
            Limit,
            "the trace is past the limit of {limit} bytes"
        );
        let text = text.trim_start_matches('\u{feff}');
        let (entries, decisions): (Vec<Entry>, Vec<(usize, Value)>) = serde_json::from_str(text)
            .map_err(|cause| {
                error!(Syntax, "the trace is malformed: {cause}").with_help(
                    "a trace is `[[[kind, inputs, attrs, outputs], …], [[position, decision], …]]`, \
                     nested at most 128 deep",
                )
            })?;
        let (mut trace, mut handles) = (Self::new(), FxHashMap::default());
        for (position, entry) in entries.iter().enumerate() {
            let instruction = read_instruction(entry, &mut handles);
            trace
                .append(instruction.map_err(|error| error.context(locate(position, &entry.0)))?)?;
        }
        for (position, decision) in decisions {
            let Some(instruction) = trace.instructions.get_mut(position) else {
                bail!(
                    Syntax,
                    "a decision is for instruction {position}, which the trace lacks"
                );
            };
            *instruction = instruction.with_decision(read(&decision, &bare_text)?)?;
        }
        Ok(trace)
    }

    /// One line of JSON, which TVM reads too.
    pub fn to_json(&self) -> String {
        let names = Names::of(self);
        let list = |operands: &[Operand], section| -> Vec<Value> {
            operands
                .iter()
                .map(|operand| write(operand, &names, section))
                .collect()
        };
        let entries = self.instructions.iter().map(|instruction| {
            let outputs: Vec<_> = instruction.outputs().iter().map(|o| names.get(o)).collect();
            let inputs = list(&instruction.inputs(), Section::Input);
            let attrs = list(&instruction.attrs(), Section::Attr);
            json!([instruction.kind().name(), inputs, attrs, outputs])
        });
        let decisions = self.decisions();
        let decisions =
            decisions.map(|(at, decision)| json!([at, write(decision, &names, Section::Attr)]));
        json!([Value::from_iter(entries), Value::from_iter(decisions)]).to_string()
    }
}

fn read_instruction<'a>(
    (kind, inputs, attrs, outputs): &'a Entry,
    handles: &mut FxHashMap<&'a str, Operand>,
) -> Result<Instruction> {
    let input_text = |text: &str| {
        let quoted = text
            .strip_prefix('"')
            .and_then(|rest| rest.strip_suffix('"'));
        match (text, quoted) {
            (_, Some(inner)) => bare_text(inner),
            ("None" | "_", _) => Ok(Operand::None),
            _ if text.starts_with('{') => graph::read(text).map(Operand::IndexMap),
            _ => (handles.get(text).cloned())
                .ok_or_else(|| error!(Syntax, "no earlier instruction gives `{text}`")),
        }
    };
    let kind = InstructionKind::get(kind)?;
    let takes_map = kind.parameters().iter().any(|p| p.form.holds_index_map());
    let attr_text = |text: &str| match text.starts_with('{') && takes_map {
        true => graph::read(text).map(Operand::IndexMap),
        false => bare_text(text),
    };
    let inputs = inputs.iter().map(|input| read(input, &input_text));
    let inputs = inputs.collect::<Result<_>>()?;
    let attrs = attrs.iter().map(|attr| read(attr, &attr_text));
    let attrs = attrs.collect::<Result<_>>()?;
    let outputs = outputs.iter().map(|name| {
        let handle = match name.chars().next() {
            Some('b') => Operand::Block(BlockRef::fresh()),
            Some('l') => Operand::Loop(LoopRef::fresh()),
            Some('v') => Operand::Value(ValueRef::fresh()),
            Some('_') => Operand::None,
            _ => bail!(
                Syntax,
                "the output `{name}` must start with `b`, `l` or `v`"
            ),
        };
        handles.insert(name, handle.clone());
        Ok(handle)
    });
    Instruction::new(kind, inputs, attrs, outputs.collect::<Result<_>>()?)
}

fn bare_text(text: &str) -> Result<Operand> {
    Ok(Operand::Str(text.to_owned()))
}

fn read(value: &Value, text: &dyn Fn(&str) -> Result<Operand>) -> Result<Operand> {
    Ok(match value {
        Value::Null => Operand::None,
        Value::Bool(flag) => Operand::Bool(*flag),
        Value::Number(number) => match (number.as_i64(), number.as_f64()) {
            (Some(value), _) => Operand::Int(value),
            (_, Some(value)) if number.is_f64() => Operand::Float(value),
            _ => bail!(Syntax, "{number} does not fit in an `i64`"),
        },
        Value::String(string) => text(string)?,
        Value::Array(items) => Operand::List(
            items
                .iter()
                .map(|item| read(item, text))
                .collect::<Result<_>>()?,
        ),
        Value::Object(items) => {
            let items = items
                .iter()
                .map(|(key, item)| Ok((key.clone(), read(item, &bare_text)?)));
            Operand::Map(items.collect::<Result<_>>()?)
        }
    })
}

/// Among inputs, bare text names a handle, so real text is quoted.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Section {
    Input,
    Attr,
}

fn write(operand: &Operand, names: &Names, section: Section) -> Value {
    match operand {
        Operand::None if section == Section::Input => "None".into(),
        Operand::None => Value::Null,
        Operand::Bool(flag) => (*flag).into(),
        Operand::Int(value) => (*value).into(),
        // JSON has no infinity. The only primitive that takes one also takes it as a constant map.
        Operand::Float(value) if !value.is_finite() => {
            graph::write(&IndexMap::new(Vec::new(), vec![(*value).into()])).into()
        }
        Operand::Float(value) => (*value).into(),
        Operand::Str(text) if section == Section::Input => format!("\"{text}\"").into(),
        Operand::Str(text) => text.as_str().into(),
        Operand::Block(_) | Operand::Loop(_) | Operand::Value(_) => names.get(operand).into(),
        Operand::List(items) => items
            .iter()
            .map(|item| write(item, names, section))
            .collect(),
        Operand::Map(items) => items
            .iter()
            .map(|(key, item)| (key, write(item, names, Section::Attr)))
            .collect(),
        Operand::IndexMap(map) => graph::write(map).into(),
    }
}
