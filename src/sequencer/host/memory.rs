//! A run's buffers, on the host and on the device, and the ways that bytes move between them.

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{Address, Command, Fault, Segment, Slots, Store, Words};
use crate::hal::padded;
use crate::ir::{MemorySpace, ScalarType, signed};
use crate::sequencer::program::Program;
use crate::tensor::storable_length;

/// A load from the device brings this many bytes, so that a loop of loads does not wait for each.
const LOAD_WINDOW: u64 = 64 << 10;

/// NaN in every type of float that has one, and a large integer.
const GARBAGE: u64 = 0x7fff_7fff_7fff_7fff;

pub struct Allocation {
    pub element: ScalarType,
    pub shape: Words,
    pub bytes: u64,
    pub home: Home,
}

pub enum Home {
    Host(Vec<u8>),
    Device(Store),
}

impl Allocation {
    pub fn length(&self) -> u64 {
        if self.shape.contains(&0) { 0 } else { self.shape.iter().product() }
    }

    /// The row-major position of an element. If `may_be_past`, each digit may equal its size.
    pub fn position(&self, index: &[u64], may_be_past: bool) -> Result<u64, String> {
        let position = index.iter().zip(&self.shape).try_fold(0u64, |position, (&digit, &size)| {
            position.checked_mul(size)?.checked_add(digit).filter(|_| digit < size || (may_be_past && digit == size))
        });
        position.ok_or_else(|| format!("the index {:?} is outside the shape {:?}", signed(index), self.shape))
    }
}

/// A range of bytes: the buffer's number, the offset and the length.
type Extent = (u64, u64, u64);

/// What to do with bytes that come from the device.
enum Arrival {
    /// Keep them as a copy of this range.
    Mirror(Extent),
    /// Write them at `offset` in a buffer on the host, and release the slot that held them meanwhile.
    Download { buffer: u64, offset: u64, slot: usize },
}

pub struct Memory {
    pub segment: Segment,
    pub slots: Slots,
    /// Whether new buffers on the device are filled with [`GARBAGE`].
    pub garbage: bool,
    /// Numbers are never used twice, so a use after a release is caught. The constants have the first ones.
    buffers: FxHashMap<u64, Allocation>,
    next_number: u64,
    /// One for each of the segment's reads.
    arrivals: Vec<Arrival>,
    /// What the host knows of device memory. The next command makes it stale.
    mirrors: FxHashMap<Extent, Bytes>,
}

impl Memory {
    pub fn new(program: &Program) -> Self {
        let constant = |(number, (ty, _)): (usize, &(crate::ir::Type, _))| {
            let shape = ty.static_shape().unwrap_or_default().iter().map(|&size| size as u64).collect();
            let (bytes, home) = (ty.static_bytes().unwrap_or_default(), Home::Device(Store::Constant(number)));
            (number as u64, Allocation { element: ty.element(), shape, bytes, home })
        };
        Self {
            segment: Segment::default(),
            slots: Slots::default(),
            garbage: false,
            buffers: program.constants.iter().enumerate().map(constant).collect(),
            next_number: program.constants.len() as u64,
            arrivals: Vec::new(),
            mirrors: FxHashMap::default(),
        }
    }

    pub fn get(&self, buffer: u64) -> Result<&Allocation, String> {
        self.buffers.get(&buffer).ok_or_else(released)
    }

    pub fn allocate(&mut self, element: ScalarType, shape: Words, space: MemorySpace) -> Result<u64, Fault> {
        let bytes = byte_count(element, &shape)?;
        let home = match space {
            MemorySpace::Host => {
                let zeros = bytemuck::try_zeroed_vec(bytes as usize);
                Home::Host(zeros.map_err(|()| Fault::Limit(format!("the host has no {bytes} bytes to spare")))?)
            }
            _ => {
                let slot = self.slots.take(bytes);
                self.segment.births.insert(slot, self.segment.commands.len());
                if self.garbage {
                    let to = Address { store: Store::Slot(slot), offset: 0 };
                    self.push(Command::Fill { to, bytes: padded(bytes), pattern: GARBAGE });
                }
                Home::Device(Store::Slot(slot))
            }
        };
        Ok(self.insert(Allocation { element, shape, bytes, home }))
    }

    fn insert(&mut self, allocation: Allocation) -> u64 {
        self.buffers.insert(self.next_number, allocation);
        self.next_number += 1;
        self.next_number - 1
    }

    /// Releases `list`, and gives a buffer of its rows and those of `more`, which is in the same slot if that has room.
    pub fn append(&mut self, list: u64, more: u64) -> Result<u64, Fault> {
        let (old, added) = (self.get(list)?, self.get(more)?);
        let (element, mut shape, old_bytes, added_bytes) = (old.element, old.shape.clone(), old.bytes, added.bytes);
        let (&Home::Device(Store::Slot(mut slot)), true) = (&old.home, list != more) else {
            return Err("only a buffer of the run's own can grow, and not by itself".to_owned().into());
        };
        shape[0] += match added.shape.strip_suffix(&shape[1..]) {
            Some([]) => 1,
            Some(&[rows]) => rows,
            _ => return Err(format!("the shape {:?} is not that of rows of {shape:?}", added.shape).into()),
        };
        if !(old.length() * u64::from(element.storage_bits())).is_multiple_of(8) {
            return Err(Fault::Limit(format!("rows of {element} must fill whole bytes; cast them to a wider type")));
        }
        let bytes = byte_count(element, &shape)?;
        if !self.slots.grow(slot, bytes) {
            let larger = self.slots.take(bytes + bytes / 2);
            let [from, to] = [slot, larger].map(|slot| Address { store: Store::Slot(slot), offset: 0 });
            self.push(Command::Copy { from, to, bytes: old_bytes });
            self.slots.release(std::mem::replace(&mut slot, larger));
        }
        self.buffers.remove(&list);
        let longer = self.insert(Allocation { element, shape, bytes, home: Home::Device(Store::Slot(slot)) });
        self.copy((more, 0, added_bytes), longer, old_bytes)?;
        Ok(longer)
    }

    pub fn release(&mut self, buffer: u64) -> Result<(), String> {
        match self.buffers.remove(&buffer).ok_or_else(released)?.home {
            Home::Host(_) => {}
            Home::Device(Store::Slot(slot)) => self.slots.release(slot),
            Home::Device(_) => return Err("a constant cannot be released".into()),
        }
        Ok(())
    }

    pub fn push(&mut self, command: Command) {
        if !self.mirrors.is_empty() {
            self.mirrors = FxHashMap::default();
        }
        self.segment.commands.push(command);
    }

    /// Checks a range, and gives its address if it is on the device.
    fn address(&self, (buffer, offset, bytes): Extent) -> Result<Option<Address>, String> {
        let allocation = self.get(buffer)?;
        if offset.checked_add(bytes).is_none_or(|end| end > allocation.bytes) {
            let (offset, bytes, size) = (offset as i64, bytes as i64, allocation.bytes);
            return Err(format!("{bytes} bytes at offset {offset} are outside a buffer of {size} bytes"));
        }
        Ok(match allocation.home {
            Home::Host(_) => None,
            Home::Device(store) => Some(Address { store, offset }),
        })
    }

    /// The same for a range that is to be written.
    fn target(&self, extent: Extent) -> Result<Option<Address>, String> {
        match self.address(extent)? {
            Some(Address { store: Store::Constant(_), .. }) => Err("a constant cannot be written".into()),
            address => Ok(address),
        }
    }

    /// The bytes of a range that has been checked, if they are on the host.
    fn on_host(&mut self, (buffer, offset, bytes): Extent) -> &mut [u8] {
        match self.buffers.get_mut(&buffer) {
            Some(Allocation { home: Home::Host(data), .. }) => &mut data[offset as usize..][..bytes as usize],
            _ => &mut [],
        }
    }

    /// The bytes of a range, or `None` if they must come from the device first.
    pub fn read(&mut self, extent: Extent) -> Result<Option<Bytes>, String> {
        let (buffer, offset, bytes) = extent;
        let Some(address) = self.address(extent)?.filter(|_| bytes > 0) else {
            return Ok(Some(Bytes::copy_from_slice(self.on_host(extent))));
        };
        let start = offset - offset % LOAD_WINDOW;
        let window =
            (buffer, start, (offset + bytes).next_multiple_of(LOAD_WINDOW).min(self.get(buffer)?.bytes) - start);
        if let Some(mirror) = self.mirrors.get(&window) {
            return Ok(Some(mirror.slice((offset - start) as usize..(offset - start + bytes) as usize)));
        }
        self.segment.reads.push((Address { offset: start, ..address }, window.2));
        self.arrivals.push(Arrival::Mirror(window));
        Ok(None)
    }

    pub fn write(&mut self, buffer: u64, offset: u64, data: &[u8]) -> Result<(), String> {
        let extent = (buffer, offset, data.len() as u64);
        let Some(to) = self.target(extent)? else {
            self.on_host(extent).copy_from_slice(data);
            return Ok(());
        };
        let staged = &mut self.segment.staged;
        staged.resize(staged.len().next_multiple_of(4), 0);
        let from = Address { store: Store::Staged, offset: staged.len() as u64 };
        staged.extend_from_slice(data);
        self.push(Command::Copy { from, to, bytes: extent.2 });
        Ok(())
    }

    /// Copies `source` to `offset` in `target`. From the device to the host, it is done when the segment's reads arrive.
    pub fn copy(&mut self, source: Extent, target: u64, offset: u64) -> Result<(), String> {
        let bytes = source.2;
        let (from, to) = (self.address(source)?, self.target((target, offset, bytes))?);
        match (from, to) {
            _ if bytes == 0 => {}
            (None, _) => {
                let data = self.on_host(source).to_vec();
                self.write(target, offset, &data)?;
            }
            (Some(from), Some(to)) if from.store != to.store => self.push(Command::Copy { from, to, bytes }),
            // wgpu cannot copy within a buffer, and a download must not see what later commands write.
            (Some(from), to) => {
                let slot = self.slots.take(bytes);
                let between = Address { store: Store::Slot(slot), offset: 0 };
                self.push(Command::Copy { from, to: between, bytes });
                if let Some(to) = to {
                    self.push(Command::Copy { from: between, to, bytes });
                    self.slots.release(slot);
                } else {
                    self.segment.reads.push((between, bytes));
                    self.arrivals.push(Arrival::Download { buffer: target, offset, slot });
                }
            }
        }
        Ok(())
    }

    /// Fills a range with copies of a scalar.
    pub fn fill(&mut self, extent: Extent, ty: ScalarType, bits: u64) -> Result<(), String> {
        let width = ty.storage_bits() as usize;
        let pattern = (0..64).step_by(width).fold(0, |pattern, shift| pattern | bits << shift);
        match self.target(extent)? {
            Some(to) => self.push(Command::Fill { to, bytes: extent.2, pattern }),
            None => {
                let repeated = pattern.to_le_bytes().into_iter().cycle();
                self.on_host(extent).iter_mut().zip(repeated).for_each(|(byte, value)| *byte = value);
            }
        }
        Ok(())
    }

    /// Whether bytes are on their way from the device.
    pub fn is_waiting(&self) -> bool {
        !self.arrivals.is_empty()
    }

    /// Takes the bytes of the last segment's reads.
    pub fn arrive(&mut self, data: Vec<Bytes>) {
        for (arrival, data) in std::mem::take(&mut self.arrivals).into_iter().zip(data) {
            match arrival {
                Arrival::Mirror(extent) => drop(self.mirrors.insert(extent, data)),
                Arrival::Download { buffer, offset, slot } => {
                    self.slots.release(slot);
                    if self.buffers.contains_key(&buffer) {
                        self.on_host((buffer, offset, data.len() as u64)).copy_from_slice(&data);
                    }
                }
            }
        }
    }
}

fn byte_count(element: ScalarType, shape: &[u64]) -> Result<u64, Fault> {
    if shape.iter().any(|&size| (size as i64) < 0) {
        return Err(format!("a buffer cannot have the shape {:?}", signed(shape)).into());
    }
    let length =
        storable_length(shape.iter().copied()).map_err(|reason| Fault::Limit(reason + "; use smaller inputs"))?;
    Ok((length * u64::from(element.storage_bits())).div_ceil(8))
}

fn released() -> String {
    "the buffer has been released".into()
}
