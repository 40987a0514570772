//! PHP's engine, made safe to use. Nothing here knows a class or a type of Weir's.
//!
//! Each file imports only those before it: `error`, `value`, `fields`, `engine`, `object`, `signature`, `class`, `coerce`,
//! `call`, `handler`, `enumeration`, `request`.

mod call;
mod class;
mod coerce;
pub mod engine;
mod enumeration;
mod error;
pub mod fields;
mod handler;
mod object;
pub mod request;
pub mod signature;
pub mod stack;
pub mod value;

pub use call::Call;
pub use class::Class;
pub use enumeration::Enum;
pub use error::{Error, Result};
pub use ext_php_rs::types::Zval;
pub use fields::Fields;
pub use handler::{constructor, function, method, static_method};
pub use object::{Native, Shape};
