//! Lists of device commands that are resolved once, and can be encoded any number of times.

use std::num::NonZeroU64;
use std::ops::Range;

use super::{Device, Pipeline};
use crate::{Error, Result};

/// The most dispatches that one grid may be cut into.
const LARGEST_SPLIT: u64 = 1 << 20;

/// One wgpu command. `G` is a dispatch's bind group, or what it will be made of.
pub(super) enum Step<G> {
    Dispatch { pipeline: Pipeline, group: G, grid: [u32; 3] },
    Transfer(Transfer),
}

/// A command outside a compute pass.
pub(super) enum Transfer {
    Copy { from: wgpu::Buffer, from_offset: u64, to: wgpu::Buffer, to_offset: u64, bytes: u64 },
    Clear { buffer: wgpu::Buffer, offset: u64, bytes: u64 },
}

pub(super) struct Arguments {
    storage: Vec<(wgpu::Buffer, u64)>,
    /// Which of the list's parameter words are this dispatch's.
    words: Range<usize>,
}

/// Commands that are being gathered.
pub struct CommandList<'d> {
    pub device: &'d Device,
    pub(super) steps: Vec<Step<Arguments>>,
    words: Vec<u32>,
    /// The multiple of words at which a dispatch's parameters start.
    alignment: usize,
    /// The most workgroups in one dispatch.
    slice: u32,
}

impl<'d> CommandList<'d> {
    pub fn new(device: &'d Device, slice: u32) -> Self {
        let alignment = device.raw.limits().min_uniform_buffer_offset_alignment as usize / 4;
        Self { device, steps: Vec::new(), words: Vec::new(), alignment, slice }
    }

    /// The number of steps so far.
    pub fn position(&self) -> usize {
        self.steps.len()
    }

    /// Runs `pipeline` over a grid of any size. Its parameters are the first workgroup of the dispatch and then `words`.
    pub fn dispatch(
        &mut self,
        pipeline: &Pipeline,
        storage: &[(wgpu::Buffer, u64)],
        words: &[u32],
        grid: [u32; 3],
    ) -> Result<()> {
        let mut room = self.slice;
        let most = grid.map(|size| {
            let most = size.min(self.device.target.grid_size).min(room).max(1);
            room /= most;
            most
        });
        let counts = [0, 1, 2].map(|axis| u64::from(grid[axis].div_ceil(most[axis])));
        if counts.into_iter().fold(1, u64::saturating_mul) > LARGEST_SPLIT {
            return Err(Error::Device(format!("a grid of {grid:?} workgroups is more than the device can run")));
        }
        let starts = |axis: usize| (0..grid[axis]).step_by(most[axis] as usize);
        for first in starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z]))) {
            let start = self.words.len().next_multiple_of(self.alignment);
            self.words.resize(start, 0);
            self.words.extend(first.iter().chain(words));
            self.words.resize(self.words.len().next_multiple_of(4), 0);
            self.steps.push(Step::Dispatch {
                pipeline: pipeline.clone(),
                group: Arguments { storage: storage.to_vec(), words: start..self.words.len() },
                grid: [0, 1, 2].map(|axis| most[axis].min(grid[axis] - first[axis])),
            });
        }
        Ok(())
    }

    /// Makes the parameter buffer and the bind groups. The parameters never change, so recordings can share them.
    pub fn finish(self) -> Result<Commands> {
        let Self { device, steps, words, .. } = self;
        let parameter_bytes = 4 * words.len() as u64;
        device.scoped("bind the buffers of a kernel", || {
            let parameters = device.raw.create_buffer(&wgpu::BufferDescriptor {
                label: Some("gridloom parameters"),
                size: parameter_bytes,
                usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
                mapped_at_creation: false,
            });
            device.queue.write_buffer(&parameters, 0, bytemuck::cast_slice(&words));
            let bind = |step| match step {
                Step::Transfer(transfer) => Step::Transfer(transfer),
                Step::Dispatch { pipeline, group, grid } => {
                    Step::Dispatch { group: bind_group(device, &pipeline, &group, &parameters), pipeline, grid }
                }
            };
            Commands { steps: steps.into_iter().map(bind).collect(), parameter_bytes }
        })
    }
}

fn bind_group(
    device: &Device,
    pipeline: &Pipeline,
    arguments: &Arguments,
    parameters: &wgpu::Buffer,
) -> wgpu::BindGroup {
    let storage = arguments.storage.iter().map(|(buffer, bytes)| (buffer, 0, *bytes));
    let uniform = (parameters, 4 * arguments.words.start as u64, 4 * arguments.words.len() as u64);
    let entry = |(binding, (buffer, offset, bytes))| wgpu::BindGroupEntry {
        binding,
        resource: wgpu::BindingResource::Buffer(wgpu::BufferBinding { buffer, offset, size: NonZeroU64::new(bytes) }),
    };
    let entries: Vec<_> = (0..).zip(storage.chain([uniform])).map(entry).collect();
    device.raw.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.layout,
        entries: &entries,
    })
}

/// Commands that are ready to encode.
pub struct Commands {
    steps: Vec<Step<wgpu::BindGroup>>,
    /// The device memory that their parameters take.
    pub parameter_bytes: u64,
}

impl Commands {
    /// The number of steps.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// The steps that are dispatches.
    pub fn dispatches(&self) -> impl Iterator<Item = (&wgpu::ComputePipeline, &wgpu::BindGroup, [u32; 3])> {
        self.steps.iter().filter_map(|step| match step {
            Step::Dispatch { pipeline, group, grid } => Some((&pipeline.raw, group, *grid)),
            Step::Transfer(_) => None,
        })
    }

    /// Encodes some of the steps, with consecutive dispatches in one compute pass.
    pub fn encode(&self, encoder: &mut wgpu::CommandEncoder, steps: Range<usize>) {
        self.encode_timed(encoder, steps, None);
    }

    pub(super) fn encode_timed(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        steps: Range<usize>,
        timestamps: Option<wgpu::ComputePassTimestampWrites<'_>>,
    ) {
        let same_pass = |a: &Step<_>, b: &Step<_>| matches!((a, b), (Step::Dispatch { .. }, Step::Dispatch { .. }));
        for run in self.steps[steps].chunk_by(same_pass) {
            match run {
                [Step::Transfer(Transfer::Copy { from, from_offset, to, to_offset, bytes })] => {
                    encoder.copy_buffer_to_buffer(from, *from_offset, to, *to_offset, *bytes);
                }
                [Step::Transfer(Transfer::Clear { buffer, offset, bytes })] => {
                    encoder.clear_buffer(buffer, *offset, Some(*bytes));
                }
                _ => {
                    let descriptor =
                        wgpu::ComputePassDescriptor { label: Some("gridloom"), timestamp_writes: timestamps.clone() };
                    let mut pass = encoder.begin_compute_pass(&descriptor);
                    for step in run {
                        let Step::Dispatch { pipeline, group, grid: [x, y, z] } = step else { continue };
                        pass.set_pipeline(&pipeline.raw);
                        pass.set_bind_group(0, group, &[]);
                        pass.dispatch_workgroups(*x, *y, *z);
                    }
                }
            }
        }
    }
}
