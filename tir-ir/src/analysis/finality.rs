//! Whether a reader sees finished values.
//!
//! The plain case is that nothing writes an element after it is read. Overlapping tiles do write it again,
//! and that is harmless when each tile computes the whole of the same value.
//!
//! ```text
//! for tile in 0..T {
//!     for i in 0..5 { b[4 * tile + i] = f(a[4 * tile + i]); }    the next tile writes b[4 * tile + 4] again
//!     for i in 0..4 { c[4 * tile + i] = b[4 * tile + i] + b[4 * tile + i + 1]; } }
//! ```

use super::access::Instance;
use super::blocks::is_within;
use super::coverage::run_that_touches;
use super::{Access, Accesses, Relation};
use crate::ir::{AxisKind, BlockId, Buffer, Expr, Var};
use crate::{Result, bail};

/// How many stages of recomputed producers are followed.
const STAGES: usize = 32;

/// When a write may change an element that was read.
enum Rewrite {
    Never,
    /// In a later iteration of a common loop: the depths of the outermost and the innermost such loop.
    Carried(usize, usize),
    /// Further on in the same iteration of every common loop.
    Soon,
}

impl Accesses {
    /// No element of `buffer` changes after `reader` has read it. Computing the same value again is no change.
    pub fn check_reads_final(&self, reader: BlockId, buffer: &Buffer) -> Result<()> {
        self.instance(reader)?;
        match self.unfinished_read(reader, buffer, &mut Vec::new(), STAGES) {
            Some(read) => bail!(
                Schedule,
                "{} may be read before it has its final value",
                read.describe()
            ),
            None => Ok(()),
        }
    }

    /// `settled` holds the readers and buffers that have passed already.
    fn unfinished_read(
        &self,
        reader: BlockId,
        buffer: &Buffer,
        settled: &mut Vec<(BlockId, Buffer)>,
        stages: usize,
    ) -> Option<&Access> {
        if settled.contains(&(reader, buffer.clone())) {
            return None;
        }
        let mut reads = self
            .of_buffer_in(buffer, &reader.into())
            .filter(|access| !access.is_write);
        let found = reads.find(|read| !self.is_final(read, settled, stages));
        settled.extend(found.is_none().then(|| (reader, buffer.clone())));
        found
    }

    fn is_final(&self, read: &Access, settled: &mut Vec<(BlockId, Buffer)>, stages: usize) -> bool {
        let writes: Vec<&Access> = self
            .of_buffer(&read.buffer)
            .filter(|access| access.is_write)
            .collect();
        let mut carried: Option<(usize, usize)> = None;
        for write in &writes {
            match self.rewrite(read, write) {
                Rewrite::Never => {}
                Rewrite::Carried(outer, inner) => {
                    carried =
                        Some(carried.map_or((outer, inner), |(a, b)| (a.min(outer), b.max(inner))))
                }
                Rewrite::Soon => return false,
            }
        }
        let Some((outermost, innermost)) = carried else {
            return true;
        };
        // A tile is one iteration of the loops that repeat the element.
        let tile = innermost + 1;
        let Some(writers) = self.writers(read, &writes, tile).filter(|_| stages > 0) else {
            return false;
        };
        // A later tile stores the same value if each writer is a function of its axes, carries nothing
        // over from another tile, and has inputs that are final in their turn. The read must also come
        // after one such store.
        let is_self_contained = |writer: &&Instance| {
            let mut own_reads = self
                .of_buffer_in(&read.buffer, &writer.block().id.into())
                .filter(|access| !access.is_write);
            own_reads.all(|own| self.is_written_before(own, &writes, tile))
        };
        let has_final_inputs = |writer: &&Instance| {
            let (id, written) = (writer.block().id, self.written(writer.block().id));
            let mut inputs = self
                .inside(id)
                .filter(|access| !written.contains(&&access.buffer));
            inputs.all(|input| {
                self.unfinished_read(id, &input.buffer, settled, stages - 1)
                    .is_none()
            })
        };
        writers
            .iter()
            .all(|writer| self.computes_whole_values(writer, outermost, tile))
            && self.is_written_before(read, &writes, outermost)
            && writers.iter().all(is_self_contained)
            && writers
                .iter()
                .all(|writer| self.has_no_other_state(writer, &read.buffer, tile))
            && self.write_the_same_elements(&writes, &writers, tile)
            && writers.iter().all(has_final_inputs)
    }

    fn rewrite(&self, read: &Access, write: &Access) -> Rewrite {
        let common = read.common_depth(write);
        if self.may_precede(read, write, common) {
            return Rewrite::Soon;
        }
        let mut carrying =
            (0..common).filter(|&depth| self.is_carried(read, write, depth, Relation::Before));
        match carrying.next() {
            Some(outermost) => {
                Rewrite::Carried(outermost, carrying.next_back().unwrap_or(outermost))
            }
            None => Rewrite::Never,
        }
    }

    /// The outermost blocks that hold the writes and not the read, if they all lie in the read's tile.
    fn writers(&self, read: &Access, writes: &[&Access], tile: usize) -> Option<Vec<&Instance>> {
        let mut writers: Vec<&Instance> = Vec::new();
        for write in writes {
            let id = write
                .blocks
                .iter()
                .find(|block| !read.blocks.contains(block))?;
            let writer = self
                .instance(*id)
                .ok()
                .filter(|writer| writer.at.common_depth(read) >= tile)?;
            if !writers.iter().any(|known| known.block().id == *id) {
                writers.push(writer);
            }
        }
        Some(writers)
    }

    /// Whether what a block does to an element in a tile is the same in every tile that touches the element.
    fn computes_whole_values(&self, writer: &Instance, outermost: usize, tile: usize) -> bool {
        self.check_only_axes_vary(writer, outermost).is_ok()
            && (self.check_is_map(writer).is_ok()
                || (self.check_accumulates(writer, tile).is_ok()
                    && self.reduces_whole_domain(writer, tile)))
    }

    /// Whether each spatial point that a tile visits goes through the whole domain of the reduction there.
    pub(super) fn reduces_whole_domain(&self, writer: &Instance, tile: usize) -> bool {
        let at = &writer.at;
        let mut analyzer = self.facts(&at.loops, &at.guards);
        let mut point = at.indices();
        for ((axis, value), domain) in writer
            .block()
            .axes
            .iter()
            .zip(&mut point)
            .zip(&writer.domains)
        {
            if axis.kind == AxisKind::Reduce {
                let is_fixed = |end: &Expr| !at.loops.iter().any(|(var, _)| end.uses_var(var));
                if !is_fixed(&domain.min)
                    || !is_fixed(&domain.extent)
                    || !is_within(&analyzer, value, domain)
                {
                    return false;
                }
                let step = Var::index("step");
                analyzer.bind_range(&step, domain);
                *value = step.expr();
            }
        }
        run_that_touches(&analyzer, at, tile, &point)
            .is_some_and(|(_, exists)| analyzer.can_prove(&exists))
    }

    /// Whether the block's other outputs, such as the second half of a pair, start afresh in each tile too.
    fn has_no_other_state(&self, writer: &Instance, buffer: &Buffer, tile: usize) -> bool {
        self.outputs(writer)
            .into_iter()
            .filter(|other| *other != buffer)
            .all(|other| {
                let writes: Vec<_> = self
                    .of_buffer(other)
                    .filter(|access| access.is_write)
                    .collect();
                let mut reads = self
                    .of_buffer_in(other, &writer.block().id.into())
                    .filter(|access| !access.is_write);
                reads.all(|read| self.is_written_before(read, &writes, tile))
            })
    }

    /// Whether a tile that runs one of several writers on an element runs every other that ever writes it.
    fn write_the_same_elements(
        &self,
        writes: &[&Access],
        writers: &[&Instance],
        tile: usize,
    ) -> bool {
        let writer_of = |write: &Access| {
            writers
                .iter()
                .find(|writer| write.blocks.contains(&writer.block().id))
        };
        let follows = |a: &Access, b: &Access| {
            let Some(other) = writer_of(b)
                .filter(|other| !a.blocks.contains(&other.block().id) && self.may_meet(a, b, &[]))
            else {
                return true;
            };
            let (mut analyzer, element) = self.element_of(a);
            // An empty reduction is skipped in every tile alike.
            let steps = other
                .block()
                .axes
                .iter()
                .zip(&other.domains)
                .filter(|(axis, _)| axis.kind == AxisKind::Reduce);
            steps.for_each(|(_, domain)| analyzer.assume(&domain.extent.ge(1)));
            b.is_certain
                && run_that_touches(&analyzer, b, tile, &element)
                    .is_some_and(|(_, exists)| analyzer.can_prove(&exists))
        };
        writes.iter().all(|a| writes.iter().all(|b| follows(a, b)))
    }
}
