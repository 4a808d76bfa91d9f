//! What to do about a refusal. The gate says which remedy applies, and each surface says it in its own words.

use crate::{Action, ActionKey};

/// Puts a remedy into words for one surface's readers.
#[doc(hidden)]
pub type Adviser = fn(Remedy) -> String;

#[doc(hidden)]
#[derive(Debug, Clone, Copy)]
pub enum Remedy<'a> {
    WritePolicy,
    Attest,
    Register,
    DeclareHash,
    ListPending,
    ListSamples,
    PassToken,
    PassPayload,
    UseOwnerKey,
    RepairTail,
    AcceptHead,
    AcceptCopy,
    StoreCredential(&'a str),
    Request(&'a Action),
    AskHuman(&'a Action),
    Show(&'a ActionKey),
    Wait(&'a ActionKey),
    Reject(&'a ActionKey),
    Revoke(&'a ActionKey),
    Resolve(&'a ActionKey),
    Reconcile(&'a ActionKey),
}

pub(crate) fn for_embedders(remedy: Remedy) -> String {
    String::from(match remedy {
        Remedy::WritePolicy => "write one there",
        Remedy::Attest => "a human must review it and attest it (`Gate::attest`)",
        Remedy::Register => "propose it (`Gate::propose`) or declare it (`Gate::register`)",
        Remedy::DeclareHash => "declare `Payload::hash` in a task with a new id and key",
        Remedy::ListPending => "`Gate::pending` lists what is pending",
        Remedy::ListSamples => "`Gate::samples` lists what was",
        Remedy::PassToken => "pass its grant's token (`Attempt::with_token`)",
        Remedy::PassPayload => "pass it (`Attempt::with_payload`)",
        Remedy::UseOwnerKey => "use a gate that has that key (`Gate::with_owner_key`)",
        Remedy::RepairTail => "a human can set it aside (`FileStore::repair`)",
        Remedy::AcceptHead => "put the full log back, or a human can accept this one (`FileStore::repair`)",
        Remedy::AcceptCopy => "use the original",
        Remedy::StoreCredential(_) => "give it a `CredentialSource` that has one",
        Remedy::Request(_) => "ask for it (`Gate::request`)",
        Remedy::AskHuman(_) => "ask one (`Gate::request` with `ask_human`)",
        Remedy::Show(_) => "read it (`Gate::view`)",
        Remedy::Wait(_) => "wait for the decision (`Gate::wait`)",
        Remedy::Reject(_) => "a human can reject it (`Gate::reject`)",
        Remedy::Revoke(_) => "a human can revoke it (`Gate::revoke`)",
        Remedy::Resolve(_) => "a human must find out and say so (`Gate::resolve`)",
        Remedy::Reconcile(_) => "a human must find out and say so (`Gate::reconcile`)",
    })
}
