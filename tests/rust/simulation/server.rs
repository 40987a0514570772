//! A real Redis whose scripts go by the simulation's clock.

use std::collections::HashMap;
use std::os::unix::net::UnixStream;

use weir::time::SECOND;

use super::clock::Clock;
use crate::relay::exchange;
use crate::server::RedisServer;

/// Runs the script `main`, and lets its keys expire in simulated time.
const EXPIRY: &str = "
local now = redis.call('GET', 'second') * 1000 + redis.call('GET', 'micros') / 1000
for _, key in ipairs(KEYS) do
  if tonumber(redis.call('HGET', 'expiries', key) or now) < now then redis.call('DEL', key) end
end
local reply = main()
for _, key in ipairs(KEYS) do
  local life = redis.call('PTTL', key)
  if life >= 0 then redis.call('HSET', 'expiries', key, now + life) end
  redis.call('PERSIST', key)
end
return reply";

pub struct Server {
    connection: UnixStream,
    /// For the hash of each script that a worker has sent, that of its copy which reads the simulated time.
    scripts: HashMap<Vec<u8>, Vec<u8>>,
    clock: &'static Clock,
}

impl Server {
    pub fn new(redis: &RedisServer, clock: &'static Clock) -> Self {
        Self { connection: UnixStream::connect(&redis.socket).unwrap(), scripts: HashMap::new(), clock }
    }

    pub fn run(&mut self, command: &[u8]) -> Vec<u8> {
        let now = self.clock.tick();
        self.ask(redis::cmd("MSET").arg("second").arg(now / SECOND).arg("micros").arg(now % SECOND));
        let mut words: Vec<Vec<u8>> = parse(command);
        if words[0] == b"EVAL" {
            let source = String::from_utf8(words[1].clone()).unwrap();
            let copy = source.replace("redis.call('TIME')", "redis.call('MGET', 'second', 'micros')");
            assert!(!copy.contains("'TIME')"), "a script reads the time in another way");
            let copy = format!("local function main()\n{copy}\nend{EXPIRY}");
            let [hash, copys_hash] = [source, copy].map(|text| self.ask(redis::cmd("SCRIPT").arg("LOAD").arg(text)));
            (words[0], words[1]) = (b"EVALSHA".to_vec(), parse(&hash));
            self.scripts.insert(words[1].clone(), parse(&copys_hash));
        }
        if words[0] == b"EVALSHA" {
            let Some(hash) = self.scripts.get(&words[1]) else { return b"-NOSCRIPT\r\n".to_vec() };
            words[1] = hash.clone();
        }
        self.ask(redis::Cmd::new().arg(words))
    }

    fn ask(&mut self, command: &redis::Cmd) -> Vec<u8> {
        exchange(&mut self.connection, &command.get_packed_command())
    }
}

fn parse<T: redis::FromRedisValue>(message: &[u8]) -> T {
    redis::from_redis_value(redis::parse_redis_value(message).unwrap()).unwrap()
}
