//! One logged-in connection. The redis crate writes and parses the protocol; the socket is Weir's own, because
//! the crate's cannot keep one deadline over a handshake or resume a read after a signal.

use std::io::{Read, Write};

use redis::{Parser, Value};
use rustls::{ClientConnection, Stream};

use super::fault::{Fault, Kind};
use super::socket::Socket;
use super::tls::TlsOptions;
use crate::backend::location::{Address, Login};
use crate::time::Micros;

/// How to become usable once connected.
#[derive(Clone, Copy)]
pub struct Handshake<'a> {
    pub tls: Option<&'a TlsOptions>,
    pub login: &'a Login,
    pub database: u32,
}

/// Dropping it only closes the descriptor, so a forked child may drop its parent's.
pub struct Connection {
    pub address: Address,
    socket: Socket,
    tls: Option<Box<ClientConnection>>,
    parser: Parser,
}

impl Connection {
    pub fn open(address: &Address, handshake: Handshake, deadline: Micros) -> Result<Self, Fault> {
        let tls = match (handshake.tls, address) {
            (Some(options), Address::Tcp { host, .. }) => Some(Box::new(
                options.session(host).map_err(|error| Fault::new(Kind::NotTried, format!("TLS failed: {error}")))?,
            )),
            _ => None,
        };
        let socket = Socket::connect(address, deadline).map_err(|error| Fault::of_connecting(&error))?;
        let mut connection = Self { address: address.clone(), socket, tls, parser: Parser::new() };
        connection.shake_hands(handshake, deadline).map_err(|fault| match fault.kind {
            Kind::TimedOut | Kind::Closed => Fault { kind: Kind::Unreachable, ..fault.within("during the handshake") },
            _ => Fault { kind: Kind::Refusing, ..fault },
        })?;
        Ok(connection)
    }

    fn shake_hands(&mut self, Handshake { login, database, .. }: Handshake, deadline: Micros) -> Result<(), Fault> {
        if let Some(tls) = &mut self.tls {
            tls.complete_io(&mut self.socket).map_err(|error| Fault::of_io(&error))?;
        }
        if *login != Login::default() {
            let username = Some(login.username.as_slice()).filter(|name| !name.is_empty());
            self.call(&redis::cmd("AUTH").arg(username).arg(login.password.as_slice()).get_packed_command(), deadline)?;
        }
        if database != 0 {
            self.call(&redis::cmd("SELECT").arg(database).get_packed_command(), deadline)?;
        }
        Ok(())
    }

    pub fn is_closed(&self) -> bool {
        self.socket.is_readable()
    }

    pub fn call(&mut self, command: &[u8], deadline: Micros) -> Result<Value, Fault> {
        self.socket.deadline = deadline;
        let reply = match &mut self.tls {
            Some(tls) => exchange(Stream::new(tls.as_mut(), &mut self.socket), &mut self.parser, command),
            None => exchange(&mut self.socket, &mut self.parser, command),
        };
        match reply? {
            Value::ServerError(error) => Err(Fault::of_reply(&error, &self.address)),
            value => Ok(value),
        }
    }
}

fn exchange(mut stream: impl Read + Write, parser: &mut Parser, command: &[u8]) -> Result<Value, Fault> {
    stream.write_all(command).and_then(|()| stream.flush()).map_err(|error| Fault::of_io(&error))?;
    let mut buffer = [0; 512];
    let length = stream.read(&mut buffer).map_err(|error| Fault::of_io(&error))?;
    match whole_string(&buffer[..length]) {
        Some(string) => Ok(Value::BulkString(string.to_vec())),
        None => parser.parse_value(buffer[..length].chain(stream)).map_err(|error| Fault::of_reading(&error)),
    }
}

/// A decision's reply is one short string. The general parser would take half of the call's instructions.
fn whole_string(reply: &[u8]) -> Option<&[u8]> {
    let reply = reply.strip_prefix(b"$")?.strip_suffix(b"\r\n")?;
    let (length, rest) = reply.split_at(reply.iter().position(|&byte| byte == b'\r')?);
    rest.strip_prefix(b"\r\n").filter(|string| itoa::Buffer::new().format(string.len()).as_bytes() == length)
}
