//! What a thread keeps of each deployment between requests: its connections, and where its primaries are.
//!
//! No thread shares a pool, so there is no lock for a fork or a fatal error to leave held.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use redis::Value;

use super::budget::Budget;
use super::cluster::SlotMap;
use super::connection::{Connection, Handshake};
use super::fault::{Fault, Kind};
use super::sentinel::Watch;
use crate::backend::location::Address;
use crate::time;

/// A pool that no store has asked for in this long is closed when another is made, as after a change of password.
const ABANDONED_AFTER_SECONDS: u64 = 300;

thread_local! {
    static POOLS: RefCell<HashMap<u128, Rc<Pool>>> = RefCell::default();
}

#[derive(Default)]
pub struct Pool {
    idle: RefCell<Vec<Connection>>,
    owner: Cell<u32>,
    last_asked_for: Cell<u64>,
    pub watch: Watch,
    pub slots: SlotMap,
}

impl Pool {
    pub fn shared(identity: u128) -> Rc<Self> {
        let now = time::coarse_second();
        let pool = POOLS.with_borrow_mut(|pools| {
            if !pools.contains_key(&identity) {
                pools.retain(|_, pool| {
                    Rc::strong_count(pool) > 1 || pool.last_asked_for.get() + ABANDONED_AFTER_SECONDS > now
                });
            }
            pools.entry(identity).or_default().clone()
        });
        pool.last_asked_for.set(now);
        pool
    }

    /// Runs `work` on a connection to `address`. If a reused one turns out closed, `work` runs again on a new
    /// one, and `may_run_twice` is used up. Without it, the connection is checked beforehand.
    pub fn with_connection(
        &self,
        address: &Address,
        handshake: Handshake,
        budget: &mut Budget,
        may_run_twice: &mut bool,
        mut work: impl FnMut(&mut Connection, &mut Budget) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        if let Some(connection) = self.take(address).filter(|connection| *may_run_twice || !connection.is_closed()) {
            match self.run(connection, budget, &mut work) {
                Err(fault) if fault.kind == Kind::Closed && std::mem::take(may_run_twice) => {}
                done => return done,
            }
        }
        let connection = budget.connect.spend(|deadline| Connection::open(address, handshake, deadline))?;
        self.run(connection, budget, &mut work)
    }

    /// Sends a command that only reads, as part of discovery.
    pub fn ask(
        &self,
        address: &Address,
        handshake: Handshake,
        budget: &mut Budget,
        command: &redis::Cmd,
    ) -> Result<Value, Fault> {
        self.with_connection(address, handshake, budget, &mut true, |connection, budget| {
            budget.connect.spend(|deadline| connection.call(&command.get_packed_command(), deadline))
        })
    }

    /// Closes the connections to servers that are no longer part of the deployment.
    pub fn keep_only(&self, is_wanted: impl Fn(&Address) -> bool) {
        self.idle.borrow_mut().retain(|connection| is_wanted(&connection.address));
    }

    fn run(
        &self,
        mut connection: Connection,
        budget: &mut Budget,
        work: &mut impl FnMut(&mut Connection, &mut Budget) -> Result<Value, Fault>,
    ) -> Result<Value, Fault> {
        let result = work(&mut connection, budget);
        // Otherwise it is dropped: a late reply would be taken for the next call's, and a name may have a new address.
        if !result.as_ref().is_err_and(Fault::blames_server) {
            self.idle.borrow_mut().push(connection);
        }
        result
    }

    fn take(&self, address: &Address) -> Option<Connection> {
        let mut idle = self.idle.borrow_mut();
        let process = std::process::id();
        if self.owner.replace(process) != process {
            // After a fork, parent and child would read each other's replies.
            idle.clear();
        }
        let index = idle.iter().position(|connection| connection.address == *address)?;
        Some(idle.swap_remove(index))
    }
}
