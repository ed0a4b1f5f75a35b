//! Times commands on the device.

use std::ops::Range;
use std::time::{Duration, Instant};

use wgpu::BufferUsages;

use super::{Buffer, Commands, Device};
use crate::Result;

impl Device {
    /// Runs all of `commands`, and times each of `passes`: ranges of dispatches, in rising order.
    ///
    /// A device with no timestamps gets a submit for each, whose cost is then part of the time.
    pub fn time(&self, commands: &Commands, passes: &[Range<usize>]) -> Result<Vec<Duration>> {
        let (mut times, mut done) = (Vec::new(), 0);
        if self.raw.features().contains(wgpu::Features::TIMESTAMP_QUERY) {
            for batch in passes.chunks(wgpu::QUERY_SET_MAX_QUERIES as usize / 2) {
                times.extend(self.timestamps(commands, batch, &mut done)?);
            }
        } else {
            for pass in passes {
                self.submit(|encoder| commands.encode(encoder, done..pass.start))?;
                self.wait()?;
                let start = Instant::now();
                self.submit(|encoder| commands.encode(encoder, pass.clone()))?;
                self.wait()?;
                times.push(start.elapsed());
                done = pass.end;
            }
        }
        self.submit(|encoder| commands.encode(encoder, done..commands.len()))?;
        Ok(times)
    }

    fn timestamps(&self, commands: &Commands, passes: &[Range<usize>], done: &mut usize) -> Result<Vec<Duration>> {
        let count = 2 * passes.len() as u32;
        let (size, usage) = (8 * u64::from(count), BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
        let (queries, resolved) = self.scoped("make timestamp queries", || {
            let queries = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count };
            let resolved = wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false };
            (self.raw.create_query_set(&queries), self.raw.create_buffer(&resolved))
        })?;
        let ticks = self.read(Buffer::from(resolved.clone()).span(0, size), |encoder| {
            for (position, pass) in (0..).zip(passes) {
                commands.encode(encoder, *done..pass.start);
                let writes = wgpu::ComputePassTimestampWrites {
                    query_set: &queries,
                    beginning_of_pass_write_index: Some(2 * position),
                    end_of_pass_write_index: Some(2 * position + 1),
                };
                commands.encode_timed(encoder, pass.clone(), Some(writes));
                *done = pass.end;
            }
            encoder.resolve_query_set(&queries, 0..count, &resolved, 0);
        })?;
        let tick = f64::from(self.queue.get_timestamp_period()) * 1e-9;
        let pairs: Vec<[u64; 2]> = bytemuck::pod_collect_to_vec(&ticks);
        Ok(pairs.iter().map(|[start, end]| Duration::from_secs_f64(end.saturating_sub(*start) as f64 * tick)).collect())
    }
}
