//! HTTP's side of a limit: who sent a request, what it asks for, and how a decision is told to the client.

mod address;
mod client;
mod path;
mod response;

pub use address::{CLIENT_PREFIX, ip_key};
pub use client::{Client, Networks, Rules, Standing, header_variable};
pub use path::{PathPattern, method_matches};
pub use response::{Problem, Response, headers, problem};
