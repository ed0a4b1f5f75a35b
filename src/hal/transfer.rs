//! Copies and fills of any range of bytes. wgpu does those in whole words, and a shader does the others.

use std::sync::OnceLock;

use super::buffer::Part;
use super::commands::{Step, Transfer};
use super::{Buffer, CommandList, Device, Pipeline, Span};
use crate::Result;

const COPY_BYTES: &str =
    concat!(include_str!("../../shaders/copy_bytes.wgsl"), include_str!("../../shaders/write_bytes.wgsl"));
const FILL_BYTES: &str =
    concat!(include_str!("../../shaders/fill_bytes.wgsl"), include_str!("../../shaders/write_bytes.wgsl"));

/// The workgroup size of both shaders, in which an invocation owns one word of the target.
const WORDS_PER_WORKGROUP: u64 = 64;

/// The two shaders, compiled on first use.
#[derive(Default)]
pub(super) struct BytePipelines {
    copy: OnceLock<Pipeline>,
    fill: OnceLock<Pipeline>,
}

fn compiled<'a>(
    device: &Device,
    cell: &'a OnceLock<Pipeline>,
    name: &str,
    code: &str,
    written: &[bool],
) -> Result<&'a Pipeline> {
    if let Some(pipeline) = cell.get() {
        return Ok(pipeline);
    }
    let pipeline = device.pipeline(name, wgpu::ShaderSource::Wgsl(code.into()), written, true, false)?;
    Ok(cell.get_or_init(|| pipeline))
}

impl Part<'_> {
    fn is_whole_words(&self) -> bool {
        (self.offset | self.bytes).is_multiple_of(4)
    }

    fn binding(&self) -> (wgpu::Buffer, u64) {
        (self.piece.clone(), (self.offset + self.bytes).next_multiple_of(4))
    }

    fn grid(&self) -> [u32; 3] {
        [(self.offset % 4 + self.bytes).div_ceil(4 * WORDS_PER_WORKGROUP) as u32, 1, 1]
    }
}

impl CommandList<'_> {
    /// Copies `source` to `offset` in another buffer.
    pub fn copy(&mut self, source: &Span, target: &Buffer, offset: u64) -> Result<()> {
        let mut outcomes = Vec::new();
        source.pair_parts(target, offset, |from, to| outcomes.push(self.copy_part(&from, &to)));
        outcomes.into_iter().collect()
    }

    fn copy_part(&mut self, from: &Part<'_>, to: &Part<'_>) -> Result<()> {
        if from.is_whole_words() && to.is_whole_words() {
            self.steps.push(Step::Transfer(Transfer::Copy {
                from: from.piece.clone(),
                from_offset: from.offset,
                to: to.piece.clone(),
                to_offset: to.offset,
                bytes: to.bytes,
            }));
            return Ok(());
        }
        let (device, code) = (self.device, COPY_BYTES);
        let pipeline = compiled(device, &device.byte_pipelines.copy, "copy_bytes", code, &[false, true])?;
        let words = [to.offset, to.bytes, from.offset].map(|word| word as u32);
        self.dispatch(pipeline, [from.binding(), to.binding()], words, to.grid())
    }

    /// Fills `target` with the little-endian bytes of `pattern`, over and over.
    pub fn fill(&mut self, target: &Span, pattern: u64) -> Result<()> {
        for part in target.parts() {
            if pattern == 0 && part.is_whole_words() {
                let clear = Transfer::Clear { buffer: part.piece.clone(), offset: part.offset, bytes: part.bytes };
                self.steps.push(Step::Transfer(clear));
                continue;
            }
            let (device, code) = (self.device, FILL_BYTES);
            let pipeline = compiled(device, &device.byte_pipelines.fill, "fill_bytes", code, &[true])?;
            let pattern = pattern.rotate_right(8 * (part.position % 8) as u32);
            let words = [part.offset, part.bytes, pattern, pattern >> 32].map(|word| word as u32);
            self.dispatch(pipeline, [part.binding()], words, part.grid())?;
        }
        Ok(())
    }
}
