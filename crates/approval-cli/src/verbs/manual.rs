//! What is generated from the argument types.

use clap::{Args, CommandFactory};
use clap_complete::Shell;

use crate::{
    args::Cli,
    context::Context,
    reply::{Answer, Reply},
};

#[derive(Args)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    pub fn run(self, _context: &Context) -> Answer {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "approval", &mut script);
        let script = String::from_utf8_lossy(&script);
        Ok(Reply::new(script.clone(), approval_core::json!({"script": script})))
    }
}
