//! The suite that any adapter runs.

use std::io;

use approval_adapters::{
    agentmail::{Reply, StandIn},
    email::{self as smtp, Mailbox},
};
use approval_conformance::{FarSide, Fault};

struct Relay(Mailbox);

impl FarSide for Relay {
    fn effects(&self) -> io::Result<Vec<String>> {
        let text = |mail: smtp::Delivered| [mail.sender, mail.recipients.join(" "), mail.subject, mail.text].join("\n");
        Ok(self.0.messages().into_iter().map(text).collect())
    }

    /// SMTP has no error reply that leaves the outcome open.
    fn inject(&self, fault: Fault) -> bool {
        let fault = match fault {
            Fault::Refuse => Some(smtp::Fault::RefuseMessage),
            Fault::Cut => Some(smtp::Fault::DropAfterDot),
            _ => None,
        };
        self.0.set_fault(fault);
        fault.is_some()
    }
}

struct Api(StandIn);

impl FarSide for Api {
    fn effects(&self) -> io::Result<Vec<String>> {
        Ok(self.0.sent().iter().map(|mail| format!("{} {mail}", StandIn::INBOX)).collect())
    }

    fn inject(&self, fault: Fault) -> bool {
        let reply = match fault {
            Fault::Refuse => Reply::Json(403, approval_core::json!({"code": "message_rejected"})),
            Fault::Cut => Reply::Cut,
            Fault::ServerError => Reply::DoneBut(500),
            _ => return false,
        };
        for route in ["POST /messages/send", "POST /drafts/d1/send"] {
            self.0.script(route, vec![reply.clone(); 100]);
        }
        true
    }
}

mod email {
    approval_conformance::tests!({
        let mailbox = super::Mailbox::start()?;
        approval_conformance::Case::new(approval_adapters::Email::default(), crate::email::mail())
            .credentials(mailbox.credentials())
            .far_side(super::Relay(mailbox))
    });
}

mod agentmail {
    approval_conformance::tests!({
        let api = super::StandIn::start()?;
        let mail = crate::with(crate::email::mail(), approval_core::json!({"from": super::StandIn::INBOX}));
        approval_conformance::Case::new(approval_adapters::AgentMail::default(), mail)
            .credentials(api.credentials())
            .far_side(super::Api(api))
    });
}

mod agentmail_draft {
    approval_conformance::tests!({
        let api = crate::agentmail_draft::api_with_draft();
        approval_conformance::Case::new(approval_adapters::AgentMail::default(), crate::agentmail_draft::payload())
            .credentials(api.credentials())
            .far_side(super::Api(api))
    });
}

mod subprocess {
    use approval_adapters::Subprocess;

    approval_conformance::tests!({
        let folder = tempfile::tempdir()?;
        std::fs::write(folder.path().join("journal"), "")?;
        let payload = Subprocess::payload(&["sh", "-c", "echo \"$0\" >> journal", "approved words"], folder.path())?;
        let journal =
            move || Ok(std::fs::read_to_string(folder.path().join("journal"))?.lines().map(String::from).collect());
        approval_conformance::Case::new(Subprocess::new(std::env::vars_os()), payload)
            .content(["approved words"])
            .far_side(journal)
    });
}
