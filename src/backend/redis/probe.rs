//! An operator's questions to every primary, and the look for shards behind one address.

use std::hash::{BuildHasher, RandomState};

use redis::Value;

use super::call::{Call, Send, side_key};
use super::fault::{Fault, Kind, Setting};
use super::route::Need;
use super::{Budget, Route, cluster, pool};
use crate::backend::key::sha1_hex;
use crate::backend::location::{Address, Topology};
use crate::backend::{Key, Limit};
use crate::failure::Failure;

const SCRIPT: &str = include_str!("probe.lua");
/// How many keys look for shards behind one address. All but one in 2,000 pings reach both of two.
const SAMPLES: usize = 12;

/// A key, and the primary that serves it if the URL does not say.
type Sample = (Vec<u8>, Option<Address>);

/// One run of probe.lua.
struct Probe<'a> {
    keys: &'a [Vec<u8>],
    job: &'a str,
    /// Runs by source and then by hash, whether or not the server has the script.
    both_ways: bool,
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
    /// sets count only with `uses_sorted_sets`. Each round trip has the whole budget.
    pub fn ping(&self, limit: &Limit, uses_sorted_sets: bool, budget: &mut Budget) -> Result<(), Failure> {
        let job = if uses_sorted_sets { "try+z" } else { "try" };
        let mut ping = || {
            for (key, _) in self.key_for_each_primary(limit, budget)? {
                let run = |keys| self.send(&Probe { keys, job, both_ways: true }, &mut budget.clone());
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

    /// One address may hide several shards. Each has to work, and keys that a script writes together have to be
    /// where a script for each alone looks for them.
    fn try_shards(&self, limit: &Limit, job: &str, budget: &Budget) -> Result<(), Fault> {
        let run = |keys: &[Vec<u8>], job| self.send(&Probe { keys, job, both_ways: false }, &mut budget.clone());
        let nonce = nonce();
        let key = |tag: usize, sample: usize| probe_key(limit, tag, &format!("{sample}:{nonce:x}"));
        let mut keys: Vec<_> = (0..SAMPLES).map(|sample| key(sample, sample)).collect();
        let is_proxy = self.redis.options.proxy;
        if is_proxy {
            keys.chunks(1).try_for_each(|key| run(key, job).map(drop))?;
            keys = (0..SAMPLES).map(|sample| key(0, sample)).collect();
        }
        let are_marked = match run(&keys, "mark") {
            Err(Fault { kind: Kind::CrossSlot, .. }) => false,
            marked => marked.map(|_| true)?,
        };
        for key in keys.chunks(1) {
            if run(key, job)? == Value::Int(0) && are_marked {
                run(&keys, job)?;
                let cause = "it is a proxy that spreads one script's keys over its shards, so combined limits miscount";
                return Err(Fault::wrong(if is_proxy { Setting::HashTag } else { Setting::Proxy }, cause));
            }
        }
        Ok(())
    }

    /// False unless it is sure that no proxy shards the keys that have the same prefix as `key`. Such a proxy sends a
    /// script to its first key's shard, but spreads a plain command, which then misses most of the script's marks.
    #[cold]
    pub fn is_one_server(&self, key: &[u8], budget: &mut Budget) -> bool {
        let (Topology::Single(address), known) = (&self.redis.url.topology, &self.redis.is_one_server) else {
            return true;
        };
        let mut look = || {
            let (head, nonce) = (key.split_inclusive(|&byte| byte == b'{').next()?, nonce());
            let mark = |tag| [head, format!(":{tag}}}:ping{nonce:x}").as_bytes()].concat();
            let keys: &[_] = &Vec::from_iter((0..2 * SAMPLES).map(mark));
            self.send(&Probe { keys, job: "mark", both_ways: false }, budget).ok()?;
            let found = budget
                .on_the_side(|side| pool::ask(address, self.redis.handshake(), side, redis::cmd("UNLINK").arg(keys)));
            Some(found.ok()? == Value::Int(keys.len() as i64))
        };
        known.set(known.get().or_else(&mut look));
        known.get() == Some(true)
    }

    /// Where each primary is.
    pub(super) fn primaries(&self, limit: &Limit, budget: &mut Budget) -> Option<Vec<Address>> {
        let samples = self.key_for_each_primary(limit, budget).ok()?;
        samples.into_iter().map(|(key, known)| known.or_else(|| self.primary_for(&key, budget).ok())).collect()
    }

    fn key_for_each_primary(&self, limit: &Limit, budget: &mut Budget) -> Result<Vec<Sample>, Fault> {
        let Topology::Cluster { seeds } = &self.redis.url.topology else {
            return Ok(vec![(probe_key(limit, 0, ""), None)]);
        };
        self.refresh_slots(seeds, Need::Required, budget)?;
        let slots = &self.redis.slots;
        if !slots.is_complete() {
            return Err(Fault::new(Kind::Rejected, "no node of the Cluster serves some of its slots"));
        }
        let key_on = |primary: Address| {
            // Enough numbers to reach every slot.
            let mut keys = (0..200_000).map(|tag| probe_key(limit, tag, ""));
            let key = keys.find(|key| slots.primary_of(cluster::slot_of(key)).as_ref() == Some(&primary));
            key.map(|key| (key, Some(primary)))
        };
        Ok(slots.primaries().into_iter().filter_map(key_on).collect())
    }
}

/// Probes that run at once must not take each other's marks.
fn nonce() -> u64 {
    RandomState::new().hash_one((std::process::id(), crate::time::monotonic_now()))
}

/// No limit's key ends like this.
fn probe_key(limit: &Limit, tag: usize, suffix: &str) -> Vec<u8> {
    [&limit.redis_key(Key::Whole(tag.to_string().as_bytes())), b":ping".as_slice(), suffix.as_bytes()].concat()
}
