//! Names that only an application's secret can read, for labels.
//!
//! What people type as their name is sometimes their password. A sealed name is the same each time, so that a client
//! keeps one entry in the list of denials. That is AES Key Wrap (RFC 3394), which needs no nonce and detects a wrong key.

use openssl::aes::{self, AesKey};
use openssl::base64;

use crate::backend::sha256;
use crate::input;

/// Every name is cut or filled to this length, which hides its own. A label still has room for an IPv6 network.
const NAME_BYTES: usize = 48;
const WRAPPED_BYTES: usize = NAME_BYTES + 8;
/// In Base64, between braces.
const SEALED_BYTES: usize = WRAPPED_BYTES.div_ceil(3) * 4 + 2;

/// As much of a name as its seal keeps. It ends on a whole character.
pub fn cut(name: &[u8]) -> &[u8] {
    input::cut(name, NAME_BYTES)
}

pub fn seal(name: &[u8], secret: &[u8]) -> String {
    let (name, mut filled, mut wrapped) = (cut(name), [0; NAME_BYTES], [0; WRAPPED_BYTES]);
    filled[..name.len()].copy_from_slice(name);
    let key = AesKey::new_encrypt(&key_from(secret)).expect("the key has 256 bits");
    aes::wrap_key(&key, None, &mut wrapped, &filled).expect("the name is whole blocks");
    format!("{{{}}}", base64::encode_block(&wrapped))
}

/// Opens each name in the label that was sealed with this secret, and leaves the rest as it is.
pub fn unseal(mut label: &[u8], secret: &[u8]) -> Vec<u8> {
    let key = AesKey::new_decrypt(&key_from(secret)).expect("the key has 256 bits");
    let mut opened = Vec::with_capacity(label.len());
    while let Some(&next) = label.first() {
        match label.get(..SEALED_BYTES).and_then(|sealed| open(sealed, &key)) {
            Some(name) => {
                opened.extend(name);
                label = &label[SEALED_BYTES..];
            }
            None => {
                opened.push(next);
                label = &label[1..];
            }
        }
    }
    opened
}

fn open(sealed: &[u8], key: &AesKey) -> Option<Vec<u8>> {
    let text = str::from_utf8(sealed.strip_prefix(b"{")?.strip_suffix(b"}")?).ok()?;
    let wrapped: [u8; WRAPPED_BYTES] = base64::decode_block(text).ok()?.try_into().ok()?;
    let mut filled = [0; NAME_BYTES];
    aes::unwrap_key(key, None, &mut filled, &wrapped).ok()?;
    Some(filled[..filled.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1)].to_vec())
}

/// The application uses its secret for other things too.
fn key_from(secret: &[u8]) -> [u8; 32] {
    sha256(&[b"weir: sealed names\0", secret].concat())
}
