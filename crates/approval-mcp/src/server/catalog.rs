//! The tools, as a model is told of them, and their arguments.

use std::{collections::BTreeSet, time::Duration};

use approval_core::{ActionKey, Class, Money, Value};
use approval_workspace::Offer;
use rmcp::{
    model::{JsonObject, Tool},
    schemars::{self, JsonSchema, generate::SchemaSettings},
};
use serde::Deserialize;

use super::{
    names::{self, REPEAT, STATUS, WAIT, WITHDRAW},
    schema::{Null, move_references, without_type_lists},
};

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

#[derive(Deserialize, JsonSchema)]
#[schemars(crate = "schemars")]
#[serde(deny_unknown_fields)]
pub struct Repeat {
    /// The tool's name as it is listed, such as git__git_commit
    pub tool: String,
    /// Its arguments
    pub arguments: Option<JsonObject>,
    /// From the result of the last such call. If that had none, leave this out: nothing is done, and you are told it
    #[schemars(with = "Option<String>")]
    pub repeat_key: Option<ActionKey>,
}

pub fn tools(offers: &[Offer], wait: Duration) -> Vec<Tool> {
    let waits = format!("Wait up to {wait:?} for one of your pending actions to be decided and carried out.");
    let own = [
        own_tool(
            STATUS.into(),
            "Say where one of your actions stands, or whether the gate is ready.".into(),
            schema::<Status>(),
        ),
        own_tool(WAIT.into(), waits, schema::<Which>()),
        own_tool(
            WITHDRAW.into(),
            "Take back one of your actions that nobody has decided yet.".into(),
            schema::<Which>(),
        ),
    ];
    let (mut tools, mut taken) = (Vec::new(), BTreeSet::new());
    for offer in offers {
        match &offer.tools {
            Some(served) => tools.extend(served.iter().filter_map(|tool| served_tool(offer, &tool.definition, offers))),
            None => tools.extend((!offer.human_only).then(|| adapter_tool(offer))),
        }
    }
    let repeats = "A tool named SERVER__TOOL that is not a read acts once for the same arguments, and after that \
        returns its first result. Use this to make it act once more, or to try again after it failed. \
        It acts once for each repeat_key.";
    let has_served = offers.iter().any(|offer| offer.tools.as_ref().is_some_and(|tools| !tools.is_empty()));
    let repeat = has_served.then(|| own_tool(REPEAT.into(), repeats.into(), schema::<Repeat>()));
    tools.into_iter().chain(own).chain(repeat).filter(|tool| taken.insert(tool.name.clone())).collect()
}

fn own_tool(name: String, description: String, mut input: JsonObject) -> Tool {
    without_type_lists(&mut input, Null::Absent);
    Tool::new(name, description, input)
}

fn adapter_tool(offer: &Offer) -> Tool {
    let purpose = offer.schema["description"].as_str().map(|purpose| format!("{}\n\n", purpose.trim()));
    let reads = offer.classes.iter().any(|class| class.parse().is_ok_and(|class: Class| class.is_read()));
    let description = format!(
        "{}Act with the {} adapter ({}). A human may be asked to approve the exact payload first.{}",
        purpose.unwrap_or_default(),
        offer.name,
        offer.classes.join(", "),
        if reads { "" } else { " Repeating a call joins the same request and never repeats the effect." }
    );
    let (mut input, mut payload) = (schema::<Act>(), offer.schema.clone());
    payload.as_object_mut().into_iter().for_each(|payload| move_references(payload, "/properties/payload"));
    input.entry("properties").or_insert(Value::Null)["payload"] = payload;
    own_tool(names::of_adapter(&offer.name), description, input)
}

/// Without its `outputSchema`: the gate answers in its place while a call is pending, edited or lost, and a client
/// that validates would throw that answer away.
fn served_tool(server: &Offer, definition: &Value, offers: &[Offer]) -> Option<Tool> {
    let text = |member: &str| definition[member].as_str().map(str::to_owned);
    let mut input = definition["inputSchema"].as_object().cloned().unwrap_or_default();
    input.insert("type".into(), "object".into());
    without_type_lists(&mut input, Null::Kept);
    let name = names::of_tool(&server.name, &text("name")?, offers);
    let mut tool = Tool::new_with_raw(name, text("description").map(Into::into), input);
    (tool.title, tool.annotations) = (text("title"), Deserialize::deserialize(&definition["annotations"]).ok());
    Some(tool)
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
        let offer = Offer::deserialize(json!({"name": "wait", "classes": ["sms.send"], "schema": schema})).unwrap();
        let tools = tools(&[offer], Duration::ZERO);
        assert_eq!(tools.iter().map(|tool| &*tool.name).collect::<Vec<_>>(), ["Do_wait", STATUS, WAIT, WITHDRAW]);
        let input = tools[0].schema_as_json_value();
        let target = input["properties"]["payload"]["properties"]["to"]["$ref"].as_str().unwrap();
        assert_eq!(input.pointer(&target[1..]), Some(&json!({"type": "string"})));
    }

    #[test]
    fn an_adapter_says_what_it_is_for_and_a_read_promises_no_single_answer() {
        let described = |class| {
            let offer = json!({"name": "orders", "classes": [class], "schema": {"description": "Looks an order up"}});
            adapter_tool(&Offer::deserialize(offer).unwrap()).description.unwrap()
        };
        assert!(described("read.orders").starts_with("Looks an order up\n"));
        assert_eq!(
            ["read.orders", "shop.orders"].map(|class| described(class).contains("never repeats")),
            [false, true]
        );
    }

    #[test]
    fn no_tool_has_a_list_of_types() {
        let schema = json!({"type": "object", "properties": {"note": {"type": ["string", "null"]}}});
        let served = json!([{"class": "a.b", "definition": {"name": "t", "inputSchema": schema}}]);
        let offers = json!([
            {"name": "plug-in", "classes": [], "schema": schema},
            {"name": "server", "classes": [], "schema": {}, "tools": served},
        ]);
        let listed = json!(tools(&Vec::deserialize(offers).unwrap(), Duration::ZERO)).to_string();
        assert_eq!((listed.matches(r#""note":{"#).count(), listed.matches(r#""type":["#).count()), (2, 0), "{listed}");
    }
}
