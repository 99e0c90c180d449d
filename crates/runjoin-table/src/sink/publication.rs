//! The outputs of one run appear together or not at all.
//!
//! Each is first *staged*: written in full where nobody sees it. Only then are all given their places, and if one
//! cannot have its own, those before it are withdrawn.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use runjoin_runtime::Result;

/// An output that is complete but not yet in its place. Dropping it before then leaves nothing behind.
pub trait Staged: Send {
    /// Puts it in its place. A failure changes nothing.
    fn publish(&mut self) -> Result<()>;

    /// Undoes [`Self::publish`], and brings back what that replaced.
    fn withdraw(&mut self);
}

type Outputs = Mutex<Vec<Box<dyn Staged>>>;

/// The staged outputs of a run. Dropping it discards them.
#[derive(Default)]
pub struct Publication(Arc<Outputs>);

impl Publication {
    /// The way to add to it.
    pub fn staging(&self) -> Staging {
        Staging(Arc::downgrade(&self.0))
    }

    /// Whether nothing has been staged.
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Publishes all outputs, in the order in which they were staged, or none.
    pub fn publish(self) -> Result<()> {
        let mut outputs = std::mem::take(&mut *self.0.lock());
        for next in 0..outputs.len() {
            if let Err(error) = outputs[next].publish() {
                outputs[..next].iter_mut().rev().for_each(|output| output.withdraw());
                return Err(error);
            }
        }
        Ok(())
    }
}

/// Adds to a [`Publication`] from any thread, without keeping it or its files alive.
#[derive(Clone, Default)]
pub struct Staging(Weak<Outputs>);

impl Staging {
    /// Adds `output`, or discards it if the publication is gone.
    pub fn add(&self, output: impl Staged + 'static) {
        if let Some(outputs) = self.0.upgrade() {
            outputs.lock().push(Box::new(output));
        }
    }
}
