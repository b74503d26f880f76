//! Emits Cranelift's IR: control flow, failures and calls.

use std::mem::offset_of;

use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    self, BlockArg, InstBuilder, MemFlagsData, StackSlotData, StackSlotKind, types,
};
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
use cranelift_module::{FuncId, Module};
use tir_core::stack::with_stack;

use super::values::machine_type;
use super::{native, signature};
use crate::abi::{self, Context};
use crate::cpu::library;
use crate::cpu::ssa::{Branch, Call, Function, LEFT, Loop, Node, Op, Region, Repeat, Value};

/// `ids` has every function that it calls, and `too_deep` is the site for running out of call depth.
pub(in crate::cpu) fn emit(
    function: &Function,
    kind: Call,
    module: &mut dyn Module,
    ids: &[FuncId],
    too_deep: u32,
) -> ir::Function {
    let mut output =
        ir::Function::with_name_signature(Default::default(), signature(module.isa(), kind));
    let mut context = FunctionBuilderContext::new();
    let mut out = FunctionBuilder::new(&mut output, &mut context);
    let entry = out.create_block();
    out.append_block_params_for_function_params(entry);
    out.switch_to_block(entry);
    let parameters = out.block_params(entry).to_vec();
    let values = vec![None; function.value_count()];
    let mut emitter = Emitter {
        function,
        kind,
        out,
        module,
        ids,
        too_deep,
        parameters,
        values,
        frame: None,
    };
    emitter.nodes(&function.body.nodes);
    emitter.leave(0);
    emitter.out.seal_all_blocks();
    emitter.out.finalize(emitter.module.target_config());
    output
}

pub(super) struct Emitter<'a> {
    pub function: &'a Function,
    kind: Call,
    pub out: FunctionBuilder<'a>,
    module: &'a mut dyn Module,
    ids: &'a [FuncId],
    too_deep: u32,
    parameters: Vec<ir::Value>,
    values: Vec<Option<ir::Value>>,
    frame: Option<ir::StackSlot>,
}

impl Emitter<'_> {
    pub fn get(&mut self, value: Value) -> ir::Value {
        self.values[value.index()].unwrap_or_else(|| self.constant(value))
    }

    fn block_args(&mut self, values: &[Value]) -> Vec<BlockArg> {
        values.iter().map(|&value| self.get(value).into()).collect()
    }

    /// A block whose parameters are `values`.
    fn block_with(&mut self, values: &[Value]) -> ir::Block {
        let block = self.out.create_block();
        for &value in values {
            self.values[value.index()] = Some(
                self.out
                    .append_block_param(block, machine_type(self.function[value].ty)),
            );
        }
        block
    }

    fn nodes(&mut self, nodes: &[Node]) {
        for node in nodes {
            match node {
                Node::Inst(value) => self.values[value.index()] = self.inst(*value),
                Node::Loop(inner) => with_stack(|| self.repeat(inner)),
                Node::Branch(inner) => with_stack(|| self.branch(inner)),
            }
        }
    }

    /// Emits an inner region, and gives back its scratch. That of the function goes when it returns.
    fn region(&mut self, region: &Region) -> Vec<BlockArg> {
        self.nodes(&region.nodes);
        for &value in region.nodes.iter().rev().flat_map(Node::results) {
            if matches!(self.function[value].op, Op::Allocate(_)) {
                let start = self.get(value);
                self.call_address(abi::release as *const u8, &[start], None);
            }
        }
        self.block_args(&region.yields)
    }

    fn branch(&mut self, source: &Branch) {
        let (condition, targets) = (
            self.get(source.condition),
            [(); 2].map(|()| self.out.create_block()),
        );
        let join = self.block_with(&source.results);
        self.out
            .ins()
            .brif(condition, targets[0], &[], targets[1], &[]);
        for (arm, target) in source.arms.iter().zip(targets) {
            self.out.switch_to_block(target);
            let yields = self.region(arm);
            self.out.ins().jump(join, &yields);
        }
        self.out.switch_to_block(join);
    }

    fn repeat(&mut self, source: &Loop) {
        let (mut inits, header) = (
            self.block_args(&source.inits),
            self.block_with(&source.params),
        );
        let left = matches!(source.repeat, Repeat::Times(_)).then(|| {
            inits.push(self.get(source.repeat.value()).into());
            self.out.append_block_param(header, types::I64)
        });
        self.out.ins().jump(header, &inits);
        self.out.switch_to_block(header);
        let mut yields = self.region(&source.body);
        for (result, last) in source.results.iter().zip(&yields) {
            self.values[result.index()] = last.as_value();
        }
        let again = match left {
            Some(left) => self.out.ins().iadd_imm_s(left, -1),
            None => self.get(source.repeat.value()),
        };
        yields.extend(left.map(|_| BlockArg::from(again)));
        let done = self.out.create_block();
        self.out.ins().brif(again, header, &yields, done, &[]);
        self.out.switch_to_block(done);
    }

    fn inst(&mut self, value: Value) -> Option<ir::Value> {
        let inst = &self.function[value];
        match inst.op {
            Op::Parameter(nth) => return Some(self.parameters[usize::from(nth)]),
            Op::Frame(bytes) => return Some(self.frame(bytes)),
            Op::Allocate(_) => {
                let bytes = self.get(inst.args[0]);
                return self.call_address(abi::acquire as *const u8, &[bytes], Some(types::I64));
            }
            Op::Store(access) => self.store(inst, access),
            Op::Check(site) => {
                let holds = self.get(inst.args[0]);
                self.fail_if(holds, false, |this| {
                    for (&value, offset) in inst.args[1..]
                        .iter()
                        .zip((offset_of!(Context, values) as i32..).step_by(8))
                    {
                        let value = this.get(value);
                        this.out.ins().store(
                            MemFlagsData::trusted(),
                            value,
                            this.parameters[1],
                            offset,
                        );
                    }
                    this.leave(site);
                });
            }
            Op::Leave => {
                self.leave(if self.kind == Call::Nest { LEFT } else { 0 });
                let unreachable = self.out.create_block();
                self.out.switch_to_block(unreachable);
            }
            Op::Call(kind, id) => {
                let args: Vec<_> = inst.args.iter().map(|&arg| self.get(arg)).collect();
                let status = self.call(kind, self.ids[id.0], &args)?;
                self.fail_if(status, true, |this| {
                    let success = this.out.ins().iconst(types::I32, 0);
                    let left = this.out.ins().iconst(types::I32, i64::from(LEFT));
                    let has_left = this.out.ins().icmp(IntCC::Equal, status, left);
                    let status = this.out.ins().select(has_left, success, status);
                    this.out.ins().return_(&[status]);
                });
            }
            _ => return Some(self.compute(inst)),
        }
        None
    }

    fn leave(&mut self, status: u32) {
        let status = self.out.ins().iconst(types::I32, i64::from(status));
        self.out.ins().return_(&[status]);
    }

    /// Goes on unless `condition` is as `when` says, and then does `fail`, which returns.
    fn fail_if(&mut self, condition: ir::Value, when: bool, fail: impl FnOnce(&mut Self)) {
        let [failed, passed] = [(); 2].map(|()| self.out.create_block());
        let [if_true, if_false] = if when {
            [failed, passed]
        } else {
            [passed, failed]
        };
        self.out.ins().brif(condition, if_true, &[], if_false, &[]);
        self.out.set_cold_block(failed);
        self.out.switch_to_block(failed);
        fail(self);
        self.out.switch_to_block(passed);
    }

    fn frame(&mut self, bytes: u32) -> ir::Value {
        let empty = StackSlotData::new(StackSlotKind::ExplicitSlot, 0, 4);
        let slot = *self
            .frame
            .get_or_insert_with(|| self.out.create_sized_stack_slot(empty));
        let size = &mut self.out.func.sized_stack_slots[slot].size;
        *size = bytes.max(*size);
        self.out.ins().stack_addr(types::I64, slot, 0)
    }

    /// Returns the status.
    fn call(&mut self, kind: Call, id: FuncId, args: &[ir::Value]) -> Option<ir::Value> {
        let callee = self.module.declare_func_in_func(id, self.out.func);
        // The functions of one kernel may be mapped further apart than a relative call reaches.
        self.out.func.dfg.ext_funcs[callee].colocated = false;
        let context = self.parameters[1];
        if kind == Call::Nest {
            let call = self.out.ins().call(callee, &[args[0], context]);
            return self.out.inst_results(call).first().copied();
        }
        let address = self.out.ins().func_addr(types::I64, callee);
        let (service, last) = match kind {
            Call::Parallel => (abi::parallel_for as *const u8, args[1]),
            _ => (
                library::call as *const u8,
                self.out.ins().iconst(types::I64, i64::from(self.too_deep)),
            ),
        };
        self.call_address(
            service,
            &[context, address, args[0], last],
            Some(types::I32),
        )
    }

    /// Calls an `extern "C"` function of this process.
    pub fn call_address(
        &mut self,
        address: *const u8,
        args: &[ir::Value],
        result: Option<ir::Type>,
    ) -> Option<ir::Value> {
        let params: Vec<_> = args
            .iter()
            .map(|&arg| self.out.func.dfg.value_type(arg))
            .collect();
        let signature = self
            .out
            .import_signature(native(self.module.isa(), &params, result));
        let address = self
            .out
            .ins()
            .iconst(types::I64, address.expose_provenance() as i64);
        let call = self.out.ins().call_indirect(signature, address, args);
        self.out.inst_results(call).first().copied()
    }
}
