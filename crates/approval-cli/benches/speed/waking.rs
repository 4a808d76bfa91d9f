//! How soon a waiting agent learns of a grant, and what its waiting costs.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom},
    thread,
    time::{Duration, SystemTime},
};

use approval_log::{EventKind, Record};

use crate::{
    Result,
    measure::{Rounds, Running, run},
    table::{self, Figure, Target},
    verbs,
    workspace::Workspace,
};

const ROUNDS: usize = 9;
/// Time for a new waiter to fall asleep.
const SETTLING: Duration = Duration::from_millis(200);
const IDLING: Duration = Duration::from_secs(6);
/// A quarter of the shortest timer that a waiter has.
const WOKEN: Duration = Duration::from_millis(50);

pub fn in_workspace(workspace: &Workspace) -> Result {
    let waiter = |round| {
        let number = verbs::ROUNDS + round;
        run(&mut workspace.request(number))?;
        let key = format!("ready-{number}:a");
        Ok((Running::start(&mut workspace.approval(&format!("wait {key}")))?, key))
    };
    latency("Grant to the exit of `wait`, 1M records, wall", workspace, waiter)?;
    idle("Idle `wait`, share of a core", &waiter(ROUNDS)?.0)
}

/// `waiter` files a request, and returns a process that waits for it and its key.
pub fn latency(work: &str, workspace: &Workspace, waiter: impl Fn(usize) -> Result<(Running, String)>) -> Result {
    let rounds = Rounds::take(ROUNDS, |round| {
        let (waiter, key) = waiter(round)?;
        thread::sleep(SETTLING);
        let woken = thread::spawn(|| waiter.finish(0).map(|_| SystemTime::now()));
        run(&mut workspace.owner(&format!("grant {key}")))?;
        let acknowledged = SystemTime::now();
        let woken = woken.join().map_err(|_| "the waiter's thread panicked")??;
        let granted = last_grant(workspace)?;
        Ok([woken.duration_since(granted)?, acknowledged.duration_since(granted)?])
    })?;
    let [woken, acknowledged] = rounds.median();
    table::beside(work, woken, "To the exit of `grant`", acknowledged, Target::AtMost(WOKEN.into()));
    Ok(())
}

pub fn idle(work: &str, process: &Running) -> Result {
    // A server finishes its chores within a second of the last record.
    thread::sleep(Duration::from_secs(1) + SETTLING);
    let before = process.cpu_so_far()?;
    thread::sleep(IDLING);
    let share = (process.cpu_so_far()? - before).div_duration_f64(IDLING);
    table::alone(work, Figure::PercentOfACore(100.0 * share), Some(Figure::PercentOfACore(0.1)));
    Ok(())
}

/// The timestamp of the newest grant, which is taken before the record is written and synced.
fn last_grant(workspace: &Workspace) -> Result<SystemTime> {
    let (mut log, mut tail) = (File::open(&workspace.log)?, Vec::new());
    log.seek(SeekFrom::End(-8192))?;
    io::copy(&mut log, &mut tail)?;
    let mut records = tail.rsplit(|&byte| byte == b'\n').filter_map(|line| Record::from_line(line).ok());
    let grant = records.find(|record| record.kind() == EventKind::Granted).ok_or("the grant is not in the log")?;
    Ok(SystemTime::UNIX_EPOCH + Duration::from_millis(grant.ts().millis().try_into()?))
}
