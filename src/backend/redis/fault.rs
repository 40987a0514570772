//! What can go wrong in a call to Redis, sorted by what is safe to do next.

use std::fmt::Display;
use std::io;

use redis::{ServerError, ServerErrorKind};

use crate::backend::location::Address;

/// Upstash has no code for this.
const SPENT_PLAN: [&str; 3] =
    ["max requests limit exceeded", "max daily request limit exceeded", "DB capacity quota exceeded"];
/// What twemproxy says of a shard to which it could send nothing.
const DEAD_SHARD: &str = "ERR Connection refused";

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Kind {
    /// No connection, so nothing was sent.
    Unreachable,
    /// The command is never sent again.
    TimedOut,
    /// The connection ended before the reply. Most likely that was while it was idle.
    Closed,
    /// What came back is no reply.
    Garbled,
    /// A replica: the primary is elsewhere.
    ReadOnly,
    OutOfMemory,
    /// A hosted server refuses commands until its plan is renewed or raised.
    PlanSpent,
    /// The server answers, but serves nobody for now.
    Unavailable,
    /// It will not heal until someone changes this.
    Wrong(Setting),
    /// An error whose code says nothing more: from the script, from a proxy, or for a command that is switched off.
    Unlisted,
    /// Only this call is at fault, not the server.
    Rejected,
    /// This process's own trouble, or too little time was left. That says nothing of the server.
    NotTried,
    NoScript,
    Moved(Address),
    Ask(Address),
    /// The keys' slot is being moved, and only some of them have arrived.
    TryAgain,
    CrossSlot,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Login,
    SentinelLogin,
    Tls,
    Database,
    /// The sentinels or nodes won't say where the primaries are.
    Discovery,
    Command,
    /// One node of a Cluster was given as if it were the only server.
    Scheme,
    HashTag,
}

impl Setting {
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Login => "Check the username and password",
            Self::SentinelLogin => "Check sentinelUsername and sentinelPassword",
            Self::Tls => "Check the tls options against the server's certificate, and that this port speaks TLS",
            Self::Database => "Name a database that the server has, or set requiresDatabase to false",
            Self::Discovery => "Check the URL's scheme and service, and that the ACL user may ask for the primaries",
            Self::Command => "Let the server and the ACL user allow Weir's commands, on keys with this prefix",
            Self::Scheme => "Change the URL: use redis+cluster:// or rediss+cluster://",
            Self::HashTag => "Leave proxy unset, or in twemproxy set hash_tag to \"{}\"",
        }
    }
}

impl Kind {
    /// Whether every call with this login would fail too. Only these open a breaker.
    pub fn blames_server(&self) -> bool {
        use Setting::{Database, Discovery, Login, SentinelLogin, Tls};
        matches!(
            self,
            Self::Unreachable
                | Self::TimedOut
                | Self::Closed
                | Self::Garbled
                | Self::ReadOnly
                | Self::OutOfMemory
                | Self::PlanSpent
                | Self::Unavailable
                | Self::Wrong(Login | SentinelLogin | Tls | Database | Discovery)
        )
    }
}

#[derive(Clone, Debug)]
pub struct Fault {
    pub kind: Kind,
    /// For people only.
    pub cause: String,
    /// Whether the script may have run, on this try or an earlier one.
    pub is_in_doubt: bool,
}

impl Fault {
    pub fn new(kind: Kind, cause: impl Into<String>) -> Self {
        Self { kind, cause: cause.into(), is_in_doubt: false }
    }

    pub fn wrong(setting: Setting, cause: impl Into<String>) -> Self {
        Self::new(Kind::Wrong(setting), cause)
    }

    pub fn within(self, context: impl Display) -> Self {
        Self { cause: format!("{context}: {}", self.cause), ..self }
    }

    /// For what looks like an outage, and may be a wrong setting.
    pub fn hinting(self, question: &str) -> Self {
        Self { cause: format!("{} ({question})", self.cause), ..self }
    }

    pub fn taken_as(self, kind: Kind) -> Self {
        Self { kind, ..self }
    }

    /// Where the command that was refused shows which setting is wrong.
    pub fn blaming(self, setting: Setting) -> Self {
        match self.kind {
            Kind::Unlisted | Kind::Wrong(Setting::Command) => self.taken_as(Kind::Wrong(setting)),
            _ => self,
        }
    }

    pub fn blames_server(&self) -> bool {
        self.kind.blames_server()
    }

    /// Whether a script that was sent and ended so may have written, wholly or in part.
    pub fn leaves_doubt(&self) -> bool {
        self.is_in_doubt
            || matches!(self.kind, Kind::TimedOut | Kind::Closed | Kind::Garbled)
            || self.kind == Kind::Unlisted && self.cause != DEAD_SHARD
    }

    pub fn of_connecting(error: &io::Error) -> Self {
        let is_ours = matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::ENOMEM));
        Self::new(if is_ours { Kind::NotTried } else { Kind::Unreachable }, format!("cannot connect: {error}"))
    }

    pub fn of_io(error: &io::Error) -> Self {
        use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, InvalidData, TimedOut, UnexpectedEof};
        match error.kind() {
            InvalidData => Self::wrong(Setting::Tls, format!("TLS failed: {error}")),
            TimedOut => Self::new(Kind::TimedOut, "timed out"),
            BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof => {
                Self::new(Kind::Closed, "the server closed the connection")
            }
            _ => Self::new(Kind::Garbled, error.to_string()),
        }
    }

    pub fn of_reply(error: &ServerError, from: &Address) -> Self {
        use ServerErrorKind::{
            Ask, BusyLoading, ClusterDown, CrossSlot, MasterDown, Moved, NoPerm, NoScript, ReadOnly, TryAgain,
        };
        let is_from_script =
            [error.code(), error.details().unwrap_or_default()].iter().any(|text| text.contains("script:"));
        let inner = unwrapped(error);
        let error = inner.as_ref().unwrap_or(error);
        let redirect = |kind: fn(Address) -> Kind| match redirect_target(error.details().unwrap_or_default(), from) {
            Some(target) => Self::new(kind(target), "the server is one node of a Cluster"),
            None => Self::new(Kind::Rejected, "the server redirects to no address"),
        };
        match (error.kind(), error.code()) {
            (Some(NoScript), _) => Self::new(Kind::NoScript, "the script is not loaded"),
            (Some(Moved), _) => redirect(Kind::Moved),
            (Some(Ask), _) => redirect(Kind::Ask),
            (Some(TryAgain), _) => Self::new(Kind::TryAgain, "the keys' slot is being moved"),
            (Some(CrossSlot), _) => Self::new(Kind::CrossSlot, "the keys are in different slots"),
            (Some(ReadOnly), _) => Self::new(Kind::ReadOnly, "the server is a read-only replica (READONLY)"),
            (_, "OOM") => Self::new(Kind::OutOfMemory, "the server is out of memory (OOM)"),
            (Some(BusyLoading | ClusterDown | MasterDown), _) | (_, "BUSY" | "MISCONF" | "NOREPLICAS") => {
                Self::new(Kind::Unavailable, shown(error))
            }
            (Some(NoPerm), _) => Self {
                is_in_doubt: is_from_script,
                ..Self::wrong(Setting::Command, "the ACL user may not use a key or command that Weir needs (NOPERM)")
            },
            (_, "WRONGPASS") => Self::wrong(Setting::Login, "login refused: wrong password or username (WRONGPASS)"),
            (_, "NOAUTH") => Self::wrong(Setting::Login, "login refused: the server requires a password (NOAUTH)"),
            (_, "DENIED") => Self::wrong(Setting::Login, "login refused: the server is in protected mode (DENIED)"),
            _ if SPENT_PLAN.iter().any(|words| shown(error).contains(words)) => {
                Self::new(Kind::PlanSpent, shown(error)).within("its plan is used up")
            }
            _ => Self::new(Kind::Unlisted, shown(error)),
        }
    }
}

/// The error inside a generic one. Redis 6.2 wraps a script's as `... @user_script: 1: -OOM ...`, and some managed
/// servers put `ERR` before a code.
fn unwrapped(error: &ServerError) -> Option<ServerError> {
    let (code, details) = (error.code(), error.details()?);
    let inner = match details.split_once(": -") {
        Some((place, inner)) if [code, place].iter().any(|text| text.contains("@user_script")) => inner,
        _ if error.kind() == Some(ServerErrorKind::ResponseError) => details,
        _ => return None,
    };
    match redis::parse_redis_value(format!("-{inner}\r\n").as_bytes()) {
        Ok(redis::Value::ServerError(inner)) if inner.code().bytes().all(|byte| byte.is_ascii_uppercase()) => {
            Some(inner)
        }
        _ => None,
    }
}

/// Ends before the first quotation, as a server may repeat the command's arguments: a password, or a key.
fn shown(error: &ServerError) -> String {
    let text = format!("{} {}", error.code(), error.details().unwrap_or_default());
    let is_quoted = |word: &str| word.starts_with(['\'', '"', '`']) || word.contains('=');
    let words: Vec<_> = text.split_whitespace().take_while(|word| !is_quoted(word)).collect();
    words.join(" ").chars().filter(|letter| !letter.is_control()).take(240).collect()
}

/// Reads `3999 host:port`. An empty host is that of the node that answered.
fn redirect_target(details: &str, from: &Address) -> Option<Address> {
    let (host, port) = details.split_once(' ')?.1.rsplit_once(':')?;
    Some(from.neighbour(host, port.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fault_of(reply: &str) -> Fault {
        let Ok(redis::Value::ServerError(error)) = redis::parse_redis_value(format!("-{reply}\r\n").as_bytes()) else {
            panic!("{reply} is no error");
        };
        Fault::of_reply(&error, &Address::Unix("/redis".into()))
    }

    #[test]
    fn a_code_decides_and_never_what_is_quoted() {
        for (reply, kind) in [
            ("OOM in any words", Kind::OutOfMemory),
            ("ERR Error running script (call to f_0): @user_script:9: @user_script: 9: -OOM no", Kind::OutOfMemory),
            ("@user_script: 9: -READONLY no", Kind::ReadOnly),
            ("ERR CROSSSLOT in any words", Kind::CrossSlot),
            ("BUSY with a script", Kind::Unavailable),
            ("ERR unknown command 'EVAL', with args beginning with: 'a: -OOM READONLY'", Kind::Unlisted),
            ("ERR user_script:1: bad argument to OOM READONLY NOPERM", Kind::Unlisted),
            ("ERR DB capacity quota exceeded", Kind::PlanSpent),
            ("ERR unknown command 'max requests limit exceeded'", Kind::Unlisted),
            ("NEWCODE from a later version", Kind::Unlisted),
        ] {
            assert_eq!(fault_of(reply).kind, kind, "{reply}");
        }
    }

    #[test]
    fn what_a_server_quotes_is_left_out() {
        for reply in ["ERR can't run `AUTH`, with `secret`", "ERR can't run 'secret'", "ERR can't run (key='secret')"] {
            assert_eq!(fault_of(reply).cause, "ERR can't run");
        }
    }
}
