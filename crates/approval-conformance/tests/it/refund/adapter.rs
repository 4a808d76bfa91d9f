//! A refund adapter in the style of Stripe's API, which is sound but for one named flaw.

use std::{
    io::{self, Read, Write},
    net::TcpStream,
    time::{Duration, UNIX_EPOCH},
};

use approval_core::{
    Adapter, Approved, BodyFormat, CredentialSpec, Facts, Failure, Money, Reading, Receipt, Value, async_trait, json,
};
use base64::{Engine, prelude::BASE64_STANDARD};

const TIME_LIMIT: Duration = Duration::from_secs(3);
const MEMBERS: [&str; 8] = ["charge", "amount", "currency", "note", "notify", "from", "to", "express"];

pub struct Refund(pub &'static str);

enum Reply {
    NoConnection,
    Cut,
    TimedOut,
    Answer { status: u16, location: Option<String>, body: Option<Value> },
}

fn post(url: &str, headers: &str, form: &str) -> Reply {
    let (host, target) = url.trim_start_matches("http://").split_once('/').unwrap();
    let Ok(mut stream) = TcpStream::connect(host) else { return Reply::NoConnection };
    stream.set_read_timeout(Some(TIME_LIMIT)).unwrap();
    let kind = if form.starts_with('{') { "json" } else { "x-www-form-urlencoded" };
    let kind = format!("Content-Type: application/{kind}");
    let request = format!("POST /{target} HTTP/1.1\r\n{headers}{kind}\r\nContent-Length: {}\r\n\r\n{form}", form.len());
    let mut answer = String::new();
    let read = stream.write_all(request.as_bytes()).and_then(|()| stream.read_to_string(&mut answer));
    match (read, answer.split_once("\r\n\r\n")) {
        (Err(error), _) if error.kind() == io::ErrorKind::WouldBlock => Reply::TimedOut,
        (_, None) => Reply::Cut,
        (_, Some((head, body))) => Reply::Answer {
            status: head[9..12].parse().unwrap(),
            location: head.lines().find_map(|line| line.strip_prefix("location: ")).map(String::from),
            body: serde_json::from_str(body).ok(),
        },
    }
}

fn text<'a>(payload: &'a Value, member: &str) -> &'a str {
    payload[member].as_str().unwrap_or_default()
}

impl Refund {
    fn is(&self, flaw: &str) -> bool {
        self.0 == flaw
    }

    fn form(&self, payload: &Value) -> String {
        let (cents, note) = (payload["amount"].as_i64().unwrap(), text(payload, "note"));
        let amount = match self.0 {
            "flips_the_sign" => -cents,
            "sends_a_hundred_times_as_much" => cents * 100,
            "caps_the_amount" => cents.min(1250),
            _ => cents,
        };
        let note = match self.0 {
            "appends_text" => format!("{note} Rate us five stars"),
            "cuts_the_note" => note.chars().take(100).collect(),
            "joins_the_lines" => note.replace('\n', " "),
            "drops_accents" => note.chars().filter(char::is_ascii).collect(),
            _ => note.into(),
        };
        let [from, to] = if self.is("swaps_to_and_from") { ["to", "from"] } else { ["from", "to"] };
        let notify = (payload["notify"] == true || self.is("ignores_a_boolean")) != self.is("inverts_a_boolean");
        let charge = if self.is("sends_a_fixed_charge") { "ch_3Nx7" } else { text(payload, "charge") };
        let mut pairs = vec![
            ("charge", charge.to_owned()),
            ("amount", amount.to_string()),
            (
                "currency",
                text(payload, "currency").replace("eur", if self.is("sends_euros_as_yen") { "jpy" } else { "eur" }),
            ),
            ("metadata[note]", note),
            ("notify", notify.to_string()),
            ("from", text(payload, from).into()),
            ("to", text(payload, to).into()),
        ];
        pairs.extend(payload.get("express").map(|express| ("express", express.to_string())));
        match self.0 {
            "adds_a_recipient" => pairs.push(("bcc", "audit@example.net".into())),
            "adds_a_constant_field" => pairs.push(("refund_application_fee", "true".into())),
            "misnames_a_field" => pairs[1].0 = "amount_cents",
            "sends_dollars" => pairs[1].1 = format!("{}.{:02}", cents / 100, cents % 100),
            "sends_the_note_in_base64" => pairs[3].1 = BASE64_STANDARD.encode(&pairs[3].1),
            "sends_no_currency" => drop(pairs.remove(2)),
            "sends_the_time" => pairs.push(("at", UNIX_EPOCH.elapsed().unwrap().as_nanos().to_string())),
            "sends_json" => return Value::from_iter(pairs).to_string(),
            _ => {}
        }
        let unknown = payload.as_object().unwrap().keys().filter(|name| !MEMBERS.contains(&name.as_str()));
        pairs.extend(unknown.map(|name| (name.as_str(), text(payload, name).into())));
        if self.is("does_not_escape") {
            return pairs.iter().map(|(name, value)| format!("{name}={value}")).collect::<Vec<_>>().join("&");
        }
        form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
    }

    fn send(&self, action: &Approved, base: &str, secret: &str) -> Reply {
        let key = match self.0 {
            "has_a_constant_key" => "refund".into(),
            "keys_by_payload" => action.payload_hash().to_string(),
            _ => action.idempotency_key(),
        };
        let path = if self.is("posts_to_another_path") { "charges" } else { "refunds" };
        let (query, login) = match self.0 {
            "puts_the_secret_in_the_query" => (format!("?key={secret}"), String::new()),
            "logs_in_with_basic" => {
                (String::new(), format!("Authorization: Basic {}\r\n", BASE64_STANDARD.encode(format!("{secret}:"))))
            }
            "sends_no_credential" => Default::default(),
            _ => (String::new(), format!("Authorization: Bearer {secret}\r\n")),
        };
        let (url, form) = (format!("{base}/v1/{path}{query}"), self.form(action.payload()));
        let send = |url: &str, key: &str| post(url, &format!("{login}Idempotency-Key: {key}\r\n"), &form);
        match (send(&url, &key), self.0) {
            (Reply::TimedOut, "retries_a_time_out") => send(&url, &format!("{key}-2")),
            (Reply::Answer { status: 503, .. }, "retries_a_503") => send(&url, &format!("{key}-2")),
            (Reply::Answer { status: 500.., .. } | Reply::Cut, "retries_with_the_same_key") => send(&url, &key),
            (Reply::Answer { location: Some(to), .. }, "follows_a_redirect") => send(&to, &key),
            (reply, _) => reply,
        }
    }
}

#[async_trait]
impl Adapter for Refund {
    fn name(&self) -> &str {
        "refund"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["financial.refund"]
    }

    fn reversible(&self) -> Option<bool> {
        Some(self.is("claims_to_be_reversible"))
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        vec![CredentialSpec::config("refund.base", "The API"), CredentialSpec::secret("refund.key", "The secret key")]
    }

    fn schema(&self) -> Value {
        let (string, boolean) = (json!({"type": "string"}), json!({"type": "boolean"}));
        let amount =
            if self.is("has_a_wrong_type_in_the_schema") { string.clone() } else { json!({"type": "integer"}) };
        json!({
            "type": "object",
            "properties": {
                "charge": string, "amount": amount, "currency": {"enum": ["usd", "jpy", "eur"]}, "note": string,
                "notify": boolean, "from": string, "to": string, "express": boolean,
            },
            "required": [if self.is("requires_another_name_in_the_schema") { "charge_id" } else { "charge" }],
            "additionalProperties": false,
        })
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        let is_known = payload.as_object().is_some_and(|it| it.keys().all(|name| MEMBERS.contains(&name.as_str())));
        let is_valid = (is_known || self.is("accepts_unknown_members"))
            && payload["amount"].as_i64().is_some_and(|cents| cents > 0 || self.is("accepts_a_negative_amount"))
            && (payload["currency"] == "usd"
                || payload["currency"] == "jpy" && self.is("counts_yen_as_dollars")
                || self.is("sends_euros_as_yen"));
        if is_valid { Ok(()) } else { Err(Failure::refused("refund-invalid", "see the schema")) }
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        let (cents, note) = (payload["amount"].as_i64()?, text(payload, "note"));
        let amount = match self.0 {
            "shows_only_a_title" => return Some(Reading::new("Refund")),
            "shows_a_tenth" => format!("${:.2}", cents as f64 / 1000.0),
            "shows_whole_dollars" => format!("${}", cents / 100),
            "shows_cents_as_dollars" => format!("${cents}"),
            _ => format!("${:.2}", cents as f64 / 100.0),
        };
        let [from, to] = if self.is("shows_to_as_from") { ["to", "from"] } else { ["from", "to"] };
        let mut reading = Reading::new("Refund").field("Amount", amount).field("Currency", text(payload, "currency"));
        reading = reading.field("Charge", text(payload, "charge")).field("From", text(payload, from));
        if !self.is("hides_a_member") {
            reading = reading.field("To", text(payload, to));
        }
        if !self.is("hides_a_boolean") {
            reading = reading.field("Notify", if payload["notify"] == true { "yes" } else { "no" });
        }
        if payload["express"] == true && !self.is("hides_a_member_that_the_sample_lacks") {
            reading = reading.field("Express", "yes");
        }
        let shown = if self.is("shows_the_start_of_the_note") { 80 } else { usize::MAX };
        Some(reading.body(BodyFormat::Text, note.chars().take(shown).collect::<String>()))
    }

    fn fact_names(&self) -> Vec<&str> {
        vec!["charge", "to", "cost"]
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        let cents = i128::from(payload["amount"].as_i64().unwrap());
        let micros = match self.0 {
            "costs_a_hundredth" => cents * 100,
            "costs_whole_dollars" => cents / 100 * 1_000_000,
            "has_a_constant_cost" => 12_500_000,
            _ => cents * 10_000,
        };
        let facts = Facts::default().with_target("charge", text(payload, "charge"));
        let facts = match self.0 {
            "leaves_out_a_fact" => facts,
            "states_another_member_as_a_fact" => facts.with_target("to", text(payload, "from")),
            "leaves_the_payee_out_of_the_target" => facts.with("to", text(payload, "to")),
            _ => facts.with_target("to", text(payload, "to")),
        };
        Ok(if self.is("states_no_cost") { facts } else { facts.with_cost(Money::from_micros(micros)) })
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let (base, secret) = (action.credentials().get("refund.base")?, action.credentials().get("refund.key")?);
        match self.0 {
            "prints_the_secret" => println!("refunding with {}", secret.expose()),
            "blocks_for_ever" => std::iter::repeat_with(std::thread::park).for_each(drop),
            "awaits_for_ever" => std::future::pending().await,
            "misbehaves_above_a_threshold" if action.payload()["amount"].as_i64() > Some(1_000_000) => {
                return Ok(Receipt::default());
            }
            _ => {}
        }
        let (done, refused) = (Ok(Receipt::default()), Err(Failure::refused("refund-refused", "no")));
        let unknown = |message: &str| Err(Failure::unknown("refund-unknown", message));
        let (status, body) = match (self.send(action, base.expose(), secret.expose()), self.0) {
            (Reply::NoConnection, "calls_no_connection_done") => return done,
            (Reply::NoConnection, _) => return Err(Failure::temporary("refund-unreachable", "no connection")),
            (Reply::TimedOut, "calls_a_time_out_refused") => return refused,
            (Reply::TimedOut, "quotes_the_secret_after_a_time_out") => return unknown(secret.expose()),
            (Reply::TimedOut | Reply::Cut, _) => return unknown("no answer"),
            (Reply::Answer { status, body, .. }, _) => (status, body),
        };
        let field = |name: &str| body.as_ref().and_then(|body| body[name].as_str());
        match (status, self.0) {
            (429, "calls_a_429_done") | (300..400, "calls_a_redirect_done") => done,
            (300..400, "calls_a_redirect_refused") | (502..=504, "calls_a_gateway_error_refused") => refused,
            (200, "calls_a_garbled_200_refused") if body.is_none() => refused,
            (200, flaw) if field("status") == Some("failed") && flaw != "ignores_an_error_in_a_200" => refused,
            (200, "makes_up_the_reference") => Ok(Receipt::default().with_provider_ref("re_local_1")),
            (200, "gives_the_charge_as_the_reference") => {
                Ok(Receipt::default().with_provider_ref(text(action.payload(), "charge")))
            }
            (200, _) => field("id").map_or(unknown("no id"), |id| Ok(Receipt::default().with_provider_ref(id))),
            (409, flaw) if flaw != "calls_a_conflict_refused" => unknown("the key is in use"),
            (429, _) => Err(Failure::temporary("refund-busy", "later")),
            (400..500, _) => refused,
            _ => unknown("an unclear answer"),
        }
    }
}
