//! The store in Redis: one server, a primary that sentinels name, or a Cluster.

mod breaker;
mod budget;
mod call;
mod cluster;
mod connection;
mod denials;
mod deployment;
#[cfg(test)]
mod doubt_tests;
mod fault;
mod lookup;
mod pool;
mod probe;
mod reply;
mod route;
mod script;
mod sentinel;
mod sharding;
mod socket;
mod source;
mod survey;
mod tls;
mod update;

pub use budget::Budget;
pub use denials::DenialList;
pub use deployment::{Options, Redis};
pub use pool::leave_crowded_servers;
pub use reply::Replies;
pub use route::Route;
pub use script::{Extra, Invocation, Outcome};
pub use source::build as script_text;
pub use tls::TlsOptions;
pub use update::{Refund, Sequence, Update};
