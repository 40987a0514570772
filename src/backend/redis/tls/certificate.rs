//! One X.509 certificate, judged by OpenSSL's rules where those of the web's PKI are narrower.

use std::net::IpAddr;

use rustls::CertificateError;
use rustls::pki_types::{SignatureVerificationAlgorithm, UnixTime};
use x509_cert::der::asn1::AnyRef;
use x509_cert::der::oid::AssociatedOid;
use x509_cert::der::oid::db::rfc5280::ID_KP_SERVER_AUTH;
use x509_cert::der::{self, Decode, Encode, Reader, SliceReader};
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{BasicConstraints, ExtendedKeyUsage, KeyUsage, NameConstraints, SubjectAltName};
use x509_cert::{TbsCertificate, Version};

pub type Algorithm = &'static dyn SignatureVerificationAlgorithm;

pub struct Certificate<'a> {
    pub der: &'a [u8],
    /// The part that the issuer signed, byte for byte.
    signed: &'a [u8],
    parsed: x509_cert::Certificate,
    constraints: Option<BasicConstraints>,
    usage: Option<KeyUsage>,
    purposes: Option<ExtendedKeyUsage>,
    alternative_names: Vec<GeneralName>,
}

impl<'a> Certificate<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Self, CertificateError> {
        let parse = || -> der::Result<Self> {
            let parsed = x509_cert::Certificate::from_der(der)?;
            let body = parsed.tbs_certificate();
            let alternative_names = body.get_extension::<SubjectAltName>()?;
            Ok(Self {
                der,
                signed: SliceReader::new(AnyRef::from_der(der)?.value())?.tlv_bytes()?,
                constraints: body.get_extension()?.map(|(_, extension)| extension),
                usage: body.get_extension()?.map(|(_, extension)| extension),
                purposes: body.get_extension()?.map(|(_, extension)| extension),
                alternative_names: alternative_names.map(|(_, names)| names.0).unwrap_or_default(),
                parsed,
            })
        };
        parse().map_err(|_| CertificateError::BadEncoding)
    }

    fn body(&self) -> &TbsCertificate {
        self.parsed.tbs_certificate()
    }

    pub fn is_self_issued(&self) -> bool {
        self.body().issuer() == self.body().subject()
    }

    pub fn check_dates(&self, now: UnixTime) -> Result<(), CertificateError> {
        let validity = self.body().validity();
        match now.as_secs() {
            now if now < validity.not_before.to_unix_duration().as_secs() => Err(CertificateError::NotValidYet),
            now if now > validity.not_after.to_unix_duration().as_secs() => Err(CertificateError::Expired),
            _ => Ok(()),
        }
    }

    /// What every certificate in a server's chain has to meet. One with a rule that is not applied here is refused.
    pub fn check_for_server(&self, now: UnixTime) -> Result<(), CertificateError> {
        const APPLIED: [der::oid::ObjectIdentifier; 4] =
            [BasicConstraints::OID, KeyUsage::OID, ExtendedKeyUsage::OID, SubjectAltName::OID];
        let mut binding = self
            .body()
            .extensions()
            .into_iter()
            .flatten()
            .filter(|extension| extension.critical || extension.extn_id == NameConstraints::OID);
        if binding.any(|extension| !APPLIED.contains(&extension.extn_id)) {
            return Err(CertificateError::UnhandledCriticalExtension);
        }
        if self.purposes.as_ref().is_some_and(|purposes| !purposes.0.contains(&ID_KP_SERVER_AUTH)) {
            return Err(CertificateError::InvalidPurpose);
        }
        self.check_dates(now)
    }

    pub fn may_shake_hands(&self) -> bool {
        self.usage.is_none_or(|usage| usage.digital_signature() || usage.key_encipherment() || usage.key_agreement())
    }

    /// Whether it may sign a chain with this many other issuers below it.
    pub fn may_issue(&self, issuers_below: usize) -> bool {
        let is_authority = match &self.constraints {
            Some(BasicConstraints { ca, path_len_constraint: most }) => {
                *ca && most.is_none_or(|most| issuers_below <= most.into())
            }
            // Only a root can do without saying so.
            None => self.is_self_issued() && (self.body().version() == Version::V1 || self.usage.is_some()),
        };
        is_authority && self.usage.is_none_or(|usage| usage.key_cert_sign())
    }

    pub fn has_issued(&self, other: &Self, algorithms: &[Algorithm]) -> bool {
        let named = other.parsed.signature_algorithm();
        let is_named = |algorithm: &&Algorithm| is_encoded_as(named, &algorithm.signature_alg_id());
        self.body().subject() == other.body().issuer()
            && named == other.body().signature()
            && self.has_signed(other.signed, other.parsed.signature().raw_bytes(), algorithms.iter().filter(is_named))
    }

    pub fn has_signed<'b>(
        &self,
        message: &[u8],
        signature: &[u8],
        mut algorithms: impl Iterator<Item = &'b Algorithm>,
    ) -> bool {
        let key = self.body().subject_public_key_info();
        algorithms.any(|algorithm| {
            is_encoded_as(&key.algorithm, &algorithm.public_key_alg_id())
                && algorithm.verify_signature(key.subject_public_key.raw_bytes(), message, signature).is_ok()
        })
    }

    pub fn public_key(&self) -> Result<Vec<u8>, CertificateError> {
        self.body().subject_public_key_info().to_der().map_err(|_| CertificateError::BadEncoding)
    }

    /// The common name counts only if no alternative name is a service's.
    pub fn is_for(&self, name: &str) -> bool {
        let address = name.parse().ok().map(|address| match address {
            IpAddr::V4(address) => address.octets().to_vec(),
            IpAddr::V6(address) => address.octets().to_vec(),
        });
        let is_it = |alternative: &GeneralName| match alternative {
            GeneralName::DnsName(pattern) => fits(pattern.as_str(), name),
            GeneralName::IpAddress(octets) => address.as_deref() == Some(octets.as_bytes()),
            _ => false,
        };
        let names_service = |alternative: &GeneralName| {
            matches!(alternative, GeneralName::DnsName(_) | GeneralName::UniformResourceIdentifier(_))
        };
        let common_name = self.body().subject().common_name().ok().flatten();
        self.alternative_names.iter().any(is_it)
            || !self.alternative_names.iter().any(names_service)
                && common_name.is_some_and(|pattern| fits(&pattern.value(), name))
    }
}

/// rustls gives an algorithm's identifier without the sequence around it.
fn is_encoded_as(identifier: &impl Encode, contents: &[u8]) -> bool {
    identifier.to_der().is_ok_and(|der| AnyRef::from_der(&der).is_ok_and(|sequence| sequence.value() == contents))
}

/// A `*` stands for any part of the first label.
fn fits(pattern: &str, name: &str) -> bool {
    let [pattern, name] = [pattern, name].map(|text| text.strip_suffix('.').unwrap_or(text).to_ascii_lowercase());
    match pattern.split_once('*') {
        Some((before, after)) if !before.contains('.') => {
            name.strip_prefix(before).and_then(|rest| rest.strip_suffix(after)).is_some_and(|part| !part.contains('.'))
        }
        _ => pattern == name,
    }
}
