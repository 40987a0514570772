//! A socket on which every wait ends at a deadline, and which signals neither break nor raise.

use std::io::{self, ErrorKind, Read, Write};
use std::net::ToSocketAddrs;
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{SockAddr, TcpKeepalive, Type};

use crate::backend::location::Address;
use crate::time::{self, Micros};

/// Shorter than the time after which load balancers and NAT gateways forget an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(60);

pub struct Socket {
    inner: socket2::Socket,
    pub deadline: Micros,
}

impl Socket {
    /// The name lookup is the one step that the deadline cannot bound.
    pub fn connect(address: &Address, deadline: Micros) -> io::Result<Self> {
        let candidates: Vec<SockAddr> = match address {
            Address::Unix(path) => vec![SockAddr::unix(path)?],
            Address::Tcp { host, port } => (host.as_str(), *port).to_socket_addrs()?.map(SockAddr::from).collect(),
        };
        let mut failure = ErrorKind::AddrNotAvailable.into();
        for (tried, candidate) in candidates.iter().enumerate() {
            let share = deadline.saturating_sub(time::monotonic_now()) / (candidates.len() - tried) as u64;
            match Self::dial(candidate, time::monotonic_now() + share) {
                Ok(socket) => return Ok(Self { deadline, ..socket }),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn dial(address: &SockAddr, deadline: Micros) -> io::Result<Self> {
        let socket = Self { inner: socket2::Socket::new(address.domain(), Type::STREAM, None)?, deadline };
        socket.inner.set_nonblocking(true)?;
        if !address.is_unix() {
            socket.inner.set_tcp_nodelay(true)?;
            socket.inner.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        }
        match socket.inner.connect(address) {
            Err(error) if error.raw_os_error() == Some(libc::EINPROGRESS) => socket.wait_for(libc::POLLOUT)?,
            connected => connected?,
        }
        socket.inner.take_error()?.map_or(Ok(socket), Err)
    }

    /// On an idle connection, anything to read means that the server has closed it.
    pub fn is_readable(&self) -> bool {
        !matches!(self.poll(libc::POLLIN, 0), Ok(false))
    }

    fn wait_for(&self, events: i16) -> io::Result<()> {
        loop {
            match self.poll(events, self.deadline.saturating_sub(time::monotonic_now())) {
                Ok(true) => return Ok(()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ if time::monotonic_now() >= self.deadline => return Err(ErrorKind::TimedOut.into()),
                _ => {}
            }
        }
    }

    fn poll(&self, events: i16, wait: Micros) -> io::Result<bool> {
        let mut watched = libc::pollfd { fd: self.inner.as_raw_fd(), events, revents: 0 };
        let milliseconds = wait.div_ceil(1000).try_into().unwrap_or(i32::MAX);
        // SAFETY: the pointer is to exactly one live pollfd.
        match unsafe { libc::poll(&mut watched, 1, milliseconds) } {
            -1 => Err(io::Error::last_os_error()),
            ready => Ok(ready > 0),
        }
    }
}

impl Read for Socket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            self.wait_for(libc::POLLIN)?;
            match self.inner.read(buffer) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                done => return done,
            }
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.inner.send_with_flags(bytes, libc::MSG_NOSIGNAL) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait_for(libc::POLLOUT)?,
                done => return done,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
