//! What the model is told of an action.

use approval_adapter_mcp::ToolCall;
use approval_core::{Code, Refusal, State, Value, json};
use approval_workspace::Progress;
use rmcp::model::CallToolResult;
use serde::Deserialize;

/// A text of this many base64 digits is a file, whatever its member is called.
const BASE64_RUN: usize = 1024;

pub struct Report {
    pub progress: Progress,
    /// Whether it is the call of a tool on an MCP server.
    pub is_served: bool,
}

impl Report {
    /// For the call that proposed it. A server's tool fails unless it ran, or a program would take this for its result.
    pub fn as_answer(&self) -> CallToolResult {
        let mut result = self.as_outcome();
        if self.is_served && self.progress.verdict().is_err() {
            result.is_error = Some(true);
        }
        result
    }

    /// In our own words, since only they hold the key for the next repeat.
    pub fn as_repeat(&self) -> CallToolResult {
        let mut result = self.as_status();
        result.is_error = Some(self.progress.verdict().is_err());
        result
    }

    /// Still pending is no error: nothing about the call needs correcting.
    pub fn as_outcome(&self) -> CallToolResult {
        if let Some(result) = self.progress.edited.is_none().then(|| self.servers_result()).flatten() {
            return result;
        }
        let mut result = self.as_status();
        result.is_error = Some(self.progress.verdict().is_err_and(|refusal| refusal.code != Code::Pending));
        result
    }

    /// Our own words first. Some hosts show only `structuredContent`, so they are in both.
    pub fn as_status(&self) -> CallToolResult {
        let mut report = self.json();
        let Some(served) = self.servers_result() else { return CallToolResult::structured(report) };
        report["detail"] = json!(served);
        leave_out_base64(&mut report["detail"], "");
        let mut result = CallToolResult::structured(report);
        result.content.extend(served.content.into_iter().filter(|block| block.as_text().is_none()));
        result
    }

    fn is_served_read(&self) -> bool {
        self.is_served && self.progress.class.is_read()
    }

    fn servers_result(&self) -> Option<CallToolResult> {
        self.is_served.then(|| CallToolResult::deserialize(&self.progress.detail).ok())?
    }

    fn json(&self) -> Value {
        let Self { progress, is_served } = self;
        let (mut report, mut verdict) = (json!(progress), progress.verdict());
        report["done"] = verdict.is_ok().into();
        report["next"] = self.next(&verdict).into();
        let is_revoked = verdict.as_ref().is_err_and(|refusal| refusal.code == Code::Rejected);
        if matches!(progress.state, State::Executed | State::Failed) && !is_revoked && !self.is_served_read() {
            report["repeat_key"] = progress.next_key().into();
        }
        if let Some(payload) = report.pointer_mut("/edited/payload") {
            if let Some(Ok(call)) = is_served.then(|| ToolCall::read(payload)) {
                *payload = call.params().into();
            }
            leave_out_base64(payload, "");
        }
        // The verdict would advise a key, for which a server's tool has no argument.
        if let Some(problem) = progress.problem.as_ref().filter(|_| *is_served && progress.state == State::Failed) {
            verdict = Err(problem.clone());
        }
        if let Err(refusal) = verdict {
            (report["code"], report["message"]) = (json!(refusal.code), refusal.message.into());
        }
        report
    }

    fn next(&self, verdict: &Result<(), Refusal>) -> &'static str {
        let Self { progress, is_served } = self;
        match verdict.as_ref().map_err(|refusal| refusal.code) {
            Ok(()) if progress.edited.is_some() => {
                "Done, but the approver changed it: edited.payload is what went out."
            }
            Ok(()) if *is_served && progress.detail.is_null() => "Done, but its result is no longer at hand.",
            Ok(()) if progress.class.is_read() => "Done.",
            Ok(()) => "Done. Calling again changes nothing.",
            Err(Code::Pending) => {
                "Not done yet. Tell the user, then call wait with this action_key, or withdraw if it is no longer wanted."
            }
            Err(Code::Rejected) => "Not done. Tell the user, and do not try another way.",
            Err(Code::ExecutionIndeterminate) => "It may have happened. Tell the user, and do not try it again.",
            Err(_) if progress.state == State::Failed && self.is_served_read() => "Not done. You may call it again.",
            Err(_) if progress.state == State::Failed && *is_served => {
                "Not done. To try the same arguments again, call Repeat with this repeat_key."
            }
            Err(_) if progress.state == State::Failed => "Not done. To try again, pass repeat_key as key.",
            Err(_) => "Not done. See message.",
        }
    }
}

pub fn refused(refusal: Refusal) -> CallToolResult {
    let mut report = json!(refusal);
    report["done"] = false.into();
    CallToolResult::structured_error(report)
}

/// A model cannot read a file's base64, and it would fill its context. `name` is that of the nearest member.
fn leave_out_base64(value: &mut Value, name: &str) {
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=-_".contains(&byte);
    match value {
        Value::Object(members) => members.iter_mut().for_each(|(name, member)| leave_out_base64(member, name)),
        Value::Array(items) => items.iter_mut().for_each(|item| leave_out_base64(item, name)),
        Value::String(text) if name.ends_with("base64") || text.len() >= BASE64_RUN && text.bytes().all(is_digit) => {
            *text = format!("({} characters of base64, left out here)", text.len());
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: u64 = 1234567890123456789;

    fn report(is_served: bool, state: &str, more: Value) -> Report {
        let mut progress = json!({
            "action_key": "k", "id": "1", "requester": "agent:a", "class": "a.b", "state": state, "seq": 1,
        });
        progress.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        Report { progress: serde_json::from_value(progress).unwrap(), is_served }
    }

    fn result() -> Value {
        let image = json!({"type": "image", "data": "A".repeat(BASE64_RUN), "mimeType": "image/png"});
        json!({"content": [{"type": "text", "text": "hi"}, image], "structuredContent": {"id": ID}})
    }

    #[test]
    fn a_server_s_result_is_passed_on_whole_and_nothing_else_passes_for_one() {
        assert_eq!(json!(report(true, "executed", json!({"detail": result()})).as_answer()), result());
        let of_adapter = json!(report(false, "executed", json!({"detail": result()})).as_answer());
        assert_eq!(of_adapter["structuredContent"]["done"], true);
        let pending = report(true, "requested", json!({}));
        assert_eq!([pending.as_answer().is_error, pending.as_outcome().is_error], [Some(true), Some(false)]);
        let lost = json!(report(true, "executed", json!({})).as_answer());
        assert!(lost["isError"] == false && lost.to_string().contains("no longer at hand"), "{lost}");
    }

    #[test]
    fn an_edit_is_told_before_the_result_with_its_integers_in_place() {
        let payload = json!({"tool": "t", "arguments": {"id": null}, "integers": {"/arguments/id": ID.to_string()}});
        let edited = json!({"detail": result(), "edited": {"action_key": "e", "payload": payload}});
        let told = json!(report(true, "executed", edited).as_answer());
        assert!(told["content"][0]["text"].as_str().unwrap().contains("the approver changed it"));
        assert_eq!(told["structuredContent"]["edited"]["payload"]["arguments"], json!({"id": ID}));
        assert_eq!(told["structuredContent"]["detail"]["structuredContent"], json!({"id": ID}));
        assert_eq!(told["content"][1], result()["content"][1]);
        assert_eq!(told.to_string().matches(&"A".repeat(BASE64_RUN)).count(), 1);
    }

    #[test]
    fn an_edit_does_not_hand_back_an_attachment() {
        let payload = json!({"body": "Shorter", "attachments": [{"filename": "a.pdf", "content_base64": "JVBERi0x"}]});
        let edited = json!({"edited": {"action_key": "e", "payload": payload}});
        let told = json!(report(false, "executed", edited).as_answer()).to_string();
        assert!(told.contains("Shorter") && told.contains("a.pdf") && !told.contains("JVBERi0x"), "{told}");
    }

    #[test]
    fn a_read_is_not_promised_to_stay_the_same() {
        let next = |class| report(false, "executed", json!({"class": class})).json()["next"].take();
        assert_eq!([next("read.orders"), next("a.b")], ["Done.", "Done. Calling again changes nothing."]);
    }
}
