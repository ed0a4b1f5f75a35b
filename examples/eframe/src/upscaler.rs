//! The frame's GPU work: the scene at half resolution, and the model or a bilinear filter to enlarge it.

use gridloom::{Bindings, DType, Gpu, ImageOptions, Result, Session, TensorToTexture, TextureToTensor, wgpu};

use crate::scene::{self, Scene};

pub struct Upscaler {
    gpu: Gpu,
    /// The window's.
    format: wgpu::TextureFormat,
    scene: Scene,
    /// Until it is ready, frames are bilinear.
    pub session: Option<Session>,
    targets: Option<Targets>,
    uses_model: bool,
}

/// All that depends on the window's size.
struct Targets {
    size: [usize; 2],
    small: wgpu::Texture,
    reader: TextureToTensor,
    bindings: Bindings,
    upscaled: TensorToTexture,
    bilinear: TensorToTexture,
}

impl Targets {
    fn new(gpu: &Gpu, format: wgpu::TextureFormat, size @ [width, height]: [usize; 2]) -> Result<Self> {
        let small = scene::texture(gpu.device(), width, height);
        let image = gpu.zeros(DType::F32, [1, 3, height, width])?;
        let upscaled = gpu.zeros(DType::F32, [1, 3, 2 * height, 2 * width])?;
        let options = ImageOptions::default();
        Ok(Self {
            reader: TextureToTensor::new(&small, &image, &options)?,
            bindings: Bindings::new().input("image", &image).output("upscaled", &upscaled),
            upscaled: TensorToTexture::new(&upscaled, format, &options)?,
            bilinear: TensorToTexture::new(&image, format, &options)?,
            size,
            small,
        })
    }
}

impl Upscaler {
    pub fn new(gpu: Gpu, format: wgpu::TextureFormat) -> Self {
        Self { scene: Scene::new(gpu.device()), gpu, format, session: None, targets: None, uses_model: false }
    }

    /// Records the work for a scene of `size` pixels.
    pub fn record(
        &mut self,
        encoder: &mut wgpu::CommandEncoder,
        size: [usize; 2],
        seconds: f32,
        wants_model: bool,
    ) -> Result<()> {
        self.uses_model = false;
        let targets = match self.targets.take().filter(|targets| targets.size == size) {
            Some(targets) => self.targets.insert(targets),
            None => self.targets.insert(Targets::new(&self.gpu, self.format, size)?),
        };
        self.scene.draw(self.gpu.queue(), encoder, &targets.small, seconds);
        targets.reader.record(encoder);
        if let Some(session) = self.session.as_mut().filter(|_| wants_model) {
            // At most sizes this finds nothing to do. A huge one needs a program of its own.
            session.prepare(&targets.bindings)?;
            session.record(encoder, &targets.bindings)?;
            self.uses_model = true;
        }
        Ok(())
    }

    /// Draws what was recorded over the viewport of `pass`.
    pub fn draw(&self, pass: &mut wgpu::RenderPass<'_>) {
        if let Some(targets) = &self.targets {
            if self.uses_model { &targets.upscaled } else { &targets.bilinear }.draw(pass);
        }
    }
}
