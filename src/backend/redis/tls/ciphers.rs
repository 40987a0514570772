//! Reads an OpenSSL cipher list, as far as it concerns the suites that rustls has.

use rustls::CipherSuite;

use super::options::SECURITY_LEVEL;

/// The words that take in each of rustls's suites for TLS 1.2.
const COMMON: &str = "ALL DEFAULT HIGH TLSv1.2 ECDH ECDHE EECDH kECDHE kEECDH";

fn own_words(suite: CipherSuite) -> Option<&'static str> {
    use CipherSuite as Suite;
    Some(match suite {
        Suite::TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256 => {
            "ECDHE-ECDSA-AES128-GCM-SHA256 ECDSA aECDSA AES AES128 AESGCM FIPS"
        }
        Suite::TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384 => {
            "ECDHE-ECDSA-AES256-GCM-SHA384 ECDSA aECDSA AES AES256 AESGCM FIPS"
        }
        Suite::TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256 => "ECDHE-ECDSA-CHACHA20-POLY1305 ECDSA aECDSA CHACHA20",
        Suite::TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256 => "ECDHE-RSA-AES128-GCM-SHA256 aRSA AES AES128 AESGCM FIPS",
        Suite::TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384 => "ECDHE-RSA-AES256-GCM-SHA384 aRSA AES AES256 AESGCM FIPS",
        Suite::TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256 => "ECDHE-RSA-CHACHA20-POLY1305 aRSA CHACHA20",
        _ => return None,
    })
}

fn rules(list: &str) -> impl Iterator<Item = &str> {
    list.split([':', ',', ';', ' ', '@']).filter(|rule| !rule.is_empty())
}

/// As in OpenSSL, the list has no say over TLS 1.3.
pub fn allows(list: &str, suite: CipherSuite) -> bool {
    let Some(own) = own_words(suite) else { return true };
    let is_known = |word: &str| COMMON.split(' ').chain(own.split(' ')).any(|known| known == word);
    let names_it = |words: &str| words.split('+').all(is_known);
    let mut is_allowed = false;
    for rule in rules(list) {
        match rule.split_at_checked(1) {
            Some(("!", words)) if names_it(words) => return false,
            Some(("-", words)) if names_it(words) => is_allowed = false,
            _ => is_allowed |= names_it(rule),
        }
    }
    is_allowed
}

/// Whether it also sets rules for keys that are stricter than those in force.
pub fn asks_too_much(list: &str) -> bool {
    let is_too_high = |level: &str| !level.parse().is_ok_and(|level: u32| level <= SECURITY_LEVEL);
    rules(list).any(|rule| rule.starts_with("SUITEB") || rule.strip_prefix("SECLEVEL=").is_some_and(is_too_high))
}
