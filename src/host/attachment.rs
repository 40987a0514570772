//! Finds a store's segment on first use, and keeps it mapped from one request to the next.
//!
//! Once a second it looks at the file again. Otherwise, after that was removed, running workers would go on counting
//! in memory that new workers cannot see.

use std::cell::{Cell, RefCell};
use std::io;
use std::rc::{Rc, Weak};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use once_cell::race::OnceBox;

use super::debt_queue::SavedQueue;
use super::kept::Keeper;
use super::layout::{Area, SERIAL};
use super::place::Apart;
use super::user::User;
use super::{Place, Segment, Site, Size, file, opening};
use crate::failure::Failure;
use crate::time;

/// Each takes a file descriptor or two.
const MOST_MAPPED: usize = 32;

thread_local! {
    static MAPPED: RefCell<Vec<(Request, Rc<Host>)>> = RefCell::default();
    /// Also those that only an attachment still holds.
    static OPEN: RefCell<Vec<Weak<Host>>> = RefCell::default();
}

/// All that decides which segment a store gets.
struct Request {
    name: String,
    place: Place,
    user: User,
}

pub struct Host {
    pub segment: Segment,
    /// Why the segment is this process's own, where it should have been shared.
    pub problem: Option<Failure>,
    /// Set until it has been logged that the segment before this one was removed with debts in it.
    pub has_lost_debts: Cell<bool>,
    /// None for memory that belongs to one attachment.
    pub(super) site: Option<Site>,
    pub(super) keeper: Keeper,
    /// The Unix second in which it was last asked for.
    pub second: Cell<u64>,
}

impl Host {
    fn new(segment: Segment, site: Option<Site>, problem: Option<Failure>) -> Rc<Self> {
        let (keeper, second) = (Keeper::default(), time::coarse_second().into());
        Rc::new(Self { segment, problem, has_lost_debts: false.into(), site, keeper, second })
    }

    /// Unlike any that another call, worker or host gets, but by chance.
    pub fn unique_number(&self) -> u64 {
        // Memory of a process's own is copied by a fork, serial and all.
        let fields = [self.next_serial(), std::process::id().into(), time::monotonic_now()];
        self.segment.seed.tag(&[fields.map(u64::to_le_bytes).as_flattened()])
    }

    /// One more than the last that any of the host's workers got. Each segment starts at a number of its own.
    pub fn next_serial(&self) -> u64 {
        self.segment.word(SERIAL).fetch_add(1, Relaxed).wrapping_add(self.segment.seed.tag(&[]))
    }

    /// Makes the next call look at the file.
    pub(super) fn doubt(&self) {
        self.second.set(self.second.get() - 1);
    }

    #[inline(always)]
    fn was_checked_in(&self, second: u64) -> bool {
        self.second.get() == second && !self.segment.is_outgrown()
    }

    fn is_current(&self) -> bool {
        let (Some(site), Some(file)) = (&self.site, self.segment.owner.file()) else { return false };
        let must_move = matches!(site.apart, Some(Apart::HasCountsUntil(until)) if until <= time::unix_now());
        !must_move && !self.segment.is_outgrown() && file::is_at(&file, &site.path)
    }
}

pub struct Attachment {
    /// None for a segment that belongs to this attachment alone.
    name: Option<String>,
    place: Place,
    current: Cell<Option<Rc<Host>>>,
}

impl Attachment {
    pub fn new(name: Option<&str>, place: &Place) -> Self {
        Self { name: name.map(str::to_owned), place: place.clone(), current: Cell::new(None) }
    }

    /// Fails only if the process cannot even map private memory.
    #[inline(always)]
    pub fn get(&self) -> Result<Rc<Host>, Failure> {
        let second = time::coarse_second();
        let host = match self.current.take() {
            Some(host) if host.was_checked_in(second) => host,
            stale => self.attach(stale, second)?,
        };
        self.current.set(Some(host.clone()));
        Ok(host)
    }

    /// The same, but where nothing has been counted yet, an empty one that is gone afterwards.
    pub fn get_without_creating(&self) -> Result<Rc<Host>, Failure> {
        if self.is_unused() { unshared(self.place.size) } else { self.get() }
    }

    /// Whether there is neither a segment, nor kept counts from which to make one.
    pub fn is_unused(&self) -> bool {
        let is_used = |site: Site| site.exists() || site.kept_paths.iter().any(|path| path.exists());
        self.mapped(User::current()).is_none() && self.site().is_some_and(|site| !is_used(site))
    }

    pub fn site(&self) -> Option<Site> {
        Some(self.place.site(self.name.as_ref()?))
    }

    /// What `Host::problem` would be. It creates no segment.
    pub fn foresee_problem(&self) -> Option<Failure> {
        let site = self.site()?;
        opening::foresee(&site, self.place.size).err().map(|error| refusal(&site, &error))
    }

    #[inline(never)]
    fn attach(&self, stale: Option<Rc<Host>>, second: u64) -> Result<Rc<Host>, Failure> {
        let host = match (&self.name, stale) {
            (Some(name), _) => self.shared(name, second)?,
            (None, Some(host)) => host,
            (None, None) => unshared(self.place.size)?,
        };
        host.second.set(second);
        Ok(host)
    }

    fn mapped(&self, user: User) -> Option<Rc<Host>> {
        let find = |mapped: &Vec<(Request, Rc<Host>)>| {
            mapped.iter().find(|(request, _)| self.makes(request, user)).map(|(_, host)| host.clone())
        };
        MAPPED.with_borrow(find)
    }

    fn makes(&self, request: &Request, user: User) -> bool {
        self.name.as_ref() == Some(&request.name) && request.user == user && request.place == self.place
    }

    fn shared(&self, name: &str, second: u64) -> Result<Rc<Host>, Failure> {
        let user = User::current();
        let known = self.mapped(user);
        let waits = known.as_ref().is_none_or(|known| known.problem.is_none());
        if let Some(known) = known.as_ref().filter(|known| known.was_checked_in(second) || known.is_current()) {
            return Ok(known.clone());
        }
        let site = self.place.site(name);
        let host = match opening::open(&site, self.place.size, waits) {
            Ok(segment) => Host::new(segment, Some(site), None),
            Err(error) => Host::new(process_own(self.place.size)?, None, Some(refusal(&site, &error))),
        };
        let has_debts = |segment: &Segment| SavedQueue::of(segment.area_so_far(Area::Debts)).words_needed > 0;
        host.has_lost_debts.set(known.is_some_and(|known| known.segment.is_removed() && has_debts(&known.segment)));
        leave_at_fork(&host);
        MAPPED.with_borrow_mut(|mapped| {
            mapped.retain(|(other, known)| !self.makes(other, user) && (known.problem.is_some() || known.is_current()));
            mapped.drain(..mapped.len().saturating_sub(MOST_MAPPED - 1));
            mapped.push((Request { name: name.to_owned(), place: self.place.clone(), user }, host.clone()));
        });
        Ok(host)
    }
}

fn unshared(size: Size) -> Result<Rc<Host>, Failure> {
    Ok(Host::new(private(size)?, None, None))
}

/// The one segment in which this process's threads count for all that it cannot share.
fn process_own(size: Size) -> Result<Segment, Failure> {
    static OWN: OnceBox<Box<dyn Fn() -> Segment + Send + Sync>> = OnceBox::new();
    Ok(OWN.get_or_try_init(|| private(size).map(|segment| Box::new(Box::new(segment.view_maker()) as _)))?())
}

fn private(size: Size) -> Result<Segment, Failure> {
    Segment::private(size).map_err(|error| Failure::new(format!("cannot map memory: {error}")))
}

/// A forked child opens the segment anew, as it must not take locks under its parent's id.
fn leave_at_fork(host: &Rc<Host>) {
    extern "C" fn in_child() {
        let _ = OPEN.try_with(|open| {
            for host in open.borrow().iter().filter_map(Weak::upgrade) {
                host.segment.owner.disown();
                host.second.set(0);
            }
        });
    }
    static IS_REGISTERED: AtomicBool = AtomicBool::new(false);
    if !IS_REGISTERED.swap(true, Relaxed) {
        // SAFETY: the handler only closes files. The C library forgets it if this library is unloaded.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
    }
    OPEN.with_borrow_mut(|open| {
        open.retain(|host| host.strong_count() > 0);
        open.push(Rc::downgrade(host));
    });
}

fn refusal(site: &Site, error: &io::Error) -> Failure {
    let cause = if error.kind() == io::ErrorKind::WouldBlock {
        "another process holds a lease on it"
    } else {
        &error.to_string()
    };
    Failure::new(format!("cannot use the shared memory at {}: {cause}", site.path.display()))
}
