//! Where a run finds its inputs and leaves its outputs.
//!
//! Kernels bind a device tensor in the place of a slot wherever that gives the same result. Any other is copied to or
//! from its slot, outside the plan.

use std::sync::{Arc, Weak};

use wgpu::BufferUsages;

use super::host::{Address, Command, Output, Segment, Slots, Store};
use crate::hal::{Buffer, Device};
use crate::ir::Access;
use crate::{DeviceTensor, Error, Result, Tensor};

/// A tensor that a run reads.
#[derive(Clone, Debug)]
pub enum Input {
    /// One on the host, which the run uploads.
    Host(Tensor),
    /// One that is already on the device.
    Device(DeviceTensor),
}

impl From<&Tensor> for Input {
    fn from(tensor: &Tensor) -> Self {
        Self::Host(tensor.clone())
    }
}

impl From<&DeviceTensor> for Input {
    fn from(tensor: &DeviceTensor) -> Self {
        Self::Device(tensor.clone())
    }
}

/// Where an output goes.
#[derive(Clone)]
pub enum Sink {
    /// To the host, or nowhere if the run is recorded.
    Host,
    /// To a tensor, which must have its type and shape.
    Fixed(DeviceTensor),
    /// To a tensor that takes on its shape.
    Resizable(DeviceTensor),
}

impl Sink {
    pub fn tensor(&self) -> Option<&DeviceTensor> {
        match self {
            Self::Host => None,
            Self::Fixed(tensor) | Self::Resizable(tensor) => Some(tensor),
        }
    }
}

/// A run's inputs and sinks, in the order of the model's.
#[derive(Clone)]
pub struct Ports {
    pub inputs: Vec<Input>,
    pub sinks: Vec<Sink>,
    pub output_names: Arc<[String]>,
}

/// The tensors that a plan may have bound.
#[derive(Clone)]
pub struct Residence(Vec<Option<Weak<Buffer>>>);

impl PartialEq for Residence {
    fn eq(&self, other: &Self) -> bool {
        let address = |buffer: &Option<Weak<Buffer>>| buffer.as_ref().map(Weak::as_ptr);
        self.0.iter().map(address).eq(other.0.iter().map(address))
    }
}

impl Residence {
    /// Whether they all still exist. If not, no run can use the plan again.
    pub fn is_alive(&self) -> bool {
        self.0.iter().flatten().all(|buffer| buffer.strong_count() > 0)
    }
}

impl Ports {
    /// The tensor of each input and then of each sink, where it is on the device.
    fn tensors(&self) -> impl Iterator<Item = Option<&DeviceTensor>> {
        let inputs =
            self.inputs.iter().map(|input| if let Input::Device(tensor) = input { Some(tensor) } else { None });
        inputs.chain(self.sinks.iter().map(Sink::tensor))
    }

    /// The same for those that kernels can bind. [`Store::Port`] counts in this list.
    pub(super) fn bindable(&self) -> impl Iterator<Item = Option<&Arc<Buffer>>> {
        self.tensors().map(|tensor| tensor.filter(|tensor| tensor.is_bindable()).map(|tensor| &tensor.buffer))
    }

    pub(super) fn residence(&self) -> Residence {
        Residence(self.bindable().map(|buffer| buffer.map(Arc::downgrade)).collect())
    }

    /// Makes sure that the sinks can take `outputs`.
    pub(super) fn fit(&mut self, device: &Arc<Device>, outputs: &[Output]) -> Result<()> {
        for ((sink, Output { dtype, shape, .. }), name) in self.sinks.iter_mut().zip(outputs).zip(&*self.output_names) {
            match sink {
                Sink::Host => {}
                Sink::Resizable(tensor) => *tensor = tensor.resized(shape.clone())?,
                Sink::Fixed(tensor) if (tensor.dtype(), tensor.shape()) == (*dtype, shape) => {
                    tensor.check(device, BufferUsages::COPY_DST, format_args!("output {name:?}"))?;
                }
                Sink::Fixed(tensor) => {
                    return Err(Error::Input(format!("output {name:?} is {dtype}{shape:?}, but was given {tensor:?}")));
                }
            }
        }
        Ok(())
    }

    /// Makes `segment`, which is a whole run, use these tensors in the place of slots.
    pub(super) fn bind(&self, segment: &mut Segment, slots: &mut Slots) {
        let buffers: Vec<_> = self.bindable().collect();
        let (inputs, sinks) = buffers.split_at(self.inputs.len());
        let mut vacated = Vec::new();
        for port in (0..inputs.len()).filter(|&port| inputs[port].is_some()) {
            let Some(store @ Store::Slot(slot)) = segment.inputs[port] else { continue };
            let is_result = segment.reads.iter().any(|(address, _)| address.store == store);
            if !is_result && !segment.commands.iter().any(|command| writes(command, store)) {
                replace(segment, 0, store, Store::Port(port));
                segment.inputs[port] = Some(Store::Port(port));
                vacated.push(slot);
            }
        }
        let on_device = segment.outputs.iter().flatten().enumerate().filter(|(_, output)| output.data.is_none());
        for (read, output) in on_device.map(|(output, _)| output).enumerate().collect::<Vec<_>>() {
            let (Some(sink), store @ Store::Slot(slot)) = (sinks[output], segment.reads[read].0.store) else {
                continue;
            };
            let Some(&born) = segment.births.get(&slot) else { continue };
            let aliases = (0..inputs.len()).filter(|&port| inputs[port].is_some_and(|input| Arc::ptr_eq(input, sink)));
            match aliases.collect::<Vec<_>>()[..] {
                _ if segment.inputs.contains(&Some(store)) => continue,
                [] => {}
                [port] if self.drop_carried_bytes(&mut segment.commands, born, port, store) => {}
                _ => continue,
            }
            replace(segment, born, store, Store::Port(inputs.len() + output));
            vacated.push(slot);
        }
        let mut used: Vec<_> = segment.commands.iter_mut().flat_map(stores).map(|store| *store).collect();
        used.extend(segment.reads.iter().map(|(address, _)| address.store));
        vacated.into_iter().filter(|&slot| !used.contains(&Store::Slot(slot))).for_each(|slot| slots.discard(slot));
    }

    /// If all that `result` gets is the input at `port` and then more bytes, empties the copy of the input, so that the
    /// two can share a buffer. This is how a cache grows in place.
    fn drop_carried_bytes(&self, commands: &mut [Command], born: usize, port: usize, result: Store) -> bool {
        let Input::Device(input) = &self.inputs[port] else { return false };
        let (kept, input) = (input.span().bytes, Store::Port(port));
        let appends = |command: &Command| matches!(command, Command::Copy { from, to, .. } if from.store != input && to.offset >= kept);
        let mut others = commands[born..].iter_mut().filter(|command| writes(command, result) && !appends(command));
        match (others.next(), others.next()) {
            (
                Some(Command::Copy { from: Address { store, offset: 0 }, to: Address { offset: 0, .. }, bytes }),
                None,
            ) if *store == input => {
                *bytes = 0;
                true
            }
            _ => false,
        }
    }
}

fn writes(command: &Command, store: Store) -> bool {
    match command {
        Command::Copy { to, .. } | Command::Fill { to, .. } => to.store == store,
        Command::Dispatch(launch) => {
            let mut bound = launch.bindings.iter().zip(&launch.site.entry.access);
            bound.any(|((bound, _), access)| (*bound, *access) == (store, Access::Write))
        }
    }
}

fn stores(command: &mut Command) -> Vec<&mut Store> {
    match command {
        Command::Copy { from, to, .. } => vec![&mut from.store, &mut to.store],
        Command::Fill { to, .. } => vec![&mut to.store],
        Command::Dispatch(launch) => launch.bindings.iter_mut().map(|(store, _)| store).collect(),
    }
}

/// Puts `new` for `old` in the commands from `first` on, and in the reads.
fn replace(segment: &mut Segment, first: usize, old: Store, new: Store) {
    let reads = segment.reads.iter_mut().map(|(address, _)| &mut address.store);
    let all = segment.commands[first..].iter_mut().flat_map(stores).chain(reads);
    all.filter(|store| **store == old).for_each(|store| *store = new);
}
