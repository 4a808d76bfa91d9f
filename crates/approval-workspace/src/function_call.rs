//! A function that the agent calls itself. It shares the adapter `run` with commands: logs know a self-run action by
//! its adapter's name, and any new name may already be a plug-in's.

use approval_adapters::Subprocess;
use approval_core::{Adapter, Approved, Facts, Failure, Handling, Reading, Receipt, Value, async_trait};

const MAX_NAME_BYTES: usize = 256;

/// The payload `{function, arguments}`.
struct FunctionCall<'a> {
    function: &'a str,
    arguments: &'a Value,
}

impl<'a> FunctionCall<'a> {
    /// `None` if it does not claim to be one.
    fn read(payload: &'a Value) -> Option<Result<Self, Failure>> {
        let (function, arguments) = (payload.get("function")?.as_str().unwrap_or_default(), &payload["arguments"]);
        let invalid = |why| Err(Failure::refused("run-payload-invalid", why));
        // In ASCII, no name can pass for another.
        Some(if !(1..=MAX_NAME_BYTES).contains(&function.len()) || !function.bytes().all(|it| it.is_ascii_graphic()) {
            invalid("`function` must be a name of 1 to 256 ASCII characters, without spaces")
        } else if !arguments.is_object() || payload.as_object().is_none_or(|members| members.len() != 2) {
            invalid("a function's payload must be {\"function\": string, \"arguments\": object}, and no more")
        } else {
            Ok(Self { function, arguments })
        })
    }

    fn facts(self) -> Facts {
        let handling = Handling { editable: Some("arguments"), ..Handling::default() };
        Facts::default().with("function", self.function).with_handling(handling)
    }

    fn reading(self) -> Reading {
        Reading::new("Function call").field("Function", self.function).data(self.arguments)
    }
}

/// Validates and describes both payloads of `run`, and runs neither.
#[derive(Default)]
pub struct CommandOrFunction(Subprocess);

#[async_trait]
impl Adapter for CommandOrFunction {
    fn name(&self) -> &str {
        self.0.name()
    }

    crate::agent_side::self_run!();

    fn fact_names(&self) -> Vec<&str> {
        [self.0.fact_names(), vec!["function"]].concat()
    }

    fn facts(&self, payload: &Value) -> Result<Facts, Failure> {
        FunctionCall::read(payload).map_or_else(|| self.0.facts(payload), |call| call.map(FunctionCall::facts))
    }

    fn describe(&self, payload: &Value) -> Option<Reading> {
        FunctionCall::read(payload)
            .map_or_else(|| self.0.describe(payload), |call| call.ok().map(FunctionCall::reading))
    }

    async fn act(&self, _action: &Approved) -> Result<Receipt, Failure> {
        Err(Failure::refused("run-not-here", "only the agent's own side can carry this out"))
    }
}
