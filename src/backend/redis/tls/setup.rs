//! Turns the options into a session of OpenSSL's that is ready to shake hands.

use std::fs::{self, File};
use std::io;

use openssl::error::ErrorStack;
use openssl::pkey::PKey;
use openssl::ssl::{Ssl, SslRef, SslVerifyMode, SslVersion};
use openssl::x509::verify::X509CheckFlags;

use super::{Fault, Kind, TlsOptions, discard_stale_errors, ffi, reason, refusal, roots};

/// OpenSSL's `SSL_R_NO_CIPHER_MATCH`.
const NO_CIPHER_MATCH: i32 = 185;
const OPENSSL_4: i64 = 0x4000_0000;

pub fn session(options: &TlsOptions) -> Result<Ssl, Fault> {
    discard_stale_errors();
    try_session(options).map_err(|cause| match File::open("/").map_err(|error| Fault::of_connecting(&error)) {
        // A process that can open nothing at all must not open the host's breaker.
        Err(starved) if starved.kind == Kind::NotTried => starved,
        _ => refusal(cause),
    })
}

fn try_session(options: &TlsOptions) -> Result<Ssl, String> {
    let context = roots::context(options)?;
    let mut session = ffi::new_session(&context).map_err(|errors| reason(&errors))?;
    if options.skips_peer {
        session.set_verify(SslVerifyMode::NONE);
    } else if options.allows_self_signed {
        ffi::verify_allowing_self_signed(&mut session);
    } else {
        session.set_verify(SslVerifyMode::PEER);
    }
    if openssl::version::number() >= OPENSSL_4 {
        // Earlier versions hold a common name to its issuer's name constraints without being asked.
        session.param_mut().set_hostflags(X509CheckFlags::ALWAYS_CHECK_SUBJECT);
    }
    let mut versions = options.versions()?;
    match options.ciphers.as_deref().map(|list| session.set_cipher_list(list)) {
        None | Some(Ok(())) => {}
        // The list has no say over TLS 1.3.
        Some(Err(errors)) if matches_no_cipher(&errors) => versions.least = SslVersion::TLS1_3,
        Some(Err(errors)) => return Err(refused("ciphers")(errors)),
    }
    session.set_min_proto_version(Some(versions.least)).map_err(refused("min_proto_version"))?;
    session.set_max_proto_version(Some(versions.most)).map_err(refused("max_proto_version"))?;
    if let Some(level) = options.security_level {
        session.set_security_level(level);
    }
    if let Some(list) = &options.alpn_protocols {
        session.set_alpn_protos(&with_lengths(list)).map_err(refused("alpn_protocols"))?;
    }
    if let Some(file) = &options.local_cert {
        identify(&mut session, file, options)?;
    }
    Ok(session)
}

fn matches_no_cipher(errors: &ErrorStack) -> bool {
    errors.errors().iter().all(|error| error.reason_code() == NO_CIPHER_MATCH)
}

/// A list with commas, as ALPN sends it. The option's length is limited, so each name's fits a byte.
fn with_lengths(list: &str) -> Vec<u8> {
    let protocols = list.split(',').map(str::trim).filter(|protocol| !protocol.is_empty());
    protocols.flat_map(|protocol| [protocol.len() as u8].into_iter().chain(protocol.bytes())).collect()
}

fn identify(session: &mut SslRef, local_cert: &str, options: &TlsOptions) -> Result<(), String> {
    check_readable("local_cert", local_cert)?;
    session.set_certificate_chain_file(local_cert).map_err(refused("local_cert"))?;

    let pem = fs::read(options.local_pk.as_deref().unwrap_or(local_cert)).map_err(unreadable("local_pk"))?;
    // An empty passphrase keeps OpenSSL from asking the terminal for one.
    let passphrase = options.passphrase.as_deref().unwrap_or_default();
    let key = PKey::private_key_from_pem_passphrase(&pem, passphrase.as_bytes()).map_err(|_| match passphrase {
        "" => "local_pk holds no PEM key, or needs a passphrase",
        _ => "local_pk holds no PEM key that the passphrase opens",
    })?;
    let public = session.certificate().and_then(|certificate| certificate.public_key().ok());
    if !public.is_some_and(|public| public.public_eq(&key)) {
        return Err("local_pk is not the key of local_cert".to_owned());
    }
    session.set_private_key(&key).map_err(refused("local_pk"))
}

/// The system says more clearly than OpenSSL why a file can't be opened.
pub(super) fn check_readable(option: &str, file: &str) -> Result<(), String> {
    File::open(file).map(drop).map_err(unreadable(option))
}

fn unreadable(option: &str) -> impl Fn(io::Error) -> String {
    move |error| format!("cannot read the file of {option}: {error}")
}

fn refused(option: &str) -> impl Fn(ErrorStack) -> String {
    move |errors| format!("OpenSSL refuses {option}: {}", reason(&errors))
}
