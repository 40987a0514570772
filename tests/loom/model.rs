//! Lets loom run the real code on real mappings.
//!
//! A mapping has far too many words to model. So a check learns which ones its threads write, and is repeated until
//! all of those are loom's. The mapping keeps the state from before the check, from which each execution starts.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::atomic::{self, Ordering};

type Address = *const atomic::AtomicU64;

#[derive(Default)]
struct Execution {
    modelled: BTreeMap<Address, Rc<loom::sync::atomic::AtomicU64>>,
    newly_written: BTreeMap<Address, Rc<atomic::AtomicU64>>,
}

// Loom's threads take turns on the test's own.
thread_local! {
    static EXECUTION: RefCell<Option<Execution>> = RefCell::default();
    static WRITTEN: RefCell<BTreeSet<Address>> = RefCell::default();
}

#[derive(Default)]
#[repr(transparent)]
pub struct AtomicU64(atomic::AtomicU64);

enum Word {
    Real,
    Modelled(Rc<loom::sync::atomic::AtomicU64>),
    Copy(Rc<atomic::AtomicU64>),
}

macro_rules! forward {
    ($writes:literal, $name:ident($($argument:ident: $kind:ty),*) -> $result:ty) => {
        pub fn $name(&self, $($argument: $kind),*) -> $result {
            match self.word($writes) {
                Word::Real => self.0.$name($($argument),*),
                Word::Modelled(word) => word.$name($($argument),*),
                Word::Copy(word) => word.$name($($argument),*),
            }
        }
    };
}

impl AtomicU64 {
    pub fn new(value: u64) -> Self {
        Self(value.into())
    }

    forward!(false, load(order: Ordering) -> u64);
    forward!(true, store(value: u64, order: Ordering) -> ());
    forward!(true, swap(value: u64, order: Ordering) -> u64);
    forward!(true, fetch_add(value: u64, order: Ordering) -> u64);
    forward!(true, fetch_sub(value: u64, order: Ordering) -> u64);
    forward!(true, fetch_max(value: u64, order: Ordering) -> u64);
    forward!(true, compare_exchange(old: u64, new: u64, set: Ordering, get: Ordering) -> Result<u64, u64>);
    forward!(true, fetch_update(set: Ordering, get: Ordering, change: impl FnMut(u64) -> Option<u64>) -> Result<u64, u64>);

    fn word(&self, writes: bool) -> Word {
        let address: Address = &self.0;
        EXECUTION.with_borrow_mut(|execution| {
            let Some(Execution { modelled, newly_written }) = execution else { return Word::Real };
            if let Some(word) = modelled.get(&address) {
                return Word::Modelled(word.clone());
            }
            if writes {
                newly_written.entry(address).or_insert_with(|| Rc::new(self.0.load(Ordering::Relaxed).into()));
            }
            newly_written.get(&address).cloned().map_or(Word::Real, Word::Copy)
        })
    }
}

pub fn fence(order: Ordering) {
    if EXECUTION.with_borrow(Option::is_some) {
        loom::sync::atomic::fence(order);
    }
}

/// Runs the two at once, in every order with up to `preemptions` switches and with every stale read that the orderings
/// allow. Returns all the pairs of results that there can be.
pub fn outcomes<A: Ord + Send + 'static, B: Ord + Send + 'static>(
    preemptions: usize,
    first: impl Fn() -> A + Copy + 'static,
    second: impl Fn() -> B + Copy + 'static,
) -> BTreeSet<(A, B)> {
    let mut builder = loom::model::Builder::new();
    (builder.preemption_bound, builder.max_branches) = (Some(preemptions), 100_000);
    let seen = Rc::new(RefCell::new(BTreeSet::new()));
    WRITTEN.take();
    loop {
        let known = WRITTEN.with_borrow(|written| {
            // SAFETY: a word that a check writes is in a mapping that the test has leaked.
            written.iter().map(|&address| (address, unsafe { &*address }.load(Ordering::Relaxed))).collect::<Vec<_>>()
        });
        let (count, seen_here) = (known.len(), seen.clone());
        let execute = OneThread(move || {
            let modelled = known.iter().map(|&(address, value)| (address, Rc::new(value.into()))).collect();
            EXECUTION.set(Some(Execution { modelled, ..Execution::default() }));
            let (first, second) = (spawn(first), spawn(second));
            let results = (first.join().unwrap(), second.join().unwrap());
            seen_here.borrow_mut().insert(results);
            WRITTEN.with_borrow_mut(|written| written.extend(EXECUTION.take().unwrap().newly_written.into_keys()));
        });
        builder.check(move || execute.run());
        if WRITTEN.with_borrow(BTreeSet::len) == count {
            return seen.take();
        }
    }
}

fn spawn<T: Send + 'static>(work: impl Fn() -> T + 'static) -> loom::thread::JoinHandle<T> {
    let work = OneThread(work);
    loom::thread::Builder::new().stack_size(1 << 15).spawn(move || work.run()).unwrap()
}

struct OneThread<F>(F);

// SAFETY: loom asks for these bounds, but never leaves the test's thread.
unsafe impl<F> Send for OneThread<F> {}
// SAFETY: as above.
unsafe impl<F> Sync for OneThread<F> {}

impl<T, F: Fn() -> T> OneThread<F> {
    fn run(&self) -> T {
        self.0()
    }
}
