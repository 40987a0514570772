//! TLS by rustls, set up from the options of PHP's stream context.

mod certificate;
mod ciphers;
mod files;
mod options;
mod verifier;

use std::error::Error;
use std::sync::Arc;

pub use options::TlsOptions;
use rustls::pki_types::ServerName;
use rustls::sign::{CertifiedKey, SingleCertAndKey};
use rustls::{ClientConfig, ClientConnection, InconsistentKeys, crypto};

use self::verifier::Verifier;
use super::fault::{Fault, Setting};

impl TlsOptions {
    /// Reads the files anew for each connection, so that renewed certificates need no restart.
    pub(super) fn session(&self, host: &str) -> Result<ClientConnection, Fault> {
        self.try_session(host).map_err(|error| Fault::wrong(Setting::Tls, format!("TLS failed: {error}")))
    }

    fn try_session(&self, host: &str) -> Result<ClientConnection, Box<dyn Error>> {
        #[allow(deprecated, reason = "ring lacks post-quantum key exchange, but builds with a C compiler alone")]
        let mut provider = crypto::ring::default_provider();
        if let Some(list) = &self.ciphers {
            provider.cipher_suites.retain(|suite| ciphers::allows(list, suite.suite()));
        }
        let provider = Arc::new(provider);
        let name = self.peer_name.as_deref().unwrap_or(host);
        let builder = ClientConfig::builder_with_provider(provider.clone())
            .with_protocol_versions(&self.versions()?)?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(Verifier::new(self, name, provider.clone())?));
        let mut config = match &self.local_cert {
            Some(file) => {
                let chain = files::certificates("local_cert", file.as_ref())?;
                let key = files::private_key(self.local_pk.as_ref().unwrap_or(file), self.passphrase.as_deref())?;
                let own = CertifiedKey::new(chain, provider.key_provider.load_private_key(key)?);
                // Any other error is for a certificate of version 1, which the server may well take.
                if own.keys_match() == Err(InconsistentKeys::KeyMismatch.into()) {
                    return Err("local_pk is not the key of local_cert".into());
                }
                builder.with_client_cert_resolver(Arc::new(SingleCertAndKey::from(own)))
            }
            None => builder.with_no_client_auth(),
        };
        let protocols = self.alpn_protocols.iter().flat_map(|list| list.split(',')).map(str::trim);
        config.alpn_protocols = protocols.filter(|protocol| !protocol.is_empty()).map(Vec::from).collect();
        config.enable_sni = self.sni_enabled != Some(false);
        // A common name need not be a host's. The verifier has the real one, and an address is never sent as SNI.
        let sent = ServerName::try_from(name.to_owned()).unwrap_or(std::net::Ipv4Addr::UNSPECIFIED.into());
        Ok(ClientConnection::new(Arc::new(config), sent)?)
    }
}
