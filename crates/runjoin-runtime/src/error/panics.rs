//! Panics as errors. Where one was raised tells a library that met corrupt bytes from a bug of runjoin's own.

use std::cell::Cell;
use std::fmt::{self, Display};
use std::panic::{self, AssertUnwindSafe, PanicHookInfo};
use std::sync::Once;

use super::{Error, Result};

thread_local! {
    /// Whether a panic on this thread would be caught here.
    static CATCHING: Cell<bool> = const { Cell::new(false) };
    /// The file and line of the panic that is being caught. Only the panic hook is told of them.
    static PLACE: Cell<Option<String>> = const { Cell::new(None) };
}

/// A panic that was caught.
pub(crate) struct Panic {
    message: String,
    /// Unknown if the program has since replaced the panic hook.
    place: Option<String>,
}

impl Panic {
    /// Runs `work`, and keeps its panic off standard error.
    pub fn catch<T>(work: impl FnOnce() -> T) -> Result<T, Self> {
        silence_contained_panics();
        let outer = CATCHING.replace(true);
        let outcome = panic::catch_unwind(AssertUnwindSafe(work));
        CATCHING.set(outer);
        outcome.map_err(|payload| match payload.downcast::<Self>() {
            Ok(resumed) => *resumed,
            Err(payload) => {
                let text = payload.downcast_ref::<String>().map(String::as_str);
                let message = text.or(payload.downcast_ref::<&str>().copied()).unwrap_or("no detail");
                Self { message: message.into(), place: PLACE.take() }
            }
        })
    }

    /// Goes on unwinding, perhaps on another thread.
    pub fn resume(self) -> ! {
        if CATCHING.get() { panic::resume_unwind(Box::new(self)) } else { panic!("{self}") }
    }

    /// Whether it was raised in the source of one of runjoin's crates.
    fn is_own(&self) -> bool {
        let folder = self.place.as_ref().and_then(|place| place.rsplit_once("/src/")?.0.rsplit('/').next());
        folder.is_some_and(|name| name.starts_with("runjoin"))
    }
}

impl Display for Panic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.place.iter().try_for_each(|place| write!(f, " (at {place})"))
    }
}

/// Runs `work`, and reports a panic as [`Error::Internal`].
pub fn contain_bug<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    Panic::catch(work).unwrap_or_else(|panic| Err(Error::Internal(panic.to_string())))
}

/// Runs a decoder. Libraries may panic on corrupt bytes, so their panics are reported as bad data in `what`.
/// runjoin's own code must not, whatever the bytes, and its panics are [`Error::Internal`].
pub fn contain_panic<T>(what: impl Display, decode: impl FnOnce() -> Result<T>) -> Result<T> {
    Panic::catch(decode).unwrap_or_else(|panic| {
        Err(match panic.is_own() {
            true => Error::Internal(format!("{panic}, while reading {what}")),
            false => Error::Data(format!("{what} is corrupt: {}", panic.message)),
        })
    })
}

/// Adds a panic hook that keeps the panics which become errors off standard error, and passes all others to the hook
/// before it. This happens once, at the latest when a panic first has to be contained.
pub fn silence_contained_panics() {
    static ADDED: Once = Once::new();
    // A thread that is unwinding may not change the hook.
    if std::thread::panicking() {
        return;
    }
    ADDED.call_once(|| set_panic_hook(panic::take_hook()));
}

/// Replaces the panic hook with one that is told only of the panics that do not become errors here.
pub fn set_panic_hook(hook: impl Fn(&PanicHookInfo) + Send + Sync + 'static) {
    panic::set_hook(Box::new(move |info| match CATCHING.get() {
        true => PLACE.set(info.location().map(|at| format!("{}:{}", at.file(), at.line()))),
        false => hook(info),
    }));
}

#[cfg(test)]
mod tests {
    use std::sync::Barrier;
    use std::thread;

    use arrow_buffer::Buffer;

    use super::*;
    use crate::workers::{Cancel, Workers};

    /// What decoding gives if `fail` is called by a helper thread.
    fn outcome_of(fail: impl Fn() + Sync) -> Error {
        let (caller, both_came) = (thread::current().id(), Barrier::new(2));
        let work = || {
            both_came.wait();
            Ok((thread::current().id() != caller).then(&fail))
        };
        contain_panic("a.bin", || Workers::new(2, &Cancel::default()).each(work)).unwrap_err()
    }

    #[test]
    fn only_the_panic_of_a_library_blames_the_data() {
        let theirs = outcome_of(|| drop(Buffer::from(vec![0u8]).slice(2)));
        assert!(
            matches!(&theirs, Error::Data(message) if message.starts_with("a.bin is corrupt")),
            "{theirs}"
        );
        let own = outcome_of(|| panic!("a slip"));
        assert!(matches!(&own, Error::Internal(message) if message.contains("panics.rs")), "{own}");
    }
}
