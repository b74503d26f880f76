//! Which threads run each statement.
//!
//! ```text
//! for i in 0..32 on threadIdx.x { a[i] = 0; }        if tx < 32 { a[tx] = 0; }
//! b[0] = 1;                                     =>   if tx < 1 { b[0] = 1; }
//! for j in 0..64 on threadIdx.x { c[j] = 2; }        c[tx] = 2;
//! ```
//!
//! All the loops on one axis become one variable. Along each axis a statement is then run by the
//! thread whose iteration it is, by the first thread alone, or by every thread for its own copy.
//!
//! Guards go around the statements of a bound loop and not around all of it, so that every thread can
//! reach a barrier between them.

use super::reduce::accumulators;
use super::threads::{Axis, Threads};
use super::tree::*;
use super::variance::{Loops, Variance};
use crate::arith::Analyzer;
use crate::ext::*;
use crate::ir::*;
use crate::stack::with_stack;
use crate::{Result, error};

/// Who runs a statement, along one axis.
#[derive(Clone, PartialEq)]
pub(super) enum Role {
    /// The thread whose iteration of this loop it is.
    Own(Var),
    /// The thread at position 0, so that it happens once.
    First,
    /// Every thread.
    All,
}

/// A kernel, divided where the threads may have to wait for one another.
pub(super) enum Node {
    /// Code in which each thread works alone, with its role along each axis.
    Alone(Stmt, Vec<Role>),
    /// A barrier or a reduction, which every thread of a block must reach.
    Together(Stmt),
    /// What was a bound loop.
    Bound(Var, Vec<Node>),
    /// A loop or a condition.
    Control(Control),
}

pub(super) struct Control {
    /// The statement, whose bodies are to be replaced.
    pub stmt: Stmt,
    pub guards: Vec<Expr>,
    /// Whether the threads of a block may take different paths through it.
    pub diverges: bool,
    pub bodies: Vec<Vec<Node>>,
}

impl Control {
    pub fn with_bodies(&self, bodies: impl IntoIterator<Item = Stmt>) -> Stmt {
        let mut bodies = bodies.into_iter();
        let stmt = self
            .stmt
            .map_children(|_| bodies.next().unwrap_or_else(Stmt::empty));
        guarded(self.guards.clone(), stmt)
    }
}

/// The code of a thread, without the barriers that it lacks.
pub(super) fn unsynchronized(nodes: &[Node]) -> Stmt {
    Stmt::seq(nodes.iter().map(|node| match node {
        Node::Alone(stmt, _) | Node::Together(stmt) => stmt.clone(),
        Node::Bound(_, nodes) => unsynchronized(nodes),
        Node::Control(control) => {
            control.with_bodies(control.bodies.iter().map(|it| unsynchronized(it)))
        }
    }))
}

/// The buffers whose elements are spread over the registers of the threads along an axis.
pub(super) fn distributed(kernel: &Stmt) -> Vec<(Buffer, ThreadAxis)> {
    let mut found = accumulators(kernel);
    kernel.visit(|stmt| {
        if let Some((GpuOp::Mma | GpuOp::GroupMma, args)) = gpu_op(stmt) {
            let fragments = buffers_of(args).filter(|buffer| !is_shared(buffer));
            found.extend(fragments.map(|buffer| (buffer.clone(), ThreadAxis::Thread(Dim::X))));
        }
    });
    found
}

/// Whether there is a copy of a kernel's own `buffer` at each position along `axis`.
pub(super) fn is_copied_along(buffer: &Buffer, axis: ThreadAxis) -> bool {
    !is_shared(buffer) || matches!(axis, ThreadAxis::Block(_))
}

pub(super) struct Spreader<'a> {
    threads: &'a Threads,
    analyzer: &'a Analyzer,
    pub variance: Variance,
    pub distributed: Vec<(Buffer, ThreadAxis)>,
    /// The bound loops around the current statement.
    around: Vec<Loop>,
}

impl<'a> Spreader<'a> {
    pub fn new(threads: &'a Threads, kernel: &Stmt, analyzer: &'a Analyzer) -> Self {
        let (variance, distributed) = (Variance::of(kernel), distributed(kernel));
        Self {
            threads,
            analyzer,
            variance,
            distributed,
            around: Vec::new(),
        }
    }

    pub fn nodes(&mut self, body: &Stmt) -> Result<Vec<Node>> {
        if body.as_slice().len() > 1
            && let Some(roles) = self.common_roles(body)?
        {
            return Ok(vec![Node::Alone(
                guarded(self.guards(&roles), body.clone()),
                roles,
            )]);
        }
        body.as_slice()
            .iter()
            .map(|stmt| with_stack(|| self.node(stmt)))
            .collect()
    }

    fn node(&mut self, stmt: &Stmt) -> Result<Node> {
        if is_together(stmt) {
            return Ok(Node::Together(stmt.clone()));
        }
        if let Some(nest) = stmt.as_loop().filter(|nest| bound_axis(nest).is_some()) {
            self.around.push(nest.clone());
            let nodes = self.nodes(&nest.body)?;
            self.around.pop();
            return Ok(Node::Bound(nest.var.clone(), nodes));
        }
        if let Some(roles) = self.common_roles(stmt)? {
            return Ok(Node::Alone(
                guarded(self.guards(&roles), stmt.clone()),
                roles,
            ));
        }
        let varies = self.variance.of_header(stmt);
        let roles = self
            .threads
            .axes
            .iter()
            .map(|axis| self.role(axis.kind, &varies, Role::All));
        let roles = roles.collect::<Result<Vec<_>>>()?;
        let guards = self.guards(&roles);
        let mut bodies = Vec::new();
        stmt.for_each_child(|body| bodies.push(body));
        let code = match stmt.kind() {
            // The name must stay in scope, but its value may be invalid for threads outside the loop.
            StmtKind::Let(var, value) if !guards.is_empty() => Stmt::bind(
                var.clone(),
                Expr::if_else(Expr::all(guards), value.clone(), value.like(0)),
            ),
            StmtKind::Let(..) | StmtKind::Alloc(_) => stmt.clone(),
            _ if bodies.is_empty() => guarded(guards, stmt.clone()),
            _ => {
                let is_thread =
                    |nest: &&Loop| matches!(nest.kind, LoopKind::Bound(ThreadAxis::Thread(_)));
                let diverges = self
                    .around
                    .iter()
                    .filter(is_thread)
                    .any(|nest| varies.contains(&nest.var));
                let bodies = bodies
                    .into_iter()
                    .map(|body| self.nodes(body))
                    .collect::<Result<_>>()?;
                return Ok(Node::Control(Control {
                    stmt: stmt.clone(),
                    guards,
                    diverges,
                    bodies,
                }));
            }
        };
        Ok(Node::Alone(code, roles))
    }

    /// The roles that all the writes in `stmt` have, if they agree and it holds no more bound loops.
    fn common_roles(&self, stmt: &Stmt) -> Result<Option<Vec<Role>>> {
        if any_loop(stmt, |_| true) || stmt.any(is_together) {
            return Ok(None);
        }
        let roles = written(stmt)
            .into_iter()
            .map(|buffer| self.writers(&buffer));
        let mut roles = roles.collect::<Result<Vec<_>>>()?;
        roles.dedup();
        let Ok([roles]) = <[_; 1]>::try_from(roles) else {
            return Ok(None);
        };
        // A check may depend on an iteration although no write does.
        let owns = |var: &Var| roles.contains(&Role::Own(var.clone()));
        let is_around = |var: &Var| self.around.iter().any(|nest| nest.var == *var);
        let strays = |it: &Stmt| {
            self.variance
                .of_header(it)
                .iter()
                .any(|var| is_around(var) && !owns(var))
        };
        Ok((!stmt.any(strays)).then_some(roles))
    }

    /// Who writes `buffer` here.
    fn writers(&self, buffer: &Buffer) -> Result<Vec<Role>> {
        let temporary = self.variance.temporary(buffer);
        // A loop divides the writes unless each of its iterations allocates the buffer and fills it
        // alike.
        let divides = |var: &Var| {
            temporary.is_none_or(|it| !it.around.contains(var) || it.varies.contains(var))
        };
        let varies = Loops::from_iter(
            self.around
                .iter()
                .map(|nest| nest.var.clone())
                .filter(divides),
        );
        let role = |axis: &Axis| {
            let is_distributed = self.distributed.contains(&(buffer.clone(), axis.kind));
            let is_whole =
                temporary.is_some_and(|it| is_distributed || !it.divided.contains(&axis.kind));
            let everyone = is_whole && is_copied_along(buffer, axis.kind);
            self.role(
                axis.kind,
                &varies,
                if everyone { Role::All } else { Role::First },
            )
        };
        self.threads.axes.iter().map(role).collect()
    }

    /// The role along `axis` of a statement that depends on the loops `varies`.
    fn role(&self, axis: ThreadAxis, varies: &Loops, otherwise: Role) -> Result<Role> {
        let mut loops = self
            .around
            .iter()
            .rev()
            .filter(|nest| bound_axis(nest) == Some(axis));
        let Some(inner) = loops.next() else {
            return Ok(otherwise);
        };
        // A thread has one position along the axis, which cannot stand for two loops' variables.
        if let Some(outer) = loops.find(|nest| varies.contains(&nest.var)) {
            let (inner, outer, axis) = (&inner.var, &outer.var, axis.name());
            return Err(error!(Compile, "cannot bind loop `{inner}` to `{axis}`: it depends on loop `{outer}`, which is bound to it too")
                .with_help("only a copy to shared memory that is the same for every thread may bind an axis again"));
        }
        Ok(if varies.contains(&inner.var) {
            Role::Own(inner.var.clone())
        } else {
            otherwise
        })
    }

    /// The conditions that pick the threads with these roles.
    fn guards(&self, roles: &[Role]) -> Vec<Expr> {
        let guard = |(axis, role): (&Axis, &Role)| {
            let limit = match role {
                Role::Own(var) => axis
                    .loops
                    .iter()
                    .find(|nest| nest.var == *var)?
                    .range
                    .extent
                    .clone(),
                Role::First => 1i64.into(),
                Role::All => return None,
            };
            (!self.analyzer.can_prove_le(&axis.extent, &limit)).then(|| axis.var.expr().lt(limit))
        };
        self.threads
            .axes
            .iter()
            .zip(roles)
            .filter_map(guard)
            .collect()
    }
}

fn is_together(stmt: &Stmt) -> bool {
    stmt.calls(Builtin::Barrier) || matches!(gpu_op(stmt), Some((GpuOp::AllReduce, _)))
}
