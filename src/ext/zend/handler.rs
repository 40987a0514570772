//! Rust functions as PHP's methods. ext-php-rs's macros cost more for each call than a decision in shared memory.
//!
//! A body is a function, or a closure that captures nothing. Each gets a C function of its own, and is inlined there.

use std::cell::OnceCell;
use std::ffi::CStr;
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use ext_php_rs::builders::FunctionBuilder;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::ExecuteData;

use super::call::Call;
use super::error::{Error, Result};
use super::object::{self, Native};
use super::signature::{Handler, Method, Parameter, Type};

pub fn method<T: Native>(
    name: &'static CStr,
    parameters: &[Parameter],
    returns: Type,
    body: impl Fn(&Call, &T) -> Result<Zval> + Copy,
) -> Method {
    let on_this = handler(
        #[inline(always)]
        move |call: &Call| {
            let this = this::<T>(call).get().ok_or_else(|| Error::misuse("The object's constructor has not run"))?;
            let outcome = body(call, this);
            this.after_call();
            outcome
        },
    );
    Method::new(name, parameters, Some(returns), on_this)
}

pub fn constructor<T: Native>(parameters: &[Parameter], body: impl Fn(&Call) -> Result<T> + Copy) -> Method {
    let fill_this = move |call: &Call| {
        this::<T>(call).set(body(call)?).map_err(|_| Error::misuse("The constructor has already run"))?;
        Ok(Zval::null())
    };
    Method::new(c"__construct", parameters, None, handler(fill_this))
}

pub fn static_method(
    name: &'static CStr,
    parameters: &[Parameter],
    returns: Type,
    body: impl Fn(&Call) -> Result<Zval> + Copy,
) -> Method {
    Method::new(name, parameters, Some(returns), handler(body)).into_static()
}

/// A function outside any class, for ext-php-rs to declare.
pub fn function<F: Fn(&Call) -> Result<Zval> + Copy>(name: &str, _body: F) -> FunctionBuilder<'static> {
    extern "C" fn by_reference<F: Fn(&Call) -> Result<Zval> + Copy>(frame: &mut ExecuteData, result: &mut Zval) {
        // SAFETY: PHP passes the running call's frame and its unset return value, and `function` was given an `F`.
        unsafe { run::<F>(frame, result) }
    }
    FunctionBuilder::new(name, by_reference::<F>)
}

#[inline]
fn this<T: Native>(call: &Call) -> &OnceCell<T> {
    object::native(call.this_value()).expect("a class and its methods have the same Rust type")
}

fn handler<F: Fn(&Call) -> Result<Zval> + Copy>(_body: F) -> Handler {
    run::<F>
}

/// # Safety
/// The pointers must be those that PHP passes to an internal function, and a value of `F` must have existed.
unsafe extern "C" fn run<F: Fn(&Call) -> Result<Zval> + Copy>(frame: *mut ExecuteData, result: *mut Zval) {
    const { assert!(size_of::<F>() == 0, "a body may capture nothing") };
    // SAFETY: a value without bytes that is `Copy` is the same as any other of its type. The caller vouches for the frame.
    let (body, call): (F, _) = unsafe { (std::mem::zeroed(), Call::new(frame)) };
    let Some(call) = call else { return };
    let outcome = catch_unwind(AssertUnwindSafe(|| body(&call)))
        .unwrap_or_else(|_| Err(Error::misuse("Weir met an internal error; see the standard error log")));
    match outcome.map(ManuallyDrop::new) {
        // SAFETY: the return value holds nothing to free. Its second word is not ours to write.
        Ok(value) => unsafe { ((*result).value, (*result).u1) = (value.value, value.u1) },
        // SAFETY: the body has returned, and nothing else here needs dropping.
        Err(error) => unsafe { error.raise() },
    }
}
