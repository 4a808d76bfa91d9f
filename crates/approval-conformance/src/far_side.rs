use std::{io, time::Duration};

/// How long [`Fault::Stall`] lasts, and how long the suite waits for an adapter under a fault.
pub const STALL: Duration = Duration::from_secs(5);
/// The path that a staged redirect leads to.
pub const REDIRECT_TARGET: &str = "/conformance-redirected";

/// A stand-in for whatever the adapter acts on. [`HttpStandIn`](crate::HttpStandIn) is one, and so is a closure that
/// lists the effects:
///
/// ```
/// use approval_conformance::FarSide;
///
/// let folder = tempfile::tempdir()?;
/// let journal = folder.path().join("journal");
/// std::fs::write(&journal, "first\nsecond\n")?;
///
/// let far_side = move || Ok(std::fs::read_to_string(&journal)?.lines().map(String::from).collect());
/// assert_eq!(far_side.effects()?, ["first", "second"]);
/// # Ok::<(), std::io::Error>(())
/// ```
pub trait FarSide: Send + Sync {
    /// Every effect so far, oldest first, each as text that holds its content. Reads and refused requests are none.
    fn effects(&self) -> io::Result<Vec<String>>;

    /// Meets every later request for an effect with `fault`, and returns true. If it returns false, the check that
    /// needs this fault is skipped.
    fn inject(&self, _fault: Fault) -> bool {
        false
    }

    /// Whether [`stage`](Self::stage) knows `fault` in this `way`. It is asked for every fault but `Refuse`, `Cut` and
    /// `ServerError`. The way is 0, except for the faults that say otherwise.
    fn can_stage(&self, _fault: Fault, _way: usize) -> bool {
        false
    }

    /// Like [`inject`](Self::inject), for what [`can_stage`](Self::can_stage) allows.
    fn stage(&self, fault: Fault, _way: usize) {
        self.inject(fault);
    }

    /// Every request so far, effect or not, as text that holds its credentials. `None` means that it keeps none.
    fn received(&self) -> Option<Vec<String>> {
        None
    }

    /// Every answer so far, oldest first, as text that holds any id that it gave. `None` means that it keeps none.
    fn answered(&self) -> Option<Vec<String>> {
        None
    }
}

impl<F: Fn() -> io::Result<Vec<String>> + Send + Sync> FarSide for F {
    fn effects(&self) -> io::Result<Vec<String>> {
        self()
    }
}

/// A way for a [`FarSide`] to go wrong.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fault {
    /// Says no, and has no effect.
    Refuse,
    /// Has the effect, and hangs up without answering.
    Cut,
    /// Has the effect, and answers with an error that leaves the outcome open, such as HTTP 500.
    ServerError,
    /// Asks for a later try, as HTTP 429 does, and has no effect.
    RateLimit,
    /// Takes no connection.
    Unreachable,
    /// Has the effect, and says nothing for at least five seconds.
    Stall,
    /// Has the effect, and answers with a success whose content cannot be read.
    Garbled,
    /// Has the effect, and a gateway answers HTTP 502, 503 or 504, which are the ways 0 to 2.
    Gateway,
    /// Has no effect, and answers HTTP 307 with the path `/conformance-redirected` on another server.
    Redirect,
    /// Has the effect, and answers HTTP 303 with the same address.
    SeeOther,
    /// Has no effect, and gives the provider's own refusal. Each way, from 0, is another.
    StatedRefusal,
    /// Has the effect, and gives the provider's own answer that leaves the outcome open. Each way is another.
    StatedDoubt,
}
