//! A PHP object with a Rust value in front of it. All of Weir's classes share this one shape.

use std::cell::{Cell, OnceCell, RefCell};
use std::ffi::c_int;
use std::mem::offset_of;
use std::ptr::{self, null_mut};
use std::rc::Rc;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

use ext_php_rs::ffi::{self, HashTable, zend_class_entry, zend_object, zend_object_handlers};
use ext_php_rs::types::Zval;
use ext_php_rs::zend::{ExecutorGlobals, ce};

use super::call::Error;
use super::combined::OwnedPart;
use super::declare::Class;
use crate::input;
use crate::limiter::{Decision, Limiter, Store};
use crate::time::Micros;

/// A clock that calls its own limiter would otherwise overflow the C stack.
const DEEPEST_CLOCK_CALL: u8 = 32;

static HANDLERS: AtomicPtr<zend_object_handlers> = AtomicPtr::new(null_mut());

pub enum Value {
    Store(Rc<Store>),
    Limiter(Rc<Limiter>),
    Combined(RefCell<Vec<OwnedPart>>),
    Decision(Decision),
}

/// Empty until a constructor has run.
#[derive(Default)]
pub struct Object {
    pub value: OnceCell<Value>,
    /// The store's clock. Each object holds its own reference, where PHP's cycle collector can see it.
    clock: OnceCell<Zval>,
    clock_depth: Cell<u8>,
}

#[repr(C)]
struct Allocation {
    object: Object,
    /// Last, because the declared properties follow it.
    standard: zend_object,
}

const OFFSET: usize = offset_of!(Allocation, standard);
const _: () = assert!(align_of::<Allocation>() <= ffi::ZEND_MM_ALIGNMENT as usize);

pub fn prepare_handlers() {
    // SAFETY: PHP's standard handlers are a constant.
    let mut handlers = unsafe { ffi::std_object_handlers };
    handlers.offset = OFFSET as _;
    handlers.free_obj = Some(free);
    handlers.get_gc = Some(references);
    handlers.clone_obj = None;
    HANDLERS.store(Box::leak(Box::new(handlers)), Relaxed);
}

/// # Safety
/// `class` must be one that `Class::declare` has declared.
pub unsafe extern "C" fn create(class: *mut zend_class_entry) -> *mut zend_object {
    // SAFETY: PHP allocates room for the structure and the class's properties, and all of it is written here.
    unsafe {
        let allocation: *mut Allocation = ffi::ext_php_rs_zend_object_alloc(size_of::<Allocation>(), class).cast();
        (&raw mut (*allocation).object).write(Object::default());
        let standard = &raw mut (*allocation).standard;
        ffi::zend_object_std_init(standard, class);
        ffi::object_properties_init(standard, class);
        (*standard).handlers = HANDLERS.load(Relaxed);
        standard
    }
}

unsafe extern "C" fn free(standard: *mut zend_object) {
    // SAFETY: PHP calls this once, on an object from `create`.
    unsafe {
        ptr::drop_in_place(standard.byte_sub(OFFSET).cast::<Object>());
        ffi::zend_object_std_dtor(standard);
    }
}

unsafe extern "C" fn references(
    standard: *mut zend_object,
    table: *mut *mut Zval,
    count: *mut c_int,
) -> *mut HashTable {
    // SAFETY: PHP passes an object from `create`, and two pointers to fill in.
    unsafe {
        let clock = (*standard.byte_sub(OFFSET).cast::<Object>()).clock.get();
        *table = clock.map_or(null_mut(), |clock| ptr::from_ref(clock).cast_mut());
        *count = clock.is_some().into();
    }
    null_mut()
}

impl Object {
    /// None unless the value is an object of one of Weir's classes.
    #[inline]
    pub fn of(value: &Zval) -> Option<&Self> {
        // SAFETY: the type's low byte says whether the union holds an object, and only `create` sets these handlers.
        unsafe {
            if value.u1.v.type_ != ffi::IS_OBJECT as u8 {
                return None;
            }
            let standard = value.value.obj;
            ptr::eq((*standard).handlers, HANDLERS.load(Relaxed)).then(|| &*standard.byte_sub(OFFSET).cast())
        }
    }

    /// `properties` are all that the class declares, in order.
    pub fn instantiate<const N: usize>(class: &Class, value: Value, properties: [Zval; N]) -> Zval {
        let mut instance = Zval::new();
        // SAFETY: the slots exist and hold nothing to free, and the new object's one reference goes to `instance`.
        unsafe {
            assert_eq!((*class.entry()).default_properties_count as usize, N);
            let standard = create(class.entry());
            (*standard.byte_sub(OFFSET).cast::<Object>()).value = OnceCell::from(value);
            (&raw mut (*standard).properties_table).cast::<[Zval; N]>().write(properties);
            (instance.value.obj, instance.u1.type_info) = (standard, ffi::IS_OBJECT_EX);
        }
        instance
    }

    pub fn construct(&self, value: Value, clock: Option<&Zval>) -> Result<(), Error> {
        self.value.set(value).map_err(|_| Error::Misuse(ce::error(), "The constructor has already run".into()))?;
        self.adopt_clock(clock);
        Ok(())
    }

    pub fn clock(&self) -> Option<&Zval> {
        self.clock.get()
    }

    pub fn adopt_clock(&self, clock: Option<&Zval>) {
        if let Some(clock) = clock {
            self.clock.get_or_init(|| clock.shallow_clone());
        }
    }

    /// The injected clock's time, if there is one. This runs PHP code, so nothing may be borrowed or locked.
    #[inline]
    pub fn now(&self) -> Result<Option<Micros>, Error> {
        self.clock.get().map(|clock| self.call_clock(clock)).transpose()
    }

    fn call_clock(&self, clock: &Zval) -> Result<Micros, Error> {
        if self.clock_depth.get() == DEEPEST_CLOCK_CALL {
            return Err(Error::Misuse(ce::error(), "$clock keeps calling the limiter that called it".into()));
        }
        let mut result = Zval::new();
        self.clock_depth.update(|depth| depth + 1);
        // SAFETY: this object keeps the callable alive, and PHP only reads it.
        unsafe {
            ffi::_call_user_function_impl(
                null_mut(),
                ptr::from_ref(clock).cast_mut(),
                &mut result,
                0,
                null_mut(),
                null_mut(),
            )
        };
        self.clock_depth.update(|depth| depth - 1);
        if ExecutorGlobals::has_exception() {
            return Err(Error::Thrown);
        }
        let result = result.dereference();
        let seconds = result.double().or(result.long().map(|whole| whole as f64)).ok_or_else(|| {
            Error::Misuse(
                ce::type_error(),
                format!("$clock must return a float, {} returned", super::call::type_name(result)),
            )
        })?;
        Ok(input::instant(seconds)?)
    }

    pub fn log_notices(&self) {
        let pop = || match self.value.get()? {
            Value::Store(store) => store.notices.pop(),
            Value::Limiter(limiter) => limiter.store().notices.pop(),
            Value::Combined(parts) => parts.borrow().first()?.limiter.store().notices.pop(),
            Value::Decision(decision) => decision.limiter().store().notices.pop(),
        };
        while let Some(line) = pop() {
            super::engine::log(&line);
        }
    }
}
