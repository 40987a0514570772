//! An array that stands for a record, read by its keys. Null is a field that is not set.

use ext_php_rs::types::{ZendHashTable, Zval};

use super::error::{Error, Result};
use super::value::{entries, type_name};

#[derive(Clone, Copy)]
pub struct Fields<'a>(pub Option<&'a ZendHashTable>);

impl<'a> Fields<'a> {
    pub fn of(value: &'a Zval) -> Result<Self> {
        as_type("A record", "an array", value, Zval::array).map(|array| Self(Some(array)))
    }

    pub fn get(self, name: &str) -> Option<&'a Zval> {
        self.0?.get(name).map(Zval::dereference).filter(|value| !value.is_null())
    }

    pub fn string(self, name: &str) -> Result<Option<&'a [u8]>> {
        self.borrow(name, "a string", |value| Some(value.zend_str()?.as_bytes()))
    }

    /// A string in UTF-8.
    pub fn text(self, name: &str) -> Result<Option<&'a str>> {
        self.borrow(name, "text", Zval::str)
    }

    pub fn int(self, name: &str) -> Result<Option<i64>> {
        self.read(name, "an int", Zval::long)
    }

    pub fn float(self, name: &str) -> Result<Option<f64>> {
        self.read(name, "a float", |value| value.double().or_else(|| Some(value.long()? as f64)))
    }

    pub fn is_on(self, name: &str) -> Result<bool> {
        Ok(self.read(name, "a bool", Zval::bool)? == Some(true))
    }

    pub fn record(self, name: &str) -> Result<Self> {
        self.borrow(name, "an array", Zval::array).map(Self)
    }

    /// Its values, if it is a list.
    pub fn each(self) -> impl Iterator<Item = &'a Zval> {
        self.0.into_iter().flat_map(entries)
    }

    pub fn read<T>(self, name: &str, expected: &str, read: impl FnOnce(&Zval) -> Option<T>) -> Result<Option<T>> {
        self.get(name).map(|value| as_type(name, expected, value, read)).transpose()
    }

    /// As `read`, for a result that points into the value.
    pub fn borrow<T>(self, name: &str, expected: &str, read: impl FnOnce(&'a Zval) -> Option<T>) -> Result<Option<T>> {
        let value = self.0.and_then(|array| array.get(name)).filter(|value| !value.is_null());
        value.map(|value| as_type(name, expected, value, read)).transpose()
    }
}

/// Refuses a PHP reference, through which a callback, such as a store's clock, could free what has been read.
pub fn as_type<'a, T>(
    subject: &str,
    expected: &str,
    value: &'a Zval,
    read: impl FnOnce(&'a Zval) -> Option<T>,
) -> Result<T> {
    if value.is_reference() {
        return Err(Error::wrong_type(format!("{subject} must be {expected}, a reference given")));
    }
    read(value).ok_or_else(|| Error::wrong_type(format!("{subject} must be {expected}, {} given", type_name(value))))
}
