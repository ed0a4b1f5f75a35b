//! A segment with its pipelines, buffers and bind groups, so that running it is only encoding a list.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use super::host::{Address, Command, Launch, Output, Segment, Store};
use super::ports::Ports;
use super::program::{Program, compile_kernels};
use super::status::Status;
use crate::Result;
use crate::hal::{Buffer, CommandList, Commands, Device, Span};

/// How long one dispatch took.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DispatchTime {
    /// The kernel's name.
    pub kernel: String,
    /// The nodes or lines that were fused into it, its main one first.
    pub sources: Vec<String>,
    /// The number of workgroups along each axis.
    pub grid: [u32; 3],
    /// The time on the device.
    pub time: Duration,
    /// The arithmetic that it does, where a product and its addition are two. Not known of a kernel from text.
    pub operations: Option<u64>,
    /// The bytes that it must read and write, each counted once. Not known of a kernel from text.
    pub bytes: Option<u64>,
}

pub struct Plan {
    pub commands: Commands,
    /// Where each input must be before the commands, unless the host holds it.
    pub inputs: Vec<Option<Buffer>>,
    /// What the host needs after them.
    pub reads: Vec<Span>,
    /// The results, if the run ends here.
    pub outputs: Option<Vec<Output>>,
    /// Whether it is the only segment of a run with inputs, in a program that calls no import: planning such a run has no effect.
    pub is_whole_run: bool,
    /// Keeps the weights and the kernels that it binds shared with other programs.
    _program: Arc<Program>,
    /// Each dispatch, and its steps among the commands.
    launches: Vec<(Launch, Range<usize>)>,
    staged: Option<Buffer>,
}

impl Plan {
    /// Resolves `segment`, given the buffer of each slot that it uses, into the empty `list`.
    pub(super) fn new(
        mut list: CommandList<'_>,
        program: Arc<Program>,
        segment: Segment,
        slots: &[Option<Buffer>],
        ports: &Ports,
        status: &mut Status,
    ) -> Result<Self> {
        let device = list.device;
        let kernels = segment.commands.iter().filter_map(|command| match command {
            Command::Dispatch(launch) => Some(&launch.site.kernel),
            _ => None,
        });
        compile_kernels(device, kernels)?;
        let staged = match segment.staged.len() as u64 {
            0 => None,
            bytes => Some(
                device.buffer(bytes).and_then(|buffer| device.write(&buffer, 0, &segment.staged).map(|()| buffer))?,
            ),
        };
        let ports: Vec<_> = ports.bindable().collect();
        let no_bytes = status.buffer.clone();
        let buffer = |store| match store {
            Store::Slot(number) => slots[number].as_ref().unwrap_or(&no_bytes),
            Store::Constant(number) => &program.constants[number].1,
            Store::Port(number) => ports[number].map_or(&no_bytes, |buffer| buffer),
            Store::Staged => staged.as_ref().unwrap_or(&no_bytes),
        };
        let span = |address: Address, bytes| buffer(address.store).span(address.offset, bytes);
        let mut launches = Vec::with_capacity(segment.commands.len());
        for command in segment.commands {
            match command {
                Command::Copy { from, to, bytes } => list.copy(&span(from, bytes), buffer(to.store), to.offset)?,
                Command::Fill { to, bytes, pattern } => list.fill(&span(to, bytes), pattern)?,
                Command::Dispatch(mut launch) => {
                    let Launch { site, bindings, words, grid, .. } = &mut launch;
                    let kernel = site.kernel.compile(device)?;
                    words.insert(0, status.code_base(site, &kernel.assertions));
                    let pages =
                        kernel.bindings.iter().filter(|binding| binding.is_paged).map(|binding| binding.pieces).max();
                    let start = list.position();
                    for page in 0..pages.unwrap_or(1) {
                        let bound = bindings.iter().zip(&kernel.bindings);
                        let pieces = bound.flat_map(|(&(store, bytes), binding)| {
                            buffer(store).bindings(bytes, binding.bound_pieces(page))
                        });
                        let status = status.buffer.bindings(4, 0..(!kernel.assertions.is_empty()).into());
                        let words = words.iter().copied().chain(pages.map(|_| page));
                        list.dispatch(&kernel.pipeline, pieces.chain(status), words, *grid)?;
                    }
                    launches.push((launch, start..list.position()));
                }
            }
        }
        Ok(Self {
            commands: list.finish()?,
            inputs: segment.inputs.iter().map(|store| store.map(|store| buffer(store).clone())).collect(),
            reads: segment.reads.iter().map(|&(address, bytes)| span(address, bytes)).collect(),
            is_whole_run: !segment.inputs.is_empty() && segment.outputs.is_some() && !program.has_imports,
            outputs: segment.outputs,
            _program: program,
            launches,
            staged,
        })
    }

    /// Whether the run cannot go on from here until the host has some bytes from the device.
    pub fn needs_host(&self) -> bool {
        self.outputs.is_none() && !self.reads.is_empty()
    }

    /// The device memory that is this plan's alone.
    pub fn bytes(&self) -> u64 {
        self.staged.as_ref().map_or(0, Buffer::bytes)
    }

    /// Runs the commands, and times each kernel.
    pub fn time(&self, device: &Device) -> Result<Vec<DispatchTime>> {
        let passes: Vec<_> = self.launches.iter().map(|(.., steps)| steps.clone()).collect();
        let times = self.launches.iter().zip(device.time(&self.commands, &passes)?);
        let describe = |((Launch { site, grid, cost, .. }, _), time): (&(Launch, _), _)| DispatchTime {
            kernel: site.entry.name.to_string(),
            sources: site.location.names(),
            grid: *grid,
            time,
            operations: cost.map(|[operations, _]| operations),
            bytes: cost.map(|[_, bytes]| bytes),
        };
        Ok(times.map(describe).collect())
    }
}
