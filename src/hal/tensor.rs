//! Tensors in device memory.

use std::fmt;
use std::sync::Arc;

use wgpu::BufferUsages;

use super::{Buffer, Device, Readback, Span};
use crate::tensor::storable_length;
use crate::{DType, Error, Result, Tensor};

/// A row-major array that stays on the device, between runs and between models. Clones share the memory.
///
/// [`Gpu::zeros`](crate::Gpu::zeros), [`Gpu::upload`](crate::Gpu::upload) and [`Gpu::wrap`](crate::Gpu::wrap) make one.
#[derive(Clone)]
pub struct DeviceTensor {
    pub(crate) device: Arc<Device>,
    dtype: DType,
    shape: Arc<[usize]>,
    bytes: u64,
    /// Plans refer to it weakly, to learn that the tensor is gone.
    pub(crate) buffer: Arc<Buffer>,
    /// Where it starts in an app's buffer. Kernels bind only our own, which are aligned and padded for them.
    app_offset: Option<u64>,
}

fn byte_count(dtype: DType, shape: &[usize]) -> Result<u64> {
    let count = storable_length(shape.iter().map(|&size| size as u64)).map_err(Error::Input)?;
    Ok((count * dtype.bits() as u64).div_ceil(8))
}

/// Only an encoder can tell whose a buffer is. This one is never submitted.
fn check_owner(device: &Device, buffer: &wgpu::Buffer) -> Result<()> {
    let used = device.scoped("use the buffer", || {
        let mut encoder = device.raw.create_command_encoder(&Default::default());
        let transition = wgpu::BufferTransition { buffer, state: wgpu::BufferUses::COPY_SRC };
        encoder.transition_resources([transition].into_iter(), std::iter::empty());
        encoder.finish();
    });
    used.map_err(|error| match error {
        Error::Device(cause) => Error::Input(format!("only a valid buffer of this device can be wrapped: {cause}")),
        other => other,
    })
}

impl DeviceTensor {
    pub(crate) fn zeros(device: &Arc<Device>, dtype: DType, shape: Vec<usize>) -> Result<Self> {
        let bytes = byte_count(dtype, &shape)?;
        Ok(Self {
            device: device.clone(),
            dtype,
            shape: shape.into(),
            bytes,
            buffer: device.buffer(bytes)?.into(),
            app_offset: None,
        })
    }

    pub(crate) fn upload(device: &Arc<Device>, tensor: &Tensor) -> Result<Self> {
        let uploaded = Self::zeros(device, tensor.dtype(), tensor.shape().to_vec())?;
        device.upload(&uploaded.buffer, tensor.bytes())?;
        Ok(uploaded)
    }

    pub(crate) fn wrap(
        device: &Arc<Device>,
        range: wgpu::BufferSlice<'_>,
        dtype: DType,
        shape: Vec<usize>,
    ) -> Result<Self> {
        let (bytes, offset, size) = (byte_count(dtype, &shape)?, range.offset(), range.size());
        let needed = bytes.next_multiple_of(4);
        if !offset.is_multiple_of(4) || size < needed {
            return Err(Error::Input(format!(
                "{dtype}{shape:?} needs {needed} bytes at a multiple of 4, not {size} bytes at offset {offset}"
            )));
        }
        check_owner(device, range.buffer())?;
        let buffer = Arc::new(range.buffer().clone().into());
        Ok(Self { device: device.clone(), dtype, shape: shape.into(), bytes, buffer, app_offset: Some(offset) })
    }

    /// The same memory under another shape if that fits, and else new memory with room to grow.
    pub(crate) fn resized(&self, shape: Vec<usize>) -> Result<Self> {
        let (bytes, mut buffer) = (byte_count(self.dtype, &shape)?, self.buffer.clone());
        if bytes > buffer.bytes() {
            buffer = self.device.buffer(bytes.max(2 * buffer.bytes()))?.into();
        }
        Ok(Self { device: self.device.clone(), shape: shape.into(), bytes, buffer, ..*self })
    }

    /// The type of the elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Its memory, for the app's own shaders and copies. A tensor too large for one binding has several buffers, and
    /// gives `None`.
    pub fn buffer(&self) -> Option<wgpu::BufferSlice<'_>> {
        let ([buffer], start) = (&self.buffer.pieces[..], self.app_offset.unwrap_or(0)) else { return None };
        Some(buffer.slice(start..start + self.bytes.next_multiple_of(4)))
    }

    /// Waits for all submitted work, and brings the elements to the host.
    pub fn read(&self) -> Result<Tensor> {
        pollster::block_on(self.read_async())
    }

    /// The same as a future, for any executor. The copy is submitted by this call, not by the first poll.
    pub fn read_async(&self) -> impl Future<Output = Result<Tensor>> + use<> {
        let allowed = self.check(&self.device, BufferUsages::COPY_SRC, format_args!("the tensor to read"));
        let readback = allowed.and_then(|()| Readback::submit(&self.device, &[self.span()], None, |_| ()));
        let Self { device, dtype, shape, .. } = self.clone();
        async move { Tensor::from_bytes(dtype, &*shape, readback?.arrival(&device).await?.remove(0)) }
    }

    pub(crate) fn span(&self) -> Span {
        self.buffer.span(self.app_offset.unwrap_or(0), self.bytes)
    }

    /// Whether kernels can bind it as it is.
    pub(crate) fn is_bindable(&self) -> bool {
        self.app_offset.is_none()
    }

    /// Makes sure that `device` can use it in this way. wgpu would find out only when the app finishes its encoder.
    pub(crate) fn check(&self, device: &Arc<Device>, usage: BufferUsages, role: fmt::Arguments<'_>) -> Result<()> {
        if !Arc::ptr_eq(device, &self.device) {
            return Err(Error::Input(format!("{role} comes from another `Gpu`; make one and clone it")));
        }
        let (has, need) = (self.buffer.pieces[0].usage(), usage);
        if !has.contains(need) {
            return Err(Error::Input(format!("{role} needs a buffer with {need:?}, but its buffer has {has:?}")));
        }
        Ok(())
    }
}

impl fmt::Debug for DeviceTensor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{:?} on the device", self.dtype, self.shape)
    }
}
