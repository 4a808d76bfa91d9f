//! What a verb says, and the one place that prints it.

use std::{
    fmt::Write as _,
    io::{self, Write},
    process::ExitCode,
};

use approval_channels::terminal::Screen;
use approval_core::{Code, Refusal, Value, json, visible, visible_lines};
use console::Term;

pub type Answer = Result<Reply, Refusal>;

/// A result in both its forms. Hidden characters are spelt out or escaped when it is printed.
pub struct Reply {
    json: Value,
    text: String,
    status: u8,
    on_stderr: bool,
    is_legible: bool,
}

impl Reply {
    pub fn new(text: impl Into<String>, json: Value) -> Self {
        Self { json, text: text.into(), status: 0, on_stderr: false, is_legible: false }
    }

    /// For a verb that has printed as it went.
    pub fn printed() -> Self {
        Self::new("", Value::Null)
    }

    pub fn status(self, status: u8) -> Self {
        Self { status, ..self }
    }

    pub fn on_stderr(self) -> Self {
        Self { on_stderr: true, ..self }
    }

    /// For a text with prose in it, whose verb has already spelt out the hidden characters that are out of place.
    pub fn legible(self) -> Self {
        Self { is_legible: true, ..self }
    }

    /// Adds a line to the text.
    pub fn followed_by(self, line: &str) -> Self {
        Self { text: format!("{}\n{line}", self.text.trim_end()), ..self }
    }

    /// Adds the members of `more` to the JSON form.
    pub fn with(mut self, more: Value) -> Self {
        if let (Value::Object(members), Value::Object(more)) = (&mut self.json, more) {
            members.extend(more);
        }
        self
    }

    /// A member of the JSON form.
    pub fn member(&self, name: &str) -> &Value {
        &self.json[name]
    }

    pub fn print(mut self, json: bool) -> ExitCode {
        if let Value::Object(members) = &mut self.json {
            members.entry("ok").or_insert((self.status == 0).into());
        }
        let line = if json && !self.json.is_null() {
            json_text(&self.json.to_string())
        } else if self.is_legible {
            self.text.trim_end().into()
        } else {
            visible_lines(self.text.trim_end())
        };
        if self.on_stderr && !line.is_empty() {
            say(&line);
        } else if !line.is_empty()
            && let Err(refusal) = out(&line)
        {
            return Self::from(refusal).print(json);
        }
        self.status.into()
    }
}

impl From<Refusal> for Reply {
    fn from(refusal: Refusal) -> Self {
        let codes =
            [Some(refusal.code.as_str()), refusal.adapter_code.as_deref()].into_iter().flatten().collect::<Vec<_>>();
        let text = format!("approval: {} [{}]", visible(&refusal.message), codes.join(", "));
        Self::new(text, json!({"error": refusal})).status(refusal.code.exit_status()).on_stderr()
    }
}

/// The same JSON, with the characters that a terminal would obey or hide written as escapes.
pub fn json_text(json: &str) -> String {
    let mut safe = String::with_capacity(json.len());
    for c in json.chars() {
        if matches!(c, ' '..='~') || visible(c.encode_utf8(&mut [0; 4])).len() == c.len_utf8() {
            safe.push(c);
        } else {
            c.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(safe, "\\u{unit:04x}"));
        }
    }
    safe
}

/// Prints a line on stdout as it is.
pub fn out(line: &str) -> Result<(), Refusal> {
    written(writeln!(io::stdout(), "{line}"))
}

/// A reader that has seen enough, such as `head`, ends the command quietly.
pub fn written(result: io::Result<()>) -> Result<(), Refusal> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => std::process::exit(141),
        result => result.map_err(|error| Refusal::new(Code::Io, format!("cannot print the result: {error}"))),
    }
}

/// Prints a line on stderr as it is.
pub fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

pub fn screen(term: &Term) -> Screen {
    let columns = term.size_checked().map(|(_, columns)| columns.into());
    Screen { columns, color: term.features().colors_supported() }
}
