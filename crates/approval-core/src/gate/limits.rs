//! Budgets.

use std::time::Duration;

use approval_log::{Draft, Event, EventKind, Record, Topic, Usage, event};
use serde::Serialize;
use serde_json::json;

use super::{Action, Gate, State, Txn};
use crate::{
    Actor, Money, Refusal,
    policy::{Limits, Policy},
    refusal::refuse,
};

pub(super) const DAY: Duration = Duration::from_secs(24 * 3600);

/// How many of the latest refusals are searched for an equal one.
const REFUSALS_RECALLED: usize = 64;

/// Counts are written like amounts, so one type does for both.
const ONE: Money = Money::from_micros(1_000_000);

/// What one action would do to one budget. For `daily_actions` the three figures count actions.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct BudgetVerdict {
    /// The limit's key, such as `global.daily_usd`.
    pub limit: String,
    /// `class`, `rule`, `global` or `task`.
    pub scope: &'static str,
    /// `per-action`, `rolling-24h` or `task-total`.
    pub window: &'static str,
    /// What is already used.
    pub consumed: Money,
    /// What the action takes.
    pub requested: Money,
    /// What would be left after it.
    pub remaining: Money,
    /// Whether that is zero or more.
    pub pass: bool,
    /// In [`Gate::budgets`], the use by classes that have a narrower entry. This limit does not stop those, and is
    /// shown without them, but their use still leaves less room for the classes that it does stop.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub used_by_narrower: Option<Money>,
}

impl BudgetVerdict {
    fn new(
        limit: String,
        (scope, window): (&'static str, &'static str),
        [cap, consumed, requested]: [Money; 3],
    ) -> Self {
        let remaining = cap - consumed - requested;
        Self {
            limit,
            scope,
            window,
            consumed,
            requested,
            remaining,
            pass: remaining >= Money::ZERO,
            used_by_narrower: None,
        }
    }

    pub(super) fn shortfall(&self) -> String {
        let Self { limit, consumed, requested, remaining, .. } = self;
        format!(
            "{limit} is {}, of which {consumed} is used, and this needs {requested}",
            *consumed + *requested + *remaining
        )
    }
}

impl Gate {
    /// How much of each daily budget of the attested policy is in use.
    pub fn budgets(&self) -> Result<Vec<BudgetVerdict>, Refusal> {
        self.read(|txn| {
            let Some(policy) = &txn.last_attested else { return Ok(Vec::new()) };
            let usage = txn.usage_without(&txn.asked_again()?)?;
            let global = policy.budgets().flat_map(|(name, limits)| daily(name, "global", limits, usage.iter(), None));
            let mut verdicts: Vec<_> = global.collect();
            for (pattern, limits) in
                policy.class_limits().filter(|(pattern, limits)| is_daily(limits) && policy.governs_some_class(pattern))
            {
                let counted = usage.iter().filter(|used| pattern.matches(&used.class));
                let (governed, narrower): (Vec<_>, Vec<_>) =
                    counted.partition(|used| policy.resolve(&used.class, None).pattern.as_ref() == Some(pattern));
                let [governed, narrower] =
                    [governed, narrower].map(|part| daily(pattern.as_str(), "class", limits, part.into_iter(), None));
                verdicts.extend(governed.into_iter().zip(narrower).map(|(verdict, narrower)| BudgetVerdict {
                    used_by_narrower: Some(narrower.consumed).filter(|&used| used > Money::ZERO),
                    ..verdict
                }));
            }
            for (name, limits) in policy.rule_limits(None) {
                verdicts.extend(txn.rule_budgets(name, limits, None)?);
            }
            Ok(verdicts)
        })
    }
}

impl Txn<'_> {
    /// Records the refusal too, as the convention asks, unless it only repeats one.
    pub fn check_budgets(
        &mut self,
        policy: &Policy,
        action: &Action,
        actor: &Actor,
        stage: &str,
    ) -> Result<(), Refusal> {
        let verdicts = self.budget_verdicts(policy, action)?;
        let Some(shortfall) = verdicts.iter().find(|verdict| !verdict.pass).map(BudgetVerdict::shortfall) else {
            return Ok(());
        };
        let exceeded = event::BudgetExceeded::default()
            .class(action.class.clone())
            .est_cost_usd(action.cost)
            .stage(stage.to_owned())
            .verdicts(json!(verdicts));
        let declared_before = !self.ledger.find(&Topic::Task(action.task.clone()), u64::MAX, 1)?.is_empty();
        let draft = Draft::new(actor.clone(), exceeded).task(action.task.clone());
        self.record_refusal();
        if !self.has_recorded_refusal(action, declared_before, actor, stage)? {
            // A key that was never declared stays free for the same proposal later.
            self.append(if declared_before { action.about(draft) } else { draft })?;
        }
        refuse!(BudgetExceeded, "{shortfall}; a human can raise the limit, and daily use ages out after 24 hours")
    }

    /// Whether a budget of the policy in force refused the same step within the last day.
    fn has_recorded_refusal(
        &self,
        action: &Action,
        is_declared: bool,
        actor: &Actor,
        stage: &str,
    ) -> Result<bool, Refusal> {
        let attested_at = self.attestation.as_ref().map_or(0, Record::seq);
        let is_equal = |record: &Record| {
            let Event::BudgetExceeded(exceeded) = record.event() else { return false };
            (record.seq() > attested_at && record.ts() > self.now() - DAY)
                && (record.actor(), record.task(), record.action_key())
                    == (actor, Some(&action.task), is_declared.then_some(&action.key))
                && (exceeded.stage.as_deref(), exceeded.class.as_ref(), exceeded.est_cost_usd)
                    == (Some(stage), Some(&action.class), Some(action.cost))
        };
        // Most repeats are of the very last.
        for latest in [1, REFUSALS_RECALLED] {
            if self.ledger.find(&Topic::Kind(EventKind::BudgetExceeded), u64::MAX, latest)?.iter().any(is_equal) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// The budget that a granted action would break by starting. Grants that have not started stand in line behind it.
    pub fn budget_at_start(&self, policy: &Policy, action: &Action) -> Result<Option<BudgetVerdict>, Refusal> {
        if self.verdicts_without(policy, action, &[])?.iter().all(|verdict| verdict.pass) {
            return Ok(None);
        }
        let mut waiting = self.waiting()?.others;
        waiting.retain(|other| !other.has_started() && other.key != action.key);
        Ok(self.verdicts_without(policy, action, &waiting)?.into_iter().find(|verdict| !verdict.pass))
    }

    pub fn budget_verdicts(&self, policy: &Policy, action: &Action) -> Result<Vec<BudgetVerdict>, Refusal> {
        let verdicts = self.verdicts_without(policy, action, &[])?;
        if verdicts.iter().all(|verdict| verdict.pass) {
            return Ok(verdicts);
        }
        let mut others = self.asked_again()?;
        others.retain(|other| other.key != action.key);
        self.verdicts_without(policy, action, &others)
    }

    /// The log still charges any grant that the gate took back from these.
    fn asked_again(&self) -> Result<Vec<Action>, Refusal> {
        let is_asked_again = |action: &Action| action.asked().is_some_and(|asked| asked.asked_again.is_some());
        Ok(self
            .waiting()?
            .others
            .into_iter()
            .filter(|it| it.state == super::State::Requested && is_asked_again(it))
            .collect())
    }

    /// The last day's use, as if none of these had been granted.
    fn usage_without<'a>(&self, actions: impl IntoIterator<Item = &'a Action>) -> Result<Vec<Usage>, Refusal> {
        let mut usage = self.daily_usage()?;
        let records = actions.into_iter().filter(|action| !action.has_started()).flat_map(|action| &action.records);
        for charge in records.filter(|record| record.ts() > self.now() - DAY).filter_map(Record::charge) {
            deduct(&mut usage, &Usage::new(charge.class, charge.cost, 1));
        }
        Ok(usage)
    }

    /// As if neither `action` nor `others` had been granted yet.
    fn verdicts_without(
        &self,
        policy: &Policy,
        action: &Action,
        others: &[Action],
    ) -> Result<Vec<BudgetVerdict>, Refusal> {
        let rule = policy.resolve(&action.class, None);
        let per_action = |name: String, scope, limits: &Limits| {
            limits
                .per_action_usd
                .map(|cap| BudgetVerdict::new(name, (scope, "per-action"), [cap, Money::ZERO, action.cost]))
        };
        let mut verdicts = Vec::from_iter(per_action("per_action_usd".into(), "class", &rule.limits));
        for (name, limits) in policy.rule_limits(Some(&action.matches)) {
            verdicts.extend(per_action(format!("rules.{name}.per_action_usd"), "rule", limits));
            verdicts.extend(self.rule_budgets(name, limits, Some(action.cost))?);
        }
        if is_daily(&rule.limits) || policy.budgets().any(|(_, limits)| is_daily(limits)) {
            let usage = self.usage_without(others.iter().chain([action]))?;
            let of_rule = usage.iter().filter(|used| rule.counts(&used.class));
            verdicts.extend(daily("", "class", &rule.limits, of_rule, Some(action.cost)));
            for (name, limits) in policy.budgets() {
                verdicts.extend(daily(name, "global", limits, usage.iter(), Some(action.cost)));
            }
        }
        if let Some(cap) = action.task_budget.max_cost_usd {
            let siblings = self.task_actions(&action.task)?;
            // An edit runs as a task of its own, so its original stands for it here.
            let is_charged =
                |other: &Action| other.has_started() || other.state == State::Granted || other.replaced_by.is_some();
            let charged = siblings.iter().filter(|other| other.key != action.key && is_charged(other));
            let figures = [cap, charged.map(|other| other.cost).sum(), action.cost];
            verdicts.push(BudgetVerdict::new("budget.max_cost_usd".into(), ("task", "task-total"), figures));
        }
        Ok(verdicts)
    }

    /// A rule's daily limits count the starts that name it.
    fn rule_budgets(&self, name: &str, limits: &Limits, cost: Option<Money>) -> Result<Vec<BudgetVerdict>, Refusal> {
        let mut usage = Vec::new();
        if is_daily(limits) {
            let accepted_at = self.clock_accepted_at();
            self.walk_back(&Topic::RuleStarts(name.into()), |start| {
                let is_set_aside = start.seq() < accepted_at && start.ts() > self.now() + self.skew_tolerance();
                let is_recent = start.ts() > self.now() - DAY;
                usage.extend(
                    start.charge().filter(|_| is_recent && !is_set_aside).map(|it| Usage::new(it.class, it.cost, 1)),
                );
                is_recent
            })?;
        }
        Ok(daily(&format!("rules.{name}"), "rule", limits, usage.iter(), cost))
    }
}

fn is_daily(limits: &Limits) -> bool {
    limits.daily_usd.is_some() || limits.daily_actions.is_some()
}

pub(super) fn deduct(usage: &mut [Usage], part: &Usage) {
    if let Some(used) = usage.iter_mut().find(|used| used.class == part.class) {
        (used.cost, used.actions) =
            ((used.cost - part.cost).max(Money::ZERO), used.actions.saturating_sub(part.actions));
    }
}

/// `cost` is that of one more action, or `None` to see the budgets as they stand.
fn daily<'a>(
    name: &str,
    scope: &'static str,
    limits: &Limits,
    usage: impl Iterator<Item = &'a Usage>,
    cost: Option<Money>,
) -> Vec<BudgetVerdict> {
    let count = |actions: u64| Money::from_micros(i128::from(actions) * ONE.micros());
    let (spent, actions) =
        usage.fold((Money::ZERO, 0), |(spent, actions), used| (spent + used.cost, actions + used.actions));
    let dollars = limits.daily_usd.map(|cap| ("daily_usd", [cap, spent, cost.unwrap_or_default()]));
    let counted = limits.daily_actions.map(|cap| ("daily_actions", [cap, actions, cost.is_some().into()].map(count)));
    let named = |key: &str| if name.is_empty() { key.to_owned() } else { format!("{name}.{key}") };
    dollars
        .into_iter()
        .chain(counted)
        .map(|(key, figures)| BudgetVerdict::new(named(key), (scope, "rolling-24h"), figures))
        .collect()
}
