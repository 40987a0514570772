//! The arguments of one call from PHP, read by PHP's own rules. ext-php-rs's parser ignores `strict_types`, and
//! allocates for each call.

use std::ffi::CString;
use std::ptr::null_mut;

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendHashTable, ZendStr, Zval};
use ext_php_rs::zend::ExecuteData;

use super::class::Class;
use super::error::{Error, Result, guarded};
use super::object::Native;
use super::value::{HeldString, type_name};
use super::{coerce, engine};

pub struct Call {
    frame: *mut ExecuteData,
    count: usize,
}

impl Call {
    /// None if the number of arguments is wrong, which has then been thrown.
    ///
    /// # Safety
    /// `frame` must be that of the running internal function, and outlast the result.
    #[inline]
    pub(super) unsafe fn new(frame: *mut ExecuteData) -> Option<Self> {
        // SAFETY: a running call's frame has its function and its number of arguments set.
        let (count, function) = unsafe { ((*frame).This.u2.num_args, &(*(*frame).func).common) };
        if !(function.required_num_args..=function.num_args).contains(&count) {
            // SAFETY: this only throws, naming the running function.
            unsafe { ffi::zend_wrong_parameters_count_error(function.required_num_args, function.num_args) };
            return None;
        }
        Some(Self { frame, count: count as usize })
    }

    #[inline]
    pub(super) fn this_value(&self) -> &Zval {
        // SAFETY: the frame outlives the call.
        unsafe { &(*self.frame).This }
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

    /// Has PHP convert an argument as it would for this caller, minding `strict_types`. `parse` gets the slot, which
    /// it may replace in place, somewhere to put the result, and the argument's number.
    #[cold]
    fn convert<T>(
        &self,
        index: usize,
        expected: &str,
        mut value: T,
        parse: impl FnOnce(*mut Zval, &mut T, u32) -> bool,
    ) -> Result<T> {
        let slot = self.slot(index).expect("only a given argument is converted");
        let is_converted = guarded(|| parse(slot, &mut value, index as u32 + 1))?;
        if is_converted { Ok(value) } else { Err(self.wrong_type(index, expected)) }
    }

    #[inline]
    pub fn int(&self, index: usize, default: i64) -> Result<i64> {
        // SAFETY: `convert` passes a live argument.
        let parse = |slot, to: &mut _, number| unsafe { ffi::zend_parse_arg_long_slow(slot as _, to, number) };
        self.argument(index).map_or(Some(default), Zval::long).map_or_else(|| self.convert(index, "int", 0, parse), Ok)
    }

    pub fn nullable_int(&self, index: usize) -> Result<Option<i64>> {
        self.given(index).is_some().then(|| self.int(index, 0)).transpose()
    }

    pub fn float(&self, index: usize, default: f64) -> Result<f64> {
        // SAFETY: `convert` passes a live argument.
        let parse = |slot, to: &mut _, number| unsafe { coerce::float(slot, to, number) };
        let as_it_is = |value: &Zval| value.double().or_else(|| value.long().map(|whole| whole as f64));
        self.argument(index)
            .map_or(Some(default), as_it_is)
            .map_or_else(|| self.convert(index, "float", 0.0, parse), Ok)
    }

    pub fn bool(&self, index: usize, default: bool) -> Result<bool> {
        // SAFETY: `convert` passes a live argument.
        let parse = |slot, to: &mut _, number| unsafe { coerce::bool(slot, to, number) };
        let as_it_is = self.argument(index).map_or(Some(default), Zval::bool);
        as_it_is.map_or_else(|| self.convert(index, "bool", false, parse), Ok)
    }

    pub fn string<'a>(&'a self, index: usize, default: &'a [u8]) -> Result<&'a [u8]> {
        if self.argument(index).is_some_and(|value| !value.is_string()) {
            // SAFETY: `convert` passes a live argument.
            let parse = |slot, to: &mut _, number| unsafe { coerce::string(slot, to, number) };
            self.convert(index, "string", null_mut(), parse)?;
        }
        Ok(self.argument(index).map_or(default, |value| value.zend_str().expect("it was converted").as_bytes()))
    }

    pub fn nullable_string(&self, index: usize) -> Result<Option<&[u8]>> {
        self.given(index).is_some().then(|| self.string(index, b"")).transpose()
    }

    /// A required `string|int`. An integer is given as its digits.
    #[inline]
    pub fn string_or_int<'a>(&'a self, index: usize, digits: &'a mut itoa::Buffer) -> Result<&'a [u8]> {
        let value = self.argument(index).expect("the argument is required");
        match value.zend_str() {
            Some(text) => Ok(text.as_bytes()),
            None => self.other_than_string(index, digits),
        }
    }

    #[inline(never)]
    fn other_than_string<'a>(&'a self, index: usize, digits: &'a mut itoa::Buffer) -> Result<&'a [u8]> {
        let (text, whole) = match self.argument(index).and_then(Zval::long) {
            Some(whole) => (null_mut(), whole),
            // SAFETY: `convert` passes a live argument.
            None => self.convert(index, "string|int", (null_mut(), 0), |slot, (text, whole), number| unsafe {
                ffi::zend_parse_arg_str_or_long_slow(slot, text, whole, number)
            })?,
        };
        // SAFETY: if PHP made a string of the argument, the argument's slot owns it.
        Ok(unsafe { text.as_ref() }.map_or_else(|| digits.format(whole).as_bytes(), ZendStr::as_bytes))
    }

    pub fn nullable_string_or_int<'a>(
        &'a self,
        index: usize,
        digits: &'a mut itoa::Buffer,
    ) -> Result<Option<&'a [u8]>> {
        self.given(index).map(|_| self.string_or_int(index, digits)).transpose()
    }

    /// A required `string|int`, to keep past the call without a copy.
    pub fn held_string_or_int(&self, index: usize) -> Result<HeldString> {
        let digits = &mut itoa::Buffer::new();
        let text = self.string_or_int(index, digits)?;
        Ok(HeldString::share_or_copy(self.argument(index).expect("the argument is required"), text))
    }

    pub fn array(&self, index: usize) -> Result<Option<&ZendHashTable>> {
        self.argument(index).map(|value| value.array().ok_or_else(|| self.wrong_type(index, "array"))).transpose()
    }

    pub fn nullable_array(&self, index: usize) -> Result<Option<&Zval>> {
        match self.given(index) {
            Some(value) if !value.is_array() => Err(self.wrong_type(index, "?array")),
            value => Ok(value),
        }
    }

    /// As a Closure, so that a private method stays callable outside its class.
    pub fn nullable_callable(&self, index: usize) -> Result<Option<Zval>> {
        let Some(value) = self.given(index) else { return Ok(None) };
        if !guarded(|| value.is_callable())? {
            return Err(self.wrong_type(index, "?callable"));
        }
        engine::call_function("Closure::fromCallable", std::slice::from_ref(value)).map(Some)
    }

    /// An object of this class or interface. None if it was left out.
    pub fn instance(&self, index: usize, class: &Class) -> Result<Option<&Zval>> {
        match self.argument(index) {
            Some(value) if !class.has_instance(value) => Err(self.wrong_type(index, class.name)),
            value => Ok(value),
        }
    }

    pub fn nullable_instance(&self, index: usize, class: &Class) -> Result<Option<&Zval>> {
        match self.given(index) {
            Some(value) if !class.has_instance(value) => Err(self.wrong_type(index, &format!("?{}", class.name))),
            value => Ok(value),
        }
    }

    /// The Rust side of an object of this class or interface, if it has one.
    pub fn native<T: Native>(&self, index: usize, class: &Class) -> Result<Option<&T>> {
        Ok(self.instance(index, class)?.and_then(T::of))
    }

    #[cold]
    fn wrong_type(&self, index: usize, expected: &str) -> Error {
        let given = self.argument(index).map(type_name).unwrap_or_default();
        let message = CString::new(format!("must be of type {expected}, {given} given")).unwrap_or_default();
        // SAFETY: the format takes the one string passed.
        unsafe { ffi::zend_argument_type_error(index as u32 + 1, c"%s".as_ptr(), message.as_ptr()) };
        Error::Thrown
    }
}
