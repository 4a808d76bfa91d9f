//! Telling an agent what its approver changed.

use std::collections::BTreeSet;

use approval_core::{Differ, Digest, Value};

/// The member of an attachment that holds its bytes.
const FILE_CONTENT: &str = "content_base64";

/// Each member that changed as a diff, and then all that went out.
pub fn report(proposed: &Value, approved: &Value) -> String {
    if approved.is_null() {
        return "The approver edited it. What went out is no longer stored.\n".into();
    }
    let ([proposed, approved], differ) = ([proposed, approved].map(without_files), Differ::default());
    let mut text = String::from("The approver edited it. What changed:\n");
    if let (Value::Object(before), Value::Object(after)) = (&proposed, &approved) {
        let names: BTreeSet<_> = before.keys().chain(after.keys()).collect();
        for name in names.into_iter().filter(|&name| before.get(name) != after.get(name)) {
            let [old, new] = [before, after].map(|members| members.get(name).map(lines).unwrap_or_default());
            text += &format!("{}:\n{}", Value::from(name.as_str()), differ.lines(&old, &new));
        }
    } else {
        text += &differ.lines(&lines(&proposed), &lines(&approved));
    }
    format!("{text}This is what went out:\n{approved:#}\n")
}

fn lines(value: &Value) -> String {
    value.as_str().map_or_else(|| format!("{value:#}"), str::to_owned)
}

/// The hash stands in, so that a file which was replaced still shows as a change.
fn without_files(value: &Value) -> Value {
    let member = |(name, value): (&String, &Value)| match value {
        Value::String(file) if name == FILE_CONTENT => {
            let hash = Digest::of(file).to_string();
            (name.clone(), format!("({} characters, {hash:.8}; --json has them)", file.len()).into())
        }
        _ => (name.clone(), without_files(value)),
    };
    match value {
        Value::Object(members) => Value::Object(members.iter().map(member).collect()),
        Value::Array(list) => list.iter().map(without_files).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use approval_core::json;

    use super::*;

    #[test]
    fn the_changes_come_first_and_no_file_is_printed() {
        let mail = |body, file| json!({"attachments": [{"content_base64": file}], "body": body, "to": "a@x.org"});
        let text = report(&mail("Hi\nyou", "QUJD"), &mail("Hi\nall", "QUJD"));
        let changes = "The approver edited it. What changed:\n\"body\":\n Hi\n-you\n+all\nThis is what went out:\n";
        assert!(text.starts_with(changes) && text.contains("a@x.org") && !text.contains("QUJD"), "{text}");
        let text = report(&mail("Hi", "QUJD"), &mail("Hi", "WFla"));
        assert!(text.contains("changed:\n\"attachments\":\n") && !text.contains("WFla"), "{text}");
    }
}
