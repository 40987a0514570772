//! A lock between processes, which a waiter takes from a holder that has died. A holder that is only stopped keeps it.
//!
//! So that calls don't each wait out their timeout behind a stopped holder, the first to give up leaves a mark, and the
//! others count their timeouts from the moment that it names.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::layout::LOCK_WORDS;
use super::owner::Owner;
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::time::{self, MILLISECOND, Micros};

/// In the lock's word, below its holder's id.
const HAS_WAITERS: u64 = 1;
/// Time enough for a holder that is running, whatever the mark says.
const SHORTEST_WAIT: Micros = 100;
/// Nobody wakes the waiters of a holder that has died.
const LONGEST_WAIT: Micros = 5 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Lock<'a> {
    word: &'a AtomicU64,
    /// The low half of a holder's id, and the millisecond since which it has held the lock.
    mark: &'a AtomicU64,
    owner: &'a Owner,
}

pub struct Guard<'a>(&'a AtomicU64);

impl<'a> Lock<'a> {
    #[inline(always)]
    pub(super) fn at([word, mark, ..]: &'a [AtomicU64; LOCK_WORDS], owner: &'a Owner) -> Self {
        Self { word, mark, owner }
    }

    #[inline(always)]
    pub fn acquire(&self, timeout: Micros) -> Result<Guard<'a>, Failure> {
        if !self.take_from(0, 0) {
            self.wait(timeout)?;
        }
        if self.mark.load(Relaxed) != 0 {
            self.mark.store(0, Relaxed);
        }
        Ok(Guard(self.word))
    }

    /// Never waits.
    pub fn try_acquire(&self) -> Option<Guard<'a>> {
        let is_taken = self.take_from(0, 0) || self.take_if_abandoned(self.word.load(Relaxed));
        is_taken.then(|| Guard(self.word))
    }

    #[inline(always)]
    fn take_from(&self, state: u64, waiters: u64) -> bool {
        self.word.compare_exchange(state, self.owner.id << 1 | waiters, Acquire, Relaxed).is_ok()
    }

    fn take_if_abandoned(&self, state: u64) -> bool {
        (state >> 1 == 0 || self.owner.is_dead(state >> 1)) && self.take_from(state, HAS_WAITERS)
    }

    #[cold]
    #[inline(never)]
    fn wait(self, timeout: Micros) -> Result<(), Failure> {
        let start = time::monotonic_now();
        let (mut now, mut state) = (start, self.word.load(Relaxed));
        let mut held_since = start.saturating_sub(self.stuck_for(state >> 1, start));
        loop {
            let left = (held_since.min(start) + timeout).saturating_sub(now);
            let is_overdue = state != 0 && self.sleep(state, left.clamp(SHORTEST_WAIT, LONGEST_WAIT));
            let before = std::mem::replace(&mut state, self.word.load(Relaxed));
            // Others may be asleep too, so whoever has waited wakes one in its turn.
            if state == 0 && self.take_from(0, HAS_WAITERS)
                || (is_overdue || left == 0) && self.take_if_abandoned(state)
            {
                return Ok(());
            }
            now = time::monotonic_now();
            if state >> 1 != before >> 1 {
                held_since = now;
            }
            if left == 0 && held_since.min(start) + timeout <= now {
                let mark = state >> 1 << 32 | u64::from((held_since / MILLISECOND) as u32);
                let _ = self.mark.compare_exchange(0, mark, Relaxed, Relaxed);
                return Err(Failure::new("shared memory stayed locked past the timeout: is a worker stopped?"));
            }
        }
    }

    /// Says whether the whole time passed with the lock in that state.
    fn sleep(&self, state: u64, time: Micros) -> bool {
        let awaited = state | HAS_WAITERS;
        (state == awaited || self.word.compare_exchange(state, awaited, Relaxed, Relaxed).is_ok())
            && futex::wait(self.word, awaited, time)
    }

    /// How long the mark says that this holder has had the lock. A mark of any other holder is removed.
    fn stuck_for(&self, holder: u64, now: Micros) -> Micros {
        let mark = self.mark.load(Relaxed);
        if mark == 0 {
            return 0;
        }
        let age = ((now / MILLISECOND) as u32).wrapping_sub(mark as u32).cast_signed();
        if (mark >> 32) as u32 == holder as u32 && age >= 0 {
            return age as Micros * MILLISECOND;
        }
        let _ = self.mark.compare_exchange(mark, 0, Relaxed, Relaxed);
        0
    }
}

impl Drop for Guard<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if self.0.swap(0, Release) & HAS_WAITERS != 0 {
            futex::wake_one(self.0);
        }
    }
}

/// The kernel watches the low half of the word.
#[cfg(target_os = "linux")]
mod futex {
    use crate::atomic::AtomicU64;
    use crate::time::{self, Micros};

    /// Says whether it timed out.
    pub fn wait(word: &AtomicU64, expected: u64, time: Micros) -> bool {
        // SAFETY: the kernel only reads the word and the time, which outlive the call.
        let code =
            unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAIT, expected as u32, &time::timespec(time)) };
        code == -1 && std::io::Error::last_os_error().raw_os_error() != Some(libc::EAGAIN)
    }

    #[cold]
    pub fn wake_one(word: &AtomicU64) {
        // SAFETY: the kernel uses only the word's address.
        unsafe { libc::syscall(libc::SYS_futex, word, libc::FUTEX_WAKE, 1) };
    }
}

#[cfg(not(target_os = "linux"))]
mod futex {
    use crate::atomic::AtomicU64;
    use crate::time::Micros;

    pub fn wait(_: &AtomicU64, _: u64, time: Micros) -> bool {
        std::thread::sleep(std::time::Duration::from_micros(time.min(50)));
        true
    }

    pub fn wake_one(_: &AtomicU64) {}
}

#[cfg(all(test, not(feature = "loom")))]
mod tests {
    use std::fs::File;
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::time::SECOND;

    const LONG: Micros = 30 * SECOND;

    /// A lock's words, and three owners that have joined one file.
    fn scene() -> ([AtomicU64; LOCK_WORDS], [Owner; 3]) {
        let path = std::env::temp_dir().join(format!("weir-test-{:x}", fastrand::u64(..)));
        let owners = [(); 3].map(|()| Owner::join(File::create(&path).unwrap()).unwrap().unwrap());
        std::fs::remove_file(path).unwrap();
        (Default::default(), owners)
    }

    fn is_acquired_once_released(lock: Lock, held: Guard) -> bool {
        thread::scope(|scope| {
            scope.spawn(move || {
                thread::sleep(Duration::from_millis(50));
                drop(held);
            });
            lock.acquire(LONG).is_ok()
        })
    }

    #[test]
    fn only_a_dead_holder_loses_the_lock() {
        let (words, [holder, waiter, _]) = scene();
        std::mem::forget(Lock::at(&words, &holder).acquire(0).unwrap());
        let lock = Lock::at(&words, &waiter);
        assert!(lock.acquire(20 * MILLISECOND).is_err() && lock.try_acquire().is_none());
        drop(holder);
        assert!(lock.acquire(0).is_ok());
    }

    #[test]
    fn a_word_of_garbage_is_no_holder() {
        let (words, [owner, ..]) = scene();
        for garbage in [1, 2, u64::MAX, u64::MAX >> 1, fastrand::Rng::with_seed(1).u64(..)] {
            words[0].store(garbage, Relaxed);
            assert!(Lock::at(&words, &owner).acquire(LONG).is_ok());
        }
    }

    #[test]
    fn only_the_first_call_waits_for_a_stopped_holder() {
        let (words, [holder, waiter, _]) = scene();
        let (_held, lock) = (Lock::at(&words, &holder).acquire(0), Lock::at(&words, &waiter));
        let (start, timeout) = (time::monotonic_now(), 300 * MILLISECOND);
        assert!(lock.acquire(timeout).is_err());
        assert!(time::monotonic_now() - start >= timeout);
        assert!((0..40).all(|_| lock.acquire(timeout).is_err()));
        assert!(time::monotonic_now() - start < 20 * timeout);
    }

    #[test]
    fn a_short_timeout_does_not_cut_short_a_longer_one() {
        let (words, [holder, waiter, _]) = scene();
        let (held, lock) = (Lock::at(&words, &holder).acquire(0).unwrap(), Lock::at(&words, &waiter));
        assert!(lock.acquire(MILLISECOND).is_err());
        assert!(is_acquired_once_released(lock, held));
    }

    #[test]
    fn a_mark_counts_neither_against_another_holder_nor_against_one_that_went_on() {
        let (words, [first, second, waiter]) = scene();
        let lock = Lock::at(&words, &waiter);
        for next in [&first, &second] {
            let held = Lock::at(&words, &first).acquire(0);
            assert!(lock.acquire(MILLISECOND).is_err());
            let mark = lock.mark.load(Relaxed);
            let long_ago = (mark as u32).wrapping_sub((2 * LONG / MILLISECOND) as u32);
            lock.mark.store(mark >> 32 << 32 | u64::from(long_ago), Relaxed);
            drop(held);
            assert!(is_acquired_once_released(lock, Lock::at(&words, next).acquire(0).unwrap()));
        }
    }
}
