//! TLS options, under the names of PHP's stream context, and the session that they lead to.

use std::error::Error;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{CertificateError, ClientConfig, ClientConnection, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::fault::{Fault, Setting};
use crate::input::{self, Invalid};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct TlsOptions {
    cafile: Option<String>,
    local_cert: Option<String>,
    local_pk: Option<String>,
    peer_name: Option<String>,
    skips_peer: bool,
    skips_peer_name: bool,
}

impl TlsOptions {
    /// Takes a value as it would stand in a `.env` file. An empty one is not set, and so turns no check off.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Invalid> {
        let text = Some(value.trim().to_owned()).filter(|text| !text.is_empty());
        let is_off = || match value.trim().to_ascii_lowercase().as_str() {
            "" | "1" | "true" | "on" | "yes" => Ok(false),
            "0" | "false" | "off" | "no" => Ok(true),
            _ => Err(Invalid::range("$tls", format!("true or false for {name}"), input::quoted(value.as_bytes()))),
        };
        match name.trim().to_ascii_lowercase().as_str() {
            "cafile" => self.cafile = text,
            "local_cert" => self.local_cert = text,
            "local_pk" => self.local_pk = text,
            "peer_name" => self.peer_name = text,
            "verify_peer" => self.skips_peer = is_off()?,
            "verify_peer_name" => self.skips_peer_name = is_off()?,
            _ => {
                let known = "keyed by cafile, local_cert, local_pk, peer_name, verify_peer or verify_peer_name";
                return Err(Invalid::range("$tls", known, input::quoted(name.as_bytes())));
            }
        }
        Ok(())
    }

    /// Reads the files anew for each connection, so that renewed certificates need no restart.
    pub fn session(&self, host: &str) -> Result<ClientConnection, Fault> {
        self.try_session(host).map_err(|error| Fault::wrong(Setting::Tls, format!("TLS failed: {error}")))
    }

    fn try_session(&self, host: &str) -> Result<ClientConnection, Box<dyn Error>> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let provider = Arc::new(crypto::ring::default_provider());
        let full = if self.skips_peer {
            None
        } else {
            Some(WebPkiServerVerifier::builder_with_provider(self.roots()?.into(), provider.clone()).build()?)
        };
        let verifier = Verifier { full, skips_name: self.skips_peer_name, provider: provider.clone() };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let config = match &self.local_cert {
            Some(chain) => {
                let key = self.local_pk.as_ref().unwrap_or(chain);
                let chain = certificates("local_cert", chain)?;
                let key = PrivateKeyDer::from_pem_file(key).map_err(|error| unreadable("local_pk", &error))?;
                builder.with_client_auth_cert(chain, key)?
            }
            None => builder.with_no_client_auth(),
        };
        let name = ServerName::try_from(self.peer_name.as_deref().unwrap_or(host).to_owned())?;
        Ok(ClientConnection::new(Arc::new(config), name)?)
    }

    fn roots(&self) -> Result<RootCertStore, String> {
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(match &self.cafile {
            Some(file) => certificates("cafile", file)?,
            None => rustls_native_certs::load_native_certs().certs,
        });
        Ok(roots)
    }
}

fn certificates(option: &str, file: &str) -> Result<Vec<CertificateDer<'static>>, String> {
    match CertificateDer::pem_file_iter(file).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(found) if found.is_empty() => Err(format!("{option} holds no PEM certificate")),
        read => read.map_err(|error| unreadable(option, &error)),
    }
}

/// Leaves out the option's value, which someone may have set to the key itself.
fn unreadable(option: &str, error: &dyn Error) -> String {
    format!("cannot read the file of {option}: {error}")
}

/// The standard verifier, less the checks that were switched off by name.
#[derive(Debug)]
struct Verifier {
    full: Option<Arc<WebPkiServerVerifier>>,
    skips_name: bool,
    provider: Arc<CryptoProvider>,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let Some(full) = &self.full else { return Ok(ServerCertVerified::assertion()) };
        // The name is checked last, so this error means that the chain was good.
        match full.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) if self.skips_name => Ok(ServerCertVerified::assertion()),
            verified => verified,
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(
            message,
            certificate,
            signature,
            &self.provider.signature_verification_algorithms,
        )
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}
