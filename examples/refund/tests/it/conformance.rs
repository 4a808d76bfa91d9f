use approval_conformance::{Case, HttpStandIn};
use approval_core::{json, typed::Typed};
use refund_adapter::Refunds;

approval_conformance::tests!(strict: {
    let server = HttpStandIn::start()?.refusal(402, json!({"error": {"type": "card_error"}}));
    Case::new(Typed::new(Refunds), json!({"charge": "ch_1", "amount": 1250}))
        .credential("refund.url", server.url())
        .credential("refund.key", "a-made-up-key")
        .far_side(server)
        .effect(
            "POST /v1/refunds\nauthorization: Bearer a-made-up-key\nidempotency-key: {{any}}\n\
             content-type: application/x-www-form-urlencoded\naccept: */*\n\namount=1250&charge=ch_1",
        )
        .waive("time_out", "it waits for 30 seconds")
        .waive("probe_is_read_only", "it has no probe")
        .waive("observe_is_read_only", "it does not list refunds")
});
