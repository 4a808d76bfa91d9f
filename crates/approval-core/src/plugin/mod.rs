//! Adapters as programs, so that an operator can use one without building it in.
//!
//! An author calls [`serve`] from `main`. The operator pins the program in the policy, and [`Plugin`] is the
//! [`Adapter`](crate::Adapter) that runs it. Each call is one process, with one JSON request on its standard input and
//! one reply on its standard output; `docs/plugins.md` has the protocol, for programs in other languages.

mod call;
mod copy;
mod host;
mod pinned;
mod process;
mod protocol;
mod serve;
#[cfg(test)]
mod tests;

pub use host::Plugin;
#[doc(hidden)]
pub use pinned::PinnedProgram;
pub use serve::serve;
