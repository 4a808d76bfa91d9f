//! Asking git about a checkout. An agent may have written its configuration, so git is given no secret and no way to
//! start another program.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

const KEPT_VARIABLES: [&str; 5] = ["PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"];

/// What git prints, unless it fails. Only for subcommands that compare no file's content, which can run a filter.
pub fn ask(folder: &Path, args: &[&str]) -> Option<String> {
    let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
    let mut git = Command::new("git");
    git.env_clear().envs(kept).env("GIT_NO_LAZY_FETCH", "1").env("GIT_ALLOW_PROTOCOL", "").current_dir(folder);
    git.args(["-c", "core.fsmonitor=false", "--no-optional-locks", "--literal-pathspecs"]).args(args);
    let output = git.stdin(Stdio::null()).stderr(Stdio::null()).output().ok()?;
    output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim_end().into())
}

pub fn is_in_checkout(folder: &Path) -> bool {
    folder.ancestors().any(|folder| folder.join(".git").exists())
}

/// The worktrees that were added to the checkout at `top`.
pub fn worktrees(top: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(top.join(".git/worktrees")).into_iter().flatten().flatten();
    let links = entries.filter_map(|entry| path_in(&entry.path().join("gitdir"), ""));
    links.filter_map(|link| Some(link.parent()?.to_owned())).collect()
}

/// The checkout that `worktree` was added to.
pub(crate) fn main_checkout(worktree: &Path) -> Option<PathBuf> {
    let top = path_in(&worktree.join(".git"), "gitdir: ")?.ancestors().nth(3)?.to_owned();
    worktrees(&top).contains(&worktree.canonicalize().ok()?).then_some(top)
}

/// The existing path that a file of git's names after `label`.
fn path_in(file: &Path, label: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
    file.parent()?.join(text.strip_prefix(label)?.trim_end()).canonicalize().ok()
}

/// Has this clone ignore a file, so that neither `git stash -u` nor `git clean` takes it. `None` if it could not.
pub fn exclude(file: &Path) -> Option<()> {
    let (folder, name) = (file.parent()?, file.file_name()?.to_str()?);
    let pattern = format!("/{}{name}", ask(folder, &["rev-parse", "--show-prefix"])?);
    let list = folder.join(ask(folder, &["rev-parse", "--git-path", "info/exclude"])?);
    fs::create_dir_all(list.parent()?).ok().filter(|()| !pattern.contains(['\n', '*', '?', '[', '\\']))?;
    writeln!(fs::File::options().append(true).create(true).open(list).ok()?, "\n{pattern}").ok()
}
