//! Tests an [`Adapter`](approval_core::Adapter) through a real gate, against a stand-in for its far side.
//!
//! Describe one [`Case`], and [`tests!`] turns it into a test for each check:
//!
//! ```
//! # use approval_core::{Adapter, Approved, Failure, Receipt, async_trait};
//! # struct Chat;
//! # #[async_trait]
//! # impl Adapter for Chat {
//! #     fn name(&self) -> &str { "chat" }
//! #     fn classes(&self) -> Vec<&str> { vec!["public.post"] }
//! #     async fn act(&self, _: &Approved) -> Result<Receipt, Failure> { Ok(Receipt::default()) }
//! # }
//! use approval_conformance::{Case, HttpStandIn};
//! use approval_core::json;
//!
//! approval_conformance::tests!(strict: {
//!     let server = HttpStandIn::start()?;
//!     Case::new(Chat, json!({"text": "We shipped."}))
//!         .credential("chat.url", server.url())
//!         .credential("chat.token", "a-made-up-token")
//!         .far_side(server)
//!         .waive("probe_is_read_only", "it has no probe")
//! });
//! ```
//!
//! The first run says what else the case must state or waive. [`run_strict`] returns the same as a [`Report`], and
//! [`run_program_strict`] tests a plug-in in any language. The adapter really acts, many times, so give it only
//! made-up credentials. `docs/conformance.md` lists the checks.

mod case;
mod checks;
mod content;
mod far_side;
mod fields;
mod harness;
mod http;
mod pattern;
#[cfg(unix)]
mod program;
mod report;
mod rig;
mod runner;
mod schema;
mod spy;
mod vary;
mod watch;

pub use case::{Case, SetupError};
pub use far_side::{FarSide, Fault};
pub use http::{HttpRequest, HttpStandIn};
#[cfg(unix)]
#[doc(hidden)]
pub use program::Declared;
#[cfg(unix)]
pub use program::{run_program, run_program_strict};
pub use report::{Checked, Report, Verdict};
#[doc(hidden)]
pub use runner::Run;
pub use runner::{run, run_strict};

/// Defines one `#[test]` for each check, from an expression that makes a [`Case`].
///
/// The expression is evaluated afresh for every try, inside a Tokio runtime, and may use `?` and `.await`. For several
/// cases, put each call in a module of its own. The [crate's front page](crate) has an example.
///
/// After `strict:`, a check that cannot run or that warns fails, unless the case [waives](Case::waive) it. Without
/// it, such a check prints `SKIPPED` or `WARNING` and the reason, and `cargo test` counts it as passed.
#[macro_export]
macro_rules! tests {
    (strict: $case:expr $(,)?) => {
        $crate::tests!(@strict true, $case);
    };
    (@strict $strict:literal, $case:expr) => {
        static CONFORMANCE_RUN: $crate::Run = $crate::Run::new($strict);
        async fn conformance_case() -> ::core::result::Result<$crate::Case, $crate::SetupError> {
            ::core::result::Result::Ok($case)
        }
        $crate::with_check_names!($crate::define_tests);
    };
    ($case:expr $(,)?) => {
        $crate::tests!(@strict false, $case);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! define_tests {
    ($($check:ident)*) => {$(
        #[test]
        fn $check() {
            CONFORMANCE_RUN.test(::core::module_path!(), ::core::stringify!($check), conformance_case);
        }
    )*};
}

/// The one list of checks, so that the tests and the report cannot differ.
#[doc(hidden)]
#[macro_export]
macro_rules! with_check_names {
    ($then:path) => {
        $then! {
            manifest
            one_effect approved_content start_before_effect provider_reference
            precheck_is_read_only probe_is_read_only observe_is_read_only
            bad_token wrong_bytes wrong_class single_use racing_spends tokenless refused_precheck
            missing_credential declared_credentials credential_scope no_secret_returned
            failure_recorded far_side_refusal cut_connection server_error panic_is_unknown
            facts varied_facts cost
            schema_fits description unknown_members varied_content added_content exact_effect idempotency_key
            real_reference credential_sent no_secret_in_url no_secret_printed
            time_out rate_limit no_connection redirect gateway_error garbled_answer provider_failures
        }
    };
}
