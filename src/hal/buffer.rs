//! Device memory of any size, held in pieces that each fit one binding.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use wgpu::BufferUsages;

use super::Device;
use crate::Result;

/// The most bytes in one `write_buffer`, and that uploads leave staged. Running out of staging memory loses the device.
const UPLOAD_CHUNK: u64 = 8 << 20;

/// The size of the buffer for this many bytes. Kernels may read a whole vector at the end, and no binding is empty.
pub fn padded(bytes: u64) -> u64 {
    bytes.max(1).next_multiple_of(32)
}

/// Device memory. Clones share it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Buffer {
    /// All but the last have the same size.
    pub(super) pieces: Arc<[wgpu::Buffer]>,
}

/// A range of bytes in a buffer.
#[derive(Clone, Debug)]
pub struct Span {
    pub buffer: Buffer,
    pub offset: u64,
    pub bytes: u64,
}

impl Buffer {
    /// Its size.
    pub fn bytes(&self) -> u64 {
        self.pieces.iter().map(wgpu::Buffer::size).sum()
    }

    pub fn span(&self, offset: u64, bytes: u64) -> Span {
        Span { buffer: self.clone(), offset, bytes }
    }

    /// The bindings for some of the pieces that hold its first `bytes`.
    pub fn bindings(&self, bytes: u64, pieces: Range<u32>) -> impl Iterator<Item = (wgpu::Buffer, u64)> {
        let piece_bytes = self.pieces[0].size();
        self.pieces.iter().zip(0..u64::from(pieces.end)).skip(pieces.start as usize).map(move |(piece, position)| {
            (piece.clone(), padded(bytes.saturating_sub(position * piece_bytes)).min(piece.size()))
        })
    }

    /// The piece that holds the byte at `offset`, the offset within it, and how many bytes it has from there.
    pub(super) fn locate(&self, offset: u64) -> (&wgpu::Buffer, u64, u64) {
        let piece_bytes = self.pieces[0].size();
        let within = offset % piece_bytes;
        (&self.pieces[(offset / piece_bytes) as usize], within, piece_bytes - within)
    }
}

impl From<wgpu::Buffer> for Buffer {
    fn from(buffer: wgpu::Buffer) -> Self {
        Self { pieces: [buffer].into() }
    }
}

/// A part of a span that lies in one piece.
pub(super) struct Part<'a> {
    pub piece: &'a wgpu::Buffer,
    pub offset: u64,
    pub bytes: u64,
    /// How far into the span it starts.
    pub position: u64,
}

impl Span {
    pub(super) fn parts(&self) -> impl Iterator<Item = Part<'_>> {
        let part_at = |position| {
            (position < self.bytes).then(|| {
                let (piece, offset, room) = self.buffer.locate(self.offset + position);
                Part { piece, offset, bytes: room.min(self.bytes - position), position }
            })
        };
        std::iter::successors(part_at(0), move |part| part_at(part.position + part.bytes))
    }

    /// Calls `visit` with each pair of parts that a copy of this span to `offset` in `target` takes.
    pub(super) fn pair_parts(&self, target: &Buffer, offset: u64, mut visit: impl FnMut(Part<'_>, Part<'_>)) {
        for from in self.parts() {
            for to in target.span(offset + from.position, from.bytes).parts() {
                visit(Part { offset: from.offset + to.position, bytes: to.bytes, ..from }, to);
            }
        }
    }

    /// Encodes a copy to `offset` in another buffer. Both offsets are multiples of 4, and the length is rounded up to one.
    pub fn copy_words(&self, encoder: &mut wgpu::CommandEncoder, target: &Buffer, offset: u64) {
        self.buffer.span(self.offset, self.bytes.next_multiple_of(4)).pair_parts(target, offset, |from, to| {
            encoder.copy_buffer_to_buffer(from.piece, from.offset, to.piece, to.offset, from.bytes);
        });
    }
}

impl Device {
    /// A buffer for kernels and copies.
    pub fn buffer(&self, bytes: u64) -> Result<Buffer> {
        self.allocate(bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST)
    }

    pub(super) fn allocate(&self, bytes: u64, usage: BufferUsages) -> Result<Buffer> {
        let (total, piece_bytes) = (padded(bytes), self.target.binding_bytes);
        let pieces = (0..total.div_ceil(piece_bytes)).map(|position| {
            let size = piece_bytes.min(total - position * piece_bytes);
            let descriptor = wgpu::BufferDescriptor { label: Some("gridloom"), size, usage, mapped_at_creation: false };
            self.scoped(&format!("allocate {bytes} bytes"), || self.raw.create_buffer(&descriptor))
        });
        Ok(Buffer { pieces: pieces.collect::<Result<_>>()? })
    }

    /// Writes `data`, and zeros up to a whole word, at a multiple of 4. It takes effect before the next submit.
    pub fn write(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        let (words, tail) = data.as_chunks::<4>();
        let mut last_word = [0; 4];
        last_word[..tail.len()].copy_from_slice(tail);
        let (words, tail) = (words.as_flattened(), &last_word[..tail.len().next_multiple_of(4)]);
        self.scoped("upload a tensor", || {
            for (offset, data) in [(offset, words), (offset + words.len() as u64, tail)] {
                for part in buffer.span(offset, data.len() as u64).parts() {
                    self.queue.write_buffer(
                        part.piece,
                        part.offset,
                        &data[part.position as usize..][..part.bytes as usize],
                    );
                }
            }
        })
    }

    /// Writes `data` to the start of `buffer`, submitting and waiting as often as it takes to bound staging memory.
    pub fn upload(&self, buffer: &Buffer, data: &[u8]) -> Result<()> {
        self.upload_at(buffer, 0, data)
    }

    /// The same at a multiple of 4.
    pub fn upload_at(&self, buffer: &Buffer, offset: u64, data: &[u8]) -> Result<()> {
        for (position, chunk) in (0..).zip(data.chunks(UPLOAD_CHUNK as usize)) {
            if self.staged_bytes.load(Ordering::Relaxed) >= UPLOAD_CHUNK {
                self.submit(|_| ())?;
                self.wait()?;
            }
            self.staged_bytes.fetch_add(chunk.len() as u64, Ordering::Relaxed);
            self.write(buffer, offset + position * UPLOAD_CHUNK, chunk)?;
        }
        Ok(())
    }
}
