//! The `approval` command. It parses arguments, asks and prints; the other crates decide.

mod args;
mod context;
mod deliveries;
mod edited;
mod input;
mod logging;
mod process;
mod prompt;
mod reply;
mod verbs;

use std::process::ExitCode;

use approval_core::{Code, Refusal};
use clap::{Parser, error::ErrorKind};

use crate::{args::Cli, context::Context, reply::Reply};

fn main() -> ExitCode {
    process::survive_file_size_limit();
    if let Some(status) = verbs::hook::shortcut() {
        return status;
    }
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        // Parsed again, so that only a call for help pays for laying it out.
        Err(help)
            if matches!(help.kind(), ErrorKind::DisplayHelp | ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand) =>
        {
            return usage_error(&args::with_grouped_help().try_get_matches().err().unwrap_or(help));
        }
        Err(error) => return usage_error(&error),
    };
    let json = cli.global.json;
    let reply = Context::new(cli.global).and_then(|context| cli.verb.run(&context));
    reply.unwrap_or_else(Reply::from).print(json)
}

fn usage_error(error: &clap::Error) -> ExitCode {
    let json = std::env::args_os().take_while(|word| word != "--").any(|word| word == "--json");
    if !(json && error.use_stderr()) {
        error.exit();
    }
    Reply::from(Refusal::new(Code::Usage, error.to_string().trim())).print(json)
}
