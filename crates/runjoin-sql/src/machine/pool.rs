//! A memory pool in which every operator can go on.

use std::fmt;

use datafusion::error::Result;
use datafusion::execution::memory_pool::{
    FairSpillPool, MemoryConsumer, MemoryLimit, MemoryPool, MemoryReservation,
};

use super::MachineShare;

/// An operator that cannot spill may always have one part in this many of a partition's memory.
const FLOOR_DIVISOR: usize = 2;

/// DataFusion's fair pool, which also grants the least that an operator needs.
///
/// The fair pool cannot take memory back. Whoever comes after it has filled is refused, and a refusal ends the
/// query unless there is something to spill. This pool goes over its size instead, until the others next ask for
/// more, are refused, and spill.
#[derive(Debug)]
pub struct Pool {
    fair: FairSpillPool,
    share: MachineShare,
}

impl Pool {
    pub fn new(share: MachineShare) -> Self {
        Self { fair: FairSpillPool::new(share.memory), share }
    }

    fn is_least(&self, reservation: &MemoryReservation, additional: usize) -> bool {
        match reservation.consumer().can_spill() {
            // Its first batch, which is in memory already.
            true => reservation.size() == 0 && additional <= self.share.memory,
            false => reservation.size() + additional <= self.share.each().memory / FLOOR_DIVISOR,
        }
    }
}

impl fmt::Display for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fair.fmt(f)
    }
}

impl MemoryPool for Pool {
    fn name(&self) -> &str {
        self.fair.name()
    }

    fn register(&self, consumer: &MemoryConsumer) {
        self.fair.register(consumer);
    }

    fn unregister(&self, consumer: &MemoryConsumer) {
        self.fair.unregister(consumer);
    }

    fn grow(&self, reservation: &MemoryReservation, additional: usize) {
        self.fair.grow(reservation, additional);
    }

    fn shrink(&self, reservation: &MemoryReservation, shrink: usize) {
        self.fair.shrink(reservation, shrink);
    }

    fn try_grow(&self, reservation: &MemoryReservation, additional: usize) -> Result<()> {
        if !self.is_least(reservation, additional) {
            return self.fair.try_grow(reservation, additional);
        }
        self.fair.grow(reservation, additional);
        Ok(())
    }

    fn reserved(&self) -> usize {
        self.fair.reserved()
    }

    fn memory_limit(&self) -> MemoryLimit {
        self.fair.memory_limit()
    }
}
