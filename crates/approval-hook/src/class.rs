//! The classes that the code itself gives. The table of rules gives more.

pub const READ: &str = "read.local";
pub const READ_WEB: &str = "read.web";
pub const RUN: &str = "exec.local";
pub const UNKNOWN: &str = "exec.unknown";
pub const WRITE: &str = "files.write.workspace";
pub const WRITE_OUTSIDE: &str = "files.write.out_of_scope";
pub const DELETE_OUTSIDE: &str = "files.delete.out_of_scope";
pub const DATA_DELETE: &str = "data.delete";
pub const DATA_ACCESS: &str = "data.access";
pub const SECRET: &str = "account.credential";
pub const NETWORK: &str = "network.call";
pub const DEPS_ADD: &str = "deps.add";
pub const COMMIT: &str = "vcs.commit.branch";
pub const PUSH_MAIN: &str = "vcs.push.main";
pub const REWRITE: &str = "vcs.history.rewrite";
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
    [RUN, WRITE, COMMIT, "deps.install"].contains(&class)
}

/// Lower for a class that does more harm, and then for one that tells its approver more.
pub fn mildness(class: &str) -> usize {
    const GRAVEST_FIRST: &str = "policy.edit* account.credential files.delete.out_of_scope vcs.history.rewrite data.delete
        release.publish infra.change system.change vcs.push.main communicate.* data.access release.* files.write.out_of_scope
        deps.add network.call vcs.push.branch vcs.pr.open vcs.comment";
    let known = GRAVEST_FIRST.split_ascii_whitespace().position(|pattern| crate::pattern::like(pattern, class));
    known.unwrap_or(match class {
        _ if class.starts_with("read.") => 103,
        _ if works_in_place(class) => 102,
        UNKNOWN => 101,
        _ => 100,
    })
}
