//! A PHP object with a Rust value in front of it.

use std::cell::OnceCell;
use std::ffi::c_int;
use std::marker::PhantomData;
use std::mem::offset_of;
use std::ptr::{self, null_mut};
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use ext_php_rs::ffi::{self, HashTable, zend_class_entry, zend_object, zend_object_handlers};
use ext_php_rs::types::Zval;

/// The Rust side of the objects of one class, or of several.
pub trait Native: Sized + 'static {
    /// A static of this type's own.
    fn shape() -> &'static Shape<Self>;

    /// What a new object holds, if its class has no constructor.
    fn initial() -> Option<Self> {
        None
    }

    /// The PHP values that this keeps alive, which PHP's cycle collector must see.
    fn kept(&self) -> &[Zval];

    /// Runs after each method, whatever its outcome.
    fn after_call(&self);

    /// The Rust side of a value, if that is a constructed object of this type.
    #[inline]
    fn of(value: &Zval) -> Option<&Self> {
        native(value)?.get()
    }
}

/// The handlers of the objects that hold a `T`, by whose address those objects are known.
pub struct Shape<T>(AtomicPtr<zend_object_handlers>, PhantomData<fn(T) -> T>);

#[repr(C)]
struct Allocation<T> {
    /// Empty until a constructor has run.
    native: OnceCell<T>,
    /// Last, because the declared properties follow it.
    standard: zend_object,
}

impl<T: Native> Shape<T> {
    const OFFSET: usize = {
        assert!(align_of::<Allocation<T>>() <= ffi::ZEND_MM_ALIGNMENT as usize);
        offset_of!(Allocation<T>, standard)
    };

    pub const fn new() -> Self {
        Self(AtomicPtr::new(null_mut()), PhantomData)
    }

    /// Runs while the module starts, before any object is made.
    pub(super) fn prepare(&self) {
        if self.0.load(Relaxed).is_null() {
            // SAFETY: PHP's standard handlers are a constant.
            let mut handlers = unsafe { ffi::std_object_handlers };
            handlers.offset = Self::OFFSET as _;
            handlers.free_obj = Some(free::<T>);
            handlers.get_gc = Some(references::<T>);
            handlers.clone_obj = None;
            self.0.store(Box::leak(Box::new(handlers)), Relaxed);
        }
    }
}

/// None unless the value is an object that has room for a `T`.
#[inline]
pub(super) fn native<T: Native>(value: &Zval) -> Option<&OnceCell<T>> {
    // SAFETY: the type's low byte says whether the union holds an object, and only `create` sets these handlers.
    unsafe {
        let is_ours = value.u1.v.type_ == ffi::IS_OBJECT as u8
            && ptr::eq((*value.value.obj).handlers, T::shape().0.load(Relaxed));
        is_ours.then(|| &*cell(value.value.obj))
    }
}

/// # Safety
/// `class` must have exactly `N` properties, and a class must have been declared with `T`.
pub(super) unsafe fn instantiate<T: Native, const N: usize>(
    class: *mut zend_class_entry,
    native: T,
    properties: [Zval; N],
) -> Zval {
    let mut instance = Zval::new();
    // SAFETY: the slots exist and are still unwritten, and the new object's one reference goes to `instance`.
    unsafe {
        let standard = allocate(class, OnceCell::from(native));
        (&raw mut (*standard).properties_table).cast::<[Zval; N]>().write(properties);
        (instance.value.obj, instance.u1.type_info) = (standard, ffi::IS_OBJECT_EX);
    }
    instance
}

/// # Safety
/// `class` must have been declared with `T`.
pub(super) unsafe extern "C" fn create<T: Native>(class: *mut zend_class_entry) -> *mut zend_object {
    // SAFETY: the caller vouches for the class, and PHP writes the properties.
    unsafe {
        let standard = allocate(class, T::initial().map_or_else(OnceCell::new, OnceCell::from));
        ffi::object_properties_init(standard, class);
        standard
    }
}

/// Leaves the properties for the caller to write.
#[inline]
unsafe fn allocate<T: Native>(class: *mut zend_class_entry, native: OnceCell<T>) -> *mut zend_object {
    // SAFETY: PHP allocates room for the structure and the class's properties.
    unsafe {
        let allocation: *mut Allocation<T> =
            ffi::ext_php_rs_zend_object_alloc(size_of::<Allocation<T>>(), class).cast();
        (&raw mut (*allocation).native).write(native);
        let standard = &raw mut (*allocation).standard;
        ffi::zend_object_std_init(standard, class);
        (*standard).handlers = T::shape().0.load(Relaxed);
        standard
    }
}

#[inline]
fn cell<T: Native>(standard: *mut zend_object) -> *mut OnceCell<T> {
    standard.wrapping_byte_sub(Shape::<T>::OFFSET).cast()
}

unsafe extern "C" fn free<T: Native>(standard: *mut zend_object) {
    // SAFETY: PHP calls this once, on an object from `allocate`.
    unsafe {
        cell::<T>(standard).drop_in_place();
        ffi::zend_object_std_dtor(standard);
    }
}

/// Declared properties are left out: those of native classes hold no arrays or objects.
unsafe extern "C" fn references<T: Native>(
    standard: *mut zend_object,
    table: *mut *mut Zval,
    count: *mut c_int,
) -> *mut HashTable {
    // SAFETY: PHP passes an object from `allocate`, and two pointers to fill in.
    unsafe {
        let kept = (*cell::<T>(standard)).get().map_or(&[][..], T::kept);
        (*table, *count) = (kept.as_ptr().cast_mut(), kept.len() as c_int);
    }
    null_mut()
}
