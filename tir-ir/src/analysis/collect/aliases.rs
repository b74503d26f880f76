//! Which buffer owns the memory behind a view or a handle.
//!
//! ```text
//! v matches a[4..12]               v[j]   =>   a[4 + j]
//! v is declared on a handle to a   v[j]   =>   somewhere in a
//! ```
//!
//! Every access is filed under the owner, so no analysis has to think about two names for one element.

use super::Collector;
use crate::ext::*;
use crate::ir::{Buffer, Expr, ExprKind, MatchBuffer, Range, Region};

/// A buffer whose memory belongs to another.
pub(super) enum Alias {
    /// Its source is in terms of loop variables.
    Match(MatchBuffer),
    /// Somewhere in `owner`. With a depth, distinct indices are distinct elements within that many loops.
    Somewhere { owner: Buffer, depth: Option<usize> },
}

impl Collector {
    pub(super) fn allocate(&mut self, buffer: &Buffer) {
        if self.has_distinct_elements(buffer) {
            self.found
                .allocated
                .insert(buffer.clone(), self.place.loops.len());
        } else {
            // Different indices may be one element here, so the whole buffer counts as a single one.
            let owner = Buffer::new(&buffer.name, buffer.elem, [0; 0]);
            self.found
                .allocated
                .insert(owner.clone(), self.place.loops.len());
            self.aliases
                .insert(buffer.clone(), Alias::Somewhere { owner, depth: None });
        }
    }

    /// Whether its strides leave room for each row.
    fn has_distinct_elements(&self, buffer: &Buffer) -> bool {
        let spans = buffer
            .strides
            .iter()
            .zip(&buffer.shape)
            .skip(1)
            .map(|(stride, extent)| stride * extent);
        buffer
            .strides
            .iter()
            .zip(spans.chain([1.into()]))
            .all(|(stride, span)| self.found.analyzer.can_prove_le(&span, stride))
    }

    pub(super) fn declare(&mut self, buffer: &Buffer, handle: &Expr) {
        let is_plain = |buffer: &Buffer| buffer.strides.is_empty() && buffer.offset.is_none();
        let alias = match handle.kind() {
            ExprKind::Data(owner)
                if !self.aliases.contains_key(owner)
                    && (owner.elem, &owner.shape) == (buffer.elem, &buffer.shape)
                    && is_plain(owner)
                    && is_plain(buffer) =>
            {
                Alias::Match(MatchBuffer {
                    buffer: buffer.clone(),
                    source: owner.full_region(),
                })
            }
            _ => Alias::Somewhere {
                owner: self.owner_of(handle),
                depth: self
                    .has_distinct_elements(buffer)
                    .then_some(self.place.loops.len()),
            },
        };
        self.aliases.insert(buffer.clone(), alias);
    }

    pub(super) fn match_buffer(&mut self, matched: &MatchBuffer) {
        matched
            .source
            .ranges
            .iter()
            .flat_map(|range| [&range.min, &range.extent])
            .for_each(|expr| self.expr(expr));
        let ranges: Vec<Range> = matched
            .source
            .ranges
            .iter()
            .map(|range| self.resolve_range(range))
            .collect();
        // A variable in its layout may be defined by the match, and so change from one run to the next.
        for var in matched.buffer.layout_exprs().filter_map(Expr::as_var) {
            let is_size = self.found.analyzer.const_bounds(&var.expr()).max.is_some();
            if !is_size && !self.found.defined.iter().any(|(other, _)| other == var) {
                self.found
                    .defined
                    .push((var.clone(), self.place.loops.len()));
                let dims = MatchBuffer::source_dims(&matched.buffer, &matched.source);
                match matched
                    .buffer
                    .shape
                    .iter()
                    .position(|extent| extent.as_var() == Some(var))
                {
                    Some(dim) if let Some(&source) = dims.get(dim) => {
                        self.values.set_var(var, &ranges[source].extent);
                    }
                    _ => drop(self.unknown(var.clone())),
                }
            }
        }
        // Which dimensions are dropped depends on the extents as they are written.
        let starts = ranges
            .into_iter()
            .zip(&matched.source.ranges)
            .map(|(resolved, written)| Range::new(resolved.min, &written.extent));
        let source = Region {
            buffer: matched.source.buffer.clone(),
            ranges: starts.collect(),
        };
        self.aliases.insert(
            matched.buffer.clone(),
            Alias::Match(MatchBuffer {
                buffer: matched.buffer.clone(),
                source,
            }),
        );
    }

    /// The buffer that a handle points into.
    pub(super) fn owner_of(&self, handle: &Expr) -> Buffer {
        let mut buffer = match handle.kind() {
            ExprKind::AddressOf(buffer, _) | ExprKind::Data(buffer) => buffer,
            ExprKind::Var(var) => self.handles.get(var).unwrap_or(&self.found.anything),
            _ => &self.found.anything,
        };
        while let Some(alias) = self.aliases.get(buffer) {
            buffer = match alias {
                Alias::Match(matched) => &matched.source.buffer,
                Alias::Somewhere { owner, .. } => owner,
            };
        }
        buffer.clone()
    }
}
