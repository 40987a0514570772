//! The certificates that a connection trusts, as a context of OpenSSL's.

use std::cell::RefCell;
use std::path::Path;

use openssl::error::ErrorStack;
use openssl::ssl::{SslContext, SslContextBuilder, SslMethod, SslOptions, SslRef};
use openssl::x509::verify::X509VerifyFlags;

use super::{TlsOptions, reason};

thread_local! {
    /// OpenSSL 3.0 takes tens of milliseconds to read the system's roots, so connections share them while they work.
    static SYSTEM: RefCell<Option<SslContext>> = const { RefCell::new(None) };
}

/// Reads `cafile` and `capath` anew for each connection, so that renewed certificates need no restart.
pub fn context(options: &TlsOptions) -> Result<SslContext, String> {
    if let Some(system) = SYSTEM.with_borrow(Clone::clone).filter(|_| trusts_system(options)) {
        return Ok(system);
    }
    let mut context = SslContext::builder(SslMethod::tls_client()).map_err(|errors| reason(&errors))?;
    // Renegotiation could bring a certificate that `peer` has not checked.
    context.set_options(SslOptions::NO_RENEGOTIATION | SslOptions::NO_COMPRESSION);
    // One read for a reply, in place of one for its header and one for its body.
    context.set_read_ahead(true);
    // An intermediate CA may be trusted without its root.
    context.verify_param_mut().set_flags(X509VerifyFlags::PARTIAL_CHAIN).map_err(|errors| reason(&errors))?;
    if trusts_system(options) {
        trust_system(&mut context).map_err(|errors| format!("cannot read the system's roots: {}", reason(&errors)))?;
    } else if !options.skips_peer {
        if let Some(file) = &options.cafile {
            super::setup::check_readable("cafile", file)?;
            context.set_ca_file(file).map_err(|_| "cafile holds no PEM certificate")?;
        }
        if let Some(folders) = &options.capath {
            context.load_verify_locations(None, Some(Path::new(folders))).map_err(|_| "cannot read capath")?;
        }
    }
    Ok(context.build())
}

pub fn keep(session: &SslRef, options: &TlsOptions) {
    if trusts_system(options) {
        SYSTEM.set(Some(session.ssl_context().to_owned()));
    }
}

/// The next connection then sees a root that was installed meanwhile.
pub fn forget() {
    SYSTEM.set(None);
}

fn trusts_system(options: &TlsOptions) -> bool {
    !options.skips_peer && options.cafile.is_none() && options.capath.is_none()
}

#[cfg(not(feature = "vendored-openssl"))]
fn trust_system(context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
    context.set_default_verify_paths()
}

/// An OpenSSL that the system didn't build doesn't know where it keeps them.
#[cfg(feature = "vendored-openssl")]
fn trust_system(context: &mut SslContextBuilder) -> Result<(), ErrorStack> {
    let found = openssl_probe::probe();
    found.cert_file.iter().try_for_each(|file| context.set_ca_file(file))?;
    found.cert_dir.iter().try_for_each(|folder| context.load_verify_locations(None, Some(folder)))
}
