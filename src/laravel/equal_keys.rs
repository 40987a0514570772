//! Numbers the limits that have equal keys and windows.
//!
//! Laravel tells its own Limits apart by size, so one may be left out of some calls. They count the same calls, so they
//! can swap states. The first state, which calls with only one of them use, goes to the largest: a smaller one may be
//! meant for some calls only.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::Deref;

use super::Part;

/// The group's parts have equal keys and stems.
pub fn number(group: &mut [&mut Part]) {
    let mut seen = HashMap::new();
    for index in largest_first(group) {
        let part = &mut group[index];
        let place = seen.entry(part.span()).and_modify(|place| *place += 1).or_insert(1);
        if *place > 1 {
            part.name = format!("{}#1.{place}", part.stem);
        }
    }
}

/// The parts' indexes in order, but with Laravel's own Limits in each other's places.
pub fn largest_first(parts: &[impl Deref<Target = Part>]) -> Vec<usize> {
    let mut swappable = HashMap::<_, Vec<usize>>::new();
    for (index, part) in parts.iter().enumerate().filter(|(_, part)| !part.limit.is_weirs && !part.limit.has_after) {
        swappable.entry((&part.key, part.span())).or_default().push(index);
    }
    let mut order: Vec<_> = (0..parts.len()).collect();
    for places in swappable.into_values() {
        let mut by_size = places.clone();
        by_size.sort_by_key(|&index| Reverse(parts[index].limit.size));
        places.into_iter().zip(by_size).for_each(|(place, index)| order[place] = index);
    }
    order
}
