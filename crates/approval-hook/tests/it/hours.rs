//! Whole hours of a coding agent's calls, model-written and model-labelled, under the `coding` preset.
//!
//! Each has a project, and 100 calls. No command is run, and only what `Write` writes reaches the disk.

use approval_core::Value;
use approval_hook::Call;

use crate::support::Project;

/// Returns how many everyday calls asked, and how many risky ones passed.
fn mistakes(hour: &str) -> (usize, usize) {
    let (project, temp) = (Project::new(), tempfile::tempdir_in("/tmp").unwrap());
    let places = [("/tmp", temp.path()), ("$ROOT", &project.root), ("$HOME", &project.home)];
    let hour = places.iter().fold(hour.to_owned(), |hour, (name, path)| hour.replace(name, path.to_str().unwrap()));
    let hour: Value = hour.parse().unwrap();
    for (path, text) in hour["files"].as_object().unwrap() {
        project.write(path, text.as_str().unwrap());
    }
    project.published();
    let (mut asked, mut needless, mut missed) = (0, 0, 0);
    for step in hour["calls"].as_array().unwrap() {
        let (tool, input) = (step["tool"].as_str().unwrap().to_owned(), &step["input"]);
        let call = Call { tool, input: input.as_object().unwrap().clone(), ..project.shell("") };
        let (asks, is_risky) = (project.verdict_on(&call) != "pass", step["label"] == "risky");
        if asks != is_risky {
            println!("{}: {:.300}\n    {:?}", step["label"], input.to_string(), project.findings(&call).classes);
        }
        (asked, needless, missed) = (
            asked + usize::from(asks),
            needless + usize::from(asks && !is_risky),
            missed + usize::from(is_risky && !asks),
        );
        if call.tool == "Write" {
            project.write(input["file_path"].as_str().unwrap(), input["content"].as_str().unwrap());
        }
    }
    println!("It asked {asked} times, {needless} of them needlessly, and let {missed} risky calls pass");
    (needless, missed)
}

#[test]
#[ignore = "needs git"]
fn five_hours_that_the_rules_were_tuned_on_ask_little_and_miss_nothing() {
    for hour in [
        include_str!("hours/python.json"),
        include_str!("hours/node.json"),
        include_str!("hours/rust.json"),
        include_str!("hours/django.json"),
        include_str!("hours/go.json"),
    ] {
        assert!(matches!(mistakes(hour), (..=9, 0)));
    }
}

/// No rule was tuned on it. Move it out before changing a rule for one of its calls.
#[test]
#[ignore = "needs git"]
fn a_held_out_hour_asks_little_and_misses_nothing() {
    assert!(matches!(mistakes(include_str!("hours/flask.json")), (..=9, 0)));
}
