//! The denial cache: repeats Redis's denial for a short while, if the host can tell that it still holds.

use super::known::Known;
use super::record::{DENIAL_WORD, Denial, Record};
use super::usage::Usage;
use super::{Cached, RECORD_PAGE};
use crate::algorithm::sliding_log::{LogSummary, Sketch};
use crate::backend::{Action, Answer, Request, Source};
use crate::time::Micros;

/// From this many recent denials on, a key is flooded, and a log's wait for another cost may be estimated.
const FLOOD: u8 = 8;

impl Cached<'_> {
    /// The first request whose key's last reply was a denial, if denials are repeated at all.
    #[inline]
    pub(super) fn last_denied(&self, requests: &[Request], action: Action) -> Option<usize> {
        if self.denial_life == 0 || self.context.clock.is_some() || !matches!(action, Action::Admit | Action::Attempt) {
            return None;
        }
        requests.iter().position(|request| self.shard(request.id).read_unlocked(RECORD_PAGE, DENIAL_WORD) > Some(0))
    }

    /// Fills in every answer if Redis would still deny the call.
    #[inline(never)]
    pub(super) fn repeat_denial(&self, requests: &[Request], action: Action, answers: &mut [Answer]) -> bool {
        let mut is_denied = false;
        let are_all_known = requests.iter().zip(answers.iter_mut()).all(|(request, answer)| {
            let Ok(known) = &self.open(request.id, &request.rule) else { return false };
            let Some(repeated) = known.repeat(request, action, self.denial_life) else { return false };
            (*answer, is_denied) = (repeated, is_denied || request.denies(&repeated));
            true
        });
        if !(are_all_known && is_denied) {
            answers.fill(Answer::default());
        }
        are_all_known && is_denied
    }
}

impl Record {
    /// Notes whether the reply that it has just taken in is a denial. A pause between replies ends a flood.
    #[inline(always)]
    pub fn note_verdict(&mut self, request: &Request, answer: &Answer, is_close_to_last: bool) {
        let recent = if is_close_to_last { self.recent_denials } else { 0 };
        self.recent_denials = if answer.fits { recent.saturating_sub(1) } else { (recent + 1).min(2 * FLOOD) };
        if !answer.fits && !request.rule.holds_slots() {
            let fits_at = LogSummary::from(answer.reading.state).fits_at;
            self.denial = Some(Denial { room: request.room(Action::Admit), fits_at });
        }
    }
}

impl Known<'_> {
    /// Redis's answer to this request, if the last reply is recent and tells it.
    #[inline]
    fn repeat(&self, request: &Request, action: Action, life: Micros) -> Option<Answer> {
        let record = &self.record;
        let is_recent = record.heard_at > 0 && (record.heard_at..record.heard_at + life).contains(&record.now);
        if !is_recent || self.debts.is_some() || request.rule.holds_slots() {
            return None;
        }
        let mut answer = request.judge(Source::Recalled, self.reading(request, action), action);
        if answer.fits {
            return Some(answer);
        }
        let denial = record.denial?;
        if let Usage::Log(sketch) = &record.usage {
            let summary = LogSummary::from(answer.reading.state);
            let fits_at = self.log_fits_at(sketch, summary, denial, request.room(Action::Admit))?;
            answer.reading.state = LogSummary { fits_at, ..summary }.into();
        }
        (!request.locks_out(&answer.reading, action)).then_some(answer)
    }

    /// When the log will have this room. None if it may have it already, or if the time would be an estimate and the
    /// key is not flooded.
    #[inline]
    fn log_fits_at(&self, sketch: &Sketch, estimate: LogSummary, denial: Denial, room: Option<u64>) -> Option<Micros> {
        let record = &self.record;
        let is_as_large = room <= denial.room && record.now < denial.fits_at;
        let is_sure = room.is_none() || record.is_locked() || is_as_large || sketch.is_exact_at(record.now);
        if room == denial.room {
            return is_sure.then_some(denial.fits_at);
        }
        // The sketch's time and that of a larger cost are both late enough, so the earlier is the better.
        let is_smaller = denial.room.is_some() && room > denial.room;
        let fits_at = if is_smaller { estimate.fits_at.min(denial.fits_at) } else { estimate.fits_at };
        (is_sure && record.recent_denials >= FLOOD).then_some(fits_at)
    }
}
