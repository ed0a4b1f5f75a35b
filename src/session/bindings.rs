//! The tensors that a run reads and writes, by name.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use wgpu::BufferUsages;

use super::Session;
use super::interface::list;
use crate::sequencer::{Ports, Sink};
use crate::{DeviceTensor, Error, Input, Result, Tensor};

/// A run's inputs, and the device tensors that take its outputs. It can be kept, and used for any number of runs.
///
/// An output that is given no tensor comes to the host, unless the run is recorded.
#[derive(Clone, Debug, Default)]
pub struct Bindings {
    inputs: Vec<(String, Input)>,
    outputs: Vec<(String, DeviceTensor)>,
    cancel: Option<Arc<AtomicBool>>,
}

impl Bindings {
    /// No inputs and no outputs yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives an input as a `&Tensor` or a `&DeviceTensor`.
    #[must_use]
    pub fn input(mut self, name: impl Into<String>, tensor: impl Into<Input>) -> Self {
        self.inputs.push((name.into(), tensor.into()));
        self
    }

    /// Sends an output to `tensor`, which must have its type and shape. It may be an input too.
    #[must_use]
    pub fn output(mut self, name: impl Into<String>, tensor: &DeviceTensor) -> Self {
        self.outputs.push((name.into(), tensor.clone()));
        self
    }

    /// Ends the run with [`Error::Cancelled`] once any thread sets `flag`, even in a loop of the model that never ends.
    /// What the device has been given by then still runs.
    #[must_use]
    pub fn cancelled_by(mut self, flag: Arc<AtomicBool>) -> Self {
        self.cancel = Some(flag);
        self
    }
}

impl<'a, I: IntoIterator<Item = (&'a str, &'a Tensor)>> From<I> for Bindings {
    fn from(inputs: I) -> Self {
        inputs.into_iter().fold(Self::new(), |bindings, (name, tensor)| bindings.input(name, tensor))
    }
}

impl From<&Bindings> for Bindings {
    fn from(bindings: &Bindings) -> Self {
        bindings.clone()
    }
}

impl Session {
    /// Checks `bindings`, adds the states, and puts all in the model's order.
    pub(super) fn ports(&self, bindings: &Bindings) -> Result<Ports> {
        let device = &self.deployment.device;
        let given = || bindings.inputs.iter().map(|(name, input)| (name.as_str(), input));
        for (name, input) in given() {
            if let Input::Device(tensor) = input {
                tensor.check(device, BufferUsages::COPY_SRC, format_args!("input {name:?}"))?;
            }
        }
        let states = self.states.inputs(device, &self.interface.inputs, given())?;
        let inputs = self.interface.arrange(given().chain(states.iter().map(|(name, input)| (*name, input))))?;
        let mut ports = Ports {
            inputs: inputs.into_iter().cloned().collect(),
            sinks: vec![Sink::Host; self.output_names.len()],
            output_names: self.output_names.clone(),
            cancel: bindings.cancel.clone(),
        };
        self.states.connect(&mut ports)?;
        for (name, tensor) in &bindings.outputs {
            let Some(position) = self.output_names.iter().position(|other| other == name) else {
                let outputs = list(self.deployment.model.outputs());
                return Err(Error::Input(format!("there is no output {name:?}; the model gives {outputs}")));
            };
            let is_shared = |other: &DeviceTensor| Arc::ptr_eq(&other.buffer, &tensor.buffer);
            if ports.sinks[position].tensor().is_some() || ports.sinks.iter().filter_map(Sink::tensor).any(is_shared) {
                return Err(Error::Input(format!("output {name:?} needs one tensor, which no other output has")));
            }
            ports.sinks[position] = Sink::Fixed(tensor.clone());
        }
        Ok(ports)
    }
}
