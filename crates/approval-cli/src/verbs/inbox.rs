//! `approval inbox`: reading and deciding at the terminal, and carrying out what is allowed.

use std::{collections::HashSet, thread, time::Duration};

use approval_channels::{
    card::{Card, Choice, Viewer},
    words::after_yes,
};
use approval_core::{Action, ActionKey, Code, Decision, Gate, Payload, Refusal, State, log::EventKind, visible};
use approval_workspace::{Executor, Unlocked, Workspace, io_refusal};
use clap::Args;
use console::Term;

use crate::{
    context::{Context, Owner, unlock},
    deliveries::{Deliveries, follow},
    input,
    process::block_on,
    prompt,
    reply::{Answer, Reply, say, screen},
};

/// Keys that come sooner after a request is drawn were meant for what was there before.
const READING_PAUSE: Duration = Duration::from_millis(700);
/// A burst of requests rings no more often than this.
const BELL_PAUSE: Duration = Duration::from_secs(1);

#[derive(Args)]
pub struct Inbox {
    /// Stay open, and ring and show new requests as they arrive
    #[arg(long)]
    watch: bool,
}

struct Session {
    workspace: Workspace,
    owner: Owner,
    /// The records that have had their turn, so that nothing skipped or stuck comes round again.
    seen: HashSet<u64>,

    /// Made when first needed, since it may take the passphrase.
    deliveries: Option<Deliveries>,
}

enum Next {
    Continue,
    Quit,
}

impl Inbox {
    pub fn run(self, context: &Context) -> Answer {
        prompt::require_terminal(
            context.global.json,
            "a script uses `approval queue`, `show` and `grant --payload-hash`",
        )?;
        let workspace = context.workspace()?;
        let owner = context.owner(&workspace)?;
        if self.watch {
            ring_for_requests(owner.gate.clone())?;
        }
        let mut session = Session { workspace, owner, seen: HashSet::new(), deliveries: None };
        let mut idle = false;
        loop {
            let gate = session.owner.gate.clone();
            gate.expire_lapsed()?;
            session.deliveries.iter_mut().for_each(Deliveries::report);
            let head = gate.standing()?.head.map_or(0, |head| head.seq);
            let open = gate.open_actions()?;
            let fresh = |action: &&Action| !session.seen.contains(&action.seq);
            let ready = open.iter().filter(fresh).find(|action| Unlocked::awaited_adapter(action).is_some());
            let pending: Vec<_> = open.iter().filter(fresh).filter(|action| action.state == State::Requested).collect();
            let Some(action) = ready.or(pending.first().copied()) else {
                if !self.watch {
                    return Ok(Reply::new(
                        if session.seen.is_empty() { "Nothing is pending." } else { "That was all." },
                        ().into(),
                    ));
                }
                if !std::mem::replace(&mut idle, true) {
                    say("Waiting for requests. Ctrl-C leaves.");
                }
                block_on(async {
                    // An outcome is in the log a moment before it can be reported.
                    let _ = tokio::time::timeout(Duration::from_secs(2), gate.store().changed(head)).await;
                    Ok(())
                })?;
                continue;
            };
            idle = false;
            session.seen.insert(action.seq);
            match if ready.is_some() { session.carry_out(action) } else { session.review(action, pending.len()) } {
                Ok(Next::Continue) => {}
                Ok(Next::Quit) => return Ok(Reply::printed()),
                Err(refusal) if matches!(refusal.code, Code::Declined | Code::Io) => return Err(refusal),
                Err(refusal) => say(&format!("Not done: {}", visible(&refusal.message))),
            }
        }
    }
}

/// From a thread of its own, since the inbox may be waiting for the answer to an earlier request.
fn ring_for_requests(gate: Gate) -> Result<(), Refusal> {
    let mut seen = gate.standing()?.head.map_or(0, |head| head.seq);
    thread::spawn(move || {
        loop {
            thread::sleep(BELL_PAUSE);
            let mut is_asked = false;
            while let Ok(page) = gate.records(seen, 1024)
                && let Some(last) = page.last()
            {
                let asked = page.iter().filter(|record| record.kind() == EventKind::Requested);
                let is_pending = |key| gate.action(key).is_ok_and(|action| action.state == State::Requested);
                is_asked = is_asked || asked.filter_map(|record| record.action_key()).any(is_pending);
                seen = last.seq();
            }
            if is_asked {
                let _ = Term::stderr().write_str("\x07");
            }
        }
    });
    Ok(())
}

impl Session {
    fn review(&mut self, action: &Action, waiting: usize) -> Result<Next, Refusal> {
        let card = self.owner.card(&self.workspace, &action.key)?;
        say(&format!("\n── {waiting} waiting ──\n{}", screen(&Term::stderr()).card(&card)));
        std::thread::sleep(READING_PAUSE);
        let asked = self.ask(&card);
        if matches!(asked, Ok(Next::Continue)) {
            self.see_through(&action.key)?;
        }
        asked.or_else(|refusal| {
            let now = self.owner.card(&self.workspace, &action.key)?;
            let too_late = now.status.too_late_for(Choice::Reject).filter(|_| refusal.code != Code::Declined);
            say(&too_late.ok_or(refusal)?);
            if let Some(edit) = &now.view.action.replaced_by {
                let edit = self.owner.card(&self.workspace, edit)?;
                say(&format!("\n── approved instead ──\n{}", screen(&Term::stderr()).card(&edit)));
            }
            Ok(Next::Continue)
        })
    }

    /// Carries out what the answer allowed, or follows it if a server was quicker.
    fn see_through(&mut self, key: &ActionKey) -> Result<(), Refusal> {
        let action = self.owner.gate.latest_successor(self.owner.gate.action(key)?)?;
        if Unlocked::awaited_adapter(&action).is_some() {
            self.seen.insert(action.seq);
            self.carry_out(&action)?;
        } else if action.has_started() && action.adapter.is_some() && !action.runs_on_agent_side() {
            follow(&self.owner.gate, &action.key)?;
        }
        Ok(())
    }

    /// Only the letters and words that the question names are answers: "yes" and "no" may be meant for another window.
    fn ask(&self, card: &Card) -> Result<Next, Refusal> {
        let (screen, decision) = (screen(&Term::stderr()), Decision::on_shown(&card.view));
        let Owner { gate, gesture, .. } = &self.owner;
        let keys = [
            (Choice::Approve, "[a]pprove, "),
            (Choice::AllowMore, "approve and allow [m]ore like this,\n"),
            (Choice::Reject, "[r]eject, "),
            (Choice::Edit, "[e]dit, "),
        ];
        let offered: String = keys.into_iter().filter_map(|(choice, key)| card.offers(choice).then_some(key)).collect();
        loop {
            match prompt::fresh_line(&format!("{offered}[d]etails, [s]kip, [q]uit?"))?.to_lowercase().as_str() {
                "a" | "approve" if card.offers(Choice::Approve) => match gate.grant(gesture, &decision)?.token {
                    Some(token) => say(&format!("Approved. Give its requester this token:\n{}", token.expose())),
                    None => say("Approved."),
                },
                "m" | "more" if card.offers(Choice::AllowMore) => {
                    if !super::allow::approve_with_more(&self.owner, card, &decision)? {
                        continue;
                    }
                }
                "r" | "reject" => {
                    gate.reject(gesture, &decision.with_note(prompt::line("A note for the agent (optional):")?))?;
                    say("Rejected.");
                }
                "e" | "edit" if card.offers(Choice::Edit) => match self.edit(card, &decision)? {
                    Some(edit) => say(&after_yes(gate, &edit, "Approved as edited.")),
                    None => {
                        say(&format!("\nThe edit is dropped. The original still waits:\n{}", screen.card(card)));
                        continue;
                    }
                },
                "d" | "details" => {
                    say(&screen.details(card));
                    continue;
                }
                "s" | "skip" => {}
                "q" | "quit" => return Ok(Next::Quit),
                _ => {
                    say("That is none of the choices, so nothing was decided.");
                    continue;
                }
            }
            return Ok(Next::Continue);
        }
    }

    /// `None` if the human drops the edit.
    fn edit(&self, card: &Card, decision: &Decision) -> Result<Option<Action>, Refusal> {
        let Owner { gate, gesture, .. } = &self.owner;
        let (Some(original), Some(name)) = (&card.view.payload, &card.view.action.adapter) else { return Ok(None) };
        let adapter = self.workspace.adapters.any(gate, name)?;
        let folder = tempfile::tempdir().map_err(io_refusal("write in", &std::env::temp_dir()))?;
        let file = folder.path().join("payload.json");
        std::fs::write(&file, format!("{:#}\n", original.value())).map_err(io_refusal("write", &file))?;
        let checked = |edited: Payload| match adapter.validate(edited.value()) {
            Ok(()) => card.view.check_edit(&edited).map(|()| edited),
            Err(failure) => Err(Refusal::new(Code::PayloadInvalid, failure.message)),
        };
        loop {
            super::editor::open(&self.workspace, &file)?;
            let edited = match input::payload(&file).and_then(checked) {
                Ok(edited) => edited,
                Err(refusal) if prompt::yes(&format!("{}\nEdit it again?", visible(&refusal.message)))? => continue,
                Err(_) => return Ok(None),
            };
            let mut decision = decision.clone();
            loop {
                // Shown from the bytes that were read, since the file may have changed after the editor saved it.
                let view = gate.view_edited(&decision.key, &*adapter, &edited)?;
                decision.request_hash = Decision::on_shown(&view).request_hash;
                let preview = Card::new(gate, card.status.clone(), view, Viewer::Reader)?;
                say(&format!("\n── as edited ──\n{}", screen(&Term::stderr()).card(&preview)));
                if !prompt::yes("Approve this in its place?")? {
                    return Ok(None);
                }
                match gate.grant_edited(gesture, &decision, &*adapter, &edited) {
                    Err(changed) if changed.code == Code::RequestChanged => {
                        say(&format!("Not done: {}", visible(&changed.message)))
                    }
                    granted => return granted.map(|grant| Some(grant.action)),
                }
            }
        }
    }

    fn carry_out(&mut self, action: &Action) -> Result<Next, Refusal> {
        let deliveries = match &mut self.deliveries {
            Some(deliveries) => deliveries,
            None => {
                let unlocked = self.owner.unlocked.clone().map_or_else(|| unlock(&self.workspace), Ok)?;
                self.deliveries.insert(Deliveries::new(Executor::new(unlocked, self.workspace.adapters.clone()))?)
            }
        };
        deliveries.begin(action)?;
        Ok(Next::Continue)
    }
}
