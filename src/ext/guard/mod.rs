//! `Weir\Guard`, which answers a flood before the application starts.

pub mod second_run;

use std::ffi::CString;

use self::second_run::LimitCall;
use super::clock::Clock;
use super::decision::{self, DECISION, PhpDecision};
use super::limiter::{COST, LIMITER, PhpLimiter};
use super::store::log_notices;
use super::zend::request::{Server, is_web_request};
use super::zend::signature::{ARRAY, BOOL, NULLABLE_STRING, Parameter, STRING, Type};
use super::zend::value::{bytes, count, entries, type_name, value};
use super::zend::{Call, Class, Error, Native, Result, Shape, Zval, constructor, engine, method};
use crate::http::{self, Client, Networks, PathPattern, Problem, Response, Rules, Standing};
use crate::input::{self, Invalid};
use crate::limiter::{Decision, Store};

static GUARD: Class = Class::named("Weir\\Guard");

struct PhpGuard {
    rules: Rules,
    /// The forwarding header's name in `$_SERVER`.
    header: CString,
}

impl Native for PhpGuard {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpGuard> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> &[Zval] {
        &[]
    }

    fn after_call(&self) {}
}

impl PhpGuard {
    fn client(&self, server: &Server) -> Client {
        self.rules.client(&server.get(c"REMOTE_ADDR").unwrap_or_default(), server.get(&self.header).as_deref())
    }

    /// By the call's `$server`, or else by `$_SERVER`.
    fn client_of(&self, call: &Call) -> Result<Client> {
        Ok(self.client(&match call.nullable_array(0)? {
            Some(given) => Server::Array(given.shallow_clone()),
            None => Server::current()?,
        }))
    }
}

pub fn declare() {
    let list = |name| Parameter::new(name, ARRAY).or(c"[]");
    let header = Parameter::new(c"header", STRING).or(c"'X-Forwarded-For'");
    // It holds the environment and the request's credentials.
    let server = Parameter::new(c"server", ARRAY.or_null()).or(c"null").sensitive();
    let route = [Parameter::new(c"path", STRING), Parameter::new(c"method", NULLABLE_STRING).or(c"null")];
    let key = Parameter::new(c"key", Type::StringOrInt.or_null()).or(c"null").sensitive();
    let methods = [
        constructor(&[list(c"trustedProxies"), list(c"exempt"), list(c"banned"), header], construct),
        method(c"address", &[server], NULLABLE_STRING, address),
        method(c"isExempt", &[server], BOOL, is_exempt),
        method(c"matches", &route, BOOL, matches),
        method(c"limit", &[Parameter::new(c"limiter", LIMITER.kind()), key, COST], DECISION.kind(), limit),
    ];
    GUARD.declare::<PhpGuard>(&methods, None);
}

fn construct(call: &Call) -> Result<PhpGuard> {
    let rules = Rules {
        trusted_proxies: networks(call, 0, "$trustedProxies")?,
        exempt: networks(call, 1, "$exempt")?,
        banned: networks(call, 2, "$banned")?,
    };
    Ok(PhpGuard { rules, header: http::header_variable(call.string(3, b"X-Forwarded-For")?)? })
}

fn networks(call: &Call, index: usize, subject: &'static str) -> Result<Networks> {
    let mut networks = Networks::default();
    for entry in call.array(index)?.into_iter().flat_map(entries).map(Zval::dereference) {
        let text = entry.zend_str().ok_or_else(|| Invalid::range(subject, "a list of strings", type_name(entry)))?;
        networks.add(subject, text.as_bytes())?;
    }
    Ok(networks)
}

fn address(call: &Call, this: &PhpGuard) -> Result<Zval> {
    Ok(value(this.client_of(call)?.address.map(|address| address.to_string())))
}

fn is_exempt(call: &Call, this: &PhpGuard) -> Result<Zval> {
    Ok(value(this.client_of(call)?.standing == Standing::Exempt))
}

fn matches(call: &Call, _: &PhpGuard) -> Result<Zval> {
    let (pattern, wanted) = (PathPattern::parse(call.string(0, b"")?)?, call.nullable_string(1)?);
    let server = Server::current()?;
    let [sent, script, target] = [c"REQUEST_METHOD", c"SCRIPT_NAME", c"REQUEST_URI"].map(|name| server.get(name));
    let is_method = match wanted {
        Some(wanted) => http::method_matches(wanted, sent.as_deref().unwrap_or_default())?,
        // On the command line there is a SCRIPT_NAME, but no method.
        None => sent.is_some(),
    };
    Ok(value(is_method && pattern.matches(script.as_deref(), target.as_deref())))
}

fn limit(call: &Call, this: &PhpGuard) -> Result<Zval> {
    let limiter = call.instance(0, &LIMITER)?.expect("the argument is required");
    let digits = &mut itoa::Buffer::new();
    let (key, cost) = (call.nullable_string_or_int(1, digits)?, input::cost(call.int(2, 1)?)?);
    if !is_web_request() {
        return Ok(unlimited());
    }

    let server = Server::current()?;
    if server.is_starting_worker() {
        let warning =
            "the guard was called while FrankenPHP started a worker, where it limits nothing. Use a middleware.";
        warn(PhpLimiter::of(limiter).map(|own| own.limiter.store()), Some(warning.to_owned()));
        return Ok(unlimited());
    }
    let client = this.client(&server);
    let accept = || server.get(c"HTTP_ACCEPT").unwrap_or_default();
    if client.standing != Standing::Limited {
        warn(PhpLimiter::of(limiter).map(|own| own.limiter.store()), client.warning());
        let is_banned = client.standing == Standing::Banned;
        return if is_banned { refuse(Problem::banned().response(&accept(), [])) } else { Ok(unlimited()) };
    }

    let address = client.key();
    let charged_key = key.unwrap_or(address.as_bytes());
    let this_call = LimitCall::current(&server, charged_key, cost);
    if let Some(decision) = this_call.earlier_decision() {
        return Ok(decision::to_php(decision, &Clock::default()));
    }

    // Through PHP, as the limiter may be one of the application's own.
    let answer = engine::call_method(limiter, "attempt", &[bytes(charged_key), count(cost)])?;
    let PhpDecision { decision, .. } =
        PhpDecision::of(&answer).ok_or_else(|| Error::misuse("$limiter must return a Decision that a limiter made"))?;
    if key.is_none() {
        warn(decision.store(), client.warning());
    }
    if !decision.is_allowed() || decision.would_deny() {
        // Never by the application's own key, which may be a secret.
        let label = ["address ", &address, if decision.is_allowed() { " (shadow)" } else { "" }].concat();
        engine::call_method(&answer, "report", &[value(label)])?;
    }
    if let Some(problem) = Problem::of(decision) {
        return refuse(problem.response(&accept(), http::headers(decision)));
    }
    this_call.remember(decision);
    Ok(answer)
}

fn unlimited() -> Zval {
    decision::to_php(Decision::unlimited(), &Clock::default())
}

/// The store's host keeps it to once a minute.
fn warn(store: Option<&Store>, warning: Option<String>) {
    if let Some((store, warning)) = store.zip(warning) {
        store.warn("guard", warning);
        log_notices(store);
    }
}

/// An error handler or an output handler may throw. If that got out, a `catch` would carry on with the denied request.
fn refuse(response: Response) -> Result<Zval> {
    engine::discard_exception(send_head(&response))?;
    engine::discard_exception(engine::print(&response.body))?;
    Err(engine::exit())
}

fn send_head(response: &Response) -> Result<()> {
    // If output has begun, PHP warns of it, and once is enough.
    if engine::status(response.status)? {
        for line in &response.headers {
            engine::header(line)?;
        }
    }
    Ok(())
}
