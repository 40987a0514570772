//! The commands that find clients by their labels, and free them.

use std::collections::BTreeSet;

use super::super::store::{PhpStore, listed_to_php, reported_to_php, search_for};
use super::super::zend::value::{count, list};
use super::super::zend::{Call, Error, Result, Zval};
use super::{Console, failure, store_of, string_list, text};
use crate::backend::Denial;
use crate::host::{Reported, cut_label};
use crate::limiter::Listed;
use crate::{sealed, time};

const MOST_SUGGESTED: usize = 10;

/// The client whom `unblock` or `reset` frees, as the operator has named it.
struct Client<'a> {
    store: &'a PhpStore,
    label: Vec<u8>,
    /// Of one limit, as it is listed.
    name: Option<&'a [u8]>,
}

pub fn denied(call: &Call, this: &Console) -> Result<Zval> {
    let (store, search) = (store_of(call)?, text::typed(call.nullable_string(1)?.unwrap_or_default()));
    let (name, most) = (call.nullable_string(2)?, row_count(call, 3, 100)?);
    this.open(store)?;
    let entries = this.search(store, &search, name, most)?;
    this.show(store, &entries)?;
    if entries.len() == most {
        this.say(format!("These are the latest {most}. Search for a part of a label, or raise --count."))?;
    } else if entries.is_empty() {
        let is_narrowed = !search.is_empty() || name.is_some();
        this.say(if is_narrowed { "Nobody like that is listed." } else { "Nobody is listed." })?;
        this.suggest_prefixes(store)?;
    }
    Ok(Zval::null())
}

pub fn top(call: &Call, this: &Console) -> Result<Zval> {
    let (store, most) = (store_of(call)?, row_count(call, 1, 10)?);
    this.open(store)?;
    let opened = |reported: Reported| Reported { label: this.unsealed(&reported.label), ..reported };
    let top: Vec<_> = store.store.top(store.clock.now()?)?.into_iter().take(most).map(opened).collect();
    if top.is_empty() {
        this.say("This Unix user's workers on this host have denied nobody in the last few minutes.")?;
    } else {
        let row = |row: &Reported| [row.denied.to_string(), text::limit_name(&row.name), text::shown(&row.label)];
        this.say_all(text::table(["DENIALS", "LIMIT", "LABEL"], top.iter().map(row)))?;
    }
    this.note("top", list(top.iter().map(reported_to_php)));
    Ok(Zval::null())
}

pub fn unblock(call: &Call, this: &Console) -> Result<Zval> {
    let client = Client::of(call)?;
    let entries = this.find(&client)?;
    this.confirm("If other clients share one of these limits, it changes for them too. Lift their lock-outs?")?;
    let (store, mut changed) = (client.store, 0);
    for (label, name) in client.as_stored(&entries) {
        changed += store.store.unblock_label(label, name, store.clock.now()?)?;
    }
    this.conclude(&client, "Lock-outs lifted", changed)
}

pub fn reset(call: &Call, this: &Console) -> Result<Zval> {
    let client = Client::of(call)?;
    let entries = this.find(&client)?;
    this.confirm(if client.name.is_some() && entries.iter().any(Listed::is_quota) {
        "This is a quota, and all that was used of it in this period will be forgotten. Reset it?"
    } else {
        "If other clients share one of these limits, it changes for them too. Reset them?"
    })?;
    let (store, mut changed) = (client.store, 0);
    for (label, name) in client.as_stored(&entries) {
        changed += store.store.reset_label(label, name, store.clock.now()?)?;
    }
    this.conclude(&client, "Limits reset", changed)
}

impl<'a> Client<'a> {
    fn of(call: &'a Call) -> Result<Self> {
        Ok(Self { store: store_of(call)?, label: text::typed(call.string(1, b"")?), name: call.nullable_string(2)? })
    }

    /// One label as it is shown may be several in the store, if its name was sealed with several secrets.
    fn as_stored<'b>(&self, entries: &'b [Listed]) -> BTreeSet<(&'b [u8], Option<&'b [u8]>)> {
        entries.iter().map(|entry| (&entry.denial.label[..], self.name.map(|_| &entry.denial.name[..]))).collect()
    }
}

impl Console {
    fn search(&self, store: &PhpStore, search: &[u8], name: Option<&[u8]>, most: usize) -> Result<Vec<Listed>> {
        // A sealed name has lost its end, and a login's is in lower case.
        let in_lower_case = String::from_utf8_lossy(search).to_lowercase();
        let (finds, finds_sealed) = (search_for(search), search_for(sealed::cut(in_lower_case.as_bytes())));
        let is_sought = |denial: &Denial| {
            let opened = self.unsealed(&denial.label);
            has_name(denial, name) && (finds(&opened) || opened != denial.label && finds_sealed(&opened))
        };
        Ok(store.store.denied(is_sought, most, store.clock.now()?)?)
    }

    fn entries_of(&self, Client { store, label, name }: &Client) -> Result<Vec<Listed>> {
        let has_label = |denial: &Denial| denial.label == cut_label(label) || self.unsealed(&denial.label) == *label;
        Ok(store.store.denied(|denial| has_name(denial, *name) && has_label(denial), usize::MAX, store.clock.now()?)?)
    }

    /// Shows the client's entries, or else fails and shows those that may have been meant.
    fn find(&self, client: &Client) -> Result<Vec<Listed>> {
        self.open(client.store)?;
        let entries = self.entries_of(client)?;
        if !entries.is_empty() {
            return self.show(client.store, &entries).map(|()| entries);
        }
        self.show(client.store, &self.search(client.store, &client.label, None, MOST_SUGGESTED)?)?;
        self.suggest_prefixes(client.store)?;
        let what = if client.name.is_some() { "label and that limit" } else { "label" };
        Err(failure(format!("No entry has that {what}. Type it exactly as {}denied shows it.", self.program)))
    }

    /// Says what was done, and what still holds the client back.
    fn conclude(&self, client: &Client, done: &str, changed: usize) -> Result<Zval> {
        self.note("changed", count(changed as u64));
        self.say(format!("{done}: {changed}"))?;
        let left = self.entries_of(client)?;
        self.note_entries(&left);
        let Self { program, name_option, .. } = self;
        for entry in left.iter().filter(|entry| entry.must_wait()) {
            let name = text::limit_name(&entry.denial.name);
            self.say(if entry.is_quota() {
                format!(
                    "The quota {name} is used up, and stays so. {program}reset clears it with {name_option}='{name}'."
                )
            } else {
                format!(
                    "The limit {name} is still used up, and may lock the client out again. {program}reset frees it."
                )
            })?;
        }
        Ok(Zval::null())
    }

    fn show(&self, store: &PhpStore, entries: &[Listed]) -> Result<()> {
        self.note_entries(entries);
        let now = store.clock.now()?.unwrap_or_else(time::unix_now);
        let row = |entry: &Listed| {
            let Denial { label, name, denied_at, .. } = &entry.denial;
            let age = format!("{} ago", text::duration(now.saturating_sub(*denied_at)));
            [age, text::state(entry), text::limit_name(name), text::shown(&self.unsealed(label))]
        };
        if !entries.is_empty() {
            self.say_all(text::table(["DENIED", "NOW", "LIMIT", "LABEL"], entries.iter().map(row)))?;
        }
        Ok(())
    }

    fn note_entries(&self, entries: &[Listed]) {
        self.note(
            "denied",
            list(entries.iter().map(|entry| listed_to_php(entry, &self.unsealed(&entry.denial.label)))),
        );
    }

    /// A misspelt prefix looks like a site that has denied nobody.
    fn suggest_prefixes(&self, PhpStore { store, clock }: &PhpStore) -> Result<()> {
        if !store.denied(|_| true, 1, clock.now()?)?.is_empty() {
            return Ok(());
        }
        let mut others = store.listed_prefixes();
        others.retain(|prefix| prefix != store.describe().prefix);
        others.truncate(MOST_SUGGESTED);
        if !others.is_empty() {
            self.note("other_prefixes", string_list(&others));
            let shown: Vec<_> = others.iter().map(|prefix| text::visible(prefix)).collect();
            self.say(format!("This Redis lists clients under other prefixes: {}", shown.join("  ")))?;
        }
        Ok(())
    }

    fn unsealed(&self, label: &[u8]) -> Vec<u8> {
        self.secrets.iter().fold(label.to_vec(), |label, secret| sealed::unseal(&label, secret))
    }
}

fn has_name(denial: &Denial, name: Option<&[u8]>) -> bool {
    name.is_none_or(|name| name == text::limit_name(&denial.name).as_bytes())
}

fn row_count(call: &Call, index: usize, default: usize) -> Result<usize> {
    let Some(given) = call.nullable_string(index)? else { return Ok(default) };
    let number = str::from_utf8(given).ok().and_then(|digits| digits.trim().parse().ok());
    number.filter(|&number| number > 0).ok_or_else(|| Error::wrong_value("Give --count as a whole number above 0."))
}
