//! What the options ask of the server's certificate, beyond the chain that OpenSSL checks in the handshake.

use openssl::ssl::SslRef;
use openssl::x509::verify::X509CheckFlags;
use openssl::x509::{GeneralNameRef, X509Ref, X509VerifyResult};
use openssl_sys as sys;

use super::{TlsOptions, ffi};

/// PHP's default for `verify_depth`.
const DEEPEST: usize = 9;

/// Why the chain ended the handshake, if it did.
pub fn chain_refusal(session: &SslRef, options: &TlsOptions) -> Option<String> {
    let result = session.verify_result();
    let hint = match result.as_raw() {
        _ if result == X509VerifyResult::OK || options.skips_peer => return None,
        sys::X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT if options.allows_self_signed => return None,
        sys::X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY | sys::X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN
            if options.capath.is_some() =>
        {
            " (has `openssl rehash` been run on capath?)"
        }
        _ => "",
    };
    Some(format!("the server's certificate is not trusted: {result}{hint}"))
}

pub fn check(session: &SslRef, options: &TlsOptions, names: &[&str]) -> Result<(), String> {
    if options.skips_peer && !options.checks_name() && options.fingerprints.is_empty() {
        return Ok(());
    }
    // Under an anonymous cipher suite, OpenSSL has verified nothing.
    let certificate = session.peer_certificate().ok_or("the server sent no certificate")?;
    let issuers = session.verified_chain().map_or(0, |chain| chain.len().saturating_sub(1));
    if !options.skips_peer && issuers > options.verify_depth.map_or(DEEPEST, |depth| depth as usize) {
        return Err("the certificate's chain is longer than verify_depth".to_owned());
    }
    if !options.fingerprints.iter().all(|fingerprint| fingerprint.fits(&certificate)) {
        return Err("the certificate does not have the peer_fingerprint".to_owned());
    }
    if options.checks_name() && !names.iter().any(|name| has_name(&certificate, name)) {
        return Err(format!("the certificate is not valid for name {:?}", names[0]));
    }
    Ok(())
}

fn has_name(certificate: &X509Ref, name: &str) -> bool {
    // As in PHP, the common name counts only where there is no DNS name or URI. OpenSSL's default differs by version.
    let names_a_host = |name: &GeneralNameRef| matches!(ffi::kind_of(name), sys::GEN_DNS | sys::GEN_URI);
    let flags = if certificate.subject_alt_names().is_some_and(|names| names.iter().any(names_a_host)) {
        X509CheckFlags::NEVER_CHECK_SUBJECT
    } else {
        X509CheckFlags::ALWAYS_CHECK_SUBJECT
    };
    // PHP takes `*.internal` for a wildcard, where OpenSSL compares it letter for letter.
    let wildcard = name.split_once('.').map(|(_, parent)| format!("*.{parent}"));
    let is_named = |name: &str| {
        // PHP ignores a final dot, but not in the common name, where it would escape the issuer's name constraints.
        ffi::is_for(certificate, name, flags)
            || ffi::is_for(certificate, &format!("{name}."), X509CheckFlags::NEVER_CHECK_SUBJECT)
    };
    // To OpenSSL, a leading dot stands for every subdomain.
    !name.is_empty() && !name.starts_with('.') && (is_named(name) || wildcard.as_deref().is_some_and(is_named))
}
