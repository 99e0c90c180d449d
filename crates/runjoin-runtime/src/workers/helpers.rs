//! The threads that help one caller, kept from one step of a join to the next.
//!
//! Starting a thread takes longer than many steps of a small join do. Helpers belong to the thread that started them
//! and are lent for one step at a time, so no step waits for another's threads, as it could in a shared pool.
#![allow(unsafe_code)]

use std::cell::RefCell;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use super::{PATIENCE, STACK_BYTES};

/// A helper that has had no work for this long ends.
const LINGER: Duration = Duration::from_millis(100);
/// Waking a thread takes about this long, so a wait looks for a change for as long before it sleeps.
const WATCH: Duration = Duration::from_micros(100);

type Work<'a> = &'a (dyn Fn() + Sync);

enum State {
    Idle,
    Offered(Work<'static>),
    Busy,
    Ended,
}

/// What a helper and its caller share. These locks are the standard library's, which keep no table that a forked
/// process would inherit.
struct Seat {
    state: Mutex<State>,
    changed: Condvar,
}

impl Seat {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn set(&self, mut guard: MutexGuard<'_, State>, state: State) {
        *guard = state;
        drop(guard);
        self.changed.notify_all();
    }

    /// The state, once it has stopped being what `waits` or after `timeout`.
    fn wait_while(&self, timeout: Duration, waits: impl Fn(&State) -> bool) -> MutexGuard<'_, State> {
        let started = Instant::now();
        while waits(&self.lock()) && started.elapsed() < WATCH {
            thread::yield_now();
        }
        let waited = self.changed.wait_timeout_while(self.lock(), timeout, |state| waits(state));
        waited.unwrap_or_else(PoisonError::into_inner).0
    }

    /// A helper's whole life.
    fn serve(&self) {
        loop {
            let state = self.wait_while(LINGER, |state| matches!(state, State::Idle));
            let State::Offered(work) = *state else { return self.set(state, State::Ended) };
            self.set(state, State::Busy);
            work();
            // Or there could be helpers of helpers by the square of the cores.
            drop(Crew::take());
            self.set(self.lock(), State::Idle);
        }
    }
}

/// Ends its thread when it is dropped, which is never while that is busy.
struct Helper(Arc<Seat>);

impl Helper {
    fn start(work: Work<'static>) -> Option<Self> {
        let seat = Arc::new(Seat { state: Mutex::new(State::Offered(work)), changed: Condvar::new() });
        let own = seat.clone();
        thread::Builder::new().stack_size(STACK_BYTES).spawn(move || own.serve()).ok().map(|_| Self(seat))
    }

    /// `None` if it has ended.
    fn offer(self, work: Work<'static>) -> Option<Self> {
        let state = self.0.lock();
        let is_idle = matches!(*state, State::Idle);
        self.0.set(state, if is_idle { State::Offered(work) } else { State::Ended });
        is_idle.then_some(self)
    }

    /// Withdraws the work if it has not begun, and gives whether the helper is done with it.
    fn recall(&self) -> bool {
        let mut state = self.0.wait_while(PATIENCE, |state| matches!(state, State::Busy));
        if let State::Offered(_) = *state {
            *state = State::Idle;
        }
        !matches!(*state, State::Busy)
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        self.0.set(self.0.lock(), State::Ended);
    }
}

/// One thread's helpers that are not lent, and the process in which they run.
#[derive(Default)]
struct Crew {
    process: u32,
    helpers: Vec<Helper>,
}

thread_local! {
    static CREW: RefCell<Crew> = RefCell::default();
}

impl Crew {
    fn take() -> Self {
        CREW.try_with(RefCell::take).unwrap_or_default()
    }

    /// A forked process has none of the threads, and their locks may be held for ever.
    fn forget_if_forked(&mut self) {
        let process = std::process::id();
        if std::mem::replace(&mut self.process, process) != process {
            std::mem::forget(std::mem::take(&mut self.helpers));
        }
    }

    fn with<T>(action: impl FnOnce(&mut Vec<Helper>) -> T) -> Option<T> {
        let act = |crew: &RefCell<Self>| {
            let mut crew = crew.borrow_mut();
            crew.forget_if_forked();
            action(&mut crew.helpers)
        };
        CREW.try_with(act).ok()
    }
}

impl Drop for Crew {
    fn drop(&mut self) {
        self.forget_if_forked();
    }
}

/// Helpers that may be running borrowed work. Dropping this waits for them.
struct Lent(Vec<Helper>);

impl Drop for Lent {
    fn drop(&mut self) {
        self.0.iter().for_each(|helper| while !helper.recall() {});
        Crew::with(|helpers| helpers.append(&mut self.0));
    }
}

/// Runs `work` on this thread, and on up to `count` others that come to it before this one has finished. It must not
/// panic. `meanwhile` is called now and then while the others are waited for.
pub fn run(count: usize, work: Work<'_>, meanwhile: impl Fn()) {
    // SAFETY: only the helpers in `lent` get the reference, and `lent` is dropped before this function returns or
    // unwinds. By then each has either had it withdrawn or has finished calling it.
    let shared = unsafe { std::mem::transmute::<Work<'_>, Work<'static>>(work) };
    let mut lent = Lent(Vec::with_capacity(count));
    let spare = Crew::with(|helpers| helpers.split_off(helpers.len().saturating_sub(count)));
    lent.0.extend(spare.into_iter().flatten().filter_map(|helper| helper.offer(shared)));
    // Where the system refuses a thread, fewer threads do the same work.
    let lacking = count - lent.0.len();
    lent.0.extend((0..lacking).map_while(|_| Helper::start(shared)));
    work();
    for helper in &lent.0 {
        while !helper.recall() {
            meanwhile();
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::sync::Barrier;
    use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

    use super::*;

    /// The threads of a step that cannot end before `count` helpers have come.
    fn threads_of_step(count: usize) -> HashSet<thread::ThreadId> {
        let (all_came, threads) = (Barrier::new(count + 1), Mutex::new(HashSet::new()));
        let work = || {
            threads.lock().unwrap().insert(thread::current().id());
            all_came.wait();
        };
        run(count, &work, || ());
        threads.into_inner().unwrap()
    }

    #[test]
    fn helpers_serve_again_and_are_replaced_once_they_have_ended() {
        assert!((0..50).any(|_| threads_of_step(3) == threads_of_step(3)));
        let before = threads_of_step(3);
        let have_ended =
            |helpers: &mut Vec<Helper>| helpers.iter().all(|helper| matches!(*helper.0.lock(), State::Ended));
        while Crew::with(have_ended) == Some(false) {
            thread::sleep(LINGER);
        }
        assert_eq!(threads_of_step(3).intersection(&before).count(), 1);
    }

    #[test]
    fn a_step_within_a_step_has_helpers_of_its_own() {
        let all_came = Barrier::new(3);
        let work = || {
            all_came.wait();
            threads_of_step(2);
        };
        run(2, &work, || ());
        assert_eq!(Crew::with(|helpers| helpers.len()), Some(4));
    }

    #[test]
    fn no_work_runs_after_its_step() {
        static RUNNING: AtomicUsize = AtomicUsize::new(0);
        for _ in 0..2000 {
            let work = || {
                RUNNING.fetch_add(1, SeqCst);
                thread::yield_now();
                RUNNING.fetch_sub(1, SeqCst);
            };
            run(3, &work, || ());
            assert_eq!(RUNNING.load(SeqCst), 0);
        }
    }
}
