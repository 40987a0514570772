//! A lock between processes that the death of its holder releases. A holder that is only stopped keeps it.
//!
//! So that calls don't each wait out their timeout behind a stopped holder, the first to give up leaves a mark in the
//! last word, and the others count their timeouts from the moment that it names.

use std::sync::atomic::Ordering::Relaxed;

use super::layout::LOCK_WORDS;
use crate::atomic::AtomicU64;
use crate::failure::Failure;
use crate::time::{self, MILLISECOND, Micros};

// Loom can't see into the C library.
#[cfg(any(not(target_os = "linux"), all(test, feature = "loom")))]
use owner_word as platform;
#[cfg(all(target_os = "linux", not(all(test, feature = "loom"))))]
use robust_mutex as platform;

pub use platform::KIND;

type Words = [AtomicU64; LOCK_WORDS];

/// The lock's state in the high half, and in the low half the millisecond since which it has been so. Earlier releases
/// take the lock without clearing the mark, so it counts only while the state is the same.
const MARK: usize = LOCK_WORDS - 1;
/// Time enough for a holder that is running, whatever the mark says.
const SHORTEST_WAIT: Micros = 100;
/// A waiter that is killed just as it is woken passes the wake-up to nobody.
const LONGEST_WAIT: Micros = 10 * MILLISECOND;

#[derive(Clone, Copy)]
pub struct Lock<'a>(&'a Words);

pub struct Guard<'a>(&'a Words);

impl<'a> Lock<'a> {
    pub fn at(words: &'a Words) -> Self {
        Self(words)
    }

    pub fn initialize(&self) -> std::io::Result<()> {
        platform::initialize(self.0)
    }

    #[inline]
    pub fn acquire(&self, timeout: Micros) -> Result<Guard<'a>, Failure> {
        if !platform::try_acquire(self.0) {
            self.wait(timeout)?;
        }
        if self.0[MARK].load(Relaxed) != 0 {
            self.0[MARK].store(0, Relaxed);
        }
        Ok(Guard(self.0))
    }

    #[cold]
    fn wait(&self, timeout: Micros) -> Result<(), Failure> {
        let start = time::monotonic_now();
        let mut state = platform::state(self.0);
        let mut held_since = start.saturating_sub(self.stuck_for(state, start));
        loop {
            let left = (held_since.min(start) + timeout).saturating_sub(time::monotonic_now());
            if platform::acquire_within(self.0, left.clamp(SHORTEST_WAIT, LONGEST_WAIT)) {
                return Ok(());
            }
            let before = std::mem::replace(&mut state, platform::state(self.0));
            if platform::holder(state) != platform::holder(before) {
                held_since = time::monotonic_now();
            }
            if left == 0 && held_since.min(start) + timeout <= time::monotonic_now() {
                let mark = u64::from(state) << 32 | u64::from((held_since / MILLISECOND) as u32);
                let _ = self.0[MARK].compare_exchange(0, mark, Relaxed, Relaxed);
                return Err(Failure::new("shared memory stayed locked past the timeout: is a worker stopped?"));
            }
        }
    }

    /// How long the mark says that the lock has been in this state. A mark of any other state is removed.
    fn stuck_for(&self, state: u32, now: Micros) -> Micros {
        let mark = self.0[MARK].load(Relaxed);
        if mark == 0 {
            return 0;
        }
        let age = ((now / MILLISECOND) as u32).wrapping_sub(mark as u32).cast_signed();
        if mark >> 32 == u64::from(state) && age >= 0 {
            return age as Micros * MILLISECOND;
        }
        let _ = self.0[MARK].compare_exchange(mark, 0, Relaxed, Relaxed);
        0
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        platform::release(self.0);
    }
}

fn is_gone(id: u32) -> bool {
    // SAFETY: signal 0 delivers nothing; it only asks whether the process, or on Linux the thread, exists.
    let failed = unsafe { libc::kill(id.cast_signed(), 0) } != 0;
    failed && std::io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
}

/// The kernel marks a robust mutex when its holder dies. Where it can't, as under qemu-user, the waiters stand in for it.
#[cfg(all(target_os = "linux", not(all(test, feature = "loom"))))]
mod robust_mutex {
    use std::io;
    use std::mem::MaybeUninit;
    use std::sync::atomic::AtomicU32;
    use std::sync::atomic::Ordering::Relaxed;

    use super::{MARK, Words};
    use crate::time::{self, Micros};

    pub const KIND: u64 = if cfg!(target_env = "gnu") { 1 } else { 2 };
    const _: () = assert!(size_of::<libc::pthread_mutex_t>() <= MARK * size_of::<u64>());

    fn mutex(words: &Words) -> *mut libc::pthread_mutex_t {
        words.as_ptr().cast_mut().cast()
    }

    /// The mutex's futex, whose bits the kernel defines: the holder's thread id, and whether anybody has waited for it.
    fn futex(words: &Words) -> &AtomicU32 {
        let index = if cfg!(target_env = "gnu") { 0 } else { 1 };
        // SAFETY: it lies inside the mutex, which is never read as words, and the C library changes it atomically.
        unsafe { AtomicU32::from_ptr(mutex(words).cast::<u32>().add(index)) }
    }

    pub fn state(words: &Words) -> u32 {
        futex(words).load(Relaxed)
    }

    pub fn holder(state: u32) -> u32 {
        state & libc::FUTEX_TID_MASK
    }

    fn kernel_frees_mutexes() -> bool {
        let (mut head, mut length) = (0usize, 0usize);
        // SAFETY: the call only writes a pointer and a length, to these two.
        unsafe { libc::syscall(libc::SYS_get_robust_list, 0, &raw mut head, &raw mut length) == 0 }
    }

    pub fn initialize(words: &Words) -> io::Result<()> {
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are initialized first, and the words have room for a mutex that is not in use yet.
        let codes = unsafe {
            [
                libc::pthread_mutexattr_init(attributes),
                libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED),
                match libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST) {
                    0 => 0,
                    // musl asks the kernel first. This kind of mutex names its holder too.
                    _ => libc::pthread_mutexattr_settype(attributes, libc::PTHREAD_MUTEX_ERRORCHECK),
                },
                libc::pthread_mutex_init(mutex(words), attributes),
                libc::pthread_mutexattr_destroy(attributes),
            ]
        };
        codes.into_iter().find(|&code| code != 0).map_or(Ok(()), |code| Err(io::Error::from_raw_os_error(code)))
    }

    #[inline]
    pub fn try_acquire(words: &Words) -> bool {
        // SAFETY: formatting the segment initialized the mutex.
        acquired(words, unsafe { libc::pthread_mutex_trylock(mutex(words)) })
    }

    pub fn acquire_within(words: &Words, wait: Micros) -> bool {
        let deadline = time::timespec(time::unix_now() + wait);
        // SAFETY: formatting the segment initialized the mutex, and the deadline outlives the call.
        acquired(words, unsafe { libc::pthread_mutex_timedlock(mutex(words), &deadline) })
            || !kernel_frees_mutexes() && take_from_the_dead(words)
    }

    /// A last resort: a living holder in another PID namespace looks dead from here.
    pub fn take_from_the_dead(words: &Words) -> bool {
        let state = state(words);
        let id = holder(state);
        if id == 0 || super::is_gone(id) || is_zombie(id) {
            let _ = futex(words).compare_exchange(state, 0, Relaxed, Relaxed);
        }
        try_acquire(words)
    }

    fn is_zombie(id: u32) -> bool {
        std::fs::read(format!("/proc/{id}/stat"))
            .is_ok_and(|stat| stat.rsplit(|&byte| byte == b')').next().is_some_and(|rest| rest.starts_with(b" Z")))
    }

    #[inline]
    fn acquired(words: &Words, code: i32) -> bool {
        // SAFETY: EOWNERDEAD means that this thread holds the mutex. The journal repairs what it guards.
        code == 0 || code == libc::EOWNERDEAD && unsafe { libc::pthread_mutex_consistent(mutex(words)) } == 0
    }

    #[inline]
    pub fn release(words: &Words) {
        // SAFETY: only a guard calls this, so this thread holds the mutex.
        unsafe { libc::pthread_mutex_unlock(mutex(words)) };
    }
}

/// Without robust mutexes, the lock is its holder's process id, and waiters ask whether that process lives.
#[cfg(any(test, not(target_os = "linux")))]
#[cfg_attr(target_os = "linux", allow(dead_code))]
mod owner_word {
    use std::io;
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use std::time::Duration;

    use super::Words;
    use crate::time::Micros;

    pub const KIND: u64 = 3;

    pub fn initialize(words: &Words) -> io::Result<()> {
        release(words);
        Ok(())
    }

    pub fn try_acquire(words: &Words) -> bool {
        let owner = words[0].load(Relaxed);
        (owner == 0 || super::is_gone(owner as u32))
            && words[0].compare_exchange(owner, std::process::id().into(), Acquire, Relaxed).is_ok()
    }

    pub fn acquire_within(words: &Words, wait: Micros) -> bool {
        std::thread::sleep(Duration::from_micros(wait.min(50)));
        try_acquire(words)
    }

    pub fn release(words: &Words) {
        words[0].store(0, Release);
    }

    pub fn state(words: &Words) -> u32 {
        words[0].load(Relaxed) as u32
    }

    pub fn holder(state: u32) -> u32 {
        state
    }

    #[test]
    fn only_a_dead_owner_loses_the_lock() {
        let words = Words::default();
        initialize(&words).unwrap();
        let mut owner = std::process::Command::new("sleep").arg("60").spawn().unwrap();
        words[0].store(owner.id().into(), Relaxed);
        let taken_from_the_living = acquire_within(&words, 10);
        owner.kill().unwrap();
        owner.wait().unwrap();
        assert!(!taken_from_the_living);
        assert!(try_acquire(&words));
        assert!(!try_acquire(&words));
    }
}

#[cfg(all(test, target_os = "linux", not(feature = "loom")))]
mod tests {
    use std::sync::mpsc;
    use std::thread;
    use std::time::Duration;

    use super::*;
    use crate::time::SECOND;

    const LONG: Micros = 30 * SECOND;

    fn new_lock() -> Lock<'static> {
        let lock = Lock::at(Box::leak(Box::default()));
        lock.initialize().unwrap();
        lock
    }

    /// A thread that uses the lock as earlier releases do, with no regard for the mark.
    struct Holder(mpsc::SyncSender<Option<Micros>>);

    impl Holder {
        fn of(lock: &Lock<'static>) -> Self {
            let (words, (orders, inbox)) = (lock.0, mpsc::sync_channel(0));
            thread::spawn(move || {
                assert!(platform::acquire_within(words, LONG));
                for order in inbox {
                    if let Some(delay) = order {
                        thread::sleep(Duration::from_micros(delay));
                    } else {
                        platform::release(words);
                        assert!(platform::acquire_within(words, LONG));
                    }
                }
                platform::release(words);
            });
            let holder = Self(orders);
            holder.0.send(Some(0)).unwrap();
            holder
        }

        fn release_and_take_again(&self) {
            self.0.send(None).unwrap();
            self.0.send(Some(0)).unwrap();
        }

        fn release_after(self, delay: Micros) {
            self.0.send(Some(delay)).unwrap();
        }
    }

    /// Leaves a real mark, as if it had been left long ago.
    fn give_up_long_ago(lock: &Lock) {
        assert!(lock.acquire(MILLISECOND).is_err());
        let mark = lock.0[MARK].load(Relaxed);
        let since = (mark as u32).wrapping_sub((2 * LONG / MILLISECOND) as u32);
        lock.0[MARK].store(mark >> 32 << 32 | u64::from(since), Relaxed);
    }

    #[test]
    fn only_the_first_call_waits_for_a_stopped_holder() {
        let lock = new_lock();
        let holder = Holder::of(&lock);
        let (start, timeout) = (time::monotonic_now(), 300 * MILLISECOND);
        assert!(lock.acquire(timeout).is_err());
        assert!(time::monotonic_now() - start >= timeout);
        assert!((0..40).all(|_| lock.acquire(timeout).is_err()));
        assert!(time::monotonic_now() - start < 20 * timeout);

        holder.release_after(0);
        drop(lock.acquire(LONG).unwrap());
        assert_eq!(lock.0[MARK].load(Relaxed), 0);
    }

    #[test]
    fn a_short_timeout_does_not_cut_short_a_longer_one() {
        let lock = new_lock();
        let holder = Holder::of(&lock);
        assert!(lock.acquire(MILLISECOND).is_err());
        holder.release_after(50 * MILLISECOND);
        assert!(lock.acquire(LONG).is_ok());
    }

    #[test]
    fn a_mark_does_not_count_against_another_holder() {
        let lock = new_lock();
        let first = Holder::of(&lock);
        give_up_long_ago(&lock);
        first.release_after(0);
        Holder::of(&lock).release_after(50 * MILLISECOND);
        assert!(lock.acquire(LONG).is_ok());
    }

    #[test]
    fn a_mark_does_not_count_against_a_holder_that_went_on() {
        let lock = new_lock();
        let holder = Holder::of(&lock);
        give_up_long_ago(&lock);
        holder.release_and_take_again();
        holder.release_after(50 * MILLISECOND);
        assert!(lock.acquire(LONG).is_ok());
    }

    #[test]
    fn without_the_kernel_only_a_dead_holder_loses_the_lock() {
        let lock = new_lock();
        let holder = Holder::of(&lock);
        assert!(!platform::take_from_the_dead(lock.0));
        holder.release_after(0);

        let words = lock.0;
        let dies_holding_it = move || {
            std::mem::forget(Lock::at(words).acquire(LONG).unwrap());
            // SAFETY: a null list only makes the kernel forget this thread's mutexes.
            unsafe { libc::syscall(libc::SYS_set_robust_list, 0, 3 * size_of::<usize>()) };
        };
        thread::spawn(dies_holding_it).join().unwrap();
        let deadline = time::monotonic_now() + LONG;
        while !platform::take_from_the_dead(words) {
            assert!(time::monotonic_now() < deadline);
        }
        platform::release(words);
        assert!(lock.acquire(0).is_ok());
    }
}
