//! The gate's remedies, as commands.

use approval_core::{Action, ActionKey, Refusal, Remedy, log::StoreError, shell_word};

pub fn store_refusal(error: StoreError) -> Refusal {
    Refusal::of_store(error, advice)
}

pub fn advice(remedy: Remedy) -> String {
    let command =
        |verb: &str, key: &ActionKey, flags: &str| format!("`approval {verb} {}{flags}`", shell_word(key.as_str()));
    let request = |action: &Action, flags| {
        command(&format!("request {} --action", shell_word(action.task.as_str())), &action.key, flags)
    };
    match remedy {
        Remedy::WritePolicy => "put it back, or `approval init` writes one".into(),
        Remedy::Attest => {
            "a human can review it with `approval policy diff` and then run `approval policy attest`".into()
        }
        Remedy::Register => {
            "`approval queue` lists what is pending, and `approval register FILE` declares a task".into()
        }
        Remedy::DeclareHash => "add the hash from `approval payload hash FILE` to a task with a new id and key".into(),
        Remedy::ListPending => "`approval queue` lists what is pending".into(),
        Remedy::ListSamples => "`approval audit list` shows what was".into(),
        Remedy::PassToken => "pass the token that its grant printed with --token".into(),
        Remedy::PassPayload => "pass it with --payload FILE".into(),
        Remedy::UseOwnerKey => "run it with the vault's passphrase, or leave it to `approval serve`".into(),
        Remedy::RepairTail => "a human can set it aside with `approval log repair`".into(),
        Remedy::AcceptHead => {
            "put the full log back, or a human can accept this one with `approval log repair --accept-head`, and then \
             void the grants that it revives with --accept-copy"
                .into()
        }
        Remedy::AcceptCopy => {
            "use the original, or a human can make this a workspace of its own with `approval log repair --accept-copy`"
                .into()
        }
        Remedy::StoreCredential(adapter) => format!("a human can store it with `approval setup adapter {adapter}`"),
        Remedy::Request(action) => format!("ask with {}", request(action, "")),
        Remedy::AskHuman(action) => format!("ask one with {}", request(action, " --ask-human")),
        Remedy::Show(key) => format!("read it with {}", command("show", key, "")),
        Remedy::Wait(key) => format!("wait with {}", command("wait", key, "")),
        Remedy::Reject(key) => format!("a human can run {}", command("reject", key, "")),
        Remedy::Revoke(key) => format!("a human can run {}", command("revoke", key, "")),
        Remedy::Resolve(key) => {
            format!(
                "a human must find out and run {}",
                command("execution resolve", key, " --outcome completed|failed --note TEXT")
            )
        }
        Remedy::Reconcile(key) => {
            let flags = " --resolution executed|not-executed --note TEXT";
            format!("a human must find out and run {}", command("execution reconcile", key, flags))
        }
    }
}
