use std::io;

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
}
