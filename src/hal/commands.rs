//! Lists of device commands that are resolved once, and can be encoded any number of times.

use std::ops::Range;

use smallvec::SmallVec;

use super::bind_groups::{Arguments, Group};
use super::{BindGroups, Device, Pipeline};
use crate::{Error, Result};

/// The most dispatches that one grid may be cut into.
const LARGEST_SPLIT: u64 = 1 << 20;

/// One wgpu command. A dispatch has the number of its bind group.
pub(super) enum Step {
    Dispatch { pipeline: wgpu::ComputePipeline, group: usize, grid: [u32; 3] },
    Transfer(Transfer),
}

/// A command outside a compute pass.
pub(super) enum Transfer {
    Copy { from: wgpu::Buffer, from_offset: u64, to: wgpu::Buffer, to_offset: u64, bytes: u64 },
    Clear { buffer: wgpu::Buffer, offset: u64, bytes: u64 },
}

/// Commands that are being gathered.
pub struct CommandList<'d> {
    pub device: &'d Device,
    groups: &'d mut BindGroups,
    pub(super) steps: Vec<Step>,
    /// What each dispatch binds.
    arguments: Vec<Arguments>,
    /// The most workgroups in one dispatch.
    slice: u32,
}

impl<'d> CommandList<'d> {
    pub fn new(device: &'d Device, groups: &'d mut BindGroups, slice: u32) -> Self {
        Self { device, groups, steps: Vec::new(), arguments: Vec::new(), slice }
    }

    /// The number of steps so far.
    pub fn position(&self) -> usize {
        self.steps.len()
    }

    /// Runs `pipeline` over a grid of any size. Its parameters are the first workgroup of the dispatch and then `words`.
    pub fn dispatch(
        &mut self,
        pipeline: &Pipeline,
        storage: impl IntoIterator<Item = (wgpu::Buffer, u64)>,
        words: impl IntoIterator<Item = u32>,
        grid: [u32; 3],
    ) -> Result<()> {
        let mut room = self.slice;
        let most = grid.map(|size| {
            let most = size.min(self.device.target.grid_size).min(room).max(1);
            room /= most;
            most
        });
        let counts = [0, 1, 2].map(|axis| u64::from(grid[axis].div_ceil(most[axis])));
        let count = counts.into_iter().fold(1, u64::saturating_mul);
        if count > LARGEST_SPLIT {
            return Err(Error::Device(format!("a grid of {grid:?} workgroups is more than the device can run")));
        }
        let mut words: SmallVec<_, _> = [0; 3].into_iter().chain(words).collect();
        words.resize(words.len().next_multiple_of(4), 0);
        let arguments = Arguments { layout: pipeline.layout.clone(), storage: storage.into_iter().collect(), words };
        let starts = |axis: usize| (0..grid[axis]).step_by(most[axis] as usize);
        let firsts = starts(2).flat_map(|z| starts(1).flat_map(move |y| starts(0).map(move |x| [x, y, z])));
        for (first, mut arguments) in firsts.zip(std::iter::repeat_n(arguments, count as usize)) {
            arguments.words[..3].copy_from_slice(&first);
            self.steps.push(Step::Dispatch {
                pipeline: pipeline.raw.clone(),
                group: self.arguments.len(),
                grid: [0, 1, 2].map(|axis| most[axis].min(grid[axis] - first[axis])),
            });
            self.arguments.push(arguments);
        }
        Ok(())
    }

    /// Finds or makes the bind groups.
    pub fn finish(self) -> Result<Commands> {
        Ok(Commands { steps: self.steps, groups: self.groups.get_or_make(self.device, self.arguments)? })
    }
}

/// Commands that are ready to encode.
pub struct Commands {
    steps: Vec<Step>,
    groups: Vec<Group>,
}

impl Commands {
    /// The number of steps.
    pub fn len(&self) -> usize {
        self.steps.len()
    }

    /// The buffer of each dispatch's parameters. Other commands may have the same.
    pub fn parameters(&self) -> impl Iterator<Item = &wgpu::Buffer> {
        self.groups.iter().map(|group| &group.parameters)
    }

    /// The steps that are dispatches.
    pub fn dispatches(&self) -> impl Iterator<Item = (&wgpu::ComputePipeline, &wgpu::BindGroup, [u32; 3])> {
        self.steps.iter().filter_map(|step| match step {
            Step::Dispatch { pipeline, group, grid } => Some((pipeline, &self.groups[*group].raw, *grid)),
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
        let same_pass = |a: &Step, b: &Step| matches!((a, b), (Step::Dispatch { .. }, Step::Dispatch { .. }));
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
                        pass.set_pipeline(pipeline);
                        pass.set_bind_group(0, &self.groups[*group].raw, &[]);
                        pass.dispatch_workgroups(*x, *y, *z);
                    }
                }
            }
        }
    }
}
