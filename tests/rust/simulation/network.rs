//! Hands every message that a worker sends to the simulation, which decides its fate.

use std::io::Write;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::Sender;

use super::worker::Outcome;
use crate::relay::read_whole;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    /// The one that leaves no doubt.
    Refused,
    Dropped,
    /// Redis runs it at any later time.
    Delayed,
    ReplyDropped,
}

/// What stops the worker that is running.
pub enum Event {
    Sent(Message),
    Finished(Outcome),
    Panicked,
}

pub struct Message {
    pub command: Vec<u8>,
    sender: UnixStream,
}

impl Message {
    pub fn answer(mut self, reply: &[u8]) {
        self.sender.write_all(reply).unwrap();
    }
}

/// What a message that is lost may get before its timeout. The first leaves the breaker closed.
pub const LOST: [&[u8]; 2] = [b"-ERR the proxy timed out\r\n", b"no reply\r\n"];
pub const REFUSAL: &[u8] = b"-READONLY You can't write against a read only replica.\r\n";

/// Returns the URL for a host's workers.
pub fn listen(folder: &Path, events: Sender<Event>) -> String {
    let socket = folder.join("network.sock");
    let listener = UnixListener::bind(&socket).unwrap();
    std::thread::spawn(move || {
        // A connection that says nothing ends it.
        for mut stream in listener.incoming().map(Result::unwrap) {
            let Some(first) = read_whole(&mut stream) else { return };
            let events = events.clone();
            std::thread::spawn(move || {
                let mut next = Some(first);
                while let Some(command) = next {
                    let message = Message { command, sender: stream.try_clone().unwrap() };
                    next = events.send(Event::Sent(message)).ok().and_then(|()| read_whole(&mut stream));
                }
            });
        }
    });
    format!("unix://{}", socket.display())
}

pub fn stop_listening(folder: &Path) {
    let _ = UnixStream::connect(folder.join("network.sock"));
}
