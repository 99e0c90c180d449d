//! Parallel work whose results are taken up in order as they come, so that they need not all be kept.

use std::collections::BTreeMap;

use parking_lot::Mutex;
use runjoin_runtime::workers::Workers;
use runjoin_runtime::{Error, Result};

/// Does `work` on each item that `next` gives, and calls `absorb` on the results in the order of the items.
/// `next` is not called again after it has ended or failed.
pub fn absorb_in_order<I, T: Send>(
    workers: &Workers,
    next: impl FnMut() -> Result<Option<I>> + Send,
    work: impl Fn(I) -> Result<T> + Sync,
    absorb: impl FnMut(T) -> Result<()> + Send,
) -> Result<()> {
    let queue = Mutex::new((0, Some(next)));
    let claim = || {
        let (count, open) = &mut *queue.lock();
        let Some(mut next) = open.take() else { return Ok(None) };
        let Some(item) = next()? else { return Ok(None) };
        (*count, *open) = (*count + 1, Some(next));
        Ok::<_, Error>(Some((*count - 1, item)))
    };
    let results = Mutex::new((0usize, BTreeMap::new(), absorb));
    workers.each(|| {
        while let Some((number, item)) = claim()? {
            workers.check()?;
            let result = work(item)?;
            let (due, early, absorb) = &mut *results.lock();
            early.insert(number, result);
            while let Some(result) = early.remove(&*due) {
                absorb(result)?;
                *due += 1;
            }
        }
        Ok(())
    })?;
    Ok(())
}
