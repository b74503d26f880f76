//! Helpers that a call in the IR cannot express, which are expanded in place.
//!
//! ```text
//! fn both(x: f32, f: impl Fn(f32) -> f32) -> (f32, f32) { (f(x), f(-x)) }
//! let (a, b) = both(v[0], |t| t * k);   =>   let x = v[0]; let (a, b) = (x * k, -x * k);
//! ```
//!
//! The arguments are evaluated once, before the body, and checked against the signature. The body sees
//! only its parameters and the module's items, and a closure sees what it saw where it was written.

use std::rc::Rc;

use super::attributes::{self, find};
use super::generics::Generics;
use super::returns::simplify_last_returns;
use super::scope::Site;
use super::{At, Checked, Checker, Operand, Ty, Value, advise, counted, refuse};
use crate::ir::{Scope, Stmt, StmtKind};

/// What an expanded helper may have, beside what speaks to Rust's tools.
const HELPER_ATTRIBUTES: &[&str] = &[
    "private",
    "strict",
    "name",
    "inline",
    "must_use",
    "deprecated",
    "cfg_attr",
];

/// A function as it is written. A receiver is the parameter `self`.
#[derive(Clone, Copy)]
pub(super) struct Helper<'h> {
    pub attrs: &'h [syn::Attribute],
    pub sig: &'h syn::Signature,
    pub body: &'h syn::Block,
    /// Types for its type parameters, which the path to a method gives.
    pub known: &'h [(String, Ty)],
}

/// The syntax of a helper for one call. Types are inferred by address, so each call has a copy.
pub(super) struct Expansion {
    pub sig: syn::Signature,
    body: syn::Block,
    result: syn::Type,
}

/// What the names of types mean inside an expanded helper.
#[derive(Clone, Default)]
pub(super) struct Frame {
    /// Its type parameters. One that stands for anything but a number has no type here.
    pub types: Vec<(String, Option<Ty>)>,
    /// Whether it is no Rust, since it treats sizes as `i64`s.
    pub has_signed_sizes: bool,
    /// The addresses of its own body and of those of the helpers that called it.
    bodies: Vec<usize>,
}

impl Checker<'_, '_> {
    /// The result of `helper::<stated>(args)`. `call` is a node of the caller's syntax, which no other
    /// call of this helper shares.
    pub(super) fn expand(
        &mut self,
        helper: Helper,
        stated: &[&syn::GenericArgument],
        args: Vec<Operand>,
        call: At,
    ) -> Checked<Value> {
        attributes::allow(
            helper.attrs,
            HELPER_ATTRIBUTES,
            "a helper that is expanded in place",
        )?;
        check_argument_count(helper.sig, args.len(), call)?;
        let mut frame = self.frame_for(helper, call)?;
        let expansion = self.expansion(helper, call);
        let generics = Generics::of(&expansion.sig);
        frame.has_signed_sizes |= generics.has_signed_sizes();
        let given = self.generic_values(&generics, stated, &args, &mut frame, call)?;
        for (name, known) in helper.known {
            let own = frame.types.iter().find(|(own, _)| own == name);
            if let Some((_, Some(own))) = own
                && !self.memo.types.unify(*own, *known)
            {
                let (function, ty) = (&helper.sig.ident, self.type_name(*known));
                return Err(refuse(
                    call,
                    format!("there is no `{function}` where `{name}` is `{ty}`"),
                ));
            }
        }
        // The IR has no strict part of a function.
        self.is_strict |= find(helper.attrs, "strict").is_some();

        let last = expansion.body.stmts.last();
        let last: At = last.map_or(&expansion.sig.output, |last| last);
        // An argument may make an index constant where the body has made sure not to use it.
        let is_called = self.on_entry.is_some() || self.frame.is_some();
        let in_branch = self.in_branch;
        self.in_branch |= is_called;
        let (stmts, value) = self.within(&Site::of_helper(frame), |this| {
            this.returning(Some(&expansion.result), last, |this| {
                this.bind_parameters(&expansion, &generics, given, args, call)?;
                let value = this.statements(&expansion.body.stmts)?;
                check_result(&expansion.sig, &value, last).map(|()| value)
            })
        })?;
        self.in_branch = in_branch;
        let value = self.splice_allocating(stmts, value);
        self.read(value, call)
    }

    /// What the type parameter `name` of the helper in hand stands for, if it has one.
    pub(super) fn type_in_frame(&self, name: &str) -> Option<Option<Ty>> {
        let found = self
            .frame
            .as_ref()?
            .types
            .iter()
            .find(|(own, _)| own == name);
        found.map(|(_, ty)| *ty)
    }

    /// Whether `ty` is a type parameter that stands for something other than a number.
    pub(super) fn is_any_type(&self, ty: &syn::Type) -> bool {
        super::types::type_name(ty).is_some_and(|(name, _)| self.type_in_frame(&name) == Some(None))
    }

    /// Whether the syntax in hand is that of `helper`, or of a helper that it calls.
    pub(super) fn is_expanding(&self, helper: Helper) -> bool {
        (self.frame.as_ref()).is_some_and(|it| it.bodies.contains(&super::address(helper.body)))
    }

    fn frame_for(&self, helper: Helper, call: At) -> Checked<Frame> {
        let body = super::address(helper.body);
        let mut bodies = (self.frame.as_ref()).map_or(Vec::new(), |frame| frame.bodies.clone());
        if bodies.contains(&body) {
            return advise(
                call,
                format!(
                    "`{}` is expanded in place, so it cannot call itself",
                    helper.sig.ident
                ),
                "write a loop, or recurse in a helper that takes only numbers and buffers, and gives one number at most",
            );
        }
        bodies.push(body);
        Ok(Frame {
            types: Vec::new(),
            has_signed_sizes: self.items.signed_helpers.contains(&body),
            bodies,
        })
    }

    fn expansion(&mut self, helper: Helper, call: At) -> Rc<Expansion> {
        let key = (std::ptr::from_ref(call).addr(), super::address(helper.body));
        let copy = || {
            let mut body = helper.body.clone();
            simplify_last_returns(&mut body);
            let result = match &helper.sig.output {
                syn::ReturnType::Type(_, ty) => (**ty).clone(),
                syn::ReturnType::Default => syn::parse_quote_spanned!(helper.sig.ident.span()=> ()),
            };
            Rc::new(Expansion {
                sig: helper.sig.clone(),
                body,
                result,
            })
        };
        self.memo.expansions.entry(key).or_insert_with(copy).clone()
    }

    /// [`Checker::splice`], but temporaries join those of the function, where a schedule can move them.
    fn splice_allocating(&mut self, stmts: Vec<Stmt>, value: Value) -> Value {
        let temporary = |stmt: &Stmt| match stmt.kind() {
            StmtKind::Alloc(buffer) if buffer.scope != Scope::Local => Some(buffer.clone()),
            _ => None,
        };
        if self.block_depth > 0 || !stmts.iter().any(|stmt| temporary(stmt).is_some()) {
            return self.splice(stmts, value);
        }
        for stmt in stmts {
            match temporary(&stmt) {
                Some(buffer) => self.allocate(&buffer),
                None => self.out.push(stmt),
            }
        }
        value
    }
}

/// Checks that a call gives an argument for each parameter.
pub(super) fn check_argument_count(sig: &syn::Signature, given: usize, call: At) -> Checked<()> {
    if given == sig.inputs.len() {
        return Ok(());
    }
    let name = |input: &syn::FnArg| match input {
        syn::FnArg::Typed(input) => super::binding::pattern_name(&input.pat).unwrap_or("…".into()),
        syn::FnArg::Receiver(_) => "self".into(),
    };
    let (ident, names) = (&sig.ident, Vec::from_iter(sig.inputs.iter().map(name)));
    let takes = counted(names.len(), "argument", "arguments");
    advise(
        call,
        format!("`{ident}` takes {takes}, but is given {given}"),
        format!("write `{ident}({})`", names.join(", ")),
    )
}

/// Refuses a body that gives a `value` where its signature says none, or the other way round.
fn check_result(sig: &syn::Signature, value: &Value, last: At) -> Checked<()> {
    let is_unit = |ty: &syn::Type| matches!(ty, syn::Type::Tuple(unit) if unit.elems.is_empty());
    match &sig.output {
        syn::ReturnType::Type(_, ty) if value.is_unit() && !is_unit(ty) => advise(
            ty,
            "the function can end without giving this result",
            "end it with a value, and no `;` after that",
        ),
        syn::ReturnType::Default if !value.is_unit() && !matches!(value, Value::Never) => {
            let message = format!(
                "the function has no result, but this is {}",
                value.description()
            );
            Err(refuse(last, message)
                .help("declare the result, as in `-> f32`, or write it to a buffer"))
        }
        _ => Ok(()),
    }
}
