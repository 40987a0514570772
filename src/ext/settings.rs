//! Weir's INI settings.

use std::ffi::CStr;

use ext_php_rs::zend::{IniEntryDef, IniEntryDefs};

use super::zend::engine::{declared_setting, setting};
use crate::host::Place;
use crate::input::Invalid;

const LOCAL_DIRECTORY: &CStr = c"weir.local_directory";
const LOCAL_SIZE: &CStr = c"weir.local_size";
const LOCAL_USER: &CStr = c"weir.local_user";
const DATA_DIRECTORY: &CStr = c"weir.data_directory";

static SETTINGS: IniEntryDefs<5> = IniEntryDefs::new([
    declared_setting(LOCAL_SIZE, c"32M"),
    declared_setting(LOCAL_DIRECTORY, c""),
    declared_setting(LOCAL_USER, c""),
    declared_setting(DATA_DIRECTORY, c""),
    IniEntryDef::end(),
]);

pub fn declare(module_number: i32) {
    IniEntryDef::register(SETTINGS.as_slice(), module_number);
}

/// Read for each store, as an FPM pool's own settings are not known when the module starts.
pub fn place() -> Result<Place, Invalid> {
    Place::parse(&setting(LOCAL_DIRECTORY), &setting(LOCAL_SIZE))?
        .with_root_as(&setting(LOCAL_USER))
        .keeping_counts_in(&setting(DATA_DIRECTORY))
}
