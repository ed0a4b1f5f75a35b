//! Between registers and host tensors: the arguments and results of `@main`, and of imported functions.

use bytes::Bytes;

use super::memory::{Home, Memory};
use super::{Address, Argument, Fault, Flow, Interpreter, Stop, Words};
use crate::ir::{Elements, Location, MemorySpace, Port, Type};
use crate::sequencer::program::ImportCall;
use crate::{DType, Tensor};

/// A result of a run.
#[derive(Clone)]
pub struct Output {
    pub dtype: DType,
    pub shape: Vec<usize>,
    /// Its bytes if the host has them. Otherwise they are the next of the segment's reads.
    pub data: Option<Bytes>,
}

/// Whether a value of type `ty` can have this shape.
pub(super) fn admits(ty: &Type, shape: &[u64]) -> bool {
    let fits = |(size, &actual): (&crate::ir::Expr, &u64)| size.as_constant().is_none_or(|size| size as u64 == actual);
    ty.rank() == shape.len() && ty.shape().iter().zip(shape).all(fits)
}

fn words(shape: &[usize]) -> Words {
    shape.iter().map(|&size| size as u64).collect()
}

impl Memory {
    /// The register for an argument of `@main`.
    pub(super) fn receive(&mut self, ty: &Type, argument: &Argument) -> Result<u64, Fault> {
        let (word, store) = match argument {
            Argument::Value(tensor) if ty.memory_space() != Some(MemorySpace::Device) => {
                (self.adopt(ty, tensor)?, None)
            }
            _ => {
                let buffer = self.allocate(ty.element(), words(argument.shape()), MemorySpace::Device)?;
                (buffer, if let Home::Device(store) = self.get(buffer)?.home { Some(store) } else { None })
            }
        };
        self.segment.inputs.push(store);
        Ok(word)
    }

    /// The register for a new value of type `ty` that equals `tensor`.
    fn adopt(&mut self, ty: &Type, tensor: &Tensor) -> Result<u64, Fault> {
        let Some(space) = ty.memory_space() else { return Ok(Elements::from(tensor).bits_at(0)) };
        let buffer = self.allocate(ty.element(), words(tensor.shape()), space)?;
        self.write(buffer, 0, tensor.bytes())?;
        Ok(buffer)
    }

    /// Describes what a register holds, with its bytes if it is a scalar.
    fn describe(&self, ty: &Type, dtype: DType, word: u64) -> Result<Output, String> {
        Ok(match ty.memory_space() {
            Some(_) => {
                Output { dtype, shape: self.get(word)?.shape.iter().map(|&size| size as usize).collect(), data: None }
            }
            None => Output { dtype, shape: Vec::new(), data: Some(Elements::splat(ty.element(), [], word).to_bytes()) },
        })
    }

    /// Ends the run with these results.
    pub(super) fn hand_out(&mut self, ports: &[Port], results: &[u64]) -> Result<(), Fault> {
        let mut outputs = Vec::new();
        for (port, &word) in ports.iter().zip(results) {
            let mut output = self.describe(&port.ty, port.ty.element().dtype(port.unsigned), word)?;
            if output.data.is_none() {
                let allocation = self.get(word)?;
                match &allocation.home {
                    Home::Host(data) => output.data = Some(Bytes::copy_from_slice(data)),
                    &Home::Device(store) => self.segment.reads.push((Address { store, offset: 0 }, allocation.bytes)),
                }
            }
            outputs.push(output);
        }
        self.segment.outputs = Some(outputs);
        Ok(())
    }
}

impl Interpreter {
    pub(super) fn call_import(
        &mut self,
        call: &ImportCall,
        operands: &[u64],
        location: &Location,
    ) -> Result<Flow<'static>, Fault> {
        let failed = |error| Fault::Stop(Stop::Failed(error));
        let import = call.find(&self.imports, location).map_err(failed)?;
        let mut arguments = Vec::new();
        for ((ty, &dtype), &word) in call.arguments.iter().zip(&import.arguments).zip(operands) {
            let Output { shape, data, .. } = self.memory.describe(ty, dtype, word)?;
            let data = match data {
                None => self.memory.read((word, 0, self.memory.get(word)?.bytes))?,
                scalar => scalar,
            };
            arguments.extend(data.map(|data| Tensor::from_bytes(dtype, shape, data)).transpose().map_err(failed)?);
        }
        if arguments.len() < operands.len() {
            return Ok(Flow::Retry);
        }
        self.is_repeatable = false;
        let name = &call.name;
        let results = (import.function)(&arguments).map_err(|cause| format!("{name:?} failed: {cause}"))?;
        let typed = || results.iter().zip(&call.results);
        if !results.iter().map(Tensor::dtype).eq(import.results.iter().copied())
            || !typed().all(|(tensor, ty)| admits(ty, &words(tensor.shape())))
        {
            return Err(format!("{name:?} returned {results:?}, not {:?}", call.results).into());
        }
        typed().map(|(tensor, ty)| self.memory.adopt(ty, tensor)).collect::<Result<_, _>>().map(Flow::Next)
    }
}
