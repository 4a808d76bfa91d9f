//! The tools, as a model is told of them, and their arguments.

use std::time::Duration;

use approval_core::{ActionKey, Class, Money, Value};
use approval_workspace::Offer;
use rmcp::{
    model::{JsonObject, Tool},
    schemars::{self, JsonSchema, generate::SchemaSettings},
};
use serde::Deserialize;

pub const STATUS: &str = "status";
pub const WAIT: &str = "wait";
pub const WITHDRAW: &str = "withdraw";

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "schemars")]
#[serde(deny_unknown_fields)]
pub struct Act {
    pub payload: Value,
    /// Why you want this, in a sentence. The approver sees it marked as your claim
    pub summary: Option<String>,
    /// Leave this out, unless you mean to do the same thing a second time: then pass the repeat_key of the first
    #[schemars(with = "Option<String>")]
    pub key: Option<ActionKey>,
    /// The kind of effect, if it is not the first that the tool's description lists
    #[schemars(with = "Option<String>")]
    pub class: Option<Class>,
    /// What you expect it to cost in US dollars, such as "0.25"
    #[schemars(with = "Option<String>")]
    pub cost: Option<Money>,
    /// Ask a human even if the policy would not
    pub ask_human: Option<bool>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "schemars")]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// From an earlier result. Leave it out to ask about the gate itself
    #[schemars(with = "Option<String>")]
    pub action_key: Option<ActionKey>,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "schemars")]
#[serde(deny_unknown_fields)]
pub struct Which {
    /// From an earlier result
    #[schemars(with = "String")]
    pub action_key: ActionKey,
}

pub fn tools(offers: &[Offer], wait: Duration) -> Vec<Tool> {
    let waits = format!("Wait up to {wait:?} for one of your pending actions to be decided and carried out.");
    let own = [
        Tool::new(STATUS, "Say where one of your actions stands, or whether the gate is ready.", schema::<Status>()),
        Tool::new(WAIT, waits, schema::<Which>()),
        Tool::new(WITHDRAW, "Take back one of your actions that nobody has decided yet.", schema::<Which>()),
    ];
    offers.iter().map(adapter_tool).chain(own).collect()
}

/// No adapter's name has a capital, so the renamed one cannot collide in turn.
pub fn tool_name(offer: &Offer) -> String {
    let name = offer.name.as_str();
    if [STATUS, WAIT, WITHDRAW].contains(&name) { format!("Do_{name}") } else { name.into() }
}

fn adapter_tool(offer: &Offer) -> Tool {
    let description = format!(
        "Act with the {} adapter ({}). A human may be asked to approve the exact payload first. \
         Repeating a call joins the same request and never repeats the effect.",
        offer.name,
        offer.classes.join(", ")
    );
    let (mut input, mut payload) = (schema::<Act>(), offer.schema.clone());
    move_references(&mut payload);
    input.entry("properties").or_insert(Value::Null)["payload"] = payload;
    Tool::new(tool_name(offer), description, input)
}

/// A reference counts from the root of the schema, and the payload's schema is no longer that.
fn move_references(schema: &mut Value) {
    match schema {
        Value::Object(members) if members.get("$id").is_some_and(Value::is_string) => {}
        Value::Object(members) => {
            if let Some(Value::String(target)) = members.get_mut("$ref")
                && (target == "#" || target.starts_with("#/"))
            {
                target.insert_str(1, "/properties/payload");
            }
            members.values_mut().for_each(move_references);
        }
        Value::Array(items) => items.iter_mut().for_each(move_references),
        _ => {}
    }
}

fn schema<T: JsonSchema>() -> JsonObject {
    let settings = SchemaSettings::draft2020_12().with(|settings| settings.meta_schema = None);
    let mut schema = settings.into_generator().into_root_schema_for::<T>();
    schema.remove("title");
    std::mem::take(schema.ensure_object())
}

#[cfg(test)]
mod tests {
    use approval_core::json;

    use super::*;

    #[test]
    fn a_plug_in_shadows_no_tool_and_its_references_still_resolve() {
        let schema = json!({"properties": {"to": {"$ref": "#/$defs/phone"}}, "$defs": {"phone": {"type": "string"}}});
        let offer =
            Offer { name: "wait".into(), classes: vec!["sms.send".into()], schema, configured: None, tools: None };
        let tools = tools(&[offer], Duration::ZERO);
        assert_eq!(tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(), ["Do_wait", STATUS, WAIT, WITHDRAW]);
        let input = tools[0].schema_as_json_value();
        let target = input["properties"]["payload"]["properties"]["to"]["$ref"].as_str().unwrap();
        assert_eq!(input.pointer(&target[1..]), Some(&json!({"type": "string"})));
    }
}
