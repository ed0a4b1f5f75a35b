//! An app that has a device of its own.

use std::sync::LazyLock;

use gridloom::{DType, DeviceTensor, Gpu, Model, Session, wgpu};

use crate::onnx;

pub struct App {
    pub device: wgpu::Device,
    pub queue: wgpu::Queue,
    pub gpu: Gpu,
}

/// For the tests that do not measure a device's memory.
pub static APP: LazyLock<App> = LazyLock::new(App::new);

impl App {
    /// wgpu's own handler stays on the device, so any error that escapes us is a panic.
    pub fn new() -> Self {
        static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
            crate::validation::watch();
            let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle_from_env());
            let adapter = pollster::block_on(instance.request_adapter(&Default::default()));
            adapter.expect("these tests need a GPU adapter; scripts/test installs lavapipe where there is none")
        });
        let (device, queue) = pollster::block_on(ADAPTER.request_device(&Default::default())).unwrap();
        Self { gpu: Gpu::from_device(device.clone(), queue.clone()), device, queue }
    }

    pub fn encoder(&self) -> wgpu::CommandEncoder {
        self.device.create_command_encoder(&Default::default())
    }

    /// Submits what `record` encodes.
    pub fn frame<T>(&self, record: impl FnOnce(&mut wgpu::CommandEncoder) -> T) -> T {
        let mut encoder = self.encoder();
        let recorded = record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        recorded
    }

    pub fn wait(&self) {
        self.device.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    }

    pub fn buffer(&self, size: u64, usage: wgpu::BufferUsages) -> wgpu::Buffer {
        self.device.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false })
    }

    pub fn zeros(&self, shape: &[usize]) -> DeviceTensor {
        self.gpu.zeros(DType::F32, shape).unwrap()
    }

    /// A tensor of 1, 2, 3 and so on.
    pub fn counting(&self, shape: &[usize]) -> DeviceTensor {
        self.gpu.upload(&onnx::counting(shape)).unwrap()
    }

    pub fn session(&self, signature: &str, nodes: &str) -> Session {
        graph(signature, nodes).session(&self.gpu).unwrap()
    }

    pub fn texture(
        &self,
        [width, height]: [u32; 2],
        format: wgpu::TextureFormat,
        usage: wgpu::TextureUsages,
    ) -> wgpu::Texture {
        self.device.create_texture(&wgpu::TextureDescriptor {
            label: None,
            size: wgpu::Extent3d { width, height, depth_or_array_layers: 1 },
            mip_level_count: 1,
            sample_count: 1,
            dimension: wgpu::TextureDimension::D2,
            format,
            usage,
            view_formats: &[],
        })
    }

    /// A texture that can be drawn to, sampled and copied, but is no storage texture.
    pub fn target(&self, size: [u32; 2], format: wgpu::TextureFormat) -> wgpu::Texture {
        use wgpu::TextureUsages as Use;
        self.texture(size, format, Use::RENDER_ATTACHMENT | Use::TEXTURE_BINDING | Use::COPY_SRC | Use::COPY_DST)
    }

    pub fn write_texels(&self, texture: &wgpu::Texture, texels: &[u8]) {
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(row_bytes(texture)), ..Default::default() };
        self.queue.write_texture(texture.as_image_copy(), texels, layout, texture.size());
    }

    /// The bytes of a texture, by wgpu's own copy.
    pub fn texels(&self, texture: &wgpu::Texture) -> Vec<u8> {
        let pitch = row_bytes(texture).next_multiple_of(wgpu::COPY_BYTES_PER_ROW_ALIGNMENT);
        let rows = self.gpu.zeros(DType::U8, [(pitch * texture.height()) as usize]).unwrap();
        let layout = wgpu::TexelCopyBufferLayout { bytes_per_row: Some(pitch), ..Default::default() };
        let target = wgpu::TexelCopyBufferInfo { buffer: rows.buffer().unwrap().buffer(), layout };
        self.frame(|encoder| encoder.copy_texture_to_buffer(texture.as_image_copy(), target, texture.size()));
        rows.read()
            .unwrap()
            .bytes()
            .chunks(pitch as usize)
            .flat_map(|row| &row[..row_bytes(texture) as usize])
            .copied()
            .collect()
    }
}

fn row_bytes(texture: &wgpu::Texture) -> u32 {
    texture.width() * texture.format().block_copy_size(None).unwrap()
}

/// An ONNX model in the notation of the importer's tests.
pub fn graph(signature: &str, nodes: &str) -> Model {
    onnx::load(&onnx::model(signature, nodes)).unwrap()
}

pub fn upscaler() -> Model {
    Model::from_bytes(&include_bytes!("../../../examples/upscale/upscaler.onnx")[..]).unwrap()
}

pub fn read(tensor: &DeviceTensor) -> Vec<f32> {
    tensor.read().unwrap().as_slice().unwrap().to_vec()
}
