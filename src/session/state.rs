//! Outputs that stay on the device, and are inputs of the next run.

use std::sync::Arc;

use super::interface::{Given, list};
use super::{Interface, Session};
use crate::hal::Device;
use crate::options::Feedback;
use crate::passes::Cache;
use crate::sequencer::{Argument, Ports, Sink};
use crate::{DeviceTensor, Dim, Error, Input, Model, Options, Result, Tensor, TensorInfo};

/// The states of a session.
pub(super) struct States {
    states: Vec<State>,
    /// Those that grow.
    pub caches: Vec<Cache>,
}

struct State {
    input: usize,
    output: usize,
    /// The axis along which it grows. That comes first in memory, so that growing moves nothing.
    axis: Option<usize>,
    /// With its axes in the order of memory. Before the first run there may be none.
    tensor: Option<DeviceTensor>,
}

impl State {
    fn new(feedback: &Feedback, inputs: &[TensorInfo], outputs: &[TensorInfo]) -> Result<Self> {
        let find = |name: &str, infos: &[TensorInfo]| {
            let position = infos.iter().position(|info| info.name == name);
            position.ok_or_else(|| Error::Input(format!("a state names {name:?}, which is not among {}", list(infos))))
        };
        let (input, output) = (find(&feedback.input, inputs)?, find(&feedback.output, outputs)?);
        let (from, to) = (&outputs[output], &inputs[input]);
        let can_grow = |axis| {
            let dim = to.shape.as_ref().and_then(|dims| dims.get(axis));
            matches!(dim, Some(Dim::Named(_) | Dim::Any)) && to.dtype.bits() >= 8
        };
        match feedback.axis {
            _ if from.dtype != to.dtype => Err(Error::Input(format!("output {from} cannot be the next input {to}"))),
            Some(axis) if !can_grow(axis) => Err(Error::Input(format!(
                "input {to} cannot be a cache along axis {axis}: that needs an open size, and elements of whole bytes"
            ))),
            axis => Ok(Self { input, output, axis, tensor: None }),
        }
    }

    /// The order of memory for a shape in the model's order.
    fn stored(&self, shape: &[usize]) -> Vec<usize> {
        let mut shape = shape.to_vec();
        self.axis.and_then(|axis| shape.get_mut(..=axis)).into_iter().for_each(|axes| axes.rotate_right(1));
        shape
    }

    /// The other way.
    fn declared(&self, shape: &[usize]) -> Vec<usize> {
        let mut shape = shape.to_vec();
        self.axis.and_then(|axis| shape.get_mut(..=axis)).into_iter().for_each(|axes| axes.rotate_left(1));
        shape
    }

    /// The shape that it starts with, given the size that each name has in the run's other inputs.
    fn first_shape(&self, info: &TensorInfo, named: impl Fn(&Dim) -> Option<usize>) -> Result<Vec<usize>> {
        let size = |(axis, dim): (usize, &Dim)| match dim {
            _ if self.axis == Some(axis) => Some(0),
            Dim::Fixed(size) => Some(*size),
            Dim::Named(_) => named(dim),
            Dim::Any => None,
        };
        let shape = info.shape.as_ref().and_then(|dims| dims.iter().enumerate().map(size).collect());
        shape.ok_or_else(|| Error::Input(format!("no input gives the sizes of the state {info}: call `set_state`")))
    }
}

impl States {
    pub fn new(interface: &Interface, model: &Model, options: &Options) -> Result<Self> {
        let mut states: Vec<State> = Vec::new();
        for feedback in &options.feedback {
            let state = State::new(feedback, &interface.inputs, model.outputs())?;
            if states.iter().any(|other| other.input == state.input || other.output == state.output) {
                let Feedback { input, output, .. } = feedback;
                return Err(Error::Input(format!("{input:?} or {output:?} is in two states")));
            }
            states.push(state);
        }
        let cache = |state: &State| Some(Cache { input: state.input, output: state.output, axis: state.axis? });
        Ok(Self { caches: states.iter().filter_map(cache).collect(), states })
    }

    /// The device memory that they hold.
    pub fn bytes(&self) -> u64 {
        self.states.iter().flat_map(|state| &state.tensor).map(|tensor| tensor.buffer.bytes()).sum()
    }

    /// Each state as an input, in the shape that the model sees, beside the inputs that a run is `given`.
    pub fn inputs<'i, 'g>(
        &self,
        device: &Arc<Device>,
        infos: &'i [TensorInfo],
        given: impl Iterator<Item = (&'g str, &'g Input)> + Clone,
    ) -> Result<Vec<(&'i str, Input)>> {
        let named = |dim: &Dim| {
            given.clone().find_map(|(name, input)| {
                let dims = infos.iter().find(|info| info.name == name)?.shape.as_ref()?;
                input.ty().1.get(dims.iter().position(|other| other == dim)?).copied()
            })
        };
        let input = |state: &State| {
            let info = &infos[state.input];
            if given.clone().any(|(name, _)| name == info.name) {
                return Err(Error::Input(format!("input {info} is a state, which only `set_state` gives")));
            }
            let tensor = match &state.tensor {
                Some(tensor) => tensor.resized(state.declared(tensor.shape()))?,
                None => DeviceTensor::zeros(device, info.dtype, state.first_shape(info, named)?)?,
            };
            Ok((info.name.as_str(), Input::Device(tensor)))
        };
        self.states.iter().map(input).collect()
    }

    /// Gives those inputs the shapes that the program sees, and sends each state's output back to its input's tensor.
    pub fn connect(&self, ports: &mut Ports) -> Result<()> {
        for state in &self.states {
            if let Input::Device(tensor) = &mut ports.inputs[state.input] {
                *tensor = tensor.resized(state.stored(tensor.shape()))?;
                ports.sinks[state.output] = Sink::Resizable(tensor.clone());
            }
        }
        Ok(())
    }

    /// A program's arguments in the shapes that the model sees.
    pub fn as_declared(&self, mut arguments: Vec<Argument>) -> Vec<Argument> {
        for state in &self.states {
            arguments[state.input] = Argument::Shape(state.declared(arguments[state.input].shape()));
        }
        arguments
    }

    /// Takes on what a run has left in `sinks`.
    pub fn commit(&mut self, sinks: &[Sink]) {
        self.states.iter_mut().for_each(|state| state.tensor = sinks[state.output].tensor().cloned());
    }
}

impl Session {
    /// Waits for the submitted runs, and reads the state that the input `name` will get next.
    pub fn state(&self, name: &str) -> Result<Tensor> {
        let state = &self.states.states[self.find_state(name)?];
        let unset = || Error::Input(format!("the state {name:?} has no value before the first run"));
        let stored = state.tensor.as_ref().ok_or_else(unset)?.read()?;
        swap_axes(&stored, 1, state.axis.map_or(0, |axis| axis + 1), state.declared(stored.shape()))
    }

    /// Replaces the state that the input `name` will get next. The next run checks its type and shape.
    pub fn set_state(&mut self, name: &str, tensor: &Tensor) -> Result<()> {
        let position = self.find_state(name)?;
        let state = &mut self.states.states[position];
        let axis = state.axis.unwrap_or(0);
        let stored = swap_axes(tensor, axis, axis + 1, state.stored(tensor.shape()))?;
        (state.tensor, self.current) = (Some(DeviceTensor::upload(&self.deployment.device, &stored)?), None);
        Ok(())
    }

    /// Makes every state zeros again, and every cache empty.
    pub fn reset_state(&mut self) {
        self.states.states.iter_mut().for_each(|state| state.tensor = None);
        self.current = None;
    }

    fn find_state(&self, name: &str) -> Result<usize> {
        let position = self.states.states.iter().position(|state| self.interface.inputs[state.input].name == name);
        position.ok_or_else(|| Error::Input(format!("{name:?} is not the input of a state or a cache in the options")))
    }
}

/// Makes axes `..middle` of `tensor` change places with axes `middle..end`, which gives a tensor of `shape`.
fn swap_axes(tensor: &Tensor, middle: usize, end: usize, shape: Vec<usize>) -> Result<Tensor> {
    let count = |axes| tensor.shape().get(axes).map_or(1, |sizes: &[usize]| sizes.iter().product());
    let (rows, columns) = (count(0..middle), count(middle..end));
    if rows <= 1 || columns <= 1 || tensor.is_empty() {
        return Tensor::from_bytes(tensor.dtype(), shape, tensor.bytes().clone());
    }
    let block = tensor.bytes().len() / (rows * columns);
    let blocks = (0..columns).flat_map(|column| (0..rows).map(move |row| row * columns + column));
    let blocks: Vec<_> = blocks.map(|position| &tensor.bytes()[position * block..][..block]).collect();
    Tensor::from_bytes(tensor.dtype(), shape, blocks.concat())
}
