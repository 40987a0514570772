//! Accepts the servers that PHP's streams accept under the same options.
//!
//! rustls's verifier has the first word. It follows the web's PKI, and so refuses much that `openssl` makes by
//! default: version 1, a CA's own certificate, a common name alone. For those, the chain is followed here.

use std::error::Error;
use std::sync::Arc;

use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::server::ParsedCertificate;
use rustls::{CertificateError, DigitallySignedStruct, RootCertStore, SignatureScheme};

use super::certificate::Certificate;
use super::options::Fingerprint;
use super::{TlsOptions, files};

/// PHP's default for `verify_depth`.
const DEEPEST: usize = 9;
/// Bounds the signatures that a server can have checked.
const MOST_SENT: usize = 16;

#[derive(Debug)]
pub struct Verifier {
    /// None if the chain goes unchecked.
    trusted: Option<Vec<CertificateDer<'static>>>,
    /// None if the name goes unchecked.
    name: Option<String>,
    fingerprints: Vec<Fingerprint>,
    allows_self_signed: bool,
    deepest: usize,
    algorithms: WebPkiSupportedAlgorithms,
    provider: Arc<CryptoProvider>,
}

impl Verifier {
    pub fn new(options: &TlsOptions, name: &str, provider: Arc<CryptoProvider>) -> Result<Self, Box<dyn Error>> {
        let trusted = if options.skips_peer { None } else { Some(files::trusted(options)?) };
        Ok(Self {
            trusted,
            name: options.checks_name().then(|| name.to_owned()),
            fingerprints: options.fingerprints.clone(),
            allows_self_signed: options.allows_self_signed,
            deepest: options.verify_depth.map_or(DEEPEST, |depth| DEEPEST.min(depth as usize)),
            algorithms: provider.signature_verification_algorithms,
            provider,
        })
    }

    fn passes_standard(
        &self,
        leaf: &CertificateDer,
        sent: &[CertificateDer],
        name: &ServerName,
        now: UnixTime,
    ) -> bool {
        let Some(trusted) = &self.trusted else { return false };
        // rustls minds neither a depth, an issuer's key usage nor a root's own terms. So it sees only those that fit.
        let is_between = |issuer: Certificate| issuer.may_issue(0) && !issuer.is_self_issued();
        let fits_between =
            |der: &&CertificateDer| !trusted.contains(der) && Certificate::parse(der).map_or(true, is_between);
        let between: Vec<_> = sent.iter().filter(fits_between).cloned().collect();
        let is_root = |root: Certificate| root.may_issue(between.len()) && root.check_dates(now).is_ok();
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(
            trusted.iter().filter(|der| Certificate::parse(der).map_or(true, is_root)).cloned(),
        );
        let standard = WebPkiServerVerifier::builder_with_provider(roots.into(), self.provider.clone()).build();
        let Some(standard) = standard.ok().filter(|_| between.len() < self.deepest) else { return false };
        match standard.verify_server_cert(leaf, &between, name, &[], now) {
            Ok(_) => self.name.as_deref().is_none_or(|own| ServerName::try_from(own).is_ok()),
            // The name is checked last, so this error means that the chain was good.
            Err(rustls::Error::InvalidCertificate(
                CertificateError::NotValidForName | CertificateError::NotValidForNameContext { .. },
            )) => self.name.is_none(),
            Err(_) => false,
        }
    }

    /// Follows issuers, the trusted before the sent, up to a trusted certificate that issued itself.
    fn check_chain(
        &self,
        leaf: &Certificate,
        sent: &[CertificateDer],
        trusted: &[CertificateDer],
        now: UnixTime,
    ) -> Result<(), rustls::Error> {
        if !leaf.may_shake_hands() {
            return Err(CertificateError::InvalidPurpose.into());
        }
        let candidates = trusted.iter().chain(sent.iter().take(MOST_SENT));
        let mut issuers: Vec<_> = candidates.flat_map(|der| Certificate::parse(der)).collect();
        // A renewed issuer may stand beside its expired self.
        issuers.sort_by_key(|issuer| issuer.check_dates(now).is_err());
        let mut current = leaf;
        for depth in 0..=self.deepest {
            current.check_for_server(now)?;
            let is_trusted = trusted.iter().any(|der| **der == *current.der);
            if current.is_self_issued() && (is_trusted || depth == 0 && self.allows_self_signed) {
                return Ok(());
            }
            let is_issuer = |issuer: &&Certificate| {
                issuer.der != current.der && issuer.may_issue(depth) && issuer.has_issued(current, self.algorithms.all)
            };
            current = issuers.iter().find(is_issuer).ok_or(CertificateError::UnknownIssuer)?;
        }
        Err(refusal("the certificate's chain is longer than verify_depth"))
    }
}

fn refusal(cause: impl Into<String>) -> rustls::Error {
    rustls::Error::General(cause.into())
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        leaf: &CertificateDer,
        sent: &[CertificateDer],
        server_name: &ServerName,
        _ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        if !self.fingerprints.iter().all(|fingerprint| fingerprint.fits(leaf)) {
            return Err(refusal("the certificate does not have the peer_fingerprint"));
        }
        if !self.passes_standard(leaf, sent, server_name, now) {
            if let Some(trusted) = &self.trusted {
                self.check_chain(&Certificate::parse(leaf)?, sent, trusted, now)?;
            }
            if let Some(name) = &self.name
                && !Certificate::parse(leaf)?.is_for(name)
            {
                return Err(refusal(format!("the certificate is not valid for name {name:?}")));
            }
        }
        Ok(ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if ParsedCertificate::try_from(leaf).is_ok() {
            return crypto::verify_tls12_signature(message, leaf, signed, &self.algorithms);
        }
        let of_scheme = self.algorithms.mapping.iter().filter(|(scheme, _)| *scheme == signed.scheme);
        let is_valid =
            Certificate::parse(leaf)?.has_signed(message, signed.signature(), of_scheme.flat_map(|(_, all)| *all));
        is_valid.then(HandshakeSignatureValid::assertion).ok_or(CertificateError::BadSignature.into())
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        leaf: &CertificateDer,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        if ParsedCertificate::try_from(leaf).is_ok() {
            return crypto::verify_tls13_signature(message, leaf, signed, &self.algorithms);
        }
        let key = Certificate::parse(leaf)?.public_key()?.into();
        crypto::verify_tls13_signature_with_raw_key(message, &key, signed, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
