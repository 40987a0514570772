//! The connections that a thread keeps between requests, to all servers together.
//!
//! No thread shares them, so there is no lock for a fork or a fatal error to leave held.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};

use redis::Value;

use super::budget::Budget;
use super::connection::{Connection, Handshake};
use super::fault::{Fault, Kind};
use crate::backend::location::Address;
use crate::time::{self, Micros};

/// Leaves the application most of the usual 1,024 descriptors.
pub const MOST_CONNECTIONS: usize = 100;
/// A connection unused for this long is closed when another is opened, as after a change of password.
const ABANDONED_AFTER_SECONDS: u64 = 300;
/// A server that allows fewer clients is on a small plan, where a pool of workers can take them all.
const AMPLE_MAXCLIENTS: u64 = 1000;

/// How many forks lie between this process and the first that connected. Cheaper to ask than the process id.
static FORKS: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static POOL: RefCell<Pool> = const { RefCell::new(Pool { idle: VecDeque::new(), forks: 0, without_info: Vec::new() }) };
}

struct Pool {
    /// The least recently used comes first.
    idle: VecDeque<Idle>,
    forks: u64,
    /// The identities of servers that hung up when asked for `INFO`, as twemproxy does.
    without_info: Vec<u128>,
}

struct Idle {
    identity: u128,
    since: u64,
    connection: Box<Connection>,
    /// Set until the end of the request that opened it: the timeout for asking whether the server is crowded.
    crowding_timeout: Option<Micros>,
}

/// Runs `work` on a connection to `address`. If a reused one turns out closed, `work` runs again on a new
/// one, and `may_run_twice` is used up. Without it, the connection is checked beforehand.
pub fn with_connection(
    address: &Address,
    handshake: Handshake,
    budget: &mut Budget,
    may_run_twice: &mut bool,
    mut work: impl FnMut(&mut Connection, &mut Budget) -> Result<Value, Fault>,
) -> Result<Value, Fault> {
    let mut reusable = take(handshake.identity, address).filter(|idle| *may_run_twice || !idle.connection.is_closed());
    loop {
        let is_reused = reusable.is_some();
        let mut idle = reusable.take().map_or_else(|| open(address, handshake, budget), Ok)?;
        let result = work(&mut idle.connection, budget);
        match &result {
            Err(fault) if fault.kind == Kind::Closed && is_reused && std::mem::take(may_run_twice) => continue,
            // It is dropped: a late reply would be taken for the next call's, and a name may have a new address.
            Err(fault) if fault.blames_server() => {}
            _ => POOL.with_borrow_mut(|pool| pool.idle.push_back(Idle { since: time::coarse_second(), ..idle })),
        }
        return result;
    }
}

/// Sends a command that only reads, as part of discovery.
pub fn ask(address: &Address, handshake: Handshake, budget: &mut Budget, command: &redis::Cmd) -> Result<Value, Fault> {
    with_connection(address, handshake, budget, &mut true, |connection, budget| {
        budget.connect.wait_for(|deadline| connection.call(&command.get_packed_command(), deadline))
    })
}

pub fn has_connection(identity: u128) -> bool {
    POOL.with_borrow(|pool| pool.idle.iter().any(|idle| idle.identity == identity))
}

/// Closes the connections to servers that are no longer part of a deployment.
pub fn keep_only(identity: u128, is_wanted: impl Fn(&Address) -> bool) {
    POOL.with_borrow_mut(|pool| {
        pool.idle.retain(|idle| idle.identity != identity || is_wanted(&idle.connection.address));
    });
}

/// Call when a web request ends. Closes the connections that it opened to a small server which is over half full, so
/// that idle workers don't keep the application from its own cache.
pub fn leave_crowded_servers() {
    POOL.with_borrow_mut(|pool| {
        pool.forget_inherited();
        let Pool { idle, without_info, .. } = pool;
        idle.retain_mut(|idle| {
            let Some(timeout) = idle.crowding_timeout.take().filter(|_| !without_info.contains(&idle.identity)) else {
                return true;
            };
            match is_crowded(&mut idle.connection, timeout) {
                Ok(is_crowded) => !is_crowded,
                Err(Fault { kind: Kind::Closed, .. }) => {
                    without_info.truncate(MOST_CONNECTIONS - 1);
                    without_info.insert(0, idle.identity);
                    false
                }
                Err(fault) => !fault.blames_server(),
            }
        });
    });
}

/// False if the server doesn't tell.
#[cold]
fn is_crowded(connection: &mut Connection, timeout: Micros) -> Result<bool, Fault> {
    let command = redis::cmd("INFO").arg("clients").get_packed_command();
    let info =
        redis::from_redis_value::<redis::InfoDict>(connection.call(&command, time::monotonic_now() + timeout)?).ok();
    let number = |name: &str| info.as_ref()?.get::<u64>(name);
    let figures = number("connected_clients").zip(number("maxclients"));
    Ok(figures.is_some_and(|(connected, most)| most < AMPLE_MAXCLIENTS && connected > most / 2))
}

impl Pool {
    /// Parent and child would read each other's replies.
    #[inline]
    fn forget_inherited(&mut self) {
        let forks = FORKS.load(Relaxed);
        if std::mem::replace(&mut self.forks, forks) != forks {
            self.idle.clear();
        }
    }
}

fn take(identity: u128, address: &Address) -> Option<Idle> {
    POOL.with_borrow_mut(|pool| {
        pool.forget_inherited();
        let is_it = |idle: &Idle| idle.identity == identity && idle.connection.address == *address;
        match pool.idle.back() {
            Some(latest) if is_it(latest) => pool.idle.pop_back(),
            _ => pool.idle.remove(pool.idle.iter().rposition(is_it)?),
        }
    })
}

#[cold]
fn open(address: &Address, handshake: Handshake, budget: &mut Budget) -> Result<Idle, Fault> {
    count_forks()?;
    let abandoned_before = time::coarse_second().saturating_sub(ABANDONED_AFTER_SECONDS);
    POOL.with_borrow_mut(|pool| {
        pool.idle.retain(|idle| idle.since >= abandoned_before);
        pool.idle.drain(..pool.idle.len().saturating_sub(MOST_CONNECTIONS - 1));
    });
    let connection = Connection::open(address, handshake, &mut budget.connect)?;
    let Handshake { identity, crowding_timeout, .. } = handshake;
    Ok(Idle { identity, since: time::coarse_second(), connection, crowding_timeout })
}

/// Two threads may both register, and so count a fork twice. Unlike `Once`, that leaves nothing held at a fork.
fn count_forks() -> Result<(), Fault> {
    static IS_COUNTING: AtomicBool = AtomicBool::new(false);
    unsafe extern "C" fn in_child() {
        FORKS.fetch_add(1, Relaxed);
    }
    // SAFETY: the handler only adds to an atomic, and the C library forgets it if this library is unloaded.
    if !IS_COUNTING.load(Relaxed) && unsafe { libc::pthread_atfork(None, None, Some(in_child)) } != 0 {
        return Err(Fault::new(Kind::NotTried, "cannot connect: this process is out of memory"));
    }
    IS_COUNTING.store(true, Relaxed);
    Ok(())
}
