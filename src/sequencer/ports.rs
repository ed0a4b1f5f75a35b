//! Where a run finds its inputs and leaves its outputs.
//!
//! Kernels bind a device tensor in the place of a slot wherever that gives the same result. Any other is copied to or
//! from its slot, outside the plan.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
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
    pub cancel: Option<Arc<AtomicBool>>,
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
    pub(super) fn check_cancelled(&self) -> Result<()> {
        if self.cancel.as_ref().is_some_and(|flag| flag.load(Ordering::Relaxed)) {
            Err(Error::Cancelled)
        } else {
            Ok(())
        }
    }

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
        if buffers.iter().all(Option::is_none) {
            return;
        }
        let (inputs, sinks) = buffers.split_at(self.inputs.len());
        let writers = writers(&segment.commands);
        let mut moves = Moves::default();
        for port in (0..inputs.len()).filter(|&port| inputs[port].is_some()) {
            let Some(store @ Store::Slot(slot)) = segment.inputs[port] else { continue };
            let is_result = segment.reads.iter().any(|(address, _)| address.store == store);
            if !is_result && !writers.contains_key(&slot) {
                moves.insert(slot, (0, port));
            }
        }
        let on_device = segment.outputs.iter().flatten().enumerate().filter(|(_, output)| output.data.is_none());
        for ((output, _), (address, _)) in on_device.zip(&segment.reads) {
            let (Some(sink), Store::Slot(slot)) = (sinks[output], address.store) else { continue };
            let Some(&born) = segment.births.get(&slot) else { continue };
            let writers = writers.get(&slot).into_iter().flatten().copied().filter(|&position| position >= born);
            let aliases = (0..inputs.len()).filter(|&port| inputs[port].is_some_and(|input| Arc::ptr_eq(input, sink)));
            match aliases.collect::<Vec<_>>()[..] {
                _ if moves.contains_key(&slot) || segment.inputs.contains(&Some(address.store)) => continue,
                [] => {}
                [port] => match (segment.inputs[port], &self.inputs[port]) {
                    (Some(Store::Slot(past)), Input::Device(input))
                        if moves.contains_key(&past)
                            && drop_carried_bytes(&mut segment.commands, writers, past, input.span().bytes) => {}
                    _ => continue,
                },
                _ => continue,
            }
            moves.insert(slot, (born, inputs.len() + output));
        }
        apply(&moves, segment);
        moves.keys().for_each(|&slot| slots.vacate(slot));
    }
}

/// For some slots, the command from which on a port takes their place, and that port.
type Moves = FxHashMap<usize, (usize, usize)>;

/// The positions of the commands that write each slot.
fn writers(commands: &[Command]) -> FxHashMap<usize, Vec<usize>> {
    let mut writers = FxHashMap::<_, Vec<_>>::default();
    for (position, command) in commands.iter().enumerate() {
        let mut note = |store| {
            if let Store::Slot(slot) = store {
                writers.entry(slot).or_default().push(position);
            }
        };
        match command {
            Command::Copy { to, .. } | Command::Fill { to, .. } => note(to.store),
            Command::Dispatch(launch) => {
                let bound = launch.bindings.iter().zip(&launch.site.entry.access);
                bound.filter(|(_, access)| **access == Access::Write).for_each(|((store, _), _)| note(*store));
            }
        }
    }
    writers
}

/// If all that `writers` put in a result is the `kept` bytes of the slot `past` and then more bytes, empties the copy
/// of the former, so that the two can share a buffer. This is how a cache grows in place.
fn drop_carried_bytes(commands: &mut [Command], writers: impl Iterator<Item = usize>, past: usize, kept: u64) -> bool {
    let past = Store::Slot(past);
    let appends = |&position: &usize| match commands[position] {
        Command::Copy { from, to, .. } => from.store != past && to.offset >= kept,
        _ => false,
    };
    let &[only] = &writers.filter(|position| !appends(position)).collect::<Vec<_>>()[..] else { return false };
    match &mut commands[only] {
        Command::Copy { from: Address { store, offset: 0 }, to: Address { offset: 0, .. }, bytes }
            if *store == past =>
        {
            *bytes = 0;
            true
        }
        _ => false,
    }
}

fn apply(moves: &Moves, segment: &mut Segment) {
    let visit = |position: usize, store: &mut Store| {
        if let Store::Slot(slot) = store
            && let Some(&(_, port)) = moves.get(slot).filter(|(first, _)| position >= *first)
        {
            *store = Store::Port(port);
        }
    };
    segment.inputs.iter_mut().flatten().for_each(|store| visit(0, store));
    for (position, command) in segment.commands.iter_mut().enumerate() {
        match command {
            Command::Copy { from, to, .. } => [from, to].into_iter().for_each(|at| visit(position, &mut at.store)),
            Command::Fill { to, .. } => visit(position, &mut to.store),
            Command::Dispatch(launch) => launch.bindings.iter_mut().for_each(|(store, _)| visit(position, store)),
        }
    }
    segment.reads.iter_mut().for_each(|(address, _)| visit(usize::MAX, &mut address.store));
}
