//! Matches the arguments of a call to the names of its parameters.

use super::value::Value;
use super::{Result, refuse};

pub(super) struct Arguments {
    /// What is called, for messages.
    pub callee: String,
    pub positional: Vec<Value>,
    pub keywords: Vec<(String, Value)>,
}

impl Arguments {
    /// Removes the keyword argument `name`. One that is `None` counts as left out.
    pub(super) fn keyword(&mut self, name: &str) -> Option<Value> {
        let at = self.keywords.iter().position(|(key, _)| key == name)?;
        Some(self.keywords.remove(at).1).filter(|value| !matches!(value, Value::None))
    }

    /// One value for each of `names`, by position or by keyword. Any other argument is refused.
    pub(super) fn optional<const N: usize>(
        mut self,
        names: [&str; N],
    ) -> Result<[Option<Value>; N]> {
        let (callee, given) = (&self.callee, self.positional.len());
        if given > N {
            return refuse!("`{callee}` takes at most {N} arguments, but has {given}");
        }
        let mut positional = std::mem::take(&mut self.positional).into_iter();
        let values = names.map(|name| match positional.next() {
            Some(Value::None) => None,
            Some(value) => Some(value),
            None => self.keyword(name),
        });
        self.rest()?;
        Ok(values)
    }

    /// Like [`Self::optional`], with none left out.
    pub(super) fn required<const N: usize>(self, names: [&str; N]) -> Result<[Value; N]> {
        let callee = self.callee.clone();
        let values = self.optional(names)?;
        match values.iter().position(Option::is_none) {
            Some(missing) => refuse!("`{callee}` needs the argument `{}`", names[missing]),
            None => Ok(values.map(|value| value.unwrap_or(Value::None))),
        }
    }

    /// The positional arguments. Any keyword that has not been taken is refused.
    pub(super) fn rest(self) -> Result<Vec<Value>> {
        match self.keywords.first() {
            Some((key, _)) => refuse!("the argument `{key}` of `{}` is not supported", self.callee),
            None => Ok(self.positional),
        }
    }
}
