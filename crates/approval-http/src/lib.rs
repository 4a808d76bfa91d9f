//! An HTTP client for adapters. It sends a secret only where it is told, and says truly whether the effect happened.
//!
//! ```no_run
//! use approval_core::{Approved, Failure, Receipt};
//! use approval_http::Client;
//!
//! async fn act(action: &Approved) -> Result<Receipt, Failure> {
//!     let key = action.credentials().get("chat.key")?;
//!     let request = Client::new("chat", "https://chat.example.org")?.post("v1/messages").bearer(&key);
//!     request.json(action.payload()).send().await?.receipt("/id")
//! }
//! ```
//!
//! A [`Client`] talks to one address, over HTTPS unless that is this machine. It follows no redirect, never repeats a
//! request, and heeds neither proxy variables nor `SSL_CERT_FILE`: it trusts Mozilla's root certificates. An answer has
//! 30 seconds and 8 MiB. No failure quotes the URL, a header or a body. It needs a Tokio runtime with I/O and the timer on.
//!
//! | What happened | [`Failure`](approval_core::Failure) | Code, for a client named `chat` |
//! |---|---|---|
//! | The address is not safe | Refused | `chat-config-invalid` |
//! | The request cannot be written | Refused | `chat-request-invalid` |
//! | No connection, or no TLS session | Temporary | `chat-unreachable` |
//! | 429 | Temporary | `chat-429` |
//! | Any other 4xx but 408 and 409 | Refused | Such as `chat-403` |
//! | 408, 409, 5xx or a redirect | Unknown | Such as `chat-502` |
//! | A time-out or a cut connection | Unknown | `chat-no-answer` |
//! | A 2xx that is too long, is not JSON or lacks the id | Unknown | `chat-bad-answer` |
//!
//! A request that is marked [`read_only`](Request::read_only) is never unknown. Where a provider means something else
//! by a status, or puts errors in a 200, use [`Request::exchange`] and read the [`Answer`] yourself.

mod answer;
mod authorizer;
mod client;
mod form;
mod request;
#[cfg(feature = "declared")]
mod schema;
mod token_endpoint;
mod token_source;

pub use answer::{Answer, NoAnswer};
#[doc(hidden)]
pub use authorizer::Authorizer;
pub use client::{Base, Client, ClientBuilder};
#[doc(hidden)]
pub use form::{escaped, form_fields};
pub use request::Request;
#[cfg(feature = "declared")]
#[doc(hidden)]
pub use schema::Schema;
#[doc(hidden)]
pub use token_source::TokenSource;
