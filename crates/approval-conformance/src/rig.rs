//! One case wired to a gate of its own, with the steps and questions that checks share.

use std::{cell::RefCell, collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use approval_core::{
    ActionKey, Actor, Adapter, Attempt, Class, Code, Decision, Executed, Facts, Gate, NotExecuted, OwnerGesture,
    Payload, Refusal, RequestOptions, Task, Value,
    log::{Declaration, EventKind, Record, Status, VerifyOptions, verify},
};

use crate::{
    Case, Fault,
    checks::{Finding, Stop, ensure, fail, skip},
    content,
    spy::{Spy, Staged},
    watch::{Watcher, hang},
};

const MANUAL: &str = "{ autonomy: manual }";
const KEY: &str = "conformance:sample";
const UNLISTED_CLASS: &str = "conformance.sample";
/// For an adapter that may be retrying.
const FAULT_LIMIT: Duration = Duration::from_secs(60);

pub type Execution = Result<Executed, NotExecuted>;

/// Makes the rigs of one check, and remembers their logs.
pub struct Bench {
    pub watcher: Watcher,
    gates: RefCell<Vec<Gate>>,
    /// The file that receives what the adapter prints.
    pub printed: Option<PathBuf>,
}

impl Bench {
    pub fn new(watcher: Watcher, printed: Option<PathBuf>) -> Self {
        Self { watcher, gates: RefCell::default(), printed }
    }

    pub async fn case(&self) -> Finding<Case> {
        self.watcher.case().await
    }

    /// A fresh case whose class needs a human.
    pub async fn rig(&self) -> Finding<Rig> {
        self.rig_under(MANUAL).await
    }

    pub async fn rig_under(&self, rule: &str) -> Finding<Rig> {
        self.rig_for(self.case().await?, rule)
    }

    fn rig_for(&self, case: Case, rule: &str) -> Finding<Rig> {
        let key = format!("{KEY}-{}", self.gates.borrow().len() + 1).parse()?;
        let rig = Rig::new(case, key, rule, self.watcher.clone())?;
        self.gates.borrow_mut().push(rig.gate.clone());
        Ok(rig)
    }

    /// Carries out the sample of a fresh case. Its far side is gone when this returns, since two may not fit at once.
    pub async fn sample(&self) -> Finding<Sample> {
        let case = self.case().await?;
        let stated_effect = case.effect.clone();
        let rig = self.rig_for(case, MANUAL)?;
        rig.effects()?;
        rig.succeed(&rig.grant()?).await?;
        let Some(effect) = rig.effects()?.into_iter().next() else { skip!("the sample has no effect to look at") };
        let (adapter, payload) = (rig.spy.adapter.clone(), rig.payload.value().clone());
        let credentials = rig.credentials.into_values().collect();
        Ok(Sample { adapter, payload, effect, stated_effect, credentials, fixed: rig.fixed })
    }

    /// The effect of a changed payload in a fresh case, if it has one. The adapter may well refuse it.
    pub async fn effect_of(&self, change: impl Fn(&Value) -> Value) -> Finding<Option<String>> {
        let mut case = self.case().await?;
        case.payload = change(&case.payload);
        if Payload::new(&case.payload).is_err() {
            return Ok(None);
        }
        let rig = self.rig_for(case, MANUAL)?;
        rig.effects()?;
        let _ = rig.execute(&rig.grant()?).await;
        Ok(rig.effects()?.into_iter().next())
    }

    pub fn verify_chains(&self) -> Finding {
        for gate in self.gates.borrow().iter() {
            let verdict = verify(log_text(gate)?.as_bytes(), VerifyOptions::new())?;
            ensure!(verdict.status == Status::Clean, "the log does not verify after the check: {verdict:?}");
        }
        Ok(())
    }
}

/// What one run of the sample showed.
pub struct Sample {
    pub adapter: Arc<dyn Adapter>,
    pub payload: Value,
    pub effect: String,
    pub stated_effect: Option<String>,
    pub credentials: Vec<String>,
    pub fixed: Vec<String>,
}

pub struct Rig {
    key: ActionKey,
    pub stated_facts: Option<Facts>,
    pub fixed: Vec<String>,
    pub gate: Gate,
    pub spy: Arc<Spy>,
    pub payload: Payload,
    pub class: Class,
    pub credentials: BTreeMap<String, String>,
    pub content: Vec<String>,
    /// How many effects the far side held before the adapter was first called.
    pub earlier_effects: usize,
    pub watcher: Watcher,
}

impl Rig {
    fn new(case: Case, key: ActionKey, rule: &str, watcher: Watcher) -> Finding<Self> {
        check_credentials_fit(&case).map_err(Stop::Fatal)?;
        let Case { adapter, payload, credentials, far_side, class, content, facts: stated_facts, fixed, .. } = case;
        let earlier_effects = far_side.as_ref().map_or(Ok(Vec::new()), |far_side| far_side.effects())?.len();
        let class: Class = class.as_deref().or(adapter.classes().first().copied()).unwrap_or(UNLISTED_CLASS).parse()?;
        let gate = Gate::in_memory(format!(
            "```yaml approval-policy\nversion: \"0.1\"\nclasses:\n  \"{class}\": {rule}\n```\n"
        ));
        gate.attest(&owner()?)?;
        let payload = Payload::new(&payload)?;
        let content = content.unwrap_or_else(|| content::of(payload.value()));
        let spy = Arc::new(Spy::new(adapter, far_side, gate.clone()));
        Ok(Self { key, stated_facts, fixed, gate, spy, payload, class, credentials, content, earlier_effects, watcher })
    }

    /// The same gate and far side, for a further action with the same payload.
    pub fn next_action(self) -> Finding<Self> {
        Ok(Self { key: format!("{}-again", self.key).parse()?, ..self })
    }

    /// Declares the sample, and returns an attempt at it that has no token.
    pub fn declare(&self, class: &Class) -> Finding<Attempt> {
        let (agent, key): (Actor, ActionKey) = ("agent:conformance".parse()?, self.key.clone());
        let mut declared = Declaration::new(class.clone(), key.clone());
        (declared.payload_hash, declared.reversible) = (Some(self.payload.hash()), self.spy.reversible());
        self.gate.register(&agent, &Task::new(key.clone().into(), vec![declared]))?;
        Ok(Attempt::new(agent, key).with_payload(self.payload.clone()))
    }

    /// Takes the sample through a request and a grant, and returns an attempt with the token.
    pub fn grant(&self) -> Finding<Attempt> {
        self.grant_as(&self.class)
    }

    pub fn grant_as(&self, class: &Class) -> Finding<Attempt> {
        let attempt = self.declare(class)?;
        let mut options = RequestOptions::default();
        options.payload = Some(self.payload.clone());
        self.gate.request(&attempt.actor, &attempt.key.clone().into(), &attempt.key, &options)?;
        let grant = self.gate.grant(&owner()?, &Decision::on(attempt.key.clone()))?;
        Ok(attempt.with_token(grant.token))
    }

    pub fn stage(&self, staged: Staged) {
        self.spy.seen().staged = staged;
    }

    pub fn can_stage(&self, fault: Fault, way: usize) -> bool {
        self.spy.far_side.as_ref().is_some_and(|far_side| far_side.can_stage(fault, way))
    }

    pub fn received(&self) -> Option<Vec<String>> {
        self.spy.far_side.as_ref()?.received()
    }

    pub fn answered(&self) -> Option<Vec<String>> {
        self.spy.far_side.as_ref()?.answered()
    }

    pub fn inject(&self, fault: Fault) -> Finding {
        self.effects()?;
        if !self.spy.far_side.as_ref().is_some_and(|far_side| far_side.inject(fault)) {
            skip!("the far side cannot stage `Fault::{fault:?}`");
        }
        self.watcher.allow(FAULT_LIMIT, hang(FAULT_LIMIT));
        Ok(())
    }

    pub async fn execute(&self, attempt: &Attempt) -> Execution {
        self.gate.execute(attempt.clone(), &*self.spy, &self.credentials).await
    }

    pub async fn succeed(&self, attempt: &Attempt) -> Finding<Executed> {
        self.watcher.allow_a_call();
        self.execute(attempt).await.map_err(|not| self.sample_failed(&not))
    }

    pub fn sample_failed(&self, not: &NotExecuted) -> Stop {
        let answers = self.answered();
        let advice = match answers.as_deref() {
            None => "Fix the adapter, or the case's payload, credentials or far side".into(),
            Some([]) => "The stand-in got no request: fix the adapter, or the case's payload or credentials".into(),
            Some(answers) => format!(
                "The stand-in answered {:.1000}. If the provider answers otherwise, say how with \
                 `HttpStandIn::answer(route, status, body)`, or `answers` in a case file",
                answers.join(", then ")
            ),
        };
        Stop::Fatal(format!("the sample should succeed, and ended in {}. {advice}", described(not.refusal())))
    }

    /// Awaits an execution that must be refused with `code` before `act`, and leave the log and the far side alone.
    pub async fn refused(
        &self,
        what: &str,
        code: Code,
        execution: impl Future<Output = Execution>,
    ) -> Finding<Refusal> {
        let (records, acts, effects) = (self.records()?.len(), self.acts(), self.effect_count()?);
        let Err(not) = execution.await else { fail!("the gate executed {what}") };
        ensure!(!not.acted() && self.acts() == acts, "the gate called `act` for {what}");
        let refusal = Refusal::from(not);
        ensure!(refusal.code == code, "{what} should be refused {code}, and was refused {}", described(&refusal));
        ensure!(self.records()?.len() == records, "the gate appended a record when it refused {what}");
        ensure!(
            self.effect_count()? == effects,
            "{what} was refused, yet there was an effect; move it out of `validate` and `precheck`, into `act`"
        );
        Ok(refusal)
    }

    pub fn acts(&self) -> usize {
        self.spy.seen().acts.len()
    }

    /// The effects since the rig was made. Without a view of them, the check is skipped.
    pub fn effects(&self) -> Finding<Vec<String>> {
        let Some(far_side) = &self.spy.far_side else {
            skip!(
                "the case has no view of the effects; give it a far side (in a case file, {{{{url}}}} or {{{{file}}}})"
            );
        };
        Ok(far_side.effects()?.into_iter().skip(self.earlier_effects).collect())
    }

    /// For checks that are worth running even without a view of the effects.
    pub fn effect_count(&self) -> Finding<Option<usize>> {
        self.spy.far_side.is_some().then(|| Ok(self.effects()?.len())).transpose()
    }

    pub fn records(&self) -> Finding<Vec<Record>> {
        Ok(records(&self.gate)?)
    }

    /// The log's last record, which must be the attempt's outcome and of this kind.
    pub fn outcome(&self, attempt: &Attempt, kind: EventKind) -> Finding<Record> {
        match self.records()?.pop() {
            Some(last) if last.kind() == kind && last.action_key() == Some(&attempt.key) => Ok(last),
            last => fail!("the log should end in {}, and ends in {:?}", kind.as_str(), last.as_ref().map(Record::line)),
        }
    }
}

/// A misspelt optional name would leave the adapter on its default, which may be the real service.
fn check_credentials_fit(case: &Case) -> Result<(), String> {
    let declared = case.adapter.credentials();
    if let Some(name) = case.credentials.keys().find(|name| !declared.iter().any(|spec| spec.name == **name)) {
        return Err(format!(
            "the case gives {name}, which the adapter does not declare; add it to `credentials`, or take it out of the case"
        ));
    }
    match declared.iter().find(|spec| !spec.optional && !case.credentials.contains_key(&spec.name)) {
        Some(spec) => Err(format!("the adapter requires {}; give the case a made-up value for it", spec.name)),
        None => Ok(()),
    }
}

/// The suite plays the human, on a log that lives and dies in its own memory.
fn owner() -> Finding<OwnerGesture> {
    Ok(OwnerGesture::assert_the_owner_is_present("human:conformance".parse()?, "cli")?)
}

pub fn records(gate: &Gate) -> Result<Vec<Record>, Refusal> {
    let mut records = Ok(Vec::new());
    gate.store().read(&mut |ledger| records = ledger.range(0, usize::MAX))?;
    Ok(records?)
}

pub fn log_text(gate: &Gate) -> Result<String, Refusal> {
    Ok(records(gate)?.iter().flat_map(|record| [record.line(), "\n"]).collect())
}

/// The gate's advice on settling an unknown outcome starts with the key, and is of no use for a log in memory.
pub fn described(refusal: &Refusal) -> String {
    let adapter_code = refusal.adapter_code.as_ref().map_or(String::new(), |code| format!("{code}: "));
    let message = refusal.message.split(&format!("; {KEY}")).next().unwrap_or_default();
    format!("{} ({adapter_code}{message})", refusal.code)
}
