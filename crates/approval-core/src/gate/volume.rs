//! The limits on how much a human is asked.

use std::time::Duration;

use approval_log::{Event, Topic, event};

use super::{Action, Txn};
use crate::{
    Actor, Class, Refusal,
    policy::{Limits, Policy},
    refusal::refuse,
};

const HOUR: Duration = Duration::from_secs(3600);

impl Txn<'_> {
    pub fn check_volume(&self, policy: &Policy, action: &Action, actor: &Actor) -> Result<(), Refusal> {
        let (class, entry) = (&action.class, policy.resolve(&action.class, None));
        let overall = Limits {
            max_pending: policy.budgets().filter_map(|(_, limits)| limits.max_pending).min(),
            ..Limits::default()
        };
        if let Some(cap) = policy.max_pending_per_agent()
            && self.count_pending(action, |other| other.agent == action.agent)? >= cap
        {
            refuse!(
                QueueFull,
                "max_pending_per_agent is {cap}, and that many requests of {} wait for a human; ask again once one is decided or withdrawn",
                action.agent
            );
        }
        self.check_asking(&entry.limits, class.as_str(), (action, actor), |class, _| entry.counts(class))?;
        self.check_asking(&overall, "all classes", (action, actor), |_, _| true)?;
        policy.rule_limits(Some(&action.matches)).into_iter().try_for_each(|(name, limits)| {
            self.check_asking(limits, &format!("the rule {name}"), (action, actor), |_, rules| {
                rules.iter().any(|rule| rule == name)
            })
        })
    }

    /// `counts` is given a request's class and rules.
    fn check_asking(
        &self,
        limits: &Limits,
        what: &str,
        (action, actor): (&Action, &Actor),
        counts: impl Fn(&Class, &[String]) -> bool,
    ) -> Result<(), Refusal> {
        if let Some(cap) = limits.max_pending
            && self.count_pending(action, |other| counts(&other.class, &other.rules))? >= cap
        {
            refuse!(
                QueueFull,
                "max_pending is {cap} for {what}, and that many requests wait for a human; ask again once one is decided or withdrawn"
            );
        }
        let Some(cap) = limits.requests_per_hour else { return Ok(()) };
        let mut count = 0;
        self.walk_back(&Topic::Requests(actor.clone()), |record| {
            let is_recent = record.ts() > self.now() - HOUR;
            // One that was made while the clock was far ahead would count until that time came.
            if let Event::Requested(event::Requested { class: Some(class), rules, asked_again: None, .. }) =
                record.event()
                && record.ts() <= self.now() + HOUR
            {
                count += u64::from(is_recent && counts(class, rules.as_deref().unwrap_or_default()));
            }
            is_recent
        })?;
        if count >= cap {
            refuse!(
                RateLimited,
                "requests_per_hour is {cap} for {what}, and {actor} has made that many; ask again later"
            );
        }
        Ok(())
    }
}
