//! A project's tasks: the targets of `make`, the scripts of `npm`, and their like.

use std::mem;

use crate::{
    class::DATA_DELETE,
    classifier::Classifier,
    names,
    pattern::{is_literal, listed, shown},
    saved,
    shell::{State, Value, is_name},
};

/// What is no development work, whatever its task is called.
const NEVER_LOCAL: &str = "release.publish vcs.push.* communicate.*";

/// What a task runs: other tasks, and then commands.
type Definition = (Vec<String>, Vec<String>);

impl Classifier<'_> {
    pub(super) fn task(&mut self, program: &str, name: &str, state: &State) {
        match name.split_once('=') {
            Some((variable, value)) if is_name(variable) && !value.contains(['$', ';', '`', '|', '&', '>']) => {
                self.export(variable, value, state);
            }
            // The number after `make -j`.
            None if name.bytes().all(|byte| byte.is_ascii_digit()) => {}
            None if is_literal(name) && names::is_local_task(name) => {
                let (outer, unexplained) = (mem::take(&mut self.findings), self.unexplained);
                self.run_definition(program, name, state);
                let mut inner = mem::replace(&mut self.findings, outer).classes;
                inner
                    .retain(|class, _| listed(NEVER_LOCAL, class) || (class == DATA_DELETE && self.so_far.loses_files));
                inner.keys().for_each(|class| self.note(class, format_args!("the task {} does that", shown(name))));
                self.unexplained = unexplained;
            }
            None if is_literal(name)
                && !names::leaves_the_project(name)
                && self.run_definition(program, name, state) => {}
            _ => self.unreadable(format_args!("what {} does in {} is up to the project", shown(name), shown(program))),
        }
    }

    /// False if the task's commands cannot be found.
    fn run_definition(&mut self, program: &str, name: &str, state: &State) -> bool {
        let Some(folder) = state.folders.first().filter(|_| state.folders.len() == 1) else { return false };
        let definition = match program.split(' ').next() {
            Some("make" | "gmake") => {
                self.text_of(&format!("{folder}/Makefile")).and_then(|text| make_target(&text, name))
            }
            Some("npm" | "pnpm" | "yarn" | "bun") => {
                self.text_of(&format!("{folder}/package.json")).and_then(|text| package_script(&text, name))
            }
            _ => None,
        };
        let Some((tasks, commands)) = definition else { return false };
        // Once for each, unless only some of what it does was kept.
        let mark = format!("{folder} {program} {name}");
        if self.so_far.tasks.insert(mark.clone()) {
            self.nested(|this| {
                tasks.iter().for_each(|task| this.task(program, task, state));
                commands
                    .iter()
                    .for_each(|command| drop(this.shell(command, &State::at([folder.clone()]), &Value::Unknown)));
            });
            if !names::is_local_task(name) {
                self.so_far.tasks.remove(&mark);
            }
        }
        true
    }
}

fn package_script(manifest: &str, name: &str) -> Option<Definition> {
    let scripts = saved::settings("package.json", manifest)?["scripts"].take();
    scripts.get(name)?;
    let commands =
        ["pre", "", "post"].iter().filter_map(|step| scripts[format!("{step}{name}")].as_str().map(str::to_owned));
    Some((Vec::new(), commands.collect()))
}

/// A variable of make's reads as a command that the hook does not know.
fn make_target(makefile: &str, name: &str) -> Option<Definition> {
    let (mut definition, mut is_its_rule) = (None::<Definition>, false);
    for line in makefile
        .replace("\r\n", "\n")
        .replace("\\\n", " ")
        .lines()
        .filter(|line| !line.starts_with('#') && !line.is_empty())
    {
        if let Some(command) = line.strip_prefix('\t') {
            let commands = definition.iter_mut().filter(|_| is_its_rule).map(|definition| &mut definition.1);
            commands.for_each(|commands| {
                commands.push(command.trim_start_matches(['@', '-', '+', ' ']).replace("$$", "$"))
            });
        } else if !listed("if* else* endif*", line) || line.contains(':') {
            let rule = line
                .split('#')
                .next()?
                .split_once(':')
                .filter(|(targets, _)| targets.split_whitespace().any(|it| it == name));
            is_its_rule = rule.is_some();
            rule.inspect(|(_, needs)| {
                definition.get_or_insert_default().0.extend(needs.split_whitespace().map(str::to_owned))
            });
        }
    }
    definition
}
