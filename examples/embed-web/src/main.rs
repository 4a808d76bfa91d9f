//! Serves a noticeboard on which an agent posts only what you approve in a browser: `cargo run -p embed-web`.

use std::{error::Error, sync::Arc};

use approval_core::{Gate, OwnerGesture, visible};
use embed_web::{Service, notify};
use tokio::net::TcpListener;

const POLICY: &str = "
~~~yaml approval-policy
version: '0.1'
defaults: { autonomy: manual, approval_ttl: 10m }
~~~";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    // The policy is part of the program, so whoever starts the program attests it.
    let owner = OwnerGesture::assert_the_owner_is_present("human:you".parse()?, "cli")?;
    let gate = Gate::in_memory(POLICY);
    gate.attest(&owner)?;

    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    let service = Service::new(gate.clone(), owner.human().clone(), |text| println!("Posted: {}", visible(text)))?;
    println!("As the agent, run this, and again once you have approved:");
    println!("  curl {url}/posts -H 'Authorization: Bearer {}' -d 'We shipped.'", service.agent_key.expose());
    println!("As the approver, log in as `you` with the password {}", service.password.expose());

    tokio::spawn(notify(gate, url, |message| println!("{message}")));
    Ok(Arc::new(service).serve(listener).await?)
}
