//! The types, parameters and methods that PHP is told of. ext-php-rs's builders have no union types.

use std::ffi::{CStr, c_char};
use std::ptr::{null, null_mut};

use ext_php_rs::args::ArgInfo;
use ext_php_rs::ffi;
use ext_php_rs::flags::DataType;
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{ExecuteData, FunctionEntry, ZendType};

pub(super) type Handler = unsafe extern "C" fn(*mut ExecuteData, *mut Zval);

#[derive(Clone, Copy)]
pub enum Type {
    Is(DataType),
    Nullable(DataType),
    StringOrInt,
    NullableStringOrInt,
}

pub const BOOL: Type = Type::Is(DataType::Bool);
pub const INT: Type = Type::Is(DataType::Long);
pub const FLOAT: Type = Type::Is(DataType::Double);
pub const STRING: Type = Type::Is(DataType::String);
pub const ARRAY: Type = Type::Is(DataType::Array);
pub const OBJECT: Type = Type::Is(DataType::ANY_OBJECT);
pub const VOID: Type = Type::Is(DataType::Void);
pub const CALLABLE: Type = Type::Is(DataType::Callable);
pub const NULLABLE_STRING: Type = STRING.or_null();

#[derive(Clone, Copy)]
pub struct Parameter {
    name: &'static CStr,
    kind: Type,
    /// As PHP source.
    default: Option<&'static CStr>,
    is_sensitive: bool,
}

#[derive(Clone)]
pub struct Method {
    pub(super) name: &'static CStr,
    parameters: Vec<Parameter>,
    returns: Option<Type>,
    handler: Option<Handler>,
    flags: u32,
}

impl Type {
    pub const fn or_null(self) -> Self {
        match self {
            Self::Is(kind) | Self::Nullable(kind) => Self::Nullable(kind),
            Self::StringOrInt | Self::NullableStringOrInt => Self::NullableStringOrInt,
        }
    }

    pub(super) fn to_zend(self) -> ZendType {
        let of = |kind, nullable| ZendType::empty_from_type(kind, false, false, nullable).expect("no name has a NUL");
        let or_int =
            |other: Self| ZendType { ptr: null_mut(), type_mask: other.to_zend().type_mask | INT.to_zend().type_mask };
        match self {
            Self::Is(kind) => of(kind, false),
            Self::Nullable(kind) => of(kind, true),
            Self::StringOrInt => or_int(STRING),
            Self::NullableStringOrInt => or_int(NULLABLE_STRING),
        }
    }
}

impl Parameter {
    pub const fn new(name: &'static CStr, kind: Type) -> Self {
        Self { name, kind, default: None, is_sensitive: false }
    }

    pub const fn or(self, default: &'static CStr) -> Self {
        Self { default: Some(default), ..self }
    }

    /// Keeps the value out of stack traces.
    pub const fn sensitive(self) -> Self {
        Self { is_sensitive: true, ..self }
    }
}

impl Method {
    pub(super) fn new(name: &'static CStr, parameters: &[Parameter], returns: Option<Type>, handler: Handler) -> Self {
        Self { name, parameters: parameters.to_vec(), returns, handler: Some(handler), flags: ffi::ZEND_ACC_PUBLIC }
    }

    pub fn private(self) -> Self {
        Self { flags: self.flags & !ffi::ZEND_ACC_PUBLIC | ffi::ZEND_ACC_PRIVATE, ..self }
    }

    pub(super) fn into_static(self) -> Self {
        Self { flags: self.flags | ffi::ZEND_ACC_STATIC, ..self }
    }

    pub(super) fn to_abstract(&self) -> Self {
        Self { handler: None, flags: self.flags | ffi::ZEND_ACC_ABSTRACT, ..self.clone() }
    }

    /// Counted from 1.
    pub(super) fn sensitive_parameters(&self) -> impl Iterator<Item = u32> {
        (1..).zip(&self.parameters).filter(|(_, parameter)| parameter.is_sensitive).map(|(number, _)| number)
    }

    /// PHP keeps pointers into these tables for as long as it runs, so they are leaked.
    pub(super) fn to_zend(&self) -> FunctionEntry {
        let required = self.parameters.iter().take_while(|parameter| parameter.default.is_none()).count();
        let returns = self.returns.map_or(ZendType::empty(false, false), Type::to_zend);
        let mut info = vec![ArgInfo { name: required as *const c_char, type_: returns, default_value: null() }];
        info.extend(self.parameters.iter().map(|parameter| ArgInfo {
            name: parameter.name.as_ptr(),
            type_: parameter.kind.to_zend(),
            default_value: parameter.default.map_or(null(), CStr::as_ptr),
        }));
        let mut entry = FunctionEntry::end();
        // The flags have 64 bits from PHP 8.6 on.
        (entry.fname, entry.handler, entry.flags) = (self.name.as_ptr(), self.handler, self.flags as _);
        (entry.num_args, entry.arg_info) = (self.parameters.len() as u32, info.leak().as_ptr());
        entry
    }
}
