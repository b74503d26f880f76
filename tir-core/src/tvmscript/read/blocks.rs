//! Blocks, and the calls that fill in their headers.

use std::rc::Rc;

use super::arguments::Arguments;
use super::value::Value;
use super::{Reader, Result, operators, refuse};
use crate::analysis::infer_regions;
use crate::ir::{Axis, AxisKind, Block, Expr, Range, Region, Scalar, Stmt, Var, VarKind};

/// The annotation by which older TVMScript asks for its regions to be inferred.
const DETECT_ACCESS: &str = "script_parsing_detect_access";

/// A block whose body is still being read.
pub(super) struct Header {
    pub block: Block,
    reads: Option<Vec<Region>>,
    writes: Option<Vec<Region>>,
}

pub(super) struct NewAxis {
    kind: AxisKind,
    domain: Range,
    value: Expr,
}

impl Header {
    fn new(name: &str) -> Self {
        Self {
            block: Block::new(name, Stmt::empty()),
            reads: None,
            writes: None,
        }
    }

    pub(super) fn root() -> Self {
        Self::new(Block::ROOT)
    }

    /// The block with its omitted regions inferred, and which of them those were.
    fn complete(self, body: Stmt) -> (Block, [bool; 2]) {
        let mut block = self.block;
        block.body = body;
        block.attrs.retain(|key, _| !key.ends_with(DETECT_ACCESS));
        let omitted = [self.reads.is_none(), self.writes.is_none()];
        let (reads, writes) = if omitted.contains(&true) {
            infer_regions(&block)
        } else {
            Default::default()
        };
        (block.reads, block.writes) = (self.reads.unwrap_or(reads), self.writes.unwrap_or(writes));
        (block, omitted)
    }

    /// A function's `body` under a root block, if it needs one and is not one already.
    ///
    /// `last` says which regions of the last block that was read were omitted: a root's stay empty.
    pub(super) fn into_root(self, body: Stmt, last: Option<[bool; 2]>) -> Stmt {
        let Block {
            allocs,
            matches,
            attrs,
            ..
        } = &self.block;
        let is_bare = allocs.is_empty() && matches.is_empty() && attrs.is_empty();
        match (body.as_block(), last) {
            (_, None) if is_bare => body,
            (Some(written), Some([reads, writes])) if is_bare && written.axes.is_empty() => {
                let mut root = written.clone();
                root.reads.retain(|_| !reads);
                root.writes.retain(|_| !writes);
                if root.name.is_empty() {
                    root.name = Block::ROOT.into();
                }
                root.into()
            }
            _ => self.block.with(|root| root.body = body).into(),
        }
    }
}

impl Reader<'_> {
    pub(super) fn block(
        &mut self,
        mut arguments: Arguments,
        read: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        arguments.keyword("no_realize");
        let [name] = arguments.optional(["name"])?;
        self.function
            .blocks
            .push(Header::new(name.as_ref().map_or(Ok(""), Value::to_str)?));
        let body = self.frame(read)?;
        let header = self.function.blocks.pop().unwrap_or_else(Header::root);
        let (block, omitted) = header.complete(body);
        self.function.last_block = Some(omitted);
        self.emit(block)
    }

    pub(super) fn init(&mut self, read: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let init = self.frame(read)?;
        set_once(
            &mut self.written_block("T.init")?.block.init,
            init,
            "T.init",
        )
    }

    /// The innermost block, which may be the unwritten root.
    pub(super) fn header(&mut self) -> Result<&mut Header> {
        match self.function.blocks.last_mut() {
            Some(header) => Ok(header),
            None => refuse!("this belongs inside a `@T.prim_func`"),
        }
    }

    fn written_block(&mut self, what: &str) -> Result<&mut Header> {
        match &mut self.function.blocks[..] {
            [_, .., header] => Ok(header),
            _ => refuse!("`{what}` belongs inside a `with T.sblock(…)`"),
        }
    }

    /// `T.reads` and `T.writes`.
    pub(super) fn regions(&mut self, name: &str, arguments: Arguments) -> Result<()> {
        let (callee, values) = (arguments.callee.clone(), arguments.rest()?);
        let regions = values.iter().flat_map(Value::items).map(Value::to_region);
        let header = self.written_block(&callee)?;
        let slot = if name == "reads" {
            &mut header.reads
        } else {
            &mut header.writes
        };
        set_once(slot, regions.collect::<Result<_>>()?, &callee)
    }

    pub(super) fn predicate(&mut self, arguments: Arguments) -> Result<()> {
        let [condition] = arguments.required(["predicate"])?;
        let (condition, header) = (condition.to_condition()?, self.written_block("T.where")?);
        match condition.as_bool() {
            Some(true) => Ok(()),
            _ => set_once(&mut header.block.predicate, condition, "T.where"),
        }
    }

    /// `T.axis.remap`: axes that each cover one loop.
    pub(super) fn remap(&mut self, mut arguments: Arguments) -> Result<Value> {
        arguments.keyword("dtype");
        let [kinds, loops] = arguments.required(["kinds", "bindings"])?;
        let (kinds, loops) = (kinds.to_str()?, loops.items());
        if kinds.len() != loops.len() {
            return refuse!("there are {} kinds for {} loops", kinds.len(), loops.len());
        }
        let axes = kinds.chars().zip(loops).map(|(letter, value)| {
            let kind = match letter {
                'S' => AxisKind::Spatial,
                'R' => AxisKind::Reduce,
                _ => return refuse!("`{letter}` is not a kind of axis"; "write `S` or `R`"),
            };
            let value = value.to_size()?;
            match value
                .as_var()
                .and_then(|var| self.function.ranges.get(var))
                .cloned()
            {
                Some(domain) => Ok(Value::Axis(Rc::new(NewAxis {
                    kind,
                    domain,
                    value,
                }))),
                None => refuse!(
                    "`T.axis.remap` takes the variables of loops that have no step";
                    "write `T.axis.spatial(extent, value)`"
                ),
            }
        });
        let mut axes = axes.collect::<Result<Vec<_>>>()?;
        Ok(if axes.len() == 1 {
            axes.remove(0)
        } else {
            Value::List(axes)
        })
    }

    pub(super) fn define_axis(&mut self, name: &str, axis: &NewAxis) -> Result<Value> {
        let var = Var::new(name, axis.domain.extent.dtype(), VarKind::Index);
        self.function
            .ranges
            .insert(var.clone(), axis.domain.clone());
        self.written_block("T.axis")?.block.axes.push(Axis::new(
            var.clone(),
            axis.kind,
            axis.domain.clone(),
            axis.value.clone(),
        ));
        Ok(var.expr().into())
    }
}

/// `T.axis.spatial` and its like.
pub(super) fn axis(kind: AxisKind, mut arguments: Arguments) -> Result<Value> {
    let dtype = arguments
        .keyword("dtype")
        .map_or(Ok(Scalar::I32.into()), |dtype| dtype.to_dtype())?;
    let [domain, value] = arguments.required(["dom", "binding"])?;
    let domain = match domain.items() {
        [start, stop] => operators::range(start, stop)?,
        _ => Range::up_to(domain.to_size()?),
    };
    let is_wide = dtype.scalar.bytes().max(domain.extent.scalar().bytes()) > 4;
    let ty = if is_wide { Scalar::I64 } else { Scalar::I32 };
    let domain = Range::new(domain.min.cast(ty), domain.extent.cast(ty));
    Ok(Value::Axis(Rc::new(NewAxis {
        kind,
        domain,
        value: value.to_size()?,
    })))
}

fn set_once<T>(slot: &mut Option<T>, value: T, what: &str) -> Result<()> {
    match slot.replace(value) {
        Some(_) => refuse!("the block already has a `{what}`"),
        None => Ok(()),
    }
}
