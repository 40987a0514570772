//! A PHP enum whose cases stand for Rust values.

use ext_php_rs::builders::EnumBuilder;
use ext_php_rs::enum_::{Discriminant, EnumCase};

use super::call::Call;
use super::class::Class;
use super::error::Result;
use super::signature::Type;

/// Each case is backed by its name in lower case.
pub struct Enum<T: 'static> {
    class: Class,
    cases: &'static [(&'static str, T)],
}

impl<T: Copy> Enum<T> {
    pub const fn new(name: &'static str, cases: &'static [(&'static str, T)]) -> Self {
        Self { class: Class::named(name), cases }
    }

    pub fn kind(&self) -> Type {
        self.class.kind()
    }

    /// Runs while the module starts.
    pub fn declare(&self) {
        let builder = self.cases.iter().fold(EnumBuilder::new(self.class.name), |builder, (name, _)| {
            let discriminant = Some(Discriminant::String(name.to_ascii_lowercase().leak()));
            builder.case(Box::leak(Box::new(EnumCase { name, discriminant, docs: &[] })))
        });
        builder.registration(|_, _| {}).register().expect("the enum's names are its own");
        self.class.find();
    }

    pub fn backed_by(&self, text: &str) -> Option<T> {
        self.cases.iter().find(|(name, _)| name.eq_ignore_ascii_case(text)).map(|(_, value)| *value)
    }

    /// The value for an argument's case. None if it was left out.
    pub fn read(&self, call: &Call, index: usize) -> Result<Option<T>> {
        let Some(case) = call.instance(index, &self.class)?.and_then(|case| case.object()) else { return Ok(None) };
        // A case's first property is its name.
        let name = case.properties_table[0].zend_str().map(|name| name.as_bytes());
        Ok(self.cases.iter().find(|(known, _)| Some(known.as_bytes()) == name).map(|(_, value)| *value))
    }
}
