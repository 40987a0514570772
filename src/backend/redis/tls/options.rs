//! Each option of PHP's `ssl` context is honoured, or refused by name.

use openssl::hash::MessageDigest;
use openssl::ssl::SslVersion;
use openssl::x509::X509Ref;

use crate::backend::key::hex;
use crate::input::{self, Invalid};

/// PHP's `STREAM_CRYPTO_PROTO_*`, which are also the bits of its `STREAM_CRYPTO_METHOD_*`.
const TLS_1_2: u32 = 32;
const TLS_1_3: u32 = 64;

/// Not `Debug`: it holds a passphrase.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct TlsOptions {
    pub(super) cafile: Option<String>,
    pub(super) capath: Option<String>,
    pub(super) local_cert: Option<String>,
    pub(super) local_pk: Option<String>,
    pub(super) passphrase: Option<String>,
    pub(super) peer_name: Option<String>,
    pub(super) ciphers: Option<String>,
    pub(super) alpn_protocols: Option<String>,
    pub(super) verify_depth: Option<u32>,
    pub(super) security_level: Option<u32>,
    pub(super) sni_enabled: Option<bool>,
    pub(super) allows_self_signed: bool,
    pub(super) skips_peer: bool,
    pub(super) fingerprints: Vec<Fingerprint>,
    verify_peer_name: Option<bool>,
    crypto_method: Option<u32>,
    min_proto_version: Option<u32>,
    max_proto_version: Option<u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Fingerprint {
    algorithm: String,
    hex: String,
}

pub(super) struct Versions {
    pub least: SslVersion,
    pub most: SslVersion,
}

impl TlsOptions {
    /// Takes a value as it would stand in a `.env` file. An empty one is not set, and so turns no check off.
    pub fn set(&mut self, name: &str, value: &str) -> Result<(), Invalid> {
        let text = Some(value.trim().to_owned()).filter(|text| !text.is_empty());
        let path = || text.as_deref().map(|path| path.strip_prefix("file://").unwrap_or(path).to_owned());
        let must_be =
            |what: &str| Invalid::range("$tls", format!("{what} for {name}"), input::quoted(value.as_bytes()));
        let flag = || match value.trim().to_ascii_lowercase().as_str() {
            "" => Ok(None),
            "1" | "true" | "on" | "yes" => Ok(Some(true)),
            "0" | "false" | "off" | "no" => Ok(Some(false)),
            _ => Err(must_be("true or false")),
        };
        let number = |what: &str, is_fit: fn(u32) -> bool| {
            let parse = |text: &str| text.parse().ok().filter(|&number| is_fit(number)).ok_or_else(|| must_be(what));
            text.as_deref().map(parse).transpose()
        };
        let version =
            |is_fit| number("a constant that allows TLS 1.2 or 1.3", is_fit).map(|bits| bits.filter(|&b| b > 0));
        match name.trim().to_ascii_lowercase().as_str() {
            _ if value.contains('\0') => {
                let given = format!("one in {}", input::quoted(name.as_bytes()));
                return Err(Invalid::range("$tls", "without NUL bytes", given));
            }
            "cafile" => self.cafile = path(),
            "capath" => self.capath = path(),
            "local_cert" => self.local_cert = path(),
            "local_pk" => self.local_pk = path(),
            "passphrase" => self.passphrase = Some(value.to_owned()).filter(|text| !text.is_empty()),
            "peer_name" => self.peer_name = text,
            "verify_peer" => self.skips_peer = flag()? == Some(false),
            "verify_peer_name" => self.verify_peer_name = flag()?,
            "allow_self_signed" => self.allows_self_signed = flag()? == Some(true),
            "verify_depth" => self.verify_depth = number("a whole number", |_| true)?,
            "peer_fingerprint" => match value.trim().len() {
                32 => self.pin("md5", value)?,
                40 => self.pin("sha1", value)?,
                _ => return Err(must_be("an MD5 or SHA-1 digest, or an array as in ['sha256' => ...]")),
            },
            "sni_enabled" => self.sni_enabled = flag()?,
            "alpn_protocols" if value.len() > 255 => return Err(must_be("at most 255 bytes")),
            "alpn_protocols" => self.alpn_protocols = text,
            "ciphers" => self.ciphers = text,
            "security_level" => self.security_level = number("from 0 to 5", |level| level <= 5)?,
            "crypto_method" => self.crypto_method = version(|bits| bits & (TLS_1_2 | TLS_1_3) != 0)?,
            "min_proto_version" => self.min_proto_version = version(|bit| bit <= TLS_1_3)?,
            "max_proto_version" => self.max_proto_version = version(|bit| bit == 0 || bit >= TLS_1_2)?,
            // No connection is resumed or compressed, and there is no stream to leave a certificate on.
            "no_ticket" | "disable_compression" | "capture_peer_cert" | "capture_peer_cert_chain" => drop(flag()?),
            _ => {
                let known = "keyed by cafile, local_cert, local_pk, peer_name, verify_peer or another of PHP's options \
                    for a client";
                return Err(Invalid::range("$tls", known, input::quoted(name.as_bytes())));
            }
        }
        Ok(())
    }

    /// Takes an option that is an array: only `peer_fingerprint` can be, of digests by their algorithm.
    pub fn set_array(&mut self, name: &str, entries: &[(String, String)]) -> Result<(), Invalid> {
        if entries.is_empty() || !name.trim().eq_ignore_ascii_case("peer_fingerprint") {
            let given = format!("{} => array", input::quoted(name.as_bytes()));
            return Err(Invalid::range("$tls", "an array of strings and booleans", given));
        }
        entries.iter().try_for_each(|(algorithm, hex)| self.pin(algorithm, hex))
    }

    fn pin(&mut self, algorithm: &str, hex: &str) -> Result<(), Invalid> {
        let algorithm = algorithm.trim().to_ascii_lowercase().replace("sha-", "sha");
        let hex = hex.trim().to_ascii_lowercase().replace(':', "");
        let is_hex = hex.bytes().all(|digit| digit.is_ascii_hexdigit());
        if !is_hex || digest_named(&algorithm).is_none_or(|digest| 2 * digest.size() != hex.len()) {
            let known = "a whole md5, sha1, sha256, sha384 or sha512 digest in hex for peer_fingerprint";
            return Err(Invalid::range("$tls", known, input::quoted(format!("{algorithm}: {hex}").as_bytes())));
        }
        self.fingerprints.push(Fingerprint { algorithm, hex });
        Ok(())
    }

    /// Unless it is asked for, the name goes unchecked where the issuer does: anybody could have put it there.
    pub(super) fn checks_name(&self) -> bool {
        self.verify_peer_name.unwrap_or(!self.skips_peer)
    }

    /// As in PHP, `crypto_method` gives the ends of the range that are not set.
    pub(super) fn versions(&self) -> Result<Versions, &'static str> {
        // The lowest bit only marks a client.
        let method = self.crypto_method.unwrap_or(u32::MAX) & !1;
        let least = self.min_proto_version.unwrap_or(1 << method.trailing_zeros());
        let most = self.max_proto_version.unwrap_or(1 << method.ilog2());
        if least > most || most < TLS_1_2 || least > TLS_1_3 {
            return Err("min_proto_version, max_proto_version and crypto_method leave no version");
        }
        Ok(Versions {
            least: if least > TLS_1_2 { SslVersion::TLS1_3 } else { SslVersion::TLS1_2 },
            most: if most < TLS_1_3 { SslVersion::TLS1_2 } else { SslVersion::TLS1_3 },
        })
    }
}

impl Fingerprint {
    pub(super) fn fits(&self, certificate: &X509Ref) -> bool {
        let digest = digest_named(&self.algorithm).and_then(|algorithm| certificate.digest(algorithm).ok());
        digest.is_some_and(|digest| hex(&digest) == self.hex)
    }
}

fn digest_named(algorithm: &str) -> Option<MessageDigest> {
    Some(match algorithm {
        "md5" => MessageDigest::md5(),
        "sha1" => MessageDigest::sha1(),
        "sha256" => MessageDigest::sha256(),
        "sha384" => MessageDigest::sha384(),
        "sha512" => MessageDigest::sha512(),
        _ => return None,
    })
}
