//! Plans memory: buffers whose lives do not overlap share a slot, and a slot later gets a buffer of the pool.

use crate::Result;
use crate::hal::Buffer;
use crate::sequencer::pool::Pool;

/// A buffer shares no slot with one that is more than this many times as large. Otherwise small buffers that live long
/// would each take a large slot.
const LARGEST_RATIO: u64 = 4;

/// Below this many bytes, all buffers count as alike.
const SMALL: u64 = 4 << 10;

#[derive(Default)]
struct Slot {
    bytes: u64,
    /// What it needed before its latest buffer.
    earlier_bytes: u64,
    /// Its buffer in the pool. Until it has one, it can grow.
    pooled: Option<usize>,
}

/// The slots of one run.
#[derive(Default)]
pub struct Slots {
    slots: Vec<Slot>,
    free: Vec<usize>,
    /// Slots that no command uses, whose numbers can be given out again.
    retired: Vec<usize>,
}

impl Slots {
    pub fn take(&mut self, bytes: u64) -> usize {
        let candidates = self.free.iter().map(|&number| &self.slots[number]).enumerate().filter(|(_, slot)| {
            let alike = slot.bytes.max(bytes) <= LARGEST_RATIO * slot.bytes.min(bytes).max(SMALL);
            alike && (slot.bytes >= bytes || slot.pooled.is_none())
        });
        let best = candidates.min_by_key(|(_, slot)| (slot.bytes < bytes, slot.bytes.abs_diff(bytes)));
        let reused = best.map(|(position, _)| position).map(|position| self.free.swap_remove(position));
        let number = reused.or_else(|| self.retired.pop()).unwrap_or_else(|| {
            self.slots.push(Slot::default());
            self.slots.len() - 1
        });
        let slot = &mut self.slots[number];
        (slot.earlier_bytes, slot.bytes) = (slot.bytes, slot.bytes.max(bytes).max(1));
        number
    }

    /// Makes a slot hold `bytes`, unless it has a buffer already that is too small.
    pub fn grow(&mut self, number: usize, bytes: u64) -> bool {
        let slot = &mut self.slots[number];
        if slot.pooled.is_none() {
            slot.bytes = slot.bytes.max(bytes);
        }
        slot.bytes >= bytes
    }

    pub fn release(&mut self, number: usize) {
        self.free.push(number);
    }

    /// Takes back the room for a slot's latest buffer, which lives elsewhere after all.
    pub fn vacate(&mut self, number: usize) {
        self.slots[number].bytes = self.slots[number].earlier_bytes;
    }

    /// Ends a segment: gives the buffer of each slot that it uses, and returns those of free slots to the pool.
    pub fn back(&mut self, pool: &mut Pool) -> Result<Vec<Option<Buffer>>> {
        let mut new: Vec<_> = self.slots.iter_mut().filter(|slot| slot.bytes > 0 && slot.pooled.is_none()).collect();
        // The largest goes first, so that runs of any sizes match their slots to the same buffers by rank.
        new.sort_by_key(|slot| std::cmp::Reverse(slot.bytes));
        for slot in new {
            slot.pooled = Some(pool.take(slot.bytes)?);
        }
        let buffers = self.slots.iter().map(|slot| slot.pooled.map(|number| pool.buffer(number).clone())).collect();
        for number in self.free.drain(..) {
            std::mem::take(&mut self.slots[number]).pooled.into_iter().for_each(|pooled| pool.release(pooled));
            self.retired.push(number);
        }
        Ok(buffers)
    }
}
