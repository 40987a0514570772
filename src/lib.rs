//! Weir: exact rate limits for PHP, on Redis or in shared memory.
//!
//! Dependencies point one way: `ext` -> `laravel` -> `limiter` -> `backend` -> `host` and `algorithm`. Only `ext` knows PHP.
//! docs/internals/architecture.md explains the design, and docs/internals/formats.md what is stored.

// Cargo would only warn, and make no library. RUSTFLAGS replaces the flags in .cargo/config.toml.
#[cfg(target_feature = "crt-static")]
compile_error!("PHP cannot load a statically linked library: add `-C target-feature=-crt-static` to RUSTFLAGS");

pub mod algorithm;
mod atomic;
pub mod backend;
mod ext;
pub mod failure;
mod formats;
pub mod host;
mod http;
pub mod input;
mod laravel;
pub mod limiter;
#[cfg(all(test, feature = "loom"))]
#[path = "../tests/loom/mod.rs"]
mod loom_tests;
mod migrate;
mod sealed;
pub mod time;
