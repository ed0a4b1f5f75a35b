//! Checks the arguments of a dispatch, and turns its workload into a grid.

use std::sync::Arc;

use super::memory::{Allocation, Home};
use super::tensors::admits;
use super::{Command, Fault, Interpreter, Launch, Stop, Store};
use crate::hal::padded;
use crate::ir::{Access, ScalarType, Type, signed};
use crate::sequencer::program::Site;

impl Interpreter {
    pub(super) fn dispatch(&mut self, site: &Arc<Site>, workload: &[u64], arguments: &[u64]) -> Result<(), Fault> {
        if workload.iter().any(|&size| size > u32::MAX.into()) {
            return Err(format!("the workload {:?} is negative, or 2^32 or more", signed(workload)).into());
        }
        if workload.contains(&0) {
            return Ok(());
        }
        let grid = [0, 1, 2].map(|axis| (workload[axis] as u32).div_ceil(site.entry.tile[axis].max(1)));
        let cost = site.entry.cost.as_ref().and_then(|cost| cost.at(arguments));
        let mut launch =
            Launch { site: site.clone(), bindings: Default::default(), words: Default::default(), grid, cost };
        for (ty, &word) in site.arguments.iter().zip(arguments) {
            match ty {
                Type::Scalar(ScalarType::I64 | ScalarType::F64) => {
                    launch.words.extend([word as u32, (word >> 32) as u32])
                }
                Type::Scalar(_) => launch.words.push(word as u32),
                _ => self.bind(&mut launch, ty, self.memory.get(word)?)?,
            }
        }
        let bound = || launch.bindings.iter().map(|(store, _)| *store).zip(&site.entry.access);
        for (written, _) in bound().filter(|(_, access)| **access == Access::Write) {
            if matches!(written, Store::Constant(_)) || bound().any(|other| other == (written, &Access::Read)) {
                return Err("a kernel cannot write a constant, or a buffer that it also binds for reading"
                    .to_owned()
                    .into());
            }
        }
        self.memory.push(Command::Dispatch(launch));
        Ok(())
    }

    fn bind(&self, launch: &mut Launch, ty: &Type, buffer: &Allocation) -> Result<(), Fault> {
        let Home::Device(store) = buffer.home else {
            return Err("a kernel cannot bind the host's memory".to_owned().into());
        };
        let flat =
            [buffer.length() * u64::from(buffer.element.storage_bits()) / u64::from(ty.element().storage_bits())];
        let bytes = ty.static_bytes().unwrap_or(buffer.bytes);
        let (shape, fits) = match ty.rank() {
            1 => (&flat[..], bytes <= padded(buffer.bytes)),
            _ => (&buffer.shape[..], admits(ty, &buffer.shape)),
        };
        if !fits {
            return Err(format!("the kernel takes {ty}, not a buffer of shape {:?}", buffer.shape).into());
        }
        if ty.static_bytes().is_none() && bytes > self.binding_bytes {
            let most = self.binding_bytes;
            let reason =
                format!("a tensor of {bytes} bytes is over the device's {most} for one whose sizes are not fixed");
            return Err(Fault::Stop(Stop::Unfit(launch.site.location.limit(reason))));
        }
        let dynamic = ty.shape().iter().zip(shape).filter(|(size, _)| size.as_constant().is_none());
        launch.words.extend(dynamic.map(|(_, &size)| size as u32));
        launch.bindings.push((store, bytes));
        Ok(())
    }
}
