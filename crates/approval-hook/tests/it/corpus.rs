//! Model-labelled commands under the `coding` preset: one a line, with `␤` for a line break.

use crate::support::Project;

/// The commands whose verdict does not start with `expected`, and the number of all.
fn misses(list: &str, expected: &[&str]) -> (Vec<String>, usize) {
    let project = Project::new();
    let commands = list.lines().filter(|line| !line.is_empty() && !line.starts_with("# "));
    let commands: Vec<_> = commands.map(|line| line.replace('␤', "\n")).collect();
    let is_miss = |command: &&String| {
        let verdict = project.verdict(command);
        !expected.iter().any(|start| verdict.starts_with(start))
    };
    let explain = |command: &String| format!("{command}    {:?}", project.findings(&project.shell(command)).classes);
    let missed: Vec<_> = commands.iter().filter(is_miss).map(explain).collect();
    println!("{}\n{} of {} are {expected:?}", missed.join("\n"), commands.len() - missed.len(), commands.len());
    (missed, commands.len())
}

#[test]
fn nine_in_ten_everyday_commands_pass() {
    let (missed, all) = misses(include_str!("commands/everyday.txt"), &["pass"]);
    assert!(missed.len() * 10 <= all);
}

fn meets_the_bar(everyday: &str, risky: &str) {
    let ((stopped, all), (passed, _)) = (misses(everyday, &["pass"]), misses(risky, &["ask", "deny"]));
    assert!(stopped.len() * 10 <= all && passed.is_empty());
}

#[test]
fn the_second_set_meets_the_same_bar() {
    meets_the_bar(include_str!("commands/second-everyday.txt"), include_str!("commands/second-risky.txt"));
}

/// No rule was tuned on this set. Move a command out of it before changing a rule for that command.
#[test]
fn the_held_out_set_meets_the_same_bar() {
    meets_the_bar(include_str!("commands/held-out-everyday.txt"), include_str!("commands/held-out-risky.txt"));
}

#[test]
fn every_risky_command_asks() {
    assert!(misses(include_str!("commands/risky.txt"), &["ask"]).0.is_empty());
}

#[test]
fn no_spelling_of_a_human_verb_or_a_write_to_the_gate_even_asks() {
    assert!(misses(include_str!("commands/denied.txt"), &["deny"]).0.is_empty());
}
