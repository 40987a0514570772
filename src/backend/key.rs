//! A client's key, and what a decision keeps of it.

use openssl::sha::{Sha1, Sha256};
use smallvec::SmallVec;

const LONGEST_READABLE: usize = 128;

#[derive(Clone, Copy)]
pub enum Key<'a> {
    Whole(&'a [u8]),
    /// The SHA-256 of one that is too long to be readable in Redis.
    Digest(&'a [u8]),
}

/// At most 128 bytes, however long the key was.
#[derive(Default)]
pub struct KeptKey {
    bytes: SmallVec<[u8; 40]>,
    is_digest: bool,
}

impl Key<'_> {
    pub fn kept(self) -> KeptKey {
        self.shortened(|bytes, is_digest| KeptKey { bytes: SmallVec::from_slice(bytes), is_digest })
    }

    /// Appends the key as it stands in Redis's names.
    pub fn write_to(self, name: &mut Vec<u8>) {
        self.shortened(|bytes, is_digest| {
            if is_digest {
                name.push(b'#');
                name.extend(hex(bytes).bytes());
            } else {
                name.push(b':');
                name.extend(bytes);
            }
        });
    }

    fn shortened<T>(self, take: impl FnOnce(&[u8], bool) -> T) -> T {
        match self {
            Self::Whole(key) if key.len() <= LONGEST_READABLE => take(key, false),
            Self::Whole(key) => take(&sha256(key), true),
            Self::Digest(digest) => take(digest, true),
        }
    }
}

impl KeptKey {
    pub fn borrowed(&self) -> Key<'_> {
        if self.is_digest { Key::Digest(&self.bytes) } else { Key::Whole(&self.bytes) }
    }
}

/// OpenSSL's one-call digests would look their algorithm up under a lock each time.
pub fn sha256(bytes: &[u8]) -> [u8; 32] {
    let mut digest = Sha256::new();
    digest.update(bytes);
    digest.finish()
}

/// The first 16 bytes of its SHA-256, in hex. The packages count clients under this, so it is stored format.
pub fn short_digest(bytes: &[u8]) -> String {
    hex(&sha256(bytes)[..16])
}

/// The name by which Redis knows a script.
pub fn sha1_hex(script: &str) -> String {
    let mut digest = Sha1::new();
    digest.update(script.as_bytes());
    hex(&digest.finish())
}

pub fn hex(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(2 * bytes.len());
    for byte in bytes {
        text.extend([byte >> 4, byte & 15].map(|digit| char::from(b"0123456789abcdef"[usize::from(digit)])));
    }
    text
}
