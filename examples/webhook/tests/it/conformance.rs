use approval_conformance::{Case, HttpStandIn};
use approval_core::json;
use webhook_adapter::Webhook;

approval_conformance::tests!({
    let server = HttpStandIn::start()?;
    Case::new(Webhook, json!({"text": "Zoë says \"we shipped\"."}))
        .credential("webhook.url", format!("{}/hook", server.url()))
        .credential("webhook.token", "a-made-up-token")
        .far_side(server)
});
