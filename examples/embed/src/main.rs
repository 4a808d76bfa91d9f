//! Proposes a post, asks you on the terminal, and prints the post only if you say yes: `cargo run -p embed`.

use std::{error::Error, io, time::Duration};

use approval_core::{
    Adapter, Approved, Decision, Failure, Gate, OwnerGesture, Payload, Proposal, Receipt, async_trait, json, visible,
};

const POLICY: &str = "
~~~yaml approval-policy
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 10m }
~~~";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let owner = OwnerGesture::assert_the_owner_is_present("human:you".parse()?, "cli")?;
    let gate = Gate::in_memory(POLICY);
    gate.attest(&owner)?;

    // The agent's side.
    let (agent, post) = ("agent:writer".parse()?, Payload::new(&json!({"text": "We shipped."}))?);
    let key = gate.propose(&agent, &Announce, &Proposal::new(post))?.key;

    // The owner's side, which in a real program runs wherever the owner is.
    let view = gate.view(&key, &[&Announce])?;
    let shown = view.payload.as_ref().ok_or("the payload is missing")?.value().to_string();
    println!("{} wants to post {}\nAllow it? [y/N]", view.action.requester, visible(&shown));
    match io::stdin().lines().next().transpose()?.as_deref().map(str::trim) {
        Some("y") => drop(gate.grant(&owner, &Decision::on_shown(&view))?),
        _ => drop(gate.reject(&owner, &Decision::on_shown(&view))?),
    }

    // The agent's side again.
    match gate.permit(&agent, &key, Duration::from_secs(600)).await {
        Ok(permit) => println!("Recorded as record {}.", permit.execute(&Announce, &()).await?.outcome_seq),
        Err(refusal) => println!("Not posted: {refusal}."),
    }
    Ok(())
}

struct Announce;

#[async_trait]
impl Adapter for Announce {
    fn name(&self) -> &str {
        "announce"
    }

    fn classes(&self) -> Vec<&str> {
        vec!["public.post"]
    }

    async fn act(&self, action: &Approved) -> Result<Receipt, Failure> {
        println!("Posted: {}", action.payload()["text"]);
        Ok(Receipt::default())
    }
}
