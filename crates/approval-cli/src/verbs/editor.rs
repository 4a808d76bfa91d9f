//! The human's own editor.

use std::{path::Path, process::Command};

use approval_core::{Code, Refusal};
use approval_workspace::Workspace;

use crate::process;

pub fn open(workspace: &Workspace, file: &Path) -> Result<(), Refusal> {
    let editor = process::variable("VISUAL").or_else(|| process::variable("EDITOR"));
    let editor = editor.as_ref().map_or("vi", |editor| editor.expose());
    let environment = super::run::child_environment(workspace.verified_policy()?.as_deref());
    // Through the shell, as git does, because the variable may hold arguments.
    let mut command = Command::new("sh");
    match command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file).env_clear().envs(environment).status() {
        Ok(status) if status.success() => Ok(()),
        _ => Err(Refusal::new(Code::Usage, format!("the editor {editor} failed; set EDITOR, and try again"))),
    }
}
