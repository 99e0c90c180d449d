//! One budget for a join, with reservations that release on drop.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use parking_lot::Mutex;

use crate::spec::Host;

/// The working memory of a join. Clones share one count.
#[derive(Clone, Debug)]
pub struct Budget(Arc<Counts>);

#[derive(Debug)]
struct Counts {
    limit: usize,
    used: AtomicUsize,
    peak: AtomicUsize,
    loan: Option<Loan>,
}

/// What a host has granted. Room once found stays granted, so that nobody else takes it before it is used.
#[derive(Debug)]
struct Loan {
    host: Arc<dyn Host>,
    /// Held throughout, beside the working memory.
    fixed: usize,
    granted: Mutex<usize>,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self(Arc::new(Counts { limit, used: AtomicUsize::new(0), peak: AtomicUsize::new(0), loan: None }))
    }

    /// A budget that has room wherever `host` grants it. `fair` is what the join can count on.
    pub fn lent(host: Arc<dyn Host>, fixed: usize, fair: usize) -> Self {
        host.hold(fixed);
        let loan = Some(Loan { host, fixed, granted: Mutex::new(0) });
        Self(Arc::new(Counts { limit: fair, used: AtomicUsize::new(0), peak: AtomicUsize::new(0), loan }))
    }

    /// The bytes that can be taken without asking.
    pub fn available(&self) -> usize {
        let limit =
            self.0.loan.as_ref().map_or(self.0.limit, |loan| self.assured().max(*loan.granted.lock()));
        limit.saturating_sub(self.0.used.load(Relaxed))
    }

    /// What is taken even from a host that has nothing left: with less, spilling would make no headway.
    fn assured(&self) -> usize {
        self.0.limit / 2
    }

    /// Whether `bytes` more can be held.
    pub fn has_room(&self, bytes: usize) -> bool {
        self.0.used.load(Relaxed).checked_add(bytes).is_some_and(|total| self.allows(total))
    }

    fn allows(&self, total: usize) -> bool {
        let Some(loan) = &self.0.loan else { return total <= self.0.limit };
        let mut granted = loan.granted.lock();
        if total > *granted && loan.host.try_hold(loan.fixed + total) {
            *granted = total;
        }
        total <= self.assured().max(*granted)
    }

    /// Gives a host back whatever is not in use.
    pub fn release_unused(&self) {
        self.tell_host(|_| self.0.used.load(Relaxed));
    }

    fn tell_host(&self, change: impl FnOnce(usize) -> usize) {
        let Some(loan) = &self.0.loan else { return };
        let mut granted = loan.granted.lock();
        let changed = change(*granted);
        if std::mem::replace(&mut *granted, changed) != changed {
            loan.host.hold(loan.fixed + changed);
        }
    }

    pub fn peak(&self) -> usize {
        self.0.peak.load(Relaxed)
    }

    /// A reservation of nothing yet.
    pub fn reservation(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }

    fn note_growth(&self, used: usize) {
        self.0.peak.fetch_max(used, Relaxed);
        self.tell_host(|granted| granted.max(used));
    }
}

/// Bytes taken from a [`Budget`] until this is dropped.
#[derive(Debug)]
pub struct Reservation {
    budget: Budget,
    bytes: usize,
}

impl Reservation {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes `bytes` more if the budget has them.
    #[must_use]
    pub fn try_grow(&mut self, bytes: usize) -> bool {
        let grown = |used: usize| used.checked_add(bytes).filter(|&sum| self.budget.allows(sum));
        let Ok(before) = self.budget.0.used.fetch_update(Relaxed, Relaxed, grown) else { return false };
        self.budget.note_growth(before + bytes);
        self.bytes += bytes;
        true
    }

    /// Records that exactly `bytes` are held, whether or not the budget has them.
    pub fn set(&mut self, bytes: usize) {
        let change = bytes.wrapping_sub(self.bytes);
        let used = self.budget.0.used.fetch_add(change, Relaxed).wrapping_add(change);
        if bytes > std::mem::replace(&mut self.bytes, bytes) {
            self.budget.note_growth(used);
        }
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.set(0);
    }
}
