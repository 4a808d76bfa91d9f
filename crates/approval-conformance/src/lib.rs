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
//! approval_conformance::tests!({
//!     let server = HttpStandIn::start()?;
//!     Case::new(Chat, json!({"text": "We shipped."}))
//!         .credential("chat.url", server.url())
//!         .credential("chat.token", "a-made-up-token")
//!         .far_side(server)
//! });
//! ```
//!
//! [`run`] returns the same as a [`Report`], and [`run_program`] tests a plug-in in any language. The adapter really
//! acts, many times, so give it only made-up credentials. `docs/adapters.md` has a tutorial and lists the checks.

mod case;
mod checks;
mod content;
mod far_side;
mod http;
#[cfg(unix)]
mod program;
mod report;
mod rig;
mod runner;
mod spy;

pub use case::{Case, SetupError};
pub use far_side::{FarSide, Fault};
pub use http::{HttpRequest, HttpStandIn};
#[cfg(unix)]
pub use program::run_program;
pub use report::{Checked, Report, Verdict};
pub use runner::run;
#[doc(hidden)]
pub use runner::run_as_test;

/// Defines one `#[test]` for each check, from an expression that makes a [`Case`].
///
/// The expression is evaluated afresh for every check, inside a Tokio runtime, and may use `?` and `.await`. A check
/// that cannot run prints `SKIPPED` and the reason, which `cargo test` does not capture. For several cases, put each
/// call in a module of its own. The [crate's front page](crate) has an example.
#[macro_export]
macro_rules! tests {
    ($case:expr $(,)?) => {
        async fn conformance_case() -> ::core::result::Result<$crate::Case, $crate::SetupError> {
            ::core::result::Result::Ok($case)
        }
        $crate::with_check_names!($crate::define_tests);
    };
}

#[doc(hidden)]
#[macro_export]
macro_rules! define_tests {
    ($($check:ident)*) => {$(
        #[test]
        fn $check() {
            $crate::run_as_test(::core::module_path!(), ::core::stringify!($check), conformance_case);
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
            facts
        }
    };
}
