//! Weir's INI settings.

use std::cell::RefCell;
use std::ffi::CStr;

use ext_php_rs::zend::{IniEntryDef, IniEntryDefs};

use super::zend::engine::{declared_setting, with_setting};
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

/// The settings' texts when they were last read, and what they came to.
struct Parsed {
    texts: [Vec<u8>; 4],
    place: Place,
}

thread_local! {
    static LAST: RefCell<Option<Parsed>> = const { RefCell::new(None) };
}

pub fn declare(module_number: i32) {
    IniEntryDef::register(SETTINGS.as_slice(), module_number);
}

/// Read for each store, as an FPM pool's own settings are not known when the module starts.
pub fn place() -> Result<Place, Invalid> {
    let names = [LOCAL_DIRECTORY, LOCAL_SIZE, LOCAL_USER, DATA_DIRECTORY];
    let is_current =
        |last: &&Parsed| names.iter().zip(&last.texts).all(|(name, text)| with_setting(name, |now| now == text));
    if let Some(place) = LAST.with_borrow(|last| last.as_ref().filter(is_current).map(|last| last.place.clone())) {
        return Ok(place);
    }
    let texts = names.map(|name| with_setting(name, <[u8]>::to_vec));
    let [directory, size, user, data_directory] = &texts;
    let place = Place::parse(directory, size)?.with_root_as(user).keeping_counts_in(data_directory)?;
    LAST.set(Some(Parsed { texts, place: place.clone() }));
    Ok(place)
}
