//! A host of the test's own: a folder for its shared memory.

use std::path::PathBuf;
use std::rc::Rc;

use weir::host::Place;
use weir::limiter::{Settings, Store};

pub struct Host(pub PathBuf);

impl Host {
    pub fn new() -> Self {
        let folder = std::env::temp_dir().join(format!("weir-test-{:x}", fastrand::u64(..)));
        std::fs::create_dir(&folder).unwrap();
        Self(folder)
    }

    pub fn store(&self, url: &str) -> Rc<Store> {
        let place = Place::parse(self.0.to_str().unwrap().as_bytes(), b"1M").unwrap();
        Store::new(Settings { url: url.as_bytes(), timeout_seconds: 30.0, place, ..Settings::default() }).unwrap()
    }
}

impl Drop for Host {
    fn drop(&mut self) {
        let _ = std::fs::remove_dir_all(&self.0);
    }
}
