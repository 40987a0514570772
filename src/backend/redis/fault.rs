//! What can go wrong in a call to Redis, sorted by what is safe to do next.

use std::error::Error;
use std::io;

use redis::{RedisError, ServerError};

use crate::backend::location::Address;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No connection, so nothing was sent.
    Unreachable,
    /// The command may have run. It is never sent again.
    TimedOut,
    /// The connection ended before the reply. Most likely that was while it was idle.
    Closed,
    /// A replica: the primary is elsewhere.
    ReadOnly,
    /// The server answers, but serves none of this login's calls.
    Refusing,
    /// Only this call is at fault, not the server.
    Rejected,
    /// This process's own trouble, which says nothing of the server.
    NotTried,
    NoScript,
    Moved(Address),
    Ask(Address),
    /// The keys' slot is being moved, and only some of them have arrived.
    TryAgain,
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: Kind,
    pub cause: String,
}

impl Fault {
    pub fn new(kind: Kind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into() }
    }

    pub fn within(self, context: impl std::fmt::Display) -> Self {
        Self { cause: format!("{context}: {}", self.cause), ..self }
    }

    pub fn blames_server(&self) -> bool {
        matches!(self.kind, Kind::Unreachable | Kind::TimedOut | Kind::Closed | Kind::ReadOnly | Kind::Refusing)
    }

    pub fn of_connecting(error: &io::Error) -> Self {
        let is_ours = matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM));
        Self::new(if is_ours { Kind::NotTried } else { Kind::Unreachable }, format!("cannot connect: {error}"))
    }

    pub fn of_io(error: &io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, TimedOut, UnexpectedEof};
        match error.kind() {
            TimedOut => Self::new(Kind::TimedOut, "timed out"),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                Self::new(Kind::Closed, "the server closed the connection")
            }
            InvalidData => Self::new(Kind::Refusing, format!("TLS failed: {error}")),
            _ => Self::new(Kind::Refusing, error.to_string()),
        }
    }

    pub fn of_reading(error: &RedisError) -> Self {
        let source = error.source().and_then(|source| {
            let shared = source.downcast_ref::<std::sync::Arc<dyn Error + Send + Sync>>();
            shared.map_or_else(|| source.downcast_ref(), |shared| shared.downcast_ref())
        });
        source.map_or_else(|| Self::new(Kind::Refusing, "the reply is not in Redis's protocol"), Self::of_io)
    }

    /// Redis 6.2 wraps an error from inside a script in a generic one, so codes are sought in the whole text.
    pub fn of_reply(error: &ServerError, from: &Address) -> Self {
        let details = error.details().unwrap_or_default();
        let text = format!("{} {details}", error.code());
        let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
        let redirect = |kind: fn(Address) -> Kind| match redirect_target(details, from) {
            Some(target) => Self::new(kind(target), "the server is a Cluster node: use redis+cluster://"),
            None => Self::new(Kind::Refusing, "the server redirects to no address"),
        };
        match error.code() {
            "NOSCRIPT" => Self::new(Kind::NoScript, "the script is not loaded"),
            "MOVED" => redirect(Kind::Moved),
            "ASK" => redirect(Kind::Ask),
            "TRYAGAIN" => Self::new(Kind::TryAgain, "the keys' slot is being moved"),
            "WRONGPASS" => Self::new(Kind::Refusing, "login refused: wrong password or username (WRONGPASS)"),
            "NOAUTH" => Self::new(Kind::Refusing, "login refused: the server requires a password (NOAUTH)"),
            _ if says(&["NOPERM", "ACL failure", "user executing the script"]) => {
                Self::new(Kind::Rejected, "the ACL user may not use a key or command that Weir needs (NOPERM)")
            }
            _ if says(&["READONLY"]) => Self::new(Kind::ReadOnly, "the server is a read-only replica (READONLY)"),
            _ if says(&["OOM "]) => Self::new(Kind::Refusing, "the server is out of memory (OOM)"),
            _ if says(&["user_script"]) && !says(&["MISCONF", "NOREPLICAS", "MASTERDOWN"]) => {
                Self::new(Kind::Rejected, "the script failed, as it does on a key that holds foreign data")
            }
            // An unknown command's error repeats its arguments, which may be a password or a key.
            _ => {
                let shown: String = text.split(", with args").take(1).flat_map(str::chars).take(200).collect();
                Self::new(Kind::Refusing, shown.replace(char::is_control, " "))
            }
        }
    }
}

/// Reads `3999 host:port`. An empty host is that of the node that answered.
fn redirect_target(details: &str, from: &Address) -> Option<Address> {
    let (host, port) = details.split_once(' ')?.1.rsplit_once(':')?;
    Some(from.neighbour(host, port.parse().ok()?))
}
