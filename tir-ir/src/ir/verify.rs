//! The contract of the IR. Everything after the verifier relies on it:
//!
//! - Every variable and buffer is defined before it is used, and used only within its scope.
//! - Within a function each loop, block, buffer and variable is defined once. Only the variable of
//!   a `Let` expression may be defined again, outside its own scope.
//! - Every node has the type that its operands give it, and every access has its buffer's rank.
//! - Sizes, loop variables and axes are `i32` or `i64` index variables.
//! - No statement stores to an input, or to a buffer that is matched to one.
//! - Calls agree with their callees, and a function with a result ends in a `return`.
//! - The program is within the [limits](crate::limits).
//!
//! It does not check hints, bounds or races: lowering proves or checks those.

use rustc_hash::{FxHashMap, FxHashSet};

use super::typing::{access_type, is_element, is_scalar_int, is_well_typed, points_to};
use super::*;
use crate::ext::*;
use crate::{Result, bail, ensure, limits};

/// Checks that `module` is well formed, and names the first thing that is not.
pub fn verify(module: &Module) -> Result<()> {
    let mut funcs = FxHashMap::default();
    for func in &module.funcs {
        let repeated = funcs.insert(func.name.as_str(), func).is_some();
        ensure!(
            !repeated,
            Invalid,
            "two functions are called `{}`",
            func.name
        );
    }
    for func in &module.funcs {
        let mut verifier = Verifier {
            funcs: &funcs,
            func,
            live: FxHashSet::default(),
            scope: Vec::new(),
            defined: FxHashSet::default(),
            blocks: FxHashSet::default(),
            inputs: FxHashSet::default(),
            nesting: 0,
        };
        verifier
            .func(&module.consts)
            .map_err(|error| error.context(format_args!("in `{}`", func.name)))?;
    }
    Ok(())
}

struct Verifier<'a> {
    funcs: &'a FxHashMap<&'a str, &'a PrimFunc>,
    func: &'a PrimFunc,
    /// The ids of the variables and buffers in scope, as a set and as a stack.
    live: FxHashSet<u64>,
    scope: Vec<u64>,
    defined: FxHashSet<u64>,
    blocks: FxHashSet<BlockId>,
    /// Buffers that must not be written.
    inputs: FxHashSet<u64>,
    nesting: usize,
}

impl Verifier<'_> {
    fn func(&mut self, consts: &[Var]) -> Result<()> {
        let func = self.func;
        consts
            .iter()
            .try_for_each(|constant| self.define_var(constant))?;
        func.sizes
            .iter()
            .try_for_each(|size| self.define_index(size))?;
        for param in &func.params {
            if let Param::Scalar(var) = param {
                ensure!(
                    !var.dtype().is_vector(),
                    Invalid,
                    "parameter `{var}` is a vector"
                );
                self.define_var(var)?;
            }
        }
        for param in &func.params {
            if let Param::Buffer { buffer, mutable } = param {
                let is_formula = buffer.layout_exprs().all(|extent| !extent.reads_memory());
                ensure!(
                    is_formula,
                    Invalid,
                    "the shape of parameter `{}` reads memory",
                    buffer.name
                );
                self.define_buffer(buffer)?;
                self.inputs.extend((!mutable).then(|| buffer.id()));
            }
        }
        self.nested(&func.body)?;
        if let Some(ty) = func.ret {
            self.dtype(ty.into())?;
            ensure!(is_element(ty), Invalid, "a function cannot return a {ty}");
            ensure!(
                always_returns(&func.body),
                Invalid,
                "it can end without returning its {ty}"
            );
        }
        Ok(())
    }

    fn define(&mut self, id: u64, name: &str) -> Result<()> {
        ensure!(
            self.defined.insert(id),
            Invalid,
            "`{name}` is defined twice"
        );
        self.live.insert(id);
        self.scope.push(id);
        Ok(())
    }

    fn define_var(&mut self, var: &Var) -> Result<()> {
        let dtype = var.dtype();
        let suits_kind = match var.kind() {
            VarKind::Index => matches!(dtype.scalar, Scalar::I32 | Scalar::I64),
            VarKind::Data => dtype.scalar != Scalar::Void,
            VarKind::Pointer(elem, _) => dtype == Scalar::Handle && is_element(elem),
        };
        ensure!(
            suits_kind,
            Invalid,
            "variable `{var}` cannot have type {dtype}"
        );
        self.dtype(dtype)?;
        self.define(var.id(), var.name())
    }

    fn define_index(&mut self, var: &Var) -> Result<()> {
        let is_index = var.kind() == VarKind::Index && !var.dtype().is_vector();
        ensure!(
            is_index,
            Invalid,
            "`{var}` is a size, loop variable or axis, so it must be an index variable"
        );
        self.define_var(var)
    }

    fn define_buffer(&mut self, buffer: &Buffer) -> Result<()> {
        let (name, rank) = (&buffer.name, buffer.rank());
        ensure!(
            rank <= limits::RANK,
            Limit,
            "`{name}` has {rank} dimensions; the limit is {}",
            limits::RANK
        );
        ensure!(
            is_element(buffer.elem),
            Invalid,
            "`{name}` cannot hold elements of type {}",
            buffer.elem
        );
        let strides = buffer.strides.len();
        ensure!(
            [0, rank].contains(&strides),
            Invalid,
            "`{name}` has {rank} dimensions but {strides} strides"
        );
        self.dtype(buffer.elem.into())?;
        buffer
            .layout_exprs()
            .try_for_each(|extent| self.integer(extent))?;
        self.define(buffer.id(), name)
    }

    fn use_id(&self, id: u64, name: &str) -> Result<()> {
        ensure!(
            self.live.contains(&id),
            Invalid,
            "`{name}` is used where it is not defined"
        );
        Ok(())
    }

    fn scoped(&mut self, check: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let depth = self.scope.len();
        check(self)?;
        for id in self.scope.drain(depth..) {
            self.live.remove(&id);
        }
        Ok(())
    }

    fn nested(&mut self, stmt: &Stmt) -> Result<()> {
        self.nesting += 1;
        let limit = limits::NESTING;
        ensure!(
            self.nesting <= limit,
            Limit,
            "statements are nested more deeply than the limit of {limit}"
        );
        crate::stack::with_stack(|| {
            self.scoped(|this| stmt.as_slice().iter().try_for_each(|stmt| this.stmt(stmt)))
        })?;
        self.nesting -= 1;
        Ok(())
    }

    fn stmt(&mut self, stmt: &Stmt) -> Result<()> {
        match stmt.kind() {
            StmtKind::Seq(_) => bail!(
                Invalid,
                "a sequence holds another; build it with `Stmt::seq`"
            ),
            StmtKind::Let(var, value) => {
                self.expr(value)?;
                ensure!(
                    passes_as(value, var),
                    Invalid,
                    "`{var}` is a {} but its value is a {}",
                    var.dtype(),
                    value.dtype()
                );
                self.define_var(var)
            }
            StmtKind::Alloc(buffer) => self.define_buffer(buffer),
            StmtKind::DeclBuffer(buffer, handle) => {
                self.expr(handle)?;
                ensure!(
                    points_to(handle, buffer.elem),
                    Invalid,
                    "`{}` needs a handle to {}",
                    buffer.name,
                    buffer.elem
                );
                self.define_buffer(buffer)
            }
            StmtKind::Assert(Assert { cond, values, .. }) => {
                let limit = limits::FAULT_VALUES;
                ensure!(
                    values.len() <= limit,
                    Limit,
                    "an assertion reports more values than the limit of {limit}"
                );
                values.iter().try_for_each(|value| self.integer(value))?;
                self.condition(cond)
            }
            StmtKind::Store(store) => self.store(store),
            StmtKind::RawStore(handle, index, value) => {
                self.expr(value)?;
                self.expr(&Expr::new(
                    ExprKind::RawLoad(handle.clone(), index.clone()),
                    value.dtype(),
                ))
            }
            StmtKind::For(inner) => self.scoped(|this| {
                this.range(&inner.range)?;
                this.define_index(&inner.var)?;
                this.nested(&inner.body)
            }),
            StmtKind::While(condition, body) => {
                self.condition(condition).and_then(|()| self.nested(body))
            }
            StmtKind::If(condition, then, otherwise) => {
                self.condition(condition)?;
                [then]
                    .into_iter()
                    .chain(otherwise)
                    .try_for_each(|arm| self.nested(arm))
            }
            StmtKind::Block(block) => self.scoped(|this| this.block(block)),
            StmtKind::Eval(value) => self.expr(value),
            StmtKind::Return(value) => {
                value.iter().try_for_each(|value| self.expr(value))?;
                let found = value.as_ref().map_or(Scalar::Void.into(), Expr::dtype);
                let expected = self.func.ret.unwrap_or(Scalar::Void);
                ensure!(
                    found == expected,
                    Invalid,
                    "it returns {found} where {expected} is declared"
                );
                Ok(())
            }
        }
    }

    fn store(
        &mut self,
        Store {
            buffer,
            indices,
            value,
            mask,
            ..
        }: &Store,
    ) -> Result<()> {
        let name = &buffer.name;
        self.use_id(buffer.id(), name)?;
        indices
            .iter()
            .chain(mask)
            .chain([value])
            .try_for_each(|expr| self.expr(expr))?;
        ensure!(
            !self.inputs.contains(&buffer.id()),
            Invalid,
            "it writes to `{name}`, which is an input"
        );
        let Some(expected) = access_type(buffer, indices, mask.as_ref()) else {
            bail!(
                Invalid,
                "a store to `{name}` needs {} integer indices that agree on their lanes",
                buffer.rank()
            );
        };
        ensure!(
            value.dtype() == expected,
            Invalid,
            "it stores a {} where `{name}` needs a {expected}",
            value.dtype()
        );
        Ok(())
    }

    fn block(&mut self, block: &Block) -> Result<()> {
        ensure!(
            self.blocks.insert(block.id),
            Invalid,
            "block `{}` appears twice with one identity",
            block.name
        );
        block
            .predicate
            .iter()
            .try_for_each(|predicate| self.condition(predicate))?;
        block
            .axes
            .iter()
            .try_for_each(|axis| self.integer(&axis.value))?;
        for axis in &block.axes {
            self.range(&axis.domain)?;
            self.define_index(&axis.var)?;
        }
        block
            .allocs
            .iter()
            .try_for_each(|buffer| self.define_buffer(buffer))?;
        for MatchBuffer { buffer, source } in &block.matches {
            self.matching(buffer, source)?;
            for var in buffer.layout_exprs().filter_map(Expr::as_var) {
                if !self.live.contains(&var.id()) {
                    self.define_index(var)?;
                }
            }
            self.define_buffer(buffer)?;
            if self.inputs.contains(&source.buffer.id()) {
                self.inputs.insert(buffer.id());
            }
        }
        block
            .reads
            .iter()
            .chain(&block.writes)
            .try_for_each(|region| self.region(region))?;
        block
            .init
            .iter()
            .chain([&block.body])
            .try_for_each(|stmt| self.nested(stmt))
    }

    fn matching(&mut self, buffer: &Buffer, source: &Region) -> Result<()> {
        self.region(source)?;
        let (name, other) = (&buffer.name, &source.buffer);
        let same_type = buffer.elem == other.elem || matches!(buffer.elem, Scalar::Param(..));
        ensure!(
            same_type,
            Invalid,
            "`{name}` holds {} but `{}` holds {}",
            buffer.elem,
            other.name,
            other.elem
        );
        ensure!(
            buffer.rank() <= other.rank(),
            Invalid,
            "`{name}` has more dimensions than `{}`",
            other.name
        );
        Ok(())
    }

    fn region(&mut self, Region { buffer, ranges }: &Region) -> Result<()> {
        self.use_id(buffer.id(), &buffer.name)?;
        let (name, rank) = (&buffer.name, buffer.rank());
        ensure!(
            ranges.len() == rank,
            Invalid,
            "`{name}` has {rank} dimensions but a region of it has {}",
            ranges.len()
        );
        ranges.iter().try_for_each(|range| self.range(range))
    }

    fn range(&mut self, range: &Range) -> Result<()> {
        self.integer(&range.min)
            .and_then(|()| self.integer(&range.extent))
    }

    fn integer(&mut self, expr: &Expr) -> Result<()> {
        self.expr(expr)?;
        ensure!(
            is_scalar_int(expr),
            Invalid,
            "`{expr}` is a {} where an integer is needed",
            expr.dtype()
        );
        Ok(())
    }

    fn condition(&mut self, expr: &Expr) -> Result<()> {
        self.expr(expr)?;
        ensure!(
            expr.dtype() == Scalar::Bool,
            Invalid,
            "`{expr}` is a {} where a bool is needed",
            expr.dtype()
        );
        Ok(())
    }

    fn dtype(&self, DType { scalar, lanes }: DType) -> Result<()> {
        let limit = limits::LANES;
        ensure!(
            (1..=limit).contains(&lanes),
            Limit,
            "a vector has {lanes} lanes; the limit is 1 to {limit}"
        );
        if let Scalar::Param(at, bound) = scalar {
            let declared = self
                .func
                .type_params
                .get(usize::from(at))
                .map(|param| param.bound);
            ensure!(
                declared == Some(bound),
                Invalid,
                "it uses a type parameter that it does not declare"
            );
        }
        Ok(())
    }

    fn expr(&mut self, expr: &Expr) -> Result<()> {
        let (depth, nodes) = (limits::EXPRESSION_DEPTH, limits::EXPRESSION_NODES);
        ensure!(
            expr.depth() <= depth,
            Limit,
            "an expression is deeper than the limit of {depth}"
        );
        ensure!(
            expr.nodes() <= nodes,
            Limit,
            "an expression has more nodes than the limit of {nodes}"
        );
        self.dtype(expr.dtype())?;
        expr.descend(|| self.operands(expr))?;
        if !is_well_typed(expr) {
            let operands = Vec::from_iter(expr.operands().into_iter().map(Expr::dtype));
            bail!(
                Invalid,
                "`{expr}` cannot make a {} from {operands:?}",
                expr.dtype()
            );
        }
        Ok(())
    }

    fn operands(&mut self, expr: &Expr) -> Result<()> {
        match expr.kind() {
            ExprKind::Var(var) => self.use_id(var.id(), var.name()),
            ExprKind::Let(var, value, body) => self.scoped(|this| {
                this.expr(value)?;
                this.define_var(var)?;
                this.expr(body)?;
                this.defined.remove(&var.id());
                Ok(())
            }),
            ExprKind::Call(call) => self.call(call, expr.dtype()),
            kind => {
                let mut result = Ok(());
                kind.for_each_buffer(|buffer| result = self.use_id(buffer.id(), &buffer.name));
                kind.for_each_child(|child| {
                    if result.is_ok() {
                        result = self.expr(child);
                    }
                });
                result
            }
        }
    }

    fn call(&mut self, Call { callee, args }: &Call, result: DType) -> Result<()> {
        for arg in args {
            match arg {
                Arg::Value(value) => self.expr(value)?,
                Arg::Buffer(region) => self.region(region)?,
            }
        }
        match callee {
            Callee::Func(name) => self.call_of(name, args, result),
            Callee::Builtin(builtin) => {
                let well_formed = match (builtin, &args[..]) {
                    (Builtin::Assume, [Arg::Value(value)]) => value.dtype() == Scalar::Bool,
                    (Builtin::Prefetch, [Arg::Value(value)]) => value.dtype() == Scalar::Handle,
                    (Builtin::Undef, []) => is_element(result.scalar),
                    (Builtin::Assume | Builtin::Prefetch | Builtin::Undef, _) => false,
                    (Builtin::Barrier, _) => true,
                };
                ensure!(
                    well_formed,
                    Invalid,
                    "`{builtin}` is called with the wrong arguments"
                );
                Ok(())
            }
            Callee::Compress => {
                let types = Vec::from_iter(args.iter().map(|arg| arg.as_value().map(Expr::dtype)));
                let wanted = [result, result.with_scalar(Scalar::Bool)].map(Some);
                ensure!(
                    result.is_vector() && types == wanted,
                    Invalid,
                    "`compress` takes a vector and a mask"
                );
                Ok(())
            }
            Callee::Extern(_) | Callee::Gpu(_) => Ok(()),
        }
    }

    fn call_of(&mut self, name: &str, args: &[Arg], result: DType) -> Result<()> {
        let Some(callee) = self.funcs.get(name) else {
            bail!(Invalid, "it calls `{name}`, which is not in the module");
        };
        let (expected, given) = (callee.params.len(), args.len());
        ensure!(
            expected == given,
            Invalid,
            "`{name}` takes {expected} arguments but is given {given}"
        );
        let returned = callee.ret.unwrap_or(Scalar::Void);
        let agrees =
            result == returned || result == Scalar::Void || matches!(returned, Scalar::Param(..));
        ensure!(agrees, Invalid, "`{name}` returns {returned}, not {result}");
        for (param, arg) in callee.params.iter().zip(args) {
            match (param, arg) {
                (Param::Scalar(var), Arg::Value(value))
                    if passes_as(value, var) || matches!(var.dtype().scalar, Scalar::Param(..)) => {
                }
                (Param::Buffer { buffer, mutable }, Arg::Buffer(region)) => {
                    self.matching(buffer, region)?;
                    let writes_input = *mutable && self.inputs.contains(&region.buffer.id());
                    ensure!(
                        !writes_input,
                        Invalid,
                        "`{name}` writes to `{}`, which is an input",
                        region.buffer.name
                    );
                }
                _ => bail!(
                    Invalid,
                    "argument `{}` of `{name}` has the wrong type",
                    param.name()
                ),
            }
        }
        Ok(())
    }
}

/// Whether `var` can take `value`. Index arithmetic is exact, so its type does not matter.
fn passes_as(value: &Expr, var: &Var) -> bool {
    match var.kind() {
        VarKind::Pointer(elem, _) => points_to(value, elem),
        VarKind::Index if value.is_index() => value.lanes() == var.dtype().lanes,
        _ => value.dtype() == var.dtype(),
    }
}

fn always_returns(stmt: &Stmt) -> bool {
    crate::stack::with_stack(|| match stmt.kind() {
        StmtKind::Return(_) => true,
        StmtKind::Seq(stmts) => stmts.iter().any(always_returns),
        StmtKind::If(_, then, Some(otherwise)) => always_returns(then) && always_returns(otherwise),
        StmtKind::While(condition, _) => condition.as_bool() == Some(true),
        StmtKind::Block(block) => block.predicate.is_none() && always_returns(&block.body),
        _ => false,
    })
}
