//! Bind groups, which are made once for all the dispatches that bind the same buffers and parameters.
//!
//! When a cache grows by a token, a run needs a new plan, but only the few dispatches that read the cache change.

use std::num::NonZeroU64;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::Device;
use crate::Result;

/// A run with more groups than this forgets its earlier ones, so that a long loop takes bounded memory.
const MOST_GROUPS: usize = 1 << 14;

/// All that a dispatch binds.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Arguments {
    pub layout: wgpu::BindGroupLayout,
    /// Each buffer, and how many of its bytes.
    pub storage: SmallVec<(wgpu::Buffer, u64), 6>,
    /// The parameters, in whole vectors.
    pub words: SmallVec<u32, 8>,
}

#[derive(Clone)]
pub(super) struct Group {
    pub raw: wgpu::BindGroup,
    /// Holds its parameters, among those of the groups that were made with it. They never change, so any number of
    /// plans and recordings can share the group.
    pub parameters: wgpu::Buffer,
}

/// The groups of this run and of the one before. They keep their buffers alive, so older ones are dropped.
#[derive(Default)]
pub struct BindGroups {
    current: FxHashMap<Arguments, Group>,
    previous: FxHashMap<Arguments, Group>,
}

impl BindGroups {
    /// Starts a run.
    pub fn age(&mut self) {
        std::mem::swap(&mut self.current, &mut self.previous);
        self.current.clear();
    }

    /// The group of each of `dispatches`.
    pub(super) fn get_or_make(&mut self, device: &Device, dispatches: Vec<Arguments>) -> Result<Vec<Group>> {
        if self.current.len() > MOST_GROUPS {
            self.age();
        }
        let known = |arguments| self.previous.get(arguments).or_else(|| self.current.get(arguments)).cloned();
        let known: Vec<_> = dispatches.iter().map(known).collect();
        let new = dispatches.iter().zip(&known).filter(|(_, group)| group.is_none()).map(|(arguments, _)| arguments);
        let mut made = make(device, &new.collect::<Vec<_>>())?.into_iter();
        let groups: Vec<_> = known.into_iter().filter_map(|group| group.or_else(|| made.next())).collect();
        self.current.extend(dispatches.into_iter().zip(groups.iter().cloned()));
        Ok(groups)
    }
}

/// Makes one buffer for the parameters of all `dispatches`, and a group for each.
fn make(device: &Device, dispatches: &[&Arguments]) -> Result<Vec<Group>> {
    if dispatches.is_empty() {
        return Ok(Vec::new());
    }
    let alignment = device.raw.limits().min_uniform_buffer_offset_alignment as usize / 4;
    let mut words = Vec::new();
    let place = |arguments: &&Arguments| {
        let start = words.len().next_multiple_of(alignment);
        words.resize(start, 0);
        words.extend(&arguments.words);
        4 * start as u64
    };
    let offsets: Vec<_> = dispatches.iter().map(place).collect();
    device.scoped("bind the buffers of a kernel", || {
        let parameters = device.raw.create_buffer(&wgpu::BufferDescriptor {
            label: Some("gridloom parameters"),
            size: 4 * words.len() as u64,
            usage: wgpu::BufferUsages::UNIFORM | wgpu::BufferUsages::COPY_DST,
            mapped_at_creation: false,
        });
        device.queue.write_buffer(&parameters, 0, bytemuck::cast_slice::<u32, u8>(&words));
        let bind = |(Arguments { layout, storage, words }, offset): (&Arguments, u64)| {
            let storage = storage.iter().map(|(buffer, bytes)| (buffer, 0, *bytes));
            let entry = |(binding, (buffer, offset, bytes))| {
                let range = wgpu::BufferBinding { buffer, offset, size: NonZeroU64::new(bytes) };
                wgpu::BindGroupEntry { binding, resource: wgpu::BindingResource::Buffer(range) }
            };
            let uniform = (&parameters, offset, 4 * words.len() as u64);
            let entries: Vec<_> = (0..).zip(storage.chain([uniform])).map(entry).collect();
            let descriptor = wgpu::BindGroupDescriptor { label: None, layout, entries: &entries };
            Group { raw: device.raw.create_bind_group(&descriptor), parameters: parameters.clone() }
        };
        dispatches.iter().copied().zip(offsets).map(bind).collect()
    })
}
