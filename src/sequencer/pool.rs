//! The buffers that all the runs of a session share. Runs follow one another on the queue, so they can.

use std::sync::Arc;

use crate::Result;
use crate::hal::{Buffer, Device};

/// Buffers for temporaries. It holds as many as one run has needed at once, and each only ever grows.
pub struct Pool {
    device: Arc<Device>,
    buffers: Vec<Buffer>,
    free: Vec<usize>,
    /// Whether a buffer has been replaced, so that older plans keep its memory alive.
    pub has_replaced: bool,
}

impl Pool {
    pub fn new(device: Arc<Device>) -> Self {
        Self { device, buffers: Vec::new(), free: Vec::new(), has_replaced: false }
    }

    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(Buffer::bytes).sum()
    }

    pub fn buffer(&self, number: usize) -> &Buffer {
        &self.buffers[number]
    }

    /// Makes every buffer free, for a new run.
    pub fn reset(&mut self) {
        self.free = (0..self.buffers.len()).collect();
    }

    pub fn release(&mut self, number: usize) {
        self.free.push(number);
    }

    /// The smallest free buffer that holds `bytes`. If none does, the largest makes way for one that does.
    pub fn take(&mut self, bytes: u64) -> Result<usize> {
        let sizes = self.free.iter().map(|&number| self.buffers[number].bytes()).enumerate();
        let Some((position, size)) = sizes.min_by_key(|&(_, size)| (size < bytes, size.abs_diff(bytes))) else {
            self.buffers.push(self.device.buffer(bytes)?);
            return Ok(self.buffers.len() - 1);
        };
        if size < bytes {
            // With room to spare, sizes that creep upwards replace a buffer only now and then.
            self.buffers[self.free[position]] = self.device.buffer(bytes.max(size + size / 4))?;
            self.has_replaced = true;
        }
        Ok(self.free.swap_remove(position))
    }
}
