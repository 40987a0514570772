//! `Weir\Guard`, which answers a flood before the application starts.

use ext_php_rs::types::ZendHashTable;

use super::clock::Clock;
use super::decision::{self, DECISION, PhpDecision};
use super::limiter::{COST, LIMITER, PhpLimiter};
use super::store::log_notices;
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
    header: String,
}

impl Native for PhpGuard {
    fn shape() -> &'static Shape<Self> {
        static SHAPE: Shape<PhpGuard> = Shape::new();
        &SHAPE
    }

    fn kept(&self) -> Option<&Zval> {
        None
    }

    fn after_call(&self) {}
}

/// `$_SERVER`, or an array like it.
#[derive(Clone, Copy)]
struct Server<'a>(Option<&'a ZendHashTable>);

impl<'a> Server<'a> {
    fn get(self, name: &str) -> Option<&'a [u8]> {
        Some(self.0?.get(name)?.dereference().zend_str()?.as_bytes())
    }
}

impl PhpGuard {
    fn client(&self, server: Server) -> Client {
        self.rules.client(server.get("REMOTE_ADDR").unwrap_or_default(), server.get(&self.header))
    }

    /// By the call's `$server`, or else by `$_SERVER`.
    fn client_of(&self, call: &Call) -> Result<Client> {
        Ok(match call.nullable_array(0)? {
            None => self.client(Server(engine::server_variables()?.array())),
            given => self.client(Server(given)),
        })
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
    let variables = engine::server_variables()?;
    let server = Server(variables.array());
    let sent = server.get("REQUEST_METHOD");
    let is_method = wanted.map_or(Ok(true), |wanted| http::method_matches(wanted, sent.unwrap_or_default()))?;
    // On the command line there is a SCRIPT_NAME, but no method.
    Ok(value(sent.is_some() && is_method && pattern.matches(server.get("SCRIPT_NAME"), server.get("REQUEST_URI"))))
}

fn limit(call: &Call, this: &PhpGuard) -> Result<Zval> {
    let limiter = call.instance(0, &LIMITER)?.expect("the argument is required");
    let digits = &mut itoa::Buffer::new();
    let (key, cost) = (call.nullable_string_or_int(1, digits)?, input::cost(call.int(2, 1)?)?);
    let unlimited = || Ok(decision::to_php(Decision::unlimited(), &Clock::default()));
    if !engine::is_web_request() {
        return unlimited();
    }

    let variables = engine::server_variables()?;
    let server = Server(variables.array());
    let (client, accept) = (this.client(server), server.get("HTTP_ACCEPT").unwrap_or_default());
    let warning = client.warning().filter(|_| key.is_none() || client.standing != Standing::Limited);
    if client.standing != Standing::Limited {
        warn(PhpLimiter::of(limiter).map(|own| own.limiter.store()), warning);
        return match client.standing {
            Standing::Banned => refuse(Problem::banned().response(accept, [])),
            _ => unlimited(),
        };
    }

    // Through PHP, as the limiter may be one of the application's own.
    let key = key.map_or_else(|| value(client.key()), bytes);
    let answer = engine::call_method(limiter, "attempt", &[key, count(cost)])?;
    let PhpDecision { decision, .. } =
        PhpDecision::of(&answer).ok_or_else(|| Error::misuse("$limiter must return a Decision that a limiter made"))?;
    warn(decision.store(), warning);
    if !decision.is_allowed() || decision.would_deny() {
        engine::call_method(&answer, "report", &[value(client.label())])?;
    }
    match Problem::of(decision) {
        Some(problem) => refuse(problem.response(accept, http::headers(decision))),
        None => Ok(answer),
    }
}

/// The store's host keeps it to once a minute.
fn warn(store: Option<&Store>, warning: Option<String>) {
    if let Some((store, warning)) = store.zip(warning) {
        store.warn("guard", warning);
        log_notices(store);
    }
}

fn refuse(response: Response) -> Result<Zval> {
    // If output has begun, PHP warns of it, and once is enough.
    if engine::status(response.status)? {
        for line in &response.headers {
            engine::header(line)?;
        }
    }
    engine::print(&response.body)?;
    Err(engine::exit())
}
