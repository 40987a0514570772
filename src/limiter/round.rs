//! One decision from start to end: what the host knows, then the backend, then the failure policy.
//!
//! Requests that cannot be decided in one step (across Cluster slots, past 32, or when some have failed) are charged
//! in turn, and given back if a later one denies. That may briefly deny too many, but never admits too many.

use smallvec::SmallVec;

use super::{OnFailure, Part, counts};
use crate::algorithm::Reading;
use crate::backend::{Action, Answer, Backend, Change, MOST_AT_ONCE, Request, Source};
use crate::failure::{Failure, Reach};
use crate::host::Host;
use crate::time::{self, Micros, SECOND};

struct Round<'a, 'r> {
    requests: &'a [Request<'r>],
    answers: &'a mut [Answer],
    action: Action,
    /// The first, for a policy that throws it.
    failure: Option<Failure>,
}

/// Fills in the answers, and says whether the call is allowed.
#[inline(always)]
pub fn run(
    host: &Host,
    parts: &[Part],
    requests: &[Request],
    answers: &mut [Answer],
    action: Action,
    clock: Option<Micros>,
) -> Result<bool, Failure> {
    let store = &parts[0].limiter.store;
    let policy_of = |index: usize| parts[index].limiter.on_failure;
    let outcome = store.with_backend(
        host,
        clock,
        false,
        #[inline(always)]
        |backend| decide(backend, requests, answers, action, policy_of, clock),
    );
    counts::count(host, parts, answers, action, outcome.as_ref().ok().copied());
    outcome
}

#[inline(always)]
pub fn decide(
    backend: &mut dyn Backend,
    requests: &[Request],
    answers: &mut [Answer],
    action: Action,
    policy_of: impl Fn(usize) -> OnFailure,
    clock: Option<Micros>,
) -> Result<bool, Failure> {
    let likely_denier = backend.recall(requests, action, answers);
    let mut round = Round { requests, answers, action, failure: None };
    round.ask_backend(backend, likely_denier);
    let thrown = round.failure.take().and_then(|failure| round.follow_policies(backend, &policy_of, failure, clock));

    let allowed = thrown.is_none() && !round.is_denied();
    if !allowed && action.admits() {
        round.take_back(backend);
    }
    thrown.map_or(Ok(allowed), Err)
}

impl Round<'_, '_> {
    #[inline(always)]
    fn ask_backend(&mut self, backend: &mut dyn Backend, likely_denier: usize) {
        let Self { requests, .. } = *self;
        let is_one_step = match &*self.answers {
            [only] => is_unanswered(only),
            answers => {
                requests.len() <= MOST_AT_ONCE
                    && answers.iter().all(is_unanswered)
                    && requests[1..].iter().all(|request| backend.group_of(request) == backend.group_of(&requests[0]))
            }
        };
        if is_one_step {
            if let Err(failure) = backend.decide(requests, self.action, self.answers) {
                self.answers.fill(Answer::default());
                self.recover(backend, (0..requests.len()).collect(), self.action, failure);
            }
        } else if self.answers.iter().any(is_unanswered) {
            self.ask_in_steps(backend, likely_denier);
        }
    }

    /// Starts with the likely denier, after which nothing is charged only to be given back.
    #[inline(never)]
    fn ask_in_steps(&mut self, backend: &mut dyn Backend, likely_denier: usize) {
        let unanswered = (0..self.requests.len()).filter(|&index| is_unanswered(&self.answers[index]));
        let mut grouped: Vec<_> = unanswered.map(|index| (backend.group_of(&self.requests[index]), index)).collect();
        grouped.sort_unstable();
        let mut steps: Vec<Vec<usize>> = grouped
            .chunk_by(|(one, _), (other, _)| one == other)
            .flat_map(|group| group.chunks(MOST_AT_ONCE))
            .map(|step| step.iter().map(|&(_, index)| index).collect())
            .collect();
        steps.sort_by_key(|step| (!step.contains(&likely_denier), step[0]));
        self.in_turn(&steps, |round, step, action| {
            let left = step.iter().copied().filter(|&index| !round.answers[index].is_degraded).collect();
            round.ask(backend, left, action);
        });
    }

    /// Runs the steps, and charges no more once one has denied.
    fn in_turn(&mut self, steps: &[Vec<usize>], mut run: impl FnMut(&mut Self, &[usize], Action)) {
        let may_lock_out =
            self.action == Action::Attempt && self.requests.iter().any(|request| request.limit.lockout > 0);
        // A charge that is about to be given back could get another call locked out, so look before charging.
        let passes =
            if may_lock_out && steps.len() > 1 { [Action::Refuse, self.action].to_vec() } else { vec![self.action] };
        let mut is_denied = self.is_denied();
        for action in passes {
            for step in steps {
                run(self, step, if is_denied { action.once_denied() } else { action });
                is_denied = is_denied || step.iter().any(|&index| self.denies(index));
            }
            if is_denied {
                break;
            }
        }
    }

    fn ask(&mut self, backend: &mut dyn Backend, step: Vec<usize>, action: Action) {
        if step.is_empty() {
            return;
        }
        let requests: SmallVec<[Request; 3]> = step.iter().map(|&index| self.requests[index]).collect();
        let mut answers: SmallVec<[Answer; 3]> = step.iter().map(|_| Answer::default()).collect();
        match backend.decide(&requests, action, &mut answers) {
            Ok(()) => step.into_iter().zip(answers).for_each(|(index, answer)| self.answers[index] = answer),
            Err(failure) => self.recover(backend, step, action, failure),
        }
    }

    /// Asks again for those requests of a step that its failure has not cost.
    #[cold]
    fn recover(&mut self, backend: &mut dyn Backend, mut step: Vec<usize>, mut action: Action, failure: Failure) {
        let lost = match failure.reach {
            Reach::Together if step.len() > 1 => {
                for index in step {
                    self.ask(backend, vec![index], action);
                    action = if self.denies(index) { action.once_denied() } else { action };
                }
                return;
            }
            Reach::One(position) => vec![step.remove(position)],
            _ => std::mem::take(&mut step),
        };
        lost.into_iter().for_each(|index| self.answers[index] = Answer { is_degraded: true, ..Answer::default() });
        self.failure.get_or_insert(failure);
        self.ask(backend, step, action);
    }

    /// Answers each failed request by its limiter's policy. Returns the failure if that is to throw it.
    #[cold]
    fn follow_policies(
        &mut self,
        backend: &mut dyn Backend,
        policy_of: &dyn Fn(usize) -> OnFailure,
        failure: Failure,
        clock: Option<Micros>,
    ) -> Option<Failure> {
        let (now, mut for_fallback) = (clock.unwrap_or_else(time::unix_now), Vec::new());
        for (index, request) in self.requests.iter().enumerate() {
            match policy_of(index) {
                _ if !self.answers[index].is_degraded => {}
                OnFailure::Throw if !request.limit.is_shadow => return Some(failure),
                // A charge is recorded whatever the policy says of admitting.
                _ if self.action.is_unconditional() => for_fallback.push(vec![index]),
                OnFailure::Local => for_fallback.push(vec![index]),
                policy => self.answers[index] = blind_answer(policy != OnFailure::Deny, now),
            }
        }
        self.in_turn(&for_fallback, |round, step, action| {
            let answer =
                backend.fall_back(&round.requests[step[0]], action).unwrap_or_else(|_| blind_answer(false, now));
            let fits = match policy_of(step[0]) {
                OnFailure::Local => answer.fits,
                policy => policy != OnFailure::Deny,
            };
            round.answers[step[0]] = Answer { fits, is_degraded: true, ..answer };
        });
        None
    }

    /// A refund that cannot be made leaves the charge standing, which errs on the side of the limit.
    #[inline(always)]
    fn take_back(&mut self, backend: &mut dyn Backend) {
        for (request, answer) in self.requests.iter().zip(&mut *self.answers).filter(|(_, answer)| answer.charged > 0) {
            let _ = backend.adjust(request, &mut answer.receipt(), Change::Refund(answer.charged));
            answer.uncharge(&request.rule);
        }
    }

    #[inline(always)]
    fn is_denied(&self) -> bool {
        self.denies(0) || (1..self.requests.len()).any(|index| self.denies(index))
    }

    #[inline(always)]
    fn denies(&self, index: usize) -> bool {
        !is_unanswered(&self.answers[index]) && self.requests[index].denies(&self.answers[index])
    }
}

#[inline(always)]
fn is_unanswered(answer: &Answer) -> bool {
    answer.source == Source::Unanswered
}

/// Reads as an unused key that, to deny the call, is locked out for a second.
fn blind_answer(fits: bool, now: Micros) -> Answer {
    let reading = Reading { now, locked_until: if fits { 0 } else { now + SECOND }, ..Reading::default() };
    Answer { source: Source::Policy, reading, fits, is_degraded: true, ..Answer::default() }
}
