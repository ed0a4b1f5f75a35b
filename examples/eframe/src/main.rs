//! Draws an animated scene at half resolution, and upscales it in egui's own encoder.
//!
//! `cargo run --release -p gridloom-eframe --example eframe`

mod scene;
mod upscaler;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use eframe::egui::mutex::Mutex;
use eframe::{egui, egui_wgpu};
use futures::FutureExt;
use futures::future::BoxFuture;
use gridloom::{Gpu, Model, Options, Session, wgpu};

use crate::upscaler::Upscaler;

fn main() -> anyhow::Result<()> {
    let mut setup = egui_wgpu::WgpuSetupCreateNew::without_display_handle();
    setup.device_descriptor = Arc::new(Gpu::device_descriptor);
    let options = eframe::NativeOptions {
        viewport: egui::ViewportBuilder::default().with_inner_size([640.0, 400.0]),
        wgpu_options: egui_wgpu::WgpuConfiguration { wgpu_setup: setup.into(), ..Default::default() },
        ..Default::default()
    };
    eframe::run_native("Gridloom", options, Box::new(|context| Ok(Box::new(App::new(context)?))))
        .map_err(|error| anyhow!("{error}"))
}

/// What the interface shares with the callback that paints.
struct Shared {
    upscaler: Upscaler,
    failure: Option<gridloom::Error>,
}

struct App {
    shared: Arc<Mutex<Shared>>,
    /// The session, while another thread builds its pipelines.
    loading: Option<BoxFuture<'static, gridloom::Result<Session>>>,
    adapter: String,
    wants_model: bool,
    /// A running mean, in seconds.
    frame_time: f32,
}

impl App {
    fn new(context: &eframe::CreationContext<'_>) -> anyhow::Result<Self> {
        let state = context.wgpu_render_state.as_ref().context("eframe is not using wgpu")?;
        let gpu = Gpu::from_device(state.device.clone(), state.queue.clone());
        let model = Model::from_bytes(&include_bytes!("../../upscale/upscaler.onnx")[..])?;
        Ok(Self {
            loading: Some(model.session_async(&gpu, &Options::default()).boxed()),
            adapter: gpu.info().name,
            shared: Arc::new(Mutex::new(Shared { upscaler: Upscaler::new(gpu, state.target_format), failure: None })),
            wants_model: true,
            frame_time: 0.0,
        })
    }

    fn controls(&mut self, ui: &mut egui::Ui) {
        ui.radio_value(&mut self.wants_model, true, "Model");
        ui.radio_value(&mut self.wants_model, false, "Bilinear");
        self.frame_time += 0.2 * (ui.input(|input| input.unstable_dt) - self.frame_time);
        ui.label(format!("{:.1} ms a frame on {}", 1e3 * self.frame_time, self.adapter));
        let mut shared = self.shared.lock();
        if let Some(outcome) = self.loading.as_mut().and_then(FutureExt::now_or_never) {
            self.loading = None;
            match outcome {
                Ok(session) => shared.upscaler.session = Some(session),
                Err(error) => shared.failure = Some(error),
            }
        }
        if self.loading.is_some() {
            ui.spinner();
        }
        if let Some(error) = &shared.failure {
            ui.colored_label(ui.visuals().error_fg_color, error.to_string());
        }
    }
}

impl eframe::App for App {
    fn ui(&mut self, ui: &mut egui::Ui, _: &mut eframe::Frame) {
        egui::Panel::top("controls").show(ui, |ui| ui.horizontal_wrapped(|ui| self.controls(ui)));
        // An even number of whole pixels, so that the model's land on the window's.
        let (space, scale) = (ui.available_rect_before_wrap(), ui.pixels_per_point());
        let half = (space.size() * scale / 2.0).floor().max(egui::Vec2::splat(1.0));
        let rect = egui::Rect::from_min_size((space.min * scale).floor() / scale, half * 2.0 / scale);
        let paint = Paint {
            shared: self.shared.clone(),
            size: [half.x as usize, half.y as usize],
            seconds: ui.input(|input| input.time) as f32,
            wants_model: self.wants_model,
        };
        ui.painter().add(egui_wgpu::Callback::new_paint_callback(rect, paint));
        ui.request_repaint();
    }
}

/// One frame of the scene.
struct Paint {
    shared: Arc<Mutex<Shared>>,
    size: [usize; 2],
    seconds: f32,
    wants_model: bool,
}

impl egui_wgpu::CallbackTrait for Paint {
    fn prepare(
        &self,
        _: &wgpu::Device,
        _: &wgpu::Queue,
        _: &egui_wgpu::ScreenDescriptor,
        encoder: &mut wgpu::CommandEncoder,
        _: &mut egui_wgpu::CallbackResources,
    ) -> Vec<wgpu::CommandBuffer> {
        let mut shared = self.shared.lock();
        if let Err(error) = shared.upscaler.record(encoder, self.size, self.seconds, self.wants_model) {
            shared.failure = Some(error);
        }
        Vec::new()
    }

    fn paint(
        &self,
        _: egui::PaintCallbackInfo,
        pass: &mut wgpu::RenderPass<'static>,
        _: &egui_wgpu::CallbackResources,
    ) {
        self.shared.lock().upscaler.draw(pass);
    }
}
