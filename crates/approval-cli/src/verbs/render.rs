//! `approval render`.

use approval_channels::queue_file;
use approval_core::json;
use clap::Args;

use crate::{
    context::Context,
    reply::{Answer, Reply},
};

#[derive(Args)]
pub struct Render {}

impl Render {
    pub fn run(self, context: &Context) -> Answer {
        let workspace = context.workspace()?;
        let path = queue_file::write(&workspace, &workspace.gate)?.display().to_string();
        Ok(Reply::new(format!("{path} is up to date."), json!({"path": path})))
    }
}
