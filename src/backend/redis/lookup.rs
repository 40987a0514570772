//! Looks up a server's name. No deadline can bound that, so a host's workers see whether one of them is at it.

use std::io;
use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::atomic::Ordering::Relaxed;

use socket2::SockAddr;

use crate::atomic::AtomicU64;
use crate::backend::location::Address;
use crate::host::Signals;
use crate::time::{self, MILLISECOND, Micros, SECOND};

const SLOW: Micros = 100 * MILLISECOND;
/// glibc gives up on three silent name servers after this long. A worker that takes longer was probably killed.
const LONGEST: Micros = 30 * SECOND;

/// The lookups of one URL's servers on this host.
#[derive(Clone, Copy)]
pub struct Lookups<'a> {
    pub signals: Signals<'a>,
    pub url: &'a str,
}

impl<'a> Lookups<'a> {
    pub fn resolve(self, address: &Address) -> io::Result<Vec<SockAddr>> {
        let (host, port) = match address {
            Address::Unix(path) => return Ok(vec![SockAddr::unix(path)?]),
            Address::Tcp { host, port } => (host.as_str(), *port),
        };
        if let Ok(literal) = host.parse::<IpAddr>() {
            return Ok(vec![SocketAddr::new(literal, port).into()]);
        }
        let now = time::monotonic_now();
        if !self.is_one_running() {
            self.began_at().store(now, Relaxed);
        }
        let found = (host, port).to_socket_addrs();
        let _ = self.began_at().compare_exchange(now, 0, Relaxed, Relaxed);
        Ok(found?.map(SockAddr::from).collect())
    }

    pub fn is_one_running(self) -> bool {
        self.running_for().is_some()
    }

    pub fn is_one_slow(self) -> bool {
        self.running_for().is_some_and(|age| age > SLOW)
    }

    fn running_for(self) -> Option<Micros> {
        let began_at = self.began_at().load(Relaxed);
        time::monotonic_now().checked_sub(began_at).filter(|&age| began_at != 0 && age < LONGEST)
    }

    /// When the oldest running lookup began, on the monotonic clock; 0 if there is none.
    fn began_at(self) -> &'a AtomicU64 {
        &self.signals.notice(self.signals.seed().tag(&[b"lookup", self.url.as_bytes()])).cells()[0]
    }
}
