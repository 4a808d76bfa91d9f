//! Classifying a host's tools.

use std::path::Path;

use approval_workspace::agent_side::HostCallPayload;
use percent_encoding::percent_decode_str;
use serde_json::Value as Json;

use crate::{
    Call, Host, class,
    classifier::Classifier,
    dialect::Kind,
    pattern::{DEEP, like, listed, shown},
    place::{self, Access},
    program::is_loopback,
    shell::{State, Value},
};

impl Classifier<'_> {
    pub(crate) fn tool(&mut self, call: &Call) {
        let kind = Kind::of(call);
        let (subjects, mut state) = (texts(call, kind.members()), State::at([place::physical(&call.cwd)]));
        let folders = texts(
            call,
            if matches!(kind, Kind::Shell | Kind::Patch | Kind::Search) {
                HostCallPayload::FOLDER_MEMBERS
            } else {
                &[]
            },
        );
        if let Some(folder) = folders.first() {
            state = State::at(self.absolute(folder, &state).iter().map(|folder| place::physical(folder)));
        }
        self.is_folder_certain = !(call.host == Host::Codex && matches!(kind, Kind::Shell) && folders.is_empty());
        // The classifier's own marks are control characters, and a shell drops NUL.
        let is_odd = |text: &&str| text.contains(|c: char| c < '\t');
        if is_odd(&&*call.cwd) || (subjects.iter().any(is_odd) && !matches!(kind, Kind::Patch)) {
            self.unreadable("it holds control characters");
        }
        let is_named = self.operators_tool_rule(&call.tool);
        match kind {
            Kind::Shell => subjects.iter().for_each(|command| drop(self.shell(command, &state, &Value::Unknown))),
            Kind::Patch => subjects.iter().for_each(|patch| self.codex_patch(patch, &state)),
            Kind::File(access) => subjects.iter().for_each(|path| self.file(call, access, path, &state)),
            Kind::Search => self.search(call, &state),
            _ if let Some(access) = is_named => self.paths_in(call, access, &state),
            Kind::Web => self.note(class::READ_WEB, shown(texts(call, &["url"]).first().unwrap_or(&&*call.tool))),
            Kind::Socket => match call.input["ws"]["url"].as_str().unwrap_or_default() {
                url if is_loopback(&url.replacen("ws", "http", 1)) => {}
                url => self.note(class::NETWORK, format_args!("it connects to {}", shown(url))),
            },
            Kind::Resource => {
                self.note("read.remote", shown(&call.tool));
                let files = texts(call, &["uri"]).into_iter().filter_map(|uri| uri.strip_prefix("file://"));
                files.for_each(|path| self.touch(Access::Read, &percent_decode_str(path).decode_utf8_lossy(), &state));
            }
            Kind::Discard => self.note(class::DATA_DELETE, "it removes a worktree and its changes"),
            Kind::Inward => {}
            Kind::Other if self.is_gates_own(call) => self.note(class::READ, "the gate judges its own tools"),
            Kind::Other => {
                self.unreadable(format_args!("no rule says what the tool {} does", shown(&call.tool)));
                self.findings.undescribed.insert(call.tool.clone());
            }
        }
    }

    fn file(&mut self, call: &Call, access: Access, path: &str, state: &State) {
        self.touch(access, path, state);
        // Gemini corrects a path after the hook has seen it, and edits a missing file wherever one has that name.
        if call.host == Host::Gemini {
            let decoded =
                percent_decode_str(path.trim_start_matches('@').trim_start_matches("file://")).decode_utf8_lossy();
            self.touch(access, &decoded, state);
            let is_missing = || !self.absolute(&decoded, state).iter().any(|path| Path::new(path).exists());
            if call.tool == "replace" && !decoded.starts_with('/') && is_missing() {
                self.touch(Access::Mention, &format!("{DEEP}/{decoded}"), state);
            }
        }
    }

    fn search(&mut self, call: &Call, state: &State) {
        let named = texts(call, &["path", "paths"]);
        for folder in if named.is_empty() { vec!["."] } else { named } {
            self.touch(Access::Read, folder, state);
            texts(call, &["glob", "include", "include_pattern"])
                .iter()
                .for_each(|filter| self.searches(folder, filter, state));
        }
    }

    /// Gives the class of the operator's most exact rules, and returns what that lets the tool do with a path.
    fn operators_tool_rule(&mut self, tool: &str) -> Option<Access> {
        let matching = self.rules.tools.iter().filter(|(pattern, _)| like(pattern, tool));
        let exactness = |pattern: &str| (!pattern.contains('*'), pattern.replace('*', "").len());
        let best = matching.clone().map(|(pattern, _)| exactness(pattern)).max()?;
        let mut access = Access::Read;
        for (pattern, class) in matching.filter(|(pattern, _)| exactness(pattern) == best) {
            self.note(class.as_str(), format_args!("the policy's rule for {}", shown(pattern)));
            access = if class.is_read() { access } else { Access::Mention };
        }
        Some(access)
    }

    fn paths_in(&mut self, call: &Call, access: Access, state: &State) {
        let is_path =
            |member: &str| listed("*path *paths file files filename source destination", &member.to_lowercase());
        let members: Vec<_> = call.input.keys().map(String::as_str).filter(|member| is_path(member)).collect();
        texts(call, &members).iter().for_each(|path| self.touch(access, path, state));
    }
}

/// The text in each of these members, or in each item of one that is a list.
fn texts<'c>(call: &'c Call, members: &[&str]) -> Vec<&'c str> {
    let values = members.iter().filter_map(|member| call.input.get(*member));
    values
        .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice))
        .filter_map(Json::as_str)
        .collect()
}
