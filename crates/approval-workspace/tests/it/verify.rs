use std::fs;

use approval_core::{Code, inspect::CheckpointVerdict};
use approval_workspace::{LogToVerify, Verified};

use crate::scratch::Scratch;

fn verify(scratch: &Scratch, as_its_workspace: bool, with_checkpoints: bool) -> Verified {
    let (paths, workspace) = (scratch.workspace.paths.clone(), as_its_workspace.then(|| scratch.reopened()));
    LogToVerify { paths, workspace, progress: |_, _| {}, public_key: None, head: None }
        .verify(with_checkpoints)
        .unwrap()
}

fn problem(scratch: &Scratch, as_its_workspace: bool) -> Option<Code> {
    verify(scratch, as_its_workspace, false).problem().map(|problem| problem.code)
}

#[test]
fn checkpoints_that_could_not_be_checked_are_no_pass() {
    let verified = verify(&Scratch::attested(), true, true);
    assert_eq!(verified.checkpoints, Some(CheckpointVerdict::Skip));
    assert_eq!(verified.problem().unwrap().code, Code::CheckpointUnchecked);
}

#[test]
fn a_changed_record_is_worse_than_a_torn_tail() {
    let scratch = Scratch::attested();
    scratch.granted("k");
    scratch.tear_the_log();
    assert_eq!(problem(&scratch, true), Some(Code::LogTornTail));
    let log = &scratch.workspace.paths.log;
    fs::write(log, fs::read_to_string(log).unwrap().replace("human:alice", "human:alina")).unwrap();
    assert_eq!(problem(&scratch, true), Some(Code::LogCorrupt));
}

#[test]
fn only_its_own_workspace_knows_that_a_log_was_cut_short() {
    let scratch = Scratch::attested();
    let log = &scratch.workspace.paths.log;
    let earlier = fs::read(log).unwrap();
    scratch.granted("k");
    fs::write(log, earlier).unwrap();
    assert_eq!((problem(&scratch, true), problem(&scratch, false)), (Some(Code::LogRolledBack), None));
}
