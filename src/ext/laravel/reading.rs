//! Reads the arrays in which the package describes a run of a limiter. The stubs have their shapes.

use std::rc::Rc;

use super::super::on_failure::ON_FAILURE;
use super::super::period::PERIOD;
use super::super::store::PhpStore;
use super::super::zend::fields::as_type;
use super::super::zend::{Fields, Native, Result, Zval};
use super::super::{calendar_limiter, settings};
use crate::algorithm::Calendar;
use crate::input;
use crate::laravel::key::Key;
use crate::laravel::limit::{self, Algorithm, Limit, Options};
use crate::laravel::{RouteOptions, Run, Settings};
use crate::limiter::{OnFailure, Store};
use crate::migrate::laravel::FormerStores;

pub fn run<'a>(store: &'a PhpStore, run: Fields<'a>, settings: Fields) -> Result<Run<'a>> {
    Ok(Run {
        store: &store.store,
        clock: store.clock.now()?,
        place: settings::place,
        scope: run.text("scope")?.unwrap_or_default(),
        hold_suffix: run.text("holdSuffix")?,
        address: run.string("address")?,
        by_ip: run.string("byIp")?,
        route: RouteOptions { cost: cost(run)?, algorithm: algorithm(run)?, is_shadow: run.is_on("isShadow")? },
        settings: Settings {
            algorithm: algorithm(settings)?.unwrap_or(Algorithm::SlidingWindow),
            on_failure: on_failure(settings)?.unwrap_or(OnFailure::Local),
            sends_headers: settings.is_on("sendsHeaders")?,
            replaces_throttle: settings.is_on("replacesThrottle")?,
        },
    })
}

pub fn limit(given: Fields) -> Result<Limit> {
    let weirs = given.record("options")?;
    Ok(Limit {
        key: match (given.text("login")?, given.string("key")?) {
            (Some(digest), _) => Key::Digest(digest.to_owned()),
            _ if given.is_on("isByIp")? => Key::Address,
            (_, text) => text.map_or(Key::Other, |text| Key::Text(text.to_vec())),
        },
        size: limit::size(given.int("size")?.unwrap_or(0)),
        window: limit::window(given.float("seconds")?.unwrap_or(0.0)),
        is_login: given.get("login").is_some(),
        has_after: given.is_on("hasAfter")?,
        rate_limiter_key: given.string("rateLimiterKey")?.map(<[u8]>::to_vec),
        is_weirs: weirs.0.is_some(),
        options: if weirs.0.is_some() { options(weirs)? } else { Options::default() },
    })
}

fn options(given: Fields) -> Result<Options> {
    let period = given.read("period", "a period", |period| PERIOD.backed_by(period.str()?))?;
    let calendar = |period| -> Result<Calendar> {
        let zone = calendar_limiter::zone(given.string("timezone")?.unwrap_or(b"UTC"))?;
        Ok(Calendar::new(period, zone, given.int("anchor")?)?)
    };
    Ok(Options {
        name: given.string("name")?.map(<[u8]>::to_vec),
        cost: cost(given)?,
        algorithm: algorithm(given)?,
        burst: given.int("burst")?,
        is_unaligned: given.is_on("isUnaligned")?,
        calendar: period.map(calendar).transpose()?,
        hold_seconds: given.float("holdSeconds")?,
        on_failure: on_failure(given)?,
        lockout_seconds: given.float("lockoutSeconds")?.unwrap_or(0.0),
        lease_seconds: given.float("leaseSeconds")?.unwrap_or(0.0),
        is_shadow: given.is_on("isShadow")?,
        hides_headers: given.is_on("hidesHeaders")?,
        has_constant_window: given.is_on("hasConstantWindow")?,
    })
}

/// Null stands for the present one.
pub fn former_stores(given: Fields, present: &Rc<Store>) -> Result<FormerStores> {
    let store = |store: &Zval| match store.is_null() {
        true => Ok(present.clone()),
        false => Ok(as_type("A former store", "a Store", store, PhpStore::of)?.store.clone()),
    };
    let stores = |name| given.record(name)?.each().map(store).collect::<Result<Vec<Rc<Store>>>>();
    Ok(FormerStores {
        latest: stores("latest")?,
        older: stores("older")?,
        of_earlier_releases: stores("ofEarlierReleases")?,
    })
}

fn cost(given: Fields) -> Result<Option<u64>> {
    Ok(given.int("cost")?.map(input::cost).transpose()?)
}

fn algorithm(given: Fields) -> Result<Option<Algorithm>> {
    given.read("algorithm", "an algorithm", |name| Algorithm::named(name.str()?))
}

fn on_failure(given: Fields) -> Result<Option<OnFailure>> {
    given.read("onFailure", "a policy", |name| ON_FAILURE.backed_by(name.str()?))
}
