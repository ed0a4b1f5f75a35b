//! The word on the device in which kernels report a failed assertion.

use rustc_hash::FxHashMap;

use super::program::Site;
use crate::hal::{Buffer, Device, Span};
use crate::ir::Location;
use crate::{Error, Result};

/// Codes count down from here. Kernels keep the highest, which is then the first in the program and so the cause.
const FIRST_CODE: u32 = u32::MAX;

/// The status word of a session, and what its values mean.
pub struct Status {
    pub buffer: Buffer,
    /// The message of code `FIRST_CODE - i`.
    messages: Vec<String>,
    /// The code base of each list of messages.
    bases: FxHashMap<Vec<String>, u32>,
}

impl Status {
    pub fn new(device: &Device) -> Result<Self> {
        Ok(Self { buffer: device.buffer(4)?, messages: Vec::new(), bases: FxHashMap::default() })
    }

    pub fn span(&self) -> Span {
        self.buffer.span(0, 4)
    }

    /// The `code_base` for a dispatch at `site` of a kernel with these assertions.
    pub fn code_base(&mut self, site: &Site, assertions: &[String]) -> u32 {
        if assertions.is_empty() {
            return 0;
        }
        let message = |(position, assertion): (usize, &String)| {
            let own = site.assertions.get(position).filter(|location| **location != Location::Unknown);
            format!("{}: {assertion}", own.unwrap_or(&site.location))
        };
        *self.bases.entry(assertions.iter().enumerate().map(message).collect()).or_insert_with_key(|messages| {
            self.messages.extend(messages.iter().rev().cloned());
            FIRST_CODE - self.messages.len() as u32
        })
    }

    /// Turns the word's bytes into an error unless they are zero.
    pub fn check(&self, word: &[u8]) -> Result<()> {
        match bytemuck::pod_read_unaligned::<u32>(word) {
            0 => Ok(()),
            code => Err(Error::Run(match self.messages.get((FIRST_CODE - code) as usize) {
                Some(message) => message.clone(),
                None => "an assertion failed in a kernel".into(),
            })),
        }
    }
}
