//! `approval exposure`.

use std::{fs, io::ErrorKind, path::PathBuf};

use approval_core::{
    exposure::{Exposures, Origin, Surface},
    json,
};
use approval_workspace::io_refusal;
use clap::Subcommand;

use super::act::UNNAMED_AGENT;
use crate::{
    context::{Context, Credentials, Owner},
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
    /// Forget all that was reported. Human only
    Clear,
}

impl Exposure {
    pub fn run(self, context: &Context) -> Answer {
        let Self::Add { file, origin, surface } = self else { return clear(context) };
        // A stranger chose these bytes, and a refusal of them would let the rest go unreported.
        let text = String::from_utf8_lossy(&input::bytes(&file, Exposures::MAX_BYTES)?).into_owned();
        let (origin, bytes) = (Origin::new(surface, origin), text.len());
        block_on(context.gateway(UNNAMED_AGENT, Credentials::Never)?.expose(origin.clone(), text))?;
        Ok(Reply::new(format!("Noted {bytes} bytes from {origin}."), json!({"origin": origin, "bytes": bytes})))
    }
}

fn clear(context: &Context) -> Answer {
    let workspace = context.workspace()?;
    let Owner { gesture, gate, .. } = context.owner(&workspace)?;
    gate.clear_exposures(&gesture)?;
    let folder = workspace.paths.exposures_folder();
    match fs::remove_dir_all(&folder) {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(io_refusal("delete", &folder)(error)),
        _ => Ok(Reply::new("All reported text is forgotten.", json!({}))),
    }
}
