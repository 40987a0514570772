//! A limit's `named()` inside the name of its state.

use std::borrow::Cow;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};

use crate::backend::{hex, sha256};

/// What PHP's `rawurlencode` escapes.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
const LONGEST: usize = 128;
/// A longer name keeps this much, and the SHA-256 of all of it.
const KEPT: usize = 60;

/// What the names of a limit's states begin with.
pub fn stem(scope: &str, given: Option<&[u8]>) -> String {
    given.map_or_else(|| scope.to_owned(), |given| format!("{scope}/{}", percent_encode(given, ESCAPED)))
}

pub fn fit(name: &str) -> Cow<'_, [u8]> {
    let name = name.as_bytes();
    if name.len() <= LONGEST {
        name.into()
    } else {
        [&name[..KEPT], b"...", hex(&sha256(name)).as_bytes()].concat().into()
    }
}

/// What `named()` was given, if it was, and if the name fitted.
pub fn given_in(name: &str) -> Option<Vec<u8>> {
    let digest = name.get(KEPT..).and_then(|end| end.strip_prefix("..."));
    if digest.is_some_and(|digest| digest.len() == 64 && digest.bytes().all(|byte| byte.is_ascii_hexdigit())) {
        return None;
    }
    let (_scope, rest) = name.split_once('/')?;
    let of_bucket = rest.rsplit_once('~').filter(|(_, milliseconds)| milliseconds.parse::<u64>().is_ok());
    Some(percent_decode_str(rest.split_once('#').or(of_bucket).map_or(rest, |(given, _)| given)).collect())
}
