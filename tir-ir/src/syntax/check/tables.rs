//! Constant arrays, which are filled once at the start of a function, rather than at each use.

use rustc_hash::FxHashMap;

use super::scope::Site;
use super::signature::identifiers;
use super::types::bare_type;
use super::{Checked, Checker, Value, name_of};
use crate::ir::Stmt;

/// The tables that a function has used so far.
#[derive(Default)]
pub(super) struct Tables {
    values: FxHashMap<String, Value>,
    /// The statements that fill those that its body does not name. None while there is no place for them.
    fills: Option<Vec<Stmt>>,
}

fn is_table(constant: &syn::ItemConst) -> bool {
    matches!(bare_type(&constant.ty), syn::Type::Array(_))
}

impl Checker<'_, '_> {
    /// Fills the tables that `evaluate` uses, and then runs it. Those that `body` names come first.
    pub(super) fn with_tables(
        &mut self,
        body: &syn::Block,
        evaluate: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<Value> {
        let constants = self.items.source.constants.iter();
        let tables: Vec<_> = constants.filter(|constant| is_table(constant)).collect();
        let named = identifiers(tables.first().map(|_| body));
        for table in tables {
            let name = name_of(&table.ident);
            if named.contains(&name) && self.scope.get(&name).is_none() {
                let value = self.module_constant(table)?;
                self.tables.values.insert(name, value);
            }
        }
        let start = self.out.len();
        self.tables.fills = Some(Vec::new());
        let value = evaluate(self)?;
        let fills = self.tables.fills.take().unwrap_or_default();
        self.out.splice(start..start, fills);
        Ok(value)
    }

    /// The value of a `const` of the module.
    pub(super) fn module_constant(&mut self, item: &syn::ItemConst) -> Checked<Value> {
        let evaluate = |this: &mut Self| this.within(&Site::default(), |this| this.constant(item));
        match is_table(item) {
            true => self.table(&name_of(&item.ident), evaluate),
            false => evaluate(self),
        }
    }

    /// The table called `name`, which `fill` makes if this is its first use.
    pub(super) fn table(
        &mut self,
        name: &str,
        fill: impl FnOnce(&mut Self) -> Checked<Value>,
    ) -> Checked<Value> {
        if let Some(known) = self.tables.values.get(name) {
            return Ok(known.clone());
        }
        if self.tables.fills.is_none() {
            return fill(self);
        }
        let (stmts, value) = self.capture(fill)?;
        self.tables.fills.get_or_insert_default().extend(stmts);
        self.tables.values.insert(name.into(), value.clone());
        Ok(value)
    }
}
