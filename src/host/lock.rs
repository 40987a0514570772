//! A lock between processes that the death of its holder releases. A holder that is only stopped keeps it.

use std::sync::atomic::AtomicU64;

use super::layout::LOCK_WORDS;
use crate::failure::Failure;
use crate::time::{self, MILLISECOND, Micros};

#[cfg(not(target_os = "linux"))]
use owner_word as platform;
#[cfg(target_os = "linux")]
use robust_mutex as platform;

pub use platform::KIND;

type Words = [AtomicU64; LOCK_WORDS];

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
        if platform::try_acquire(self.0) { Ok(Guard(self.0)) } else { self.wait(timeout) }
    }

    #[cold]
    fn wait(&self, timeout: Micros) -> Result<Guard<'a>, Failure> {
        let deadline = time::monotonic_now() + timeout;
        loop {
            // Short waits: a waiter that is killed just as it is woken passes the wake-up to nobody.
            let left = deadline.saturating_sub(time::monotonic_now());
            if platform::acquire_within(self.0, left.min(10 * MILLISECOND)) {
                return Ok(Guard(self.0));
            }
            if left == 0 {
                return Err(Failure::new("shared memory stayed locked past the timeout: is a worker stopped?"));
            }
        }
    }
}

impl Drop for Guard<'_> {
    #[inline]
    fn drop(&mut self) {
        platform::release(self.0);
    }
}

/// The kernel marks a robust mutex when its holder dies.
#[cfg(target_os = "linux")]
mod robust_mutex {
    use std::io;
    use std::mem::MaybeUninit;

    use super::Words;
    use crate::time::{self, Micros};

    pub const KIND: u64 = if cfg!(target_env = "gnu") { 1 } else { 2 };
    const _: () = assert!(size_of::<libc::pthread_mutex_t>() <= size_of::<Words>());

    fn mutex(words: &Words) -> *mut libc::pthread_mutex_t {
        words.as_ptr().cast_mut().cast()
    }

    pub fn initialize(words: &Words) -> io::Result<()> {
        let mut attributes = MaybeUninit::uninit();
        let attributes = attributes.as_mut_ptr();
        // SAFETY: the attributes are initialized first, and the words have room for a mutex that is not in use yet.
        let codes = unsafe {
            [
                libc::pthread_mutexattr_init(attributes),
                libc::pthread_mutexattr_setpshared(attributes, libc::PTHREAD_PROCESS_SHARED),
                libc::pthread_mutexattr_setrobust(attributes, libc::PTHREAD_MUTEX_ROBUST),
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
mod owner_word {
    use std::io;
    use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
    use std::time::Duration;

    use super::Words;
    use crate::time::Micros;

    #[cfg(not(target_os = "linux"))]
    pub const KIND: u64 = 3;

    pub fn initialize(words: &Words) -> io::Result<()> {
        release(words);
        Ok(())
    }

    pub fn try_acquire(words: &Words) -> bool {
        let owner = words[0].load(Relaxed);
        (owner == 0 || is_dead(owner))
            && words[0].compare_exchange(owner, std::process::id().into(), Acquire, Relaxed).is_ok()
    }

    pub fn acquire_within(words: &Words, wait: Micros) -> bool {
        std::thread::sleep(Duration::from_micros(wait.min(50)));
        try_acquire(words)
    }

    pub fn release(words: &Words) {
        words[0].store(0, Release);
    }

    fn is_dead(process: u64) -> bool {
        // SAFETY: signal 0 delivers nothing; it only asks whether the process exists.
        let failed = unsafe { libc::kill(process as libc::pid_t, 0) } != 0;
        failed && io::Error::last_os_error().raw_os_error() == Some(libc::ESRCH)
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
