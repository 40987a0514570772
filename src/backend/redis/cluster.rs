//! Which node of a Cluster serves which key.

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;

use redis::Value;

use crate::backend::location::Address;
use crate::time::{self, Micros, SECOND};

const SLOTS: u16 = 16_384;

/// The text in the first braces, which every key of Weir's has and which is never empty.
pub fn hash_tag(key: &[u8]) -> &[u8] {
    let inside = key.splitn(2, |&byte| byte == b'{').last().unwrap_or(key);
    inside.split(|&byte| byte == b'}').next().unwrap_or(inside)
}

pub fn slot_of(key: &[u8]) -> u16 {
    crc16::State::<crc16::XMODEM>::calculate(hash_tag(key)) % SLOTS
}

#[derive(Default)]
pub struct SlotMap {
    /// Sorted and disjoint.
    ranges: RefCell<Vec<(RangeInclusive<u16>, Address)>>,
    /// Primaries, then replicas: any of them can tell the next map.
    nodes: RefCell<Vec<Address>>,
    refreshed_at: Cell<Option<Micros>>,
}

impl SlotMap {
    pub fn primary_of(&self, slot: u16) -> Option<Address> {
        let ranges = self.ranges.borrow();
        let (range, primary) = ranges.get(ranges.partition_point(|(range, _)| *range.end() < slot))?;
        range.contains(&slot).then(|| primary.clone())
    }

    pub fn is_complete(&self) -> bool {
        self.ranges.borrow().iter().map(|(range, _)| range.len()).sum::<usize>() == usize::from(SLOTS)
    }

    pub fn primaries(&self) -> Vec<Address> {
        distinct(self.ranges.borrow().iter().map(|(_, primary)| primary))
    }

    /// The nodes that were last heard of, then the seeds.
    pub fn informants(&self, seeds: &[Address]) -> Vec<Address> {
        distinct(self.nodes.borrow().iter().chain(seeds))
    }

    /// So that the next refresh begins with another node.
    pub fn ask_last(&self, node: &Address) {
        self.nodes.borrow_mut().sort_by_key(|each| each == node);
    }

    /// True at most twice a second, so that a dead shard doesn't make every call fetch a map.
    pub fn claim_refresh(&self) -> bool {
        let now = time::monotonic_now();
        let is_due = self.refreshed_at.get().is_none_or(|at| now >= at + SECOND / 2);
        if is_due {
            self.refreshed_at.set(Some(now));
        }
        is_due
    }

    /// Takes the reply of `CLUSTER SLOTS`. False if it is not one.
    pub fn learn(&self, reply: Value, from: &Address) -> bool {
        let Some(shards) = reply.as_sequence().filter(|shards| !shards.is_empty()) else { return false };
        let (mut ranges, mut replicas) = (Vec::new(), Vec::new());
        for shard in shards {
            let Some([Value::Int(first), Value::Int(last), nodes @ ..]) = shard.as_sequence() else { return false };
            let mut nodes = nodes.iter().map(|node| address_of(node, from));
            ranges.extend(nodes.next().flatten().map(|primary| (*first as u16..=*last as u16, primary)));
            replicas.extend(nodes.flatten());
        }
        ranges.sort_by_key(|(range, _)| *range.start());
        self.nodes.replace(distinct(ranges.iter().map(|(_, primary)| primary).chain(&replicas)));
        self.ranges.replace(ranges);
        true
    }
}

fn address_of(node: &Value, from: &Address) -> Option<Address> {
    let [host, Value::Int(port), ..] = node.as_sequence()? else { return None };
    let host: Option<String> = redis::from_redis_value_ref(host).ok()?;
    Some(from.neighbour(&host.unwrap_or_default(), u16::try_from(*port).ok()?))
}

fn distinct<'a>(addresses: impl Iterator<Item = &'a Address>) -> Vec<Address> {
    let mut seen = std::collections::HashSet::new();
    addresses.filter(|&address| seen.insert(address)).cloned().collect()
}
