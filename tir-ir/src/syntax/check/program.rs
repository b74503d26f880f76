//! Checking a whole module.

use rustc_hash::{FxHashMap, FxHashSet};

use super::attributes;
use super::{Checked, Checker, Diagnostic, Memo, name_of, refuse};
use crate::analysis::Accesses;
use crate::ext::*;
use crate::ir::keys::STRICT;
use crate::ir::{Module, PrimFunc, Scalar, TypeParam, Var, verify};
use crate::syntax::bounds::Bounds;
use crate::syntax::outer::Outer;
use crate::syntax::source::{Function, Source};
use crate::syntax::wrapping::with_wrapping;

/// Where the text is from.
#[derive(Clone, Copy, PartialEq)]
pub(in crate::syntax) enum Origin {
    File,
    /// A `tir!`, which may use the constants of the Rust module around it.
    Macro,
}

/// What checking a [`Source`] gives.
pub struct Program {
    /// Every function that is right.
    pub module: Module,
    /// For each function of the source, its signature if that much is right.
    pub signatures: Vec<Option<PrimFunc>>,
    /// For each function that has a signature, by its identifier, how that became the IR's.
    pub boundaries: FxHashMap<String, super::Boundary>,
    /// For each constant of the module, where its value is from.
    pub constants: Vec<Outer>,
    /// For each struct of the source, whether a kernel can hold it.
    pub valid_structs: Vec<bool>,
    /// The items of `impl`s that only kernels have, by the position of the `impl` and their own within it.
    pub kernel_only: Vec<(usize, usize)>,
    /// The constants that some function takes to be below 2⁶³, which Rust must check.
    pub signed_constants: Vec<Var>,
    pub(in crate::syntax) errors: Vec<Diagnostic>,
}

impl Program {
    /// Whether there are no errors.
    pub fn is_valid(&self) -> bool {
        self.errors.is_empty()
    }
}

/// What the functions of a module share.
pub(super) struct Items<'s> {
    pub origin: Origin,
    pub source: &'s Source,
    /// Each function's position in the source, by its identifier.
    pub functions: FxHashMap<String, usize>,
    pub signatures: Vec<Option<PrimFunc>>,
    pub constants: FxHashMap<String, &'s syn::ItemConst>,
    pub imports: FxHashMap<String, Var>,
    pub structs: FxHashMap<String, std::rc::Rc<syn::ItemStruct>>,
    pub boundaries: FxHashMap<String, super::Boundary>,
    /// The tables that are declared with no value.
    pub outer_tables: FxHashMap<String, &'s syn::ItemConst>,
    pub outer: Vec<(Var, Outer)>,
    /// The functions and constants of `impl`s, by name.
    pub methods: FxHashMap<String, Vec<std::rc::Rc<super::impls::Method>>>,
    pub complex: std::cell::OnceCell<super::complex::Complex>,
    /// Whether the method that is being checked does what Rust could not.
    pub goes_beyond_rust: bool,
    /// Those of `outer` whose sign matters to a function.
    signed: Vec<Var>,
    instances: Vec<Instance>,
    /// The addresses of the bodies of the expanded helpers that treat sizes as `i64`s.
    pub signed_helpers: FxHashSet<usize>,
    pub culprit: Option<super::overruns::Culprit>,
}

/// A copy of a generic function, for the types that a call gives it.
#[derive(Clone, PartialEq)]
pub(super) struct Instance {
    pub function: usize,
    pub name: String,
    pub types: Vec<Scalar>,
    /// The caller's type parameters, if `types` mentions them.
    pub type_params: Vec<TypeParam>,
}

impl Items<'_> {
    pub(super) fn is_outer(&self, var: &Var) -> bool {
        self.outer.iter().any(|(known, _)| known == var)
    }

    pub(super) fn outer_named(&self, name: &str) -> Option<Var> {
        let mut vars = self.outer.iter().map(|(var, _)| var);
        vars.find(|var| var.name() == name).cloned()
    }

    pub(super) fn has_outer(&self) -> bool {
        !self.outer.is_empty()
    }

    /// Notes that `var`, if it is an `i64` from outside the macro, must not stand for 2⁶³ or more.
    pub(super) fn take_as_signed(&mut self, var: &Var) {
        if var.dtype() == Scalar::I64 && self.is_outer(var) && !self.signed.contains(var) {
            self.signed.push(var.clone());
        }
    }

    /// Has `instance` checked in due course, and gives the name that it has in the module.
    pub(super) fn request(&mut self, mut instance: Instance) -> String {
        let is_same = |other: &&Instance| {
            Instance {
                name: other.name.clone(),
                ..instance.clone()
            } == **other
        };
        if let Some(known) = self.instances.iter().find(is_same) {
            return known.name.clone();
        }
        let names = || {
            self.signatures
                .iter()
                .flatten()
                .map(|func| &func.name)
                .chain(self.instances.iter().map(|other| &other.name))
        };
        while names().any(|name| *name == instance.name) {
            instance.name.push('_');
        }
        self.instances.push(instance.clone());
        instance.name
    }

    /// Runs `check` to infer types, anew if its sizes turn out to be signed, and then for its result.
    pub(super) fn twice<T>(&mut self, check: impl Fn(&mut Checker) -> Checked<T>) -> Checked<T> {
        let mut memo = Memo::default();
        let index_type = self.infer(&mut memo, &check);
        if !memo.has_signed_sizes && memo.types.takes_usize_as_signed() {
            (memo.has_signed_sizes, memo.types) = (true, Default::default());
            self.infer(&mut memo, &check);
        }
        memo.types.settle(index_type);
        check(&mut Checker::new(self, &mut memo))
    }

    /// Learns what types it can, and gives that of indices. A run may stop at a type that it had to
    /// guess, and has learnt since, so it is repeated for as long as it learns more. What still stops it
    /// then stops the last run too, which can name the types involved.
    fn infer<T>(&mut self, memo: &mut Memo, check: impl Fn(&mut Checker) -> Checked<T>) -> Scalar {
        loop {
            let (before, lessons) = (memo.learnt(), memo.types.lessons.count());
            let mut checker = Checker::new(self, memo);
            let (is_whole, index_type) = (check(&mut checker).is_ok(), checker.index_type);
            if (is_whole || memo.learnt() <= before) && memo.types.lessons.count() == lessons {
                return index_type;
            }
        }
    }

    fn function(
        &mut self,
        function: &Function,
        instance: Option<&Instance>,
    ) -> Checked<Definition> {
        let definition = self.definition(function, instance)?;
        self.check_overruns(&definition.func, function, instance)?;
        Ok(definition)
    }

    pub(super) fn definition(
        &mut self,
        function: &Function,
        instance: Option<&Instance>,
    ) -> Checked<Definition> {
        let body = function.body.as_ref().map_err(Clone::clone)?;
        self.twice(|checker| {
            let mut signature = checker.signature(function, instance)?;
            let is_rust = checker.memo.types.is_settled
                && attributes::find(&function.attrs, "index").is_none();
            checker.wraps_ranges = is_rust;
            let line = checker.line_at(function.sig.ident.span());
            let body = checker.function_body(function, body)?.at_line(line);
            if checker.is_strict {
                signature.attrs.insert(STRICT.into(), true.into());
            }
            let func = signature.with_body(
                is_rust
                    .then(|| with_wrapping(&body))
                    .flatten()
                    .unwrap_or(body)
                    .at_line(line),
            );
            Ok(Definition {
                func,
                ident: function.sig.ident.clone(),
                parallel_loops: std::mem::take(&mut checker.parallel_loops),
            })
        })
    }
}

/// A checked function, with the tokens that later errors point at.
pub(super) struct Definition {
    func: PrimFunc,
    ident: syn::Ident,
    parallel_loops: Vec<(Var, syn::Attribute)>,
}

impl Definition {
    fn check_races(&self) -> Checked<()> {
        if self.parallel_loops.is_empty() {
            return Ok(());
        }
        let accesses = Accesses::of(&self.func);
        self.parallel_loops.iter().try_for_each(|(var, attr)| match accesses.definite_race(var) {
            Some(race) => Err(Diagnostic::new(attr, race.context(format_args!("cannot run loop `{var}` in parallel")))
                .help("remove `#[parallel]`, or move it to a loop whose iterations write different elements")),
            None => Ok(()),
        })
    }
}

pub(in crate::syntax) fn check(source: &Source, origin: Origin) -> Program {
    let mut errors = source.errors.clone();
    let mut items = Items {
        origin,
        source,
        functions: FxHashMap::default(),
        signatures: Vec::new(),
        constants: source
            .constants
            .iter()
            .map(|constant| (name_of(&constant.ident), constant))
            .collect(),
        imports: FxHashMap::default(),
        structs: FxHashMap::default(),
        boundaries: FxHashMap::default(),
        outer_tables: FxHashMap::default(),
        methods: FxHashMap::default(),
        complex: Default::default(),
        goes_beyond_rust: false,
        outer: Vec::new(),
        signed: Vec::new(),
        instances: Vec::new(),
        signed_helpers: FxHashSet::default(),
        culprit: None,
    };
    errors.extend(
        source
            .imports
            .iter()
            .filter_map(|import| items.import(import).err()),
    );
    let methods = items.declare_methods(&mut errors);
    let valid_structs = items.declare_structs(&mut errors);
    for (at, function) in source.functions.iter().enumerate() {
        let (ident, name) = (&function.sig.ident, name_of(&function.sig.ident));
        let signature = match *items.functions.entry(name).or_insert(at) == at {
            true if function.is_helper() && function.is_expanded() => Ok(None),
            true => (items.twice(|checker| checker.signature(function, None))).map(Some),
            false => Err(refuse(
                ident,
                format!("there is already a function called `{ident}`"),
            )
            .help("rename one of them")),
        };
        items
            .signatures
            .push(signature.map_err(|error| errors.push(error)).ok().flatten());
    }
    for function in &source.functions {
        if function.is_helper() && function.is_expanded() {
            errors.extend(
                items
                    .twice(|checker| checker.check_alone(function.as_helper()?))
                    .err(),
            );
        }
    }
    for alias in source.aliases.iter().filter(|_| origin == Origin::Macro) {
        // An alias has no mistakes until it is used.
        drop(items.twice(|checker| checker.note_lengths(alias)));
    }
    let kernel_only = items.check_methods(&methods, &mut errors);
    // Those were only rehearsals.
    items.instances.clear();

    let mut definitions = Vec::new();
    for (at, function) in source.functions.iter().enumerate() {
        if items.signatures[at].is_some() {
            definitions.extend(
                items
                    .function(function, None)
                    .map_err(|error| errors.push(error)),
            );
        }
    }
    let mut done = 0;
    while let Some(instance) = items
        .instances
        .get(done)
        .cloned()
        .filter(|_| errors.is_empty())
    {
        let checked = items.function(&source.functions[instance.function], Some(&instance));
        definitions.extend(checked.map_err(|error| errors.push(error)));
        done += 1;
    }

    let mut module = Module::new(definitions.iter().map(|definition| definition.func.clone()));
    let constants;
    (module.consts, constants) = items.outer.into_iter().unzip();
    if errors.is_empty() {
        errors.extend(verified(&module, &definitions).err());
    }
    // A mistake in an expanded helper is found again at each call.
    let mut seen = FxHashSet::default();
    errors.retain(|error| seen.insert(error.identity()));
    Program {
        module,
        signatures: items.signatures,
        boundaries: items.boundaries,
        kernel_only,
        valid_structs,
        constants,
        signed_constants: items.signed,
        errors,
    }
}

fn verified(module: &Module, definitions: &[Definition]) -> Checked<()> {
    verify(module).map_err(|error| {
        let is_blamed = |definition: &&Definition| {
            error
                .message()
                .starts_with(&format!("in `{}`", definition.func.name))
        };
        Diagnostic::new(
            definitions
                .iter()
                .find(is_blamed)
                .map(|definition| &definition.ident),
            error.clone(),
        )
    })?;
    definitions.iter().try_for_each(Definition::check_races)
}

impl<'a, 's> Checker<'a, 's> {
    pub(super) fn new(items: &'a mut Items<'s>, memo: &'a mut Memo) -> Self {
        let type_params =
            Vec::from_iter(items.source.outer_types().map(|(name, bound)| TypeParam {
                name: name_of(name),
                bound,
            }));
        let stands_for =
            |(param, at): (&TypeParam, u8)| (param.name.clone(), Scalar::Param(at, param.bound));
        Self {
            items,
            memo,
            index_type: Scalar::I64,
            type_args: type_params.iter().zip(0..).map(stands_for).collect(),
            type_params,
            result: None,
            results: None,
            scope: Default::default(),
            frame: None,
            returns: None,
            is_strict: false,
            tables: Default::default(),
            span: None,
            out: Vec::new(),
            header: None,
            loops: Vec::new(),
            formula: None,
            reductions: Default::default(),
            block_names: Default::default(),
            subject: "result".into(),
            in_branch: false,
            defers_checks: false,
            wraps_ranges: false,
            in_pure: false,
            loop_start: 0,
            advanced: Default::default(),
            extremes: Default::default(),
            movables: Vec::new(),
            levels: Vec::new(),
            has_chosen_buffers: false,
            lengths: Default::default(),
            lets: Default::default(),
            index_formulas: Default::default(),
            nonnegative: Default::default(),
            bounds: Bounds::cautious(),
            on_entry: None,
            facts: Vec::new(),
            unset: Default::default(),
            in_blocks: Default::default(),
            block_depth: 0,
            maybe_printed: Default::default(),
            jumps_by_flags: false,
            decided: None,
            narrow_loop_vars: Default::default(),
            local: Default::default(),
            aliases: Default::default(),
            unchanging: Default::default(),
            whole_elements: Default::default(),
            written_places: Default::default(),
            parallel_loops: Vec::new(),
            writes: 0,
            depth: 0,
            steps: 0,
        }
    }
}
