//! The one declaration of a primitive, from which its method, its trace and their texts follow.

use super::Operand;
use super::handle::Referent;
use super::step::Step;
use crate::Result;

/// Everything that the schedule and the trace know about a primitive.
pub(super) struct Primitive {
    /// TVM's name for the instruction.
    pub(super) kind: &'static str,
    pub(super) method: &'static str,
    /// The method that also takes the parameters with defaults.
    pub(super) full_method: &'static str,
    pub(super) python_method: &'static str,
    /// What it tries, for refusals. Each `{}` is the next loop or block among the arguments.
    pub(super) attempt: Option<&'static str>,
    pub(super) parameters: &'static [Parameter],
    /// Whether it leaves the program alone.
    pub(super) is_query: bool,
    /// Whether it returns a list, even of one.
    pub(super) returns_many: bool,
    /// Whether a last attribute names the function, as no handle does.
    pub(super) names_function: bool,
    pub(super) run: Run,
}

type Run = fn(&mut Step, &[Operand]) -> Result<Vec<Referent>>;

impl Primitive {
    pub(super) const fn new(
        kind: &'static str,
        [method, full_method]: [&'static str; 2],
        parameters: &'static [Parameter],
        run: Run,
    ) -> Self {
        Self {
            kind,
            method,
            full_method,
            python_method: method,
            attempt: None,
            parameters,
            is_query: false,
            returns_many: false,
            names_function: false,
            run,
        }
    }

    pub(super) const fn query(mut self) -> Self {
        self.is_query = true;
        self
    }

    pub(super) const fn many(mut self) -> Self {
        self.returns_many = true;
        self
    }

    pub(super) const fn names_function(mut self) -> Self {
        self.names_function = true;
        self
    }

    pub(super) const fn python(mut self, method: &'static str) -> Self {
        self.python_method = method;
        self
    }

    pub(super) const fn attempt(mut self, attempt: &'static str) -> Self {
        self.attempt = Some(attempt);
        self
    }
}

pub(super) struct Parameter {
    name: &'static str,
    pub(super) role: Role,
    pub(super) form: Form,
    pub(super) default: Option<fn() -> Operand>,
}

impl Parameter {
    const fn new(name: &'static str, role: Role, form: Form) -> Self {
        Self {
            name,
            role,
            form,
            default: None,
        }
    }

    pub(super) const fn input(name: &'static str, form: Form) -> Self {
        Self::new(name, Role::Input, form)
    }

    pub(super) const fn attr(name: &'static str, form: Form) -> Self {
        Self::new(name, Role::Attr, form)
    }

    pub(super) const fn decision(name: &'static str, form: Form) -> Self {
        Self::new(name, Role::Decision, form)
    }

    pub(super) const fn or(mut self, default: fn() -> Operand) -> Self {
        self.default = Some(default);
        self
    }

    pub(super) fn name(&self) -> &'static str {
        self.name.trim_start_matches("r#")
    }
}

/// Which part of TVM's JSON holds an argument.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Input,
    Attr,
    Decision,
}

/// How an argument is laid out in JSON, and written in Python and in Rust.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// A number, a text or a list of them.
    Plain,
    /// A `bool`, which JSON may hold as 0 or 1.
    Flag,
    /// A loop, a block or a list of blocks. Names of blocks are looked up.
    Target,
    /// A target that Python passes with no keyword.
    Positional,
    /// Loops that take up the rest of the inputs, and that Python passes one by one.
    Loops,
    /// Blocks that Python leaves out if there are none.
    Consumers,
    /// Factors that take up the rest of the inputs.
    Factors,
    /// A [`BufferIndex`](super::BufferIndex), as its position and then 0 for a read or 1 for a write.
    Buffer,
    /// Like `Buffer`, but Python passes the two apart.
    IndexAndKind,
    /// An index map.
    Map,
    /// An index map whose results are the start and the end of each range in turn.
    Ranges,
    /// An index map with one result, or nothing.
    PadValue,
    /// The value of an annotation.
    Annotation,
    /// Names with their values.
    Pairs,
}

impl Form {
    /// How many entries of the JSON list it fills. `None` is all that are left.
    pub(super) fn width(self) -> Option<usize> {
        match self {
            Self::Loops | Self::Factors => None,
            Self::Buffer | Self::IndexAndKind => Some(2),
            _ => Some(1),
        }
    }

    pub(super) fn holds_targets(self) -> bool {
        matches!(
            self,
            Self::Target | Self::Positional | Self::Loops | Self::Consumers
        )
    }

    pub(super) fn holds_index_map(self) -> bool {
        matches!(self, Self::Map | Self::Ranges | Self::PadValue)
    }
}

/// Declares a primitive: its method, optionally a second one that takes the defaults too, and the
/// static that ties them to TVM's name and to the function that does the work.
///
/// Parameters have TVM's names and order. That function takes a [`Step`], then each argument as
/// any type that is [`Decode`](super::decode::Decode), and returns an
/// [`Outcome`](super::decode::Outcome).
macro_rules! primitive {
    (
        $(#[$doc:meta])*
        pub fn $method:ident $(<$generic:tt $(: $bound:path)?>)? (
            $($param:ident: $ty:ty => $role:ident($form:ident)),* $(,)?
        ) $(-> $ret:ty)?;
        static $name:ident = ($kind:literal, $run:path) $(.$flag:ident $flag_args:tt)*;
    ) => {
        primitive!(@method [$(#[$doc])*] $method [$($generic $(: $bound)?)?]
            [$($param: $ty),*] [$($ret)?] $name [$($param),*]);
        primitive!(@static $name $kind $run [$method $method] [$(.$flag $flag_args)*]
            $(($param $role $form))*);
    };
    (
        $(#[$doc:meta])*
        pub fn $method:ident $(<$generic:tt $(: $bound:path)?>)? (
            $($param:ident: $ty:ty => $role:ident($form:ident)),* $(,)?
        ) $(-> $ret:ty)?;
        $(#[$full_doc:meta])*
        pub fn $full:ident(.., $(
            $option:ident: $option_ty:ty = $default:expr => $option_role:ident($option_form:ident)
        ),+ $(,)?);
        static $name:ident = ($kind:literal, $run:path) $(.$flag:ident $flag_args:tt)*;
    ) => {
        primitive!(@method [$(#[$doc])*] $method [$($generic $(: $bound)?)?]
            [$($param: $ty),*] [$($ret)?] $name [$($param,)* $($default),+]);
        primitive!(@method [$(#[$full_doc])*] $full [$($generic $(: $bound)?)?]
            [$($param: $ty,)* $($option: $option_ty),+] [$($ret)?] $name [$($param,)* $($option),+]);
        primitive!(@static $name $kind $run [$method $full] [$(.$flag $flag_args)*]
            $(($param $role $form))* $(($option $option_role $option_form $default))+);
    };
    (@method $docs:tt $method:ident $generics:tt $params:tt [] $($rest:tt)+) => {
        primitive!(@method $docs $method $generics $params [()] $($rest)+);
    };
    (
        @method [$($docs:tt)*] $method:ident [$($generics:tt)*] [$($params:tt)*] [$ret:ty]
        $name:ident [$($argument:expr),*]
    ) => {
        impl $crate::schedule::Schedule {
            $($docs)*
            pub fn $method<$($generics)*>(&mut self, $($params)*) -> $crate::Result<$ret> {
                self.call(&$name, vec![$($crate::schedule::arguments::Encode::encode(&$argument)),*])
            }
        }
    };
    (
        @static $name:ident $kind:literal $run:path [$($method:ident)+] [$($flags:tt)*]
        $(($param:ident $role:ident $form:ident $($default:expr)?))*
    ) => {
        pub(in $crate::schedule) static $name: $crate::schedule::declare::Primitive = {
            use $crate::schedule::{declare, decode};
            const PARAMETERS: &[declare::Parameter] = &[$(
                declare::Parameter::$role(stringify!($param), declare::Form::$form)
                    $(.or(|| $crate::schedule::arguments::Encode::encode(&$default)))?
            ),*];
            declare::Primitive::new($kind, [$(stringify!($method)),+], PARAMETERS, |step, given| {
                let [$($param),*] = given else {
                    $crate::bail!(Schedule, "it takes {} arguments", PARAMETERS.len());
                };
                $(let $param = step.decode(stringify!($param), $param)?;)*
                $run(step, $($param),*).map(decode::Outcome::referents)
            })
            $($flags)*
        };
    };
}
pub(super) use primitive;
