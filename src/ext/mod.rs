//! The PHP binding. It checks arguments, calls `limiter`, and wraps what comes back.
//!
//! A fatal error in PHP skips Rust's destructors. So PHP is only ever called from here, before or after a
//! decision, and never while a lock or a pooled connection is held.

mod call;
mod combined;
mod decision;
mod declare;
mod engine;
mod limiter;
mod object;
mod store;
mod value;

use std::ffi::{CStr, c_void};

use ext_php_rs::args::Arg;
use ext_php_rs::builders::{FunctionBuilder, ModuleBuilder};
use ext_php_rs::flags::{DataType, IniEntryPermission};
use ext_php_rs::types::{ZendStr, Zval};
use ext_php_rs::zend::{ExecuteData, IniEntryDef, IniEntryDefs, ModuleEntry};
use ext_php_rs::{info_table_end, info_table_row, info_table_start, php_module};

use self::call::Call;
use self::declare::Class;

const LOCAL_DIRECTORY: &CStr = c"weir.local_directory";
const LOCAL_SIZE: &CStr = c"weir.local_size";

static SETTINGS: IniEntryDefs<3> = IniEntryDefs::new([
    IniEntryDef { on_modify: Some(accept), ..IniEntryDef::new(LOCAL_SIZE, c"32M", IniEntryPermission::All) },
    IniEntryDef {
        on_modify: Some(accept),
        ..IniEntryDef::new(LOCAL_DIRECTORY, crate::host::DEFAULT_DIRECTORY, IniEntryPermission::All)
    },
    IniEntryDef::end(),
]);

static STORE_EXCEPTION: Class = Class::named("Weir\\StoreException");

#[php_module]
#[php(startup = start)]
pub fn module(module: ModuleBuilder) -> ModuleBuilder {
    let ip_key = FunctionBuilder::new("Weir\\ip_key", ip_key)
        .arg(Arg::new("address", DataType::String))
        .not_required()
        .arg(Arg::new("ipv6Prefix", DataType::Long).default("64"))
        .returns(DataType::String, false, false);
    module.function(ip_key).info_function(print_info)
}

fn start(_kind: i32, module_number: i32) -> i32 {
    IniEntryDef::register(SETTINGS.as_slice(), module_number);
    object::prepare_handlers();
    STORE_EXCEPTION.declare_runtime_exception();
    store::declare();
    decision::declare();
    limiter::declare();
    combined::declare();
    0
}

/// Without a handler, `ini_restore` does nothing. A wrong value is refused by `new Store`, which can say why.
extern "C" fn accept<Entry>(
    _: *mut Entry,
    _: *mut ZendStr,
    _: *mut c_void,
    _: *mut c_void,
    _: *mut c_void,
    _: i32,
) -> i32 {
    0
}

extern "C" fn ip_key(frame: &mut ExecuteData, result: &mut Zval) {
    let body = |call: &Call| Ok(value::value(crate::http::ip_key(call.string(0, b"")?, call.int(1, 64)?)?));
    // SAFETY: PHP passes the running call's frame and its unset return value.
    unsafe { Call::run(frame, result, body) }
}

extern "C" fn print_info(module: *mut ModuleEntry) {
    info_table_start!();
    info_table_row!("Weir rate limiting", "enabled");
    info_table_row!("Version", env!("CARGO_PKG_VERSION"));
    info_table_end!();
    // SAFETY: PHP passes this module's own entry.
    unsafe { engine::display_ini_entries(module) };
}
