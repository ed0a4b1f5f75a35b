//! Plans the run for the next token while the device works on this one.
//!
//! Each length of a cache needs a plan of its own, and making one takes about as long as a fast GPU takes to run it. The
//! guess is an ordinary plan for inputs that the model allows, so a wrong guess is only never used.

use super::{Pinning, Session};
use crate::sequencer::{Execution, Input, Ports};
use crate::{Dim, Tensor};

impl Session {
    /// Does nothing unless `execution` is one segment, all submitted, that adds one row to each cache.
    pub(super) fn plan_next_token(&mut self, execution: &Execution) {
        if execution.is_waiting()
            && execution.plan.is_whole_run
            && let Some(ports) = self.next_ports(&execution.ports)
        {
            // If the next run really is like this, it will report what is wrong.
            _ = self.plan(ports, Pinning::Fixed, false);
        }
    }

    /// `ports` with each cache one row longer, and so each open size that is as long as one, such as a mask's.
    fn next_ports(&self, ports: &Ports) -> Option<Ports> {
        let (mut next, mut lengths) = (ports.clone(), None);
        for cache in &self.states.caches {
            let (Input::Device(past), Some(present)) = (&ports.inputs[cache.input], ports.sinks[cache.output].tensor())
            else {
                return None;
            };
            let (&old, &new) = (past.shape().first()?, present.shape().first()?);
            // A cache that outgrows its memory moves, and the plan would be for the wrong buffer.
            let has_room = 2 * present.span().bytes <= present.buffer.bytes() + past.span().bytes;
            if old < 2 || new != old + 1 || !has_room {
                return None;
            }
            (next.inputs[cache.input], lengths) = (Input::Device(present.clone()), Some(old..=new));
        }
        let lengths = lengths?;
        for (input, info) in next.inputs.iter_mut().zip(&self.interface.inputs) {
            let Input::Host(tensor) = input else { continue };
            let grow = |(&size, dim)| size + usize::from(!matches!(dim, &Dim::Fixed(_)) && lengths.contains(&size));
            let shape: Vec<_> = tensor.shape().iter().zip(info.shape.as_ref()?).map(grow).collect();
            if shape != tensor.shape() {
                let zeros = vec![0; (shape.iter().product::<usize>() * tensor.dtype().bits()).div_ceil(8)];
                *tensor = Tensor::from_bytes(tensor.dtype(), shape, zeros).ok()?;
            }
        }
        Some(next)
    }
}
