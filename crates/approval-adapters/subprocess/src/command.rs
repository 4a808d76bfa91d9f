//! The payload.

use std::{ffi::OsStr, path::Path};

use approval_core::{BodyFormat, Facts, Failure, Reading, Value, json, shell_word, visible};
use serde::{Deserialize, Serialize};

use crate::script::Script;

#[derive(Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Command {
    pub argv: Vec<String>,
    pub cwd: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    script: Option<Script>,
}

impl Command {
    pub fn bind(argv: &[impl AsRef<OsStr>], cwd: &Path) -> Result<Self, Failure> {
        let text = |word: &OsStr| {
            let problem = || invalid(format!("{} is not UTF-8, which a payload cannot hold", word.display()));
            word.to_str().map(str::to_owned).ok_or_else(problem)
        };
        let argv = argv.iter().map(|word| text(word.as_ref())).collect::<Result<_, _>>()?;
        let command = Self { argv, cwd: text(cwd.as_os_str())?, script: None }.checked()?;
        Ok(Self { script: Script::of(&command.argv, cwd)?, ..command })
    }

    pub fn parse(payload: &Value) -> Result<Self, Failure> {
        let shape = "the payload must be {\"argv\": [strings], \"cwd\": string}, as `approval run` writes it";
        // serde would also take a list for a struct.
        if !payload.is_object() {
            return Err(invalid(shape));
        }
        Self::deserialize(payload).map_err(|error| invalid(format!("{shape}: {error}")))?.checked()
    }

    fn checked(self) -> Result<Self, Failure> {
        if self.argv.first().is_none_or(String::is_empty) {
            return Err(invalid("`argv` must start with a program"));
        }
        if self.argv.iter().chain([&self.cwd]).any(|word| word.contains('\0')) {
            return Err(invalid("`argv` and `cwd` cannot hold a NUL"));
        }
        if !Path::new(&self.cwd).is_absolute() {
            return Err(invalid("`cwd` must be an absolute path"));
        }
        Ok(self)
    }

    pub fn check_unchanged(&self) -> Result<(), Failure> {
        let now = Script::of(&self.argv, self.cwd.as_ref())?;
        match now.as_ref().or(self.script.as_ref()) {
            Some(Script { path, .. }) if now != self.script => Err(Failure::refused(
                "run-script-changed",
                format!("{} is not as it was when approved; restore it, or ask again", visible(path)),
            )),
            _ => Ok(()),
        }
    }

    pub fn facts(self) -> Facts {
        let facts = Facts::default().with("program", self.argv.first().cloned()).with("argv", self.argv);
        // With `..` it could start like one folder and be another.
        if self.cwd.split('/').any(|step| step == "..") { facts } else { facts.with("cwd", self.cwd) }
    }

    pub fn reading(&self) -> Reading {
        let script = self.script.as_ref().map_or("none bound; files that it reads may change".into(), Script::summary);
        let mut words: Vec<_> = self.argv.iter().map(|word| shell_word(word)).collect();
        // Unquoted, a first word such as `A=b` would read as a variable and the second as the program.
        if let Some(program) = words.first_mut().filter(|word| word.contains('=') && !word.starts_with('\'')) {
            *program = format!("'{program}'").into();
        }
        Reading::new("Command")
            .field("Folder", &self.cwd)
            .field("Script", script)
            .body(BodyFormat::Code, words.join(" "))
            .bound_files(self.script.iter().map(|script| (script.path.as_str(), script.sha256)))
    }

    pub fn schema() -> Value {
        json!({
            "type": "object",
            "properties": {
                "argv": {"type": "array", "items": {"type": "string"}, "minItems": 1},
                "cwd": {"type": "string", "description": "An absolute path"},
                "script": Script::schema(),
            },
            "required": ["argv", "cwd"],
            "additionalProperties": false,
        })
    }
}

fn invalid(problem: impl Into<String>) -> Failure {
    Failure::refused("run-payload-invalid", problem)
}
