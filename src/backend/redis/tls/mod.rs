//! TLS by OpenSSL, set up from the options of PHP's stream context.
//!
//! No message repeats an option's value, which someone may have set to the key itself.

mod ffi;
mod options;
mod peer;
mod roots;
mod setup;

use std::io::{self, ErrorKind, Read, Write};
use std::net::IpAddr;

use openssl::error::ErrorStack;
use openssl::ssl::{self, ErrorCode, Ssl, SslStream};
pub use options::TlsOptions;
pub use setup::session;

use super::fault::{Fault, Kind, Setting};
use super::socket::Socket;
use crate::time::Micros;

/// Dropping it sends nothing.
pub struct TlsStream(SslStream<Transport>);

impl TlsStream {
    /// Shakes hands within the socket's deadline. The certificate has to be for one of `hosts`.
    pub fn connect(mut session: Ssl, socket: Socket, options: &TlsOptions, hosts: &[&str]) -> Result<Self, Fault> {
        let names = options.peer_name.as_deref().map_or_else(|| hosts.to_vec(), |name| vec![name]);
        let names: Vec<_> = names.into_iter().map(|name| name.strip_suffix('.').unwrap_or(name)).collect();
        let server_name = names.iter().find(|name| name.parse::<IpAddr>().is_err());
        if let Some(name) = server_name.filter(|_| options.sni_enabled != Some(false)) {
            // A common name may be one that SNI cannot carry.
            session.set_hostname(name).ok();
        }
        let transport = Transport { socket, failure: None };
        let mut stream = Self(SslStream::new(session, transport).map_err(|errors| refusal(reason(&errors)))?);
        if let Err(error) = stream.0.connect() {
            if let Some(cause) = peer::chain_refusal(stream.0.ssl(), options) {
                roots::forget();
                return Err(refusal(cause));
            }
            return Err(match Fault::of_io(&stream.explain(&error)) {
                fault if fault.kind == Kind::TimedOut => fault.hinting("does this port speak TLS?"),
                fault => fault,
            });
        }
        peer::check(stream.0.ssl(), options, &names).map_err(refusal)?;
        roots::keep(stream.0.ssl(), options);
        Ok(stream)
    }

    pub fn socket(&self) -> &Socket {
        &self.0.get_ref().socket
    }

    pub fn set_deadline(&mut self, deadline: Micros) {
        self.0.get_mut().socket.set_deadline(deadline);
    }

    /// What TLS itself refused is `InvalidData`.
    fn explain(&mut self, error: &ssl::Error) -> io::Error {
        self.0.get_mut().failure.take().unwrap_or_else(|| match error.ssl_error() {
            Some(errors) if error.code() == ErrorCode::SSL => io::Error::new(ErrorKind::InvalidData, reason(errors)),
            _ => ErrorKind::UnexpectedEof.into(),
        })
    }
}

impl Read for TlsStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        discard_stale_errors();
        self.0.ssl_read(buffer).map_err(|error| self.explain(&error))
    }
}

impl Write for TlsStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.ssl_write(bytes).map_err(|error| self.explain(&error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Keeps the socket's own account of a failure. OpenSSL's differs by version, and by the errors that PHP has left
/// in the thread's queue, so it could pass an outage off as a wrong setting.
struct Transport {
    socket: Socket,
    failure: Option<io::Error>,
}

impl Transport {
    fn noting(&mut self, result: io::Result<usize>) -> io::Result<usize> {
        result.map_err(|error| self.failure.insert(error).kind().into())
    }
}

impl Read for Transport {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let result = match self.socket.read(buffer) {
            Ok(0) => Err(ErrorKind::UnexpectedEof.into()),
            result => result,
        };
        self.noting(result)
    }
}

impl Write for Transport {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let result = self.socket.write(bytes);
        self.noting(result)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// PHP leaves some of its own in the thread's queue, and OpenSSL would blame them on Weir's next call.
fn discard_stale_errors() {
    ErrorStack::get();
}

fn refusal(cause: impl AsRef<str>) -> Fault {
    Fault::wrong(Setting::Tls, format!("TLS failed: {}", cause.as_ref()))
}

/// Without the errors' data, which may be a file's name.
fn reason(errors: &ErrorStack) -> &'static str {
    errors.errors().iter().rev().find_map(|error| error.reason()).unwrap_or("OpenSSL gives no reason")
}
