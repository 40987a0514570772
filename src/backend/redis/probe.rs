//! An operator's questions to every primary.

use redis::Value;

use super::call::{Call, Send, TrialWrite, side_key};
use super::fault::{Fault, Kind, Setting};
use super::route::Need;
use super::sharding::{self, Sharding};
use super::{Budget, Route, cluster};
use crate::backend::key::sha1_hex;
use crate::backend::location::{Address, Topology};
use crate::backend::{Key, Limit};
use crate::failure::Failure;
use crate::time::{self, Micros};

const SCRIPT: &str = include_str!("probe.lua");
/// How many keys try the shards behind one address. All but one in 2,000 pings reach both of two.
const SAMPLES: usize = 12;

/// A key, and the primary that serves it if the URL does not say.
type Sample = (Vec<u8>, Option<Address>);

/// One run of probe.lua.
pub(super) struct Probe<'a> {
    pub keys: &'a [Vec<u8>],
    pub job: &'a str,
    /// Runs by source and then by hash, whether or not the server has the script.
    pub both_ways: bool,
}

impl Call for Probe<'_> {
    fn first_key(&self) -> &[u8] {
        &self.keys[0]
    }

    fn may_run_twice(&self) -> bool {
        true
    }

    fn exchange(&self, send: Send) -> Result<Value, Fault> {
        let mut run = |name: &str, script: &str| {
            let mut command = redis::cmd(name);
            command.arg(script).arg(self.keys.len()).arg(self.keys).arg(self.job);
            let reply = send(&command.get_packed_command()).map_err(|fault| refused(name, fault))?;
            match reply.as_sequence() {
                None if matches!(reply, Value::Int(_)) => Ok(reply),
                Some([Value::BulkString(name), Value::ServerError(error)]) => {
                    // No command inside a script is redirected, so the address is of no account.
                    let fault = Fault::of_reply(error, &Address::Unix(String::new()));
                    Err(refused(&name.escape_ascii().to_string(), fault).blaming(Setting::Command))
                }
                _ => Err(Fault::new(Kind::Rejected, "it gave a reply that Weir's script cannot have sent")),
            }
        };
        let by_source = run("EVAL", SCRIPT)?;
        if self.both_ways {
            match run("EVALSHA", &sha1_hex(SCRIPT)) {
                // A decision would send the source again.
                Ok(_) | Err(Fault { kind: Kind::NoScript, .. }) => {}
                Err(fault) => return Err(fault),
            }
        }
        Ok(by_source)
    }
}

fn refused(command: &str, fault: Fault) -> Fault {
    match fault.kind {
        Kind::Unlisted | Kind::Wrong(Setting::Command) => fault.within(format_args!("{command} was refused")),
        _ => fault,
    }
}

impl Route<'_> {
    /// Proves that every primary runs each command of the scripts, on keys beside those of `limit`. Those for sorted
    /// sets count only with `uses_sorted_sets`.
    pub fn ping(&self, limit: &Limit, uses_sorted_sets: bool, budget: &mut Budget) -> Result<(), Failure> {
        let job = if uses_sorted_sets { "try+z" } else { "try" };
        let mut ping = || {
            for (key, _) in self.key_for_each_primary(limit, budget)? {
                let mut run = |keys| self.send(&Probe { keys, job, both_ways: true }, budget);
                let keys = [key.clone(), side_key(&key, "ping")];
                match run(&keys) {
                    // Decisions do without side keys while their slot is being moved.
                    Err(Fault { kind: Kind::TryAgain, .. }) => run(&keys[..1]),
                    result => result,
                }?;
            }
            if let Topology::Single(_) = self.redis.url.topology { self.try_shards(limit, job, budget) } else { Ok(()) }
        };
        ping().map_err(|fault| self.failure(fault))
    }

    /// One address may hide several shards. Each has to work, and what `proxy` says of them has to be true.
    fn try_shards(&self, limit: &Limit, job: &str, budget: &mut Budget) -> Result<(), Fault> {
        let key = probe_key(limit, 0);
        match self.find_sharding(&key, budget)? {
            Sharding::None => Ok(()),
            Sharding::ByKey if self.redis.options.proxy => {
                let cause =
                    "it is a proxy that spreads one hash tag's keys over its shards, so combined limits miscount";
                Err(Fault::wrong(Setting::HashTag, cause))
            }
            _ => sharding::keys_with_own_tags(&key, SAMPLES)
                .chunks(1)
                .try_for_each(|keys| self.send(&Probe { keys, job, both_ways: false }, budget).map(drop)),
        }
    }

    /// The shortest of a few, as the first may have to send its script.
    pub fn round_trip(&self, limit: &Limit, budget: &mut Budget) -> Option<Micros> {
        let time_one = |_| {
            let start = time::monotonic_now();
            self.send(&TrialWrite { key: &probe_key(limit, 0) }, budget).ok()?;
            Some(time::monotonic_now() - start)
        };
        (0..2).map_while(time_one).min()
    }

    /// Where each primary is.
    pub(super) fn primaries(&self, limit: &Limit, budget: &mut Budget) -> Option<Vec<Address>> {
        let samples = self.key_for_each_primary(limit, budget).ok()?;
        samples.into_iter().map(|(key, known)| known.or_else(|| self.primary_for(&key, budget).ok())).collect()
    }

    fn key_for_each_primary(&self, limit: &Limit, budget: &mut Budget) -> Result<Vec<Sample>, Fault> {
        let Topology::Cluster { seeds } = &self.redis.url.topology else {
            return Ok(vec![(probe_key(limit, 0), None)]);
        };
        self.refresh_slots(seeds, Need::Required, budget)?;
        let slots = &self.redis.slots;
        if !slots.is_complete() {
            return Err(Fault::new(Kind::Rejected, "no node of the Cluster serves some of its slots"));
        }
        let key_on = |primary: Address| {
            // Enough numbers to reach every slot.
            let mut keys = (0..200_000).map(|tag| probe_key(limit, tag));
            let key = keys.find(|key| slots.primary_of(cluster::slot_of(key)).as_ref() == Some(&primary));
            key.map(|key| (key, Some(primary)))
        };
        Ok(slots.primaries().into_iter().filter_map(key_on).collect())
    }
}

/// No limit's key ends like this.
fn probe_key(limit: &Limit, tag: usize) -> Vec<u8> {
    [&limit.redis_key(Key::Whole(tag.to_string().as_bytes())), b":ping".as_slice()].concat()
}
