//! One call from PHP: its arguments, read by PHP's own rules, and its errors, as PHP's exceptions.

use std::ffi::{CStr, CString};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use ext_php_rs::exception::PhpException;
use ext_php_rs::ffi;
use ext_php_rs::types::{ZendCallable, ZendHashTable, ZendObject, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, ExecuteData, ce};

use super::declare::Class;
use super::object::{Object, Value};
use super::{STORE_EXCEPTION, engine};
use crate::failure::Failure;
use crate::input::Invalid;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Invalid(#[from] Invalid),
    #[error(transparent)]
    Store(#[from] Failure),
    #[error("{1}")]
    Misuse(&'static ClassEntry, String),
    #[error("PHP has an exception pending")]
    Thrown,
}

/// Makes a `fn(&Call) -> Result<Zval, Error>` callable by PHP.
macro_rules! handler {
    ($body:expr) => {{
        unsafe extern "C" fn handler(frame: *mut ext_php_rs::zend::ExecuteData, result: *mut ext_php_rs::types::Zval) {
            let body = $body;
            // SAFETY: PHP passes the running call's frame and its unset return value.
            unsafe { $crate::ext::call::Call::run(frame, result, body) }
        }
        handler
    }};
}
pub(super) use handler;

pub struct Call {
    frame: *mut ExecuteData,
    count: usize,
}

impl Call {
    /// # Safety
    /// The pointers must be those that PHP passes to an internal function.
    #[inline]
    pub unsafe fn run(frame: *mut ExecuteData, result: *mut Zval, body: impl FnOnce(&Self) -> Result<Zval, Error>) {
        // SAFETY: a running call's frame has its function and its number of arguments set.
        let (count, function) = unsafe { ((*frame).This.u2.num_args, &(*(*frame).func).common) };
        if !(function.required_num_args..=function.num_args).contains(&count) {
            // SAFETY: this only throws, naming the running function.
            return unsafe { ffi::zend_wrong_parameters_count_error(function.required_num_args, function.num_args) };
        }
        let call = Self { frame, count: count as usize };
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            let outcome = body(&call);
            Object::of(call.this_value()).inspect(|this| this.log_notices());
            outcome
        }));
        match outcome {
            // SAFETY: the return value holds nothing to free. Its second word is not ours to write.
            Ok(Ok(value)) => unsafe {
                let value = std::mem::ManuallyDrop::new(value);
                ((*result).value, (*result).u1) = (value.value, value.u1);
            },
            Ok(Err(error)) => error.throw(),
            Err(_) => {
                Error::Misuse(ce::error(), "Weir met an internal error; see the standard error log".into()).throw()
            }
        }
    }

    #[inline]
    pub fn this_value(&self) -> &Zval {
        // SAFETY: the frame outlives the call.
        unsafe { &(*self.frame).This }
    }

    #[inline]
    pub fn this(&self) -> &Object {
        Object::of(self.this_value()).expect("methods are called on Weir's objects")
    }

    /// `$this`, as a value to return.
    pub fn this_again(&self) -> Zval {
        let mut this = Zval::new();
        // SAFETY: a method's frame holds an object, to which this adds a reference.
        this.set_object(unsafe { &mut *self.this_value().value.obj });
        this
    }

    /// None if the caller left it out. PHP itself fills in those that named arguments skip.
    #[inline]
    fn slot(&self, index: usize) -> Option<*mut Zval> {
        const FIRST: usize = size_of::<ExecuteData>().div_ceil(size_of::<Zval>());
        // SAFETY: the arguments follow the frame, and `count` of them exist.
        (index < self.count).then(|| unsafe { self.frame.cast::<Zval>().add(FIRST + index) })
    }

    #[inline]
    fn argument(&self, index: usize) -> Option<&Zval> {
        // SAFETY: the frame keeps its arguments until the call returns.
        self.slot(index).map(|slot| unsafe { &*slot })
    }

    /// For a nullable parameter: None if it is null or left out.
    pub fn given(&self, index: usize) -> Option<&Zval> {
        self.argument(index).filter(|value| !value.is_null())
    }

    /// Reads a scalar as it is, or else as PHP would convert it for this caller, minding `strict_types`.
    #[inline]
    fn scalar<T>(
        &self,
        index: usize,
        expected: &str,
        mut value: T,
        as_it_is: impl FnOnce(&Zval) -> Option<T>,
        convert: unsafe extern "C" fn(*mut Zval, *mut T, u32) -> bool,
    ) -> Result<T, Error> {
        let Some(slot) = self.slot(index) else { return Ok(value) };
        if let Some(exact) = self.argument(index).and_then(as_it_is) {
            return Ok(exact);
        }
        // SAFETY: the slot is a live argument, which PHP's converters may replace in place.
        if unsafe { convert(slot, &mut value, index as u32 + 1) } && !ext_php_rs::zend::ExecutorGlobals::has_exception()
        {
            Ok(value)
        } else {
            Err(self.wrong_type(index, expected))
        }
    }

    #[inline]
    pub fn int(&self, index: usize, default: i64) -> Result<i64, Error> {
        self.scalar(index, "int", default, Zval::long, engine::zend_parse_arg_long_slow)
    }

    pub fn float(&self, index: usize, default: f64) -> Result<f64, Error> {
        self.scalar(index, "float", default, Zval::double, engine::zend_parse_arg_double_slow)
    }

    pub fn bool(&self, index: usize, default: bool) -> Result<bool, Error> {
        self.scalar(index, "bool", default, Zval::bool, engine::zend_parse_arg_bool_slow)
    }

    pub fn string<'a>(&'a self, index: usize, default: &'a [u8]) -> Result<&'a [u8], Error> {
        let as_it_is = |value: &Zval| value.zend_str().map(|text| text.as_ptr().cast_mut());
        let text = self.scalar(index, "string", null_mut(), as_it_is, engine::zend_parse_arg_str_slow)?;
        // SAFETY: unless it was left out, the argument's slot now owns this string.
        Ok(unsafe { text.as_ref() }.map_or(default, ZendStr::as_bytes))
    }

    pub fn nullable_string(&self, index: usize) -> Result<Option<&[u8]>, Error> {
        self.given(index).is_some().then(|| self.string(index, b"")).transpose()
    }

    /// A required `string|int`. An integer is the same key as its digits.
    #[inline]
    pub fn key<'a>(&'a self, index: usize, digits: &'a mut itoa::Buffer) -> Result<&'a [u8], Error> {
        let value = self.argument(index).expect("a key is required");
        if let Some(text) = value.zend_str() {
            return Ok(text.as_bytes());
        }
        if let Some(number) = value.long() {
            return Ok(digits.format(number).as_bytes());
        }
        let (slot, mut text, mut number) = (self.slot(index).expect("a key is required"), null_mut(), 0);
        // SAFETY: the slot is a live argument. If PHP makes a string of it, the slot owns that string.
        unsafe {
            if !engine::zend_parse_arg_str_or_long_slow(slot, &mut text, &mut number, index as u32 + 1)
                || ext_php_rs::zend::ExecutorGlobals::has_exception()
            {
                return Err(self.wrong_type(index, "string|int"));
            }
            Ok(text.as_ref().map_or_else(|| digits.format(number).as_bytes(), ZendStr::as_bytes))
        }
    }

    pub fn array(&self, index: usize) -> Result<Option<&ZendHashTable>, Error> {
        self.argument(index).map(|value| value.array().ok_or_else(|| self.wrong_type(index, "array"))).transpose()
    }

    /// As a Closure, so that a private method stays callable outside its class.
    pub fn callable(&self, index: usize) -> Result<Option<Zval>, Error> {
        let as_closure = |value: &Zval| {
            let convert = ZendCallable::try_from_name("Closure::fromCallable").ok().filter(|_| value.is_callable());
            convert
                .and_then(|convert| convert.try_call(vec![value]).ok())
                .ok_or_else(|| self.wrong_type(index, "?callable"))
        };
        self.given(index).map(as_closure).transpose()
    }

    pub fn instance(&self, index: usize, class: &Class) -> Result<Option<&ZendObject>, Error> {
        let Some(value) = self.argument(index) else { return Ok(None) };
        // SAFETY: the class was declared when the module started.
        let instance = value.object().filter(|object| object.instance_of(unsafe { &*class.entry() }));
        instance.map(Some).ok_or_else(|| self.wrong_type(index, class.name))
    }

    /// A required argument of this class or interface, and its Rust side if it has one.
    pub fn object(&self, index: usize, class: &Class) -> Result<Option<(&Object, &Value)>, Error> {
        self.instance(index, class)?;
        Ok(self.argument(index).and_then(Object::of).and_then(|object| Some((object, object.value.get()?))))
    }

    #[cold]
    fn wrong_type(&self, index: usize, expected: &str) -> Error {
        let given = self.argument(index).map(type_name).unwrap_or_default();
        let message = CString::new(format!("must be of type {expected}, {given} given")).unwrap_or_default();
        // SAFETY: the format takes the one string passed. PHP keeps an exception that is already pending.
        unsafe { engine::zend_argument_type_error(index as u32 + 1, c"%s".as_ptr(), message.as_ptr()) };
        Error::Thrown
    }
}

pub fn type_name(value: &Zval) -> String {
    // SAFETY: PHP returns a static or class-owned C string for any value.
    unsafe { CStr::from_ptr(engine::zend_zval_type_name(value)) }.to_string_lossy().into_owned()
}

impl Error {
    #[cold]
    pub fn unconstructed() -> Self {
        Self::Misuse(ce::error(), "The object's constructor has not run".into())
    }

    #[cold]
    fn throw(self) {
        let class = match self {
            Self::Invalid(_) => ce::value_error(),
            // SAFETY: the class was declared when the module started, and lives as long as it.
            Self::Store(_) => unsafe { &*STORE_EXCEPTION.entry() },
            Self::Misuse(class, _) => class,
            Self::Thrown => return,
        };
        PhpException::new(self.to_string().replace('\0', " "), 0, class).throw();
    }
}
