//! Keeps a request from being charged twice when its main script runs twice, as Symfony's Runtime makes it.
//!
//! The Runtime is started from the main script, and requires that script again. So the lines above its start run twice,
//! and those below it only in the second run. A call is a repeat only if the first run made it too.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::os::unix::ffi::OsStrExt;

use crate::ext::zend::request::Server;
use crate::ext::zend::stack::{ScriptLine, with_running_scripts};
use crate::limiter::Decision;

/// A worker that serves many requests from one script never reaches `forget`.
const MOST_REMEMBERED: usize = 64;

thread_local! {
    static FIRST_RUN: RefCell<Vec<Admission>> = const { RefCell::new(Vec::new()) };
}

struct Admission {
    call: u64,
    decision: Decision,
}

/// One call of `Guard::limit`.
pub struct LimitCall {
    /// Equal for calls with one key and cost that come from the same line of a script.
    identity: u64,
    is_in_second_run: bool,
}

impl LimitCall {
    pub fn current(server: &Server, key: &[u8], cost: u64) -> Self {
        with_running_scripts(|scripts| {
            let mut hasher = DefaultHasher::new();
            (scripts.first().map(|line| (line.file, line.number)), key, cost).hash(&mut hasher);
            Self { identity: hasher.finish(), is_in_second_run: runs_main_script_twice(scripts, server) }
        })
    }

    /// The first run's decision, if this call repeats one of that run's.
    pub fn earlier_decision(&self) -> Option<Decision> {
        FIRST_RUN.with_borrow_mut(|admissions| {
            let index = admissions.iter().position(|it| self.is_in_second_run && it.call == self.identity)?;
            Some(admissions.remove(index).decision)
        })
    }

    pub fn remember(&self, decision: &Decision) {
        FIRST_RUN.with_borrow_mut(|admissions| {
            if !self.is_in_second_run && admissions.len() < MOST_REMEMBERED {
                admissions.push(Admission { call: self.identity, decision: decision.clone() });
            }
        });
    }
}

/// For the end of a request.
pub fn forget() {
    drop(FIRST_RUN.take());
}

fn runs_main_script_twice(scripts: &[ScriptLine], server: &Server) -> bool {
    let is_first = |file| scripts.last().is_some_and(|first| first.file == file);
    // A development server's router, such as Valet's, starts first and names the main script.
    let is_named = |file: &[u8]| {
        let named =
            server.get(c"SCRIPT_FILENAME").and_then(|name| std::fs::canonicalize(OsStr::from_bytes(&name)).ok());
        named.is_some_and(|path| path.as_os_str().as_bytes() == file)
    };
    scripts.iter().enumerate().any(|(index, ScriptLine { file, .. })| {
        scripts[index + 1..].iter().any(|outer| outer.file == *file) && (is_first(*file) || is_named(file))
    })
}
