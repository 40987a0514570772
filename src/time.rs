//! Time in whole microseconds.

pub type Micros = u64;

pub const MILLISECOND: Micros = 1_000;
pub const SECOND: Micros = 1_000_000;
/// The longest window, refill or lock-out, in years of 365.25 days.
pub const TEN_YEARS: Micros = 315_576_000 * SECOND;

pub fn seconds(micros: Micros) -> f64 {
    micros as f64 / 1e6
}

pub fn unix_now() -> Micros {
    read(libc::CLOCK_REALTIME)
}

/// Never steps, and unlike `Instant` can be stored where other processes compare it.
pub fn monotonic_now() -> Micros {
    read(libc::CLOCK_MONOTONIC)
}

/// The Unix second, at a fraction of the cost of `unix_now`.
pub fn coarse_second() -> u64 {
    // SAFETY: time(2) accepts a null pointer, and then only returns the value.
    unsafe { libc::time(std::ptr::null_mut()) as u64 }
}

fn read(clock: libc::clockid_t) -> Micros {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a live timespec, and both clocks exist on every POSIX system.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * SECOND + time.tv_nsec as u64 / 1_000
}

pub fn timespec(micros: Micros) -> libc::timespec {
    libc::timespec { tv_sec: (micros / SECOND) as _, tv_nsec: (micros % SECOND * 1_000) as _ }
}
