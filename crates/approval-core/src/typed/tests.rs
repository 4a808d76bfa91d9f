use std::{
    collections::{BTreeMap, BTreeSet},
    marker::PhantomData,
    net::IpAddr,
};

use serde::Deserialize;
use serde_json::json;

use super::*;
use crate::{self as approval_core, Money};

payload! {
    /// Pays an order back.
    struct Refund {
        /// Whose order it is.
        customer: String,
        #[schemars(range(min = 1, max = 5000))]
        cents: u32,
        #[serde(default)]
        notify: bool,
        reason: Option<Reason>,
        #[schemars(length(max = 20))]
        note: Option<String>,
        lines: Option<Vec<Line>>,
        via: Option<Via>,
        tags: Option<BTreeMap<String, String>>,
        from: Option<IpAddr>,
    }

    #[serde(rename_all = "snake_case")]
    enum Reason {
        /// Paid twice.
        Duplicate,
        Fraud,
    }

    struct Line {
        sku: String,
        count: Option<u32>,
    }

    #[serde(tag = "kind", rename_all = "snake_case")]
    enum Via {
        Bank { iban: String },
        Card { last4: String },
    }
}

struct Refunds;

#[async_trait]
impl TypedAdapter for Refunds {
    type Payload = Refund;
    const NAME: &str = "refund";
    const CLASS: &str = "financial.refund";
    const TARGET: &[&str] = &["customer", "reason"];
    const COST: Cost = Cost::cents("cents");
    const MORE_FACTS: &[&str] = &["line_count"];

    fn validate(&self, refund: &Refund) -> Result<(), Failure> {
        refund.customer.starts_with("cus_").then_some(()).ok_or_else(|| Failure::refused("own", "not a customer"))
    }

    fn facts(&self, refund: &Refund, facts: Facts) -> Result<Facts, Failure> {
        Ok(facts.with("line_count", refund.lines.as_ref().map_or(0, Vec::len)))
    }

    async fn act(&self, _: Refund, _: &Approved) -> Result<Receipt, Failure> {
        Ok(Receipt::default())
    }
}

/// An adapter for any type. `MISTAKE` 1 misspells the target, and 2 the cost.
struct Of<P, const MISTAKE: u8 = 0>(PhantomData<P>);

#[async_trait]
impl<P: Serialize + DeserializeOwned + JsonSchema + Send + Sync, const MISTAKE: u8> TypedAdapter for Of<P, MISTAKE> {
    type Payload = P;
    const NAME: &str = "any";
    const CLASS: &str = "any";
    const TARGET: &[&str] = if MISTAKE == 1 { &["skew"] } else { &[] };
    const COST: Cost = if MISTAKE == 2 { Cost::cents("price") } else { Cost::NONE };

    async fn act(&self, _: P, _: &Approved) -> Result<Receipt, Failure> {
        Ok(Receipt::default())
    }
}

fn adapter<P: Serialize + DeserializeOwned + JsonSchema + Send + Sync>() -> impl Adapter {
    Typed::new(Of::<P>(PhantomData))
}

fn refund(more: Value) -> Value {
    let mut payload = json!({"customer": "cus_1", "cents": 1250});
    payload.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    payload
}

#[track_caller]
fn assert_refuses(adapter: &dyn Adapter, payload: &Value, words: &str) {
    let failure = adapter.validate(payload).unwrap_err();
    assert!(failure.message.contains(words), "{payload}: {failure}");
    assert_eq!((adapter.facts(payload), adapter.describe(payload)), (Err(failure), None));
}

#[test]
fn a_refusal_names_the_member_at_any_depth() {
    let refunds = Typed::new(Refunds);
    for (more, words) in [
        (json!({"to": "x"}), "`to` is unknown; the members are: cents, customer,"),
        (json!({"to": null}), "`to` is unknown"),
        (json!({"lines": [{"sku": "a"}, {"sku": "b", "x": 1}]}), "`lines[1].x` is unknown"),
        (json!({"via": {"kind": "bank", "iban": "a", "last4": "b"}}), "`via.last4` is unknown"),
        (json!({"via": {"kind": "bank"}}), "`via.iban` is missing"),
        (json!({"lines": [["a", 1]]}), "`lines[0]` must be an object"),
        (json!({"lines": [{"sku": "a", "count": 1u64 << 40}]}), "`lines[0].count` is not valid"),
        (json!({"cents": "1250"}), "`cents` must be an integer"),
        (json!({"cents": 12.5}), "`cents` must be an integer"),
        (json!({"cents": 0}), "`cents` must be at least 1"),
        (json!({"cents": 5001}), "`cents` must be at most 5000"),
        (json!({"notify": 1}), "`notify` must be true or false"),
        (json!({"note": "é".repeat(21)}), "`note` must be at most 20 characters long"),
        (json!({"reason": "whim"}), r#"`reason` must be "fraud" or "duplicate""#),
        (json!({"reason": {"fraud": null}}), "`reason` must be"),
        (json!({"tags": {"a\n": 1}}), "` must be a string"),
        (json!({"from": "home"}), "`from` is not valid"),
        (json!({"from": "0::1"}), r#"`from` would be read as "::1""#),
        (json!({"customer": "bob"}), "not a customer"),
    ] {
        assert_refuses(&refunds, &refund(more), words);
    }
    assert_refuses(&refunds, &json!({"cents": 1}), "`customer` is missing");
    assert_refuses(&refunds, &json!(["cus_1", 1]), "the payload must be an object");
    let long = refunds.validate(&refund(json!({"\n".repeat(100_000): 1}))).unwrap_err();
    assert!(long.code == "refund-payload-invalid" && long.message.len() < 3000 && !long.message.contains('\n'));
}

#[test]
fn flattened_and_untagged_types_are_as_strict() {
    #[derive(Serialize, Deserialize, JsonSchema)]
    struct Order {
        #[serde(flatten)]
        via: Via,
        #[serde(flatten)]
        line: Line,
        weight: Option<Weight>,
    }
    #[derive(Serialize, Deserialize, JsonSchema)]
    #[serde(untagged)]
    enum Weight {
        Net { net: f64 },
        Gross { gross: f64 },
    }
    let order = |name: &str, value: Value| json!({"kind": "card", "last4": "1", "sku": "a", name: value});
    let orders = adapter::<Order>();
    orders.validate(&order("weight", json!({"gross": 2}))).unwrap();
    assert_refuses(&orders, &order("x", Value::Null), "`x` is unknown");
    assert_refuses(&orders, &order("iban", json!("b")), "`iban` would not be kept");
    assert_refuses(&orders, &order("weight", json!({"net": 1, "gross": 2})), "is unknown");
    adapter::<Via>().validate(&json!({"kind": "card", "last4": "1"})).unwrap();
}

#[test]
fn the_schema_is_closed_and_carries_the_doc_comments() {
    let schema = Typed::new(Refunds).schema();
    assert_eq!(schema["description"], "Pays an order back.");
    assert_eq!(schema["required"], json!(["customer", "cents"]));
    assert_eq!(schema["properties"]["customer"], json!({"type": "string", "description": "Whose order it is."}));
    for object in ["", "/properties/lines/items", "/properties/via/anyOf/0/oneOf/1"] {
        assert_eq!(schema.pointer(object).unwrap()["additionalProperties"], false, "{object}");
    }
}

#[test]
fn the_description_has_every_member_and_every_default() {
    let payload = refund(json!({"note": "a\nb", "lines": [{"sku": "a", "count": 2}], "reason": null}));
    let reading = Typed::new(Refunds).describe(&payload).unwrap();
    let fields: Vec<_> = reading.fields.iter().map(|field| format!("{}={}", field.label, field.value)).collect();
    assert_eq!((&*reading.title, fields.join(" ")), ("Refund", "cents=1250 customer=cus_1 notify=false".into()));
    let [note, rest] = &reading.bodies[..] else { panic!("{reading:?}") };
    assert_eq!((note.label.as_deref(), &*note.text), (Some("note"), "a\nb"));
    assert_eq!(rest.text.parse::<Value>().unwrap(), json!({"lines": payload["lines"], "reason": null}));
}

#[test]
fn a_name_that_the_agent_chose_is_no_label() {
    let reading = adapter::<BTreeMap<String, String>>().describe(&json!({"Approved by": "alice"})).unwrap();
    assert!(reading.fields.is_empty() && reading.bodies[0].text.contains(r#""Approved by": "alice""#));
}

#[test]
fn plain_members_are_facts_with_a_target_and_a_cost() {
    let refunds = Typed::new(Refunds);
    let names = ["cents", "cost", "customer", "from", "line_count", "note", "notify", "reason"];
    assert_eq!(refunds.fact_names(), names);
    let facts = refunds.facts(&refund(json!({"lines": [{"sku": "a"}]}))).unwrap();
    let stated = json!({"cents": 1250, "customer": "cus_1", "line_count": 1, "notify": false});
    let expected =
        json!({"facts": stated, "target": ["customer", "reason"], "cost_usd": "12.5", "cost_member": "cents"});
    assert_eq!(json!(facts), expected);
    assert_eq!(facts.marked_target(), Some(json!({"customer": "cus_1", "reason": null})));
}

#[test]
fn a_cost_is_exact_and_never_absent_or_negative() {
    let (cents, dollars) = (Cost::cents("n"), Cost::dollars("n"));
    for (cost, value) in [(cents, json!(1205)), (dollars, json!(12.05)), (dollars, json!("12.05"))] {
        assert_eq!(cost.of(&json!({"n": value})), Ok(Some(Money::from_micros(12_050_000))));
    }
    for value in [json!(null), json!(-1), json!(1e-7), json!(u64::MAX), json!("many")] {
        assert!([cents, dollars].iter().all(|cost| cost.of(&json!({"n": value})).is_err()), "{value}");
    }
}

#[test]
fn a_declaration_that_would_be_ignored_refuses_every_payload() {
    payload! {
        struct Patterned {
            #[schemars(regex(pattern = "^a"))]
            sku: String,
        }
        struct Unordered {
            sku: String,
            more: Option<BTreeSet<u8>>,
        }
        struct Nested {
            sku: String,
            inner: Option<Box<Nested>>,
        }
    }
    let line = json!({"sku": "a"});
    adapter::<Line>().validate(&line).unwrap();
    assert_refuses(&adapter::<Patterned>(), &line, "`pattern`, which is not enforced");
    assert_refuses(&adapter::<Unordered>(), &line, "`uniqueItems`, which is not enforced");
    assert_refuses(&adapter::<Nested>(), &line, "may not contain itself");
    assert_refuses(&adapter::<String>(), &json!("a"), "must be a struct");
    assert_refuses(&Typed::new(Of::<Line, 1>(PhantomData)), &line, "TARGET names `skew`");
    assert_refuses(&Typed::new(Of::<Line, 2>(PhantomData)), &line, "COST names `price`");
}
