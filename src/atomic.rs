//! The words that workers share. `make test-loom` puts a model of weak memory in their place.

#[cfg(not(all(test, feature = "loom")))]
pub use std::sync::atomic::{AtomicU64, fence};

#[cfg(all(test, feature = "loom"))]
pub use crate::loom_tests::model::{AtomicU64, fence};

/// Follows a read-modify-write, such as an unlock, and keeps later reads behind every earlier write. On x86-64 that
/// instruction does so itself.
#[inline(always)]
pub fn publish_before_reading() {
    if cfg!(any(not(target_arch = "x86_64"), all(test, feature = "loom"))) {
        fence(std::sync::atomic::Ordering::SeqCst);
    }
}
