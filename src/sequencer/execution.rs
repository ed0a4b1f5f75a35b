//! A run in progress, and the copies that come before its first command and after its last.

use std::sync::Arc;

use super::host::Interpreter;
use super::{DispatchTime, Input, Plan, Ports};
use crate::Result;
use crate::hal::{Buffer, Device, Readback, Span, Uploads};

pub struct Execution {
    /// What makes the next segment, if there is one.
    pub(super) interpreter: Option<Interpreter>,
    pub plan: Arc<Plan>,
    pub ports: Ports,
    /// The inputs that are not yet in the buffers where the plan reads them.
    unfed: Vec<(Input, Buffer)>,
    /// How many of the plan's steps have been encoded.
    pub(super) encoded: usize,
    pub(super) readback: Option<Readback>,
    /// The dispatches of the segments that are done.
    pub dispatches: usize,
    /// The time of each, if that is wanted.
    pub times: Option<Vec<DispatchTime>>,
}

impl Execution {
    pub(super) fn new(interpreter: Option<Interpreter>, plan: Arc<Plan>, ports: Ports) -> Self {
        let unfed = ports.inputs.iter().zip(&plan.inputs).filter_map(|pair| match pair {
            (Input::Device(tensor), Some(buffer)) if *tensor.buffer == *buffer => None,
            (input, buffer) => buffer.clone().map(|buffer| (input.clone(), buffer)),
        });
        let unfed = unfed.collect();
        Self { interpreter, plan, ports, unfed, encoded: 0, readback: None, dispatches: 0, times: None }
    }

    /// How many of the plan's steps are left.
    pub fn remaining(&self) -> usize {
        self.plan.commands.len() - self.encoded
    }

    /// Whether all of the plan is submitted, so that only the device can bring the run further.
    pub fn is_waiting(&self) -> bool {
        self.readback.is_some()
    }

    /// Writes the host's inputs straight to their buffers, which is right only if the next submit is this run's.
    pub(super) fn upload(&mut self, device: &Device) -> Result<()> {
        for (input, buffer) in &self.unfed {
            if let Input::Host(tensor) = input {
                device.upload(buffer, tensor.bytes())?;
            }
        }
        self.unfed.retain(|(input, _)| matches!(input, Input::Device(_)));
        Ok(())
    }

    /// Encodes up to `steps` more of the plan.
    pub(super) fn encode(
        &mut self,
        device: &Device,
        uploads: &mut Uploads,
        encoder: &mut wgpu::CommandEncoder,
        steps: usize,
    ) -> Result<()> {
        for (input, buffer) in self.unfed.drain(..) {
            match input {
                Input::Host(tensor) => uploads.write(device, encoder, tensor.bytes(), (&buffer, 0))?,
                Input::Device(tensor) => tensor.span().copy_words(encoder, &buffer, 0),
            }
        }
        let start = self.encoded;
        self.encoded += steps.min(self.remaining());
        self.plan.commands.encode(encoder, start..self.encoded);
        if self.remaining() > 0 {
            return Ok(());
        }
        let mut reads = self.plan.reads.iter();
        for (output, sink) in self.plan.outputs.iter().flatten().zip(&self.ports.sinks) {
            let read = if output.data.is_none() { reads.next() } else { None };
            let Some(Span { buffer, offset, .. }) = sink.tensor().map(|tensor| tensor.span()) else { continue };
            match (&output.data, read) {
                (Some(data), _) => uploads.write(device, encoder, data, (&buffer, offset))?,
                (_, Some(read)) if read.buffer != buffer => read.copy_words(encoder, &buffer, offset),
                _ => {}
            }
        }
        Ok(())
    }

    /// What the host needs after the plan's commands: its reads, less the results that stay on the device.
    pub(super) fn reads(&self) -> Vec<Span> {
        let Some(outputs) = &self.plan.outputs else { return self.plan.reads.clone() };
        let sinks = outputs.iter().zip(&self.ports.sinks).filter(|(output, _)| output.data.is_none());
        let reads = self.plan.reads.iter().zip(sinks);
        reads.filter(|(_, (_, sink))| sink.tensor().is_none()).map(|(read, _)| read.clone()).collect()
    }
}
