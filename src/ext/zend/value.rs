//! Rust values as PHP values.

use std::ffi::CStr;
use std::mem::ManuallyDrop;

use ext_php_rs::convert::IntoZval;
use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};

/// A string that stays in PHP's memory, shared with whoever passed it. It must not outlive the request, so only
/// objects may keep one.
pub struct HeldString(Zval);

impl HeldString {
    /// Shares `value` if it is a string, and else copies `text`.
    pub(super) fn share_or_copy(value: &Zval, text: &[u8]) -> Self {
        Self(if value.is_string() { value.shallow_clone() } else { bytes(text) })
    }

    pub fn as_bytes(&self) -> &[u8] {
        self.0.zend_str().expect("only strings are held").as_bytes()
    }
}

#[inline]
pub fn value(value: impl IntoZval) -> Zval {
    value.into_zval(false).expect("scalars and arrays convert")
}

/// As `value`, without its call to free what the value held before.
#[inline(always)]
pub fn boolean(is_true: bool) -> Zval {
    let mut boolean = Zval::new();
    boolean.u1.type_info = if is_true { ffi::IS_TRUE } else { ffi::IS_FALSE };
    boolean
}

#[inline(always)]
pub fn count(number: u64) -> Zval {
    let mut count = Zval::new();
    (count.value.lval, count.u1.type_info) = (number as ffi::zend_long, ffi::IS_LONG);
    count
}

#[inline(always)]
pub fn float(number: f64) -> Zval {
    let mut float = Zval::new();
    (float.value.dval, float.u1.type_info) = (number, ffi::IS_DOUBLE);
    float
}

pub fn bytes(text: &[u8]) -> Zval {
    let mut string = Zval::new();
    string.set_zend_string(ZendStr::new(text, false));
    string
}

/// As in PHP, a key such as "12" becomes an integer.
pub fn map(entries: impl IntoIterator<Item = (impl AsRef<[u8]>, Zval)>) -> Zval {
    let mut array = value(ZendHashTable::new());
    for (key, entry) in entries {
        let (key, mut entry) = (key.as_ref(), ManuallyDrop::new(entry));
        // PHP looks at a key's first two bytes, whatever its length.
        let terminated: smallvec::SmallVec<[u8; 64]> = key.iter().copied().chain([0]).collect();
        // SAFETY: the array is ours alone, and takes over the entry.
        unsafe { ffi::add_assoc_zval_ex(&mut array, terminated.as_ptr().cast(), key.len(), &mut *entry) };
    }
    array
}

pub fn list(entries: impl IntoIterator<Item = Zval>) -> Zval {
    let mut array = ZendHashTable::new();
    for entry in entries {
        array.push(entry).expect("a value needs no converting");
    }
    value(array)
}

/// An array's keys and values. ext-php-rs's own iterator panics at a key that is not UTF-8.
pub fn pairs(array: &ZendHashTable) -> impl Iterator<Item = (Zval, &Zval)> {
    let mut pairs = array.iter();
    std::iter::from_fn(move || pairs.next_zval())
}

pub fn entries(array: &ZendHashTable) -> impl Iterator<Item = &Zval> {
    pairs(array).map(|(_key, entry)| entry)
}

/// As PHP's own messages name it.
pub fn type_name(value: &Zval) -> String {
    // SAFETY: PHP returns a static or class-owned C string for any value.
    unsafe { CStr::from_ptr(ffi::zend_zval_type_name(value)) }.to_string_lossy().into_owned()
}
