//! Stands between one host and Redis, and fails on command. No fault needs a timeout, so histories run fast.

use std::io::{Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Fault {
    #[default]
    None,
    /// Answers that it is a replica, so nothing is in doubt.
    Refusing,
    /// Redis runs the call, but its reply is lost.
    LosingReplies,
    /// Redis runs the call once the fault is over, as after a freeze.
    Delaying,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Service {
    #[default]
    Redis,
    /// Redis Enterprise's standard hashing policy.
    TagEndsAtLastBrace,
    /// Every key is on a shard of its own.
    WithoutHashTags,
    /// Dragonfly.
    ScoresAsNumbers,
}

const SCORES_AS_NUMBERS: &str = "local function converting(command)
  return function(...)
    local reply = command(...)
    if select(select('#', ...), ...) == 'WITHSCORES' then
      for index = 2, #reply, 2 do reply[index] = tonumber(reply[index]) end
    end
    return reply
  end
end
local redis = { call = converting(redis.call), pcall = converting(redis.pcall) }
";

#[derive(Default)]
struct State {
    service: Service,
    fault: Fault,
    delayed: Vec<Vec<u8>>,
    calls: usize,
}

pub struct Relay {
    pub url: String,
    server: PathBuf,
    state: Arc<Mutex<State>>,
}

impl Relay {
    pub fn new(folder: &Path, server: &Path) -> Self {
        let (socket, state) = (folder.join("relay.sock"), Arc::<Mutex<State>>::default());
        let (listener, shared, upstream) = (UnixListener::bind(&socket).unwrap(), state.clone(), server.to_owned());
        // A host that is one thread has one connection at a time.
        std::thread::spawn(move || listener.incoming().try_for_each(|client| serve(client.ok()?, &upstream, &shared)));
        Self { url: format!("unix://{}", socket.display()), server: server.to_owned(), state }
    }

    pub fn set(&self, fault: Fault) {
        let mut state = self.state.lock().unwrap();
        state.fault = fault;
        for call in std::mem::take(&mut state.delayed) {
            exchange(&mut UnixStream::connect(&self.server).unwrap(), &call);
        }
    }

    pub fn imitate(&self, service: Service) {
        self.state.lock().unwrap().service = service;
    }

    pub fn calls(&self) -> usize {
        self.state.lock().unwrap().calls
    }
}

fn serve(mut client: UnixStream, server: &Path, state: &Mutex<State>) -> Option<()> {
    let mut server = UnixStream::connect(server).ok()?;
    while let Some(call) = read_whole(&mut client) {
        let mut state = state.lock().unwrap();
        state.calls += 1;
        match state.fault {
            Fault::None => client.write_all(&state.service.exchange(&mut server, &call)).ok()?,
            Fault::Refusing => client.write_all(b"-READONLY You can't write against a read only replica.\r\n").ok()?,
            Fault::LosingReplies => {
                exchange(&mut server, &call);
                return Some(());
            }
            Fault::Delaying => {
                state.delayed.push(call);
                return Some(());
            }
        }
    }
    Some(())
}

impl Service {
    fn exchange(self, server: &mut UnixStream, call: &[u8]) -> Vec<u8> {
        let mut words: Vec<Vec<u8>> = redis::from_redis_value(redis::parse_redis_value(call).unwrap()).unwrap();
        if self == Self::Redis || !words[0].starts_with(b"EVAL") {
            return exchange(server, call);
        }
        let key_count: usize = str::from_utf8(&words[2]).unwrap().parse().unwrap();
        let tag = |key: &[u8]| {
            let end = key.iter().rposition(|&byte| byte == b'}').unwrap();
            let start = key[..end].iter().rposition(|&byte| byte == b'{').unwrap();
            if self == Self::WithoutHashTags { key.to_vec() } else { key[start..end].to_vec() }
        };
        match self {
            Self::ScoresAsNumbers if words[0] == b"EVALSHA" => b"-NOSCRIPT\r\n".to_vec(),
            Self::ScoresAsNumbers => {
                words[1].splice(..0, SCORES_AS_NUMBERS.bytes());
                exchange(server, &redis::Cmd::new().arg(words).get_packed_command())
            }
            _ if words[3..][..key_count].iter().any(|key| tag(key) != tag(&words[3])) => b"-CROSSSLOT\r\n".to_vec(),
            _ => exchange(server, call),
        }
    }
}

pub fn exchange(server: &mut UnixStream, call: &[u8]) -> Vec<u8> {
    server.write_all(call).unwrap();
    read_whole(server).unwrap()
}

pub fn read_whole(stream: &mut UnixStream) -> Option<Vec<u8>> {
    let (mut message, mut buffer) = (Vec::new(), [0; 4096]);
    loop {
        let length = stream.read(&mut buffer).ok().filter(|&length| length > 0)?;
        message.extend(&buffer[..length]);
        if redis::parse_redis_value(&message).is_ok() {
            return Some(message);
        }
    }
}
