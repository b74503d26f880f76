//! What loads and stores ask of the core: whole vectors, shuffles of them, or a lane at a time.

use super::{Body, Count, Load};
use crate::cost::plan::Piece;
use crate::cost::widths::table_parts;
use crate::cost::{Cut, Plan, Stream, Table};
use crate::ir::LoopKind;

/// The widest step that shuffles of whole vectors can take.
pub(in crate::cost) const SHUFFLED_STEP: i64 = 8;
/// The widest that a store takes as whole vectors, around the elements between its own.
const MASKED_STEP: i64 = 4;

impl Body<'_> {
    pub(super) fn access(&mut self, stream: &Stream) {
        let count = self.count(stream.varies);
        let is_narrow_value = stream.is_selection && stream.is_write && stream.elem_bytes() < 8;
        if is_narrow_value && count.is_vector {
            self.loads[0].arithmetic += self.every().times * self.table.mixed_masks;
        }
        let mut load = self.loads[usize::from(count.is_hoisted)];
        if self.vector.is_some() && !count.is_vector && stream.is_write && stream.is_read {
            match stream.is_selection {
                true => load.lost += count.times * Table::COMPETITION / 2.0,
                false => load.arithmetic += count.times * Table::HORIZONTAL,
            }
        }
        if !stream.is_in_register {
            if stream.is_read {
                self.read(stream, &count, &mut load);
                if count.is_vector
                    && (self.straddles_last_row(stream) || self.straddles_gaps(stream))
                {
                    load.lost += count.times * Table::STRADDLING_LOAD;
                }
            }
            if stream.is_write {
                self.write(stream, &count, &mut load);
            }
            load.lost += count.times
                * self.share_at_edges(stream)
                * self.lanes()
                * self.table.gathered_lane
                * Table::CHECKED_GATHER;
        }
        self.loads[usize::from(count.is_hoisted)] = load;
    }

    /// Whether `stream` reads between the elements that the last few vectors have written, some steps apart.
    fn straddles_gaps(&self, stream: &Stream) -> bool {
        let Some((vector, step)) = self
            .vector
            .and_then(|it| Some((it, stream.step_along(it.level)?)))
        else {
            return false;
        };
        let is_ahead = |write: &Stream| {
            let lead = write.offset.saturating_sub(stream.offset) as f64 / step as f64;
            let has_gaps = self.interleaved(write, step) < step.saturating_abs() as f64;
            has_gaps && lead > 0.0 && lead < Table::SETTLED_VECTORS * vector.trips
        };
        (2..=MASKED_STEP as u64).contains(&step.unsigned_abs())
            && self
                .streams()
                .any(|it| it.is_write && it.moves_with(stream) && is_ahead(it))
    }

    /// Whether `stream` reads, in other lanes, what a short row before this one has just written.
    fn straddles_last_row(&self, stream: &Stream) -> bool {
        let (Some(vector), Some(home)) = (self.vector, self.home) else {
            return false;
        };
        let length = self.nest.levels[vector.level].trips;
        let is_behind = |write: &Stream, row: usize| {
            let gap = write.offset.saturating_sub(stream.offset).saturating_abs();
            write.step_along(row).is_some_and(|pitch| {
                let is_shifted =
                    gap != pitch.saturating_abs() || length as f64 % vector.trips != 0.0;
                is_shifted && gap.abs_diff(pitch.saturating_abs()) < length as u64 && gap > 0
            })
        };
        let writes = || {
            self.streams()
                .filter(|it| it.is_write && it.buffer == stream.buffer)
        };
        let row = self
            .nest
            .outwards(Some(home))
            .find(|&level| level < vector.level);
        length as f64 <= Table::SETTLED_VECTORS * vector.trips
            && stream.step_along(vector.level) == Some(1)
            && row.is_some_and(|row| {
                stream.varies_with(row) && writes().any(|write| is_behind(write, row))
            })
    }

    /// The share of the vectors of `stream` that go lane by lane, in the tiles at the ends of a row.
    /// There are none in a loop that is vectorised whole, since lowering splits off just its borders.
    fn share_at_edges(&self, stream: &Stream) -> f64 {
        let is_tiled = |plan: &&Plan| {
            let is_cut = |cut: &Cut| cut.kind == LoopKind::Vectorized && cut.size.is_some();
            !plan.is_flat && plan.dot_depth == 1 && plan.cuts.iter().any(is_cut)
        };
        let Some((plan, vector)) = self.plan.filter(is_tiled).zip(self.vector) else {
            return 0.0;
        };
        let level = &self.nest.levels[vector.level];
        let tile = (self.path.iter()).filter(|it| it.is_in_tile() && it.level == vector.level);
        let width: f64 = tile.map(|it| it.trips).product();
        let is_partial = !level.is_fixed || level.trips as f64 % width != 0.0;
        let is_masked = || {
            self.rows.is_some()
                && plan.packed.is_empty()
                && stream.varies_with(vector.level)
                && stream.has_slow_masks(self.machine)
        };
        let tiles = match stream.has_border_along(vector.level, self.machine) {
            true => 2.0,
            false => f64::from(is_partial && is_masked()),
        };
        (tiles * width / level.trips as f64).min(1.0)
    }

    /// The whole vectors that hold the lanes of `stream`, if a pattern puts them near each other.
    /// It is 0 if they are one vector as they stand.
    fn window(&self, stream: &Stream, count: &Count) -> Option<f64> {
        let vector = self.vector.filter(|_| count.is_vector)?;
        let (mut pixel, mut is_in_order) = (1.0, true);
        for channel in self.run.iter().rev() {
            let step = stream.step_along(channel.level)? as f64;
            (step.abs() <= pixel * SHUFFLED_STEP as f64).then_some(())?;
            is_in_order &= step == pixel;
            pixel *= channel.trips;
        }
        let step = stream.drift_along(vector.level)? / pixel;
        (step.abs() <= SHUFFLED_STEP as f64).then(|| match is_in_order && step == 1.0 {
            true => 0.0,
            false => step.abs().ceil().max(1.0),
        })
    }

    /// The step between the lanes of `stream`, in elements. It is `None` if they lie far apart.
    pub(super) fn step(&self, stream: &Stream, count: &Count) -> Option<i64> {
        let is_packed = self
            .plan
            .is_some_and(|plan| plan.packed.contains(&stream.indices));
        match self.vector {
            _ if stream.varies.meets(self.skewed) => None,
            Some(vector)
                if !self.run.is_empty() && count.is_vector && !stream.private.has(vector.level) =>
            {
                (self.window(stream, count) == Some(0.0)).then_some(1)
            }
            Some(vector)
                if count.is_vector
                    && !stream.private.has(vector.level)
                    && (stream.is_write || !is_packed) =>
            {
                stream
                    .step_along(vector.level)
                    .filter(|step| step.abs() <= SHUFFLED_STEP)
            }
            _ => Some(1),
        }
    }

    /// How many of the elements between two lanes of `stream` the tile accesses as it does.
    fn interleaved(&self, stream: &Stream, step: i64) -> f64 {
        let is_beside = |other: &&Stream| {
            other.is_write == stream.is_write
                && other.moves_with(stream)
                && other.offset.abs_diff(stream.offset) < step.unsigned_abs()
        };
        let unrolled = self
            .path
            .iter()
            .filter(|it| it.kind == LoopKind::Unrolled && stream.step_along(it.level) == Some(1));
        let all = self.streams().filter(is_beside).count() as f64
            * unrolled.map(|it| it.trips).product::<f64>();
        all.min(step.abs() as f64).max(1.0)
    }

    /// Whether the channels of `stream` all go to accumulators like them, which then stay interleaved.
    fn is_woven(&self, stream: &Stream, step: i64) -> bool {
        let are_channels =
            |rows: &Piece| stream.step_along(rows.level) == Some(1) && rows.trips == step as f64;
        let is_total = |it: &Stream| it.is_reduction && it.elem_bytes() == stream.elem_bytes();
        self.rows.is_some_and(are_channels) && self.streams().filter(|it| it.is_write).all(is_total)
    }

    fn read(&self, stream: &Stream, count: &Count, load: &mut Load) {
        let registers = if count.is_vector {
            self.registers(stream.buffer.elem.bytes())
        } else {
            1.0
        };
        let shuffle = self.table.shuffle * self.table.arithmetic_per_cycle;
        let times = count.times * self.unshared(stream);
        let is_square =
            |rows: &Piece| stream.step_along(rows.level) == Some(1) && rows.trips >= self.lanes();
        match self.step(stream, count) {
            Some(1) if !count.is_vector && self.vector.is_none() => {
                load.loads += times * Table::SCALAR_LOAD
            }
            Some(step) if step == 1 || self.is_woven(stream, step) => {
                load.loads += times * registers
            }
            Some(step) => {
                load.loads +=
                    times * registers * step.abs() as f64 / self.interleaved(stream, step);
                load.arithmetic += times * registers * shuffle * (step.abs() - 1).max(1) as f64;
            }
            None if let Some(entries) =
                stream.shuffled_entries(self.lanes() as i64, self.machine) =>
            {
                // Each part of the table takes a shuffle, and all but the first a choice.
                let parts = table_parts(stream.buffer.elem, entries, self.machine) as f64;
                load.arithmetic += times * registers * (parts * (shuffle + 1.0) - 1.0);
            }
            None if !stream.varies.meets(self.skewed)
                && let Some(vectors) = self.window(stream, count) =>
            {
                load.loads += times * registers * vectors;
                load.arithmetic += times * registers * (shuffle * (vectors - 1.0)).max(1.0);
            }
            // The tile is loaded along its rows, and transposed.
            None if self.rows.is_some_and(is_square) => {
                load.loads += times;
                load.arithmetic += times * shuffle * self.lanes().log2();
            }
            None => {
                let is_checked = stream.is_indirect || stream.is_conditional;
                let each = self.table.gathered_lane
                    * if is_checked {
                        Table::CHECKED_GATHER
                    } else {
                        1.0
                    };
                load.lost += times * (registers * Table::GATHER + self.lanes() * each)
            }
        }
    }

    fn write(&self, stream: &Stream, count: &Count, load: &mut Load) {
        let registers = if count.is_vector {
            self.registers(stream.buffer.elem.bytes())
        } else {
            1.0
        };
        let shuffle = self.table.shuffle * self.table.arithmetic_per_cycle;
        let vectors = count.times * registers;
        match self.step(stream, count) {
            // Lowering's own vectoriser stores the other lanes again as they were.
            Some(1)
                if stream.is_conditional
                    && count.is_vector
                    && self.plan.is_none()
                    && !self.machine.has_mask_registers() =>
            {
                load.loads += vectors;
                load.arithmetic += vectors;
                load.stores += vectors;
            }
            Some(1)
                if stream.is_conditional
                    && count.is_vector
                    && stream.has_slow_masks(self.machine) =>
            {
                load.lost += count.times * self.lanes() * self.table.scattered_lane
            }
            Some(1)
                if (stream.is_conditional || self.is_shorter_than_a_vector())
                    && count.is_vector =>
            {
                load.stores += vectors * self.table.masked_store
            }
            Some(1) => load.stores += vectors,
            Some(step) if self.interleaved(stream, step) == step.abs() as f64 => {
                load.stores += vectors;
                load.arithmetic += vectors * shuffle * (step.abs() - 1).max(1) as f64;
            }
            // The elements between its own are stored as they were, or else masked off.
            Some(step)
                if step.abs() <= MASKED_STEP
                    && (self.machine.has_mask_registers()
                        || step > 0 && !stream.is_conditional) =>
            {
                let covering = vectors * step.abs() as f64 / self.interleaved(stream, step);
                load.loads += covering;
                load.stores += covering;
                load.arithmetic += covering * shuffle * step.abs() as f64;
            }
            _ => load.lost += count.times * self.lanes() * self.table.scattered_lane,
        }
    }

    /// The share of a stream's loads that no other row of the tile has made already.
    fn unshared(&self, stream: &Stream) -> f64 {
        let Some(rows) = self.rows.filter(|rows| rows.pace == 1.0) else {
            return 1.0;
        };
        let distances = self
            .streams()
            .filter_map(|ahead| ahead.distance_to(stream, rows.level));
        distances
            .min()
            .map_or(1.0, |distance| (distance as f64 / rows.trips).min(1.0))
    }
}
