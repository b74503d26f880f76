//! One recorded call of a primitive.

use std::fmt;
use std::sync::Arc;

use crate::schedule::declare::{Form, Parameter, Primitive, Role};
use crate::schedule::{Operand, primitives};
use crate::{Result, ensure, error};

/// Which primitive an [`Instruction`] calls.
#[derive(Clone, Copy)]
pub struct InstructionKind(&'static Primitive);

impl InstructionKind {
    /// The kind with this name, which is TVM's: `Split`, `GetSBlock`.
    pub fn get(name: &str) -> Result<Self> {
        // Traces from older versions of TVM use the shorter name.
        let current = if name == "GetBlock" {
            "GetSBlock"
        } else {
            name
        };
        let found = Self::all().find(|kind| kind.name() == current);
        found.ok_or_else(|| error!(Syntax, "there is no instruction `{name}`"))
    }

    /// Every kind.
    pub fn all() -> impl Iterator<Item = Self> {
        primitives::ALL.iter().copied().map(Self)
    }

    /// Its name in JSON.
    pub fn name(self) -> &'static str {
        self.0.kind
    }

    /// Whether it only looks up or samples, and leaves the program alone.
    pub fn is_pure(self) -> bool {
        self.0.is_query
    }

    pub(super) fn parameters(self) -> &'static [Parameter] {
        self.0.parameters
    }
}

impl PartialEq for InstructionKind {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for InstructionKind {}

impl fmt::Debug for InstructionKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A call of a primitive, with its operands and the handles that it gave.
///
/// ```
/// # use tir_core as tir;
/// use tir::schedule::{BlockRef, Instruction, InstructionKind, Operand};
///
/// let attrs = vec![Operand::Str("c".into()), Operand::Str("main".into())];
/// let outputs = vec![Operand::Block(BlockRef::fresh())];
/// let look_up = Instruction::new(InstructionKind::get("GetSBlock")?, vec![], attrs, outputs)?;
/// assert!(look_up.kind().is_pure());
/// # Ok::<(), tir::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
pub struct Instruction(Arc<Call>);

#[derive(Clone, Debug, PartialEq)]
struct Call {
    kind: InstructionKind,
    /// One for each parameter of the primitive.
    arguments: Vec<Operand>,
    function: Option<String>,
    outputs: Vec<Operand>,
}

impl Instruction {
    /// An instruction from the three lists of TVM's JSON. It has no decision yet.
    pub fn new(
        kind: InstructionKind,
        inputs: Vec<Operand>,
        mut attrs: Vec<Operand>,
        outputs: Vec<Operand>,
    ) -> Result<Self> {
        let (primitive, name) = (kind.0, kind.name());
        let function = match attrs.pop_if(|_| primitive.names_function) {
            Some(Operand::Str(function)) => Some(function),
            None if !primitive.names_function => None,
            _ => {
                return Err(error!(
                    Syntax,
                    "the last attribute of `{name}` must name a function"
                ));
            }
        };
        let (mut inputs, mut attrs) = (inputs.into_iter(), attrs.into_iter());
        let mut arguments = Vec::new();
        for parameter in primitive.parameters {
            let argument = match parameter.role {
                Role::Input => take(&mut inputs, parameter.form),
                Role::Attr => take(&mut attrs, parameter.form),
                Role::Decision => Some(Operand::None),
            };
            // Older versions of TVM record fewer options.
            let argument = argument.or_else(|| parameter.default.map(|default| default()));
            let missing = || error!(Syntax, "`{name}` lacks its `{}`", parameter.name());
            arguments.push(argument.ok_or_else(missing)?);
        }
        ensure!(inputs.len() == 0, Syntax, "`{name}` has too many inputs");
        ensure!(attrs.len() == 0, Syntax, "`{name}` has too many attributes");
        let is_output = |output: &Operand| output.handle().is_some() || *output == Operand::None;
        ensure!(
            outputs.iter().all(is_output),
            Syntax,
            "the outputs of `{name}` must be handles"
        );
        Ok(Self::of(primitive, arguments, function, outputs))
    }

    pub(in crate::schedule) fn of(
        primitive: &'static Primitive,
        arguments: Vec<Operand>,
        function: Option<String>,
        outputs: Vec<Operand>,
    ) -> Self {
        Self(Arc::new(Call {
            kind: InstructionKind(primitive),
            arguments,
            function,
            outputs,
        }))
    }

    /// Which primitive it calls.
    pub fn kind(&self) -> InstructionKind {
        self.0.kind
    }

    /// The operands that may be handles.
    pub fn inputs(&self) -> Vec<Operand> {
        self.with_role(Role::Input).cloned().collect()
    }

    /// The operands that are always constants.
    pub fn attrs(&self) -> Vec<Operand> {
        let function = self.0.function.clone().map(Operand::Str);
        self.with_role(Role::Attr)
            .cloned()
            .chain(function)
            .collect()
    }

    /// The handles that it gave.
    pub fn outputs(&self) -> &[Operand] {
        &self.0.outputs
    }

    /// What a sampling instruction chose. Without a decision, it samples again when it is applied.
    pub fn decision(&self) -> Option<&Operand> {
        self.with_role(Role::Decision)
            .find(|decision| **decision != Operand::None)
    }

    /// The same instruction with another decision, or with none for [`Operand::None`].
    pub fn with_decision(&self, decision: Operand) -> Result<Self> {
        let name = self.kind().name();
        let position = self.decision_position();
        let position = position.ok_or_else(|| error!(Syntax, "`{name}` makes no decision"))?;
        let mut call = Call::clone(&self.0);
        call.arguments[position] = decision;
        Ok(Self(Arc::new(call)))
    }

    pub(super) fn decision_position(&self) -> Option<usize> {
        let mut parameters = self.primitive().parameters.iter();
        parameters.position(|parameter| parameter.role == Role::Decision)
    }

    pub(super) fn primitive(&self) -> &'static Primitive {
        self.0.kind.0
    }

    pub(super) fn function(&self) -> Option<&str> {
        self.0.function.as_deref()
    }

    pub(super) fn arguments(&self) -> impl Iterator<Item = (&'static Parameter, &Operand)> {
        self.primitive().parameters.iter().zip(&self.0.arguments)
    }

    fn with_role(&self, role: Role) -> impl Iterator<Item = &Operand> {
        let chosen = self
            .arguments()
            .filter(move |(parameter, _)| parameter.role == role);
        chosen.flat_map(|(parameter, argument)| match parameter.form.width() {
            Some(1) => std::slice::from_ref(argument),
            _ => argument.items(),
        })
    }
}

/// Takes one argument off the front of a list of TVM's JSON.
fn take(operands: &mut impl Iterator<Item = Operand>, form: Form) -> Option<Operand> {
    match form.width() {
        None => Some(Operand::List(operands.collect())),
        Some(1) => Some(match operands.next()? {
            Operand::Int(flag @ (0 | 1)) if form == Form::Flag => Operand::Bool(flag == 1),
            operand => operand,
        }),
        Some(width) => {
            let items: Option<_> = (0..width).map(|_| operands.next()).collect();
            items.map(Operand::List)
        }
    }
}
