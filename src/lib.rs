//! Weir: exact rate limits for PHP, on Redis or in shared memory.
//!
//! Dependencies point one way: `ext` -> `limiter` -> `store` -> `algorithm`. Only `ext` knows PHP.
//! docs/architecture.md explains the design and both state formats.

pub mod algorithm;
mod ext;
mod http;
pub mod input;
pub mod limiter;
pub mod store;
pub mod time;
