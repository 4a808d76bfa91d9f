//! The part of a `tools/call` that a grant covers, as a payload holds it.

use std::{collections::BTreeMap, io};

use approval_core::{Payload, Reading, Value};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, ser::Formatter};

/// The parameters of a call besides `name`, `arguments` and `_meta`.
const EXTRA_PARAMS: [&str; 3] = ["task", "inputResponses", "requestState"];
const PROTOCOL_META: &str = "io.modelcontextprotocol/";
const CODEX_TURN: &str = "x-codex-turn-metadata";
/// Keys of `_meta` that only say which call, turn or trace this is. With them bound, no repeat would find its grant.
const CORRELATION_META: [&str; 13] = [
    "progressToken",
    "traceparent",
    "tracestate",
    "baggage",
    "sentry-trace",
    "claudecode/toolUseId",
    "vscode.conversationId",
    "vscode.requestId",
    "agent-session-id",
    "agent-tool-call-request-id",
    "callId",
    "itemId",
    CODEX_TURN,
];
/// From any other host, names this plain may well choose what a tool acts on.
const CODEX_META: [&str; 3] = ["threadId", "sessionId", "windowId"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ToolCall {
    pub tool: String,
    /// With null in the place of each of `integers`, so that no rule takes one for a text or a rounded number.
    pub arguments: Map<String, Value>,
    /// The call's other parameters that can change what it does, such as answers to the server's questions.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub extra: Map<String, Value>,
    /// The bound keys of `_meta`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    pub meta: Map<String, Value>,
    /// The digits of each 64-bit integer that canonical JSON cannot hold, by its JSON pointer in this payload.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub integers: BTreeMap<String, String>,
}

impl ToolCall {
    /// Splits a client's parameters into the call and the keys of `_meta` that are not bound.
    pub fn from_params(params: Value) -> Result<(Self, Map<String, Value>), String> {
        let Value::Object(mut params) = params else { return Err("params must be an object".into()) };
        let Some(Value::String(tool)) = params.remove("name") else { return Err("name must be a tool's name".into()) };
        params.retain(|_, value| !value.is_null());
        let mut object = |name: &str| match params.remove(name) {
            Some(Value::Object(members)) => Ok(members),
            None => Ok(Map::new()),
            Some(_) => Err(format!("{name} must be an object")),
        };
        let (arguments, meta) = (object("arguments")?, object("_meta")?);
        let is_codex = meta.contains_key(CODEX_TURN);
        let (unbound, meta) =
            meta.into_iter().partition(|(key, _)| is_unbound(key) || is_codex && CODEX_META.contains(&key.as_str()));
        let call = Self { tool, arguments, extra: params, meta, integers: BTreeMap::new() };
        call.check_names()?;
        Ok((call.with_integers_apart()?, unbound))
    }

    /// Reads a payload, which an agent may have written and an approver may have edited.
    pub fn read(payload: &Value) -> Result<Self, String> {
        let call = Self::read_with_any_names(payload)?;
        call.check_names().map(|()| call)
    }

    /// For a call that the agent's own side sends, where the names of its tool and parameters are its own affair.
    pub fn read_with_any_names(payload: &Value) -> Result<Self, String> {
        if !payload.is_object() {
            return Err("the payload is not a JSON object".into());
        }
        let call = Self::deserialize(payload).map_err(|error| error.to_string())?;
        // One spelling for each call, so that no entry is ignored and no small number hides from a rule.
        if !call.integers.is_empty() && call.exact().with_integers_apart()? != call {
            return Err("each entry of `integers` gives the digits of a 64-bit integer that a double would round, \
                        and its place holds null; write any other value in its place, and remove the entry"
                .into());
        }
        Ok(call)
    }

    /// The parameters as they go to the server. Write them with [`to_wire`].
    pub fn params(&self) -> Map<String, Value> {
        let Self { tool, arguments, extra: mut params, meta, .. } = self.exact();
        params.extend([("name".into(), tool.into()), ("arguments".into(), arguments.into())]);
        params.extend((!meta.is_empty()).then(|| ("_meta".into(), meta.into())));
        params
    }

    /// The arguments as the server gets them.
    pub fn exact_arguments(&self) -> Value {
        self.exact().arguments.into()
    }

    /// Adds all that the server gets but the tool's name.
    pub fn show(&self, mut reading: Reading) -> Reading {
        let Self { arguments, extra, meta, .. } = self.exact();
        for (name, value) in extra {
            reading = reading.field("Also sends", format!("{name}: {value}"));
        }
        if !meta.is_empty() {
            reading = reading.field("Also sends", format!("_meta: {}", Value::from(meta)));
        }
        reading.data(&arguments.into())
    }

    fn check_names(&self) -> Result<(), String> {
        if !(1..=256).contains(&self.tool.len()) || self.tool.contains(char::is_control) {
            return Err("name must be a tool's name, of 1 to 256 bytes without control characters".into());
        }
        if let Some(name) = self.extra.keys().find(|name| !EXTRA_PARAMS.contains(&name.as_str())) {
            return Err(format!("a call has no parameter \"{name:.60}\"; a tool's own go in arguments"));
        }
        let unbound = self.meta.keys().find(|key| is_unbound(key));
        unbound.map_or(Ok(()), |key| Err(format!("\"{key:.60}\" belongs to a connection; leave it out of meta")))
    }

    fn parts(&mut self) -> [(&'static str, &mut Map<String, Value>); 3] {
        [("/arguments", &mut self.arguments), ("/extra", &mut self.extra), ("/meta", &mut self.meta)]
    }

    /// With each of `integers` in its place.
    fn exact(&self) -> Self {
        let mut call = self.clone();
        let integers = std::mem::take(&mut call.integers);
        for (root, part) in call.parts() {
            let mut whole = Value::Object(std::mem::take(part));
            for (pointer, digits) in &integers {
                let place = pointer.strip_prefix(root).filter(|rest| !rest.is_empty());
                if let Some(place) = place.and_then(|place| whole.pointer_mut(place)) {
                    *place = digits.parse().ok().and_then(Number::from_i128).into();
                }
            }
            if let Value::Object(members) = whole {
                *part = members;
            }
        }
        call
    }

    fn with_integers_apart(mut self) -> Result<Self, String> {
        let mut apart = Apart { integers: BTreeMap::new(), pointer: String::new(), room: Payload::MAX_BYTES };
        for (root, part) in self.parts() {
            apart.pointer = root.into();
            apart.members(part).ok_or("the call is over the limit of 16 MiB; send less")?;
        }
        Ok(Self { integers: apart.integers, ..self })
    }
}

fn is_unbound(key: &str) -> bool {
    key.starts_with(PROTOCOL_META) || CORRELATION_META.contains(&key)
}

/// Takes the integers out of a call.
struct Apart {
    integers: BTreeMap<String, String>,
    pointer: String,
    /// For the pointers, in which one long name can be repeated any number of times.
    room: usize,
}

impl Apart {
    fn members(&mut self, members: &mut Map<String, Value>) -> Option<()> {
        members.iter_mut().try_for_each(|(name, value)| self.step(&name.replace('~', "~0").replace('/', "~1"), value))
    }

    fn step(&mut self, step: &str, value: &mut Value) -> Option<()> {
        let parent = self.pointer.len();
        self.pointer.extend(["/", step]);
        match value {
            Value::Object(members) => self.members(members)?,
            Value::Array(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, item)| self.step(&index.to_string(), item))?;
            }
            Value::Number(_) if approval_jcs::write(value, &mut Vec::new()).is_err() => {
                self.room = self.room.checked_sub(self.pointer.len())?;
                self.integers.insert(self.pointer.clone(), value.take().to_string());
            }
            _ => {}
        }
        self.pointer.truncate(parent);
        Some(())
    }
}

/// A message as JSON text, with 64-bit integers whole and every other number spelt as the payload spells it.
pub fn to_wire(message: &Value) -> io::Result<Vec<u8>> {
    struct CanonicalDoubles;
    impl Formatter for CanonicalDoubles {
        fn write_f64<W: ?Sized + io::Write>(&mut self, writer: &mut W, double: f64) -> io::Result<()> {
            writer.write_all(&approval_jcs::to_vec(&double.into()).map_err(io::Error::other)?)
        }
    }
    let mut text = Vec::new();
    message.serialize(&mut serde_json::Serializer::with_formatter(&mut text, CanonicalDoubles))?;
    Ok(text)
}

#[cfg(test)]
mod tests {
    use approval_core::{
        json,
        policy::{Policy, Subject},
    };

    use super::*;

    const ID: u64 = 1234567890123456789;

    fn payload(params: Value) -> Value {
        Payload::new(&json!(ToolCall::from_params(params).unwrap().0)).unwrap().value().clone()
    }

    #[test]
    fn a_64_bit_integer_arrives_whole_and_is_no_text() {
        let arguments = json!({"id": ID, "text": ID.to_string(), "a/~": [null, {"": i64::MIN}], "big": 1e20});
        let params = json!({"name": "t", "arguments": arguments, "_meta": {"tenant": u64::MAX}, "task": {"ttl": ID}});
        let call = ToolCall::read(&payload(params.clone())).unwrap();
        assert_eq!((Value::from(call.params()), call.exact_arguments()), (params, arguments));
        let sent = String::from_utf8(to_wire(&call.params().into()).unwrap()).unwrap();
        assert!(sent.contains(r#""big":100000000000000000000,"id":1234567890123456789,"#), "{sent}");

        let reading = call.show(Reading::new(""));
        assert!(reading.bodies[0].text.contains(&format!("\"id\": {ID},\n  \"text\": \"{ID}\"")), "{reading:?}");
        assert_eq!(reading.fields[1].value, r#"_meta: {"tenant":18446744073709551615}"#);
    }

    #[test]
    fn a_call_without_metadata_or_such_integers_has_no_member_for_them() {
        let arguments = json!({"id": 1234567890123456800_u64});
        let params = json!({"name": "t", "arguments": arguments, "_meta": {"progressToken": 1}});
        assert_eq!(payload(params), json!({"tool": "t", "arguments": arguments}));
    }

    #[test]
    fn an_edit_changes_the_digits_or_is_refused() {
        let edited = |id: Value, place: &str, digits: &str| {
            ToolCall::read(&json!({"tool": "t", "arguments": {"id": id}, "integers": {place: digits}}))
        };
        let next = edited(Value::Null, "/arguments/id", "1234567890123456790").unwrap();
        assert_eq!(next.exact_arguments(), json!({"id": ID + 1}));
        assert!(edited(json!("7"), "/arguments/id", &ID.to_string()).is_err());
        for place in ["/arguments/other", "/arguments", "/tool", ""] {
            assert!(edited(Value::Null, place, &ID.to_string()).is_err(), "{place}");
        }
        for digits in ["7", "x", "01234567890123456789", "+1234567890123456789", "18446744073709551617"] {
            assert!(edited(Value::Null, "/arguments/id", digits).is_err(), "{digits}");
        }
    }

    #[test]
    fn a_rule_on_such_an_argument_is_undecided_unless_it_names_the_digits() {
        let text = format!(
            "```yaml approval-policy\nversion: \"0.1\"\n```\n```yaml approval-extensions\nrules:\n{}```\n",
            [
                ("digits", "payload.integers./arguments/id: { is: \"1234567890123456789\" }"),
                ("missing", "payload.arguments.id: { absent: true }"),
                ("small", "payload.arguments.id: { max: 50 }"),
                ("text", "payload.arguments.id: { not: { prefix: prod } }"),
            ]
            .map(|(name, when)| format!("  {name}: {{ class: a.b, autonomy: manual, when: {{ {when} }} }}\n"))
            .concat()
        );
        let payload = payload(json!({"name": "t", "arguments": {"id": ID}}));
        let subject = Subject { payload: Some(&payload), ..Subject::default() };
        let matches = Policy::parse(text.as_bytes()).unwrap().matches(&"a.b".parse().unwrap(), &subject);
        assert_eq!(json!([matches.rules, matches.undecided]), json!([["digits", "small", "text"], ["small", "text"]]));
    }

    #[test]
    fn only_a_host_s_correlation_keys_are_unbound() {
        let bound = |meta: Value| payload(json!({"name": "t", "_meta": meta}))["meta"].take();
        assert_eq!(bound(json!({"claudecode/toolUseId": "toolu_1", "sessionId": "s"})), json!({"sessionId": "s"}));
        assert_eq!(bound(json!({CODEX_TURN: {"turn_id": "1"}, "callId": "c", "sessionId": "s"})), Value::Null);
    }

    #[test]
    fn a_payload_cannot_name_other_parameters_or_the_protocol_s_metadata() {
        for (member, value) in [
            ("server", json!(["x"])),
            ("extra", json!({"_meta": {}})),
            ("meta", json!({"io.modelcontextprotocol/clientCapabilities": {}})),
        ] {
            assert!(ToolCall::read(&json!({"tool": "t", "arguments": {}, member: value})).is_err(), "{member}");
        }
    }

    #[test]
    fn the_places_of_integers_cannot_outgrow_a_payload() {
        let params = json!({"name": "t", "arguments": {"a".repeat(1 << 20): vec![ID; 100_000]}});
        assert!(ToolCall::from_params(params).unwrap_err().contains("16 MiB"));
    }
}
