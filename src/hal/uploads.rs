//! Brings the host's bytes to the device at a place in an encoder.
//!
//! `write_buffer` takes effect before the whole next submit, so each recording has its own buffer to be written, and
//! copies from that.

use std::sync::Arc;

use super::{Buffer, Device};
use crate::Result;

/// Buffers that are lent to recordings, and come back when their work is done or their encoder is dropped.
#[derive(Default)]
pub struct Uploads {
    buffers: Vec<Arc<Buffer>>,
}

impl Uploads {
    /// The device memory that it holds.
    pub fn bytes(&self) -> u64 {
        self.buffers.iter().map(|buffer| buffer.bytes()).sum()
    }

    /// Encodes a write of `data` to `offset` in `target`.
    pub fn write(
        &mut self,
        device: &Device,
        encoder: &mut wgpu::CommandEncoder,
        data: &[u8],
        (target, offset): (&Buffer, u64),
    ) -> Result<()> {
        let bytes = data.len() as u64;
        // With sizes in classes, lengths that creep upwards leave few buffers behind.
        let size = super::padded(bytes).next_power_of_two();
        let free = self.buffers.iter().find(|buffer| Arc::strong_count(buffer) == 1 && buffer.bytes() == size).cloned();
        let lent = match free {
            Some(buffer) => buffer,
            None => self.buffers.push_mut(device.buffer(size)?.into()).clone(),
        };
        device.write(&lent, 0, data)?;
        lent.span(0, bytes).copy_words(encoder, target, offset);
        encoder.on_submitted_work_done(move || drop(lent));
        Ok(())
    }
}
