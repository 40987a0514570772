//! Weir: exact rate limits for PHP, on Redis or in shared memory.
//!
//! Dependencies point one way: `ext` -> `limiter` -> `backend` -> `host` and `algorithm`. Only `ext` knows PHP.
//! docs/architecture.md explains the design and both state formats.

pub mod algorithm;
pub mod backend;
mod ext;
pub mod failure;
pub mod host;
mod http;
pub mod input;
pub mod limiter;
pub mod time;
