//! PHP's own conversions of an argument, with one signature each on every version. From 8.6 on, three of them return
//! their result, where they used to write it through a pointer. Each says whether the argument could be converted.
//!
//! Every function here needs a live argument of the running call, and that argument's number.

use ext_php_rs::PHP_86;
use ext_php_rs::types::{ZendStr, Zval};

/// From zend_API.h of PHP 8.2 to 8.5.
mod writing {
    use super::{ZendStr, Zval};

    unsafe extern "C" {
        pub fn zend_parse_arg_bool_slow(slot: *const Zval, to: *mut bool, number: u32) -> bool;
        pub fn zend_parse_arg_double_slow(slot: *const Zval, to: *mut f64, number: u32) -> bool;
        pub fn zend_parse_arg_str_slow(slot: *mut Zval, to: *mut *mut ZendStr, number: u32) -> bool;
    }
}

/// From zend_API.h of PHP 8.6.
#[allow(clashing_extern_declarations, reason = "a build calls only those of its own PHP")]
mod returning {
    use super::{ZendStr, Zval};

    pub const BOOL_IS_TRUE: u32 = 1;
    pub const BOOL_IS_WRONG: u32 = 2;

    unsafe extern "C" {
        pub fn zend_parse_arg_bool_slow(slot: *const Zval, number: u32) -> u32;
        pub fn zend_parse_arg_double_slow(slot: *const Zval, number: u32) -> f64;
        pub fn zend_parse_arg_str_slow(slot: *mut Zval, number: u32) -> *mut ZendStr;
    }
}

pub unsafe fn bool(slot: *mut Zval, to: &mut bool, number: u32) -> bool {
    // SAFETY: the caller vouches for the argument, and the signature is that of the PHP that this is built for.
    unsafe {
        if !PHP_86 {
            return writing::zend_parse_arg_bool_slow(slot, to, number);
        }
        let status = returning::zend_parse_arg_bool_slow(slot, number);
        *to = status == returning::BOOL_IS_TRUE;
        status != returning::BOOL_IS_WRONG
    }
}

pub unsafe fn float(slot: *mut Zval, to: &mut f64, number: u32) -> bool {
    // SAFETY: as in `bool`.
    unsafe {
        if !PHP_86 {
            return writing::zend_parse_arg_double_slow(slot, to, number);
        }
        *to = returning::zend_parse_arg_double_slow(slot, number);
        !to.is_nan()
    }
}

pub unsafe fn string(slot: *mut Zval, to: &mut *mut ZendStr, number: u32) -> bool {
    // SAFETY: as in `bool`.
    unsafe {
        if !PHP_86 {
            return writing::zend_parse_arg_str_slow(slot, to, number);
        }
        *to = returning::zend_parse_arg_str_slow(slot, number);
        !to.is_null()
    }
}
