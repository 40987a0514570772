//! Classes and interfaces. ext-php-rs's builders have neither readonly typed properties nor sensitive parameters.

use std::ffi::c_void;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use ext_php_rs::convert::IntoZval;
use ext_php_rs::ffi::{self, HashTable, zend_function};
use ext_php_rs::flags::DataType;
use ext_php_rs::types::{ZendObject, ZendStr, Zval};
use ext_php_rs::zend::{ClassEntry, FunctionEntry};

use super::engine;
use super::error::{Error, Result};
use super::object::{self, Native};
use super::signature::{Method, Type};

// From zend_attributes.h, which ext-php-rs does not read. It is the same from PHP 8.2 to 8.6.
const ZEND_ATTRIBUTE_PERSISTENT: u32 = 1;
unsafe extern "C" {
    fn zend_add_attribute(
        attributes: *mut *mut HashTable,
        name: *mut ZendStr,
        argument_count: u32,
        flags: u32,
        offset: u32,
        line: u32,
    ) -> *mut c_void;
}

pub struct Class {
    pub name: &'static str,
    entry: AtomicPtr<ClassEntry>,
}

impl Class {
    pub const fn named(name: &'static str) -> Self {
        Self { name, entry: AtomicPtr::new(null_mut()) }
    }

    pub fn kind(&self) -> Type {
        Type::Is(DataType::object(self.name))
    }

    #[inline]
    pub(super) fn entry(&self) -> &'static ClassEntry {
        // SAFETY: internal classes last as long as the module.
        unsafe { self.entry.load(Relaxed).as_ref() }.expect("the class was declared or found at the start")
    }

    /// An object of a native class. `properties` are all that the class declares, in order.
    #[inline]
    pub fn instantiate<T: Native, const N: usize>(&self, native: T, properties: [Zval; N]) -> Zval {
        assert_eq!(self.entry().default_properties_count as usize, N);
        // SAFETY: the number of properties is right, and an object is only ever read as the type that it was made with.
        unsafe { object::instantiate(self.entry.load(Relaxed), native, properties) }
    }

    pub fn has_instance(&self, value: &Zval) -> bool {
        value.object().is_some_and(|object| object.instance_of(self.entry()))
    }

    /// `new`, for a class of PHP's own.
    pub fn construct(&self, arguments: &[Zval]) -> Result<Zval> {
        let instance = ZendObject::new(self.entry()).into_zval(false).expect("an object converts");
        engine::call_method(&instance, "__construct", arguments)?;
        Ok(instance)
    }

    #[cold]
    pub fn exception(&self, message: String) -> Error {
        Error::New(self.entry(), message)
    }
}

/// These run only while the module starts.
impl Class {
    /// For a class or interface that PHP provides.
    pub fn find(&self) -> &Self {
        // SAFETY: the table exists before any module starts, and PHP copies the name.
        let entry = unsafe {
            let table = (*ffi::ext_php_rs_compiler_globals()).class_table;
            ffi::zend_hash_str_find_ptr_lc(table, self.name.as_ptr().cast(), self.name.len())
        };
        self.entry.store(entry.cast(), Relaxed);
        self
    }

    /// A final class whose objects hold a `T`. It implements `interface`, and whatever that extends.
    pub fn declare<T: Native>(&self, methods: &[Method], interface: Option<&Self>) {
        T::shape().prepare();
        // SAFETY: the module is starting, and the template is complete.
        let class = unsafe { &mut *ffi::zend_register_internal_class_ex(&mut self.template(methods), null_mut()) };
        class.ce_flags |= ffi::ZEND_ACC_FINAL | ffi::ZEND_ACC_NOT_SERIALIZABLE | ffi::ZEND_ACC_NO_DYNAMIC_PROPERTIES;
        class.__bindgen_anon_2.create_object = Some(object::create::<T>);
        self.finish(class, methods, interface);
    }

    /// A final class that has only static methods.
    pub fn declare_static(&self, methods: &[Method]) {
        // SAFETY: the module is starting, and the template is complete.
        let class = unsafe { &mut *ffi::zend_register_internal_class_ex(&mut self.template(methods), null_mut()) };
        class.ce_flags |= ffi::ZEND_ACC_FINAL;
        self.finish(class, methods, None);
    }

    /// `methods` are those that it adds to `parent`'s.
    pub fn declare_interface(&self, methods: &[Method], parent: Option<&Self>) {
        let methods: Vec<_> = methods.iter().map(Method::to_abstract).collect();
        // SAFETY: the module is starting, and the template is complete.
        self.finish(unsafe { ffi::zend_register_internal_interface(&mut self.template(&methods)) }, &methods, parent);
    }

    /// A final class that adds nothing to its parent.
    pub fn declare_subclass(&self, parent: &Self) {
        let parent = std::ptr::from_ref(parent.entry()).cast_mut();
        // SAFETY: the module is starting, the template is complete, and the parent is registered.
        let class = unsafe { &mut *ffi::zend_register_internal_class_ex(&mut self.template(&[]), parent) };
        class.ce_flags |= ffi::ZEND_ACC_FINAL;
        self.finish(class, &[], None);
    }

    /// `kind` must name no class.
    pub fn declare_readonly_property(&self, name: &str, kind: Type) {
        let mut uninitialized = Zval::new();
        uninitialized.u1.type_info = ffi::IS_UNDEF;
        let flags = (ffi::ZEND_ACC_PUBLIC | ffi::ZEND_ACC_READONLY) as i32;
        let (class, name) = (self.entry.load(Relaxed), interned(name));
        // SAFETY: the module is starting, and the class is declared.
        unsafe { ffi::zend_declare_typed_property(class, name, &mut uninitialized, flags, null_mut(), kind.to_zend()) };
    }

    fn template(&self, methods: &[Method]) -> ClassEntry {
        let entries: Vec<_> = methods.iter().map(Method::to_zend).chain([FunctionEntry::end()]).collect();
        // SAFETY: all zeros is the state from which PHP's own INIT_CLASS_ENTRY starts.
        let mut template: ClassEntry = unsafe { std::mem::zeroed() };
        template.name = interned(self.name);
        template.info.internal.builtin_functions = entries.leak().as_ptr();
        template
    }

    fn finish(&self, class: *mut ClassEntry, methods: &[Method], interface: Option<&Self>) {
        self.entry.store(class, Relaxed);
        methods.iter().for_each(|method| self.hide_sensitive_arguments(method));
        if let Some(interface) = interface {
            // SAFETY: the module is starting, and both are registered.
            unsafe { ffi::zend_do_implement_interface(class, std::ptr::from_ref(interface.entry()).cast_mut()) };
        }
    }

    fn hide_sensitive_arguments(&self, method: &Method) {
        for number in method.sensitive_parameters() {
            // SAFETY: the module is starting, and the method has just been registered in this class.
            unsafe {
                let (table, name) = (&self.entry().function_table, method.name);
                let function: *mut zend_function =
                    ffi::zend_hash_str_find_ptr_lc(table, name.as_ptr(), name.count_bytes()).cast();
                let (attributes, name) = (&raw mut (*function).common.attributes, interned("SensitiveParameter"));
                zend_add_attribute(attributes, name, 0, ZEND_ATTRIBUTE_PERSISTENT, number, 0);
            }
        }
    }
}

fn interned(text: &str) -> *mut ZendStr {
    ZendStr::new_interned(text, true).into_raw()
}
