//! Refunds a payment through a Stripe-style API.

use approval_core::typed::{Cost, TypedAdapter, payload};
use approval_core::{Approved, CredentialSpec, Failure, Receipt, async_trait};
use approval_http::Client;

payload! {
    /// Pays back all or part of a charge in US dollars.
    pub struct Refund {
        /// The charge's id, such as ch_1.
        charge: String,
        /// In cents.
        #[schemars(range(min = 1))]
        amount: u32,
    }
}

/// The adapter named `refund`.
pub struct Refunds;

#[async_trait]
impl TypedAdapter for Refunds {
    type Payload = Refund;
    const NAME: &str = "refund";
    const CLASS: &str = "financial.refund";
    const TARGET: &[&str] = &["charge"];
    const COST: Cost = Cost::cents("amount");

    fn credentials(&self) -> Vec<CredentialSpec> {
        let url = CredentialSpec::config("refund.url", "The API's address").suggest("https://api.stripe.com");
        vec![url, CredentialSpec::secret("refund.key", "A key that may refund")]
    }

    async fn act(&self, refund: Refund, action: &Approved) -> Result<Receipt, Failure> {
        let (url, key) = (action.credentials().get("refund.url")?, action.credentials().get("refund.key")?);
        let request = Client::new(Self::NAME, url.expose())?.post("v1/refunds").bearer(&key);
        request.header("idempotency-key", action.idempotency_key()).form(&refund).send().await?.receipt("/id")
    }
}
