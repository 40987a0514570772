//! Declares classes and methods from tables. ext-php-rs's macros cannot express union types, readonly typed
//! properties or sensitive parameters, and they cost more for each call than a decision in shared memory does.

use std::ffi::{CStr, c_char};
use std::mem::ManuallyDrop;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use ext_php_rs::args::ArgInfo;
use ext_php_rs::ffi::{self, zend_class_entry, zend_function};
use ext_php_rs::flags::DataType;
use ext_php_rs::types::{ZendStr, Zval};
use ext_php_rs::zend::{ExecuteData, FunctionEntry, ZendType};

use super::{engine, object};

pub type Handler = unsafe extern "C" fn(*mut ExecuteData, *mut Zval);

#[derive(Clone, Copy)]
pub enum Type {
    Is(DataType),
    Nullable(DataType),
    /// `string|int`.
    Key,
}

pub const BOOL: Type = Type::Is(DataType::Bool);
pub const INT: Type = Type::Is(DataType::Long);
pub const FLOAT: Type = Type::Is(DataType::Double);
pub const STRING: Type = Type::Is(DataType::String);
pub const ARRAY: Type = Type::Is(DataType::Array);
pub const VOID: Type = Type::Is(DataType::Void);
pub const NULLABLE_STRING: Type = Type::Nullable(DataType::String);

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
    name: &'static CStr,
    parameters: Vec<Parameter>,
    returns: Option<Type>,
    handler: Option<Handler>,
    flags: u32,
}

pub struct Class {
    pub name: &'static str,
    entry: AtomicPtr<zend_class_entry>,
}

impl Type {
    fn to_zend(self) -> ZendType {
        let of = |kind, nullable| ZendType::empty_from_type(kind, false, false, nullable).expect("no name has a NUL");
        match self {
            Self::Is(kind) => of(kind, false),
            Self::Nullable(kind) => of(kind, true),
            Self::Key => ZendType { ptr: null_mut(), type_mask: STRING.to_zend().type_mask | INT.to_zend().type_mask },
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
    pub fn new(name: &'static CStr, parameters: &[Parameter], returns: Type, handler: Handler) -> Self {
        Self { name, returns: Some(returns), ..Self::constructor(parameters, handler) }
    }

    pub fn constructor(parameters: &[Parameter], handler: Handler) -> Self {
        let (name, parameters) = (c"__construct", parameters.to_vec());
        Self { name, parameters, returns: None, handler: Some(handler), flags: ffi::ZEND_ACC_PUBLIC }
    }

    pub fn private(self) -> Self {
        Self { flags: ffi::ZEND_ACC_PRIVATE, ..self }
    }

    /// PHP keeps pointers into these tables for as long as it runs, so they are leaked.
    fn to_zend(&self) -> FunctionEntry {
        let required = self.parameters.iter().take_while(|parameter| parameter.default.is_none()).count();
        let returns = self.returns.map_or(ZendType::empty(false, false), Type::to_zend);
        let mut info = vec![ArgInfo { name: required as *const c_char, type_: returns, default_value: null() }];
        info.extend(self.parameters.iter().map(|parameter| ArgInfo {
            name: parameter.name.as_ptr(),
            type_: parameter.kind.to_zend(),
            default_value: parameter.default.map_or(null(), CStr::as_ptr),
        }));
        let mut entry = FunctionEntry::end();
        (entry.fname, entry.handler, entry.flags) = (self.name.as_ptr(), self.handler, self.flags);
        (entry.num_args, entry.arg_info) = (self.parameters.len() as u32, info.leak().as_ptr());
        entry
    }
}

/// Every `declare` function runs only while the module starts.
impl Class {
    pub const fn named(name: &'static str) -> Self {
        Self { name, entry: AtomicPtr::new(null_mut()) }
    }

    pub const fn kind(&self) -> Type {
        Type::Is(DataType::object(self.name))
    }

    #[inline]
    pub fn entry(&self) -> *mut zend_class_entry {
        self.entry.load(Relaxed)
    }

    /// A final class whose objects hold Rust values.
    pub fn declare(&self, methods: &[Method], interface: Option<&Self>) {
        // SAFETY: the module is starting, the template is complete, and the interface was declared before.
        unsafe {
            let class = ffi::zend_register_internal_class_ex(&mut self.template(methods), null_mut());
            (*class).ce_flags |=
                ffi::ZEND_ACC_FINAL | ffi::ZEND_ACC_NOT_SERIALIZABLE | ffi::ZEND_ACC_NO_DYNAMIC_PROPERTIES;
            (*class).__bindgen_anon_2.create_object = Some(object::create);
            if let Some(interface) = interface {
                ffi::zend_do_implement_interface(class, interface.entry());
            }
            self.entry.store(class, Relaxed);
        }
        methods.iter().for_each(|method| self.hide_sensitive_arguments(method));
    }

    pub fn declare_interface(&self, methods: &[Method]) {
        let flags = ffi::ZEND_ACC_PUBLIC | ffi::ZEND_ACC_ABSTRACT;
        let methods: Vec<_> = methods.iter().map(|method| Method { handler: None, flags, ..method.clone() }).collect();
        // SAFETY: the module is starting, and the template is complete.
        self.entry.store(unsafe { ffi::zend_register_internal_interface(&mut self.template(&methods)) }, Relaxed);
        methods.iter().for_each(|method| self.hide_sensitive_arguments(method));
    }

    pub fn declare_runtime_exception(&self) {
        // SAFETY: the module is starting, after SPL, which is part of every PHP.
        unsafe {
            let class = ffi::zend_register_internal_class_ex(&mut self.template(&[]), engine::spl_ce_RuntimeException);
            (*class).ce_flags |= ffi::ZEND_ACC_FINAL;
            self.entry.store(class, Relaxed);
        }
    }

    /// An enum whose cases are backed by their names in lower case.
    pub fn declare_enum(&self, cases: impl Iterator<Item = &'static CStr>) {
        let name = interned(self.name);
        // SAFETY: the module is starting, PHP's strings end in a NUL, and each case takes over its value.
        unsafe {
            let class = ffi::zend_register_internal_enum((*name).val.as_ptr(), ffi::IS_STRING as u8, null());
            for case in cases {
                let mut value = ManuallyDrop::new(Zval::new());
                value.set_zend_string(ZendStr::new_interned(case.to_bytes().to_ascii_lowercase(), true));
                engine::zend_enum_add_case_cstr(class, case.as_ptr(), &mut *value);
            }
            self.entry.store(class, Relaxed);
        }
    }

    pub fn declare_readonly_property(&self, name: &str, kind: Type) {
        const READONLY: u32 = 1 << 7;
        let mut uninitialized = Zval::new();
        uninitialized.u1.type_info = ffi::IS_UNDEF;
        let flags = (ffi::ZEND_ACC_PUBLIC | READONLY) as i32;
        // SAFETY: the module is starting, the class is declared, and the type names no class.
        unsafe {
            let (class, name) = (self.entry(), interned(name));
            engine::zend_declare_typed_property(class, name, &mut uninitialized, flags, null_mut(), kind.to_zend());
        }
    }

    fn template(&self, methods: &[Method]) -> zend_class_entry {
        let entries: Vec<_> = methods.iter().map(Method::to_zend).chain([FunctionEntry::end()]).collect();
        // SAFETY: all zeros is the state from which PHP's own INIT_CLASS_ENTRY starts.
        let mut template: zend_class_entry = unsafe { std::mem::zeroed() };
        template.name = interned(self.name);
        template.info.internal.builtin_functions = entries.leak().as_ptr();
        template
    }

    fn hide_sensitive_arguments(&self, method: &Method) {
        for (number, _) in (1..).zip(&method.parameters).filter(|(_, parameter)| parameter.is_sensitive) {
            // SAFETY: the module is starting, and the method has just been registered in this class.
            unsafe {
                let (table, name) = (&raw const (*self.entry()).function_table, method.name);
                let function: *mut zend_function =
                    ffi::zend_hash_str_find_ptr_lc(table, name.as_ptr(), name.count_bytes()).cast();
                let (attributes, name) = (&raw mut (*function).common.attributes, interned("SensitiveParameter"));
                engine::zend_add_attribute(attributes, name, 0, engine::ATTRIBUTE_PERSISTENT, number, 0);
            }
        }
    }
}

fn interned(text: &str) -> *mut ZendStr {
    ZendStr::new_interned(text, true).into_raw()
}
