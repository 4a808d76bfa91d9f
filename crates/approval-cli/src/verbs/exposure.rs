//! `approval exposure`.

use std::path::PathBuf;

use approval_core::{
    exposure::{Exposures, Origin, Surface},
    json,
};
use clap::Subcommand;

use super::act::UNNAMED_AGENT;
use crate::{
    context::{Context, Credentials},
    input,
    process::block_on,
    reply::{Answer, Reply},
};

#[derive(Subcommand)]
pub enum Exposure {
    /// For 24 hours, send to a human any outward payload that repeats this text or writes to an address in it
    Add {
        /// The text, or - for stdin
        #[arg(default_value = "-")]
        file: PathBuf,
        /// Where it was read, such as a URL or a sender's address
        #[arg(long, value_name = "NAME")]
        origin: String,
        /// The kind of place: page, mailbox, channel or document
        #[arg(long, default_value = "page")]
        surface: Surface,
    },
}

impl Exposure {
    pub fn run(self, context: &Context) -> Answer {
        let Self::Add { file, origin, surface } = self;
        // A stranger chose these bytes, and a refusal of them would let the rest go unreported.
        let text = String::from_utf8_lossy(&input::bytes(&file, Exposures::MAX_BYTES)?).into_owned();
        let (origin, bytes) = (Origin::new(surface, origin), text.len());
        block_on(context.gateway(UNNAMED_AGENT, Credentials::Never)?.expose(origin.clone(), text))?;
        Ok(Reply::new(format!("Noted {bytes} bytes from {origin}."), json!({"origin": origin, "bytes": bytes})))
    }
}
