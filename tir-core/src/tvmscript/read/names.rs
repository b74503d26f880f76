//! The name that each kernel of a file has in the module.

use ruff_python_ast as ast;
use ruff_text_size::{Ranged, TextSize};
use rustc_hash::{FxHashMap, FxHashSet};

use super::file::{as_kernel, bodies};
use crate::stack::with_stack;

/// The name in the module of the kernel that is defined at each place.
pub(super) type KernelNames = FxHashMap<TextSize, String>;

/// Kernels that share a name are told apart by the classes and functions around them.
/// Those that are `unreached` share a name with none.
pub(super) fn kernel_names(body: &[ast::Stmt], unreached: &FxHashSet<TextSize>) -> KernelNames {
    fn collect<'a>(
        body: &'a [ast::Stmt],
        prefix: &str,
        found: &mut Vec<(&'a ast::StmtFunctionDef, String)>,
    ) {
        for node in body {
            let prefix = match node {
                _ if let Some(def) = as_kernel(node) => {
                    found.push((def, format!("{prefix}{}", def.name)));
                    continue;
                }
                ast::Stmt::FunctionDef(def) => &format!("{prefix}{}_", def.name),
                ast::Stmt::ClassDef(class) => &format!("{prefix}{}_", class.name),
                _ => prefix,
            };
            for inner in bodies(node) {
                with_stack(|| collect(inner, prefix, found));
            }
        }
    }
    let mut found = Vec::new();
    collect(body, "", &mut found);
    let (unreached, found): (Vec<_>, Vec<_>) =
        (found.into_iter()).partition(|(def, _)| unreached.contains(&def.start()));
    let mut uses = FxHashMap::<&str, usize>::default();
    for (def, _) in &found {
        *uses.entry(&def.name).or_default() += 1;
    }
    let mut taken: FxHashSet<String> = uses
        .iter()
        .filter(|(_, n)| **n == 1)
        .map(|(name, _)| name.to_string())
        .collect();
    let names = found
        .into_iter()
        .enumerate()
        .map(|(position, (def, mut name))| {
            if uses[def.name.as_str()] == 1 {
                return (def.start(), def.name.to_string());
            }
            while !taken.insert(name.clone()) {
                name = format!("{name}_{position}");
            }
            (def.start(), name)
        });
    let others = unreached.into_iter().map(|(def, name)| (def.start(), name));
    names.chain(others).collect()
}
