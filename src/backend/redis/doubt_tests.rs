//! A failure is in doubt whenever the script may have run, and only then.

use std::io::{Read, Write};
use std::net::TcpListener;

use redis::Value;

use super::call::{Call, Send};
use super::fault::Fault;
use super::{Budget, Options, Redis, Route};
use crate::backend::location::Location;
use crate::host::{Attachment, Notices, Place};
use crate::time::{MILLISECOND, SECOND};

const SILENCE: &str = "";
const HANG_UP: &str = "hang up";

struct AnyScript;

impl Call for AnyScript {
    fn first_key(&self) -> &[u8] {
        b"{:key}"
    }

    fn may_run_twice(&self) -> bool {
        true
    }

    fn exchange(&self, send: Send) -> Result<Value, Fault> {
        send(b"script")
    }
}

/// Whether the first failure is in doubt, on a server that takes one connection and gives these replies in turn.
fn is_in_doubt(login: &str, replies: &'static [&'static str]) -> bool {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{login}{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut client, _) = listener.accept().unwrap();
        drop(listener);
        let mut replies = replies.iter();
        while client.read(&mut [0; 256]).is_ok_and(|length| length > 0) {
            match replies.next() {
                Some(&HANG_UP) | None => return,
                Some(reply) => client.write_all(reply.as_bytes()).unwrap(),
            }
        }
    });
    let timeout = if replies.contains(&SILENCE) { 200 * MILLISECOND } else { 10 * SECOND };
    let options = Options {
        login: Default::default(),
        sentinel_login: Default::default(),
        tls: Default::default(),
        proxy: false,
        requires_database: true,
        timeout,
        connect_timeout: timeout,
    };
    let Ok(Location::Redis(parsed)) = Location::parse(url.as_bytes()) else { panic!("{url} is a Redis URL") };
    let redis = Redis::new(url.as_bytes(), parsed, options).unwrap();
    let host = Attachment::new(None, &Place::default()).get().unwrap();
    let route = Route { redis: &redis, signals: host.signals(), notices: &Notices::default(), insists: false };
    let fault = (0..2).find_map(|_| route.send(&AnyScript, &mut Budget::new(timeout, timeout)).err());
    route.failure(fault.expect("a call fails")).is_in_doubt
}

#[test]
fn a_script_that_was_sent_may_have_run() {
    assert!(is_in_doubt("", &[SILENCE]));
    assert!(is_in_doubt("", &[HANG_UP]));
    assert!(is_in_doubt("", &["-NOPERM no script: 0, on @user_script:9.\r\n"]));
    assert!(is_in_doubt("", &["nonsense\r\n"]));
    assert!(is_in_doubt("", &[":1\r\n", "-ERR halfway through, or from a proxy\r\n"]));
}

#[test]
fn a_second_try_that_cannot_connect_keeps_the_doubt_of_the_first() {
    assert!(is_in_doubt("", &[":1\r\n", HANG_UP]));
}

#[test]
fn a_script_that_was_refused_or_never_sent_has_not_run() {
    assert!(!is_in_doubt("", &["-OOM no\r\n"]));
    assert!(!is_in_doubt("", &["-NOPERM no\r\n"]));
    assert!(!is_in_doubt("", &["-LOADING no\r\n"]));
    assert!(!is_in_doubt("", &["-CROSSSLOT no\r\n"]));
    assert!(!is_in_doubt(":password@", &[SILENCE]));
    assert!(!is_in_doubt(":password@", &[HANG_UP]));
}
