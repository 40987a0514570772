//! `Weir\CombinedLimit`.

use std::cell::RefCell;
use std::rc::Rc;

use ext_php_rs::types::Zval;
use smallvec::SmallVec;

use super::call::{Call, Error, handler};
use super::decision::{self, DECISION};
use super::declare::{Class, Method, Parameter};
use super::limiter::{COST, KEY, LIMITER, TIMEOUT, wait_for};
use super::object::Value;
use crate::backend::Action;
use crate::input::{self, Invalid};
use crate::limiter::{self, Decision, Limiter, Part};

static COMBINED_LIMIT: Class = Class::named("Weir\\CombinedLimit");

pub struct OwnedPart {
    pub limiter: Rc<Limiter>,
    key: Vec<u8>,
    cost: u64,
}

impl OwnedPart {
    fn borrowed(&self) -> Part<'_> {
        Part { limiter: &self.limiter, key: &self.key, cost: self.cost }
    }
}

pub fn declare() {
    let limiter = Parameter::new(c"limiter", LIMITER.kind());
    let methods = [
        Method::new(c"add", &[limiter, KEY, COST], COMBINED_LIMIT.kind(), handler!(add)),
        Method::new(
            c"attempt",
            &[],
            DECISION.kind(),
            handler!(|call: &Call| decide(call, Action::Attempt).map(decision::to_php)),
        ),
        Method::new(
            c"peek",
            &[],
            DECISION.kind(),
            handler!(|call: &Call| decide(call, Action::Peek).map(decision::to_php)),
        ),
        Method::new(
            c"wait",
            &[TIMEOUT],
            DECISION.kind(),
            handler!(|call: &Call| wait_for(call, 0, |action| decide(call, action))),
        ),
    ];
    COMBINED_LIMIT.declare(&methods, None);
}

fn parts(call: &Call) -> &RefCell<Vec<OwnedPart>> {
    match call.this().value.get_or_init(|| Value::Combined(RefCell::default())) {
        Value::Combined(parts) => parts,
        _ => unreachable!("nothing else gives this class a value"),
    }
}

fn add(call: &Call) -> Result<Zval, Error> {
    let Some((owner, Value::Limiter(limiter))) = call.object(0, &LIMITER)? else {
        return Err(Invalid::new("$limiter", "must be one of Weir's own limiters").into());
    };
    let key = call.key(1, &mut itoa::Buffer::new())?.to_vec();
    let part = OwnedPart { limiter: limiter.clone(), key, cost: input::cost(call.int(2, 1)?)? };
    limiter::check_addition(parts(call).borrow().iter().map(OwnedPart::borrowed), part.borrowed())?;
    parts(call).borrow_mut().push(part);
    call.this().adopt_clock(owner.clock());
    Ok(call.this_again())
}

fn decide(call: &Call, action: Action) -> Result<Decision, Error> {
    let now = call.this().now()?;
    let parts = parts(call).borrow();
    if parts.is_empty() {
        return Err(limiter::part_count(0).into());
    }
    Ok(limiter::decide(&parts.iter().map(OwnedPart::borrowed).collect::<SmallVec<[_; 4]>>(), action, now)?)
}
