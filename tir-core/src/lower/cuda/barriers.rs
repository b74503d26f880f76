//! Barriers, between any two statements in which different threads may touch one element.
//!
//! ```text
//! for i on threadIdx.x { s[i] = x[i]; }             s[tx] = x[tx];
//!                                              =>   barrier();
//! for j on threadIdx.x { y[j] = s[63 - j]; }        y[tx] = s[63 - tx];
//! ```
//!
//! Indices are compared first, to find the buffers that threads exchange. A walk then keeps the accesses
//! to those since the last barrier, and puts a new one before any statement that conflicts with them. A
//! loop gets one more at the end of its body if that end conflicts with its start.
//!
//! Accesses with the same roles need none: they are by one thread, or by iterations that `races` has
//! proved independent. Every thread of a block must reach a barrier, so a kernel that needs one where
//! they diverge is refused.

use std::collections::BTreeSet;

use super::fetch_ahead::FETCH;
use super::races::meet;
use super::reduce;
use super::spread::{Control, Node, Role, unsynchronized};
use super::threads::Threads;
use super::tree::*;
use crate::analysis::{Accesses, Relation};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;
use crate::{Result, error};

/// The code of a thread, with its barriers.
pub(super) fn insert(threads: &Threads, nodes: &[Node], analyzer: &Analyzer) -> Result<Stmt> {
    let exchanged = exchanged(threads, &threads.around(&unsynchronized(nodes)), analyzer);
    let place = Situation {
        threads,
        analyzer,
        exchanged: &exchanged,
        divergent: None,
        repeats: false,
    };
    place.sequence(nodes, &mut Span::default())
}

/// The buffers through which the threads of a block may pass values.
fn exchanged(threads: &Threads, code: &Stmt, analyzer: &Analyzer) -> BTreeSet<Buffer> {
    let (accesses, own) = (
        Accesses::under(&without_allocs(code), analyzer),
        code.allocated_buffers(),
    );
    // The operand of a warp's instruction does not show which lanes read which elements.
    let read_by_warps = passed(code);
    // `fetch_ahead` has placed the barriers for its tiles.
    let mut fetched = BTreeSet::new();
    let fetches = threads
        .axes
        .iter()
        .flat_map(|axis| &axis.loops)
        .filter(|it| it.attrs.contains_key(FETCH));
    fetches.for_each(|nest| fetched.extend(written(&nest.body)));
    let is_exchanged = |buffer: &Buffer| {
        let mut axes = threads
            .axes
            .iter()
            .filter(|axis| matches!(axis.kind, ThreadAxis::Thread(_)));
        read_by_warps.contains(buffer)
            || axes.any(|axis| threads.share(&accesses, buffer, axis, &[]))
    };
    // Of what the kernel allocates, each thread has its own copy unless it is shared.
    let reachable = (&written(code) - &fetched)
        .into_iter()
        .filter(|it| is_shared(it) || !own.contains(it));
    reachable.filter(is_exchanged).collect()
}

/// An access to an exchanged buffer.
#[derive(Clone, PartialEq)]
struct Touch {
    buffer: Buffer,
    is_write: bool,
    /// Two accesses with the same roles are by one thread, or by independent iterations.
    roles: Option<Vec<Role>>,
}

fn conflict(earlier: &[Touch], later: &[Touch]) -> bool {
    let clash = |a: &Touch, b: &Touch| {
        a.buffer == b.buffer
            && (a.is_write || b.is_write)
            && (a.roles.is_none() || a.roles != b.roles)
    };
    earlier.iter().any(|a| later.iter().any(|b| clash(a, b)))
}

/// The accesses of a sequence that no barrier separates from what is around it.
#[derive(Default)]
struct Span {
    /// Those before its first barrier, if it has one.
    first: Option<Vec<Touch>>,
    /// Those since its last barrier.
    last: Vec<Touch>,
}

impl Span {
    fn add(&mut self, touches: impl IntoIterator<Item = Touch>) {
        for touch in touches {
            if !self.last.contains(&touch) {
                self.last.push(touch);
            }
        }
    }

    fn cut(&mut self) {
        let before = std::mem::take(&mut self.last);
        self.first.get_or_insert(before);
    }
}

/// What is known about a place in the kernel.
#[derive(Clone, Copy)]
struct Situation<'a> {
    threads: &'a Threads,
    analyzer: &'a Analyzer,
    exchanged: &'a BTreeSet<Buffer>,
    /// A statement around it through which threads take different paths.
    divergent: Option<&'a Stmt>,
    /// Whether a loop is around it.
    repeats: bool,
}

impl Situation<'_> {
    fn sequence(&self, nodes: &[Node], span: &mut Span) -> Result<Stmt> {
        let mut code = Vec::new();
        for node in nodes {
            if matches!(node, Node::Alone(..) | Node::Control(_))
                && conflict(&span.last, &self.touches(node))
            {
                code.push(self.barrier()?);
                span.cut();
            }
            code.push(match node {
                Node::Alone(stmt, _) => {
                    span.add(self.touches(node));
                    stmt.clone()
                }
                Node::Together(stmt) => {
                    // A reduction needs all the threads too. It may be only shuffles, so it does not
                    // cut the span.
                    let barrier = self.barrier()?;
                    reduce::expand(stmt, self.threads, self.repeats).unwrap_or_else(|| {
                        span.cut();
                        barrier
                    })
                }
                Node::Bound(var, nodes) => {
                    let code = with_stack(|| self.sequence(nodes, span))?;
                    // Another run of the loop may give an element to another thread.
                    for touch in &mut span.last {
                        touch
                            .roles
                            .take_if(|roles| roles.contains(&Role::Own(var.clone())));
                    }
                    code
                }
                Node::Control(control) => with_stack(|| self.control(control, span))?,
            });
        }
        Ok(Stmt::seq(code))
    }

    fn control(&self, control: &Control, span: &mut Span) -> Result<Stmt> {
        let is_loop = !matches!(control.stmt.kind(), StmtKind::If(..));
        let divergent = self.divergent.or(control.diverges.then_some(&control.stmt));
        let inside = Situation {
            divergent,
            repeats: self.repeats || is_loop,
            ..*self
        };
        let header = self.header(control);
        let mut bodies = Vec::new();
        for nodes in &control.bodies {
            // What came before was checked against the whole statement, so only the header's reads
            // are left. A `while` makes them again in each iteration.
            let mut inner = Span {
                first: None,
                last: header.clone(),
            };
            let mut body = inside.sequence(nodes, &mut inner)?;
            let first = inner.first.as_ref().unwrap_or(&inner.last);
            let is_carried = |touch: &Touch| {
                conflict(std::slice::from_ref(touch), first)
                    && self.carries(&control.stmt, &touch.buffer)
            };
            if is_loop && inner.last.iter().any(is_carried) {
                body = Stmt::seq([body, inside.barrier()?]);
                inner.cut();
            }
            // A barrier inside protects nothing outside, since the body may not run.
            span.add(header.iter().cloned().chain(inner.last));
            // What precedes the inner barrier is safe from what follows. But it belongs to the start of
            // this sequence, which the end of a loop around it may meet.
            if span.first.is_none() {
                span.add(inner.first.into_iter().flatten().map(|touch| Touch {
                    roles: None,
                    ..touch
                }));
            }
            bodies.push(body);
        }
        Ok(control.with_bodies(bodies))
    }

    /// Whether two iterations of a loop may touch one element of `buffer`.
    fn carries(&self, stmt: &Stmt, buffer: &Buffer) -> bool {
        let Some(nest) = stmt.as_loop().filter(|_| !passed(stmt).contains(buffer)) else {
            return true;
        };
        let accesses = Accesses::under(&without_allocs(stmt), self.analyzer);
        meet(
            &accesses,
            buffer,
            &[(nest.var.clone(), Relation::Different)],
        )
    }

    /// A barrier, or an error if some threads might not get here.
    fn barrier(&self) -> Result<Stmt> {
        let Some(stmt) = self.divergent else {
            return Ok(barrier());
        };
        let cause = match stmt.kind() {
            StmtKind::For(nest) => format!("the extent of loop `{}`", nest.var),
            StmtKind::If(condition, ..) | StmtKind::While(condition, _) => {
                format!("the condition `{condition}`")
            }
            _ => "a condition".into(),
        };
        Err(error!(Compile, "the threads of a block need a barrier that not all of them reach: {cause} differs between them")
            .with_help("move the condition inside the loops that are bound to threads"))
    }

    /// The reads of its bounds or condition. Any thread may make them, so they have no roles.
    fn header(&self, control: &Control) -> Vec<Touch> {
        self.touched(&control.with_bodies([]), None)
    }

    fn touches(&self, node: &Node) -> Vec<Touch> {
        match node {
            Node::Alone(stmt, roles) => self.touched(stmt, Some(roles)),
            Node::Together(_) => Vec::new(),
            Node::Bound(_, nodes) => nodes.iter().flat_map(|node| self.touches(node)).collect(),
            Node::Control(control) => {
                let inner = control
                    .bodies
                    .iter()
                    .flatten()
                    .flat_map(|node| with_stack(|| self.touches(node)));
                inner.chain(self.header(control)).collect()
            }
        }
    }

    fn touched(&self, stmt: &Stmt, roles: Option<&Vec<Role>>) -> Vec<Touch> {
        let (reads, writes) = (read(stmt), written(stmt));
        let touch = |buffer: &Buffer| Touch {
            buffer: buffer.clone(),
            is_write: writes.contains(buffer),
            roles: roles.cloned(),
        };
        self.exchanged
            .iter()
            .filter(|it| reads.contains(it) || writes.contains(it))
            .map(touch)
            .collect()
    }
}
