//! The classes that the code itself gives. The table of rules gives more.

pub const READ: &str = "read.local";
pub const READ_WEB: &str = "read.web";
pub const RUN: &str = "exec.local";
pub const UNKNOWN: &str = "exec.unknown";
pub const WRITE: &str = "files.write.workspace";
pub const WRITE_OUTSIDE: &str = "files.write.out_of_scope";
pub const DELETE_OUTSIDE: &str = "files.delete.out_of_scope";
pub const DATA_DELETE: &str = "data.delete";
pub const SECRET: &str = "account.credential";
pub const NETWORK: &str = "network.call";
pub const DEPS_ADD: &str = "deps.add";
pub const POLICY_EDIT: &str = "policy.edit";
pub const HUMAN_VERB: &str = "policy.core";
pub const LOG_MUTATE: &str = "log.mutate";

/// No policy and no grant lets an agent do these.
pub fn is_denied(class: &str) -> bool {
    [HUMAN_VERB, LOG_MUTATE].contains(&class)
}

/// These ask a human unless a rule names them: a wildcard or a default was probably not written with them in mind.
pub fn is_guarded(class: &str) -> bool {
    [UNKNOWN, WRITE_OUTSIDE, DELETE_OUTSIDE, SECRET].contains(&class) || class.starts_with(POLICY_EDIT)
}

/// A program of one of these classes changes the folder that it runs in.
pub fn works_in_place(class: &str) -> bool {
    [RUN, WRITE, "vcs.commit.branch", "deps.install"].contains(&class)
}
