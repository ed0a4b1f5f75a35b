//! Brings bytes from the device to the host.

use std::ops::Range;

use bytes::Bytes;
use futures::channel::oneshot;

use super::{Buffer, Device, Span};
use crate::{Error, Result};

/// Spans of device memory on their way to the host.
pub struct Readback {
    staging: Buffer,
    /// Where each span is in the staging buffer.
    ranges: Vec<Range<u64>>,
    /// One for each piece of it that is not mapped yet.
    mappings: Vec<oneshot::Receiver<Result<(), wgpu::BufferAsyncError>>>,
}

impl Readback {
    /// Submits what `record` encodes and then the copies. `spare` is the staging buffer of an earlier readback.
    pub fn submit(
        device: &Device,
        spans: &[Span],
        spare: Option<Buffer>,
        record: impl FnOnce(&mut wgpu::CommandEncoder),
    ) -> Result<Self> {
        let mut end = 0u64;
        let place = |span: &Span| {
            let start = end.next_multiple_of(4) + span.offset % 4;
            end = start + span.bytes;
            start..end
        };
        let ranges: Vec<_> = spans.iter().map(place).collect();
        let staging = match spare.filter(|spare| spare.bytes() >= end) {
            Some(spare) => spare,
            None => device.allocate(end, wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST)?,
        };
        let mappings = device.submit(|encoder| {
            record(encoder);
            for (span, range) in spans.iter().zip(&ranges) {
                let lead = span.offset % 4;
                span.buffer.span(span.offset - lead, lead + span.bytes).copy_words(
                    encoder,
                    &staging,
                    range.start - lead,
                );
            }
            let map = |piece| {
                let (sender, receiver) = oneshot::channel();
                encoder.map_buffer_on_submit(piece, wgpu::MapMode::Read, .., |outcome| _ = sender.send(outcome));
                receiver
            };
            staging.pieces.iter().map(map).collect()
        })?;
        Ok(Self { staging, ranges, mappings })
    }

    /// Whether the bytes had arrived when the device was last polled.
    pub fn is_ready(&mut self) -> Result<bool> {
        while let Some(mapping) = self.mappings.last_mut() {
            match mapping.try_recv() {
                Ok(None) => return Ok(false),
                Ok(Some(Ok(()))) => drop(self.mappings.pop()),
                Ok(Some(Err(_))) | Err(_) => return Err(Error::DeviceLost),
            }
        }
        Ok(true)
    }

    /// The bytes of each span, once they are ready, and the staging buffer for the next readback.
    pub fn finish(self) -> Result<(Vec<Bytes>, Buffer)> {
        let views = self.staging.pieces.iter().map(|piece| piece.get_mapped_range(..).map_err(|_| Error::DeviceLost));
        let views = views.collect::<Result<Vec<_>>>()?;
        let piece_bytes = self.staging.pieces[0].size();
        let read = |range: &Range<u64>| {
            let mut data = Vec::with_capacity((range.end - range.start) as usize);
            for part in self.staging.span(range.start, range.end - range.start).parts() {
                let view = &views[((range.start + part.position) / piece_bytes) as usize];
                data.extend_from_slice(&view[part.offset as usize..][..part.bytes as usize]);
            }
            Bytes::from(data)
        };
        let data = self.ranges.iter().map(read).collect();
        drop(views);
        self.staging.pieces.iter().for_each(wgpu::Buffer::unmap);
        Ok((data, self.staging))
    }

    /// The bytes of each span, when they come.
    pub async fn arrival(mut self, device: &Device) -> Result<Vec<Bytes>> {
        while !self.is_ready()? {
            device.finished().await?;
        }
        Ok(self.finish()?.0)
    }
}

impl Device {
    /// Submits what `record` encodes, waits for it, and reads `span`.
    pub fn read(&self, span: Span, record: impl FnOnce(&mut wgpu::CommandEncoder)) -> Result<Bytes> {
        let mut readback = Readback::submit(self, &[span], None, record)?;
        while !readback.is_ready()? {
            self.wait()?;
        }
        Ok(readback.finish()?.0.remove(0))
    }
}
