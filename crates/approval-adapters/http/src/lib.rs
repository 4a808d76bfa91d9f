//! The approval adapter that calls an HTTP API, as an entry of the policy declares it.
//!
//! This crate exists only for the `approval` command, and any release may change it.

#![doc(hidden)]
#![allow(missing_docs)]

mod call;
mod outcome;

use std::{
    sync::{Mutex, PoisonError},
    time::Duration,
};

use approval_core::{
    Adapter, Approved, Code, CredentialSpec, Credentials, Facts, Failure, Handling, Money, Reading, Receipt, Refusal,
    Value, async_trait,
    policy::{Auth, CostMember, HttpEntry},
};
use approval_http::{Answer, Authorizer, Base, Client, Schema};
use call::Call;

/// Servers close an idle connection after two seconds at the soonest, and a request that crosses that is unknown.
const IDLE_TIME: Duration = Duration::from_millis(1500);
/// What getting access tokens may add to a call.
const TOKEN_TIME: Duration = Duration::from_secs(120);

pub struct Http {
    entry: HttpEntry,
    base: Base,
    schema: Schema,
    authorizer: Authorizer,
    /// With the CA that it trusts, which the vault may replace.
    client: Mutex<Option<(Option<String>, Client)>>,
}

impl Http {
    /// Refuses what is wrong with `entry` and could not be seen when the policy loaded. It sends nothing.
    pub fn new(entry: HttpEntry) -> Result<Self, Refusal> {
        let invalid = |key: &str, why: &str| {
            Refusal::new(Code::PolicyInvalid, format!("line {}: http.{}.{key}: {why}", entry.line.0, entry.name))
        };
        let base = Base::parse(&entry.request.origin).ok_or_else(|| invalid("request", "its host is not one"))?;
        let schema = Schema::with_formats(&entry.schema).map_err(|why| invalid("payload", &why))?;
        call::check_fixed(&entry.request).map_err(|why| invalid("fixed", &why))?;
        let authorizer = Authorizer::new(&entry.name, entry.auth.clone()).with_ca(entry.ca.clone());
        Ok(Self { entry, base, schema, authorizer, client: Mutex::default() })
    }

    pub fn entry(&self) -> &HttpEntry {
        &self.entry
    }

    fn call(&self, payload: &Value) -> Result<Call<'_>, Failure> {
        Call::new(&self.entry, &self.base, payload).map_err(|why| self.invalid(why))
    }

    fn invalid(&self, why: String) -> Failure {
        Failure::refused(format!("{}-payload-invalid", self.entry.name), why)
    }

    fn client(&self, credentials: &Credentials) -> Result<Client, Failure> {
        let ca = self.entry.ca.as_ref().map(|name| credentials.get(name)).transpose()?;
        let ca = ca.as_ref().map(|ca| ca.expose());
        let mut kept = self.client.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, client)) = kept.as_ref().filter(|(trusted, _)| trusted.as_deref() == ca) {
            return Ok(client.clone());
        }
        let builder = Client::builder(&self.entry.name, self.base.clone()).timeout(self.entry.timeout);
        let client = ca.into_iter().fold(builder.keep_connections(IDLE_TIME), |it, ca| it.private_ca(ca)).build()?;
        *kept = Some((ca.map(str::to_owned), client.clone()));
        Ok(client)
    }

    /// Does all that a request needs of the credentials, and sends none to the API.
    async fn try_credentials(&self, credentials: &Credentials) -> Result<(), Failure> {
        let request = self.authorizer.authorize(self.client(credentials)?.get(""), credentials).await?;
        request.flaw().map_or(Ok(()), |flaw| {
            let name = &self.entry.name;
            Err(Failure::refused(format!("{name}-config-invalid"), format!("the credential cannot be sent: {flaw}")))
        })
    }

    async fn send(&self, call: &Call<'_>, action: &Approved) -> Result<Answer, Failure> {
        let mut request = call.request(&self.client(action.credentials())?);
        if let Some(name) = &self.entry.request.idempotency_header {
            request = request.header(name, action.idempotency_key());
        }
        request = if self.entry.is_read { request.read_only() } else { request.status_suffices() };
        Ok(self.authorizer.authorize(request, action.credentials()).await?.exchange().await?)
    }
}

#[async_trait]
impl Adapter for Http {
    fn name(&self) -> &str {
        &self.entry.name
    }

    fn classes(&self) -> Vec<&str> {
        vec![self.entry.class.as_str()]
    }

    fn credentials(&self) -> Vec<CredentialSpec> {
        let ca = self.entry.ca.iter().map(|name| CredentialSpec::config(name, "Certificate of the private CA in PEM"));
        self.entry.auth.iter().flat_map(Auth::credentials).chain(ca).collect()
    }

    fn reversible(&self) -> Option<bool> {
        Some(self.entry.reversible)
    }

    fn schema(&self) -> Value {
        self.entry.schema.clone()
    }

    fn validate(&self, payload: &Value) -> Result<(), Failure> {
        self.schema.check(payload).map_err(|why| self.invalid(why))?;
        self.call(payload)?;
        self.facts(payload).map(drop)
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        let untrusted = self.entry.untrusted.then(|| format!("an answer of {}", self.entry.name));
        let handling = Handling { repeats: self.entry.is_read, untrusted, ..Handling::default() };
        let facts = Facts::default().with_handling(handling);
        let Some(cost) = &self.entry.cost else { return Ok(facts) };
        let why = || format!("`{}` is the cost, so it must be a number from 0, with at most six decimals", cost.member);
        Ok(facts.with_cost(dollars(cost, payload).ok_or_else(|| self.invalid(why()))?).with_cost_member(&cost.member))
    }

    fn fact_names(&self) -> Vec<&str> {
        self.entry.cost.iter().map(|_| "cost").collect()
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        self.call(payload).ok().map(|call| call.reading())
    }

    async fn precheck(&self, _payload: &Value, credentials: &Credentials) -> Result<(), Failure> {
        self.try_credentials(credentials).await
    }

    /// Only a token endpoint can be asked without an effect.
    async fn probe(&self, credentials: &Credentials) -> Result<Option<String>, Failure> {
        self.try_credentials(credentials).await?;
        Ok(matches!(self.entry.auth, Some(Auth::OAuth2(_))).then(|| "The token endpoint gave an access token.".into()))
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        let call = self.call(action.payload())?;
        let mut answer = self.send(&call, action).await?;
        if answer.status() == 401 && self.authorizer.rejected() {
            answer = self.send(&call, action).await?;
        }
        outcome::of(&self.entry, &answer, action.credentials())
    }

    /// Later than the client's own limits, which can tell whether a request left.
    fn timeout(&self) -> Option<Duration> {
        Some(2 * self.entry.timeout + TOKEN_TIME)
    }
}

/// Rounded up, so that no amount is free.
fn dollars(cost: &CostMember, payload: &Value) -> Option<Money> {
    let millionths = match cost.amount_in(payload)? {
        Value::String(amount) => amount.parse::<Money>().ok()?.micros(),
        amount => match amount.as_u64() {
            Some(whole) => i128::from(whole) * 1_000_000,
            None => amount.as_f64()?.to_string().parse::<Money>().ok()?.micros(),
        },
    };
    let per_usd = i128::from(cost.per_usd);
    Some(Money::from_micros((millionths + per_usd - 1).checked_div(per_usd)?))
}
