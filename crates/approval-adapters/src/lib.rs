//! The adapters that ship with `approval`. Each is its own crate, behind the feature of the same name, and uses only
//! the public contract of `approval-core`.
//!
//! | Feature | Adapter | Effect |
//! |---|---|---|
//! | `agentmail` | `AgentMail` | A mail or a draft through the AgentMail API |
//! | `email` | `Email` | A mail through an SMTP relay |
//! | `subprocess` | `Subprocess` | A command, on Unix |
//!
//! ```
//! # #[cfg(all(feature = "agentmail", feature = "email"))] {
//! use approval_adapters::{AgentMail, Email};
//! use approval_core::{Adapter, json};
//!
//! let mail = json!({"from": "me@example.org", "to": "zoe@example.org", "subject": "Hi", "body": "Hello"});
//! assert!(Email::default().validate(&mail).is_ok());
//! assert!(AgentMail::default().validate(&mail).is_ok());
//! # }
//! ```

#[cfg(feature = "agentmail")]
pub use approval_adapter_agentmail::{self as agentmail, AgentMail};
#[cfg(feature = "email")]
pub use approval_adapter_email::{self as email, Email};
#[cfg(feature = "subprocess")]
pub use approval_adapter_subprocess::{self as subprocess, Subprocess};
