//! One logged-in connection. The redis crate writes and parses the protocol; the socket is Weir's own, because
//! the crate's cannot keep one deadline over a handshake or resume a read after a signal.

use std::error::Error;
use std::io::{self, Read, Write};
use std::sync::Arc;

use redis::{Parser, RedisError, Value};

use super::budget::Allowance;
use super::fault::{Fault, Kind, Setting};
use super::lookup::Lookups;
use super::socket::Socket;
use super::tls::{self, TlsOptions, TlsStream};
use crate::backend::location::{Address, Login};
use crate::time::Micros;

/// Room for the slot map of a Cluster in ten thousand pieces.
const LONGEST_REPLY: u64 = 2 << 20;

/// How to become usable once connected.
#[derive(Clone, Copy)]
pub struct Handshake<'a> {
    /// Connections that were opened under the same one can stand in for each other.
    pub identity: u128,
    pub tls: Option<&'a TlsOptions>,
    /// Those that the URL lists. A certificate for one of them is good for any server that they name.
    pub url_addresses: &'a [Address],
    pub login: &'a Login,
    pub database: u32,
    pub requires_database: bool,
    pub lookups: Lookups<'a>,
    /// How long the server may take to say whether it is crowded. None if it is not to be asked.
    pub crowding_timeout: Option<Micros>,
}

/// Dropping it only closes the descriptor, so a forked child may drop its parent's.
pub struct Connection {
    pub address: Address,
    stream: Stream,
    parser: Parser,
    buffer: [u8; 4096],
    has_answered: bool,
}

enum Stream {
    Plain(Socket),
    Tls(TlsStream),
}

impl Connection {
    pub fn open(address: &Address, handshake: Handshake, time: &mut Allowance) -> Result<Box<Self>, Fault> {
        // A slow resolver is no slow server, so its time is not counted.
        let candidates = handshake.lookups.resolve(address).map_err(|error| Fault::of_connecting(&error))?;
        let connect = |deadline| Socket::connect(&candidates, deadline).map_err(|error| Fault::of_connecting(&error));
        let unfinished = |fault: Fault| match fault.kind {
            Kind::TimedOut | Kind::Closed => fault.within("during the handshake").taken_as(Kind::Unreachable),
            _ => fault,
        };
        let stream = match (handshake.tls, address) {
            (Some(options), Address::Tcp { .. }) => {
                // Reading certificates is no wait for the server, and could use up a short timeout every time.
                let session = tls::session(options)?;
                let hosts: Vec<_> = [address].into_iter().chain(handshake.url_addresses).filter_map(host_of).collect();
                let mut socket = time.wait_for(connect)?;
                let stream = time.wait_for(|deadline| {
                    socket.set_deadline(deadline);
                    TlsStream::connect(session, socket, options, &hosts)
                });
                Stream::Tls(stream.map_err(unfinished)?)
            }
            _ => Stream::Plain(time.wait_for(connect)?),
        };
        let (address, parser) = (address.clone(), Parser::new());
        let mut connection = Box::new(Self { address, stream, parser, buffer: [0; _], has_answered: false });
        connection.log_in(handshake, time).map_err(unfinished)?;
        Ok(connection)
    }

    fn log_in(&mut self, handshake: Handshake, time: &mut Allowance) -> Result<(), Fault> {
        let Handshake { login, database, .. } = handshake;
        if *login != Login::default() {
            let username = Some(login.username.as_slice()).filter(|name| !name.is_empty());
            let command = redis::cmd("AUTH").arg(username).arg(login.password.as_slice()).get_packed_command();
            time.wait_for(|deadline| self.call(&command, deadline)).map_err(|fault| explain_refused(login, fault))?;
        }
        if database == 0 { Ok(()) } else { self.select_database(handshake, time) }
    }

    fn select_database(&mut self, handshake: Handshake, time: &mut Allowance) -> Result<(), Fault> {
        let select = redis::cmd("SELECT").arg(handshake.database).get_packed_command();
        let is_hang_up = |reply: &Result<Value, Fault>| reply.as_ref().is_err_and(|fault| fault.kind == Kind::Closed);
        let on_database_0 = Handshake { database: 0, ..handshake };
        let mut reply = time.wait_for(|deadline| self.call(&select, deadline));
        // twemproxy hangs up on a command that it does not know. Unlike a server that is down, it answers others.
        if is_hang_up(&reply) {
            *self = *Self::open(&self.address, on_database_0, time)?;
            time.wait_for(|deadline| self.exchange(&redis::cmd("PING").get_packed_command(), deadline))?;
            reply = time.wait_for(|deadline| self.call(&select, deadline));
        }
        let Err(fault) = reply else { return Ok(()) };
        match fault.kind {
            // A server that is only busy has another code, so that no call strays into database 0 meanwhile.
            Kind::Unlisted if !handshake.requires_database => Ok(()),
            Kind::Unlisted => Err(fault.within("database refused").blaming(Setting::Database)),
            Kind::Closed if !handshake.requires_database => {
                *self = *Self::open(&self.address, on_database_0, time)?;
                Ok(())
            }
            Kind::Closed => Err(Fault::wrong(Setting::Database, "the proxy hangs up on SELECT")),
            Kind::Wrong(Setting::Command) => Err(fault.within("database refused")),
            _ => Err(fault),
        }
    }

    pub fn is_closed(&self) -> bool {
        match &self.stream {
            Stream::Plain(socket) => socket.is_readable(),
            Stream::Tls(tls) => tls.socket().is_readable(),
        }
    }

    #[inline]
    pub fn call(&mut self, command: &[u8], deadline: Micros) -> Result<Value, Fault> {
        let is_first = !self.has_answered;
        match self.exchange(command, deadline)? {
            Value::ServerError(error) => Err(self.judge(Fault::of_reply(&error, &self.address), is_first, deadline)),
            value => Ok(value),
        }
    }

    /// A server with no room for another client greets it with a generic error. What tells is that it then hangs up.
    #[cold]
    fn judge(&mut self, fault: Fault, is_first: bool, deadline: Micros) -> Fault {
        if !is_first || fault.kind != Kind::Unlisted {
            return fault;
        }
        match self.exchange(&redis::cmd("PING").get_packed_command(), deadline) {
            Ok(_) => fault,
            Err(Fault { kind: Kind::Closed, .. }) => fault.within("cannot connect").taken_as(Kind::Unavailable),
            Err(other) => other,
        }
    }

    fn exchange(&mut self, command: &[u8], deadline: Micros) -> Result<Value, Fault> {
        let Self { stream, parser, buffer, .. } = self;
        let reply = match stream {
            Stream::Plain(socket) => {
                socket.set_deadline(deadline);
                exchange(socket, parser, buffer, command)
            }
            Stream::Tls(tls) => {
                tls.set_deadline(deadline);
                exchange(tls, parser, buffer, command)
            }
        };
        match reply {
            // A refused client certificate shows in the first read. Later, it is no setting that is at fault.
            Err(fault) if self.has_answered && fault.kind == Kind::Wrong(Setting::Tls) => {
                Err(fault.taken_as(Kind::Garbled))
            }
            Err(fault)
                if !self.has_answered && matches!(self.stream, Stream::Plain(_)) && fault.kind == Kind::Closed =>
            {
                Err(fault.hinting("does this port want rediss://?"))
            }
            reply => {
                self.has_answered = true;
                reply
            }
        }
    }
}

fn host_of(address: &Address) -> Option<&str> {
    if let Address::Tcp { host, .. } = address { Some(host) } else { None }
}

fn explain_refused(login: &Login, fault: Fault) -> Fault {
    let fault = match fault.kind {
        Kind::Unlisted => fault.within("login refused").blaming(Setting::Login),
        _ => fault,
    };
    // Some clients read `redis://secret@host` as a password.
    if fault.kind == Kind::Wrong(Setting::Login) && login.password.is_empty() {
        return fault.hinting("is the username meant as the password? That goes after a colon: redis://:password@host");
    }
    fault
}

fn exchange(
    mut stream: impl Read + Write,
    parser: &mut Parser,
    buffer: &mut [u8],
    command: &[u8],
) -> Result<Value, Fault> {
    stream.write_all(command).map_err(|error| Fault::of_io(&error))?;
    let length = stream.read(buffer).map_err(|error| Fault::of_io(&error))?;
    if let Some(string) = whole_string(&buffer[..length]) {
        return Ok(Value::BulkString(string.to_vec()));
    }
    let mut reply = buffer[..length].chain(stream).take(LONGEST_REPLY);
    parser.parse_value(&mut reply).map_err(|error| match io_error_in(&error) {
        _ if reply.limit() == 0 => {
            Fault::new(Kind::Garbled, format!("the reply is longer than {} MB", LONGEST_REPLY >> 20))
        }
        Some(error) => Fault::of_io(error),
        None => Fault::new(Kind::Garbled, "the reply is not in Redis's protocol"),
    })
}

fn io_error_in(error: &RedisError) -> Option<&io::Error> {
    let source = error.source()?;
    let shared = source.downcast_ref::<Arc<dyn Error + Send + Sync>>();
    shared.map_or_else(|| source.downcast_ref(), |shared| shared.downcast_ref())
}

/// A decision's reply is one short string. The general parser would take half of the call's instructions.
fn whole_string(reply: &[u8]) -> Option<&[u8]> {
    let reply = reply.strip_prefix(b"$")?.strip_suffix(b"\r\n")?;
    let (length, rest) = reply.split_at(reply.iter().position(|&byte| byte == b'\r')?);
    rest.strip_prefix(b"\r\n").filter(|string| itoa::Buffer::new().format(string.len()).as_bytes() == length)
}
