//! What PHP does for an extension: it runs code, answers the client, logs, and keeps settings.

use std::ffi::{CStr, CString, c_void};
use std::panic::catch_unwind;
use std::ptr::{self, null_mut};
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use ext_php_rs::builders::ModuleBuilder;
use ext_php_rs::ffi;
use ext_php_rs::flags::IniEntryPermission;
use ext_php_rs::types::{ZendStr, Zval};
use ext_php_rs::zend::{ExecutorGlobals, IniEntryDef, set_header, set_response_code};

use super::error::{Error, Result, guarded};
use super::value::value;

// From zend_exceptions.h, which ext-php-rs does not bind whole. It is the same from PHP 8.2 to 8.6.
unsafe extern "C" {
    fn zend_throw_unwind_exit();
    fn zend_clear_exception();
}

/// Calls a closure, or whatever else PHP can call.
pub fn call(callable: &Zval, arguments: &[Zval]) -> Result<Zval> {
    call_on(ptr::null(), callable, arguments)
}

/// Calls a function, or a static method such as `Closure::fromCallable`.
pub fn call_function(name: &str, arguments: &[Zval]) -> Result<Zval> {
    call(&value(name), arguments)
}

pub fn call_method(object: &Zval, name: &str, arguments: &[Zval]) -> Result<Zval> {
    assert!(object.is_object());
    call_on(object, &value(name), arguments)
}

fn call_on(object: *const Zval, callable: &Zval, arguments: &[Zval]) -> Result<Zval> {
    let mut result = Zval::new();
    let (callable, count, first) = (ptr::from_ref(callable).cast_mut(), arguments.len() as u32, arguments.as_ptr());
    // SAFETY: the values outlive the call, and PHP copies those that it passes on.
    guarded(|| unsafe {
        ffi::_call_user_function_impl(object.cast_mut(), callable, &mut result, count, first.cast_mut(), null_mut())
    })?;
    Ok(result.dereference().shallow_clone())
}

/// How many methods of this module's classes have been called on the way to here, the running one included. Those
/// of a suspended Fiber are not on that way.
pub fn calls_in_progress() -> usize {
    let innermost = ExecutorGlobals::get().current_execute_data;
    // SAFETY: a running frame links to its caller's or to null, and only an internal function names a module.
    unsafe {
        let frames = std::iter::successors(innermost.as_ref(), |frame| frame.prev_execute_data.as_ref());
        let functions = frames.filter_map(|frame| frame.func.as_ref());
        let internal = functions.filter(|function| u32::from(function.type_) == ffi::ZEND_INTERNAL_FUNCTION);
        let mut modules = internal.map(|function| function.internal_function.module);
        modules.next().map_or(0, |ours| 1 + modules.filter(|module| *module == ours).count())
    }
}

/// Ends the request as `exit` does, once the method has returned this error.
pub fn exit() -> Error {
    if !ExecutorGlobals::has_exception() {
        // SAFETY: a method is running and no exception is pending, which is all that PHP's own `exit` makes sure of.
        unsafe { zend_throw_unwind_exit() };
    }
    Error::Thrown
}

/// Carries on as if `outcome` had thrown nothing. A fatal error still stands.
pub fn discard_exception(mut outcome: Result<()>) -> Result<()> {
    // The exception's destructor may throw another.
    while let Err(Error::Thrown) = outcome {
        // SAFETY: a method is running, and Rust holds no pointer to the exception.
        outcome = guarded(|| unsafe { zend_clear_exception() });
    }
    outcome
}

/// False if output has begun, of which PHP then warns.
pub fn header(line: &str) -> Result<bool> {
    guarded(|| set_header(line).is_ok())
}

pub fn status(code: u16) -> Result<bool> {
    guarded(|| set_response_code(code).is_ok())
}

pub fn print(text: &str) -> Result<()> {
    // SAFETY: the pointer and the length are those of a live string.
    guarded(|| unsafe { ffi::php_output_write(text.as_ptr().cast(), text.len()) }).map(drop)
}

pub fn log(line: &str) {
    let line = CString::new(line.replace('\0', " ")).expect("the line has no NUL left");
    // SAFETY: the string outlives the call.
    unsafe { ffi::php_log_err_with_severity(line.as_ptr(), libc::LOG_WARNING) };
}

/// Sleeps, but lets signal handlers and the time limit run when they are due, as they would in a loop in PHP.
pub fn sleep(duration: Duration) -> Result<()> {
    let end = Instant::now() + duration;
    while let Some(left) = end.checked_duration_since(Instant::now()) {
        let left = libc::timespec { tv_sec: left.as_secs() as _, tv_nsec: left.subsec_nanos() as _ };
        // SAFETY: the first pointer is to a live timespec, and the second may be null.
        unsafe { libc::nanosleep(&left, null_mut()) };
        guarded(handle_interrupt)?;
    }
    Ok(())
}

fn handle_interrupt() {
    // SAFETY: both flags are one-byte atomics of this thread's executor, and this is what its VM does with them.
    unsafe {
        let globals = ffi::ext_php_rs_executor_globals();
        if AtomicBool::from_ptr((&raw mut (*globals).vm_interrupt).cast()).swap(false, SeqCst) {
            if AtomicBool::from_ptr((&raw mut (*globals).timed_out).cast()).load(SeqCst) {
                ffi::zend_timeout();
            }
            if let Some(interrupt) = ffi::zend_interrupt_function {
                interrupt((*globals).current_execute_data);
            }
        }
    }
}

/// Has `hook` run when a request or script ends, however it ends: after its shutdown functions and destructors, and
/// also after a fatal error. It runs again once other extensions have ended, as a session's handler runs only then. The
/// hook is told whether it may still log, and must not run PHP code. A module has one.
pub fn at_request_end(module: ModuleBuilder<'_>, hook: fn(bool)) -> ModuleBuilder<'_> {
    static HOOK: OnceLock<fn(bool)> = OnceLock::new();
    fn run(may_log: bool) -> i32 {
        // A panic has been printed, and must not abort the worker.
        let _ = catch_unwind(|| HOOK.get().map(|hook| hook(may_log)));
        0
    }
    extern "C" fn first(_kind: i32, _module_number: i32) -> i32 {
        run(true)
    }
    extern "C" fn last() -> i32 {
        run(false)
    }
    HOOK.get_or_init(|| hook);
    module.request_shutdown_function(first).post_deactivate_function(last)
}

/// An INI setting that takes any text, anywhere. Whoever reads it refuses a wrong value, and can say why.
pub const fn declared_setting(name: &'static CStr, default: &'static CStr) -> IniEntryDef {
    /// Without a handler, `ini_restore` does nothing.
    extern "C" fn accept<E>(_: *mut E, _: *mut ZendStr, _: *mut c_void, _: *mut c_void, _: *mut c_void, _: i32) -> i32 {
        0
    }
    IniEntryDef { on_modify: Some(accept), ..IniEntryDef::new(name, default, IniEntryPermission::All) }
}

/// Lends a setting's text to `read`, which must not run PHP code.
pub fn with_setting<T>(name: &CStr, read: impl FnOnce(&[u8]) -> T) -> T {
    // An int before PHP 8.6, and a bool since.
    let wants_original = Default::default();
    // SAFETY: PHP returns null, or a C string that lasts until the setting changes.
    unsafe {
        let text = ffi::zend_ini_string(name.as_ptr(), name.count_bytes(), wants_original);
        read(if text.is_null() { &[] } else { CStr::from_ptr(text).to_bytes() })
    }
}
