//! The web request that the script is serving.

use std::borrow::Cow;
use std::ffi::{CStr, c_char};

use ext_php_rs::ffi;
use ext_php_rs::types::{ZendStr, Zval};
use ext_php_rs::zend::{ExecutorGlobals, SapiGlobals, SapiModule};

use super::error::{Result, guarded};

/// The variables of `$_SERVER`, with any changes that the script has made, or those of an array like it.
pub enum Server {
    Array(Zval),
    /// PHP fills `$_SERVER` on its first use, which takes a fifth as long as a whole empty request. Until then, FPM
    /// gives the same values one by one.
    Fpm(unsafe extern "C" fn(*const c_char, usize) -> *mut c_char),
}

/// Whether a web server began this script. On the command line none did, whatever `$_SERVER` holds.
pub fn is_web_request() -> bool {
    !SapiGlobals::get().request_info.request_method.is_null()
}

impl Server {
    pub fn current() -> Result<Self> {
        let filled = || ExecutorGlobals::get().symbol_table.get("_SERVER").map(|all| all.dereference().shallow_clone());
        if let Some(array) = filled() {
            return Ok(Self::Array(array));
        }
        if let Some(fpm) = Self::fpm() {
            return Ok(fpm);
        }
        let mut name = ZendStr::new("_SERVER", false);
        // SAFETY: the name outlives the call, which fills the array.
        guarded(|| unsafe { ffi::zend_is_auto_global(name.as_mut_ptr()) })?;
        Ok(Self::Array(filled().unwrap_or_else(Zval::null)))
    }

    fn fpm() -> Option<Self> {
        let sapi = SapiModule::get();
        // SAFETY: every SAPI has a name, which is a static C string.
        sapi.getenv.filter(|_| unsafe { CStr::from_ptr(sapi.name) } == c"fpm-fcgi").map(Self::Fpm)
    }

    /// FrankenPHP starts a worker's script with a made-up request from no client. A real one has a peer, even on a
    /// Unix socket.
    pub fn is_starting_worker(&self) -> bool {
        self.get(c"REMOTE_ADDR").is_none_or(|peer| peer.is_empty()) && self.get(c"FRANKENPHP_WORKER").is_some()
    }

    /// None unless it is a string.
    pub fn get(&self, name: &CStr) -> Option<Cow<'_, [u8]>> {
        match self {
            Self::Array(all) => {
                Some(all.array()?.get(name.to_str().ok()?)?.dereference().zend_str()?.as_bytes().into())
            }
            // SAFETY: FPM returns null or a C string of the running request's, which is copied at once.
            Self::Fpm(getenv) => unsafe {
                let text = getenv(name.as_ptr(), name.count_bytes());
                (!text.is_null()).then(|| CStr::from_ptr(text).to_bytes().to_vec().into())
            },
        }
    }
}
