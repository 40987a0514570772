//! Simulated time. It stands in for the C library's clocks and waits on the workers' threads, so the real code meets
//! its timeouts and its windows' ends when the simulation says, however busy the machine is.

use std::cell::Cell;
use std::ffi::{CStr, c_int, c_void};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::mpsc::{Receiver, Sender, channel};

use weir::time::{MILLISECOND, Micros, SECOND, timespec};

thread_local! {
    static FOLLOWED: Cell<Option<&'static Clock>> = const { Cell::new(None) };
}

pub struct Clock {
    now: AtomicU64,
    deadlines: Sender<Micros>,
}

impl Clock {
    /// The receiver is told the deadline whenever a worker begins to wait for a reply.
    pub fn new(start: Micros) -> (&'static Self, Receiver<Micros>) {
        let (deadlines, receiver) = channel();
        (Box::leak(Box::new(Self { now: start.into(), deadlines })), receiver)
    }

    /// Makes it the only clock of this thread.
    pub fn follow(&'static self) {
        FOLLOWED.set(Some(self));
    }

    pub fn now(&self) -> Micros {
        self.now.load(SeqCst)
    }

    /// No two events have the same time, as a host tells their order by it.
    pub fn tick(&self) -> Micros {
        self.now.fetch_add(1, SeqCst) + 1
    }

    pub fn advance_to(&self, time: Micros) {
        self.now.fetch_max(time, SeqCst);
    }
}

/// The C library's own function of this name, whose type must be `F`.
fn real<F>(name: &CStr) -> F {
    // SAFETY: the name is a C string, and each caller gives the function's declared type.
    unsafe { std::mem::transmute_copy(&libc::dlsym(libc::RTLD_NEXT, name.as_ptr())) }
}

#[unsafe(no_mangle)]
extern "C" fn clock_gettime(which: libc::clockid_t, time: &mut libc::timespec) -> c_int {
    static REAL: LazyLock<extern "C" fn(libc::clockid_t, &mut libc::timespec) -> c_int> =
        LazyLock::new(|| real(c"clock_gettime"));
    let Some(clock) = FOLLOWED.get() else { return REAL(which, time) };
    *time = timespec(clock.now());
    0
}

#[unsafe(no_mangle)]
extern "C" fn time(copy: Option<&mut libc::time_t>) -> libc::time_t {
    let second = (weir::time::unix_now() / SECOND) as libc::time_t;
    copy.into_iter().for_each(|copy| *copy = second);
    second
}

/// Never blocks a worker, which therefore waits in `poll`.
#[unsafe(no_mangle)]
extern "C" fn recv(socket: c_int, buffer: *mut c_void, length: usize, flags: c_int) -> isize {
    static REAL: LazyLock<extern "C" fn(c_int, *mut c_void, usize, c_int) -> isize> = LazyLock::new(|| real(c"recv"));
    REAL(socket, buffer, length, if FOLLOWED.get().is_some() { flags | libc::MSG_DONTWAIT } else { flags })
}

/// A worker waits until it is answered, and has timed out if the clock has reached its deadline by then.
#[unsafe(no_mangle)]
extern "C" fn poll(watched: *mut libc::pollfd, count: libc::nfds_t, milliseconds: c_int) -> c_int {
    static REAL: LazyLock<extern "C" fn(*mut libc::pollfd, libc::nfds_t, c_int) -> c_int> =
        LazyLock::new(|| real(c"poll"));
    let Some(clock) = FOLLOWED.get().filter(|_| milliseconds > 0 && REAL(watched, count, 0) == 0) else {
        return REAL(watched, count, milliseconds);
    };
    let deadline = clock.now() + milliseconds as u64 * MILLISECOND;
    let _ = clock.deadlines.send(deadline);
    let ready = REAL(watched, count, -1);
    if clock.now() < deadline { ready } else { 0 }
}
