//! Reads certificates and keys. No error repeats an option's value, which someone may have set to the key itself.

use std::fmt::Display;
use std::path::Path;

use pkcs8::EncryptedPrivateKeyInfoRef;
use pkcs8::der::Document;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::TlsOptions;

type Certificates = Vec<CertificateDer<'static>>;

pub fn trusted(options: &TlsOptions) -> Result<Certificates, String> {
    if options.cafile.is_none() && options.capath.is_none() {
        return Ok(rustls_native_certs::load_native_certs().certs);
    }
    let mut trusted = options.cafile.as_ref().map_or(Ok(Vec::new()), |file| certificates("cafile", file.as_ref()))?;
    // Like OpenSSL, it passes over what it cannot read here, and takes only what `openssl rehash` has named.
    let folders = options.capath.iter().flat_map(|folders| folders.split(':'));
    for entry in folders.flat_map(std::fs::read_dir).flatten().flatten() {
        if entry.file_name().to_str().is_some_and(is_hashed_name) {
            trusted.extend(certificates("capath", &entry.path()).unwrap_or_default());
        }
    }
    if trusted.is_empty() && !options.allows_self_signed {
        return Err("capath holds no certificate under a name from `openssl rehash`".to_owned());
    }
    Ok(trusted)
}

fn is_hashed_name(name: &str) -> bool {
    name.split_once('.').is_some_and(|(hash, number)| {
        hash.len() == 8 && u32::from_str_radix(hash, 16).is_ok() && number.parse::<u32>().is_ok()
    })
}

pub fn certificates(option: &str, file: &Path) -> Result<Certificates, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{option} holds no PEM certificate")),
        read => read.map_err(|error| unreadable(option, error)),
    }
}

pub fn private_key(file: &str, passphrase: Option<&str>) -> Result<PrivateKeyDer<'static>, String> {
    const BEGIN: &str = "-----BEGIN ENCRYPTED PRIVATE KEY-----";
    const END: &str = "-----END ENCRYPTED PRIVATE KEY-----";
    const REMEDY: &str = "`openssl pkcs8 -topk8` writes a form that Weir reads";

    let bytes = std::fs::read(file).map_err(|error| unreadable("local_pk", error))?;
    let text = String::from_utf8_lossy(&bytes);
    if text.contains("Proc-Type: 4,ENCRYPTED") {
        return Err(format!("local_pk has its passphrase in OpenSSL's old form: {REMEDY}"));
    }
    let Some((body, _)) = text.split_once(BEGIN).and_then(|(_, rest)| rest.split_once(END)) else {
        return PrivateKeyDer::from_pem_slice(&bytes).map_err(|error| unreadable("local_pk", error));
    };
    let passphrase = passphrase.ok_or("local_pk needs a passphrase")?;
    let (_, sealed) =
        Document::from_pem(&[BEGIN, body, END].concat()).map_err(|error| unreadable("local_pk", error))?;
    let sealed = EncryptedPrivateKeyInfoRef::try_from(sealed.as_bytes())
        .map_err(|_| format!("local_pk is encrypted in an unknown way: {REMEDY}"))?;
    let key = sealed.decrypt(passphrase).map_err(|_| "the passphrase does not open local_pk")?;
    Ok(PrivateKeyDer::Pkcs8(key.as_bytes().to_vec().into()))
}

fn unreadable(option: &str, error: impl Display) -> String {
    format!("cannot read the file of {option}: {error}")
}
