//! The words that workers share. `make test-loom` puts a model of weak memory in their place.

#[cfg(not(all(test, feature = "loom")))]
pub use std::sync::atomic::{AtomicU64, fence};

#[cfg(all(test, feature = "loom"))]
pub use crate::loom_tests::model::{AtomicU64, fence};
