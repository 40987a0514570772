//! The calls to OpenSSL that the openssl crate lacks, or makes in a way that doesn't suit an extension.
//!
//! The crate's `Ssl::new` and its callbacks register destructors with OpenSSL for good. Once PHP has unloaded Weir,
//! as it does when Apache reloads, PHP's own connections would call into code that is gone. So Weir uses neither.

use std::ffi::{CString, c_int};
use std::ptr;

use foreign_types::{ForeignType, ForeignTypeRef};
use openssl::error::ErrorStack;
use openssl::ssl::{Ssl, SslContextRef, SslRef};
use openssl::x509::verify::X509CheckFlags;
use openssl::x509::{GeneralNameRef, X509Ref};
use openssl_sys as sys;

pub fn new_session(context: &SslContextRef) -> Result<Ssl, ErrorStack> {
    // SAFETY: the context is live, and the session takes a reference of its own to it.
    let session = unsafe { sys::SSL_new(context.as_ptr()) };
    // SAFETY: nothing else owns the new session.
    if session.is_null() { Err(ErrorStack::get()) } else { Ok(unsafe { Ssl::from_ptr(session) }) }
}

/// Verifies the server, and forgives only that its certificate issued itself. Its dates and purpose still count.
pub fn verify_allowing_self_signed(session: &mut SslRef) {
    extern "C" fn judge(has_passed: c_int, check: *mut sys::X509_STORE_CTX) -> c_int {
        // SAFETY: OpenSSL passes the check that it is running.
        let error = unsafe { sys::X509_STORE_CTX_get_error(check) };
        c_int::from(has_passed == 1 || error == sys::X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT)
    }
    // SAFETY: the session is live, and only it refers to the callback.
    unsafe { sys::SSL_set_verify(session.as_ptr(), sys::SSL_VERIFY_PEER, Some(judge)) }
}

/// One of the `GEN_` constants. The crate's own accessors pass over a name that is not UTF-8.
pub fn kind_of(name: &GeneralNameRef) -> c_int {
    // SAFETY: the name is live.
    unsafe { (*name.as_ptr()).type_ }
}

/// As in PHP, an address may also stand where a host's name would, as in the common name.
pub fn is_for(certificate: &X509Ref, name: &str, flags: X509CheckFlags) -> bool {
    let (Ok(text), certificate) = (CString::new(name), certificate.as_ptr()) else { return false };
    // SAFETY: the certificate is live, the text ends in a NUL after that length, and no matched name is asked for.
    unsafe {
        sys::X509_check_ip_asc(certificate, text.as_ptr(), 0) == 1
            || sys::X509_check_host(certificate, text.as_ptr(), name.len(), flags.bits(), ptr::null_mut()) == 1
    }
}
