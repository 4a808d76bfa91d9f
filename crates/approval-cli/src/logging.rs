//! The server's own log, on stderr.

use std::{fmt, io};

use approval_core::{
    Value, json,
    log::{Clock, SystemClock},
};
use clap::ValueEnum;
use tracing::{
    Event, Level, Subscriber,
    field::{Field, Visit},
};
use tracing_subscriber::{
    filter::Targets,
    fmt::{FmtContext, FormatEvent, FormatFields, format::Writer, layer},
    prelude::*,
    registry::LookupSpan,
};

use crate::reply::json_text;

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

/// Only our own crates are heard, since a library's messages could quote what it sends.
pub fn start(format: LogFormat, level: Level) {
    let ours = tracing_subscriber::registry().with(Targets::new().with_target("approval", level));
    let _ = match format {
        LogFormat::Text => ours.with(layer().with_writer(io::stderr).with_target(false)).try_init(),
        LogFormat::Json => ours.with(layer().with_writer(io::stderr).event_format(JsonLine)).try_init(),
    };
}

struct JsonLine;

impl<S: Subscriber + for<'a> LookupSpan<'a>, N: for<'a> FormatFields<'a> + 'static> FormatEvent<S, N> for JsonLine {
    fn format_event(&self, _: &FmtContext<'_, S, N>, mut writer: Writer<'_>, event: &Event<'_>) -> fmt::Result {
        let level = event.metadata().level().as_str().to_lowercase();
        let mut members = Members(json!({"time": SystemClock.now(), "level": level}));
        event.record(&mut members);
        writeln!(writer, "{}", json_text(&members.0.to_string()))
    }
}

struct Members(Value);

impl Visit for Members {
    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0[field.name()] = value.into();
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.0[field.name()] = value.into();
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0[field.name()] = value.into();
    }

    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.0[field.name()] = format!("{value:?}").into();
    }
}
