//! The patterns that take a tuple, an array or a struct apart.
//!
//! ```text
//! let Point { x, .. } = p;   =>   let x = p.x;
//! let [first, ..] = &mut a;  =>   let first = &mut a[0];
//! ```

use syn::Pat;

use super::elements::as_one_place;
use super::shape::{Record, constant_length, member_name};
use super::view::Pick;
use super::{At, Checked, Checker, Value, View, advise, counted, refuse};
use crate::ir::Range;

/// Each inner pattern with its part. A part that has none is left out.
pub(super) type Matched<'p> = Vec<(&'p Pat, Value)>;

/// Whether `pattern` is `..` or `name @ ..`.
pub(super) fn is_rest(pattern: &Pat) -> bool {
    match pattern {
        Pat::Ident(name) => (name.subpat.as_ref()).is_some_and(|(_, inner)| is_rest(inner)),
        other => matches!(other, Pat::Rest(_)),
    }
}

/// The positions among `count` parts that each of `patterns` stands for. None if they do not fit.
fn positions<'p>(
    patterns: impl IntoIterator<Item = &'p Pat>,
    count: usize,
) -> Option<Vec<(&'p Pat, std::ops::Range<usize>)>> {
    let patterns = Vec::from_iter(patterns);
    let rests = patterns.iter().filter(|it| is_rest(it)).count();
    let spare = count.checked_sub(patterns.len() - rests)?;
    let mut end = 0;
    let place = |pattern: &'p Pat| {
        let start = end;
        end += if is_rest(pattern) { spare } else { 1 };
        (pattern, start..end)
    };
    (rests == 1 || rests + spare == 0).then(|| patterns.into_iter().map(place).collect())
}

/// `&place`.
pub(super) fn borrowed(place: Value) -> Value {
    match place {
        Value::Place(view) => Value::Reference(view),
        other => as_one_place(&other).map_or(other, Value::Reference),
    }
}

impl Checker<'_, '_> {
    /// The parts of `value` that `pattern` picks. None if it is not that of a tuple, an array or a struct.
    pub(super) fn taken_apart<'p>(
        &mut self,
        pattern: &'p Pat,
        value: &Value,
        at: At,
    ) -> Checked<Option<Matched<'p>>> {
        if !matches!(
            pattern,
            Pat::Tuple(_) | Pat::Slice(_) | Pat::Struct(_) | Pat::TupleStruct(_)
        ) {
            return Ok(None);
        }
        let whole = self.opened(value.clone(), at)?;
        let misfit = |help: String| {
            let message = format!("this pattern does not fit {}", whole.description());
            refuse(pattern, message).help(help)
        };
        let has = |count| misfit(format!("it has {}", counted(count, "part", "parts")));
        let picked: Vec<(&Pat, usize)> = match (pattern, &whole) {
            (Pat::Slice(list), _)
                if let Some(view) = whole.as_view().filter(|it| it.rank() == 1) =>
            {
                if !list.elems.iter().any(is_rest) {
                    self.learn_length(&view.shape()[0], &(list.elems.len() as i64).into());
                }
                let length = constant_length(&view.shape()[0]);
                let length = length
                    .and_then(|it| usize::try_from(it).ok())
                    .ok_or_else(|| {
                        misfit("its length is not a constant: index it instead".into())
                    })?;
                let picked = positions(&list.elems, length).ok_or_else(|| has(length))?;
                let by_reference = matches!(whole, Value::Reference(_));
                return self.items_of(view, picked, by_reference, at).map(Some);
            }
            (Pat::Struct(fields), Value::Struct(record, _)) => {
                self.expect_record(&fields.path, record)?;
                named_fields(fields, record)?
            }
            (Pat::Tuple(syn::PatTuple { elems, .. }), Value::Tuple(parts))
            | (Pat::TupleStruct(syn::PatTupleStruct { elems, .. }), Value::Struct(_, parts)) => {
                if let (Pat::TupleStruct(named), Value::Struct(record, _)) = (pattern, &whole) {
                    self.expect_record(&named.path, record)?;
                }
                let picked = positions(elems, parts.len()).ok_or_else(|| has(parts.len()))?;
                let picked = picked.into_iter().filter(|(inner, _)| !is_rest(inner));
                picked.map(|(inner, at)| (inner, at.start)).collect()
            }
            _ => return Err(misfit("write a name, or a pattern of its type".into())),
        };
        let mut matched = Vec::new();
        for (position, part) in whole.parts().iter().enumerate() {
            let own = picked.iter().find(|(_, own)| *own == position);
            match (own, value) {
                (Some((inner, _)), Value::Reference(_)) => {
                    matched.push((*inner, borrowed(part.clone())))
                }
                (Some((inner, _)), Value::Place(_)) => {
                    matched.push((*inner, self.read(part.clone(), at)?))
                }
                (Some((inner, _)), _) => matched.push((*inner, part.clone())),
                (None, _) => self.discard(part.clone(), at)?,
            }
        }
        Ok(Some(matched))
    }

    fn items_of<'p>(
        &mut self,
        array: &View,
        picked: Vec<(&'p Pat, std::ops::Range<usize>)>,
        by_reference: bool,
        at: At,
    ) -> Checked<Matched<'p>> {
        let (array, mut matched) = (self.frozen(array), Vec::new());
        for (pattern, positions) in picked {
            let (first, count) = (positions.start as i64, positions.len() as i64);
            let item = match pattern {
                Pat::Rest(_) => continue,
                _ if is_rest(pattern) => View {
                    is_array: true,
                    ..array.narrowed([Pick::Span(Range::new(first, count))])
                },
                _ => array.element([first]),
            };
            // A number that cannot be written through the reference serves as well as the reference.
            let is_plain = item.rank() == 0 && item.elements.is_none() && item.read_only.is_some();
            matched.push(match by_reference && !is_plain {
                true => (pattern, Value::Reference(item)),
                false => (pattern, self.read(Value::Place(item), at)?),
            });
        }
        Ok(matched)
    }

    fn expect_record(&mut self, path: &syn::Path, found: &Record) -> Checked<()> {
        let named = self.expect_struct_at(path)?;
        if self.unify_records(&named, found) {
            return Ok(());
        }
        let message = format!("this pattern does not fit a `{}`", found.name());
        Err(refuse(path, message))
    }
}

fn named_fields<'p>(
    pattern: &'p syn::PatStruct,
    record: &Record,
) -> Checked<Vec<(&'p Pat, usize)>> {
    let mut picked: Vec<(&Pat, usize)> = Vec::new();
    for field in &pattern.fields {
        let position = record.position(&field.member)?;
        if picked.iter().any(|(_, other)| *other == position) {
            let message = format!("`{}` is named twice", member_name(&field.member));
            return advise(&field.member, message, "remove one of them");
        }
        picked.push((&field.pat, position));
    }
    let mut names = record.field_names().into_iter().enumerate();
    match names.find(|(position, _)| !picked.iter().any(|(_, own)| own == position)) {
        Some((_, name)) if pattern.rest.is_none() => advise(
            pattern,
            format!("this pattern leaves out the field `{name}`"),
            "name it, or end the pattern with `..`",
        ),
        _ => Ok(picked),
    }
}
