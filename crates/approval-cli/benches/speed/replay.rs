//! Replaying a log under a draft with a rule.

use std::fs;

use crate::{
    Result,
    measure::{Rounds, run},
    table::{self, Figure, Target},
    workspace::Workspace,
};

const RULE: &str = "\
```yaml approval-extensions
rules:
  bot: { class: communicate.*, agents: [bot], autonomy: autonomous, allow_irreversible: true }
```
";

pub fn whole_log(large: &Workspace) -> Result {
    fs::write(large.dir.join("draft.md"), fs::read_to_string(large.dir.join("APPROVAL.md"))? + RULE)?;
    let (replay, verify) = ("policy replay draft.md --json", "log verify");
    let first = run(&mut large.approval(replay))?;
    if serde_json::from_str::<serde_json::Value>(&first.stdout)?["fewer_questions"].as_u64() < Some(199_000) {
        return Err(format!("not every action was replayed: {}", first.stdout).into());
    }
    let wall = |arguments| run(&mut large.approval(arguments)).map(|finished| finished.wall);
    let [ours, verifying] = Rounds::take(3, |_| Ok([wall(replay)?, wall(verify)?]))?.best();
    table::beside("`policy replay`, 1M records, wall", ours, "`log verify`", verifying, Target::None);
    table::alone("`policy replay`, 1M records, peak memory", first.peak_memory, Some(Figure::Mebibytes(64.0)));
    Ok(())
}
