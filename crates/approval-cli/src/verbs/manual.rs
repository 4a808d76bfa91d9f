//! What is generated from the argument types.

use std::path::PathBuf;

use approval_core::json;
use approval_workspace::io_refusal;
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
        Ok(Reply::new(script.clone(), json!({"script": script})))
    }
}

#[derive(Args)]
pub struct Man {
    /// Where to write them, such as ~/.local/share/man/man1
    folder: PathBuf,
}

impl Man {
    pub fn run(self, _context: &Context) -> Answer {
        let write = || {
            std::fs::create_dir_all(&self.folder).and_then(|()| clap_mangen::generate_to(Cli::command(), &self.folder))
        };
        write().map_err(io_refusal("write in", &self.folder))?;
        Ok(Reply::new(
            format!("Wrote a page for each verb in {}.", self.folder.display()),
            json!({"folder": self.folder}),
        ))
    }
}
