//! The suite that any adapter runs.

use std::{io, iter, time::Duration};

use approval_adapters::{
    AgentMail, Email,
    agentmail::{Reply, StandIn},
    email::{self as smtp, Mailbox},
};
use approval_conformance::{Case, FarSide, Fault, HttpStandIn, SetupError};
use approval_core::{Value, json};

/// Short enough for the suite to see a time-out.
const TIME_LIMIT: Duration = Duration::from_secs(2);

struct Relay(Mailbox);

impl Relay {
    fn staged(fault: Fault, way: usize) -> Option<smtp::Fault> {
        let refusals = [smtp::Fault::RefuseRecipient, smtp::Fault::DropAtRecipient, smtp::Fault::Answer("DATA", 554)];
        match fault {
            Fault::Refuse => Some(smtp::Fault::RefuseMessage),
            Fault::Cut => Some(smtp::Fault::DropAfterDot),
            Fault::Stall => Some(smtp::Fault::SilenceAfterDot),
            Fault::Garbled => Some(smtp::Fault::GarbleAfterDot),
            Fault::RateLimit => Some(smtp::Fault::Answer(".", 451)),
            Fault::Unreachable => Some(smtp::Fault::Answer("greeting", 421)),
            Fault::StatedRefusal => refusals.get(way).copied(),
            _ => None,
        }
    }
}

impl FarSide for Relay {
    fn effects(&self) -> io::Result<Vec<String>> {
        let text = |mail: smtp::Delivered| {
            let raw = String::from_utf8_lossy(&mail.raw).replace("\r\n ", " ").replace("\r\n\t", " ");
            let id = raw.lines().find_map(|line| line.strip_prefix("Message-ID:")).unwrap_or_default().trim();
            format!("from {}\nto {}\n{id}\n{}\n{}", mail.sender, mail.recipients.join(" "), mail.subject, mail.text)
        };
        Ok(self.0.messages().into_iter().map(text).collect())
    }

    fn inject(&self, fault: Fault) -> bool {
        self.stage(fault, 0);
        self.can_stage(fault, 0)
    }

    fn stage(&self, fault: Fault, way: usize) {
        self.0.set_fault(Self::staged(fault, way));
    }

    fn can_stage(&self, fault: Fault, way: usize) -> bool {
        Self::staged(fault, way).is_some()
    }
}

struct Api {
    api: StandIn,
    /// Where a redirect leads.
    elsewhere: HttpStandIn,
}

impl Api {
    fn staged(&self, fault: Fault, way: usize) -> Option<Reply> {
        let error = |status, code: &str| Reply::Json(status, json!({"code": code}));
        Some(match fault {
            Fault::Refuse => error(403, "message_rejected"),
            Fault::RateLimit => error(429, "rate_limited"),
            Fault::Cut => Reply::Cut,
            Fault::Stall => Reply::Silence,
            Fault::ServerError => Reply::DoneBut(500),
            Fault::Gateway => Reply::DoneBut(*[502, 503, 504].get(way)?),
            Fault::Garbled => Reply::DoneBut(200),
            Fault::SeeOther => Reply::DoneBut(303),
            Fault::Redirect => Reply::Header(307, format!("location: {}/conformance-redirected", self.elsewhere.url())),
            Fault::Unreachable => Reply::Usual,
            Fault::StatedRefusal => [error(400, "validation_error"), error(404, "not_found")].get(way)?.clone(),
            Fault::StatedDoubt => Reply::DoneBut(*[408, 409].get(way)?),
            _ => return None,
        })
    }
}

impl FarSide for Api {
    fn effects(&self) -> io::Result<Vec<String>> {
        Ok(self.api.sent().iter().map(|mail| json!({"inbox": StandIn::INBOX, "mail": mail}).to_string()).collect())
    }

    fn inject(&self, fault: Fault) -> bool {
        self.stage(fault, 0);
        self.can_stage(fault, 0)
    }

    fn stage(&self, fault: Fault, way: usize) {
        let Some(first) = self.staged(fault, way) else { return };
        // Three stalls in a row would outlast the suite's wait.
        let later = if fault == Fault::Stall { Reply::Cut } else { first.clone() };
        for route in ["POST /messages/send", "POST /drafts/d1/send"] {
            self.api.script(route, iter::once(first.clone()).chain(vec![later.clone(); 100]));
        }
        if fault == Fault::Unreachable {
            self.api.close();
        }
    }

    fn can_stage(&self, fault: Fault, way: usize) -> bool {
        self.staged(fault, way).is_some()
    }

    fn received(&self) -> Option<Vec<String>> {
        let text = |request: &approval_adapters::agentmail::Request| {
            let query: Vec<_> = request.query.iter().map(|(name, value)| format!("{name}={value}")).collect();
            let headers: String = request.headers.iter().map(|(name, value)| format!("{name}: {value}\n")).collect();
            format!("{}/?{}\n{headers}\n{}", request.route, query.join("&"), request.body)
        };
        Some(self.api.requests().iter().map(text).chain(self.elsewhere.received()?).collect())
    }

    fn answered(&self) -> Option<Vec<String>> {
        Some(self.api.answers().iter().map(Value::to_string).collect())
    }
}

fn waiving(case: Case, checks: &[&str], reason: &str) -> Case {
    checks.iter().fold(case, |case, &check| case.waive(check, reason))
}

fn email_case() -> Result<Case, SetupError> {
    let mailbox = Mailbox::start()?;
    let case = Case::new(Email::default().with_timeout(TIME_LIMIT), crate::email::mail())
        .credentials(mailbox.credentials())
        .far_side(Relay(mailbox))
        .effect("from me@example.org\nto you@example.org\n<{{any}}@example.org>\nDeposit: £1,200\nHello,\n.\nZoë\n")
        .waive("observe_is_read_only", "SMTP cannot list what was sent");
    let case = waiving(case, &["server_error", "gateway_error", "redirect"], "SMTP has no such reply");
    let need_a_secret = ["credential_scope", "no_secret_returned", "no_secret_printed"];
    Ok(waiving(case, &need_a_secret, "a login needs TLS, which this mailbox lacks; `email_tls` tests it"))
}

fn agentmail_case(api: StandIn, payload: Value, sent: Value) -> Result<Case, SetupError> {
    Ok(Case::new(AgentMail::default().with_timeout(TIME_LIMIT), payload)
        .credentials(api.credentials())
        .effect(json!({"inbox": StandIn::INBOX, "mail": sent}).to_string())
        .far_side(Api { api, elsewhere: HttpStandIn::start()? }))
}

mod email {
    approval_conformance::tests!(strict: super::email_case()?);
}

mod agentmail {
    use super::{StandIn, agentmail_case, json};

    approval_conformance::tests!(strict: {
        let mail = crate::with(crate::email::mail(), json!({"from": StandIn::INBOX}));
        let sent = json!({"to": ["you@example.org"], "subject": mail["subject"], "text": mail["body"]});
        agentmail_case(StandIn::start()?, mail, sent)?
    });
}

mod agentmail_draft {
    use crate::agentmail_draft::{api_with_draft, draft, payload};

    approval_conformance::tests!(strict: super::agentmail_case(api_with_draft(), payload(), draft(super::json!({})))?);
}

mod subprocess {
    use approval_adapters::Subprocess;

    approval_conformance::tests!(strict: {
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("journal"), "")?;
        let payload = Subprocess::payload(&["sh", "-c", "echo \"$0\" >> journal", "approved words"], folder.path())?;
        let journal =
            move || Ok(std::fs::read_to_string(folder.path().join("journal"))?.lines().map(String::from).collect());
        let case = approval_conformance::Case::new(Subprocess::new(std::env::vars_os()), payload)
            .content(["approved words"])
            .effect("approved words")
            .far_side(journal);
        let faults = [
            "far_side_refusal", "cut_connection", "server_error", "time_out", "rate_limit", "no_connection", "redirect",
            "gateway_error", "garbled_answer", "provider_failures",
        ];
        let others = [
            "provider_reference", "probe_is_read_only", "observe_is_read_only", "wrong_class", "missing_credential",
            "credential_scope", "no_secret_returned",
        ];
        let case = super::waiving(case, &faults, "a command has no provider");
        super::waiving(case, &others, "a command has no reference, probe, listing, class or credential of its own")
    });
}
