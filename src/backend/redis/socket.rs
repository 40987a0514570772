//! A socket on which every wait ends at a deadline, and which signals neither break nor raise.

use std::io::{self, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::time::Duration;

use socket2::{SockAddr, TcpKeepalive, Type};

use crate::time::{self, MILLISECOND, Micros};

/// Shorter than the time after which load balancers and NAT gateways forget an idle connection.
const KEEPALIVE: Duration = Duration::from_secs(60);
/// How long a read may block. It saves a poll for each reply, but the kernel times it coarsely: so it is short,
/// and used only while several times as much is left.
const BLOCKS_FOR: Micros = 10 * MILLISECOND;

pub struct Socket {
    inner: socket2::Socket,
    deadline: Micros,
    /// What has arrived is taken once past the deadline, as it may be this process that was held up.
    has_read_late: bool,
}

impl Socket {
    /// Tries a server's addresses in turn.
    pub fn connect(candidates: &[SockAddr], deadline: Micros) -> io::Result<Self> {
        let mut failure = ErrorKind::AddrNotAvailable.into();
        for (tried, candidate) in candidates.iter().enumerate() {
            let share = deadline.saturating_sub(time::monotonic_now()) / (candidates.len() - tried) as u64;
            match Self::dial(candidate, time::monotonic_now() + share) {
                Ok(socket) => return Ok(socket),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }

    fn dial(address: &SockAddr, deadline: Micros) -> io::Result<Self> {
        let inner = socket2::Socket::new(address.domain(), Type::STREAM, None)?;
        let socket = Self { inner, deadline, has_read_late: false };
        socket.inner.set_nonblocking(true)?;
        if !address.is_unix() {
            socket.inner.set_tcp_nodelay(true)?;
            socket.inner.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE))?;
        }
        while let Err(error) = socket.inner.connect(address) {
            match error.raw_os_error() {
                Some(libc::EINPROGRESS) => {
                    socket.wait_for(libc::POLLOUT)?;
                    socket.inner.take_error()?.map_or(Ok(()), Err)?;
                    break;
                }
                // The backlog is full. TCP would try again by itself.
                Some(libc::EAGAIN) if address.is_unix() => match socket.time_left() {
                    0 => return Err(io::Error::new(ErrorKind::TimedOut, "the socket's backlog stays full")),
                    left => std::thread::sleep(Duration::from_micros(left.min(MILLISECOND))),
                },
                _ => return Err(error),
            }
        }
        socket.inner.set_read_timeout(Some(Duration::from_micros(BLOCKS_FOR)))?;
        socket.inner.set_write_timeout(Some(Duration::from_micros(BLOCKS_FOR)))?;
        socket.inner.set_nonblocking(false)?;
        Ok(socket)
    }

    pub fn set_deadline(&mut self, deadline: Micros) {
        (self.deadline, self.has_read_late) = (deadline, false);
    }

    fn time_left(&self) -> Micros {
        self.deadline.saturating_sub(time::monotonic_now())
    }

    /// On an idle connection, anything to read means that the server has closed it.
    pub fn is_readable(&self) -> bool {
        !matches!(self.poll(libc::POLLIN, 0), Ok(false))
    }

    fn wait_for(&self, events: i16) -> io::Result<()> {
        loop {
            match self.poll(events, self.time_left()) {
                Ok(true) => return Ok(()),
                Err(error) if error.kind() != ErrorKind::Interrupted => return Err(error),
                _ if self.time_left() == 0 => return Err(ErrorKind::TimedOut.into()),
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
        let mut has_blocked = false;
        loop {
            let left = self.time_left();
            if left == 0 && std::mem::replace(&mut self.has_read_late, true) {
                return Err(ErrorKind::TimedOut.into());
            }
            if has_blocked || left < 4 * BLOCKS_FOR {
                self.wait_for(libc::POLLIN)?;
            }
            match self.inner.read(buffer) {
                Err(error) if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => {
                    has_blocked = true;
                }
                done => return done,
            }
        }
    }
}

impl Write for Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        loop {
            match self.inner.send_with_flags(bytes, libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.wait_for(libc::POLLOUT)?,
                // The server may have said why it hung up, as TLS 1.3 does of a client's certificate. The read that
                // follows finds that, or else the end.
                Err(error) if matches!(error.kind(), ErrorKind::BrokenPipe | ErrorKind::ConnectionReset) => {
                    return Ok(bytes.len());
                }
                done => return done,
            }
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
