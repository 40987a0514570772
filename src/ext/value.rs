//! Rust values as PHP values.

use ext_php_rs::convert::IntoZval;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};

#[inline]
pub fn value(value: impl IntoZval) -> Zval {
    value.into_zval(false).expect("scalars and arrays convert")
}

pub fn count(number: u64) -> Zval {
    value(number as i64)
}

pub fn bytes(text: &[u8]) -> Zval {
    let mut string = Zval::new();
    string.set_zend_string(ZendStr::new(text, false));
    string
}

pub fn map(entries: impl IntoIterator<Item = (&'static str, Zval)>) -> Zval {
    let mut array = ZendHashTable::new();
    for (key, entry) in entries {
        array.insert(key, entry).expect("a value needs no converting");
    }
    value(array)
}

pub fn list(entries: impl Iterator<Item = Zval>) -> Zval {
    let mut array = ZendHashTable::new();
    for entry in entries {
        array.push(entry).expect("a value needs no converting");
    }
    value(array)
}
