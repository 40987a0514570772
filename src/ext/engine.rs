//! The parts of PHP's C API that ext-php-rs does not bind. Their signatures are the same from PHP 8.2 to 8.5.

use std::ffi::{CString, c_char, c_int, c_void};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use ext_php_rs::ffi::{self, HashTable, zend_class_entry, zend_module_entry, zend_string, zend_type, zval};
use ext_php_rs::zend::ExecutorGlobals;

use super::call::Error;
use crate::time::{self, Micros};

pub const ATTRIBUTE_PERSISTENT: u32 = 1;

unsafe extern "C" {
    pub static spl_ce_RuntimeException: *mut zend_class_entry;

    pub fn zend_parse_arg_bool_slow(arg: *mut zval, dest: *mut bool, number: u32) -> bool;
    pub fn zend_parse_arg_long_slow(arg: *mut zval, dest: *mut i64, number: u32) -> bool;
    pub fn zend_parse_arg_double_slow(arg: *mut zval, dest: *mut f64, number: u32) -> bool;
    pub fn zend_parse_arg_str_slow(arg: *mut zval, dest: *mut *mut zend_string, number: u32) -> bool;
    pub fn zend_parse_arg_str_or_long_slow(
        arg: *mut zval,
        text: *mut *mut zend_string,
        long: *mut i64,
        number: u32,
    ) -> bool;
    pub fn zend_argument_type_error(number: u32, format: *const c_char, ...);
    pub fn zend_zval_type_name(value: *const zval) -> *const c_char;

    pub fn zend_declare_typed_property(
        class: *mut zend_class_entry,
        name: *mut zend_string,
        default: *mut zval,
        flags: c_int,
        doc_comment: *mut zend_string,
        kind: zend_type,
    ) -> *mut c_void;
    pub fn zend_add_attribute(
        attributes: *mut *mut HashTable,
        name: *mut zend_string,
        argument_count: u32,
        flags: u32,
        offset: u32,
        line: u32,
    ) -> *mut c_void;
    pub fn zend_enum_add_case_cstr(class: *mut zend_class_entry, name: *const c_char, value: *mut zval);

    pub fn zend_ini_string(name: *const c_char, length: usize, original: c_int) -> *const c_char;
    pub fn display_ini_entries(module: *mut zend_module_entry);
    fn php_log_err_with_severity(message: *const c_char, severity: c_int);
    fn zend_timeout() -> !;
}

pub fn log(line: &str) {
    let line = CString::new(format!("Weir: {line}").replace('\0', " ")).expect("the line has no NUL left");
    // SAFETY: the string outlives the call, and no lock is held should PHP bail out.
    unsafe { php_log_err_with_severity(line.as_ptr(), libc::LOG_WARNING) };
}

pub fn print(text: &str) {
    // SAFETY: the pointer and the length are those of a live string.
    unsafe { ffi::php_output_write(text.as_ptr().cast(), text.len()) };
}

/// Sleeps, but lets signal handlers and the time limit run when they are due, as they would in a loop in PHP.
pub fn sleep(duration: Micros) -> Result<(), Error> {
    let end = time::monotonic_now() + duration;
    while let left @ 1.. = end.saturating_sub(time::monotonic_now()) {
        // SAFETY: the first pointer is to a live timespec, and the second may be null.
        unsafe { libc::nanosleep(&time::timespec(left), std::ptr::null_mut()) };
        handle_interrupt();
        if ExecutorGlobals::has_exception() {
            return Err(Error::Thrown);
        }
    }
    Ok(())
}

fn handle_interrupt() {
    // SAFETY: both flags are one-byte atomics of this thread's executor, and this is what its VM does with them.
    unsafe {
        let globals = ffi::ext_php_rs_executor_globals();
        if AtomicBool::from_ptr((&raw mut (*globals).vm_interrupt).cast()).swap(false, SeqCst) {
            if AtomicBool::from_ptr((&raw mut (*globals).timed_out).cast()).load(SeqCst) {
                zend_timeout();
            }
            if let Some(interrupt) = ffi::zend_interrupt_function {
                interrupt((*globals).current_execute_data);
            }
        }
    }
}
