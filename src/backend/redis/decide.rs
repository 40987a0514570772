//! Runs decisions and refunds as scripts.

use super::script::{self, Invocation};
use super::{Budget, Route};
use crate::algorithm::Rule;
use crate::backend::{Action, Check, Receipt, Selection};
use crate::failure::Failure;
use crate::time::Micros;

impl Route<'_> {
    pub fn decide(
        &self,
        checks: &mut [Check],
        batch: Selection,
        action: Action,
        clock: Option<Micros>,
        budget: &mut Budget,
    ) -> Result<(), Failure> {
        let reply = self.send(&mut Invocation::decide(checks, batch, action, clock), budget);
        script::read_reply(reply.map_err(|fault| self.failure(fault))?, checks, batch, action)
            .inspect_err(|failure| self.notices.push_sparingly(self.signals, &failure.cause))
    }

    pub fn refund(&self, key: Vec<u8>, rule: &Rule, receipt: Receipt, budget: &mut Budget) -> Result<(), Failure> {
        self.send(&mut Invocation::refund(key, rule, receipt), budget).map(drop).map_err(|fault| self.failure(fault))
    }
}
